//! A session from its first check to the moment its guest is gone.

use super::{
    Task,
    broker::Broker,
    finish::Ended,
    mounts,
    stdout::{OutputQueue, Sink},
};
use crate::{
    Denial, Error, ErrorKind, Host, Policy, Program, Report, Result,
    audit::{self, Start, Trail},
    commit::{self, Staging},
    control::{Control, Stop},
    error::describe_io,
    gate::Guest,
    host::State,
    net::Client,
    policy::{EnvValue, FileRules},
    seam::{Finished, Setup},
    tokens::{PLACEHOLDER, Tokens},
};
use futures::future::BoxFuture;
use parking_lot::Mutex;
use serde_json::json;
use std::{
    convert::Infallible,
    future::{pending, poll_fn},
    pin::pin,
    sync::Arc,
    task::Poll,
    time::Duration,
};

/// The longest that a record waits in the buffer while its guest is slow or asleep.
const FLUSH_EVERY: Duration = Duration::from_millis(100);
/// How long a stopped session waits for its last output to be read.
const OUTPUT_GRACE: Duration = Duration::from_millis(200);
/// A trigger is repeated in every change's record.
const MAX_TRIGGER_BYTES: usize = 4096;

pub(super) struct Session {
    context: Context,
    program: Program,
    setup: Setup,
    sinks: [Sink; 2],
    cancel: Option<BoxFuture<'static, ()>>,
}

/// What the session still needs once its guest is gone.
pub(super) struct Context {
    pub(super) id: String,
    pub(super) trigger: Option<String>,
    pub(super) state: Arc<State>,
    pub(super) policy: Policy,
    pub(super) rules: Arc<FileRules>,
    pub(super) tokens: Arc<Tokens>,
    pub(super) staging: Option<Staging>,
    pub(super) broker: Arc<Broker>,
}

impl Session {
    /// Everything that can fail without a report. The log is made last, so that a failure leaves nothing.
    pub(super) async fn start(host: &Host, task: Task) -> Result<Self> {
        let Task { program, policy, trigger, .. } = &task;
        program.check_entry(task.call.as_ref())?;
        check_texts(&task)?;
        let state = host.state().clone();
        let env = environment(policy)?;
        let mut files = mounts::open(policy, &state.home, &[host.protected(), &task.protected].concat())?;
        let id = audit::new_session_id()?;
        let (tokens, secrets) = Tokens::fetch(policy, &id, &state.minter)?;
        let recovered = recover_directories(&state, &files.rules).await?;
        let is_writable = files.rules.grants().iter().any(|(_, grant)| grant.is_writable());
        let staging = is_writable.then(|| Staging::create(&state.home, &id)).transpose()?;
        files.staging = staging
            .as_ref()
            .map(Staging::open_dir)
            .transpose()
            .map_err(|cause| crate::home::unusable(&state.home.staging, &cause))?;

        let control = Arc::new(Control::new(policy.grants().limits));
        let program_facts = json!({ "name": program.name(), "sha256": program.sha256() });
        let start = Start {
            session: &id,
            parent: None,
            trigger: trigger.as_deref(),
            action: "run",
            program: Some(program_facts),
            policy: Some(policy.json()),
        };
        let trail = Arc::new(Trail::start(&state.home, &start, secrets, control.clone())?);
        recovered.iter().for_each(|recovery| trail.warn(recovery.to_string()));
        tokens.record_issued(&trail);
        if let Some(call) = &task.call {
            // If this fails, the session is stopped before its guest starts.
            _ = trail.record_json(
                "input",
                Some(&call.name),
                &call.input.to_string(),
                policy.grants().audit.payloads,
            );
        }

        let Task { program, policy, trigger, call, args, stdin, stdout, stderr, terminals, cancel, .. } =
            task;
        let (tokens, sinks) = (Arc::new(tokens), [stdout, stderr]);
        let client = Client::new(
            host.network().clone(),
            policy.clone(),
            tokens.clone(),
            control.clone(),
            trail.clone(),
        );
        let broker = Arc::new(Broker {
            control,
            trail,
            stdin: Mutex::new(stdin),
            output: OutputQueue::new(&sinks),
            client,
        });
        let args = std::iter::once(program.name().to_owned()).chain(args).collect();
        let setup = Setup { call, args, env, terminals, payloads: policy.grants().audit.payloads, files };
        let context =
            Context { id, trigger, state, policy, rules: setup.files.rules.clone(), tokens, staging, broker };
        Ok(Self { context, program, setup, sinks, cancel })
    }

    pub(super) fn control(&self) -> Arc<Control> {
        self.context.broker.control.clone()
    }

    pub(super) fn span(&self) -> tracing::Span {
        let Context { id, trigger, .. } = &self.context;
        tracing::info_span!(
            "session",
            id,
            program = self.program.name(),
            trigger,
            outcome = tracing::field::Empty
        )
    }

    pub(super) async fn run(self) -> Report {
        let Self { context, program, setup, sinks, cancel } = self;
        let control = context.broker.control.clone();
        let watching = async {
            if let Some(cancel) = cancel {
                cancel.await;
                control.stop(Stop::Cancelled);
            }
            pending::<Infallible>().await
        };
        let working = async {
            let ended = match admit(&context.policy, &program) {
                Ok(linked) => Ended::Ran(
                    supervise(&context.broker, run_guest(&context.broker, linked, setup), sinks).await,
                ),
                Err(denial) => Ended::Refused(denial),
            };
            context.finish(ended).await
        };
        tokio::select! {
            biased;
            never = watching => match never {},
            report = working => report,
        }
    }
}

fn admit<'a>(policy: &Policy, program: &'a Program) -> Result<&'a crate::gate::Linked, Denial> {
    policy.grants().program.decide(program.name(), program.sha256())?;
    program.linked().map_err(Denial::clone)
}

async fn run_guest(broker: &Arc<Broker>, linked: &crate::gate::Linked, setup: Setup) -> Finished {
    match Guest::new(linked, setup, broker.control.clone(), broker.clone()) {
        Ok(guest) => guest.run(linked).await,
        Err(cause) => {
            broker.control.stop(Stop::Failed(format!("cannot start the guest: {}", describe_io(&cause))));
            Finished::default()
        }
    }
}

/// Keeps the log flushed and the output moving while `guest` runs, then lets the output drain.
async fn supervise(broker: &Broker, guest: impl Future<Output = Finished>, sinks: [Sink; 2]) -> Finished {
    let Broker { control, output, trail, .. } = broker;
    let mut pump = pin!(output.pump(sinks, |stream, cause| {
        control.stop(Stop::Failed(format!(
            "cannot write the guest's {}: {}",
            format!("{stream:?}").to_lowercase(),
            describe_io(&cause)
        )));
    }));
    let finished = tokio::select! {
        biased;
        finished = guest => finished,
        never = keep_flushed(trail) => match never {},
        () = &mut pump => unreachable!("the pump runs until its queue is ended"),
    };
    output.end();
    if futures::future::poll_immediate(&mut pump).await.is_none()
        && control.unless_stopped(&mut pump).await.is_err()
    {
        _ = tokio::time::timeout(OUTPUT_GRACE, pump).await;
    }
    finished
}

async fn keep_flushed(trail: &Trail) -> Infallible {
    loop {
        // Needs no waker of its own: the guest adds the records, and this is polled whenever the guest is.
        poll_fn(|_| if trail.has_buffered() { Poll::Ready(()) } else { Poll::Pending }).await;
        _ = trail.flush();
        tokio::time::sleep(FLUSH_EVERY).await;
    }
}

/// No guest may see a directory that a dead process left half committed.
async fn recover_directories(state: &Arc<State>, rules: &FileRules) -> Result<Vec<commit::Recovery>> {
    if rules.grants().is_empty() || crate::home::names_in(&state.home.journal)?.is_empty() {
        return Ok(Vec::new());
    }
    let (state, roots) = (state.clone(), rules.outermost_roots().into_iter().map(str::to_owned).collect());
    crate::blocking(move || commit::recover_overlapping(&state, &roots)).await
}

fn check_texts(task: &Task) -> Result<()> {
    if task.args.iter().any(|arg| arg.contains('\0')) {
        return Err(Error::new(
            ErrorKind::Input,
            "an argument holds a NUL character, where the guest would see it end",
        )
        .with_help("pass such data on stdin"));
    }
    if task.trigger.as_ref().is_some_and(|trigger| trigger.len() > MAX_TRIGGER_BYTES) {
        return Err(Error::new(ErrorKind::Input, "the trigger is longer than 4KiB")
            .with_help("give a short name, or an id to look up"));
    }
    Ok(())
}

fn environment(policy: &Policy) -> Result<Vec<(String, String)>> {
    let grants = policy.grants();
    let value = |name: &str, value: &EnvValue| match value {
        EnvValue::Literal(text) => Ok(text.clone()),
        EnvValue::Inherited { from } => std::env::var(from).map_err(|_| {
            Error::new(
                ErrorKind::Policy,
                format!("env.{name} comes from the variable {from}, which is not set, or is not text"),
            )
            .with_help(format!("export {from} before you run wasmhost"))
        }),
    };
    let granted = grants.env.iter().map(|(name, source)| Ok((name.clone(), value(name, source)?)));
    let placeholders = grants
        .tokens
        .values()
        .filter_map(|token| Some(Ok((token.placeholder.clone()?, PLACEHOLDER.to_owned()))));
    granted.chain(placeholders).collect()
}
