//! A task as JavaScript describes it.

use crate::{
    callback::{ApproverParts, ProviderParts, Sink, ToolParts},
    queue::Scope,
};
use serde::Deserialize;
use serde_json::Value;
use std::sync::Arc;
use tokio_util::sync::CancellationToken;
use wasmhost::Task;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Options {
    args: Vec<String>,
    call: Option<(String, Value)>,
    trigger: Option<String>,
    traceparent: Option<String>,
    labels: Vec<String>,
    pub(crate) tools: Vec<ToolParts>,
    approver: Option<ApproverParts>,
    pub(crate) token_providers: Vec<ProviderParts>,
    on_stdout: Option<u32>,
    on_stderr: Option<u32>,
}

impl Options {
    /// The task stops when `scope` or `closing` is cancelled.
    pub(crate) fn apply(self, task: Task, scope: &Arc<Scope>, closing: CancellationToken) -> Task {
        let mut task = task.args(self.args).labels(self.labels);
        if let Some((name, input)) = self.call {
            task = task.call(name, input);
        }
        if let Some(trigger) = self.trigger {
            task = task.trigger(trigger);
        }
        task = self.traceparent.into_iter().fold(task, Task::traceparent);
        for tool in self.tools {
            task = task.tool(tool.build(scope));
        }
        if let Some(approver) = self.approver {
            task = task.approver(approver.build(scope));
        }
        for provider in self.token_providers {
            task = task.token_provider(provider.build(scope));
        }
        if let Some(callback) = self.on_stdout {
            task = task.stdout_to(Sink::new(scope, callback));
        }
        if let Some(callback) = self.on_stderr {
            task = task.stderr_to(Sink::new(scope, callback));
        }
        let scope = scope.clone();
        task.cancel_on(async move { closing.run_until_cancelled(scope.cancel.cancelled()).await })
    }
}
