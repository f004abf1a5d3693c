//! Telling a running interpreter to give up its step.
//!
//! A guest that is computing makes no host call, and cannot be called. So the host sets a flag in
//! its memory, between two of its slices of fuel.

use futures::task::AtomicWaker;
use parking_lot::Mutex;
use std::{future::poll_fn, pin::pin, task::Poll};

#[derive(Default)]
pub(super) struct Interrupt {
    state: Mutex<InterruptState>,
    process: AtomicWaker,
}

#[derive(Default)]
struct InterruptState {
    flag: Option<Flag>,
    /// What the flag has to be made before the guest runs again.
    change: Option<bool>,
    ends_a_wait: bool,
}

#[derive(Clone, Copy)]
struct Flag {
    address: usize,
    bits: u8,
}

impl Interrupt {
    /// `flag` must lie in a memory of the store that `deliver_to` is given.
    pub(super) fn watch(&self, flag: &u8, bits: u8) {
        // Only the address. The right to write there comes from the mapping, which compiled code shares.
        let address = std::ptr::from_ref(flag).addr();
        self.state.lock().flag = Some(Flag { address, bits });
    }

    /// Raises the interrupt, or withdraws one that came too late for its step.
    pub(super) fn set(&self, is_raised: bool) {
        let state = &mut *self.state.lock();
        // A guest that has no flag would not know why its wait had ended.
        (state.change, state.ends_a_wait) = (Some(is_raised), is_raised && state.flag.is_some());
        self.process.wake();
    }

    /// Runs `guest`, which must borrow the store of the flag, and keeps that flag up to date.
    /// `delivered` hears of each change.
    #[allow(unsafe_code)]
    pub(super) async fn deliver_to<T>(
        &self,
        guest: impl Future<Output = T>,
        delivered: impl Fn(bool),
    ) -> T {
        let mut guest = pin!(guest);
        poll_fn(|cx| {
            self.process.register(cx.waker());
            let mut state = self.state.lock();
            let change = state.change.take().zip(state.flag);
            drop(state);
            if let Some((is_raised, Flag { address, bits })) = change {
                delivered(is_raised);
                let byte = std::ptr::with_exposed_provenance_mut::<u8>(address);
                // SAFETY: wasmtime checked that the byte is in one of the store's memories. Those
                // neither shrink nor move (see `engine_config`), and are freed only with the store,
                // which `guest` borrows. The guest is not running, since only the poll below runs
                // it, and no host call keeps a reference into its memory while it waits.
                unsafe {
                    byte.write(if is_raised {
                        byte.read() | bits
                    } else {
                        byte.read() & !bits
                    })
                }
            }
            guest.as_mut().poll(cx)
        })
        .await
    }

    /// `None` if the interrupt ends the wait. It needs no waker, since `deliver_to` has one.
    pub(super) async fn or_end_of<T>(&self, wait: impl Future<Output = T>) -> Option<T> {
        let mut wait = pin!(wait);
        poll_fn(|cx| match wait.as_mut().poll(cx) {
            Poll::Pending if std::mem::take(&mut self.state.lock().ends_a_wait) => {
                Poll::Ready(None)
            }
            polled => polled.map(Some),
        })
        .await
    }
}
