//! Bytes as the log shows them: a length, a digest, and a preview or all of them.

use crate::{digest, policy::Payloads};
use base64::{Engine, prelude::BASE64_STANDARD};
use serde::Serialize;
use std::borrow::Cow;

const PREVIEW_BYTES: usize = 64;

#[derive(Serialize)]
pub(crate) struct Payload<'a> {
    len: u64,
    sha256: String,
    #[serde(flatten)]
    shown: Shown<'a>,
}

#[derive(Serialize)]
#[serde(rename_all = "lowercase")]
enum Shown<'a> {
    Preview(Cow<'a, str>),
    Text(&'a str),
    Base64(String),
}

/// A payload that arrives in pieces.
#[derive(Clone)]
pub(crate) struct PayloadBuilder {
    len: u64,
    hasher: digest::Sha256,
    kept: Vec<u8>,
    payloads: Payloads,
    room: u64,
}

impl<'a> Payload<'a> {
    pub(crate) fn of(bytes: &'a [u8], payloads: Payloads) -> Self {
        Self { len: bytes.len() as u64, sha256: digest::sha256(bytes), shown: Shown::of(bytes, payloads) }
    }
}

impl<'a> Shown<'a> {
    fn of(bytes: &'a [u8], payloads: Payloads) -> Self {
        match payloads {
            Payloads::Digest => {
                Self::Preview(String::from_utf8_lossy(&bytes[..bytes.len().min(PREVIEW_BYTES)]))
            }
            // JSON spends six bytes on a control character, and base64 never much more than one on anything.
            Payloads::Full => match str::from_utf8(bytes) {
                Ok(text)
                    if text.bytes().filter(|byte| *byte < b' ' && !byte.is_ascii_whitespace()).count()
                        <= bytes.len() / 8 =>
                {
                    Self::Text(text)
                }
                _ => Self::Base64(BASE64_STANDARD.encode(bytes)),
            },
        }
    }
}

impl PayloadBuilder {
    /// `room` is the most that the log could still take.
    pub(crate) fn new(payloads: Payloads, room: u64) -> Self {
        Self { len: 0, hasher: digest::Sha256::default(), kept: Vec::new(), payloads, room }
    }

    /// Returns false if it was to be logged in full and no longer fits. It is then logged as a digest.
    #[must_use]
    pub(crate) fn push(&mut self, bytes: &[u8]) -> bool {
        self.len += bytes.len() as u64;
        self.hasher.update(bytes);
        self.kept.extend_from_slice(if self.payloads == Payloads::Full {
            bytes
        } else {
            &bytes[..bytes.len().min(PREVIEW_BYTES)]
        });
        let fits = self.payloads == Payloads::Digest || self.len <= self.room;
        if !fits || self.payloads == Payloads::Digest {
            self.payloads = Payloads::Digest;
            self.kept.truncate(PREVIEW_BYTES);
        }
        fits
    }
}

impl Serialize for PayloadBuilder {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Payload {
            len: self.len,
            sha256: self.hasher.clone().hex(),
            shown: Shown::of(&self.kept, self.payloads),
        }
        .serialize(serializer)
    }
}
