//! What a person is asked about, and what they can answer.

use super::Payload;
use serde::{Deserialize, Serialize};

/// What a question is about.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
#[warn(missing_docs)]
pub enum QuestionKind {
    /// Starting the program: `check` is the JSON of a `Check`, and `body` is its text.
    Start,
    /// An HTTP request: `method`, `url`, `headers` as pairs, the name of its `token`, and its
    /// `body`, or `body_base64` if that is not UTF-8. A git push has `push` in their place.
    Request,
    /// A call of a host tool: `tool`, and `input` as the JSON text that it would get.
    Tool,
    /// Applying the session's file changes: `changes` as in the report, and their `diff`.
    Commit,
    /// Installing packages: the `registry`, and its `requirements` and `constraints`.
    Install,
}

/// A person's answer to a question.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
#[warn(missing_docs)]
pub enum Answer {
    /// The guest gets a denial, and goes on.
    No,
    /// Yes, to exactly this.
    Once,
    /// Yes, and to all in the question's `scope` for the rest of this session.
    Session,
}

/// What a question and its answer both say.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Topic {
    /// Counts the session's questions from 1. Null where an earlier answer covers it, and nobody
    /// was asked.
    pub id: Option<u64>,
    pub about: QuestionKind,
    pub summary: String,
    /// What a yes for the rest of the session would cover.
    pub scope: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Question {
    #[serde(flatten)]
    pub topic: Topic,
    /// Why the policy has a person asked.
    pub reason: String,
    /// The body, input or diff that the person was shown.
    pub content: Option<Payload<'static>>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Approval {
    #[serde(flatten)]
    pub topic: Topic,
    pub answer: Answer,
    /// The kind of approver that answered.
    pub by: Option<String>,
    /// The account that ran wasmhost, and so that approver, such as `root (0)`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub user: Option<String>,
    /// Why no answer came, which counts as no.
    pub error: Option<String>,
}

impl From<bool> for Answer {
    fn from(is_yes: bool) -> Self {
        if is_yes { Self::Once } else { Self::No }
    }
}
