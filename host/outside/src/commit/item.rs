//! One changed path of a plan, and the bytes that it had and will have.

use super::disk::Disk;
use cap_std::fs::Dir;
use serde::{Deserialize, Serialize};
use std::{collections::HashMap, fs::File, io, io::Read};
use wasmhost_policy::{EntryKind, FileRules, GitPart};
use wasmhost_protocol::{
    digest,
    entry::{Content, Edit, Stamp},
    nofollow, record,
    report::Change,
};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Item {
    #[serde(flatten)]
    pub(super) edit: Edit,
    pub(super) guest_path: String,
    /// The real directory of the innermost grant that holds it.
    pub(super) root: String,
    /// The digest of a file's bytes or a link's target. `None` also if the real entry had changed
    /// before the session ended, or is unreadable or huge.
    pub(super) before_sha256: Option<String>,
    pub(super) after_sha256: Option<String>,
    /// The real git directory whose history it is a part of. All of those are shown as one change.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) git_dir: Option<String>,
    /// The real entry whose permissions it takes. It follows from the rest, so it is not stored.
    #[serde(skip)]
    pub(super) model: Option<String>,
}

/// A file's bytes or a link's target, ready to read.
pub(super) enum Bytes {
    File(File, cap_std::fs::Metadata),
    Link(String),
}

impl Item {
    pub(super) fn new(edit: Edit, rules: &FileRules) -> Self {
        let (guest_path, root) = (
            rules.guest_path(None, &edit.path),
            rules.root_of(&edit.path).unwrap_or("/").to_owned(),
        );
        let is_dir = edit.after_kind().or(edit.before_kind()) == Some(EntryKind::Dir);
        // A new repository's settings are shown as any file is.
        let history = rules
            .history_at(&edit.path, is_dir)
            .filter(|entry| entry.part != GitPart::Config);
        Self {
            git_dir: history.map(|entry| entry.git_dir.to_owned()),
            edit,
            guest_path,
            root,
            before_sha256: None,
            after_sha256: None,
            model: None,
        }
    }

    /// The log's record of `change`, which is what a report says of this item.
    pub(super) fn record(
        &self,
        change: &Change,
        session: &str,
        trigger: Option<&str>,
    ) -> record::Change {
        record::Change {
            real_path: Some(self.git_dir.as_ref().unwrap_or(&self.edit.path).clone()),
            before: self
                .before_sha256
                .clone()
                .filter(|_| self.git_dir.is_none()),
            after: self.after_sha256.clone().filter(|_| self.git_dir.is_none()),
            ..record::Change::new(change.clone(), session, trigger)
        }
    }

    pub(super) fn asked_mode(&self) -> Option<u32> {
        self.edit.after.as_ref()?.mode
    }

    pub(crate) fn add_digests(&mut self, digests: &mut Digests) -> io::Result<()> {
        let edit = &self.edit;
        self.before_sha256 = edit
            .before
            .map(|stamp| digests.of_real(&edit.path, stamp))
            .transpose()?
            .flatten();
        self.after_sha256 = match edit
            .after
            .as_ref()
            .map(|entry| (&entry.content, &entry.source))
        {
            Some((Content::Link(target), _)) => Some(digest::sha256(target.as_bytes())),
            Some((Content::Unchanged, Some(source))) => {
                digests.of_real(&source.path, source.stamp)?
            }
            Some((Content::Staged(blob), _)) => Some(digests.of_blob(*blob)?),
            _ => None,
        };
        Ok(())
    }

    /// What the guest wants at this path. `None` for a directory, a deletion, or a moved file that
    /// has gone.
    pub(super) fn after_bytes(&self, disk: &Disk, staged: &Dir) -> io::Result<Option<Bytes>> {
        match self
            .edit
            .after
            .as_ref()
            .map(|entry| (&entry.content, &entry.source))
        {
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
            Some(EntryKind::File) => Some(
                disk.open(path)
                    .map(|(file, metadata)| Self::File(file, metadata))?,
            ),
            Some(EntryKind::Link) => Some(Self::Link(disk.read_link(path)?)),
            _ => None,
        })
    }

    pub(super) fn len(&self) -> u64 {
        match self {
            Self::File(_, metadata) => metadata.len(),
            Self::Link(target) => target.len() as u64,
        }
    }

    pub(super) fn into_reader(self) -> Box<dyn Read> {
        match self {
            // A file that grows meanwhile gives no more than the length that callers have checked.
            Self::File(file, metadata) => Box::new(file.take(metadata.len())),
            Self::Link(target) => Box::new(io::Cursor::new(target)),
        }
    }

    pub(super) fn read(self) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::with_capacity(self.len() as usize);
        self.into_reader().read_to_end(&mut bytes)?;
        Ok(bytes)
    }

    pub(super) fn sha256(self) -> io::Result<String> {
        digest::sha256_of(self.into_reader())
    }
}

pub(super) fn open_blob(staged: &Dir, blob: usize) -> io::Result<(File, cap_std::fs::Metadata)> {
    nofollow::open_file(staged, &blob.to_string())
}

/// Reads each file once, however many names the guest has given it.
pub(crate) struct Digests<'a> {
    pub(crate) disk: &'a Disk,
    pub(crate) staged: &'a Dir,
    pub(crate) blobs: HashMap<usize, String>,
    pub(crate) real: HashMap<String, Option<String>>,
    /// How many more bytes of real files may be read for digests.
    pub(crate) room: u64,
}

impl Digests<'_> {
    fn of_blob(&mut self, blob: usize) -> io::Result<String> {
        if !self.blobs.contains_key(&blob) {
            self.blobs
                .insert(blob, digest::sha256_of(open_blob(self.staged, blob)?.0)?);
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
        // The stamp is compared after the reading, so that a write meanwhile is noticed too.
        let is_unchanged = self
            .disk
            .stat(path)?
            .is_some_and(|metadata| Stamp::of(&metadata) == seen);
        Ok(self
            .real
            .entry(path.to_owned())
            .or_insert(sha256.filter(|_| is_unchanged))
            .clone())
    }
}
