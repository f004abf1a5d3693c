//! Directory entries as plain data: how a real one looked, and what the guest wants in its place.
//!
//! Held changes store these types, so their serialised form is a stored format.

use cap_std::fs::{Metadata, MetadataExt};
use serde::{Deserialize, Serialize};
use std::time::{SystemTime, UNIX_EPOCH};

pub(crate) const MAX_NAME_BYTES: usize = 255;
pub(crate) const MAX_PATH_BYTES: usize = 4095;
/// Of a whole real path, so that no guest leaves a tree too deep for the user's tools.
pub(crate) const MAX_DEPTH: usize = 256;

/// One path whose entry differs between the real directory and the guest's view.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Edit {
    /// Real and absolute.
    pub(crate) path: String,
    /// The real entry when the guest first touched it.
    pub(crate) before: Option<Stamp>,
    pub(crate) after: Option<Entry>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Entry {
    pub(crate) content: Content,
    /// The real entry that this began as, which supplies its permissions.
    pub(crate) source: Option<Source>,
    /// Times that the guest set on purpose.
    pub(crate) times: Times,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Content {
    Dir,
    Link(String),
    /// The file of this name in the staging directory. Hard links share one.
    Staged(usize),
    /// The file at `source`, moved or linked.
    Unchanged,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Source {
    pub(crate) path: String,
    pub(crate) stamp: Stamp,
}

#[derive(Debug, Default, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) struct Times {
    pub(crate) accessed: Option<Timestamp>,
    pub(crate) modified: Option<Timestamp>,
}

/// Seconds and nanoseconds since 1970.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct Timestamp(pub(crate) i64, pub(crate) u32);

/// Device and inode.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Identity(pub(crate) u64, pub(crate) u64);

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Kind {
    File,
    Dir,
    Link,
    /// A device, pipe or socket.
    Special,
}

/// Enough of a real entry's metadata to notice any later change to it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Stamp {
    pub(crate) kind: Kind,
    pub(crate) identity: Identity,
    pub(crate) size: u64,
    pub(crate) modified: Timestamp,
    pub(crate) changed: Timestamp,
    /// The guest had found this name free, so someone else made the entry while it ran.
    pub(crate) appeared: bool,
}

impl Edit {
    pub(crate) fn before_kind(&self) -> Option<Kind> {
        self.before.map(|stamp| stamp.kind)
    }

    pub(crate) fn after_kind(&self) -> Option<Kind> {
        self.content().map(Content::kind)
    }

    /// What is to be at the path. `None` for a deletion.
    pub(crate) fn content(&self) -> Option<&Content> {
        self.after.as_ref().map(|entry| &entry.content)
    }
}

impl Content {
    pub(crate) fn kind(&self) -> Kind {
        match self {
            Self::Dir => Kind::Dir,
            Self::Link(_) => Kind::Link,
            Self::Staged(_) | Self::Unchanged => Kind::File,
        }
    }
}

impl Times {
    pub(crate) fn is_unset(&self) -> bool {
        *self == Self::default()
    }

    /// These, with `fallback` for each that is unset.
    pub(crate) fn or(self, fallback: Self) -> Self {
        Self { accessed: self.accessed.or(fallback.accessed), modified: self.modified.or(fallback.modified) }
    }

    pub(crate) fn of(metadata: &Metadata) -> Self {
        Self {
            accessed: Some(Timestamp(metadata.atime(), metadata.atime_nsec() as u32)),
            modified: Some(Stamp::of(metadata).modified),
        }
    }
}

impl Timestamp {
    pub(crate) fn now() -> Self {
        SystemTime::now().into()
    }
}

impl From<SystemTime> for Timestamp {
    fn from(time: SystemTime) -> Self {
        let since = time.duration_since(UNIX_EPOCH).unwrap_or_default();
        Self(since.as_secs() as i64, since.subsec_nanos())
    }
}

impl Kind {
    pub(crate) fn of(file_type: cap_std::fs::FileType) -> Self {
        if file_type.is_file() {
            Self::File
        } else if file_type.is_dir() {
            Self::Dir
        } else if file_type.is_symlink() {
            Self::Link
        } else {
            Self::Special
        }
    }
}

impl Stamp {
    /// For an entry that is not on the disk.
    pub(crate) fn of_kind(kind: Kind) -> Self {
        Self {
            kind,
            identity: Identity(0, 0),
            size: 0,
            modified: Timestamp(0, 0),
            changed: Timestamp(0, 0),
            appeared: false,
        }
    }

    pub(crate) fn of(metadata: &Metadata) -> Self {
        Self {
            kind: Kind::of(metadata.file_type()),
            identity: Identity(metadata.dev(), metadata.ino()),
            size: metadata.len(),
            modified: Timestamp(metadata.mtime(), metadata.mtime_nsec() as u32),
            changed: Timestamp(metadata.ctime(), metadata.ctime_nsec() as u32),
            appeared: false,
        }
    }
}

/// Whether a real path is short and shallow enough to create.
pub(crate) fn fits(path: &str) -> bool {
    path.len() <= MAX_PATH_BYTES && path.matches('/').count() <= MAX_DEPTH
}

/// Absolute, with no step that is empty, `.` or `..`.
pub(crate) fn is_plain(path: &str) -> bool {
    let is_name =
        |name: &str| !matches!(name, "" | "." | "..") && name.len() <= MAX_NAME_BYTES && !name.contains('\0');
    path.strip_prefix('/').is_some_and(|rest| rest.split('/').all(is_name))
}

/// Plain, and not so long that matching patterns against it would take long. It allows more than [`fits`], for trees that exist.
pub(crate) fn could_be_real(path: &str) -> bool {
    path.len() <= 4 * MAX_PATH_BYTES && path.matches('/').count() <= 4 * MAX_DEPTH && is_plain(path)
}
