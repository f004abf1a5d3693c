//! All that a worker and its host can say to each other.

use crate::{
    confinement::Confinement,
    control::{Overdrawn, Stop, Stopped},
    disk::{Area, DiskAnswer, DiskAsk},
    entry::{Edit, Identity},
    seam::{
        Ending, HttpFailure, List, NotMerged, Notice, PlainAnswer, PlainAsk, Script, Taping,
        TaskFailure, TaskOutcome, TaskRequest, Terminals, Timeouts,
    },
};
use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue};
use serde::{Deserialize, Serialize};
use wasmhost_policy::{Limit, Mark, PortableRules, Result};

/// How far a guest's output may run ahead of its reader.
pub const OUTPUT_WINDOW_BYTES: u64 = 256 << 10;

/// The first messages to a worker. Each but the last three has a descriptor beside it.
#[derive(Serialize, Deserialize)]
pub enum Provision {
    /// For a spare worker: the interpreter that it will most likely run, to load while it waits.
    /// That is before it is confined, so a guest's code never comes this way.
    Interpreter {
        is_preview1: bool,
    },
    /// The file with the compiled program.
    Code,
    /// The compiled code of a `[[command]]`, or the directory that has the interpreters'. The
    /// worker is only to keep the right to read it, and asks for what it needs later.
    MoreCode,
    Dir(Area),
    /// The file through which the worker joins its cgroup.
    Cgroup,
    /// In place of `Dir`, behind a wall. Their handles are numbered from 0, in this order.
    FarDir(Area),
    /// In place of `Code`, where no descriptor can pass.
    CodeBytes(Bytes),
    /// The last of these messages. The worker locks itself in, and says what is in force.
    Confine(Terms),
}

/// What a worker confines itself to.
#[derive(Default, Serialize, Deserialize)]
pub struct Terms {
    /// The real paths of the grants.
    pub granted: Vec<String>,
    /// The worker may only list the grants, and has to ask the host to open each file.
    pub asks_for_files: bool,
    /// The cap on the whole process, which is more than `limits.memory`.
    pub memory_bytes: u64,
    /// For a compiler under gVisor, which obeys only a cap on its address space.
    pub caps_addresses: bool,
    /// The largest file that it may write.
    pub file_bytes: u64,
    /// For the report, if no `Provision::Cgroup` was sent.
    pub why_no_cgroup: String,
    pub is_preview1: bool,
}

/// The session's `Setup` and limits as plain data. Its directories have come as `Provision`s.
#[derive(Serialize, Deserialize)]
pub struct Start {
    /// In the order of `Limit::all`.
    pub limits: [u64; Limit::COUNT],
    /// Other sessions spend its budget too, so the worker has to ask before it spends.
    pub shares_budget: bool,
    /// How long the session has been running.
    pub elapsed_ns: u64,
    /// How much of that time counts against the timeout.
    pub charged_ns: u64,
    pub room: Room,
    /// `None` runs the command, and `Some(None)` lists the guest's tools. Otherwise it is a
    /// function's name, and its input as JSON.
    pub call: Option<Option<(String, String)>>,
    pub script: Option<Script>,
    pub args: Vec<String>,
    pub env: Vec<(String, String)>,
    pub terminals: Terminals,
    pub logs_in_full: bool,
    pub taping: Taping,
    pub rules: PortableRules,
    pub sends_absolute_paths: bool,
    pub hidden: Vec<Identity>,
    pub lent: Vec<Edit>,
    /// Those that the session holds from its start.
    pub labels: Vec<Mark>,
}

/// What is left of the limits that only the outside can count, in bytes and in nanoseconds.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Room {
    pub audit: u64,
    pub output: u64,
    pub time: u64,
}

/// What a worker says to its host. A guest that has escaped could send any of it.
#[derive(Serialize, Deserialize)]
pub enum FromWorker<'a> {
    /// It has confined itself, with these protections. This is its first message.
    Ready(Confinement),
    Notice(#[serde(borrow)] Notice<'a>),
    /// Its totals for `KEPT_INSIDE`, in that order, where it keeps its own accounts.
    Spent([u64; KEPT_INSIDE.len()]),
    /// The worker does nothing else until it has the [`Verdict`].
    Query(Query<'a>),
    /// As `Query::Disk`, with no answer. If it fails, the session does.
    Disk(u32, #[serde(borrow)] DiskAsk<'a>),
    /// The worker chooses the id, and the `Answer` repeats it.
    Ask(u64, Ask),
    /// It no longer wants the answer of that id, or the body or sub-task that came with it.
    Forget(u64),
    /// A batch of the edits that belong to the next `Reply::Lent`, `Ask::ShowEdits` or `Finished`.
    Edits(List<Edit>),
    /// Answers the `Demand` with this id.
    Reply(u64, Reply),
    /// Its last message. `result` is JSON, which the host measures before it parses it.
    Finished {
        ending: Option<Ending>,
        result: Option<&'a str>,
        memory_bytes: u64,
        stop: Option<Stop>,
    },
}

/// The limits that only the inside can count.
pub const KEPT_INSIDE: [Limit; 5] = [
    Limit::Fuel,
    Limit::Memory,
    Limit::Disk,
    Limit::Files,
    Limit::Processes,
];

/// A question whose answer is needed in the middle of a host call, so the worker blocks for it.
#[derive(Serialize, Deserialize)]
pub enum Query<'a> {
    /// What is left, or why the session has stopped.
    Room,
    /// Sets the session's own total for one of `KEPT_INSIDE`.
    Spend(Limit, u64),
    Remaining(Limit),
    /// Opens the file at this real path for reading, under `Terms::asks_for_files`.
    Open(&'a str),
    /// `Outside::open_code`.
    Code(&'a str),
    /// `Outside::recorded`.
    Recorded(u32, u64),
    /// Behind a wall, a call on the host's handle of this number.
    Disk(u32, #[serde(borrow)] DiskAsk<'a>),
}

/// The answer to a `Query`. It needs no id, since only one query is open at a time.
#[derive(Serialize, Deserialize)]
pub enum Verdict {
    Room(Result<Room, Stop>),
    Spent(Result<(), Overdrawn>),
    Remaining(u64),
    /// The file's descriptor comes beside a success. A failure is an errno.
    Opened(Result<(), i32>),
    Recorded(Result<Option<Bytes>, Stopped>),
    /// In place of `Opened`, where no descriptor can pass.
    CodeBytes(Bytes),
    Disk(Result<DiskAnswer, i32>),
}

/// A call of `Outside` that the worker does not block for. Many can be open at once.
#[derive(Serialize, Deserialize)]
pub enum Ask {
    /// One that [is started](PlainAsk::is_started) has no answer of its own. Its result stays
    /// outside until it is awaited, so that results which the guest never reads take none of the
    /// worker's memory.
    Plain(PlainAsk),
    /// The result of the started ask, or the outcome of the sub-task, that has this id.
    Await(u64),
    /// The next bytes of stdin.
    Input,
    Send(Head),
    /// The next pieces of the body of the response to the `Send` with this id.
    Read(u64),
    /// Shows a person the `Edits` that were sent before it.
    ShowEdits,
    StartTask(TaskRequest),
}

/// An HTTP request as the guest wrote it: nothing here has been checked.
#[derive(Serialize, Deserialize)]
pub struct Head {
    pub method: String,
    pub scheme: String,
    pub authority: String,
    pub path_and_query: String,
    pub headers: Headers,
    /// `None` if it is still being written, and has to be pulled.
    pub body: Option<Bytes>,
    pub timeouts: Timeouts,
}

/// The host's answer to an `Ask`.
#[derive(Serialize, Deserialize)]
pub enum Answer {
    Plain(PlainAnswer),
    /// `None` at the end of stdin.
    Input(Option<Bytes>),
    /// The status and the headers. A small body that is already there comes along, which spares a
    /// round trip.
    Response(Result<(u16, Headers, Vec<Piece>), HttpFailure>),
    Pieces(Vec<Piece>),
    EditsShown,
    TaskStarted(Result<(), TaskFailure>),
    TaskEnded(TaskOutcome),
}

/// One piece of an HTTP body, in either direction.
#[derive(Serialize, Deserialize)]
pub enum Piece {
    Data(Bytes),
    Trailers(Headers),
    Failed(HttpFailure),
    End,
}

/// What the host says to a worker once that is confined.
#[derive(Serialize, Deserialize)]
pub enum ToWorker {
    Start(Box<Start>),
    Verdict(Verdict),
    Answer(u64, Answer),
    /// The worker answers with a `Reply` of this id.
    Demand(u64, Demand),
    /// The request's body or the loan that came with this ask is no longer needed.
    Release(u64),
    /// The labels that the session holds. They are sent before anything that the guest could learn
    /// from.
    Labels(Vec<Mark>),
    /// Whether the session's clock is paused.
    Paused(bool),
    /// How many bytes of output have been taken in all, and whether stdout and stderr are still
    /// open.
    Taken(u64, [bool; 2]),
    Stop(Stop),
}

/// What the host fetches from a worker. The number is the id of the ask that it is about.
#[derive(Serialize, Deserialize)]
pub enum Demand {
    /// The next piece of a request's body.
    Pull(u64),
    /// `Layer::lend`, for these roots.
    Lend(u64, Vec<String>),
    /// `Layer::merge`, for the sub-task of this name.
    Merge(u64, String, Vec<Edit>),
}

/// A worker's answer to a `Demand`.
#[derive(Serialize, Deserialize)]
pub enum Reply {
    Pulled(Piece),
    /// Whether it could lend. The edits themselves are in the `Edits` before it.
    Lent(bool),
    Merged(Result<(), NotMerged>),
}

/// Headers on the wire. They are not known to be valid until `into_map` has checked them.
#[derive(Serialize, Deserialize)]
pub struct Headers(List<(String, Bytes)>);

impl Ask {
    /// Whether something stays outside under its id until the worker forgets it: a body, a call or
    /// a sub-task.
    pub fn leaves_something(&self) -> bool {
        match self {
            Self::Plain(ask) => ask.is_started(),
            Self::Send(_) | Self::StartTask(_) => true,
            Self::Await(_) | Self::Input | Self::Read(_) | Self::ShowEdits => false,
        }
    }
}

impl Headers {
    pub fn of(map: &HeaderMap) -> Self {
        Self(List(
            map.iter()
                .map(|(name, value)| (name.to_string(), Bytes::copy_from_slice(value.as_bytes())))
                .collect(),
        ))
    }

    /// `None` if a name or a value is not valid, or there are more than a `HeaderMap` holds.
    pub fn into_map(self) -> Option<HeaderMap> {
        let mut map = HeaderMap::new();
        for (name, value) in self.0.0 {
            map.try_append(
                HeaderName::try_from(name).ok()?,
                HeaderValue::from_maybe_shared(value).ok()?,
            )
            .ok()?;
        }
        Some(map)
    }
}

impl Piece {
    pub fn of(frame: Option<Result<http_body::Frame<Bytes>, HttpFailure>>) -> Self {
        match frame.map(|frame| frame.map(http_body::Frame::into_data)) {
            Some(Ok(Ok(data))) => Self::Data(data),
            Some(Ok(Err(other))) => other
                .trailers_ref()
                .map_or(Self::End, |trailers| Self::Trailers(Headers::of(trailers))),
            Some(Err(failure)) => Self::Failed(failure),
            None => Self::End,
        }
    }

    pub fn into_frame(self) -> Option<Result<http_body::Frame<Bytes>, HttpFailure>> {
        match self {
            Self::Data(data) => Some(Ok(http_body::Frame::data(data))),
            Self::Trailers(headers) => Some(
                headers
                    .into_map()
                    .map(http_body::Frame::trailers)
                    .ok_or(HttpFailure::Protocol),
            ),
            Self::Failed(failure) => Some(Err(failure)),
            Self::End => None,
        }
    }
}

/// What the compiler's worker answers: the code, a denial of the program, or an error in it.
#[derive(Serialize, Deserialize)]
pub enum Compiled {
    /// The surface is JSON, whose reader bounds its depth.
    Built {
        code: Bytes,
        surface: String,
    },
    Refused {
        target: String,
        reason: String,
    },
    Invalid {
        message: String,
        help: String,
    },
}
