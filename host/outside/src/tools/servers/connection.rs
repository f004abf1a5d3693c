//! The protocol, over either transport. Each error reads on from the server's name.

use super::{MAX_MESSAGE_BYTES, TOO_LARGE, stdio::Process};
use rmcp::{
    RoleClient, ServiceError,
    model::{
        CallToolRequestParams, CallToolResponse, CallToolResult, ClientConfig, Implementation,
        JsonObject, PaginatedRequestParams, ProtocolVersion, Tool,
    },
    service::{
        ClientCacheConfig, ClientInitializeError, ClientLifecycleMode, ClientServiceExt, Peer,
        RunningService,
    },
    transport::IntoTransport,
};
use serde_json::{Value, json};
use std::time::Duration;
use wasmhost_policy::{parse_tool_name, units::exact_duration};
use wasmhost_protocol::call::Function;

const MAX_PAGES: usize = 1000;
const GOODBYE: Duration = Duration::from_secs(1);

pub(super) struct Connection {
    peer: Peer<RoleClient>,
    service: tokio::sync::Mutex<RunningService<RoleClient, ClientConfig>>,
    process: Option<Process>,
    timeout: Duration,
}

impl Connection {
    /// It offers the server nothing: no roots, no sampling and no questions to a person.
    pub(super) async fn open<E: std::error::Error + Send + Sync + 'static, A>(
        transport: impl IntoTransport<RoleClient, E, A>,
        process: Option<Process>,
        timeout: Duration,
    ) -> Result<Self, String> {
        let us = Implementation::new("wasmhost", env!("CARGO_PKG_VERSION"));
        let lifecycle = ClientLifecycleMode::Auto {
            preferred_versions: vec![ProtocolVersion::LATEST],
            legacy_version: Some(ProtocolVersion::LATEST_WITH_INITIALIZE),
        };
        let starting =
            ClientConfig::new(Default::default(), us).serve_with_lifecycle(transport, lifecycle);
        let started = within(timeout, Box::pin(starting)).await?;
        let started = started.map_err(|error| match error {
            ClientInitializeError::LegacyFallbackFailed { fallback, .. } => *fallback,
            other => other,
        });
        let service = match started {
            Ok(service) => service,
            Err(ClientInitializeError::JsonRpcError(error)) => {
                return Err(format!("failed: {}", error.message));
            }
            Err(cause) => return Err(why_ended(process.as_ref(), cause).await),
        };
        // A pin has to be compared with what the server says now.
        service
            .set_response_cache_config(ClientCacheConfig::disabled())
            .await;
        Ok(Self {
            peer: service.peer().clone(),
            service: service.into(),
            process,
            timeout,
        })
    }

    pub(super) fn is_open(&self) -> bool {
        !self.peer.is_transport_closed() && self.process.as_ref().is_none_or(Process::is_running)
    }

    /// It leaves out a tool that no policy could name.
    pub(super) async fn list(&self) -> Result<Vec<Function>, String> {
        let listing = async {
            let (mut tools, mut cursor, mut bytes) = (Vec::new(), None, 0);
            for _ in 0..MAX_PAGES {
                let page = PaginatedRequestParams::default().with_cursor(cursor);
                let page = self.ask(self.peer.list_tools(Some(page))).await?;
                bytes += json!(page.tools).to_string().len();
                if bytes > MAX_MESSAGE_BYTES {
                    return Err(TOO_LARGE.to_owned());
                }
                let named = page
                    .tools
                    .into_iter()
                    .filter(|it| parse_tool_name(&it.name).is_ok());
                tools.extend(named.map(function_of));
                cursor = page.next_cursor.filter(|cursor| !cursor.is_empty());
                if cursor.is_none() {
                    return Ok(tools);
                }
            }
            Err(format!("lists its tools on over {MAX_PAGES} pages"))
        };
        within(self.timeout, listing).await?
    }

    /// The inner error is the tool's own.
    pub(super) async fn call(
        &self,
        tool: &str,
        arguments: JsonObject,
    ) -> Result<Result<Value, String>, String> {
        let request = CallToolRequestParams::new(tool.to_owned()).with_arguments(arguments);
        match within(self.timeout, self.ask(self.peer.call_tool_once(request))).await?? {
            CallToolResponse::Complete(result) => Ok(value_of(result)),
            _ => {
                Err("wants more input, or answers later, and wasmhost supports neither".to_owned())
            }
        }
    }

    pub(super) async fn close(&self) {
        _ = self.service.lock().await.close_with_timeout(GOODBYE).await;
        if let Some(process) = &self.process {
            process.end_within(GOODBYE).await;
        }
    }

    async fn ask<T>(
        &self,
        request: impl Future<Output = Result<T, ServiceError>>,
    ) -> Result<T, String> {
        self.process.iter().for_each(Process::expect_an_answer);
        match request.await {
            Ok(answer) => Ok(answer),
            Err(ServiceError::McpError(error)) => Err(format!("failed: {}", error.message)),
            Err(cause @ (ServiceError::TransportClosed | ServiceError::TransportSend(_))) => {
                Err(why_ended(self.process.as_ref(), cause).await)
            }
            Err(cause) => Err(format!("broke the protocol: {cause}")),
        }
    }
}

async fn within<T>(timeout: Duration, work: impl Future<Output = T>) -> Result<T, String> {
    let late = |_| {
        format!(
            "did not answer within its `timeout` of {}",
            exact_duration(timeout)
        )
    };
    tokio::time::timeout(timeout, work).await.map_err(late)
}

async fn why_ended(process: Option<&Process>, cause: impl std::fmt::Display) -> String {
    match process {
        Some(process) => process.end_within(GOODBYE).await,
        None => format!("broke the protocol: {cause}"),
    }
}

fn function_of(tool: Tool) -> Function {
    Function::new(
        tool.name.into_owned(),
        tool.description.unwrap_or_default().into_owned(),
        json!(tool.input_schema),
        tool.output_schema.map(|schema| json!(schema)),
    )
}

/// Its structured content, or else its text if that is all, or else its blocks as the protocol has them.
fn value_of(result: CallToolResult) -> Result<Value, String> {
    let texts = result
        .content
        .iter()
        .map(|block| Some(&*block.as_text()?.text));
    if result.is_error == Some(true) {
        return Err(Vec::from_iter(texts.flatten()).join("\n"));
    }
    let text = texts
        .collect::<Option<Vec<_>>>()
        .map(|texts| texts.join("\n").into());
    Ok((result.structured_content.or(text)).unwrap_or_else(|| json!(result.content)))
}
