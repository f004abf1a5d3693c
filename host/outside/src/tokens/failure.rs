//! How issuing or revoking a token can fail.

use crate::{command::CommandError, secrets::Secrets};
use futures::FutureExt;
use std::{panic::AssertUnwindSafe, time::Duration};
use wasmhost_policy::text::shorten;

/// For issuing one token, or revoking it.
const PATIENCE: Duration = Duration::from_secs(30);

/// It may quote a secret, so it leaves `tokens` only through [`Failure::scrubbed`].
#[derive(Debug, thiserror::Error)]
pub(super) enum Failure {
    #[error(transparent)]
    Command(#[from] CommandError),
    #[error("this process has no token provider `{0}`")]
    NoProvider(String),
    #[error("the provider `{0}` cannot revoke")]
    CannotRevoke(String),
    /// An identity provider's error, or the embedder's own.
    #[error("{0}")]
    Provider(String),
    /// A file or a variable of the operator's.
    #[error("{0}")]
    Input(String),
    #[error("{url} answered {status}{words}")]
    Answered {
        url: String,
        status: http::StatusCode,
        words: String,
    },
    #[error("it took more than {}s", PATIENCE.as_secs())]
    TooSlow,
    #[error("it panicked")]
    Panicked,
}

impl Failure {
    pub(super) fn scrubbed(&self, secrets: &Secrets) -> String {
        let mut text = self.to_string();
        // Blanked before it is cut, which could leave part of a secret that is not recognised.
        secrets.scrub_text(&mut text);
        shorten(&text, 1024).into_owned()
    }
}

/// Neither a hang nor a panic of `work` keeps a session from ending.
pub(super) async fn in_time<T, E: Into<Failure>>(
    work: impl Future<Output = Result<T, E>>,
) -> Result<T, Failure> {
    let finished = tokio::time::timeout(PATIENCE, AssertUnwindSafe(work).catch_unwind()).await;
    finished
        .map_err(|_| Failure::TooSlow)?
        .map_err(|_| Failure::Panicked)?
        .map_err(Into::into)
}
