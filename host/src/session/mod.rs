//! One run of one program: its start, its limits, its ending and its report.
//!
//! A `Task` says what to run. `detach` runs it once, and `open` keeps it open for several `steps`.
//! Both go through `run`, which starts the log, has `admit` decide whether the guest may start,
//! supervises the guest, and makes the report.
//!
//! State is shared at two levels. `Services` is common to all sessions of a host, and `LiveSession`
//! to one session and its sub-tasks. A sub-task is a session like any other, except that
//! `hand_over` gives its edits to its parent in place of a commit.
//!
//! `commands` loads what a session's processes run, and `files` reads and writes for its caller. A
//! `survey` is a session with no guest, which only asks MCP servers for their tools.
//!
//! A recorded session can be played again by `playback`, and another can `resume` from it.
//!
//! `stdin` and `stdout` carry the guest's streams, and `terminal` makes its output safe to show.

mod admit;
mod commands;
mod detach;
mod files;
mod hand_over;
mod live;
mod open;
#[cfg(feature = "cli")]
mod playback;
#[cfg(all(any(test, fuzzing), target_os = "linux"))]
mod replay;
mod resume;
mod run;
mod services;
mod stdin;
mod stdout;
mod steps;
mod survey;
mod task;
mod terminal;

#[cfg(feature = "cli")]
pub(crate) use commands::Offered;
pub(crate) use detach::run;
pub use files::DirEntry;
pub use open::{Interrupter, Session, Step};
#[cfg(feature = "cli")]
pub(crate) use playback::{play, print_output};
#[cfg(all(any(test, fuzzing), target_os = "linux"))]
pub(crate) use replay::replay;
#[cfg(feature = "cli")]
pub(crate) use run::parse_labels;
pub(crate) use run::{building_fetcher, tell_of_packages};
pub(crate) use services::Services;
#[cfg(feature = "cli")]
pub(crate) use stdout::write_fd;
pub use task::Task;
