//! Finishing or undoing commits whose process has died.

use super::{
    disk::Disk,
    follow_up::follow_up,
    journal::{Journal, Phase},
    lock, staging,
    swap::settle,
};
use crate::{audit::StateDir, home, waiting::Wait};
use std::{collections::BTreeSet, fmt};
use tokio_util::sync::CancellationToken;
use wasmhost_policy::{Error, ErrorKind, Result, describe_io, text};
use wasmhost_protocol::{record::Action, report::Commit};

const NOTES_SHOWN: usize = 20;

/// What was done about one session that died.
#[derive(Debug, Clone)]
#[non_exhaustive]
#[warn(missing_docs)]
pub struct Recovery {
    /// The session whose changes they were.
    pub session: String,
    /// [`Commit::Applied`] if its commit was finished, [`Commit::Held`] if it was undone, and
    /// [`Commit::Discarded`] if the session died before it had a result.
    pub commit: Commit,
    /// Files that someone had edited since, and what was done to keep both versions.
    pub notes: Vec<String>,
    /// The commit could not be taken back in full, so the directory needs a look. `notes` says
    /// where.
    pub is_mixed: bool,
}

/// Settles every interrupted commit, and deletes what dead sessions had staged. It blocks.
pub fn recover_all(state: &StateDir) -> Result<Vec<Recovery>> {
    // Sweeping comes first, because on a full disk the rest needs the room that it frees.
    let swept = staging::sweep(&state.home)?.into_iter();
    state
        .home
        .parts()
        .into_iter()
        .for_each(home::sweep_temporaries);
    let mut recoveries = recover_overlapping(
        state,
        &BTreeSet::from(["/".to_owned()]),
        &CancellationToken::new(),
    )?;
    recoveries.extend(swept.map(|session| Recovery {
        session,
        commit: Commit::Discarded,
        notes: Vec::new(),
        is_mixed: false,
    }));
    Ok(recoveries)
}

/// Settles each commit that touches `roots`. One that is still running is waited for.
pub fn recover_overlapping(
    state: &StateDir,
    roots: &BTreeSet<String>,
    cancel: &CancellationToken,
) -> Result<Vec<Recovery>> {
    let journals = Journal::read_all(&state.home)?
        .into_iter()
        .filter(|journal| journal.overlaps(roots));
    // All are tried before an error is returned, so that one which fails holds up no other.
    let results: Vec<_> = journals
        .filter_map(|journal| recover(state, &journal, false, cancel).transpose())
        .collect();
    results.into_iter().collect()
}

/// Settles the commit of `seen`. `None` if it ended while this waited for its locks. With
/// `give_up`, it settles what it can even if one of the directories has gone.
pub(super) fn recover(
    state: &StateDir,
    seen: &Journal,
    give_up: bool,
    cancel: &CancellationToken,
) -> Result<Option<Recovery>> {
    let _wait = Wait::on("waiting for an earlier commit, or settling it");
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
    let _locks = lock::lock(&state.home, &disk, &seen.roots, cancel).map_err(failed)?;
    // Read again under the locks, because the commit may have been alive and gone on.
    let Some(journal) = Journal::read(&state.home, &seen.session)? else {
        return Ok(None);
    };
    // A missing directory may only be unmounted or moved, and still half changed.
    if let Some(root) = journal
        .roots
        .iter()
        .find(|root| journal.phase == Phase::Swapping && !give_up && disk.dir(root).is_err())
    {
        let message = format!(
            "cannot undo the interrupted commit of session {}: {} is missing",
            seen.session,
            text::inert(root)
        );
        let help = format!(
            "put it back and run `wasmhost changes recover`, or give up with `wasmhost changes \
             discard {}`",
            seen.session
        );
        return Err(Error::new(ErrorKind::Host, message).with_help(help));
    }
    let commit = if journal.phase == Phase::Done {
        Commit::Applied
    } else {
        Commit::Held
    };
    let mut is_mixed = false;
    let notes = follow_up(
        state,
        &seen.session,
        Action::Recover,
        None,
        || match settle(journal, &state.home, &disk) {
            Ok(settled) => {
                is_mixed = settled.is_mixed;
                (commit, Ok(settled.notes))
            }
            Err(cause) => (commit, Err(failed(cause))),
        },
    )?;
    Ok(Some(Recovery {
        session: seen.session.clone(),
        commit,
        notes,
        is_mixed,
    }))
}

impl fmt::Display for Recovery {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let session = &self.session;
        match self.commit {
            Commit::Applied => write!(
                f,
                "the interrupted commit of session {session} is now finished"
            )?,
            Commit::Discarded => {
                write!(f, "removed what session {session} had staged when it died")?
            }
            _ if self.is_mixed => write!(
                f,
                "the interrupted commit of session {session} could NOT be taken back in full; \
                 read `wasmhost changes show {session}`, and to finish it instead: wasmhost \
                 changes apply --force {session}"
            )?,
            _ => write!(
                f,
                "the interrupted commit of session {session} is undone; to try again: wasmhost \
                 changes apply {session}"
            )?,
        }
        self.notes
            .iter()
            .take(NOTES_SHOWN)
            .try_for_each(|note| write!(f, "; {}", text::inert(note)))?;
        match self.notes.len().saturating_sub(NOTES_SHOWN) {
            0 => Ok(()),
            more => write!(f, "; and {more} more"),
        }
    }
}
