//! Deleting old logs: when asked, or from time to time.

use super::{AuditLog, export::cursor, recording, search::index, sessions, state_dir::StateDir};
use crate::{home::Home, machine::variable};
use parking_lot::Mutex;
use std::{
    fs,
    fs::File,
    io,
    path::Path,
    sync::Arc,
    time::{Duration, Instant, SystemTime},
};
use tokio_util::task::TaskTracker;
use wasmhost_policy::{Error, ErrorKind, Result, units::parse_duration};

/// In the sessions' directory. Its time is that of the last pruning, by any process.
const MARK: &str = ".pruned";
const AT_MOST_EVERY: Duration = Duration::from_secs(3600);

/// How long a host keeps logs.
pub struct Retention {
    age: Duration,
    /// When this process last checked, so that most sessions need not look at `MARK`.
    looked: Mutex<Option<Instant>>,
}

impl Retention {
    /// Keeps logs for `chosen`, else for `$WASMHOST_RETAIN`. With neither, nothing is pruned.
    pub fn new(chosen: Option<Duration>) -> Result<Option<Self>> {
        let from_env = || variable("WASMHOST_RETAIN", parse_duration);
        let age = chosen.map_or_else(from_env, |age| Ok(Some(age)))?;
        Ok(age.map(|age| Self {
            age,
            looked: Mutex::default(),
        }))
    }

    /// Prunes in the background, so that no session waits, unless some process has done so lately.
    pub fn prune_if_due(&self, state: &Arc<StateDir>, tracker: &TaskTracker) {
        let (age, every, mut looked) = (self.age, self.age.min(AT_MOST_EVERY), self.looked.lock());
        if looked.is_some_and(|looked| looked.elapsed() < every) {
            return;
        }
        *looked = Some(Instant::now());
        let (state, mark) = (state.clone(), state.home.sessions.join(MARK));
        let since = fs::metadata(&mark)
            .and_then(|mark| mark.modified())
            .ok()
            .and_then(|time| time.elapsed().ok());
        if since.is_some_and(|since| since < every) {
            return;
        }
        tracker.spawn_blocking(move || {
            // The mark is set first, so that other processes do not start the same work meanwhile.
            _ = File::create(mark).and_then(|mark| mark.set_modified(SystemTime::now()));
            if let Err(cause) = prune(&state.home, age) {
                tracing::warn!(%cause, "cannot delete old logs");
            }
        });
    }
}

/// Removes the logs of sessions that began more than `age` ago. Returns how many went.
///
/// A session stays if it is running, if its changes are held, or if an export has yet to send it.
pub fn prune(home: &Home, age: Duration) -> Result<usize> {
    let (cutoff, exported) = (
        sessions::first_id_within(age),
        cursor::of_each_destination(home)?,
    );
    let mut removed = 0;
    for id in sessions::logged_ids(home)?
        .iter()
        .filter(|id| id.as_str() < cutoff.as_str())
    {
        let log = AuditLog::of_session(home, id.as_str());
        if exported
            .iter()
            .any(|given| given.binary_search(id).is_err())
            || log.is_being_written()
            || home.held.join(id.as_str()).exists()
        {
            continue;
        }
        let dir = home.sessions.join(id.as_str());
        let was_there = |path: &Path, removal: io::Result<()>| match removal {
            // It has only one of the two, or another process is pruning too.
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(false),
            Err(cause) => Err(Error::io(ErrorKind::Host, "remove", path, cause)),
            Ok(()) => Ok(true),
        };
        let had_a_dir = was_there(&dir, fs::remove_dir_all(&dir))?;
        removed += usize::from(was_there(&log.path, fs::remove_file(&log.path))? || had_a_dir);
    }
    if removed > 0 {
        recording::forget_unused(home);
        index::forget_pruned(home)?;
    }
    Ok(removed)
}
