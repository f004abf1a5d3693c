//! From a guest's edits to the real directories: all of them, or none.
//!
//! `judge` checks the edits against the policy, `plan` adds digests, `hazards` looks at the
//! tree that would result, and `patch` writes the diff. The plan is then `held` in the state
//! directory. `apply` takes the `lock`s, looks for conflicts (`check`), `build`s each new
//! entry beside its target, and `swap`s them in under a `journal`.
//!
//! `conclude` drives all this when a session ends, and `changes` does for changes that were held.
//! `recover` settles a commit whose process has died, and `preview` shows the edits of a session
//! that still runs. `history` judges what is written to git's directories. `part` chooses some of the
//! held changes, and `branch` commits them with git's formats instead.

mod apply;
mod binary_patch;
mod branch;
mod build;
mod changes;
mod check;
mod conclude;
#[cfg(test)]
mod crash_tests;
mod diff;
mod disk;
mod follow_up;
mod git_dirs;
mod hazards;
mod held;
mod history;
mod history_facts;
mod item;
mod journal;
mod judge;
mod links;
mod lock;
mod move_aside;
mod outlook;
mod part;
mod patch;
mod permissions;
mod plan;
pub mod preview;
mod recover;
mod staging;
mod swap;

pub use changes::Changes;
pub use conclude::{Concluded, Conclusion, is_due};
#[cfg(feature = "fuzzing")]
pub(crate) use history::fuzzing;
pub use judge::judge;
pub use patch::{BINARY_MARK, NOT_SHOWN};
pub use plan::list_changes;
pub use recover::{Recovery, recover_all, recover_overlapping};
pub use staging::{Staging, sweep};
