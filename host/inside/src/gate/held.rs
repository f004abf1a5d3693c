//! Bytes that the host holds for a guest, where the limiter of guest memory does not see them.

use super::{Gate, memory::MemoryTotals};
use std::sync::{Arc, atomic::Ordering::Relaxed};
use wasmhost_policy::{Limit, units::rounded_size};
use wasmhost_protocol::control::{Control, Stopped};

/// Counts against `limits.memory` until it is dropped.
pub(super) struct Held {
    bytes: u64,
    totals: Arc<MemoryTotals>,
    control: Arc<Control>,
}

impl Gate {
    /// Counts `bytes` together with the guest's own memory, and stops the session if the sum is
    /// past the limit.
    pub(super) fn hold(&self, bytes: usize) -> Result<Held, Stopped> {
        let mut held = Held {
            bytes: 0,
            totals: self.group.memory.clone(),
            control: self.control.clone(),
        };
        held.add(bytes).map(|()| held)
    }
}

impl Held {
    pub(super) fn bytes(&self) -> u64 {
        self.bytes
    }

    /// The bytes are counted even if this fails, so that dropping takes off the right amount.
    pub(super) fn add(&mut self, bytes: usize) -> Result<(), Stopped> {
        self.bytes += bytes as u64;
        let total = self.totals.all.fetch_add(bytes as u64, Relaxed) + bytes as u64;
        self.control.spend(Limit::Memory, total, |total| {
            format!(
                "the guest, with its open calls and requests, takes {}",
                rounded_size(total)
            )
        })
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        self.totals.give_back(self.bytes, &self.control);
    }
}
