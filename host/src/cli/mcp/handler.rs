//! The requests of the protocol.

use super::{Server, calls::WAIT_FOR_A_PLACE, catalog, elicit, files, for_model};
use rmcp::{
    ErrorData, RoleServer, ServerHandler,
    model::{
        CallToolRequestParams, CallToolResponse, Implementation, ListResourceTemplatesResult,
        ListToolsResult, PaginatedRequestParams, ReadResourceRequestParams, ReadResourceResponse,
        ReadResourceResult, ServerCapabilities, ServerConfig,
    },
    service::RequestContext,
};
use std::sync::Arc;
use wasmhost_policy::text;
use wasmhost_protocol::digest;

const MAX_URI_BYTES: usize = 16 << 10;

/// Answers one client. All that lasts from call to call is in the `Server`, which they share.
pub(super) struct Handler(pub(super) Arc<Server>);

impl ServerHandler for Handler {
    fn get_info(&self) -> ServerConfig {
        let mut capabilities = ServerCapabilities::builder().enable_tools().build();
        capabilities.resources = self.0.offers_scripts.then(Default::default);
        ServerConfig::new(capabilities)
            .with_server_info(Implementation::new("wasmhost", env!("CARGO_PKG_VERSION")))
            .with_instructions(format!(
                "Runs code in a WebAssembly sandbox. {}",
                self.0.policy.describe()
            ))
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let server = &self.0;
        let components = server.components.clone().await;
        let callable = server.script_tools.clone().await;
        let scripts = (server.offers_scripts)
            .then(|| catalog::script_tools(&server.policy, &callable, &components))
            .into_iter()
            .flatten();
        Ok(ListToolsResult::with_all_items(
            scripts
                .chain(components.iter().map(|entry| entry.tool.clone()))
                .collect(),
        ))
    }

    async fn list_resource_templates(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListResourceTemplatesResult, ErrorData> {
        let templates = Vec::from_iter(self.0.offers_scripts.then(files::template));
        Ok(ListResourceTemplatesResult::with_all_items(templates))
    }

    async fn read_resource(
        &self,
        request: ReadResourceRequestParams,
        _: RequestContext<RoleServer>,
    ) -> Result<ReadResourceResponse, ErrorData> {
        if request.uri.len() > MAX_URI_BYTES {
            return Err(ErrorData::resource_not_found("the URI is too long", None));
        }
        // On a task of its own, since to drop the work would end the session.
        let place = tokio::time::timeout(WAIT_FOR_A_PLACE, self.0.places.clone().acquire_owned());
        let busy = |_| {
            ErrorData::internal_error(
                "the server is busy; try again when a call has finished",
                None,
            )
        };
        let (server, place) = (self.0.clone(), place.await.map_err(busy)?);
        let reading = async move { (server.read_resource(&request.uri).await, place).0 };
        let read = tokio::spawn(reading).await;
        let read = read.map_err(|cause| ErrorData::internal_error(cause.to_string(), None))?;
        let contents =
            read.map_err(|error| ErrorData::resource_not_found(for_model::error(&error), None))?;
        Ok(ReadResourceResult::new(vec![contents]).into())
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        // It ties the answer to a question to the very call that raised the question.
        let fingerprint = digest::sha256(
            &serde_json::to_vec(&(&request.name, &request.arguments))
                .map_err(|cause| ErrorData::internal_error(cause.to_string(), None))?,
        );
        let call = match request.request_state {
            Some(handle) => self
                .0
                .parked
                .resume(&handle, &fingerprint, request.input_responses)?,
            None => {
                let client = context.client_info().map(|client| client.name);
                let trigger = format!(
                    "mcp:{}",
                    text::shorten(client.as_deref().unwrap_or("client"), 100)
                );
                self.0
                    .start(
                        &request.name,
                        request.arguments.unwrap_or_default(),
                        trigger,
                        traceparent_of(&context).unwrap_or_default().to_owned(),
                    )
                    .await?
            }
        };
        Ok(elicit::attend(&self.0, call, fingerprint, &context).await)
    }
}

/// The protocol has it in `_meta`, and a client that traces its HTTP has it in a header.
fn traceparent_of(context: &RequestContext<RoleServer>) -> Option<&str> {
    let in_header = || {
        context
            .extensions
            .get::<http::request::Parts>()?
            .headers
            .get("traceparent")?
            .to_str()
            .ok()
    };
    context
        .meta
        .get("traceparent")
        .and_then(|it| it.as_str())
        .or_else(in_header)
}
