//! One run of one program: its start, its limits, its ending and its report.

mod admit;
mod broker;
mod detach;
mod family;
mod finish;
mod hand_over;
mod mounts;
mod open;
#[cfg(all(any(test, fuzzing), target_os = "linux"))]
pub(crate) mod replay;
mod run;
mod start;
mod stdin;
mod stdout;
mod steps;
mod subtask;
mod task;
mod terminal;

pub use open::{Session, Step};
pub use task::Task;

pub(crate) use detach::run;
pub(crate) use mounts::{Kept, open as open_mounts};
#[cfg(feature = "cli")]
pub(crate) use {start::parse_labels, stdout::write_fd, terminal::TerminalFilter};
