//! What this session may do.

use crate::{Denial, Value, sys};
use std::{
    collections::BTreeMap,
    sync::atomic::{AtomicU64, Ordering},
};

/// The policy in this guest's own terms. Take things out of it to get a [sub-task's](crate::tasks).
pub fn policy() -> Value {
    sys::policy()
}

/// What is left of each budget that has a limit, such as `fuel`, `http_requests` and `subtasks`.
/// Sizes are in bytes, and `timeout` is in milliseconds.
pub fn budget() -> BTreeMap<String, u64> {
    sys::budget().into_iter().collect()
}

/// The latest thing that the policy refused.
pub fn last_denial() -> Option<Denial> {
    sys::last_denial().map(|(denial, _)| denial)
}

/// The latest denial, unless it has explained an error already.
pub(crate) fn new_denial() -> Option<Denial> {
    static EXPLAINED: AtomicU64 = AtomicU64::new(0);
    let (denial, serial) = sys::last_denial()?;
    (EXPLAINED.swap(serial, Ordering::Relaxed) != serial).then_some(denial)
}
