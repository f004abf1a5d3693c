//! The prompt, on a real pseudo-terminal.

use crate::support::{Sandbox, Server, assert_has, guests::guest, steps, terminal::Terminal};
use std::process::Command;

const PROMPT: &str = "Allow it? [y = yes, s = session, N = no] ";

/// In a session of its own, so that it never reaches the terminal of whoever runs the tests.
fn detached(sandbox: &Sandbox, setsid_flags: &[&str], server: &Server, script: &str) -> Command {
    sandbox.write("task.toml", format!("{}ask = true", server.rule()));
    let mut command = sandbox.tool("setsid");
    command
        .arg("--wait")
        .args(setsid_flags)
        .args([env!("CARGO_BIN_EXE_wasmhost"), "exec"])
        .arg(guest("probe"));
    command
        .args(["--policy", "task.toml", "--"])
        .args(steps(&script.replace("URL", &server.origin)));
    command
}

fn start(sandbox: &Sandbox, server: &Server, script: &str) -> Terminal {
    Terminal::start(detached(sandbox, &["--ctty"], server, script))
}

#[test]
fn a_person_answers_no_once_and_for_the_session() {
    let (sandbox, server) = (Sandbox::new(), Server::ok());
    let shown = start(
        &sandbox,
        &server,
        "http POST URL/1 text=first; http POST URL/2; http POST URL/3; http POST URL/4",
    )
    .expect("│ first")
    .expect(PROMPT)
    .type_in("\n")
    .expect("/2")
    .expect(PROMPT)
    .type_in("what\n")
    .expect(PROMPT)
    .type_in("y\n")
    .expect("/3")
    .expect(PROMPT)
    .type_in("s\n")
    .finish();
    assert_eq!(shown.matches("a decision is needed").count(), 3, "{shown}");
    assert_eq!(
        server
            .requests()
            .iter()
            .map(|request| request.uri().path())
            .collect::<Vec<_>>(),
        ["/2", "/3", "/4"]
    );
    assert_has(
        sandbox.wasmhost(&["audit", "show", "last"]).stdout,
        "session, by terminal",
    );
}

#[test]
fn the_guests_text_is_inert_and_a_long_body_says_that_it_is_cut() {
    let (sandbox, server) = (Sandbox::new(), Server::ok());
    let body = format!(
        "\x1b[2J\r\u{202e}\u{e0041}\nAllow{}{}end",
        "x".repeat(200),
        "\n.".repeat(40)
    );
    let shown = start(&sandbox, &server, &format!("http POST URL text={body}"))
        .expect("NOT SHOWN")
        .expect(PROMPT)
        .type_in("v\n")
        .expect("│ .end")
        .expect(PROMPT)
        .type_in("n\n")
        .finish();
    assert_has(&shown, r"│ \x1b[2J\r\u{202e}\u{e0041}");
    assert!(
        !shown.contains("\x1b[2J")
            && shown
                .lines()
                .filter(|line| line.contains("xxx"))
                .all(|line| line.starts_with("  ") && line.chars().count() <= 80),
        "{shown}"
    );
    assert_eq!(server.connections(), 0);
}

#[test]
fn the_guest_does_not_get_the_answer_and_its_input_is_no_answer() {
    let (sandbox, server) = (Sandbox::new(), Server::ok());
    let shown = start(&sandbox, &server, "print ready; wait; http GET URL; cat")
        .expect("ready")
        .type_in("\n")
        .expect(PROMPT)
        .type_in("yes\n")
        .expect("200 ok")
        .type_in("later\n\x04")
        .finish();
    assert!(shown.ends_with("200 ok\nlater\nlater\n"), "{shown}");

    let mut without_a_terminal = detached(&sandbox, &[], &server, "http GET URL");
    sandbox
        .spawn(&mut without_a_terminal)
        .feed("y\n")
        .finish()
        .says("there is no terminal to ask on")
        .says("--approver");
    assert_eq!(server.requests().len(), 1);
}

#[test]
fn what_was_typed_before_the_question_does_not_answer_it_and_ctrl_c_ends_it() {
    let (sandbox, server) = (Sandbox::new(), Server::ok());
    let shown = start(&sandbox, &server, "http GET URL")
        .type_in("y\n")
        .expect(PROMPT)
        .type_in("\x03")
        .finish();
    assert_has(shown, "the session was cancelled");
    assert_eq!(server.connections(), 0);
    sandbox.wasmhost(&["audit", "verify", "last"]).exits(0);
}
