//! `[approval]`: when a person is asked.

use crate::{
    limits::read_duration,
    narrowing::{Narrowed, require},
    reader::{Field, Parsed},
    units::serialize_duration,
};
use serde::Serialize;
use std::time::Duration;

#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
pub struct ApprovalSettings {
    mode: Mode,
    /// Whether a person is asked before the program starts.
    pub start: bool,
    on_denied: OnDenied,
    /// How long a question waits for its answer. No answer means no.
    #[serde(serialize_with = "serialize_duration")]
    pub timeout: Duration,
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
    pub(crate) fn read(field: &Field) -> Parsed<Self> {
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

    /// The settings that a sub-task inherits. Nobody is asked before it starts, and no person can
    /// allow it a request that its parent withheld.
    pub(crate) fn for_subtask(self) -> Self {
        Self {
            start: false,
            on_denied: OnDenied::Deny,
            ..self
        }
    }

    pub(crate) fn require_within(&self, ceiling: &Self) -> Narrowed<()> {
        let Self {
            mode: _,
            start,
            on_denied: _,
            timeout: _,
        } = self;
        let kept = [
            (
                self.asks_always() >= ceiling.asks_always(),
                "mode = \"always\"",
            ),
            (*start >= ceiling.start, "start = true"),
            (
                self.asks_when_denied() <= ceiling.asks_when_denied(),
                "on_denied = \"deny\"",
            ),
        ];
        kept.into_iter().try_for_each(|(is_kept, key)| {
            require(is_kept, "[approval]", format!("the ceiling says {key}"))
        })
    }

    /// Whether each request, tool call and commit is asked about, marked or not.
    pub fn asks_always(&self) -> bool {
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
pub enum Asking {
    /// The policy says `mode = "always"`, and no entry that applies is marked.
    Always,
    /// The entries that say `ask = true`, as the policy could name them.
    Marked(Vec<String>),
    /// No rule covers it, and `on_denied = "ask"`.
    Ungranted,
    /// The policy says `on_install = "ask"`.
    Install,
}

impl Asking {
    /// The reason in words, for the person who is asked.
    pub fn reason(&self) -> String {
        match self {
            Self::Always => "the policy says approval.mode = \"always\"".to_owned(),
            Self::Marked(entries) => format!(
                "the policy says ask = true for {}",
                entries.join(", and for ")
            ),
            Self::Ungranted => "it is OUTSIDE the policy: no [[http]] rule covers it".to_owned(),
            Self::Install => "the policy says packages.on_install = \"ask\"".to_owned(),
        }
    }
}
