//! `limits.fuel`, which a store counts for itself, as a budget that a session shares with its sub-tasks.

use crate::{
    control::{Control, Stopped},
    policy::Limit,
};
use std::{
    future::poll_fn,
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
};
use wasmtime::{AsContextMut, Result};

/// About half a millisecond of computing, after which the deadline is checked and other tasks run.
pub(super) const FUEL_PER_SLICE: u64 = 4_000_000;

pub(super) struct FuelMeter {
    control: Arc<Control>,
    /// What had been burnt, and what the store was given, when the two were last settled.
    burnt: AtomicU64,
    given: AtomicU64,
    slices_since: AtomicU64,
    is_in_host_call: AtomicBool,
}

impl FuelMeter {
    pub(super) fn new(control: Arc<Control>) -> Self {
        Self {
            control,
            burnt: 0.into(),
            given: 0.into(),
            slices_since: 0.into(),
            is_in_host_call: false.into(),
        }
    }

    /// Charges exactly what the store has burnt, and gives it all that is left of the budget.
    pub(super) fn settle(&self, mut store: impl AsContextMut) -> Result<()> {
        let mut store = store.as_context_mut();
        let burnt = self.burnt.load(Relaxed) + self.given.load(Relaxed).saturating_sub(store.get_fuel()?);
        let charged = self.charge(burnt);
        let remaining = self.control.remaining(Limit::Fuel);
        self.burnt.store(burnt, Relaxed);
        self.given.store(remaining, Relaxed);
        self.slices_since.store(0, Relaxed);
        store.set_fuel(remaining)?;
        Ok(charged?)
    }

    pub(super) fn set_in_host_call(&self, is_in: bool) {
        self.is_in_host_call.store(is_in, Relaxed);
    }

    /// Runs `guest`, which holds the store. Outside a host call it pauses only when a slice is burnt.
    pub(super) async fn watch<T>(&self, guest: impl Future<Output = T>) -> T {
        let mut guest = pin!(guest);
        poll_fn(|cx| {
            let polled = guest.as_mut().poll(cx);
            if polled.is_pending() && !self.is_in_host_call.load(Relaxed) {
                let slices = self.slices_since.fetch_add(1, Relaxed) + 1;
                _ = self.charge(self.burnt.load(Relaxed) + slices * FUEL_PER_SLICE);
            }
            polled
        })
        .await
    }

    fn charge(&self, burnt: u64) -> Result<(), Stopped> {
        self.control.spend(Limit::Fuel, burnt, |_| "the guest ran out of fuel".to_owned())
    }
}
