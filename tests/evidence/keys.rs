//! Rotating the log's key, verifying every log, and who has acted.

use crate::support::{Sandbox, Server, WRITABLE, assert_has, guests::guest};
use std::fs;
use wasmhost::{AuditLog, Policy, Task};

#[tokio::test]
async fn older_logs_verify_after_a_rotation_and_a_running_host_takes_up_the_new_key() {
    let sandbox = Sandbox::new();
    let host = sandbox.host();
    let probe = host.load(guest("probe")).await.unwrap();
    let run = async || {
        host.run(Task::new(&probe, &Policy::default()))
            .await
            .unwrap()
    };
    let (before, old_key, old_secret) = (
        run().await,
        host.audit_key(),
        sandbox.read("state/keys/audit.json"),
    );
    for _ in 0..2 {
        sandbox.wasmhost(&["audit", "key", "--rotate"]).exits(0);
    }
    let (after, printed) = (run().await, sandbox.wasmhost(&["audit", "key"]).stdout);
    assert!(printed.matches("BEGIN").count() == 3 && printed.ends_with(&format!("{old_key}\n")));
    assert_ne!(sandbox.read("state/keys/audit.json"), old_secret);
    sandbox.write("audit.pub", printed.replace('\n', "\r\n"));
    for (report, has_the_old_key) in [(before, true), (after, false)] {
        let log = AuditLog::open(&report.audit).unwrap();
        log.verify(&host.audit_key()).unwrap();
        assert_eq!(log.verify(&old_key).is_ok(), has_the_old_key);
        sandbox
            .wasmhost(&["audit", "verify", &report.session, "--key", "audit.pub"])
            .exits(0);
    }
}

#[tokio::test]
async fn a_stolen_key_can_be_taken_out() {
    let sandbox = Sandbox::new();
    let (host, run) = (sandbox.host(), sandbox.probe("", "print hi"));
    let log = AuditLog::open(run.report["audit"].as_str().unwrap()).unwrap();
    sandbox.wasmhost(&["audit", "key", "--rotate"]).exits(0);
    log.verify(&host.audit_key()).unwrap();
    fs::remove_file(sandbox.home.join("keys/audit-retired.pem")).unwrap();
    assert!(log.verify(&host.audit_key()).is_err());
    sandbox.write("state/keys/audit-retired.pem", "\n");
    sandbox.probe("", "print hi").exits(0);
    sandbox.wasmhost(&["audit", "key", "--rotate"]).exits(0);
    sandbox.write("state/keys/audit-retired.pem", "half a key");
    sandbox
        .wasmhost(&["audit", "key", "--rotate"])
        .exits(125)
        .says("is damaged");
}

#[test]
fn verifying_all_names_each_log_that_fails() {
    let sandbox = Sandbox::new();
    let runs = [(); 3].map(|()| sandbox.probe("", "print hi"));
    let running = sandbox
        .start_probe("", "print ready\n; wait")
        .expect("ready\n");
    let verify = || sandbox.wasmhost(&["audit", "verify", "--all"]);
    verify()
        .exits(0)
        .prints("ok: 3 logs, whole and unaltered\n")
        .says("1 session yet to end");
    running.finish();
    for run in &runs[..2] {
        fs::write(
            run.report["audit"].as_str().unwrap(),
            run.log_text().replace("hi", "ho"),
        )
        .unwrap();
    }
    verify()
        .exits(1)
        .says(runs[0].session())
        .says(runs[1].session())
        .says("2 of 4 logs");
}

#[test]
fn the_log_says_who_applied_or_approved_and_the_timeline_what_was_sent() {
    let (sandbox, server) = (Sandbox::new(), Server::ok());
    let policy = format!(
        "changes.commit = 'review'\n{WRITABLE}{}ask = true",
        server.rule()
    );
    let script = format!("write a x; http POST {} before=5", server.origin);
    let run = sandbox
        .probe_with(&["--approver", "true"], &policy, &script)
        .exits(0);
    let account = format!(" ({})", rustix::process::geteuid().as_raw());
    assert_has(
        run.records("approval")[0]["user"].as_str().unwrap(),
        &account,
    );
    assert_has(
        sandbox.wasmhost(&["audit", "show", "last"]).stdout,
        "after sending 5 B: \"",
    );
    sandbox
        .wasmhost(&["changes", "apply", run.session()])
        .exits(0);
    let shown = sandbox.wasmhost(&["audit", "show", "last"]).stdout;
    assert!(
        shown
            .lines()
            .any(|line| line.starts_with("user ") && line.ends_with(&account)),
        "{shown}"
    );
}
