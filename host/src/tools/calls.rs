//! One session's tool calls: judged, logged, and each run as a task of its own.

use super::Tool;
use crate::{
    Policy,
    audit::Trail,
    seam::{Definition, ToolFailure},
    text::shorten,
};
use futures::{FutureExt, future::BoxFuture};
use parking_lot::Mutex;
use serde_json::json;
use std::{collections::BTreeSet, panic::AssertUnwindSafe, sync::Arc};
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

/// Each is a task of the embedder's, and holds its result until the guest asks for it.
const MAX_OPEN: usize = 256;
const MAX_ERROR_BYTES: usize = 16 << 10;

pub(crate) struct Toolbox {
    /// Of two with one name, the first counts.
    tools: Arc<[Tool]>,
    policy: Policy,
    trail: Arc<Trail>,
    calls: Mutex<Calls>,
}

#[derive(Default)]
struct Calls {
    started: u64,
    open: usize,
    /// Those that have no `tool_result` record yet.
    unanswered: BTreeSet<u64>,
}

/// Logs the call as cancelled, unless it has been answered.
struct OpenCall(Arc<Toolbox>, u64);

impl Toolbox {
    pub(crate) fn new(tools: Arc<[Tool]>, policy: Policy, trail: Arc<Trail>) -> Arc<Self> {
        Arc::new(Self { tools, policy, trail, calls: Mutex::default() })
    }

    pub(crate) fn warn_of_missing(&self) {
        for grant in self.policy.grants().tools.iter().filter(|grant| self.find(&grant.name).is_none()) {
            self.trail.warn(format!(
                "the policy grants the tool `{}`, and the program that embeds wasmhost has none of that name",
                grant.name
            ));
        }
    }

    pub(crate) fn list(&self) -> Vec<Definition> {
        let names: BTreeSet<&str> =
            self.policy.grants().tools.iter().map(|grant| grant.name.as_str()).collect();
        names.into_iter().filter_map(|name| self.find(name)).map(Tool::definition).collect()
    }

    pub(crate) fn call(
        self: &Arc<Self>,
        name: &str,
        input: String,
    ) -> BoxFuture<'static, Result<String, ToolFailure>> {
        let (tool, open) = match self.clear(name, &input) {
            Ok(cleared) => cleared,
            Err(failure) => return Box::pin(std::future::ready(Err(failure))),
        };
        let (toolbox, id, span) = (self.clone(), open.1, tracing::info_span!("tool", name));
        let running = async move {
            let result = AssertUnwindSafe(async { (tool.function)(&input).await }).catch_unwind().await;
            let result = result.unwrap_or_else(|_| {
                toolbox.trail.warn(format!("the tool `{}` panicked", tool.name));
                Err("it panicked".to_owned())
            });
            toolbox.answer(id, result)
        };
        let task = AbortOnDropHandle::new(tokio::spawn(running.instrument(span)));
        Box::pin(async move {
            let _open = open;
            task.await.unwrap_or_else(|_| Err(stopped()))
        })
    }

    /// Logs the calls that the guest left running.
    pub(crate) fn close(&self) {
        let unanswered = self.calls.lock().unanswered.clone();
        unanswered.into_iter().for_each(|id| self.cancel(id));
    }

    fn find(&self, name: &str) -> Option<&Tool> {
        self.tools.iter().find(|tool| tool.name == name)
    }

    fn clear(self: &Arc<Self>, name: &str, input: &str) -> Result<(Tool, OpenCall), ToolFailure> {
        let (tool, grants) = (self.find(name), self.policy.grants());
        if let Err(denial) = grants.decide_tool(name, tool.is_some()) {
            let told = format!("{}: {}", denial.target, denial.reason);
            self.trail.deny(denial);
            return Err(ToolFailure::Denied(told));
        }
        let tool = tool.ok_or_else(|| ToolFailure::Failed(format!("the host has no tool `{name}`")))?;
        let mut calls = self.calls.lock();
        if calls.open >= MAX_OPEN {
            return Err(ToolFailure::Failed(format!(
                "{MAX_OPEN} calls are open already; wait for some first"
            )));
        }
        let (id, input) =
            (calls.started + 1, self.trail.payload(input, grants.audit.payloads, "a tool's input"));
        self.trail
            .announce("tool_call", &json!({ "id": id, "name": name, "input": input }))
            .map_err(|_| stopped())?;
        (calls.started, calls.open) = (id, calls.open + 1);
        calls.unanswered.insert(id);
        Ok((tool.clone(), OpenCall(self.clone(), id)))
    }

    fn answer(&self, id: u64, result: Result<String, String>) -> Result<String, ToolFailure> {
        let mut result = result.map_err(|error| shorten(&error, MAX_ERROR_BYTES).into_owned());
        let (Ok(text) | Err(text)) = &mut result;
        self.trail.secrets().scrub_text(text);
        let output = result
            .as_ref()
            .ok()
            .map(|json| self.trail.payload(json, self.policy.grants().audit.payloads, "a tool's result"));
        // Under the lock, so that the session cannot seal its log between the two steps.
        let mut calls = self.calls.lock();
        if calls.unanswered.remove(&id) {
            self.trail
                .record("tool_result", &json!({ "id": id, "output": output, "error": result.as_ref().err() }))
                .map_err(|_| stopped())?;
        }
        result.map_err(ToolFailure::Failed)
    }

    fn cancel(&self, id: u64) {
        let mut calls = self.calls.lock();
        if calls.unanswered.remove(&id) {
            _ = self
                .trail
                .record_closing("tool_result", &json!({ "id": id, "output": null, "error": "cancelled" }));
        }
    }
}

impl Drop for OpenCall {
    fn drop(&mut self) {
        self.0.cancel(self.1);
        self.0.calls.lock().open -= 1;
    }
}

fn stopped() -> ToolFailure {
    ToolFailure::Failed("the session has ended".to_owned())
}
