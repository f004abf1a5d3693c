//! The command line. It is not part of the library's API.
//!
//! `args` defines the commands, and most have a module of their name. They print through `console`,
//! which escapes messages. `server` is the HTTP that `mcp`, `review` and `token serve` share, and
//! `timeline` is a log as `audit show` and `review` tell it.

mod args;
mod audit;
mod changes;
mod check;
mod console;
mod exec;
#[cfg(all(any(test, fuzzing), target_os = "linux"))]
pub(crate) mod fuzzing;
mod help;
mod isolation;
mod mcp;
mod new;
mod outputs;
mod packages;
mod policy;
mod replay;
mod report_file;
mod review;
mod running;
mod runtime;
mod server;
mod shell;
mod signals;
mod timeline;
mod token;

use crate::{
    isolation::NoWall,
    worker::{OwnProcess, Spare},
};
use args::{Cli, Command};
use clap::Parser;
use std::{ffi::OsString, sync::Arc};
use tokio::runtime::Builder;
use wasmhost_outside::machine::ulimits;
use wasmhost_policy::{Error, ErrorKind, Result};

/// The exit statuses that are wasmhost's own. 124 to 126 are those of `timeout`, and 134 is what a
/// shell reports for an abort.
mod status {
    /// A check came out badly: a log or a token, a replay, a revocation, or `check --strict`.
    pub(super) const UNVERIFIED: u8 = 1;
    pub(super) const LIMIT: u8 = 124;
    pub(super) const FAILED: u8 = 125;
    pub(super) const REFUSED: u8 = 126;
    pub(super) const TRAPPED: u8 = 134;
}

/// Runs the command, and returns its exit status.
pub fn main(args: impl IntoIterator<Item = OsString>) -> u8 {
    let args: Vec<_> = args.into_iter().collect();
    if let Err(error) = ulimits::require_stack() {
        report_file::forget_earlier(&args);
        console::error(&error);
        return status::FAILED;
    }
    // Before the first worker, whose start may move this process to another cgroup.
    let _own_process = OwnProcess::claim();
    let spare = running::start_worker_ahead(&args);
    let status = parse_and_run(args, spare.clone());
    // The worker may never have been used, and its cgroup has to go before this process does.
    spare.inspect(|spare| futures::executor::block_on(spare.dismiss()));
    status
}

fn parse_and_run(args: Vec<OsString>, spare: Option<Arc<Spare>>) -> u8 {
    let parsed = Cli::try_parse_from(&args);
    // An `exec`, or arguments that are wrong, must not leave an earlier report to be taken for this
    // run's. `--help` leaves it alone.
    if parsed.as_ref().map_or_else(clap::Error::use_stderr, |cli| {
        matches!(cli.command, Command::Exec(_) | Command::Shell(_))
    }) {
        report_file::forget_earlier(&args);
    }
    let cli = match parsed {
        Ok(cli) => cli,
        Err(usage) => {
            _ = usage.print();
            return if usage.use_stderr() {
                status::FAILED
            } else {
                0
            };
        }
    };
    run(cli.command, spare).unwrap_or_else(|error| {
        console::error(&error);
        if matches!(
            error.kind(),
            ErrorKind::Unsealed | ErrorKind::Tampered | ErrorKind::InactiveToken
        ) {
            status::UNVERIFIED
        } else if NoWall::caused(&error) {
            status::REFUSED
        } else {
            status::FAILED
        }
    })
}

fn run(command: Command, spare: Option<Arc<Spare>>) -> Result<u8> {
    // One session needs one thread, and starts sooner without more.
    let mut builder = if matches!(command, Command::Mcp(_)) {
        Builder::new_multi_thread()
    } else {
        Builder::new_current_thread()
    };
    let runtime = builder.enable_all().build();
    let runtime = runtime.map_err(|cause| {
        Error::new(ErrorKind::Host, format!("cannot start: {cause}")).caused_by(cause)
    })?;
    let status = runtime.block_on(async {
        match command {
            Command::Exec(args) => exec::run(args, spare).await,
            Command::Shell(args) => shell::run(args, spare).await,
            Command::Mcp(args) => mcp::run(args).await,
            Command::Check(args) => check::run(args).await,
            Command::Policy(command) => policy::run(command).map(|()| 0),
            Command::Token(command) => token::run(command).await,
            Command::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(
                    shell,
                    &mut <Cli as clap::CommandFactory>::command(),
                    "wasmhost",
                    &mut script,
                );
                console::print(|out| std::io::Write::write_all(out, &script)).map(|()| 0)
            }
            Command::New { name } => new::run(&name).map(|()| 0),
            Command::Runtime(command) => runtime::run(command).map(|()| 0),
            Command::Isolation(command) => isolation::run(command).await.map(|()| 0),
            Command::Packages(command) => packages::run(command).await.map(|()| 0),
            Command::Audit(command) => audit::run(command).await.map(|()| 0),
            Command::Changes(command) => changes::run(command).await,
            Command::Replay(args) => replay::run(args).await,
            Command::Review { listen } => review::run(listen).await,
        }
    });
    // Dropping the runtime would wait for a thread that is blocked on a terminal or a full pipe.
    runtime.shutdown_background();
    status
}
