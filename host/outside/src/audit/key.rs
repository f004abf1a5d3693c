//! The Ed25519 key that seals logs.

use crate::{home, home::Home, machine::files};
use aws_lc_rs::error::Unspecified;
use aws_lc_rs::signature::{ED25519, Ed25519KeyPair, KeyPair, UnparsedPublicKey};
use base64::{Engine, prelude::BASE64_STANDARD};
use parking_lot::Mutex;
use std::{
    fmt,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    str::FromStr,
    sync::Arc,
    time::SystemTime,
};
use wasmhost_policy::{Error, ErrorKind, Result};
use wasmhost_protocol::digest;

/// What precedes an Ed25519 key in a DER SubjectPublicKeyInfo (RFC 8410).
const SPKI_PREFIX: [u8; 12] = [
    0x30, 0x2a, 0x30, 0x05, 0x06, 0x03, 0x2b, 0x65, 0x70, 0x03, 0x21, 0x00,
];

const PEM_END: &str = "-----END PUBLIC KEY-----";
const FILE: &str = "audit.json";
/// The public halves of the keys that have been rotated out, as PEM.
const RETIRED_FILE: &str = "audit-retired.pem";

/// The public key that verifies a host's audit logs, with those that it has replaced. Displays as PEM, the
/// newest first, and parses from it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct AuditKey(Vec<Vec<u8>>);

/// The private key that signs logs. Whoever can read its file can forge them.
pub struct SigningKey {
    dir: PathBuf,
    loaded: Mutex<Arc<Signer>>,
}

/// Of the two files, by which a change of either is noticed.
type Stamps = [Option<(u64, SystemTime)>; 2];

pub(super) struct Signer {
    pair: Ed25519KeyPair,
    public: AuditKey,
    stamps: Stamps,
}

#[warn(missing_docs)]
impl AuditKey {
    /// Reads a file that holds what `wasmhost audit key` printed.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let bytes = files::read_bounded(path.as_ref(), "key", 1 << 20, ErrorKind::Input)?;
        // Bytes that are not text fail to parse, with the same help as any other wrong file.
        files::decode_text(&bytes).unwrap_or_default().parse()
    }

    pub(super) fn verifies(&self, digest: &[u8], signature: &[u8]) -> bool {
        (self.0.iter()).any(|key| {
            UnparsedPublicKey::new(&ED25519, key)
                .verify(digest, signature)
                .is_ok()
        })
    }

    /// A log names its key by this. The name only helps to explain a failure: the key that verifies a
    /// log never comes from that log.
    pub(super) fn fingerprints(&self) -> Vec<String> {
        Vec::from_iter(
            self.0
                .iter()
                .map(|key| digest::sha256(key)[..16].to_owned()),
        )
    }
}

impl fmt::Display for AuditKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let blocks = self.0.iter().map(|key| {
            let der = BASE64_STANDARD.encode([&SPKI_PREFIX[..], key].concat());
            format!("-----BEGIN PUBLIC KEY-----\n{der}\n{PEM_END}")
        });
        f.write_str(&Vec::from_iter(blocks).join("\n"))
    }
}

impl FromStr for AuditKey {
    type Err = Error;

    fn from_str(pem: &str) -> Result<Self> {
        let key = |block: &str| {
            let lines = block
                .lines()
                .map(str::trim)
                .filter(|line| !line.starts_with("-----"));
            let der = BASE64_STANDARD.decode(String::from_iter(lines)).ok()?;
            Some(
                der.strip_prefix(&SPKI_PREFIX)
                    .filter(|key| key.len() == 32)?
                    .to_vec(),
            )
        };
        let keys: Option<Vec<_>> = pem.trim_end().split_terminator(PEM_END).map(key).collect();
        keys.filter(|keys| !keys.is_empty())
            .map(Self)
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
        Ok(Self {
            loaded: Mutex::new(Arc::new(Signer::load(&home.keys)?)),
            dir: home.keys.clone(),
        })
    }

    pub fn public(&self) -> AuditKey {
        self.signer().public.clone()
    }

    /// Deletes the private key, and makes another. Hosts that are running take that up too.
    pub fn rotate(&self, home: &Home) -> Result<()> {
        let unusable = |cause| home::unusable(&self.dir, cause);
        let lock = home.lock_file("audit-key").map_err(unusable)?;
        let _lock = lock.lock().map(|()| home::Locked(lock)).map_err(unusable)?;
        // What cannot be read of them must not be written over.
        let file = self.dir.join(RETIRED_FILE);
        if std::fs::read(&file).is_ok_and(|bytes| !bytes.trim_ascii().is_empty())
            && AuditKey::load(&file).is_err()
        {
            let message = format!("{} is damaged", file.display());
            return Err(Error::new(ErrorKind::Host, message).with_help("mend it, or move it away"));
        }
        let retired = format!("{}\n", Signer::load(&self.dir)?.public);
        // First, so that no crash leaves logs that no key verifies.
        home::write_atomically(&file, retired.as_bytes())
            .and_then(|_| home::sync_dir(&self.dir))
            .and_then(|()| home::replace(&self.dir.join(FILE), "Ed25519", generate))
            .map_err(unusable)
    }

    /// If the key's file has gone or is damaged, the last key that it had goes on signing.
    pub(super) fn signer(&self) -> Arc<Signer> {
        let (mut loaded, stamps) = (self.loaded.lock(), stamps_in(&self.dir));
        if stamps[0].is_some()
            && stamps != loaded.stamps
            && let Ok(signer) = Signer::load(&self.dir)
        {
            *loaded = Arc::new(signer);
        }
        loaded.clone()
    }
}

impl Signer {
    fn load(dir: &Path) -> Result<Self> {
        let stamps = stamps_in(dir);
        let parse = |pkcs8: &[u8]| Ed25519KeyPair::from_pkcs8(pkcs8).ok();
        let pair = home::load_or_create(&dir.join(FILE), "Ed25519", generate, parse)?;
        let mut keys = vec![pair.public_key().as_ref().to_vec()];
        // Without them older logs fail to verify, which must not keep new ones from being signed.
        let retired = stamps[1].and_then(|_| AuditKey::load(dir.join(RETIRED_FILE)).ok());
        keys.extend(retired.into_iter().flat_map(|retired| retired.0));
        // A rotation may have been cut short.
        keys.dedup();
        Ok(Self {
            pair,
            public: AuditKey(keys),
            stamps,
        })
    }

    pub(super) fn fingerprint(&self) -> String {
        self.public.fingerprints().swap_remove(0)
    }

    /// The signature, in hex.
    pub(super) fn sign(&self, digest: &[u8]) -> String {
        hex::encode(self.pair.sign(digest))
    }
}

fn generate() -> Result<Vec<u8>, Unspecified> {
    Ok(Ed25519KeyPair::generate()?.to_pkcs8v1()?.as_ref().to_vec())
}

fn stamps_in(dir: &Path) -> Stamps {
    [FILE, RETIRED_FILE].map(|name| {
        let metadata = dir.join(name).metadata().ok()?;
        Some((metadata.ino(), metadata.modified().ok()?))
    })
}
