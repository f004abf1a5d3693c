//! Each limit ends a session under its own name, and lets the same guest through when it is raised.

use crate::support::{
    Run, Sandbox, Server, WRITABLE, assert_has,
    server::{reply, reply_slowly},
};
use rustix::process::Signal;
use std::time::Duration;

#[track_caller]
fn assert_stopped_by(limit: &str, sandbox: &Sandbox, run: Run) -> Run {
    let run = run.exits(124).says(&format!("limits.{limit} is"));
    assert_eq!(
        (
            &run.report["outcome"],
            &run.report["limit"],
            &run.report["exit_code"]
        ),
        (&"limit".into(), &limit.into(), &().into())
    );
    sandbox
        .wasmhost(&["audit", "verify", run.session()])
        .exits(0);
    run
}

/// Runs `script` under `tight`, which must stop it, and under `roomy`, which must not.
#[track_caller]
fn assert_fires(limit: &str, [tight, roomy]: [&str; 2], grants: &str, script: &str) -> Run {
    let sandbox = Sandbox::new().with_files(&["a"]);
    let run = assert_stopped_by(
        limit,
        &sandbox,
        sandbox.probe(&format!("limits.{limit} = {tight}\n{grants}"), script),
    );
    assert_eq!(
        std::fs::read_dir(sandbox.path("work")).unwrap().count(),
        1,
        "a stopped session applies nothing"
    );
    let passed = sandbox
        .probe(&format!("limits.{limit} = {roomy}\n{grants}"), script)
        .exits(0);
    assert!(!passed.stdout.contains("error"), "{passed:?}");
    run
}

#[test]
fn fuel() {
    let run = assert_fires("fuel", ["100_000", "'unlimited'"], "", "alloc 4");
    assert_eq!(run.report["usage"]["fuel"], 100_000);
    assert!(
        Sandbox::new().probe("", "alloc 4").report["usage"]["fuel"]
            .as_u64()
            .unwrap()
            > 100_000,
        "fuel is metered without a cap too"
    );
}

#[test]
fn memory_names_the_size_refused_and_is_not_a_trap() {
    let run = assert_fires("memory", ["'32MiB'", "'64MiB'"], "", "alloc 40");
    assert_has(
        run.report["message"].as_str().unwrap(),
        "the guest asked for 41.",
    );
    assert!(run.report["usage"]["memory_bytes"].as_u64().unwrap() < 32 << 20);
}

#[test]
fn memory_adds_up_every_memory_and_table() {
    let sandbox = Sandbox::new();
    for (declarations, fits) in [
        ("(memory 200)", true),
        ("(memory 200) (memory 200)", false),
        ("(memory 200) (table 1000000 funcref)", false),
    ] {
        let module = format!(
            r#"(module {declarations} (export "memory" (memory 0)) (func (export "_start")))"#
        );
        sandbox.write("m.wasm", wat::parse_str(module).unwrap());
        let run = sandbox
            .start(&sandbox.path("m.wasm"), "limits.memory = '16MiB'", &[])
            .finish();
        _ = if fits {
            run.exits(0)
        } else {
            assert_stopped_by("memory", &sandbox, run)
        };
    }
}

#[test]
fn output_is_cut_exactly_at_the_limit_and_counts_both_streams() {
    let run = assert_fires("output", ["'1KiB'", "'1025B'"], "", "eprint e; flood 1024");
    assert_eq!(run.stdout.len(), 1023);
}

#[test]
fn disk_counts_logical_size_and_is_given_back() {
    assert_fires("disk", ["'1MiB'", "'2MiB'"], WRITABLE, "fill big 2");
    assert_fires(
        "disk",
        ["'1MiB'", "'2MiB'"],
        WRITABLE,
        "resize sparse 2000000",
    );
    Sandbox::new()
        .probe(
            &format!("limits.disk = '1MiB'\n{WRITABLE}"),
            "fill a 1; rm a; fill b 1; fill b 1",
        )
        .exits(0)
        .prints("");
}

#[test]
fn files() {
    assert_fires(
        "files",
        ["10", "11"],
        WRITABLE,
        "mkdir d; symlink a s; ln a h; many d 8 x",
    );
}

#[test]
fn handles() {
    assert_fires("handles", ["50", "200"], WRITABLE, "hold a 100");
}

#[test]
fn http_requests() {
    let server = Server::ok();
    assert_fires(
        "http_requests",
        ["2", "3"],
        &server.rule(),
        &format!("http GET {};", server.origin).repeat(3),
    );
    assert_eq!(server.requests().len(), 2 + 3);
}

#[test]
fn http_bytes_count_both_ways() {
    let server = Server::http(|request| {
        reply(
            200,
            &[],
            vec![
                0;
                if request.method() == "GET" {
                    2 << 20
                } else {
                    0
                }
            ],
        )
    });
    for request in [
        "GET {} size",
        "POST {} before=2000000",
        "POST {} after=2000000",
    ] {
        assert_fires(
            "http_bytes",
            ["'1MiB'", "'3MiB'"],
            &server.rule(),
            &format!("http {}", request.replace("{}", &server.origin)),
        );
    }
}

#[test]
fn audit() {
    let run = assert_fires("audit", ["'64KiB'", "'1MiB'"], "", "clock 2000");
    assert!(run.log_text().len() < 66 << 10);
}

#[test]
fn audit_holds_against_one_payload_that_is_logged_in_full() {
    let server = Server::ok();
    let grants = format!("audit.payloads = 'full'\n{}", server.rule());
    for script in [
        "random 2000000 1".to_owned(),
        format!("http POST {} before=700000", server.origin),
    ] {
        assert!(
            assert_fires("audit", ["'1MiB'", "'8MiB'"], &grants, &script)
                .log_text()
                .len()
                < 1100 << 10,
            "{script}"
        );
    }
}

// These guests never end by themselves, so that each test ends at all is what shows that the
// timeout fired.
#[test]
fn timeout_fires_whatever_the_guest_is_doing() {
    let drip = Server::http(|_| {
        reply_slowly(
            &[],
            futures::stream::repeat("x".into()),
            Duration::from_secs(1),
        )
    });
    let silent = Server::verbatim(b"", false);
    let sandbox = Sandbox::new();
    let policy = format!(
        "limits = {{ timeout = '1s', audit = 'unlimited', output = 'unlimited' }}\n{}{}",
        drip.rule(),
        silent.rule()
    );
    let forever = u64::MAX;
    for script in [
        "sleep 999999999".to_owned(),
        "spin".to_owned(),
        "wait".to_owned(),
        format!("clock {forever}"),
        format!("random 1000000 {forever}"),
        format!("flood {forever}"),
        format!("http GET {}", drip.origin),
        format!("http GET {}", silent.origin),
    ] {
        let run = assert_stopped_by(
            "timeout",
            &sandbox,
            sandbox.start_probe(&policy, &script).wait_untended(),
        );
        assert!(
            run.report["usage"]["wall_ms"].as_f64().unwrap() >= 1000.0,
            "{script}"
        );
    }
}

#[test]
fn timeout_covers_a_start_function_that_never_returns() {
    let sandbox = Sandbox::new();
    sandbox.write("m.wasm", wat::parse_str(r#"(module (memory (export "memory") 1) (func $spin (loop (br 0))) (start $spin) (func (export "_start")))"#).unwrap());
    assert_stopped_by(
        "timeout",
        &sandbox,
        sandbox
            .start(&sandbox.path("m.wasm"), "limits.timeout = '200ms'", &[])
            .finish(),
    );
}

#[test]
fn a_signal_ends_the_session_cleanly_and_applies_nothing() {
    let policy = format!("limits.timeout = 'unlimited'\nchanges.commit = 'always'\n{WRITABLE}");
    for (signal, status) in [(Signal::INT, 130), (Signal::TERM, 143)] {
        for busy in ["spin", "wait", "random 1000000 999999999"] {
            let sandbox = Sandbox::new();
            let run = sandbox
                .start_probe(&policy, &format!("write a hi; print ready; {busy}"))
                .expect("ready")
                .signal(signal)
                .wait_untended()
                .exits(status);
            assert_eq!(
                (&run.report["outcome"], &run.report["commit"]),
                (&"cancelled".into(), &"discarded".into())
            );
            assert!(!sandbox.has("work/a") && sandbox.state("staging").is_empty());
            sandbox.wasmhost(&["audit", "verify", "last"]).exits(0);
        }
    }
}
