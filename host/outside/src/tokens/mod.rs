//! A session's secrets. They are fetched and attached out here, and the guest never holds one.
//!
//! `issue` gets each token: from a variable or a file (`secret`), a command, a `provider`, a
//! `cloud` or `mint`. `renew` replaces one that is getting old, and `credential` puts one on a request. A
//! minted token is active while its session holds a `lease`, which `verify` checks. A token that
//! can be revoked is stored as a `revocation` until it is, and `revoke` retries those that are
//! left.

mod cloud;
mod courier;
mod credential;
mod failure;
mod issue;
mod keys;
mod lease;
mod mint;
mod provider;
mod renew;
mod revocation;
mod revoke;
mod revoker;
mod secret;
mod verify;

use crate::audit::{Recorder, StateDir};
pub(crate) use cloud::aws_paths;
#[cfg(feature = "fuzzing")]
pub(crate) use cloud::fuzzing;
pub use courier::Courier;
pub use credential::{Credential, Outgoing};
use futures::StreamExt;
pub use issue::ExistingSecrets;
pub use keys::Keys;
pub use lease::sweep;
pub use mint::Claims;
use parking_lot::Mutex;
pub use provider::{TokenProvider, TokenRequest};
pub(crate) use revocation::revoking_programs;
pub use revoke::Retries;
use std::{
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::SystemTime,
};
pub use verify::TokenVerifier;
use wasmhost_policy::{Policy, TokenSource};
use wasmhost_protocol::record::{Record, TokenEnd, TokenRevoked};

/// What a `placeholder` variable holds.
pub const PLACEHOLDER: &str = "wasmhost-placeholder";

/// The tokens of one session.
pub struct Tokens {
    owner: TokenOwner,
    held: Mutex<Held>,
    /// Locked for the length of a renewal. It has the session's log from when tokens are issued
    /// until they end.
    renewing: tokio::sync::Mutex<Option<Arc<Recorder>>>,
    /// Set before the end waits for `renewing`, so that renewals that are ahead of it give way.
    is_ending: AtomicBool,
}

/// The session that tokens are for.
pub struct TokenOwner {
    pub state: Arc<StateDir>,
    /// For minting.
    pub keys: Arc<Keys>,
    pub policy: Policy,
    pub session: String,
    pub trigger: Option<String>,
    pub providers: Arc<[TokenProvider]>,
    pub network: Arc<dyn Courier>,
    /// For a sub-task, the tokens of the session that started it.
    pub parent: Option<Arc<Tokens>>,
}

#[derive(Default)]
struct Held {
    tokens: BTreeMap<String, Token>,
    /// One for each secret that was not minted. A renewed one stays until the end too, because a
    /// request may still be on its way with it.
    endings: Vec<(String, Ending)>,
    /// Minted tokens are active while this is held.
    lease: Option<lease::Lease>,
    is_ended: bool,
}

struct Token {
    credential: Arc<dyn Credential>,
    /// Each that was minted under this name, the one in use last.
    minted: Vec<mint::Minted>,
    /// For one whose life is known.
    renew_at: Option<SystemTime>,
}

/// What becomes of a token when its session ends.
enum Ending {
    /// wasmhost did not issue it for this session, and only forgets it.
    Dropped,
    /// It was issued for this session, but there is no way to revoke it. It has the provider's id for
    /// it and its expiry, if those are known.
    LeftToExpire(Option<String>, Option<String>),
    ToRevoke(revocation::Revocation),
}

impl Tokens {
    /// What carries the token `name`. A minted one that is past half its life is renewed first.
    pub(crate) fn credential(
        self: &Arc<Self>,
        name: &str,
        recorder: &Recorder,
    ) -> Option<Arc<dyn Credential>> {
        let TokenSource::Mint(mint) = &self.owner.policy.grants().tokens.get(name)?.source else {
            return self.held_credential(name);
        };
        self.fresh(name, mint, recorder)
            .map_err(|error| recorder.warn(error.to_string()))
            .ok()
    }

    /// Whether a request with the token `name` has to be read whole before it is sent.
    pub(crate) fn signs_body(self: &Arc<Self>, name: &str, headers: &http::HeaderMap) -> bool {
        self.held_credential(name)
            .is_some_and(|credential| credential.signs_body(headers))
    }

    fn held_credential(self: &Arc<Self>, name: &str) -> Option<Arc<dyn Credential>> {
        Some(
            self.issuer_of(name)
                .held
                .lock()
                .tokens
                .get(name)?
                .credential
                .clone(),
        )
    }

    #[cfg(test)]
    pub(crate) fn hold(&self, name: &str, credential: Arc<dyn Credential>) {
        self.held.lock().tokens.insert(
            name.to_owned(),
            Token {
                credential,
                minted: Vec::new(),
                renew_at: None,
            },
        );
    }

    pub fn providers(&self) -> &[TokenProvider] {
        &self.owner.providers
    }

    /// Revokes all that can be. Every ending of a session comes here.
    pub async fn end(&self, recorder: &Recorder) {
        self.is_ending.store(true, Ordering::SeqCst);
        // This waits for a renewal that is under way, so that its token is revoked with the rest.
        self.renewing.lock().await.take();
        let ended = std::mem::replace(
            &mut *self.held.lock(),
            Held {
                is_ended: true,
                ..Held::default()
            },
        );
        // Minted tokens end first, without waiting for revocations that may be slow.
        drop(ended.lease);
        let record = |name: &str, (id, expires), how: TokenEnd, error: Option<String>| {
            let record = TokenRevoked {
                name: Some(name.to_owned()),
                session: None,
                id,
                expires,
                how,
                error,
            };
            _ = recorder.record_closing(Record::TokenRevoked(record));
        };
        for (name, token) in &ended.tokens {
            for mint::Minted { claims, .. } in &token.minted {
                let known = (Some(claims.jti.clone()), Some(claims.expiry()));
                record(name, known, TokenEnd::Revoked, None);
            }
        }
        let end_one = async |(name, ending): (String, Ending)| match ending {
            Ending::Dropped => record(&name, (None, None), TokenEnd::Dropped, None),
            Ending::LeftToExpire(id, expires) => {
                record(&name, (id, expires), TokenEnd::LeftToExpire, None)
            }
            Ending::ToRevoke(revocation) => {
                match revocation
                    .carry_out(&self.owner.providers, &*self.owner.network)
                    .await
                {
                    Ok(()) => record(&name, (None, None), TokenEnd::Revoked, None),
                    Err(why) => {
                        recorder.warn(format!(
                            "token `{name}` is NOT revoked: {why}. The next start tries again, as \
                             does `wasmhost token revoke`"
                        ));
                        record(&name, (None, None), TokenEnd::Failed, Some(why.to_string()));
                    }
                }
            }
        };
        // The newest first, because those have the longest left to live.
        let endings: Vec<_> = ended.endings.into_iter().rev().map(end_one).collect();
        futures::stream::iter(endings)
            .buffer_unordered(revoke::AT_ONCE)
            .collect::<()>()
            .await;
    }
}
