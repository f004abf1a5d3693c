//! JavaScript functions as tools, approvers, token providers and sinks of output. Each is known here by
//! its number in a scope.

use crate::queue::{self, Scope};
use serde::Deserialize;
use serde_json::{Value, json};
use std::{
    io,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
};
use tokio::io::AsyncWrite;
use wasmhost::{Answer, Approver, Question, TokenProvider, Tool};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ToolParts {
    name: String,
    description: String,
    input_schema: Option<Value>,
    output_schema: Option<Value>,
    call: u32,
}

#[derive(Deserialize)]
pub(crate) struct ProviderParts {
    name: String,
    issue: u32,
    revoke: Option<u32>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum ApproverParts {
    Terminal,
    Function(u32),
}

/// Hands each chunk to a function. A flush waits until that has returned.
pub(crate) struct Sink {
    scope: Arc<Scope>,
    callback: u32,
    writing: Option<Pin<Box<dyn Future<Output = queue::Answer> + Send>>>,
}

impl ToolParts {
    pub(crate) fn build(self, scope: &Arc<Scope>) -> Tool {
        let scope = scope.clone();
        let call = move |input: Value| {
            let asking = scope.clone().ask(self.call, input.to_string().into());
            async {
                serde_json::from_str::<Value>(&asking.await?)
                    .map_err(|cause| format!("its result is not JSON: {cause}"))
            }
        };
        let tool = Tool::new(self.name, call).description(self.description);
        let tool = self.input_schema.into_iter().fold(tool, Tool::input_schema);
        self.output_schema
            .into_iter()
            .fold(tool, Tool::output_schema)
    }
}

impl ProviderParts {
    pub(crate) fn build(self, scope: &Arc<Scope>) -> TokenProvider {
        let (issuing, revoking) = (scope.clone(), scope.clone());
        let provider = TokenProvider::new(self.name, move |request| {
            let request = json!(request).to_string();
            issuing.clone().ask_provider(self.issue, request.into())
        });
        let Some(revoke) = self.revoke else {
            return provider;
        };
        provider.on_revoke(move |secret: String| {
            let asking = revoking.clone().ask_provider(revoke, secret.into());
            async { asking.await.map(drop) }
        })
    }
}

impl ApproverParts {
    pub(crate) fn build(self, scope: &Arc<Scope>) -> Approver {
        let Self::Function(callback) = self else {
            return Approver::terminal();
        };
        let scope = scope.clone();
        Approver::new(move |question: Question| {
            let payload = json!([question, question.to_string()]).to_string();
            let asking = scope.clone().ask(callback, payload.into());
            async {
                match asking.await.as_deref() {
                    Ok("once") => Answer::Once,
                    Ok("session") => Answer::Session,
                    _ => Answer::No,
                }
            }
        })
    }
}

impl Sink {
    pub(crate) fn new(scope: &Arc<Scope>, callback: u32) -> Self {
        Self {
            scope: scope.clone(),
            callback,
            writing: None,
        }
    }
}

impl AsyncWrite for Sink {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        ready!(self.as_mut().poll_flush(cx))?;
        let asking = self.scope.clone().ask(self.callback, bytes.to_vec());
        self.writing = Some(Box::pin(asking));
        Poll::Ready(Ok(bytes.len()))
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let Some(writing) = &mut self.writing else {
            return Poll::Ready(Ok(()));
        };
        let written = ready!(writing.as_mut().poll(cx));
        self.writing = None;
        Poll::Ready(written.map(drop).map_err(io::Error::other))
    }

    fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.poll_flush(cx)
    }
}
