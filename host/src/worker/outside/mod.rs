//! The host's side of a session's worker. The worker may be native code of the guest's by now, so each message is
//! bounded and judged, and it is killed at its deadline whatever it does.

mod asks;
mod channel;
mod demands;
mod files;
mod record;
mod serve;

use super::{
    Workers,
    frame::{Inbox, malformed},
    launch::{Launched, Process},
    message::{FromWorker, Provision, Start, Terms, ToWorker},
};
use crate::{
    Confinement, Limit, Program,
    control::{Control, Stop},
    policy::{Payloads, SCRATCH_ROOT},
    seam::{Call, FileSetup, Finished, MAX_PROGRAM_BYTES, Outside, Setup, Surface},
};
use futures::FutureExt;
use std::{fs::File, io, os::fd::AsFd, panic::AssertUnwindSafe, pin::pin, sync::Arc, time::Duration};
use tokio_util::task::TaskTracker;

/// A worker holds copies of what its guest passes, and the guest's names, listings and bodies, each up to `limits.memory`.
const MEMORY_FACTOR: u64 = 4;
const BASE_MEMORY_BYTES: u64 = 1 << 30;
/// How long a stopped worker has to say so, or to hand over a long list of edits.
const GRACE: Duration = Duration::from_millis(250);
const GRACE_WITH_EDITS: Duration = Duration::from_secs(5);

/// Confined, and waiting for its guest.
pub(crate) struct Worker {
    process: Process,
    channel: Arc<channel::Channel>,
    inbox: Inbox,
}

impl Workers {
    pub(crate) async fn prepare(
        &self,
        program: &Program,
        code: &File,
        surface: &Surface,
        files: &FileSetup,
        control: &Control,
    ) -> io::Result<(Worker, Confinement)> {
        // A spare may have been killed while it waited.
        if let Some(spare) = self.take_spare(program)
            && let Ok(prepared) = Worker::prepare(spare, code, surface, files, control).await
        {
            return Ok(prepared);
        }
        Worker::prepare(self.spare.launcher.launch("session")?, code, surface, files, control).await
    }
}

impl Worker {
    async fn prepare(
        (socket, starting): Launched,
        code: &File,
        surface: &Surface,
        files: &FileSetup,
        control: &Control,
    ) -> io::Result<(Self, Confinement)> {
        let memory = control.limit(Limit::Memory);
        let memory_bytes = memory.saturating_mul(MEMORY_FACTOR).saturating_add(BASE_MEMORY_BYTES);

        let channel = channel::Channel::new(socket)?;
        channel.send_with(&Provision::Code, code.as_fd())?;
        let dirs = files.roots.iter().map(|(path, dir)| (Provision::Root(path.clone()), dir));
        let dirs = dirs
            .chain(files.staging.iter().map(|dir| (Provision::Staging, dir)))
            .chain(files.shelf.iter().map(|dir| (Provision::Shelf, dir)));
        for (provision, dir) in dirs {
            channel.send_with(&provision, dir.as_fd())?;
        }
        let process = starting.await.map_err(io::Error::other)??;
        let granted =
            files.rules.grants().iter().map(|(root, _)| root.clone()).filter(|root| root != SCRATCH_ROOT);
        let mut terms = Terms {
            granted: granted.collect(),
            asks_for_files: files.rules.guards_reading(),
            memory_bytes,
            file_bytes: control.limit(Limit::Disk),
            why_no_cgroup: String::new(),
            is_preview1: surface.is_preview1,
        };
        match process.door(memory_bytes) {
            Ok(door) => channel.send_with(&Provision::Cgroup, door.as_fd())?,
            Err(why) => terms.why_no_cgroup = why,
        }
        channel.send(&Provision::Confine(terms));

        let mut worker = Worker {
            process,
            channel,
            inbox: Inbox::from_a_worker(memory.saturating_add(2 * MAX_PROGRAM_BYTES)),
        };
        match worker.hear_ready().await {
            Ok(confinement) => Ok((worker, confinement)),
            Err(_) => {
                Err(io::Error::other(format!("it died ({})", worker.process.end().await.unwrap_or_default())))
            }
        }
    }

    /// A worker that dies or misbehaves fails its session, and has no edits.
    pub(crate) async fn run(
        self,
        setup: Setup,
        control: Arc<Control>,
        outside: Arc<dyn Outside>,
        shares_budget: bool,
        tracker: &TaskTracker,
    ) -> Finished {
        let Self { mut process, channel, inbox } = self;
        let attending = AssertUnwindSafe(attend(channel, inbox, setup, &control, outside, shares_budget));
        let served = attending
            .catch_unwind()
            .await
            .unwrap_or_else(|_| Err(malformed("it made wasmhost panic; please report this as a bug")));
        let ending = process.end();
        // Nothing of its staging is read while it could still write there, but with no edits nothing is.
        let how = if served.as_ref().is_ok_and(|finished| finished.edits.is_empty()) {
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
            // The first reason to stop is the one that is reported.
            let warning = control.reason().map(|_| {
                "the guest's worker did not stop in time, so its file changes and its last calls are lost"
                    .to_owned()
            });
            control.stop(Stop::Failed(format!("the guest's worker {what}")));
            Finished { warning, ..Finished::default() }
        })
    }

    /// It has run nothing of the guest's yet, so this much is true.
    async fn hear_ready(&mut self) -> io::Result<Confinement> {
        loop {
            match self.inbox.next()? {
                Some((FromWorker::Ready(confinement), _)) => return Ok(confinement),
                Some(_) => return Err(malformed("it is not ready")),
                None => _ = std::future::poll_fn(|cx| self.channel.poll_fill(cx, &mut self.inbox)).await?,
            }
        }
    }
}

/// Serves one guest until it has finished, or has had its time to.
async fn attend(
    channel: Arc<channel::Channel>,
    inbox: Inbox,
    setup: Setup,
    control: &Arc<Control>,
    outside: Arc<dyn Outside>,
    shares_budget: bool,
) -> io::Result<Finished> {
    let grace = if setup.files.rules.can_change_real_files() { GRACE_WITH_EDITS } else { GRACE };
    let server = serve::Server::new(channel.clone(), control.clone(), outside.clone(), setup.files.clone());
    channel.send(&ToWorker::Start(Box::new(start(setup, control, &*outside, shares_budget))));

    let served = {
        let mut serving = pin!(server.serve(inbox));
        tokio::select! {
            biased;
            served = &mut serving => served,
            () = control.stopped() => {
                control.reason().into_iter().for_each(|stop| channel.send(&ToWorker::Stop(stop.clone())));
                tokio::time::timeout(grace, serving).await.unwrap_or_else(|elapsed| Err(elapsed.into()))
            }
        }
    };
    channel.close();

    served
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
    super::frame::send_some(&theirs, bytes, None)?;
    theirs.shutdown(std::net::Shutdown::Write)?;
    attend(channel::Channel::new(ours)?, Inbox::from_a_worker(1 << 20), setup, &control, outside, false).await
}

fn start(setup: Setup, control: &Control, outside: &dyn Outside, shares_budget: bool) -> Start {
    let Setup { call, script, args, env, terminals, payloads, files } = setup;
    let mut limits = [0; Limit::COUNT];
    Limit::all().for_each(|limit| limits[limit as usize] = control.limit(limit));
    Start {
        limits,
        shares_budget,
        elapsed_ns: control.elapsed_ns(),
        charged_ns: control.charged_ns(),
        room: serve::room(control),
        call: call.map(|call| {
            if let Call::Named { name, input } = call { Some((name, input.to_string())) } else { None }
        }),
        script,
        args,
        env,
        terminals,
        logs_in_full: payloads == Payloads::Full,
        rules: files.rules.to_portable(),
        sends_absolute_paths: files.sends_absolute_paths,
        hidden: files.hidden,
        lent: files.lent,
        labels: outside.labels().to_vec(),
    }
}
