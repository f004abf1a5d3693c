//! Keeping two commits out of one tree: an exclusive lock for each root, and a shared one for
//! everything above it.
//!
//! They are taken on the directories themselves, which holds between users. NFS locks a directory
//! only for one client, so they are also taken on files in the state directory, for all machines
//! that share it.

use super::disk::Disk;
use crate::home::Home;
use std::{
    collections::{BTreeMap, BTreeSet},
    fs::{File, TryLockError},
    io,
    time::{Duration, Instant},
};
use tokio_util::sync::CancellationToken;
use wasmhost_policy::split;
use wasmhost_protocol::{digest, nofollow};

const PATIENCE: Duration = Duration::from_secs(120);

/// Unlocks when dropped.
pub(super) struct Locks(#[expect(dead_code, reason = "held for their locks")] Vec<File>);

/// Waits for locks, for two minutes in all or until it is cancelled.
pub(super) struct Waiter<'a> {
    give_up: Instant,
    cancel: &'a CancellationToken,
}

/// Locks `roots` against other commits. It keeps out no editor or other program. Fails with
/// `Interrupted` once `cancel` is cancelled, and with `TimedOut` after two minutes.
pub(super) fn lock(
    home: &Home,
    disk: &Disk,
    roots: &BTreeSet<String>,
    cancel: &CancellationToken,
) -> io::Result<Locks> {
    let (mut dirs, mut files) = (BTreeMap::new(), BTreeMap::new());
    for root in roots {
        for path in std::iter::successors(Some(root.as_str()), |path| {
            (*path != "/").then(|| split(path).0)
        }) {
            *dirs.entry(path).or_default() |= path == root;
            // Paths share 256 files, so that these do not pile up.
            *files
                .entry(format!("commit-{}", &digest::sha256(path.as_bytes())[..2]))
                .or_default() |= path == root;
        }
    }
    let (waiter, mut held) = (Waiter::new(cancel), Vec::new());
    // Everyone locks in the same order, so nobody waits in a circle.
    for (path, exclusive) in dirs {
        let opened = disk.dir(path).and_then(|dir| nofollow::as_file(&dir));
        match opened.and_then(|dir| waiter.lock(dir, exclusive, path)) {
            Ok(dir) => held.push(dir),
            Err(cause)
                if matches!(
                    cause.kind(),
                    io::ErrorKind::TimedOut | io::ErrorKind::Interrupted
                ) =>
            {
                return Err(cause);
            }
            // Not every filesystem can lock a directory, and one above a grant may not be readable.
            Err(_) => {}
        }
    }
    for (name, exclusive) in files {
        held.push(waiter.lock(home.lock_file(&name)?, exclusive, "the state directory")?);
    }
    disk.refresh();
    Ok(Locks(held))
}

/// Fails with `Interrupted` if the commit has been cancelled.
pub(super) fn require_wanted(cancel: &CancellationToken) -> io::Result<()> {
    if cancel.is_cancelled() {
        Err(io::ErrorKind::Interrupted.into())
    } else {
        Ok(())
    }
}

impl<'a> Waiter<'a> {
    pub(super) fn new(cancel: &'a CancellationToken) -> Self {
        Self {
            give_up: Instant::now() + PATIENCE,
            cancel,
        }
    }

    pub(super) fn lock(&self, file: File, exclusive: bool, name: &str) -> io::Result<File> {
        // It polls, because a lock that blocks could be neither cancelled nor timed out.
        loop {
            match if exclusive {
                file.try_lock()
            } else {
                file.try_lock_shared()
            } {
                Ok(()) => return Ok(file),
                Err(TryLockError::Error(cause)) => return Err(cause),
                Err(TryLockError::WouldBlock) if Instant::now() < self.give_up => {
                    require_wanted(self.cancel)?;
                    std::thread::sleep(Duration::from_millis(2))
                }
                Err(TryLockError::WouldBlock) => {
                    return Err(io::Error::new(
                        io::ErrorKind::TimedOut,
                        format!("another process has kept {name} locked for two minutes"),
                    ));
                }
            }
        }
    }
}
