//! A session's clock, limits and stop switch, shared by everything that works for it.

use crate::{
    budget::Budget,
    policy::{Limit, Limits},
};
use futures::task::AtomicWaker;
use std::{
    fmt,
    future::poll_fn,
    pin::pin,
    sync::{Arc, OnceLock},
    task::Poll,
    time::{Duration, Instant},
};

pub(crate) struct Control {
    limits: Limits,
    budget: Budget,
    parent: Option<Arc<Control>>,
    started: Instant,
    stop: OnceLock<Stop>,
    driver: AtomicWaker,
}

/// Why a session ended before its guest did. The first reason given is the one reported.
#[derive(Debug, Clone)]
pub(crate) enum Stop {
    Limit(Limit, String),
    Cancelled,
    /// wasmhost could not keep a promise, such as writing the log.
    Failed(String),
}

/// The session is over, and its [`Control`] holds the reason.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Stopped;

impl Control {
    pub(crate) fn new(limits: Limits) -> Self {
        Self::under(limits, None)
    }

    /// For a session that spends the budgets of `parent` too.
    pub(crate) fn under(limits: Limits, parent: Option<Arc<Self>>) -> Self {
        let budget = Budget::new(limits, parent.as_ref().map(|parent| &parent.budget));
        Self {
            limits,
            budget,
            parent,
            started: Instant::now(),
            stop: OnceLock::new(),
            driver: AtomicWaker::new(),
        }
    }

    /// What this session and its sub-tasks have used.
    pub(crate) fn spent(&self, limit: Limit) -> u64 {
        self.budget.spent(limit)
    }

    /// What is left for this session, of its own limit and those above it.
    pub(crate) fn remaining(&self, limit: Limit) -> u64 {
        if limit != Limit::Timeout {
            return self.budget.remaining(limit);
        }
        let own = self.limit(limit).saturating_sub(self.elapsed_ns());
        self.parent.as_ref().map_or(own, |parent| own.min(parent.remaining(limit)))
    }

    pub(crate) fn limit(&self, limit: Limit) -> u64 {
        self.limits.get(limit)
    }

    pub(crate) fn elapsed_ns(&self) -> u64 {
        self.started.elapsed().as_nanos() as u64
    }

    /// When the session's time runs out, if ever.
    fn deadline(&self) -> Option<Instant> {
        let timeout = Some(self.limit(Limit::Timeout)).filter(|nanos| *nanos != u64::MAX)?;
        self.started.checked_add(Duration::from_nanos(timeout))
    }

    /// The nanoseconds since the start, unless the session is stopped or out of time.
    pub(crate) fn check(&self) -> Result<u64, Stopped> {
        let now = self.elapsed_ns();
        if self.stop.get().is_some() {
            Err(Stopped)
        } else if now >= self.limit(Limit::Timeout) {
            Err(self.out_of_time())
        } else {
            Ok(now)
        }
    }

    /// Notes that this session has used `own` of a shared budget, and ends it if that is overdrawn.
    /// `describe` says what the guest did, given the total.
    pub(crate) fn spend(
        &self,
        limit: Limit,
        own: u64,
        describe: impl FnOnce(u64) -> String,
    ) -> Result<(), Stopped> {
        self.budget.set(limit, own).map_err(|over| {
            let whose = if over.is_ancestors { ", shared with the task that started it," } else { "" };
            self.stop(Stop::Limit(
                limit,
                format!("{}; limits.{limit}{whose} is {}", describe(over.total), over.limits.show(limit)),
            ))
        })
    }

    /// Gives the parent back the room that this session no longer takes.
    pub(crate) fn release(&self, limit: Limit) {
        _ = self.budget.set(limit, 0);
    }

    /// Ends the session if `total`, of something that it does not share, is past `limit`.
    pub(crate) fn admit(
        &self,
        limit: Limit,
        total: u64,
        describe: impl FnOnce() -> String,
    ) -> Result<(), Stopped> {
        if total > self.limit(limit) { Err(self.exceed(limit, &describe())) } else { Ok(()) }
    }

    pub(crate) fn exceed(&self, limit: Limit, what: &str) -> Stopped {
        self.stop(Stop::Limit(limit, format!("{what}; limits.{limit} is {}", self.limits.show(limit))))
    }

    pub(crate) fn stop(&self, stop: Stop) -> Stopped {
        if self.stop.set(stop).is_ok() {
            self.driver.wake();
        }
        Stopped
    }

    pub(crate) fn reason(&self) -> Option<&Stop> {
        self.stop.get()
    }

    /// Runs `work` until it ends, the session is stopped or its time is up. Only one may wait at a time.
    pub(crate) async fn unless_stopped<T>(&self, work: impl Future<Output = T>) -> Result<T, Stopped> {
        let mut work = pin!(work);
        // Polled only after the work has had to wait, so a short session never sets a timer.
        let mut timer = pin!(async {
            match self.deadline() {
                Some(deadline) => tokio::time::sleep_until(deadline.into()).await,
                None => std::future::pending().await,
            }
        });
        poll_fn(|cx| {
            self.driver.register(cx.waker());
            self.check()?;
            if let Poll::Ready(value) = work.as_mut().poll(cx) {
                return Poll::Ready(Ok(value));
            }
            timer.as_mut().poll(cx).map(|()| Err(self.out_of_time()))
        })
        .await
    }

    fn out_of_time(&self) -> Stopped {
        self.exceed(Limit::Timeout, "the session ran out of time")
    }
}

impl fmt::Display for Stopped {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the session was stopped")
    }
}

impl std::error::Error for Stopped {}
