//! The log of what is done to a session's changes after it has ended.

use super::plan::Plan;
use crate::{
    audit,
    audit::{Opening, Recorder, StateDir},
};
use std::sync::Arc;
use wasmhost_policy::{Error, ErrorKind, Result, text};
use wasmhost_protocol::{
    control::{Control, Stopped},
    record::{Action, End, Record},
    report::{Commit, Outcome},
};

/// Where the changes now stand, and either notes or an error.
pub(super) type Acted = (Commit, Result<Vec<String>>);

/// Runs `act` on the changes of `parent`, under a log of its own. That log is on the disk before
/// `act` starts.
pub(super) fn follow_up(
    state: &StateDir,
    parent: &str,
    action: Action,
    plan: Option<&Plan>,
    act: impl FnOnce() -> Acted,
) -> Result<Vec<String>> {
    let session = audit::new_session_id()?;
    let trigger = plan.and_then(|plan| plan.trigger.as_deref());
    let opening = Opening {
        session: &session,
        parent: Some(parent),
        trigger,
        caller: None,
        traceparent: None,
        origin: None,
        action,
        program: None,
        policy: None,
        has_only_a_log: true,
    };
    let control = Arc::new(Control::new(Default::default()));
    let secrets = plan.map(Plan::secrets).unwrap_or_default();
    let recorder = Recorder::start(&state.home, opening, secrets.clone(), control.clone())?;
    let changes = plan.map(Plan::changes).unwrap_or_default();
    let announce = || {
        for (item, change) in &changes {
            recorder.record_closing(Record::Change(item.record(change, parent, trigger)))?;
        }
        recorder.sync()
    };
    announce().map_err(|Stopped| {
        Error::new(
            ErrorKind::Host,
            format!(
                "cannot write the audit log {}",
                recorder.log_path().display()
            ),
        )
    })?;

    let (commit, result) = act();
    let outcome = if result.is_ok() {
        Outcome::Exited
    } else {
        Outcome::Failed
    };
    let mut message = result
        .as_ref()
        .map_or_else(ToString::to_string, |notes| notes.join("; "));
    secrets.scrub_text(&mut message);
    let end = End {
        exit_code: result.is_ok().then_some(0),
        message: (!message.is_empty()).then(|| text::shorten(&message, 4096).into_owned()),
        changes: changes.len() as u64,
        commit: Some(commit),
        ..End::new(session, outcome)
    };
    // The log is sealed even if `act` failed, and then that failure is the one to report.
    let sealed = recorder.seal(end, &state.key);
    let notes = result?;
    sealed.map_err(|why| {
        Error::new(
            ErrorKind::Host,
            format!("the changes are now {commit}, but {why}"),
        )
        .caused_by(why)
    })?;
    Ok(notes)
}
