//! The values of `wasmhost:guest`, as they cross the seam. The guest chose whatever goes out.

use serde::{Deserialize, Serialize};
use std::borrow::Cow;

#[derive(Serialize, Deserialize)]
pub(crate) struct Note {
    pub(crate) level: Cow<'static, str>,
    pub(crate) message: String,
    pub(crate) data: Option<String>,
}

/// As much of a denial as the guest may know.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Refusal {
    pub(crate) target: String,
    pub(crate) reason: String,
    pub(crate) serial: u64,
}

/// A tool, of the guest or of the embedder. The schemas are JSON.
#[derive(Serialize, Deserialize)]
pub(crate) struct Definition {
    pub(crate) name: String,
    pub(crate) description: String,
    pub(crate) input_schema: String,
    pub(crate) output_schema: Option<String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum ToolFailure {
    Denied(String),
    Failed(String),
}

pub(crate) struct TaskRequest {
    pub(crate) program: TaskProgram,
    pub(crate) policy: String,
    pub(crate) args: Vec<String>,
    pub(crate) stdin: Vec<u8>,
    /// A name, and the input as JSON.
    pub(crate) call: Option<(String, String)>,
}

pub(crate) enum TaskProgram {
    Same,
    Bytes { name: String, bytes: Vec<u8> },
}

#[derive(Serialize, Deserialize)]
pub(crate) enum TaskFailure {
    Denied(String),
    Invalid(String),
}

#[derive(Default)]
pub(crate) struct TaskOutcome {
    pub(crate) succeeded: bool,
    /// JSON.
    pub(crate) report: String,
    pub(crate) stdout: Vec<u8>,
    pub(crate) stderr: Vec<u8>,
}
