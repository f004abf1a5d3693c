//! One run of one program: its start, its limits, its ending and its report.

mod broker;
mod detach;
mod finish;
mod mounts;
mod run;
mod stdin;
mod stdout;
mod task;
mod terminal;

pub use task::Task;

pub(crate) use detach::run;
#[cfg(feature = "cli")]
pub(crate) use {stdout::write_fd, terminal::TerminalFilter};
