//! A session's edits with their digests: all that is needed to show them or apply them later.

use super::{
    disk::Disk,
    permissions::{choose_models, new_mode_of_dir},
};
use crate::{
    Change, ChangeKind, EntryType, digest,
    entry::{Content, Edit, Kind, Stamp},
    nofollow,
    policy::{FileRules, split},
};
use cap_std::fs::Dir;
use serde::{Deserialize, Serialize};
use std::{
    collections::{BTreeSet, HashMap, HashSet},
    fs::File,
    io::{self, Read},
};

pub(super) const FORMAT: u64 = 1;
/// Deleting or moving a real file costs the guest nothing, whatever its size. Past this, files get no digest.
const MAX_REAL_BYTES_HASHED: u64 = 8 << 30;

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Plan {
    format: u64,
    pub(super) session: String,
    pub(super) trigger: Option<String>,
    /// Sorted by real path, so a directory comes before what is in it.
    pub(super) items: Vec<Item>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Item {
    #[serde(flatten)]
    pub(super) edit: Edit,
    pub(super) guest_path: String,
    /// The real directory of the innermost grant that holds it.
    pub(super) root: String,
    /// Of a file's bytes or a link's target. Unknown if it had changed before the session ended, or is huge.
    pub(super) before_sha256: Option<String>,
    pub(super) after_sha256: Option<String>,
    /// The real entry whose permissions it takes. It follows from the rest, so it is not stored.
    #[serde(skip)]
    pub(super) model: Option<String>,
}

/// A file's bytes or a link's target, ready to read.
pub(super) enum Bytes {
    File(File, cap_std::fs::Metadata),
    Link(String),
}

impl Plan {
    pub(super) fn new(
        session: &str,
        trigger: Option<&str>,
        edits: Vec<Edit>,
        rules: &FileRules,
        disk: &Disk,
        staged: &Dir,
    ) -> io::Result<Self> {
        let mut uses = HashMap::new();
        let mut lends = HashSet::new();
        for (edit, entry) in edits.iter().filter_map(|edit| Some((edit, edit.after.as_ref()?))) {
            if let Content::Staged(blob) = entry.content {
                *uses.entry(blob).or_insert(0) += 1;
            }
            lends.extend(
                entry.source.iter().map(|source| source.path.clone()).filter(|path| *path != edit.path),
            );
        }
        let mut digests = Digests {
            disk,
            staged,
            blobs: HashMap::new(),
            real: HashMap::new(),
            room: MAX_REAL_BYTES_HASHED,
        };
        let mut items = Vec::with_capacity(edits.len());
        for edit in edits {
            let item = Item::new(edit, rules, &mut digests)?;
            let is_rewrite_of_the_same = item.edit.after.as_ref().is_some_and(|entry| {
                let is_alone = !matches!(entry.content, Content::Staged(blob) if uses[&blob] > 1)
                    && !lends.contains(&item.edit.path);
                is_alone
                    && entry.times.is_unset()
                    && entry.source.as_ref().is_none_or(|source| source.path == item.edit.path)
            }) && item.edit.before_kind() == item.edit.after_kind()
                && item.before_sha256.is_some()
                && item.before_sha256 == item.after_sha256;
            let is_the_same_dir = item.edit.before_kind() == Some(Kind::Dir)
                && item
                    .edit
                    .after
                    .as_ref()
                    .is_some_and(|entry| entry.content == Content::Dir && entry.times.is_unset())
                && new_mode_of_dir(&item, disk)?.is_none();
            if !is_rewrite_of_the_same && !is_the_same_dir {
                items.push(item);
            }
        }
        choose_models(&mut items);
        Ok(Self { format: FORMAT, session: session.to_owned(), trigger: trigger.map(str::to_owned), items })
    }

    pub(super) fn find(&self, path: &str) -> Option<&Item> {
        self.items
            .binary_search_by(|item| item.edit.path.as_str().cmp(path))
            .ok()
            .map(|index| &self.items[index])
    }

    /// The directories to lock.
    pub(super) fn roots(&self) -> BTreeSet<String> {
        self.items.iter().map(|item| item.root.clone()).collect()
    }

    /// For each path that a file or link was renamed to, the item that it left.
    pub(super) fn renames(&self) -> HashMap<&str, &Item> {
        let mut claimed = HashSet::new();
        let moved = self
            .items
            .iter()
            .filter(|item| item.edit.before.is_none() && item.edit.after_kind() != Some(Kind::Dir));
        let pairs = moved.filter_map(|item| {
            Some((item.edit.path.as_str(), self.find(&item.edit.after.as_ref()?.source.as_ref()?.path)?))
        });
        pairs.filter(|(_, old)| old.edit.after.is_none() && claimed.insert(&old.edit.path)).collect()
    }

    /// Each item as a person sees it. A directory that is only added or deleted along with what is in it is left out.
    pub(super) fn changes(&self) -> Vec<(&Item, Change)> {
        let parents: HashSet<&str> = self.items.iter().map(|item| split(&item.edit.path).0).collect();
        let renames = self.renames();
        let describe = |item: &Item| {
            let (kind, entry_type) = classify(&item.edit, &parents)?;
            let renamed_from = renames.get(item.edit.path.as_str()).map(|old| old.guest_path.clone());
            Some(Change { path: item.guest_path.clone(), kind, entry_type, renamed_from })
        };
        self.items.iter().filter_map(|item| Some((item, describe(item)?))).collect()
    }
}

/// What `edits` would show in a report, without reading any file.
pub(crate) fn list_changes(edits: &[Edit], rules: &FileRules) -> Vec<Change> {
    let parents = edits.iter().map(|edit| split(&edit.path).0).collect();
    let describe = |edit: &Edit| {
        let (kind, entry_type) = classify(edit, &parents)?;
        let source =
            edit.after.as_ref().and_then(|entry| entry.source.as_ref()).filter(|_| kind == ChangeKind::Added);
        let renamed_from = source.map(|source| rules.guest_path(None, &source.path));
        Some(Change { path: rules.guest_path(None, &edit.path), kind, entry_type, renamed_from })
    };
    edits.iter().filter_map(describe).collect()
}

/// `None` for a directory that only comes or goes with the edits in it, and so is among `parents`.
fn classify(edit: &Edit, parents: &HashSet<&str>) -> Option<(ChangeKind, EntryType)> {
    let (kind, shown) = match (edit.before_kind(), edit.after_kind()) {
        (None, after) => (ChangeKind::Added, after),
        (before, None) => (ChangeKind::Deleted, before),
        (_, after) => (ChangeKind::Modified, after),
    };
    let entry_type = match shown {
        Some(Kind::Dir) if kind != ChangeKind::Modified && parents.contains(edit.path.as_str()) => {
            return None;
        }
        Some(Kind::Dir) => EntryType::Directory,
        Some(Kind::Link) => EntryType::Link,
        _ => EntryType::File,
    };
    Some((kind, entry_type))
}

impl Item {
    fn new(edit: Edit, rules: &FileRules, digests: &mut Digests) -> io::Result<Self> {
        let before_sha256 =
            edit.before.map(|stamp| digests.of_real(&edit.path, stamp)).transpose()?.flatten();
        let after_sha256 = match edit.after.as_ref().map(|entry| (&entry.content, &entry.source)) {
            Some((Content::Link(target), _)) => Some(digest::sha256(target.as_bytes())),
            Some((Content::Unchanged, Some(source))) => digests.of_real(&source.path, source.stamp)?,
            Some((Content::Staged(blob), _)) => Some(digests.of_blob(*blob)?),
            _ => None,
        };
        let (guest_path, root) =
            (rules.guest_path(None, &edit.path), rules.root_of(&edit.path).unwrap_or("/").to_owned());
        Ok(Self { edit, guest_path, root, before_sha256, after_sha256, model: None })
    }

    /// What the guest wants at this path. `None` for a directory, a deletion, or a moved file that has gone.
    pub(super) fn after_bytes(&self, disk: &Disk, staged: &Dir) -> io::Result<Option<Bytes>> {
        match self.edit.after.as_ref().map(|entry| (&entry.content, &entry.source)) {
            Some((Content::Link(target), _)) => Ok(Some(Bytes::Link(target.clone()))),
            Some((Content::Staged(blob), _)) => {
                open_blob(staged, *blob).map(|(file, metadata)| Some(Bytes::File(file, metadata)))
            }
            Some((Content::Unchanged, Some(source))) => Bytes::real(disk, &source.path),
            _ => Ok(None),
        }
    }
}

impl Bytes {
    /// `None` unless `path` is a file or a link.
    pub(super) fn real(disk: &Disk, path: &str) -> io::Result<Option<Self>> {
        Ok(match disk.kind(path)? {
            Some(Kind::File) => Some(disk.open(path).map(|(file, metadata)| Self::File(file, metadata))?),
            Some(Kind::Link) => Some(Self::Link(disk.read_link(path)?)),
            _ => None,
        })
    }

    pub(super) fn len(&self) -> u64 {
        match self {
            Self::File(_, metadata) => metadata.len(),
            Self::Link(target) => target.len() as u64,
        }
    }

    pub(super) fn read(self) -> io::Result<Vec<u8>> {
        let length = self.len();
        match self {
            Self::File(file, _) => {
                let mut bytes = Vec::with_capacity(length as usize);
                file.take(length).read_to_end(&mut bytes)?;
                Ok(bytes)
            }
            Self::Link(target) => Ok(target.into_bytes()),
        }
    }

    pub(super) fn sha256(self) -> io::Result<String> {
        match self {
            Self::File(file, _) => digest::sha256_of(file),
            Self::Link(target) => Ok(digest::sha256(target.as_bytes())),
        }
    }
}

pub(super) fn open_blob(staged: &Dir, blob: usize) -> io::Result<(File, cap_std::fs::Metadata)> {
    nofollow::open_file(staged, &blob.to_string())
}

/// Reads each file once, however many names the guest has given it.
struct Digests<'a> {
    disk: &'a Disk,
    staged: &'a Dir,
    blobs: HashMap<usize, String>,
    real: HashMap<String, Option<String>>,
    room: u64,
}

impl Digests<'_> {
    fn of_blob(&mut self, blob: usize) -> io::Result<String> {
        if !self.blobs.contains_key(&blob) {
            self.blobs.insert(blob, digest::sha256_of(open_blob(self.staged, blob)?.0)?);
        }
        Ok(self.blobs[&blob].clone())
    }

    /// `None` unless the entry is still what the guest first saw.
    fn of_real(&mut self, path: &str, seen: Stamp) -> io::Result<Option<String>> {
        if let Some(known) = self.real.get(path) {
            return Ok(known.clone());
        }
        let sha256 = match Bytes::real(self.disk, path) {
            Err(cause) if cause.kind() == io::ErrorKind::PermissionDenied => None,
            bytes => bytes?
                .filter(|bytes| bytes.len() <= self.room)
                .inspect(|bytes| self.room -= bytes.len())
                .map(Bytes::sha256)
                .transpose()?,
        };
        // Afterwards, so that a write during the reading is noticed too.
        let is_unchanged = self.disk.stat(path)?.is_some_and(|metadata| Stamp::of(&metadata) == seen);
        Ok(self.real.entry(path.to_owned()).or_insert(sha256.filter(|_| is_unchanged)).clone())
    }
}
