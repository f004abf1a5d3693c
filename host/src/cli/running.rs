//! What `exec` and `shell` share: one session under their flags, and what is said at its end.

use super::{
    args::SessionFlags, console, outputs::Saver, packages, report_file::ReportFile, runtime,
    signals::Signals, status,
};
use crate::{
    Host,
    policy::Policy,
    program::{Program, Source},
    report::Report,
    session::Task,
    worker::Spare,
};
use std::{ffi::OsString, io::Write, sync::Arc, time::Duration};
use wasmhost_outside::{audit, machine, machine::ulimits, oversight::Approver};
use wasmhost_policy::{ErrorKind, Result, text};
use wasmhost_protocol::report::{Commit, Outcome};

/// More would drown the other messages. The report has the rest.
const MAX_DENIALS_SHOWN: usize = 10;

/// After a limit or a signal, a pipe that nobody reads must not keep the process alive.
const READER_GRACE: Duration = Duration::from_millis(250);

/// Starts a worker if the command looks like one that will want one. A worker takes as long
/// to start as this process took, so it begins before the arguments are parsed. A wrong guess
/// only costs time.
pub(super) fn start_worker_ahead(args: &[OsString]) -> Option<Arc<Spare>> {
    let mut choices = args
        .iter()
        .cloned()
        .chain(std::env::var_os("WASMHOST_ISOLATION"));
    let is_likely = matches!(args.get(1)?.to_str()?, "exec" | "shell")
        && !choices.any(|word| {
            let mode = word
                .to_str()
                .map(|word| word.trim_start_matches("--isolation="));
            matches!(mode, Some("off" | "gvisor" | "microvm"))
        });
    is_likely.then(Spare::started)?.ok().map(Arc::new)
}

/// The process's limits that may be to blame when wasmhost itself has failed. The error alone can
/// be as bare as "File too large".
fn likely_causes(policy: &Policy) -> impl Iterator<Item = String> + use<> {
    ulimits::warnings(&policy.grants().limits)
        .into_iter()
        .map(|warning| warning.to_string())
}

// `Outcome` is non-exhaustive to this crate too, so it takes a lint to find a new variant here.
#[deny(clippy::wildcard_enum_match_arm)]
fn exit_status(report: &Report, signal_status: u8) -> u8 {
    match report.outcome {
        Outcome::Failed => status::FAILED,
        _ if report.commit == Some(Commit::Conflict) => status::FAILED,
        // A code such as 256 must not read as success.
        Outcome::Exited => report
            .exit_code
            .map_or(1, |code| if code == 0 { 0 } else { (code as u8).max(1) }),
        Outcome::Limit => status::LIMIT,
        Outcome::Refused => status::REFUSED,
        Outcome::Trapped => status::TRAPPED,
        Outcome::Cancelled => signal_status,
        _ => status::FAILED,
    }
}

/// What the user can act on. A session that went well has nothing to say.
fn messages(report: &Report, policy: &Policy, has_told_denials: bool) -> Vec<String> {
    let denials = if has_told_denials {
        &[][..]
    } else {
        &report.denials
    };
    let session = &report.session;
    // The denial that refused the session is its message too, and is said only once.
    let shown = denials
        .iter()
        .take(MAX_DENIALS_SHOWN)
        .filter(|denial| report.message != Some(denial.to_string()));
    let mut messages: Vec<String> = shown.map(|denial| format!("denied {denial}")).collect();
    if denials.len() > MAX_DENIALS_SHOWN {
        messages.push(format!(
            "for the other denials: wasmhost audit show {session}"
        ));
    }
    messages.extend(
        report
            .warnings
            .iter()
            .map(|warning| format!("warning: {}", text::inert(warning))),
    );
    messages.extend(
        report
            .message
            .iter()
            .map(|message| match (report.outcome, report.limit) {
                (_, Some(limit)) => {
                    format!(
                        "stopped: {message}\n  to allow more, raise `{limit}` under [limits] in \
                         the policy"
                    )
                }
                (Outcome::Trapped | Outcome::Refused, _) => {
                    format!("{}: {message}", report.outcome)
                }
                _ => message.clone(),
            }),
    );
    if report.outcome == Outcome::Failed && !report.is_bad_call {
        messages.extend(likely_causes(policy));
    }
    let changes = text::count(report.changes.len(), "change");
    match report.commit {
        Some(Commit::Held | Commit::Conflict) => messages.push(format!(
            "{changes} held, not applied\n  to read:    wasmhost changes show {session}\n  to \
             apply:   wasmhost changes apply {session}\n  to discard: wasmhost changes discard \
             {session}"
        )),
        Some(Commit::Discarded) if !report.changes.is_empty() => {
            messages.push(format!(
                "{changes} discarded, not applied\n  to read: wasmhost changes show {session}"
            ));
        }
        _ => {}
    }
    messages
}

/// A command that is about to run one session.
pub(super) struct Running<'a> {
    pub(super) policy: &'a Policy,
    flags: SessionFlags,
    spare: Option<Arc<Spare>>,
}

/// What is needed once the session has ended.
pub(super) struct Ending<'a> {
    policy: &'a Policy,
    report_file: Option<ReportFile>,
    pub(super) saver: Saver,
    pub(super) signals: Signals,
}

/// Loads the policy, and explains a failure of `run` that the process's limits may be to blame for.
pub(super) async fn under_policy(
    flags: SessionFlags,
    spare: Option<Arc<Spare>>,
    run: impl AsyncFnOnce(Running) -> Result<u8>,
) -> Result<u8> {
    // This comes before an interpreter is installed, which would fail with a less helpful error.
    ulimits::require_room()?;
    let policy = flags.parameters.load(flags.policy.as_ref())?;
    let ran = run(Running {
        policy: &policy,
        flags,
        spare,
    })
    .await;
    if ran
        .as_ref()
        .is_err_and(|error| matches!(error.kind(), ErrorKind::Host | ErrorKind::Program))
    {
        likely_causes(&policy).for_each(console::say);
    }
    ran
}

impl<'a> Running<'a> {
    pub(super) fn host(&self) -> Result<Host> {
        let mut builder = self.flags.wall.builder()?;
        (builder.isolation.is_for_one_session, builder.spare) = (true, self.spare.clone());
        let host = builder.build()?;
        // Before anything is built or fetched for it.
        host.services
            .require_under_ceilings(&self.policy.parsed, &[])?;
        Ok(host)
    }

    pub(super) fn load(&self, source: Source) -> Result<(Host, Program)> {
        let host = self.host()?;
        // A program that the pins refuse never reaches the compiler. It still gets a session, so that
        // the refusal has a log and a report.
        let program = match self
            .policy
            .grants()
            .decide_program(&source.name, &source.sha256)
        {
            Ok(()) => runtime::compile(&host, source)?,
            Err(denial) => Program::refused(source, denial),
        };
        Ok((host, program))
    }

    /// Runs `program` to its end, and returns the exit status.
    pub(super) async fn once(
        self,
        host: Host,
        program: Program,
        adjust: impl FnOnce(Task) -> Task,
    ) -> Result<u8> {
        // Before signals are watched, so that Ctrl-C ends a long fetch at once.
        if program.code().is_ok() {
            packages::fetch_ahead(&host, self.policy).await?;
        }
        // The waiting worker can load the interpreter while the session is being set up.
        host.services
            .workers
            .as_ref()
            .zip(program.for_workers())
            .inspect(|(workers, code)| workers.expect(*code));
        let (task, ending) = self.task(&program, Signals::watch)?;
        let report = host.run(adjust(task)).await?;
        host.shutdown().await;
        // The process is about to end, and taking the engine apart would cost it a millisecond.
        std::mem::forget((host, program));
        ending.tell(report, false).await
    }

    /// A task on this process's streams, which the signals that `watch` listens for will cancel.
    pub(super) fn task(
        self,
        program: &Program,
        watch: fn(bool) -> Result<Signals>,
    ) -> Result<(Task, Ending<'a>)> {
        let (
            policy,
            SessionFlags {
                report,
                outputs,
                trigger,
                label,
                approver,
                ask_page,
                ..
            },
        ) = (self.policy, self.flags);
        let report_file = report.as_deref().map(ReportFile::open).transpose()?;
        let saver = Saver::new(outputs)?;
        let revokes = policy
            .grants()
            .tokens
            .values()
            .any(|token| token.revoke.is_some());
        let signals =
            watch(revokes || policy.grants().dirs.iter().any(|grant| grant.is_writable()))?;
        let mut task = Task::new(program, policy)
            .inherit_stdio()
            .cancel_on(signals.clone().arrival())
            .labels(label)
            .approver(match approver {
                Some(command) => Approver::command(command),
                None if ask_page => Approver::review_page(),
                None => Approver::terminal(),
            });
        // The guest must not be able to write its own report.
        task.guarded.protected.extend(report);
        task = std::env::var("TRACEPARENT")
            .into_iter()
            .fold(task, Task::traceparent);
        if let Some(trigger) = trigger {
            task = task.trigger(trigger);
        }
        Ok((
            task,
            Ending {
                policy,
                report_file,
                saver,
                signals,
            },
        ))
    }
}

impl Ending<'_> {
    /// Writes the report and says what the user can act on. Returns the exit status.
    pub(super) async fn tell(self, report: Report, has_told_denials: bool) -> Result<u8> {
        let Self {
            policy,
            report_file,
            mut saver,
            signals,
        } = self;
        let status = exit_status(&report, signals.exit_status());
        let (mut messages, is_stopped) = (
            messages(&report, policy, has_told_denials),
            matches!(report.outcome, Outcome::Limit | Outcome::Cancelled),
        );
        let sessions = audit::sessions_dir_of(&report.audit);
        let saved = saver.save(&report.outputs, sessions, &report.session);
        let saved = saved.map(|told| drop(messages.splice(..0, told)));
        // A regular file never waits for a reader, so it is written whatever happens next.
        let (to_file, to_stream): (Vec<_>, Vec<_>) =
            report_file.into_iter().partition(ReportFile::is_regular);
        let written = to_file.into_iter().try_for_each(|file| file.write(&report));
        let written = written.and(saved);
        if messages.is_empty() && to_stream.is_empty() && report.result.is_none() {
            return written.map(|()| status);
        }
        // On another thread, so that a reader that has stalled can be given up on.
        let telling = machine::blocking(move || {
            messages.iter().for_each(console::say);
            if let Some(result) = &report.result {
                console::print(|out| writeln!(out, "{}", text::inert_json(&result.to_string())))?;
            }
            to_stream
                .into_iter()
                .try_for_each(|stream| stream.write(&report))
        });
        let giving_up = async {
            if !is_stopped {
                signals.arrival().await;
            }
            tokio::time::sleep(READER_GRACE).await;
        };
        tokio::select! {
            told = telling => written.and(told).map(|()| status),
            () = giving_up => written.map(|()| status),
        }
    }
}
