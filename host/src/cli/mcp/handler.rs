//! The requests of the protocol.

use super::{Server, catalog, elicit};
use rmcp::{
    ErrorData, RoleServer, ServerHandler,
    model::{
        CallToolRequestParams, CallToolResponse, Implementation, ListToolsResult,
        PaginatedRequestParams, ServerCapabilities, ServerConfig,
    },
    service::RequestContext,
};
use std::sync::Arc;
use wasmhost_policy::text;
use wasmhost_protocol::digest;

/// Answers one client. All that lasts from call to call is in the `Server`, which they share.
pub(super) struct Handler(pub(super) Arc<Server>);

impl ServerHandler for Handler {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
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
        let Server {
            offers_scripts,
            policy,
            components,
            ..
        } = &*self.0;
        let scripts = offers_scripts
            .then(|| catalog::script_tools(policy))
            .into_iter()
            .flatten();
        let components = components.clone().await;
        Ok(ListToolsResult::with_all_items(
            scripts
                .chain(components.iter().map(|entry| entry.tool.clone()))
                .collect(),
        ))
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
                    )
                    .await?
            }
        };
        Ok(elicit::attend(&self.0, call, fingerprint, &context).await)
    }
}
