//! A script's HTTP: whole requests, and failures in words that a model can act on.

use crate::gate::{
    held::Held,
    http::{Discreet, shown_pairs, without_password},
    import::Interface,
    logged::logged,
    record::{Arguments, CallRecord},
    tape::taped,
};
use bytes::Bytes;
use futures::future::BoxFuture;
use http::{HeaderMap, HeaderName, HeaderValue};
use http_body_util::{BodyExt, Full};
use tokio_util::task::AbortOnDropHandle;
use wasmhost_policy::text::shorten;
use wasmhost_protocol::{
    seam,
    seam::{HttpFailure, Outside},
};
use wasmtime::component::{ComponentType, Lower, Resource};
use wasmtime_wasi::{async_trait, p2::Pollable};

/// For the URL and the headers together. Each header counts 32 bytes more than its text, which
/// bounds their number too.
const MAX_HEAD_BYTES: usize = 64 << 10;

type Headers = Vec<(String, String)>;
type Sending = Discreet<(String, String, Headers, Vec<u8>)>;

pub(in crate::gate) struct Exchange {
    /// `None` once the head, or a failure, has arrived.
    sending: Option<BoxFuture<'static, Result<seam::Response, Failure>>>,
    /// Only a placeholder while `sending` is set.
    head: Result<Head, Failure>,
    /// The script has the head, so being ready means that a part of the body has arrived.
    is_head_taken: bool,
    body: Option<seam::Body>,
    /// A part of the body that has arrived, and is not yet read.
    next: Option<Result<Bytes, Failure>>,
    /// Keeps the request's body counted against `limits.memory`.
    _held: Held,
}

#[derive(Clone, Default, ComponentType, Lower)]
#[component(record)]
struct Head {
    status: u16,
    headers: Headers,
}

#[derive(Clone, ComponentType, Lower)]
#[component(record)]
struct Failure {
    cause: Cause,
    message: String,
}

#[derive(Clone, Copy, ComponentType, Lower)]
#[component(enum)]
#[repr(u8)]
enum Cause {
    #[component(name = "denied")]
    Denied,
    #[component(name = "invalid")]
    Invalid,
    #[component(name = "dns")]
    Dns,
    #[component(name = "refused")]
    Refused,
    #[component(name = "timeout")]
    Timeout,
    #[component(name = "tls")]
    Tls,
    #[component(name = "broken")]
    Broken,
}

pub(super) fn link(host: &mut Interface) {
    host.resource::<Exchange>("exchange");
    host.call(
        "send(method, url, headers, body)",
        |g, Discreet((method, url, headers, body)): Sending| {
            g.record.about(shorten(&without_password(&url), 2048));
            let held = g.hold(body.len())?;
            let sending = match request(method, &url, &headers, body) {
                Ok(request) => send(&*g.outside, request),
                Err(problem) => Box::pin(std::future::ready(Err(Failure {
                    cause: Cause::Invalid,
                    message: problem.to_owned(),
                }))),
            };
            Ok(g.table.push(Exchange {
                sending: Some(sending),
                head: Ok(Head::default()),
                is_head_taken: false,
                body: None,
                next: None,
                _held: held,
            })?)
        },
    );
    host.quick(
        "[method]exchange.subscribe(self)",
        |g, (this,): (Resource<Exchange>,)| wasmtime_wasi::p2::subscribe(&mut g.table, this),
    );
    host.wait(
        "[method]exchange.head(self)",
        |g, (this,): (Resource<Exchange>,)| {
            Box::pin(async move {
                let exchange = g.table.get_mut(&this)?;
                exchange.await_head().await;
                exchange.is_head_taken = true;
                Ok(exchange.head.clone())
            })
        },
    );
    host.wait(
        "[method]exchange.read(self)",
        |g, (this,): (Resource<Exchange>,)| {
            Box::pin(async move {
                let exchange = g.table.get_mut(&this)?;
                exchange.await_chunk().await;
                Ok(exchange
                    .next
                    .take()
                    .unwrap_or(Ok(Bytes::new()))
                    .map(Vec::from))
            })
        },
    );
}

impl Arguments for Sending {
    fn log(&self, keys: &[String], record: &mut CallRecord) {
        let (method, url, headers, body) = &self.0;
        (method, without_password(url), shown_pairs(headers), body).log(keys, record);
    }
}

fn request(
    method: String,
    url: &str,
    headers: &Headers,
    body: Vec<u8>,
) -> Result<seam::Request, &'static str> {
    if url.len()
        + headers
            .iter()
            .map(|(name, value)| name.len() + value.len() + 32)
            .sum::<usize>()
        > MAX_HEAD_BYTES
    {
        return Err("the URL and headers are over 64 KiB; send large data in the body");
    }
    let url: http::Uri = url.parse().map_err(|_| "the URL is not valid")?;
    let mut map = HeaderMap::new();
    for (name, value) in headers {
        // Each character of a value stands for one byte, as in Latin-1.
        let bytes: Option<Vec<u8>> = value.chars().map(|c| u8::try_from(c).ok()).collect();
        let value = bytes
            .and_then(|bytes| HeaderValue::from_bytes(&bytes).ok())
            .ok_or("a header's value is not valid")?;
        map.append(
            HeaderName::try_from(name).map_err(|_| "a header's name is not valid")?,
            value,
        );
    }
    if !seam::content_length(&map)
        .is_ok_and(|declared| declared.is_none_or(|length| length == body.len() as u64))
    {
        return Err("Content-Length is not the body's length in bytes; leave it out");
    }
    Ok(seam::Request {
        method,
        scheme: url
            .scheme_str()
            .ok_or("the URL must start with https:// or http://")?
            .to_owned(),
        authority: url.authority().map(ToString::to_string).unwrap_or_default(),
        path_and_query: url
            .path_and_query()
            .map(ToString::to_string)
            .unwrap_or_default(),
        headers: map,
        body: Full::new(body.into())
            .map_err(|never| match never {})
            .boxed_unsync(),
        timeouts: Default::default(),
    })
}

/// On a task of its own, so that the request goes out while the script does something else.
fn send(
    outside: &dyn Outside,
    request: seam::Request,
) -> BoxFuture<'static, Result<seam::Response, Failure>> {
    let sending = outside.send(request);
    let task = AbortOnDropHandle::new(tokio::spawn(sending));
    Box::pin(async move {
        task.await
            .unwrap_or(Err(HttpFailure::Terminated))
            .map_err(Failure::from)
    })
}

impl Exchange {
    /// One whose head, or else whose next read, fails with `message`.
    pub(in crate::gate) fn broken(message: &str, held: Held) -> Self {
        let failure = Failure {
            cause: Cause::Broken,
            message: message.to_owned(),
        };
        Self {
            sending: None,
            head: Err(failure.clone()),
            is_head_taken: false,
            body: None,
            next: Some(Err(failure)),
            _held: held,
        }
    }

    async fn await_head(&mut self) {
        let Some(sending) = &mut self.sending else {
            return;
        };
        self.head = sending.await.map(|response| {
            let (head, body) = response.into_parts();
            self.body = Some(body);
            let pair = |(name, value): (&HeaderName, &HeaderValue)| {
                (
                    name.to_string(),
                    value.as_bytes().iter().copied().map(char::from).collect(),
                )
            };
            Head {
                status: head.status.as_u16(),
                headers: head.headers.iter().map(pair).collect(),
            }
        });
        self.sending = None;
    }

    async fn await_chunk(&mut self) {
        self.await_head().await;
        while let Some(body) = self.body.as_mut().filter(|_| self.next.is_none()) {
            match body.frame().await {
                Some(Ok(frame)) => {
                    // Empty frames are skipped, because an empty read tells the script that the
                    // body has ended.
                    self.next = frame
                        .into_data()
                        .ok()
                        .filter(|data| !data.is_empty())
                        .map(Ok)
                }
                last => {
                    (self.body, self.next) = (
                        None,
                        last.and_then(Result::err)
                            .map(|failure| Err(failure.into())),
                    )
                }
            }
        }
    }
}

#[async_trait]
impl Pollable for Exchange {
    async fn ready(&mut self) {
        if self.is_head_taken {
            self.await_chunk().await
        } else {
            self.await_head().await
        }
    }
}

impl From<HttpFailure> for Failure {
    fn from(failure: HttpFailure) -> Self {
        let (cause, message) = match failure {
            HttpFailure::Denied => (Cause::Denied, "the policy does not allow it"),
            HttpFailure::Dns => (Cause::Dns, "the name does not resolve"),
            HttpFailure::Refused => (Cause::Refused, "the connection was refused"),
            HttpFailure::Unreachable => (Cause::Refused, "the host cannot be reached"),
            HttpFailure::TooManyConnections => (
                Cause::Refused,
                "too many requests are open; read or close their responses",
            ),
            HttpFailure::ConnectTimeout | HttpFailure::ReadTimeout => (Cause::Timeout, "timed out"),
            HttpFailure::Certificate => (
                Cause::Tls,
                "the server's certificate is not trusted; only the operator can change that",
            ),
            HttpFailure::Tls => (Cause::Tls, "the TLS handshake failed"),
            HttpFailure::Terminated | HttpFailure::Incomplete => {
                (Cause::Broken, "the connection closed early")
            }
            HttpFailure::ContentCoding => (
                Cause::Broken,
                "the response has an encoding that cannot be checked for secrets",
            ),
            HttpFailure::Protocol => (Cause::Broken, "the exchange is not valid HTTP"),
        };
        Self {
            cause,
            message: message.to_owned(),
        }
    }
}

taped! {
    record Head { status, headers }
    record Failure { cause, message }
}

taped! { variant Cause { Denied, Invalid, Dns, Refused, Timeout, Tls, Broken } }

logged! {
    Head => |head, record| record.object(&[("status", &head.status)]);
    Failure => |failure, record| record.string(&failure.message);
}
