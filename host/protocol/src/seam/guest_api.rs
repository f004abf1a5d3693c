//! The values of `wasmhost:guest`, as they cross the seam. The guest chose whatever goes out.

use super::list::List;
use bytes::Bytes;
use serde::{Deserialize, Serialize};
use std::borrow::Cow;

/// A message from the guest, for the log.
#[derive(Serialize, Deserialize)]
pub struct Note {
    pub level: Cow<'static, str>,
    pub message: String,
    /// Meant to be JSON, but not yet checked.
    pub data: Option<String>,
}

/// As much of a denial as the guest may know.
#[derive(Clone, Serialize, Deserialize)]
pub struct Refusal {
    pub target: String,
    pub reason: String,
    /// Counts from 1, so that a guest can tell a new denial from one that it has seen.
    pub serial: u64,
}

#[derive(Serialize, Deserialize)]
pub enum ToolAnswer {
    Json(String),
    /// The tool is a component's function, which the inside is to call itself.
    Served(ServedCall),
}

#[derive(Clone, Serialize, Deserialize)]
pub struct ServedCall {
    /// The component's name among the commands.
    pub command: String,
    pub function: String,
    pub input: String,
}

#[derive(Clone, Serialize, Deserialize)]
pub enum ToolFailure {
    /// The call was refused, and the function did not run.
    Denied(String),
    /// The input was wrong, or the function failed.
    Failed(String),
}

/// A sub-task as the guest asks for it. Nothing here has been checked.
#[derive(Serialize, Deserialize)]
pub struct TaskRequest {
    pub program: TaskProgram,
    /// TOML or JSON, in the guest's own terms.
    pub policy: String,
    pub args: List<String>,
    pub stdin: Bytes,
    /// A function to call in place of the command: its name, and the input as JSON.
    pub call: Option<(String, String)>,
}

/// What a sub-task runs: its parent's own program, or bytes with a name that says what they are, as
/// a file's would.
#[derive(Serialize, Deserialize)]
pub enum TaskProgram {
    Same,
    Bytes { name: String, bytes: Bytes },
}

/// Why a sub-task did not start.
#[derive(Serialize, Deserialize)]
pub enum TaskFailure {
    /// It asked for more than its parent has.
    Denied(String),
    /// The policy, the program or the input is wrong.
    Invalid(String),
}

#[derive(Default, Serialize, Deserialize)]
pub struct TaskOutcome {
    /// It exited with 0, and its file changes met no conflict.
    pub succeeded: bool,
    /// Its report as JSON, without the host's paths or any attempt at a hidden file.
    pub report: String,
    pub stdout: Bytes,
    pub stderr: Bytes,
}
