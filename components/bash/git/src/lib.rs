//! git for the sandbox, on gitoxide's formats. It holds no guard: the host judges all that it does.

#[macro_use]
mod output;

mod commands;
mod config;
mod diff;
mod files;
mod history;
mod index;
mod options;
mod pathspec;
mod refs;
mod remote;
mod repository;
mod store;
mod system;
mod tree;
mod worktree;

pub use system::{Kind, Response, Status, System};

/// Runs git with `args` in the absolute `directory`, and gives its exit status.
pub fn run(system: &'static dyn System, directory: &str, args: &[String]) -> i32 {
    system::set(system);
    let status = match commands::run(directory, args) {
        Ok(()) => 0,
        Err(error) => match error.downcast_ref() {
            Some(output::Exit(status)) => *status,
            None => {
                warn!("fatal: {error:#}");
                128
            }
        },
    };
    output::flush();
    status
}
