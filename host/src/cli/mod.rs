//! The command line. It is not part of the library's API.

mod args;
mod audit;
mod changes;
mod check;
mod console;
mod exec;
mod help;
mod mcp;
mod new;
mod policy;
mod runtime;
mod server;
mod signals;
mod timeline;
mod token;

use crate::{Error, ErrorKind, Result, worker::Spare};
use args::{Cli, Command};
use clap::Parser;
use std::{ffi::OsString, sync::Arc};
use tokio::runtime::Builder;

/// The exit statuses that are wasmhost's own.
mod status {
    pub(super) const UNVERIFIED: u8 = 1;
    pub(super) const LIMIT: u8 = 124;
    pub(super) const FAILED: u8 = 125;
    pub(super) const REFUSED: u8 = 126;
    pub(super) const TRAPPED: u8 = 134;
}

/// Runs the command, and returns its exit status.
pub fn main(args: impl IntoIterator<Item = OsString>) -> u8 {
    let args: Vec<_> = args.into_iter().collect();
    let spare = exec::start_worker_ahead(&args);
    let status = parse_and_run(args, spare.clone());
    spare.inspect(|spare| futures::executor::block_on(spare.dismiss()));
    status
}

fn parse_and_run(args: Vec<OsString>, spare: Option<Arc<Spare>>) -> u8 {
    let cli = match Cli::try_parse_from(args) {
        Ok(cli) => cli,
        Err(usage) => {
            _ = usage.print();
            return if usage.use_stderr() { status::FAILED } else { 0 };
        }
    };
    run(cli.command, spare).unwrap_or_else(|error| {
        console::error(&error);
        if matches!(error.kind(), ErrorKind::Unsealed | ErrorKind::Tampered | ErrorKind::InactiveToken) {
            status::UNVERIFIED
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
    let runtime = runtime.map_err(|cause| Error::new(ErrorKind::Host, format!("cannot start: {cause}")))?;
    let status = runtime.block_on(async {
        match command {
            Command::Exec(args) => exec::run(args, spare).await,
            Command::Mcp(args) => mcp::run(args).await,
            Command::Check(args) => check::run(args),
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
            Command::Audit(command) => audit::run(command).map(|()| 0),
            Command::Changes(command) => changes::run(command).await.map(|()| 0),
        }
    });
    runtime.shutdown_background();
    status
}
