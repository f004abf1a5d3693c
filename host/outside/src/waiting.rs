//! Telling a person what they are waiting for.

use std::{
    io::{self, Write},
    sync::{
        LazyLock,
        atomic::{AtomicBool, Ordering::Relaxed},
        mpsc,
    },
    time::Duration,
};
use wasmhost_policy::text;

const PATIENCE: Duration = Duration::from_secs(1);
const MAX_BYTES: usize = 500;
const MAX_UNWRITTEN_LINES: usize = 64;

static USES_STDERR: AtomicBool = AtomicBool::new(false);
/// A stderr that nobody reads then holds up only this thread, and lines are lost.
static WRITER: LazyLock<mpsc::SyncSender<String>> = LazyLock::new(|| {
    let (sender, lines) = mpsc::sync_channel::<String>(MAX_UNWRITTEN_LINES);
    let write = |line: String| _ = io::stderr().write_all(line.as_bytes());
    _ = std::thread::Builder::new().spawn(move || lines.into_iter().for_each(write));
    sender
});

/// Work that may be slow. It is told of if this has not been dropped within a second.
#[must_use]
pub struct Wait {
    _until_dropped: mpsc::Sender<()>,
}

impl Wait {
    /// It starts a thread, so it is not for what every session does.
    pub fn on(work: impl Into<String>) -> Self {
        let (work, (_until_dropped, dropped)) = (work.into(), mpsc::channel());
        // Where no thread can be had, the work goes on untold.
        _ = std::thread::Builder::new().spawn(move || {
            if dropped.recv_timeout(PATIENCE) == Err(mpsc::RecvTimeoutError::Timeout) {
                tracing::info!(step = %shown(&work), "waiting");
                say(&work);
            }
        });
        Self { _until_dropped }
    }
}

/// For the command and the packages. An embedder in Rust hears of it through `tracing`.
pub fn use_stderr() {
    let is_quiet = std::env::var_os("WASMHOST_QUIET").is_some_and(|it| it == "1");
    USES_STDERR.store(!is_quiet, Relaxed);
}

/// Tells of a step at once, where stderr is used. No guest may have chosen its words.
pub fn say(step: &str) {
    if USES_STDERR.load(Relaxed) {
        _ = WRITER.try_send(format!("wasmhost: {}\n", shown(step)));
    }
}

fn shown(step: &str) -> String {
    text::inert(&text::shorten(step, MAX_BYTES)).into_owned()
}
