//! Putting the built entries in place, and taking them out again.
//!
//! An old entry is kept under a temporary name until the commit is done, and a new one has such a name until
//! it is in place. So the names that exist say how far each swap has got, and undoing can itself be
//! interrupted and begun again.

use super::{
    disk::Disk,
    journal::{Journal, Phase, Swap},
    staging,
};
use crate::{entry::Kind, home::Home};
use std::io;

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
        if swap.old.is_some()
            && swap.new.is_some()
            && are_both_files(disk, &swap.path, &new)?
            && disk.try_link(&swap.path, &old)?
        {
            disk.rename(&new, &swap.path)?;
            continue;
        }
        if swap.old.is_some() {
            disk.rename(&swap.path, &old)?;
        }
        if swap.new.is_some() {
            disk.rename_to_free(&new, &swap.path)?;
        }
    }
    disk.sync(&[], journal.parents())?;
    Ok(None)
}

/// Brings the commit to an end from whatever phase it is in: forward if it is done, otherwise back.
///
/// Returns notes on entries that someone edited in the meantime.
pub(super) fn settle(mut journal: Journal, home: &Home, disk: &Disk) -> io::Result<Vec<String>> {
    let mut notes = Vec::new();
    if journal.phase == Phase::Swapping {
        let (removals, others): (Vec<usize>, Vec<usize>) =
            (0..journal.swaps.len()).partition(|index| journal.swaps[*index].new.is_none());
        for index in others.into_iter().chain(removals) {
            notes.extend(swap_back(
                &journal.swaps[index],
                &journal.temporaries(index),
                &journal.session,
                disk,
            )?);
        }
        disk.sync(&[], journal.parents())?;
        journal.advance(home, disk, Phase::Building)?;
    }
    for index in 0..journal.swaps.len() {
        match journal.temporaries(index).iter().try_for_each(|path| disk.remove(path)) {
            // Trying again would not help, and a journal that stays keeps every session out of the directory.
            Err(cause)
                if matches!(cause.kind(), io::ErrorKind::PermissionDenied | io::ErrorKind::ResourceBusy) =>
            {
                notes.push(format!("a temporary entry is left for you to remove: {cause}"))
            }
            removed => removed?,
        }
    }
    if journal.phase == Phase::Done {
        let touched = journal.touches.iter().map(|(dir, times)| disk.set_times(dir, *times));
        let failures = touched
            .chain(journal.modes.iter().map(|(dir, mode)| disk.set_dir_mode(dir, *mode)))
            .filter_map(Result::err);
        notes.extend(
            failures.map(|cause| format!("the times or mode of a directory could not be set: {cause}")),
        );
        disk.step()?;
        staging::remove_held(home, &journal.session)?;
    }
    disk.sync(&[], journal.parents())?;
    journal.remove(home, disk)?;
    Ok(notes)
}

fn swap_back(
    swap: &Swap,
    [new, old]: &[String; 2],
    session: &str,
    disk: &Disk,
) -> io::Result<Option<String>> {
    let path = &swap.path;
    let (has_backup, is_placed) =
        (disk.kind(old)?.is_some(), swap.new.is_some() && disk.kind(new)?.is_none());
    let mut now = disk.fingerprint(path)?;
    if swap.old.is_some() && !has_backup {
        return Ok((now == swap.new && now != swap.old)
            .then(|| format!("{path} could not be restored, because its temporary copy has been removed")));
    }
    if is_placed && now == swap.new {
        if has_backup && are_both_files(disk, path, old)? {
            return disk.rename(old, path).map(|()| None);
        }
        disk.rename(path, new)?;
        now = None;
    }
    if now.is_none() {
        return if has_backup { disk.rename_to_free(old, path).map(|()| None) } else { Ok(None) };
    }
    if !has_backup {
        return Ok(is_placed.then(|| format!("{path} was edited after the commit stopped, so it is kept")));
    }
    if now == disk.fingerprint(old)? {
        return Ok(None);
    }
    let beside = crate::policy::split(path);
    let kept = crate::policy::join(
        beside.0,
        &format!("{}.before-{session}", &beside.1[..beside.1.floor_char_boundary(200)]),
    );
    disk.rename_to_free(old, &kept)?;
    Ok(Some(format!(
        "{path} was edited after the commit stopped, so it is kept; what it held before is in {kept}"
    )))
}

/// Files and links can be renamed over one another in one step. Directories cannot.
fn are_both_files(disk: &Disk, a: &str, b: &str) -> io::Result<bool> {
    Ok(disk.kind(a)? != Some(Kind::Dir) && disk.kind(b)? != Some(Kind::Dir))
}
