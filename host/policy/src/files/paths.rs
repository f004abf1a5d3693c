//! Real paths as text, and the kinds of entry that they name.

use serde::{Deserialize, Serialize};

/// Linux's `NAME_MAX`.
pub const MAX_NAME_BYTES: usize = 255;

/// Linux's `PATH_MAX`, less the final NUL.
pub const MAX_PATH_BYTES: usize = 4095;

/// The most names in a real path, so that no guest leaves a tree too deep for the user's tools.
pub(crate) const MAX_DEPTH: usize = 256;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum EntryKind {
    File,
    Dir,
    Link,
    /// A device, pipe or socket.
    Special,
}

/// Whether a real path is short and shallow enough to create.
pub fn fits(path: &str) -> bool {
    path.len() <= MAX_PATH_BYTES && path.matches('/').count() <= MAX_DEPTH
}

/// Absolute, with no step that is empty, `.` or `..`.
pub(crate) fn is_plain(path: &str) -> bool {
    let is_name = |name: &str| {
        !matches!(name, "" | "." | "..") && name.len() <= MAX_NAME_BYTES && !name.contains('\0')
    };
    path.strip_prefix('/')
        .is_some_and(|rest| rest.split('/').all(is_name))
}

/// Whether `path` is absolute, has no empty, `.` or `..` step, and is not so long that matching
/// patterns against it would be slow. It allows more than [`fits`], for trees that already exist.
pub fn could_be_real(path: &str) -> bool {
    path.len() <= 4 * MAX_PATH_BYTES && path.matches('/').count() <= 4 * MAX_DEPTH && is_plain(path)
}

/// Starts the names that a commit in progress uses beside its targets. No guest sees or makes one.
pub const TEMP_PREFIX: &str = ".wasmhost-tmp-";

/// Stands for the real path above a script's private directories, which have none.
pub const SCRATCH_ROOT: &str = "scratch:";

/// Whether `path` is in a script's private directories, which are never committed.
pub fn is_scratch(path: &str) -> bool {
    is_within(path, SCRATCH_ROOT)
}

/// `path` without `dir`: empty for `dir` itself, `None` outside it.
pub fn relative<'a>(path: &'a str, dir: &str) -> Option<&'a str> {
    match path.strip_prefix(dir)? {
        rest if rest.is_empty() || dir == "/" => Some(rest),
        rest => rest.strip_prefix('/'),
    }
}

/// Whether `path` is `dir` or lies below it.
pub fn is_within(path: &str, dir: &str) -> bool {
    relative(path, dir).is_some()
}

/// Joins as text only. Unlike with `Path::join`, an absolute `name` does not replace `dir`.
pub fn join(dir: &str, name: &str) -> String {
    [dir.strip_suffix('/').unwrap_or(dir), "/", name].concat()
}

/// The directory and last name of an absolute path.
pub fn split(path: &str) -> (&str, &str) {
    match path.rsplit_once('/') {
        Some(("", name)) => ("/", name),
        Some(parts) => parts,
        None => ("/", path),
    }
}
