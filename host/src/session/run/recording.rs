//! What one session puts into its recording, and takes from that of its origin.

use super::SessionOutside;
use crate::{program::Program, runtime::Runtime, session::live::LiveSession};
use bytes::Bytes;
use std::{collections::BTreeMap, sync::Arc};
use wasmhost_outside::{
    audit::{Checkpoint, RecordedTerms, RecordingWriter},
    machine::blocking,
};
use wasmhost_policy::{Limit, Payloads, describe_io};
use wasmhost_protocol::{
    control::{Stop, Stopped},
    seam::{FIRST_PROCESS, Played, Waiting},
};

/// `None` unless the policy asks for a recording. If it cannot be written, the session is stopped.
pub(super) fn start(
    live: &LiveSession,
    conditions: BTreeMap<String, String>,
) -> Option<RecordingWriter> {
    let grants = live.policy.grants();
    let terms = grants.audit.replay.then(|| RecordedTerms {
        session: live.id.clone(),
        had_a_worker: live.services.workers.is_some(),
        logs_in_full: grants.audit.payloads == Payloads::Full,
        limits: Limit::all()
            .map(|it| (it.to_string(), grants.limits.get(it)))
            .collect(),
        conditions,
    })?;
    Some(RecordingWriter::start(
        live.services.state.clone(),
        live.recorder.clone(),
        live.control.clone(),
        &terms,
    ))
}

impl SessionOutside {
    /// Puts in what the guest starts from: its program, or else its origin's checkpoint.
    pub(super) async fn begin_recording(self: &Arc<Self>) -> Result<(), Stopped> {
        let outside = self.clone();
        match (&self.recording, self.origin.clone()) {
            (None, _) => Ok(()),
            (Some(_), None) => {
                let program = &self.live.program;
                let command = match program.script().filter(|_| program.takes_steps()) {
                    Some((script, _)) => Runtime::from(script.language).command(),
                    None => program.name(),
                };
                self.record_process(FIRST_PROCESS, command, program.runner())
            }
            (Some(_), Some(origin)) => {
                blocking(move || {
                    (outside.recording.iter()).try_for_each(|recording| recording.inherit(&origin))
                })
                .await
            }
        }
    }

    pub(super) fn record_process(
        &self,
        id: u32,
        command: &str,
        program: &Program,
    ) -> Result<(), Stopped> {
        let live = &self.live;
        let is_a_guests = live.parent.is_some() && live.program.sha256() == program.sha256();
        self.recording.iter().try_for_each(|recording| {
            recording.process((id, command), (program.sha256(), is_a_guests), || {
                program.bytes()
            })
        })
    }

    pub(super) fn record_checkpoint(&self, interpreters: Vec<Waiting>) -> Result<(), Stopped> {
        let Some((recording, steps)) = self.recording.as_ref().zip(self.steps.as_ref()) else {
            return Ok(());
        };
        recording.checkpoint(&Checkpoint {
            interpreters,
            labels: self.live.labels.held().to_vec(),
            steps: steps.given(),
            refusals: self.recorder.refusals(),
        })
    }

    pub(super) fn inherited_piece(
        &self,
        track: u32,
        number: u64,
    ) -> Result<Option<Bytes>, Stopped> {
        let Some(origin) = &self.origin else {
            return Ok(None);
        };
        origin.inherited_piece(track, number).map_err(|cause| {
            let why = format!("cannot read the recording: {}", describe_io(&cause));
            self.control.stop(Stop::Failed(why))
        })
    }

    /// An interpreter that catches up goes on by itself, so this is news of one that has not.
    pub(super) fn fail_to_catch_up(&self, Played { calls, .. }: Played) -> Stopped {
        self.control.stop(Stop::Failed(format!(
            "its interpreter did not keep to the recording after {calls} calls; `wasmhost replay` says how"
        )))
    }
}
