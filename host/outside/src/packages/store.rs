//! The store on the disk. Whatever has a name in it is whole, and never changes.
//!
//! - `unpacked` has each archive's files once, under its hash.
//! - `sets` has what guests see: the packages of one lock, as hard links to those files.
//! - `chosen` remembers for a day what a resolver answered.
//! - `work` has what is being made. It is synced, and then renamed into place.

use super::{
    layout,
    lock::{Lock, Pin},
};
use crate::{
    home::{self, Home, Locked},
    waiting::Wait,
};
use cap_std::{ambient_authority, fs::Dir};
use serde::{Deserialize, Serialize};
use std::{
    collections::{BTreeMap, HashSet},
    fs::{self, File, TryLockError},
    io,
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, SystemTime},
};
use tempfile::TempDir;
use wasmhost_policy::{Error, ErrorKind, Registry, Result};

/// In a set. Its time is that of the set's last use, and each user holds a shared lock on it.
const MANIFEST: &str = "set.json";
const CHOICES_LAST: Duration = Duration::from_secs(24 * 3600);
const RETRY_LOCK: Duration = Duration::from_millis(100);

#[derive(Clone)]
pub struct Store {
    /// Named for its layout and for Python's bytecode, so that another wasmhost keeps its own.
    top: PathBuf,
}

/// A set that is in use, and that nothing prunes until this is dropped.
pub struct Set {
    pub name: String,
    pub dir: Arc<Dir>,
    pub lock: Lock,
    /// What was left out of its packages.
    pub notes: Vec<String>,
    /// It was not in the store before.
    pub is_new: bool,
    _in_use: Locked,
}

#[derive(Serialize, Deserialize)]
struct Manifest {
    lock: Lock,
    notes: Vec<String>,
}

/// One package in the store.
#[derive(Serialize)]
pub struct StoredPackage {
    pub registry: Registry,
    pub name: String,
    pub version: String,
    pub hash: String,
    /// In RFC 3339, to the second.
    pub last_used: String,
    pub notes: Vec<String>,
}

/// A directory to make things in, which is deleted when this is dropped.
pub(super) struct Workspace {
    dir: TempDir,
    _locks: [Locked; 2],
}

impl Store {
    pub fn open(home: &Home) -> Result<Self> {
        home::ensure_private(&home.packages)?;
        let top = home.packages.join("1-cpython-314");
        for part in ["unpacked", "sets", "chosen", "work"] {
            home::ensure_private(&top.join(part))?;
        }
        Ok(Self { top })
    }

    /// The directory in which each `Set::name` is.
    pub fn open_sets(&self) -> Result<Arc<Dir>> {
        let sets = Dir::open_ambient_dir(self.top.join("sets"), ambient_authority());
        sets.map(Arc::new).map_err(|cause| self.failed(cause))
    }

    /// Each package that some set has, sorted.
    pub fn list(&self) -> Result<Vec<StoredPackage>> {
        let mut found = BTreeMap::new();
        let mut sets = self.sets()?;
        sets.sort_by_key(|(.., used)| std::cmp::Reverse(*used));
        for (_, lock, used) in sets {
            let used = jiff::Timestamp::try_from(used).unwrap_or_default();
            for pin in lock.into_iter().flat_map(|lock| lock.packages) {
                let key = (
                    pin.registry,
                    pin.name.clone(),
                    pin.version.clone(),
                    pin.key(),
                );
                found.entry(key).or_insert_with(|| StoredPackage {
                    notes: layout::notes_on(&pin, &self.unpacked()),
                    last_used: format!("{used:.0}"),
                    registry: pin.registry,
                    name: pin.name,
                    version: pin.version,
                    hash: pin.hash,
                });
            }
        }
        Ok(found.into_values().collect())
    }

    /// Deletes what no session has used for `age`, and returns how many packages went. It waits for
    /// installs that are running, and spares what running sessions have.
    pub fn prune(&self, age: Duration) -> Result<usize> {
        let _wait = Wait::on("deleting packages, once no install is running");
        let failed = |cause| self.failed(cause);
        let alone = Locked(home::open_to_lock(&self.top.join("lock")).map_err(failed)?);
        alone.0.lock().map_err(failed)?;
        // Renamed first, so that a prune which is cut short leaves nothing half there.
        let bin = TempDir::new_in(self.top.join("work")).map_err(failed)?;
        let mut needed = HashSet::new();
        for (name, lock, used) in self.sets()? {
            let dir = self.top.join("sets").join(&name);
            let is_old = used.elapsed().unwrap_or_default() >= age;
            let unused = is_old.then(|| home::claim(&dir.join(MANIFEST))).flatten();
            match lock.filter(|_| unused.is_none()) {
                Some(lock) => needed.extend(lock.packages.iter().map(Pin::key)),
                None => fs::rename(dir, bin.path().join(name)).map_err(failed)?,
            }
        }
        let mut unneeded = home::names_in(&self.unpacked())?;
        unneeded.retain(|key| !needed.contains(key));
        for key in &unneeded {
            fs::rename(self.unpacked().join(key), bin.path().join(key)).map_err(failed)?;
        }
        ["chosen", "work"]
            .into_iter()
            .for_each(|part| self.empty(part));
        Ok(unneeded.len())
    }

    /// `None` if the set has yet to be made.
    pub(super) fn open_set(&self, name: &str) -> Option<Set> {
        let dir = self.top.join("sets").join(name);
        let path = dir.join(MANIFEST);
        // A store that was fetched into an image may be read-only.
        let in_use = Locked(File::open(&path).ok()?);
        in_use.0.lock_shared().ok()?;
        _ = in_use.0.set_modified(SystemTime::now());
        // By its path, which is gone if a prune had the lock first.
        let Manifest { lock, notes } = serde_json::from_slice(&fs::read(path).ok()?).ok()?;
        Some(Set {
            name: name.to_owned(),
            dir: Arc::new(Dir::open_ambient_dir(dir, ambient_authority()).ok()?),
            lock,
            notes,
            is_new: false,
            _in_use: in_use,
        })
    }

    /// The set that was chosen for the question `key`, unless that is too long ago.
    pub(super) fn recall(&self, key: &str) -> Option<Set> {
        let path = self.top.join("chosen").join(key);
        let age = fs::metadata(&path).ok()?.modified().ok()?.elapsed().ok()?;
        self.open_set(
            &fs::read_to_string(path)
                .ok()
                .filter(|_| age < CHOICES_LAST)?,
        )
    }

    pub(super) fn remember(&self, key: &str, set: &Set) -> Result<()> {
        home::write_atomically(&self.top.join("chosen").join(key), set.name.as_bytes())
            .map(drop)
            .map_err(|cause| self.failed(cause))
    }

    /// Waits until nobody else is working on `key`, and no prune is running.
    pub(super) async fn workspace(
        &self,
        key: &str,
        progress: &(dyn Fn(&str) + Sync),
    ) -> Result<Arc<Workspace>> {
        let failed = |cause| self.failed(cause);
        let wait = async |file: &File, try_lock: fn(&File) -> Result<(), TryLockError>| {
            let mut is_told = false;
            loop {
                match try_lock(file) {
                    Err(TryLockError::WouldBlock) => {}
                    done => return done.map_err(|cause| failed(cause.into())),
                }
                if !std::mem::replace(&mut is_told, true) {
                    progress("waiting for another install");
                }
                tokio::time::sleep(RETRY_LOCK).await;
            }
        };
        let open = |path: PathBuf| home::open_to_lock(&path).map(Locked).map_err(failed);
        let shared = open(self.top.join("lock"))?;
        // With nobody else at work, all that is there was left by a process that died.
        if shared.0.try_lock().is_ok() {
            self.empty("work");
            shared.0.unlock().map_err(failed)?;
        }
        wait(&shared.0, File::try_lock_shared).await?;
        let own = open(self.top.join("work").join(key))?;
        wait(&own.0, File::try_lock).await?;
        Ok(Arc::new(Workspace {
            dir: TempDir::new_in(self.top.join("work")).map_err(failed)?,
            _locks: [own, shared],
        }))
    }

    pub(super) fn unpacked(&self) -> PathBuf {
        self.top.join("unpacked")
    }

    pub(super) fn has(&self, pin: &Pin) -> bool {
        self.unpacked().join(pin.key()).exists()
    }

    /// Takes in the directory `made` as the files of `pin`. It blocks.
    pub(super) fn add_package(&self, pin: &Pin, made: &Path) -> io::Result<()> {
        publish(made, &self.unpacked().join(pin.key()))
    }

    /// Takes in the directory `made` as the set of `lock`. It blocks.
    pub(super) fn add_set(&self, lock: Lock, notes: Vec<String>, made: &Path) -> io::Result<Set> {
        let name = lock.id();
        fs::write(
            made.join(MANIFEST),
            serde_json::to_vec(&Manifest { lock, notes })?,
        )?;
        publish(made, &self.top.join("sets").join(&name))?;
        let set = self.open_set(&name).ok_or(io::ErrorKind::InvalidData)?;
        Ok(Set {
            is_new: true,
            ..set
        })
    }

    pub(super) fn failed(&self, cause: io::Error) -> Error {
        let path = self.top.parent().unwrap_or(&self.top);
        Error::io(ErrorKind::Host, "use the store of packages at", path, cause).with_help(
            "make room with `wasmhost packages prune --all`, or set WASMHOST_HOME to another place",
        )
    }

    /// Each set's name, its lock unless that is damaged, and when it was last used.
    fn sets(&self) -> Result<Vec<(String, Option<Lock>, SystemTime)>> {
        let sets = self.top.join("sets");
        let read = |name: String| {
            let path = sets.join(&name).join(MANIFEST);
            let used = fs::metadata(&path).and_then(|manifest| manifest.modified());
            let manifest = serde_json::from_slice(&fs::read(&path).unwrap_or_default());
            let lock = manifest.ok().map(|Manifest { lock, .. }| lock);
            (name, lock, used.unwrap_or(SystemTime::UNIX_EPOCH))
        };
        Ok(home::names_in(&sets)?.into_iter().map(read).collect())
    }

    /// Only for whoever holds the store's lock alone. What stays is tried again next time.
    fn empty(&self, part: &str) {
        for entry in fs::read_dir(self.top.join(part))
            .into_iter()
            .flatten()
            .flatten()
        {
            _ = fs::remove_dir_all(entry.path()).or_else(|_| fs::remove_file(entry.path()));
        }
    }
}

impl Workspace {
    pub(super) fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }
}

/// If another process was first, it has made the same.
fn publish(made: &Path, place: &Path) -> io::Result<()> {
    // One call for the filesystem takes far less time than one for each of thousands of files.
    #[cfg(target_os = "linux")]
    rustix::fs::syncfs(File::open(made)?)?;
    #[cfg(not(target_os = "linux"))]
    rustix::fs::sync();
    fs::rename(made, place).or_else(|cause| if place.is_dir() { Ok(()) } else { Err(cause) })
}
