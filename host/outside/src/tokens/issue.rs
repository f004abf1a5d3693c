//! Getting a session's tokens.

use super::{
    Ending, Held, Token, TokenOwner, Tokens,
    cloud::{self, Issued},
    credential::Credential,
    failure::{Failure, in_time},
    lease::Lease,
    mint::{Claims, Minted},
    provider,
    provider::TokenRequest,
    revocation::{Revocation, environment_for},
    revoker::Revoker,
    secret,
};
use crate::{audit::Recorder, command::Command, machine::files, secrets::Secrets, waiting::Wait};
use parking_lot::Mutex;
use std::{
    collections::BTreeMap,
    process::Stdio,
    sync::Arc,
    time::{Duration, SystemTime},
};
use wasmhost_policy::{Error, ErrorKind, Mint, Result, TokenGrant, TokenSource};
use wasmhost_protocol::{
    control::Control,
    record::{Record, TokenIssued},
};

const SHORTEST_LIFE: Duration = Duration::from_secs(2);

/// The secrets of `env` and `file` tokens, by name.
pub struct ExistingSecrets(BTreeMap<String, String>);

impl Tokens {
    /// Reads the tokens that exist already, so that a missing one is an error before anything runs.
    pub fn open(owner: TokenOwner, secrets: &Secrets) -> Result<(Self, ExistingSecrets)> {
        let mut existing = BTreeMap::new();
        for (name, grant) in &owner.policy.grants().tokens {
            if let Some(secret) = secret::read_existing(name, &grant.source)? {
                // This checks the secret, and has it blanked from the log's first record on.
                secret::credential(name, grant, secret.trim(), secrets)?;
                existing.insert(name.clone(), secret);
            } else if let TokenSource::Provider(provider) = &grant.source {
                provider::find(&owner.providers, provider).map_err(|why| {
                    Error::new(
                        ErrorKind::Policy,
                        format!("token `{name}` cannot be issued: {why}"),
                    )
                    .with_help(
                        "give the host a `TokenProvider` of that name; on the command line, use \
                         `command`",
                    )
                })?;
            }
        }
        Ok((
            Self {
                owner,
                held: Mutex::default(),
                renewing: Default::default(),
                is_ending: false.into(),
            },
            ExistingSecrets(existing),
        ))
    }

    /// Issues the rest. Whatever this returns, [`Self::end`] revokes all that it has issued.
    pub async fn issue(
        &self,
        existing: ExistingSecrets,
        recorder: &Arc<Recorder>,
        control: &Control,
    ) -> Result<()> {
        let grants = &self.owner.policy.grants().tokens;
        *self.renewing.lock().await = Some(recorder.clone());
        for (name, secret) in existing.0 {
            self.adopt(&name, &grants[&name], plain(secret), None, recorder)?;
        }
        // A session that has been stopped needs no more tokens.
        for (name, grant) in grants.iter().take_while(|_| control.reason().is_none()) {
            match &grant.source {
                TokenSource::Mint(mint) => _ = self.fresh(name, mint, recorder)?,
                TokenSource::Inherited(_) => {
                    self.keep(bare_record(name, grant), Ending::Dropped, recorder)
                }
                TokenSource::Env(_) | TokenSource::File(_) => {}
                TokenSource::Command(_) | TokenSource::Provider(_) | TokenSource::Cloud(_) => {
                    self.obtain(name, recorder).await?
                }
            }
        }
        Ok(())
    }

    /// Gets a new secret for `name`, if it is issued elsewhere.
    pub(super) async fn obtain(&self, name: &str, recorder: &Recorder) -> Result<()> {
        let TokenOwner {
            policy,
            session,
            network,
            ..
        } = &self.owner;
        let (grant, secrets) = (&policy.grants().tokens[name], recorder.secrets());
        let _wait = Wait::on(format!("getting the token `{name}`"));
        // Counted from before the request, since the token's life may start at any point of that.
        let asked = SystemTime::now();
        let issued = match &grant.source {
            TokenSource::Command(words) => self
                .run_command(name, grant, words, recorder)
                .await
                .map(plain),
            TokenSource::Provider(provider) => self.ask_provider(name, provider).await.map(plain),
            TokenSource::Cloud(cloud) => {
                in_time(cloud::issue(cloud, session, network, &secrets)).await
            }
            TokenSource::Env(_)
            | TokenSource::File(_)
            | TokenSource::Mint(_)
            | TokenSource::Inherited(_) => {
                return Ok(());
            }
        };
        let issued = issued.map_err(|failure| not_issued(name, &failure, &secrets))?;
        // A clock that is ahead of the provider's must not have each request fetch another.
        let told = (issued.expires).map(|end| {
            end.duration_since(asked)
                .unwrap_or_default()
                .max(SHORTEST_LIFE)
        });
        let life = told.into_iter().chain(grant.ttl).min();
        self.adopt(
            name,
            grant,
            issued,
            life.and_then(|life| asked.checked_add(life / 2)),
            recorder,
        )
    }

    /// The minted token `name`, which is minted now if that is due.
    pub(super) fn fresh(
        &self,
        name: &str,
        mint: &Mint,
        recorder: &Recorder,
    ) -> Result<Arc<dyn Credential>> {
        let TokenOwner {
            state,
            keys,
            policy,
            session,
            parent,
            ..
        } = &self.owner;
        let Held {
            tokens,
            lease,
            is_ended,
            ..
        } = &mut *self.held.lock();
        let is_fresh = |token: &&Token| token.minted.last().is_some_and(Minted::is_fresh);
        if let Some(token) = tokens.get(name).filter(is_fresh) {
            return Ok(token.credential.clone());
        }
        // A token that was minted after the end would take a new lease, and be active again.
        if *is_ended {
            return Err(Error::new(ErrorKind::Host, "the session has ended"));
        }
        if lease.is_none() {
            *lease = Some(Lease::take(&state.home, session)?);
        }
        let parent = parent
            .as_ref()
            .map(|parent| (&*parent.owner.session, parent.live_until(name)));
        let (jwt, minted) = Minted::sign(keys, mint, session, parent)?;
        let grant = &policy.grants().tokens[name];
        let credential = secret::credential(name, grant, &jwt, &recorder.secrets())?;
        log(minted_record(name, grant, &minted.claims), recorder);
        // Earlier ones are kept, so that the log can record the end of each.
        let mut all = tokens
            .remove(name)
            .map(|token| token.minted)
            .unwrap_or_default();
        all.push(minted);
        tokens.insert(
            name.to_owned(),
            Token {
                credential: credential.clone(),
                minted: all,
                renew_at: None,
            },
        );
        Ok(credential)
    }

    /// When its minted token `name` expires, unless that is due to be renewed anyway.
    fn live_until(&self, name: &str) -> Option<i64> {
        let held = self.held.lock();
        Some(
            held.tokens
                .get(name)?
                .minted
                .last()
                .filter(|minted| minted.is_fresh())?
                .claims
                .exp,
        )
    }

    async fn run_command(
        &self,
        name: &str,
        grant: &TokenGrant,
        words: &[String],
        recorder: &Recorder,
    ) -> Result<String, Failure> {
        let command = Command {
            words,
            directory: grant.directory.as_deref().unwrap_or("/".as_ref()),
        };
        let environment = environment_for(&self.owner.session, name);
        let output = in_time(command.run(&environment, b"", Stdio::piped())).await?;
        let printed = files::decode_text(&output.stdout).unwrap_or_default();
        let failure = output.success().err();
        // A command that failed may have printed a live token first. That is only a guess, so
        // revoking it is tried once, and is not stored for later.
        if let (Some(_), [word]) = (
            &failure,
            &printed.split_whitespace().collect::<Vec<_>>()[..],
        ) {
            recorder.secrets().add(word, word);
            if let Some(revoker) = Revoker::of(grant, &[]) {
                _ = Revocation::new(&self.owner.session, name, revoker, word)
                    .carry_out(&[], &*self.owner.network)
                    .await;
            }
        }
        failure.map_or(Ok(printed), |failure| Err(failure.into()))
    }

    async fn ask_provider(&self, name: &str, provider: &str) -> Result<String, Failure> {
        let TokenOwner {
            session,
            trigger,
            providers,
            ..
        } = &self.owner;
        let request = TokenRequest {
            name: name.to_owned(),
            session: session.clone(),
            trigger: trigger.clone(),
        };
        provider::find(providers, provider)?.issue(request).await
    }

    /// Keeps the secret for revoking even if it proves useless, since it may be live all the same.
    fn adopt(
        &self,
        name: &str,
        grant: &TokenGrant,
        issued: Issued,
        renew_at: Option<SystemTime>,
        recorder: &Recorder,
    ) -> Result<()> {
        let (secret, secrets) = (issued.secret.trim(), recorder.secrets());
        let credential =
            (issued.signer).map_or_else(|| secret::credential(name, grant, secret, &secrets), Ok);
        let TokenOwner {
            state,
            session,
            providers,
            ..
        } = &self.owner;
        let expires = issued
            .expires
            .and_then(|time| Some(jiff::Timestamp::try_from(time).ok()?.to_string()));
        let mut saved = Ok(());
        let revoker = Revoker::of(grant, providers).map(|revoker| (revoker, None));
        let ending = match revoker.or(issued.revoker) {
            // An empty secret is an error, and leaves nothing to revoke.
            _ if secret.is_empty() => return credential.map(drop),
            Some((revoker, login)) => {
                let mut revocation =
                    Revocation::new(session, name, revoker, secret).with_login(login);
                saved = revocation.save(&state.home, self.held.lock().endings.len());
                Ending::ToRevoke(revocation)
            }
            None if grant.source.is_issued_elsewhere() => {
                Ending::LeftToExpire(issued.id.clone(), expires.clone())
            }
            None => Ending::Dropped,
        };
        // The ending is kept before any error is returned, so that the token is still revoked.
        let record = TokenIssued {
            id: issued.id,
            scopes: issued.scopes,
            expires,
            ..bare_record(name, grant)
        };
        self.keep(record, ending, recorder);
        if let Some(objection) = issued.objection {
            return Err(not_issued(name, &objection, &secrets));
        }
        let token = Token {
            credential: credential?,
            minted: Vec::new(),
            renew_at,
        };
        saved.map(|()| _ = self.held.lock().tokens.insert(name.to_owned(), token))
    }

    fn keep(&self, record: TokenIssued, ending: Ending, recorder: &Recorder) {
        let name = record.name.clone();
        log(record, recorder);
        self.held.lock().endings.push((name, ending));
    }
}

fn plain(secret: String) -> Issued {
    Issued {
        secret,
        ..Issued::default()
    }
}

fn bare_record(name: &str, grant: &TokenGrant) -> TokenIssued {
    TokenIssued {
        name: name.to_owned(),
        source: grant.source.key().to_owned(),
        id: None,
        audience: None,
        scopes: None,
        expires: None,
    }
}

fn minted_record(name: &str, grant: &TokenGrant, claims: &Claims) -> TokenIssued {
    TokenIssued {
        id: Some(claims.jti.clone()),
        audience: Some(claims.aud.clone()),
        scopes: Some(claims.scope.split_whitespace().map(str::to_owned).collect()),
        expires: Some(claims.expiry()),
        ..bare_record(name, grant)
    }
}

fn log(record: TokenIssued, recorder: &Recorder) {
    // If this fails, the session is stopped.
    _ = recorder
        .record(Record::TokenIssued(record))
        .and_then(|()| recorder.flush());
}

fn not_issued(name: &str, failure: &Failure, secrets: &Secrets) -> Error {
    let why = failure.scrubbed(secrets);
    Error::new(
        ErrorKind::Policy,
        format!("token `{name}` cannot be issued: {why}"),
    )
}
