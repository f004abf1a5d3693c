//! The transport over streamable HTTP.

use super::{
    Common, Server,
    callers::{Callers, Identity, SECRET_VARIABLE},
    handler::Handler,
    message,
    origins::Origins,
};
use crate::cli::{args::Mcp, console, server, server::Reply};
use bytes::Bytes;
use http::{Method, Request, StatusCode};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use parking_lot::Mutex;
use rmcp::model::{ClientJsonRpcMessage, ClientRequest};
use rmcp::transport::streamable_http_server::{
    StreamableHttpServerConfig, StreamableHttpService, session::local::LocalSessionManager,
};
use serde_json::json;
use std::{collections::HashMap, net::SocketAddr, sync::Arc};
use tokio::sync::Semaphore;
use wasmhost_policy::Result;

const PATH: &str = "/mcp";
const HEALTH: &str = "/healthz";
/// How many requests one of several callers may have open, beside its calls. Each takes a connection.
const SPARE_REQUESTS: usize = 32;
/// The protocol keeps each `initialize` until its client leaves, or has been idle for five minutes.
const MAX_CLIENTS: usize = 256;
const MAX_GREETING_BYTES: usize = 64 << 10;
const MAX_GREETING_VALUES: usize = 1000;

/// Each caller that has been let in. One stays until the server stops, since its labels have to.
#[derive(Clone, Default)]
pub(super) struct Tenants(Arc<Mutex<HashMap<Option<String>, Tenant>>>);

#[derive(Clone)]
struct Tenant {
    server: Arc<Server>,
    /// It has the protocol's own sessions, so another caller's id is of no use here.
    service: StreamableHttpService<Handler, LocalSessionManager>,
    clients: Arc<LocalSessionManager>,
    requests: Arc<Semaphore>,
}

struct Door {
    common: Arc<Common>,
    callers: Callers,
    tenants: Tenants,
    max_callers: usize,
}

/// Serves until the future is dropped. Every request but for health needs a secret, even on loopback.
pub(super) async fn serve(
    common: Arc<Common>,
    tenants: Tenants,
    address: SocketAddr,
    args: &Mcp,
) -> Result<()> {
    let (callers, made) = Callers::new(args, address, &common.host).await?;
    let max_callers = args.max_callers;
    let door = Arc::new(Door {
        common,
        callers,
        tenants,
        max_callers,
    });
    let origins = Origins::new(&args.allow_origin);
    let (listener, address) = server::listen(address).await?;
    let for_metrics = futures::future::OptionFuture::from(args.metrics.map(server::listen));
    let for_metrics = for_metrics.await.transpose()?;
    let secret = made.map(|secret| {
        format!(
            "\n  send: Authorization: Bearer {secret}\n  to keep one secret, set {SECRET_VARIABLE}"
        )
    });
    console::say(format!(
        "listening on http://{address}{PATH}{}",
        secret.unwrap_or_default()
    ));
    let watched = door.clone();
    let watching = async {
        if let Some((listener, address)) = for_metrics {
            console::say(format!("metrics at http://{address}/metrics"));
            server::serve(listener, move |request| {
                std::future::ready(watched.report(&request))
            })
            .await;
        }
    };
    let serving = server::serve(listener, move |request| {
        let (origins, door) = (origins.clone(), door.clone());
        async move { origins.guard(request, |request| door.answer(request)).await }
    });
    tokio::join!(serving, watching);
    Ok(())
}

impl Tenants {
    pub(super) fn servers(&self) -> Vec<Arc<Server>> {
        self.0
            .lock()
            .values()
            .map(|tenant| tenant.server.clone())
            .collect()
    }
}

impl Door {
    async fn answer(&self, request: Request<Incoming>) -> Reply {
        if request.uri().path() == HEALTH {
            return healthy();
        }
        // Before the body is read, so that a stranger cannot make the server hold a large one.
        let tenant = match self.callers.identify(request.headers()).await {
            Ok(identity) => self.admit(identity),
            Err(refusal) => {
                self.common.metrics.count_refusal("unauthorized");
                return *refusal;
            }
        };
        let Some(tenant) = tenant else {
            self.common.metrics.count_refusal("too_many_callers");
            let why = "the server has as many callers at work as it takes; try again later";
            return server::failure(
                StatusCode::SERVICE_UNAVAILABLE,
                "temporarily_unavailable",
                why,
            );
        };
        let Ok(place) = tenant.requests.clone().try_acquire_owned() else {
            self.common.metrics.count_refusal("too_many_requests");
            let why = "you have too many requests open; close some";
            return server::failure(StatusCode::TOO_MANY_REQUESTS, "slow_down", why);
        };
        // The place is kept for as long as the answer streams.
        let keeping = move |frame| (frame, &place).0;
        answer(&tenant, request)
            .await
            .map(|body| body.map_frame(keeping).boxed())
    }

    /// `None` if it has nothing under way, and as many others have as may.
    fn admit(&self, identity: Identity) -> Option<Tenant> {
        let mut tenants = self.tenants.0.lock();
        let is_at_work = |tenant: &&Tenant| tenant.server.load() != (0, 0);
        if let Some(tenant) = tenants.get(&identity.name).filter(is_at_work) {
            return Some(tenant.clone());
        } else if tenants.len() >= self.max_callers
            && tenants.values().filter(is_at_work).count() >= self.max_callers
        {
            return None;
        }
        let tenant = tenants.entry(identity.name.clone());
        Some(
            tenant
                .or_insert_with(|| Tenant::new(Server::new(&self.common, identity)))
                .clone(),
        )
    }

    fn report(&self, request: &Request<Incoming>) -> Reply {
        match request.uri().path() {
            HEALTH => healthy(),
            "/metrics" => {
                for server in self.tenants.servers() {
                    let (calls, sessions) = server.load();
                    self.common
                        .metrics
                        .note_load(server.caller.as_deref(), calls, sessions);
                }
                self.common.metrics.reply()
            }
            _ => server::failure(
                StatusCode::NOT_FOUND,
                "not_found",
                "the endpoint is /metrics",
            ),
        }
    }
}

impl Tenant {
    fn new(server: Arc<Server>) -> Self {
        // rmcp's check of `Host` is off, because the secret already keeps out a page that points a name
        // of its own at this machine.
        let config = StreamableHttpServerConfig::default()
            .disable_allowed_hosts()
            .with_max_request_body_bytes(message::MAX_BYTES)
            .with_cancellation_token(server.stopping.child_token());
        let requests = match server.caller {
            Some(_) => server.max_calls + SPARE_REQUESTS,
            None => Semaphore::MAX_PERMITS,
        };
        let (handled, clients) = (server.clone(), Arc::<LocalSessionManager>::default());
        Self {
            server,
            service: StreamableHttpService::new(
                move || Ok(Handler(handled.clone())),
                clients.clone(),
                config,
            ),
            clients,
            requests: Arc::new(Semaphore::new(requests)),
        }
    }
}

fn healthy() -> Reply {
    server::json(StatusCode::OK, &json!({ "status": "ok" }))
}

async fn answer(tenant: &Tenant, request: Request<Incoming>) -> Reply {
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
    let is_greeting = match (head.method == Method::POST).then(|| message::read(&body)) {
        Some(Err(fault)) => {
            let status = match body.len() > message::MAX_BYTES {
                true => StatusCode::PAYLOAD_TOO_LARGE,
                false => StatusCode::BAD_REQUEST,
            };
            return server::json(status, &json!(fault.answer()));
        }
        Some(Ok(ClientJsonRpcMessage::Request(it))) => {
            matches!(it.request, ClientRequest::InitializeRequest(_))
        }
        _ => false,
    };
    if is_greeting && tenant.server.caller.is_some() {
        if body.len() > MAX_GREETING_BYTES || message::count_values(&body) > MAX_GREETING_VALUES {
            let why = "`initialize` can have at most 64 KiB, and 1,000 JSON values";
            return server::failure(StatusCode::PAYLOAD_TOO_LARGE, "invalid_request", why);
        } else if tenant.clients.sessions.read().await.len() >= MAX_CLIENTS {
            let why = "you have too many clients connected; close some";
            return server::failure(StatusCode::TOO_MANY_REQUESTS, "slow_down", why);
        }
    }
    let is_goodbye = head.method == Method::DELETE;
    let mut response = tenant
        .service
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
