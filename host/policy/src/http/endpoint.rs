//! A URL that the operator has given, for a request of the host's own.

use super::origin::{Origin, Scheme};
use crate::reader::Invalid;
use serde::{Serialize, Serializer};

#[derive(Debug, Clone)]
pub struct Endpoint {
    pub origin: Origin,
    pub path_and_query: String,
}

impl Endpoint {
    pub fn parse(text: &str) -> Result<Self, Invalid> {
        let endpoint = text.trim().parse::<http::Uri>().ok().and_then(|uri| {
            let scheme = Scheme::parse(uri.scheme_str()?)?;
            let query = uri.query().map(|query| format!("?{query}"));
            Some(Self {
                origin: Origin::parse(scheme, uri.authority()?.as_str())?,
                path_and_query: format!("{}{}", uri.path(), query.unwrap_or_default()),
            })
        });
        endpoint.ok_or_else(|| {
            let help = "write one such as \"https://mcp.example.org/mcp\", with no password in it";
            Invalid::new("is not a URL", help)
        })
    }
}

impl std::fmt::Display for Endpoint {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let (scheme, authority) = (self.origin.scheme.name(), self.origin.authority());
        write!(f, "{scheme}://{authority}{}", self.path_and_query)
    }
}

impl Serialize for Endpoint {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}
