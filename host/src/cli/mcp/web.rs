//! The transport over streamable HTTP.

use super::{Server, handler::Handler, message, origins::Origins, random_id};
use crate::cli::{
    args::Mcp,
    console, server,
    server::{Admission, Reply},
};
use bytes::Bytes;
use http::{Method, Request, StatusCode};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use rmcp::transport::streamable_http_server::{
    StreamableHttpServerConfig, StreamableHttpService, session::local::LocalSessionManager,
};
use serde_json::json;
use std::{net::SocketAddr, sync::Arc};
use wasmhost_policy::Result;

const SECRET_VARIABLE: &str = "WASMHOST_MCP_SECRET";
const PATH: &str = "/mcp";

/// Serves until the future is dropped. Every request needs the secret, even on loopback.
pub(super) async fn serve(server: Arc<Server>, address: SocketAddr, args: &Mcp) -> Result<()> {
    let given = Admission::read_secret(args.secret_file.as_deref(), SECRET_VARIABLE)?;
    let made = (given.is_none() && address.ip().is_loopback())
        .then(random_id)
        .transpose()?;
    let admission = Arc::new(Admission::new(
        address,
        given.or(made.clone()),
        SECRET_VARIABLE,
    )?);
    let origins = Origins::new(&args.allow_origin);
    // rmcp's check of `Host` is off, because the secret already keeps out a page that points a name
    // of its own at this machine.
    let config = StreamableHttpServerConfig::default()
        .disable_allowed_hosts()
        .with_max_request_body_bytes(message::MAX_BYTES)
        .with_cancellation_token(server.stopping.child_token());
    let service = StreamableHttpService::new(
        move || Ok(Handler(server.clone())),
        Arc::new(LocalSessionManager::default()),
        config,
    );

    let (listener, address) = server::listen(address).await?;
    let secret = made.map(|secret| {
        format!(
            "\n  send: Authorization: Bearer {secret}\n  to keep one secret, set {SECRET_VARIABLE}"
        )
    });
    console::say(format!(
        "listening on http://{address}{PATH}{}",
        secret.unwrap_or_default()
    ));
    server::serve(listener, move |request| {
        let (origins, admission, service) = (origins.clone(), admission.clone(), service.clone());
        async move {
            origins
                .guard(request, |request| answer(&admission, &service, request))
                .await
        }
    })
    .await;
    Ok(())
}

async fn answer(
    admission: &Admission,
    service: &StreamableHttpService<Handler, LocalSessionManager>,
    request: Request<Incoming>,
) -> Reply {
    // Before the body is read, so that a stranger cannot make the server hold a large one.
    if let Some(refusal) = admission.refusal(request.headers()) {
        return refusal;
    }
    if request.uri().path().trim_end_matches('/') != PATH {
        return server::failure(
            StatusCode::NOT_FOUND,
            "not_found",
            &format!("the endpoint is {PATH}"),
        );
    }
    let (head, body) = request.into_parts();
    let Ok(body) = read_body(body).await else {
        return server::failure(
            StatusCode::BAD_REQUEST,
            "invalid_request",
            "the body broke off",
        );
    };
    if head.method == Method::POST
        && let Err(fault) = message::read(&body)
    {
        let is_long = body.len() > message::MAX_BYTES;
        let status = if is_long {
            StatusCode::PAYLOAD_TOO_LARGE
        } else {
            StatusCode::BAD_REQUEST
        };
        return server::json(status, &json!(fault.answer()));
    }
    let is_goodbye = head.method == Method::DELETE;
    let mut response = service
        .handle(Request::from_parts(head, Full::new(body)))
        .await;
    // The Python client takes 202 for a failure.
    if is_goodbye && response.status() == StatusCode::ACCEPTED {
        *response.status_mut() = StatusCode::NO_CONTENT;
    }
    response
}

/// Reads a body. If it is too long, this stops as soon as it has enough to show that.
async fn read_body(mut body: Incoming) -> hyper::Result<Bytes> {
    let mut bytes = Vec::new();
    while bytes.len() <= message::MAX_BYTES
        && let Some(frame) = body.frame().await
    {
        bytes.extend_from_slice(&frame?.into_data().unwrap_or_default());
    }
    Ok(bytes.into())
}
