//! The commit itself.

use super::{
    build::build,
    check::check,
    disk::Disk,
    journal::{Journal, Phase},
    lock,
    plan::Plan,
    recover,
    swap::{settle, swap_in},
};
use crate::{host::State, text};
use cap_std::fs::Dir;
use std::io;

/// Why a plan was not applied. Its changes are still held.
#[derive(Debug)]
pub(super) enum NotApplied {
    Conflict(Vec<String>),
    Failed(String),
}

/// Applies a held plan, and deletes it. Returns notes for the operator.
pub(super) fn apply(
    state: &State,
    plan: &Plan,
    staged: &Dir,
    disk: &Disk,
    force: bool,
) -> Result<Vec<String>, NotApplied> {
    let (home, roots) = (&state.home, plan.roots());
    let _locks = loop {
        let locks = lock::lock(home, disk, &roots)?;
        // With the locks held, any journal here is a dead commit's. Settling it may need other locks.
        if !Journal::read_all(home)?.iter().any(|journal| journal.overlaps(&roots)) {
            break locks;
        }
        drop(locks);
        recover::recover_overlapping(state, &roots)?;
    };
    if !home.held.join(&plan.session).exists() {
        return Ok(vec![
            "an earlier commit of these changes had been interrupted, and is now finished".to_owned(),
        ]);
    }
    let work = check(plan, disk, force)?;
    if !work.conflicts.is_empty() {
        return Err(NotApplied::Conflict(work.conflicts));
    }

    let mut journal = Journal::new(&plan.session, roots, work.swaps, work.touches, work.modes);
    let mut attempt = || {
        journal.advance(home, disk, Phase::Building)?;
        build(&work.builds, &mut journal, disk, staged)?;
        journal.advance(home, disk, Phase::Swapping)?;
        if let Some(path) = swap_in(&journal, disk)? {
            let name = plan.find(&path).map_or(&path, |item| &item.guest_path);
            return Err(NotApplied::Conflict(vec![format!("{name} changed during the commit")]));
        }
        Ok(journal.advance(home, disk, Phase::Done)?)
    };
    let attempted = attempt();

    // After a failure, only the journal on the disk knows the phase. A later recovery would go by it too.
    let Some(journal) = (if attempted.is_ok() { Some(journal) } else { Journal::read(home, &plan.session)? })
    else {
        return attempted.map(|()| Vec::new());
    };
    let is_done = journal.phase == Phase::Done;
    match (settle(journal, home, disk), attempted) {
        (Ok(notes), _) if is_done => Ok(notes),
        (Err(cause), _) if is_done => Ok(vec![format!(
            "the changes are applied, but tidying up failed ({cause}); run `wasmhost changes recover`"
        )]),
        (Err(cause), Err(why)) => {
            Err(why.and(format!("undoing it failed too ({cause}), so run `wasmhost changes recover`")))
        }
        (Ok(notes), Err(why)) => Err(notes.into_iter().fold(why, NotApplied::and)),
        (_, attempted) => attempted.map(|()| Vec::new()),
    }
}

impl NotApplied {
    fn and(self, more: String) -> Self {
        match self {
            Self::Failed(why) => Self::Failed(format!("{why}; {more}")),
            Self::Conflict(conflicts) => Self::Conflict([conflicts, vec![more]].concat()),
        }
    }
}

impl std::fmt::Display for NotApplied {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        const SHOWN: usize = 5;
        match self {
            Self::Failed(why) => write!(f, "the commit failed: {}", text::inert(&text::shorten(why, 1024))),
            Self::Conflict(conflicts) => {
                let shown: Vec<_> =
                    conflicts.iter().take(SHOWN).map(|conflict| text::shorten(conflict, 1024)).collect();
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
        Self::Failed(crate::error::describe_io(&cause))
    }
}

impl From<crate::Error> for NotApplied {
    fn from(cause: crate::Error) -> Self {
        Self::Failed(cause.to_string())
    }
}
