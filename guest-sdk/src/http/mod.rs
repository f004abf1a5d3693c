//! An HTTP client, for the hosts that the policy grants.
//!
//! The host does TLS and attaches tokens. Bodies stream both ways, so their size is bounded by the
//! policy's `http_bytes` and not by memory.
//!
//! ```no_run
//! # fn main() -> wasmhost_guest::Result<()> {
//! use wasmhost_guest::{Value, http};
//!
//! let found: Value = http::get("https://api.example.com/search").query("q", "a b").send()?.success()?.json()?;
//! # Ok(()) }
//! ```

mod response;

pub use response::Response;

use crate::{Error, Result, sys};
use percent_encoding::{AsciiSet, CONTROLS, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Serialize;
use std::io::{self, Read};

const MAX_REDIRECTS: usize = 10;
const IN_QUERY: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'.')
    .remove(b'_')
    .remove(b'~');
const IN_URL: &AsciiSet = &CONTROLS.add(b' ').add(b'"').add(b'<').add(b'>').add(b'`');

/// A request that has not been sent.
#[non_exhaustive]
#[must_use = "a request does nothing until it is sent"]
pub struct Request {
    /// Such as `GET`.
    pub method: String,
    /// With its query.
    pub url: String,
    /// Names and values, in order.
    pub headers: Vec<(String, String)>,
    /// Read as it is sent.
    pub body: Option<Box<dyn Read>>,
    /// The first thing that went wrong while it was built.
    mistake: Option<Error>,
}

/// A `GET` request.
pub fn get(url: impl Into<String>) -> Request {
    request("GET", url)
}

/// A `POST` request.
pub fn post(url: impl Into<String>) -> Request {
    request("POST", url)
}

/// A request with any method.
pub fn request(method: &str, url: impl Into<String>) -> Request {
    let mut url = url.into();
    url.truncate(url.find('#').unwrap_or(url.len()));
    let url = utf8_percent_encode(&url, IN_URL).to_string();
    Request {
        method: method.to_ascii_uppercase(),
        url,
        headers: Vec::new(),
        body: None,
        mistake: None,
    }
}

impl Request {
    /// Adds a header.
    pub fn header(mut self, name: &str, value: impl ToString) -> Self {
        self.headers
            .push((name.to_ascii_lowercase(), value.to_string()));
        self
    }

    /// Adds `name=value` to the query, escaped.
    pub fn query(mut self, name: &str, value: impl ToString) -> Self {
        let (joint, value) = (
            if self.url.contains('?') { '&' } else { '?' },
            value.to_string(),
        );
        self.url += &format!(
            "{joint}{}={}",
            utf8_percent_encode(name, IN_QUERY),
            utf8_percent_encode(&value, IN_QUERY)
        );
        self
    }

    /// Sends these bytes.
    pub fn body(self, bytes: impl Into<Vec<u8>>) -> Self {
        let bytes = bytes.into();
        self.header("content-length", bytes.len())
            .stream(io::Cursor::new(bytes))
    }

    /// Sends `value` as JSON.
    pub fn json(self, value: impl Serialize) -> Self {
        match serde_json::to_vec(&value) {
            Ok(json) if self.has_header("content-type") => self.body(json),
            Ok(json) => self.header("content-type", "application/json").body(json),
            Err(cause) => Self {
                mistake: Some(cause.into()),
                ..self
            },
        }
    }

    /// Sends all that `reader` yields, such as a file: in chunks, unless you give a
    /// `content-length`.
    pub fn stream(self, reader: impl Read + 'static) -> Self {
        Self {
            body: Some(Box::new(reader)),
            ..self
        }
    }

    /// Returns once the response's headers are in, whatever its status.
    ///
    /// A `GET` or `HEAD` follows up to ten redirects. The policy judges each, and your headers go
    /// to no other origin.
    pub fn send(mut self) -> Result<Response> {
        self.mistake.take().map_or(Ok(()), Err)?;
        for _ in 0..=MAX_REDIRECTS {
            let follows = matches!(&*self.method, "GET" | "HEAD") && self.body.is_none();
            let (method, url, headers) =
                (self.method.clone(), self.url.clone(), self.headers.clone());
            let response = sys::send(self)?;
            let Some(location) = response
                .header("location")
                .filter(|_| follows && matches!(response.status, 301..=303 | 307 | 308))
            else {
                return Ok(response);
            };
            self = request(&method, resolve(&url, location));
            if origin(&self.url) == origin(&url) {
                self.headers = headers;
            }
        }
        Err(Error::Failed(format!(
            "more than {MAX_REDIRECTS} redirects, the last to {}",
            self.url
        )))
    }

    pub(crate) fn has_header(&self, name: &str) -> bool {
        self.headers.iter().any(|(given, _)| given == name)
    }
}

/// The scheme and authority of `url`.
fn origin(url: &str) -> &str {
    let start = url.find("://").map_or(0, |at| at + 3);
    &url[..url[start..]
        .find(['/', '?'])
        .map_or(url.len(), |at| start + at)]
}

fn resolve(base: &str, location: &str) -> String {
    let (origin, path) = (
        origin(base),
        base[origin(base).len()..]
            .split('?')
            .next()
            .unwrap_or_default(),
    );
    match location {
        _ if location.starts_with("http://") || location.starts_with("https://") => {
            location.to_owned()
        }
        _ if location.starts_with("//") => {
            format!("{}{location}", &origin[..origin.find("//").unwrap_or(0)])
        }
        _ if location.starts_with('/') => format!("{origin}{location}"),
        _ if location.starts_with('?') => format!("{origin}{path}{location}"),
        _ => format!(
            "{origin}{}/{location}",
            &path[..path.rfind('/').unwrap_or(0)]
        ),
    }
}
