//! The outside of one session, as the inside sees it.

use super::{family::Family, stdin::Source, stdout::OutputQueue, steps::Steps, subtask};
use crate::{
    Denial,
    audit::Trail,
    control::{Control, Stop, Stopped},
    error::describe_io,
    net::Client,
    policy::{Limit, Mark, units::rounded_size},
    seam::{
        Definition, HttpFailure, Layer, Note, Output, Outside, Refusal, Request, Response, StepResult,
        TaskFailure, TaskOutcome, TaskRequest, ToolFailure,
    },
    text::shorten,
    tools::Toolbox,
};
use bytes::Bytes;
use futures::future::BoxFuture;
use parking_lot::Mutex;
use serde_json::{Value, json};
use std::{
    sync::Arc,
    task::{Context, Poll},
};

const MAX_NOTE_BYTES: usize = 4096;
const MAX_NOTE_DATA_BYTES: usize = 64 << 10;

pub(super) struct Broker {
    pub(super) control: Arc<Control>,
    pub(super) trail: Arc<Trail>,
    pub(super) stdin: Mutex<Source>,
    pub(super) output: OutputQueue,
    pub(super) client: Arc<Client>,
    pub(super) toolbox: Arc<Toolbox>,
    pub(super) family: Arc<Family>,
    /// `None` unless the session takes steps.
    pub(super) steps: Option<Steps>,
    pub(super) env: Vec<(String, String)>,
}

impl Broker {
    /// Closes every way out, and revokes the tokens.
    pub(super) async fn close(&self) {
        self.family.desk.close();
        self.client.close();
        self.toolbox.close();
        self.family.tokens.end(&self.trail).await;
    }
}

impl Outside for Broker {
    fn record_call(&self, ns: u64, fields: &[u8]) -> Result<(), Stopped> {
        self.trail.record_call(ns, fields)
    }

    fn record_denial(&self, denial: Denial) {
        self.trail.deny(denial);
    }

    fn labels(&self) -> Arc<[Mark]> {
        self.family.labels.held()
    }

    fn add_label(&self, label: &str, source: &str) {
        self.family.labels.add(label, source);
    }

    fn poll_input(&self, cx: &mut Context<'_>) -> Poll<Option<Bytes>> {
        self.stdin.lock().poll_read(cx).map(|read| {
            // The guest would take a failed read for the end, and go on with half its input.
            let read = read.map_err(|cause| {
                self.control.stop(Stop::Failed(format!("cannot read stdin: {}", describe_io(&cause))))
            });
            read.ok().filter(|bytes| !bytes.is_empty())
        })
    }

    fn poll_output(&self, stream: Output, cx: &mut Context<'_>) -> Poll<bool> {
        self.output.poll_room(stream, cx)
    }

    fn write_output(&self, stream: Output, bytes: &[u8]) -> Result<(), Stopped> {
        let total = self.output.push(stream, bytes, self.control.remaining(Limit::Output));
        self.control.spend(Limit::Output, total, |total| {
            format!("the guest's output reached {}", rounded_size(total))
        })
    }

    fn send(&self, request: Request) -> BoxFuture<'static, Result<Response, HttpFailure>> {
        self.client.send(request)
    }

    fn record_note(&self, Note { level, message, data }: Note) -> Result<(), Stopped> {
        let data = data.map(|mut json| {
            // The log's own scrubbing spares keys, and here the guest chooses them.
            self.trail.secrets().scrub_text(&mut json);
            let parsed = Some(&json)
                .filter(|json| json.len() <= MAX_NOTE_DATA_BYTES)
                .and_then(|json| serde_json::from_str(json).ok());
            // Deeper than this, a parser would refuse the record that holds it.
            parsed.filter(|value| depth(value) <= 64).unwrap_or_else(|| {
                json!(self.trail.payload(&json, self.family.policy.grants().audit.payloads, "a note"))
            })
        });
        self.trail.record(
            "note",
            &json!({ "level": shorten(&level, 16), "message": shorten(&message, MAX_NOTE_BYTES), "data": data }),
        )
    }

    fn describe_policy(&self) -> BoxFuture<'_, String> {
        Box::pin(async { self.family.policy.grants().guest_view(&self.env).to_string() })
    }

    fn budget(&self) -> BoxFuture<'_, Vec<(String, u64)>> {
        // The log also grows with denials that the guest must not learn of, and handles are not spent.
        let is_told = |limit: &Limit| {
            !matches!(limit, Limit::Audit | Limit::Handles | Limit::Idle)
                && self.control.limit(*limit) != u64::MAX
        };
        let left = |limit: Limit| {
            (
                limit.to_string(),
                self.control.remaining(limit) / if limit == Limit::Timeout { 1_000_000 } else { 1 },
            )
        };
        let budget = Limit::all()
            .filter(is_told)
            .map(left)
            .chain([("subtasks".to_owned(), self.family.subtasks_left())]);
        Box::pin(std::future::ready(budget.collect()))
    }

    fn last_refusal(&self) -> BoxFuture<'_, Option<Refusal>> {
        Box::pin(async { self.trail.last_refusal() })
    }

    fn list_tools(&self) -> BoxFuture<'_, Vec<Definition>> {
        Box::pin(async { self.toolbox.list() })
    }

    fn call_tool(&self, name: String, input: String) -> BoxFuture<'static, Result<String, ToolFailure>> {
        self.toolbox.call(&name, input)
    }

    fn next_step(&self) -> BoxFuture<'_, Option<String>> {
        Box::pin(async { self.steps.as_ref()?.next(&self.control).await })
    }

    fn finish_step(&self, result: StepResult) -> BoxFuture<'_, Result<(), Stopped>> {
        Box::pin(async {
            let Some(steps) = &self.steps else { return Ok(()) };
            self.output.count_as_output(result.shown.len() + result.json.len() + result.error.len());
            self.write_output(Output::Stdout, b"")?;
            std::future::poll_fn(|cx| self.output.poll_drained(cx)).await;
            steps.finish(result, &self.trail, self.family.policy.grants().audit.payloads)
        })
    }

    fn start_task(
        &self,
        request: TaskRequest,
        layer: Arc<dyn Layer>,
    ) -> BoxFuture<'_, Result<BoxFuture<'static, TaskOutcome>, TaskFailure>> {
        Box::pin(subtask::start(&self.family, request, layer))
    }
}

fn depth(value: &Value) -> usize {
    let items = value
        .as_array()
        .into_iter()
        .flatten()
        .chain(value.as_object().into_iter().flat_map(|map| map.values()));
    1 + items.map(depth).max().unwrap_or(0)
}
