//! One session's questions: asked in turn, remembered where the person says so, and logged.

use super::{Answer, Approver, Question, QuestionKind};
use crate::{
    Denial, Policy, audit::Trail, control::Control, labels::Labels, policy::units::exact_duration,
    secrets::Secrets, text::shorten,
};
use futures::FutureExt;
use parking_lot::Mutex;
use serde_json::{Value, json};
use std::{collections::HashSet, panic::AssertUnwindSafe, sync::Arc};
use tokio_util::task::AbortOnDropHandle;

/// The clock stands still during a question, so without these a guest could go on asking for ever.
const MAX_UNANSWERED_IN_A_ROW: u32 = 3;
const MAX_REFUSED: u32 = 100;
/// Nobody reads more, and showing it takes several times its size.
const MAX_CONTENT_BYTES: usize = 16 << 20;

pub(crate) struct Desk {
    /// Shared with the sub-tasks, and held for the length of a question.
    turn: Arc<tokio::sync::Mutex<Turn>>,
    /// All that every question of this session says.
    blank: Question,
    policy: Policy,
    control: Arc<Control>,
    trail: Arc<Trail>,
    labels: Arc<Labels>,
    state: Mutex<State>,
}

struct Turn {
    approver: Option<Approver>,
    unanswered: u32,
    refused: u32,
}

#[derive(Default)]
struct State {
    asked: u64,
    /// The `approval` record of the question that is open, still without its answer.
    open: Option<Value>,
    allowed_scopes: HashSet<String>,
}

/// What to ask about.
pub(crate) struct Matter {
    pub(crate) kind: QuestionKind,
    pub(crate) summary: String,
    pub(crate) reason: String,
    pub(crate) scope: Option<String>,
    pub(crate) content_bytes: usize,
    /// An object. It is made only when the question's turn has come, because it can be large.
    pub(crate) details: Box<dyn FnOnce() -> Value + Send>,
}

impl Desk {
    /// A sub-task asks whoever its `parent` does.
    pub(crate) fn new(
        (session, program, trigger): (&str, &str, Option<&str>),
        (approver, parent): (Option<Approver>, Option<&Self>),
        policy: Policy,
        control: Arc<Control>,
        trail: Arc<Trail>,
        labels: Arc<Labels>,
    ) -> Self {
        let own_turn = || Arc::new(Turn { approver, unanswered: 0, refused: 0 }.into());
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
        };
        let turn = parent.map_or_else(own_turn, |parent| parent.turn.clone());
        Self { turn, blank, policy, control, trail, labels, state: Mutex::default() }
    }

    /// The caller records the denial. Dropping the future withdraws the question.
    pub(crate) async fn ask(self: &Arc<Self>, matter: Matter) -> Result<(), Denial> {
        let (desk, target) = (self.clone(), matter.summary.clone());
        // On a task of its own, because whatever runs the guest is not polled meanwhile.
        let asking = AbortOnDropHandle::new(tokio::spawn(async move { desk.decide(matter).await }));
        let verdict = asking.await.unwrap_or_else(|_| Err("the question was withdrawn".to_owned()));
        verdict.map_err(|why| Denial::guarded(target, format!("it needs approval, and {why}")))
    }

    /// Whether a person has allowed all of `scope`. If so, logs that this covers `summary`.
    pub(crate) fn recalls(&self, kind: QuestionKind, summary: &str, scope: &str) -> bool {
        let is_allowed = self.state.lock().allowed_scopes.contains(scope);
        if is_allowed {
            let record = json!({ "id": null, "about": kind, "summary": shorten(summary, 2048), "scope": scope, "answer": Answer::Session, "by": "an earlier answer" });
            _ = self.trail.record("approval", &record);
        }
        is_allowed
    }

    /// Logs the question that the guest left open.
    pub(crate) fn close(&self) {
        self.record_answer(Answer::No, None, Some("the question was withdrawn"));
    }

    async fn decide(&self, matter: Matter) -> Result<(), String> {
        let mut turn = self.turn.lock().await;
        if matter.scope.as_ref().is_some_and(|scope| self.recalls(matter.kind, &matter.summary, scope)) {
            return Ok(());
        }
        let _paused = self.control.pause();
        let scope = matter.scope.clone();
        if matter.content_bytes > MAX_CONTENT_BYTES {
            return Err("it is over 16 MiB, too large to show to a person".to_owned());
        }
        let question = self.put_on_record(matter)?;
        let _withdrawn = CloseOnDrop(self);
        let answer = self.hear(&mut turn, question).await;
        let by = turn.approver.as_ref().map(|approver| approver.name).filter(|_| answer.is_ok());
        let is_logged = self.record_answer(
            *answer.as_ref().unwrap_or(&Answer::No),
            by,
            answer.as_ref().err().map(|why| &**why),
        );
        match answer {
            Ok(Answer::No) => {
                turn.refused += 1;
                Err("the approver said no".to_owned())
            }
            Ok(_) if !is_logged => Err("the session has ended".to_owned()),
            Ok(answer) => {
                self.state.lock().allowed_scopes.extend(scope.filter(|_| answer == Answer::Session));
                Ok(())
            }
            Err(why) => {
                turn.unanswered += 1;
                Err(why)
            }
        }
    }

    async fn hear(&self, turn: &mut Turn, question: Question) -> Result<Answer, String> {
        let approver = turn.approver.as_ref().ok_or("there is no approver")?;
        if turn.unanswered >= MAX_UNANSWERED_IN_A_ROW || turn.refused >= MAX_REFUSED {
            return Err("too many of this session's questions were refused or went unanswered".to_owned());
        }
        let patience = self.policy.grants().approval.timeout;
        let answering = AssertUnwindSafe(async { (approver.function)(question).await }).catch_unwind();
        let answer = tokio::select! {
            biased;
            () = self.control.cancelled() => return Err("the session was cancelled".to_owned()),
            answer = tokio::time::timeout(patience, answering) => answer,
        };
        let answer = answer.map_err(|_| format!("no answer came within {}", exact_duration(patience)))?;
        let answer = answer.map_err(|_| "the approver panicked")??;
        turn.unanswered = 0;
        Ok(answer)
    }

    fn put_on_record(
        &self,
        Matter { kind, mut summary, reason, mut scope, details, .. }: Matter,
    ) -> Result<Question, String> {
        // The guest may have come across a copy of a token, and an approver may pass a question on.
        let (secrets, mut details) = (self.trail.secrets(), details());
        scrub(&mut details, &secrets);
        scope.iter_mut().chain([&mut summary]).for_each(|text| secrets.scrub_text(text));
        let Value::Object(details) = details else { return Err("it cannot be shown".to_owned()) };
        let content =
            ["body", "body_base64", "input", "diff"].iter().find_map(|key| details.get(*key)?.as_str());
        let content =
            content.map(|text| self.trail.payload(text, self.policy.grants().audit.payloads, "a question"));

        let mut state = self.state.lock();
        state.asked += 1;
        let facts =
            json!({ "id": state.asked, "about": kind, "summary": shorten(&summary, 2048), "scope": scope });
        let mut record = facts.clone();
        (record["reason"], record["content"]) = (json!(reason), json!(content));
        // A commit is still asked about once the log is past its limit.
        _ = self.trail.record("question", &record);
        self.trail.flush().map_err(|stopped| stopped.to_string())?;
        state.open = Some(facts);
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
    fn record_answer(&self, answer: Answer, by: Option<&str>, error: Option<&str>) -> bool {
        // Under the lock, so that the session cannot seal its log between the two steps.
        let mut state = self.state.lock();
        state.open.take().is_some_and(|mut record| {
            (record["answer"], record["by"], record["error"]) = (json!(answer), json!(by), json!(error));
            self.trail.record_closing("approval", &record).is_ok()
        })
    }
}

fn scrub(value: &mut Value, secrets: &Secrets) {
    match value {
        Value::String(text) => secrets.scrub_text(text),
        Value::Array(items) => items.iter_mut().for_each(|item| scrub(item, secrets)),
        Value::Object(members) => members.values_mut().for_each(|member| scrub(member, secrets)),
        _ => {}
    }
}

struct CloseOnDrop<'a>(&'a Desk);

impl Drop for CloseOnDrop<'_> {
    fn drop(&mut self) {
        self.0.close();
    }
}
