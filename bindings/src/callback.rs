//! Python functions as tools, approvers, token providers and sinks of output.

use crate::{events::ask, from_json, to_json};
use pyo3::prelude::*;
use serde_json::{Value, json};
use std::{
    io,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
};
use tokio::io::AsyncWrite;
use wasmhost::{Answer, Approver, Question, TokenProvider, Tool};

#[derive(FromPyObject)]
pub(crate) struct ToolParts(String, String, String, Option<String>, Py<PyAny>);

#[derive(FromPyObject)]
pub(crate) struct ProviderParts(String, Py<PyAny>, Option<Py<PyAny>>);

#[derive(FromPyObject)]
pub(crate) enum ApproverParts {
    Terminal(#[expect(dead_code, reason = "Python has checked the word")] String),
    Function(Py<PyAny>),
}

/// Hands each chunk to a function. A flush waits until that has returned.
pub(crate) struct Sink {
    function: Arc<Py<PyAny>>,
    writing: Option<Writing>,
}

type Writing = Pin<Box<dyn Future<Output = Result<String, String>> + Send>>;

impl ToolParts {
    pub(crate) fn build(self) -> PyResult<Tool> {
        let Self(name, description, input_schema, output_schema, function) = self;
        let function = Arc::new(function);
        let call = move |input: Value| {
            let asking = ask(function.clone(), input.to_string().into_bytes());
            async {
                serde_json::from_str::<Value>(&asking.await?)
                    .map_err(|cause| format!("its result is not JSON: {cause}"))
            }
        };
        let tool = Tool::new(name, call)
            .description(description)
            .input_schema(from_json(&input_schema)?);
        Ok(match output_schema {
            Some(schema) => tool.output_schema(from_json(&schema)?),
            None => tool,
        })
    }
}

impl ProviderParts {
    pub(crate) fn build(self) -> TokenProvider {
        let Self(name, issue, revoke) = self;
        let issue = Arc::new(issue);
        let provider = TokenProvider::new(name, move |request| {
            ask(issue.clone(), to_json(&request).into_bytes())
        });
        let Some(revoke) = revoke.map(Arc::new) else {
            return provider;
        };
        provider.on_revoke(move |secret: String| {
            let asking = ask(revoke.clone(), secret.into_bytes());
            async { asking.await.map(drop) }
        })
    }
}

impl ApproverParts {
    pub(crate) fn build(self) -> Approver {
        match self {
            Self::Terminal(_) => Approver::terminal(),
            Self::Function(function) => approver(function),
        }
    }
}

fn approver(function: Py<PyAny>) -> Approver {
    let function = Arc::new(function);
    Approver::new(move |question: Question| {
        let asking = ask(
            function.clone(),
            json!([question, question.to_string()])
                .to_string()
                .into_bytes(),
        );
        async {
            match asking.await.as_deref() {
                Ok("once") => Answer::Once,
                Ok("session") => Answer::Session,
                _ => Answer::No,
            }
        }
    })
}

impl Sink {
    pub(crate) fn new(function: Py<PyAny>) -> Self {
        Self {
            function: Arc::new(function),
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
        self.writing = Some(Box::pin(ask(self.function.clone(), bytes.to_vec())));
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
