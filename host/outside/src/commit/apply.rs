//! The commit itself.

use super::{
    build::build,
    check::check,
    disk::Disk,
    git_dirs,
    journal::{Journal, Phase},
    lock,
    plan::Plan,
    recover,
    swap::{settle, swap_in},
};
use crate::{audit::StateDir, waiting::Wait};
use cap_std::fs::Dir;
use std::io;
use tokio_util::sync::CancellationToken;
use wasmhost_policy::{Error, describe_io, text};

/// Why a plan was not applied. Its changes are still held.
#[derive(Debug)]
pub(super) enum NotApplied {
    Conflict(Vec<String>),
    /// It would breach a guard, whether or not it is forced.
    Refused(String),
    Interrupted,
    Failed(String),
}

/// Applies a held plan, and deletes it. Returns notes for the operator.
///
/// `cancel` is heeded until the first entry is about to be put in place. From there, finishing is
/// as quick as undoing.
pub(super) fn apply(
    state: &StateDir,
    plan: &Plan,
    staged: &Dir,
    disk: &Disk,
    force: bool,
    cancel: &CancellationToken,
) -> Result<Vec<String>, NotApplied> {
    if let Some(why) = &plan.refusal {
        return Err(NotApplied::Refused(why.clone()));
    }
    let _wait = Wait::on("applying the changes, after any others in their directories");
    let (home, roots) = (&state.home, plan.roots());
    let _locks = loop {
        let locks = lock::lock(home, disk, &roots, cancel)?;
        // With the locks held, any journal here is a dead commit's. Settling it may need other
        // locks.
        if !Journal::read_all(home)?
            .iter()
            .any(|journal| journal.overlaps(&roots))
        {
            break locks;
        }
        drop(locks);
        let recovered = recover::recover_overlapping(state, &roots, cancel);
        lock::require_wanted(cancel)?;
        recovered?;
    };
    // Recovery has just finished an earlier commit of this very plan.
    if !home.held.join(&plan.session).exists() {
        return Ok(vec![
            "an earlier commit of these changes had been interrupted, and is now finished"
                .to_owned(),
        ]);
    }
    // Asked again under the locks: another session may have added the rest of a repository.
    if let Some(why) = git_dirs::find(plan, disk, staged)? {
        return Err(NotApplied::Refused(why));
    }
    let work = check(plan, disk, force)?;
    if !work.conflicts.is_empty() {
        return Err(NotApplied::Conflict(work.conflicts));
    }

    let mut journal = Journal::new(&plan.session, roots, work.swaps, work.touches, work.modes);
    let mut attempt = || {
        journal.advance(home, disk, Phase::Building)?;
        build(&work.builds, &mut journal, disk, staged, cancel)?;
        lock::require_wanted(cancel)?;
        journal.advance(home, disk, Phase::Swapping)?;
        if let Some(path) = swap_in(&journal, disk)? {
            let name = plan.find(&path).map_or(&path, |item| &item.guest_path);
            return Err(NotApplied::Conflict(vec![format!(
                "{name} changed during the commit"
            )]));
        }
        Ok(journal.advance(home, disk, Phase::Done)?)
    };
    let attempted = attempt();

    // After a failure, the phase in memory may not have reached the disk. The journal on the disk
    // decides, because a later recovery would go by that one too.
    let Some(journal) = (if attempted.is_ok() {
        Some(journal)
    } else {
        Journal::read(home, &plan.session)?
    }) else {
        // No journal was written, so nothing has been touched.
        return attempted.map(|()| Vec::new());
    };
    let is_done = journal.phase == Phase::Done;
    match (
        settle(journal, home, disk).map(|settled| settled.notes),
        attempted,
    ) {
        (Ok(notes), _) if is_done => Ok(notes),
        (Err(cause), _) if is_done => Ok(vec![format!(
            "the changes are applied, but tidying up failed ({cause}); run `wasmhost changes \
             recover`"
        )]),
        (Err(cause), Err(why)) => Err(why.and(format!(
            "undoing it failed too ({cause}), so run `wasmhost changes recover`"
        ))),
        (Ok(notes), Err(why)) => Err(notes.into_iter().fold(why, NotApplied::and)),
        (_, attempted) => attempted.map(|()| Vec::new()),
    }
}

impl NotApplied {
    fn and(self, more: String) -> Self {
        match self {
            Self::Failed(why) | Self::Refused(why) => Self::Failed(format!("{why}; {more}")),
            Self::Interrupted => Self::Failed(format!("it was interrupted; {more}")),
            Self::Conflict(conflicts) => Self::Conflict([conflicts, vec![more]].concat()),
        }
    }
}

impl std::fmt::Display for NotApplied {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        const SHOWN: usize = 5;
        match self {
            Self::Failed(why) => write!(
                f,
                "the commit failed: {}",
                text::inert(&text::shorten(why, 1024))
            ),
            Self::Refused(why) => {
                write!(
                    f,
                    "the changes are refused: {}",
                    text::inert(&text::shorten(why, 4096))
                )
            }
            Self::Interrupted => write!(f, "interrupted: nothing was applied"),
            Self::Conflict(conflicts) => {
                let shown: Vec<_> = conflicts
                    .iter()
                    .take(SHOWN)
                    .map(|conflict| text::shorten(conflict, 1024))
                    .collect();
                write!(f, "conflict: {}", text::inert(&shown.join("; ")))?;
                conflicts
                    .len()
                    .checked_sub(SHOWN)
                    .filter(|more| *more > 0)
                    .map_or(Ok(()), |more| write!(f, "; and {more} more"))
            }
        }
    }
}

impl From<io::Error> for NotApplied {
    fn from(cause: io::Error) -> Self {
        match cause.kind() {
            io::ErrorKind::Interrupted => Self::Interrupted,
            _ => Self::Failed(describe_io(&cause)),
        }
    }
}

impl From<Error> for NotApplied {
    fn from(cause: Error) -> Self {
        Self::Failed(cause.to_string())
    }
}
