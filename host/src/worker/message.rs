//! All that a worker and its host can say to each other.

use crate::{
    Confinement, Limit,
    budget::Overdrawn,
    control::Stop,
    entry::{Edit, Identity},
    policy::{Mark, PortableRules, Told},
    seam::{
        Definition, Ending, HttpFailure, NotMerged, Note, Output, Refusal, Script, StepResult, TaskFailure,
        Terminals, Timeouts, ToolFailure,
    },
};
use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue};
use serde::{
    Deserialize, Deserializer, Serialize,
    de::{Error, SeqAccess, Visitor},
};
use std::{fmt, marker::PhantomData};

/// An item can take a byte on the wire and hundreds in memory, so a list from a worker is at most this long.
pub(super) const MAX_ITEMS: usize = 1 << 15;
/// How far a guest's output may run ahead of its reader.
pub(super) const OUTPUT_WINDOW_BYTES: u64 = 256 << 10;

/// The first messages. Each but `Confine` has a descriptor beside it.
#[derive(Serialize, Deserialize)]
pub(super) enum Provision {
    /// For a spare: the interpreter that it will most likely run, to load while it waits. No guest's code comes so.
    Interpreter {
        is_preview1: bool,
    },
    Code,
    /// An outermost granted directory, by its real path.
    Root(String),
    Staging,
    Shelf,
    Cgroup,
    Confine(Terms),
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Terms {
    /// The real paths of the grants.
    pub(super) granted: Vec<String>,
    /// It may list them, and has to ask for each file.
    pub(super) asks_for_files: bool,
    pub(super) memory_bytes: u64,
    pub(super) file_bytes: u64,
    pub(super) why_no_cgroup: String,
    pub(super) is_preview1: bool,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Start {
    pub(super) limits: [u64; Limit::COUNT],
    pub(super) shares_budget: bool,
    pub(super) elapsed_ns: u64,
    pub(super) charged_ns: u64,
    pub(super) room: Room,
    /// A name and JSON. With no name, it lists its tools.
    pub(super) call: Option<Option<(String, String)>>,
    pub(super) script: Option<Script>,
    pub(super) args: Vec<String>,
    pub(super) env: Vec<(String, String)>,
    pub(super) terminals: Terminals,
    pub(super) logs_in_full: bool,
    pub(super) rules: PortableRules,
    pub(super) sends_absolute_paths: bool,
    pub(super) hidden: Vec<Identity>,
    pub(super) lent: Vec<Edit>,
    pub(super) labels: Vec<Mark>,
}

/// What is left of the limits that only the outside can count.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Room {
    pub(super) audit: u64,
    pub(super) output: u64,
    pub(super) time: u64,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum FromWorker<'a> {
    Ready(Confinement),
    Call {
        ns: u64,
        #[serde(serialize_with = "as_bytes")]
        fields: &'a [u8],
    },
    Denial {
        target: &'a str,
        reason: &'a str,
        fix: Option<&'a str>,
        told: Told,
    },
    Label {
        label: &'a str,
        source: &'a str,
    },
    Output(Output, #[serde(serialize_with = "as_bytes")] &'a [u8]),
    Note(Note),
    /// Its own accounts, where it keeps them.
    Spent([u64; KEPT_INSIDE.len()]),
    /// It does nothing else until it has the [`Verdict`].
    Query(Query<'a>),
    Ask(u64, Ask),
    /// It no longer wants the answer of that id, or the body or sub-task that came with it.
    Forget(u64),
    /// They belong to the next `Reply::Lent` or `Finished`.
    Edits(List<Edit>),
    Reply(u64, Reply),
    Finished {
        ending: Option<Ending>,
        result: Option<&'a str>,
        memory_bytes: u64,
        stop: Option<Stop>,
    },
}

/// The limits that only the inside can count.
pub(super) const KEPT_INSIDE: [Limit; 4] = [Limit::Fuel, Limit::Memory, Limit::Disk, Limit::Files];

#[derive(Serialize, Deserialize)]
pub(crate) enum Query<'a> {
    Room,
    Spend(Limit, u64),
    Remaining(Limit),
    Open(&'a str),
}

#[derive(Serialize, Deserialize)]
pub(super) enum Verdict {
    Room(Result<Room, Stop>),
    Spent(Result<(), Overdrawn>),
    Remaining(u64),
    /// With the file beside it, or an errno.
    Opened(Result<(), i32>),
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Ask {
    Input,
    Send(Head),
    /// The next of the response that came with this id.
    Read(u64),
    Policy,
    Budget,
    LastRefusal,
    Tools,
    /// Has no answer. The result stays outside until it is awaited, as it does for a guest in that process.
    CallTool {
        name: String,
        input: String,
    },
    AwaitTool(u64),
    NextStep,
    FinishStep(StepResult),
    StartTask(Subtask),
    /// The outcome of the sub-task that came with this id.
    AwaitTask(u64),
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Head {
    pub(super) method: String,
    pub(super) scheme: String,
    pub(super) authority: String,
    pub(super) path_and_query: String,
    pub(super) headers: Headers,
    /// `None` if it is still being written, and has to be pulled.
    pub(super) body: Option<Bytes>,
    pub(super) timeouts: Timeouts,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Subtask {
    /// A name and bytes. `None` is the same program.
    pub(super) program: Option<(String, Bytes)>,
    pub(super) policy: String,
    pub(super) args: List<String>,
    pub(super) stdin: Bytes,
    pub(super) call: Option<(String, String)>,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Answer {
    Input(Option<Bytes>),
    /// With a small body that is already there.
    Response(Result<(u16, Headers, Vec<Piece>), HttpFailure>),
    Pieces(Vec<Piece>),
    Text(Option<String>),
    Budget(Vec<(String, u64)>),
    Refusal(Option<Refusal>),
    Tools(Vec<Definition>),
    ToolResult(Result<String, ToolFailure>),
    StepFinished(bool),
    TaskStarted(Result<(), TaskFailure>),
    TaskEnded {
        succeeded: bool,
        report: String,
        stdout: Bytes,
        stderr: Bytes,
    },
}

/// Of a body.
#[derive(Serialize, Deserialize)]
pub(crate) enum Piece {
    Data(Bytes),
    Trailers(Headers),
    Failed(HttpFailure),
    End,
}

#[derive(Serialize, Deserialize)]
pub(super) enum ToWorker {
    Start(Box<Start>),
    Verdict(Verdict),
    Answer(u64, Answer),
    /// It answers with a `Reply` of this id.
    Demand(u64, Demand),
    /// The request's body or the loan that came with this ask is no longer needed.
    Release(u64),
    /// Sent before anything that the guest could learn from.
    Labels(Vec<Mark>),
    Paused(bool),
    /// This much output has been taken in all, and whether each stream is still open.
    Taken(u64, [bool; 2]),
    Stop(Stop),
}

/// Each names the ask that it is about.
#[derive(Serialize, Deserialize)]
pub(super) enum Demand {
    Pull(u64),
    Lend(u64, Vec<String>),
    Merge(u64, String, Vec<Edit>),
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Reply {
    Pulled(Piece),
    Lent(bool),
    Merged(Result<(), NotMerged>),
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Headers(List<(String, Bytes)>);

/// Of at most [`MAX_ITEMS`].
#[derive(Serialize)]
pub(crate) struct List<T>(pub(super) Vec<T>);

impl Headers {
    pub(super) fn of(map: &HeaderMap) -> Self {
        Self(List(
            map.iter()
                .map(|(name, value)| (name.to_string(), Bytes::copy_from_slice(value.as_bytes())))
                .collect(),
        ))
    }

    pub(super) fn into_map(self) -> Option<HeaderMap> {
        let mut map = HeaderMap::new();
        for (name, value) in self.0.0 {
            map.try_append(HeaderName::try_from(name).ok()?, HeaderValue::from_maybe_shared(value).ok()?)
                .ok()?;
        }
        Some(map)
    }
}

impl Piece {
    pub(super) fn of(frame: Option<Result<http_body::Frame<Bytes>, HttpFailure>>) -> Self {
        match frame.map(|frame| frame.map(http_body::Frame::into_data)) {
            Some(Ok(Ok(data))) => Self::Data(data),
            Some(Ok(Err(other))) => {
                other.trailers_ref().map_or(Self::End, |trailers| Self::Trailers(Headers::of(trailers)))
            }
            Some(Err(failure)) => Self::Failed(failure),
            None => Self::End,
        }
    }

    pub(super) fn into_frame(self) -> Option<Result<http_body::Frame<Bytes>, HttpFailure>> {
        match self {
            Self::Data(data) => Some(Ok(http_body::Frame::data(data))),
            Self::Trailers(headers) => {
                Some(headers.into_map().map(http_body::Frame::trailers).ok_or(HttpFailure::Protocol))
            }
            Self::Failed(failure) => Some(Err(failure)),
            Self::End => None,
        }
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for List<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Items<T>(PhantomData<T>);
        impl<'de, T: Deserialize<'de>> Visitor<'de> for Items<T> {
            type Value = List<T>;

            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("a short list")
            }

            fn visit_seq<A: SeqAccess<'de>>(self, mut access: A) -> Result<List<T>, A::Error> {
                let items = std::iter::from_fn(|| access.next_element().transpose())
                    .take(MAX_ITEMS + 1)
                    .collect::<Result<Vec<T>, _>>()?;
                if items.len() > MAX_ITEMS { Err(A::Error::custom("too long")) } else { Ok(List(items)) }
            }
        }
        deserializer.deserialize_seq(Items(PhantomData))
    }
}

fn as_bytes<S: serde::Serializer>(bytes: &&[u8], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_bytes(bytes)
}
