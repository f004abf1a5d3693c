//! The steps of a session, on their way between its caller and its guest.
//!
//! The session's clock stands still from the end of one step to the start of the next.

use crate::program::Language;
use parking_lot::Mutex;
use std::{
    convert::Infallible,
    future::poll_fn,
    task::{Poll, Waker},
    time::Duration,
};
use tokio::{
    sync::{oneshot, watch},
    time::Instant,
};
use wasmhost_outside::audit::Recorder;
use wasmhost_policy::{Limit, Payloads, text::shorten};
use wasmhost_protocol::{
    control::{Control, Paused, Stopped},
    record::Record,
    seam::{FileAnswer, FileFailure, FileRequest, NextStep, StepResult, Work},
};

type FileResult = Result<FileAnswer, FileFailure>;

/// The caller uses `give` and `close`, and the guest `next` and `finish`. One step runs at a time.
#[derive(Default)]
pub(super) struct Steps {
    state: Mutex<Progress>,
    /// When the guest began to wait for a step, or `None` while it has work.
    idle_since: watch::Sender<Option<Instant>>,
    /// Whether the caller wants the present step interrupted.
    is_unwanted: watch::Sender<bool>,
}

#[derive(Default)]
struct Progress {
    /// How many steps have been given, which is also the id of the latest.
    started: u64,
    has_finished_one: bool,
    /// The step that has been given, until the guest takes it.
    step: Option<Work>,
    /// Where the answer to a request about the files goes.
    file_caller: Option<oneshot::Sender<FileResult>>,
    /// Where the result of the present step goes, until the guest has answered.
    caller: Option<oneshot::Sender<StepResult>>,
    is_closed: bool,
    /// While the guest waits: the pause of its clock, and the way to wake it.
    idle: Option<(Paused, Waker)>,
}

impl Steps {
    /// Logs a step and hands it to the guest. If the session ends first, no result comes.
    pub(super) fn give(
        &self,
        step: NextStep,
        language: Language,
        recorder: &Recorder,
        payloads: Payloads,
    ) -> oneshot::Receiver<StepResult> {
        let (caller, result) = oneshot::channel();
        let mut state = self.state.lock();
        state.started += 1;
        let record = Record::Step {
            id: state.started,
            language: Some(language.to_string()),
            source: recorder.payload(&step.source, payloads, "a step"),
        };
        // If this fails, the session is stopped before the step runs.
        _ = recorder.record(record);
        (state.step, state.caller) = (Some(Work::Step(step)), Some(caller));
        self.is_unwanted.send_replace(false);
        self.wake(&mut state);
        result
    }

    pub(super) fn ask_files(&self, request: FileRequest) -> oneshot::Receiver<FileResult> {
        let ((caller, answer), mut state) = (oneshot::channel(), self.state.lock());
        (state.step, state.file_caller) = (Some(Work::Files(request)), Some(caller));
        self.wake(&mut state);
        answer
    }

    pub(super) fn finish_files(&self, answer: FileResult) {
        let state = &mut *self.state.lock();
        if let Some(caller) = state.file_caller.take_if(|_| state.step.is_none()) {
            _ = caller.send(answer);
        }
    }

    /// It does nothing between steps, since the next one starts afresh.
    pub(super) fn interrupt(&self) {
        self.is_unwanted.send_replace(true);
    }

    pub(super) async fn interrupted(&self) {
        _ = self
            .is_unwanted
            .subscribe()
            .wait_for(|is_unwanted| *is_unwanted)
            .await;
    }

    pub(super) fn given(&self) -> u64 {
        self.state.lock().started
    }

    /// Waits until the guest has nothing to do, which in a recorded session is after a checkpoint.
    pub(super) async fn idle(&self) {
        _ = self.idle_since.subscribe().wait_for(Option::is_some).await;
    }

    pub(super) fn has_finished_one(&self) -> bool {
        self.state.lock().has_finished_one
    }

    /// Tells the guest that no more steps will come.
    pub(super) fn close(&self) {
        let mut state = self.state.lock();
        state.is_closed = true;
        self.wake(&mut state);
    }

    /// Waits for the next step. `None` once the session is closed.
    pub(super) async fn next(&self, control: &Control) -> Option<Work> {
        poll_fn(|cx| {
            let mut state = self.state.lock();
            if state.step.is_some() || state.is_closed {
                return Poll::Ready(state.step.take());
            }
            // A guest that asks for another step without having answered is not idle. Its clock
            // keeps running, so its time runs out.
            if state.caller.is_none() && state.file_caller.is_none() {
                state.idle = Some((control.pause(), cx.waker().clone()));
                // Only the first poll sets it, or each later one would put off the idle limit.
                self.idle_since.send_if_modified(|since| {
                    since.is_none() && since.replace(Instant::now()).is_none()
                });
            }
            Poll::Pending
        })
        .await
    }

    /// Logs the result of the present step, and passes it to the caller.
    pub(super) fn finish(
        &self,
        result: StepResult,
        recorder: &Recorder,
        payloads: Payloads,
    ) -> Result<(), Stopped> {
        let state = &mut *self.state.lock();
        // A guest cannot answer twice, or answer a step that it has not taken.
        let Some(caller) = state.caller.take_if(|_| state.step.is_none()) else {
            return Ok(());
        };
        let value = (!result.shown.is_empty())
            .then(|| recorder.payload(&result.shown, payloads, "a step's value"));
        let error = (!result.error.is_empty()).then(|| shorten(&result.error, 4096).into_owned());
        recorder.record(Record::StepEnd {
            id: state.started,
            value,
            error,
            exit_code: result.exit_code,
            interrupted: result.is_interrupted,
        })?;
        state.has_finished_one = true;
        _ = caller.send(result);
        Ok(())
    }

    /// Stops the session once it has been idle for too long.
    pub(super) async fn expire(&self, control: &Control) -> Infallible {
        let (mut idle_since, patience) = (
            self.idle_since.subscribe(),
            Duration::from_nanos(control.limit(Limit::Idle)),
        );
        loop {
            let went_idle = *idle_since.borrow_and_update();
            let left = went_idle.map_or(Duration::MAX, |since| {
                patience.saturating_sub(since.elapsed())
            });
            if tokio::time::timeout(left, idle_since.changed())
                .await
                .is_err()
            {
                control.exceed(Limit::Idle, "the session waited too long for its next step");
                return std::future::pending().await;
            }
        }
    }

    fn wake(&self, state: &mut Progress) {
        self.idle_since.send_replace(None);
        if let Some((paused, guest)) = state.idle.take() {
            drop(paused);
            guest.wake();
        }
    }
}
