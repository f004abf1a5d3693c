//! Replacing a token that is issued elsewhere before it expires, and saying so where that is
//! not done.

use super::Tokens;
use crate::audit::Recorder;
use std::{
    sync::{Arc, atomic::Ordering},
    time::{Duration, SystemTime},
};
use wasmhost_policy::TokenSource;

/// So that a guest's requests do not each run a command that is broken.
const REST_AFTER_A_FAILURE: Duration = Duration::from_secs(10);

impl Tokens {
    /// Whether `name` is past half of its life. The wall clock decides, because it runs on while a
    /// machine sleeps.
    pub(crate) fn is_due(self: &Arc<Self>, name: &str) -> bool {
        self.issuer_of(name)
            .renew_at(name)
            .is_some_and(|due| due <= SystemTime::now())
    }

    /// Every try at a renewal changes this.
    fn renew_at(&self, name: &str) -> Option<SystemTime> {
        self.held.lock().tokens.get(name)?.renew_at
    }

    /// Gets a new secret for `name`. If that fails, the one in use stays, and the report says why.
    pub(crate) async fn renew(self: &Arc<Self>, name: String) {
        let issuer = self.issuer_of(&name).clone();
        let seen = issuer.renew_at(&name);
        // On a task of its own, because a guest that drops its request must not lose a token that
        // is half issued.
        _ = tokio::spawn(async move {
            let renewing = issuer.renewing.lock().await;
            // A token that was slow to come may be due again already. It still serves all the
            // requests that waited for it, or each of them would fetch another.
            let is_wanted = issuer.is_due(&name)
                && issuer.renew_at(&name) == seen
                && !issuer.is_ending.load(Ordering::SeqCst);
            let Some(recorder) = renewing.as_ref().filter(|_| is_wanted) else {
                return;
            };
            if let Err(error) = issuer.obtain(&name, recorder).await {
                let why = error.to_string();
                recorder.warn(format!(
                    "{}, so the one in use is not renewed",
                    why.lines().next().unwrap_or_default()
                ));
                if let Some(token) = issuer.held.lock().tokens.get_mut(&name) {
                    token.renew_at = Some(SystemTime::now() + REST_AFTER_A_FAILURE);
                }
            }
        })
        .await;
    }

    /// Warns that a token which is never renewed may have expired. `refusal` says how a server
    /// answered a request that carried `name`, which alone would not tell the operator why.
    pub(crate) fn warn_if_it_may_have_expired(
        self: &Arc<Self>,
        name: &str,
        refusal: &str,
        recorder: &Recorder,
    ) {
        let issuer = self.issuer_of(name);
        let grant = issuer.owner.policy.grants().tokens.get(name);
        if grant.is_some_and(|grant| grant.source.is_issued_elsewhere())
            && issuer.renew_at(name).is_none()
        {
            recorder.warn(format!(
                "{refusal} to token `{name}`, which may have expired: it was issued at the start \
                 and is never renewed. To have it renewed, give its lifetime under \
                 [token.{name}], such as ttl = \"5m\""
            ));
        }
    }

    /// The session that issued `name`: this one, or for a sub-task an ancestor.
    pub(super) fn issuer_of<'a>(self: &'a Arc<Self>, name: &str) -> &'a Arc<Self> {
        let source = self
            .owner
            .policy
            .grants()
            .tokens
            .get(name)
            .map(|grant| &grant.source);
        match (source, &self.owner.parent) {
            (Some(TokenSource::Inherited(_)), Some(parent)) => parent.issuer_of(name),
            _ => self,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        audit::StateDir,
        tokens::{
            TokenOwner,
            provider::{TokenProvider, TokenRequest},
        },
    };
    use std::{pin::pin, sync::atomic::AtomicUsize};
    use wasmhost_protocol::control::Control;

    enum Meanwhile {
        Nothing,
        ASlowRenewalEnds,
        TheSessionEnds,
    }

    /// How often the provider is asked for three renewals that had to wait.
    async fn renewals(meanwhile: Meanwhile) -> usize {
        let (dir, asked) = (tempfile::tempdir().unwrap(), Arc::new(AtomicUsize::new(0)));
        let counter = asked.clone();
        let provider = TokenProvider::new("p", move |_: TokenRequest| {
            std::future::ready(Ok::<_, String>(format!(
                "s3cr3t-{}",
                counter.fetch_add(1, Ordering::SeqCst)
            )))
        });
        let state = Arc::new(StateDir::open(Some(dir.path().into())).unwrap());
        let control = Arc::new(Control::new(Default::default()));
        let recorder = Recorder::for_test(&state.home, control.clone());
        let policy = "token.t = { provider = 'p', ttl = '1h' }".parse().unwrap();
        let owner = TokenOwner {
            keys: Arc::new(crate::tokens::Keys::new(&state.home.keys)),
            state,
            policy,
            session: "test".into(),
            trigger: None,
            providers: [provider].into(),
            network: Arc::new(crate::net::Network::from_env().unwrap()),
            parent: None,
        };
        let (tokens, existing) = Tokens::open(owner, &recorder.secrets()).unwrap();
        let tokens = Arc::new(tokens);
        tokens.issue(existing, &recorder, &control).await.unwrap();
        let make_due = |seconds| {
            tokens.held.lock().tokens.get_mut("t").unwrap().renew_at =
                Some(SystemTime::UNIX_EPOCH + Duration::from_secs(seconds));
        };

        make_due(1);
        let ahead = tokens.renewing.lock().await;
        let mut waiting = pin!(futures::future::join_all(
            (0..3).map(|_| tokens.renew("t".into()))
        ));
        assert!(futures::poll!(&mut waiting).is_pending());
        tokio::task::yield_now().await;
        let mut end = pin!(tokens.end(&recorder));
        match meanwhile {
            Meanwhile::Nothing => {}
            Meanwhile::ASlowRenewalEnds => make_due(2),
            Meanwhile::TheSessionEnds => assert!(futures::poll!(&mut end).is_pending()),
        }
        drop(ahead);
        waiting.await;
        end.await;
        asked.load(Ordering::SeqCst) - 1
    }

    #[tokio::test]
    async fn a_renewal_that_waited_is_skipped_if_the_token_has_changed_or_the_session_is_ending() {
        assert_eq!(renewals(Meanwhile::Nothing).await, 1);
        assert_eq!(renewals(Meanwhile::ASlowRenewalEnds).await, 0);
        assert_eq!(renewals(Meanwhile::TheSessionEnds).await, 0);
    }
}
