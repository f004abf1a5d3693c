//! `limits.memory`: the memories and tables of all of a session's stores, added up.

use rustix::io::Errno;
use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering::Relaxed},
};
use wasmhost_policy::{Limit, units::rounded_size};
use wasmhost_protocol::control::{Control, Stop};
use wasmtime::{ResourceLimiter, Result};

/// The most that a table in the pool holds. A guest outside the pool gets no more, so that a
/// program behaves the same in both.
pub(crate) const MAX_TABLE_ELEMENTS: usize = 1 << 20;

/// What a session's processes take together.
#[derive(Default)]
pub(super) struct MemoryTotals {
    /// Their memories and tables, and the most that those have come to.
    guests: AtomicU64,
    peak: AtomicU64,
    /// `guests`, and what the host holds for them.
    pub(super) all: AtomicU64,
}

/// Counts one store's memories and tables until it is dropped.
pub(super) struct MemoryMeter {
    control: Arc<Control>,
    bytes: u64,
    totals: Arc<MemoryTotals>,
}

impl MemoryTotals {
    pub(super) fn peak(&self) -> u64 {
        self.peak.load(Relaxed)
    }

    pub(super) fn give_back(&self, bytes: u64, control: &Control) {
        let all = self.all.fetch_sub(bytes, Relaxed) - bytes;
        // This cannot fail, so there is nothing to describe.
        _ = control.spend(Limit::Memory, all, |_| String::new());
    }
}

impl MemoryMeter {
    pub(super) fn new(control: Arc<Control>, totals: Arc<MemoryTotals>) -> Self {
        Self {
            control,
            bytes: 0,
            totals,
        }
    }

    fn grow(
        &mut self,
        current: usize,
        desired: usize,
        maximum: Option<usize>,
        unit_bytes: usize,
    ) -> Result<bool> {
        let growth = desired.saturating_sub(current).saturating_mul(unit_bytes) as u64;
        let total = self.totals.all.load(Relaxed).saturating_add(growth);
        // Past the limit the session is stopped. Refusing the growth instead would let the guest's
        // allocator abort, which reads as a trap.
        let describe = |total| format!("the guest asked for {}", rounded_size(total));
        self.control.spend(Limit::Memory, total, describe)?;
        // Growth past the maximum fails in the ordinary way, so its charge is taken back.
        if maximum.is_some_and(|maximum| desired > maximum) {
            self.control
                .spend(Limit::Memory, self.totals.all.load(Relaxed), describe)?;
            return Ok(false);
        }
        self.bytes += growth;
        self.totals.all.fetch_add(growth, Relaxed);
        let guests = self.totals.guests.fetch_add(growth, Relaxed) + growth;
        self.totals.peak.fetch_max(guests, Relaxed);
        Ok(true)
    }
}

impl Drop for MemoryMeter {
    fn drop(&mut self) {
        self.totals.guests.fetch_sub(self.bytes, Relaxed);
        self.totals.give_back(self.bytes, &self.control);
    }
}

/// The reason to stop, if `error` says that the system had no memory or address space to give a
/// guest that was within its limits.
pub(super) fn refusal_by_the_system(error: &wasmtime::Error) -> Option<Stop> {
    let errno = error
        .downcast_ref()
        .copied()
        .or_else(|| Errno::from_io_error(error.downcast_ref()?));
    (errno == Some(Errno::NOMEM) || error.is::<wasmtime::OutOfMemory>()).then(|| {
        Stop::Failed(
            "the system refused the guest memory; see `ulimit -d`, and `ulimit -v`, of which each \
             of a guest's memories takes 4GiB"
                .to_owned(),
        )
    })
}

impl ResourceLimiter for MemoryMeter {
    fn memory_growing(
        &mut self,
        current: usize,
        desired: usize,
        maximum: Option<usize>,
    ) -> Result<bool> {
        self.grow(current, desired, maximum, 1)
    }

    fn table_growing(
        &mut self,
        current: usize,
        desired: usize,
        maximum: Option<usize>,
    ) -> Result<bool> {
        self.grow(
            current,
            desired,
            Some(maximum.unwrap_or(usize::MAX).min(MAX_TABLE_ELEMENTS)),
            size_of::<usize>(),
        )
    }

    /// Stops the session if the system refused. Otherwise the guest's allocator would abort, and
    /// the guest would take the blame.
    fn memory_grow_failed(&mut self, error: wasmtime::Error) -> Result<()> {
        refusal_by_the_system(&error).map_or(Ok(()), |stop| Err(self.control.stop(stop).into()))
    }

    /// Each memory reserves 4 GiB of address space, however small it is.
    fn memories(&self) -> usize {
        32
    }

    fn tables(&self) -> usize {
        256
    }

    fn instances(&self) -> usize {
        512
    }
}
