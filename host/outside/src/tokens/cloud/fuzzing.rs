//! Checks for the fuzzer.

use super::sigv4::Signer;
use crate::tokens::{Credential, Outgoing};
use aws_credential_types::Credentials;
use http::{HeaderMap, HeaderValue, header::AUTHORIZATION};
use std::sync::LazyLock;
use wasmhost_policy::RequestLine;

/// Whatever a guest has signed a request with, it leaves with the session's signature or with none.
pub fn signed(line: &RequestLine, authorization: &[u8]) {
    static SIGNER: LazyLock<Signer> = LazyLock::new(|| {
        let keys = Credentials::new("OURS", "secret", Some("token".into()), None, "fuzzing");
        Signer::new(keys, "region".into(), "s3".into(), &Default::default())
    });
    let guests = HeaderValue::from_bytes(authorization).map(|value| (AUTHORIZATION, value));
    let mut headers = HeaderMap::from_iter(guests);
    SIGNER.attach(Outgoing {
        line,
        headers: &mut headers,
        body: Some(b""),
    });
    for value in headers.get_all(AUTHORIZATION) {
        assert!((value.as_bytes()).starts_with(b"AWS4-HMAC-SHA256 Credential=OURS/"));
    }
}
