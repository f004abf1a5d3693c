//! The outside, as the gate sees it from a worker.
//!
//! A notice is queued and has no answer. Anything else is an ask with an id, which `conversation`
//! matches with its answer. `bodies` carries HTTP on top of that.

mod bodies;
mod conversation;

use crate::worker::{exit, session::socket::HostSocket};
use bytes::Bytes;
use conversation::{Conversation, Offered};
use futures::{FutureExt, future::BoxFuture};
use std::{
    sync::Arc,
    task::{Context, Poll},
};
use wasmhost_policy::{Limit, Mark, text};
use wasmhost_protocol::{
    control::{Control, Stopped},
    entry::Edit,
    seam,
    seam::{
        Carrier, HttpFailure, Layer, MAX_ITEMS, Note, Notice, Output, Outside, PlainAnswer,
        PlainAsk, ProcessEvent, TaskFailure, TaskOutcome, TaskRequest,
    },
    wire::message::{Answer, Ask, FromWorker, OUTPUT_WINDOW_BYTES, Query, Verdict},
};

pub(super) struct RemoteOutside(Arc<Conversation>);

impl RemoteOutside {
    /// Starts a task that listens to the host for as long as the process lives.
    pub(super) fn connect(host: Arc<HostSocket>, control: Arc<Control>, labels: Vec<Mark>) -> Self {
        let conversation = Arc::new(Conversation::new(host, control, labels));
        tokio::spawn(conversation.clone().dispatch());
        Self(conversation)
    }
}

impl Carrier for RemoteOutside {
    fn carry(&self, ask: PlainAsk) -> BoxFuture<'static, PlainAnswer> {
        // The answer may depend on what has been spent in here.
        self.0.host.queue_accounts();
        let is_started = ask.is_started();
        let mut asking = self.0.ask(Ask::Plain(ask), None);
        Box::pin(async move {
            // Such an ask has no answer of its own. Its result stays outside until it is awaited.
            let answer = if is_started {
                asking.conversation.ask(Ask::Await(asking.id), None).await
            } else {
                (&mut asking).await
            };
            let Answer::Plain(answer) = answer else {
                exit(70)
            };
            answer
        })
    }
}

impl Outside for RemoteOutside {
    fn tell(&self, notice: Notice<'_>) -> Result<(), Stopped> {
        let Conversation { host, state, .. } = &*self.0;
        // Counted in here too, so that the guest stops at the very call that passes a limit.
        let cost = match &notice {
            Notice::Call { fields, .. } => Some((Limit::Audit, fields.len())),
            Notice::Note(Note { message, data, .. }) => Some((
                Limit::Audit,
                message.len() + data.as_ref().map_or(0, String::len),
            )),
            Notice::Output(_, bytes) => {
                state.lock().written += bytes.len() as u64;
                Some((Limit::Output, bytes.len()))
            }
            Notice::Process(_, ProcessEvent::Started { args, .. }) => {
                Some((Limit::Audit, args.0.iter().map(String::len).sum()))
            }
            Notice::Origin(path) => Some((Limit::Audit, path.len())),
            Notice::Recorded(_, bytes) => Some((Limit::Audit, bytes.len())),
            Notice::Denial(_)
            | Notice::Running(_)
            | Notice::Process(..)
            | Notice::Checkpoint(_)
            | Notice::Played(_) => None,
            Notice::Label { label, source } => {
                let mark = Mark {
                    label: (*label).to_owned(),
                    source: text::shorten(source, 512).into_owned(),
                };
                // A new label cannot wait in the buffer: a request that is being sent has to be cut
                // off at once.
                if state.lock().mark(mark) {
                    host.send(&FromWorker::Notice(notice));
                }
                return Ok(());
            }
        };
        host.queue(&FromWorker::Notice(notice));
        cost.map_or(Ok(()), |(limit, bytes)| host.charge(limit, bytes))
    }

    fn labels(&self) -> Arc<[Mark]> {
        self.0.state.lock().labels.clone()
    }

    fn poll_input(&self, cx: &mut Context<'_>) -> Poll<Option<Bytes>> {
        // The ask is kept between polls. Dropping it would withdraw it, and could lose input.
        let earlier = self.0.state.lock().input.take();
        let mut asking = earlier.unwrap_or_else(|| self.0.ask(Ask::Input, None));
        match asking.poll_unpin(cx) {
            Poll::Ready(Answer::Input(bytes)) => Poll::Ready(bytes),
            Poll::Ready(_) => exit(70),
            Poll::Pending => {
                self.0.state.lock().input = Some(asking);
                Poll::Pending
            }
        }
    }

    fn poll_output(&self, stream: Output, cx: &mut Context<'_>) -> Poll<bool> {
        let mut state = self.0.state.lock();
        let is_closed = state.is_closed[stream as usize];
        // The window keeps a guest from running far ahead of a slow reader.
        if is_closed || state.written - state.taken < OUTPUT_WINDOW_BYTES {
            return Poll::Ready(!is_closed);
        }
        state.writer = Some(cx.waker().clone());
        Poll::Pending
    }

    fn send(
        &self,
        request: seam::Request,
    ) -> BoxFuture<'static, Result<seam::Response, HttpFailure>> {
        bodies::send(&self.0, request)
    }

    fn recorded(&self, track: u32, piece: u64) -> Result<Option<Bytes>, Stopped> {
        match self.0.host.query(Query::Recorded(track, piece)) {
            Verdict::Recorded(piece) => piece,
            _ => exit(70),
        }
    }

    fn show_edits(&self, edits: Vec<Edit>) -> BoxFuture<'_, ()> {
        self.0.host.queue_edits(edits);
        Box::pin(self.0.ask(Ask::ShowEdits, None).map(drop))
    }

    fn start_task(
        &self,
        request: TaskRequest,
        layer: Arc<dyn Layer>,
    ) -> BoxFuture<'_, Result<BoxFuture<'static, TaskOutcome>, TaskFailure>> {
        Box::pin(async move {
            // The host would take a longer list for an attack, and end the session.
            if request.args.0.len() > MAX_ITEMS {
                return Err(TaskFailure::Invalid(format!(
                    "a sub-task takes at most {MAX_ITEMS} arguments"
                )));
            }
            let mut starting = self
                .0
                .ask(Ask::StartTask(request), Some(Offered::Layer(layer)));
            let Answer::TaskStarted(started) = (&mut starting).await else {
                exit(70)
            };
            started?;
            let ending = self.0.ask(Ask::Await(starting.id), None);
            let ended = async move {
                let Answer::TaskEnded(outcome) = ending.await else {
                    exit(70)
                };
                // Kept until now, because dropping it cancels the sub-task.
                drop(starting);
                outcome
            };
            Ok(ended.boxed())
        })
    }
}
