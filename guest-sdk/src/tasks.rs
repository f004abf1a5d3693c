//! Sub-tasks: programs that run with part of this session's authority, and out of its budgets.
//!
//! ```no_run
//! # fn main() -> wasmhost_guest::Result<()> {
//! use wasmhost_guest::{json, tasks::Task};
//!
//! let only_tests = json!({ "dir": [{ "path": "/work/tests", "access": "write" }] });
//! let report = Task::file("/tools/test-writer.wasm", only_tests).args(["--all"]).run()?;
//! # Ok(()) }
//! ```

use crate::{Denial, Error, Result, Value, sys};
use serde::Deserialize;
use std::fmt::Display;

/// A sub-task that has not started. Its policy is TOML text or a JSON value, in this guest's own
/// terms.
#[derive(Debug, Clone)]
#[non_exhaustive]
#[must_use = "a task does nothing until it is run or started"]
pub struct Task {
    /// What it runs.
    pub program: Program,
    /// What it may do.
    pub policy: String,
    /// Its arguments, after its name.
    pub args: Vec<String>,
    /// Its stdin.
    pub stdin: Vec<u8>,
    /// The tool or function to call in place of its `main`, and the input.
    pub call: Option<(String, Value)>,
}

/// What a sub-task runs.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Program {
    /// This program, in a fresh instance.
    Same,
    /// A file that this guest can read.
    File(String),
    /// A file's name, and its bytes.
    Inline(String, Vec<u8>),
}

/// A running sub-task. Dropping it cancels the sub-task.
#[must_use = "dropping a sub-task cancels it"]
pub struct Running(sys::Running);

/// How a sub-task went. The fields are those of wasmhost's own report.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Report {
    /// It exited with 0, and its file changes met no conflict.
    pub succeeded: bool,
    /// Its id, which names its audit log.
    pub session: String,
    /// `exited`, `trapped`, `limit`, `cancelled`, `refused` or `failed`.
    pub outcome: String,
    /// Its exit code, if it exited.
    pub exit_code: Option<i32>,
    /// The limit that ended it, if one did.
    pub limit: Option<String>,
    /// What went wrong.
    pub message: Option<String>,
    /// What its policy refused.
    pub denials: Vec<Denial>,
    /// The paths that it changed, as it saw them.
    pub changes: Vec<Change>,
    /// `applied` if its changes are now among this session's own, else `discarded` or `conflict`.
    pub commit: Option<String>,
    /// What its call returned.
    pub result: Value,
    /// What it printed.
    pub stdout: Vec<u8>,
    /// What it printed to stderr.
    pub stderr: Vec<u8>,
}

/// One path that a sub-task changed.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
#[non_exhaustive]
pub struct Change {
    /// As the sub-task saw it.
    pub path: String,
    /// `added`, `modified` or `deleted`.
    pub kind: String,
}

impl Task {
    /// This program again, most often to [`call`](Self::call) another of its tools.
    pub fn same(policy: impl Display) -> Self {
        Self::new(Program::Same, policy)
    }

    /// The program at `path`.
    pub fn file(path: impl Into<String>, policy: impl Display) -> Self {
        Self::new(Program::File(path.into()), policy)
    }

    /// A program in memory. `name` says what it is, as a file's would.
    pub fn inline(
        name: impl Into<String>,
        contents: impl Into<Vec<u8>>,
        policy: impl Display,
    ) -> Self {
        Self::new(Program::Inline(name.into(), contents.into()), policy)
    }

    /// Adds arguments.
    pub fn args(mut self, args: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.args.extend(args.into_iter().map(Into::into));
        self
    }

    /// Gives it these bytes as its stdin.
    pub fn stdin(self, bytes: impl Into<Vec<u8>>) -> Self {
        Self {
            stdin: bytes.into(),
            ..self
        }
    }

    /// Calls the tool or exported function `name`, in place of the program's `main`.
    pub fn call(self, name: impl Into<String>, input: Value) -> Self {
        Self {
            call: Some((name.into(), input)),
            ..self
        }
    }

    /// Starts it and returns at once. Asking for more than this session has is [`Error::Denied`].
    pub fn start(self) -> Result<Running> {
        sys::Running::start(self).map(Running)
    }

    /// Starts it, and waits for its end.
    pub fn run(self) -> Result<Report> {
        self.start()?.wait()
    }

    fn new(program: Program, policy: impl Display) -> Self {
        Self {
            program,
            policy: policy.to_string(),
            args: Vec::new(),
            stdin: Vec::new(),
            call: None,
        }
    }
}

impl Running {
    /// Waits for its end. There is a report however it ended.
    pub fn wait(self) -> Result<Report> {
        self.0.wait()
    }
}

impl Report {
    /// This report if it [`succeeded`](Self::succeeded), else an error that says why not.
    pub fn success(self) -> Result<Self> {
        if self.succeeded {
            return Ok(self);
        }
        let exit = || {
            format!(
                "exit code {}: {}",
                self.exit_code.unwrap_or(1),
                String::from_utf8_lossy(&self.stderr).trim_end()
            )
        };
        Err(Error::Failed(format!(
            "the sub-task failed: {}",
            self.message.clone().unwrap_or_else(exit)
        )))
    }
}
