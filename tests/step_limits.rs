//! One session in several languages, and interrupting its steps.

use crate::support::{
    Sandbox, assert_has, family::with_commands, interpreters::sandbox_for, records,
};
use serde_json::json;
use std::time::Duration;
use wasmhost::{
    Commit, ErrorKind,
    Language::{self, Bash, JavaScript, Python, TypeScript},
    Limit, Session, Step, Task,
};

async fn open(language: Language, policy: &str) -> (Sandbox, Session) {
    let [_, _, sandbox] = ["py", "js", "sh"].map(sandbox_for);
    let (host, work) = (sandbox.host(), sandbox.path("work"));
    let policy = with_commands(&format!(
        "{policy}\n[[dir]]\npath = {work:?}\nmount = '/work'\naccess = 'write'"
    ))
    .parse()
    .unwrap();
    let task = Task::new(&host.interpreter(language).await.unwrap(), &policy);
    (sandbox, host.open(task).await.unwrap())
}

async fn printed(session: &mut Session, language: Language, source: &str) -> String {
    let step = session.run_in(language, source).await.unwrap();
    assert!(
        step.succeeded(),
        "{source}: {step:?}\n{}",
        String::from_utf8_lossy(&step.stderr)
    );
    String::from_utf8(step.stdout).unwrap()
}

#[tokio::test]
async fn each_language_keeps_its_own_variables_over_the_same_files() {
    let (sandbox, mut session) = open(Bash, "").await;
    for (language, source, expected) in [
        (Bash, "mkdir sub; cd sub; n=1; echo $n > n", ""),
        (
            Python,
            "n = int(open('sub/n').read()) + 1; _ = open('/tmp/n', 'w').write(str(n))",
            "",
        ),
        (
            JavaScript,
            "let n = +require('fs').readFileSync('/tmp/n') + 1",
            "",
        ),
        (TypeScript, "const m: number = n + 1; console.log(m)", "4\n"),
        (Python, "print(n)", "2\n"),
        (Bash, "echo $n $PWD", "1 /work/sub\n"),
    ] {
        assert_eq!(printed(&mut session, language, source).await, expected);
    }
    let failed = session.run("(exit 3)").await.unwrap();
    assert_eq!(
        (failed.exit_code, failed.succeeded(), &failed.report),
        (Some(3), false, &None)
    );

    let report = session.close().await;
    assert_eq!(
        (report.commit, &report.warnings, sandbox.read("work/sub/n")),
        (Some(Commit::Applied), &Vec::new(), "1\n".into())
    );
    let started = Vec::from_iter(
        records(&report, "process")
            .iter()
            .map(|record| json!([record["command"], record["parent"]])),
    );
    assert_eq!(started, [json!(["python", null]), json!(["node", null])]);
    assert_eq!(records(&report, "step")[3]["language"], "typescript");
}

#[tokio::test]
async fn a_slow_step_is_interrupted_and_the_session_keeps_its_variables() {
    let (_sandbox, mut session) = open(Bash, "limits.step = '1s'\nlimits.timeout = '5m'").await;
    for (language, set, slow, show) in [
        (
            Bash,
            "n=1",
            &["while :; do :; done", "sleep 1000", "probe spin | cat"][..],
            "echo $n",
        ),
        (
            Python,
            "n = 1",
            &["while True: pass", "import time; time.sleep(1000)"],
            "print(n)",
        ),
        (
            JavaScript,
            "let n = 1",
            &[
                "for (;;);",
                "await new Promise((done) => setTimeout(done, 1e6))",
            ],
            "console.log(n)",
        ),
    ] {
        printed(&mut session, language, set).await;
        for source in slow {
            let Step {
                error,
                is_interrupted,
                report,
                ..
            } = session.run_in(language, *source).await.unwrap();
            assert_eq!(
                (error.as_deref(), is_interrupted, report),
                (
                    Some("the step was interrupted, because limits.step is 1s"),
                    true,
                    None
                ),
                "{source}"
            );
            assert_eq!(printed(&mut session, language, show).await, "1\n");
        }
    }
    let report = session.close().await;
    assert!(report.succeeded());
    assert_eq!(records(&report, "step_end")[1]["interrupted"], true);
}

#[tokio::test]
async fn an_interpreter_that_will_not_stop_is_replaced_and_the_files_stay() {
    let (sandbox, mut session) = open(Python, "limits.step = '1s'").await;
    printed(
        &mut session,
        Python,
        "n = 1; _ = open('kept', 'w').write('a')",
    )
    .await;
    let stubborn =
        "import time\nwhile True:\n    try: time.sleep(1000)\n    except BaseException: pass";
    assert_has(
        session.run(stubborn).await.unwrap().error.unwrap(),
        "its variables are gone, but the files are kept",
    );
    assert_eq!(
        printed(
            &mut session,
            Python,
            "print('n' in globals(), open('kept').read())"
        )
        .await,
        "False a\n"
    );
    assert!(session.close().await.succeeded() && sandbox.has("work/kept"));
}

#[tokio::test]
async fn an_interrupt_kills_its_own_steps_processes_and_no_earlier_ones() {
    let (_sandbox, mut session) = open(Bash, "limits.step = '1s'").await;
    printed(
        &mut session,
        Bash,
        "probe await /tmp/go ';' write /tmp/done yes &",
    )
    .await;
    assert!(
        session
            .run("family run probe spin")
            .await
            .unwrap()
            .is_interrupted
    );
    assert_eq!(
        printed(&mut session, Bash, "touch /tmp/go; wait; cat /tmp/done").await,
        "yes"
    );
    let ends = records(&session.close().await, "process_end");
    assert_eq!(
        ends.iter().filter(|end| end["signal"] == 2).count(),
        2,
        "{ends:?}"
    );
}

#[tokio::test]
async fn the_caller_can_interrupt_a_step_but_not_the_next() {
    let (_sandbox, mut session) = open(Bash, "").await;
    let interrupter = session.interrupter();
    let interrupting = async {
        loop {
            tokio::time::sleep(Duration::from_millis(200)).await;
            interrupter.interrupt();
        }
    };
    let step = tokio::select! { step = session.run("sleep 1000") => step.unwrap(), () = interrupting => unreachable!() };
    assert_eq!(step.error.as_deref(), Some("the step was interrupted"));
    interrupter.interrupt();
    assert_eq!(
        printed(&mut session, Bash, "sleep 0.2; echo on").await,
        "on\n"
    );
}

#[tokio::test]
async fn the_timeout_still_ends_a_session_whose_steps_are_interrupted() {
    let (_sandbox, mut session) = open(Bash, "limits.step = '1s'\nlimits.timeout = '2500ms'").await;
    let report = loop {
        if let Some(report) = session.run("sleep 1000").await.unwrap().report {
            break report;
        }
    };
    assert_eq!(report.limit, Some(Limit::Timeout));
}

#[tokio::test]
async fn a_language_that_is_not_installed_is_an_error_and_the_session_goes_on() {
    let (installed, sandbox) = (sandbox_for("py"), Sandbox::with_cold_cache());
    let listing = installed.wasmhost(&["runtime", "list"]).stdout;
    std::fs::create_dir(sandbox.path("runtimes")).unwrap();
    sandbox.symlink(
        listing
            .lines()
            .next()
            .unwrap()
            .split_whitespace()
            .last()
            .unwrap(),
        "runtimes/python.wasm",
    );
    std::fs::create_dir_all(sandbox.home.join("cache/runtimes")).unwrap();
    sandbox.symlink(
        installed.home.join("cache/runtimes/code"),
        "state/cache/runtimes/code",
    );

    let host = wasmhost::Host::builder()
        .home(&sandbox.home)
        .runtimes(sandbox.path("runtimes"))
        .build()
        .unwrap();
    let mut session = host
        .open(Task::new(
            &host.interpreter(Python).await.unwrap(),
            &Default::default(),
        ))
        .await
        .unwrap();
    assert_eq!(
        session.run_in(Bash, "true").await.unwrap_err().kind(),
        ErrorKind::NotInstalled
    );
    assert_eq!(printed(&mut session, Python, "print(1)").await, "1\n");
}

#[tokio::test]
async fn an_interpreter_is_replaced_even_when_the_pool_is_full() {
    let policy = "limits.step = '3s'\nlimits.processes = 200\nlimits.memory = '4GiB'";
    let [_, sandbox] = ["py", "sh"].map(sandbox_for);
    // A program's second session is the first that the pool serves.
    let host = sandbox.host();
    let shell = host.interpreter(Bash).await.unwrap();
    let policy = with_commands(policy).parse().unwrap();
    let first = host.open(Task::new(&shell, &policy)).await.unwrap();
    assert!(first.close().await.succeeded());
    let mut session = host.open(Task::new(&shell, &policy)).await.unwrap();
    let fill = "import subprocess\nkept = [subprocess.Popen(['probe', 'sleep', '999000']) for _ in range(70)]";
    let stuck = session.run("jq -n 'last(repeat(1))'").await.unwrap();
    assert_has(stuck.error.unwrap(), "had to be ended");
    printed(&mut session, Python, fill).await;
    assert_eq!(printed(&mut session, Bash, "echo on").await, "on\n");
}

#[tokio::test]
async fn a_job_that_floods_its_output_does_not_stall_later_steps() {
    let (_sandbox, mut session) = open(Bash, "").await;
    let first = session.run("probe flood 3000000 &").await.unwrap();
    let second = printed(&mut session, Python, "print('y' * 999999)").await;
    let third = printed(&mut session, Bash, "wait").await;
    assert_eq!(first.stdout.len() + second.len() + third.len(), 4_000_000);
}
