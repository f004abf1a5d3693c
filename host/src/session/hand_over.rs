//! What becomes of a sub-task's edits. They join its parent's staged files, and reach the disk only
//! with the parent's commit.

use super::live::{LiveSession, ParentLink, staged_blobs};
use std::io;
use wasmhost_outside::{commit, commit::Concluded, machine};
use wasmhost_policy::{Limit, describe_io, text};
use wasmhost_protocol::{
    control, entry::Edit, record, record::Record, report::Commit, seam, seam::NotMerged,
};

impl ParentLink {
    /// Judges the `edits` that `subtask` made, logs them, and merges all or none into the parent.
    pub(super) async fn hand_over(
        &self,
        subtask: &LiveSession,
        edits: Vec<Edit>,
        exited_zero: bool,
    ) -> Concluded {
        let LiveSession {
            control,
            recorder,
            files,
            policy,
            id,
            ..
        } = subtask;
        let mut concluded = Concluded {
            commit: Some(Commit::Discarded),
            ..Concluded::default()
        };
        let Some((ours, parents)) = files
            .staging
            .as_ref()
            .zip(self.parent.files.staging.as_ref())
        else {
            return concluded;
        };
        // The edits come from the inside, so they are held to the sub-task's own grants again.
        let (rules, limits, staged) = (files.rules.clone(), control.clone(), ours.clone());
        let (verdict, edits) = machine::blocking(move || {
            (commit::judge(&edits, &rules, &limits, &staged, None), edits)
        })
        .await;
        if let Err(denial) = verdict {
            concluded.problem = Some(format!("the sub-task's changes were refused: {denial}"));
            recorder.deny(denial);
            return concluded;
        }
        concluded.changes = commit::list_changes(&edits, &files.rules);
        for change in &concluded.changes {
            _ = recorder.record(Record::Change(record::Change::new(
                change.clone(),
                id,
                subtask.trigger.as_deref(),
            )));
        }
        if !commit::is_due(
            policy.grants().changes.commit,
            exited_zero,
            control.reason(),
        ) {
            return concluded;
        }

        // The files move first, because the parent's merge expects them in its own staging.
        let blobs = staged_blobs(&edits);
        let moved: io::Result<()> = blobs.iter().try_for_each(|blob| {
            ours.rename(blob.to_string(), parents, seam::handed_over(id, *blob))
        });
        // The merge charges these bytes to the parent, and they must not be counted twice.
        control.release(Limit::Disk);
        concluded.was_attempted = true;
        match moved {
            Err(cause) => {
                concluded.problem = Some(format!(
                    "cannot hand over the sub-task's changes: {}",
                    describe_io(&cause)
                ))
            }
            Ok(()) => match self.layer.merge(id.clone(), edits).await {
                Ok(()) => {
                    return Concluded {
                        commit: Some(Commit::Applied),
                        ..concluded
                    };
                }
                Err(NotMerged::Conflict(path)) => {
                    let path = text::inert(&files.rules.guest_path(None, &path)).into_owned();
                    concluded.problem = Some(format!(
                        "none of its changes were kept, because {path} changed while it ran"
                    ));
                    concluded.commit = Some(Commit::Conflict);
                }
                // The parent has been stopped, so this sub-task ends as cancelled.
                Err(NotMerged::Stopped) => {
                    control.stop(control::Stop::Cancelled);
                    concluded.was_attempted = false;
                }
            },
        }
        // Nothing was merged, so the files that were moved would only take up room.
        blobs
            .iter()
            .for_each(|blob| _ = parents.remove_file(seam::handed_over(id, *blob)));
        concluded
    }
}
