//! A session from the start of its log to the moment its guest is gone.

use super::{broker::Broker, family::Link, finish::Ended, stdout::Sink};
use crate::{
    Report,
    audit::Trail,
    commit::Staging,
    control::{Control, Stop},
    error::describe_io,
    gate::Guest,
    host::State,
    seam::{Finished, Setup},
    tokens::Standing,
};
use futures::future::BoxFuture;
use std::{
    convert::Infallible,
    future::{pending, poll_fn},
    pin::pin,
    sync::Arc,
    task::Poll,
    time::Duration,
};

/// The longest that a record waits in the buffer while its guest is slow or asleep.
const FLUSH_EVERY: Duration = Duration::from_millis(100);
/// How long a stopped session waits for its last output to be read.
const OUTPUT_GRACE: Duration = Duration::from_millis(200);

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
        let Self { context, setup, standing, sinks, cancel } = self;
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
                let ended = match broker.family.admit(standing).await {
                    Ok(Some(linked)) => {
                        Ended::Ran(supervise(&broker, run_guest(&broker, linked, setup), sinks).await)
                    }
                    Ok(None) => Ended::Ran(Finished::default()),
                    Err(denial) => Ended::Refused(denial),
                };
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

async fn run_guest(broker: &Arc<Broker>, linked: &crate::gate::Linked, setup: Setup) -> Finished {
    let finished = match Guest::new(linked, setup, broker.control.clone(), broker.clone()) {
        Ok(guest) => guest.run(linked).await,
        Err(cause) => {
            broker.control.stop(Stop::Failed(format!("cannot start the guest: {}", describe_io(&cause))));
            Finished::default()
        }
    };
    broker.family.subtasks.end().await;
    finished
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
