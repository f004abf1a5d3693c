//! What becomes of a sub-task's edits: they go into its parent's staged files, and never to the disk.

use super::family::{Family, Link, staged_blobs};
use crate::{
    Commit,
    commit::{self, Concluded},
    entry::Edit,
    error::describe_io,
    policy::Limit,
    seam::{self, NotMerged},
};
use std::io;

impl Link {
    /// `subtask` is the session that made `edits`.
    pub(super) async fn hand_over(&self, subtask: &Family, edits: Vec<Edit>, exited_zero: bool) -> Concluded {
        let Family { control, trail, files, policy, id, .. } = subtask;
        let mut concluded = Concluded { commit: Some(Commit::Discarded), ..Concluded::default() };
        let Some((ours, parents)) = files.staging.as_ref().zip(self.parent.files.staging.as_ref()) else {
            return concluded;
        };
        let (rules, limits, staged) = (files.rules.clone(), control.clone(), ours.clone());
        let (verdict, edits) =
            crate::blocking(move || (commit::judge(&edits, &rules, &limits, &staged, None), edits)).await;
        if let Err(denial) = verdict {
            concluded.problem = Some(format!("the sub-task's changes were refused: {denial}"));
            trail.deny(denial);
            return concluded;
        }
        concluded.changes = commit::list_changes(&edits, &files.rules);
        for change in &concluded.changes {
            _ = trail.record("change", &serde_json::json!({ "path": change.path, "change": change.kind, "session": id, "trigger": subtask.trigger }));
        }
        if !policy.grants().changes.commit.applies(exited_zero, control.reason()) {
            return concluded;
        }

        let blobs = staged_blobs(&edits);
        let moved: io::Result<()> = blobs
            .iter()
            .try_for_each(|blob| ours.rename(blob.to_string(), parents, seam::handed_over(id, *blob)));
        control.release(Limit::Disk);
        concluded.was_attempted = true;
        match moved {
            Err(cause) => {
                concluded.problem =
                    Some(format!("cannot hand over the sub-task's changes: {}", describe_io(&cause)))
            }
            Ok(()) => match self.layer.merge(id.clone(), edits).await {
                Ok(()) => return Concluded { commit: Some(Commit::Applied), ..concluded },
                Err(NotMerged::Conflict(path)) => {
                    let path = crate::text::inert(&files.rules.guest_path(None, &path)).into_owned();
                    concluded.problem =
                        Some(format!("none of its changes were kept, because {path} changed while it ran"));
                    concluded.commit = Some(Commit::Conflict);
                }
                Err(NotMerged::Stopped) => {
                    control.stop(crate::control::Stop::Cancelled);
                    concluded.was_attempted = false;
                }
            },
        }
        blobs.iter().for_each(|blob| _ = parents.remove_file(seam::handed_over(id, *blob)));
        concluded
    }
}
