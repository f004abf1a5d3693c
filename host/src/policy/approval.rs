//! `[approval]`: when a person is asked.

use super::{
    Grants,
    limits::read_duration,
    reader::{Field, Parsed},
    units::serialize_duration,
};
use serde::Serialize;
use std::time::Duration;

#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
pub(crate) struct ApprovalSettings {
    mode: Mode,
    pub(crate) start: bool,
    on_denied: OnDenied,
    #[serde(serialize_with = "serialize_duration")]
    pub(crate) timeout: Duration,
}

#[derive(Debug, Default, Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Mode {
    #[default]
    Marked,
    Always,
}

#[derive(Debug, Default, Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum OnDenied {
    #[default]
    Deny,
    Ask,
}

impl ApprovalSettings {
    pub(super) fn read(field: &Field) -> Parsed<Self> {
        let table = field.table(&["mode", "start", "on_denied", "timeout"])?;
        Ok(Self {
            mode: table.or_default("mode", |word| {
                word.choice(&[("marked", Mode::Marked), ("always", Mode::Always)])
            })?,
            start: table.or_default("start", |flag| flag.boolean())?,
            on_denied: table.or_default("on_denied", |word| {
                word.choice(&[("deny", OnDenied::Deny), ("ask", OnDenied::Ask)])
            })?,
            timeout: table
                .optional("timeout", |field| read_duration(&field))?
                .unwrap_or(Self::default().timeout),
        })
    }

    /// A sub-task is never asked about as a whole, and nobody can lift what its parent withheld.
    pub(super) fn for_subtask(self) -> Self {
        Self { start: false, on_denied: OnDenied::Deny, ..self }
    }

    pub(crate) fn asks_always(&self) -> bool {
        self.mode == Mode::Always
    }

    pub(crate) fn asks_when_denied(&self) -> bool {
        self.on_denied == OnDenied::Ask
    }
}

impl Default for ApprovalSettings {
    fn default() -> Self {
        Self {
            mode: Mode::Marked,
            start: false,
            on_denied: OnDenied::Deny,
            timeout: Duration::from_secs(300),
        }
    }
}

/// Why a person is asked.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) enum Asking {
    Always,
    /// The entries that say `ask = true`, as the policy could name them.
    Marked(Vec<String>),
    /// No rule covers it, and `on_denied = "ask"`.
    Ungranted,
}

impl Grants {
    pub(super) fn asking(&self, marked: Vec<String>) -> Option<Asking> {
        if marked.is_empty() {
            self.approval.asks_always().then_some(Asking::Always)
        } else {
            Some(Asking::Marked(marked))
        }
    }

    pub(super) fn lineage(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |grants| grants.parent())
    }
}

impl Asking {
    pub(crate) fn reason(&self) -> String {
        match self {
            Self::Always => "the policy says approval.mode = \"always\"".to_owned(),
            Self::Marked(entries) => format!("the policy says ask = true for {}", entries.join(", and for ")),
            Self::Ungranted => "it is OUTSIDE the policy: no [[http]] rule covers it".to_owned(),
        }
    }
}
