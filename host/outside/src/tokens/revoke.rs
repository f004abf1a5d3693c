//! Revocations that failed, or that a crash cut off: trying them again.

use super::{provider::TokenProvider, revocation::Revocation};
use crate::{home, home::Home, tokens::courier::Courier};
use futures::StreamExt;
use parking_lot::Mutex;
use std::{
    collections::HashMap,
    fmt, fs,
    time::{Duration, Instant, SystemTime},
};
use wasmhost_policy::Result;

/// A host that runs many sessions must not run a broken command for each.
const RETRY_AT_MOST_EVERY: Duration = Duration::from_secs(60);
/// Nor must every short run of wasmhost wait for a revocation that hangs. The file's time says when
/// it is due again.
const REST_AFTER_A_HANG: Duration = Duration::from_secs(600);
/// A try that takes this long counts as a hang.
const SLOW: Duration = Duration::from_secs(5);
/// How many revocations run at the same time.
pub(super) const AT_ONCE: usize = 8;
/// Two changes this close may leave a directory with the same time.
const COARSEST_TICK: Duration = Duration::from_secs(2);

/// Tries the revocations that earlier sessions left, and remembers enough not to try too often.
#[derive(Default)]
pub struct Retries {
    /// When this process last tried each file.
    tried: Mutex<HashMap<String, Instant>>,
    /// The directory's time when it was last found empty. Every session asks, and listing it costs
    /// far more.
    empty_at: Mutex<Option<SystemTime>>,
    /// Set only on request: another environment can name another server, which may report success
    /// for a token that it has never seen.
    uses_current_env: bool,
}

/// How one more try went.
pub struct Retried {
    /// Its session and name, unless its file cannot be read.
    pub token: Option<(String, String)>,
    /// `None` if the token is revoked. The text holds no secret.
    pub error: Option<String>,
    /// The stored revocation, which is still there after an error.
    pub file: std::path::PathBuf,
}

impl Retries {
    /// With `true`, commands get this process's environment, but for the stored `PATH` and `HOME`.
    pub fn in_current_env(uses_current_env: bool) -> Self {
        Self {
            uses_current_env,
            ..Self::default()
        }
    }

    /// Tries each revocation that is due, and waits for the results. `insists` also tries those
    /// that have hung lately.
    pub async fn run(
        &self,
        home: &Home,
        providers: &[TokenProvider],
        network: &dyn Courier,
        insists: bool,
    ) -> Result<Vec<Retried>> {
        let changed = fs::metadata(&home.revocations)
            .and_then(|dir| dir.modified())
            .ok();
        let settled = changed.filter(|time| time.elapsed().is_ok_and(|age| age > COARSEST_TICK));
        if settled.is_some() && settled == *self.empty_at.lock() {
            return Ok(Vec::new());
        }
        let names = home::names_in(&home.revocations)?;
        if names.is_empty() {
            *self.empty_at.lock() = settled;
            return Ok(Vec::new());
        }
        self.tried
            .lock()
            .retain(|_, tried| tried.elapsed() < RETRY_AT_MOST_EVERY);
        let tries = futures::stream::iter(names)
            .map(|name| self.retry(home, name, providers, network, insists))
            .buffered(AT_ONCE);
        Ok(tries
            .collect::<Vec<_>>()
            .await
            .into_iter()
            .flatten()
            .collect())
    }

    async fn retry(
        &self,
        home: &Home,
        name: String,
        providers: &[TokenProvider],
        network: &dyn Courier,
        insists: bool,
    ) -> Option<Retried> {
        let file = home.revocations.join(&name);
        // The file is locked while its session runs, or while another process is trying it.
        let lock = home::claim(&file)?;
        let is_resting = lock
            .0
            .metadata()
            .and_then(|metadata| metadata.modified())
            .is_ok_and(|until| until > SystemTime::now());
        if self.tried.lock().contains_key(&name) || (is_resting && !insists) {
            return None;
        }
        self.tried.lock().insert(name, Instant::now());
        // The rest is set before the try, because one that hangs may be cut off at any moment.
        let started = Instant::now();
        _ = lock.0.set_modified(SystemTime::now() + REST_AFTER_A_HANG);
        let (token, error) = match Revocation::load(home, &file) {
            Ok(mut due) => {
                if self.uses_current_env {
                    due.use_current_env();
                }
                (
                    Some((due.session.clone(), due.name.clone())),
                    due.carry_out(providers, network)
                        .await
                        .err()
                        .map(|error| error.to_string()),
                )
            }
            Err(error) => (None, error.to_string().lines().next().map(str::to_owned)),
        };
        // It did not hang, so the rest is taken back.
        if started.elapsed() < SLOW {
            _ = lock.0.set_modified(SystemTime::now() - SLOW);
        }
        Some(Retried { token, error, file })
    }
}

impl fmt::Display for Retried {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.token {
            Some((session, name)) => write!(f, "token `{name}` of session {session}")?,
            None => f.write_str("a token of an earlier session")?,
        }
        match &self.error {
            Some(why) => write!(f, " is still NOT revoked: {why}"),
            None => f.write_str(" had outlived it, and is revoked now"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_claim_is_given_up_even_while_a_forked_child_shares_the_file() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let claimed = home::claim(file.path()).unwrap();
        let _as_a_child_has_it = claimed.0.try_clone().unwrap();
        assert!(home::claim(file.path()).is_none());
        drop(claimed);
        assert!(home::claim(file.path()).is_some());
    }

    #[tokio::test]
    async fn a_directory_that_has_long_been_empty_is_listed_again_once_it_changes() {
        let dir = tempfile::tempdir().unwrap();
        let (home, retries) = (
            Home::open(Some(dir.path().join("state"))).unwrap(),
            Retries::default(),
        );
        let age = |seconds| {
            fs::File::open(&home.revocations)
                .unwrap()
                .set_modified(SystemTime::now() - Duration::from_secs(seconds))
                .unwrap()
        };
        age(100);
        let network = &crate::net::Network::from_env().unwrap();
        assert!(
            retries
                .run(&home, &[], network, false)
                .await
                .unwrap()
                .is_empty()
        );
        fs::write(home.revocations.join("left.json"), "{}").unwrap();
        age(50);
        assert_eq!(
            retries.run(&home, &[], network, false).await.unwrap().len(),
            1
        );
    }
}
