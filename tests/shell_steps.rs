//! The shell in a session of steps.

use crate::support::{Sandbox, interpreters::sandbox_for};
use wasmhost::{Language, Session, Task};

async fn open(policy: &str) -> (Sandbox, Session) {
    let sandbox = sandbox_for("sh");
    let (host, work) = (sandbox.host(), sandbox.path("work"));
    let policy = format!("{policy}\n[[dir]]\npath = {work:?}\nmount = '/work'\naccess = 'write'");
    let task = Task::new(
        &host.interpreter(Language::Bash).await.unwrap(),
        &policy.parse().unwrap(),
    );
    (sandbox, host.open(task).await.unwrap())
}

async fn expect(session: &mut Session, steps: &[(&str, &str, i32)]) {
    for (source, stdout, status) in steps {
        let step = session.run(*source).await.unwrap();
        assert_eq!(
            (&*String::from_utf8_lossy(&step.stdout), step.exit_code),
            (*stdout, Some(*status)),
            "{source}\n{}",
            String::from_utf8_lossy(&step.stderr)
        );
    }
}

#[tokio::test]
async fn a_step_keeps_its_state_however_it_ends() {
    let (sandbox, mut session) = open("").await;
    let steps = [
        (
            "mkdir d; cd d; x=1; f() { echo f$1; }; alias g='f 2'; set -- a; (exit 4)",
            "",
            4,
        ),
        ("echo $? $PWD $x $1; f 1; g", "4 /work/d 1 a\nf1\nf2\n", 0),
        ("trap 'echo bye > /work/last' EXIT; x=2; exit 3; x=3", "", 3),
        ("set -e; false; x=4", "", 1),
        ("set +e", "", 0),
        ("if", "", 2),
        ("h() { local x=5; h; }; h", "", 1),
        ("cat; read y; echo $? $x; ls /work", "1 2\nd\n", 0),
    ];
    expect(&mut session, &steps).await;
    assert!(session.close().await.succeeded());
    assert_eq!(sandbox.read("work/last"), "bye\n");
}

#[tokio::test]
async fn a_job_lives_on_into_later_steps() {
    let (_sandbox, mut session) = open("").await;
    let steps = [
        (
            "until [ -e go ]; do sleep 0.01; done && echo late & sleep 999 & echo early",
            "early\n",
            0,
        ),
        ("touch go; wait %1; kill $!; wait $!", "late\n", 143),
    ];
    expect(&mut session, &steps).await;
}

#[tokio::test]
async fn an_interrupt_ends_any_loop_and_keeps_the_state() {
    let (_sandbox, mut session) = open("limits.step = '1s'\nlimits.timeout = '5m'").await;
    expect(&mut session, &[("cd /tmp; x=kept; sleep 999 &", "", 0)]).await;
    for slow in [
        "f() { local x=lost; (cd /; while :; do :; done); }; y=$(f); x=lost",
        "awk 'BEGIN {for (;;);}'",
        "yes | cat > /dev/null",
        "echo | sed ':a;ba'",
        "wait",
    ] {
        let step = session.run(slow).await.unwrap();
        assert!(
            !step.succeeded() && step.report.is_none(),
            "{slow}: {step:?}"
        );
        expect(
            &mut session,
            &[("echo $? $PWD $x; jobs -p | wc -l", "130 /tmp kept\n1\n", 0)],
        )
        .await;
    }
}
