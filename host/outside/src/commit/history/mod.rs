//! What a session has written to git directories under `git = "commit"`, whatever program wrote it.
//!
//! `examine` reads each file, with `formats` and `index`, and `account` tells a person what has happened. The
//! policy has already judged the names.

mod account;
mod examine;
mod formats;
#[cfg(feature = "fuzzing")]
pub(crate) mod fuzzing;
mod index;

pub(super) use examine::examine;

use super::{
    disk::Disk,
    history_facts::{Histories, History},
    item::{Bytes, Item},
};
use crate::git::HASH;
use gix_hash::ObjectId;
use gix_object::Exists;
use std::{collections::BTreeMap, io};
use wasmhost_policy::{EntryKind, GitEntry, GitPart, join};

/// The conflicts that no changed file shows.
pub(super) fn conflicts(
    histories: &Histories,
    items: &[Item],
    disk: &Disk,
) -> io::Result<Vec<String>> {
    let mut found = Vec::new();
    for (git_dir, history) in histories
        .iter()
        .filter(|(_, history)| !history.packed.is_empty())
    {
        let packed = real_packed_refs(git_dir, disk)?;
        let moved = history
            .packed
            .iter()
            .filter(|(name, id)| packed.get(*name) != id.as_ref());
        found.extend(moved.map(|(name, _)| {
            format!(
                "{} has been moved by someone else",
                join(&history.guest_path, name)
            )
        }));
    }
    for (git_dir, history) in histories.iter().filter(|(_, it)| !it.relies_on.is_empty()) {
        let objects = gix_odb::at(join(git_dir, "objects"), HASH).ok();
        let is_there = |id: &String| {
            let both = objects.as_ref().zip(id.parse::<ObjectId>().ok());
            both.is_some_and(|(objects, id)| objects.exists(&id))
        };
        let lost = history.relies_on.iter().find(|id| !is_there(id));
        found.extend(lost.map(|id| {
            format!(
                "{} has lost {id}, which the new history needs",
                history.guest_path
            )
        }));
    }
    for item in items
        .iter()
        .filter(|item| item.git_dir.is_some() && !is_object(item))
    {
        if disk.kind(&format!("{}.lock", item.edit.path))?.is_some() {
            found.push(format!(
                "{} is locked by a git that is at work",
                item.guest_path
            ));
        }
    }
    Ok(found)
}

/// Its name says what it holds, so one that someone else has added too is no conflict.
pub(super) fn is_object(item: &Item) -> bool {
    let entry = GitEntry::at(&item.edit.path, false).filter(|_| item.git_dir.is_some());
    entry.is_some_and(|entry| {
        matches!(
            entry.part,
            GitPart::Object | GitPart::Pack | GitPart::PackIndex
        )
    })
}

/// Whether `item` is an index that has only been refreshed since, as every `git status` may do.
pub(super) fn is_refreshed_index(
    histories: &Histories,
    item: &Item,
    disk: &Disk,
) -> io::Result<bool> {
    let history = item
        .git_dir
        .as_ref()
        .and_then(|git_dir| histories.get(git_dir));
    let Some(digest) = history.and_then(|history| history.indexes.get(&item.edit.path)) else {
        return Ok(false);
    };
    let now = index::Index::read(&real_bytes(&item.edit.path, disk)?.unwrap_or_default());
    Ok(now.is_ok_and(|index| index.digest() == *digest))
}

fn real_packed_refs(git_dir: &str, disk: &Disk) -> io::Result<BTreeMap<String, String>> {
    formats::packed_refs(&real_bytes(&join(git_dir, "packed-refs"), disk)?.unwrap_or_default())
}

fn real_bytes(path: &str, disk: &Disk) -> io::Result<Option<Vec<u8>>> {
    let is_file = disk.kind(path)? == Some(EntryKind::File);
    Bytes::real(disk, path)?
        .filter(|_| is_file)
        .map(Bytes::read)
        .transpose()
}
