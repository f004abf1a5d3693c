//! The clock of a session and its sub-tasks, which stands still while a person is asked.

use parking_lot::Mutex;
use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    task::{Context, Poll, Waker},
    time::{Duration, Instant},
};
use tokio::sync::watch;

#[derive(Default)]
pub(crate) struct Clock {
    /// Spares the lock to sessions that never pause. Most never do, and they read the time on every
    /// host call.
    has_paused: AtomicBool,
    state: Mutex<Pauses>,
}

#[derive(Default)]
struct Pauses {
    /// How many `Paused` exist. Pauses can overlap, and the clock runs only when there is none.
    pauses: usize,
    paused_since: Option<Instant>,
    /// The length of all the pauses that have ended.
    paused_for: Duration,
    waiting: Vec<Waker>,
    /// Announces whether the clock is paused, so that workers can be told.
    watchers: Option<watch::Sender<bool>>,
}

/// No guest of the family runs, and no time is charged, until this is dropped.
pub struct Paused(Arc<Clock>);

impl Clock {
    pub(crate) fn pause(self: &Arc<Self>) -> Paused {
        let mut state = self.state.lock();
        self.has_paused.store(true, SeqCst);
        state.pauses += 1;
        state.paused_since.get_or_insert_with(Instant::now);
        state
            .watchers
            .iter()
            .for_each(|watchers| _ = watchers.send_replace(true));
        Paused(self.clone())
    }

    /// What the clock reads at `now`, which the caller has just taken.
    pub(crate) fn reading(&self, now: Instant) -> Instant {
        if !self.has_paused.load(SeqCst) {
            return now;
        }
        let state = self.state.lock();
        // The time is taken again under the lock. If a pause has ended since `now`, subtracting all
        // of it from `now` would turn the clock back.
        state.paused_since.unwrap_or_else(Instant::now) - state.paused_for
    }

    #[cfg(target_os = "linux")]
    pub(crate) fn watch(&self) -> watch::Receiver<bool> {
        let state = &mut *self.state.lock();
        state
            .watchers
            .get_or_insert_with(|| watch::Sender::new(state.pauses > 0))
            .subscribe()
    }

    /// Ready unless the clock is paused.
    pub(crate) fn poll_running(&self, cx: &mut Context<'_>) -> Poll<()> {
        if !self.has_paused.load(SeqCst) {
            return Poll::Ready(());
        }
        let mut state = self.state.lock();
        if state.pauses == 0 {
            return Poll::Ready(());
        }
        // A task may poll many times in one pause, and the list must not grow each time.
        if !state
            .waiting
            .iter()
            .any(|known| known.will_wake(cx.waker()))
        {
            state.waiting.push(cx.waker().clone());
        }
        Poll::Pending
    }
}

impl Drop for Paused {
    fn drop(&mut self) {
        let mut state = self.0.state.lock();
        state.pauses -= 1;
        if state.pauses == 0 {
            let length = state.paused_since.take().map(|since| since.elapsed());
            state.paused_for += length.unwrap_or_default();
            state.waiting.drain(..).for_each(Waker::wake);
            state
                .watchers
                .iter()
                .for_each(|watchers| _ = watchers.send_replace(false));
        }
    }
}
