//! The scripts around the tests: their time limit, and what they say on a machine that lacks
//! something.

use crate::support::{Run, Sandbox, guests::repository};

/// `shell` finds the scripts in `$0`.
fn run(sandbox: &Sandbox, shell: &str) -> Run {
    sandbox
        .spawn(
            sandbox
                .tool("bash")
                .args(["-c", shell])
                .arg(repository().join("scripts")),
        )
        .finish()
}

#[test]
fn tests_that_hang_are_ended_with_what_they_started() {
    // The child holds stderr open, so this returns only once that is gone too.
    let hangs = "TEST_SECONDS=5 $0/watchdog sh -c 'sleep 9999 & wait'";
    run(&Sandbox::new(), hangs)
        .exits(124)
        .says("no test has ended for 5 s");
    run(&Sandbox::new(), "$0/watchdog sh -c 'echo failed; exit 101'")
        .exits(101)
        .prints("failed\n");
}

#[test]
fn tests_inherit_no_ignored_signal() {
    for (signal, status) in [("INT", 130), ("HUP", 129)] {
        let shell = format!("trap '' INT HUP; $0/watchdog sh -c 'kill -{signal} $$'");
        run(&Sandbox::new(), &shell).exits(status);
    }
}

#[test]
fn all_that_is_missing_is_named_up_front_with_one_command() {
    let sandbox = Sandbox::new();
    let with_few_programs = "mkdir -p bin; for name in bash dirname uname cat git cc; do ln -sf \
                             $(type -P $name) bin; done
        for name in rustup apt-get; do ln -sf $(type -P true) bin/$name; done; PATH=$PWD/bin";
    run(&sandbox, &format!("{with_few_programs}; $0/test"))
        .exits(1)
        .says("Node.js 20")
        .says(
            "apt-get install diffutils python3 python3-pip python3-venv npm openssl tar gawk \
             patch util-linux mount curl &&",
        )
        .says("vault, or micromamba");
    run(&sandbox, &format!("{with_few_programs}; $0/lint"))
        .exits(1)
        .says("python3-venv");
    assert_eq!(
        run(
            &sandbox,
            &format!("{with_few_programs}; $0/prerequisites build")
        )
        .exits(0)
        .stderr,
        ""
    );
}
