//! A memory cgroup for one worker, beneath this process's own, where the system lets us make one.

use crate::error::describe_io;
use std::{
    fs::{self, File},
    io,
    path::{Path, PathBuf},
    sync::{
        LazyLock,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

const PREFIX: &str = "wasmhost-";

static OWN: LazyLock<Result<(PathBuf, &Files), String>> = LazyLock::new(find_own);

/// The names that differ between the two versions.
struct Files {
    limit: &'static str,
    members: &'static str,
    events: &'static str,
}

// A thread that moves only itself, as `tasks` allows, takes no lock that the whole system shares.
const VERSION_1: Files =
    Files { limit: "memory.limit_in_bytes", members: "tasks", events: "memory.oom_control" };
const VERSION_2: Files = Files { limit: "memory.max", members: "cgroup.procs", events: "memory.events" };

/// Dropping it removes it, which works once its process is gone.
pub(super) struct Cgroup {
    dir: PathBuf,
    files: &'static Files,
}

impl Cgroup {
    pub(super) fn new() -> Result<Self, String> {
        static MADE: AtomicU64 = AtomicU64::new(0);
        let (own, files) = OWN.as_ref()?;
        // With its namespace, because a pid from another says nothing about who is alive.
        let dir = own.join(format!("{}{}-{}", prefix(), std::process::id(), MADE.fetch_add(1, Relaxed)));
        fs::create_dir(&dir)
            .map_err(|cause| format!("none can be made beneath ours: {}", describe_io(&cause)))?;
        Ok(Self { dir, files })
    }

    /// Sets its limit. A process joins by writing `0` to the file.
    pub(super) fn door(&self, memory_bytes: u64) -> Result<File, String> {
        let open = || {
            if memory_bytes < 1 << 62 {
                fs::write(self.dir.join(self.files.limit), memory_bytes.to_string())?;
            }
            File::options().write(true).open(self.dir.join(self.files.members))
        };
        open().map_err(|cause: io::Error| format!("it cannot be set up: {}", describe_io(&cause)))
    }

    pub(super) fn has_run_out(&self) -> bool {
        let events = fs::read_to_string(self.dir.join(self.files.events)).unwrap_or_default();
        events.lines().any(|line| line.strip_prefix("oom_kill ").is_some_and(|count| count != "0"))
    }
}

impl Drop for Cgroup {
    fn drop(&mut self) {
        _ = fs::remove_dir(&self.dir);
    }
}

fn find_own() -> Result<(PathBuf, &'static Files), String> {
    let listing = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    let path_for = |controller: &str| {
        listing.lines().find_map(|line| {
            let (controllers, path) = line.split_once(':')?.1.split_once(':')?;
            controllers.split(',').any(|name| name == controller).then(|| path.trim_start_matches('/'))
        })
    };
    let root = Path::new("/sys/fs/cgroup");
    let (own, files) = match (path_for("memory"), path_for("")) {
        (Some(path), _) => (root.join("memory").join(path), &VERSION_1),
        (None, Some(path)) => (root.join(path), &VERSION_2),
        (None, None) => return Err("this system has no memory controller".to_owned()),
    };
    let is_delegated = || {
        let control = own.join("cgroup.subtree_control");
        let enabled = fs::read_to_string(&control);
        enabled.is_ok_and(|enabled| {
            enabled.split_whitespace().any(|name| name == "memory") || fs::write(&control, "+memory").is_ok()
        })
    };
    if files.members == VERSION_2.members && !is_delegated() {
        return Err("ours cannot pass the memory controller on".to_owned());
    }
    sweep(&own);
    Ok((own, files))
}

/// Removes those whose host was killed.
fn sweep(own: &Path) {
    let is_stale =
        |name: &str| Some(!Path::new("/proc").join(name.strip_prefix(prefix())?.split('-').next()?).exists());
    for entry in fs::read_dir(own).into_iter().flatten().flatten() {
        if entry.file_name().to_str().and_then(is_stale) == Some(true) {
            _ = fs::remove_dir(entry.path());
        }
    }
}

fn prefix() -> &'static str {
    static PREFIX_HERE: LazyLock<String> = LazyLock::new(|| {
        format!("{PREFIX}{}-", rustix::fs::stat("/proc/self/ns/pid").map_or(0, |namespace| namespace.st_ino))
    });
    &PREFIX_HERE
}
