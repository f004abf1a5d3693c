//! Errors in the words of `strerror`, with the policy's reason if it refused.

use crate::bindings::grants;
use std::{
    io::{Error, ErrorKind},
    sync::atomic::{AtomicU64, Ordering},
};
pub use wasip2::filesystem::types::ErrorCode as Code;

pub fn plain(code: Code) -> Error {
    let (kind, text) = words(code);
    Error::new(kind, text)
}

/// For a call to the host that has just failed.
pub fn explained(code: Code) -> Error {
    explained_at(code, "")
}

/// As [`explained`]. A path that no grant holds is refused as if it were absent, as a hidden one is.
pub fn explained_at(code: Code, path: &str) -> Error {
    static EXPLAINED: AtomicU64 = AtomicU64::new(0);
    let name = path
        .trim_end_matches('/')
        .rsplit('/')
        .next()
        .unwrap_or_default();
    let may_be_ungranted = code == Code::NoEntry && !name.is_empty();
    if (may_be_ungranted || matches!(code, Code::Access | Code::NotPermitted | Code::ReadOnly))
        && let Some(denial) = grants::last_denial()
        // The latest may be another process's.
        && (!may_be_ungranted || denial.target.contains(name))
        && EXPLAINED.swap(denial.serial, Ordering::Relaxed) != denial.serial
    {
        let text = format!("denied by the sandbox's policy: {}", denial.reason);
        return Error::new(
            ErrorKind::PermissionDenied,
            format!("{} ({text})", words(code).1),
        );
    }
    plain(code)
}

fn words(code: Code) -> (ErrorKind, &'static str) {
    use ErrorKind::*;
    match code {
        Code::Access => (PermissionDenied, "Permission denied"),
        Code::NotPermitted => (PermissionDenied, "Operation not permitted"),
        Code::ReadOnly => (ReadOnlyFilesystem, "Read-only file system"),
        Code::NoEntry => (NotFound, "No such file or directory"),
        Code::Exist => (AlreadyExists, "File exists"),
        Code::IsDirectory => (IsADirectory, "Is a directory"),
        Code::NotDirectory => (NotADirectory, "Not a directory"),
        Code::NotEmpty => (DirectoryNotEmpty, "Directory not empty"),
        Code::CrossDevice => (CrossesDevices, "Invalid cross-device link"),
        Code::Invalid => (InvalidInput, "Invalid argument"),
        Code::Pipe => (BrokenPipe, "Broken pipe"),
        Code::Unsupported => (Unsupported, "Operation not supported"),
        Code::InsufficientSpace => (StorageFull, "No space left on device"),
        Code::Quota => (QuotaExceeded, "Disk quota exceeded"),
        Code::FileTooLarge => (FileTooLarge, "File too large"),
        Code::BadDescriptor => (Other, "Bad file descriptor"),
        Code::Busy => (Other, "Device or resource busy"),
        Code::Loop => (Other, "Too many levels of symbolic links"),
        Code::NameTooLong => (Other, "File name too long"),
        Code::TooManyLinks => (Other, "Too many links"),
        Code::IllegalByteSequence => (Other, "Invalid or incomplete multibyte or wide character"),
        _ => (Other, "Input/output error"),
    }
}
