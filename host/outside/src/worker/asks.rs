//! What a worker has asked for and is waiting on. Each goes to the same [`Outside`] that judges a
//! guest in this process.

use super::{
    channel::Channel,
    demands::{RemoteLayer, Upload},
};
use futures::{
    FutureExt, StreamExt,
    future::{AbortHandle, Abortable, BoxFuture},
    stream::FuturesUnordered,
};
use http_body_util::{BodyExt, Full};
use std::{
    collections::HashMap,
    future::poll_fn,
    io,
    sync::Arc,
    task::{Context, Poll, ready},
};
use wasmhost_policy::Limit;
use wasmhost_protocol::{
    control::Control,
    entry::Edit,
    seam,
    seam::{HttpFailure, MAX_PROGRAM_BYTES, Outside, TaskRequest},
    wire::{
        frame::{malformed, require},
        message::{Answer, Ask, Head, Headers, Piece, ToWorker},
    },
};

/// Each of a guest's handles stands for at most two asks. This many more are allowed beside those.
const SPARE_ASKS: u64 = 64;
const MAX_HEAD_BYTES: usize = 1 << 20;
/// Well short of what a `HeaderMap` holds, since more are added.
const MAX_HEADERS: usize = 8192;
/// A body up to this size goes along with its head if it has arrived, which spares a round trip.
const MAX_EAGER_BYTES: u64 = 16 << 10;

pub(super) struct OpenAsks {
    channel: Arc<Channel>,
    control: Arc<Control>,
    outside: Arc<dyn Outside>,
    pending: FuturesUnordered<Abortable<BoxFuture<'static, Answered>>>,
    open: HashMap<u64, Open>,
    /// The sum of `bytes` over the open asks.
    held_bytes: u64,
}

struct Open {
    abort: AbortHandle,
    /// The size of the ask's message, for as long as the host may be holding that.
    bytes: u64,
    left: Option<Left>,
}

/// What stays out here after an answer, until the worker forgets the ask that it came with.
enum Left {
    /// A response's body, and the id of the ask that sent its request.
    Body(u64, seam::Body),
    /// A started ask or a sub-task, which the worker has yet to await.
    Later(BoxFuture<'static, Answer>),
}

type Answered = (u64, Answer, Option<Left>);
type Answering = BoxFuture<'static, (Answer, Option<Left>)>;

impl OpenAsks {
    pub(super) fn new(
        channel: Arc<Channel>,
        control: Arc<Control>,
        outside: Arc<dyn Outside>,
    ) -> Self {
        Self {
            channel,
            control,
            outside,
            pending: FuturesUnordered::new(),
            open: HashMap::new(),
            held_bytes: 0,
        }
    }

    /// Starts the ask `id`. `size` is that of its message, which stands for the memory that it
    /// holds. An error means that the worker has broken the protocol.
    pub(super) fn start(
        &mut self,
        id: u64,
        ask: Ask,
        edits: Vec<Edit>,
        size: usize,
    ) -> io::Result<()> {
        let max_asks = self
            .control
            .limit(Limit::Handles)
            .saturating_mul(2)
            .saturating_add(SPARE_ASKS);
        let max_bytes = self
            .control
            .limit(Limit::Memory)
            .saturating_mul(2)
            .saturating_add(2 * MAX_PROGRAM_BYTES);
        self.held_bytes += size as u64;
        require(
            !self.open.contains_key(&id)
                && (self.open.len() as u64) < max_asks
                && self.held_bytes <= max_bytes,
            "it has asked for too much at once",
        )?;
        let (abort, registration) = AbortHandle::new_pair();
        let answering = match ask {
            Ask::Plain(ask) if ask.is_started() => {
                let later = ask.put_to(self.outside.clone()).map(Answer::Plain).boxed();
                self.open.insert(
                    id,
                    Open {
                        abort,
                        bytes: size as u64,
                        left: Some(Left::Later(later)),
                    },
                );
                return Ok(());
            }
            ask => self.answering(id, ask, edits)?,
        };
        self.pending.push(Abortable::new(
            answering
                .map(move |(answer, left)| (id, answer, left))
                .boxed(),
            registration,
        ));
        self.open.insert(
            id,
            Open {
                abort,
                bytes: size as u64,
                left: None,
            },
        );
        Ok(())
    }

    /// Cancels the ask `id`, and drops what it left out here. An unknown id is ignored.
    pub(super) fn forget(&mut self, id: u64) {
        if let Some(Open { abort, bytes, .. }) = self.open.remove(&id) {
            abort.abort();
            self.held_bytes -= bytes;
        }
    }

    pub(super) fn poll_answer(&mut self, cx: &mut Context<'_>) -> Poll<(u64, Answer)> {
        loop {
            // No waker is needed: only the task that polls this adds asks, and it then polls again.
            let Some(finished) = ready!(self.pending.poll_next_unpin(cx)) else {
                return Poll::Pending;
            };
            let Ok((id, answer, left)) = finished else {
                // The worker has forgotten this ask.
                continue;
            };
            // A body goes back under the id of its request, and not of the read that borrowed it.
            let owner = left.as_ref().map(|left| {
                if let Left::Body(exchange, _) = left {
                    *exchange
                } else {
                    id
                }
            });
            if let Some(open) = owner.and_then(|owner| self.open.get_mut(&owner)) {
                open.left = left;
            }
            // A sub-task's bytes are held for as long as it runs. A request's have been sent.
            match self.open.get_mut(&id).filter(|_| owner == Some(id)) {
                Some(open) if matches!(answer, Answer::Response(_)) => {
                    self.held_bytes -= std::mem::take(&mut open.bytes)
                }
                Some(_) => {}
                None => self.forget(id),
            }
            return Poll::Ready((id, answer));
        }
    }

    fn answering(&mut self, id: u64, ask: Ask, edits: Vec<Edit>) -> io::Result<Answering> {
        let outside = self.outside.clone();
        let plain =
            |answering: BoxFuture<'static, Answer>| answering.map(|answer| (answer, None)).boxed();
        Ok(match ask {
            Ask::Plain(ask) => plain(ask.put_to(outside).map(Answer::Plain).boxed()),
            Ask::Await(started) => match self.take_left(started) {
                Some(Left::Later(later)) => plain(later),
                _ => return Err(malformed("it waited for something that it has not started")),
            },
            Ask::Input => {
                plain(poll_fn(move |cx| outside.poll_input(cx).map(Answer::Input)).boxed())
            }
            Ask::ShowEdits => plain(Box::pin(async move {
                outside.show_edits(edits).map(|()| Answer::EditsShown).await
            })),
            Ask::Send(head) => self.send(id, head)?,
            Ask::Read(exchange) => match self.take_left(exchange) {
                Some(Left::Body(_, body)) => read(exchange, body).boxed(),
                _ => return Err(malformed("it read a response that it does not have")),
            },
            Ask::StartTask(request) => self.start_task(id, request),
        })
    }

    fn send(&self, id: u64, head: Head) -> io::Result<Answering> {
        let Head {
            method,
            scheme,
            authority,
            path_and_query,
            headers,
            body,
            timeouts,
        } = head;
        let headers = headers
            .into_map()
            .ok_or_else(|| malformed("it sent headers that are not valid"))?;
        let header_bytes: usize = headers
            .iter()
            .map(|(name, value)| name.as_str().len() + value.len())
            .sum();
        if header_bytes + method.len() + scheme.len() + authority.len() + path_and_query.len()
            > MAX_HEAD_BYTES
            || headers.len() > MAX_HEADERS
        {
            // No `Upload` is made, whose drop would tell the worker that it can let the body go.
            self.channel.send(&ToWorker::Release(id));
            return Ok(Box::pin(async {
                (Answer::Response(Err(HttpFailure::Protocol)), None)
            }));
        }
        // Only a body that is here in full counts as whole, which is what spares it a second look
        // from flow.
        let body = match body {
            Some(bytes) => Full::new(bytes)
                .map_err(|never| match never {})
                .boxed_unsync(),
            None => Upload::new(self.channel.clone(), id).boxed_unsync(),
        };
        let sending = self.outside.send(seam::Request {
            method,
            scheme,
            authority,
            path_and_query,
            headers,
            body,
            timeouts,
        });
        Ok(Box::pin(async move {
            let (head, mut body) = match sending.await {
                Ok(response) => response.into_parts(),
                Err(failure) => return (Answer::Response(Err(failure)), None),
            };
            let mut pieces = Vec::new();
            if matches!(
                seam::content_length(&head.headers),
                Ok(Some(..=MAX_EAGER_BYTES))
            ) {
                add_ready(&mut pieces, &mut body).await;
            }
            (
                Answer::Response(Ok((
                    head.status.as_u16(),
                    Headers::of(&head.headers),
                    pieces,
                ))),
                Some(Left::Body(id, body)),
            )
        }))
    }

    fn start_task(&self, id: u64, request: TaskRequest) -> Answering {
        let (outside, layer) = (
            self.outside.clone(),
            RemoteLayer::new(self.channel.clone(), self.outside.clone(), id),
        );
        Box::pin(async move {
            match outside.start_task(request, Arc::new(layer)).await {
                Ok(running) => (
                    Answer::TaskStarted(Ok(())),
                    Some(Left::Later(running.map(Answer::TaskEnded).boxed())),
                ),
                Err(failure) => (Answer::TaskStarted(Err(failure)), None),
            }
        })
    }

    fn take_left(&mut self, id: u64) -> Option<Left> {
        self.open.get_mut(&id)?.left.take()
    }
}

async fn read(exchange: u64, mut body: seam::Body) -> (Answer, Option<Left>) {
    let mut pieces = vec![Piece::of(body.frame().await)];
    add_ready(&mut pieces, &mut body).await;
    (Answer::Pieces(pieces), Some(Left::Body(exchange, body)))
}

/// What follows data at once is most often the end, and sending it along spares a round trip.
async fn add_ready(pieces: &mut Vec<Piece>, body: &mut seam::Body) {
    while pieces.len() < 2 && matches!(pieces.last(), None | Some(Piece::Data(_))) {
        let Some(frame) = futures::future::poll_immediate(body.frame()).await else {
            break;
        };
        pieces.push(Piece::of(frame));
    }
}
