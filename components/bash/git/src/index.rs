//! The index: what the next commit would have.

use crate::{
    files,
    pathspec::Pathspec,
    repository::Repository,
    store::HASH,
    system::{Status, system},
    tree::{Files, Item},
};
use anyhow::{Context, Result, ensure};
use bstr::{BString, ByteSlice};
use gix_index::{
    State,
    entry::{Flags, Mode, Stat, stat::Time},
    write,
};
use std::{
    collections::BTreeMap,
    time::{Duration, UNIX_EPOCH},
};

#[derive(Default)]
pub struct Index {
    pub entries: BTreeMap<BString, Entry>,
    /// The base, ours and theirs of each path that a merge left undecided.
    pub conflicts: BTreeMap<BString, [Option<Item>; 3]>,
    /// When it was written.
    written: Duration,
    /// If only what is known of files is newer, it is not worth a write.
    is_changed: bool,
}

#[derive(Clone)]
pub struct Entry {
    pub item: Item,
    stat: Stat,
    flags: Flags,
}

impl Index {
    pub fn read(repository: &Repository) -> Result<Self> {
        let path = format!("{}/index", repository.git_dir);
        let Some(status) = system().status(&path) else {
            return Ok(Self::default());
        };
        let (state, _) = State::from_bytes(
            &files::read(&path)?,
            UNIX_EPOCH.into(),
            HASH,
            Default::default(),
        )
        .context("index file corrupt")?;
        ensure!(
            state.link().is_none() && !state.is_sparse(),
            "the sandbox's git cannot read a split or sparse index; on the host, run \
             `git update-index --no-split-index` or `git sparse-checkout reapply --no-sparse-index`"
        );
        let (mut entries, mut conflicts) = (Vec::new(), BTreeMap::new());
        for entry in state.entries() {
            let path = entry.path(&state).to_owned();
            let item = Item {
                mode: entry.mode.bits(),
                id: entry.id,
            };
            let flags =
                entry.flags & (Flags::ASSUME_VALID | Flags::SKIP_WORKTREE | Flags::INTENT_TO_ADD);
            match entry.stage_raw() as usize {
                0 => entries.push((
                    path,
                    Entry {
                        item,
                        stat: entry.stat,
                        flags,
                    },
                )),
                stage => conflicts.entry(path).or_insert([None; 3])[stage - 1] = Some(item),
            }
        }
        Ok(Self {
            entries: entries.into_iter().collect(),
            conflicts,
            written: status.modified,
            is_changed: false,
        })
    }

    pub fn write(&self, repository: &Repository) -> Result<()> {
        if !self.is_changed {
            return Ok(());
        }
        let mut state = State::new(HASH);
        let mut push = |path: &BString, item: Item, stat, flags| {
            let mode = Mode::from_bits_retain(item.mode);
            state.dangerously_push_entry(stat, item.id, flags, mode, path.as_bstr());
        };
        for (path, entry) in &self.entries {
            let mut flags = entry.flags;
            flags.set(
                Flags::EXTENDED,
                flags.intersects(Flags::SKIP_WORKTREE | Flags::INTENT_TO_ADD),
            );
            // A newer index would vouch for what this one could not.
            let is_racy = entry.stat.ino != 0 && !self.is_older(entry.stat.mtime);
            push(
                path,
                entry.item,
                if is_racy { Stat::default() } else { entry.stat },
                flags,
            );
        }
        for (path, sides) in &self.conflicts {
            for (stage, item) in (1..)
                .zip(sides)
                .filter_map(|(stage, it)| Some((stage, (*it)?)))
            {
                push(
                    path,
                    item,
                    Stat::default(),
                    Flags::from_bits_retain(stage << 12),
                );
            }
        }
        state.sort_entries();
        let (path, mut bytes) = (format!("{}/index", repository.git_dir), Vec::new());
        let options = write::Options {
            extensions: write::Extensions::None,
            skip_hash: false,
        };
        gix_index::File::from_state(state, &path).write_to(&mut bytes, options)?;
        files::write(&path, bytes)
    }

    pub fn get(&self, path: &[u8]) -> Option<Item> {
        self.entries.get(path.as_bstr()).map(|entry| entry.item)
    }

    pub fn has(&self, path: &[u8]) -> bool {
        self.entries.contains_key(path.as_bstr()) || self.conflicts.contains_key(path.as_bstr())
    }

    pub fn conflicts_in<'a>(&'a self, paths: &'a Pathspec) -> impl Iterator<Item = &'a BString> {
        self.conflicts.keys().filter(|path| paths.matches(path))
    }

    /// With those that are in conflict, and in order.
    pub fn paths(&self) -> Vec<BString> {
        let mut paths = Vec::from_iter(self.entries.keys().chain(self.conflicts.keys()).cloned());
        paths.sort();
        paths
    }

    pub fn under(&self, directory: &[u8]) -> impl Iterator<Item = &BString> + use<'_> {
        let [start, end] = [b"/", b"0"].map(|next| BString::from([directory, next].concat()));
        let conflicts = self
            .conflicts
            .range(start.clone()..end.clone())
            .map(|(path, _)| path);
        self.entries
            .range(start..end)
            .map(|(path, _)| path)
            .chain(conflicts)
    }

    /// What a commit would have.
    pub fn files(&self) -> Files {
        let added = self
            .entries
            .iter()
            .filter(|(_, entry)| !entry.is_intended());
        added
            .map(|(path, entry)| (path.clone(), entry.item))
            .collect()
    }

    /// `status` is that of a file which is known to have the item's content.
    pub fn set(&mut self, path: &[u8], item: Option<Item>, status: Option<Status>) {
        let old = self.entries.remove(path.as_bstr());
        self.is_changed |= self.conflicts.remove(path.as_bstr()).is_some();
        let same = old
            .as_ref()
            .filter(|old| Some(old.item) == item && !old.is_intended());
        self.is_changed |= same.is_none() && (old.is_some() || item.is_some());
        let Some(item) = item else { return };
        if old.is_none() {
            let above = path.find_iter("/").map(|end| path[..end].into());
            for other in Vec::from_iter(self.under(path).cloned().chain(above)) {
                self.entries.remove(&other);
            }
        }
        let stat = status
            .map(stat_of)
            .or(same.map(|old| old.stat))
            .unwrap_or_default();
        let flags = old.map_or(Flags::empty(), |old| old.flags - Flags::INTENT_TO_ADD);
        self.entries
            .insert(path.into(), Entry { item, stat, flags });
    }

    /// As `git add -N`.
    pub fn intend(&mut self, path: &[u8], mode: u32) {
        self.set(
            path,
            Some(Item {
                mode,
                id: HASH.empty_blob(),
            }),
            None,
        );
        let entry = self.entries.get_mut(path.as_bstr());
        entry
            .into_iter()
            .for_each(|entry| entry.flags |= Flags::INTENT_TO_ADD);
    }

    pub fn set_conflict(&mut self, path: &[u8], sides: [Option<Item>; 3]) {
        self.entries.remove(path.as_bstr());
        self.conflicts.insert(path.into(), sides);
        self.is_changed = true;
    }

    /// Whether the file is surely what `entry` says, so that it need not be read.
    pub fn vouches_for(&self, entry: &Entry, status: Status) -> bool {
        let (known, now) = (entry.stat, stat_of(status));
        (known.mtime, known.ctime, known.size) == (now.mtime, now.ctime, now.size)
            && self.is_older(known.mtime)
            && !entry.is_intended()
    }

    fn is_older(&self, modified: Time) -> bool {
        Duration::new(modified.secs.into(), modified.nsecs) < self.written
    }
}

impl Entry {
    pub fn is_intended(&self) -> bool {
        self.flags.contains(Flags::INTENT_TO_ADD)
    }

    /// The user has told git not to look at its file.
    pub fn is_overlooked(&self) -> bool {
        self.flags
            .intersects(Flags::ASSUME_VALID | Flags::SKIP_WORKTREE)
    }

    pub fn is_sparse(&self) -> bool {
        self.flags.contains(Flags::SKIP_WORKTREE)
    }
}

/// It has no inode, so the user's git reads the file for itself.
fn stat_of(status: Status) -> Stat {
    let time = |time: Duration| Time {
        secs: time.as_secs() as u32,
        nsecs: time.subsec_nanos(),
    };
    Stat {
        mtime: time(status.modified),
        ctime: time(status.changed),
        size: status.size as u32,
        ..Stat::default()
    }
}
