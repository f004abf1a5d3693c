//! Starting a worker's process, and making sure that it ends.

use super::{
    cgroup::{Cgroup, Unavailable},
    entry,
};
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

/// This very executable, even if its file has been replaced since it started.
const EXECUTABLE: &str = "/proc/self/exe";
/// What `Process::end` says of a worker that its cgroup has killed.
pub(super) const OUT_OF_MEMORY: &str = "it ran out of memory";

/// The host's end of a worker's socket, and the process once it exists. The socket can be written
/// to before then.
pub(super) type Launched = (UnixStream, oneshot::Receiver<io::Result<Process>>);
type Job = Box<dyn FnOnce() + Send>;

/// Starts and reaps workers on two threads of its own, so that neither blocks a session.
pub(super) struct Launcher {
    /// The kernel kills a worker when the *thread* that started it ends. So they are all started by
    /// this thread, which outlives them.
    starter: mpsc::Sender<Job>,
    reaper: mpsc::Sender<Job>,
    /// The shared library that holds wasmhost, if it is not part of the executable.
    library: Option<File>,
}

/// A worker's process. Dropping it kills the process.
pub(super) struct Process {
    child: Option<Child>,
    /// The host's pid.
    /// A fork of the host has a copy of this value, and must leave the worker alone.
    owner: u32,
    cgroup: Result<Cgroup, Unavailable>,
    /// Keeps the starting thread alive for as long as this process, even if the launcher goes.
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

    /// Begins to start a worker, and returns without waiting. `role` is `session` or `compiler`.
    pub(super) fn launch(&self, role: &str) -> io::Result<Launched> {
        let (ours, theirs) = UnixStream::pair()?;
        let mut command = Command::new(EXECUTABLE);
        // A process group of its own keeps a Ctrl-C at the terminal for the host to act on. The
        // environment is cleared because it may hold secrets.
        command
            .arg0(format!("wasmhost-{role}"))
            .current_dir("/")
            .process_group(0)
            .env_clear();
        command.env(entry::VARIABLE, format!("{role} {}", std::process::id()));
        // The loader may need it to start this executable at all. The worker clears it.
        command.envs(std::env::var_os("LD_LIBRARY_PATH").map(|path| ("LD_LIBRARY_PATH", path)));
        command
            .stdin(OwnedFd::from(theirs))
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        if let Some(library) = &self.library {
            // The library is passed as a descriptor, so that the worker gets this very build even
            // after an upgrade has replaced the file.
            command
                .stdout(library.try_clone()?)
                .env("LD_PRELOAD", "/proc/self/fd/1");
        }
        let ((started, process), starter, reaper) = (
            oneshot::channel(),
            self.starter.clone(),
            self.reaper.clone(),
        );
        let start = move || {
            Cgroup::prepare();
            let spawned = command
                .spawn()
                .map_err(|cause| io::Error::other(format!("{EXECUTABLE}: {cause}")));
            // It has a copy of the worker's end of the socket, which would hide the worker's death.
            drop(command);
            // If nobody waits for it any more, the `Process` is dropped, which kills it.
            _ = started.send(spawned.map(|child| Process {
                child: Some(child),
                owner: std::process::id(),
                cgroup: Cgroup::new(),
                _starter: starter,
                reaper,
            }));
        };
        self.starter
            .send(Box::new(start))
            .map_err(|_| io::ErrorKind::BrokenPipe)?;
        Ok((ours, process))
    }
}

impl Process {
    /// Limits its cgroup to `memory_bytes`, and returns the file through which it can join.
    pub(super) fn open_cgroup(&self, memory_bytes: u64) -> Result<File, Unavailable> {
        self.cgroup
            .as_ref()
            .map_err(Unavailable::clone)?
            .open_members(memory_bytes)
    }

    /// Kills the process. The receiver says how it ended, once it and its cgroup are gone.
    pub(super) fn end(&mut self) -> oneshot::Receiver<String> {
        let (ended, how) = oneshot::channel();
        if let Some(mut child) = self.child.take() {
            let cgroup = std::mem::replace(&mut self.cgroup, Err(Unavailable::WorkerEnded));
            _ = child.kill();
            _ = self.reaper.send(Box::new(move || {
                let status = child.wait().ok();
                let has_run_out =
                    cgroup.is_ok_and(|cgroup| !ended.is_closed() && cgroup.has_run_out());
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
            // Dropping the cgroup would remove a directory that the real host still needs.
            std::mem::forget(std::mem::replace(
                &mut self.cgroup,
                Err(Unavailable::WorkerEnded),
            ));
        }
    }
}

/// A thread that runs jobs in order, until every sender is gone.
fn thread(name: &str) -> io::Result<mpsc::Sender<Job>> {
    let (sender, jobs) = mpsc::channel::<Job>();
    std::thread::Builder::new()
        .name(name.to_owned())
        .spawn(move || jobs.into_iter().for_each(|job| job()))?;
    Ok(sender)
}
