//! File descriptors for bashkit. This directory is compiled as a module of bashkit's interpreter, not of this
//! crate, so that it can reach the interpreter's state.
//!
//! bashkit collects what a command prints, and applies the redirections afterwards. A command then runs even if its
//! target cannot be opened, nothing streams, and two commands can read the same input. Here, redirections open
//! [`Stream`]s first, and a command's output is delivered to them as soon as it ends, so that bashkit has none left
//! to route.
//!
//! `patches/01-graft.patch` renames some of the interpreter's methods to `stock_…`, and these files define methods
//! of the old names.

mod commands;
mod programs;
mod redirections;
mod running;
mod shell;
mod subshells;
mod text;

pub use programs::{Call, Launch, Outcome};
pub use running::{Running, quoted, running};
pub use shell::{Ending, Shell};
pub use text::{to_bytes, to_text};

use async_trait::async_trait;
use std::{
    any::Any,
    collections::BTreeMap,
    future::Future,
    io,
    path::Path,
    pin::Pin,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicU8, Ordering},
    },
    time::Duration,
};

/// An open file, pipe or device. Dropping a future of it loses no bytes.
#[async_trait]
pub trait Stream: Any + Send + Sync {
    /// Some bytes, or none at the end.
    async fn read(&self) -> io::Result<Vec<u8>>;

    /// Puts back the end of what was read, for the next command.
    fn unread(&self, bytes: Vec<u8>);

    async fn write(&self, bytes: &[u8]) -> io::Result<()>;
}

pub type Fd = Arc<dyn Stream>;
pub type Descriptors = Arc<BTreeMap<i32, Fd>>;
pub type Pending<'a, T> = Pin<Box<dyn Future<Output = T> + Send + 'a>>;

#[derive(Clone, Copy, PartialEq)]
pub enum Opening {
    Read,
    Truncate,
    /// As `Truncate`, and fails if a regular file is there.
    Fresh,
    Append,
    ReadWrite,
}

/// What the shell needs of the world around it.
#[async_trait]
pub trait System: Send + Sync {
    /// `path` is absolute.
    fn open(&self, path: &str, opening: Opening) -> io::Result<Fd>;

    /// The end that reads, and the end that writes.
    fn pipe(&self) -> (Fd, Fd);

    /// Gives `bytes`, and then all that has been written to it. It never waits.
    fn buffer(&self, bytes: Vec<u8>) -> Fd;

    fn detach(&self, task: Pending<'static, ()>);

    async fn sleep(&self, duration: Duration);

    /// Lets the others run.
    async fn give_way(&self);

    /// Ready once [`INTERRUPT`] is set.
    async fn interruption(&self);

    /// Runs one of the programs that the shell knows by name.
    async fn run(&self, call: Call<'_>) -> Outcome;

    /// Runs the file that `call` names, as a process.
    async fn spawn(&self, call: Call<'_>) -> i32;

    /// Answers a test such as `-x` or `-nt`, or `None` if it is not about files. Each path is absolute or empty.
    fn test_files(&self, operator: &str, paths: &[String]) -> Option<bool>;

    /// What to use instead of a command that is missing.
    fn hint(&self, name: &str) -> Option<&'static str>;
}

/// Not zero while the step is to end. The host writes it.
pub static INTERRUPT: AtomicU8 = AtomicU8::new(0);

/// The status of what was interrupted.
pub const INTERRUPTED: i32 = 130;
/// The status of what wrote to a pipe that nobody reads.
pub const BROKEN_PIPE: i32 = 141;

/// Where the programs without a file appear to be.
pub const PROGRAM_DIRECTORIES: [&str; 3] = ["/usr/local/bin", "/usr/bin", "/bin"];

pub fn is_interrupted() -> bool {
    INTERRUPT.load(Ordering::Relaxed) != 0
}

/// The descriptor that a path such as `/dev/stdin` stands for.
pub fn descriptor_named(path: &str) -> Option<i32> {
    match path {
        "/dev/stdin" => Some(0),
        "/dev/stdout" => Some(1),
        "/dev/stderr" => Some(2),
        _ => (path.strip_prefix("/dev/fd/"))
            .or_else(|| path.strip_prefix("/proc/self/fd/"))?
            .parse()
            .ok(),
    }
}

pub async fn read_to_end(stream: &Fd) -> io::Result<Vec<u8>> {
    let mut all = Vec::new();
    loop {
        match stream.read().await? {
            chunk if chunk.is_empty() => return Ok(all),
            chunk if all.is_empty() => all = chunk,
            chunk => all.extend_from_slice(&chunk),
        }
    }
}

/// Whether to link bashkit's builtin of this name. The others are replaced, or are untrue to the real tool.
pub(crate) const fn is_kept(name: &str) -> bool {
    const DROPPED: &[u8] =
        b" arch assert basenc bc bunzip2 bzcat bzip2 cat chgrp chmod chown clear cmp cp csv curl \
        cut df diff dotenv du env expr file free getconf glob grep gunzip gzip head hostid \
        http iconv json less ln locale log ls man mkdir mkfifo mktemp mv nl nproc openssl \
        parallel patch ps readlink realpath retry rm rmdir sed semver seq sleep sort split \
        stat sum tail tar tee template timeout tomlq tr tty uniq unzip verify watch wc wget \
        which xargs yes zip ";
    let (name, mut start) = (name.as_bytes(), 1);
    while start + name.len() < DROPPED.len() {
        let mut same = 0;
        while same < name.len() && DROPPED[start + same] == name[same] {
            same += 1;
        }
        if same == name.len() && DROPPED[start - 1] == b' ' && DROPPED[start + same] == b' ' {
            return false;
        }
        start += 1;
    }
    true
}

/// Whether one of bashkit's tools, which do not wait, should give up its loop.
pub(crate) fn tool_must_stop() -> bool {
    is_interrupted() && running().is_some_and(|running| running.is_program)
}

pub(crate) fn test_files(directory: &Path, operator: &str, names: &[&str]) -> Option<bool> {
    // The others are about strings and numbers, and are in every loop.
    if !(names.len() == 1 && !matches!(operator, "-n" | "-z")
        || matches!(operator, "-nt" | "-ot" | "-ef"))
    {
        return None;
    }
    let path = |name: &&str| match *name {
        "" => String::new(),
        _ => directory.join(name).to_string_lossy().into_owned(),
    };
    system().test_files(operator, &Vec::from_iter(names.iter().map(path)))
}

pub(super) fn hint(name: &str) -> Option<&'static str> {
    system().hint(name)
}

/// The part of an interpreter that this module adds. A fork starts with a copy.
#[derive(Clone, Default)]
pub(super) struct State {
    pub(super) fds: Descriptors,
    /// An interrupt is not meant for it.
    is_background: bool,
    /// The session goes on after this script, so it is too early for the trap on `EXIT`.
    pub(super) defers_exit_trap: bool,
    substitutions: Vec<subshells::Substitution>,
    /// Each job, after the `$BASHPID` that started it. A subshell shares the table of jobs with its parent.
    started_jobs: Vec<(u32, u32)>,
    /// The line of a command with a pattern among its words. It lists directories before those are known, so all
    /// that it does is logged under this.
    typed_line: Option<String>,
    /// Those that `export -f` has named.
    pub(super) exported_functions: Vec<String>,
}

static SYSTEM: OnceLock<&'static dyn System> = OnceLock::new();

fn system() -> &'static dyn System {
    *SYSTEM.get().expect("a shell is made before it runs")
}
