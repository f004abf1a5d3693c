//! Headers on their way out, on their way in, and in the log.

use crate::{policy::as_cgi_reads_it, secrets::Secrets, text::lossless};
use http::{HeaderMap, HeaderValue, header};
use serde_json::Value;

/// These govern the connection or the message's framing, which are ours and not the guest's.
const CONNECTION_HEADERS: [&str; 12] = [
    "connection",
    "content-length",
    "expect",
    "host",
    "http2-settings",
    "keep-alive",
    "proxy-authenticate",
    "proxy-authorization",
    "proxy-connection",
    "trailer",
    "transfer-encoding",
    "upgrade",
];
const CREDENTIAL_HEADERS: [&str; 5] =
    ["authorization", "proxy-authorization", "cookie", "set-cookie", "x-api-key"];

/// The guest's headers, behind a `host` that names what was judged.
///
/// A host that gets a token may echo it, and by asking for ranges the guest could fetch the echo in pieces
/// that no scrubbing would recognise. A server is always free to ignore a range, so clients cope.
pub(super) fn outgoing(guests: &HeaderMap, authority: &str, host_gets_a_token: bool) -> HeaderMap {
    let host = HeaderValue::from_str(authority).ok().map(|value| (header::HOST, value));
    let kept = guests.iter().filter(|(name, _)| {
        let name = as_cgi_reads_it(name);
        let asks_for_range = name == "range" || (name.ends_with("-range") && name != "content-range");
        !(CONNECTION_HEADERS.contains(&name.as_str()) || (host_gets_a_token && asks_for_range))
    });
    host.into_iter().chain(kept.map(|(name, value)| (name.clone(), value.clone()))).collect()
}

pub(super) fn scrub(headers: HeaderMap, secrets: &Secrets) -> HeaderMap {
    if secrets.is_empty() {
        return headers;
    }
    let scrubbed = headers.iter().filter(|(name, _)| !secrets.is_in_lowercase(name.as_str())).filter_map(
        |(name, value)| {
            let mut bytes = value.as_bytes().to_vec();
            secrets.scrub(&mut bytes);
            Some((name.clone(), HeaderValue::from_bytes(&bytes).ok()?))
        },
    );
    scrubbed.collect()
}

/// `[name, value]` pairs, without the values of credentials.
pub(super) fn logged(headers: &HeaderMap) -> Value {
    as_pairs(headers, |name, value| value.is_sensitive() || CREDENTIAL_HEADERS.contains(&name))
}

pub(super) fn pairs(headers: &HeaderMap) -> Value {
    as_pairs(headers, |_, _| false)
}

fn as_pairs(headers: &HeaderMap, is_secret: impl Fn(&str, &HeaderValue) -> bool) -> Value {
    let pair = |(name, value): (&header::HeaderName, &HeaderValue)| {
        let shown =
            if is_secret(name.as_str(), value) { "[removed]".into() } else { lossless(value.as_bytes()) };
        Value::from(vec![name.as_str(), &shown])
    };
    headers.iter().map(pair).collect()
}

/// What the headers take on the wire.
pub(super) fn size(headers: &HeaderMap) -> usize {
    headers.iter().map(|(name, value)| name.as_str().len() + value.len() + ": \r\n".len()).sum()
}
