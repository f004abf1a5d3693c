//! The Ed25519 key that seals logs.

use crate::{home, home::Home, machine::files};
use aws_lc_rs::signature::{ED25519, Ed25519KeyPair, KeyPair, UnparsedPublicKey};
use base64::{Engine, prelude::BASE64_STANDARD};
use std::{fmt, path::Path, str::FromStr};
use wasmhost_policy::{Error, ErrorKind, Result};
use wasmhost_protocol::digest;

/// What precedes an Ed25519 key in a DER SubjectPublicKeyInfo (RFC 8410).
const SPKI_PREFIX: [u8; 12] = [
    0x30, 0x2a, 0x30, 0x05, 0x06, 0x03, 0x2b, 0x65, 0x70, 0x03, 0x21, 0x00,
];

/// The public key that verifies a host's audit logs. Displays as PEM, and parses from it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct AuditKey(Vec<u8>);

/// The private key that signs logs. Whoever can read its file can forge them.
pub struct SigningKey {
    pair: Ed25519KeyPair,
    /// That of the public half, which each `end` record names.
    pub(super) fingerprint: String,
}

#[warn(missing_docs)]
impl AuditKey {
    /// Reads a file that holds what `wasmhost audit key` printed.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let bytes = files::read_bounded(path.as_ref(), "key", 64 << 10, ErrorKind::Input)?;
        // Bytes that are not text fail to parse, with the same help as any other wrong file.
        files::decode_text(&bytes).unwrap_or_default().parse()
    }

    pub(super) fn verifies(&self, digest: &[u8], signature: &[u8]) -> bool {
        UnparsedPublicKey::new(&ED25519, &self.0)
            .verify(digest, signature)
            .is_ok()
    }

    /// Names the key in a log. The name only helps to explain a failure: the key that verifies a
    /// log never comes from that log.
    pub(super) fn fingerprint(&self) -> String {
        digest::sha256(&self.0)[..16].to_owned()
    }
}

impl fmt::Display for AuditKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let der = BASE64_STANDARD.encode([&SPKI_PREFIX[..], &self.0].concat());
        write!(
            f,
            "-----BEGIN PUBLIC KEY-----\n{der}\n-----END PUBLIC KEY-----"
        )
    }
}

impl FromStr for AuditKey {
    type Err = Error;

    fn from_str(pem: &str) -> Result<Self> {
        let body: String = pem
            .lines()
            .map(str::trim)
            .filter(|line| !line.starts_with("-----"))
            .collect();
        let der = BASE64_STANDARD.decode(body).unwrap_or_default();
        der.strip_prefix(&SPKI_PREFIX)
            .filter(|key| key.len() == 32)
            .map(|key| Self(key.to_vec()))
            .ok_or_else(|| {
                Error::new(
                    ErrorKind::Input,
                    "that is not an Ed25519 public key in PEM form",
                )
                .with_help(
                    "on the machine that wrote the log, run `wasmhost audit key > audit.pub`",
                )
            })
    }
}

impl SigningKey {
    pub(crate) fn load_or_create(home: &Home) -> Result<Self> {
        let generate = || Ok(Ed25519KeyPair::generate()?.to_pkcs8v1()?.as_ref().to_vec());
        let parse = |pkcs8: &[u8]| Ed25519KeyPair::from_pkcs8(pkcs8).ok();
        let pair = home::load_or_create(&home.keys.join("audit.json"), "Ed25519", generate, parse)?;
        let fingerprint = AuditKey(pair.public_key().as_ref().to_vec()).fingerprint();
        Ok(Self { pair, fingerprint })
    }

    pub fn public(&self) -> AuditKey {
        AuditKey(self.pair.public_key().as_ref().to_vec())
    }

    /// The signature, in hex.
    pub(super) fn sign(&self, digest: &[u8]) -> String {
        hex::encode(self.pair.sign(digest))
    }
}
