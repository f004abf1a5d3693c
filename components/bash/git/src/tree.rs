//! Trees, as lists of files.

use crate::{
    pathspec::Pathspec,
    store::{HASH, Store},
};
use anyhow::{Result, anyhow};
use bstr::{BString, ByteSlice};
use gix_hash::ObjectId;
use gix_object::{Kind, Tree, TreeRef, tree};
use std::collections::BTreeMap;

pub const FILE: u32 = 0o100_644;
pub const EXECUTABLE: u32 = 0o100_755;
pub const LINK: u32 = 0o120_000;
pub const SUBMODULE: u32 = 0o160_000;
pub const DIRECTORY: u32 = 0o040_000;

pub type Files = BTreeMap<BString, Item>;

#[derive(Clone, Copy, PartialEq)]
pub struct Item {
    pub mode: u32,
    pub id: ObjectId,
}

impl Item {
    pub fn is_file(self) -> bool {
        [FILE, EXECUTABLE].contains(&self.mode)
    }

    pub fn is_like(self, other: Self) -> bool {
        self.mode == other.mode || (self.is_file() && other.is_file())
    }
}

/// In git's order.
pub fn entries(store: &Store, id: ObjectId) -> Result<Vec<(BString, Item)>> {
    let data = store.read_as(id, Kind::Tree)?;
    let entries = TreeRef::from_bytes(&data, HASH)?.entries.into_iter();
    let entries = entries.map(|entry| {
        let mode = tree::EntryMode::from(entry.mode.kind()).value().into();
        (
            entry.filename.to_owned(),
            Item {
                mode,
                id: entry.oid.to_owned(),
            },
        )
    });
    Ok(entries.collect())
}

pub fn files(store: &Store, id: ObjectId) -> Result<Files> {
    let [_, files] = differences(store, [HASH.empty_tree(), id], &Pathspec::default())?;
    Ok(files)
}

/// The files of each tree that the other does not have alike.
pub fn differences(store: &Store, ids: [ObjectId; 2], paths: &Pathspec) -> Result<[Files; 2]> {
    let (mut found, mut pending) = ([Vec::new(), Vec::new()], vec![(BString::default(), ids)]);
    while let Some((directory, ids)) = pending.pop() {
        let mut sides: BTreeMap<(BString, bool), [Option<Item>; 2]> = BTreeMap::new();
        for (side, id) in ids
            .into_iter()
            .enumerate()
            .filter(|(_, id)| !id.is_empty_tree())
        {
            for (name, item) in entries(store, id)? {
                sides.entry((name, item.mode == DIRECTORY)).or_default()[side] = Some(item);
            }
        }
        for ((name, is_directory), items) in sides.into_iter().filter(|(_, [old, new])| old != new)
        {
            let mut path = BString::from([&directory[..], &name].concat());
            if is_directory && paths.may_match_under(&path) {
                path.push(b'/');
                pending.push((
                    path,
                    items.map(|item| item.map_or(HASH.empty_tree(), |it| it.id)),
                ));
            } else if !is_directory && paths.matches(&path) {
                for (found, item) in found.iter_mut().zip(items) {
                    found.extend(item.map(|item| (path.clone(), item)));
                }
            }
        }
    }
    Ok(found.map(Files::from_iter))
}

/// The file or directory at `path`.
pub fn find(store: &Store, id: ObjectId, path: &[u8]) -> Result<Option<Item>> {
    let mut item = Item {
        mode: DIRECTORY,
        id,
    };
    for wanted in path.split_str("/").filter(|name| !name.is_empty()) {
        let inside = (item.mode == DIRECTORY)
            .then(|| entries(store, item.id))
            .transpose()?;
        match inside
            .into_iter()
            .flatten()
            .find(|(name, _)| name == wanted)
        {
            Some((_, found)) => item = found,
            None => return Ok(None),
        }
    }
    Ok(Some(item))
}

pub fn write(store: &Store, files: &Files) -> Result<ObjectId> {
    write_level(
        store,
        &Vec::from_iter(files.iter().map(|(path, item)| (&path[..], *item))),
    )
}

fn write_level(store: &Store, files: &[(&[u8], Item)]) -> Result<ObjectId> {
    fn top(path: &[u8]) -> &[u8] {
        path.split_inclusive(|byte| *byte == b'/')
            .next()
            .unwrap_or(path)
    }
    let mut entries = Vec::new();
    for group in files.chunk_by(|a, b| top(a.0) == top(b.0)) {
        let (name, item) = match top(group[0].0).strip_suffix(b"/") {
            Some(name) => {
                let inside = group
                    .iter()
                    .map(|(path, item)| (&path[name.len() + 1..], *item));
                (
                    name,
                    Item {
                        mode: DIRECTORY,
                        id: write_level(store, &Vec::from_iter(inside))?,
                    },
                )
            }
            None => group[0],
        };
        let mode = item
            .mode
            .try_into()
            .map_err(|mode| anyhow!("bad mode {mode:o}"))?;
        entries.push(tree::Entry {
            mode,
            filename: name.into(),
            oid: item.id,
        });
    }
    store.write_object(&Tree { entries })
}
