//! Errors, which say when it was the policy that refused.

use crate::grants;
use std::{fmt, io};

/// Shorthand for a result whose error is [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong. `?` makes one from an I/O error, a JSON error or a string.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Error {
    /// The policy refused. Trying again will not help.
    Denied(Denial),
    /// Anything else.
    Failed(String),
}

/// Something that the policy refused.
#[derive(Debug, Clone, PartialEq, Eq, serde::Deserialize)]
#[non_exhaustive]
pub struct Denial {
    /// What was tried, such as `write /work/a.txt`.
    pub target: String,
    /// Why it was refused.
    pub reason: String,
}

impl Error {
    /// A refusal, such as a test's stand-in for the host might give.
    pub fn denied(target: impl Into<String>, reason: impl Into<String>) -> Self {
        Self::Denied(Denial {
            target: target.into(),
            reason: reason.into(),
        })
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Denied(Denial { target, reason }) => {
                write!(f, "denied by the policy: {target}: {reason}")
            }
            Self::Failed(why) => f.write_str(why),
        }
    }
}

impl std::error::Error for Error {}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        // A path outside every grant is not found, as a missing file is.
        let explains = |denial: &Denial| match error.kind() {
            io::ErrorKind::PermissionDenied => !denial.target.contains("://"),
            _ => denial.reason.starts_with("no [[dir]] grant"),
        };
        let may_be_denial = matches!(
            error.kind(),
            io::ErrorKind::PermissionDenied | io::ErrorKind::NotFound
        );
        match may_be_denial
            .then(grants::new_denial)
            .flatten()
            .filter(explains)
        {
            Some(denial) => Self::Denied(denial),
            None => Self::Failed(error.to_string()),
        }
    }
}

impl From<serde_json::Error> for Error {
    fn from(error: serde_json::Error) -> Self {
        Self::Failed(format!("unexpected JSON: {error}"))
    }
}

impl From<String> for Error {
    fn from(why: String) -> Self {
        Self::Failed(why)
    }
}

impl From<&str> for Error {
    fn from(why: &str) -> Self {
        Self::Failed(why.to_owned())
    }
}
