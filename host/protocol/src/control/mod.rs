//! A session's clock, limits and stop switch, shared by everything that works for it.
//!
//! A session and its sub-tasks each have a `Control`, over one `clock` and one `budget`. A worker
//! has a `Control` of its own, which answers to the outside's through an `Authority`.

mod budget;
mod clock;

use budget::Budget;
pub use budget::Overdrawn;
use clock::Clock;
pub use clock::Paused;
use futures::task::AtomicWaker;
use std::{
    fmt,
    future::poll_fn,
    pin::pin,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    task::{Poll, ready},
    time::{Duration, Instant},
};
use tokio_util::sync::CancellationToken;
use wasmhost_policy::{Limit, Limits};

/// Counts what one session uses, and holds the reason why it stopped. Whatever notices a limit
/// reports it here.
pub struct Control {
    limits: Limits,
    budget: Budget,
    parent: Option<Arc<Control>>,
    started: Instant,
    clock: Arc<Clock>,
    /// What `clock` read at the start.
    charged_from: Instant,
    stop: OnceLock<Stop>,
    /// Wakes the one task that waits in `unless_stopped`.
    driver: AtomicWaker,
    /// Kept apart from `stop`, which holds only the first reason. After a limit, a person can still
    /// be asked about the commit, and a cancellation has to end that too.
    cancel: CancellationToken,
    /// The value of [`Self::charged_ns`] at which time is up. It is the timeout, unless a worker's
    /// authority has said that more is left.
    due: AtomicU64,
    authority: Option<Arc<dyn Authority>>,
}

/// In a worker, the outside's own [`Control`], which has the last word.
pub trait Authority: Send + Sync {
    /// The nanoseconds that are left, unless the session is stopped.
    fn time_left(&self) -> Option<u64>;

    /// Sets the session's own use of `limit`. `None` where no other session spends this budget, so
    /// that the worker can keep its own account.
    fn spend(&self, limit: Limit, own: u64) -> Option<Result<(), Overdrawn>>;

    /// What is left of `limit`. `None` where the worker keeps its own account, as for `spend`.
    fn remaining(&self, limit: Limit) -> Option<u64>;
}

/// Why a session ended before its guest did. The first reason given is the one reported.
#[derive(Debug, Clone, serde::Serialize, serde::Deserialize)]
pub enum Stop {
    /// The limit, and a sentence that says how the guest passed it.
    Limit(Limit, String),
    Cancelled,
    /// wasmhost could not keep a promise, such as writing the log.
    Failed(String),
}

/// The session is over, and its [`Control`] holds the reason.
#[derive(Debug, Clone, Copy, serde::Serialize, serde::Deserialize)]
pub struct Stopped;

impl Control {
    pub fn new(limits: Limits) -> Self {
        Self::under(limits, None)
    }

    /// For a session that spends the budgets of `parent` too, and shares its pauses. Its time
    /// counts from this call.
    pub fn under(limits: Limits, parent: Option<Arc<Self>>) -> Self {
        let budget = Budget::new(limits, parent.as_ref().map(|parent| &parent.budget));
        let (started, clock) = (
            Instant::now(),
            parent
                .as_ref()
                .map_or_else(Arc::default, |parent| parent.clock.clone()),
        );
        Self {
            limits,
            budget,
            parent,
            started,
            charged_from: clock.reading(started),
            clock,
            cancel: CancellationToken::new(),
            due: limits.get(Limit::Timeout).into(),
            authority: None,
            stop: OnceLock::new(),
            driver: AtomicWaker::new(),
        }
    }

    /// For a worker, whose session has been running for `elapsed_ns`, of which `charged_ns` count.
    #[cfg(target_os = "linux")]
    pub fn answering_to(
        authority: Arc<dyn Authority>,
        limits: Limits,
        elapsed_ns: u64,
        charged_ns: u64,
    ) -> Self {
        let own = Self::new(limits);
        let ago = |nanoseconds| {
            own.started
                .checked_sub(Duration::from_nanos(nanoseconds))
                .unwrap_or(own.started)
        };
        Self {
            started: ago(elapsed_ns),
            charged_from: ago(charged_ns),
            authority: Some(authority),
            ..own
        }
    }

    /// As [`Self::spend`], but does not stop the session. It is for the accounts of a worker, which
    /// words the stop itself.
    pub fn account(&self, limit: Limit, own: u64) -> Result<(), Overdrawn> {
        self.authority
            .as_ref()
            .and_then(|authority| authority.spend(limit, own))
            .unwrap_or_else(|| self.budget.set(limit, own))
    }

    /// What this session and its sub-tasks have used.
    pub fn spent(&self, limit: Limit) -> u64 {
        self.budget.spent(limit)
    }

    /// What is left for this session, of its own limit and those above it.
    pub fn remaining(&self, limit: Limit) -> u64 {
        if limit != Limit::Timeout {
            let shared = self
                .authority
                .as_ref()
                .and_then(|authority| authority.remaining(limit));
            return shared.unwrap_or_else(|| self.budget.remaining(limit));
        }
        let own = self.limit(limit).saturating_sub(self.charged_ns());
        self.parent
            .as_ref()
            .map_or(own, |parent| own.min(parent.remaining(limit)))
    }

    /// The value of `limit` as a policy spells it.
    pub fn show_limit(&self, limit: Limit) -> String {
        self.limits.show(limit)
    }

    pub fn limit(&self, limit: Limit) -> u64 {
        self.limits.get(limit)
    }

    /// The time since the session's start, pauses included.
    pub fn elapsed_ns(&self) -> u64 {
        self.started.elapsed().as_nanos() as u64
    }

    /// The time that counts against `limits.timeout`, which is also the guest's monotonic clock.
    pub fn charged_ns(&self) -> u64 {
        self.charged_at(Instant::now())
    }

    /// The same, for the time that [`Self::check`] has just given.
    pub fn charged_ns_at(&self, elapsed_ns: u64) -> u64 {
        self.charged_at(self.started + Duration::from_nanos(elapsed_ns))
    }

    /// Stops the clock of this session's whole family, until the result is dropped.
    pub fn pause(&self) -> Paused {
        self.clock.pause()
    }

    /// Waits until [`Self::charged_ns`] is `due`.
    pub async fn sleep_until(&self, due: u64) {
        // Tokio's timer runs on through a pause, so what is left is worked out again after it.
        while let Some(left) = due.checked_sub(self.charged_ns()).filter(|left| *left > 0) {
            tokio::time::sleep(Duration::from_nanos(left)).await;
            poll_fn(|cx| self.clock.poll_running(cx)).await;
        }
    }

    /// Waits until the session is cancelled, even if it had already stopped for another reason.
    pub async fn cancelled(&self) {
        self.cancel.cancelled().await;
    }

    pub fn cancellation(&self) -> &CancellationToken {
        &self.cancel
    }

    pub fn is_cancelled(&self) -> bool {
        self.cancel.is_cancelled()
    }

    /// The nanoseconds since the start, unless the session is stopped or out of time.
    pub fn check(&self) -> Result<u64, Stopped> {
        let now = Instant::now();
        if self.stop.get().is_some() {
            Err(Stopped)
        } else if self.charged_at(now) >= self.due.load(Relaxed) && !self.is_reprieved() {
            Err(self.out_of_time())
        } else {
            Ok((now - self.started).as_nanos() as u64)
        }
    }

    /// Notes that this session has used `own` of a shared budget in all, and ends it if that is
    /// overdrawn. `describe` says what the guest did, given the total that passed the limit.
    pub fn spend(
        &self,
        limit: Limit,
        own: u64,
        describe: impl FnOnce(u64) -> String,
    ) -> Result<(), Stopped> {
        self.account(limit, own).map_err(|over| {
            let whose = if over.is_ancestors {
                ", shared with the task that started it,"
            } else {
                ""
            };
            self.stop(Stop::Limit(
                limit,
                format!(
                    "{}; limits.{limit}{whose} is {}",
                    describe(over.total),
                    over.limit
                ),
            ))
        })
    }

    /// Gives the parent back the room that this session no longer takes.
    pub fn release(&self, limit: Limit) {
        _ = self.budget.set(limit, 0);
    }

    /// Ends the session if `total`, of something that it does not share, is past `limit`.
    pub fn admit(
        &self,
        limit: Limit,
        total: u64,
        describe: impl FnOnce() -> String,
    ) -> Result<(), Stopped> {
        if total > self.limit(limit) {
            Err(self.exceed(limit, &describe()))
        } else {
            Ok(())
        }
    }

    /// Stops the session for passing `limit`. `what` says what the guest did.
    pub fn exceed(&self, limit: Limit, what: &str) -> Stopped {
        self.stop(Stop::Limit(
            limit,
            format!("{what}; limits.{limit} is {}", self.limits.show(limit)),
        ))
    }

    /// Stops the session. If it has a reason already, that one stands, but a cancellation is still
    /// signalled.
    pub fn stop(&self, stop: Stop) -> Stopped {
        let is_cancelled = matches!(stop, Stop::Cancelled);
        if self.stop.set(stop).is_ok() {
            self.driver.wake();
        }
        if is_cancelled {
            self.cancel.cancel();
        }
        Stopped
    }

    /// Why the session was stopped. Being out of time shows here only once something has checked.
    pub fn reason(&self) -> Option<&Stop> {
        self.stop.get()
    }

    /// Runs `work` until it ends, the session is stopped or its time is up. It is not polled during
    /// a pause. Only one task may wait here at a time, since only the latest is woken.
    pub async fn unless_stopped<T>(&self, work: impl Future<Output = T>) -> Result<T, Stopped> {
        let mut work = pin!(work);
        // Polled only after the work has had to wait, so a short session never sets a timer. A
        // worker's never fires: the outside keeps the time that counts, and tells it when to stop.
        let mut timer = pin!(self.sleep_until(if self.authority.is_some() {
            u64::MAX
        } else {
            self.limit(Limit::Timeout)
        }));
        poll_fn(|cx| {
            // Before the check, so that a stop that comes between the two still wakes this task.
            self.driver.register(cx.waker());
            self.check()?;
            ready!(self.clock.poll_running(cx));
            if let Poll::Ready(value) = work.as_mut().poll(cx) {
                return Poll::Ready(Ok(value));
            }
            timer.as_mut().poll(cx).map(|()| Err(self.out_of_time()))
        })
        .await
    }

    /// Waits until the session is stopped or its time is up, also while it is paused. Only one may
    /// wait at a time.
    #[cfg(target_os = "linux")]
    pub async fn stopped(&self) {
        _ = self.unless_stopped(std::future::pending::<()>()).await;
    }

    /// Follows whether the clock is paused, so that a worker can be told.
    #[cfg(target_os = "linux")]
    pub fn pauses(&self) -> tokio::sync::watch::Receiver<bool> {
        self.clock.watch()
    }

    /// Whether the outside says that time is left after all, in which case `due` is moved. A worker
    /// hears of each pause a little late, so its clock drifts from the one that counts.
    fn is_reprieved(&self) -> bool {
        let left = self
            .authority
            .as_ref()
            .and_then(|authority| authority.time_left());
        left.inspect(|left| {
            self.due
                .store(self.charged_ns().saturating_add(*left), Relaxed)
        })
        .is_some()
    }

    fn charged_at(&self, now: Instant) -> u64 {
        (self.clock.reading(now) - self.charged_from).as_nanos() as u64
    }

    fn out_of_time(&self) -> Stopped {
        // When a parent's time is up, its sub-task is cancelled, whichever of the two notices
        // first.
        if self
            .parent
            .as_ref()
            .is_some_and(|parent| parent.remaining(Limit::Timeout) == 0)
        {
            return self.stop(Stop::Cancelled);
        }
        self.exceed(Limit::Timeout, "the session ran out of time")
    }
}

impl fmt::Display for Stopped {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the session was stopped")
    }
}

impl std::error::Error for Stopped {}
