//! A pipe between processes: a bounded buffer, and a count of each kind of end.

use super::held::Held;
use bytes::{Bytes, BytesMut};
use parking_lot::Mutex;
use std::sync::Arc;
use tokio::sync::Notify;
use wasmhost_protocol::control::Stopped;
use wasmtime_wasi::{async_trait, p2::Pollable};

/// With this much unread, a writer has to wait. It is also the most that one read gives.
pub(super) const PIPE_BYTES: usize = 64 << 10;

/// A clone is one more reader. Writing fails once none is left.
pub(super) struct Reader(Arc<Pipe>);

/// A clone is one more writer. Reading ends once none is left.
pub(super) struct Writer(Arc<Pipe>);

struct Pipe {
    state: Mutex<PipeState>,
    changed: Notify,
}

struct PipeState {
    unread: BytesMut,
    readers: usize,
    writers: usize,
    /// The most that `unread` has held, since its buffer does not shrink.
    held: Held,
}

pub(super) fn pipe(held: Held) -> (Reader, Writer) {
    let state = PipeState {
        unread: BytesMut::new(),
        readers: 1,
        writers: 1,
        held,
    };
    let pipe = Arc::new(Pipe {
        state: Mutex::new(state),
        changed: Notify::new(),
    });
    (Reader(pipe.clone()), Writer(pipe))
}

impl Pipe {
    fn change<T>(&self, change: impl FnOnce(&mut PipeState) -> T) -> T {
        let result = change(&mut self.state.lock());
        self.changed.notify_waiters();
        result
    }

    async fn wait_until(&self, holds: fn(&PipeState) -> bool) {
        loop {
            let changed = self.changed.notified();
            if holds(&self.state.lock()) {
                return;
            }
            changed.await;
        }
    }
}

impl Reader {
    /// The same number for both ends.
    pub(super) fn pipe(&self) -> usize {
        Arc::as_ptr(&self.0).addr()
    }

    /// Gives what is unread. It is no reader, and does not keep the pipe.
    pub(super) fn watch(&self) -> impl Fn() -> Vec<u8> + use<> {
        let pipe = Arc::downgrade(&self.0);
        move || (pipe.upgrade()).map_or_else(Vec::new, |pipe| pipe.state.lock().unread.to_vec())
    }

    /// Empty if nothing has come yet, and `None` at the end.
    pub(super) fn read(&self, size: usize) -> Option<Bytes> {
        self.0.change(
            |PipeState {
                 unread, writers, ..
             }| {
                (!unread.is_empty() || *writers > 0).then(|| {
                    unread
                        .split_to(size.min(PIPE_BYTES).min(unread.len()))
                        .freeze()
                })
            },
        )
    }
}

impl Writer {
    pub(super) fn pipe(&self) -> usize {
        Arc::as_ptr(&self.0).addr()
    }

    pub(super) fn is_closed(&self) -> bool {
        self.0.state.lock().readers == 0
    }

    /// Whether a write would not have to wait, which a write that fails need not either.
    pub(super) fn has_room(&self) -> bool {
        self.0.state.lock().has_room()
    }

    /// Takes all of `bytes`, even into a full pipe, so the caller has to look for room first.
    pub(super) fn write(&self, bytes: &[u8]) -> Result<(), Stopped> {
        self.0.change(|PipeState { unread, held, .. }| {
            let more = (unread.len() + bytes.len()).saturating_sub(held.bytes() as usize);
            if more > 0 {
                held.add(more)?;
            }
            unread.extend_from_slice(bytes);
            Ok(())
        })
    }
}

impl PipeState {
    fn has_room(&self) -> bool {
        self.unread.len() < PIPE_BYTES || self.readers == 0
    }
}

#[async_trait]
impl Pollable for Reader {
    async fn ready(&mut self) {
        self.0
            .wait_until(|state| !state.unread.is_empty() || state.writers == 0)
            .await;
    }
}

#[async_trait]
impl Pollable for Writer {
    async fn ready(&mut self) {
        self.0.wait_until(PipeState::has_room).await;
    }
}

impl Clone for Reader {
    fn clone(&self) -> Self {
        self.0.state.lock().readers += 1;
        Self(self.0.clone())
    }
}

impl Clone for Writer {
    fn clone(&self) -> Self {
        self.0.state.lock().writers += 1;
        Self(self.0.clone())
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        self.0.change(|state| state.readers -= 1);
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        self.0.change(|state| state.writers -= 1);
    }
}
