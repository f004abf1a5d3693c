//! A response's body on its way in: decoded if need be, scrubbed and digested, as the guest reads
//! it.

use super::Client;
use crate::{
    net::{connect::Connection, decode::Decoder, exchange::CloseOnDrop, failure::Failure, headers},
    secrets::{Secrets, StreamScrubber},
};
use bytes::Bytes;
use http::HeaderMap;
use http_body::{Body, Frame};
use hyper::body::Incoming;
use std::{
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
    time::Duration,
};
use tokio::time::Sleep;
use wasmhost_protocol::seam::HttpFailure;

pub(super) struct Download {
    incoming: Incoming,
    /// `None` once the server has sent everything, or has failed.
    connection: Option<Connection>,
    decoder: Option<Decoder>,
    /// What has arrived and is still to be decoded, a step at a time.
    undecoded: Bytes,
    /// Some servers label even an empty body as compressed.
    has_data: bool,
    secrets: Secrets,
    scrubber: StreamScrubber,
    trailers: Option<HeaderMap>,
    between_bytes: Option<Duration>,
    /// The timer for `between_bytes`, which runs only while the server is silent.
    waiting: Option<Pin<Box<Sleep>>>,
    exchange: CloseOnDrop,
    client: Arc<Client>,
}

impl Download {
    pub(super) fn new(
        client: Arc<Client>,
        exchange: CloseOnDrop,
        connection: Connection,
        incoming: Incoming,
        decoder: Option<Decoder>,
        between_bytes: Option<Duration>,
    ) -> Self {
        let secrets = client.secrets();
        let mut download = Self {
            incoming,
            connection: Some(connection),
            decoder,
            undecoded: Bytes::new(),
            has_data: false,
            scrubber: StreamScrubber::new(secrets.clone()),
            secrets,
            trailers: None,
            between_bytes,
            waiting: None,
            exchange,
            client,
        };
        // With no body, the exchange is complete even if the guest never reads.
        if download.incoming.is_end_stream() {
            download.finish();
        }
        download
    }

    /// The next bytes for the guest, which may be none although more will come.
    fn poll_bytes(&mut self, cx: &mut Context<'_>) -> Poll<Result<Bytes, Failure>> {
        let mut is_last = false;
        let mut plain = Bytes::new();
        if self.undecoded.is_empty() {
            match ready!(self.poll_incoming(cx))? {
                Some(data) if self.decoder.is_some() => {
                    (self.undecoded, self.has_data) = (data, true)
                }
                Some(data) => (plain, is_last) = (data, self.incoming.is_end_stream()),
                None => is_last = true,
            }
        }
        if let Some(mut decoder) = self.decoder.take().filter(|_| self.has_data) {
            plain = if is_last {
                decoder.finish()?
            } else {
                let plain = decoder.step(&mut self.undecoded)?;
                self.decoder = Some(decoder);
                plain
            };
            // Decoded bytes count as well as those on the wire, so that a small body cannot expand
            // past `limits.http_bytes`.
            self.exchange.0.charge(plain.len())?;
        }
        let mut bytes = self.scrubber.push(plain);
        if is_last && !self.secrets.is_empty() {
            bytes = [bytes, self.scrubber.finish()].concat().into();
        }
        self.exchange
            .0
            .log_body(|record| &mut record.body, &bytes)?;
        if is_last {
            self.finish();
        }
        Poll::Ready(Ok(bytes))
    }

    /// `None` at the end of the data.
    fn poll_incoming(&mut self, cx: &mut Context<'_>) -> Poll<Result<Option<Bytes>, Failure>> {
        let Poll::Ready(frame) = Pin::new(&mut self.incoming).poll_frame(cx) else {
            let Some(patience) = self.between_bytes else {
                return Poll::Pending;
            };
            ready!(
                self.waiting
                    .get_or_insert_with(|| Box::pin(tokio::time::sleep(patience)))
                    .as_mut()
                    .poll(cx)
            );
            return Poll::Ready(Err(Failure::new(
                HttpFailure::ReadTimeout,
                "the guest's between-bytes timeout passed",
            )));
        };
        self.waiting = None;
        let frame = frame.transpose().map_err(|error| Failure {
            code: HttpFailure::Incomplete,
            ..error.into()
        })?;
        let data = match frame.map(Frame::into_data) {
            Some(Ok(data)) => Some(data),
            Some(Err(frame)) => {
                self.trailers = frame
                    .into_trailers()
                    .ok()
                    .map(|trailers| headers::scrub(trailers, &self.secrets));
                None
            }
            None => None,
        };
        Poll::Ready(Ok(data))
    }

    fn finish(&mut self) {
        // A connection that is still sending its request's body cannot take another request.
        let is_sent = self.exchange.0.note(|record| record.is_uploading) == Some(false);
        if let Some(connection) = self.connection.take().filter(|_| is_sent) {
            self.client.keep_idle(connection);
        }
        self.exchange.0.end_download();
    }
}

impl Body for Download {
    type Data = Bytes;
    type Error = HttpFailure;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, HttpFailure>>> {
        while self.connection.is_some() {
            match ready!(self.poll_bytes(cx)) {
                Ok(bytes) if bytes.is_empty() => {}
                Ok(bytes) => return Poll::Ready(Some(Ok(Frame::data(bytes)))),
                Err(failure) => {
                    (self.connection, self.trailers) = (None, None);
                    return Poll::Ready(Some(Err(self.exchange.0.fail(failure))));
                }
            }
        }
        Poll::Ready(
            self.trailers
                .take()
                .map(|trailers| Ok(Frame::trailers(trailers))),
        )
    }
}
