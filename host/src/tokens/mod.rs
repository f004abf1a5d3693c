//! A session's secrets. They are fetched and attached out here, and the guest never holds one.

mod issue;
mod keys;
mod lease;
mod mint;
mod provider;
mod revocation;
mod revoke;
mod secret;
mod verify;

pub use mint::Claims;
pub use provider::{TokenProvider, TokenRequest};
pub use verify::TokenVerifier;

pub(crate) use issue::Standing;
pub(crate) use keys::Keys;
pub(crate) use lease::sweep as sweep_leases;
pub(crate) use revocation::revoking_programs;
pub(crate) use revoke::Retries;

use crate::{Policy, audit::Trail, host::State, policy::TokenSource};
use http::{HeaderName, HeaderValue};
use parking_lot::Mutex;
use serde_json::json;
use std::{collections::BTreeMap, sync::Arc};

/// What a `placeholder` variable holds.
pub(crate) const PLACEHOLDER: &str = "wasmhost-placeholder";

/// The tokens of one session.
pub(crate) struct Tokens {
    holder: Holder,
    held: Mutex<Held>,
}

/// The session that tokens are for.
pub(crate) struct Holder {
    pub(crate) state: Arc<State>,
    pub(crate) policy: Policy,
    pub(crate) session: String,
    pub(crate) trigger: Option<String>,
    pub(crate) providers: Arc<[TokenProvider]>,
    pub(crate) parent: Option<Arc<Tokens>>,
}

#[derive(Default)]
struct Held {
    tokens: BTreeMap<String, Token>,
    /// Minted tokens are active while this is held.
    lease: Option<lease::Lease>,
    is_ended: bool,
}

struct Token {
    value: HeaderValue,
    /// Each that was minted under this name, the one in use last.
    minted: Vec<mint::Minted>,
    ending: Ending,
}

/// What becomes of a token when its session ends.
enum Ending {
    Dropped,
    LeftToExpire,
    Revoked(revocation::Revocation),
}

impl Tokens {
    /// The header that carries the token `name`. A minted one that is past half its life is renewed first.
    pub(crate) fn header(&self, name: &str, trail: &Trail) -> Option<(HeaderName, HeaderValue)> {
        let grant = self.holder.policy.grants().tokens.get(name)?;
        let value = match &grant.source {
            TokenSource::Inherited(_) => self.holder.parent.as_ref()?.header(name, trail)?.1,
            TokenSource::Mint(mint) => {
                self.fresh(name, mint, trail).map_err(|error| trail.warn(error.to_string())).ok()?
            }
            _ => self.held.lock().tokens.get(name)?.value.clone(),
        };
        Some((grant.header.clone(), value))
    }

    pub(crate) fn providers(&self) -> &[TokenProvider] {
        &self.holder.providers
    }

    /// Revokes all that can be. Every ending of a session comes here.
    pub(crate) async fn end(&self, trail: &Trail) {
        let ended = std::mem::replace(&mut *self.held.lock(), Held { is_ended: true, ..Held::default() });
        drop(ended.lease);
        let end_one = async |(name, token): (String, Token)| {
            let record = |claims: Option<&Claims>, how: &str, error: Option<String>| {
                let (id, expires) = claims.map(|claims| (&claims.jti, claims.expiry())).unzip();
                let fields =
                    json!({ "name": name, "id": id, "expires": expires, "how": how, "error": error });
                _ = trail.record_closing("token_revoked", &fields);
            };
            match token.ending {
                _ if !token.minted.is_empty() => {
                    token.minted.iter().for_each(|minted| record(Some(&minted.claims), "revoked", None));
                }
                Ending::Dropped => record(None, "dropped", None),
                Ending::LeftToExpire => record(None, "left to expire", None),
                Ending::Revoked(revocation) => match revocation.carry_out(&self.holder.providers).await {
                    Ok(()) => record(None, "revoked", None),
                    Err(why) => {
                        trail.warn(format!(
                            "token `{name}` is NOT revoked: {why}. The next start tries again, as does `wasmhost token revoke`"
                        ));
                        record(None, "failed", Some(why));
                    }
                },
            }
        };
        futures::future::join_all(ended.tokens.into_iter().map(end_one)).await;
    }
}
