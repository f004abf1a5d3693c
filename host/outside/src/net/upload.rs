//! A request's body on its way out, counted and digested.

use super::exchange::Exchange;
use bytes::Bytes;
use http_body::{Body, Frame, SizeHint};
use http_body_util::BodyExt;
use std::{
    pin::Pin,
    task::{Context, Poll, ready},
    time::Duration,
};
use wasmhost_protocol::{seam, seam::HttpFailure};

/// How long a GET whose body is still open may take to show whether it has one.
const BODY_PATIENCE: Duration = Duration::from_millis(250);

pub(super) struct Upload {
    /// Taken from `body` already, to see whether there is any.
    first: Option<Result<Frame<Bytes>, HttpFailure>>,
    /// `None` at its end.
    body: Option<seam::Body>,
    /// `None` is sent in chunks.
    pub(super) length: Option<u64>,
    sent: u64,
    exchange: Exchange,
}

impl Upload {
    /// `is_unusual` says that the request's method rarely has a body, so that servers may refuse
    /// even an empty chunked one.
    pub(super) async fn new(
        mut body: seam::Body,
        declared: Option<u64>,
        is_unusual: bool,
        exchange: Exchange,
    ) -> Self {
        let mut length = declared.or(body.size_hint().exact());
        let mut first = None;
        if length.is_none()
            && is_unusual
            && let Ok(frame) = tokio::time::timeout(BODY_PATIENCE, body.frame()).await
        {
            length = frame.is_none().then_some(0);
            first = frame;
        }
        if length == Some(0) {
            return Self::empty(exchange);
        }
        exchange.note(|record| record.is_uploading = true);
        Self {
            first,
            body: Some(body),
            length,
            sent: 0,
            exchange,
        }
    }

    pub(super) fn empty(exchange: Exchange) -> Self {
        Self {
            first: None,
            body: None,
            length: Some(0),
            sent: 0,
            exchange,
        }
    }
}

impl Drop for Upload {
    fn drop(&mut self) {
        self.exchange.end_upload();
    }
}

impl Body for Upload {
    type Data = Bytes;
    type Error = HttpFailure;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, HttpFailure>>> {
        let frame = match (self.first.take(), &mut self.body) {
            (Some(first), _) => Some(first),
            (None, Some(body)) => ready!(Pin::new(body).poll_frame(cx)),
            (None, None) => None,
        };
        // The gate refuses trailers, and those of a worker that got round it are not sent either.
        let data = frame.transpose()?.and_then(|frame| frame.into_data().ok());
        if let Some(data) = &data {
            let passed = self.exchange.charge(data.len()).and_then(|()| {
                self.exchange
                    .log_body(|record| &mut record.request_body, data)
            });
            passed.map_err(|_| HttpFailure::Terminated)?;
            self.sent += data.len() as u64;
        }
        // With a known length, hyper may stop at the last byte and never ask for the end.
        if data.is_none() || self.length == Some(self.sent) {
            self.exchange.end_upload();
        }
        Poll::Ready(data.map(|data| Ok(Frame::data(data))))
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_none()
    }

    fn size_hint(&self) -> SizeHint {
        self.length.map_or_else(SizeHint::new, SizeHint::with_exact)
    }
}
