//! One session's questions: asked in turn, remembered where the person says so, and logged.

use super::{Approver, question::Question};
use crate::{
    audit::{Author, Recorder},
    oversight::labels::Labels,
    secrets::Secrets,
};
use futures::FutureExt;
use parking_lot::Mutex;
use serde_json::Value;
use std::{collections::HashSet, panic::AssertUnwindSafe, sync::Arc};
use tokio_util::task::AbortOnDropHandle;
use wasmhost_policy::{Denial, Policy, text::shorten, units::exact_duration};
use wasmhost_protocol::{
    control::Control,
    record,
    record::{Answer, Approval, QuestionKind, Record, Topic},
};

/// The clock stands still during a question, so without these a guest could go on asking for ever.
const MAX_UNANSWERED_IN_A_ROW: u32 = 3;
const MAX_REFUSED: u32 = 100;
/// Nobody reads more, and showing it takes several times its size.
const MAX_CONTENT_BYTES: usize = 16 << 20;
const MAX_SUMMARY_BYTES: usize = 2048;

/// Puts one session's questions to its approver. Anything but a logged yes is a no.
pub struct Approvals {
    /// Shared with the sub-tasks, and held for the length of a question.
    turn: Arc<tokio::sync::Mutex<Turn>>,
    /// A question with only what all of this session's have in common filled in.
    blank: Question,
    policy: Policy,
    control: Arc<Control>,
    recorder: Arc<Recorder>,
    labels: Arc<Labels>,
    state: Mutex<History>,
}

struct Turn {
    approver: Option<Approver>,
    /// Questions in a row that got no answer.
    unanswered: u32,
    refused: u32,
}

#[derive(Default)]
struct History {
    asked: u64,
    /// The question that has no `approval` record yet.
    open: Option<Topic>,
    /// The scopes that a person has allowed for the rest of the session.
    allowed_scopes: HashSet<String>,
}

/// What to ask about.
pub struct NewQuestion {
    pub kind: QuestionKind,
    /// What would happen, in one line. It is also the target of the denial after a no.
    pub summary: String,
    pub reason: String,
    /// What a yes for the rest of the session would cover. Later questions match it by its text.
    pub scope: Option<String>,
    /// The size of the body, input or diff, so that a huge one is refused before `details` is made.
    pub content_bytes: usize,
    /// An object. It is made only when the question's turn has come, because it can be large.
    pub details: Box<dyn FnOnce() -> Value + Send>,
}

/// Each completes "it needs approval, and …".
#[derive(Debug, thiserror::Error)]
enum Unapproved {
    #[error("the approver said no")]
    Refused,
    #[error("there is no approver")]
    NoApprover,
    #[error(transparent)]
    ApproverFailed(#[from] wasmhost_policy::Error),
    #[error("the approver panicked")]
    ApproverPanicked,
    #[error("no answer came within {}", exact_duration(*.0))]
    TimedOut(std::time::Duration),
    #[error("too many of this session's questions were refused or went unanswered")]
    TooManyQuestions,
    #[error("it is over 16 MiB, too large to show to a person")]
    TooLarge,
    #[error("it cannot be shown")]
    Malformed,
    #[error("the question was withdrawn")]
    Withdrawn,
    #[error("the session was cancelled")]
    Cancelled,
    #[error("the session has ended")]
    Ended,
    #[error(transparent)]
    Unlogged(#[from] wasmhost_protocol::control::Stopped),
}

impl Approvals {
    /// A sub-task asks whoever its `parent` does.
    pub fn new(
        (session, program, trigger): (&str, &str, Option<&str>),
        (approver, parent): (Option<Approver>, Option<&Self>),
        policy: Policy,
        control: Arc<Control>,
        recorder: Arc<Recorder>,
        labels: Arc<Labels>,
    ) -> Self {
        let own_turn = || {
            Arc::new(
                Turn {
                    approver,
                    unanswered: 0,
                    refused: 0,
                }
                .into(),
            )
        };
        let blank = Question {
            kind: QuestionKind::Start,
            session: session.to_owned(),
            program: program.to_owned(),
            trigger: trigger.map(str::to_owned),
            summary: String::new(),
            reason: String::new(),
            scope: None,
            labels: Vec::new(),
            details: Default::default(),
            desk: crate::home::questions_of(recorder.dir()),
        };
        let turn = parent.map_or_else(own_turn, |parent| parent.turn.clone());
        Self {
            turn,
            blank,
            policy,
            control,
            recorder,
            labels,
            state: Mutex::default(),
        }
    }

    /// Waits for a yes, with the session's clock paused. The caller records the denial. Dropping
    /// the future withdraws the question.
    pub async fn ask(self: &Arc<Self>, asked: NewQuestion) -> Result<(), Denial> {
        let (approvals, target) = (self.clone(), asked.summary.clone());
        // It runs as a task of its own, because whatever runs the guest is not polled meanwhile.
        let asking = AbortOnDropHandle::new(tokio::spawn(
            Author::current().awaits(async move { approvals.decide(asked).await }),
        ));
        let verdict = asking.await.unwrap_or_else(|_| Err(Unapproved::Withdrawn));
        verdict.map_err(|why| Denial::guarded(target, format!("it needs approval, and {why}")))
    }

    /// Whether a person has allowed all of `scope`. If so, logs that this covers `summary`.
    pub(crate) fn recalls(&self, kind: QuestionKind, summary: &str, scope: &str) -> bool {
        let is_allowed = self.state.lock().allowed_scopes.contains(scope);
        if is_allowed {
            let topic = Topic {
                id: None,
                about: kind,
                summary: shorten(summary, MAX_SUMMARY_BYTES).into_owned(),
                scope: Some(scope.to_owned()),
            };
            let by = Some("an earlier answer".to_owned());
            _ = self.recorder.record(Record::Approval(Approval {
                user: None,
                topic,
                answer: Answer::Session,
                by,
                error: None,
            }));
        }
        is_allowed
    }

    /// Logs the question that the guest left open.
    pub fn close(&self) {
        self.record_answer(Answer::No, None, Some(&Unapproved::Withdrawn));
    }

    async fn decide(&self, asked: NewQuestion) -> Result<(), Unapproved> {
        let mut turn = self.turn.lock().await;
        // The answer to a question that was ahead of this one may cover it.
        if asked
            .scope
            .as_ref()
            .is_some_and(|scope| self.recalls(asked.kind, &asked.summary, scope))
        {
            return Ok(());
        }
        let _paused = self.control.pause();
        let scope = asked.scope.clone();
        if asked.content_bytes > MAX_CONTENT_BYTES {
            return Err(Unapproved::TooLarge);
        }
        let question = self.put_on_record(asked)?;
        let _withdrawn = CloseOnDrop(self);
        let answer = self.hear(&mut turn, question).await;
        let by = turn
            .approver
            .as_ref()
            .map(|approver| approver.name)
            .filter(|_| answer.is_ok());
        let is_logged = self.record_answer(
            *answer.as_ref().unwrap_or(&Answer::No),
            by,
            answer.as_ref().err(),
        );
        match answer {
            Ok(Answer::No) => {
                turn.refused += 1;
                Err(Unapproved::Refused)
            }
            // A yes that is not in the log allows nothing.
            Ok(_) if !is_logged => Err(Unapproved::Ended),
            Ok(answer) => {
                self.state
                    .lock()
                    .allowed_scopes
                    .extend(scope.filter(|_| answer == Answer::Session));
                Ok(())
            }
            Err(why) => {
                turn.unanswered += 1;
                Err(why)
            }
        }
    }

    async fn hear(&self, turn: &mut Turn, question: Question) -> Result<Answer, Unapproved> {
        let approver = turn.approver.as_ref().ok_or(Unapproved::NoApprover)?;
        if turn.unanswered >= MAX_UNANSWERED_IN_A_ROW || turn.refused >= MAX_REFUSED {
            return Err(Unapproved::TooManyQuestions);
        }
        let patience = self.policy.grants().approval.timeout;
        // The call is inside the future, so that a panic before its first await is caught too.
        let answering =
            AssertUnwindSafe(async { (approver.function)(question).await }).catch_unwind();
        let answer = tokio::select! {
            biased;
            () = self.control.cancelled() => return Err(Unapproved::Cancelled),
            answer = tokio::time::timeout(patience, answering) => answer,
        };
        let answer = answer.map_err(|_| Unapproved::TimedOut(patience))?;
        let answer = answer.map_err(|_| Unapproved::ApproverPanicked)??;
        turn.unanswered = 0;
        Ok(answer)
    }

    fn put_on_record(
        &self,
        NewQuestion {
            kind,
            mut summary,
            reason,
            mut scope,
            details,
            ..
        }: NewQuestion,
    ) -> Result<Question, Unapproved> {
        // The guest may have come across a copy of a token, and an approver may pass a question on.
        let (secrets, mut details) = (self.recorder.secrets(), details());
        scrub(&mut details, &secrets);
        scope
            .iter_mut()
            .chain([&mut summary])
            .for_each(|text| secrets.scrub_text(text));
        let Value::Object(details) = details else {
            return Err(Unapproved::Malformed);
        };
        let content = ["body", "body_base64", "input", "diff"]
            .iter()
            .find_map(|key| details.get(*key)?.as_str());
        let content = content.map(|text| {
            self.recorder
                .payload(text, self.policy.grants().audit.payloads, "a question")
        });

        let mut state = self.state.lock();
        state.asked += 1;
        let topic = Topic {
            id: Some(state.asked),
            about: kind,
            summary: shorten(&summary, MAX_SUMMARY_BYTES).into_owned(),
            scope: scope.clone(),
        };
        let record = record::Question {
            topic: topic.clone(),
            reason: reason.clone(),
            content,
        };
        // Passing `limits.audit` is no error here, because a commit is still asked about after
        // that. A log that cannot be written fails the flush.
        _ = self.recorder.record(Record::Question(record));
        self.recorder.flush()?;
        state.open = Some(topic);
        Ok(Question {
            kind,
            summary,
            reason,
            scope,
            labels: self.labels.names(),
            details,
            ..self.blank.clone()
        })
    }

    /// False if the question was closed before, or the log has failed.
    fn record_answer(&self, answer: Answer, by: Option<&str>, error: Option<&Unapproved>) -> bool {
        // The answer is logged under the lock, so that the session cannot seal its log after the
        // question has left `open` and before it is recorded.
        let mut state = self.state.lock();
        state.open.take().is_some_and(|topic| {
            let (by, error) = (by.map(str::to_owned), error.map(ToString::to_string));
            self.recorder
                .record_closing(Record::Approval(Approval {
                    topic,
                    answer,
                    user: by.as_ref().map(|_| crate::machine::user()),
                    by,
                    error,
                }))
                .is_ok()
        })
    }
}

fn scrub(value: &mut Value, secrets: &Secrets) {
    match value {
        Value::String(text) => secrets.scrub_text(text),
        Value::Array(items) => items.iter_mut().for_each(|item| scrub(item, secrets)),
        Value::Object(members) => members
            .values_mut()
            .for_each(|member| scrub(member, secrets)),
        _ => {}
    }
}

struct CloseOnDrop<'a>(&'a Approvals);

impl Drop for CloseOnDrop<'_> {
    fn drop(&mut self) {
        self.0.close();
    }
}
