//! `limits.memory`: all of a store's memories and tables, added up.

use crate::{
    control::Control,
    policy::{Limit, units::rounded_size},
};
use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering::Relaxed},
};
use wasmtime::{ResourceLimiter, Result};

/// What a place in the pool holds. A guest outside the pool gets no more, so that it cannot tell.
pub(crate) const MAX_TABLE_ELEMENTS: usize = 1 << 20;

pub(super) struct MemoryMeter {
    control: Arc<Control>,
    bytes: u64,
    /// With what the host holds for the guest.
    total: Arc<AtomicU64>,
}

impl MemoryMeter {
    pub(super) fn new(control: Arc<Control>) -> Self {
        Self { control, bytes: 0, total: Arc::default() }
    }

    /// Nothing ever shrinks, so this is the peak too.
    pub(super) fn bytes(&self) -> u64 {
        self.bytes
    }

    pub(super) fn total(&self) -> Arc<AtomicU64> {
        self.total.clone()
    }

    fn grow(
        &mut self,
        current: usize,
        desired: usize,
        maximum: Option<usize>,
        unit_bytes: usize,
    ) -> Result<bool> {
        let growth = desired.saturating_sub(current).saturating_mul(unit_bytes) as u64;
        let total = self.total.load(Relaxed).saturating_add(growth);
        // Refusing the growth instead would let the guest's allocator abort, which reads as a trap.
        let describe = |total| format!("the guest asked for {}", rounded_size(total));
        self.control.spend(Limit::Memory, total, describe)?;
        if maximum.is_some_and(|maximum| desired > maximum) {
            self.control.spend(Limit::Memory, self.total.load(Relaxed), describe)?;
            return Ok(false);
        }
        self.bytes += growth;
        self.total.fetch_add(growth, Relaxed);
        Ok(true)
    }
}

impl ResourceLimiter for MemoryMeter {
    fn memory_growing(&mut self, current: usize, desired: usize, maximum: Option<usize>) -> Result<bool> {
        self.grow(current, desired, maximum, 1)
    }

    fn table_growing(&mut self, current: usize, desired: usize, maximum: Option<usize>) -> Result<bool> {
        self.grow(
            current,
            desired,
            Some(maximum.unwrap_or(usize::MAX).min(MAX_TABLE_ELEMENTS)),
            size_of::<usize>(),
        )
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
