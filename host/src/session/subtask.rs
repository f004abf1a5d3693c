//! Starting a sub-task for a guest, and telling the guest how it went.

use super::{
    Task,
    family::{Family, Inheritance, Link},
    run::Run,
};
use crate::{
    Denial, Error, ErrorKind, Outcome, Program, Report, digest,
    entry::fits,
    policy::{NotStarted, is_within, join},
    program::Source,
    seam::{FileSetup, Layer, TaskFailure, TaskOutcome, TaskProgram, TaskRequest},
    text::shorten,
};
use futures::future::BoxFuture;
use serde_json::{Value, json};
use std::sync::Arc;
use tracing::Instrument;

type Running = BoxFuture<'static, TaskOutcome>;

pub(super) async fn start(
    family: &Arc<Family>,
    request: TaskRequest,
    layer: Arc<dyn Layer>,
) -> Result<Running, TaskFailure> {
    try_start(family, request, layer).await.map_err(|refused| match refused {
        NotStarted::Invalid(why) => TaskFailure::Invalid(why),
        NotStarted::Denied(denial) => {
            let told = denial
                .guest_reason()
                .map(|reason| TaskFailure::Denied(format!("{}: {reason}", denial.target)));
            family.trail.deny(denial);
            told.unwrap_or_else(|| TaskFailure::Invalid(NO_DIRECTORY.to_owned()))
        }
    })
}

/// The same for a directory that is absent and for one that is hidden.
const NO_DIRECTORY: &str = "a [[dir]] path of the sub-task is not a directory, or has a link on the way";

async fn try_start(
    family: &Arc<Family>,
    request: TaskRequest,
    layer: Arc<dyn Layer>,
) -> Result<Running, NotStarted> {
    let turn = Arc::new(family.subtasks.starting.clone().lock_owned().await);
    family.admit_subtask(false)?;
    // Compiling patterns takes a while, and the deadline has to fire meanwhile.
    let (parents, parents_rules, text) = (family.policy.clone(), family.files.rules.clone(), request.policy);
    let held_turn = turn.clone();
    let (rules, policy) = crate::blocking(move || {
        let _turn = held_turn;
        let policy = parents.narrow(&text)?;
        Ok::<_, NotStarted>((Arc::new(parents_rules.narrow(&policy.grants().dirs)?), policy))
    })
    .await?;
    let mut script_file = None;
    let program = match request.program {
        TaskProgram::Same if family.program.takes_steps() => {
            return Err(NotStarted::Invalid(
                "a session of steps has no program to run again; give a file or source".to_owned(),
            ));
        }
        TaskProgram::Same => family.program.clone(),
        TaskProgram::Bytes { name, bytes } => {
            let located = family.files.rules.locate(&name).filter(|_| fits(&name) && !name.contains("/.."));
            script_file = located.map(|(route, inside)| join(&family.files.rules.grants()[route].0, inside));
            let source = Source::new(&shorten(name.rsplit('/').next().unwrap_or_default(), 255), bytes)?;
            // A program that is not pinned never reaches the compiler.
            policy.grants().decide_program(&source.name, &source.sha256)?;
            family
                .host
                .compile_in_background(source, turn.clone())
                .await
                .map_err(|error| for_guest(family, error))?
        }
    };

    let cancel = family.subtasks.ending.child_token();
    let mut task = Task::new(&program, &policy)
        .args(request.args)
        .stdin(request.stdin)
        .cancel_on(cancel.clone().cancelled_owned());
    (task.trigger, task.script_file) = (family.trigger.clone(), script_file);
    if let Some((name, input)) = request.call {
        let input = serde_json::from_str(&input)
            .map_err(|cause| NotStarted::Invalid(format!("the input is not JSON: {cause}")))?;
        task = task.call(name, input);
    }
    program.check_entry(task.call.as_ref())?;

    let granted: Vec<String> = rules.grants().iter().map(|(root, _)| root.clone()).collect();
    let roots = family
        .files
        .roots
        .iter()
        .filter(|(root, _)| granted.iter().any(|path| is_within(path, root)))
        .cloned()
        .collect();
    let lent = layer.lend(granted).await.ok_or_else(|| NotStarted::Invalid(NO_DIRECTORY.to_owned()))?;
    let files = FileSetup { rules, roots, hidden: family.files.hidden.clone(), lent, ..FileSetup::default() };
    family.admit_subtask(true)?;
    let inheritance = Inheritance { link: Link { parent: family.clone(), layer }, files };
    let session =
        Run::start(&family.host, task, Some(inheritance)).await.map_err(|error| for_guest(family, error))?;
    let running = spawn(family.clone(), session, &program);
    let cancel_on_drop = cancel.drop_guard();
    Ok(Box::pin(async move {
        let _cancel_on_drop = cancel_on_drop;
        running.await.unwrap_or_default()
    }))
}

fn spawn(family: Arc<Family>, session: Run, program: &Program) -> tokio::task::JoinHandle<TaskOutcome> {
    let facts = json!({ "session": session.context.broker.family.id, "program": program.facts() });
    if family.trail.announce("subtask", &facts).is_err() {
        session.control().stop(crate::control::Stop::Cancelled);
    }
    let (span, running) = (session.span(), family.subtasks.running.clone());
    running.spawn(async move {
        let report = session.run().instrument(span).await;
        let log = report.audit.clone();
        let log_sha256 = crate::blocking(move || std::fs::File::open(log).and_then(digest::sha256_of).ok()).await;
        let Report { session, outcome, exit_code, commit, .. } = &report;
        let facts = json!({ "session": session, "outcome": outcome, "exit_code": exit_code, "commit": commit, "log_sha256": log_sha256 });
        _ = family.trail.record_closing("subtask_end", &facts);
        pass_up_findings(&family, &report);
        outcome_for_guest(report)
    })
}

/// The operator reads only the report of the session that they ran.
fn pass_up_findings(family: &Family, report: &Report) {
    for denial in &report.denials {
        // Its fix is for a policy that a guest wrote.
        let reason = format!("{} (in sub-task {})", denial.reason, report.session);
        family.trail.report_denial(Denial { reason, fix: None, ..denial.clone() });
    }
    let failure = report.message.iter().filter(|_| is_hosts_failure(report));
    report.warnings.iter().chain(failure).for_each(|warning| family.trail.warn(warning.clone()));
}

/// Without what only the operator may see: paths of the host, and attempts at what is hidden.
fn outcome_for_guest(report: Report) -> TaskOutcome {
    let told = |denial: &Denial| {
        Some(json!({ "target": denial.target, "reason": denial.guest_reason()?, "count": denial.count }))
    };
    let message = if is_hosts_failure(&report) { Some("wasmhost failed") } else { report.message.as_deref() };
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
        "result": report.result,
    });
    TaskOutcome {
        succeeded: report.succeeded(),
        report: json.to_string(),
        stdout: report.stdout,
        stderr: report.stderr,
    }
}

/// Its message can then name paths of the host.
fn is_hosts_failure(report: &Report) -> bool {
    report.outcome == Outcome::Failed && !report.is_bad_call
}

fn for_guest(family: &Family, error: Error) -> NotStarted {
    if matches!(error.kind(), ErrorKind::Program | ErrorKind::Input | ErrorKind::NotInstalled) {
        return error.into();
    }
    family.trail.warn(format!("a sub-task could not start: {error}"));
    NotStarted::Invalid("wasmhost could not start the sub-task".to_owned())
}
