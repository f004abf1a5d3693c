//! Finishing or undoing commits whose process has died.

use super::{
    changes::follow_up,
    disk::Disk,
    journal::{Journal, Phase},
    lock, staging,
    swap::settle,
};
use crate::{Commit, Error, ErrorKind, Result, error::describe_io, host::State};
use std::{collections::BTreeSet, fmt};

/// What was done about one session that died.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Recovery {
    /// The session whose changes they were.
    pub session: String,
    /// [`Commit::Applied`] if its commit was finished, [`Commit::Held`] if it was undone, and
    /// [`Commit::Discarded`] if the session died before it had a result.
    pub commit: Commit,
    /// Files that someone had edited since, and what was done to keep both versions.
    pub notes: Vec<String>,
}

pub(crate) fn recover_all(state: &State) -> Result<Vec<Recovery>> {
    let mut recoveries = recover_overlapping(state, &BTreeSet::from(["/".to_owned()]))?;
    let swept = staging::sweep(&state.home)?.into_iter();
    recoveries.extend(swept.map(|session| Recovery {
        session,
        commit: Commit::Discarded,
        notes: Vec::new(),
    }));
    Ok(recoveries)
}

/// Settles each commit that touches `roots`. One that is still running is waited for.
pub(crate) fn recover_overlapping(state: &State, roots: &BTreeSet<String>) -> Result<Vec<Recovery>> {
    let journals = Journal::read_all(&state.home)?.into_iter().filter(|journal| journal.overlaps(roots));
    // One that cannot be settled must not keep the others waiting.
    let results: Vec<_> =
        journals.filter_map(|journal| recover(state, &journal, false).transpose()).collect();
    results.into_iter().collect()
}

/// `give_up` settles what can be settled even if one of the directories has gone.
pub(super) fn recover(state: &State, seen: &Journal, give_up: bool) -> Result<Option<Recovery>> {
    let failed = |cause| {
        Error::new(
            ErrorKind::Host,
            format!(
                "cannot recover the interrupted commit of session {}: {}",
                seen.session,
                describe_io(&cause)
            ),
        )
        .with_help("mend that, then run `wasmhost changes recover`")
    };
    let disk = Disk::new().map_err(failed)?;
    let _locks = lock::lock(&state.home, &disk, &seen.roots).map_err(failed)?;
    let Some(journal) = Journal::read(&state.home, &seen.session)? else {
        return Ok(None);
    };
    // It may only be unmounted or moved, and half changed.
    if let Some(root) = journal
        .roots
        .iter()
        .find(|root| journal.phase == Phase::Swapping && !give_up && disk.dir(root).is_err())
    {
        let message = format!(
            "cannot undo the interrupted commit of session {}: {} is missing",
            seen.session,
            crate::text::inert(root)
        );
        let help = format!(
            "put it back and run `wasmhost changes recover`, or give up with `wasmhost changes discard {}`",
            seen.session
        );
        return Err(Error::new(ErrorKind::Host, message).with_help(help));
    }
    let commit = if journal.phase == Phase::Done { Commit::Applied } else { Commit::Held };
    let notes =
        follow_up(state, &seen.session, "recover", None, || match settle(journal, &state.home, &disk) {
            Ok(notes) => (commit, Ok(notes)),
            Err(cause) => (commit, Err(failed(cause))),
        })?;
    Ok(Some(Recovery { session: seen.session.clone(), commit, notes }))
}

impl fmt::Display for Recovery {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let session = &self.session;
        match self.commit {
            Commit::Applied => write!(f, "the interrupted commit of session {session} is now finished")?,
            Commit::Discarded => write!(f, "removed what session {session} had staged when it died")?,
            _ => write!(
                f,
                "the interrupted commit of session {session} is undone; to try again: wasmhost changes apply {session}"
            )?,
        }
        self.notes.iter().try_for_each(|note| write!(f, "; {}", crate::text::inert(note)))
    }
}
