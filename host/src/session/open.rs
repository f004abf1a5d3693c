//! A session that stays open for several steps.

use super::{
    resume::Origin,
    run::{Run, SessionOutside, parse_labels},
    task::Task,
};
use crate::{
    output::Output,
    program::{Language, check_script_size},
    report::Report,
    runtime::Runtime,
    session::services::Services,
};
use serde_json::Value;
use std::{
    fmt,
    sync::{Arc, Weak},
};
use tokio::sync::{oneshot, watch};
use tracing::Instrument;
use wasmhost_outside::waiting::Wait;
use wasmhost_policy::{Denial, Error, ErrorKind, Result};
use wasmhost_protocol::{
    control::Stop,
    digest,
    seam::{NextStep, StepResult},
};

/// A larger value is not parsed, because parsed JSON takes many times the size of its text.
const MAX_VALUE_BYTES: usize = 4 << 20;

/// Interpreters that keep their variables, and share their staged files, from one step to the next.
/// It comes from [`Host::open`](crate::Host::open).
///
/// It has one policy, one budget, one log and one commit. The time between steps is not charged,
/// but ends the session at `limits.idle`. Dropping it cancels it, which applies nothing.
///
/// ```no_run
/// # use wasmhost::{Host, Language, Policy, Task};
/// # async fn example(host: Host, policy: Policy) -> wasmhost::Result<()> {
/// let python = host.interpreter(Language::Python).await?;
/// let mut session = host.open(Task::new(&python, &policy)).await?;
/// session.run("total = sum(range(10))").await?;
/// assert_eq!(session.run("total + 1").await?.value, Some(46.into()));
/// let report = session.close().await;
/// # Ok(()) }
/// ```
#[must_use = "dropping a session cancels it: `close` it to commit its changes"]
pub struct Session {
    id: String,
    /// Weak, so that a session that has ended holds no file open.
    outside: Weak<SessionOutside>,
    /// Holds `None` until the session has ended.
    report: watch::Receiver<Option<Report>>,
    /// The denials that earlier steps have reported.
    told: Vec<Denial>,
    /// That of the task's program.
    language: Language,
    /// What a fork is given. Only a recorded session has it.
    for_forks: Option<Box<parking_lot::Mutex<Task>>>,
}

/// How one step went.
#[derive(Debug, Clone, Default, PartialEq)]
#[non_exhaustive]
pub struct Step {
    /// What it wrote to stdout, unless the task sends that elsewhere.
    pub stdout: Vec<u8>,
    /// The same for stderr, with the traceback of an exception.
    pub stderr: Vec<u8>,
    /// Its last expression's value, if that is plain data of at most 1 MiB.
    pub value: Option<Value>,
    /// That value as the language prints it, cut at 64 KiB. `None` for `None` and `undefined`, and
    /// if there is no such expression.
    pub text: Option<String>,
    /// The figures and tables that it displayed, and its value if that is a figure or an image.
    pub outputs: Vec<Output>,
    /// The exception that ended it, such as `KeyError: 'a'`. The session goes on.
    pub error: Option<String>,
    /// The status of a shell's step.
    pub exit_code: Option<i32>,
    /// `limits.step` or an [`Interrupter`] cut it short, as `error` says. The session goes on.
    pub is_interrupted: bool,
    /// What the policy refused during it.
    pub denials: Vec<Denial>,
    /// The flow labels that the session holds now.
    pub labels: Vec<String>,
    /// The session's report, if this step ended it: by a limit, a trap or an exit.
    pub report: Option<Report>,
}

/// Interrupts a session's steps from elsewhere, as Ctrl-C would. It comes from
/// [`Session::interrupter`].
#[derive(Debug, Clone)]
pub struct Interrupter(Weak<SessionOutside>);

/// Cancels the session when it is dropped, if that is still running.
pub(super) struct CancelOnDrop(Weak<SessionOutside>);

impl Session {
    /// Starts the session on a task of its own, so that it can expire while nobody polls it.
    pub(crate) async fn open(services: &Arc<Services>, task: Task) -> Result<Self> {
        let Some((script, _)) = task.program.script().filter(|_| task.program.takes_steps()) else {
            return Err(Error::new(
                ErrorKind::Input,
                format!("{} cannot take steps", task.program.name()),
            )
            .with_help("give the task a program from `Host::interpreter`"));
        };
        let language = script.language;
        let for_forks = (task.policy.grants().audit.replay).then(|| Box::new(task.twin().into()));
        let run = Run::start(services, task, None).await?;
        let (outside, span, (ended, report)) = (
            run.aftermath.outside.clone(),
            run.span(),
            watch::channel(None),
        );
        services
            .tracker
            .spawn(async move { ended.send_replace(Some(run.run().await)) }.instrument(span));
        Ok(Self {
            id: outside.live.id.clone(),
            outside: Arc::downgrade(&outside),
            report,
            told: Vec::new(),
            language,
            for_forks,
        })
    }

    /// Opens one that goes on from the last checkpoint of `session`, and waits until it has caught up.
    pub(crate) async fn resume(
        services: &Arc<Services>,
        session: &str,
        mut task: Task,
    ) -> Result<Self> {
        let _wait = Wait::on("playing the recording to go on from");
        task.origin = Some(Origin::load(services, session).await?);
        let mut resumed = Self::open(services, task).await?;
        resumed.until_idle().await?;
        Ok(resumed)
    }

    /// A second session with the same variables, staged files and labels. From here on neither
    /// affects the other. The policy has to say `audit.replay = true`.
    ///
    /// The interpreters compute again what they have computed, on the recorded answers, so no request
    /// or tool call is repeated. The fork has its own log, tokens and budget, and the same tools and
    /// approver. Its output is captured, and it has no stdin: [`Host::resume`](crate::Host::resume)
    /// takes a running session too, with a task of your own.
    pub async fn fork(&mut self) -> Result<Self> {
        let task = self.task_for_a_fork()?;
        self.checkpoint().await?;
        let services = self.running().await?.live.services.clone();
        Self::resume(&services, &self.id, task).await
    }

    /// Waits until [`Host::resume`](crate::Host::resume) would find the session as it is now. That is
    /// so after each step anyway, so this matters only before the first.
    pub async fn checkpoint(&mut self) -> Result<()> {
        self.task_for_a_fork().map(drop)?;
        self.until_idle().await.map(drop)
    }

    fn task_for_a_fork(&mut self) -> Result<Task> {
        let task = self.for_forks.as_mut().map(|task| task.get_mut().twin());
        task.ok_or_else(|| {
            Error::new(ErrorKind::Input, "only a recorded session can be forked")
                .with_help("put `replay = true` under `[audit]` in its policy")
        })
    }

    async fn until_idle(&mut self) -> Result<Arc<SessionOutside>> {
        let outside = self.running().await?;
        if let Some(steps) = &outside.steps {
            tokio::select! {
                () = steps.idle() => {}
                _ = self.report.wait_for(Option::is_some) => {}
            }
        }
        drop(outside);
        self.running().await
    }

    /// Its id, as its report and its log have it.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// Its report, if it has ended.
    pub fn report(&self) -> Option<Report> {
        self.report.borrow().clone()
    }

    /// Runs `source` with the variables of the earlier steps. If it ends the session, the step has
    /// the report. After that, this fails with [`ErrorKind::Ended`].
    ///
    /// Dropping the future cancels the session, but an [`Interrupter`] ends only the step.
    pub async fn run(&mut self, source: impl Into<String>) -> Result<Step> {
        self.run_in(self.language, source).await
    }

    /// As [`Self::run`], in any language whose interpreter is installed.
    ///
    /// Each interpreter has variables and a working directory of its own, and all see the same files.
    /// JavaScript and TypeScript are one interpreter.
    pub async fn run_in(&mut self, language: Language, source: impl Into<String>) -> Result<Step> {
        self.run_as(language, &language.to_string(), source.into())
            .await
    }

    /// It works even while a step has the session borrowed.
    pub fn interrupter(&self) -> Interrupter {
        Interrupter(self.outside.clone())
    }

    /// `dialect` says how the interpreter is to read `source`.
    pub(crate) async fn run_as(
        &mut self,
        language: Language,
        dialect: &str,
        source: String,
    ) -> Result<Step> {
        check_script_size("the step", source.len())?;
        self.report
            .borrow()
            .as_ref()
            .map_or(Ok(()), |it| Err(has_ended(it)))?;
        let runtime = Runtime::from(language);
        if let Some(services) = self
            .outside
            .upgrade()
            .map(|outside| outside.live.services.clone())
            && runtime != self.language.into()
        {
            services.interpreter(language).await?;
        }
        let step = NextStep {
            source,
            command: runtime.command().to_owned(),
            dialect: dialect.to_owned(),
        };
        let mut guard = self.cancel_on_drop();
        let step = match self.outside.upgrade() {
            Some(outside) => self.run_on(&outside, step, language).await,
            None => None,
        };
        guard.disarm();
        if let Some(step) = step {
            return Ok(step);
        }
        let report = self.ended().await;
        let (stdout, stderr, labels) = (
            report.stdout.clone(),
            report.stderr.clone(),
            report.labels.clone(),
        );
        let denials = self.untold(report.denials.clone());
        Ok(Step {
            stdout,
            stderr,
            denials,
            labels,
            outputs: report.outputs.clone(),
            report: Some(report),
            ..Step::default()
        })
    }

    /// The flow labels that it holds now.
    pub fn labels(&self) -> Vec<String> {
        let running = self
            .outside
            .upgrade()
            .map(|outside| outside.live.labels.names());
        running
            .or_else(|| Some(self.report()?.labels))
            .unwrap_or_default()
    }

    /// Adds flow labels, as [`Task::labels`] does.
    /// Do so before a step that holds another session's output.
    pub fn add_labels(&self, labels: impl IntoIterator<Item = impl Into<String>>) -> Result<()> {
        let labels = parse_labels(&labels.into_iter().map(Into::into).collect::<Vec<_>>())?;
        self.outside
            .upgrade()
            .inspect(|outside| outside.live.labels.add_given(&labels));
        Ok(())
    }

    /// Ends it as a program that exits with 0, whatever its steps have raised, so its changes go
    /// where the policy says.
    pub async fn close(mut self) -> Report {
        self.outside
            .upgrade()
            .inspect(|outside| outside.steps.iter().for_each(|steps| steps.close()));
        self.ended().await
    }

    /// Ends it, and applies nothing.
    pub async fn cancel(mut self) -> Report {
        drop(CancelOnDrop(self.outside.clone()));
        self.ended().await
    }

    /// A function that stops the session. It works even while a step has the session borrowed.
    #[cfg(feature = "cli")]
    pub(crate) fn stopper(&self) -> impl Fn(Stop) + Send + Sync + use<> {
        let outside = self.outside.clone();
        move |stop| _ = outside.upgrade().map(|outside| outside.control.stop(stop))
    }

    /// Gives the guest one step, and waits for its result. `None` if the session ends first.
    async fn run_on(
        &mut self,
        outside: &SessionOutside,
        step: NextStep,
        language: Language,
    ) -> Option<Step> {
        let (grants, recorder) = (outside.live.policy.grants(), &outside.recorder);
        let pinned = grants
            .pins_programs()
            .then(|| grants.decide_program("the step", &digest::sha256(step.source.as_bytes())));
        let result = match pinned {
            // A step that is not pinned fails as if it had raised, and the session goes on.
            Some(Err(denial)) => {
                let error = denial.to_string();
                recorder.deny(denial);
                StepResult {
                    error,
                    ..StepResult::default()
                }
            }
            _ => {
                let result =
                    outside
                        .steps
                        .as_ref()?
                        .give(step, language, recorder, grants.audit.payloads);
                // So that a resume can tell of this step, however soon the host is killed.
                if grants.audit.replay {
                    _ = recorder.flush();
                }
                self.unless_ended(result).await?
            }
        };
        let (
            StepResult {
                shown,
                json,
                error,
                exit_code,
                is_interrupted,
            },
            [stdout, stderr],
        ) = (result, outside.output.take_captured());
        let filled = |text: String| Some(text).filter(|text| !text.is_empty());
        Some(Step {
            stdout,
            stderr,
            value: Some(json)
                .filter(|json| json.len() <= MAX_VALUE_BYTES)
                .and_then(|json| serde_json::from_str(&json).ok()),
            text: filled(shown),
            outputs: std::mem::take(&mut outside.displayed.lock()),
            error: filled(error),
            exit_code: exit_code.map(Into::into),
            is_interrupted,
            denials: self.untold(recorder.denials()),
            labels: outside.live.labels.names(),
            report: None,
        })
    }

    pub(super) async fn unless_ended<T>(&mut self, answer: oneshot::Receiver<T>) -> Option<T> {
        tokio::select! {
            // What finished just before the session ended still gets its own answer.
            biased;
            answer = answer => answer.ok(),
            _ = self.report.wait_for(Option::is_some) => None,
        }
    }

    pub(super) fn cancel_on_drop(&self) -> CancelOnDrop {
        CancelOnDrop(self.outside.clone())
    }

    pub(super) async fn running(&mut self) -> Result<Arc<SessionOutside>> {
        match self
            .outside
            .upgrade()
            .filter(|_| self.report.borrow().is_none())
        {
            Some(outside) => Ok(outside),
            None => Err(self.end_as_error().await),
        }
    }

    pub(super) async fn end_as_error(&mut self) -> Error {
        has_ended(&self.ended().await)
    }

    /// The denials since the last step, each with the number of times that it has come up since.
    pub(super) fn untold(&mut self, all: Vec<Denial>) -> Vec<Denial> {
        // The recorder only appends denials and raises their counts, so the two lists line up.
        let earlier = std::mem::replace(&mut self.told, all.clone());
        let counts = earlier
            .iter()
            .map(|denial| denial.count)
            .chain(std::iter::repeat(0));
        let more = all
            .into_iter()
            .zip(counts)
            .filter(|(denial, before)| denial.count > *before);
        more.map(|(mut denial, before)| {
            denial.count -= before;
            denial
        })
        .collect()
    }

    async fn ended(&mut self) -> Report {
        let report = self
            .report
            .wait_for(Option::is_some)
            .await
            .ok()
            .and_then(|report| report.clone());
        report.expect("a session ends with a report, unless its runtime is shut down first")
    }
}

fn has_ended(report: &Report) -> Error {
    let Report {
        session,
        outcome,
        message,
        commit,
        ..
    } = report;
    let how = message.clone().unwrap_or_else(|| format!("it {outcome}"));
    let fate = commit
        .map(|commit| format!("; its file changes: {commit}"))
        .unwrap_or_default();
    Error::new(
        ErrorKind::Ended,
        format!("session {session} has ended: {how}{fate}"),
    )
    .with_help("open a new one; its variables are gone")
}

impl Step {
    /// Whether it ran to its end without an exception or a failing status, or exited with 0.
    pub fn succeeded(&self) -> bool {
        self.error.is_none()
            && self.exit_code.is_none_or(|code| code == 0)
            && self.report.as_ref().is_none_or(Report::succeeded)
    }
}

impl Interrupter {
    /// Interrupts the step that is running, if there is one.
    pub fn interrupt(&self) {
        self.0
            .upgrade()
            .inspect(|outside| outside.steps.iter().for_each(|steps| steps.interrupt()));
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        drop(CancelOnDrop(self.outside.clone()));
    }
}

impl CancelOnDrop {
    /// For work that was not abandoned.
    pub(super) fn disarm(&mut self) {
        self.0 = Weak::new();
    }
}

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        self.0
            .upgrade()
            .inspect(|outside| _ = outside.control.stop(Stop::Cancelled));
    }
}

impl fmt::Debug for Session {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Session")
            .field("id", &self.id)
            .finish_non_exhaustive()
    }
}
