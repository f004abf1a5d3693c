//! The steps of a session, between its caller and its guest. The clock stands still from one to the next.

use crate::{
    audit::Trail,
    control::{Control, Stopped},
    pause::Paused,
    policy::{Limit, Payloads},
    seam::StepResult,
    text::shorten,
};
use parking_lot::Mutex;
use serde_json::json;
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

#[derive(Default)]
pub(super) struct Steps {
    state: Mutex<State>,
    idle_since: watch::Sender<Option<Instant>>,
}

#[derive(Default)]
struct State {
    started: u64,
    /// Given, and not yet taken by the guest.
    source: Option<String>,
    caller: Option<oneshot::Sender<StepResult>>,
    is_closed: bool,
    idle: Option<(Paused, Waker)>,
}

impl Steps {
    pub(super) fn give(
        &self,
        source: String,
        trail: &Trail,
        payloads: Payloads,
    ) -> oneshot::Receiver<StepResult> {
        let (caller, result) = oneshot::channel();
        let mut state = self.state.lock();
        state.started += 1;
        let record = json!({ "id": state.started, "source": trail.payload(&source, payloads, "a step") });
        // If this fails, the session is stopped before the step runs.
        _ = trail.record("step", &record);
        (state.source, state.caller) = (Some(source), Some(caller));
        self.wake(&mut state);
        result
    }

    pub(super) fn close(&self) {
        let mut state = self.state.lock();
        state.is_closed = true;
        self.wake(&mut state);
    }

    pub(super) async fn next(&self, control: &Control) -> Option<String> {
        poll_fn(|cx| {
            let mut state = self.state.lock();
            if state.source.is_some() || state.is_closed {
                return Poll::Ready(state.source.take());
            }
            // A guest that asks for more without having answered is not idle, and its time runs out.
            if state.caller.is_none() {
                state.idle = Some((control.pause(), cx.waker().clone()));
                self.idle_since
                    .send_if_modified(|since| since.is_none() && since.replace(Instant::now()).is_none());
            }
            Poll::Pending
        })
        .await
    }

    pub(super) fn finish(
        &self,
        result: StepResult,
        trail: &Trail,
        payloads: Payloads,
    ) -> Result<(), Stopped> {
        let state = &mut *self.state.lock();
        let Some(caller) = state.caller.take_if(|_| state.source.is_none()) else { return Ok(()) };
        let value =
            (!result.shown.is_empty()).then(|| trail.payload(&result.shown, payloads, "a step's value"));
        let error = (!result.error.is_empty()).then(|| shorten(&result.error, 4096));
        trail.record("step_end", &json!({ "id": state.started, "value": value, "error": error }))?;
        _ = caller.send(result);
        Ok(())
    }

    /// Stops the session once it has been idle for too long.
    pub(super) async fn expire(&self, control: &Control) -> Infallible {
        let (mut idle_since, patience) =
            (self.idle_since.subscribe(), Duration::from_nanos(control.limit(Limit::Idle)));
        loop {
            let deadline = *idle_since.borrow_and_update();
            let left = deadline.map_or(Duration::MAX, |since| patience.saturating_sub(since.elapsed()));
            if tokio::time::timeout(left, idle_since.changed()).await.is_err() {
                control.exceed(Limit::Idle, "the session waited too long for its next step");
                return std::future::pending().await;
            }
        }
    }

    fn wake(&self, state: &mut State) {
        self.idle_since.send_replace(None);
        if let Some((paused, guest)) = state.idle.take() {
            drop(paused);
            guest.wake();
        }
    }
}
