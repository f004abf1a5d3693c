//! The guest's ends of the standard streams.

use crate::seam::{Output, Outside};
use bytes::Bytes;
use parking_lot::Mutex;
use std::{
    future::poll_fn,
    sync::Arc,
    task::{Context, Poll, Waker, ready},
};
use wasmtime_wasi::{
    async_trait,
    p2::{InputStream, OutputStream, Pollable, StreamError, StreamResult},
};

const CHUNK_BYTES: usize = 64 << 10;

/// Every handle to stdin shares what has arrived and is not yet read.
#[derive(Clone)]
pub(super) struct Stdin {
    outside: Arc<dyn Outside>,
    /// `None` at the end.
    unread: Arc<Mutex<Option<Bytes>>>,
}

pub(super) struct Stdout {
    outside: Arc<dyn Outside>,
    stream: Output,
    /// What the last `check-write` still allows.
    permit: usize,
}

impl Stdin {
    pub(super) fn new(outside: Arc<dyn Outside>) -> Self {
        Self { outside, unread: Arc::new(Mutex::new(Some(Bytes::new()))) }
    }

    fn poll_fill(&self, cx: &mut Context<'_>) -> Poll<()> {
        let mut unread = self.unread.lock();
        if unread.as_ref().is_some_and(Bytes::is_empty) {
            *unread = ready!(self.outside.poll_input(cx));
        }
        Poll::Ready(())
    }
}

#[async_trait]
impl Pollable for Stdin {
    async fn ready(&mut self) {
        poll_fn(|cx| self.poll_fill(cx)).await;
    }
}

impl InputStream for Stdin {
    fn read(&mut self, size: usize) -> StreamResult<Bytes> {
        _ = self.poll_fill(&mut Context::from_waker(Waker::noop()));
        let mut unread = self.unread.lock();
        let unread = unread.as_mut().ok_or(StreamError::Closed)?;
        Ok(unread.split_to(size.min(CHUNK_BYTES).min(unread.len())))
    }
}

impl Stdout {
    pub(super) fn new(outside: Arc<dyn Outside>, stream: Output) -> Self {
        Self { outside, stream, permit: 0 }
    }
}

#[async_trait]
impl Pollable for Stdout {
    async fn ready(&mut self) {
        poll_fn(|cx| self.outside.poll_output(self.stream, cx)).await;
    }
}

impl OutputStream for Stdout {
    fn check_write(&mut self) -> StreamResult<usize> {
        self.permit = match self.outside.poll_output(self.stream, &mut Context::from_waker(Waker::noop())) {
            Poll::Ready(true) => CHUNK_BYTES,
            Poll::Ready(false) => return Err(StreamError::Closed),
            Poll::Pending => 0,
        };
        Ok(self.permit)
    }

    fn write(&mut self, bytes: Bytes) -> StreamResult<()> {
        let left = self.permit.checked_sub(bytes.len());
        self.permit =
            left.ok_or_else(|| StreamError::trap("the guest wrote more than check-write permitted"))?;
        self.outside.write_output(self.stream, &bytes).map_err(|stopped| StreamError::Trap(stopped.into()))
    }

    /// What is written is already on its way, in order.
    fn flush(&mut self) -> StreamResult<()> {
        Ok(())
    }
}
