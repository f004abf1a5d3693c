//! Revocations that failed, or that a crash cut off: trying them again.

use super::{TokenProvider, revocation::Revocation};
use crate::{
    Result,
    home::{self, Home},
};
use futures::StreamExt;
use parking_lot::Mutex;
use std::{
    collections::HashMap,
    fmt, fs,
    time::{Duration, Instant, SystemTime},
};

/// A host that runs many sessions must not run a broken command for each.
const RETRY_AT_MOST_EVERY: Duration = Duration::from_secs(60);
/// Nor must every short command wait for one that hangs. The file's time says when it is due again.
const REST_AFTER_A_HANG: Duration = Duration::from_secs(600);
const SLOW: Duration = Duration::from_secs(5);
const AT_ONCE: usize = 8;
/// Two changes this close may leave a directory with the same time.
const COARSEST_TICK: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(crate) struct Retries {
    /// When this process last tried each file.
    tried: Mutex<HashMap<String, Instant>>,
    /// The directory's time when it was last found empty. Every session asks, and listing it costs far more.
    empty_at: Mutex<Option<SystemTime>>,
}

/// How one more try went.
pub(crate) struct Retried {
    /// Its session and name, unless its file cannot be read.
    pub(crate) token: Option<(String, String)>,
    pub(crate) error: Option<String>,
    #[cfg(feature = "cli")]
    pub(crate) file: std::path::PathBuf,
}

impl Retries {
    /// `insists` also tries those that have hung lately.
    pub(crate) async fn run(
        &self,
        home: &Home,
        providers: &[TokenProvider],
        insists: bool,
    ) -> Result<Vec<Retried>> {
        let changed = fs::metadata(&home.revocations).and_then(|dir| dir.modified()).ok();
        let settled = changed.filter(|time| time.elapsed().is_ok_and(|age| age > COARSEST_TICK));
        if settled.is_some() && settled == *self.empty_at.lock() {
            return Ok(Vec::new());
        }
        let names = home::names_in(&home.revocations)?;
        if names.is_empty() {
            *self.empty_at.lock() = settled;
            return Ok(Vec::new());
        }
        self.tried.lock().retain(|_, tried| tried.elapsed() < RETRY_AT_MOST_EVERY);
        let tries = futures::stream::iter(names)
            .map(|name| self.retry(home, name, providers, insists))
            .buffered(AT_ONCE);
        Ok(tries.collect::<Vec<_>>().await.into_iter().flatten().collect())
    }

    async fn retry(
        &self,
        home: &Home,
        name: String,
        providers: &[TokenProvider],
        insists: bool,
    ) -> Option<Retried> {
        let file = home.revocations.join(&name);
        let lock = Revocation::claim(&file)?;
        let is_resting = lock
            .metadata()
            .and_then(|metadata| metadata.modified())
            .is_ok_and(|until| until > SystemTime::now());
        if self.tried.lock().contains_key(&name) || (is_resting && !insists) {
            return None;
        }
        self.tried.lock().insert(name, Instant::now());
        // Set first, because a try that hangs is cut off without a word.
        let (started, same_file) = (Instant::now(), lock.try_clone().ok()?);
        _ = same_file.set_modified(SystemTime::now() + REST_AFTER_A_HANG);
        let (token, error) = match Revocation::load(home, &file, lock) {
            Ok(due) => (Some((due.session.clone(), due.name.clone())), due.carry_out(providers).await.err()),
            Err(error) => (None, error.to_string().lines().next().map(str::to_owned)),
        };
        if started.elapsed() < SLOW {
            _ = same_file.set_modified(SystemTime::now() - SLOW);
        }
        Some(Retried {
            token,
            error,
            #[cfg(feature = "cli")]
            file,
        })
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

    #[tokio::test]
    async fn a_directory_that_has_long_been_empty_is_listed_again_once_it_changes() {
        let dir = tempfile::tempdir().unwrap();
        let (home, retries) = (Home::open(Some(dir.path().join("state"))).unwrap(), Retries::default());
        let age = |seconds| {
            fs::File::open(&home.revocations)
                .unwrap()
                .set_modified(SystemTime::now() - Duration::from_secs(seconds))
                .unwrap()
        };
        age(100);
        assert!(retries.run(&home, &[], false).await.unwrap().is_empty());
        fs::write(home.revocations.join("left.json"), "{}").unwrap();
        age(50);
        assert_eq!(retries.run(&home, &[], false).await.unwrap().len(), 1);
    }
}
