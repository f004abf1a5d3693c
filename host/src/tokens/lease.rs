//! Proof that a session lives: a lock on a file, which the kernel releases however the process ends.

use crate::{
    Result, audit,
    home::{self, Home},
};
use std::{
    fs::{self, File, TryLockError},
    io,
    path::{Path, PathBuf},
};
use tempfile::NamedTempFile;

pub(super) struct Lease {
    path: PathBuf,
    _lock: File,
}

impl Lease {
    pub(super) fn take(home: &Home, session: &str) -> Result<Self> {
        let path = home.leases.join(session);
        // Locked before it has its name, or a sweep could take it for a dead one.
        let take = || {
            let file = NamedTempFile::new_in(&home.leases)?;
            file.as_file().lock()?;
            io::Result::Ok(file.persist(&path)?)
        };
        Ok(Self { _lock: take().map_err(|cause| home::unusable(&home.leases, &cause))?, path })
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        _ = fs::remove_file(&self.path);
    }
}

pub(super) fn is_held(leases: &Path, session: &str) -> bool {
    audit::is_session_id(session) && matches!(is_locked(&leases.join(session)), Ok(true))
}

/// Deletes the leases of sessions that were killed.
pub(crate) fn sweep(home: &Home) -> Result<()> {
    for path in home::names_in(&home.leases)?.into_iter().map(|name| home.leases.join(name)) {
        if matches!(is_locked(&path), Ok(false)) {
            _ = fs::remove_file(path);
        }
    }
    Ok(())
}

/// Tries a shared lock, so that two who look at once do not take each other for the holder.
fn is_locked(path: &Path) -> io::Result<bool> {
    match File::open(path)?.try_lock_shared() {
        Ok(()) => Ok(false),
        Err(TryLockError::WouldBlock) => Ok(true),
        Err(TryLockError::Error(cause)) => Err(cause),
    }
}
