//! One session's tool calls: judged, logged, and each run as a task of its own.

mod finding;

use super::ToolError;
use crate::{
    audit::Author,
    oversight::{NewQuestion, Oversight},
};
use finding::Callee;
pub use finding::{Offer, Served};
use futures::{FutureExt, future::BoxFuture};
use parking_lot::Mutex;
use serde_json::json;
use std::{collections::BTreeSet, panic::AssertUnwindSafe, sync::Arc, time::Instant};
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;
use wasmhost_policy::{Asking, Conditions, Denial, text::shorten};
use wasmhost_protocol::{
    record::{QuestionKind, Record},
    seam::{ServedCall, ToolAnswer, ToolFailure},
};

/// Each open call is a task of the embedder's.
const MAX_OPEN: usize = 256;
/// The guest chooses the name, and a denial's fix repeats it.
const MAX_NAME_BYTES: usize = 64 << 10;
const MAX_ERROR_BYTES: usize = 16 << 10;

type Answering = BoxFuture<'static, Result<ToolAnswer, ToolFailure>>;

/// The tools, as one session may call them.
pub struct Toolbox {
    offer: Offer,
    oversight: Oversight,
    calls: Mutex<Calls>,
}

#[derive(Default)]
struct Calls {
    /// The id of the latest call.
    started: u64,
    /// Calls that are running, or whose result the inside has not taken yet.
    open: usize,
    /// Those that have no `tool_result` record yet.
    unanswered: BTreeSet<u64>,
}

/// Logs the call as cancelled, unless it has been answered.
struct OpenCall(Arc<Toolbox>, u64);

impl Toolbox {
    pub fn new(offer: Offer, oversight: Oversight) -> Arc<Self> {
        Arc::new(Self {
            offer,
            oversight,
            calls: Mutex::default(),
        })
    }

    /// Judges the call at once, and starts it without waiting to be polled. Dropping the future
    /// cancels it.
    pub fn call(self: &Arc<Self>, name: &str, input: String) -> Answering {
        let name = shorten(name, MAX_NAME_BYTES).into_owned();
        let started = self
            .judge(&name)
            .and_then(|(callee, Conditions { asking, labels })| {
                if asking.is_none() && !matches!(callee, Callee::OfServer(_)) {
                    return self.start(callee, input, labels);
                }
                let (toolbox, asked_at) = (self.clone(), Instant::now());
                Ok(on_a_task(async move {
                    if matches!(callee, Callee::OfServer(_)) {
                        toolbox.require_as_pinned(&name, asked_at).await?;
                    }
                    if let Some(asking) = asking {
                        toolbox.ask(&name, &input, &asking).await?;
                    }
                    toolbox.start(callee, input, labels)?.await
                }))
            });
        started.unwrap_or_else(|failure| Box::pin(std::future::ready(Err(failure))))
    }

    /// Logs the calls that the guest left running.
    pub fn close(&self) {
        let unanswered = self.calls.lock().unanswered.clone();
        unanswered.into_iter().for_each(|id| self.cancel(id));
    }

    async fn ask(&self, name: &str, input: &str, asking: &Asking) -> Result<(), ToolFailure> {
        let shown = json!({ "tool": name, "input": input });
        let asked = NewQuestion {
            kind: QuestionKind::Tool,
            summary: format!("call the tool {name}"),
            reason: asking.reason(),
            scope: Some(format!("each call of the tool {name}")),
            content_bytes: input.len(),
            details: Box::new(|| shown),
        };
        self.oversight
            .approvals
            .ask(asked)
            .await
            .map_err(|denial| self.deny(denial))
    }

    fn deny(&self, denial: Denial) -> ToolFailure {
        let told = format!("{}: {}", denial.target, denial.reason);
        self.oversight.recorder.deny(denial);
        ToolFailure::Denied(told)
    }

    /// Logs the call and runs it. Its answer, or its error, marks the session with `labels`.
    fn start(
        self: &Arc<Self>,
        callee: Callee,
        input: String,
        labels: Vec<String>,
    ) -> Result<Answering, ToolFailure> {
        let tool = match callee {
            Callee::Own(tool) | Callee::OfServer(tool) => tool,
            // It runs as one of the session's processes, which the log has.
            Callee::Served(served) => {
                self.mark(&served.tool.name, &labels);
                let call = ServedCall {
                    command: served.command,
                    function: served.function,
                    input,
                };
                return Ok(Box::pin(std::future::ready(Ok(ToolAnswer::Served(call)))));
            }
        };
        let open = self.open(&tool.name, &input)?;
        let (toolbox, id, span) = (
            self.clone(),
            open.1,
            tracing::info_span!("tool", name = tool.name),
        );
        let running = async move {
            // The call is inside the future, so that a panic before its first await is caught too.
            let result = AssertUnwindSafe(async { (tool.run)(&input).await })
                .catch_unwind()
                .await;
            let result = result.unwrap_or_else(|_| {
                toolbox
                    .oversight
                    .recorder
                    .warn(format!("the tool `{}` panicked", tool.name));
                Err(ToolError::Panicked)
            });
            toolbox.mark(&tool.name, &labels);
            toolbox.answer(id, result).map(ToolAnswer::Json)
        };
        let answering = on_a_task(running.instrument(span));
        Ok(Box::pin(async move {
            // The call counts as open until the inside takes its result, or gives up on it.
            let _open = open;
            answering.await
        }))
    }

    fn mark(&self, name: &str, labels: &[String]) {
        let source = format!("call the tool {name}");
        labels
            .iter()
            .for_each(|label| self.oversight.labels.add(label, &source));
    }

    fn open(self: &Arc<Self>, name: &str, input: &str) -> Result<OpenCall, ToolFailure> {
        let mut calls = self.calls.lock();
        if calls.open >= MAX_OPEN {
            return Err(ToolFailure::Failed(format!(
                "{MAX_OPEN} calls are open already; wait for some first"
            )));
        }
        let (id, input) = (
            calls.started + 1,
            self.oversight.recorder.payload(
                input,
                self.oversight.policy.grants().audit.payloads,
                "a tool's input",
            ),
        );
        self.oversight
            .recorder
            .announce(Record::ToolCall {
                id,
                name: name.to_owned(),
                input,
            })
            .map_err(|_| stopped())?;
        (calls.started, calls.open) = (id, calls.open + 1);
        calls.unanswered.insert(id);
        Ok(OpenCall(self.clone(), id))
    }

    fn answer(&self, id: u64, result: Result<String, ToolError>) -> Result<String, ToolFailure> {
        let mut result = result.map_err(|error| error.to_string());
        let (Ok(text) | Err(text)) = &mut result;
        // A tool may come across a token, and the guest must not be handed one.
        self.oversight.recorder.secrets().scrub_text(text);
        // Only now, since half a token is not recognised.
        let result = result.map_err(|error| shorten(&error, MAX_ERROR_BYTES).into_owned());
        let output = result.as_ref().ok().map(|json| {
            self.oversight.recorder.payload(
                json,
                self.oversight.policy.grants().audit.payloads,
                "a tool's result",
            )
        });
        // The result is logged under the lock, so that the session cannot seal its log after the
        // call has left `unanswered` and before it is recorded.
        let mut calls = self.calls.lock();
        if calls.unanswered.remove(&id) {
            self.oversight
                .recorder
                .record(Record::ToolResult {
                    id,
                    output,
                    error: result.as_ref().err().cloned(),
                })
                .map_err(|_| stopped())?;
        }
        result.map_err(ToolFailure::Failed)
    }

    fn cancel(&self, id: u64) {
        let mut calls = self.calls.lock();
        if calls.unanswered.remove(&id) {
            _ = self.oversight.recorder.record_closing(Record::ToolResult {
                id,
                output: None,
                error: Some("cancelled".to_owned()),
            });
        }
    }
}

impl Drop for OpenCall {
    fn drop(&mut self) {
        self.0.cancel(self.1);
        self.0.calls.lock().open -= 1;
    }
}

/// Spawns `work`, so that it goes on while the guest does something else. Dropping the future
/// cancels it.
fn on_a_task(
    work: impl Future<Output = Result<ToolAnswer, ToolFailure>> + Send + 'static,
) -> Answering {
    let task = AbortOnDropHandle::new(tokio::spawn(Author::current().awaits(work)));
    Box::pin(async { task.await.unwrap_or_else(|_| Err(stopped())) })
}

fn stopped() -> ToolFailure {
    ToolFailure::Failed("the session has ended".to_owned())
}
