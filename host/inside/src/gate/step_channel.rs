//! Carrying steps to one interpreter, and their results back.

use tokio::sync::watch;
use wasmhost_protocol::seam::{NextStep, StepResult};

#[derive(Default)]
pub(super) struct StepChannel(watch::Sender<StepProgress>);

/// Gives them as JSON. Some can change while their interpreter waits.
pub(super) type SavedHandles = Box<dyn FnMut() -> String + Send + Sync>;

#[derive(Default)]
struct StepProgress {
    /// A step that the interpreter has yet to take.
    source: Option<String>,
    dialect: String,
    /// It has taken a step, and has not answered.
    is_working: bool,
    exit_code: Option<u8>,
    result: Option<StepResult>,
    is_waiting: bool,
    is_closed: bool,
    /// In a recorded session, its count of calls and its handles when it last asked for a step.
    rest: Option<(u64, SavedHandles)>,
}

/// The interpreter's side.
impl StepChannel {
    /// `None` once the session is closed.
    pub(super) async fn next(&self) -> Option<String> {
        self.0.send_modify(|progress| progress.is_waiting = true);
        self.wait_until(|progress| progress.source.is_some() || progress.is_closed)
            .await;
        let mut source = None;
        self.0.send_modify(|progress| {
            source = progress.source.take();
            (progress.is_waiting, progress.is_working, progress.exit_code) =
                (false, source.is_some(), None);
        });
        source
    }

    pub(super) fn note_rest(&self, calls: u64, handles: SavedHandles) {
        self.0
            .send_modify(|progress| progress.rest = Some((calls, handles)));
    }

    pub(super) fn dialect(&self) -> String {
        self.0.borrow().dialect.clone()
    }

    pub(super) fn set_status(&self, status: u8) {
        self.0
            .send_modify(|progress| progress.exit_code = Some(status));
    }

    /// A guest cannot answer twice, or answer a step that it has not taken.
    pub(super) fn finish(&self, result: StepResult) {
        self.0.send_modify(|progress| {
            if std::mem::take(&mut progress.is_working) {
                progress.result = Some(StepResult {
                    exit_code: progress.exit_code,
                    ..result
                });
            }
        });
    }
}

/// The session's side.
impl StepChannel {
    pub(super) fn give(&self, step: NextStep) {
        self.0.send_modify(|progress| {
            (progress.source, progress.dialect) = (Some(step.source), step.dialect)
        });
    }

    /// Waits until the interpreter has answered all that it was given, and asks for more.
    pub(super) async fn idle(&self) {
        self.wait_until(|progress| {
            progress.is_waiting && !progress.is_working && progress.source.is_none()
        })
        .await;
    }

    pub(super) fn rest(&self) -> (u64, String) {
        let mut rest = None;
        self.0.send_modify(|progress| {
            rest = (progress.rest.as_mut()).map(|(calls, handles)| (*calls, handles()))
        });
        rest.unwrap_or_default()
    }

    pub(super) fn take_result(&self) -> Option<StepResult> {
        let mut result = None;
        self.0
            .send_modify(|progress| result = progress.result.take());
        result
    }

    pub(super) fn close(&self) {
        self.0.send_modify(|progress| progress.is_closed = true);
    }

    pub(super) fn is_closed(&self) -> bool {
        self.0.borrow().is_closed
    }

    async fn wait_until(&self, holds: fn(&StepProgress) -> bool) {
        // It cannot fail, since `self` is the sender.
        _ = self.0.subscribe().wait_for(holds).await;
    }
}
