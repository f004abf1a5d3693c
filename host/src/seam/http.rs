//! HTTP as it crosses the seam.

use bytes::Bytes;
use http::HeaderMap;
use http_body_util::combinators::UnsyncBoxBody;
use serde::{Deserialize, Serialize};
use std::{fmt, time::Duration};

pub(crate) type Body = UnsyncBoxBody<Bytes, HttpFailure>;
pub(crate) type Response = http::Response<Body>;

/// A request as the guest wrote it: nothing here has been checked.
pub(crate) struct Request {
    pub(crate) method: String,
    pub(crate) scheme: String,
    pub(crate) authority: String,
    pub(crate) path_and_query: String,
    pub(crate) headers: HeaderMap,
    pub(crate) body: Body,
    pub(crate) timeouts: Timeouts,
}

/// The guest's own timeouts for one request.
#[derive(Debug, Default, Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Timeouts {
    pub(crate) connect: Option<Duration>,
    pub(crate) first_byte: Option<Duration>,
    pub(crate) between_bytes: Option<Duration>,
}

/// Why an exchange failed. The guest sees this, so it carries no detail of the host.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum HttpFailure {
    Denied,
    Dns,
    Refused,
    Unreachable,
    TooManyConnections,
    ConnectTimeout,
    ReadTimeout,
    Certificate,
    Tls,
    Terminated,
    Incomplete,
    ContentCoding,
    Protocol,
}

/// The `content-length`, if any. It is an error to give two, or one that is not plain digits.
pub(crate) fn content_length(headers: &HeaderMap) -> Result<Option<u64>, HttpFailure> {
    let mut values = headers.get_all(http::header::CONTENT_LENGTH).iter();
    let Some(value) = values.next() else { return Ok(None) };
    let digits = value.to_str().ok().filter(|text| !text.starts_with('+') && values.next().is_none());
    digits.and_then(|digits| digits.parse().ok()).map(Some).ok_or(HttpFailure::Protocol)
}

impl fmt::Display for HttpFailure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "HTTP failure: {self:?}")
    }
}

impl std::error::Error for HttpFailure {}
