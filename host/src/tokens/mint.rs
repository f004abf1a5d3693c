//! JWTs made for one session.

use crate::{Error, ErrorKind, Result, keyfile, policy::Mint};
use aws_lc_rs::signature::{ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair};
use jsonwebtoken::{
    Algorithm, EncodingKey, Header,
    jwk::{Jwk, ThumbprintHash},
};
use serde::Serialize;
use std::{path::PathBuf, sync::OnceLock};

/// Signs with a key of its own, which is made when the first token is.
pub(crate) struct Minter {
    key_file: PathBuf,
    key: OnceLock<(EncodingKey, Header)>,
}

#[derive(Serialize)]
pub(super) struct Claims {
    iss: String,
    pub(super) aud: String,
    /// The session's id.
    sub: String,
    /// For a sub-task, the id of the session that started it.
    #[serde(skip_serializing_if = "Option::is_none")]
    parent: Option<String>,
    pub(super) jti: String,
    iat: i64,
    exp: i64,
    pub(super) scope: String,
}

impl Minter {
    pub(crate) fn new(keys_dir: &std::path::Path) -> Self {
        Self { key_file: keys_dir.join("token.json"), key: OnceLock::new() }
    }

    pub(super) fn mint(
        &self,
        mint: &Mint,
        session: &str,
        parent: Option<&Claims>,
    ) -> Result<(String, Claims)> {
        let failed = |cause: &dyn std::fmt::Display| {
            Error::new(ErrorKind::Host, format!("cannot mint a token: {cause}"))
        };
        let mut id = [0; 16];
        getrandom::fill(&mut id).map_err(|cause| failed(&cause))?;
        let now = jiff::Timestamp::now().as_second();
        let claims = Claims {
            iss: mint.issuer.clone(),
            aud: mint.audience.clone(),
            sub: session.to_owned(),
            parent: parent.map(|claims| claims.sub.clone()),
            jti: hex::encode(id),
            iat: now,
            exp: now
                .saturating_add_unsigned(mint.ttl.as_secs())
                .min(parent.map_or(i64::MAX, |claims| claims.exp)),
            scope: mint.scopes.join(" "),
        };
        let (key, header) = self.key()?;
        Ok((jsonwebtoken::encode(header, &claims, key).map_err(|cause| failed(&cause))?, claims))
    }

    fn key(&self) -> Result<&(EncodingKey, Header)> {
        if let Some(key) = self.key.get() {
            return Ok(key);
        }
        // jsonwebtoken panics if an embedder's build turns on a second backend and none was chosen.
        _ = jsonwebtoken::crypto::aws_lc::DEFAULT_PROVIDER.install_default();
        let generate =
            || Ok(EcdsaKeyPair::generate(&ECDSA_P256_SHA256_FIXED_SIGNING)?.to_pkcs8v1()?.as_ref().to_vec());
        let key = keyfile::load_or_create(&self.key_file, "ES256", generate, |pkcs8| {
            let key = EncodingKey::from_ec_der(pkcs8);
            let kid = Jwk::from_encoding_key(&key, Algorithm::ES256)
                .ok()?
                .thumbprint(ThumbprintHash::SHA256)
                .ok()?;
            Some((key, Header { kid: Some(kid), ..Header::new(Algorithm::ES256) }))
        })?;
        Ok(self.key.get_or_init(|| key))
    }
}

impl Claims {
    /// In RFC 3339.
    pub(super) fn expiry(&self) -> String {
        jiff::Timestamp::from_second(self.exp).unwrap_or(jiff::Timestamp::MAX).to_string()
    }
}
