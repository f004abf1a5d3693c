//! Bytes as the log shows them: a length, a digest, and a preview or all of them.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde::{Deserialize, Serialize};
// Not aws-lc, which learns of the processor's instructions only after a worker has taken over.
use sha2::{Digest, Sha256};
use std::borrow::Cow;
use wasmhost_policy::Payloads;

const PREVIEW_BYTES: usize = 64;

/// Some bytes: their length and digest, and then a preview or all of them.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Payload<'a> {
    pub len: u64,
    pub sha256: String,
    #[serde(flatten)]
    shown: Shown<'a>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
enum Shown<'a> {
    /// The first 64 bytes.
    Preview(Cow<'a, str>),
    /// All of them.
    Text(Cow<'a, str>),
    /// All of them, where they are not text.
    Base64(String),
}

/// A payload that arrives in pieces.
#[derive(Clone)]
pub struct PayloadBuilder {
    len: u64,
    hasher: Sha256,
    kept: Vec<u8>,
    payloads: Payloads,
    room: u64,
}

impl<'a> Payload<'a> {
    pub fn of(bytes: &'a [u8], payloads: Payloads) -> Self {
        Self {
            len: bytes.len() as u64,
            sha256: hex::encode(Sha256::digest(bytes)),
            shown: Shown::of(bytes, payloads),
        }
    }

    /// The preview or the whole, if it is logged as text.
    pub fn text(&self) -> Option<&str> {
        match &self.shown {
            Shown::Preview(text) | Shown::Text(text) => Some(text),
            Shown::Base64(_) => None,
        }
    }
}

impl<'a> Shown<'a> {
    fn of(bytes: &'a [u8], payloads: Payloads) -> Self {
        match payloads {
            Payloads::Digest => Self::Preview(String::from_utf8_lossy(
                &bytes[..bytes.len().min(PREVIEW_BYTES)],
            )),
            // JSON spends six bytes on a control character, and base64 never much more than one on
            // anything.
            Payloads::Full => match str::from_utf8(bytes) {
                Ok(text)
                    if text
                        .bytes()
                        .filter(|byte| *byte < b' ' && !byte.is_ascii_whitespace())
                        .count()
                        <= bytes.len() / 8 =>
                {
                    Self::Text(text.into())
                }
                _ => Self::Base64(BASE64_STANDARD.encode(bytes)),
            },
        }
    }
}

impl PayloadBuilder {
    /// `room` is the most that the log could still take.
    pub fn new(payloads: Payloads, room: u64) -> Self {
        Self {
            len: 0,
            hasher: Sha256::default(),
            kept: Vec::new(),
            payloads,
            room,
        }
    }

    /// Returns false if it was to be logged in full and no longer fits. It is then logged as a
    /// digest.
    #[must_use]
    pub fn push(&mut self, bytes: &[u8]) -> bool {
        self.len += bytes.len() as u64;
        self.hasher.update(bytes);
        self.kept
            .extend_from_slice(if self.payloads == Payloads::Full {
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

    pub fn finish(self) -> Payload<'static> {
        let shown = match Shown::of(&self.kept, self.payloads) {
            Shown::Preview(text) => Shown::Preview(text.into_owned().into()),
            Shown::Text(text) => Shown::Text(text.into_owned().into()),
            Shown::Base64(text) => Shown::Base64(text),
        };
        Payload {
            len: self.len,
            sha256: hex::encode(self.hasher.finalize()),
            shown,
        }
    }
}
