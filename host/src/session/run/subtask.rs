//! Starting a sub-task for a guest, and telling the guest how it went.

use super::Run;
use crate::{
    isolation::NoWall,
    program::{Program, Source},
    report::Report,
    session::{
        live::{Inheritance, LiveSession, ParentLink},
        task::Task,
    },
};
use futures::future::BoxFuture;
use serde_json::{Value, json};
use std::sync::Arc;
use tracing::Instrument;
use wasmhost_outside::{audit::Author, machine};
use wasmhost_policy::{Denial, Error, ErrorKind, NotStarted, fits, is_within, join, text::shorten};
use wasmhost_protocol::{
    control, digest,
    record::Record,
    report::Outcome,
    seam::{FileSetup, Layer, TaskFailure, TaskOutcome, TaskProgram, TaskRequest},
};

type Running = BoxFuture<'static, TaskOutcome>;

/// Starts a sub-task of `live`, and returns the future of its outcome. Dropping that cancels it.
///
/// A denial is logged in full, and the guest is told only as much of it as it may know.
pub(super) async fn start(
    live: &Arc<LiveSession>,
    request: TaskRequest,
    layer: Arc<dyn Layer>,
) -> Result<Running, TaskFailure> {
    try_start(live, request, layer)
        .await
        .map_err(|refused| match refused {
            NotStarted::Invalid(why) => TaskFailure::Invalid(why),
            NotStarted::Denied(denial) => {
                let told = denial
                    .guest_reason()
                    .map(|reason| TaskFailure::Denied(format!("{}: {reason}", denial.target)));
                live.recorder.deny(denial);
                told.unwrap_or_else(|| TaskFailure::Invalid(NO_DIRECTORY.to_owned()))
            }
        })
}

/// An absent directory and a hidden one get the same words, so that a guest cannot tell them apart.
const NO_DIRECTORY: &str =
    "a [[dir]] path of the sub-task is not a directory, or has a link on the way";

async fn try_start(
    live: &Arc<LiveSession>,
    request: TaskRequest,
    layer: Arc<dyn Layer>,
) -> Result<Running, NotStarted> {
    // One start at a time. Work on another thread holds the turn too, so a guest cannot pile up
    // compilations by abandoning starts, none of which would count against `subtasks.max`.
    let turn = Arc::new(live.subtasks.starting.clone().lock_owned().await);
    // Refused early, before any costly work. It is counted below, once little else can go wrong.
    live.admit_subtask(false)?;
    // Compiling patterns takes a while, and the deadline has to fire meanwhile.
    let (parents, parents_rules, text) = (
        live.policy.clone(),
        live.files.rules.clone(),
        request.policy,
    );
    let held_turn = turn.clone();
    let (rules, policy) = machine::blocking(move || {
        let _turn = held_turn;
        let policy = parents.narrow(&text)?;
        Ok::<_, NotStarted>((
            Arc::new(parents_rules.narrow(&policy.grants().dirs)?),
            policy,
        ))
    })
    .await?;
    let mut script_file = None;
    let program = match request.program {
        TaskProgram::Same if live.program.takes_steps() => {
            return Err(NotStarted::Invalid(
                "a session of steps has no program to run again; give a file or source".to_owned(),
            ));
        }
        TaskProgram::Same => live.given_program.clone(),
        TaskProgram::Bytes { name, bytes } => {
            // If the name is a path in a grant, a script can import what lies beside it there.
            let located = live
                .files
                .rules
                .locate(&name)
                .filter(|_| fits(&name) && !name.contains("/.."));
            script_file =
                located.map(|(route, inside)| join(&live.files.rules.grants()[route].0, inside));
            let source = Source::new(
                &shorten(name.rsplit('/').next().unwrap_or_default(), 255),
                bytes.into(),
            )?;
            // A program that is not pinned never reaches the compiler.
            policy
                .grants()
                .decide_program(&source.name, &source.sha256)?;
            live.services
                .compile_in_background(source, turn.clone())
                .await
                .map_err(|error| for_guest(live, error))?
        }
    };

    let cancel = live.subtasks.ending.child_token();
    let mut task = Task::new(&program, &crate::policy::Policy { parsed: policy })
        .args(request.args.0)
        .stdin(request.stdin)
        .cancel_on(cancel.clone().cancelled_owned());
    (task.trigger, task.script_file) = (live.trigger.clone(), script_file);
    if let Some((name, input)) = request.call {
        let input = serde_json::from_str(&input)
            .map_err(|cause| NotStarted::Invalid(format!("the input is not JSON: {cause}")))?;
        task = task.call(name, input);
    }
    program.check_entry(task.call.as_ref())?;

    let granted: Vec<String> = rules
        .grants()
        .iter()
        .map(|(root, _)| root.clone())
        .collect();
    // The sub-task gets a handle only to those of the parent's roots that hold a grant of its own.
    let roots = live
        .files
        .roots
        .iter()
        .filter(|(root, _)| granted.iter().any(|path| is_within(path, root)))
        .cloned()
        .collect();
    let lent = layer
        .lend(granted)
        .await
        .ok_or_else(|| NotStarted::Invalid(NO_DIRECTORY.to_owned()))?;
    let files = FileSetup {
        rules,
        roots,
        hidden: live.files.hidden.clone(),
        lent,
        ..FileSetup::default()
    };
    live.admit_subtask(true)?;
    let inheritance = Inheritance {
        link: ParentLink {
            parent: live.clone(),
            layer,
        },
        files,
    };
    let session = Run::start(&live.services, task, Some(inheritance))
        .await
        .map_err(|error| for_guest(live, error))?;
    let running = spawn(live.clone(), session, &program);
    let cancel_on_drop = cancel.drop_guard();
    Ok(Box::pin(async move {
        let _cancel_on_drop = cancel_on_drop;
        running.await.unwrap_or_default()
    }))
}

/// Runs the sub-task on a task of its own, so that it seals its log even if nobody waits for it.
fn spawn(
    live: Arc<LiveSession>,
    session: Run,
    program: &Program,
) -> tokio::task::JoinHandle<TaskOutcome> {
    let record = Record::Subtask {
        session: session.aftermath.outside.live.id.clone(),
        program: program.facts(),
    };
    // No sub-task may run that its parent's log does not name.
    if live.recorder.announce(record).is_err() {
        session.control().stop(control::Stop::Cancelled);
    }
    let (span, running) = (session.span(), live.subtasks.running.clone());
    let author = Author::current();
    running.spawn(async move {
        let report = session.run().instrument(span).await;
        let log = report.audit.clone();
        // The digest ties the sub-task's sealed log to its parent's.
        let log_sha256 =
            machine::blocking(move || std::fs::File::open(log).and_then(digest::sha256_of).ok())
                .await;
        let Report {
            outcome,
            exit_code,
            commit,
            ..
        } = report;
        let session = report.session.clone();
        let end = Record::SubtaskEnd {
            session,
            outcome,
            exit_code,
            commit,
            log_sha256,
        };
        _ = author.does(|| live.recorder.record_closing(end));
        pass_up_findings(&live, &report);
        outcome_for_guest(report)
    })
}

/// Copies a sub-task's denials and warnings to its parent's report. The operator reads only the
/// report of the session that they ran.
fn pass_up_findings(live: &LiveSession, report: &Report) {
    for mut denial in report.denials.iter().cloned() {
        denial.reason = format!("{} (in sub-task {})", denial.reason, report.session);
        // The fix would be for a policy that a guest wrote, and not for the operator's.
        denial.fix = None;
        live.recorder.report_denial(denial);
    }
    let failure = report.message.iter().filter(|_| is_hosts_failure(report));
    report
        .warnings
        .iter()
        .chain(failure)
        .for_each(|warning| live.recorder.warn(warning.clone()));
}

/// The report as the parent's guest gets it. It leaves out what only the operator may see: paths of
/// the host, and attempts at what is hidden.
fn outcome_for_guest(report: Report) -> TaskOutcome {
    let told = |denial: &Denial| {
        Some(
            json!({ "target": denial.target, "reason": denial.guest_reason()?, "count": denial.count }),
        )
    };
    let message = if is_hosts_failure(&report) {
        Some("wasmhost failed")
    } else {
        report.message.as_deref()
    };
    let json = json!({
        "session": report.session,
        "outcome": report.outcome,
        "exit_code": report.exit_code,
        "limit": report.limit,
        "message": message,
        "usage": report.usage,
        "denials": report.denials.iter().filter_map(told).collect::<Vec<Value>>(),
        "changes": report.changes,
        "commit": report.commit,
        "labels": report.labels,
        "outputs": report.outputs,
        "result": report.result,
    });
    TaskOutcome {
        succeeded: report.succeeded(),
        report: json.to_string(),
        stdout: report.stdout.into(),
        stderr: report.stderr.into(),
    }
}

/// Whether wasmhost itself failed, in which case the message can name paths of the host.
fn is_hosts_failure(report: &Report) -> bool {
    report.outcome == Outcome::Failed && !report.is_bad_call
}

/// Passes on an error that is about what the guest asked for. Any other can name paths of the host,
/// so it goes to the operator as a warning.
fn for_guest(live: &LiveSession, error: Error) -> NotStarted {
    if matches!(
        error.kind(),
        ErrorKind::Program | ErrorKind::Input | ErrorKind::NotInstalled
    ) && !NoWall::caused(&error)
    {
        return error.into();
    }
    live.recorder
        .warn(format!("a sub-task could not start: {error}"));
    NotStarted::Invalid("wasmhost could not start the sub-task".to_owned())
}
