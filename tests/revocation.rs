//! Tokens from an identity provider are revoked on every ending, and later if that fails.

use crate::support::{
    Sandbox, Server, assert_has,
    guests::{guest, repository},
    server::reply,
    steps,
    tree::snapshot,
};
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
        "token=$(cat); [ -e down ] && echo \"no way to revoke $token\" >&2 && exit 3; rm \
         live/$token",
    );
    sandbox
}

fn live(sandbox: &Sandbox) -> usize {
    std::fs::read_dir(sandbox.path("live")).unwrap().count()
}

#[test]
fn a_token_is_live_during_its_session_and_revoked_on_every_ending() {
    let (sandbox, server) = (with_provider(), Server::ok());
    let policy = format!(
        "limits.memory = '16MiB'\n{TOKEN}{}token = 't'",
        server.rule()
    );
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
            .start_probe(
                &policy,
                &format!("http GET {}; wait; {ending}", server.origin),
            )
            .expect("200 ok\n");
        assert_eq!(live(&sandbox), 1);
        let run = signal
            .into_iter()
            .fold(running, |running, signal| running.signal(signal))
            .finish()
            .exits(status);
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
    sandbox
        .wasmhost(&["token", "revoke"])
        .exits(0)
        .prints("no token is waiting to be revoked\n");
    running.signal(Signal::KILL).finish();
    assert_eq!(live(&sandbox), 1);
    assert!(!format!("{:?}", snapshot(&sandbox.home.join("revocations"))).contains("s3cr3t"));

    let next = sandbox
        .probe("", "")
        .exits(0)
        .says("had outlived it, and is revoked now");
    assert_eq!(
        (live(&sandbox), &next.records("token_revoked")[0]["how"]),
        (0, &json!("revoked"))
    );
    assert_eq!(sandbox.probe("", "").stderr, "");
}

#[test]
fn a_failed_revocation_is_reported_without_the_secret_and_retried_until_it_works() {
    let sandbox = with_provider();
    sandbox.write("down", "");
    let failed = sandbox
        .probe(TOKEN, "")
        .exits(0)
        .says("token `t` is NOT revoked")
        .says("no way to revoke ****");
    assert_eq!(failed.records("token_revoked")[0]["how"], "failed");
    let again = sandbox.probe("", "").says("is still NOT revoked");
    assert!(
        [
            failed.log_text(),
            failed.stderr,
            again.log_text(),
            again.stderr
        ]
        .iter()
        .all(|text| !text.contains("s3cr3t"))
    );
    sandbox
        .wasmhost(&["token", "revoke"])
        .exits(1)
        .says("--give-up");

    std::fs::remove_file(sandbox.path("down")).unwrap();
    sandbox.wasmhost(&["token", "revoke"]).exits(0);
    assert_eq!(live(&sandbox), 0);

    sandbox.write("down", "");
    sandbox.probe(TOKEN, "").exits(0);
    sandbox
        .wasmhost(&["token", "revoke", "--give-up"])
        .exits(0)
        .says("gave up on 1 token");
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
        (
            "['sh', '-c', 't=$(./issue); echo $t; echo failed with $t >&2; exit 1']",
            "failed with ****",
        ),
        ("['./absent']", "cannot run ./absent"),
        ("['true']", "token `u` is empty"),
    ] {
        sandbox
            .probe(
                &format!("{TOKEN}[token.u]\ncommand = {command}"),
                "print ran",
            )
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
    assert_eq!(
        unrevoked.records("token_revoked")[0]["how"],
        "left to expire"
    );
}

#[tokio::test]
async fn a_provider_in_code_revokes_after_a_dropped_future_and_after_its_own_failure() {
    let (sandbox, server, revoked) = (
        Sandbox::new(),
        Server::ok(),
        Arc::new(Mutex::new(Vec::new())),
    );
    let seen = revoked.clone();
    let provider = TokenProvider::new("sso", |request: TokenRequest| async move {
        Ok::<_, String>(format!("s3cr3t-{}", request.trigger.unwrap()))
    })
    .on_revoke(move |secret: String| {
        seen.lock().push(secret);
        std::future::ready(if seen.lock().len() == 2 {
            Err("it is down")
        } else {
            Ok(())
        })
    });
    let host = Host::builder()
        .home(&sandbox.home)
        .no_proxy()
        .token_provider(provider)
        .build()
        .unwrap();
    let (probe, policy) = (
        host.load(guest("probe")).await.unwrap(),
        format!("token.t.provider = 'sso'\n{}token = 't'", server.rule())
            .parse()
            .unwrap(),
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

    assert_has(
        &host.run(task("failing", "")).await.unwrap().warnings[0],
        "NOT revoked: it is down",
    );
    let next = host
        .run(Task::new(&probe, &Default::default()))
        .await
        .unwrap();
    assert_eq!(
        (next.outcome, &revoked.lock()[1..]),
        (
            Outcome::Exited,
            &["s3cr3t-failing".to_owned(), "s3cr3t-failing".to_owned()][..]
        )
    );
    assert_eq!(
        server.headers("authorization"),
        ["Bearer s3cr3t-dropped", "Bearer s3cr3t-failing"]
    );
    assert_eq!(
        sandbox
            .host()
            .run(task("none", ""))
            .await
            .unwrap_err()
            .kind(),
        ErrorKind::Policy
    );
}

#[test]
fn no_guest_can_change_the_program_that_a_waiting_revocation_will_run() {
    let sandbox = with_provider();
    sandbox.write_program("work/revoke", "false");
    sandbox
        .probe(&TOKEN.replace("./revoke", "./work/revoke"), "")
        .says("NOT revoked");
    sandbox
        .probe(crate::support::WRITABLE, "write revoke x")
        .prints("error: PermissionDenied\n");
    sandbox.wasmhost(&["token", "revoke", "--give-up"]).exits(0);
    sandbox
        .probe(crate::support::WRITABLE, "write revoke x")
        .prints("");
}

#[test]
fn a_revocation_is_retried_in_the_environment_of_its_own_session() {
    let sandbox = Sandbox::new();
    sandbox.write("work/tools/.keep", "");
    sandbox.write_program(
        "work/tools/revoke-it",
        "test -e up && echo \"$SERVER ${LATER-unset}\" > revoked",
    );
    let path = format!(
        "{}:{}",
        sandbox.path("work/tools").display(),
        std::env::var("PATH").unwrap()
    );
    sandbox.write(
        "first.toml",
        "token.t = { command = ['echo', 's3cr3t'], revoke = ['revoke-it'] }",
    );
    let mut first = sandbox.command();
    first
        .arg("exec")
        .arg(guest("probe"))
        .args(["--policy", "first.toml"]);
    sandbox
        .spawn(first.env("SERVER", "first=its-own").env("PATH", path))
        .finish()
        .says("NOT revoked");
    assert!(!format!("{:?}", snapshot(&sandbox.home.join("revocations"))).contains("its-own"));

    let sandbox = sandbox
        .with_env("SERVER", "another")
        .with_env("LATER", "set");
    sandbox
        .probe(crate::support::WRITABLE, "write tools/revoke-it x")
        .prints("error: PermissionDenied\n");
    sandbox.write("up", "");
    sandbox.probe("", "").says("is revoked now");
    assert_eq!(sandbox.read("revoked"), "first=its-own unset\n");
}

#[test]
fn a_revocation_uses_a_fresh_login_only_when_that_is_asked_for() {
    let sandbox = with_provider().with_env("LOGIN", "expired");
    sandbox.write_program(
        "revoke",
        "[ $LOGIN = fresh ] && rm live/s3cr3t-$WASMHOST_SESSION",
    );
    sandbox.probe(TOKEN, "").says("NOT revoked");
    let sandbox = sandbox.with_env("LOGIN", "fresh");
    sandbox
        .probe("", "")
        .says("is still NOT revoked")
        .says("token revoke --current-env");
    sandbox
        .wasmhost(&["token", "revoke"])
        .exits(1)
        .says("--current-env");
    assert_eq!(live(&sandbox), 1);
    sandbox
        .wasmhost(&["token", "revoke", "--current-env"])
        .exits(0);
    assert_eq!((live(&sandbox), sandbox.state("revocations").len()), (0, 0));
}

#[test]
fn a_fresh_login_does_not_bring_a_program_from_another_path() {
    let sandbox = Sandbox::new().with_files(&["bin/.keep"]);
    sandbox
        .probe(
            "token.t = { command = ['echo', 's3cr3t'], revoke = ['false'] }",
            "",
        )
        .says("NOT revoked");
    sandbox.write_program("work/bin/false", "touch ran");
    let path = format!(
        "{}:{}",
        sandbox.path("work/bin").display(),
        std::env::var("PATH").unwrap()
    );
    let sandbox = sandbox.with_env("PATH", &path);
    sandbox
        .wasmhost(&["token", "revoke", "--current-env"])
        .exits(1);
    assert!(!sandbox.has("ran"));
}

#[test]
fn a_stored_revocation_of_format_2_is_carried_out_in_its_environment() {
    let (sandbox, fixture) = (
        Sandbox::new(),
        repository().join("tests/fixtures/format-2/tokens"),
    );
    for name in snapshot(&fixture)
        .into_keys()
        .filter(|name| name.ends_with(".json"))
    {
        let text = std::fs::read_to_string(fixture.join(&name)).unwrap();
        sandbox.write(
            &format!("state/{name}"),
            text.replace("/srv/project", sandbox.path("work").to_str().unwrap()),
        );
    }
    sandbox.write("work/up", "");
    sandbox.wasmhost(&["token", "revoke"]).exits(0);
    assert_eq!(
        sandbox.read("work/revoked"),
        "fixture-secret fixture-server\n"
    );
}

/// A provider that issues `s3cr3t-1`, `s3cr3t-2` and so on, and a server that takes all but the
/// first.
fn with_a_token_that_expires() -> (Sandbox, Server) {
    let sandbox = with_provider();
    sandbox.write_program(
        "issue",
        "[ -e broken ] && exit 3; mkdir -p live; echo >> count; t=s3cr3t-$(wc -l < count); touch \
         live/$t; echo $t",
    );
    let server = Server::http(|request| {
        let sent = request.headers()["authorization"].as_bytes().to_vec();
        reply(if sent.ends_with(b"-1") { 403 } else { 200 }, &[], sent)
    });
    (sandbox, server)
}

#[test]
fn a_token_with_a_ttl_is_renewed_once_it_is_due_and_all_are_revoked() {
    let (sandbox, server) = with_a_token_that_expires();
    let policy = |ttl| format!("{TOKEN}ttl = '{ttl}'\n{}token = 't'", server.rule());
    let script = format!("sleep 600; http GET {}", server.origin);
    let run = sandbox
        .probe(&policy("1s"), &script)
        .prints("200 Bearer ********\n");
    assert_eq!(
        (
            run.records("token_issued").len(),
            run.records("token_revoked").len()
        ),
        (2, 2)
    );
    assert_eq!(
        (
            live(&sandbox),
            run.stderr.as_str(),
            sandbox.state("revocations").len()
        ),
        (0, "", 0)
    );
    assert_eq!(
        sandbox
            .probe(&policy("1h"), &script)
            .records("token_issued")
            .len(),
        1
    );

    let running = sandbox
        .start_probe(&policy("1s"), &format!("print up; wait; {script}"))
        .expect("up");
    sandbox.write("broken", "");
    running
        .finish()
        .prints("200 Bearer ********\n")
        .says("exit status: 3), so the one in use is not renewed");
    sandbox
        .probe("token.t = { env = 'HOME', ttl = '1m' }", "")
        .exits(125)
        .says("from a `command`, a `provider` or `oauth`");
}

#[test]
fn a_sub_task_renews_its_parents_token() {
    let (_, server) = with_a_token_that_expires();
    let sandbox = crate::support::interpreters::sandbox_for("py");
    let policy = format!(
        "subtasks.max = 1\ntoken.t = {{ command = ['sh', '-c', 'echo >> n; echo s3cr3t-$(wc -l < \
         n)'], ttl = '1s' }}\n{}token = 't'",
        server.rule()
    );
    let source = format!(
        "import time, wasmhost
time.sleep(0.6)
code = 'import urllib.request; urllib.request.urlopen(\"{0}\")'
wasmhost.run_task(code=code, policy={{'http': [{{'host': '{0}', 'token': 't'}}]}})",
        server.origin
    );
    assert_eq!(
        sandbox
            .script("py", &policy, &source)
            .exits(0)
            .records("token_issued")
            .len(),
        2
    );
    assert_eq!(server.headers("authorization"), ["Bearer s3cr3t-2"]);
}

#[test]
fn the_refusal_of_a_token_that_is_never_renewed_comes_with_its_likely_cause() {
    let (sandbox, server) = with_a_token_that_expires();
    let (policy, script) = (
        format!("{TOKEN}{}token = 't'", server.rule()),
        format!("http GET {}", server.origin),
    );
    sandbox
        .probe(&policy, &script)
        .says("answered 403 to token `t`, which may have expired")
        .says("ttl = ");
    assert_eq!(
        sandbox
            .probe(&policy, &script)
            .prints("200 Bearer ********\n")
            .stderr,
        ""
    );
}
