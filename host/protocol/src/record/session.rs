//! The first record of a log, and the last.

use crate::report::{Commit, Outcome, Usage};
use serde::{Deserialize, Deserializer, Serialize, de::Error};
use serde_json::{Value, value::RawValue};
use wasmhost_policy::Limit;

#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Start {
    /// The version of the log's format.
    pub format: u64,
    /// When the session started, in RFC 3339.
    pub time: String,
    /// The version of wasmhost that wrote the log.
    pub wasmhost: String,
    pub session: String,
    /// The session that started this one, or whose changes it is about.
    pub parent: Option<String>,
    /// What caused the session, in the caller's words.
    pub trigger: Option<String>,
    /// Who started it, where a shared server has made sure of that.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub caller: Option<String>,
    /// The account that ran wasmhost, such as `root (0)`. Only a log about a parent's changes has one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub user: Option<String>,
    /// The caller's place in a trace, by W3C Trace Context.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub traceparent: Option<String>,
    /// The session whose variables and staged files this one began with, by a fork or a resume.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub origin: Option<String>,
    pub action: Action,
    /// Null unless a guest runs.
    pub program: Option<Program>,
    /// The policy in force, with its defaults filled in. Null if it is about a parent's changes.
    #[cfg_attr(test, schemars(with = "Option<serde_json::Map<String, Value>>"))]
    pub policy: Option<PolicyJson>,
}

/// What a log tells of.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
pub enum Action {
    /// A guest that a caller started.
    Run,
    /// A guest that the guest of `parent` started.
    Subtask,
    /// Applying the held changes of `parent`.
    Apply,
    /// Discarding the held changes of `parent`.
    Discard,
    /// Finishing or undoing a commit of `parent` that was interrupted.
    Recover,
    /// Asking a policy's MCP servers which tools they have.
    Survey,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Program {
    pub name: String,
    pub sha256: String,
    /// Only a script has one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub language: Option<String>,
    /// Only a script has one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub interpreter_sha256: Option<String>,
}

/// Kept as text, so that a policy is serialised once and not for each of its sessions.
#[derive(Debug, Clone, Serialize)]
pub struct PolicyJson(pub Box<RawValue>);

#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct End {
    pub session: String,
    pub outcome: Outcome,
    pub exit_code: Option<i32>,
    /// The key under `[limits]` that ended the session.
    #[cfg_attr(test, schemars(with = "Option<String>"))]
    pub limit: Option<Limit>,
    /// What went wrong.
    pub message: Option<String>,
    /// Null unless a guest ran.
    pub usage: Option<Usage>,
    /// How many distinct things were refused.
    #[serde(default)]
    pub denials: u64,
    /// How many paths were changed.
    pub changes: u64,
    pub commit: Option<Commit>,
    /// The flow labels that the session held.
    #[serde(default)]
    pub labels: Vec<String>,
    /// The digest of `changes.diff` beside the log.
    pub diff_sha256: Option<String>,
    /// The digest of `recording.bin` beside the log, if the policy asks for one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub recording_sha256: Option<String>,
    /// The fingerprint of the key that signed the log.
    pub key: String,
    /// Ed25519 in hex, over the SHA-256 of every byte before this member. It is always the last.
    // It cannot be known until the rest is written, so the writer appends it.
    #[serde(skip_serializing)]
    pub signature: String,
}

impl PolicyJson {
    pub fn to_value(&self) -> Value {
        serde_json::from_str(self.0.get()).unwrap_or_default()
    }
}

// A `RawValue` cannot be read from inside a tagged enum, whose members serde has parsed already.
impl<'de> Deserialize<'de> for PolicyJson {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        serde_json::value::to_raw_value(&Value::deserialize(deserializer)?)
            .map(Self)
            .map_err(D::Error::custom)
    }
}

impl End {
    /// For a session in which nothing was used or changed. Sealing fills in the key and the
    /// signature.
    pub fn new(session: String, outcome: Outcome) -> Self {
        Self {
            session,
            outcome,
            exit_code: None,
            limit: None,
            message: None,
            usage: None,
            denials: 0,
            changes: 0,
            commit: None,
            labels: Vec::new(),
            diff_sha256: None,
            recording_sha256: None,
            key: String::new(),
            signature: String::new(),
        }
    }
}

crate::report::display_as_json_word!(Action);
