//! stdio, and streamable HTTP.

use super::{Server, handler::Handler, random_id};
use crate::{
    Error, ErrorKind, Result,
    cli::{
        args::Mcp,
        console,
        server::{self, Gate},
    },
};
use http::StatusCode;
use rmcp::{
    ServiceExt,
    transport::{
        async_rw::AsyncRwTransport,
        streamable_http_server::{
            StreamableHttpServerConfig, StreamableHttpService, session::local::LocalSessionManager,
        },
    },
};
use std::{
    io::IsTerminal,
    net::SocketAddr,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
};
use tokio::io::{AsyncRead, ReadBuf};
use tokio_util::sync::CancellationToken;

const SECRET_VARIABLE: &str = "WASMHOST_MCP_SECRET";
const PATH: &str = "/mcp";
const MAX_MESSAGE_BYTES: usize = 64 << 20;

/// Until the client goes.
pub(super) async fn serve(server: Arc<Server>, args: &Mcp) -> Result<()> {
    match args.http {
        Some(address) => serve_http(server, address, args).await,
        None => serve_stdio(server).await,
    }
}

async fn serve_stdio(server: Arc<Server>) -> Result<()> {
    if std::io::stdin().is_terminal() {
        console::say("waiting for an MCP client on stdin; give a client this command, or use --http");
    }
    let (stdin, stdout) = rmcp::transport::stdio();
    let stopping = server.stopping.clone();
    let transport = AsyncRwTransport::new_server(StopAtEnd(stdin, stopping.clone()), stdout)
        .with_max_line_length(MAX_MESSAGE_BYTES);
    match Handler(server).serve(transport).await {
        Ok(service) => _ = service.waiting().await,
        Err(_) if stopping.is_cancelled() => {}
        Err(cause) => return Err(Error::new(ErrorKind::Input, format!("the MCP handshake failed: {cause}"))),
    }
    Ok(())
}

async fn serve_http(server: Arc<Server>, address: SocketAddr, args: &Mcp) -> Result<()> {
    let given = Gate::read_secret(args.secret_file.as_deref(), SECRET_VARIABLE)?;
    let made = (given.is_none() && address.ip().is_loopback()).then(random_id).transpose()?;
    let gate = Arc::new(Gate::new(address, given.or(made.clone()), SECRET_VARIABLE)?);
    // The secret already keeps out a page that points a name of its own at this machine.
    let config = StreamableHttpServerConfig::default()
        .disable_allowed_hosts()
        .with_allowed_origins(args.allow_origin.clone())
        .enforce_origin_validation()
        .with_max_request_body_bytes(MAX_MESSAGE_BYTES)
        .with_cancellation_token(server.stopping.child_token());
    let service = StreamableHttpService::new(
        move || Ok(Handler(server.clone())),
        Arc::new(LocalSessionManager::default()),
        config,
    );

    let (listener, address) = server::listen(address).await?;
    let secret = made.map(|secret| {
        format!("\n  send: Authorization: Bearer {secret}\n  to keep one secret, set {SECRET_VARIABLE}")
    });
    console::say(format!("listening on http://{address}{PATH}{}", secret.unwrap_or_default()));
    server::serve(listener, move |request| {
        let (gate, service) = (gate.clone(), service.clone());
        async move {
            match gate.refusal(request.headers()) {
                Some(refusal) => refusal,
                None if request.uri().path().trim_end_matches('/') == PATH => {
                    let is_goodbye = request.method() == http::Method::DELETE;
                    let mut response = service.handle(request).await;
                    // The Python client takes 202 for a failure.
                    if is_goodbye && response.status() == StatusCode::ACCEPTED {
                        *response.status_mut() = StatusCode::NO_CONTENT;
                    }
                    response
                }
                None => {
                    server::failure(StatusCode::NOT_FOUND, "not_found", &format!("the endpoint is {PATH}"))
                }
            }
        }
    })
    .await;
    Ok(())
}

/// Stops the guests as soon as their client has gone, and not only once their calls have been waited for.
struct StopAtEnd(tokio::io::Stdin, CancellationToken);

impl AsyncRead for StopAtEnd {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<std::io::Result<()>> {
        let room = buffer.remaining();
        let read = ready!(Pin::new(&mut self.0).poll_read(cx, buffer));
        if room > 0 && buffer.remaining() == room {
            self.1.cancel();
        }
        Poll::Ready(read)
    }
}
