//! A minted token is active only while its session lives, and anyone can tell.

use crate::support::{
    Run, Sandbox, Server, Started, assert_has,
    guests::{python_tool, repository},
    server::reply,
};
use base64::prelude::*;
use rustix::process::Signal;
use serde_json::{Value, json};
use std::io::{BufRead, BufReader};
use wasmhost::{ErrorKind, TokenVerifier};

fn policy(server: &Server, ttl: &str) -> String {
    format!(
        "token.t.mint = {{ audience = 'orders', scopes = ['read'], ttl = '{ttl}' }}\n{}token = 't'",
        server.rule()
    )
}

/// A session that waits for its stdin to close, and its token.
fn start(sandbox: &Sandbox) -> (Started, String) {
    let server = Server::ok();
    let running = sandbox
        .start_probe(
            &policy(&server, "5m"),
            &format!("http GET {}; wait", server.origin),
        )
        .expect("200 ok\n");
    (
        running,
        server.headers("authorization")[0].replace("Bearer ", ""),
    )
}

fn verify(sandbox: &Sandbox, jwt: &str, flags: &[&str]) -> Run {
    sandbox.wasmhost(&[&["token", "verify", jwt], flags].concat())
}

/// `token serve`, and its origin.
struct Serving(Started, String);

impl Serving {
    fn start(sandbox: &Sandbox) -> Self {
        // On a new machine, installing it takes longer than a session lives.
        python_tool("python");
        let mut serving =
            sandbox.spawn(
                sandbox
                    .command()
                    .args(["token", "serve", "--listen", "127.0.0.1:0"]),
            );
        let mut line = String::new();
        BufReader::new(serving.child.stderr.as_mut().unwrap())
            .read_line(&mut line)
            .unwrap();
        Self(serving, line.trim().rsplit(' ').next().unwrap().to_owned())
    }

    fn ask_pyjwt(&self, sandbox: &Sandbox, args: &[&str]) -> Run {
        let mut python = python_tool("python");
        sandbox
            .spawn(
                python
                    .env_clear()
                    .arg(repository().join("tests/clients/verify_token.py"))
                    .arg(&self.1)
                    .args(args),
            )
            .finish()
    }
}

impl Drop for Serving {
    fn drop(&mut self) {
        _ = self.0.child.kill();
        _ = self.0.child.wait();
    }
}

#[test]
fn token_verify_accepts_a_live_token_and_nothing_else() {
    let sandbox = Sandbox::new();
    let (running, jwt) = start(&sandbox);
    assert_eq!(
        verify(&sandbox, &jwt, &["--audience", "orders", "--scope", "read"])
            .exits(0)
            .result()["active"],
        true
    );
    sandbox
        .spawn(sandbox.command().args(["token", "verify", "-"]))
        .feed(format!("Bearer {jwt}\n"))
        .finish()
        .exits(0);
    verify(&sandbox, &jwt, &["--audience", "billing"])
        .exits(1)
        .says("it is for `orders`");
    verify(&sandbox, &jwt, &["--scope", "write"])
        .exits(1)
        .says("lacks the scope write");
    verify(&Sandbox::new(), &jwt, &[])
        .exits(1)
        .says("its key is not one of this host's");

    let parts: Vec<String> = jwt.split('.').map(str::to_owned).collect();
    let altered = |index: usize, from: &str, to: &str| {
        let (mut parts, json) = (
            parts.clone(),
            String::from_utf8(BASE64_URL_SAFE_NO_PAD.decode(&parts[index]).unwrap()).unwrap(),
        );
        parts[index] = BASE64_URL_SAFE_NO_PAD.encode(json.replace(from, to));
        parts.join(".")
    };
    for forged in [
        altered(1, "read", "write"),
        altered(0, "ES256", "HS256"),
        altered(0, "ES256", "none"),
        format!("{}.{}.", parts[0], parts[1]),
        "junk".to_owned(),
    ] {
        verify(&sandbox, &forged, &[]).exits(1).prints("");
    }
    let run = running.finish();
    verify(&sandbox, &jwt, &[]).exits(1).says("has ended");
    assert_eq!(run.records("token_revoked")[0]["how"], "revoked");
}

#[test]
fn a_killed_session_leaves_no_active_token_and_in_the_end_no_lease() {
    let sandbox = Sandbox::new();
    let ((running, jwt), verifier) = (
        start(&sandbox),
        TokenVerifier::with_home(&sandbox.home).unwrap(),
    );
    sandbox.probe("", "").exits(0);
    assert!(verifier.verify(&jwt, "orders").unwrap().has_scope("read"));
    running.signal(Signal::KILL).finish();
    assert_eq!(
        verifier.verify(&jwt, "orders").unwrap_err().kind(),
        ErrorKind::InactiveToken
    );
    sandbox.probe("", "").exits(0);
    assert!(sandbox.state("leases").is_empty());
}

#[test]
fn pyjwt_verifies_a_token_against_token_serve_which_knows_when_it_has_died() {
    let sandbox = Sandbox::new();
    let (serving, (running, jwt)) = (Serving::start(&sandbox), start(&sandbox));
    let during = serving.ask_pyjwt(&sandbox, &[&jwt]).result();
    let run = running.finish();
    assert_eq!(
        [
            &during["claims"]["sub"],
            &during["introspection"]["sub"],
            &during["introspection"]["scope"]
        ],
        [run.session(), run.session(), "read"]
    );
    assert_eq!(during["introspection"]["active"], true);
    assert_eq!(
        serving.ask_pyjwt(&sandbox, &[&jwt]).result()["introspection"],
        json!({ "active": false })
    );
}

#[test]
fn token_serve_needs_a_secret_off_loopback_and_then_checks_it() {
    const SECRET: &str = "0123456789abcdef0123";
    // Refused before anything is bound.
    Sandbox::new()
        .wasmhost(&["token", "serve", "--listen", "0.0.0.0:0"])
        .exits(125)
        .says("callers have to authenticate");
    let sandbox = Sandbox::new().with_env("WASMHOST_SERVE_SECRET", SECRET);
    let (serving, (_running, jwt)) = (Serving::start(&sandbox), start(&sandbox));
    let introspect =
        |args: &[&str]| serving.ask_pyjwt(&sandbox, args).result()["introspection"].clone();
    assert_eq!(
        [introspect(&[&jwt]), introspect(&[&jwt, "wrong"])],
        [401, 401]
    );
    assert_eq!(introspect(&[&jwt, SECRET])["active"], true);
}

#[test]
fn token_serve_without_a_secret_answers_only_to_a_local_name() {
    use std::io::Write;
    let sandbox = Sandbox::new();
    let serving = Serving::start(&sandbox);
    for (host, body, status) in [
        ("localhost", "token=x", "200"),
        ("rebound.test", "token=x", "403"),
        ("localhost", "other=x", "400"),
    ] {
        let mut stream =
            std::net::TcpStream::connect(serving.1.trim_start_matches("http://")).unwrap();
        write!(
            stream,
            "POST /introspect HTTP/1.1\r\nhost: {host}\r\nconnection: close\r\ncontent-length: \
             7\r\n\r\n{body}"
        )
        .unwrap();
        assert_has(
            std::io::read_to_string(stream).unwrap(),
            &format!("HTTP/1.1 {status}"),
        );
    }
}

#[test]
fn a_rotated_key_verifies_for_as_long_as_it_is_kept() {
    let sandbox = Sandbox::new();
    let keys = || {
        sandbox.wasmhost(&["token", "jwks"]).result()["keys"]
            .as_array()
            .unwrap()
            .clone()
    };
    let (_first, old) = start(&sandbox);
    let rotated = sandbox.wasmhost(&["token", "rotate"]).exits(0);
    let (_second, new) = start(&sandbox);
    assert_has(rotated.stdout, keys()[0]["kid"].as_str().unwrap());
    assert!(keys().len() == 2 && keys().iter().all(|key| key["d"] == Value::Null));
    assert_ne!(old.split('.').next(), new.split('.').next());
    for jwt in [&old, &new] {
        verify(&sandbox, jwt, &[]).exits(0);
    }
    sandbox
        .wasmhost(&["token", "rotate", "--keep", "0"])
        .exits(0);
    assert_eq!(keys().len(), 1);
    for jwt in [&old, &new] {
        verify(&sandbox, jwt, &[]).exits(1).says("has been retired");
    }
}

#[test]
fn a_session_that_outlasts_the_ttl_gets_a_new_token() {
    let sandbox = Sandbox::new();
    let verifier = TokenVerifier::with_home(&sandbox.home).unwrap();
    let server = Server::http(move |request| {
        let jwt = request.headers()["authorization"]
            .to_str()
            .unwrap()
            .replace("Bearer ", "");
        reply(
            if verifier.verify(&jwt, "orders").is_ok() {
                200
            } else {
                401
            },
            &[],
            jwt,
        )
    });
    let running = sandbox.start_probe(
        &policy(&server, "4s"),
        &format!(
            "http GET {0}; sleep 4100; http GET {0}; wait",
            server.origin
        ),
    );
    let running = running.expect("200 ***").skip_line().expect("200 ***");
    verify(&sandbox, &server.headers("authorization")[0], &[])
        .exits(1)
        .says("it expired at");
    let run = running.finish();
    assert!(
        run.records("token_issued").len() >= 2
            && run.records("token_revoked").len() == run.records("token_issued").len()
    );
}
