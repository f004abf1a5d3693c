//! stdout, stderr and the exit status.

use crate::system::system;
use bstr::{BStr, BString, ByteSlice};
use std::{cell::RefCell, fmt, io::Write};

const BUFFER_BYTES: usize = 32 << 10;
const BROKEN_PIPE: i32 = 141;

thread_local! {
    static PENDING: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) };
}

/// A line on stdout.
macro_rules! say {
    () => { $crate::output::put("\n") };
    ($($part:tt)*) => { $crate::output::put(format!($($part)*) + "\n") };
}

/// A line on stderr.
macro_rules! warn {
    ($($part:tt)*) => {{
        $crate::output::flush();
        let line = format!($($part)*) + "\n";
        _ = std::io::Write::write_all(&mut std::io::stderr(), line.as_bytes());
    }};
}

/// Ends the command with a line on stderr, and a status other than that of `fatal:`.
macro_rules! fail {
    ($status:expr, $($part:tt)*) => {{
        warn!($($part)*);
        return Err($crate::output::Exit($status).into());
    }};
}

/// The command has said all that it will.
#[derive(Debug)]
pub struct Exit(pub i32);

impl fmt::Display for Exit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "exit status {}", self.0)
    }
}

impl std::error::Error for Exit {}

pub fn exit_if(failed: bool) -> anyhow::Result<()> {
    if failed { Err(Exit(1).into()) } else { Ok(()) }
}

pub fn put(bytes: impl AsRef<[u8]>) {
    let waiting = PENDING.with_borrow_mut(|pending| {
        pending.extend_from_slice(bytes.as_ref());
        pending.len()
    });
    if waiting >= BUFFER_BYTES {
        flush();
    }
}

pub fn flush() {
    let (pending, mut stdout) = (PENDING.take(), std::io::stdout());
    if !pending.is_empty() && stdout.write_all(&pending).and(stdout.flush()).is_err() {
        system().exit(BROKEN_PIPE);
    }
}

/// A path as git prints it, in quotes if it has unusual bytes.
pub fn quoted(path: &[u8]) -> BString {
    gix_quote::ansi_c::quote(BStr::new(path)).into_owned()
}

/// One path of a list, which `-z` ends with NUL.
pub fn put_path(path: &[u8], ends_with_nul: bool) {
    if ends_with_nul {
        put([path, b"\0"].concat());
    } else {
        say!("{}", quoted(path).as_bstr());
    }
}

/// Such as `1 file` and `2 files`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}
