//! What becomes of a session's edits when it ends.

use super::{
    apply::{NotApplied, apply},
    disk::Disk,
    judge::judge,
    patch,
    plan::Plan,
    staging::Staging,
};
use crate::{
    Change, Commit,
    audit::{PATCH_FILE, Trail},
    control::{Control, Stop},
    entry::Edit,
    error::describe_io,
    host::State,
    policy::{CommitMode, FileRules, Limit},
};
use std::io;

/// All that concluding needs to know of the session.
pub(crate) struct Conclusion<'a> {
    pub(crate) state: &'a State,
    pub(crate) session: &'a str,
    pub(crate) trigger: Option<&'a str>,
    pub(crate) rules: &'a FileRules,
    pub(crate) control: &'a Control,
    pub(crate) trail: &'a Trail,
    pub(crate) mode: CommitMode,
    pub(crate) exited_zero: bool,
    /// Asked before changes are applied. After a no they stay held.
    pub(crate) approve: &'a dyn Fn(&[Change]) -> bool,
}

#[derive(Default)]
pub(crate) struct Concluded {
    pub(crate) changes: Vec<Change>,
    pub(crate) commit: Option<Commit>,
    pub(crate) diff_sha256: Option<String>,
    /// Why changes that were due to be applied were not: a conflict, or else a failure of ours.
    pub(crate) problem: Option<String>,
    /// The commit had begun, so a cancellation that came later did not count.
    pub(crate) was_attempted: bool,
}

impl Conclusion<'_> {
    /// Records the edits, then applies, holds or discards them. It blocks.
    pub(crate) fn conclude(&self, edits: Vec<Edit>, staging: Staging) -> Concluded {
        let mut concluded = Concluded { commit: Some(Commit::Discarded), ..Concluded::default() };
        if let Err(cause) = self.try_conclude(edits, staging, &mut concluded) {
            concluded.problem = Some(format!(
                "cannot save the session's changes: {}",
                crate::text::inert(&describe_io(&cause))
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
        let (staged, disk) = (staging.open_dir()?, Disk::new()?);
        if let Err(denial) =
            judge(&edits, self.rules, self.control, &staged, Some(&|path| disk.kind(path).ok().flatten()))
        {
            concluded.problem = Some(format!("the session's changes were refused: {denial}"));
            self.trail.deny(denial);
            return Ok(());
        }
        let plan = Plan::new(self.session, self.trigger, edits, self.rules, &disk, &staged)?;
        concluded.changes = plan.changes().into_iter().map(|(_, change)| change).collect();
        if plan.items.is_empty() {
            concluded.commit = None;
            return Ok(());
        }
        concluded.diff_sha256 =
            Some(patch::record(&plan, self.trail, &disk, &staged, self.control.limit(Limit::Audit))?);

        let stop = self.control.reason();
        let (is_sound, applies) = (is_sound(stop), self.mode.applies(self.exited_zero, stop));
        // Every step that made them may have gone well, and only the closing is missing.
        let was_left_open =
            self.mode == CommitMode::OnSuccess && matches!(stop, Some(Stop::Limit(Limit::Idle, _)));
        if !(applies || was_left_open || (self.mode == CommitMode::Review && is_sound)) {
            return Ok(());
        }
        self.trail.sync().map_err(io::Error::other)?;
        staging.hold(&self.state.home, &plan, &self.trail.dir().join(PATCH_FILE))?;
        let is_approved = applies && (self.approve)(&concluded.changes);
        let was_interrupted = applies && !is_approved && self.control.is_cancelled();
        (concluded.commit, concluded.was_attempted) = (Some(Commit::Held), !was_interrupted);
        match is_approved.then(|| apply(self.state, &plan, &staged, &disk, false)) {
            Some(Ok(notes)) => {
                notes.into_iter().for_each(|note| self.trail.warn(note));
                concluded.commit = Some(Commit::Applied);
                return Ok(());
            }
            Some(Err(why)) => {
                concluded.commit = Some(if matches!(why, NotApplied::Conflict(_)) {
                    Commit::Conflict
                } else {
                    Commit::Held
                });
                concluded.problem = Some(why.to_string());
            }
            None => {}
        }
        if let Err(cause) = staging.sync(&self.state.home) {
            self.trail
                .warn(format!("the held changes might not outlast a power cut: {}", describe_io(&cause)));
        }
        Ok(())
    }
}

impl CommitMode {
    pub(crate) fn applies(self, exited_zero: bool, stop: Option<&Stop>) -> bool {
        match self {
            Self::OnSuccess => exited_zero && stop.is_none(),
            Self::Always => is_sound(stop),
            Self::Review | Self::Never => false,
        }
    }
}

fn is_sound(stop: Option<&Stop>) -> bool {
    !matches!(stop, Some(Stop::Cancelled | Stop::Failed(_)))
}
