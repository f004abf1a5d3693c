//! The one error type of the public API.

use std::{fmt, io, panic::AssertUnwindSafe, path::Path, sync::Arc};

/// Shorthand for a result whose error is [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

type Cause = Box<dyn std::error::Error + Send + Sync>;

/// Something that wasmhost could not do. Displays as the cause, then the repair where one is known.
///
/// Where another error led to it, such as an [`io::Error`], that is its
/// [`source`](std::error::Error::source). The message already tells of it.
///
/// Once a session has started, whatever goes wrong is in its `Report` instead.
#[derive(Clone)]
#[warn(missing_docs)]
pub struct Error {
    kind: ErrorKind,
    message: String,
    help: Option<String>,
    // The cause is only ever read, so a panic cannot leave it half changed.
    source: Option<Arc<AssertUnwindSafe<Cause>>>,
}

/// Which input an [`Error`] is about.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
#[warn(missing_docs)]
pub enum ErrorKind {
    /// The policy is broken, or names a directory, file or variable that is missing.
    Policy,
    /// The program cannot be read or compiled.
    Program,
    /// A script's interpreter is not installed. See `Host::install`.
    NotInstalled,
    /// An argument, such as a session id, is wrong.
    Input,
    /// The state directory, or another setting of the host, cannot be used.
    Host,
    /// An audit log has no signed end, so it proves nothing.
    Unsealed,
    /// An audit log does not match its signature.
    Tampered,
    /// A `Session` has ended, and takes no more steps.
    Ended,
    /// A minted token is forged, expired or for another audience, or its session has ended.
    InactiveToken,
    /// A file has changed since the guest touched it. The changes are still held.
    Conflict,
    /// A package cannot be found, fetched or used. The message names no path or registry.
    Package,
    /// A session's file cannot be read, written or listed, just as its guest could not. The source
    /// is an [`io::Error`].
    File,
}

#[warn(missing_docs)]
impl Error {
    /// Which input the error is about.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// The repair, where one is known.
    pub fn help(&self) -> Option<&str> {
        self.help.as_deref()
    }

    #[doc(hidden)]
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self {
            kind,
            message: message.into(),
            help: None,
            source: None,
        }
    }

    /// An error that reads "cannot `verb` `path`: `cause`".
    #[doc(hidden)]
    pub fn io(kind: ErrorKind, verb: &str, path: &Path, cause: io::Error) -> Self {
        Self::new(
            kind,
            format!("cannot {verb} {}: {}", path.display(), describe_io(&cause)),
        )
        .caused_by(cause)
    }

    /// Sets the error's source. Never give a cause that may quote a secret: only messages are
    /// scrubbed.
    #[doc(hidden)]
    pub fn caused_by(mut self, cause: impl Into<Cause>) -> Self {
        self.source = Some(Arc::new(AssertUnwindSafe(cause.into())));
        self
    }

    #[doc(hidden)]
    pub fn with_help(mut self, help: impl Into<String>) -> Self {
        self.help = Some(help.into());
        self
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)?;
        self.help
            .iter()
            .try_for_each(|help| write!(f, "\n  help: {help}"))
    }
}

// `fn main() -> Result<()>` prints the `Debug` form, and a person reads it.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        Some(&*self.source.as_ref()?.0)
    }
}

/// Causes cannot be compared, so they are left out. The message already tells of them.
impl PartialEq for Error {
    fn eq(&self, other: &Self) -> bool {
        (self.kind, &self.message, &self.help) == (other.kind, &other.message, &other.help)
    }
}

impl Eq for Error {}

/// An I/O error without its "(os error 2)".
pub fn describe_io(error: &io::Error) -> String {
    let text = error.to_string();
    text.split(" (os error").next().unwrap_or(&text).to_owned()
}
