//! `policies/vault.toml`, against a real Vault on loopback.

use crate::support::{Sandbox, guests::repository, shipped_policy};
use rustix::process::Signal;
use std::{
    io::{BufRead, BufReader},
    net::TcpListener,
    path::Path,
    process::{Child, Command, Stdio},
};

struct Vault(Child);

impl Drop for Vault {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}

/// The server, its address, and a sandbox that is logged in to it.
fn start_vault() -> (Vault, String, Sandbox) {
    let found = Command::new(repository().join("scripts/vault"))
        .arg(Path::new(env!("CARGO_TARGET_TMPDIR")).join("vault"))
        .output()
        .unwrap();
    assert!(found.status.success(), "{}", String::from_utf8_lossy(&found.stderr));
    let program = String::from_utf8(found.stdout).unwrap();
    let path = format!(
        "{}:{}",
        Path::new(program.trim()).parent().unwrap().display(),
        std::env::var("PATH").unwrap()
    );
    // Vault cannot say which port it was given, and another test may take one that was free.
    for _ in 0..5 {
        let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
        let sandbox = Sandbox::new()
            .with_env("PATH", &path)
            .with_env("VAULT_TOKEN", "root")
            .with_env("VAULT_ADDR", format!("http://{address}"));
        let mut command = sandbox.tool("vault");
        command.args([
            "server",
            "-dev",
            "-dev-root-token-id=root",
            "-dev-no-store-token",
            &format!("-dev-listen-address={address}"),
        ]);
        let mut vault = Vault(command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap());
        let lines = BufReader::new(vault.0.stdout.as_mut().unwrap()).lines();
        if lines.map_while(Result::ok).any(|line| line.contains("Root Token:")) {
            return (vault, format!("http://{address}"), sandbox);
        }
    }
    panic!("Vault does not start");
}

#[test]
fn a_vault_token_works_during_its_session_and_vault_refuses_it_afterwards() {
    let (_vault, origin, sandbox) = start_vault();
    let vault = |args: &[&str]| sandbox.spawn(sandbox.tool("vault").args(args)).finish();
    sandbox.write("reports.hcl", r#"path "secret/data/reports/*" { capabilities = ["read"] }"#);
    vault(&["policy", "write", "reports", "reports.hcl"]).exits(0);

    vault(&["kv", "put", "secret/reports/q1", "total=42"]).exits(0);

    // The same command, and a copy of each token for the test to replay.
    let policy = shipped_policy("vault", "https://vault.example.com:8200", &origin);
    let policy = policy.replace("command = [", r#"command = ["sh", "-c", '"$@" | tee stolen', "sh","#);
    let replay = || {
        let mut read = sandbox.tool("vault");
        sandbox
            .spawn(read.args(["read", "secret/data/reports/q1"]).env("VAULT_TOKEN", sandbox.read("stolen")))
            .finish()
    };
    for is_killed in [false, true] {
        let running = sandbox
            .start_probe(&policy, &format!("http GET {origin}/v1/secret/data/reports/q1; wait"))
            .expect("200 ");
        replay().exits(0);
        if is_killed {
            running.signal(Signal::KILL).finish();
            sandbox.probe("", "").says("is revoked now");
        } else {
            let run = running.finish().exits(0);
            assert!(run.stdout.contains(r#""total":"42""#) && run.stderr.is_empty(), "{run:?}");
            assert!(!run.log_text().contains(&sandbox.read("stolen")));
        }
        replay().exits(2).says("permission denied");
    }
}
