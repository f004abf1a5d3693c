//! Keeping two commits out of one tree.
//!
//! The locks are on the directories themselves: exclusive on each root, shared on everything above it. So
//! they leave no file behind, go when the process does, and hold between nested grants and between users.

use super::disk::Disk;
use crate::{home::Home, nofollow, policy::split};
use std::{
    collections::{BTreeMap, BTreeSet},
    fs::{File, TryLockError},
    io,
    time::{Duration, Instant},
};

const PATIENCE: Duration = Duration::from_secs(120);

/// Unlocks when dropped.
pub(super) struct Locks(#[expect(dead_code, reason = "held for their locks")] Vec<File>);

pub(super) fn lock(home: &Home, disk: &Disk, roots: &BTreeSet<String>) -> io::Result<Locks> {
    let mut wanted = BTreeMap::new();
    for root in roots {
        let above = std::iter::successors(Some(root.as_str()), |path| (*path != "/").then(|| split(path).0));
        above.for_each(|path| *wanted.entry(path).or_default() |= path == root);
    }
    let give_up = Instant::now() + PATIENCE;
    let mut held = Vec::new();
    let mut needs_fallback = false;
    // Everyone locks in the order of the paths, so nobody waits in a circle.
    for (path, exclusive) in wanted {
        let opened = disk.dir(path).and_then(|dir| nofollow::as_file(&dir));
        match opened.and_then(|dir| wait_for(dir, exclusive, give_up, path)) {
            Ok(dir) => held.push(dir),
            Err(cause) if cause.kind() == io::ErrorKind::TimedOut => return Err(cause),
            // NFS cannot lock a directory, and one above a grant may not be readable.
            Err(_) => needs_fallback = true,
        }
    }
    if needs_fallback {
        held.push(wait_for(File::open(&home.journal)?, true, give_up, "the state directory")?);
    }
    disk.refresh();
    Ok(Locks(held))
}

fn wait_for(dir: File, exclusive: bool, give_up: Instant, name: &str) -> io::Result<File> {
    loop {
        match if exclusive { dir.try_lock() } else { dir.try_lock_shared() } {
            Ok(()) => return Ok(dir),
            Err(TryLockError::Error(cause)) => return Err(cause),
            Err(TryLockError::WouldBlock) if Instant::now() < give_up => {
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
