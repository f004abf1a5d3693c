//! Credentials from a cloud's identity provider, against servers on loopback.

mod aws;
mod github;
mod oauth;
mod policies;

use crate::support::{
    Run, Sandbox,
    guests::{python_tool, repository},
};
use serde_json::Value;
use std::{
    io::{BufRead, BufReader},
    process::{Child, Stdio},
};

/// A server from `tests/clients`, which ends with this.
struct Provider {
    child: Child,
    /// Its first line.
    facts: Value,
    url: String,
}

impl Provider {
    fn start(sandbox: &Sandbox, script: &str, argument: &str) -> Self {
        let mut child = python_tool("python")
            .arg(repository().join("tests/clients").join(script))
            .arg(argument)
            .env_clear()
            .env("AWS_EC2_METADATA_DISABLED", "true")
            .env("HOME", sandbox.path(""))
            .current_dir(sandbox.path(""))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let line = BufReader::new(child.stdout.take().unwrap()).lines().next();
        let facts: Value = serde_json::from_str(&line.unwrap().unwrap()).unwrap();
        let url = facts["url"].as_str().unwrap().to_owned();
        Self { child, facts, url }
    }
}

impl Drop for Provider {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

#[track_caller]
fn assert_unseen(run: &Run, secret: &str) {
    let shown = format!(
        "{} {} {} {}",
        run.stdout,
        run.stderr,
        run.report,
        run.log_text()
    );
    assert!(
        secret.len() > 8 && !shown.contains(secret),
        "{secret} is in {shown}"
    );
}

/// How each of the session's tokens ended.
fn endings(run: &Run) -> Vec<Value> {
    let records = run.records("token_revoked");
    records.iter().map(|record| record["how"].clone()).collect()
}
