//! What becomes of a session's edits when it ends.

use super::{
    apply::{NotApplied, apply},
    disk::Disk,
    hazards, held, history,
    item::Item,
    judge::judge,
    patch,
    plan::Plan,
    staging::Staging,
};
use crate::{
    audit::{PATCH_FILE, Recorder, StateDir},
    waiting::Wait,
};
use std::io;
use wasmhost_policy::{CommitMode, Denial, Limit, describe_io, text};
use wasmhost_protocol::{
    control::{Control, Stop},
    entry::Edit,
    report::{Change, Commit},
    seam::FileSetup,
};

/// All that concluding needs to know of the session.
pub struct Conclusion<'a> {
    pub state: &'a StateDir,
    pub session: &'a str,
    pub trigger: Option<&'a str>,
    /// The rules that the edits are judged by.
    pub files: &'a FileSetup,
    pub control: &'a Control,
    pub recorder: &'a Recorder,
    pub mode: CommitMode,
    pub exited_zero: bool,
    /// A limit or a trap ended it after some of its steps had gone well, or its end killed a process
    /// that was writing.
    pub was_cut_short: bool,
    /// Asked before changes are applied. After a no they stay held.
    pub approve: &'a dyn Fn(&[Change]) -> bool,
}

/// What became of a session's edits, for its report and the end of its log.
#[derive(Default)]
pub struct Concluded {
    pub changes: Vec<Change>,
    /// `None` if the edits came to no change.
    pub commit: Option<Commit>,
    /// The digest of the patch beside the log, through which the log's seal covers that too.
    pub diff_sha256: Option<String>,
    /// Why changes that were due to be applied were not: a conflict, or else a failure of ours.
    pub problem: Option<String>,
    /// The commit had begun, so a cancellation that came later did not count.
    pub was_attempted: bool,
}

impl Conclusion<'_> {
    /// Records the edits, then applies, holds or discards them. It blocks.
    pub fn conclude(&self, edits: Vec<Edit>, staging: Staging) -> Concluded {
        let mut concluded = Concluded {
            commit: Some(Commit::Discarded),
            ..Concluded::default()
        };
        if let Err(cause) = self.try_conclude(edits, staging, &mut concluded) {
            concluded.problem = Some(format!(
                "cannot save the session's changes: {}",
                text::inert(&describe_io(&cause))
            ));
        }
        concluded
    }

    fn try_conclude(
        &self,
        edits: Vec<Edit>,
        mut staging: Staging,
        concluded: &mut Concluded,
    ) -> io::Result<()> {
        let wait = Wait::on("checking the changes, and recording them");
        let (staged, disk) = (staging.open_dir()?, Disk::new()?);
        if let Err(denial) = judge(
            &edits,
            &self.files.rules,
            self.control,
            &staged,
            Some(&|path| disk.kind(path).ok().flatten()),
        ) {
            concluded.problem = Some(format!("the session's changes were refused: {denial}"));
            self.recorder.deny(denial);
            return Ok(());
        }
        let items = edits
            .into_iter()
            .map(|edit| Item::new(edit, &self.files.rules))
            .collect();
        let mut plan = Plan::new(self.session, self.trigger, items, &disk, &staged)?;
        concluded.changes = plan
            .changes()
            .into_iter()
            .map(|(_, change)| change)
            .collect();
        if plan.items.is_empty() {
            concluded.commit = None;
            return Ok(());
        }
        history::examine(
            &mut plan,
            &self.files.rules,
            &disk,
            &staged,
            self.control.cancellation(),
        );
        concluded.diff_sha256 = Some(patch::record(
            &plan,
            self.recorder,
            &disk,
            &staged,
            self.control.limit(Limit::Audit),
        )?);

        // The changes are on record by here, also those that are about to be discarded.
        let stop = self.control.reason();
        let (is_sound, applies) = (is_sound(stop), is_due(self.mode, self.exited_zero, stop));
        // What a session's earlier steps did is held for review, and not lost to a later failure.
        let was_left_open = self.mode == CommitMode::OnSuccess && self.was_cut_short && is_sound;
        if !(applies || was_left_open || (self.mode == CommitMode::Review && is_sound)) {
            return Ok(());
        }
        hazards::mark(&mut plan, self.files, &disk, &staged)?;
        plan.note_secrets(&self.recorder.secrets());
        let refused = plan
            .refusal
            .iter()
            .map(|why| Denial::guarded("commit the session's changes", why));
        refused.for_each(|denial| self.recorder.deny(denial));
        // The `change` records must be on the disk before any real file is touched.
        self.recorder.sync().map_err(io::Error::other)?;
        staging.add_plan(&plan, &self.recorder.dir().join(PATCH_FILE))?;
        if let Err(cause) = held::seal_secrets(&self.state.home, &staging, &self.recorder.secrets())
        {
            self.recorder
                .warn(format!("the held changes may keep a token's text: {cause}"));
        }
        // Even changes that are due are held first, so that a crash or a conflict loses nothing.
        staging.hold(&self.state.home, self.session)?;
        drop(wait);
        // Nobody is asked about a plan that can never be applied. `apply` reports the refusal.
        let is_approved = applies && (plan.refusal.is_some() || (self.approve)(&concluded.changes));
        let was_interrupted = applies && !is_approved && self.control.is_cancelled();
        (concluded.commit, concluded.was_attempted) = (Some(Commit::Held), !was_interrupted);
        let apply_held = || {
            let staged = held::open_files(&self.state.home, self.session)?;
            apply(
                self.state,
                &plan,
                &staged.dir,
                &disk,
                false,
                self.control.cancellation(),
            )
        };
        match is_approved.then(apply_held) {
            Some(Err(NotApplied::Interrupted)) => concluded.was_attempted = false,
            Some(Ok(notes)) => {
                notes.into_iter().for_each(|note| self.recorder.warn(note));
                concluded.commit = Some(Commit::Applied);
                return Ok(());
            }
            Some(Err(why)) => {
                concluded.commit = Some(
                    if matches!(why, NotApplied::Conflict(_) | NotApplied::Refused(_)) {
                        Commit::Conflict
                    } else {
                        Commit::Held
                    },
                );
                concluded.problem = Some(why.to_string());
            }
            None => {}
        }
        // Only changes that stay held need this. A commit syncs the copies that it makes.
        if let Err(cause) = staging.sync(&self.state.home) {
            self.recorder.warn(format!(
                "the held changes might not outlast a power cut: {}",
                describe_io(&cause)
            ));
        }
        Ok(())
    }
}

/// Whether `mode` has a session's changes applied without a review.
pub fn is_due(mode: CommitMode, exited_zero: bool, stop: Option<&Stop>) -> bool {
    match mode {
        CommitMode::OnSuccess => exited_zero && stop.is_none(),
        CommitMode::Always => is_sound(stop),
        CommitMode::Review | CommitMode::Never => false,
    }
}

/// Whether the changes are worth keeping: nobody cancelled the session, and the host did not fail.
fn is_sound(stop: Option<&Stop>) -> bool {
    !matches!(stop, Some(Stop::Cancelled | Stop::Failed(_)))
}
