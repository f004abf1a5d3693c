//! The one error type of the public API.

use std::{fmt, io, path::Path};

/// Shorthand for a result whose error is [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Something that wasmhost could not do. Displays as the cause, then the repair where one is known.
///
/// Once a session has started, whatever goes wrong is in its [`Report`](crate::Report) instead.
#[derive(Clone, PartialEq, Eq)]
pub struct Error {
    kind: ErrorKind,
    message: String,
    help: Option<String>,
}

/// Which input an [`Error`] is about.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The policy is broken, or names a directory, file or variable that is missing.
    Policy,
    /// The program cannot be read or compiled.
    Program,
    /// A script's interpreter is not installed. See [`Host::install`](crate::Host::install).
    NotInstalled,
    /// An argument, such as a session id, is wrong.
    Input,
    /// The state directory, or another setting of the host, cannot be used.
    Host,
    /// An audit log has no signed end, so it proves nothing.
    Unsealed,
    /// An audit log does not match its signature.
    Tampered,
    /// A [`Session`](crate::Session) has ended, and takes no more steps.
    Ended,
    /// A minted token is forged, expired or for another audience, or its session has ended.
    InactiveToken,
    /// A file has changed since the guest touched it. The changes are still held.
    Conflict,
}

impl Error {
    /// Which input the error is about.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// The repair, where one is known.
    pub fn help(&self) -> Option<&str> {
        self.help.as_deref()
    }

    pub(crate) fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), help: None }
    }

    /// "cannot `verb` `path`: `cause`".
    pub(crate) fn io(kind: ErrorKind, verb: &str, path: &Path, cause: &io::Error) -> Self {
        Self::new(kind, format!("cannot {verb} {}: {}", path.display(), describe_io(cause)))
    }

    pub(crate) fn with_help(mut self, help: impl Into<String>) -> Self {
        self.help = Some(help.into());
        self
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)?;
        self.help.iter().try_for_each(|help| write!(f, "\n  help: {help}"))
    }
}

// `fn main() -> Result<()>` prints the `Debug` form, and a person reads it.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Error {}

/// An I/O error without its "(os error 2)".
pub(crate) fn describe_io(error: &io::Error) -> String {
    let text = error.to_string();
    text.split(" (os error").next().unwrap_or(&text).to_owned()
}
