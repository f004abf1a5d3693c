//! Proof that a session lives: a lock on a file, which the kernel releases however the process
//! ends.

use crate::{audit, home, home::Home};
use std::{
    fs,
    fs::{File, TryLockError},
    io,
    path::{Path, PathBuf},
};
use wasmhost_policy::Result;

pub(super) struct Lease {
    path: PathBuf,
    _lock: File,
}

impl Lease {
    pub(super) fn take(home: &Home, session: &str) -> Result<Self> {
        let path = home.leases.join(session);
        // Locked before it has its name, or a sweep could take it for a dead one.
        let take = || io::Result::Ok(home::create_beside(&path)?.persist(&path)?);
        Ok(Self {
            _lock: take().map_err(|cause| home::unusable(&home.leases, cause))?,
            path,
        })
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        _ = fs::remove_file(&self.path);
    }
}

/// Whether `session` is alive and has a lease. Any failure to tell means no.
pub(super) fn is_held(leases: &Path, session: &str) -> bool {
    // The name comes from a token, and must not be able to lead out of `leases`.
    audit::is_session_id(session) && matches!(is_locked(&leases.join(session)), Ok(true))
}

/// Deletes the leases of sessions that were killed.
pub fn sweep(home: &Home) -> Result<()> {
    for path in home::names_in(&home.leases)?
        .into_iter()
        .map(|name| home.leases.join(name))
    {
        if matches!(is_locked(&path), Ok(false)) {
            _ = fs::remove_file(path);
        }
    }
    Ok(())
}

/// Tries a shared lock, so that two processes that look at once do not take each other for the
/// holder.
fn is_locked(path: &Path) -> io::Result<bool> {
    match File::open(path)?.try_lock_shared() {
        Ok(()) => Ok(false),
        Err(TryLockError::WouldBlock) => Ok(true),
        Err(TryLockError::Error(cause)) => Err(cause),
    }
}
