//! Reading the git data that a guest has made, which may be hostile. git itself is never run.

#[cfg(feature = "fuzzing")]
pub(crate) mod fuzzing;
mod objects;
mod outline;
mod patience;

pub(crate) use objects::{HASH, Objects};
pub(crate) use outline::{Commit, Outline, differing_paths};
pub(crate) use patience::Patience;

use std::io;

/// What is wrong with the data, in the library's words.
pub(crate) fn malformed(cause: impl ToString) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, cause.to_string())
}
