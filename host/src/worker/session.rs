//! A session's worker, from its launch to its death. It is killed at its deadline whatever it does.

use super::{
    Code, Workers,
    launch::{Launched, Launcher, Process},
    wall::Purpose,
};
use futures::FutureExt;
use std::{fs::File, io, os::fd::AsFd, panic::AssertUnwindSafe, sync::Arc, time::Duration};
use tokio_util::task::TaskTracker;
use wasmhost_outside::{
    worker,
    worker::{Handing, attend},
};
use wasmhost_policy::{Limit, is_scratch};
use wasmhost_protocol::{
    confinement::Confinement,
    control::{Control, Stop},
    seam::{FileSetup, Finished, MAX_PROGRAM_BYTES, Outside, Setup},
    wire::{
        frame::{Inbox, malformed},
        message::{FromWorker, Provision, Terms},
    },
};

/// A worker may use this many times `limits.memory`. Beside the guest's own memory it holds copies
/// of what the guest passes, and the guest's names, listings and bodies, each up to that limit.
const MEMORY_FACTOR: u64 = 4;
/// What a worker may use on top of that, however small the guest's limit is.
const BASE_MEMORY_BYTES: u64 = 1 << 30;

/// And for each process, whose stack `limits.memory` does not count.
const STACK_BYTES: u64 = 17 << 20;
/// So that a policy with no limit on processes still leaves the worker a cap.
const MAX_STACKS: u64 = 256;

/// The session's own clock stands still while a wall starts.
const MAX_START: Duration = Duration::from_secs(120);

/// What a worker is prepared for.
struct Job<'a> {
    code: Code<'a>,
    more_code: &'a [&'a File],
    files: &'a FileSetup,
    control: &'a Control,
    /// The cap on its whole process.
    memory_bytes: u64,
}

/// A worker that is confined, and is waiting to be told what to run.
pub(crate) struct Worker {
    process: Process,
    channel: Arc<worker::Channel>,
    inbox: Inbox,
}

impl Workers {
    /// Gets a worker confined for one session, and says which protections it has. The caller judges
    /// whether those are enough, since no guest has run yet. `more_code` is what its processes may
    /// come to run.
    pub(crate) async fn prepare(
        &self,
        code: Code<'_>,
        more_code: &[&File],
        files: &FileSetup,
        control: &Control,
    ) -> io::Result<(Worker, Confinement)> {
        let stacks = match more_code {
            [] => 0,
            _ => control.limit(Limit::Processes).min(MAX_STACKS) * STACK_BYTES,
        };
        let memory_bytes = (control.limit(Limit::Memory).saturating_mul(MEMORY_FACTOR))
            .saturating_add(BASE_MEMORY_BYTES + stacks);
        let job = Job {
            code,
            more_code,
            files,
            control,
            memory_bytes,
        };
        let launcher = &self.spare.launcher;
        // A spare may have been killed while it waited.
        if let Some(spare) = self.take_spare(code, memory_bytes)
            && let Ok(prepared) = job.give_to(spare, launcher).await
        {
            return Ok(prepared);
        }
        job.give_to(launcher.launch(Purpose::session(memory_bytes))?, launcher)
            .await
    }
}

impl Job<'_> {
    async fn give_to(
        &self,
        (socket, starting): Launched,
        launcher: &Launcher,
    ) -> io::Result<(Worker, Confinement)> {
        // The socket holds these until the worker reads them, so they need not wait for its start.
        let channel = worker::Channel::new(socket, launcher.handing())?;
        let mut terms = self.hand_over(&channel)?;
        let process = starting.await.map_err(io::Error::other)??;
        if let Some(members) = process.cgroup_to_join(&mut terms) {
            channel.send_with(&Provision::Cgroup, members.as_fd())?;
        }
        channel.send(&Provision::Confine(terms));

        let largest_message =
            (self.control.limit(Limit::Memory)).saturating_add(2 * MAX_PROGRAM_BYTES);
        let mut worker = Worker {
            process,
            channel,
            inbox: Inbox::from_a_worker(largest_message),
        };
        let what = match tokio::time::timeout(MAX_START, worker.hear_ready()).await {
            Ok(Ok(mut confinement)) => {
                if let Some(wall) = &launcher.wall {
                    (worker.process).cap_wall(wall, self.memory_bytes, &mut confinement);
                }
                return Ok((worker, confinement));
            }
            Ok(Err(_)) => format!(
                "it died ({})",
                worker.process.end().await.unwrap_or_default()
            ),
            Err(_) => format!("it took more than {}s", MAX_START.as_secs()),
        };
        Err(io::Error::other(what + &worker.process.last_words()))
    }

    /// Sends its code and directories, and returns the terms that go with them.
    fn hand_over(&self, channel: &worker::Channel) -> io::Result<Terms> {
        let Self { code, files, .. } = self;
        match channel.handing.passes(code.file) {
            false => channel.send(&Provision::CodeBytes(worker::code_bytes(code.file)?)),
            true => channel.send_with(&Provision::Code, code.file.as_fd())?,
        }
        let mut terms = Terms {
            memory_bytes: self.memory_bytes,
            file_bytes: self.control.limit(Limit::Disk),
            is_preview1: code.surface.is_preview1,
            ..Terms::default()
        };
        if channel.handing != Handing::All {
            (files.dirs()).for_each(|(area, _)| channel.send(&Provision::FarDir(area)));
            return Ok(terms);
        }
        for file in self.more_code {
            channel.send_with(&Provision::MoreCode, file.as_fd())?;
        }
        for (area, dir) in files.dirs() {
            channel.send_with(&Provision::Dir(area), dir.as_fd())?;
        }
        // A script's private directories are only staged, so there is no real one to allow.
        let granted = files.rules.grants().iter().map(|(root, _)| root.clone());
        terms.granted = granted.filter(|root| !is_scratch(root)).collect();
        terms.asks_for_files = files.rules.guards_reading();
        Ok(terms)
    }
}

impl Worker {
    /// A worker that dies or misbehaves fails its session, and has no edits.
    pub(crate) async fn run(
        self,
        setup: Setup,
        control: Arc<Control>,
        outside: Arc<dyn Outside>,
        shares_budget: bool,
        tracker: &TaskTracker,
    ) -> Finished {
        let Self {
            mut process,
            channel,
            inbox,
        } = self;
        let attending = AssertUnwindSafe(attend(
            channel,
            inbox,
            setup,
            &control,
            outside,
            shares_budget,
        ));
        let served = attending.catch_unwind().await.unwrap_or_else(|_| {
            Err(malformed(
                "it made wasmhost panic; please report this as a bug",
            ))
        });
        let ending = process.end();
        // Staged files must not be read while the worker could still write to them, so this waits
        // for its death. With no edits none is read, and the report need not wait.
        let how = if served
            .as_ref()
            .is_ok_and(|finished| finished.edits.is_empty())
        {
            tracker.spawn(ending);
            String::new()
        } else {
            ending.await.unwrap_or_default()
        };
        served.unwrap_or_else(|cause| {
            let what = if cause.kind() == io::ErrorKind::InvalidData {
                format!("broke the rules, and was killed: {cause}")
            } else {
                format!("died ({how})")
            };
            // If the session had been stopped already, that reason stays the one reported. The loss
            // then has to be told as a warning.
            let warning = control.reason().map(|_| {
                "the guest's worker did not stop in time, so its file changes and its last calls \
                 are lost"
                    .to_owned()
            });
            control.stop(Stop::Failed(format!("the guest's worker {what}")));
            Finished {
                warning,
                ..Finished::default()
            }
        })
    }

    /// Waits for the worker to say which protections it has. It has run nothing of the guest's yet,
    /// so it can be believed.
    async fn hear_ready(&mut self) -> io::Result<Confinement> {
        loop {
            match self.inbox.next()? {
                Some((FromWorker::Ready(confinement), _)) => return Ok(confinement),
                Some(_) => return Err(malformed("it is not ready")),
                None => {
                    _ = std::future::poll_fn(|cx| self.channel.poll_fill(cx, &mut self.inbox))
                        .await?
                }
            }
        }
    }
}

/// As if a worker had said `bytes`, and then died.
#[cfg(any(test, fuzzing))]
pub(crate) async fn replay(
    bytes: &[u8],
    setup: Setup,
    control: Arc<Control>,
    outside: Arc<dyn Outside>,
) -> io::Result<Finished> {
    let (ours, theirs) = std::os::unix::net::UnixStream::pair()?;
    wasmhost_protocol::wire::frame::send_some(&theirs, bytes, None)?;
    theirs.shutdown(std::net::Shutdown::Write)?;
    attend(
        worker::Channel::new(ours, Handing::OnlyCode)?,
        Inbox::from_a_worker(1 << 20),
        setup,
        &control,
        outside,
        false,
    )
    .await
}
