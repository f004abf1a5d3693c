//! Putting the built entries in place, and taking them out again.
//!
//! An old entry is kept under a temporary name until the commit is done, and a new one has such a
//! name until it is in place. So the names that exist say how far each swap has got, and undoing
//! can itself be interrupted and begun again.

use super::{
    disk::Disk,
    journal::{Journal, Phase, Swap},
    move_aside::{move_aside, take_back},
    staging,
};
use crate::home::Home;
use std::io;
use wasmhost_policy::{EntryKind, join, split};

/// How a commit was brought to an end.
#[derive(Default)]
pub(super) struct Settled {
    pub(super) notes: Vec<String>,
    /// It was to be undone, and some entries are not as they were.
    pub(super) is_mixed: bool,
}

/// Returns the path of an entry that someone changed at the last moment, if that stopped it.
pub(super) fn swap_in(journal: &Journal, disk: &Disk) -> io::Result<Option<String>> {
    // Removals first: where case is ignored, one may free the name that an addition needs.
    let (removals, others): (Vec<usize>, Vec<usize>) =
        (0..journal.swaps.len()).partition(|index| journal.swaps[*index].new.is_none());
    for index in removals.into_iter().chain(others) {
        let (swap, [new, old]) = (&journal.swaps[index], journal.temporaries(index));
        if disk.fingerprint(&swap.path)? != swap.old {
            return Ok(Some(swap.path.clone()));
        }
        // Linking the old file aside lets one rename replace it, so its name is never missing.
        if swap.old.is_some()
            && swap.new.is_some()
            && are_both_files(disk, &swap.path, &new)?
            && disk.try_link(&swap.path, &old)?
        {
            disk.rename(&new, &swap.path)?;
            continue;
        }
        if swap.old.is_some() {
            move_aside(&swap.path, &old, disk)?;
        }
        if swap.new.is_some() {
            disk.rename_to_free(&new, &swap.path)?;
        }
    }
    disk.sync(&[], journal.parents())?;
    Ok(None)
}

/// Brings the commit to an end from whatever phase it is in: forward if it is done, otherwise back.
pub(super) fn settle(mut journal: Journal, home: &Home, disk: &Disk) -> io::Result<Settled> {
    let mut notes = Vec::new();
    if journal.phase == Phase::Swapping {
        // Removals come back last, since an addition may hold the name that one of them needs.
        let (removals, others): (Vec<usize>, Vec<usize>) =
            (0..journal.swaps.len()).partition(|index| journal.swaps[*index].new.is_none());
        for index in others.into_iter().chain(removals) {
            let (swap, names) = (&journal.swaps[index], journal.temporaries(index));
            take_back(&swap.path, &names[1], disk, |old, path| {
                keep_both(old, path, &journal.session, disk).map(|note| notes.push(note))
            })?;
            notes.extend(swap_back(swap, &names, &journal.session, disk)?);
        }
        disk.sync(&[], journal.parents())?;
        // This precedes the deleting of temporaries. In the phase `Swapping`, a new entry that has
        // gone from its temporary name would be taken to be in place.
        journal.advance(home, disk, Phase::Building)?;
    }
    let is_mixed = !notes.is_empty();
    for index in 0..journal.swaps.len() {
        match journal
            .temporaries(index)
            .iter()
            .try_for_each(|path| disk.remove(path))
        {
            // Trying again would not help, and a journal that stays keeps every session out of the
            // directory.
            Err(cause)
                if matches!(
                    cause.kind(),
                    io::ErrorKind::PermissionDenied | io::ErrorKind::ResourceBusy
                ) =>
            {
                notes.push(format!(
                    "a temporary entry is left for you to remove: {cause}"
                ))
            }
            removed => removed?,
        }
    }
    // Times come after the deleting of temporaries, which changes a directory's time.
    if journal.phase == Phase::Done {
        let touched = journal
            .touches
            .iter()
            .map(|(dir, times)| disk.set_times(dir, *times));
        let failures = touched
            .chain(
                journal
                    .modes
                    .iter()
                    .map(|(dir, mode)| disk.set_dir_mode(dir, *mode)),
            )
            .filter_map(Result::err);
        notes
            .extend(failures.map(|cause| {
                format!("the times or mode of a directory could not be set: {cause}")
            }));
        disk.step()?;
        staging::release_held(home, &journal.session)?;
    }
    disk.sync(&[], journal.parents())?;
    journal.remove(home, disk)?;
    Ok(Settled { notes, is_mixed })
}

/// Undoes one swap, from whatever point it had reached. It never overwrites someone's later edit,
/// and returns a note if the path is not as it was before.
fn swap_back(
    swap: &Swap,
    [new, old]: &[String; 2],
    session: &str,
    disk: &Disk,
) -> io::Result<Option<String>> {
    let path = &swap.path;
    let (has_backup, is_placed) = (
        disk.kind(old)?.is_some(),
        swap.new.is_some() && disk.kind(new)?.is_none(),
    );
    let mut now = disk.fingerprint(path)?;
    if swap.old.is_some() && !has_backup {
        // With no backup, either that has been deleted or the swap never happened. In the second
        // case, any difference is someone's own edit.
        let is_lost = now != swap.old && (now.is_none() || now == swap.new);
        return Ok(is_lost.then(|| {
            format!("{path} could not be restored, because its temporary copy has been removed")
        }));
    }
    if is_placed && now == swap.new {
        if has_backup && are_both_files(disk, path, old)? {
            return disk.rename(old, path).map(|()| None);
        }
        disk.rename(path, new)?;
        now = None;
    }
    if now.is_none() {
        return if has_backup {
            disk.rename_to_free(old, path).map(|()| None)
        } else {
            Ok(None)
        };
    }
    if !has_backup {
        return Ok(
            is_placed.then(|| format!("{path} was edited after the commit stopped, so it is kept"))
        );
    }
    // The swap stopped between linking the backup and renaming the new file in.
    if now == disk.fingerprint(old)? {
        return Ok(None);
    }
    keep_both(old, path, session, disk).map(Some)
}

/// Puts `old` beside what someone has put at `path` since, and says so.
fn keep_both(old: &str, path: &str, session: &str, disk: &Disk) -> io::Result<String> {
    let beside = split(path);
    // The name is cut to 200 bytes, so that it stays within 255 with its suffix.
    let kept = join(
        beside.0,
        &format!(
            "{}.before-{session}",
            &beside.1[..beside.1.floor_char_boundary(200)]
        ),
    );
    disk.rename_to_free(old, &kept)?;
    Ok(format!(
        "{path} was edited after the commit stopped, so it is kept; what it held before is in \
         {kept}"
    ))
}

/// Files and links can be renamed over one another in one step. Directories cannot.
fn are_both_files(disk: &Disk, a: &str, b: &str) -> io::Result<bool> {
    Ok(disk.kind(a)? != Some(EntryKind::Dir) && disk.kind(b)? != Some(EntryKind::Dir))
}
