//! The directory that holds a session's staged bytes.
//!
//! It starts under `staging/`, and moves to `held/` with a plan once the changes are worth keeping. Its
//! owner keeps it locked, so one under `staging/` that nobody has locked was left by a dead process.

use super::plan::{FORMAT, Plan};
use crate::{
    Error, ErrorKind, Result,
    audit::PATCH_FILE,
    home::{self, Home},
    nofollow,
};
use cap_std::{ambient_authority, fs::Dir};
use std::{
    fs::{self, File},
    io,
    path::{Path, PathBuf},
};

const PLAN_FILE: &str = "plan.json";

/// Dropping it deletes the bytes, unless they are held.
pub(crate) struct Staging {
    path: PathBuf,
    is_held: bool,
    lock: File,
}

impl Staging {
    pub(crate) fn create(home: &Home, session: &str) -> Result<Self> {
        let path = home.staging.join(session);
        let create = || {
            // Keeps a sweep out between making the directory and locking it.
            let parent = File::open(&home.staging)?;
            parent.lock_shared()?;
            home::create_private_dir(&path)?;
            let lock = File::open(&path)?;
            lock.lock()?;
            Ok(lock)
        };
        let lock = create().map_err(|cause| home::unusable(&home.staging, &cause))?;
        Ok(Self { path, is_held: false, lock })
    }

    /// Locks the held changes of `session`, waiting for whoever has them. `None` if there are none.
    pub(super) fn lock_held(home: &Home, session: &str) -> Result<Option<Self>> {
        let path = home.held.join(session);
        match File::open(&path).and_then(|lock| lock.lock().map(|()| lock)) {
            Ok(lock) => Ok(path.exists().then(|| Self { path, is_held: true, lock })),
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(None),
            Err(cause) => Err(home::unusable(&path, &cause)),
        }
    }

    pub(crate) fn open_dir(&self) -> io::Result<Dir> {
        Dir::open_ambient_dir(&self.path, ambient_authority())
    }

    /// Keeps the bytes, with `plan` and the diff at `patch`, until they are applied or discarded.
    pub(super) fn hold(&mut self, home: &Home, plan: &Plan, patch: &Path) -> io::Result<()> {
        let kept_patch = self.path.join(PATCH_FILE);
        fs::hard_link(patch, &kept_patch).or_else(|_| fs::copy(patch, &kept_patch).map(drop))?;
        home::write_atomically(&self.path.join(PLAN_FILE), &serde_json::to_vec(plan)?)?;
        let held = home.held.join(&plan.session);
        fs::rename(&self.path, &held)?;
        (self.path, self.is_held) = (held, true);
        Ok(())
    }

    /// Makes held changes outlast a power cut.
    pub(super) fn sync(&self, home: &Home) -> io::Result<()> {
        let dir = self.open_dir()?;
        let names: Vec<_> = nofollow::list(&dir)?.map(|entry| Ok(entry?.0)).collect::<io::Result<_>>()?;
        if !(names.len() > super::disk::FEW && super::disk::sync_filesystem(&self.lock)?) {
            names.iter().try_for_each(|name| dir.open(name)?.sync_all())?;
        }
        self.lock.sync_all()?;
        home::sync_dir(&home.held)
    }
}

impl Drop for Staging {
    fn drop(&mut self) {
        if !self.is_held {
            // What stays is swept later.
            _ = fs::remove_dir(&self.path).or_else(|_| fs::remove_dir_all(&self.path));
        }
    }
}

/// `None` if `session` has no held changes.
pub(super) fn read_plan(home: &Home, session: &str) -> Result<Option<Plan>> {
    let dir = home.held.join(session);
    let mut plan: Option<Plan> =
        dir.exists().then(|| home::read_stored(&dir.join(PLAN_FILE), FORMAT)).transpose()?;
    plan.iter_mut().for_each(|plan| super::permissions::choose_models(&mut plan.items));
    Ok(plan)
}

/// Deletes held changes. They stop being held in one step, so a crash never leaves half of them.
pub(super) fn remove_held(home: &Home, session: &str) -> io::Result<()> {
    let doomed = home.staging.join(session);
    match fs::rename(home.held.join(session), &doomed) {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(()),
        moved => moved?,
    }
    home::sync_dir(&home.held)?;
    _ = fs::remove_dir_all(doomed);
    Ok(())
}

/// Deletes the staging of dead sessions, and returns their ids.
pub(crate) fn sweep(home: &Home) -> Result<Vec<String>> {
    let sessions = home::names_in(&home.staging)?;
    if sessions.is_empty() {
        return Ok(sessions);
    }
    // Any session that was making one of these has locked it by the time this returns.
    File::open(&home.staging)
        .and_then(|parent| parent.lock())
        .map_err(|cause| home::unusable(&home.staging, &cause))?;
    let mut swept = Vec::new();
    for session in sessions {
        let path = home.staging.join(&session);
        let Some(_lock) = File::open(&path).ok().filter(|dir| dir.try_lock().is_ok()) else { continue };
        match fs::remove_dir_all(&path) {
            Ok(()) => swept.push(session),
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => {}
            Err(cause) => return Err(Error::io(ErrorKind::Host, "remove", &path, &cause)),
        }
    }
    Ok(swept)
}
