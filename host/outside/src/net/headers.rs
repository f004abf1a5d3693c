//! Headers on their way out, on their way in, and in the log.

use crate::secrets::Secrets;
use http::{HeaderMap, HeaderValue, header};
use wasmhost_policy::{CONNECTION_HEADERS, is_credential, text::lossless};
use wasmhost_protocol::record::HeaderPairs;

/// The guest's headers, behind a `host` that names what was judged.
pub(super) fn outgoing(guests: &HeaderMap, authority: &str) -> HeaderMap {
    let host = HeaderValue::from_str(authority)
        .ok()
        .map(|value| (header::HOST, value));
    let kept = guests
        .iter()
        .filter(|(name, _)| !CONNECTION_HEADERS.contains(&name.as_str()));
    host.into_iter()
        .chain(kept.map(|(name, value)| (name.clone(), value.clone())))
        .collect()
}

/// Blanks secrets in the values. A name cannot be blanked, so a header with one there is dropped.
pub(super) fn scrub(headers: HeaderMap, secrets: &Secrets) -> HeaderMap {
    if secrets.is_empty() {
        return headers;
    }
    let scrubbed = headers
        .iter()
        .filter(|(name, _)| !secrets.is_in_header_name(name.as_str()))
        .filter_map(|(name, value)| {
            let mut bytes = value.as_bytes().to_vec();
            secrets.scrub(&mut bytes);
            Some((name.clone(), HeaderValue::from_bytes(&bytes).ok()?))
        });
    scrubbed.collect()
}

/// `[name, value]` pairs, without the values of credentials.
pub(super) fn logged(headers: &HeaderMap) -> HeaderPairs {
    as_pairs(headers, |name, value| {
        value.is_sensitive() || is_credential(name)
    })
}

/// `[name, value]` pairs with every value, for a person who must see exactly what is sent.
pub(super) fn pairs(headers: &HeaderMap) -> HeaderPairs {
    as_pairs(headers, |_, _| false)
}

fn as_pairs(headers: &HeaderMap, is_secret: impl Fn(&str, &HeaderValue) -> bool) -> HeaderPairs {
    let pair = |(name, value): (&header::HeaderName, &HeaderValue)| {
        let shown = if is_secret(name.as_str(), value) {
            "[removed]".into()
        } else {
            lossless(value.as_bytes())
        };
        (name.to_string(), shown)
    };
    headers.iter().map(pair).collect()
}

/// What the headers take on the wire.
pub(super) fn size(headers: &HeaderMap) -> usize {
    headers
        .iter()
        .map(|(name, value)| name.as_str().len() + value.len() + ": \r\n".len())
        .sum()
}
