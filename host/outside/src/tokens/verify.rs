//! Checking a minted token, for the service that receives it.

use super::{keys::Keys, lease, mint::Claims};
use crate::home::Home;
use jsonwebtoken::{Algorithm, DecodingKey, Validation};
use std::{fmt, path::PathBuf};
use wasmhost_policy::{Error, ErrorKind, Result, text};

/// Tells whether a minted token is active. It needs the state directory that the token's session
/// uses, and no `Host`. Cheap to clone.
///
/// ```no_run
/// # use wasmhost_outside as wasmhost;
/// # fn example(jwt: &str) -> wasmhost_policy::Result<()> {
/// let claims = wasmhost::TokenVerifier::new()?.verify(jwt, "orders")?;
/// assert!(claims.has_scope("orders:read"));
/// # Ok(()) }
/// ```
#[derive(Clone)]
#[warn(missing_docs)]
pub struct TokenVerifier {
    keys: Keys,
    leases: PathBuf,
}

#[warn(missing_docs)]
impl TokenVerifier {
    /// For the state in `$WASMHOST_HOME`, or the platform's directories.
    pub fn new() -> Result<Self> {
        Ok(Self::of(&Home::open(None)?))
    }

    /// For the state in `home`, as `HostBuilder::home` names it.
    pub fn with_home(home: impl Into<PathBuf>) -> Result<Self> {
        Ok(Self::of(&Home::open(Some(home.into()))?))
    }

    /// The claims of `jwt`, if it is signed by this host, for `audience` and unexpired, and its
    /// session still runs.
    ///
    /// Otherwise the error is [`ErrorKind::InactiveToken`]. It reads a few small files.
    pub fn verify(&self, jwt: &str, audience: &str) -> Result<Claims> {
        let claims = self.introspect(jwt)?;
        if claims.aud != audience {
            return Err(Self::inactive(format!(
                "it is for `{}`, not `{}`",
                claims.aud,
                text::inert(audience)
            )));
        }
        Ok(claims)
    }

    /// The public keys, as a JSON Web Key Set. They prove who minted a token, but not that its
    /// session still runs.
    pub fn jwks(&self) -> Result<serde_json::Value> {
        Ok(serde_json::json!(self.keys.public()?))
    }

    /// For a state directory that is open already.
    #[doc(hidden)]
    pub fn of(home: &Home) -> Self {
        Self {
            keys: Keys::new(&home.keys),
            leases: home.leases.clone(),
        }
    }

    /// As [`Self::verify`], for any audience.
    #[doc(hidden)]
    pub fn introspect(&self, jwt: &str) -> Result<Claims> {
        let keys = self.keys.public()?;
        let header =
            jsonwebtoken::decode_header(jwt).map_err(|_| Self::inactive("it is not a JWT"))?;
        let key = header
            .kid
            .and_then(|id| DecodingKey::from_jwk(keys.find(&id)?).ok());
        let key = key.ok_or_else(|| {
            Self::inactive("its key is not one of this host's, or has been retired")
        })?;
        let mut validation = Validation::new(Algorithm::ES256);
        // The audience is the caller's to check. Expiry is checked below, with no leeway.
        (validation.validate_aud, validation.validate_exp) = (false, false);
        let decoded = jsonwebtoken::decode::<Claims>(jwt, &key, &validation);
        let claims = decoded
            .map_err(|_| Self::inactive("its signature is wrong"))?
            .claims;
        if !lease::is_held(&self.leases, &claims.sub) {
            return Err(Self::inactive(format!(
                "its session, {}, has ended",
                claims.sub
            )));
        }
        if jiff::Timestamp::now().as_second() >= claims.exp {
            return Err(Self::inactive(format!("it expired at {}", claims.expiry())));
        }
        Ok(claims)
    }

    /// The error for a token that is not active, for the reason `why`.
    #[doc(hidden)]
    pub fn inactive(why: impl fmt::Display) -> Error {
        Error::new(
            ErrorKind::InactiveToken,
            format!("the token is not active: {why}"),
        )
    }
}

impl fmt::Debug for TokenVerifier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TokenVerifier")
            .field("home", &self.leases.parent())
            .finish_non_exhaustive()
    }
}
