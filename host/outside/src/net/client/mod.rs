//! One session's HTTP client. It follows no redirect, and its connections end with the session.

mod clearance;
mod response;

use super::{
    Network,
    connect::Connection,
    decode::Decoder,
    dial::DialError,
    exchange::{CloseOnDrop, Exchanges},
    failure::Failure,
    headers,
    upload::Upload,
    whole_body::Waiting,
};
use crate::{oversight::Oversight, secrets::Secrets, tokens::Tokens};
use clearance::{Cleared, Judged};
use futures::future::BoxFuture;
use http::{Method, StatusCode};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use parking_lot::Mutex;
use response::Download;
use std::{sync::Arc, time::Duration};
use tokio::task::JoinSet;
use tracing::Instrument;
use wasmhost_policy::Denial;
use wasmhost_protocol::{control, seam, seam::HttpFailure};

/// Past this many idle connections, the oldest is closed.
const MAX_IDLE: usize = 16;
/// A connection can still be busy sending a body that its server never read.
const IDLE_PATIENCE: Duration = Duration::from_millis(100);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);

/// Sends one session's requests. It judges each for itself, whatever the gate has checked.
pub struct Client {
    pub(super) network: Arc<Network>,
    pub(super) oversight: Oversight,
    pub(super) tokens: Arc<Tokens>,
    pub(super) exchanges: Arc<Exchanges>,
    pub(super) waiting: Waiting,
    /// `None` once the session is over.
    connections: Mutex<Option<Connections>>,
}

#[derive(Default)]
struct Connections {
    idle: Vec<Connection>,
    /// The tasks that own the sockets. Dropping the set aborts them.
    drivers: JoinSet<hyper::Result<()>>,
}

impl Client {
    pub fn new(network: Arc<Network>, tokens: Arc<Tokens>, oversight: Oversight) -> Arc<Self> {
        let Oversight {
            policy,
            control,
            recorder,
            ..
        } = &oversight;
        let exchanges = Arc::new(Exchanges::new(
            control.clone(),
            recorder.clone(),
            policy.grants().audit.payloads,
        ));
        let waiting = Waiting::new(control.clone());
        Arc::new(Self {
            network,
            oversight,
            tokens,
            exchanges,
            waiting,
            connections: Mutex::new(Some(Connections::default())),
        })
    }

    /// Judges `request` at once, and also logs it at once unless it has to wait for a person, its
    /// own body or a new token. It is sent when the future is polled, and dropping that abandons
    /// it.
    pub fn send(
        self: &Arc<Self>,
        request: seam::Request,
    ) -> BoxFuture<'static, Result<seam::Response, HttpFailure>> {
        self.send_judged(self.judge(request))
    }

    /// Sends a request of the host's own to the MCP server of this name.
    pub(crate) fn send_to_server(
        self: &Arc<Self>,
        server: &str,
        method: Method,
        headers: http::HeaderMap,
        body: bytes::Bytes,
    ) -> BoxFuture<'static, Result<seam::Response, HttpFailure>> {
        let judged = self.judge_for_server(server, method, headers, body);
        self.send_judged(judged.ok_or(HttpFailure::Protocol))
    }

    fn send_judged(
        self: &Arc<Self>,
        judged: Result<Judged, HttpFailure>,
    ) -> BoxFuture<'static, Result<seam::Response, HttpFailure>> {
        let started = judged.and_then(|mut judged| {
            let (must_ask, signs_body) = (self.must_ask(&judged), self.signs_body(&judged));
            if !judged.is_a_push()
                && !must_ask
                && !signs_body
                && self.stale_token(&judged).is_none()
            {
                return self.clear(judged).map(|cleared| self.start(cleared));
            }
            let client = self.clone();
            Ok(Box::pin(async move {
                let pushed = match judged.is_a_push() {
                    true => Some(client.judge_push(&mut judged).await?),
                    false => None,
                };
                // Each of the next two counts the body for itself.
                let _pushed = pushed.filter(|_| !must_ask && !signs_body);
                let mut judged = if must_ask {
                    client.approve(judged).await?
                } else {
                    judged
                };
                let _held = if signs_body {
                    Some(client.read_for_signing(&mut judged).await?)
                } else {
                    None
                };
                // Asked again here, because the token may have aged while a person or the body was
                // awaited.
                if let Some(name) = client.stale_token(&judged) {
                    client.tokens.renew(name).await;
                }
                let cleared = client.clear(judged)?;
                client.start(cleared).await
            }))
        });
        started.unwrap_or_else(|failure| Box::pin(std::future::ready(Err(failure))))
    }

    /// Drops every connection, and logs the exchanges that were still open.
    pub fn close(&self) {
        drop(self.connections.lock().take());
        self.exchanges.close_all();
    }

    pub(super) fn secrets(&self) -> Secrets {
        self.exchanges.recorder.secrets()
    }

    pub(super) fn keep_idle(&self, connection: Connection) {
        if let Some(Connections { idle, .. }) = &mut *self.connections.lock() {
            idle.drain(..idle.len().saturating_sub(MAX_IDLE - 1));
            idle.push(connection);
        }
    }

    fn start(
        self: &Arc<Self>,
        (cleared, body): (Cleared, seam::Body),
    ) -> BoxFuture<'static, Result<seam::Response, HttpFailure>> {
        let span = tracing::info_span!("request", method = cleared.line.method, origin = %cleared.line.origin);
        // The guard is made out here, so that a future that is never polled closes its exchange
        // too.
        let (client, guard) = (self.clone(), CloseOnDrop(cleared.exchange.clone()));
        let exchanging = async move {
            let exchanged = client.exchange(&cleared, body).await;
            // Labels are set before the result is looked at: a failure tells the guest something
            // too.
            for label in &cleared.permit.conditions.labels {
                client
                    .oversight
                    .labels
                    .add(label, &cleared.line.without_query());
            }
            let (connection, response, decoder) =
                exchanged.map_err(|failure| cleared.exchange.fail(failure))?;
            let between_bytes = cleared.timeouts.between_bytes;
            Ok(response.map(|incoming| {
                Download::new(client, guard, connection, incoming, decoder, between_bytes)
                    .boxed_unsync()
            }))
        };
        Box::pin(exchanging.instrument(span))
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
        cleared.exchange.note(|record| {
            (record.status, record.headers) = (Some(head.status.as_u16()), Some(logged))
        });
        if let (Some(token), StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) =
            (&cleared.permit.token, head.status)
        {
            let refusal = format!("{} answered {}", cleared.line.origin, head.status.as_u16());
            self.tokens
                .warn_if_it_may_have_expired(token, &refusal, &self.exchanges.recorder);
        }
        // With no secret to look for, a compressed body goes to the guest as it came.
        let must_inspect = !secrets.is_empty() && !http_body::Body::is_end_stream(&incoming);
        let decoder = if must_inspect {
            Decoder::take_from(&mut head.headers)?
        } else {
            None
        };
        head.headers = headers::scrub(head.headers, &secrets);
        Ok((
            connection,
            http::Response::from_parts(head, incoming),
            decoder,
        ))
    }

    async fn transmit(
        &self,
        cleared: &Cleared,
        body: seam::Body,
    ) -> Result<(Connection, http::Response<Incoming>), Failure> {
        let only_reads = matches!(cleared.head.method, Method::GET | Method::HEAD);
        let upload = Upload::new(
            body,
            cleared.declared_length,
            only_reads,
            cleared.exchange.clone(),
        )
        .await;
        // Only a request that changes nothing, and has no body to replay, is safe to send twice.
        let is_repeatable = only_reads && upload.length == Some(0);
        let mut request = cleared.request(upload);
        let mut idle = self.take_idle(cleared).await;
        loop {
            let is_reused = idle.is_some();
            let mut connection = match idle.take() {
                Some(connection) => connection,
                None => self.connect(cleared).await?,
            };
            cleared
                .exchange
                .note(|record| (record.address, record.reused) = (connection.address, is_reused));
            let sending = connection.sender.try_send_request(request);
            let answer = tokio::time::timeout(
                cleared.timeouts.first_byte.unwrap_or(Duration::MAX),
                sending,
            )
            .await;
            let mut error = match answer.map_err(|_| {
                Failure::new(
                    HttpFailure::ReadTimeout,
                    "the guest's first-byte timeout passed",
                )
            })? {
                Ok(response) => return Ok((connection, response)),
                Err(error) => error,
            };
            // A server may close an idle connection just as it is used again. The request then gets
            // one more try, on a new connection.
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
                // The reach must match too, or a connection that one rule allowed into the private
                // network would serve a rule that does not allow that.
                let index = idle.iter().rposition(|connection| {
                    connection.key.0 == cleared.line.origin
                        && connection.key.1 == cleared.permit.reach
                })?;
                idle.remove(index)
            };
            if matches!(
                tokio::time::timeout(IDLE_PATIENCE, connection.sender.ready()).await,
                Ok(Ok(()))
            ) {
                return Some(connection);
            }
        }
    }

    async fn connect(&self, cleared: &Cleared) -> Result<Connection, Failure> {
        self.exchanges.control.check()?;
        let origin = &cleared.line.origin;
        let connecting = self.network.connect(
            origin,
            cleared.permit.reach,
            cleared.proxy.as_ref(),
            &self.exchanges,
        );
        let (connection, driver) = match tokio::time::timeout(
            cleared.timeouts.connect.unwrap_or(CONNECT_TIMEOUT),
            connecting,
        )
        .await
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
        let drivers = &mut connections.as_mut().ok_or(control::Stopped)?.drivers;
        // Finished drivers stay in the set until they are joined.
        while drivers.try_join_next().is_some() {}
        drivers.spawn(driver);
        Ok(connection)
    }

    pub(super) fn deny(&self, denial: Denial) -> HttpFailure {
        self.exchanges.recorder.deny(denial);
        HttpFailure::Denied
    }
}
