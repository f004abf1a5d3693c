//! A session that stays open for several steps.

use super::{Task, broker::Broker, run::Run, start::parse_labels};
use crate::{
    Denial, Error, ErrorKind, Host, Report, Result, control::Stop, digest, program::check_script_size,
    seam::StepResult,
};
use serde_json::Value;
use std::{
    fmt,
    sync::{Arc, Weak},
};
use tokio::sync::watch;
use tracing::Instrument;

/// Parsed, JSON takes many times its size.
const MAX_VALUE_BYTES: usize = 4 << 20;

/// An interpreter that keeps its variables and staged files from one step to the next, from [`Host::open`].
///
/// It has one policy, one budget, one log and one commit. The time between steps is not charged, but ends the
/// session at `limits.idle`. Dropping it cancels it, which applies nothing.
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
    broker: Weak<Broker>,
    report: watch::Receiver<Option<Report>>,
    /// The denials that earlier steps have reported.
    told: Vec<Denial>,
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
    /// That value as the language prints it, cut at 64 KiB. `None` for `None` and `undefined`, and if there is no
    /// such expression.
    pub text: Option<String>,
    /// The exception that ended it, such as `KeyError: 'a'`. The session goes on.
    pub error: Option<String>,
    /// What the policy refused during it.
    pub denials: Vec<Denial>,
    /// The flow labels that the session holds now.
    pub labels: Vec<String>,
    /// The session's report, if this step ended it: by a limit, a trap or an exit.
    pub report: Option<Report>,
}

struct CancelOnDrop(Weak<Broker>);

impl Session {
    pub(crate) async fn open(host: &Host, task: Task) -> Result<Self> {
        if !task.program.takes_steps() {
            return Err(Error::new(ErrorKind::Input, format!("{} cannot take steps", task.program.name()))
                .with_help("give the task a program from `Host::interpreter`"));
        }
        let run = Run::start(host, task, None).await?;
        let (broker, span, (ended, report)) = (run.context.broker.clone(), run.span(), watch::channel(None));
        host.tracker().spawn(async move { ended.send_replace(Some(run.run().await)) }.instrument(span));
        Ok(Self { id: broker.family.id.clone(), broker: Arc::downgrade(&broker), report, told: Vec::new() })
    }

    /// Its id, as its report and its log have it.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// Its report, if it has ended.
    pub fn report(&self) -> Option<Report> {
        self.report.borrow().clone()
    }

    /// Runs `source` with the variables of the earlier steps. If it ends the session, the step has the report. After
    /// that, this fails with [`ErrorKind::Ended`].
    ///
    /// Dropping the future cancels the session, because a step cannot be stopped halfway.
    pub async fn run(&mut self, source: impl Into<String>) -> Result<Step> {
        let source = source.into();
        check_script_size("the step", source.len())?;
        if let Some(Report { outcome, message, commit, .. }) = &*self.report.borrow() {
            let how = message.clone().unwrap_or_else(|| format!("it {outcome}"));
            let fate = commit.map(|commit| format!("; its file changes: {commit}")).unwrap_or_default();
            return Err(Error::new(ErrorKind::Ended, format!("session {} has ended: {how}{fate}", self.id))
                .with_help("open a new one; its variables are gone"));
        }
        let mut guard = CancelOnDrop(self.broker.clone());
        let step = match self.broker.upgrade() {
            Some(broker) => self.run_on(&broker, source).await,
            None => None,
        };
        guard.0 = Weak::new();
        if let Some(step) = step {
            return Ok(step);
        }
        let report = self.ended().await;
        let (stdout, stderr, labels) = (report.stdout.clone(), report.stderr.clone(), report.labels.clone());
        let denials = self.untold(report.denials.clone());
        Ok(Step { stdout, stderr, denials, labels, report: Some(report), ..Step::default() })
    }

    /// Adds flow labels, as [`Task::labels`] does. Do so before a step that holds another session's output.
    pub fn add_labels(&self, labels: impl IntoIterator<Item = impl Into<String>>) -> Result<()> {
        let labels = parse_labels(&labels.into_iter().map(Into::into).collect::<Vec<_>>())?;
        self.broker.upgrade().inspect(|broker| broker.family.labels.add_given(&labels));
        Ok(())
    }

    /// Ends it as a program that exits with 0, whatever its steps have raised, so its changes go where the policy says.
    pub async fn close(mut self) -> Report {
        self.broker.upgrade().inspect(|broker| broker.steps.iter().for_each(|steps| steps.close()));
        self.ended().await
    }

    /// Ends it, and applies nothing.
    pub async fn cancel(mut self) -> Report {
        drop(CancelOnDrop(self.broker.clone()));
        self.ended().await
    }

    /// What stops it, also while a step has borrowed it.
    #[cfg(feature = "cli")]
    pub(crate) fn stopper(&self) -> impl Fn(Stop) + Send + Sync + use<> {
        let broker = self.broker.clone();
        move |stop| _ = broker.upgrade().map(|broker| broker.control.stop(stop))
    }

    /// `None` if the session ends first.
    async fn run_on(&mut self, broker: &Broker, source: String) -> Option<Step> {
        let (grants, trail) = (broker.family.policy.grants(), &broker.trail);
        let pinned = grants
            .pins_programs()
            .then(|| grants.decide_program("the step", &digest::sha256(source.as_bytes())));
        let result = match pinned {
            Some(Err(denial)) => {
                let error = denial.to_string();
                trail.deny(denial);
                StepResult { shown: String::new(), json: String::new(), error }
            }
            _ => {
                let result = broker.steps.as_ref()?.give(source, trail, grants.audit.payloads);
                tokio::select! {
                    biased;
                    result = result => result.ok()?,
                    _ = self.report.wait_for(Option::is_some) => return None,
                }
            }
        };
        let (StepResult { shown, json, error }, [stdout, stderr]) = (result, broker.output.take_captured());
        let filled = |text: String| Some(text).filter(|text| !text.is_empty());
        Some(Step {
            stdout,
            stderr,
            value: Some(json)
                .filter(|json| json.len() <= MAX_VALUE_BYTES)
                .and_then(|json| serde_json::from_str(&json).ok()),
            text: filled(shown),
            error: filled(error),
            denials: self.untold(trail.denials()),
            labels: broker.family.labels.names(),
            report: None,
        })
    }

    fn untold(&mut self, all: Vec<Denial>) -> Vec<Denial> {
        let earlier = std::mem::replace(&mut self.told, all.clone());
        let counts = earlier.iter().map(|denial| denial.count).chain(std::iter::repeat(0));
        let more = all.into_iter().zip(counts).filter(|(denial, before)| denial.count > *before);
        more.map(|(denial, before)| Denial { count: denial.count - before, ..denial }).collect()
    }

    async fn ended(&mut self) -> Report {
        let report = self.report.wait_for(Option::is_some).await.ok().and_then(|report| report.clone());
        report.expect("a session ends with a report, unless its runtime is shut down first")
    }
}

impl Step {
    /// Whether it ran to its end without an exception, or exited with 0.
    pub fn succeeded(&self) -> bool {
        self.error.is_none() && self.report.as_ref().is_none_or(Report::succeeded)
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        drop(CancelOnDrop(self.broker.clone()));
    }
}

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        self.0.upgrade().inspect(|broker| _ = broker.control.stop(Stop::Cancelled));
    }
}

impl fmt::Debug for Session {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Session").field("id", &self.id).finish_non_exhaustive()
    }
}
