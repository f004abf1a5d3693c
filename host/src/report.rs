//! What a session returns. These names are the JSON that `--report` writes.

use crate::{Confinement, Denial, Limit};
use serde::{Deserialize, Serialize};
use std::{fmt, path::PathBuf};

/// How a session went.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
#[must_use = "a session can fail without `run` returning an error: look at `outcome`, or at `succeeded()`"]
pub struct Report {
    /// The session's id.
    pub session: String,
    /// How it ended.
    pub outcome: Outcome,
    /// The guest's exit code, if it exited.
    pub exit_code: Option<i32>,
    /// The limit that ended it, if one did.
    pub limit: Option<Limit>,
    /// What went wrong, for a person. A trap's holds names that the guest chose, and a tool's is its own.
    pub message: Option<String>,
    /// What it used.
    pub usage: Usage,
    /// What the policy refused: the first 100 distinct things, each with its count.
    pub denials: Vec<Denial>,
    /// The paths that it changed, whether or not they were applied.
    pub changes: Vec<Change>,
    /// What became of the changes. `None` if there were none.
    pub commit: Option<Commit>,
    /// The flow labels that the session held at its end.
    pub labels: Vec<String>,
    /// The protections around the guest, beside the WebAssembly sandbox.
    #[serde(default)]
    pub isolation: Confinement,
    /// What the operator may want to mend, such as a certificate that was not trusted.
    pub warnings: Vec<String>,
    /// The session's audit log.
    pub audit: PathBuf,
    /// What the function of [`Task::call`](crate::Task::call) returned, if it did. It is no part of the JSON.
    #[serde(skip)]
    pub result: Option<serde_json::Value>,
    /// The guest's stdout, unless the task sent it elsewhere. It is no part of the JSON.
    #[serde(skip)]
    pub stdout: Vec<u8>,
    /// The guest's stderr, unless the task sent it elsewhere. It is no part of the JSON.
    #[serde(skip)]
    pub stderr: Vec<u8>,
    /// It failed because a tool refused the call's name or input.
    #[serde(skip)]
    pub(crate) is_bad_call: bool,
}

/// How a session ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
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
    /// wasmhost could not keep a promise, such as writing the log; or a tool refused a call's name or input.
    Failed,
}

/// What a session used. Fuel, output and HTTP include its sub-tasks'.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Usage {
    /// About one for each WebAssembly instruction.
    pub fuel: u64,
    /// The most that its memories and tables held.
    pub memory_bytes: u64,
    /// From its start to its report, without compiling.
    pub wall_ms: f64,
    /// The number of `call` records in its log.
    pub host_calls: u64,
    /// Written to stdout and stderr, and a call's result.
    pub output_bytes: u64,
    /// Requests that the policy allowed.
    pub http_requests: u64,
    /// Headers and bodies, sent and received.
    pub http_bytes: u64,
}

/// One path that a session changed.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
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
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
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
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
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
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Commit {
    /// All are in the real directories.
    Applied,
    /// None is applied yet. See [`Host::changes`](crate::Host::changes).
    Held,
    /// None is applied, and only their diff is kept.
    Discarded,
    /// None is applied, because a target changed meanwhile. They are held.
    Conflict,
}

impl Report {
    /// Whether the guest exited with 0, and nothing kept its changes from going where the policy says.
    pub fn succeeded(&self) -> bool {
        self.outcome == Outcome::Exited && self.exit_code == Some(0) && self.commit != Some(Commit::Conflict)
    }
}

impl EntryType {
    fn is_file(&self) -> bool {
        *self == Self::File
    }
}

/// Each displays as its word in the JSON.
macro_rules! display_as_json_word {
    ($($type:ty),*) => {$(
        impl fmt::Display for $type {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.serialize(f)
            }
        }
    )*};
}

display_as_json_word!(Outcome, ChangeKind, EntryType, Commit);
