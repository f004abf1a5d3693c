//! The directory that holds a session's staged bytes.
//!
//! It starts under `staging/`, and moves to `held/` with a plan once the changes are worth keeping.
//! Its owner keeps it locked, so one under `staging/` that nobody has locked was left by a dead
//! process.

use super::{
    disk,
    lock::Waiter,
    plan::{PLAN_FILE, Plan},
};
use crate::{audit::PATCH_FILE, home, home::Home};
use cap_std::{ambient_authority, fs::Dir};
use std::{
    fs,
    fs::{File, TryLockError},
    io,
    path::{Path, PathBuf},
};
use tokio_util::sync::CancellationToken;
use wasmhost_policy::{Error, ErrorKind, Result};
use wasmhost_protocol::nofollow;

/// The file that the owner locks. The directory alone would not do: NFS locks one only for a single
/// client.
pub(super) const LOCK_FILE: &str = ".lock";

/// What the plan's file is to hold once the commit that is under way is done, if that takes only a part.
pub(super) const REST_FILE: &str = "rest";
/// The extension that is added to an encrypted file's name.
pub(super) const SEALED: &str = "sealed";

/// One session's staged bytes. Dropping it deletes them, unless they are held.
pub struct Staging {
    path: PathBuf,
    is_held: bool,
    /// The directory is locked too, because that is the lock which an earlier release looks at.
    dir: File,
    lock: Option<File>,
}

impl Staging {
    /// Makes the directory of `session`, locked, so that no sweep removes it.
    pub fn create(home: &Home, session: &str) -> Result<Self> {
        let path = home.staging.join(session);
        let create = || {
            home::create_private_dir(&path)?;
            let (dir, lock) = (
                File::open(&path)?,
                home::open_to_lock(&path.join(LOCK_FILE))?,
            );
            lock.lock()?;
            // Not every filesystem can lock a directory.
            _ = dir.lock();
            // This fails if a sweep removed the directory before the lock was ours.
            path.join(LOCK_FILE).metadata()?;
            io::Result::Ok(Self {
                path: path.clone(),
                is_held: false,
                dir,
                lock: Some(lock),
            })
        };
        // Until the directory is locked, a sweep may take it for a dead session's. It is then made
        // again.
        let is_swept = |made: &io::Result<Self>| {
            made.as_ref()
                .is_err_and(|cause| cause.kind() == io::ErrorKind::NotFound)
                && home.staging.exists()
        };
        loop {
            match create() {
                made if is_swept(&made) => _ = fs::remove_dir_all(&path),
                made => return made.map_err(|cause| home::unusable(&home.staging, cause)),
            }
        }
    }

    /// Locks the held changes of `session`, waiting for whoever has them. `None` if there are none.
    pub(super) fn lock_held(
        home: &Home,
        session: &str,
        cancel: &CancellationToken,
    ) -> io::Result<Option<Self>> {
        let (path, waiter) = (home.held.join(session), Waiter::new(cancel));
        let wait_for = |file| waiter.lock(file, true, "the held changes");
        let lock = || {
            let lock = match home::open_to_lock(&path.join(LOCK_FILE)) {
                // A full disk has no room for the lock file, and discarding is how room is made.
                Err(cause) if home::is_full(&cause) => None,
                opened => Some(wait_for(opened?)?),
            };
            let dir = match wait_for(File::open(&path)?) {
                // The filesystem cannot lock a directory. Our own errors of waiting have no errno.
                Err(cause) if cause.raw_os_error().is_some() => File::open(&path)?,
                locked => locked?,
            };
            io::Result::Ok(Self {
                path: path.clone(),
                is_held: true,
                dir,
                lock,
            })
        };
        match lock() {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(None),
            // Whoever had the lock may have applied or discarded the changes.
            held => Ok(Some(held?).filter(|_| path.exists())),
        }
    }

    pub fn open_dir(&self) -> io::Result<Dir> {
        Dir::open_ambient_dir(&self.path, ambient_authority())
    }

    pub(super) fn path(&self) -> &Path {
        &self.path
    }

    /// Puts `plan`, and the diff at `patch`, beside the bytes.
    pub(super) fn add_plan(&self, plan: &Plan, patch: &Path) -> io::Result<()> {
        let kept_patch = self.path.join(PATCH_FILE);
        fs::hard_link(patch, &kept_patch).or_else(|_| fs::copy(patch, &kept_patch).map(drop))?;
        home::write_atomically(&self.path.join(PLAN_FILE), &serde_json::to_vec(plan)?).map(drop)
    }

    /// Keeps it all until it is applied or discarded.
    pub(super) fn hold(&mut self, home: &Home, session: &str) -> io::Result<()> {
        let held = home.held.join(session);
        fs::rename(&self.path, &held)?;
        (self.path, self.is_held) = (held, true);
        Ok(())
    }

    /// Makes held changes outlast a power cut.
    pub(super) fn sync(&self, home: &Home) -> io::Result<()> {
        let dir = self.open_dir()?;
        let names: Vec<_> = nofollow::list(&dir)?
            .map(|entry| Ok(entry?.0))
            .collect::<io::Result<_>>()?;
        if !(names.len() > disk::FEW && disk::sync_filesystem(&self.dir)?) {
            names
                .iter()
                .try_for_each(|name| dir.open(name)?.sync_all())?;
        }
        self.dir.sync_all()?;
        home::sync_dir(&home.held)
    }
}

impl Drop for Staging {
    fn drop(&mut self) {
        // The lock file is closed first. NFS keeps an open file under another name, and so would
        // keep its directory.
        self.lock = None;
        if !self.is_held {
            // What stays is swept later.
            _ = fs::remove_dir_all(&self.path);
        }
    }
}

/// After a commit, leaves only the changes that it did not take. It can be done again after a crash.
pub(super) fn release_held(home: &Home, session: &str) -> io::Result<()> {
    let held = home.held.join(session);
    let rest = match fs::read(held.join(REST_FILE)) {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => return remove_held(home, session),
        read => read?,
    };
    let plain = held.join(PLAN_FILE);
    let plan = if plain.exists() {
        plain
    } else {
        plain.with_added_extension(SEALED)
    };
    home::write_atomically(&plan, &rest).map(drop)
}

/// Deletes held changes. They stop being held in one step, so a crash never leaves half of them.
pub(super) fn remove_held(home: &Home, session: &str) -> io::Result<()> {
    let (held, doomed) = (home.held.join(session), home.staging.join(session));
    match fs::rename(&held, &doomed) {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(()),
        // A full disk may refuse even a rename. If a crash then leaves half of the changes, those
        // cannot be applied, because each file has a digest.
        Err(cause) if home::is_full(&cause) => return fs::remove_dir_all(held),
        moved => moved?,
    }
    home::sync_dir(&home.held)?;
    _ = fs::remove_dir_all(doomed);
    Ok(())
}

/// Deletes the staging of dead sessions, and returns their ids.
pub fn sweep(home: &Home) -> Result<Vec<String>> {
    let mut swept = Vec::new();
    for session in home::names_in(&home.staging)? {
        let path = home.staging.join(&session);
        let Ok(dir) = File::open(&path) else { continue };
        let lock = match home::open_to_lock(&path.join(LOCK_FILE)) {
            Err(cause) if home::is_full(&cause) => None,
            Ok(lock) if lock.try_lock().is_ok() => Some(lock),
            _ => continue,
        };
        if matches!(dir.try_lock(), Err(TryLockError::WouldBlock)) {
            continue;
        }
        let removed = fs::remove_dir_all(&path);
        drop(lock);
        match removed {
            Ok(()) => swept.push(session),
            // NFS kept the open lock file under another name, until it was closed just now.
            Err(cause) if cause.kind() == io::ErrorKind::DirectoryNotEmpty => {
                swept.extend(fs::remove_dir(&path).is_ok().then_some(session));
            }
            Err(cause)
                if matches!(
                    cause.kind(),
                    io::ErrorKind::NotFound | io::ErrorKind::ResourceBusy
                ) => {}
            Err(cause) => return Err(Error::io(ErrorKind::Host, "remove", &path, cause)),
        }
    }
    Ok(swept)
}
