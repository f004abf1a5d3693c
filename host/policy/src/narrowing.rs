//! How each table says that a sub-task has asked for more than its parent has.

use crate::{denial::Denial, error::Error, reader::Mistake};

/// Stands for a file's name in errors, since a sub-task's policy has no file.
pub(crate) const NAME: &str = "sub-task policy";

/// Why a sub-task does not start.
#[derive(Debug)]
pub enum NotStarted {
    /// Its policy asks for more than its parent has.
    Denied(Denial),
    /// Its policy has a mistake. The text is fit for the guest to read.
    Invalid(String),
}

/// Why a table is not accepted, before the policy's text is at hand to show a mistake in.
pub(crate) enum Rejected {
    /// What was asked for, and why it is more than the parent has.
    Wider(String, String),
    Mistaken(Mistake),
}

pub(crate) type Narrowed<T> = Result<T, Rejected>;

impl Rejected {
    /// `text` is the policy that a mistake is in.
    pub(crate) fn explain(self, text: &str) -> NotStarted {
        match self {
            Self::Wider(asked, reason) => NotStarted::wider(&asked, &reason),
            Self::Mistaken(mistake) => mistake.show(text, NAME).into(),
        }
    }
}

impl NotStarted {
    pub(crate) fn wider(asked: &str, reason: &str) -> Self {
        Self::Denied(Denial::guarded(format!("give a sub-task {asked}"), reason))
    }
}

impl From<Error> for NotStarted {
    fn from(error: Error) -> Self {
        Self::Invalid(error.to_string())
    }
}

impl From<Denial> for NotStarted {
    fn from(denial: Denial) -> Self {
        Self::Denied(denial)
    }
}

impl From<Mistake> for Rejected {
    fn from(mistake: Mistake) -> Self {
        Self::Mistaken(mistake)
    }
}

/// Unless `holds`, rejects `asked`, which has to complete the phrase "give a sub-task …".
pub(crate) fn require(
    holds: bool,
    asked: impl Into<String>,
    reason: impl Into<String>,
) -> Narrowed<()> {
    if holds {
        Ok(())
    } else {
        Err(Rejected::Wider(asked.into(), reason.into()))
    }
}
