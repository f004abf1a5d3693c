//! Bytes that the host holds for a guest, where the limiter of guest memory does not see them.

use super::Gate;
use crate::{
    control::{Control, Stopped},
    policy::{Limit, units::rounded_size},
};
use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering::Relaxed},
};

/// Counts against `limits.memory` until it is dropped.
pub(super) struct Held {
    bytes: u64,
    total: Arc<AtomicU64>,
    control: Arc<Control>,
}

impl Gate {
    pub(super) fn hold(&self, bytes: usize) -> Result<Held, Stopped> {
        let mut held = Held { bytes: 0, total: self.memory.total(), control: self.control.clone() };
        held.add(bytes).map(|()| held)
    }
}

impl Held {
    pub(super) fn add(&mut self, bytes: usize) -> Result<(), Stopped> {
        self.bytes += bytes as u64;
        let total = self.total.fetch_add(bytes as u64, Relaxed) + bytes as u64;
        self.control.spend(Limit::Memory, total, |total| {
            format!("the guest, with its open calls and requests, takes {}", rounded_size(total))
        })
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        let total = self.total.fetch_sub(self.bytes, Relaxed) - self.bytes;
        _ = self.control.spend(Limit::Memory, total, |_| String::new());
    }
}
