//! The parts of a report that the log has too. These names are the JSON of both.

use serde::{Deserialize, Serialize};

/// How a session ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
#[warn(missing_docs)]
pub enum Outcome {
    /// The guest exited, with any code.
    Exited,
    /// The guest crashed.
    Trapped,
    /// A limit stopped it.
    Limit,
    /// The caller stopped it.
    Cancelled,
    /// It was not allowed to start.
    Refused,
    /// wasmhost could not keep a promise, such as writing the log; or a tool refused a call's name
    /// or input.
    Failed,
}

/// What a session used. Fuel, output and HTTP include its sub-tasks'.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[non_exhaustive]
#[warn(missing_docs)]
pub struct Usage {
    /// About one for each WebAssembly instruction.
    pub fuel: u64,
    /// The most that its memories and tables held.
    pub memory_bytes: u64,
    /// From its start to its report, without compiling.
    pub wall_ms: f64,
    /// The number of `call` records in its log.
    pub host_calls: u64,
    /// Written to stdout and stderr, a call's result, and what was displayed.
    pub output_bytes: u64,
    /// Requests that the policy allowed.
    pub http_requests: u64,
    /// Headers and bodies, sent and received.
    pub http_bytes: u64,
}

/// One path that a session changed.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[non_exhaustive]
#[warn(missing_docs)]
pub struct Change {
    /// As the guest saw it.
    pub path: String,
    /// What happened to it.
    pub kind: ChangeKind,
    /// What it is now, or was if it is deleted. The JSON leaves this out for a file.
    #[serde(rename = "type", default, skip_serializing_if = "EntryType::is_file")]
    pub entry_type: EntryType,
    /// Where an added path was moved from. That path is listed too, as deleted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub renamed_from: Option<String>,
}

/// What happened to a path.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
#[warn(missing_docs)]
pub enum ChangeKind {
    /// It did not exist before.
    Added,
    /// Its content, type or times differ.
    Modified,
    /// It no longer exists.
    Deleted,
}

/// What a changed path is.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
#[warn(missing_docs)]
pub enum EntryType {
    /// A regular file.
    #[default]
    File,
    /// A directory. One that only comes or goes with the paths in it is not listed.
    Directory,
    /// A symbolic link.
    Link,
}

/// What became of a session's changes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
#[warn(missing_docs)]
pub enum Commit {
    /// All are in the real directories.
    Applied,
    /// None is applied yet. They wait to be applied or discarded.
    Held,
    /// None is applied, and only their diff is kept.
    Discarded,
    /// None is applied, because a target changed meanwhile. They are held.
    Conflict,
}

#[warn(missing_docs)]
impl EntryType {
    fn is_file(&self) -> bool {
        *self == Self::File
    }
}

/// Each displays as its word in the JSON.
macro_rules! display_as_json_word {
    ($($type:ty),*) => {$(
        impl std::fmt::Display for $type {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                self.serialize(f)
            }
        }
    )*};
}

display_as_json_word!(Outcome, ChangeKind, EntryType, Commit);
pub(crate) use display_as_json_word;

#[warn(missing_docs)]
impl Change {
    #[doc(hidden)]
    pub fn new(
        path: String,
        kind: ChangeKind,
        entry_type: EntryType,
        renamed_from: Option<String>,
    ) -> Self {
        Self {
            path,
            kind,
            entry_type,
            renamed_from,
        }
    }
}
