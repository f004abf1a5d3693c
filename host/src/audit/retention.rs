//! Deleting old logs by itself, where the operator has asked for that.

use crate::{Result, host::State, isolation::variable, policy::units::parse_duration};
use parking_lot::Mutex;
use std::{
    fs::{self, File},
    sync::Arc,
    time::{Duration, Instant, SystemTime},
};
use tokio_util::task::TaskTracker;

/// In the sessions' directory. Its time is that of the last pruning, by any process.
const MARK: &str = ".pruned";
const AT_MOST_EVERY: Duration = Duration::from_secs(3600);

pub(crate) struct Retention {
    age: Duration,
    looked: Mutex<Option<Instant>>,
}

impl Retention {
    pub(crate) fn new(chosen: Option<Duration>) -> Result<Option<Self>> {
        let from_env =
            || variable("WASMHOST_RETAIN", |text| parse_duration(text).map_err(|invalid| invalid.help));
        let age = chosen.map_or_else(from_env, |age| Ok(Some(age)))?;
        Ok(age.map(|age| Self { age, looked: Mutex::default() }))
    }

    /// In the background, so that no session waits for it.
    pub(crate) fn prune_if_due(&self, state: &Arc<State>, tracker: &TaskTracker) {
        let (age, every, mut looked) = (self.age, self.age.min(AT_MOST_EVERY), self.looked.lock());
        if looked.is_some_and(|looked| looked.elapsed() < every) {
            return;
        }
        *looked = Some(Instant::now());
        let (state, mark) = (state.clone(), state.home.sessions.join(MARK));
        let since =
            fs::metadata(&mark).and_then(|mark| mark.modified()).ok().and_then(|time| time.elapsed().ok());
        if since.is_some_and(|since| since < every) {
            return;
        }
        tracker.spawn_blocking(move || {
            _ = File::create(mark).and_then(|mark| mark.set_modified(SystemTime::now()));
            if let Err(cause) = super::prune(&state.home, age) {
                tracing::warn!(%cause, "cannot delete old logs");
            }
        });
    }
}
