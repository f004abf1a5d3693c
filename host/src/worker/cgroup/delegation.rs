//! Getting a cgroup of version 2 to pass the memory controller on to its children.
//!
//! A cgroup does so only while it holds no process, so the processes in it have to move to a leaf.
//! They stay under all of its limits, but a program that looks up the limits of its own cgroup then
//! finds none. So only the wasmhost command moves without being asked, and it moves only itself.

use super::unavailable::Unavailable;
use crate::isolation::given_cgroup;
use std::{
    fs, io,
    path::{Path, PathBuf},
    sync::{
        OnceLock,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

/// The child cgroup that the processes move to.
const LEAF: &str = "wasmhost-host";
/// A process may fork while it is being moved, and leave its child behind for another round.
const MAX_ROUNDS: usize = 8;

static IS_THE_COMMAND: AtomicBool = AtomicBool::new(false);
/// The cgroup that the command has moved out of without being asked, and restores at its end.
static BORROWED: OnceLock<PathBuf> = OnceLock::new();

/// Marks this process as the wasmhost command and not an embedder, so that it may be moved.
#[cfg(feature = "cli")]
pub(crate) struct OwnProcess(());

#[cfg(feature = "cli")]
impl OwnProcess {
    pub(crate) fn claim() -> Self {
        IS_THE_COMMAND.store(true, Relaxed);
        Self(())
    }
}

/// Restores a borrowed cgroup. No process can enter one that passes a controller on, and it may be
/// meant for one command after another.
#[cfg(feature = "cli")]
impl Drop for OwnProcess {
    fn drop(&mut self) {
        _ = BORROWED.get().map(|dir| give_back(dir));
    }
}

/// Returns the cgroup in which those of workers can be made, or why there is none. It must be
/// called before any worker exists.
pub(super) fn prepare(own: &Path) -> Result<PathBuf, Unavailable> {
    // A process that is in the leaf already, as after an earlier move, starts from its parent.
    let own = own.parent().filter(|_| own.ends_with(LEAF)).unwrap_or(own);
    let given = given_cgroup();
    let dir: PathBuf = own
        .join(given.as_deref().unwrap_or_default())
        .components()
        .collect();
    let failed = |cause: io::Error| Unavailable::Unusable {
        dir: dir.clone(),
        source: cause.into(),
    };
    let lists_memory = |file| {
        words(&dir.join(file))
            .map(|names| names.iter().any(|name| name == "memory"))
            .map_err(failed)
    };

    if !lists_memory("cgroup.controllers")? {
        return Err(Unavailable::ControllerNotDelegated(dir));
    }
    if lists_memory("cgroup.subtree_control")? {
        return Ok(dir);
    }
    // Opening it writes nothing, and shows whether this user may before any process is moved.
    if let Err(cause) = fs::File::options()
        .write(true)
        .open(dir.join("cgroup.subtree_control"))
    {
        return Err(Unavailable::NotDelegated {
            dir,
            source: cause.into(),
        });
    }
    // Only the system's root has no type, and it may hold processes.
    if !dir.join("cgroup.type").exists() {
        return pass_memory_on(&dir).map_err(failed).map(|()| dir);
    }
    let this_process = [std::process::id().to_string()];
    // The operator has named no cgroup, so nothing but the command itself may be moved.
    if given.is_none() {
        if is_kept_by_systemd(&dir) {
            return Err(Unavailable::KeptBySystemd(dir));
        }
        if !IS_THE_COMMAND.load(Relaxed) || members(&dir).map_err(failed)? != this_process {
            return Err(Unavailable::Occupied(dir));
        }
        _ = BORROWED.set(dir.clone());
    }
    let movable = || {
        if given.is_some() {
            members(&dir)
        } else {
            Ok(this_process.to_vec())
        }
    };
    vacate(&dir, movable).map_err(failed)?;
    Ok(dir)
}

/// Whether `dir` is a unit of root's that systemd has not delegated. Root can write any cgroup, so
/// only systemd's mark tells, which it sets from version 251. For any other user, being able to
/// write the cgroup is what delegation means.
fn is_kept_by_systemd(dir: &Path) -> bool {
    rustix::fs::stat(dir).is_ok_and(|status| status.st_uid == 0)
        && dir
            .extension()
            .is_some_and(|kind| kind == "service" || kind == "scope")
        && rustix::fs::getxattr(dir, "user.delegate", &mut [0u8; 8]).is_err()
}

/// Moves the `movable` processes to the leaf, and then has `dir` pass the controller on.
fn vacate(dir: &Path, movable: impl Fn() -> io::Result<Vec<String>>) -> io::Result<()> {
    let leaf = dir.join(LEAF);
    fs::create_dir_all(&leaf)?;
    for _ in 0..MAX_ROUNDS {
        for pid in movable()? {
            // `ESRCH` only means that the process has ended since it was listed.
            match fs::write(leaf.join("cgroup.procs"), pid) {
                Err(cause) if cause.raw_os_error() != Some(libc::ESRCH) => return Err(cause),
                _ => {}
            }
        }
        match pass_memory_on(dir) {
            Err(cause) if cause.kind() == io::ErrorKind::ResourceBusy => {}
            passed => return passed,
        }
    }
    Err(io::Error::other("it holds processes that cannot be moved"))
}

/// Moves this process back and removes the leaf. It does nothing if anything else is beneath `dir`,
/// which may rely on the controller.
#[cfg(feature = "cli")]
fn give_back(dir: &Path) -> io::Result<()> {
    let (leaf, this_process) = (dir.join(LEAF), std::process::id().to_string());
    let children = fs::read_dir(dir)?
        .flatten()
        .filter(|entry| entry.path().is_dir())
        .count();
    if children == 1 && members(&leaf)? == [this_process.as_str()] {
        fs::write(dir.join("cgroup.subtree_control"), "-memory")?;
        fs::write(dir.join("cgroup.procs"), this_process)?;
        fs::remove_dir(leaf)?;
    }
    Ok(())
}

fn pass_memory_on(dir: &Path) -> io::Result<()> {
    fs::write(dir.join("cgroup.subtree_control"), "+memory")
}

fn members(dir: &Path) -> io::Result<Vec<String>> {
    words(&dir.join("cgroup.procs"))
}

fn words(file: &Path) -> io::Result<Vec<String>> {
    Ok(fs::read_to_string(file)?
        .split_whitespace()
        .map(str::to_owned)
        .collect())
}
