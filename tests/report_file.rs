//! `--report` never leaves an earlier run's report to be taken for this one's.

use crate::support::{Sandbox, guests::guest};
use rustix::process::Signal;

fn with_a_report(sandbox: &Sandbox) {
    sandbox.write("probe.wasm", std::fs::read(guest("probe")).unwrap());
    sandbox
        .wasmhost(&["exec", "probe.wasm", "--report", "r.json"])
        .exits(0);
    assert!(sandbox.read("r.json").contains("exited"));
}

#[test]
fn a_run_that_fails_before_its_session_leaves_no_report() {
    let sandbox = Sandbox::new();
    sandbox.write("bad.toml", "nonsense");
    sandbox.write("absent-dir.toml", "[[dir]]\npath = './absent'");
    sandbox.symlink("r.json", "link.json");
    for args in [
        "probe.wasm --report r.json -p bad.toml",
        "probe.wasm --report link.json -p absent-dir.toml",
        "absent.wasm --report=r.json",
        "probe.wasm --nonsense --report r.json",
        "probe.wasm --report r.json --isolation moat",
        "probe.wasm --report r.json --call f --input {",
        "--report r.json",
    ] {
        with_a_report(&sandbox);
        sandbox
            .spawn(sandbox.command().arg("exec").args(args.split(' ')))
            .finish()
            .exits(125);
        assert_eq!(sandbox.read("r.json"), "", "{args}");
    }
}

#[test]
fn a_run_that_is_killed_leaves_no_report() {
    let sandbox = Sandbox::new();
    with_a_report(&sandbox);
    let args = [
        "exec",
        "probe.wasm",
        "--report",
        "r.json",
        "--",
        "print",
        "up",
        ";",
        "wait",
    ];
    sandbox
        .spawn(sandbox.command().args(args))
        .expect("up")
        .signal(Signal::KILL)
        .wait_untended();
    assert_eq!(sandbox.read("r.json"), "");
}

#[test]
fn nothing_else_is_emptied() {
    let sandbox = Sandbox::new();
    with_a_report(&sandbox);
    let report = sandbox.read("r.json");
    sandbox.write("a.js", "{ console.log('outcome') }");
    sandbox.wasmhost(&["exec", "--report", "a.js"]).exits(125);
    sandbox
        .wasmhost(&["exec", "absent.wasm", "--", "--report", "r.json"])
        .exits(125);
    sandbox
        .wasmhost(&["exec", "--report", "r.json", "--help"])
        .exits(0);
    assert_eq!(
        (sandbox.read("r.json"), &*sandbox.read("a.js")),
        (report.clone(), "{ console.log('outcome') }")
    );

    let mut shell = sandbox.tool("sh");
    shell.args([
        "-c",
        "$0 exec probe.wasm --report /dev/stdout >> r.json",
        env!("CARGO_BIN_EXE_wasmhost"),
    ]);
    sandbox.spawn(&mut shell).finish().exits(0);
    assert!(
        sandbox
            .read("r.json")
            .strip_prefix(&report)
            .unwrap()
            .contains("exited")
    );
}
