//! Who revokes a token. It is stored with each pending revocation.

use super::provider::{self, TokenProvider};
use serde::{Deserialize, Serialize};
use std::path::PathBuf;
use wasmhost_policy::{TokenGrant, TokenSource};

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Revoker {
    Command {
        words: Vec<String>,
        directory: PathBuf,
    },
    Provider(String),
    Oauth {
        url: String,
        client_id: Option<String>,
    },
    Github {
        url: String,
    },
}

impl Revoker {
    /// How a token of `grant` is revoked, if it can be. A `revoke` command wins over a provider. A cloud
    /// says how with each token.
    pub(super) fn of(grant: &TokenGrant, providers: &[TokenProvider]) -> Option<Self> {
        match (&grant.revoke, &grant.source) {
            (Some(words), _) => Some(Self::Command {
                words: words.clone(),
                directory: grant.directory.clone()?,
            }),
            (None, TokenSource::Provider(name)) => provider::find(providers, name)
                .ok()?
                .can_revoke()
                .then(|| Self::Provider(name.clone())),
            (
                None,
                TokenSource::Env(_)
                | TokenSource::File(_)
                | TokenSource::Mint(_)
                | TokenSource::Command(_)
                | TokenSource::Cloud(_)
                | TokenSource::Inherited(_),
            ) => None,
        }
    }
}
