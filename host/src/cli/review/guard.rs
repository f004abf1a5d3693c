//! Who may call the page's server, and what a browser may do with its replies.

use super::failure;
use crate::cli::{server, server::Reply};
use http::{HeaderMap, HeaderValue, StatusCode, header};
use std::net::SocketAddr;
use wasmhost_policy::{Error, ErrorKind, Result};
use wasmhost_protocol::digest;

/// With no Trusted Types policy allowed, the browser itself refuses to parse a string as HTML.
const CONTENT_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; \
    img-src 'self' data:; connect-src 'self'; base-uri 'none'; form-action 'none'; \
    frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'";

pub(super) struct Guard {
    /// Digests are compared, so that the time of the comparison tells nothing of the secret.
    secret_sha256: String,
    /// What `Host` may be. A web page can point a name of its own at this machine.
    hosts: [String; 2],
}

impl Guard {
    /// Also gives the link that lets a person in. The secret is in its fragment, which a browser
    /// sends to nobody. A cookie would go to every other port of this machine.
    pub(super) fn new(address: SocketAddr) -> Result<(Self, String)> {
        let mut random = [0; 32];
        getrandom::fill(&mut random).map_err(|cause| {
            let message = format!("the system gives no randomness: {cause}");
            Error::new(ErrorKind::Host, message)
        })?;
        let secret = hex::encode(random);
        let hosts = [address.to_string(), format!("localhost:{}", address.port())];
        let guard = Self {
            secret_sha256: digest::sha256(secret.as_bytes()),
            // A browser leaves out the usual port.
            hosts: hosts.map(|host| host.strip_suffix(":80").unwrap_or(&host).to_owned()),
        };
        Ok((guard, format!("http://{address}/#secret={secret}")))
    }

    /// The reply for a request to another name, or from another origin's page.
    pub(super) fn refuse_stranger(&self, headers: &HeaderMap) -> Option<Reply> {
        let named = headers.get(header::HOST);
        let why = match (self.hosts.iter()).find(|host| named.is_some_and(|named| named == *host)) {
            None => "call this server by the address that it printed",
            Some(host) => {
                let (own, origins) = (format!("http://{host}"), headers.get_all(header::ORIGIN));
                if origins.iter().all(|origin| *origin == own) {
                    return None;
                }
                "no other page may call this server"
            }
        };
        Some(failure(StatusCode::FORBIDDEN, why))
    }

    /// The reply for a request without the secret.
    pub(super) fn require_secret(&self, headers: &HeaderMap) -> Option<Reply> {
        let presented = server::presented_secret(headers).map(|it| digest::sha256(&it));
        let why = "open the link that `wasmhost review` printed";
        (presented.as_ref() != Some(&self.secret_sha256))
            .then(|| server::unauthorized("invalid_client", why))
    }
}

/// Adds the headers that every reply has.
pub(super) fn confine(mut reply: Reply) -> Reply {
    for (name, value) in [
        ("content-security-policy", CONTENT_POLICY),
        ("cross-origin-opener-policy", "same-origin"),
        ("cross-origin-resource-policy", "same-origin"),
        ("x-content-type-options", "nosniff"),
        ("referrer-policy", "same-origin"),
        ("cache-control", "no-store"),
    ] {
        let value = HeaderValue::from_static(value);
        reply.headers_mut().insert(name, value);
    }
    reply
}
