//! A session from the start of its log to the moment its guest is gone.
//!
//! `start` prepares a `Run` with its `packages`, and `Run::run` admits the guest and supervises it. While the guest
//! runs, all its calls that leave the sandbox arrive in `outside`, which passes those for sub-tasks
//! on to `subtask`. Then `finish` settles the changes and makes the report.

mod finish;
mod outside;
mod packages;
mod recording;
mod start;
mod subtask;

use super::{live, live::ParentLink, stdout::Sink};
use crate::{program::Place, report::Report};
pub(crate) use finish::Ended;
use futures::future::BoxFuture;
pub(crate) use outside::SessionOutside;
pub(crate) use packages::{building_fetcher, tell_of_packages};
pub(crate) use start::parse_labels;
use std::{
    convert::Infallible,
    future::{pending, poll_fn},
    io,
    pin::pin,
    sync::Arc,
    task::Poll,
    time::Duration,
};
use tokio::runtime::{Handle, RuntimeFlavor};
use tokio_util::task::TaskTracker;
use wasmhost_inside::{EndedStore, Guest};
use wasmhost_outside::{
    audit::{Recorder, StateDir},
    commit::Staging,
    tokens::ExistingSecrets,
    waiting::Wait,
};
use wasmhost_policy::{Denial, Limit, describe_io};
use wasmhost_protocol::{
    confinement::Confinement,
    control::{Control, Stop},
    seam::{Finished, Setup},
};

/// The longest that a record waits in the buffer while its guest is slow or asleep.
const FLUSH_EVERY: Duration = Duration::from_millis(100);
/// How long a stopped session waits for its last output to be read.
const OUTPUT_GRACE: Duration = Duration::from_millis(200);
/// Wiping a smaller memory takes less time than handing it to another thread.
const SLOW_TO_WIPE_BYTES: u64 = 16 << 20;

/// A session that has a log, and whose guest has not started. `run` always gives a report.
pub(super) struct Run {
    pub(super) aftermath: Aftermath,
    pub(super) setup: Setup,
    /// The tokens that were read from variables and files, until the session is admitted.
    pub(super) existing: ExistingSecrets,
    /// For stdout and stderr, in that order.
    pub(super) sinks: [Sink; 2],
    pub(super) cancel: Option<BoxFuture<'static, ()>>,
    pub(super) is_one_step: bool,
}

/// What the session still needs once its guest is gone.
pub(super) struct Aftermath {
    pub(super) state: Arc<StateDir>,
    /// `None` if the guest can write nothing, or if its directory is made on first use.
    pub(super) staging: Option<Staging>,
    /// The files that a parent has lent. It is kept only because dropping it deletes them.
    pub(super) _lent_dir: Option<Staging>,
    pub(super) isolation: Confinement,
    pub(super) recording_sha256: Option<String>,
    /// For a sub-task, where its changes go.
    pub(super) link: Option<ParentLink>,
    pub(super) outside: Arc<SessionOutside>,
}

impl Run {
    pub(super) fn control(&self) -> Arc<Control> {
        self.aftermath.outside.control.clone()
    }

    pub(super) fn span(&self) -> tracing::Span {
        let live::LiveSession {
            id,
            trigger,
            program,
            ..
        } = &*self.aftermath.outside.live;
        tracing::info_span!(
            "session",
            id,
            program = program.name(),
            trigger,
            outcome = tracing::field::Empty
        )
    }

    pub(super) async fn run(self) -> Report {
        let Self {
            mut aftermath,
            setup,
            existing,
            sinks,
            cancel,
            is_one_step,
        } = self;
        let control = aftermath.outside.control.clone();
        let outside = aftermath.outside.clone();
        // These two can stop the session, but never complete. So `working` always runs to its end,
        // and the tokens are revoked and the log is sealed whatever the reason to stop.
        let expiring = async {
            match &outside.steps {
                Some(steps) => steps.expire(&control).await,
                None if is_one_step => {
                    control.sleep_until(control.limit(Limit::Step)).await;
                    control.exceed(Limit::Step, "the call took too long");
                    pending().await
                }
                None => pending().await,
            }
        };
        let watching = async {
            if let Some(cancel) = cancel {
                cancel.await;
                control.stop(Stop::Cancelled);
            }
            pending::<Infallible>().await
        };
        let working = async {
            let running = async {
                let ended =
                    run_admitted(&outside, setup, existing, sinks, &mut aftermath.isolation)
                        .await
                        .map_or_else(Ended::Refused, Ended::Ran);
                outside.close().await;
                ended
            };
            // Alongside the guest, so that a slow revocation does not delay its start.
            let retrying = async {
                tokio::select! { biased; () = outside.live.retry_revocations() => {}, () = control.cancelled() => {} }
            };
            let (ended, ()) = tokio::join!(running, retrying);
            aftermath.finish(ended).await
        };
        tokio::select! {
            // A cancellation that is already due is seen before any more work is done.
            biased;
            never = watching => match never {},
            never = expiring => match never {},
            report = working => report,
        }
    }
}

/// Runs the guest, unless it is refused. Notes in `confinement` what stood around it.
async fn run_admitted(
    outside: &Arc<SessionOutside>,
    setup: Setup,
    existing: ExistingSecrets,
    sinks: [Sink; 2],
    confinement: &mut Confinement,
) -> Result<Finished, Denial> {
    let SessionOutside { live, control, .. } = &**outside;
    let code = live.admit_program()?;
    let failed = |what: &str, cause: io::Error| {
        control.stop(Stop::Failed(format!(
            "cannot start {what}: {}",
            describe_io(&cause)
        )));
        Finished::default()
    };
    let mut worker = None;
    *confinement = live.services.isolation.without_a_worker();
    if let Some((workers, code)) = live
        .services
        .workers
        .as_ref()
        .zip(live.program.for_workers())
    {
        // Without it, a process fails to start and says so. The session may need none.
        let interpreters = live
            .program
            .needs_commands()
            .then(|| live.services.compiler.open_interpreters().ok())
            .flatten();
        let more_code = Vec::from_iter(interpreters.iter().chain(outside.commands.code_files()));
        let preparing = workers.prepare(code, &more_code, &setup.files, control);
        let wall = live.services.isolation.wall;
        let _wait = wall.map(|wall| Wait::on(format!("starting the {wall} wall")));
        // A wall's start is not the guest's time. But a sub-task's pause would stop its parent too.
        let prepared = if wall.is_some() && live.parent.is_none() {
            let _paused = control.pause();
            control.cancellation().run_until_cancelled(preparing).await
        } else {
            control.unless_stopped(preparing).await.ok()
        };
        match (prepared, wall) {
            (Some(Ok(prepared)), _) => (worker, *confinement) = (Some(prepared.0), prepared.1),
            // A parent's guest reads a refusal, and the cause can name paths of the host.
            (Some(Err(cause)), Some(wall)) if live.parent.is_none() => {
                let why = format!(
                    "its {wall} wall did not start: {}; {}",
                    describe_io(&cause),
                    wall.help()
                );
                return Err(Denial::guarded("run the program", why));
            }
            (Some(Err(cause)), _) => return Ok(failed("a worker", cause)),
            // `control` has the reason, and the report takes it from there.
            (None, _) => return Ok(Finished::default()),
        }
    }
    // Only the worker can say what is in force, so it is started before this is judged. Tokens come
    // last, so that none is issued for a session that is refused.
    live.admit_confinement(confinement)?;
    if !live.admit(existing).await? || outside.begin_recording().await.is_err() {
        return Ok(Finished::default());
    }
    let running = async {
        let finished = match (worker, &code.place) {
            (Some(worker), _) => {
                worker
                    .run(
                        setup,
                        control.clone(),
                        outside.clone(),
                        live.shares_budget(),
                        &live.services.tracker,
                    )
                    .await
            }
            (None, Place::Here(loaded)) => {
                match Guest::new(
                    loaded.for_a_process(),
                    outside.commands.clone(),
                    setup,
                    control.clone(),
                    outside.clone(),
                ) {
                    Ok(guest) => {
                        let (finished, store) = guest.run().await;
                        free(store, finished.memory_bytes, &live.services.tracker);
                        finished
                    }
                    Err(cause) => failed("the guest", cause),
                }
            }
            (None, Place::ForWorkers(_)) => failed("the guest", io::ErrorKind::Unsupported.into()),
        };
        // No sub-task outlives its parent, whose log has yet to record how each one ended.
        live.subtasks.end().await;
        finished
    };
    Ok(supervise(outside, running, sinks).await)
}

/// Wipes the memory of the session's own program. A large one is wiped in the background, so that
/// the report need not wait. That needs a runtime with another thread to do it, and a place in the
/// pool, which bounds how many can be waiting.
fn free(store: Option<EndedStore>, memory_bytes: u64, tracker: &TaskTracker) {
    if memory_bytes >= SLOW_TO_WIPE_BYTES
        && store.as_ref().is_some_and(EndedStore::is_in_the_pool)
        && Handle::current().runtime_flavor() == RuntimeFlavor::MultiThread
    {
        tracker.spawn(async move { drop(store) });
    }
}

/// Keeps the log flushed and the output moving while `guest` runs, then lets the output drain.
async fn supervise(
    outside: &SessionOutside,
    guest: impl Future<Output = Finished>,
    sinks: [Sink; 2],
) -> Finished {
    let SessionOutside {
        control,
        output,
        recorder,
        ..
    } = outside;
    let mut pump = pin!(output.pump(sinks, |stream, cause| {
        control.stop(Stop::Failed(format!(
            "cannot write the guest's {}: {}",
            format!("{stream:?}").to_lowercase(),
            describe_io(&cause)
        )));
    }));
    let finished = tokio::select! {
        biased;
        finished = guest => finished,
        never = keep_flushed(recorder) => match never {},
        () = &mut pump => unreachable!("the pump runs until its queue is ended"),
    };
    output.end();
    // A session that is stopped still gets a moment to deliver its last output, but a reader that
    // has stalled cannot keep it from ending.
    if futures::future::poll_immediate(&mut pump).await.is_none()
        && control.unless_stopped(&mut pump).await.is_err()
    {
        _ = tokio::time::timeout(OUTPUT_GRACE, pump).await;
    }
    finished
}

/// Flushes the log at most every `FLUSH_EVERY`, and sets no timer while there is nothing new.
async fn keep_flushed(recorder: &Recorder) -> Infallible {
    loop {
        // This needs no waker of its own.
        // The guest adds the records, and this is polled whenever the guest is.
        poll_fn(|_| {
            if recorder.has_buffered() {
                Poll::Ready(())
            } else {
                Poll::Pending
            }
        })
        .await;
        // If this fails, the recorder has stopped the session.
        _ = recorder.flush();
        tokio::time::sleep(FLUSH_EVERY).await;
    }
}
