//! `audit search`.

use crate::{
    subtasks,
    support::{Sandbox, Server, WRITABLE, assert_has},
};
use rustix::process::Signal;
use serde_json::json;
use std::fs;

/// The sessions, oldest first.
#[track_caller]
fn found(sandbox: &Sandbox, flags: &str) -> Vec<String> {
    let words = format!("audit search --json {flags}");
    let run = sandbox
        .wasmhost(&Vec::from_iter(words.split_whitespace()))
        .exits(0);
    let sessions = run.result().as_array().unwrap().clone();
    Vec::from_iter(
        sessions
            .iter()
            .map(|it| it["session"].as_str().unwrap().to_owned()),
    )
}

#[test]
fn it_finds_who_read_wrote_sent_or_was_refused() {
    let (sandbox, server) = (
        Sandbox::new().with_files(&["keys/a.pem", "b.txt", ".env"]),
        Server::ok(),
    );
    sandbox.symlink("keys/a.pem", "work/link");
    let policy = format!("{WRITABLE}hide = ['.env']\n{}", server.rule());
    let request = format!("http GET {}", server.url("/x"));
    let scripts = [
        "read keys/a.pem",
        "stat keys/a.pem; write new.txt x",
        "read .env",
        &request,
        "read link",
        "ln keys/a.pem other; read other",
    ];
    let ids = scripts.map(|script| sandbox.probe(&policy, script).session().to_owned());
    let real = sandbox.path("work/keys").display().to_string();
    // The second time, the answers come from the index.
    for _ in 0..2 {
        for (flags, expected) in [
            ("--read a.pem", &[0, 4, 5][..]),
            ("--read *.pem", &[0, 4, 5]),
            ("--read /work/keys/", &[0, 4, 5]),
            ("--read ./work/keys/a.pem", &[0, 4, 5]),
            (&format!("--read {real}"), &[0, 4, 5]),
            ("--read /keys", &[]),
            ("--read pem", &[]),
            ("--read .env", &[]),
            ("--wrote new.txt", &[1]),
            ("--wrote * --read a.pem", &[5]),
            ("--denied", &[2]),
            ("--host localhost", &[3]),
            (&format!("--host {}", server.url("/other")), &[3]),
            ("--host localhost:1", &[]),
            ("--trigger TES --since 1h -n 2", &[4, 5]),
            ("--trigger nightly", &[]),
            (&ids[1], &[1]),
        ] {
            let expected = Vec::from_iter(expected.iter().map(|it| ids[*it].clone()));
            assert_eq!(found(&sandbox, flags), expected, "{flags}");
        }
    }
    assert_has(
        sandbox
            .wasmhost(&["audit", "search", "--read", "*.pem"])
            .stdout,
        "\n  read /work/keys/a.pem\n",
    );
}

#[test]
fn no_move_or_link_hides_a_reading() {
    for script in [
        "mv keys x; read x/a.pem; mv x keys",
        "symlink keys s; ln s/a.pem h; read h; rm h; rm s",
    ] {
        let sandbox = Sandbox::new().with_files(&["keys/a.pem"]);
        let run = sandbox.probe(WRITABLE, script).prints("keys/a.pem\n");
        assert_eq!(
            found(&sandbox, "--read keys/a.pem"),
            [run.session()],
            "{script}"
        );
    }
    let sandbox = Sandbox::new().with_files(&["keys/a.pem"]);
    sandbox.symlink("keys/a.pem", "work/a.wasm");
    let task = json!([{ "run": { "policy": "", "file": "/work/a.wasm" } }]);
    let run = sandbox.sdk(&format!("subtasks.max = 1\n{WRITABLE}"), task);
    assert_eq!(found(&sandbox, "--read keys/a.pem"), [run.session()]);
}

#[test]
fn a_sub_tasks_reading_is_found_by_the_hosts_path() {
    let (sandbox, policy) = subtasks::family_sandbox(WRITABLE);
    sandbox.write("work/sub/a", "a");
    let task = subtasks::probe("dir = { path = '/work/sub', mount = '/in' }", "read /in/a");
    let run = sandbox.sdk(&policy, json!([{ "run": task }]));
    assert_eq!(
        found(&sandbox, "--read ./work/sub/a"),
        [run.records("subtask")[0]["session"].as_str().unwrap()]
    );
}

#[test]
fn the_index_is_only_a_cache() {
    let sandbox = Sandbox::new().with_files(&["private-name"]);
    let index = sandbox.home.join("sessions/.index-1");
    let running = sandbox
        .start_probe(WRITABLE, "print ready\n; wait; read private-name")
        .expect("ready\n");
    let first = sandbox.probe(WRITABLE, "read private-name");
    assert_eq!(found(&sandbox, "--read private-name"), [first.session()]);
    running.finish().exits(0);
    let both = found(&sandbox, "--read private-name");
    assert_eq!(both.len(), 2);

    let whole = fs::read(&index).unwrap();
    let mut zeroed = whole.clone();
    zeroed[30..whole.len() / 3].fill(0);
    for damaged in [&whole[..whole.len() - 9], &zeroed, b"nonsense\n", b""] {
        fs::write(&index, damaged).unwrap();
        for _ in 0..2 {
            assert_eq!(found(&sandbox, "--read private-name"), both);
        }
    }
    sandbox.wasmhost(&["audit", "prune", "--all"]).exits(0);
    assert_eq!(fs::read(&index).unwrap(), b"");
}

#[test]
fn a_killed_session_is_searched_and_an_unreadable_log_is_not_passed_over() {
    let (sandbox, server) = (Sandbox::new(), Server::ok());
    let script = format!("http GET {}; wait", server.origin);
    sandbox
        .start_probe(&server.rule(), &script)
        .expect("200 ok\n")
        .signal(Signal::KILL)
        .wait_untended();
    assert_eq!(found(&sandbox, "--host localhost").len(), 1);

    let other = sandbox.probe("", "print hi");
    fs::write(
        other.report["audit"].as_str().unwrap(),
        format!("{{\n{}", other.log_text()),
    )
    .unwrap();
    assert_has(
        sandbox.wasmhost(&["audit", "search", "--read", "x"]).stdout,
        "unknown, since line 1",
    );
}

#[test]
fn a_guests_names_stay_text() {
    let sandbox = Sandbox::new();
    sandbox.probe(WRITABLE, "write a\u{1b}[2Jb x");
    for flags in [&[][..], &["--json"]] {
        let run = sandbox.wasmhost(&[&["audit", "search", "--wrote", "a*b"], flags].concat());
        assert!(run.stdout.contains("wrote /work/a") && !run.stdout.contains('\u{1b}'));
    }
}
