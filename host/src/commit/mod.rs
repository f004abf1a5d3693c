//! From a guest's edits to the real directories: all of them, or none.
//!
//! [`judge`] checks the edits against the policy, [`plan`] adds digests and [`patch`] the diff. The plan
//! is then held in the state directory. [`apply`] takes the [`lock`]s, looks for conflicts ([`check`]),
//! [`build`]s each new entry beside its target, and [`swap`]s them in under a [`journal`].

mod apply;
mod binary_patch;
mod build;
mod changes;
mod check;
mod conclude;
#[cfg(test)]
mod crash_tests;
mod diff;
mod disk;
mod journal;
mod judge;
mod links;
mod lock;
mod patch;
mod permissions;
mod plan;
mod recover;
mod staging;
mod swap;

pub use changes::Changes;
pub use recover::Recovery;

pub(crate) use conclude::{Concluded, Conclusion};
pub(crate) use judge::judge;
pub(crate) use patch::NOT_SHOWN;
pub(crate) use plan::list_changes;
pub(crate) use recover::{recover_all, recover_overlapping};
pub(crate) use staging::{Staging, sweep};
