//! A request, reduced to what rules judge.

use super::{Denial, Origin, Scheme, url_path::UrlPath};
use http::HeaderMap;
use std::fmt;

/// Many frameworks act on these in place of the request's own method or path.
const METHOD_OVERRIDES: [&str; 3] = ["x-http-method-override", "x-http-method", "x-method-override"];
const PATH_OVERRIDES: [&str; 2] = ["x-original-url", "x-rewrite-url"];

#[derive(Debug)]
pub(crate) struct RequestLine {
    pub(crate) method: String,
    pub(crate) origin: Origin,
    /// Exactly as the guest wrote it, and as it is sent.
    pub(crate) path_and_query: String,
    pub(super) path: UrlPath,
    /// The method, and any that a header or the query asks the server to use in its place. Upper case.
    pub(super) methods: Vec<String>,
    /// A header asks the server to use another path.
    pub(crate) overrides_path: bool,
}

impl RequestLine {
    /// Refuses what no rule could be evaluated on.
    pub(crate) fn parse(
        method: &str,
        scheme: &str,
        authority: &str,
        path_and_query: &str,
        headers: &HeaderMap,
    ) -> Result<Self, Denial> {
        let slash = if path_and_query.starts_with('/') { "" } else { "/" };
        let path_and_query = format!("{slash}{path_and_query}");
        // What stands before an `@` may be a password.
        let shown =
            authority.rsplit_once('@').map_or_else(|| authority.to_owned(), |(_, host)| format!("…@{host}"));
        let refuse = |reason| Denial::guarded(format!("{method} {scheme}://{shown}{path_and_query}"), reason);

        let known = Scheme::parse(scheme).ok_or_else(|| refuse("only http and https can be granted"))?;
        let origin = Origin::parse(known, authority)
            .ok_or_else(|| refuse("the authority is not a plain host and port"))?;
        let path = UrlPath::parse(path_and_query.split('?').next().unwrap_or_default())
            .ok_or_else(|| refuse("a server could read a `..` in the path, which would leave any rule"))?;
        let named = |names: &'static [&str]| {
            headers.iter().filter(|(name, _)| names.contains(&as_cgi_reads_it(name).as_str()))
        };
        let in_headers = named(&METHOD_OVERRIDES).map(|(_, value)| String::from_utf8_lossy(value.as_bytes()));
        let query =
            url::form_urlencoded::parse(path_and_query.split_once('?').unwrap_or_default().1.as_bytes());
        let in_query = query.filter(|(name, _)| name == "_method").map(|(_, value)| value);
        let methods: Vec<String> = std::iter::once(method.into())
            .chain(in_headers)
            .chain(in_query)
            .map(|name| name.trim().to_ascii_uppercase())
            .collect();
        if methods.iter().any(|name| name == "CONNECT" || !is_method(name)) {
            return Err(refuse("that method cannot be granted"));
        }
        let overrides_path = named(&PATH_OVERRIDES).next().is_some();
        Ok(Self { method: method.to_owned(), origin, path_and_query, path, methods, overrides_path })
    }

    /// The method and URL, without a query, which may hold anything.
    pub(crate) fn without_query(&self) -> String {
        format!(
            "{} {}{}",
            self.methods.join(" overridden to "),
            self.origin,
            self.path_and_query.split('?').next().unwrap_or_default()
        )
    }

    /// The method, with any that overrides it, and the origin.
    pub(crate) fn without_path(&self) -> String {
        format!("{} {}", self.methods.join(" overridden to "), self.origin)
    }

    pub(crate) fn url(&self) -> String {
        format!("{}{}", self.origin, self.path_and_query)
    }
}

impl fmt::Display for RequestLine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.method, self.url())
    }
}

pub(super) fn is_method(name: &str) -> bool {
    name.len() <= 64 && !name.contains('*') && http::Method::from_bytes(name.as_bytes()).is_ok()
}

/// CGI, and the servers that descend from it, take `_` and `-` in a header's name for the same.
pub(crate) fn as_cgi_reads_it(name: &http::HeaderName) -> String {
    name.as_str().replace('_', "-")
}
