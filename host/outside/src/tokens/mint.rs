//! JWTs made for one session.

use super::keys::Keys;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use wasmhost_policy::{Error, ErrorKind, Mint, Result};

/// A JWT counts whole seconds, so without this one of `ttl = "1s"` could expire on its way.
const MIN_LIFE_MS: i64 = 500;

/// What a minted token says.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
#[warn(missing_docs)]
pub struct Claims {
    /// `mint.issuer`.
    pub iss: String,
    /// `mint.audience`.
    pub aud: String,
    /// The id of its session.
    pub sub: String,
    /// For a sub-task, the id of the session that started it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parent: Option<String>,
    /// The token's own id, as the audit log has it.
    pub jti: String,
    /// When it was minted, in seconds since 1970.
    pub iat: i64,
    /// When it expires at the latest, in seconds since 1970.
    pub exp: i64,
    /// `mint.scopes`, with spaces between them.
    pub scope: String,
}

pub(super) struct Minted {
    pub(super) claims: Claims,
    /// By the wall clock, as `exp` is: a machine that has slept must renew.
    renew_at_ms: i64,
}

impl Minted {
    /// Returns the JWT, and what to remember of it. `parent` is the session that started this one,
    /// and the expiry that this token must not outlast.
    pub(super) fn sign(
        keys: &Keys,
        mint: &Mint,
        session: &str,
        parent: Option<(&str, Option<i64>)>,
    ) -> Result<(String, Self)> {
        let failed = |cause: &dyn std::fmt::Display| {
            Error::new(ErrorKind::Host, format!("cannot mint a token: {cause}"))
        };
        let (key, header) = keys.signing()?;
        let mut id = [0; 16];
        getrandom::fill(&mut id).map_err(|cause| failed(&cause))?;
        let now_ms = Timestamp::now().as_millisecond();
        let iat = now_ms / 1000;
        let own_end = iat
            .saturating_add_unsigned(mint.ttl.as_secs())
            .max((now_ms + MIN_LIFE_MS + 999) / 1000);
        let claims = Claims {
            iss: mint.issuer.clone(),
            aud: mint.audience.clone(),
            sub: session.to_owned(),
            parent: parent.map(|(session, _)| session.to_owned()),
            jti: hex::encode(id),
            iat,
            exp: own_end.min(parent.and_then(|(_, end)| end).unwrap_or(i64::MAX)),
            scope: mint.scopes.join(" "),
        };
        let jwt = jsonwebtoken::encode(&header, &claims, &key).map_err(|cause| failed(&cause))?;
        Ok((
            jwt,
            Self {
                renew_at_ms: now_ms.midpoint(claims.exp.saturating_mul(1000)),
                claims,
            },
        ))
    }

    /// Whether it is still in the first half of its life.
    pub(super) fn is_fresh(&self) -> bool {
        Timestamp::now().as_millisecond() < self.renew_at_ms
    }
}

#[warn(missing_docs)]
impl Claims {
    /// Whether `scope` is one of its scopes.
    pub fn has_scope(&self, scope: &str) -> bool {
        self.scope.split_whitespace().any(|held| held == scope)
    }

    /// In RFC 3339.
    pub(super) fn expiry(&self) -> String {
        Timestamp::from_second(self.exp)
            .unwrap_or(Timestamp::MAX)
            .to_string()
    }
}
