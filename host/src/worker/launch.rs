//! Starting a worker's process, and making sure that it ends.

use super::{cgroup::Cgroup, entry};
use std::{
    fs::File,
    io,
    os::{
        fd::OwnedFd,
        unix::{net::UnixStream, process::CommandExt},
    },
    process::{Child, Command, Stdio},
    sync::mpsc,
};
use tokio::sync::oneshot;

pub(super) const OUT_OF_MEMORY: &str = "it ran out of memory";

/// Our end of its socket, and the process once it exists.
pub(super) type Launched = (UnixStream, oneshot::Receiver<io::Result<Process>>);
type Job = Box<dyn FnOnce() + Send>;

pub(super) struct Launcher {
    /// The kernel kills a worker when the *thread* that started it ends, so that is one which outlives them all.
    starter: mpsc::Sender<Job>,
    reaper: mpsc::Sender<Job>,
    library: Option<File>,
}

/// Dropping it kills the process.
pub(super) struct Process {
    child: Option<Child>,
    /// A fork of the host has a copy of this, and must leave the worker alone.
    owner: u32,
    cgroup: Result<Cgroup, String>,
    _starter: mpsc::Sender<Job>,
    reaper: mpsc::Sender<Job>,
}

impl Launcher {
    pub(super) fn new() -> io::Result<Self> {
        Ok(Self {
            starter: thread("wasmhost-start")?,
            reaper: thread("wasmhost-reap")?,
            library: entry::own_library()?,
        })
    }

    pub(super) fn launch(&self, role: &str) -> io::Result<Launched> {
        let (ours, theirs) = UnixStream::pair()?;
        let mut command = Command::new("/proc/self/exe");
        command.arg0(format!("wasmhost-{role}")).current_dir("/").process_group(0).env_clear();
        command.env(entry::VARIABLE, format!("{role} {}", std::process::id()));
        // The loader may need it to start this executable at all. The worker clears it.
        command.envs(std::env::var_os("LD_LIBRARY_PATH").map(|path| ("LD_LIBRARY_PATH", path)));
        command.stdin(OwnedFd::from(theirs)).stdout(Stdio::null()).stderr(Stdio::null());
        if let Some(library) = &self.library {
            // By descriptor, so that it is this very build even after an upgrade.
            command.stdout(library.try_clone()?).env("LD_PRELOAD", "/proc/self/fd/1");
        }
        let ((started, process), starter, reaper) =
            (oneshot::channel(), self.starter.clone(), self.reaper.clone());
        let start = move || {
            let spawned = command.spawn();
            drop(command);
            _ = started.send(spawned.map(|child| Process {
                child: Some(child),
                owner: std::process::id(),
                cgroup: Cgroup::new(),
                _starter: starter,
                reaper,
            }));
        };
        self.starter.send(Box::new(start)).map_err(|_| io::ErrorKind::BrokenPipe)?;
        Ok((ours, process))
    }
}

impl Process {
    /// The way into its cgroup, which then allows `memory_bytes`, or why there is none.
    pub(super) fn door(&self, memory_bytes: u64) -> Result<File, String> {
        self.cgroup.as_ref()?.door(memory_bytes)
    }

    /// Kills it. Once it is gone, the answer says how it ended.
    pub(super) fn end(&mut self) -> oneshot::Receiver<String> {
        let (ended, how) = oneshot::channel();
        if let Some(mut child) = self.child.take() {
            let cgroup = std::mem::replace(&mut self.cgroup, Err(String::new()));
            _ = child.kill();
            _ = self.reaper.send(Box::new(move || {
                let status = child.wait().ok();
                let has_run_out = cgroup.is_ok_and(|cgroup| !ended.is_closed() && cgroup.has_run_out());
                let how = if has_run_out {
                    OUT_OF_MEMORY.to_owned()
                } else {
                    status.map_or("it is gone".to_owned(), |status| status.to_string())
                };
                _ = ended.send(how);
            }));
        }
        how
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if self.owner == std::process::id() {
            drop(self.end());
        } else {
            std::mem::forget(std::mem::replace(&mut self.cgroup, Err(String::new())));
        }
    }
}

fn thread(name: &str) -> io::Result<mpsc::Sender<Job>> {
    let (sender, jobs) = mpsc::channel::<Job>();
    std::thread::Builder::new()
        .name(name.to_owned())
        .spawn(move || jobs.into_iter().for_each(|job| job()))?;
    Ok(sender)
}
