//! The key that signs minted tokens, and those that did before it.
//!
//! Each use reads the files, so that a rotation reaches processes that are running.

use crate::home;
use aws_lc_rs::{
    error::Unspecified,
    signature::{ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair},
};
use jiff::Timestamp;
use jsonwebtoken::{
    Algorithm, EncodingKey, Header,
    jwk::{Jwk, JwkSet, PublicKeyUse, ThumbprintHash},
};
use serde::{Deserialize, Serialize};
use std::{
    path::{Path, PathBuf},
    time::Duration,
};
use wasmhost_policy::{Error, ErrorKind, Result};

const ALGORITHM: &str = "ES256";
const FORMAT: u64 = 1;

/// The signing keys in one directory. It holds none in memory, and makes the first on first use.
#[derive(Clone)]
pub struct Keys {
    dir: PathBuf,
}

#[derive(Serialize, Deserialize)]
struct RetiredKeys {
    format: u64,
    keys: Vec<Retired>,
}

/// Only the public half is kept.
#[derive(Serialize, Deserialize)]
struct Retired {
    jwk: Jwk,
    /// In seconds since 1970.
    trusted_until: i64,
}

impl Keys {
    pub fn new(dir: &Path) -> Self {
        Self {
            dir: dir.to_owned(),
        }
    }

    /// Makes the new key sign from now on, and returns its id. Each earlier one verifies for at
    /// most `keep` more.
    pub fn rotate(&self, keep: Duration) -> Result<String> {
        let unusable = |cause| home::unusable(&self.dir, cause);
        // Two rotations at once could each retire the same key, and lose the one between them.
        let _one_at_a_time = home::open_to_lock(&self.dir.join(".lock"))
            .and_then(|file| file.lock().map(|()| file))
            .map_err(unusable)?;
        let until = Timestamp::now()
            .as_second()
            .saturating_add_unsigned(keep.as_secs());
        let mut keys = self.retired()?;
        keys.push(Retired {
            jwk: self.current()?.1,
            trusted_until: until,
        });
        // `keep` caps keys that were retired earlier too, so that zero ends them all.
        keys.iter_mut()
            .for_each(|key| key.trusted_until = key.trusted_until.min(until));
        // The old key is listed as retired before it is replaced, so that a crash between the two
        // leaves no token unverifiable.
        let json = serde_json::json!(RetiredKeys {
            format: FORMAT,
            keys
        })
        .to_string();
        home::write_atomically(&self.retired_file(), json.as_bytes()).map_err(unusable)?;
        home::replace(&self.file(), ALGORITHM, generate).map_err(unusable)?;
        Ok(self.current()?.1.common.key_id.unwrap_or_default())
    }

    pub(super) fn signing(&self) -> Result<(EncodingKey, Header)> {
        let (key, jwk) = self.current()?;
        Ok((
            key,
            Header {
                kid: jwk.common.key_id,
                ..Header::new(Algorithm::ES256)
            },
        ))
    }

    /// The public keys that verify, with the one that signs first.
    pub(super) fn public(&self) -> Result<JwkSet> {
        let mut keys = vec![self.current()?.1];
        for Retired { jwk, .. } in self.retired()? {
            // After a crash in `rotate`, the current key is among the retired too.
            if !keys.contains(&jwk) {
                keys.push(jwk);
            }
        }
        Ok(JwkSet { keys })
    }

    fn current(&self) -> Result<(EncodingKey, Jwk)> {
        // jsonwebtoken panics if an embedder's build turns on a second backend and none was chosen.
        _ = jsonwebtoken::crypto::aws_lc::DEFAULT_PROVIDER.install_default();
        home::load_or_create(&self.file(), ALGORITHM, generate, |pkcs8| {
            let key = EncodingKey::from_ec_der(pkcs8);
            let mut jwk = Jwk::from_encoding_key(&key, Algorithm::ES256).ok()?;
            jwk.common.key_id = Some(jwk.thumbprint(ThumbprintHash::SHA256).ok()?);
            jwk.common.public_key_use = Some(PublicKeyUse::Signature);
            Some((key, jwk))
        })
    }

    fn retired(&self) -> Result<Vec<Retired>> {
        let (file, now) = (self.retired_file(), Timestamp::now().as_second());
        let exists = file
            .try_exists()
            .map_err(|cause| Error::io(ErrorKind::Host, "read", &file, cause))?;
        let stored = exists
            .then(|| home::read_stored::<RetiredKeys>(&file, FORMAT))
            .transpose()?;
        Ok(stored
            .into_iter()
            .flat_map(|stored| stored.keys)
            .filter(|key| now < key.trusted_until)
            .collect())
    }

    fn file(&self) -> PathBuf {
        self.dir.join("token.json")
    }

    fn retired_file(&self) -> PathBuf {
        self.dir.join("token-retired.json")
    }
}

fn generate() -> Result<Vec<u8>, Unspecified> {
    Ok(EcdsaKeyPair::generate(&ECDSA_P256_SHA256_FIXED_SIGNING)?
        .to_pkcs8v1()?
        .as_ref()
        .to_vec())
}
