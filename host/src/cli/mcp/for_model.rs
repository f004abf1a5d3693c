//! What a model may be told. Whatever can name the host's paths goes to the operator, on stderr.

use crate::{cli::console, report::Report};
use serde_json::{Value, json};
use std::collections::BTreeMap;
use wasmhost_policy::{Denial, Error, ErrorKind};
use wasmhost_protocol::report::Outcome;

const HOSTS_FAULT: &str = "the sandbox has a problem of its own, which only its operator can \
                           mend: see the MCP server's stderr";

/// The report without the host's paths. What it leaves out for the operator goes to stderr.
pub(super) fn report(report: &Report) -> Value {
    // With no `..`, a new field stops the build until someone decides whether a model may see it.
    let Report {
        session,
        outcome,
        exit_code,
        limit,
        usage,
        changes,
        commit,
        labels,
        isolation,
        warnings,
        denials: all_denials,
        message: whole_message,
        outputs: _,
        audit: _,
        result: _,
        stdout: _,
        stderr: _,
        is_bad_call: _,
    } = report;
    warnings
        .iter()
        .for_each(|warning| console::say(format!("warning: {warning}")));
    whole_message
        .iter()
        .filter(|_| is_hosts_fault(report))
        .for_each(console::say);
    // The reason why a protection is missing can name a path of the host.
    let missing = isolation
        .missing
        .keys()
        .map(|protection| (protection, "unavailable here"));
    json!({
        "session": session, "outcome": outcome, "exit_code": exit_code, "limit": limit,
        "message": message(report), "usage": usage, "denials": denials(all_denials), "changes": changes,
        "commit": commit, "labels": labels,
        "isolation": { "in_force": isolation.in_force, "missing": BTreeMap::from_iter(missing) },
        "warnings": Vec::from_iter(warnings.first().map(|_| "see the MCP server's stderr")),
    })
}

/// The report's message, unless wasmhost itself failed, when it could name the host's paths.
pub(super) fn message(report: &Report) -> Option<&str> {
    report.message.as_deref().map(|message| {
        if is_hosts_fault(report) {
            HOSTS_FAULT
        } else {
            message
        }
    })
}

/// Only the denials that the guest was told of. The fix for a directory is dropped, because it can
/// name a grant's real path.
pub(super) fn denials(denials: &[Denial]) -> Value {
    let without_paths = |mut denial: Denial| {
        denial.fix.take_if(|fix| fix.contains("[[dir]]"));
        denial
    };
    denials
        .iter()
        .filter_map(Denial::for_guest)
        .map(|denial| json!(without_paths(denial)))
        .collect()
}

/// The error's own words if the model can mend it. Any other goes to stderr.
pub(super) fn error(error: &Error) -> String {
    if matches!(
        error.kind(),
        ErrorKind::Input
            | ErrorKind::Program
            | ErrorKind::Ended
            | ErrorKind::Package
            | ErrorKind::File
    ) {
        return error.to_string();
    }
    console::say(error);
    HOSTS_FAULT.to_owned()
}

fn is_hosts_fault(report: &Report) -> bool {
    report.outcome == Outcome::Failed && !report.is_bad_call
}
