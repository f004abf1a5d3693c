//! What the caller of a session of steps can ask of its files, between two steps.

use super::list::List;
use crate::report::EntryType;
use bytes::Bytes;
use serde::{Deserialize, Serialize};

/// The most that one request reads or writes.
pub const FILE_PIECE_BYTES: usize = 4 << 20;

/// The inside carries it out as it would the guest's own call.
#[derive(Clone, Serialize, Deserialize)]
pub struct FileRequest {
    /// As the guest would name it.
    pub path: String,
    pub action: FileAction,
}

#[derive(Clone, Serialize, Deserialize)]
pub enum FileAction {
    Read {
        offset: u64,
    },
    /// At offset 0 it starts the file anew, and makes the directories on the way.
    Write {
        offset: u64,
        bytes: Bytes,
    },
    /// The entries from this one on.
    List {
        first: usize,
    },
}

/// Either part is empty if the action has no such thing, or has come to the end.
#[derive(Default, Serialize, Deserialize)]
pub struct FileAnswer {
    pub bytes: Bytes,
    pub entries: List<(String, EntryType)>,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub enum FileFailure {
    NotFound,
    NotAllowed,
    IsDirectory,
    NotDirectory,
    BadPath,
    Other,
}

impl From<FileFailure> for std::io::ErrorKind {
    fn from(failure: FileFailure) -> Self {
        match failure {
            FileFailure::NotFound => Self::NotFound,
            FileFailure::NotAllowed => Self::PermissionDenied,
            FileFailure::IsDirectory => Self::IsADirectory,
            FileFailure::NotDirectory => Self::NotADirectory,
            FileFailure::BadPath => Self::InvalidFilename,
            FileFailure::Other => Self::Other,
        }
    }
}
