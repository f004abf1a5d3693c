//! Which web pages may call, and the CORS headers without which their browsers would not let them.

use crate::cli::{server, server::Reply};
use http::{HeaderValue, Method, Request, StatusCode, header};
use std::sync::Arc;
use url::Url;

/// The origins that `--allow-origin` names.
#[derive(Clone)]
pub(super) struct Origins(Arc<[Origin]>);

/// The scheme, the host and the port.
type Origin = (String, String, u16);

impl Origins {
    pub(super) fn new(allowed: &[String]) -> Self {
        Self(allowed.iter().filter_map(|origin| parse(origin)).collect())
    }

    /// Lets `answer` have a request that is from no page, or from an allowed one.
    pub(super) async fn guard<B, F: Future<Output = Reply>>(
        &self,
        request: Request<B>,
        answer: impl FnOnce(Request<B>) -> F,
    ) -> Reply {
        let Some(origin) = request.headers().get(header::ORIGIN).cloned() else {
            return answer(request).await;
        };
        if !origin
            .to_str()
            .ok()
            .and_then(parse)
            .is_some_and(|origin| self.0.contains(&origin))
        {
            let why =
                "this page's origin may not call; start the server with --allow-origin ORIGIN";
            return server::failure(StatusCode::FORBIDDEN, "access_denied", why);
        }
        // A browser sends no secret with a preflight.
        let mut reply = if request.method() == Method::OPTIONS {
            preflight(&request)
        } else {
            answer(request).await
        };
        let headers = reply.headers_mut();
        headers.insert(header::ACCESS_CONTROL_ALLOW_ORIGIN, origin);
        headers.insert(
            header::ACCESS_CONTROL_EXPOSE_HEADERS,
            HeaderValue::from_static("Mcp-Session-Id, MCP-Protocol-Version, WWW-Authenticate"),
        );
        headers.append(header::VARY, HeaderValue::from_static("Origin"));
        reply
    }
}

fn preflight<B>(request: &Request<B>) -> Reply {
    let mut reply = Reply::default();
    *reply.status_mut() = StatusCode::NO_CONTENT;
    let headers = reply.headers_mut();
    headers.insert(
        header::ACCESS_CONTROL_ALLOW_METHODS,
        HeaderValue::from_static("GET, POST, DELETE"),
    );
    headers.insert(
        header::ACCESS_CONTROL_MAX_AGE,
        HeaderValue::from_static("600"),
    );
    // Chrome asks this before a public page may call an address on the user's own network.
    headers.insert(
        "access-control-allow-private-network",
        HeaderValue::from_static("true"),
    );
    // The protocol has no fixed list of them, and `*` would leave out Authorization.
    for wanted in request
        .headers()
        .get_all(header::ACCESS_CONTROL_REQUEST_HEADERS)
    {
        headers.append(header::ACCESS_CONTROL_ALLOW_HEADERS, wanted.clone());
    }
    reply
}

/// Parsed, so that capitals or a default port do not make one origin look like two.
fn parse(origin: &str) -> Option<Origin> {
    let url = Url::parse(origin).ok()?;
    Some((
        url.scheme().to_owned(),
        url.host_str()?.to_owned(),
        url.port_or_known_default()?,
    ))
}
