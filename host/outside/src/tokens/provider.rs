//! A source of tokens in the embedder's own code.

use super::failure::{Failure, in_time};
use futures::{FutureExt, future::BoxFuture};
use std::{fmt, sync::Arc};

/// Issues the tokens of policies that say `provider = "NAME"`, once it is given to
/// `HostBuilder::token_provider` or `Task::token_provider`. Cheap to clone.
///
/// Each function has 30 seconds. The text of its errors goes into the report, so keep secrets out
/// of that.
///
/// ```
/// # async fn create(_: &str) -> std::io::Result<String> { Ok("t".into()) }
/// # async fn delete(_: &str) -> std::io::Result<()> { Ok(()) }
/// # use wasmhost_outside as wasmhost;
/// use wasmhost::{TokenProvider, TokenRequest};
///
/// let provider = TokenProvider::new("sso", |request: TokenRequest| async move { create(&request.session).await })
///     .on_revoke(|secret: String| async move { delete(&secret).await });
/// ```
#[derive(Clone)]
#[must_use]
#[warn(missing_docs)]
pub struct TokenProvider {
    pub(super) name: String,
    issue: Arc<Function<TokenRequest, String>>,
    revoke: Option<Arc<Function<String, ()>>>,
}

type Function<I, O> = dyn Fn(I) -> BoxFuture<'static, Result<O, Failure>> + Send + Sync;

/// The token that a [`TokenProvider`] is asked for.
#[derive(Debug, Clone, serde::Serialize)]
#[non_exhaustive]
#[warn(missing_docs)]
pub struct TokenRequest {
    /// Its name in the policy.
    pub name: String,
    /// The id of the session that it is for.
    pub session: String,
    /// What caused that session, in the caller's words.
    pub trigger: Option<String>,
}

#[warn(missing_docs)]
impl TokenProvider {
    /// `issue` returns the secret. It is called before the guest starts, and again as the token's
    /// `ttl` calls for.
    pub fn new<E: fmt::Display, F>(
        name: impl Into<String>,
        issue: impl Fn(TokenRequest) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<String, E>> + Send + 'static,
    {
        Self {
            name: name.into(),
            issue: erase(issue),
            revoke: None,
        }
    }

    /// `revoke` gets the secret when its session ends, however that happens. After a failure or a
    /// crash it is called again by a later session that has this provider, so it may get one secret
    /// twice.
    pub fn on_revoke<E: fmt::Display, F>(
        mut self,
        revoke: impl Fn(String) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<(), E>> + Send + 'static,
    {
        self.revoke = Some(erase(revoke));
        self
    }

    pub(super) fn can_revoke(&self) -> bool {
        self.revoke.is_some()
    }

    pub(super) async fn issue(&self, request: TokenRequest) -> Result<String, Failure> {
        // The call is inside the future, so that a panic before its first await is caught too.
        in_time(async { (self.issue)(request).await }).await
    }

    pub(super) async fn revoke(&self, secret: &str) -> Result<(), Failure> {
        let revoke = self
            .revoke
            .as_ref()
            .ok_or_else(|| Failure::CannotRevoke(self.name.clone()))?;
        in_time(async { revoke(secret.to_owned()).await }).await
    }
}

impl fmt::Debug for TokenProvider {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TokenProvider")
            .field("name", &self.name)
            .finish_non_exhaustive()
    }
}

pub(super) fn find<'a>(
    providers: &'a [TokenProvider],
    name: &str,
) -> Result<&'a TokenProvider, Failure> {
    let found = providers.iter().find(|provider| provider.name == name);
    found.ok_or_else(|| Failure::NoProvider(name.to_owned()))
}

fn erase<I, O, E: fmt::Display, F>(
    function: impl Fn(I) -> F + Send + Sync + 'static,
) -> Arc<Function<I, O>>
where
    F: Future<Output = Result<O, E>> + Send + 'static,
{
    Arc::new(move |input| {
        function(input)
            .map(|result| result.map_err(|error| Failure::Provider(error.to_string())))
            .boxed()
    })
}
