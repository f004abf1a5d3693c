//! The Rust API, as an embedder uses it.

use crate::support::{Sandbox, WRITABLE, assert_has, guests::guest, steps};
use parking_lot::Mutex;
use std::sync::Arc;
use tokio::io::{AsyncReadExt, DuplexStream};
use wasmhost::{AuditLog, Commit, ErrorKind, Host, Outcome, Policy, Program, Task};

async fn ready_to_probe(sandbox: &Sandbox) -> (Host, Program, Policy) {
    sandbox.write(
        "task.toml",
        format!("limits.timeout = 'unlimited'\n{WRITABLE}"),
    );
    let host = sandbox.host();
    let probe = host.load(guest("probe")).await.unwrap();
    (
        host,
        probe,
        Policy::load(sandbox.path("task.toml")).unwrap(),
    )
}

/// A task that stages a file, prints a byte and then spins, and the other end of its stdout.
fn endless(probe: &Program, policy: &Policy) -> (Task, DuplexStream) {
    let (ours, theirs) = tokio::io::duplex(64);
    (
        Task::new(probe, policy)
            .args(steps("write a hi; print x; spin"))
            .stdout_to(theirs),
        ours,
    )
}

#[tokio::test]
async fn nothing_of_one_session_is_in_the_next_or_in_a_failure_to_load() {
    let sandbox = Sandbox::new();
    let (host, probe, policy) = ready_to_probe(&sandbox).await;
    let first = host
        .run(Task::new(&probe, &policy).args(steps("count; count; eprint first; read ../x")))
        .await
        .unwrap();
    assert_eq!(
        (&first.stdout[..4], &first.stderr[..], first.denials.len()),
        (&b"1\n2\n"[..], &b"first"[..], 1)
    );

    let error = host
        .load_bytes("broken.wasm", "not wasm")
        .await
        .unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Program);
    assert!(!error.to_string().contains("first"));

    let second = host
        .run(Task::new(&probe, &policy).args(["count"]))
        .await
        .unwrap();
    assert_eq!(
        (&second.stdout[..], &second.stderr[..], second.denials.len()),
        (&b"1\n"[..], &b""[..], 0)
    );
    assert_ne!(first.session, second.session);
}

#[test]
fn a_policy_is_the_same_from_text_and_from_a_value() {
    let text: Policy = "limits.timeout = '5s'\n[[http]]\nhost = 'a.example'\ntoken = \
                        't'\n[token.t]\nenv = 'T'"
        .parse()
        .unwrap();
    let value = serde_json::json!({ "limits": { "timeout": "5s", "fuel": null }, "http": [{ "host": "a.example", "token": "t" }], "token": { "t": { "env": "T" } } });
    assert_eq!(
        format!("{:?}", Policy::from_value(&value).unwrap()),
        format!("{text:?}")
    );
    assert_has(
        Policy::from_value(&serde_json::json!({ "limts": {} }))
            .unwrap_err()
            .to_string(),
        "did you mean `limits`?",
    );
    assert_has(
        Policy::from_value(&[1]).unwrap_err().to_string(),
        "not a map",
    );
}

#[tokio::test]
async fn the_library_checks_the_pin_too() {
    let sandbox = Sandbox::new();
    let (host, probe, _) = ready_to_probe(&sandbox).await;
    for (digest, outcome) in [
        ("0".repeat(64), Outcome::Refused),
        (probe.sha256().to_owned(), Outcome::Exited),
    ] {
        let policy = format!("program.sha256 = ['{digest}']").parse().unwrap();
        assert_eq!(
            host.run(Task::new(&probe, &policy)).await.unwrap().outcome,
            outcome
        );
    }
}

#[tokio::test]
async fn cancelling_returns_the_report_and_applies_nothing() {
    let sandbox = Sandbox::new();
    let (host, probe, policy) = ready_to_probe(&sandbox).await;
    let (task, mut stdout) = endless(&probe, &policy);
    let report = host
        .run(task.cancel_on(async move { stdout.read_u8().await }))
        .await
        .unwrap();
    assert_eq!(
        (report.outcome, report.commit),
        (Outcome::Cancelled, Some(Commit::Discarded))
    );
    assert!(!sandbox.has("work/a"));
    AuditLog::open(report.audit)
        .unwrap()
        .verify(&host.audit_key())
        .unwrap();
}

#[tokio::test]
async fn dropping_the_future_stops_the_guest_and_shutdown_waits_for_the_seal() {
    let sandbox = Sandbox::new();
    let (host, probe, policy) = ready_to_probe(&sandbox).await;
    let (task, mut stdout) = endless(&probe, &policy);
    tokio::select! {
        report = host.run(task) => panic!("{report:?}"),
        _ = stdout.read_u8() => {}
    }
    host.shutdown().await;
    host.audit_log("last")
        .unwrap()
        .verify(&host.audit_key())
        .unwrap();
    assert_eq!(
        host.sessions(1).unwrap()[0].outcome,
        Some(Outcome::Cancelled)
    );
    assert!(!sandbox.has("work/a") && sandbox.state("staging").is_empty());
}

#[tokio::test]
async fn greedy_guests_do_not_starve_others_on_one_thread() {
    let sandbox = Sandbox::new();
    let (host, probe, policy) = ready_to_probe(&sandbox).await;
    let stop = tokio_util::sync::CancellationToken::new();
    let spawn = |script: &str| {
        let (host, task) = (
            host.clone(),
            Task::new(&probe, &policy)
                .args(steps(script))
                .cancel_on(stop.clone().cancelled_owned()),
        );
        tokio::spawn(async move { host.run(task).await.unwrap() })
    };
    let greedy = [spawn("spin"), spawn("random 1000000 999999999")];
    let modest: Vec<_> = (0..20)
        .map(|index| spawn(&format!("sleep 5; print {index}")))
        .collect();
    for (index, session) in modest.into_iter().enumerate() {
        assert_eq!(session.await.unwrap().stdout, index.to_string().as_bytes());
    }
    stop.cancel();
    for session in greedy {
        assert_eq!(session.await.unwrap().outcome, Outcome::Cancelled);
    }
}

#[tokio::test]
async fn an_embedder_sees_the_session_and_its_denials_in_tracing() {
    #[derive(Clone, Default)]
    struct Lines(Arc<Mutex<Vec<u8>>>);

    impl std::io::Write for Lines {
        fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
            self.0.lock().write(bytes)
        }

        fn flush(&mut self) -> std::io::Result<()> {
            Ok(())
        }
    }

    let (sandbox, lines) = (Sandbox::new(), Lines::default());
    let writer = lines.clone();
    // Global, because tracing caches for all threads whether anyone listens.
    tracing::subscriber::set_global_default(
        tracing_subscriber::fmt()
            .with_writer(move || writer.clone())
            .finish(),
    )
    .unwrap();
    let (host, probe, policy) = ready_to_probe(&sandbox).await;
    let report = host
        .run(
            Task::new(&probe, &policy)
                .args(["read", "../x"])
                .trigger("nightly"),
        )
        .await
        .unwrap();

    let text = String::from_utf8(lines.0.lock().clone()).unwrap();
    let ours: Vec<&str> = text
        .lines()
        .filter(|line| line.contains(&format!("session{{id=\"{}\"", report.session)))
        .collect();
    assert_has(ours[0], "denial denied=\"read /work/../x\"");
    assert_has(ours[1], "trigger=\"nightly\" outcome=exited");
}

#[tokio::test]
async fn memory_that_is_used_again_is_as_new_also_when_more_sessions_run_than_the_pool_holds() {
    // Traps unless its data is as it was built and the page that it grows is zero, and then
    // overwrites both.
    let scribbler = r#"(module (import "wasi_snapshot_preview1" "fd_read" (func $read (param i32 i32 i32 i32) (result i32)))
        (memory (export "memory") 1) (data (i32.const 8) "\07")
        (func (export "_start") (local $page i32)
            (local.set $page (i32.shl (memory.grow (i32.const 1)) (i32.const 16)))
            (if (i32.or (i32.ne (i32.load (i32.const 8)) (i32.const 7)) (i32.load (local.get $page))) (then unreachable))
            (i32.store (i32.const 8) (i32.const -1)) (i32.store (local.get $page) (i32.const -1))
            (i64.store (i32.const 16) (i64.const 0x1_0000_0020))
            (drop (call $read (i32.const 0) (i32.const 16) (i32.const 1) (i32.const 24)))))"#;
    let sandbox = Sandbox::new();
    let host = Host::builder()
        .home(&sandbox.home)
        .isolation(wasmhost::Isolation::Off)
        .build()
        .unwrap();
    let program = host
        .load_bytes("scribbler.wasm", wat::parse_str(scribbler).unwrap())
        .await
        .unwrap();
    for _ in 0..3 {
        let (held_open, readers): (Vec<_>, Vec<_>) = (0..80).map(|_| tokio::io::duplex(1)).unzip();
        let sessions = readers
            .into_iter()
            .map(|stdin| host.run(Task::new(&program, &Policy::default()).stdin_from(stdin)));
        let closing = async {
            tokio::time::sleep(std::time::Duration::from_millis(200)).await;
            drop(held_open);
        };
        let (reports, ()) = tokio::join!(futures::future::join_all(sessions), closing);
        reports
            .into_iter()
            .map(Result::unwrap)
            .for_each(|report| assert!(report.succeeded(), "{report:?}"));
    }
}
