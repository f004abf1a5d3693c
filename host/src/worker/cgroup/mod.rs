//! A memory cgroup for one worker, beneath this process's own, where the system lets us make one.

mod delegation;
mod unavailable;

#[cfg(feature = "cli")]
pub(crate) use delegation::OwnProcess;
use std::{
    fs,
    fs::File,
    io,
    path::{Path, PathBuf},
    sync::{
        LazyLock,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};
pub(super) use unavailable::Unavailable;

const PREFIX: &str = "wasmhost-";

/// Where workers' cgroups are made. It is found once, since finding it can move processes.
static OWN: LazyLock<Result<(PathBuf, &Files), Unavailable>> = LazyLock::new(find_own);

/// The names that differ between the two versions.
struct Files {
    limit: &'static str,
    members: &'static str,
    events: &'static str,
}

// Version 1 is joined through `tasks`, because a thread that moves only itself takes no lock that
// the whole system shares.
const VERSION_1: Files = Files {
    limit: "memory.limit_in_bytes",
    members: "tasks",
    events: "memory.oom_control",
};
const VERSION_2: Files = Files {
    limit: "memory.max",
    members: "cgroup.procs",
    events: "memory.events",
};

/// One worker's cgroup. Dropping it removes the directory, which works once the worker is gone.
pub(super) struct Cgroup {
    dir: PathBuf,
    files: &'static Files,
}

impl Cgroup {
    /// Finds where cgroups can be made. This must come before the first worker, which would count
    /// as another process in the host's cgroup.
    pub(super) fn prepare() {
        LazyLock::force(&OWN);
    }

    /// Makes an empty cgroup, with no limit yet.
    pub(super) fn new() -> Result<Self, Unavailable> {
        static MADE: AtomicU64 = AtomicU64::new(0);
        let (own, files) = OWN.as_ref().map_err(Unavailable::clone)?;
        // The prefix has the pid namespace, because `sweep` cannot tell whether a pid from another
        // namespace is alive.
        let dir = own.join(format!(
            "{}{}-{}",
            prefix(),
            std::process::id(),
            MADE.fetch_add(1, Relaxed)
        ));
        fs::create_dir(&dir).map_err(|cause| Unavailable::NotMade {
            dir: own.clone(),
            source: cause.into(),
        })?;
        Ok(Self { dir, files })
    }

    /// Sets the limit, and opens the list of members. A process joins by writing `0` to that file.
    pub(super) fn open_members(&self, memory_bytes: u64) -> Result<File, Unavailable> {
        let open = || {
            // A number this large is as good as unlimited, so no limit is set.
            if memory_bytes < 1 << 62 {
                fs::write(self.dir.join(self.files.limit), memory_bytes.to_string())?;
            }
            File::options()
                .write(true)
                .open(self.dir.join(self.files.members))
        };
        open().map_err(|cause: io::Error| Unavailable::NotSetUp(cause.into()))
    }

    /// A wall has several processes, which die a moment after the first.
    pub(super) fn wait_until_empty(&self) {
        let is_used = || fs::read(self.dir.join(self.files.members)).is_ok_and(|it| !it.is_empty());
        for _ in (0..1000).take_while(|_| is_used()) {
            std::thread::sleep(std::time::Duration::from_millis(2));
        }
    }

    /// Whether the kernel has killed a process in it for want of memory.
    pub(super) fn has_run_out(&self) -> bool {
        let events = fs::read_to_string(self.dir.join(self.files.events)).unwrap_or_default();
        events.lines().any(|line| {
            line.strip_prefix("oom_kill ")
                .is_some_and(|count| count != "0")
        })
    }
}

impl Drop for Cgroup {
    fn drop(&mut self) {
        _ = fs::remove_dir(&self.dir);
    }
}

fn find_own() -> Result<(PathBuf, &'static Files), Unavailable> {
    let listing = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    let path_for = |controller: &str| {
        listing.lines().find_map(|line| {
            let (controllers, path) = line.split_once(':')?.1.split_once(':')?;
            controllers
                .split(',')
                .any(|name| name == controller)
                .then(|| path.trim_start_matches('/'))
        })
    };
    let root = Path::new("/sys/fs/cgroup");
    // Version 1 has a line for each controller. The one line of version 2 names none.
    let (own, files) = match (path_for("memory"), path_for("")) {
        (Some(path), _) => (root.join("memory").join(path), &VERSION_1),
        (None, Some(path)) => (delegation::prepare(&root.join(path))?, &VERSION_2),
        (None, None) => return Err(Unavailable::NoController),
    };
    sweep(&own);
    Ok((own, files))
}

/// Removes the cgroups that a killed host has left. The kernel refuses for one that is in use.
fn sweep(own: &Path) {
    let is_stale = |name: &str| {
        Some(
            !Path::new("/proc")
                .join(name.strip_prefix(prefix())?.split('-').next()?)
                .exists(),
        )
    };
    for entry in fs::read_dir(own).into_iter().flatten().flatten() {
        if entry.file_name().to_str().and_then(is_stale) == Some(true) {
            _ = fs::remove_dir(entry.path());
        }
    }
}

fn prefix() -> &'static str {
    static PREFIX_HERE: LazyLock<String> = LazyLock::new(|| {
        format!(
            "{PREFIX}{}-",
            rustix::fs::stat("/proc/self/ns/pid").map_or(0, |namespace| namespace.st_ino)
        )
    });
    &PREFIX_HERE
}
