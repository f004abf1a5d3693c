//! Checking a caller's JWT against an identity provider's keys.

use crate::{
    cli::{args::Mcp, console},
    host::Host,
};
use jsonwebtoken::{
    DecodingKey, Validation,
    errors::ErrorKind as Fault,
    jwk::{AlgorithmParameters, Jwk, PublicKeyUse},
};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::Value;
use std::{
    path::PathBuf,
    sync::Arc,
    time::{Duration, Instant},
};
use wasmhost_outside::{machine::files, net::Network};
use wasmhost_policy::{Endpoint, Error, ErrorKind, Result, Scheme};

const MAX_KEYS_BYTES: usize = 1 << 20;
const MAX_SUBJECT_BYTES: usize = 255;
/// The keys are read again after this long, so that one that is withdrawn stops working.
const FRESH_FOR: Duration = Duration::from_secs(300);
/// If they cannot be read for this long, no token is taken.
const USABLE_FOR: Duration = Duration::from_secs(3600);
/// Anyone can send a token with an unknown key, and so have them read again.
const BETWEEN_READS: Duration = Duration::from_secs(10);

pub(super) struct Issuer {
    source: Source,
    /// Of `iss` and `aud`.
    expected: [String; 2],
    keys: Mutex<(Instant, Arc<[Jwk]>)>,
    /// When they were last asked for. It is locked while they are read.
    tried: tokio::sync::Mutex<Instant>,
}

enum Source {
    File(PathBuf),
    Url(Endpoint, Arc<Network>),
}

#[derive(Deserialize)]
struct Claims {
    sub: String,
}

impl Issuer {
    /// It reads the keys now, so that a mistake shows at the start.
    pub(super) async fn new(args: &Mcp, host: &Host) -> Result<Option<Self>> {
        let (Some(keys), Some(issuer), Some(audience)) = (&args.jwks, &args.issuer, &args.audience)
        else {
            return Ok(None);
        };
        let unusable = |why: &str| {
            Error::new(ErrorKind::Input, format!("cannot use the keys of --jwks: {why}"))
                .with_help("give a file or an https URL with a JSON Web Key Set, as the provider's `jwks_uri` is")
        };
        let source = match keys.contains("://").then(|| Endpoint::parse(keys)) {
            None => Source::File(keys.into()),
            Some(Ok(url)) if url.origin.scheme == Scheme::Https || url.origin.is_loopback() => {
                Source::Url(url, host.services.network.clone())
            }
            Some(_) => return Err(unusable("that is no https URL")),
        };
        let keys = source.read().await.map_err(|why| unusable(&why))?;
        Ok(Some(Self {
            source,
            expected: [issuer.clone(), audience.clone()],
            keys: Mutex::new((Instant::now(), keys)),
            tried: Instant::now().into(),
        }))
    }

    pub(super) async fn subject_of(&self, token: &[u8]) -> Result<String, &'static str> {
        let header =
            jsonwebtoken::decode_header(token).map_err(|_| "it is no known secret, and no JWT")?;
        let is_named = |key: &&Jwk| header.kid.is_none() || key.common.key_id == header.kid;
        let (read_at, keys) = self.keys.lock().clone();
        if !keys.iter().any(|key| is_named(&key)) || read_at.elapsed() > FRESH_FOR {
            self.read_again().await;
        }
        let (read_at, keys) = self.keys.lock().clone();
        if read_at.elapsed() > USABLE_FOR {
            return Err("the server cannot read its provider's keys");
        }
        let mut validation = Validation::new(header.alg);
        validation.set_issuer(&self.expected[..1]);
        validation.set_audience(&self.expected[1..]);
        validation.set_required_spec_claims(&["exp", "iss", "aud", "sub"]);
        validation.validate_nbf = true;
        let is_for_it = |key: &&Jwk| {
            let only = key.common.key_algorithm;
            only.is_none_or(|only| only.to_string() == format!("{:?}", header.alg))
        };
        let mut why = "no key of the provider has signed it";
        for key in keys
            .iter()
            .filter(is_named)
            .filter(is_for_it)
            .flat_map(DecodingKey::from_jwk)
        {
            why = match jsonwebtoken::decode::<Claims>(token, &key, &validation) {
                Ok(data) if (1..=MAX_SUBJECT_BYTES).contains(&data.claims.sub.len()) => {
                    return Ok(data.claims.sub);
                }
                Ok(_) => "its `sub` is empty, or too long",
                Err(fault) => match fault.kind() {
                    Fault::ExpiredSignature => "it has expired",
                    Fault::ImmatureSignature => "it is not valid yet",
                    Fault::InvalidIssuer => "it is from another issuer",
                    Fault::InvalidAudience => "it is for another audience",
                    Fault::MissingRequiredClaim(_) | Fault::Json(_) => {
                        "it needs `exp`, `iss`, `aud` and `sub`"
                    }
                    _ => why,
                },
            };
        }
        Err(why)
    }

    async fn read_again(&self) {
        let mut tried = self.tried.lock().await;
        if tried.elapsed() >= BETWEEN_READS {
            // Both before and after, since the request that waits for this may be dropped.
            *tried = Instant::now();
            match self.source.read().await {
                Ok(keys) => *self.keys.lock() = (Instant::now(), keys),
                Err(why) => console::say(format!("warning: cannot read the keys of --jwks: {why}")),
            }
            *tried = Instant::now();
        }
    }
}

impl Source {
    /// Only public keys for signatures. A set may have others, and kinds that are unknown here.
    async fn read(&self) -> Result<Arc<[Jwk]>, String> {
        let bytes = match self {
            Self::Url(url, network) => network.fetch(url, MAX_KEYS_BYTES).await?.into(),
            Self::File(path) => {
                files::read_bounded(path, "key set", MAX_KEYS_BYTES as u64, ErrorKind::Input)
                    .map_err(|error| error.to_string())?
            }
        };
        let set: Value = serde_json::from_str(&files::decode_text(&bytes).unwrap_or_default())
            .map_err(|cause| format!("it is not JSON: {cause}"))?;
        let verifies = |key: &Jwk| {
            !matches!(key.algorithm, AlgorithmParameters::OctetKey(_))
                && (key.common.public_key_use.as_ref())
                    .is_none_or(|it| *it == PublicKeyUse::Signature)
        };
        let keys = set["keys"].as_array().ok_or("it has no `keys`")?;
        Ok(keys
            .iter()
            .flat_map(Jwk::deserialize)
            .filter(verifies)
            .collect())
    }
}
