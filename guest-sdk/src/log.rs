//! Notes for the session's audit log. In a native build they go to stderr.

use crate::{Value, sys};

/// How much a note matters.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    /// For whoever works on the tool.
    Debug,
    /// What the tool is doing.
    Info,
    /// Something odd, which it worked around.
    Warn,
    /// Something that failed.
    Error,
}

/// Logs `message`, with `data` as JSON that `jq` can search. Pass `Value::Null` for none.
pub fn note(level: Level, message: &str, data: Value) {
    sys::note(
        level,
        message,
        Some(data)
            .filter(|data| !data.is_null())
            .map(|data| data.to_string()),
    );
}
