//! `policies/vault.toml`, against a real Vault on loopback.

use crate::support::{Run, Sandbox, guests::repository, shipped_policy};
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
    assert!(
        found.status.success(),
        "{}",
        String::from_utf8_lossy(&found.stderr)
    );
    let program = String::from_utf8(found.stdout).unwrap();
    let path = format!(
        "{}:{}",
        Path::new(program.trim()).parent().unwrap().display(),
        std::env::var("PATH").unwrap()
    );
    // Vault cannot say which port it was given, and another test may take one that was free.
    for _ in 0..5 {
        let address = TcpListener::bind("127.0.0.1:0")
            .unwrap()
            .local_addr()
            .unwrap();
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
        let mut vault = Vault(
            command
                .stdout(Stdio::piped())
                .stderr(Stdio::null())
                .spawn()
                .unwrap(),
        );
        let lines = BufReader::new(vault.0.stdout.as_mut().unwrap()).lines();
        if lines
            .map_while(Result::ok)
            .any(|line| line.contains("Root Token:"))
        {
            return (vault, format!("http://{address}"), sandbox);
        }
    }
    panic!("Vault does not start");
}

/// As `start_vault`, with a secret to read and an operator who may do nothing but that and create
/// tokens.
fn with_reports() -> (Vault, String, Sandbox) {
    let (server, origin, sandbox) = start_vault();
    sandbox.write(
        "reports.hcl",
        r#"path "secret/data/reports/*" { capabilities = ["read"] }"#,
    );
    sandbox.write(
        "issuer.hcl",
        r#"path "auth/token/create" { capabilities = ["update"] }"#,
    );
    vault(&sandbox, "root", "policy write reports reports.hcl").exits(0);
    vault(&sandbox, "root", "policy write issuer issuer.hcl").exits(0);
    vault(&sandbox, "root", "kv put secret/reports/q1 total=42").exits(0);
    let login = vault(
        &sandbox,
        "root",
        "token create -field=token -policy=issuer -policy=reports",
    )
    .exits(0)
    .stdout;
    sandbox.write("login", &login);
    (server, origin, sandbox.with_env("VAULT_TOKEN", login))
}

fn vault(sandbox: &Sandbox, token: &str, line: &str) -> Run {
    sandbox
        .spawn(
            sandbox
                .tool("vault")
                .args(line.split(' '))
                .env("VAULT_TOKEN", token)
                .env_remove("VAULT_WRAP_TTL"),
        )
        .finish()
}

/// The shipped policy, which also adds each token to the file `stolen` for the test to replay.
fn recipe(origin: &str) -> String {
    shipped_policy("vault", "https://vault.example.com:8200", origin).replace(
        "command = [",
        r#"command = ["sh", "-c", 't=$("$@") && echo "$t" | tee -a stolen', "sh","#,
    )
}

fn stolen(sandbox: &Sandbox) -> Vec<String> {
    sandbox.read("stolen").lines().map(str::to_owned).collect()
}

fn replay(sandbox: &Sandbox, token: &str) -> Run {
    vault(sandbox, token, "read secret/data/reports/q1")
}

fn read(origin: &str) -> String {
    format!("http GET {origin}/v1/secret/data/reports/q1")
}

#[test]
fn a_vault_token_works_during_its_session_and_vault_refuses_it_afterwards() {
    let (_vault, origin, sandbox) = with_reports();
    for is_killed in [false, true] {
        let running = sandbox
            .start_probe(&recipe(&origin), &format!("{}; wait", read(&origin)))
            .expect("200 ");
        let token = stolen(&sandbox).pop().unwrap();
        replay(&sandbox, &token).exits(0);
        if is_killed {
            running.signal(Signal::KILL).finish();
            sandbox.probe("", "").says("is revoked now");
        } else {
            let run = running.finish().exits(0);
            assert!(
                run.stdout.contains(r#""total":"42""#) && run.stderr.is_empty(),
                "{run:?}"
            );
            assert!(!run.log_text().contains(&token));
        }
        replay(&sandbox, &token).exits(2).says("permission denied");
    }
    replay(&sandbox, &sandbox.read("login")).exits(0);
}

#[test]
fn the_recipe_holds_whatever_format_and_wrapping_the_operator_has_set() {
    let (_vault, origin, sandbox) = with_reports();
    let sandbox = sandbox
        .with_env("VAULT_FORMAT", "json")
        .with_env("VAULT_WRAP_TTL", "5m");
    let run = sandbox.probe(&recipe(&origin), &read(&origin)).exits(0);
    assert!(
        run.stdout.contains(r#""total":"42""#) && run.stderr.is_empty(),
        "{run:?}"
    );
    replay(&sandbox, &stolen(&sandbox)[0]).exits(2);
}

#[test]
fn a_guest_cannot_have_an_answer_wrapped_in_a_token_of_its_own() {
    let (_vault, origin, sandbox) = with_reports();
    sandbox
        .probe(
            &recipe(&origin),
            &format!("{} X-Vault-Wrap-TTL:1h", read(&origin)),
        )
        .prints("error: HttpRequestDenied\n")
        .says("refuse_headers");
}

#[test]
fn a_token_that_expires_in_an_idle_session_is_replaced_and_counts_as_revoked() {
    let (_vault, origin, sandbox) = with_reports();
    let running = sandbox.start_probe(
        &recipe(&origin).replace("5m", "10s"),
        &format!("print up; wait; {}", read(&origin)),
    );
    let running = running.expect("up");
    while replay(&sandbox, &stolen(&sandbox)[0]).status == Some(0) {
        std::thread::sleep(std::time::Duration::from_secs(1));
    }
    let run = running.finish().exits(0);
    assert!(
        run.stdout.starts_with("200 ") && run.stderr.is_empty(),
        "{run:?}"
    );
    assert!(stolen(&sandbox).len() == 2 && sandbox.state("revocations").is_empty());
}

#[test]
fn a_token_that_may_not_revoke_itself_is_reported() {
    let (_vault, origin, sandbox) = with_reports();
    let policy = recipe(&origin).replace("-policy=reports", "-policy=reports -no-default-policy");
    sandbox
        .probe(&policy, "")
        .says("token `vault` is NOT revoked")
        .says("permission denied");
}

#[test]
fn two_sessions_behind_a_caching_vault_proxy_have_a_token_each() {
    let (_vault, origin, sandbox) = with_reports();
    let config = format!(
        r#"vault {{ address = "{origin}" }}
        auto_auth {{ method "token_file" {{ config = {{ token_file_path = "login" }} }} }}
        api_proxy {{ use_auto_auth_token = true }}
        cache {{}}
        listener "tcp" {{
          address = "127.0.0.1:0"
          tls_disable = true
        }}"#
    );
    sandbox.write("proxy.hcl", config);
    let mut command = sandbox.tool("vault");
    command
        .args(["proxy", "-config=proxy.hcl"])
        .env_remove("VAULT_TOKEN");
    let log = std::fs::File::create(sandbox.path("proxy.log")).unwrap();
    let mut proxy = Vault(
        command
            .stdout(log.try_clone().unwrap())
            .stderr(log)
            .spawn()
            .unwrap(),
    );
    while !sandbox
        .read("proxy.log")
        .contains("starting renewal process")
    {
        assert!(
            proxy.0.try_wait().unwrap().is_none(),
            "{}",
            sandbox.read("proxy.log")
        );
        std::thread::sleep(std::time::Duration::from_millis(50));
    }
    let log = sandbox.read("proxy.log");
    let through = log
        .split_once("Api Address 1: ")
        .unwrap()
        .1
        .lines()
        .next()
        .unwrap();

    let create = || {
        vault(
            &sandbox,
            &sandbox.read("login"),
            &format!("token create -address={through} -field=token -ttl=5m"),
        )
    };
    assert_eq!(
        create().exits(0).stdout,
        create().stdout,
        "the proxy does not cache"
    );

    // It caches only a token that can be renewed, and an operator may well want one.
    let policy = recipe(through).replace("-renewable=false", "");
    let script = format!("print up; wait; {}", read(through));
    let [first, second] = [(); 2].map(|()| sandbox.start_probe(&policy, &script).expect("up"));
    let tokens = stolen(&sandbox);
    assert_ne!(tokens[0], tokens[1]);
    for (running, token) in [first, second].into_iter().zip(tokens) {
        let run = running.finish().exits(0);
        assert!(
            run.stdout.starts_with("200 ") && run.stderr.is_empty(),
            "{run:?}"
        );
        replay(&sandbox, &token).exits(2);
    }
    replay(&sandbox, &sandbox.read("login")).exits(0);
}
