//! Serving HTTP, and deciding who may call.

use base64::{Engine, prelude::BASE64_STANDARD};
use bytes::Bytes;
use http::{HeaderMap, HeaderValue, Request, Response, StatusCode, header, uri::Authority};
use http_body_util::{BodyExt, Full, combinators::BoxBody};
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use serde_json::{Value, json};
use std::{
    convert::Infallible,
    net::{IpAddr, SocketAddr},
    path::Path,
    sync::Arc,
    time::Duration,
};
use tokio::{net::TcpListener, sync::Semaphore};
use wasmhost_outside::machine::files;
use wasmhost_policy::{Error, ErrorKind, Result, describe_io};
use wasmhost_protocol::digest;

const MAX_CONNECTIONS: usize = 512;
/// A client that never finishes its headers must not keep one of the connections.
const HEAD_PATIENCE: Duration = Duration::from_secs(10);
pub(super) const MIN_SECRET_BYTES: usize = 16;

pub(super) type Reply = Response<BoxBody<Bytes, Infallible>>;

/// Lets in whoever has the secret or, where there is none, whoever is on this machine.
pub(super) struct Admission {
    /// Digests are compared, so that the time of the comparison tells nothing of the secret.
    secret_sha256: Option<String>,
}

impl Admission {
    /// Reads the secret from `file`, or else from `variable`.
    pub(super) fn read_secret(file: Option<&Path>, variable: &str) -> Result<Option<String>> {
        let stored = file
            .map(|file| files::read_bounded(file, "secret", 16 << 10, ErrorKind::Input))
            .transpose()?;
        // A file that is not text gives an empty secret, which is refused, and never no secret.
        let secret = stored.map(|bytes| files::decode_text(&bytes).unwrap_or_default());
        Ok(secret.or_else(|| Some(std::env::var_os(variable)?.to_string_lossy().into_owned())))
    }

    /// Any address but loopback needs a secret, which `variable` could give.
    pub(super) fn new(listen: SocketAddr, secret: Option<String>, variable: &str) -> Result<Self> {
        let problem = match secret.as_deref().map(str::trim) {
            Some(secret) if secret.len() < MIN_SECRET_BYTES => {
                format!("the secret is shorter than {MIN_SECRET_BYTES} bytes")
            }
            None if !listen.ip().is_loopback() => {
                format!("{listen} is not loopback, so callers have to authenticate")
            }
            secret => {
                return Ok(Self {
                    secret_sha256: secret.map(|secret| digest::sha256(secret.as_bytes())),
                });
            }
        };
        Err(Error::new(ErrorKind::Input, problem).with_help(format!(
            "put the output of `openssl rand -hex 32` in {variable}, or in a file for \
             --secret-file"
        )))
    }

    /// The reply for a caller that is not let in, or `None` for one that is.
    pub(super) fn refusal(&self, headers: &HeaderMap) -> Option<Reply> {
        let text = |name| headers.get(name).and_then(|value| value.to_str().ok());
        let Some(expected) = &self.secret_sha256 else {
            // A web page can point a name of its own at this machine, so `Host` is checked.
            let why = "without a secret, call this server as localhost or by its address";
            return (!text(header::HOST).is_some_and(is_local))
                .then(|| failure(StatusCode::FORBIDDEN, "access_denied", why));
        };
        let has_it = presented_secret(headers).is_some_and(|it| digest::sha256(&it) == *expected);
        let why = "send the secret as a bearer token, or as the password of HTTP Basic";
        (!has_it).then(|| unauthorized("invalid_client", why))
    }
}

pub(super) fn unauthorized(error: &str, description: &str) -> Reply {
    let mut reply = failure(StatusCode::UNAUTHORIZED, error, description);
    reply.headers_mut().insert(
        header::WWW_AUTHENTICATE,
        HeaderValue::from_static("Bearer realm=\"wasmhost\""),
    );
    reply
}

pub(super) fn presented_secret(headers: &HeaderMap) -> Option<Vec<u8>> {
    let authorization = headers.get(header::AUTHORIZATION)?.to_str().ok()?;
    let (scheme, credentials) = authorization.split_once(' ')?;
    match &*scheme.to_ascii_lowercase() {
        "bearer" => Some(credentials.trim().into()),
        "basic" => {
            let pair = BASE64_STANDARD.decode(credentials.trim()).ok()?;
            Some(pair[memchr::memchr(b':', &pair)? + 1..].to_vec())
        }
        _ => None,
    }
}

fn is_local(authority: &str) -> bool {
    authority.parse::<Authority>().is_ok_and(|authority| {
        let host = authority.host().trim_matches(['[', ']']);
        host.eq_ignore_ascii_case("localhost")
            || host
                .parse::<IpAddr>()
                .is_ok_and(|address| address.is_loopback())
    })
}

/// Returns the listener with the address that it got, which differs from `address` for port 0.
pub(super) async fn listen(address: SocketAddr) -> Result<(TcpListener, SocketAddr)> {
    let bound = TcpListener::bind(address)
        .await
        .and_then(|listener| Ok((listener.local_addr()?, listener)));
    bound
        .map(|(address, listener)| (listener, address))
        .map_err(|cause| {
            Error::new(
                ErrorKind::Input,
                format!("cannot listen on {address}: {}", describe_io(&cause)),
            )
            .with_help("give another address or port")
        })
}

/// Answers each request with `answer`, until the future is dropped.
pub(super) async fn serve<F>(
    listener: TcpListener,
    answer: impl Fn(Request<Incoming>) -> F + Clone + Send + 'static,
) where
    F: Future<Output = Reply> + Send + 'static,
{
    let places = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    while let Ok(place) = places.clone().acquire_owned().await {
        let Ok((stream, _)) = listener.accept().await else {
            // Most often there are no descriptors left, until some connection ends.
            tokio::time::sleep(Duration::from_millis(50)).await;
            continue;
        };
        _ = stream.set_nodelay(true);
        let answer = answer.clone();
        let service = service_fn(move |request| {
            futures::FutureExt::map(answer(request), Ok::<_, Infallible>)
        });
        let connection = http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(HEAD_PATIENCE)
            .serve_connection(TokioIo::new(stream), service);
        tokio::spawn(async move {
            _ = connection.await;
            drop(place);
        });
    }
}

/// An error in the shape that OAuth gives one.
pub(super) fn failure(status: StatusCode, error: &str, description: &str) -> Reply {
    json(
        status,
        &json!({ "error": error, "error_description": description }),
    )
}

pub(super) fn json(status: StatusCode, body: &Value) -> Reply {
    let mut reply = Response::new(Full::new(body.to_string().into()).boxed());
    *reply.status_mut() = status;
    reply.headers_mut().insert(
        header::CONTENT_TYPE,
        HeaderValue::from_static("application/json"),
    );
    reply
        .headers_mut()
        .insert(header::CACHE_CONTROL, HeaderValue::from_static("no-store"));
    reply
}
