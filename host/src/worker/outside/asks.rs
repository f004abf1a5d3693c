//! What a worker has asked for and is waiting on. Each goes to the same [`Outside`] that judges a guest in this process.

use super::{
    channel::Channel,
    demands::{RemoteLayer, Upload},
    serve::require,
};
use crate::{
    Limit,
    control::Control,
    seam::{
        self, HttpFailure, MAX_PROGRAM_BYTES, Outside, TaskOutcome, TaskProgram, TaskRequest, ToolFailure,
    },
    worker::{
        frame::malformed,
        message::{Answer, Ask, Head, Headers, Piece, Subtask, ToWorker},
    },
};
use bytes::Bytes;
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

/// Each of a guest's handles stands for at most two asks. These are beside them.
const SPARE_ASKS: u64 = 64;
const MAX_HEAD_BYTES: usize = 1 << 20;
/// Well short of what a `HeaderMap` holds, since more are added.
const MAX_HEADERS: usize = 8192;
const MAX_EAGER_BYTES: u64 = 16 << 10;
const MAX_NAME_BYTES: usize = 64 << 10;

pub(super) struct Asks {
    channel: Arc<Channel>,
    control: Arc<Control>,
    outside: Arc<dyn Outside>,
    pending: FuturesUnordered<Abortable<BoxFuture<'static, Answered>>>,
    open: HashMap<u64, Open>,
    held_bytes: u64,
}

struct Open {
    abort: AbortHandle,
    bytes: u64,
    left: Option<Left>,
}

/// What stays out here after an answer, until the worker forgets the ask that it came with.
enum Left {
    Body(u64, seam::Body),
    Call(BoxFuture<'static, Result<String, ToolFailure>>),
    Task(BoxFuture<'static, TaskOutcome>),
}

type Answered = (u64, Answer, Option<Left>);
type Answering = BoxFuture<'static, (Answer, Option<Left>)>;

impl Asks {
    pub(super) fn new(channel: Arc<Channel>, control: Arc<Control>, outside: Arc<dyn Outside>) -> Self {
        Self {
            channel,
            control,
            outside,
            pending: FuturesUnordered::new(),
            open: HashMap::new(),
            held_bytes: 0,
        }
    }

    /// `size` is that of its message, which is what it holds.
    pub(super) fn start(&mut self, id: u64, ask: Ask, size: usize) -> io::Result<()> {
        let max_asks = self.control.limit(Limit::Handles).saturating_mul(2).saturating_add(SPARE_ASKS);
        let max_bytes =
            self.control.limit(Limit::Memory).saturating_mul(2).saturating_add(2 * MAX_PROGRAM_BYTES);
        self.held_bytes += size as u64;
        require(
            !self.open.contains_key(&id)
                && (self.open.len() as u64) < max_asks
                && self.held_bytes <= max_bytes,
            "it has asked for too much at once",
        )?;
        let (abort, registration) = AbortHandle::new_pair();
        if let Ask::CallTool { name, input } = ask {
            let calling =
                self.outside.call_tool(crate::text::shorten(&name, MAX_NAME_BYTES).into_owned(), input);
            self.open.insert(id, Open { abort, bytes: size as u64, left: Some(Left::Call(calling)) });
            return Ok(());
        }
        let answering = self.answering(id, ask)?;
        self.pending.push(Abortable::new(
            answering.map(move |(answer, left)| (id, answer, left)).boxed(),
            registration,
        ));
        self.open.insert(id, Open { abort, bytes: size as u64, left: None });
        Ok(())
    }

    pub(super) fn forget(&mut self, id: u64) {
        if let Some(Open { abort, bytes, .. }) = self.open.remove(&id) {
            abort.abort();
            self.held_bytes -= bytes;
        }
    }

    pub(super) fn poll_answer(&mut self, cx: &mut Context<'_>) -> Poll<(u64, Answer)> {
        loop {
            let Some(finished) = ready!(self.pending.poll_next_unpin(cx)) else { return Poll::Pending };
            let Ok((id, answer, left)) = finished else { continue };
            let owner =
                left.as_ref().map(|left| if let Left::Body(exchange, _) = left { *exchange } else { id });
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

    fn answering(&mut self, id: u64, ask: Ask) -> io::Result<Answering> {
        let outside = self.outside.clone();
        let plain = |answering: BoxFuture<'static, Answer>| answering.map(|answer| (answer, None)).boxed();
        Ok(match ask {
            Ask::Input => plain(poll_fn(move |cx| outside.poll_input(cx).map(Answer::Input)).boxed()),
            Ask::Policy => {
                plain(Box::pin(async move { Answer::Text(Some(outside.describe_policy().await)) }))
            }
            Ask::Budget => plain(Box::pin(async move { Answer::Budget(outside.budget().await) })),
            Ask::LastRefusal => plain(Box::pin(async move { Answer::Refusal(outside.last_refusal().await) })),
            Ask::Tools => plain(Box::pin(async move { Answer::Tools(outside.list_tools().await) })),
            Ask::NextStep => plain(Box::pin(async move { Answer::Text(outside.next_step().await) })),
            Ask::FinishStep(result) => {
                plain(Box::pin(
                    async move { Answer::StepFinished(outside.finish_step(result).await.is_ok()) },
                ))
            }
            Ask::CallTool { .. } => unreachable!("it has no answer"),
            Ask::AwaitTool(call) => match self.take_left(call) {
                Some(Left::Call(calling)) => plain(calling.map(Answer::ToolResult).boxed()),
                _ => return Err(malformed("it waited for a call that it does not have")),
            },
            Ask::Send(head) => self.send(id, head)?,
            Ask::Read(exchange) => match self.take_left(exchange) {
                Some(Left::Body(_, body)) => read(exchange, body).boxed(),
                _ => return Err(malformed("it read a response that it does not have")),
            },
            Ask::StartTask(subtask) => self.start_task(id, subtask),
            Ask::AwaitTask(task) => {
                let Some(Left::Task(running)) = self.take_left(task) else {
                    return Err(malformed("it waited for a sub-task that it does not have"));
                };
                plain(Box::pin(running.map(|TaskOutcome { succeeded, report, stdout, stderr }| {
                    Answer::TaskEnded { succeeded, report, stdout: stdout.into(), stderr: stderr.into() }
                })))
            }
        })
    }

    fn send(&self, id: u64, head: Head) -> io::Result<Answering> {
        let Head { method, scheme, authority, path_and_query, headers, body, timeouts } = head;
        let headers = headers.into_map().ok_or_else(|| malformed("it sent headers that are not valid"))?;
        let header_bytes: usize = headers.iter().map(|(name, value)| name.as_str().len() + value.len()).sum();
        if header_bytes + method.len() + scheme.len() + authority.len() + path_and_query.len()
            > MAX_HEAD_BYTES
            || headers.len() > MAX_HEADERS
        {
            self.channel.send(&ToWorker::Release(id));
            return Ok(Box::pin(async { (Answer::Response(Err(HttpFailure::Protocol)), None) }));
        }
        // Only a body that is here in full counts as whole, which is what spares it a second look from flow.
        let body = match body {
            Some(bytes) => Full::new(bytes).map_err(|never| match never {}).boxed_unsync(),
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
            if matches!(seam::content_length(&head.headers), Ok(Some(..=MAX_EAGER_BYTES))) {
                add_ready(&mut pieces, &mut body).await;
            }
            (
                Answer::Response(Ok((head.status.as_u16(), Headers::of(&head.headers), pieces))),
                Some(Left::Body(id, body)),
            )
        }))
    }

    fn start_task(&self, id: u64, Subtask { program, policy, args, stdin, call }: Subtask) -> Answering {
        let program = program.map_or(TaskProgram::Same, |(name, bytes): (String, Bytes)| {
            TaskProgram::Bytes { name, bytes: bytes.into() }
        });
        let request = TaskRequest { program, policy, args: args.0, stdin: stdin.into(), call };
        let (outside, layer) =
            (self.outside.clone(), RemoteLayer::new(self.channel.clone(), self.outside.clone(), id));
        Box::pin(async move {
            match outside.start_task(request, Arc::new(layer)).await {
                Ok(running) => (Answer::TaskStarted(Ok(())), Some(Left::Task(running))),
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
        let Some(frame) = futures::future::poll_immediate(body.frame()).await else { break };
        pieces.push(Piece::of(frame));
    }
}
