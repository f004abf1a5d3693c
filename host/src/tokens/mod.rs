//! A session's secrets. They are fetched and attached out here, and the guest never holds one.

mod mint;

pub(crate) use mint::Minter;

use crate::{
    Error, ErrorKind, Policy, Result,
    audit::Trail,
    files,
    policy::{TokenGrant, TokenSource},
    secrets::Secrets,
};
use http::{HeaderName, HeaderValue};
use serde_json::json;
use std::{collections::BTreeMap, env::VarError};

/// What a `placeholder` variable holds.
pub(crate) const PLACEHOLDER: &str = "wasmhost-placeholder";
const MAX_TOKEN_BYTES: u64 = 16 << 10;

#[derive(Default)]
pub(crate) struct Tokens(BTreeMap<String, Token>);

struct Token {
    header: (HeaderName, HeaderValue),
    source: &'static str,
    minted: Option<mint::Claims>,
}

impl Tokens {
    /// Gets every token of the policy, so that a missing one is an error before anything runs.
    ///
    /// A sub-task has its `parent`'s. Each new secret is added to `secrets`.
    pub(crate) fn fetch(
        policy: &Policy,
        session: &str,
        parent: Option<&Self>,
        minter: &Minter,
        secrets: &Secrets,
    ) -> Result<Self> {
        let mut tokens = Self::default();
        for (name, grant) in &policy.grants().tokens {
            let (secret, source, minted) = match &grant.source {
                TokenSource::Env(variable) => (from_env(name, variable)?, "env", None),
                TokenSource::File(path) => {
                    let bytes = files::read_bounded(
                        path,
                        &format!("file of token `{name}`"),
                        MAX_TOKEN_BYTES,
                        ErrorKind::Policy,
                    )?;
                    (files::decode_text(&bytes).unwrap_or_default(), "file", None)
                }
                TokenSource::Mint(mint) => minter
                    .mint(mint, session, parent.and_then(|tokens| tokens.0.get(name)?.minted.as_ref()))
                    .map(|(jwt, claims)| (jwt, "mint", Some(claims)))?,
                TokenSource::Inherited(_) => {
                    let header = parent.and_then(|tokens| tokens.header(name));
                    tokens.0.extend(
                        header.map(|header| (name.clone(), Token { header, source: "parent", minted: None })),
                    );
                    continue;
                }
            };
            let value = header_value(name, source, grant, secret.trim(), secrets)?;
            tokens.0.insert(name.clone(), Token { header: (grant.header.clone(), value), source, minted });
        }
        Ok(tokens)
    }

    /// The header that carries the token `name`.
    pub(crate) fn header(&self, name: &str) -> Option<(HeaderName, HeaderValue)> {
        self.0.get(name).map(|token| token.header.clone())
    }

    pub(crate) fn record_issued(&self, trail: &Trail) {
        for (name, token) in &self.0 {
            let claims = token.minted.as_ref();
            let fields = json!({
                "name": name,
                "source": token.source,
                "id": claims.map(|claims| &claims.jti),
                "audience": claims.map(|claims| &claims.aud),
                "scopes": claims.map(|claims| claims.scope.split_whitespace().collect::<Vec<_>>()),
                "expires": claims.map(mint::Claims::expiry),
            });
            _ = trail.record("token_issued", &fields);
        }
    }

    pub(crate) fn record_ended(&self, trail: &Trail) {
        for (name, token) in &self.0 {
            let claims = token.minted.as_ref();
            let how = if claims.is_some() { "left to expire" } else { "dropped" };
            let fields = json!({ "name": name, "id": claims.map(|claims| &claims.jti), "expires": claims.map(mint::Claims::expiry), "how": how });
            _ = trail.record_closing("token_revoked", &fields);
        }
    }
}

fn from_env(name: &str, variable: &str) -> Result<String> {
    match std::env::var(variable) {
        Ok(secret) => Ok(secret),
        Err(VarError::NotUnicode(_)) => Ok(String::new()),
        Err(VarError::NotPresent) => Err(Error::new(
            ErrorKind::Policy,
            format!("token `{name}` comes from the variable {variable}, which is not set"),
        )
        .with_help(format!("export {variable} before you run wasmhost"))),
    }
}

fn header_value(
    name: &str,
    source: &str,
    grant: &TokenGrant,
    secret: &str,
    secrets: &Secrets,
) -> Result<HeaderValue> {
    let text = grant.header_value(secret);
    let is_usable =
        !secret.is_empty() && secret.len() as u64 <= MAX_TOKEN_BYTES && !secret.contains(char::is_control);
    let mut value = HeaderValue::from_str(&text).ok().filter(|_| is_usable).ok_or_else(|| {
        Error::new(ErrorKind::Policy, format!("token `{name}` is empty, or is not one line of text"))
            .with_help(format!("its `{source}` must hold the secret and nothing else, in at most 16KiB"))
    })?;
    value.set_sensitive(true);
    secrets.add(secret, &text);
    Ok(value)
}
