//! A worker's side of its talk with the host: which asks are open, and what it has been told.

use crate::worker::{exit, session::socket::HostSocket};
use futures::FutureExt;
use http_body_util::BodyExt;
use parking_lot::Mutex;
use std::{
    collections::HashMap,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, Waker, ready},
};
use tokio::sync::oneshot;
use wasmhost_policy::Mark;
use wasmhost_protocol::{
    control::{Control, Paused},
    seam,
    seam::{Layer, NotMerged},
    wire::message::{Answer, Ask, Demand, FromWorker, Piece, Reply, ToWorker},
};

pub(super) struct Conversation {
    pub(super) host: Arc<HostSocket>,
    control: Arc<Control>,
    pub(super) state: Mutex<Known>,
}

#[derive(Default)]
pub(super) struct Known {
    /// The id of the latest ask.
    asked: u64,
    waiting: HashMap<u64, oneshot::Sender<Answer>>,
    /// What the outside may come back for, by the ask that it went with.
    lent: HashMap<u64, Offered>,
    /// A copy of the session's labels, so that a file call need not ask the host for them.
    pub(super) labels: Arc<[Mark]>,
    /// The open ask for stdin, if there is one.
    pub(super) input: Option<Asking>,
    /// Holds this worker's clock still for as long as the host's is.
    paused: Option<Paused>,
    /// The bytes of output that the guest has written, to both streams together.
    pub(super) written: u64,
    /// How many of those the host has said are taken.
    pub(super) taken: u64,
    /// For stdout and stderr, whether the reader has gone.
    pub(super) is_closed: [bool; 2],
    /// Wakes a guest that waits for the host to take more output.
    pub(super) writer: Option<Waker>,
}

/// What goes with an ask but cannot be sent: a body that is still being written, or the files for a
/// sub-task.
#[derive(Clone)]
pub(super) enum Offered {
    Body(Arc<tokio::sync::Mutex<seam::Body>>),
    Layer(Arc<dyn Layer>),
}

/// An answer that is on its way. Dropping it withdraws the ask, and whatever stays outside under
/// its id.
pub(super) struct Asking {
    pub(super) conversation: Arc<Conversation>,
    pub(super) id: u64,
    answer: oneshot::Receiver<Answer>,
    /// The ask leaves something outside that outlasts the answer: a response's body, a tool's call
    /// or a sub-task.
    leaves_something: bool,
}

impl Conversation {
    pub(super) fn new(host: Arc<HostSocket>, control: Arc<Control>, labels: Vec<Mark>) -> Self {
        Self {
            host,
            control,
            state: Mutex::new(Known {
                labels: labels.into(),
                ..Known::default()
            }),
        }
    }

    /// Handles the host's messages until the socket fails, and then ends the process.
    pub(super) async fn dispatch(self: Arc<Self>) {
        _ = self.host.listen(|message| self.handle(message)).await;
        exit(70);
    }

    /// Sends `ask` at once, whether or not the result is ever polled. `lent` is kept until the host
    /// releases it.
    pub(super) fn ask(self: &Arc<Self>, ask: Ask, lent: Option<Offered>) -> Asking {
        let ((sender, answer), mut state) = (oneshot::channel(), self.state.lock());
        state.asked += 1;
        let (id, leaves_something) = (state.asked, ask.leaves_something());
        state.waiting.insert(id, sender);
        state.lent.extend(lent.map(|lent| (id, lent)));
        drop(state);
        self.host.send(&FromWorker::Ask(id, ask));
        Asking {
            conversation: self.clone(),
            id,
            answer,
            leaves_something,
        }
    }

    fn handle(self: &Arc<Self>, message: ToWorker) {
        let mut state = self.state.lock();
        match message {
            // Nobody is waiting if the ask was withdrawn while its answer was on the way.
            ToWorker::Answer(id, answer) => {
                if let Some(waiting) = state.waiting.remove(&id) {
                    _ = waiting.send(answer);
                }
            }
            ToWorker::Demand(id, demand) => {
                let (Demand::Pull(about) | Demand::Lend(about, _) | Demand::Merge(about, ..)) =
                    demand;
                // On a task of its own: a pull waits for the guest, which may wait for another
                // message.
                tokio::spawn(meet(
                    self.host.clone(),
                    id,
                    demand,
                    state.lent.get(&about).cloned(),
                ));
            }
            ToWorker::Release(id) => {
                let released = state.lent.remove(&id);
                drop(state);
                drop(released);
            }
            ToWorker::Labels(marks) => marks.into_iter().for_each(|mark| _ = state.mark(mark)),
            ToWorker::Paused(is_paused) => state.paused = is_paused.then(|| self.control.pause()),
            ToWorker::Taken(bytes, is_open) => {
                (state.taken, state.is_closed) = (bytes, is_open.map(|is_open| !is_open));
                state.writer.take().into_iter().for_each(Waker::wake);
            }
            ToWorker::Stop(stop) => _ = self.control.stop(stop),
            // These are read by the code that blocks for them, and so are out of turn here.
            ToWorker::Start(_) | ToWorker::Verdict(_) => exit(70),
        }
    }
}

/// Answers a demand of the host's from what was lent with the ask that it names.
async fn meet(host: Arc<HostSocket>, id: u64, demand: Demand, lent: Option<Offered>) {
    let reply = match (demand, lent) {
        (Demand::Pull(_), Some(Offered::Body(body))) => {
            Reply::Pulled(Piece::of(body.lock().await.frame().await))
        }
        (Demand::Lend(_, roots), Some(Offered::Layer(layer))) => Reply::Lent(
            layer
                .lend(roots)
                .await
                .map(|edits| host.queue_edits(edits))
                .is_some(),
        ),
        (Demand::Merge(_, subtask, edits), Some(Offered::Layer(layer))) => {
            Reply::Merged(layer.merge(subtask, edits).await)
        }
        _ => Reply::Merged(Err(NotMerged::Stopped)),
    };
    host.send(&FromWorker::Reply(id, reply));
}

impl Known {
    /// Adds `mark` unless its label is already held. Returns whether it was added.
    pub(super) fn mark(&mut self, mark: Mark) -> bool {
        let is_new = self.labels.iter().all(|held| held.label != mark.label);
        if is_new {
            self.labels = self.labels.iter().cloned().chain([mark]).collect();
        }
        is_new
    }
}

impl Future for Asking {
    type Output = Answer;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Answer> {
        Poll::Ready(ready!(self.answer.poll_unpin(cx)).unwrap_or_else(|_| exit(70)))
    }
}

impl Drop for Asking {
    fn drop(&mut self) {
        let is_unanswered = self
            .conversation
            .state
            .lock()
            .waiting
            .remove(&self.id)
            .is_some();
        if is_unanswered || self.leaves_something {
            self.conversation.host.queue(&FromWorker::Forget(self.id));
        }
    }
}
