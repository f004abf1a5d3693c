//! Tokens from an identity provider are revoked on every ending, and later if that fails.

use crate::support::{Sandbox, Server, assert_has, guests::guest, steps, tree::snapshot};
use parking_lot::Mutex;
use rustix::process::Signal;
use serde_json::json;
use std::sync::Arc;
use wasmhost::{ErrorKind, Host, Outcome, Task, TokenProvider, TokenRequest};

const TOKEN: &str = "[token.t]\ncommand = ['./issue']\nrevoke = ['./revoke']\n";

/// A provider whose live tokens are the files in `live`. It cannot revoke while `down` exists.
fn with_provider() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write_program(
        "issue",
        "mkdir -p live; touch live/s3cr3t-$WASMHOST_SESSION; echo s3cr3t-$WASMHOST_SESSION",
    );
    sandbox.write_program(
        "revoke",
        "token=$(cat); [ -e down ] && echo \"no way to revoke $token\" >&2 && exit 3; rm live/$token",
    );
    sandbox
}

fn live(sandbox: &Sandbox) -> usize {
    std::fs::read_dir(sandbox.path("live")).unwrap().count()
}

#[test]
fn a_token_is_live_during_its_session_and_revoked_on_every_ending() {
    let (sandbox, server) = (with_provider(), Server::ok());
    let policy = format!("limits.memory = '16MiB'\n{TOKEN}{}token = 't'", server.rule());
    let endings = [
        ("exit 0", None, 0),
        ("exit 3", None, 3),
        ("trap", None, 134),
        ("alloc 64", None, 124),
        ("spin", Some(Signal::INT), 130),
        ("sleep 600000", Some(Signal::TERM), 143),
    ];
    for (ending, signal, status) in endings {
        let running = sandbox
            .start_probe(&policy, &format!("http GET {}; wait; {ending}", server.origin))
            .expect("200 ok\n");
        assert_eq!(live(&sandbox), 1);
        let run =
            signal.into_iter().fold(running, |running, signal| running.signal(signal)).finish().exits(status);
        assert_eq!(
            server.headers("authorization").pop().unwrap(),
            format!("Bearer s3cr3t-{}", run.session())
        );
        assert_eq!(
            (live(&sandbox), &run.records("token_revoked")[0]["how"]),
            (0, &json!("revoked")),
            "{ending}"
        );
        assert!(!run.log_text().contains("s3cr3t") && sandbox.state("revocations").is_empty());
    }
}

#[test]
fn a_revocation_that_a_crash_cut_off_is_made_at_the_next_start_and_a_running_one_is_spared() {
    let sandbox = with_provider();
    let running = sandbox.start_probe(TOKEN, "print up; wait").expect("up");
    sandbox.wasmhost(&["token", "revoke"]).exits(0).prints("no token is waiting to be revoked\n");
    running.signal(Signal::KILL).finish();
    assert_eq!(live(&sandbox), 1);
    assert!(!format!("{:?}", snapshot(&sandbox.home.join("revocations"))).contains("s3cr3t"));

    let next = sandbox.probe("", "").exits(0).says("had outlived it, and is revoked now");
    assert_eq!((live(&sandbox), &next.records("token_revoked")[0]["how"]), (0, &json!("revoked")));
    assert_eq!(sandbox.probe("", "").stderr, "");
}

#[test]
fn a_failed_revocation_is_reported_without_the_secret_and_retried_until_it_works() {
    let sandbox = with_provider();
    sandbox.write("down", "");
    let failed =
        sandbox.probe(TOKEN, "").exits(0).says("token `t` is NOT revoked").says("no way to revoke ****");
    assert_eq!(failed.records("token_revoked")[0]["how"], "failed");
    let again = sandbox.probe("", "").says("is still NOT revoked");
    assert!(
        [failed.log_text(), failed.stderr, again.log_text(), again.stderr]
            .iter()
            .all(|text| !text.contains("s3cr3t"))
    );
    sandbox.wasmhost(&["token", "revoke"]).exits(1).says("--give-up");

    std::fs::remove_file(sandbox.path("down")).unwrap();
    sandbox.wasmhost(&["token", "revoke"]).exits(0);
    assert_eq!(live(&sandbox), 0);

    sandbox.write("down", "");
    sandbox.probe(TOKEN, "").exits(0);
    sandbox.wasmhost(&["token", "revoke", "--give-up"]).exits(0).says("gave up on 1 token");
    assert!(sandbox.state("revocations").is_empty());
}

#[test]
fn a_command_that_fails_runs_nothing_and_the_tokens_before_it_are_revoked() {
    let sandbox = with_provider();
    for (command, why) in [
        (
            "['sh', '-c', 'echo not logged in >&2; exit 2']",
            "token `u` cannot be issued: its command failed (exit status: 2): not logged in",
        ),
        ("['sh', '-c', 't=$(./issue); echo $t; echo failed with $t >&2; exit 1']", "failed with ****"),
        ("['./absent']", "cannot run ./absent"),
        ("['true']", "token `u` is empty"),
    ] {
        sandbox
            .probe(&format!("{TOKEN}[token.u]\ncommand = {command}"), "print ran")
            .exits(125)
            .prints("")
            .says(why);
        assert_eq!(live(&sandbox), 0);
    }
    sandbox
        .probe("token.u.command = 'gh auth token'", "")
        .exits(125)
        .says("list the program and each argument");
    let unrevoked = sandbox.probe("token.u.command = ['./issue']", "").exits(0);
    assert_eq!(unrevoked.records("token_revoked")[0]["how"], "left to expire");
}

#[tokio::test]
async fn a_provider_in_code_revokes_after_a_dropped_future_and_after_its_own_failure() {
    let (sandbox, server, revoked) = (Sandbox::new(), Server::ok(), Arc::new(Mutex::new(Vec::new())));
    let seen = revoked.clone();
    let provider = TokenProvider::new("sso", |request: TokenRequest| async move {
        Ok::<_, String>(format!("s3cr3t-{}", request.trigger.unwrap()))
    })
    .on_revoke(move |secret: String| {
        seen.lock().push(secret);
        std::future::ready(if seen.lock().len() == 2 { Err("it is down") } else { Ok(()) })
    });
    let host = Host::builder().home(&sandbox.home).no_proxy().token_provider(provider).build().unwrap();
    let (probe, policy) = (
        host.load(guest("probe")).await.unwrap(),
        format!("token.t.provider = 'sso'\n{}token = 't'", server.rule()).parse().unwrap(),
    );
    let task = |trigger, rest| {
        Task::new(&probe, &policy)
            .trigger(trigger)
            .args(steps(&format!("http GET {}; {rest}", server.origin)))
    };

    let has_called = async {
        while server.requests().is_empty() {
            tokio::time::sleep(std::time::Duration::from_millis(5)).await;
        }
    };
    tokio::select! {
        report = host.run(task("dropped", "sleep 600000")) => panic!("{report:?}"),
        () = has_called => {}
    }
    host.shutdown().await;
    assert_eq!(*revoked.lock(), ["s3cr3t-dropped"]);

    assert_has(&host.run(task("failing", "")).await.unwrap().warnings[0], "NOT revoked: it is down");
    let next = host.run(Task::new(&probe, &Default::default())).await.unwrap();
    assert_eq!(
        (next.outcome, &revoked.lock()[1..]),
        (Outcome::Exited, &["s3cr3t-failing".to_owned(), "s3cr3t-failing".to_owned()][..])
    );
    assert_eq!(server.headers("authorization"), ["Bearer s3cr3t-dropped", "Bearer s3cr3t-failing"]);
    assert_eq!(sandbox.host().run(task("none", "")).await.unwrap_err().kind(), ErrorKind::Policy);
}

#[test]
fn no_guest_can_change_the_program_that_a_waiting_revocation_will_run() {
    let sandbox = with_provider();
    sandbox.write_program("work/revoke", "false");
    sandbox.probe(&TOKEN.replace("./revoke", "./work/revoke"), "").says("NOT revoked");
    sandbox.probe(crate::support::WRITABLE, "write revoke x").prints("error: PermissionDenied\n");
    sandbox.wasmhost(&["token", "revoke", "--give-up"]).exits(0);
    sandbox.probe(crate::support::WRITABLE, "write revoke x").prints("");
}
