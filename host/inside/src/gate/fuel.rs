//! `limits.fuel`, which a store counts for itself, as a budget that a session shares with its
//! processes and sub-tasks.

use std::{
    future::poll_fn,
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
};
use wasmhost_policy::Limit;
use wasmhost_protocol::control::{Control, Stopped};
use wasmtime::{AsContextMut, Result};

/// About half a millisecond of computing, after which the deadline is checked and other tasks run.
pub(super) const FUEL_PER_SLICE: u64 = 4_000_000;

/// A store's fuel cannot be read while its guest runs. So the meter charges whole slices as they
/// are burnt, and settles the exact amount whenever it has the store.
pub(super) struct FuelMeter {
    control: Arc<Control>,
    /// What had been burnt, and what the store was given, when the two were last settled.
    burnt: AtomicU64,
    given: AtomicU64,
    /// The slices that were burnt since then.
    slices_since: AtomicU64,
    is_in_host_call: AtomicBool,
    /// What all of the session's stores have been charged, and this one's part of it.
    all: Arc<AtomicU64>,
    charged: AtomicU64,
}

impl FuelMeter {
    pub(super) fn new(control: Arc<Control>, all: Arc<AtomicU64>) -> Self {
        Self {
            control,
            burnt: 0.into(),
            given: 0.into(),
            slices_since: 0.into(),
            is_in_host_call: false.into(),
            all,
            charged: 0.into(),
        }
    }

    /// Charges exactly what the store has burnt, and gives it all that is left of the budget. Fails
    /// if the budget is overdrawn.
    pub(super) fn settle(&self, mut store: impl AsContextMut) -> Result<()> {
        let mut store = store.as_context_mut();
        let burnt =
            self.burnt.load(Relaxed) + self.given.load(Relaxed).saturating_sub(store.get_fuel()?);
        let charged = self.charge(burnt);
        let remaining = self.control.remaining(Limit::Fuel);
        self.burnt.store(burnt, Relaxed);
        self.given.store(remaining, Relaxed);
        self.slices_since.store(0, Relaxed);
        store.set_fuel(remaining)?;
        Ok(charged?)
    }

    /// A guest that waits in a host call has burnt no slice, so `watch` must not charge it one.
    pub(super) fn set_in_host_call(&self, is_in: bool) {
        self.is_in_host_call.store(is_in, Relaxed);
    }

    /// Tells apart the pauses between two host calls, the same in each run. `None` in a host call.
    pub(super) fn slice(&self) -> Option<u64> {
        (!self.is_in_host_call.load(Relaxed)).then(|| self.slices_since.load(Relaxed))
    }

    /// Runs `guest`, which holds the store, and charges each slice. Outside a host call the guest
    /// pauses only when it has burnt one, so counting its pauses counts them.
    pub(super) async fn watch<T>(&self, guest: impl Future<Output = T>) -> T {
        let mut guest = pin!(guest);
        poll_fn(|cx| {
            let polled = guest.as_mut().poll(cx);
            if polled.is_pending() && !self.is_in_host_call.load(Relaxed) {
                let slices = self.slices_since.fetch_add(1, Relaxed) + 1;
                // An overdrawn budget stops the session, which is what ends the guest.
                _ = self.charge(self.burnt.load(Relaxed) + slices * FUEL_PER_SLICE);
            }
            polled
        })
        .await
    }

    fn charge(&self, burnt: u64) -> Result<(), Stopped> {
        // The stores take turns on one task, so nothing comes between these.
        let all = self.all.load(Relaxed) - self.charged.swap(burnt, Relaxed) + burnt;
        self.all.store(all, Relaxed);
        self.control
            .spend(Limit::Fuel, all, |_| "the guest ran out of fuel".to_owned())
    }
}
