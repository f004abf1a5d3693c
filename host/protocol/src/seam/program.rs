//! A compiled program, as both sides know it.

use crate::call;
use serde::{Deserialize, Serialize};

/// The largest program that is read, whether from a file or from a guest that starts a sub-task.
pub const MAX_PROGRAM_BYTES: u64 = 256 << 20;

/// A program's native code, as the cache keeps it.
pub struct Built {
    pub code: bytes::Bytes,
    pub surface: Surface,
}

/// What can be done with a program. The outside can tell from this, and never has to load the code.
#[derive(Clone, Serialize, Deserialize)]
pub struct Surface {
    /// It has a `main` to run.
    pub is_command: bool,
    /// It was a core module for WASI preview 1, and has been adapted into a component.
    pub is_preview1: bool,
    /// It is an interpreter that fetches its script through an import. Any other needs a file.
    pub asks_for_script: bool,
    /// It imports `wasmhost:guest/processes`. No program that an earlier release has cached does.
    #[serde(default)]
    pub starts_processes: bool,
    /// It exports the `tool` interface of `wasmhost:guest`.
    pub has_tools: bool,
    pub exports: Vec<call::Export>,
}
