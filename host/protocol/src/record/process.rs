//! The two records of a process.

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Process {
    /// The process that started it. Null for an interpreter that takes the session's steps.
    pub parent: Option<u32>,
    /// Its command line. A long argument is cut, as is a long list, and then ends in `…`.
    pub args: Vec<String>,
    /// Its working directory, as the guest sees it.
    pub directory: String,
    /// The name of what runs. For a script, that is its interpreter.
    pub command: String,
    /// The digest of a `[[command]]`'s file, or else of the interpreter.
    pub sha256: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct ProcessEnd {
    /// Null if it was killed.
    pub exit_code: Option<u8>,
    /// The number of the signal that killed it: 6 after a trap, 9 at the session's end.
    pub signal: Option<u8>,
    /// Why it crashed.
    pub message: Option<String>,
}
