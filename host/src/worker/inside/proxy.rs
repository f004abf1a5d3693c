//! The outside, as the gate sees it from a worker.

use super::{bodies, link::Link};
use crate::{
    Denial, Limit,
    control::{Control, Stopped},
    pause::Paused,
    policy::Mark,
    seam::{
        self, Definition, HttpFailure, Layer, NotMerged, Note, Output, Outside, Refusal, StepResult,
        TaskFailure, TaskOutcome, TaskProgram, TaskRequest, ToolFailure,
    },
    worker::{
        entry::exit,
        message::{
            Answer, Ask, Demand, FromWorker, List, MAX_ITEMS, OUTPUT_WINDOW_BYTES, Piece, Reply, Subtask,
            ToWorker,
        },
    },
};
use bytes::Bytes;
use futures::{FutureExt, future::BoxFuture};
use http_body_util::BodyExt;
use parking_lot::Mutex;
use std::{
    collections::HashMap,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, Waker, ready},
};
use tokio::sync::oneshot;

pub(super) struct Proxy {
    link: Arc<Link>,
    control: Arc<Control>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    asked: u64,
    waiting: HashMap<u64, oneshot::Sender<Answer>>,
    /// What the outside may come back for, by the ask that it went with.
    lent: HashMap<u64, Lent>,
    labels: Arc<[Mark]>,
    input: Option<Asking>,
    paused: Option<Paused>,
    written: u64,
    taken: u64,
    is_closed: [bool; 2],
    writer: Option<Waker>,
}

#[derive(Clone)]
pub(super) enum Lent {
    Body(Arc<tokio::sync::Mutex<seam::Body>>),
    Layer(Arc<dyn Layer>),
}

/// An answer that is on its way. Dropping it withdraws the ask, and whatever stays outside under its id.
pub(super) struct Asking {
    pub(super) proxy: Arc<Proxy>,
    pub(super) id: u64,
    answer: oneshot::Receiver<Answer>,
    /// A response's body, a tool's call or a sub-task, which outlasts the answer.
    leaves_something: bool,
}

impl Proxy {
    pub(super) fn new(link: Arc<Link>, control: Arc<Control>, labels: Vec<Mark>) -> Self {
        Self { link, control, state: Mutex::new(State { labels: labels.into(), ..State::default() }) }
    }

    pub(super) async fn dispatch(self: Arc<Self>) {
        _ = self.link.listen(|message| self.handle(message)).await;
        exit(70);
    }

    pub(super) fn ask(self: &Arc<Self>, ask: Ask, lent: Option<Lent>) -> Asking {
        let ((sender, answer), mut state) = (oneshot::channel(), self.state.lock());
        state.asked += 1;
        let (id, leaves_something) =
            (state.asked, matches!(ask, Ask::Send(_) | Ask::CallTool { .. } | Ask::StartTask(_)));
        state.waiting.insert(id, sender);
        state.lent.extend(lent.map(|lent| (id, lent)));
        drop(state);
        self.link.send(&FromWorker::Ask(id, ask));
        Asking { proxy: self.clone(), id, answer, leaves_something }
    }

    fn handle(self: &Arc<Self>, message: ToWorker) {
        let mut state = self.state.lock();
        match message {
            ToWorker::Answer(id, answer) => _ = state.waiting.remove(&id).map(|waiting| waiting.send(answer)),
            ToWorker::Demand(id, demand) => {
                let (Demand::Pull(about) | Demand::Lend(about, _) | Demand::Merge(about, ..)) = demand;
                tokio::spawn(meet(self.link.clone(), id, demand, state.lent.get(&about).cloned()));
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
            ToWorker::Start(_) | ToWorker::Verdict(_) => exit(70),
        }
    }
}

async fn meet(link: Arc<Link>, id: u64, demand: Demand, lent: Option<Lent>) {
    let reply = match (demand, lent) {
        (Demand::Pull(_), Some(Lent::Body(body))) => {
            Reply::Pulled(Piece::of(body.lock().await.frame().await))
        }
        (Demand::Lend(_, roots), Some(Lent::Layer(layer))) => {
            Reply::Lent(layer.lend(roots).await.map(|edits| link.queue_edits(edits)).is_some())
        }
        (Demand::Merge(_, subtask, edits), Some(Lent::Layer(layer))) => {
            Reply::Merged(layer.merge(subtask, edits).await)
        }
        _ => Reply::Merged(Err(NotMerged::Stopped)),
    };
    link.send(&FromWorker::Reply(id, reply));
}

impl State {
    /// Whether it is new.
    fn mark(&mut self, mark: Mark) -> bool {
        let is_new = self.labels.iter().all(|held| held.label != mark.label);
        if is_new {
            self.labels = self.labels.iter().cloned().chain([mark]).collect();
        }
        is_new
    }
}

/// The answer, which has to be of this shape.
macro_rules! answer {
    ($asking:expr, $pattern:pat => $value:expr) => {{
        let asking = $asking;
        Box::pin(async move {
            let $pattern = asking.await else { exit(70) };
            $value
        })
    }};
}

impl Outside for Arc<Proxy> {
    fn record_call(&self, ns: u64, fields: &[u8]) -> Result<(), Stopped> {
        self.link.queue(&FromWorker::Call { ns, fields });
        self.link.charge(Limit::Audit, fields.len())
    }

    fn record_denial(&self, Denial { target, reason, fix, told, .. }: Denial) {
        self.link.queue(&FromWorker::Denial { target: &target, reason: &reason, fix: fix.as_deref(), told });
    }

    fn labels(&self) -> Arc<[Mark]> {
        self.state.lock().labels.clone()
    }

    fn add_label(&self, label: &str, source: &str) {
        if self
            .state
            .lock()
            .mark(Mark { label: label.to_owned(), source: crate::text::shorten(source, 512).into_owned() })
        {
            self.link.send(&FromWorker::Label { label, source });
        }
    }

    fn poll_input(&self, cx: &mut Context<'_>) -> Poll<Option<Bytes>> {
        let earlier = self.state.lock().input.take();
        let mut asking = earlier.unwrap_or_else(|| self.ask(Ask::Input, None));
        match asking.poll_unpin(cx) {
            Poll::Ready(Answer::Input(bytes)) => Poll::Ready(bytes),
            Poll::Ready(_) => exit(70),
            Poll::Pending => {
                self.state.lock().input = Some(asking);
                Poll::Pending
            }
        }
    }

    fn poll_output(&self, stream: Output, cx: &mut Context<'_>) -> Poll<bool> {
        let mut state = self.state.lock();
        let is_closed = state.is_closed[stream as usize];
        if is_closed || state.written - state.taken < OUTPUT_WINDOW_BYTES {
            return Poll::Ready(!is_closed);
        }
        state.writer = Some(cx.waker().clone());
        Poll::Pending
    }

    fn write_output(&self, stream: Output, bytes: &[u8]) -> Result<(), Stopped> {
        self.state.lock().written += bytes.len() as u64;
        self.link.queue(&FromWorker::Output(stream, bytes));
        self.link.charge(Limit::Output, bytes.len())
    }

    fn send(&self, request: seam::Request) -> BoxFuture<'static, Result<seam::Response, HttpFailure>> {
        bodies::send(self, request)
    }

    fn record_note(&self, note: Note) -> Result<(), Stopped> {
        let bytes = note.message.len() + note.data.as_ref().map_or(0, String::len);
        self.link.queue(&FromWorker::Note(note));
        self.link.charge(Limit::Audit, bytes)
    }

    fn describe_policy(&self) -> BoxFuture<'_, String> {
        answer!(self.ask(Ask::Policy, None), Answer::Text(Some(json)) => json)
    }

    fn budget(&self) -> BoxFuture<'_, Vec<(String, u64)>> {
        self.link.queue_accounts();
        answer!(self.ask(Ask::Budget, None), Answer::Budget(budget) => budget)
    }

    fn last_refusal(&self) -> BoxFuture<'_, Option<Refusal>> {
        answer!(self.ask(Ask::LastRefusal, None), Answer::Refusal(refusal) => refusal)
    }

    fn list_tools(&self) -> BoxFuture<'_, Vec<Definition>> {
        answer!(self.ask(Ask::Tools, None), Answer::Tools(tools) => tools)
    }

    fn call_tool(&self, name: String, input: String) -> BoxFuture<'static, Result<String, ToolFailure>> {
        let call = self.ask(Ask::CallTool { name, input }, None);
        Box::pin(async move {
            let Answer::ToolResult(result) = call.proxy.ask(Ask::AwaitTool(call.id), None).await else {
                exit(70)
            };
            drop(call);
            result
        })
    }

    fn next_step(&self) -> BoxFuture<'_, Option<String>> {
        answer!(self.ask(Ask::NextStep, None), Answer::Text(source) => source)
    }

    fn finish_step(&self, result: StepResult) -> BoxFuture<'_, Result<(), Stopped>> {
        answer!(self.ask(Ask::FinishStep(result), None), Answer::StepFinished(goes_on) => if goes_on { Ok(()) } else { std::future::pending().await })
    }

    fn start_task(
        &self,
        request: TaskRequest,
        layer: Arc<dyn Layer>,
    ) -> BoxFuture<'_, Result<BoxFuture<'static, TaskOutcome>, TaskFailure>> {
        Box::pin(async move {
            let TaskRequest { program, policy, args, stdin, call } = request;
            if args.len() > MAX_ITEMS {
                return Err(TaskFailure::Invalid(format!("a sub-task takes at most {MAX_ITEMS} arguments")));
            }
            let program = if let TaskProgram::Bytes { name, bytes } = program {
                Some((name, bytes.into()))
            } else {
                None
            };
            let subtask = Subtask { program, policy, args: List(args), stdin: stdin.into(), call };
            let mut starting = self.ask(Ask::StartTask(subtask), Some(Lent::Layer(layer)));
            let Answer::TaskStarted(started) = (&mut starting).await else { exit(70) };
            started?;
            let ending = self.ask(Ask::AwaitTask(starting.id), None);
            let ended: BoxFuture<_> = answer!(ending, Answer::TaskEnded { succeeded, report, stdout, stderr } => {
                drop(starting);
                TaskOutcome { succeeded, report, stdout: stdout.into(), stderr: stderr.into() }
            });
            Ok(ended)
        })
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
        let is_unanswered = self.proxy.state.lock().waiting.remove(&self.id).is_some();
        if is_unanswered || self.leaves_something {
            self.proxy.link.queue(&FromWorker::Forget(self.id));
        }
    }
}
