//! Running a session in the caller's own task, and finishing it elsewhere if the caller walks away.

use super::{run::Run, task::Task};
use crate::{report::Report, session::services::Services};
use futures::future::BoxFuture;
use std::{future::poll_fn, sync::Arc};
use tokio::runtime::Handle;
use tracing::Instrument;
use wasmhost_policy::{Error, ErrorKind, Result};
use wasmhost_protocol::control::{Control, Stop};

/// Runs `task` to its report. If the future is dropped, the session is cancelled and finishes on
/// the runtime, so its tokens are still revoked and its log is still sealed.
pub(crate) async fn run(services: &Arc<Services>, task: Task) -> Result<Report> {
    if task.program.takes_steps() {
        return Err(
            Error::new(ErrorKind::Input, "an interpreter has nothing to run")
                .with_help("pass it to `Host::open`, or load source with `Host::load_source`"),
        );
    }
    let session = Run::start(services, task, None).await?;
    let (control, span) = (session.control(), session.span());
    let running = Box::pin(
        services
            .tracker
            .track_future(Box::pin(session.run()).instrument(span)),
    );
    let mut guard = FinishOnDrop {
        running: Some(running),
        control,
        runtime: Handle::current(),
    };
    let report = poll_fn(|cx| {
        // Taken out while it is polled, so that one that has panicked is not polled again.
        let mut running = guard
            .running
            .take()
            .expect("a finished future is not polled");
        let polled = running.as_mut().poll(cx);
        guard.running = polled.is_pending().then_some(running);
        polled
    });
    Ok(report.await)
}

/// Cancels a session that is still running, and has the runtime drive it to its end.
struct FinishOnDrop {
    running: Option<BoxFuture<'static, Report>>,
    control: Arc<Control>,
    runtime: Handle,
}

impl Drop for FinishOnDrop {
    fn drop(&mut self) {
        if let Some(running) = self.running.take() {
            self.control.stop(Stop::Cancelled);
            self.runtime.spawn(running);
        }
    }
}
