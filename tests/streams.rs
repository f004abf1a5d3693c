//! The standard streams of the command.

use crate::support::{Sandbox, WRITABLE, assert_has, guests::guest, terminal};
use std::process::Stdio;
use wasmhost::{Policy, Task};

fn awkward_input() -> String {
    "a\\b \"q\" 'r' 🦀 \0\x1b[2J\r\n".repeat(250_000)
}

#[test]
fn output_is_exact_and_arrives_while_the_guest_runs_and_a_trap_loses_none() {
    // The guest goes on only once the test has seen its first output.
    let run = Sandbox::new()
        .start_probe("", "print a\nb; wait; eprint oops; trap")
        .expect("a\nb")
        .finish()
        .exits(134)
        .prints("");
    assert!(run.stderr.starts_with("oops"), "{run:?}");
    assert_eq!(run.says("trapped").report["outcome"], "trapped");
}

#[test]
fn output_arrives_before_a_sleep_ends() {
    let sandbox = Sandbox::new();
    let asleep = sandbox
        .start_probe(
            "limits.timeout = 'unlimited'",
            "print a\nb; sleep 999999999",
        )
        .expect("a\nb");
    asleep
        .signal(rustix::process::Signal::TERM)
        .finish()
        .exits(143)
        .prints("");
}

#[test]
fn five_mebibytes_pass_through_the_command_byte_for_byte() {
    let (sandbox, input) = (Sandbox::new(), awkward_input());
    assert!(input.len() > 5 << 20);
    assert!(
        sandbox
            .start_probe("", "cat")
            .feed(input.clone())
            .finish()
            .exits(0)
            .stdout
            == input
    );
    assert!(
        sandbox
            .start_probe(WRITABLE, "save a; show a")
            .feed(input.clone())
            .finish()
            .exits(0)
            .stdout
            == input
    );
    assert!(sandbox.read("work/a") == input);
}

#[tokio::test]
async fn five_mebibytes_pass_through_the_library_byte_for_byte() {
    let (sandbox, input) = (Sandbox::new(), awkward_input());
    let host = sandbox.host();
    let probe = host.load(guest("probe")).await.unwrap();
    let task = || Task::new(&probe, &Policy::default());
    assert!(
        host.run(task().args(["cat"]).stdin(input.clone()))
            .await
            .unwrap()
            .stdout
            == input.as_bytes()
    );
    assert!(
        host.run(
            task()
                .args(["cat"])
                .stdin_from(std::io::Cursor::new(input.clone()))
        )
        .await
        .unwrap()
        .stdout
            == input.as_bytes()
    );
    let argument = input.replace('\0', "0");
    assert!(
        host.run(task().args(["print", &argument]))
            .await
            .unwrap()
            .stdout
            == argument.as_bytes()
    );
}

#[test]
fn a_terminal_gets_colour_and_no_other_control_sequence() {
    let sandbox = Sandbox::new();
    let mut command = sandbox.command();
    command.arg("exec").arg(guest("probe")).args([
        "--",
        "print",
        "\x1b[31mred\x1b[2J\x1b]0;title\x07",
    ]);
    assert_eq!(
        terminal::shown_by(command),
        "\x1b[31mred\\x1b[2J\\x1b]0;title\\x07\x1b[0m"
    );
}

#[test]
fn what_a_guest_chose_is_inert_in_our_own_messages() {
    let sandbox = Sandbox::new();
    let run = sandbox.probe(
        WRITABLE,
        "write .git/\x1b[2J x; write ../\x1b[2J\nwasmhost:ok x",
    );
    assert_has(&run.stderr, "\\x1b[2J\\nwasmhost:ok");
    assert!(
        !run.stderr.contains('\x1b')
            && !sandbox
                .wasmhost(&["audit", "show", "last"])
                .stdout
                .contains('\x1b')
    );
}

#[test]
fn json_that_we_print_holds_no_raw_control_character() {
    let sandbox = Sandbox::new();
    sandbox.probe("", "print \u{9b}2J");
    let shown = sandbox
        .wasmhost(&["audit", "show", "last", "--json"])
        .stdout;
    assert!(shown.contains("\\u009b2J") && !shown.contains('\u{9b}'));
}

#[test]
fn a_closed_stdout_is_the_guests_error_and_the_log_is_sealed() {
    let sandbox = Sandbox::new();
    let mut command = sandbox.command();
    let mut child = command
        .arg("exec")
        .arg(guest("probe"))
        .args(["flood", "10000000"])
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    drop(child.stdout.take());
    // The probe panics when it cannot print its error either.
    assert_eq!(child.wait().unwrap().code(), Some(134));
    sandbox.wasmhost(&["audit", "verify", "last"]).exits(0);
}
