//! Directory entries as plain data: how a real one looked, and what the guest wants in its place.
//!
//! Held changes store these types, so their serialised form is a stored format.

use cap_std::fs::{Metadata, MetadataExt};
use serde::{Deserialize, Serialize};
use std::time::{SystemTime, UNIX_EPOCH};
use wasmhost_policy::EntryKind;

/// The bits of a mode that a guest deals in. It never sees or sets the set-id and sticky bits.
pub const PERMISSION_BITS: u32 = 0o777;

/// One path whose entry differs between the real directory and the guest's view.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Edit {
    /// Real and absolute.
    pub path: String,
    /// The real entry when the guest first touched it. `None` if there was none.
    pub before: Option<Stamp>,
    /// `None` for a deletion.
    pub after: Option<Entry>,
}

/// What the guest wants at a path.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    pub content: Content,
    /// The real entry that this began as, which supplies its permissions.
    pub source: Option<Source>,
    /// Times that the guest set on purpose.
    pub times: Times,
    /// The permissions that the guest asked for. In an entry that is lent to a sub-task, they are
    /// the permissions that the sub-task is to see.
    // Held changes that were stored without this key have to stay readable.
    #[serde(default)]
    pub mode: Option<u32>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Content {
    Dir,
    Link(String),
    /// The file of this name in the staging directory. Hard links share one.
    Staged(usize),
    /// The file at `source`, moved or linked.
    Unchanged,
}

/// A real entry that an `Entry` began as: its real path, and how it looked then.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Source {
    pub path: String,
    pub stamp: Stamp,
}

#[derive(Debug, Default, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Times {
    pub accessed: Option<Timestamp>,
    pub modified: Option<Timestamp>,
}

/// Seconds and nanoseconds since 1970.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Timestamp(pub i64, pub u32);

/// Device and inode.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Identity(pub u64, pub u64);

/// Enough of a real entry's metadata to notice any later change to it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stamp {
    pub kind: EntryKind,
    pub identity: Identity,
    pub size: u64,
    pub modified: Timestamp,
    /// The inode's change time. Unlike `modified`, a program cannot set it back.
    pub changed: Timestamp,
    /// The guest had found this name free, so someone else made the entry while it ran.
    pub appeared: bool,
}

impl Edit {
    pub fn before_kind(&self) -> Option<EntryKind> {
        self.before.map(|stamp| stamp.kind)
    }

    pub fn after_kind(&self) -> Option<EntryKind> {
        self.content().map(Content::kind)
    }

    /// What is to be at the path. `None` for a deletion.
    pub fn content(&self) -> Option<&Content> {
        self.after.as_ref().map(|entry| &entry.content)
    }
}

impl Content {
    pub fn kind(&self) -> EntryKind {
        match self {
            Self::Dir => EntryKind::Dir,
            Self::Link(_) => EntryKind::Link,
            Self::Staged(_) | Self::Unchanged => EntryKind::File,
        }
    }
}

impl Times {
    pub fn is_unset(&self) -> bool {
        *self == Self::default()
    }

    /// These times, with that of `fallback` for each that is unset.
    pub fn or(self, fallback: Self) -> Self {
        Self {
            accessed: self.accessed.or(fallback.accessed),
            modified: self.modified.or(fallback.modified),
        }
    }

    pub fn of(metadata: &Metadata) -> Self {
        Self {
            accessed: Some(Timestamp(metadata.atime(), metadata.atime_nsec() as u32)),
            modified: Some(Stamp::of(metadata).modified),
        }
    }
}

impl Timestamp {
    pub fn now() -> Self {
        SystemTime::now().into()
    }
}

/// A time before 1970 becomes the start of 1970.
impl From<SystemTime> for Timestamp {
    fn from(time: SystemTime) -> Self {
        let since = time.duration_since(UNIX_EPOCH).unwrap_or_default();
        Self(since.as_secs() as i64, since.subsec_nanos())
    }
}

pub fn kind_of(file_type: cap_std::fs::FileType) -> EntryKind {
    if file_type.is_file() {
        EntryKind::File
    } else if file_type.is_dir() {
        EntryKind::Dir
    } else if file_type.is_symlink() {
        EntryKind::Link
    } else {
        EntryKind::Special
    }
}

impl Stamp {
    /// A stamp for an entry that is not on the disk. Only its kind means anything.
    pub fn of_kind(kind: EntryKind) -> Self {
        Self {
            kind,
            identity: Identity(0, 0),
            size: 0,
            modified: Timestamp(0, 0),
            changed: Timestamp(0, 0),
            appeared: false,
        }
    }

    pub fn of(metadata: &Metadata) -> Self {
        Self {
            kind: kind_of(metadata.file_type()),
            identity: Identity(metadata.dev(), metadata.ino()),
            size: metadata.len(),
            modified: Timestamp(metadata.mtime(), metadata.mtime_nsec() as u32),
            changed: Timestamp(metadata.ctime(), metadata.ctime_nsec() as u32),
            appeared: false,
        }
    }
}
