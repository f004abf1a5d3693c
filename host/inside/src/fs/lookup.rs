//! Finding one name in one directory. Real entries enter the tree here, and hidden ones never do.

use super::{
    View,
    error::FsResult,
    tree::{Body, Directory, Node, NodeId, Origin},
};
use std::io;
use wasmhost_policy::{EntryKind, MAX_NAME_BYTES, fold_characters, join};
use wasmhost_protocol::{disk, entry::Stamp};
use wasmtime_wasi::p2::bindings::filesystem::types::ErrorCode;

pub(super) enum Lookup {
    Found(NodeId),
    Free,
    Hidden,
}

impl View {
    /// `dir_path` is the path of `dir`. `as_dir` says that the caller needs a directory here.
    ///
    /// A name that the rules hide is hidden whether or not it exists, so the answer tells the guest
    /// nothing.
    pub(super) fn lookup(
        &mut self,
        dir: NodeId,
        dir_path: &str,
        name: &str,
        as_dir: bool,
    ) -> FsResult<Lookup> {
        if name.len() > MAX_NAME_BYTES {
            return Err(ErrorCode::NameTooLong.into());
        }
        self.learn_case(dir);
        let directory = self.tree.dir(dir);
        let key = directory.key(name);
        let slot = directory.slots.get(&*key).map(|slot| slot.now);
        if let Some(Some(node)) = slot {
            return Ok(Lookup::Found(node));
        }
        // An empty slot is a deletion, and the real entry under it must stay out of sight.
        let consults_real = slot.is_none() && !directory.is_complete;
        let real = if consults_real {
            Some(self.handles.real_dir(&self.tree, dir)?)
        } else {
            None
        };
        let status = real
            .as_ref()
            .map(|real| real.stat(name))
            .transpose()?
            .flatten();
        let name_hash = directory.hash(name);
        let Some((real, status)) = real.zip(status) else {
            if self.rules.hides_entry(&join(dir_path, name), as_dir) {
                return Ok(Lookup::Hidden);
            }
            // Nothing in the store is committed, so nothing there can conflict.
            if consults_real
                && !self.tree[dir].is_stored
                && self.seen_free.insert((dir, name_hash))
                && let Some(unsaved) = &mut self.tree.unsaved
            {
                unsaved.seen_free.push((dir, name_hash));
            }
            return Ok(Lookup::Free);
        };

        // The rules and the commit have to see the name as the disk spells it.
        let (asked, name) = (name, self.real_spelling(dir, &*real, name)?);
        // Some filesystems give each spelling an inode number of its own.
        let status = if name == asked {
            status
        } else {
            real.stat(&name)?.ok_or(ErrorCode::NoEntry)?
        };
        let stamp = Stamp {
            appeared: self.was_found_free(dir, name_hash),
            ..status.stamp
        };
        if self.hides(&join(dir_path, &name), stamp.kind)
            || self.handles.hidden.contains(&stamp.identity)
        {
            return Ok(Lookup::Hidden);
        }
        if self.tree[dir].is_stored {
            // A guest can have one set shown many times, so its size is no bound.
            self.count_names(name.len() + size_of::<Node>())?;
        }
        let body = match stamp.kind {
            EntryKind::File => Body::File { staged_size: None },
            EntryKind::Link => real.link_target(&name)?.map_or(Body::Special, Body::Link),
            EntryKind::Special => Body::Special,
            EntryKind::Dir => {
                // Another filesystem may be mounted here, with its own way of treating case.
                let same_device = self.tree[dir]
                    .origin
                    .as_ref()
                    .is_some_and(|origin| origin.stamp.identity.0 == stamp.identity.0);
                let ignores_case = self.tree.dir(dir).ignores_case.filter(|_| same_device);
                Body::Dir(Box::new(Directory {
                    ignores_case,
                    ..Directory::default()
                }))
            }
        };
        let node = self.tree.add(
            body,
            Some(Origin {
                parent: Some(dir),
                name: name.clone(),
                stamp,
            }),
        );
        self.tree.attach(dir, &name, node, true);
        Ok(Lookup::Found(node))
    }

    /// Whether the guest has reason to think that this name is free. An entry that has it all the
    /// same was made by someone else, and overwriting that is a conflict.
    fn was_found_free(&self, dir: NodeId, name_hash: u64) -> bool {
        let was_unlisted = match &self.tree.dir(dir).listed {
            Some(listed) => listed.binary_search(&name_hash).is_err(),
            // Whatever is in a directory that the guest found absent was absent too.
            None => self.tree[dir]
                .origin
                .as_ref()
                .is_some_and(|origin| origin.stamp.appeared),
        };
        was_unlisted || self.seen_free.contains(&(dir, name_hash))
    }

    /// A link is hidden by the patterns for files and by those for directories.
    pub(super) fn hides(&self, path: &str, kind: EntryKind) -> bool {
        self.rules.hides_entry(path, kind == EntryKind::Dir)
            || (kind == EntryKind::Link && self.rules.hides_entry(path, true))
    }

    /// Finds out whether `dir` ignores case. That is too late once it has slots, since their keys
    /// depend on the answer.
    pub(super) fn learn_case(&mut self, dir: NodeId) {
        let directory = self.tree.dir(dir);
        if directory.ignores_case.is_none() && directory.slots.is_empty() && !directory.is_complete
        {
            let real = self.handles.real_dir(&self.tree, dir);
            self.tree.dir_mut(dir).ignores_case = real.ok().and_then(|real| probe_case(&*real));
        }
    }

    /// How the real directory spells an entry that it has just found as `name`.
    fn real_spelling(
        &mut self,
        dir: NodeId,
        real: &dyn disk::Directory,
        name: &str,
    ) -> io::Result<String> {
        let directory = self.tree.dir_mut(dir);
        if directory.ignores_case != Some(true) {
            return Ok(name.to_owned());
        }
        let key = fold_characters(name);
        if !directory
            .spellings
            .as_ref()
            .is_some_and(|known| known.contains_key(&*key))
        {
            let names = real.list()?.filter_map(|entry| entry.ok()?.0);
            directory.spellings = Some(
                names
                    .map(|name| (fold_characters(&name).into_owned(), name))
                    .collect(),
            );
        }
        // Any other alias, such as a DOS short name, could lead around `hide`.
        let spelling = directory
            .spellings
            .as_ref()
            .and_then(|known| known.get(&*key));
        spelling
            .cloned()
            .ok_or_else(|| rustix::io::Errno::NOENT.into())
    }
}

/// Asks for an entry that exists, in the other case. `None` if there is none to ask for.
fn probe_case(dir: &dyn disk::Directory) -> Option<bool> {
    let names = || Some(dir.list().ok()?.filter_map(|entry| entry.ok()?.0));
    let name = names()?
        .take(64)
        .find(|name| name.contains(|c: char| c.is_ascii_alphabetic()))?;
    let other = if name.contains(|c: char| c.is_ascii_lowercase()) {
        name.to_ascii_uppercase()
    } else {
        name.to_ascii_lowercase()
    };
    // If the other spelling is listed too, it is a second entry and not an alias of the first.
    Some(dir.stat(&other).ok()?.is_some() && !names()?.any(|listed| listed == other))
}
