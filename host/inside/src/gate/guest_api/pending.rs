//! Work that goes on outside while the guest holds a handle to it.

use futures::future::BoxFuture;
use wasmtime_wasi::{async_trait, p2::Pollable};

/// Dropping it while it is running cancels the work.
pub(in crate::gate) enum Pending<T> {
    Running(BoxFuture<'static, T>),
    Done(T),
}

impl<T> Pending<T> {
    /// Waits for the work, and keeps its outcome for later calls. A wait that is abandoned, as one
    /// in `poll` can be, loses nothing.
    pub(in crate::gate) async fn outcome(&mut self) -> &T {
        if let Self::Running(work) = self {
            *self = Self::Done(work.await);
        }
        let Self::Done(outcome) = self else {
            unreachable!("it has just ended")
        };
        outcome
    }
}

#[async_trait]
impl<T: Send + 'static> Pollable for Pending<T> {
    async fn ready(&mut self) {
        self.outcome().await;
    }
}
