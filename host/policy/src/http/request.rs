//! A request, reduced to what rules judge.

use super::{
    origin::{Origin, Scheme},
    url_path::UrlPath,
};
use crate::denial::Denial;
use http::{HeaderMap, HeaderName, HeaderValue};
use std::fmt;

/// Many frameworks act on these in place of the request's own method or path.
const METHOD_OVERRIDES: [&str; 3] = [
    "x-http-method-override",
    "x-http-method",
    "x-method-override",
];
const PATH_OVERRIDES: [&str; 2] = ["x-original-url", "x-rewrite-url"];
/// These headers govern one connection or frame the message, which is for wasmhost to do. None of
/// them says what a request means, so the guest's are not passed on.
pub const CONNECTION_HEADERS: [&str; 9] = [
    "connection",
    "content-length",
    "expect",
    "host",
    "keep-alive",
    "proxy-authenticate",
    "proxy-authorization",
    "proxy-connection",
    "transfer-encoding",
];
/// A header whose name ends in one of these carries a credential.
const CREDENTIAL_ENDINGS: [&str; 12] = [
    "authorization",
    "cookie",
    "token",
    "secret",
    "password",
    "-auth",
    "apikey",
    "api-key",
    "access-key",
    "auth-key",
    "customer-key",
    "subscription-key",
];

/// A request that rules can be evaluated on. Parsing one allows nothing: `Grants::decide_http`
/// decides.
#[derive(Debug)]
pub struct RequestLine {
    /// In the case that the guest wrote it. Rules judge `methods`.
    pub method: String,
    pub origin: Origin,
    /// Exactly as the guest wrote it, and as it is sent.
    pub path_and_query: String,
    pub(crate) path: UrlPath,
    /// The method, and any that a header or the query asks the server to use in its place. All are
    /// in upper case.
    pub(crate) methods: Vec<String>,
    /// A header asks the server to use another path.
    pub overrides_path: bool,
    /// The names of its headers, as CGI reads them.
    pub(crate) header_names: Vec<String>,
    pub(crate) content_types: Vec<String>,
}

impl RequestLine {
    /// Refuses what no rule could be evaluated on.
    pub fn parse(
        method: &str,
        scheme: &str,
        authority: &str,
        path_and_query: &str,
        headers: &HeaderMap,
    ) -> Result<Self, Denial> {
        let is_for_the_whole_server = path_and_query == "*";
        let slash = if path_and_query.starts_with('/') {
            ""
        } else {
            "/"
        };
        let path_and_query = format!("{slash}{path_and_query}");
        // What stands before an `@` may be a password.
        let shown = authority
            .rsplit_once('@')
            .map_or_else(|| authority.to_owned(), |(_, host)| format!("…@{host}"));
        let refuse = |reason| {
            Denial::guarded(
                format!("{method} {scheme}://{shown}{path_and_query}"),
                reason,
            )
        };

        let known =
            Scheme::parse(scheme).ok_or_else(|| refuse("only http and https can be granted"))?;
        let origin = Origin::parse(known, authority)
            .ok_or_else(|| refuse("the authority is not a plain host and port"))?;
        if is_for_the_whole_server {
            return Err(refuse(
                "a request for `*` has no path that a rule could judge",
            ));
        }
        if let Some(why) = headers
            .iter()
            .find_map(|(name, value)| why_unsendable(name, value, &origin))
        {
            return Err(refuse(why));
        }
        let path = UrlPath::parse(path_and_query.split('?').next().unwrap_or_default())
            .ok_or_else(|| {
                refuse("a server could read a `..` in the path, which would leave any rule")
            })?;
        let named = |names: &'static [&str]| {
            headers
                .iter()
                .filter(|(name, _)| names.contains(&as_cgi_reads_it(name).as_str()))
        };
        let in_headers =
            named(&METHOD_OVERRIDES).map(|(_, value)| String::from_utf8_lossy(value.as_bytes()));
        let query = url::form_urlencoded::parse(
            path_and_query
                .split_once('?')
                .unwrap_or_default()
                .1
                .as_bytes(),
        );
        let in_query = query
            .filter(|(name, _)| name == "_method")
            .map(|(_, value)| value);
        let methods: Vec<String> = std::iter::once(method.into())
            .chain(in_headers)
            .chain(in_query)
            .map(|name| name.trim().to_ascii_uppercase())
            .collect();
        // `CONNECT` would open a tunnel, and no rule could judge what went through it.
        if methods
            .iter()
            .any(|name| name == "CONNECT" || !is_method(name))
        {
            return Err(refuse("that method cannot be granted"));
        }
        let overrides_path = named(&PATH_OVERRIDES).next().is_some();
        let header_names = headers.keys().map(as_cgi_reads_it).collect();
        let content_types = named(&["content-type"])
            .map(|(_, value)| String::from_utf8_lossy(value.as_bytes()).into_owned())
            .collect();
        Ok(Self {
            content_types,
            method: method.to_owned(),
            origin,
            path_and_query,
            path,
            methods,
            overrides_path,
            header_names,
        })
    }

    /// The header with which it asks for a part of something, such as `range` or `x-ms-range`.
    pub(crate) fn range_header(&self) -> Option<&str> {
        self.header_names.iter().map(String::as_str).find(|name| {
            name.rsplit('-').next() == Some("range")
                && !["content-range", "if-range"].contains(name)
        })
    }

    /// The method and URL, without a query, which may hold anything.
    pub fn without_query(&self) -> String {
        format!(
            "{} {}{}",
            self.methods.join(" overridden to "),
            self.origin,
            self.path_and_query.split('?').next().unwrap_or_default()
        )
    }

    /// The method, with any that overrides it, and the origin.
    pub fn without_path(&self) -> String {
        format!("{} {}", self.methods.join(" overridden to "), self.origin)
    }

    pub fn url(&self) -> String {
        format!("{}{}", self.origin, self.path_and_query)
    }
}

impl fmt::Display for RequestLine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.method, self.url())
    }
}

/// HTTP allows a `*` in a method's name. Here it is refused, since it would read as a wildcard.
pub(crate) fn is_method(name: &str) -> bool {
    name.len() <= 64 && !name.contains('*') && http::Method::from_bytes(name.as_bytes()).is_ok()
}

/// Whether the log leaves out the value of the header `name`.
pub fn is_credential(name: &str) -> bool {
    let name = name.trim().to_ascii_lowercase().replace('_', "-");
    CREDENTIAL_ENDINGS
        .iter()
        .any(|ending| name.ends_with(ending))
}

/// CGI, and the servers that descend from it, may take any punctuation in a header's name for `-`.
pub fn as_cgi_reads_it(name: &HeaderName) -> String {
    name.as_str()
        .replace(|c: char| !c.is_ascii_alphanumeric(), "-")
}

/// Why a request with this header is refused, if it is. Such a header cannot be sent, and dropping
/// it would change what the request means.
fn why_unsendable(name: &HeaderName, value: &HeaderValue, origin: &Origin) -> Option<&'static str> {
    let (read, value) = (
        as_cgi_reads_it(name),
        value.to_str().unwrap_or_default().trim(),
    );
    match read.as_str() {
        // One server can have many sites, and another `Host` would reach one that was not judged.
        "host" if Origin::parse(origin.scheme, value).as_ref() != Some(origin) => {
            Some("its Host header does not name the URL's host and port")
        }
        "transfer-encoding" if !value.eq_ignore_ascii_case("chunked") => {
            Some("the only Transfer-Encoding that can be sent is chunked; use Content-Encoding")
        }
        "expect" if !value.eq_ignore_ascii_case("100-continue") => {
            Some("the only Expect that is allowed is 100-continue")
        }
        "upgrade" | "http2-settings" => {
            Some("a connection cannot be upgraded, to WebSocket or anything else")
        }
        "trailer" => Some("trailers cannot be sent; use headers"),
        read if read != name.as_str() && CONNECTION_HEADERS.contains(&read) => Some(
            "a server could take a header with `_` in its name, or other punctuation, for one \
             that governs the connection",
        ),
        _ => None,
    }
}
