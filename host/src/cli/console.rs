//! The command's own output. Its messages go to stderr, and what was asked for goes to stdout.

use crate::session::write_fd;
use std::{
    fmt::Display,
    io,
    io::{BufWriter, IsTerminal, Write},
};
use wasmhost_policy::{Error, ErrorKind, Result, describe_io, text::inert};

pub(super) const BOLD: &str = "1";
pub(super) const DIM: &str = "2";
pub(super) const RED: &str = "31";
pub(super) const GREEN: &str = "32";
pub(super) const CYAN: &str = "36";

/// Tells the user something. A closed stderr is no reason to fail.
pub(super) fn say(message: impl Display) {
    write_lines("wasmhost", &message.to_string());
}

pub(super) fn error(error: &Error) {
    write_lines("error", &error.to_string());
}

/// Escapes each line, since a message can hold text that a guest chose.
fn write_lines(prefix: &str, message: &str) {
    let lines: Vec<_> = message.lines().map(inert).collect();
    _ = write_fd(
        rustix::stdio::stderr(),
        format!("{prefix}: {}\n", lines.join("\n")).as_bytes(),
    );
}

/// Stdout, coloured if it is a terminal and `NO_COLOR` is not set.
pub(super) struct Out {
    writer: BufWriter<Stdout>,
    pub(super) is_terminal: bool,
    is_coloured: bool,
}

/// Writes through `write_fd`, because std's stdout fails on a pipe that is non-blocking.
struct Stdout;

/// Runs `write` on stdout. A reader that has seen enough, such as `head`, is not an error.
pub(super) fn print(write: impl FnOnce(&mut Out) -> io::Result<()>) -> Result<()> {
    let is_terminal = io::stdout().is_terminal();
    let is_coloured =
        is_terminal && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
    let mut out = Out {
        writer: BufWriter::new(Stdout),
        is_terminal,
        is_coloured,
    };
    // `write` may wrap an error of wasmhost's own, such as a damaged log, which is no
    // fault of stdout.
    match write(&mut out)
        .and_then(|()| out.flush())
        .map_err(io::Error::downcast::<Error>)
    {
        Err(Ok(error)) => Err(error),
        Err(Err(cause)) if cause.kind() != io::ErrorKind::BrokenPipe => Err(Error::new(
            ErrorKind::Host,
            format!("cannot write to stdout: {}", describe_io(&cause)),
        )),
        _ => Ok(()),
    }
}

impl Out {
    /// Writes `text`, which must be inert already, and a line break. An empty `style` is plain.
    pub(super) fn line(&mut self, style: &str, text: impl Display) -> io::Result<()> {
        if self.is_coloured && !style.is_empty() {
            writeln!(self, "\x1b[{style}m{text}\x1b[0m")
        } else {
            writeln!(self, "{text}")
        }
    }
}

impl Write for Out {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.writer.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.writer.flush()
    }
}

impl Write for Stdout {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        write_fd(rustix::stdio::stdout(), bytes).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
