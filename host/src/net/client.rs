//! One session's HTTP client. It follows no redirect, and its connections end with the session.

use super::{
    Network,
    connect::Connection,
    decode::Decoder,
    dial::DialError,
    exchange::{CloseOnDrop, Exchange, Ledger},
    failure::Failure,
    headers,
    proxy::Proxy,
    response::Download,
    upload::Upload,
};
use crate::{
    Denial, Policy,
    audit::Trail,
    control::Control,
    policy::{Permit, RequestLine, Scheme},
    seam::{self, HttpFailure, Timeouts},
    secrets::Secrets,
    tokens::Tokens,
};
use futures::future::BoxFuture;
use http::{HeaderValue, Method, header, request::Parts};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use parking_lot::Mutex;
use std::{sync::Arc, time::Duration};
use tokio::task::JoinSet;
use tracing::Instrument;

const MAX_IDLE: usize = 16;
/// A connection can still be busy sending a body that its server never read.
const IDLE_PATIENCE: Duration = Duration::from_millis(100);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);

pub(crate) struct Client {
    network: Arc<Network>,
    policy: Policy,
    tokens: Arc<Tokens>,
    ledger: Arc<Ledger>,
    /// `None` once the session is over.
    connections: Mutex<Option<Connections>>,
}

#[derive(Default)]
struct Connections {
    idle: Vec<Connection>,
    drivers: JoinSet<hyper::Result<()>>,
}

/// A request that the policy allows, that is on record, and that has its final headers.
struct Cleared {
    line: RequestLine,
    permit: Permit,
    proxy: Option<Proxy>,
    head: Parts,
    declared_length: Option<u64>,
    timeouts: Timeouts,
    exchange: Exchange,
}

impl Client {
    pub(crate) fn new(
        network: Arc<Network>,
        policy: Policy,
        tokens: Arc<Tokens>,
        control: Arc<Control>,
        trail: Arc<Trail>,
    ) -> Arc<Self> {
        let ledger = Arc::new(Ledger::new(control, trail, policy.grants().audit.payloads));
        Arc::new(Self {
            network,
            policy,
            tokens,
            ledger,
            connections: Mutex::new(Some(Connections::default())),
        })
    }

    pub(crate) fn send(
        self: &Arc<Self>,
        request: seam::Request,
    ) -> BoxFuture<'static, Result<seam::Response, HttpFailure>> {
        let cleared = match self.clear(&request) {
            Ok(cleared) => cleared,
            Err(failure) => return Box::pin(std::future::ready(Err(failure))),
        };
        let span =
            tracing::info_span!("request", method = cleared.line.method, origin = %cleared.line.origin);
        let (client, guard) = (self.clone(), CloseOnDrop(cleared.exchange.clone()));
        let exchanging = async move {
            let (connection, response, decoder) = client
                .exchange(&cleared, request.body)
                .await
                .map_err(|failure| cleared.exchange.fail(failure))?;
            let between_bytes = cleared.timeouts.between_bytes;
            Ok(response.map(|incoming| {
                Download::new(client, guard, connection, incoming, decoder, between_bytes).boxed_unsync()
            }))
        };
        Box::pin(exchanging.instrument(span))
    }

    /// Drops every connection, and logs the exchanges that were still open.
    pub(crate) fn close(&self) {
        drop(self.connections.lock().take());
        self.ledger.close_all();
    }

    pub(super) fn secrets(&self) -> Secrets {
        self.ledger.trail.secrets()
    }

    pub(super) fn keep_idle(&self, connection: Connection) {
        if let Some(Connections { idle, .. }) = &mut *self.connections.lock() {
            idle.drain(..idle.len().saturating_sub(MAX_IDLE - 1));
            idle.push(connection);
        }
    }

    fn clear(&self, request: &seam::Request) -> Result<Cleared, HttpFailure> {
        let judged = RequestLine::parse(
            &request.method,
            &request.scheme,
            &request.authority,
            &request.path_and_query,
            &request.headers,
        )
        .and_then(|line| Ok((self.policy.grants().decide_http(&line)?, line)));
        let (permit, line) = judged.map_err(|denial| self.deny(denial))?;
        let declared_length = seam::content_length(&request.headers)?;
        let proxy = self.network.proxies.route(&line.origin).map_err(|failure| {
            self.ledger.trail.warn(failure.detail);
            failure.code
        })?;
        let head = self.build_head(request, &line, &permit, proxy.as_ref()).ok_or(HttpFailure::Protocol)?;

        let exchange = self.ledger.open(line.url())?;
        let record = serde_json::json!({
            "id": exchange.id,
            "method": line.method,
            "url": line.url(),
            "headers": headers::logged(&head.headers),
            "rule": permit.rule,
            "token": permit.token,
            "proxy": proxy.as_ref().map(|proxy| proxy.origin.to_string()),
            "address_check": if proxy.is_some() { "unchecked" } else { "checked" },
        });
        let announced = self.ledger.trail.announce("request", &record);
        let head_bytes = line.method.len() + line.path_and_query.len() + headers::size(&head.headers);
        announced
            .and_then(|()| exchange.charge(head_bytes))
            .map_err(|stopped| exchange.fail(stopped.into()))?;
        Ok(Cleared { line, permit, proxy, head, declared_length, timeouts: request.timeouts, exchange })
    }

    fn build_head(
        &self,
        request: &seam::Request,
        line: &RequestLine,
        permit: &Permit,
        proxy: Option<&Proxy>,
    ) -> Option<Parts> {
        let forwarding = proxy.filter(|_| line.origin.scheme == Scheme::Http);
        let target = if forwarding.is_some() { line.url() } else { line.path_and_query.clone() };
        let (mut head, ()) =
            http::Request::builder().method(&*line.method).uri(target).body(()).ok()?.into_parts();
        head.headers =
            headers::outgoing(&request.headers, &line.origin.authority(), permit.host_gets_a_token);
        if let Some(credentials) = forwarding.and_then(|proxy| proxy.credentials.clone()) {
            head.headers.insert(header::PROXY_AUTHORIZATION, credentials);
        }
        if let Some(token) = &permit.token {
            let (name, value) = self.tokens.header(token)?;
            head.headers.remove(name.as_str().replace('-', "_"));
            head.headers.insert(name, value);
        }
        if !self.secrets().is_empty() {
            head.headers.insert(header::ACCEPT_ENCODING, HeaderValue::from_static("identity"));
        }
        Some(head)
    }

    async fn exchange(
        &self,
        cleared: &Cleared,
        body: seam::Body,
    ) -> Result<(Connection, http::Response<Incoming>, Option<Decoder>), Failure> {
        let (connection, response) = self.transmit(cleared, body).await?;
        let (mut head, incoming) = response.into_parts();
        let secrets = self.secrets();
        let logged = headers::logged(&headers::scrub(head.headers.clone(), &secrets));
        cleared
            .exchange
            .note(|record| (record.status, record.headers) = (Some(head.status.as_u16()), logged));
        cleared.exchange.charge(headers::size(&head.headers))?;
        let must_inspect = !secrets.is_empty() && !http_body::Body::is_end_stream(&incoming);
        let decoder = if must_inspect { Decoder::take_from(&mut head.headers)? } else { None };
        head.headers = headers::scrub(head.headers, &secrets);
        Ok((connection, http::Response::from_parts(head, incoming), decoder))
    }

    async fn transmit(
        &self,
        cleared: &Cleared,
        body: seam::Body,
    ) -> Result<(Connection, http::Response<Incoming>), Failure> {
        let only_reads = matches!(cleared.head.method, Method::GET | Method::HEAD);
        let upload = Upload::new(body, cleared.declared_length, only_reads, cleared.exchange.clone()).await;
        let is_repeatable = only_reads && upload.length == Some(0);
        let mut request = cleared.request(upload);
        let mut idle = self.take_idle(cleared).await;
        loop {
            let is_reused = idle.is_some();
            let mut connection = match idle.take() {
                Some(connection) => connection,
                None => self.connect(cleared).await?,
            };
            cleared.exchange.note(|record| (record.address, record.reused) = (connection.address, is_reused));
            let sending = connection.sender.try_send_request(request);
            let answer =
                tokio::time::timeout(cleared.timeouts.first_byte.unwrap_or(Duration::MAX), sending).await;
            let mut error = match answer.map_err(|_| {
                Failure::new(HttpFailure::ReadTimeout, "the guest's first-byte timeout passed")
            })? {
                Ok(response) => return Ok((connection, response)),
                Err(error) => error,
            };
            // A server may close an idle connection just as it is used again. A new one gets one more try.
            request = match error.take_message() {
                Some(unsent) if is_reused => unsent,
                None if is_reused && is_repeatable && !error.error().is_parse() => {
                    cleared.exchange.note(|record| record.repeated = true);
                    cleared.request(Upload::empty(cleared.exchange.clone()))
                }
                _ => return Err(error.into_error().into()),
            };
        }
    }

    async fn take_idle(&self, cleared: &Cleared) -> Option<Connection> {
        loop {
            let mut connection = {
                let mut connections = self.connections.lock();
                let idle = &mut connections.as_mut()?.idle;
                let index = idle.iter().rposition(|connection| {
                    connection.key.0 == cleared.line.origin && connection.key.1 == cleared.permit.reach
                })?;
                idle.remove(index)
            };
            if matches!(tokio::time::timeout(IDLE_PATIENCE, connection.sender.ready()).await, Ok(Ok(()))) {
                return Some(connection);
            }
        }
    }

    async fn connect(&self, cleared: &Cleared) -> Result<Connection, Failure> {
        self.ledger.control.check()?;
        let origin = &cleared.line.origin;
        let connecting = self.network.connect(origin, cleared.permit.reach, cleared.proxy.as_ref());
        let (connection, driver) =
            match tokio::time::timeout(cleared.timeouts.connect.unwrap_or(CONNECT_TIMEOUT), connecting).await
            {
                Ok(Ok(connected)) => connected,
                Ok(Err(DialError::Failed(failure))) => return Err(failure),
                Ok(Err(DialError::OutOfReach(address))) => {
                    return Err(Failure::new(
                        self.deny(Denial::address(&cleared.line, address)),
                        "the address check refused it",
                    ));
                }
                Err(_) => {
                    return Err(Failure::new(
                        HttpFailure::ConnectTimeout,
                        format!("connecting to {origin} took too long"),
                    ));
                }
            };
        let mut connections = self.connections.lock();
        let drivers = &mut connections.as_mut().ok_or(crate::control::Stopped)?.drivers;
        while drivers.try_join_next().is_some() {}
        drivers.spawn(driver);
        Ok(connection)
    }

    fn deny(&self, denial: Denial) -> HttpFailure {
        self.ledger.trail.deny(denial);
        HttpFailure::Denied
    }
}

impl Cleared {
    fn request(&self, upload: Upload) -> http::Request<Upload> {
        let mut head = self.head.clone();
        let expects_body = matches!(head.method, Method::POST | Method::PUT | Method::PATCH);
        match upload.length {
            Some(0) if !expects_body => None,
            Some(length) => head.headers.insert(header::CONTENT_LENGTH, length.into()),
            None => head.headers.insert(header::TRANSFER_ENCODING, HeaderValue::from_static("chunked")),
        };
        http::Request::from_parts(head, upload)
    }
}
