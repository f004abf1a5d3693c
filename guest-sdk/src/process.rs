//! Processes: other programs in this session, with its files, its limits and no more authority.
//!
//! ```no_run
//! # fn main() -> wasmhost_guest::Result<()> {
//! use wasmhost_guest::process::Command;
//!
//! let tests = Command::new("python").args(["-m", "unittest"]).current_dir("/work").output()?;
//! if !tests.status.success() {
//!     eprintln!("{}", String::from_utf8_lossy(&tests.stderr));
//! }
//! # Ok(()) }
//! ```
//!
//! It follows `std::process`, which does not work in WebAssembly.

pub use crate::sys::process::{Reader, Writer, pipe};
use crate::{Result, sys};
use std::collections::BTreeMap;

/// A process that has not started. It gets this program's variables, directory and streams, unless
/// told otherwise.
#[derive(Debug)]
#[non_exhaustive]
#[must_use = "a command does nothing until it is run"]
pub struct Command {
    /// Its name, and then its arguments.
    pub args: Vec<String>,
    /// All of its variables.
    pub env: BTreeMap<String, String>,
    /// Where it starts, if not where this program is.
    pub directory: Option<String>,
    /// Where its input comes from.
    pub stdin: Stdio<Reader>,
    /// Where its output goes.
    pub stdout: Stdio<Writer>,
    /// Where its stderr goes.
    pub stderr: Stdio<Writer>,
}

/// What one of a process's streams is joined to. An end of a [`pipe`] converts into it.
#[derive(Debug)]
#[non_exhaustive]
pub enum Stdio<End> {
    /// This program's own stream.
    Inherit,
    /// Nothing: no input, and output that is dropped.
    Null,
    /// An end of a pipe.
    Pipe(End),
}

/// A process that has started. Dropping it leaves it running, until the session ends.
pub struct Child(sys::process::Child);

/// How a process ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Status {
    /// With this code.
    Exited(u8),
    /// By the signal of this number. It is 6 after a trap.
    Killed(u8),
}

/// A process's status, and all that it printed.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Output {
    /// How it ended.
    pub status: Status,
    /// What it printed.
    pub stdout: Vec<u8>,
    /// What it printed to stderr.
    pub stderr: Vec<u8>,
}

impl Command {
    /// `name` is an interpreter, one of the shell's tools, a `[[command]]`, or a script.
    pub fn new(name: impl Into<String>) -> Self {
        Self {
            args: vec![name.into()],
            env: std::env::vars().collect(),
            directory: None,
            stdin: Stdio::Inherit,
            stdout: Stdio::Inherit,
            stderr: Stdio::Inherit,
        }
    }

    /// Adds arguments.
    pub fn args(mut self, args: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.args.extend(args.into_iter().map(Into::into));
        self
    }

    /// Sets one of its variables.
    pub fn env(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.env.insert(name.into(), value.into());
        self
    }

    /// Sets its working directory.
    pub fn current_dir(self, directory: impl Into<String>) -> Self {
        Self {
            directory: Some(directory.into()),
            ..self
        }
    }

    /// Sets where its input comes from.
    pub fn stdin(self, from: impl Into<Stdio<Reader>>) -> Self {
        Self {
            stdin: from.into(),
            ..self
        }
    }

    /// Sets where its output goes.
    pub fn stdout(self, to: impl Into<Stdio<Writer>>) -> Self {
        Self {
            stdout: to.into(),
            ..self
        }
    }

    /// Sets where its stderr goes.
    pub fn stderr(self, to: impl Into<Stdio<Writer>>) -> Self {
        Self {
            stderr: to.into(),
            ..self
        }
    }

    /// Starts it and returns at once. The ends of pipes that it was given are now only its own.
    pub fn spawn(self) -> Result<Child> {
        sys::process::Child::spawn(self).map(Child)
    }

    /// Starts it, and waits for its end.
    pub fn status(self) -> Result<Status> {
        Ok(self.spawn()?.wait())
    }

    /// Starts it, and collects both of its outputs until it ends.
    pub fn output(self) -> Result<Output> {
        let ((stdout, to_stdout), (stderr, to_stderr)) = (pipe(), pipe());
        let child = self.stdout(to_stdout).stderr(to_stderr).spawn()?;
        let [stdout, stderr] = sys::process::read_both([stdout, stderr]);
        Ok(Output {
            status: child.wait(),
            stdout,
            stderr,
        })
    }
}

impl Child {
    /// Its number, as the log has it.
    pub fn id(&self) -> u32 {
        self.0.id()
    }

    /// Waits for its end. Read its pipes first, or it may be waiting for room in one.
    pub fn wait(&self) -> Status {
        self.0.wait()
    }

    /// Its status, if it has ended.
    pub fn try_wait(&self) -> Option<Status> {
        self.0.has_ended().then(|| self.wait())
    }

    /// Ends it at once, with every process that it has started.
    pub fn kill(&self) {
        self.0.kill(9);
    }
}

impl Status {
    /// Whether it exited with 0.
    pub fn success(self) -> bool {
        self == Self::Exited(0)
    }

    /// As a shell gives it: the exit code, or 128 more than the signal.
    pub fn code(self) -> i32 {
        match self {
            Self::Exited(code) => code.into(),
            Self::Killed(signal) => 128 + i32::from(signal),
        }
    }
}

impl From<Reader> for Stdio<Reader> {
    fn from(end: Reader) -> Self {
        Self::Pipe(end)
    }
}

impl From<Writer> for Stdio<Writer> {
    fn from(end: Writer) -> Self {
        Self::Pipe(end)
    }
}
