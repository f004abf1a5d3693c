//! Directory listings: the real entries and the guest's own, merged, without the hidden ones.

use super::{Filesystem, View, error::FsResult, status::descriptor_type, tree::NodeId};
use std::collections::BTreeSet;
use wasmhost_policy::{EntryKind, Limit, join, relative, units::rounded_size};
use wasmtime_wasi::p2::bindings::filesystem::types::DirectoryEntry;

/// What the host spends on one listed name, beside its bytes.
const BYTES_PER_ENTRY: u64 = 48;

/// A directory as it was when the guest began to read it, sorted by name.
pub(crate) struct Listing {
    entries: std::vec::IntoIter<(String, EntryKind)>,
    /// Its share of the view's `listing_bytes`, which it gives back when it is dropped.
    charged_bytes: u64,
    fs: Filesystem,
}

/// The real entries of a directory that are not in the tree yet.
#[derive(Default)]
pub(super) struct Unseen {
    pub(super) visible: Vec<(String, EntryKind)>,
    /// Some are hidden, or have names that are not UTF-8.
    pub(super) has_others: bool,
}

impl Listing {
    /// Reads the whole directory at once, and gives the session its labels. The entries do not
    /// enter the tree.
    pub(super) fn new(fs: &Filesystem, dir: NodeId) -> FsResult<Self> {
        let mut view = fs.view();
        if let Some(path) = view.tree.path(dir) {
            view.observe(&path, || {
                format!("list {}", view.rules.guest_path(None, &path))
            });
        }
        let mut entries = view.unseen(dir, usize::MAX)?.visible;
        let can_conflict = !view.tree[dir].is_stored;
        let directory = view.tree.dir(dir);
        // Kept so that a file that someone else makes later is not overwritten unnoticed.
        let mut listed: Vec<u64> = entries
            .iter()
            .map(|(name, _)| directory.hash(name))
            .collect();
        listed.sort_unstable();
        view.tree.set_listed(dir, can_conflict.then_some(listed));
        let children = view.tree.dir(dir).children();
        entries.extend(children.map(|(name, node)| (name.to_owned(), view.tree[node].kind())));
        entries.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        drop(view);
        Self::of(fs, entries)
    }

    pub(crate) fn of(fs: &Filesystem, entries: Vec<(String, EntryKind)>) -> FsResult<Self> {
        let mut view = fs.view();
        // The entries live in the host, where the limiter of guest memory does not see them.
        let charged_bytes = entries
            .iter()
            .map(|(name, _)| name.len() as u64 + BYTES_PER_ENTRY)
            .sum();
        let total = view.listing_bytes + charged_bytes;
        view.control.admit(Limit::Memory, total, || {
            format!("the guest's open listings take {}", rounded_size(total))
        })?;
        view.listing_bytes = total;
        Ok(Self {
            entries: entries.into_iter(),
            charged_bytes,
            fs: fs.clone(),
        })
    }

    /// Lists the guest's directory `path`, which no grant holds, as the names that lead to mounts.
    pub(super) fn above_mounts(fs: &Filesystem, path: &str) -> Self {
        let mounts = fs.mounts();
        let names: BTreeSet<&str> = mounts
            .iter()
            .filter_map(|mount| relative(mount, path)?.split('/').next())
            .collect();
        let entries: Vec<_> = names
            .into_iter()
            .map(|name| (name.to_owned(), EntryKind::Dir))
            .collect();
        Self {
            entries: entries.into_iter(),
            charged_bytes: 0,
            fs: fs.clone(),
        }
    }

    pub(crate) fn unread(&self) -> Vec<(String, EntryKind)> {
        self.entries.as_slice().to_vec()
    }

    pub(crate) fn next_entry(&mut self) -> Option<DirectoryEntry> {
        self.entries.next().map(|(name, kind)| DirectoryEntry {
            type_: descriptor_type(kind),
            name,
        })
    }
}

impl Drop for Listing {
    fn drop(&mut self) {
        self.fs.view().listing_bytes -= self.charged_bytes;
    }
}

impl View {
    /// The real entries of `dir` that have no slot. It stops once it has `enough` visible ones, and
    /// `has_others` then covers only what it has read.
    pub(super) fn unseen(&mut self, dir: NodeId, enough: usize) -> FsResult<Unseen> {
        let mut unseen = Unseen::default();
        let Some(dir_path) = self
            .tree
            .path(dir)
            .filter(|_| !self.tree.dir(dir).is_complete)
        else {
            return Ok(unseen);
        };
        self.learn_case(dir);
        let real = self.handles.real_dir(&self.tree, dir)?;
        let directory = self.tree.dir(dir);
        for entry in real.list()? {
            self.control.check()?;
            let (name, kind) = entry?;
            match name {
                Some(name) if directory.slots.contains_key(&*directory.key(&name)) => {}
                Some(name) if !self.hides(&join(&dir_path, &name), kind) => {
                    unseen.visible.push((name, kind))
                }
                _ => unseen.has_others = true,
            }
            if unseen.visible.len() >= enough {
                break;
            }
        }
        Ok(unseen)
    }

    /// Hidden entries count: removing their directory would remove them.
    pub(super) fn is_empty_dir(&mut self, dir: NodeId) -> FsResult<bool> {
        if self.tree.dir(dir).children().next().is_some() {
            return Ok(false);
        }
        let unseen = self.unseen(dir, 1)?;
        Ok(unseen.visible.is_empty() && !unseen.has_others)
    }
}
