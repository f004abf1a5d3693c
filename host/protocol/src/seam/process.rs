//! A session's processes and steps, as they cross the seam.

use super::{files::FileRequest, list::List, setup::Script};
use serde::{Deserialize, Serialize};

/// The number of a session's own program. Its records carry none.
pub const FIRST_PROCESS: u32 = 1;

/// The command that runs a script with no `#!` line.
pub const SHELL: &str = "bash";

/// How to start a command, whose code the outside has made ready.
#[derive(Clone, Serialize, Deserialize)]
pub struct Launch {
    /// The digest of the program, by which its code is fetched. Many commands can share one.
    pub program: String,
    pub is_preview1: bool,
    /// `None` unless the program is one of wasmhost's interpreters.
    pub script: Option<Script>,
}

/// What happens to a process other than the first.
#[derive(Serialize, Deserialize)]
pub enum ProcessEvent {
    Started {
        /// 0 for an interpreter that takes the session's steps.
        parent: u32,
        /// The name of what runs. For a script, that is its interpreter.
        command: String,
        args: List<String>,
        directory: String,
    },
    Ended {
        status: Status,
        /// Why it crashed, if it did.
        crash: Option<String>,
    },
    /// The session's own program has ended, and this one is about to be killed for that.
    LeftRunning,
    /// The session has ended well, but a process was killed while it was writing this file.
    HalfWritten { name: String },
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Status {
    Exited(u8),
    /// By the signal of this number.
    Killed(u8),
}

/// What the caller of a session of steps wants next.
#[derive(Serialize, Deserialize)]
pub enum Work {
    Step(NextStep),
    Files(FileRequest),
}

/// One step to run.
#[derive(Clone, Serialize, Deserialize)]
pub struct NextStep {
    pub source: String,
    /// The name of its interpreter among the commands.
    pub command: String,
    /// As [`Script::dialect`].
    pub dialect: String,
}

/// How a step went, mostly in the guest's words. A text is empty if the step has no such thing.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct StepResult {
    /// The value of the last expression, as the language prints it.
    pub shown: String,
    /// The same value as JSON, if JSON holds it exactly.
    pub json: String,
    pub error: String,
    /// Only a shell's step has one.
    pub exit_code: Option<u8>,
    pub is_interrupted: bool,
}
