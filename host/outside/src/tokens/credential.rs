//! A token as it is put on a request.

use http::{HeaderMap, HeaderName, HeaderValue};
use wasmhost_policy::{RequestLine, as_cgi_reads_it};

/// Proves to a server who is asking. It sees the whole request, because some credentials sign it.
pub trait Credential: Send + Sync {
    /// Whether [`Self::attach`] needs the body of a request with these headers. Such a request waits
    /// until the guest has written all of that.
    fn signs_body(&self, _headers: &HeaderMap) -> bool {
        false
    }

    /// Mark each header that holds a secret as sensitive, which keeps its value out of the log.
    fn attach(&self, request: Outgoing<'_>);

    /// For a program of the operator's. A key that signs is given to none.
    fn secret(&self) -> Option<&str> {
        None
    }
}

/// A request that has been judged, and approved if it had to be. Nothing but its framing changes
/// after this.
pub struct Outgoing<'a> {
    /// Its method and URL.
    pub line: &'a RequestLine,
    /// Its final headers, for the credential to add to.
    pub headers: &'a mut HeaderMap,
    /// `None` unless the credential signs the body, which otherwise streams.
    pub body: Option<&'a [u8]>,
}

/// A secret in one header, the same for every request.
pub(super) struct FixedHeader {
    pub(super) name: HeaderName,
    pub(super) value: HeaderValue,
    pub(super) secret: String,
}

impl Credential for FixedHeader {
    fn secret(&self) -> Option<&str> {
        Some(&self.secret)
    }

    fn attach(&self, request: Outgoing<'_>) {
        // A CGI server reads `X_Key` as `X-Key`, so the guest could otherwise put its own beside
        // ours.
        let ours = as_cgi_reads_it(&self.name);
        let alike = request
            .headers
            .keys()
            .filter(|name| as_cgi_reads_it(name) == ours);
        for name in alike.cloned().collect::<Vec<_>>() {
            request.headers.remove(name);
        }
        request
            .headers
            .insert(self.name.clone(), self.value.clone());
    }
}

#[test]
fn no_header_that_a_server_could_take_for_the_tokens_is_left() {
    let mut headers = HeaderMap::new();
    for name in ["x-api-key", "x_api-key", "x.api_key", "x-api"] {
        headers.insert(name, HeaderValue::from_static("the guest's"));
    }
    let line = RequestLine::parse("GET", "https", "a.test", "/", &HeaderMap::new()).unwrap();
    let token = FixedHeader {
        name: HeaderName::from_static("x-api-key"),
        value: HeaderValue::from_static("ours"),
        secret: "ours".to_owned(),
    };
    token.attach(Outgoing {
        line: &line,
        headers: &mut headers,
        body: None,
    });
    assert_eq!(
        format!("{headers:?}"),
        r#"{"x-api": "the guest's", "x-api-key": "ours"}"#
    );
}
