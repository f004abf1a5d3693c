//! HTTP as it crosses the seam.

use bytes::Bytes;
use http::HeaderMap;
use http_body_util::combinators::UnsyncBoxBody;
use serde::{Deserialize, Serialize};
use std::{fmt, time::Duration};

pub type Body = UnsyncBoxBody<Bytes, HttpFailure>;
pub type Response = http::Response<Body>;

/// A request as the guest wrote it: nothing here has been checked.
pub struct Request {
    pub method: String,
    pub scheme: String,
    pub authority: String,
    pub path_and_query: String,
    pub headers: HeaderMap,
    pub body: Body,
    pub timeouts: Timeouts,
}

/// The guest's own timeouts for one request.
#[derive(Debug, Default, Clone, Copy, Serialize, Deserialize)]
pub struct Timeouts {
    pub connect: Option<Duration>,
    pub first_byte: Option<Duration>,
    pub between_bytes: Option<Duration>,
}

/// Why an exchange failed. The guest sees this, so it carries no detail of the host.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum HttpFailure {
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
pub fn content_length(headers: &HeaderMap) -> Result<Option<u64>, HttpFailure> {
    let mut values = headers.get_all(http::header::CONTENT_LENGTH).iter();
    let Some(value) = values.next() else {
        return Ok(None);
    };
    let digits = value
        .to_str()
        // Rust's parser takes `+5`, which HTTP does not.
        .ok()
        .filter(|text| !text.starts_with('+') && values.next().is_none());
    digits
        .and_then(|digits| digits.parse().ok())
        .map(Some)
        .ok_or(HttpFailure::Protocol)
}

impl fmt::Display for HttpFailure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "HTTP failure: {self:?}")
    }
}

impl std::error::Error for HttpFailure {}
