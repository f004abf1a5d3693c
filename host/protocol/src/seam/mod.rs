//! The one interface between the inside, where the guest runs, and the outside, which holds
//! secrets, keys, the network and the right to write real files.
//!
//! Only plain data crosses it, and the outside judges all of that for itself.
//!
//! The inside starts from a `Setup`, and ends by handing back a `Finished`. In between it calls
//! `Outside`: with a `Notice` where it needs no answer, with one of `PlainAsks` where it does, and
//! with the trait's own methods for streams. `Layer` is the one call in the other direction.

mod ask;
mod files;
mod guest_api;
mod http;
mod layer;
mod list;
mod notice;
mod packages;
mod process;
mod program;
mod recording;
mod setup;

pub use self::http::{Body, HttpFailure, Request, Response, Timeouts, content_length};
use crate::{control::Stopped, entry::Edit};
pub use ask::{Carrier, PlainAnswer, PlainAsk, PlainAsks};
use bytes::Bytes;
pub use files::{FILE_PIECE_BYTES, FileAction, FileAnswer, FileFailure, FileRequest};
use futures::future::BoxFuture;
pub use guest_api::{
    Note, Refusal, ServedCall, TaskFailure, TaskOutcome, TaskProgram, TaskRequest, ToolAnswer,
    ToolFailure,
};
pub use layer::{Layer, NotMerged, handed_over, lender_name, lending_number, lent};
pub use list::{List, MAX_ITEMS};
pub(crate) use notice::as_bytes;
pub use notice::{Notice, Output};
pub use packages::{Delivery, InstallFailure, InstallRequest};
pub use process::{FIRST_PROCESS, Launch, NextStep, ProcessEvent, SHELL, Status, StepResult, Work};
pub use program::{Built, MAX_PROGRAM_BYTES, Surface};
pub use recording::{Played, STATE_TRACK, Taping, Waiting};
pub use setup::{Call, Ending, FileSetup, Finished, Opener, Script, Setup, Stager, Terminals};
use std::{
    sync::Arc,
    task::{Context, Poll},
};
use wasmhost_policy::{Mark, Result};

/// All that the inside can ask for: notices, plain asks, and the streams here.
///
/// A stream has state at both ends, so a worker carries each by hand. Prefer a [`Notice`] or a line
/// in [`PlainAsks`], which need no such code.
pub trait Outside: PlainAsks {
    /// Passes on a notice. Fails if the session is stopped, which includes the case that this very
    /// notice takes the log or the output past its limit.
    fn tell(&self, notice: Notice<'_>) -> Result<(), Stopped>;

    /// The labels that the session holds now.
    fn labels(&self) -> Arc<[Mark]>;

    /// The next bytes of stdin, never empty, or `None` at its end.
    fn poll_input(&self, cx: &mut Context<'_>) -> Poll<Option<Bytes>>;

    /// Ready once the stream can take more: `true`, or `false` if its reader has gone.
    fn poll_output(&self, stream: Output, cx: &mut Context<'_>) -> Poll<bool>;

    /// Judges `request` before it returns, so that a denial is on record even if nobody waits for
    /// the answer.
    fn send(&self, request: Request) -> BoxFuture<'static, Result<Response, HttpFailure>>;

    /// For a worker, the file with the compiled code of a [`Launch::program`].
    fn open_code(&self, _program: &str) -> std::io::Result<std::fs::File> {
        Err(std::io::ErrorKind::NotFound.into())
    }

    /// The piece of this number of a track that is being played, or `None` past its end. It blocks.
    fn recorded(&self, track: u32, piece: u64) -> Result<Option<Bytes>, Stopped>;

    /// Lets a person see what the guest has changed so far.
    fn show_edits(&self, edits: Vec<Edit>) -> BoxFuture<'_, ()>;

    /// Starts a sub-task, and gives the future of its outcome. Dropping that cancels the sub-task.
    /// `layer` is the caller's staged files, which the sub-task starts from and merges into.
    fn start_task(
        &self,
        request: TaskRequest,
        layer: Arc<dyn Layer>,
    ) -> BoxFuture<'_, Result<BoxFuture<'static, TaskOutcome>, TaskFailure>>;
}
