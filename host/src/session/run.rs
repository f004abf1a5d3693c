//! A session from the start of its log to the moment its guest is gone.

use super::{broker::Broker, family::Link, finish::Ended, stdout::Sink};
use crate::{
    Confinement, Denial, Report,
    audit::Trail,
    commit::Staging,
    control::{Control, Stop},
    error::describe_io,
    gate::Guest,
    host::State,
    program::Place,
    seam::{Finished, Setup},
    tokens::Standing,
};
use futures::future::BoxFuture;
use std::{
    convert::Infallible,
    future::{pending, poll_fn},
    io,
    pin::pin,
    sync::Arc,
    task::Poll,
    time::Duration,
};
use tokio::{
    runtime::{Handle, RuntimeFlavor},
    sync::SemaphorePermit,
};
use tokio_util::task::TaskTracker;

/// The longest that a record waits in the buffer while its guest is slow or asleep.
const FLUSH_EVERY: Duration = Duration::from_millis(100);
/// How long a stopped session waits for its last output to be read.
const OUTPUT_GRACE: Duration = Duration::from_millis(200);
/// A smaller memory is wiped sooner than it is handed to another thread.
const SLOW_TO_WIPE_BYTES: u64 = 16 << 20;

pub(super) struct Run {
    pub(super) context: Context,
    pub(super) setup: Setup,
    pub(super) standing: Standing,
    pub(super) sinks: [Sink; 2],
    pub(super) cancel: Option<BoxFuture<'static, ()>>,
}

/// What the session still needs once its guest is gone.
pub(super) struct Context {
    pub(super) state: Arc<State>,
    pub(super) staging: Option<Staging>,
    pub(super) _shelf: Option<Staging>,
    pub(super) isolation: Confinement,
    /// For a sub-task, where its changes go.
    pub(super) link: Option<Link>,
    pub(super) broker: Arc<Broker>,
}

impl Run {
    pub(super) fn control(&self) -> Arc<Control> {
        self.context.broker.control.clone()
    }

    pub(super) fn span(&self) -> tracing::Span {
        let super::family::Family { id, trigger, program, .. } = &*self.context.broker.family;
        tracing::info_span!("session", id, program = program.name(), trigger, outcome = tracing::field::Empty)
    }

    pub(super) async fn run(self) -> Report {
        let Self { mut context, setup, standing, sinks, cancel } = self;
        let control = context.broker.control.clone();
        let broker = context.broker.clone();
        let expiring = async {
            match &broker.steps {
                Some(steps) => steps.expire(&control).await,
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
                let ended = run_admitted(&broker, setup, standing, sinks, &mut context.isolation)
                    .await
                    .map_or_else(Ended::Refused, Ended::Ran);
                broker.close().await;
                ended
            };
            let retrying = async {
                tokio::select! { biased; () = broker.family.retry_revocations() => {}, () = control.cancelled() => {} }
            };
            let (ended, ()) = tokio::join!(running, retrying);
            context.finish(ended).await
        };
        tokio::select! {
            biased;
            never = watching => match never {},
            never = expiring => match never {},
            report = working => report,
        }
    }
}

/// Notes in `confinement` what stood around the guest.
async fn run_admitted(
    broker: &Arc<Broker>,
    setup: Setup,
    standing: Standing,
    sinks: [Sink; 2],
    confinement: &mut Confinement,
) -> Result<Finished, Denial> {
    let Broker { family, control, .. } = &**broker;
    let code = family.admit_program()?;
    let failed = |what: &str, cause: io::Error| {
        control.stop(Stop::Failed(format!("cannot start {what}: {}", describe_io(&cause))));
        Finished::default()
    };
    let mut worker = None;
    *confinement = family.host.isolation().without_a_worker();
    if let (Place::ForWorkers(file), Some(workers)) = (&code.place, family.host.workers()) {
        let preparing = workers.prepare(&family.program, file, &code.surface, &setup.files, control);
        match control.unless_stopped(preparing).await {
            Ok(Ok(prepared)) => (worker, *confinement) = (Some(prepared.0), prepared.1),
            Ok(Err(cause)) => return Ok(failed("a worker", cause)),
            Err(_stopped) => return Ok(Finished::default()),
        }
    }
    family.admit_confinement(confinement)?;
    if !family.admit(standing).await? {
        return Ok(Finished::default());
    }
    let running = async {
        let finished = match (worker, &code.place) {
            (Some(worker), _) => {
                worker
                    .run(
                        setup,
                        control.clone(),
                        broker.clone(),
                        family.shares_budget(),
                        family.host.tracker(),
                    )
                    .await
            }
            (None, Place::Here(loaded)) => {
                let (linked, place) = loaded.for_a_session();
                match Guest::new(linked, setup, control.clone(), broker.clone()) {
                    Ok(mut guest) => {
                        let finished = guest.run(linked).await;
                        free(guest, finished.memory_bytes, place, family.host.tracker());
                        finished
                    }
                    Err(cause) => failed("the guest", cause),
                }
            }
            (None, Place::ForWorkers(_)) => failed("the guest", io::ErrorKind::Unsupported.into()),
        };
        family.subtasks.end().await;
        finished
    };
    Ok(supervise(broker, running, sinks).await)
}

/// The report need not wait for this, where a thread is sure to get to it and the pool bounds how much can wait.
fn free(guest: Guest, memory_bytes: u64, place: Option<SemaphorePermit<'static>>, tracker: &TaskTracker) {
    let remains = (guest.into_remains(), place);
    if memory_bytes >= SLOW_TO_WIPE_BYTES
        && remains.1.is_some()
        && Handle::current().runtime_flavor() == RuntimeFlavor::MultiThread
    {
        tracker.spawn(async move { drop(remains) });
    }
}

/// Keeps the log flushed and the output moving while `guest` runs, then lets the output drain.
async fn supervise(broker: &Broker, guest: impl Future<Output = Finished>, sinks: [Sink; 2]) -> Finished {
    let Broker { control, output, trail, .. } = broker;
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
        never = keep_flushed(trail) => match never {},
        () = &mut pump => unreachable!("the pump runs until its queue is ended"),
    };
    output.end();
    if futures::future::poll_immediate(&mut pump).await.is_none()
        && control.unless_stopped(&mut pump).await.is_err()
    {
        _ = tokio::time::timeout(OUTPUT_GRACE, pump).await;
    }
    finished
}

async fn keep_flushed(trail: &Trail) -> Infallible {
    loop {
        // Needs no waker of its own: the guest adds the records, and this is polled whenever the guest is.
        poll_fn(|_| if trail.has_buffered() { Poll::Ready(()) } else { Poll::Pending }).await;
        _ = trail.flush();
        tokio::time::sleep(FLUSH_EVERY).await;
    }
}
