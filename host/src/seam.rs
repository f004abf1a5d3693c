//! The one interface between the inside, where the guest runs, and the outside, which holds secrets,
//! keys, the network and the right to write real files.
//!
//! Only plain data crosses it, and the outside judges all of that for itself.

use crate::{
    control::Stopped,
    entry::{Edit, Identity},
    policy::{Denial, FileRules, Payloads},
};
use bytes::Bytes;
use cap_std::fs::Dir;
use futures::future::BoxFuture;
use http::HeaderMap;
use http_body_util::combinators::UnsyncBoxBody;
use std::{
    fmt,
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

/// All that the inside can ask for.
pub(crate) trait Outside: Send + Sync {
    /// Logs one host call. `fields` are the members of its JSON record, from `"call"` on.
    fn record_call(&self, ns: u64, fields: &[u8]) -> Result<(), Stopped>;

    fn record_denial(&self, denial: Denial);

    /// The next bytes of stdin, never empty, or `None` at its end.
    fn poll_input(&self, cx: &mut Context<'_>) -> Poll<Option<Bytes>>;

    /// Ready once the stream can take more: `true`, or `false` if its reader has gone.
    fn poll_output(&self, stream: Output, cx: &mut Context<'_>) -> Poll<bool>;

    fn write_output(&self, stream: Output, bytes: &[u8]) -> Result<(), Stopped>;

    /// Judges `request` before it returns, so that a denial is on record even if nobody waits for the answer.
    fn send(&self, request: Request) -> BoxFuture<'static, Result<Response, HttpFailure>>;
}

/// What the inside is given at the start.
#[derive(Default)]
pub(crate) struct Setup {
    /// `None` runs the command.
    pub(crate) call: Option<Call>,
    pub(crate) args: Vec<String>,
    pub(crate) env: Vec<(String, String)>,
    pub(crate) terminals: Terminals,
    pub(crate) payloads: Payloads,
    pub(crate) files: FileSetup,
}

/// An exported function to call, and its arguments by name.
#[derive(Debug)]
pub(crate) struct Call {
    pub(crate) name: String,
    pub(crate) input: serde_json::Value,
}

#[derive(Default)]
pub(crate) struct FileSetup {
    pub(crate) rules: Arc<FileRules>,
    /// The outermost granted directories, by real path. The inside only reads them.
    pub(crate) roots: Vec<(String, Dir)>,
    /// Files and directories that stay hidden under any name, such as a hard link to a token's file.
    pub(crate) hidden: Vec<Identity>,
    /// Where staged bytes go. Absent when no grant is writable.
    pub(crate) staging: Option<Dir>,
}

#[derive(Debug, Default, Clone, Copy)]
pub(crate) struct Terminals {
    pub(crate) stdin: bool,
    pub(crate) stdout: bool,
    pub(crate) stderr: bool,
}

/// What the inside hands back at the end.
#[derive(Default)]
pub(crate) struct Finished {
    /// `None` if the session was stopped first.
    pub(crate) ending: Option<Ending>,
    /// What a called function returned.
    pub(crate) result: Option<serde_json::Value>,
    pub(crate) fuel: u64,
    pub(crate) memory_bytes: u64,
    pub(crate) edits: Vec<Edit>,
}

#[derive(Debug)]
pub(crate) enum Ending {
    Exited(i32),
    Trapped(String),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Output {
    Stdout,
    Stderr,
}

pub(crate) type Body = UnsyncBoxBody<Bytes, HttpFailure>;
pub(crate) type Response = http::Response<Body>;

/// A request as the guest wrote it: nothing here has been checked.
pub(crate) struct Request {
    pub(crate) method: String,
    pub(crate) scheme: String,
    pub(crate) authority: String,
    pub(crate) path_and_query: String,
    pub(crate) headers: HeaderMap,
    pub(crate) body: Body,
    pub(crate) timeouts: Timeouts,
}

/// The guest's own timeouts for one request.
#[derive(Debug, Default, Clone, Copy)]
pub(crate) struct Timeouts {
    pub(crate) connect: Option<Duration>,
    pub(crate) first_byte: Option<Duration>,
    pub(crate) between_bytes: Option<Duration>,
}

/// Why an exchange failed. The guest sees this, so it carries no detail of the host.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum HttpFailure {
    Denied,
    Dns,
    Refused,
    Unreachable,
    TooManyConnections,
    ConnectTimeout,
    ReadTimeout,
    Certificate,
    Tls,
    Terminated,
    Incomplete,
    ContentCoding,
    Protocol,
}

/// The `content-length`, if any. It is an error to give two, or one that is not plain digits.
pub(crate) fn content_length(headers: &HeaderMap) -> Result<Option<u64>, HttpFailure> {
    let mut values = headers.get_all(http::header::CONTENT_LENGTH).iter();
    let Some(value) = values.next() else { return Ok(None) };
    let digits = value.to_str().ok().filter(|text| !text.starts_with('+') && values.next().is_none());
    digits.and_then(|digits| digits.parse().ok()).map(Some).ok_or(HttpFailure::Protocol)
}

impl fmt::Display for HttpFailure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "HTTP failure: {self:?}")
    }
}

impl std::error::Error for HttpFailure {}
