//! Starting a worker's process, and making sure that it ends.

use super::{
    cgroup::{Cgroup, Unavailable},
    entry,
    wall::{self, Purpose, Wall},
};
use std::{
    fs::File,
    io::{self, Read},
    os::{
        fd::OwnedFd,
        unix::{net::UnixStream, process::CommandExt},
    },
    process::{Child, ChildStderr, Command, Stdio},
    sync::mpsc,
    time::{Duration, Instant},
};
use tempfile::TempDir;
use tokio::sync::oneshot;
use wasmhost_outside::worker::Handing;
use wasmhost_policy::text;
use wasmhost_protocol::{confinement::Confinement, wire::message::Terms};

/// This very executable, even if its file has been replaced since it started.
const EXECUTABLE: &str = "/proc/self/exe";
/// What `Process::end` says of a worker that its cgroup has killed.
pub(super) const OUT_OF_MEMORY: &str = "it ran out of memory";

const TICK: Duration = Duration::from_millis(2);
const GRACE: Duration = Duration::from_millis(500);

/// The host's end of a worker's socket, and the process once it exists. The socket can be written
/// to before then.
pub(super) type Launched = (UnixStream, oneshot::Receiver<io::Result<Process>>);
type Job = Box<dyn FnOnce() + Send>;

/// Starts and reaps workers on two threads of its own, so that neither blocks a session.
pub(super) struct Launcher {
    /// The kernel kills a worker when the *thread* that started it ends. So they are started by
    /// this thread, which outlives them.
    starter: mpsc::Sender<Job>,
    reaper: mpsc::Sender<Job>,
    /// The shared library that holds wasmhost, if it is not part of the executable.
    library: Option<File>,
    pub(super) wall: Option<Wall>,
}

/// A worker's process. Dropping it kills the process.
pub(super) struct Process {
    child: Option<Child>,
    /// The host's pid.
    /// A fork of the host has a copy of this value, and must leave the worker alone.
    owner: u32,
    cgroup: Result<Cgroup, Unavailable>,
    has_wall: bool,
    /// A wall's. The guest could write to it, so it is read only if that never ran.
    stderr: Option<ChildStderr>,
    /// What a wall needs on the disk.
    bundle: Option<TempDir>,
    /// Keeps the starting thread alive for as long as this process, even if the launcher goes.
    _starter: mpsc::Sender<Job>,
    reaper: mpsc::Sender<Job>,
}

impl Launcher {
    pub(super) fn new(wall: Option<Wall>) -> io::Result<Self> {
        Ok(Self {
            starter: thread("wasmhost-start")?,
            reaper: thread("wasmhost-reap")?,
            library: entry::own_library()?,
            wall,
        })
    }

    pub(super) fn handing(&self) -> Handing {
        self.wall.as_ref().map_or(Handing::All, Wall::handing)
    }

    /// Begins to start a worker, and returns without waiting.
    pub(super) fn launch(&self, purpose: Purpose) -> io::Result<Launched> {
        let (launched, start) = self.plan(purpose)?;
        (self.starter.send(start)).map_err(|_| io::ErrorKind::BrokenPipe)?;
        Ok(launched)
    }

    /// The job starts the worker, which dies with the thread that runs it.
    pub(super) fn plan(&self, purpose: Purpose) -> io::Result<(Launched, Job)> {
        let (ours, theirs) = UnixStream::pair()?;
        let (mut command, bundle) = match &self.wall {
            Some(wall) => wall.command(purpose)?,
            None => (self.plain_command(purpose.role)?, None),
        };
        let has_wall = self.wall.is_some();
        // A process group of its own keeps a Ctrl-C at the terminal for the host to act on.
        command
            .current_dir("/")
            .process_group(0)
            .stdin(OwnedFd::from(theirs))
            .stderr(if has_wall {
                Stdio::piped()
            } else {
                Stdio::null()
            });
        let ((started, process), starter, reaper) = (
            oneshot::channel(),
            self.starter.clone(),
            self.reaper.clone(),
        );
        let start = move || {
            Cgroup::prepare();
            // A plain worker joins its cgroup later, so it need not wait for that to be made.
            let cgroup = has_wall.then(|| tie_wall(&mut command));
            let spawned = command.spawn().map_err(|cause| {
                io::Error::other(format!("{}: {cause}", command.get_program().display()))
            });
            // It has a copy of the worker's end of the socket, which would hide the worker's death.
            drop(command);
            // If nobody waits for it any more, the `Process` is dropped, which kills it.
            _ = started.send(spawned.map(|mut child| Process {
                stderr: child.stderr.take(),
                child: Some(child),
                owner: std::process::id(),
                cgroup: cgroup.unwrap_or_else(Cgroup::new),
                has_wall,
                bundle,
                _starter: starter,
                reaper,
            }));
        };
        Ok(((ours, process), Box::new(start)))
    }

    fn plain_command(&self, role: &str) -> io::Result<Command> {
        let mut command = Command::new(EXECUTABLE);
        // The environment is cleared because it may hold secrets.
        command
            .arg0(format!("wasmhost-{role}"))
            .env_clear()
            .stdout(Stdio::null());
        command.env(entry::VARIABLE, format!("{role} {}", std::process::id()));
        // The loader may need it to start this executable at all. The worker clears it.
        command.envs(std::env::var_os("LD_LIBRARY_PATH").map(|path| ("LD_LIBRARY_PATH", path)));
        if let Some(library) = &self.library {
            // The library is passed as a descriptor, so that the worker gets this very build even
            // after an upgrade has replaced the file.
            command
                .stdout(library.try_clone()?)
                .env("LD_PRELOAD", "/proc/self/fd/1");
        }
        Ok(command)
    }
}

/// Returns the cgroup that the wall will start in, which has no limit yet.
fn tie_wall(command: &mut Command) -> Result<Cgroup, Unavailable> {
    let made = Cgroup::new().and_then(|cgroup| Ok((cgroup.open_members(u64::MAX)?, cgroup)));
    let (members, cgroup) = match made {
        Ok((members, cgroup)) => (Some(members), Ok(cgroup)),
        Err(why) => (None, Err(why)),
    };
    entry::tie(command, members);
    cgroup
}

impl Process {
    /// Caps a plain worker as `terms` say, and returns the file through which it can join its
    /// cgroup. If there is none, `terms` then say why. A wall has started in its cgroup.
    pub(super) fn cgroup_to_join(&self, terms: &mut Terms) -> Option<File> {
        let opened = (!self.has_wall).then(|| self.open_cgroup(terms.memory_bytes))?;
        opened
            .map_err(|why| terms.why_no_cgroup = why.to_string())
            .ok()
    }

    fn open_cgroup(&self, memory_bytes: u64) -> Result<File, Unavailable> {
        self.cgroup
            .as_ref()
            .map_err(Unavailable::clone)?
            .open_members(memory_bytes)
    }

    /// Caps a wall whose worker may use `memory_bytes`, and adds to what that has said of itself.
    pub(super) fn cap_wall(&self, wall: &Wall, memory_bytes: u64, confinement: &mut Confinement) {
        let capped = self.open_cgroup(memory_bytes.saturating_add(wall::OWN_BYTES));
        wall.account_for(confinement, capped.map(drop).map_err(|why| why.to_string()));
    }

    /// What a wall has printed, to put after the news that it did not start.
    pub(super) fn last_words(&mut self) -> String {
        let mut bytes = Vec::new();
        if let Some(stderr) = self.stderr.take()
            && rustix::io::ioctl_fionbio(&stderr, true).is_ok()
        {
            _ = stderr.take(2000).read_to_end(&mut bytes);
        }
        let words = String::from_utf8_lossy(&bytes);
        match Vec::from_iter(words.split_whitespace()).join(" ") {
            none if none.is_empty() => none,
            words => format!(": {}", text::inert(&words)),
        }
    }

    /// Kills the process. The receiver says how it ended, once it and its cgroup are gone.
    pub(super) fn end(&mut self) -> oneshot::Receiver<String> {
        let (ended, how) = oneshot::channel();
        if let Some(mut child) = self.child.take() {
            let cgroup = std::mem::replace(&mut self.cgroup, Err(Unavailable::WorkerEnded));
            let (bundle, has_wall) = (self.bundle.take(), self.has_wall);
            // Only `runsc` has children. It reaps them if it ends by itself, as it does with its worker.
            let deadline = bundle.as_ref().map(|_| Instant::now() + GRACE);
            if deadline.is_none() {
                _ = child.kill();
            }
            _ = self.reaper.send(Box::new(move || {
                while deadline.is_some_and(|it| Instant::now() < it)
                    && matches!(child.try_wait(), Ok(None))
                {
                    std::thread::sleep(TICK);
                }
                _ = child.kill();
                let status = child.wait().ok();
                (cgroup.iter().filter(|_| has_wall)).for_each(Cgroup::wait_until_empty);
                drop(bundle);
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
            // Dropping these would remove directories that the real host still needs.
            std::mem::forget(self.bundle.take());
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
