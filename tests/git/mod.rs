//! git in the sandbox, and what the host lets it do. The peer and the server are the machine's own git.

mod commits;
mod held;
mod pushes;
mod same_output;
mod settings;

use crate::support::{Sandbox, WRITABLE, interpreters::sandbox_for};

const IDENTITY: &str =
    "git config --global user.name A; git config --global user.email a@example.org";

/// Grants `work`, with its history. More keys can follow it.
pub fn committing() -> String {
    format!("{WRITABLE}git = 'commit'\n")
}

/// Runs shell lines with real git in `work`, and gives what they print.
#[track_caller]
pub fn on_host(sandbox: &Sandbox, lines: &str) -> String {
    let lines = format!("{IDENTITY}; cd work; {lines}");
    let started = sandbox.spawn(sandbox.tool("bash").args(["-ec", &lines]));
    started.finish().exits(0).stdout
}

/// `work` is a repository with two commits on `main`.
pub fn with_repository() -> Sandbox {
    let sandbox = sandbox_for("sh");
    on_host(
        &sandbox,
        "git init -q -b main; mkdir src; seq 30 > src/a.txt; echo b > b.txt; git add .; git commit -qm One
        echo 31 >> src/a.txt; git commit -qam Two",
    );
    sandbox
}
