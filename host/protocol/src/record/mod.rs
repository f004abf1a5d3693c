//! The records of the audit log.
//!
//! This one definition gives the writer, every reader, and the JSON Schema in
//! `docs/audit.schema.json`. So the comments on these types are written for people who read logs.
//!
//! Logs from every release must still parse: a field that is added later has to be an `Option`, or
//! have a default.

mod approval;
mod change;
mod http;
mod payload;
mod process;
#[cfg(test)]
mod schema;
mod session;
mod token;

pub use self::http::{AddressCheck, BranchMove, HeaderPairs, Request, Response};
use crate::{
    confinement::Confinement,
    report::{Commit, Outcome},
};
pub use approval::{Answer, Approval, Question, QuestionKind, Topic};
pub use change::{Change, DiffPlace};
pub use payload::{Payload, PayloadBuilder};
pub use process::{Process, ProcessEnd};
use serde::{Deserialize, Serialize};
use serde_json::Value;
pub use session::{Action, End, PolicyJson, Program, Start};
pub use token::{TokenEnd, TokenIssued, TokenRevoked};

/// One line of an audit log.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Line {
    /// Its place in the log, from 0, with no gaps.
    pub seq: u64,
    /// Nanoseconds since the session started.
    pub ns: u64,
    /// The process that it comes from or is about. The session's own program, which is 1, has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub process: Option<u32>,
    #[serde(flatten)]
    pub record: Record,
}

/// Something that happened in a session.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Record {
    /// The first record of every log.
    Start(Start),
    /// The protections around the guest. A log has none with isolation off.
    Isolation(Confinement),
    /// One call from the guest to the host, written when it returns.
    Call(Call),
    /// An HTTP request, written before its host's name is resolved.
    Request(Request),
    /// How an HTTP exchange went, written when it is over.
    Response(Box<Response>),
    /// What a function was called with.
    Input {
        /// The function's name.
        function: Option<String>,
        json: Payload<'static>,
    },
    /// What the called function returned.
    Result {
        /// Always null: the name is in the `input` record.
        function: Option<String>,
        json: Payload<'static>,
    },
    /// A step is about to run.
    Step {
        /// Counts the session's steps from 1.
        id: u64,
        /// A log from an earlier release has none.
        language: Option<String>,
        source: Payload<'static>,
    },
    /// The step of the same `id` has ended.
    StepEnd {
        id: u64,
        /// The value of its last expression, as its language shows that.
        value: Option<Payload<'static>>,
        /// What it raised.
        error: Option<String>,
        /// The status of a shell's step.
        exit_code: Option<u8>,
        /// `limits.step` or the caller cut it short.
        #[serde(default)]
        interrupted: bool,
    },
    /// The session's caller has read, written or listed a path, as the guest would. A large file has
    /// one record for each 4 MiB.
    File {
        /// `read`, `write`, `list` or `diff`.
        action: String,
        path: String,
        bytes: Option<Payload<'static>>,
        error: Option<String>,
    },
    /// A file or a directory is being opened, and no `call` shows the path that it had at the start: it has
    /// been moved or linked, or the host is reading it for the guest.
    Origin { path: String },
    /// The host is about to run an MCP server.
    Server { name: String, command: Vec<String> },
    /// The process of this line's number is about to run.
    Process(Process),
    /// That process has ended.
    ProcessEnd(ProcessEnd),
    /// A message from the guest. The guest chose all of it, so it proves nothing.
    Note {
        level: String,
        message: String,
        /// The guest's JSON, or a payload if that is large or malformed.
        data: Option<Value>,
    },
    /// A host tool is about to run.
    ToolCall {
        /// Counts the session's tool calls from 1.
        id: u64,
        name: String,
        input: Payload<'static>,
    },
    /// The tool call of the same `id` has ended, with an `output` or an `error`.
    ToolResult {
        id: u64,
        output: Option<Payload<'static>>,
        error: Option<String>,
    },
    /// The guest's own install has been allowed, and is about to reach a registry.
    Install {
        /// `python` or `npm`.
        registry: String,
        requirements: Vec<String>,
        constraints: Vec<String>,
    },
    /// The guest is being given a package, because the policy declares it or after an `install`.
    Package {
        /// `python` or `npm`.
        registry: String,
        name: String,
        version: String,
        /// Of its archive, such as `sha256:…`.
        hash: String,
    },
    /// A sub-task is about to run.
    Subtask {
        /// The sub-task's own session, which has its own log.
        session: String,
        program: Program,
    },
    /// The sub-task of the same `session` has ended.
    SubtaskEnd {
        session: String,
        outcome: Outcome,
        exit_code: Option<i32>,
        commit: Option<Commit>,
        /// The digest of its whole log, which ties that log to this one.
        log_sha256: Option<String>,
    },
    /// Something was refused. It comes just before the `call` that it refuses.
    Denial(Denial),
    /// The session has been given a flow label.
    Label {
        label: String,
        /// What it read to get the label.
        source: String,
    },
    /// A person is being asked.
    Question(Question),
    /// The answer to the question of the same `id`.
    Approval(Approval),
    /// A token is ready to be attached to requests. A renewed one has a record for each secret.
    TokenIssued(TokenIssued),
    /// What became of a token when its session ended.
    TokenRevoked(TokenRevoked),
    /// One path that a session changed. These are on the disk before a commit starts.
    Change(Change),
    /// The last record of a log, which signs all that is before it.
    End(End),
    /// JSON with a `kind` that is none of the above, or with the wrong fields. Only readers make
    /// this.
    #[serde(skip)]
    Unknown { kind: String, line: Value },
}

/// A guest may make millions of calls, so the gate writes these as JSON by hand. Only readers use
/// this type.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[cfg_attr(test, schemars(description = ""))]
pub struct Call {
    /// The function as WIT names it, with `.new` for a constructor and `.drop` for a drop.
    pub call: String,
    /// The arguments, by name.
    pub args: Value,
    /// A call that never returned has `{"exit": N}`, `{"trap": "…"}` or `{"stopped": true}`.
    pub result: Value,
    /// The path or URL behind the call's handle.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub target: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Denial {
    /// What was attempted.
    pub target: String,
    pub reason: String,
    /// Lines of policy that would allow it.
    pub fix: Option<String>,
}

impl Line {
    /// `None` unless `json` is an object with a `kind`.
    pub fn parse(json: &[u8]) -> Option<Self> {
        serde_json::from_slice(json).ok().or_else(|| {
            // An altered log, or one from a later version, is still worth showing.
            let line: Value = serde_json::from_slice(json).ok()?;
            let [seq, ns] = ["seq", "ns"].map(|key| line[key].as_u64().unwrap_or(0));
            let kind = line["kind"].as_str()?.to_owned();
            Some(Self {
                seq,
                ns,
                process: None,
                record: Record::Unknown { kind, line },
            })
        })
    }
}
