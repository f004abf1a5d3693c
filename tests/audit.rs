//! The signed log, and the `audit` commands.

use crate::support::{Sandbox, Server, WRITABLE, assert_has, guests::guest};
use rustix::process::Signal;
use serde_json::{Value, json};
use std::{fs, os::unix::fs::MetadataExt};
use wasmhost::{AuditLog, ErrorKind};

#[test]
fn a_log_starts_with_the_policy_in_force_ends_with_the_report_and_is_private() {
    let run = Sandbox::new().probe("limits.timeout = '5s'", "print hi");
    let (start, end) = (&run.records("start")[0], run.records("").pop().unwrap());
    assert_eq!(
        [&start["format"], &start["session"], &start["trigger"]],
        [&json!(1), &run.report["session"], &json!("test")]
    );
    assert_eq!(
        [
            &start["policy"]["limits"]["timeout"],
            &start["policy"]["limits"]["memory"]
        ],
        ["5s", "512MiB"]
    );
    assert_eq!(
        [&end["kind"], &end["outcome"], &end["usage"]],
        [&json!("end"), &run.report["outcome"], &run.report["usage"]]
    );
    assert_eq!(
        fs::metadata(run.report["audit"].as_str().unwrap())
            .unwrap()
            .mode()
            & 0o777,
        0o600
    );
}

#[test]
fn payloads_are_digests_unless_the_policy_wants_them_whole() {
    let (sandbox, text) = (Sandbox::new(), "x".repeat(100));
    let written = |policy: &str| {
        let calls = sandbox
            .probe(policy, &format!("print {text}"))
            .records("call");
        calls
            .into_iter()
            .map(|call| call["args"]["contents"].clone())
            .find(Value::is_object)
            .unwrap()
    };
    let sha256 = "09ecb6ebc8bcefc733f6f2ec44f791abeed6a99edf0cc31519637898aebd52d8";
    assert_eq!(
        written(""),
        json!({ "len": 100, "sha256": sha256, "preview": text[..64] })
    );
    assert_eq!(
        written("audit.payloads = 'full'"),
        json!({ "len": 100, "sha256": sha256, "text": text })
    );
}

#[test]
fn verification_fails_on_any_byte_changed_dropped_added_or_moved() {
    let sandbox = Sandbox::new();
    let whole = sandbox
        .start(&guest("hello"), "", &[])
        .finish()
        .log_text()
        .into_bytes();
    let key = sandbox.host().audit_key();
    let verify = |bytes: &[u8]| {
        sandbox.write("copy.jsonl", bytes);
        AuditLog::open(sandbox.path("copy.jsonl"))
            .unwrap()
            .verify(&key)
    };
    verify(&whole).unwrap();
    for at in 0..whole.len() {
        let (before, after) = (&whole[..at], &whole[at + 1..]);
        for altered in [
            [before, &[whole[at] ^ 0x20], after].concat(),
            [before, after].concat(),
            [before, &[whole[at], b' '], after].concat(),
        ] {
            assert!(verify(&altered).is_err(), "at byte {at}");
        }
    }
    let mut lines: Vec<&[u8]> = whole.split_inclusive(|byte| *byte == b'\n').collect();
    assert_eq!(
        verify(&lines[..lines.len() - 1].concat())
            .unwrap_err()
            .kind(),
        ErrorKind::Unsealed
    );
    assert!(verify(&[&whole[..], &whole].concat()).is_err());
    lines.swap(1, 2);
    assert_eq!(
        verify(&lines.concat()).unwrap_err().kind(),
        ErrorKind::Tampered
    );
}

#[test]
fn one_sessions_log_cannot_stand_in_for_anothers_and_its_diff_is_covered() {
    let sandbox = Sandbox::new();
    let (innocent, guilty) = (
        sandbox.probe("", ""),
        sandbox.probe(WRITABLE, "write a bad"),
    );
    sandbox.write(
        &format!("state/sessions/{}/changes.diff", guilty.session()),
        "",
    );
    sandbox
        .wasmhost(&["audit", "verify", guilty.session()])
        .exits(1)
        .says("changes.diff beside it was altered");
    fs::remove_file(
        sandbox
            .home
            .join("sessions")
            .join(guilty.session())
            .join("changes.diff"),
    )
    .unwrap();
    sandbox
        .wasmhost(&["audit", "verify", guilty.session()])
        .exits(1)
        .says("changes.diff beside it is missing");
    fs::write(
        guilty.report["audit"].as_str().unwrap(),
        innocent.log_text(),
    )
    .unwrap();
    sandbox
        .wasmhost(&["audit", "verify", guilty.session()])
        .exits(1)
        .says("it is the log of session");
}

#[test]
fn a_log_verifies_on_another_machine_only_with_its_own_key() {
    let (writer, auditor) = (Sandbox::new(), Sandbox::new());
    auditor.write("copy.jsonl", writer.probe("", "").log_text());
    auditor.write(
        "writer.pub",
        writer.wasmhost(&["audit", "key"]).exits(0).stdout,
    );
    auditor
        .wasmhost(&["audit", "verify", "copy.jsonl"])
        .exits(1)
        .says("--key");
    assert_has(
        auditor
            .wasmhost(&["audit", "verify", "copy.jsonl", "--key", "writer.pub"])
            .exits(0)
            .stdout,
        "whole and unaltered",
    );
    auditor
        .wasmhost(&["audit", "verify", "copy.jsonl", "--key", "copy.jsonl"])
        .exits(125)
        .says("not an Ed25519 public key");
}

#[test]
fn a_killed_session_leaves_a_log_that_can_be_read_and_is_unsealed() {
    let sandbox = Sandbox::new();
    let running = sandbox.start_probe("", "print ready; wait").expect("ready");
    assert_has(sandbox.wasmhost(&["audit", "list"]).stdout, "running");
    running.signal(Signal::KILL).finish();
    sandbox
        .wasmhost(&["audit", "verify", "last"])
        .exits(1)
        .says("is unsealed, so it proves nothing");
    assert_has(sandbox.wasmhost(&["audit", "list"]).stdout, "unsealed");
    let shown = sandbox.wasmhost(&["audit", "show", "last"]).exits(0).stdout;
    ["probe.wasm", "NOT VERIFIED"]
        .iter()
        .for_each(|part| assert_has(&shown, part));
}

#[test]
fn a_log_that_cannot_be_written_stops_the_session_before_its_next_effect() {
    let (sandbox, server) = (Sandbox::new().behind_no_wall(), Server::ok());
    sandbox.probe(&(server.rule() + WRITABLE), "").exits(0);
    // A limit on file size stands in for a full disk.
    let script = r#"trap "" XFSZ; ulimit -f 64; exec "$@""#;
    let mut shell = sandbox.tool("sh");
    shell
        .args(["-c", script, "sh", env!("CARGO_BIN_EXE_wasmhost"), "exec"])
        .arg(guest("probe"))
        .args(["-p", "task.toml", "--"]);
    shell.args(crate::support::steps(&format!(
        "write a hi; clock 5000; http GET {}",
        server.origin
    )));
    sandbox
        .spawn(&mut shell)
        .finish()
        .exits(125)
        .says("cannot write the audit log");
    assert!(server.connections() == 0 && !sandbox.has("work/a"));
    sandbox
        .wasmhost(&["audit", "verify", "last"])
        .exits(1)
        .says("unsealed");
}

#[test]
fn the_timeline_tells_the_story_and_folds_the_noise() {
    let (sandbox, server) = (Sandbox::new().with_files(&["in.txt"]), Server::ok());
    let script = format!(
        "clock 3000; stat in.txt; show in.txt; write .git x; http GET {0}; http POST {0}; mkdir \
         d; many d 100 x",
        server.origin
    );
    sandbox
        .probe(
            &format!("{WRITABLE}{}methods = ['GET']", server.rule()),
            &script,
        )
        .exits(0);
    let shown = sandbox.wasmhost(&["audit", "show", "last"]).exits(0).stdout;
    for part in [
        "read      /work/in.txt  6 B",
        "DENIED    write /work/.git",
        "request   GET",
        "response  200",
        "DENIED    POST",
        "and more:",
        "3000 wasi:clocks",
        "exited 0; changes applied",
        "records verified",
    ] {
        assert_has(&shown, part);
    }
    assert!(shown.lines().count() < 70, "{shown}");
    assert!(
        sandbox
            .wasmhost(&["audit", "show", "last", "--all"])
            .stdout
            .lines()
            .count()
            > 3000
    );
}

#[test]
fn a_session_is_found_by_id_prefix_last_or_path() {
    let sandbox = Sandbox::new();
    sandbox
        .wasmhost(&["audit", "show", "last"])
        .exits(125)
        .says("no sessions yet");
    let (first, second) = (sandbox.probe("", ""), sandbox.probe("", "exit 3"));
    for (query, run) in [
        (first.session(), &first),
        (&first.session()[..14], &first),
        ("last", &second),
        (first.report["audit"].as_str().unwrap(), &first),
    ] {
        assert_has(
            sandbox
                .wasmhost(&["audit", "verify", query])
                .exits(0)
                .stdout,
            run.session(),
        );
    }
    sandbox
        .wasmhost(&["audit", "show", &first.session()[..2]])
        .exits(125)
        .says("matches 2 sessions");
    sandbox
        .wasmhost(&["audit", "show", "zzz"])
        .exits(125)
        .says("no session matches");
    let listed: Value =
        serde_json::from_str(&sandbox.wasmhost(&["audit", "list", "--json"]).stdout).unwrap();
    assert_eq!(
        [&listed[0]["session"], &listed[1]["exit_code"]],
        [&first.report["session"], &json!(3)]
    );
}

#[test]
fn pruning_spares_recent_logs_running_sessions_and_held_changes() {
    let sandbox = Sandbox::new();
    let policy = format!("changes.commit = 'review'\n{WRITABLE}");
    let (old, held) = (
        sandbox.probe(&policy, ""),
        sandbox.probe(&policy, "write a hi"),
    );
    let running = sandbox
        .start_probe(&policy, "print ready; wait")
        .expect("ready");
    sandbox
        .wasmhost(&["audit", "prune"])
        .prints("removed the logs of 0 sessions\n");
    sandbox
        .wasmhost(&["audit", "prune", "--older-than", "0s"])
        .prints("removed the logs of 1 session\n");
    sandbox
        .wasmhost(&["audit", "verify", old.session()])
        .exits(125);
    sandbox
        .wasmhost(&["audit", "verify", running.finish().session()])
        .exits(0);
    sandbox
        .wasmhost(&["changes", "apply", held.session()])
        .exits(0);
    assert_eq!(sandbox.read("work/a"), "hi");
}
