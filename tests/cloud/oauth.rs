//! `oauth`, against a server on Authlib.

use super::{Provider, assert_unseen, endings};
use crate::{
    subtasks::{family_sandbox, probe},
    support::{Sandbox, Server, WRITABLE, assert_has, server::reply},
};
use rustix::process::Signal;
use serde_json::{Value, json};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

const SECRET: &str = "client-s3cr3t";
const CLIENT: &str = "client_id = 'agent', client_secret_env = 'SECRET'";

fn start(sandbox: Sandbox, seconds: &str) -> (Provider, Sandbox) {
    (
        Provider::start(&sandbox, "oauth_server.py", seconds),
        sandbox.with_env("SECRET", SECRET),
    )
}

fn policy(url: &str, keys: &str) -> String {
    format!(
        "token.api.oauth = {{ url = '{url}/token', revoke_url = '{url}/revoke', {keys} }}
        [[http]]\nhost = '{url}'\npaths = ['/api/*']\ntoken = 'api'\n"
    )
}

/// Of each token that the server has issued.
fn each(sandbox: &Sandbox, key: &str) -> Vec<Value> {
    let tokens = sandbox.read_json_lines("tokens.jsonl");
    tokens.iter().map(|token| token[key].clone()).collect()
}

#[test]
fn client_credentials_get_a_scoped_token_that_is_revoked_at_the_end() {
    let (server, sandbox) = start(Sandbox::new(), "3600");
    let (url, keys) = (&server.url, format!("{CLIENT}, scopes = ['read']"));
    let script =
        format!("http GET {url}/api/read; http GET {url}/api/write; http GET {url}/api/echo");
    let run = sandbox.probe(&policy(url, &keys), &script).exits(0);
    for part in ["200 read", "insufficient_scope", "Bearer ****"] {
        assert_has(&run.stdout, part);
    }
    assert_eq!(
        (endings(&run), each(&sandbox, "revoked")),
        (vec![json!("revoked")], vec![json!(true)])
    );
    assert_eq!(run.records("token_issued")[0]["scopes"], json!(["read"]));
    assert!(!run.stderr.contains("may have expired"));
    assert_unseen(&run, each(&sandbox, "access_token")[0].as_str().unwrap());
    assert_unseen(&run, SECRET);

    let sandbox = sandbox.with_env("SECRET", "another-secret");
    sandbox
        .probe(&policy(url, &keys), &script)
        .exits(125)
        .prints("")
        .says("401 Unauthorized: invalid_client");
}

#[test]
fn a_workloads_identity_is_exchanged_and_read_anew_for_each_renewal() {
    let (server, sandbox) = start(Sandbox::new(), "4");
    let url = &server.url;
    let keys = "client_id = 'workload', subject_token_file = 'work/identity', scopes = ['read']";
    let rotate = |identity: &str| {
        sandbox.write("work/identity", format!("\u{feff}{identity}\r\n"));
        sandbox.write("expected-identity", identity);
    };
    rotate("the.first.identity");
    let policy = policy(url, keys) + WRITABLE;
    let script = format!("print up; wait; sleep 2100; http GET {url}/api/read; read identity");
    let started = sandbox.start_probe(&policy, &script).expect("up");
    rotate("the.second.identity");
    let run = started.finish();
    assert_has(&run.stdout, "200 read");
    assert_eq!(each(&sandbox, "revoked"), [true, true]);
    assert_unseen(&run, "the.second.identity");

    sandbox.write("work/identity", "an.unknown.identity");
    let refused = sandbox
        .probe(&policy, "")
        .exits(125)
        .says("invalid_grant: nobody is ****");
    assert_unseen(&refused, "an.unknown.identity");
}

#[test]
fn a_revocation_that_fails_or_is_cut_off_is_stored_and_carried_out_later() {
    let (server, sandbox) = start(Sandbox::new(), "3600");
    let policy = policy(&server.url, CLIENT);
    sandbox.write("down", "");
    sandbox.probe(&policy, "").exits(0).says("is NOT revoked");
    let stored = sandbox.read(&format!(
        "state/revocations/{}",
        sandbox.state("revocations")[0]
    ));
    assert!(
        !stored.contains(each(&sandbox, "access_token")[0].as_str().unwrap())
            && !stored.contains("Basic")
    );
    sandbox
        .start_probe(&policy, "print up; wait")
        .expect("up")
        .signal(Signal::KILL)
        .finish();
    assert_eq!(each(&sandbox, "revoked"), [false, false]);

    std::fs::remove_file(sandbox.path("down")).unwrap();
    let sandbox = sandbox.with_env("SECRET", "");
    sandbox
        .wasmhost(&["token", "revoke", "--current-env"])
        .exits(0);
    assert_eq!(each(&sandbox, "revoked"), [true, true]);
}

#[test]
fn no_later_version_of_an_identity_is_visible_and_no_retry_shows_the_clients_secret() {
    let server = Server::http(|request| match request.uri().path() {
        "/token" => reply(200, &[], r#"{"access_token": "an-access-token"}"#),
        _ => reply(401, &[], json!({ "error": SECRET }).to_string()),
    });
    let sandbox = Sandbox::new()
        .with_env("SECRET", SECRET)
        .with_files(&["volume/..1/id", "volume/..2/id"]);
    sandbox.symlink("..1", "work/volume/..data");
    sandbox.symlink("..data/id", "work/volume/id");
    sandbox.symlink("work/volume/id", "link");
    let policy = policy(
        &server.origin,
        &format!("{CLIENT}, subject_token_file = 'link'"),
    );
    assert_eq!(
        sandbox
            .probe(&(policy + WRITABLE), "read volume/..2/id")
            .denials()
            .len(),
        1
    );

    let next = sandbox
        .probe(WRITABLE, "read volume/..2/id")
        .says("is still NOT revoked");
    assert!(next.denials().is_empty());
    assert_unseen(&next, SECRET);
}

#[test]
fn a_subtask_narrows_its_scopes_and_is_given_no_token_that_has_more() {
    let (sandbox, _) = family_sandbox("");
    let (server, sandbox) = start(sandbox, "3600");
    let url = &server.url;
    let rule = format!("[[http]]\nhost = '{url}'\npaths = ['/api/*']\ntoken = 'api'\n");
    let child = |scopes: &str| {
        let policy = format!("token.api.oauth.scopes = {scopes}\n{rule}");
        json!({ "run": probe(&policy, &format!("http GET {url}/api/write")) })
    };
    let parent = |client: &str| {
        let keys = CLIENT.replace("agent", client) + ", scopes = ['read', 'write']";
        format!(
            "subtasks.max = 9\n{}[[dir]]\npath = './bin'",
            policy(url, &keys)
        )
    };
    // The one between takes the token as it is.
    let between = json!({ "run": { "policy": format!("subtasks.max = 1\n{rule}[[dir]]\npath = '/bin'"), "steps": [child("['read']")] } });
    let steps = json!([
        child("['read', 'write']"),
        between,
        child("['admin']"),
        child("[]")
    ]);
    let run = sandbox.sdk(&parent("agent"), steps);
    let seen = run.result();
    for (step, part) in [
        "200 read write",
        "insufficient_scope",
        "lacks it",
        "would then choose",
    ]
    .into_iter()
    .enumerate()
    {
        assert_has(seen[step].to_string(), part);
    }
    assert_eq!(each(&sandbox, "scope"), ["read write", "read"]);

    let run = sandbox.sdk(&parent("generous"), json!([child("['read']")]));
    assert_eq!(
        [&run.result()[0]["outcome"], &run.result()[0]["stdout"]],
        ["failed", ""]
    );
    assert_eq!(each(&sandbox, "revoked"), [true; 4]);
}

#[test]
fn a_provider_that_throttles_is_waited_for_and_one_that_is_down_or_odd_is_named() {
    let sandbox = Sandbox::new().with_env("SECRET", SECRET);
    let run = |server: &Server| sandbox.probe(&policy(&server.origin, CLIENT), "print ran");
    let asked = AtomicUsize::new(0);
    let busy = Server::http(move |_| match asked.fetch_add(1, SeqCst) {
        0 => reply(429, &[("retry-after", "1")], ""),
        1 => reply(503, &[], ""),
        _ => reply(
            200,
            &[],
            r#"{"access_token": "a-token-at-last", "expires_in": "60"}"#,
        ),
    });
    run(&busy).exits(0).prints("ran");

    let elsewhere = Server::ok();
    let redirect = elsewhere.url("/");
    for (server, why) in [
        (
            Server::http(|_| reply(429, &[("retry-after", "3600")], "")),
            "429 Too Many Requests",
        ),
        (
            Server::http(|_| reply(200, &[], "<html>")),
            "has no `access_token`",
        ),
        (
            Server::http(move |_| reply(307, &[("location", &redirect)], "")),
            "307",
        ),
        (
            Server::http(|_| reply(400, &[], json!({ "error": SECRET }).to_string())),
            "Bad Request: ****",
        ),
        (Server::verbatim(b"", true), "/token: "),
        (Server::answering_once(b""), "it took too long"),
    ] {
        let failed = run(&server)
            .exits(125)
            .prints("")
            .says("token `api` cannot be issued")
            .says(why);
        assert_unseen(&failed, SECRET);
    }
    assert_eq!(elsewhere.connections(), 0);
}
