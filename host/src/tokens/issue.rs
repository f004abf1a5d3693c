//! Getting a session's tokens.

use super::{
    Claims, Ending, Held, Holder, Token, TokenRequest, Tokens,
    lease::Lease,
    mint::Minted,
    provider::{self, in_time},
    revocation::{Revocation, Revoker},
    secret,
};
use crate::{
    Error, ErrorKind, Result,
    audit::Trail,
    command::Command,
    control::Control,
    files,
    policy::{Mint, TokenGrant, TokenSource},
    secrets::Secrets,
    text::shorten,
};
use http::HeaderValue;
use parking_lot::Mutex;
use serde_json::json;
use std::{collections::BTreeMap, process::Stdio};

/// The secrets of `env` and `file` tokens, by name.
pub(crate) struct Standing(BTreeMap<String, String>);

impl Tokens {
    /// Reads the tokens that exist already, so that a missing one is an error before anything runs.
    pub(crate) fn open(holder: Holder, secrets: &Secrets) -> Result<(Self, Standing)> {
        let mut standing = BTreeMap::new();
        for (name, grant) in &holder.policy.grants().tokens {
            if let Some(secret) = secret::read_standing(name, &grant.source)? {
                secret::header_value(name, grant, secret.trim(), secrets)?;
                standing.insert(name.clone(), secret);
            } else if let TokenSource::Provider(provider) = &grant.source {
                provider::find(&holder.providers, provider).map_err(|why| {
                    Error::new(ErrorKind::Policy, format!("token `{name}` cannot be issued: {why}"))
                        .with_help("give the host a `TokenProvider` of that name; on the command line, use `command`")
                })?;
            }
        }
        Ok((Self { holder, held: Mutex::default() }, Standing(standing)))
    }

    /// Issues the rest. Whatever this returns, [`Self::end`] revokes all that it has issued.
    pub(crate) async fn issue(&self, standing: Standing, trail: &Trail, control: &Control) -> Result<()> {
        let grants = &self.holder.policy.grants().tokens;
        for (name, secret) in standing.0 {
            self.adopt(&name, &grants[&name], secret.trim(), trail)?;
        }
        for (name, grant) in grants.iter().take_while(|_| control.reason().is_none()) {
            let issued = match &grant.source {
                TokenSource::Mint(mint) => {
                    self.fresh(name, mint, trail)?;
                    continue;
                }
                TokenSource::Inherited(_) => {
                    self.keep(name, grant, HeaderValue::from_static(""), Ending::Dropped, trail);
                    continue;
                }
                TokenSource::Command(words) => self.run_command(name, grant, words, trail).await,
                TokenSource::Provider(provider) => self.ask_provider(name, provider).await,
                TokenSource::Env(_) | TokenSource::File(_) => continue,
            };
            let secret = issued.map_err(|mut why| {
                trail.secrets().scrub_text(&mut why);
                Error::new(
                    ErrorKind::Policy,
                    format!("token `{name}` cannot be issued: {}", shorten(&why, 1024)),
                )
            })?;
            self.adopt(name, grant, secret.trim(), trail)?;
        }
        Ok(())
    }

    /// The header's value for the minted token `name`, which is minted now if that is due.
    pub(super) fn fresh(&self, name: &str, mint: &Mint, trail: &Trail) -> Result<HeaderValue> {
        let Holder { state, policy, session, parent, .. } = &self.holder;
        let Held { tokens, lease, is_ended } = &mut *self.held.lock();
        let is_fresh = |token: &&Token| token.minted.last().is_some_and(Minted::is_fresh);
        if let Some(token) = tokens.get(name).filter(is_fresh) {
            return Ok(token.value.clone());
        }
        if *is_ended {
            return Err(Error::new(ErrorKind::Host, "the session has ended"));
        }
        if lease.is_none() {
            *lease = Some(Lease::take(&state.home, session)?);
        }
        let parent = parent.as_ref().map(|parent| (&*parent.holder.session, parent.live_until(name)));
        let (jwt, minted) = Minted::sign(&state.token_keys, mint, session, parent)?;
        let grant = &policy.grants().tokens[name];
        let value = secret::header_value(name, grant, &jwt, &trail.secrets())?;
        record_issued(name, grant, Some(&minted.claims), trail);
        let mut all = tokens.remove(name).map(|token| token.minted).unwrap_or_default();
        all.push(minted);
        tokens.insert(name.to_owned(), Token { value: value.clone(), minted: all, ending: Ending::Dropped });
        Ok(value)
    }

    /// When its minted token `name` expires, unless that is due to be renewed anyway.
    fn live_until(&self, name: &str) -> Option<i64> {
        let held = self.held.lock();
        Some(held.tokens.get(name)?.minted.last().filter(|minted| minted.is_fresh())?.claims.exp)
    }

    async fn run_command(
        &self,
        name: &str,
        grant: &TokenGrant,
        words: &[String],
        trail: &Trail,
    ) -> Result<String, String> {
        let command = Command { words, directory: grant.directory.as_deref().unwrap_or("/".as_ref()) };
        let variables = [("WASMHOST_SESSION", &*self.holder.session), ("WASMHOST_TOKEN_NAME", name)];
        let output = in_time(command.run(&variables, b"", Stdio::piped())).await?;
        let printed = files::decode_text(&output.stdout).unwrap_or_default();
        let failure = output.success().err();
        // It may have printed a live token before it failed. Nothing says so, so there is one try and no record.
        if let (Some(_), [word]) = (&failure, &printed.split_whitespace().collect::<Vec<_>>()[..]) {
            trail.secrets().add(word, word);
            if let Some(revoker) = Revoker::of(grant, &[]) {
                _ = Revocation::new(&self.holder.session, name, revoker, word).carry_out(&[]).await;
            }
        }
        failure.map_or(Ok(printed), Err)
    }

    async fn ask_provider(&self, name: &str, provider: &str) -> Result<String, String> {
        let Holder { session, trigger, providers, .. } = &self.holder;
        let request =
            TokenRequest { name: name.to_owned(), session: session.clone(), trigger: trigger.clone() };
        provider::find(providers, provider)?.issue(request).await
    }

    /// Keeps `secret` for revoking even if it proves useless, since it may be live all the same.
    fn adopt(&self, name: &str, grant: &TokenGrant, secret: &str, trail: &Trail) -> Result<()> {
        let value = secret::header_value(name, grant, secret, &trail.secrets());
        let Holder { state, session, providers, .. } = &self.holder;
        let mut saved = Ok(());
        let ending = match (Revoker::of(grant, providers), &grant.source) {
            _ if secret.is_empty() => return value.map(drop),
            (Some(revoker), _) => {
                let mut revocation = Revocation::new(session, name, revoker, secret);
                saved = revocation.save(&state.home, self.held.lock().tokens.len());
                Ending::Revoked(revocation)
            }
            (None, TokenSource::Command(_) | TokenSource::Provider(_)) => Ending::LeftToExpire,
            (None, _) => Ending::Dropped,
        };
        self.keep(name, grant, value.clone().unwrap_or(HeaderValue::from_static("")), ending, trail);
        value.and(saved)
    }

    fn keep(&self, name: &str, grant: &TokenGrant, value: HeaderValue, ending: Ending, trail: &Trail) {
        record_issued(name, grant, None, trail);
        self.held.lock().tokens.insert(name.to_owned(), Token { value, minted: Vec::new(), ending });
    }
}

fn record_issued(name: &str, grant: &TokenGrant, claims: Option<&Claims>, trail: &Trail) {
    let fields = json!({
        "name": name,
        "source": grant.source.key(),
        "id": claims.map(|claims| &claims.jti),
        "audience": claims.map(|claims| &claims.aud),
        "scopes": claims.map(|claims| claims.scope.split_whitespace().collect::<Vec<_>>()),
        "expires": claims.map(Claims::expiry),
    });
    // If this fails, the session is stopped.
    _ = trail.record("token_issued", &fields).and_then(|()| trail.flush());
}
