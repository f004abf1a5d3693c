//! `wasmhost shell`: with a line, with a script on stdin, and on a real pseudo-terminal.

use crate::support::{
    Sandbox, WRITABLE, assert_has, interpreters::sandbox_for, terminal::Terminal,
};
use serde_json::Value;

const PROMPT: &str = "wasmhost:/work$ ";

fn start(sandbox: &Sandbox) -> Terminal {
    sandbox.write("task.toml", format!("{WRITABLE}protect = ['kept']"));
    let mut command = sandbox.tool("setsid");
    command.args([
        "--wait",
        "--ctty",
        env!("CARGO_BIN_EXE_wasmhost"),
        "shell",
        "--policy",
        "task.toml",
        "--report",
        "report.json",
    ]);
    Terminal::start(command).expect(PROMPT)
}

fn report(sandbox: &Sandbox) -> Value {
    serde_json::from_str(&sandbox.read("report.json")).unwrap()
}

#[test]
fn a_line_or_a_script_on_stdin_runs_once_with_the_flags_of_exec() {
    let sandbox = sandbox_for("sh");
    sandbox.write("task.toml", WRITABLE);
    let shell = |args: &[&str]| {
        sandbox.spawn(
            sandbox
                .command()
                .args(["shell", "-p", "task.toml", "--report", "report.json"])
                .args(args),
        )
    };
    shell(&[
        "--trigger",
        "a test",
        "-c",
        "tr a $1 > out; cat out",
        "--",
        "b",
    ])
    .feed("aa")
    .finish()
    .exits(0)
    .prints("bb");
    assert_eq!(
        (sandbox.read("work/out"), &report(&sandbox)["commit"]),
        ("bb".into(), &"applied".into())
    );
    assert_has(
        sandbox.wasmhost(&["audit", "show", "last"]).stdout,
        "$         tr a b > out",
    );

    shell(&[])
        .feed("echo a > lost\nexit 3\n")
        .finish()
        .exits(3)
        .says("1 change discarded");
    assert!(!sandbox.has("work/lost"));
}

#[test]
fn the_prompt_keeps_its_place_asks_for_more_and_outlives_ctrl_c() {
    let sandbox = sandbox_for("sh");
    let inside = "wasmhost:/work/sub$ ";
    start(&sandbox)
        .type_in("mkdir sub; cd sub; n=4\r")
        .expect(inside)
        .type_in("for i in 1; do\r")
        .expect("> ")
        .type_in("echo $((n + 38)) | tee out; done\r")
        .expect("42")
        .expect(inside)
        .type_in("echo $((n + 1))z; sleep 1000\r")
        .expect("5z")
        .type_in("\x03")
        .expect("the step was interrupted")
        .expect(inside)
        .type_in("echo $((n + 2))z > ../kept\r")
        .expect("denied write /work/kept")
        .expect(inside)
        .type_in("exit\r")
        .finish();
    // The last line failed, and that is no reason to lose the work.
    assert_eq!(
        (sandbox.read("work/sub/out"), &report(&sandbox)["exit_code"]),
        ("42\n".into(), &0.into())
    );
}

#[test]
fn ctrl_d_commits_and_a_failing_exit_does_not() {
    for (keys, is_applied) in [("\x04", true), ("exit 1\r", false)] {
        let sandbox = sandbox_for("sh");
        start(&sandbox)
            .type_in("touch new; echo $((6 * 7))\r")
            .expect("42")
            .expect(PROMPT)
            .type_in(keys)
            .finish();
        assert_eq!(sandbox.has("work/new"), is_applied);
    }
}
