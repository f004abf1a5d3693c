//! Questions, put to a command or to the library's approver.

use crate::support::{
    Run, Sandbox, Server, WRITABLE, assert_has, guests::guest, interpreters::sandbox_for, records,
    steps,
};
use serde_json::{Value, json};
use std::{
    convert::Infallible,
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering::SeqCst},
    },
    time::Duration,
};
use tokio::sync::Notify;
use wasmhost::{Answer, Approver, Outcome, Question, Report, Task, Tool};

/// `answer` is the rest of the approver's command. Returns the questions that it got, too.
fn ask(sandbox: &Sandbox, answer: &str, policy: &str, script: &str) -> (Run, Vec<Value>) {
    sandbox.write("questions", "");
    let run = sandbox.probe_with(
        &["--approver", &format!("cat >> questions; {answer}")],
        policy,
        script,
    );
    (run, sandbox.read_json_lines("questions"))
}

async fn run_with(
    sandbox: &Sandbox,
    policy: &str,
    script: &str,
    prepare: impl FnOnce(Task) -> Task,
) -> Report {
    let host = sandbox.host();
    let task = Task::new(
        &host.load(guest("probe")).await.unwrap(),
        &policy.parse().unwrap(),
    )
    .args(steps(script));
    host.run(prepare(task)).await.unwrap()
}

#[test]
fn a_marked_request_is_shown_whole_and_sent_only_after_a_yes() {
    let (sandbox, server) = (
        Sandbox::new().with_env("T", "t0ken-0123456789"),
        Server::ok(),
    );
    let policy = format!(
        "token.t.env = 'T'\n{}token = 't'\nask = true",
        server.rule()
    );
    let script = format!("http POST {} x-note:hi text=hello", server.url("/a?b"));

    let (refused, _) = ask(&sandbox, "false", &policy, &script);
    let refused = refused
        .prints("error: HttpRequestDenied\n")
        .says("it needs approval, and the approver said no");
    assert_eq!(
        (
            server.connections(),
            &refused.records("approval")[0]["answer"]
        ),
        (0, &json!("no"))
    );

    let (allowed, questions) = ask(&sandbox, "true", &policy, &script);
    let question = &questions[0];
    assert_eq!(
        [
            &question["kind"],
            &question["method"],
            &question["url"],
            &question["body"],
            &question["token"]
        ],
        ["request", "POST", &server.url("/a?b"), "hello", "t"]
    );
    assert_eq!(question["headers"][1], json!(["x-note", "hi"]));
    assert!(!sandbox.read("questions").contains("t0ken"));
    assert_eq!(
        (
            server.requests()[0].body(),
            &server.headers("authorization")[0]
        ),
        (&"hello".into(), &"Bearer t0ken-0123456789".to_owned())
    );
    let kinds: Vec<Value> = allowed
        .records("")
        .into_iter()
        .map(|record| record["kind"].clone())
        .filter(|kind| kind != "call" && kind != "isolation")
        .collect();
    assert_eq!(kinds[2..5], ["question", "approval", "request"]);
    assert_has(
        sandbox.wasmhost(&["audit", "show", "last"]).stdout,
        "once, by command",
    );
}

#[test]
fn a_streamed_binary_body_is_shown_and_sent_the_same() {
    use base64::prelude::*;
    let (sandbox, server) = (Sandbox::new(), Server::ok());
    let (policy, script) = (
        format!("{}ask = true", server.rule()),
        format!("http PUT {} after=600000", server.origin),
    );
    let (_, questions) = ask(&sandbox, "true", &policy, &script);
    let shown = BASE64_STANDARD
        .decode(questions[0]["body_base64"].as_str().unwrap())
        .unwrap();
    assert!(shown.len() == 600_000 && shown == *server.requests()[0].body());
    ask(
        &sandbox,
        "true",
        &format!("limits.http_bytes = '500KiB'\n{policy}"),
        &script,
    )
    .0
    .exits(124);
}

#[test]
fn a_broad_rule_or_another_spelling_never_hides_a_careful_one() {
    let (sandbox, server) = (Sandbox::new(), Server::ok());
    let policy = format!(
        "{0}{0}methods = ['DELETE']\npaths = ['/admin/**']\nask = true",
        server.rule()
    );
    let careful = [
        "DELETE {}/admin/a",
        "DELETE {}/ADMIN/a",
        "DELETE {}//%61dmin/a",
        "POST {}/admin/a?_method=delete",
        "DELETE {}/a x-original-url:/admin/a",
    ];
    let script = careful
        .iter()
        .chain(&["GET {}/admin/a", "DELETE {}/other"])
        .map(|request| format!("http {};", request.replace("{}", &server.origin)));
    let (_, questions) = ask(&sandbox, "false", &policy, &script.collect::<String>());
    assert_eq!(
        (questions.len(), server.requests().len()),
        (careful.len(), 2)
    );
}

#[test]
fn a_yes_for_the_session_covers_its_rule_and_method_and_no_later_session() {
    let (sandbox, server) = (Sandbox::new(), Server::ok());
    let policy = format!("{}ask = true", server.rule());
    let script = format!(
        "http GET {0}/a; http GET {0}/b; http DELETE {0}/a",
        server.origin
    );
    assert_eq!(ask(&sandbox, "true", &policy, &script).1.len(), 3);
    for _ in 0..2 {
        let (run, questions) = ask(&sandbox, "echo session", &policy, &script);
        assert_eq!(
            (questions.len(), &run.records("approval")[1]["by"]),
            (2, &json!("an earlier answer"))
        );
    }
    assert_eq!(server.requests().len(), 9);
}

#[tokio::test]
async fn no_approver_an_error_a_panic_or_a_timeout_means_no() {
    let (sandbox, server) = (Sandbox::new(), Server::ok());
    let (policy, script) = (
        format!("approval.timeout = '2s'\n{}ask = true", server.rule()),
        format!("http GET {}", server.origin),
    );
    for (approver, why) in [
        (None, "there is no approver"),
        (
            Some(Approver::command("no-such-approver 2>/dev/null")),
            "did not run to its end",
        ),
        (Some(Approver::command(" ")), "did not run to its end"),
        (
            Some(Approver::new(|question: Question| async move {
                question.summary.parse::<bool>().unwrap()
            })),
            "panicked",
        ),
        (
            Some(Approver::new(|_| std::future::pending::<bool>())),
            "no answer came within 2s",
        ),
    ] {
        let report = run_with(&sandbox, &policy, &script, |task| {
            approver.into_iter().fold(task, Task::approver)
        })
        .await;
        assert_has(&report.denials[0].reason, why);
        assert_has(
            records(&report, "approval")[0]["error"].as_str().unwrap(),
            why,
        );
    }
    assert_eq!(server.connections(), 0);
}

#[tokio::test]
async fn a_guest_cannot_go_on_asking_for_ever() {
    let (sandbox, server, asked) = (Sandbox::new(), Server::ok(), Arc::new(AtomicU32::new(0)));
    let (policy, script) = (
        format!("approval.timeout = '10ms'\n{}ask = true", server.rule()),
        format!("http GET {};", server.origin).repeat(5),
    );
    let counted = asked.clone();
    let absent = Approver::new(move |_| {
        counted.fetch_add(1, SeqCst);
        std::future::pending::<bool>()
    });
    let report = run_with(&sandbox, &policy, &script, |task| task.approver(absent)).await;
    assert_eq!(
        (asked.load(SeqCst), records(&report, "approval").len()),
        (3, 5)
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn the_guest_and_both_its_clocks_wait_for_the_answer() {
    let (sandbox, server) = (sandbox_for("js"), Server::ok());
    let source = format!(
        "let ticks = 0; const timer = setInterval(() => ticks++, 100);
        const response = await fetch('{}', {{ signal: AbortSignal.timeout(5000) }});
        clearInterval(timer); console.log(response.status, ticks < 55);",
        server.origin
    );
    let host = sandbox.host();
    let program = host
        .load_source(wasmhost::Language::JavaScript, source)
        .await
        .unwrap();
    let policy = format!("limits.timeout = '5s'\n{}ask = true", server.rule())
        .parse()
        .unwrap();
    let slow = Approver::new(|_| async {
        tokio::time::sleep(Duration::from_secs(6)).await;
        Answer::Once
    });
    let report = host
        .run(Task::new(&program, &policy).approver(slow))
        .await
        .unwrap();
    assert_eq!(
        String::from_utf8_lossy(&report.stdout),
        "200 true\n",
        "{report:?}"
    );
}

#[tokio::test]
async fn the_timeout_still_fires_after_a_question() {
    let (sandbox, server) = (Sandbox::new(), Server::ok());
    let policy = format!("limits.timeout = '1s'\n{}ask = true", server.rule());
    for rest in ["spin", "sleep 600000"] {
        let script = format!("http GET {}; {rest}", server.origin);
        let report = run_with(&sandbox, &policy, &script, |task| {
            task.approver(Approver::new(|_| async { true }))
        })
        .await;
        assert_eq!(report.limit, Some(wasmhost::Limit::Timeout));
    }
}

#[tokio::test]
async fn cancelling_withdraws_any_question_and_applies_nothing() {
    let (sandbox, server) = (Sandbox::new(), Server::ok());
    let dir = format!(
        "[[dir]]\npath = '{}'\naccess = 'write'\n",
        sandbox.path("work").display()
    );
    for policy in [
        "approval.start = true\n".to_owned(),
        format!("{}ask = true\n", server.rule()),
        "approval.mode = 'always'\n".to_owned(),
    ] {
        let asked = Arc::new(Notify::new());
        let notify = asked.clone();
        let undecided = Approver::new(move |_| {
            notify.notify_one();
            std::future::pending::<bool>()
        });
        let script = format!("write a x; http GET {}", server.origin);
        let prepare = |task: Task| {
            task.approver(undecided)
                .cancel_on(async move { asked.notified().await })
        };
        let report = run_with(&sandbox, &(policy + &dir), &script, prepare).await;
        assert_eq!(
            (report.outcome, &records(&report, "approval")[0]["answer"]),
            (Outcome::Cancelled, &json!("no"))
        );
        sandbox
            .wasmhost(&["audit", "verify", &report.session])
            .exits(0);
    }
    assert!(server.connections() == 0 && !sandbox.has("work/a"));
}

#[test]
fn approval_start_shows_the_check_and_a_no_costs_no_token() {
    let sandbox = Sandbox::new();
    let policy = format!(
        "approval.start = true\ntoken.t.command = ['sh', '-c', 'touch issued; echo \
         t0ken-0123456789']\n{WRITABLE}"
    );
    let (refused, questions) = ask(&sandbox, "false", &policy, "print ran");
    assert_eq!(refused.exits(126).prints("").report["outcome"], "refused");
    assert_has(questions[0]["body"].as_str().unwrap(), "read and write");
    assert_eq!(
        (
            &questions[0]["check"]["program"]["name"],
            sandbox.has("issued")
        ),
        (&json!("probe.wasm"), false)
    );

    ask(&sandbox, "true", &policy, "print ran")
        .0
        .exits(0)
        .prints("ran");
    assert!(sandbox.has("issued"));
}

#[test]
fn mode_always_asks_for_each_request_and_for_the_commit_which_a_no_holds() {
    let (sandbox, server) = (Sandbox::new(), Server::ok());
    let policy = format!("approval.mode = 'always'\n{WRITABLE}{}", server.rule());
    let script = format!("write a new; http GET {}", server.origin);
    let (refused, questions) = ask(&sandbox, "false", &policy, &script);
    assert_eq!(
        [
            &questions[0]["kind"],
            &questions[1]["kind"],
            &refused.report["commit"]
        ],
        ["request", "commit", "held"]
    );
    assert_has(questions[1]["diff"].as_str().unwrap(), "+new");
    assert!(!sandbox.has("work/a"));

    assert_eq!(
        ask(&sandbox, "true", &policy, &script).0.report["commit"],
        "applied"
    );
    assert_eq!(
        (sandbox.read("work/a"), server.requests().len()),
        ("new".to_owned(), 1)
    );
}

#[test]
fn on_denied_lets_a_person_allow_a_request_with_no_token_and_never_past_flow() {
    let (sandbox, server) = (
        Sandbox::new()
            .with_env("T", "t0ken-0123456789")
            .with_files(&["a"]),
        Server::ok(),
    );
    let rules = format!(
        "token.t.env = 'T'\n[[dir]]\npath = './work'\nlabel = 'x'\n{}paths = ['/granted']\ntoken \
         = 't'\naccepts = ['x']",
        server.rule()
    );
    let (asking, script) = (
        format!("approval.on_denied = 'ask'\n{rules}"),
        format!("http GET {}", server.url("/other")),
    );
    assert!(ask(&sandbox, "true", &rules, &script).1.is_empty());
    ask(&sandbox, "false", &asking, &script)
        .0
        .says("to allow it, add to the policy");
    let (marked, questions) = ask(&sandbox, "true", &asking, &format!("read a; {script}"));
    assert!(questions.is_empty() && server.connections() == 0);
    marked.says("does not accept the label `x`");

    let (allowed, questions) = ask(&sandbox, "true", &asking, &script);
    assert_has(
        questions[0]["reason"].as_str().unwrap(),
        "OUTSIDE the policy",
    );
    assert_eq!(
        (
            server.headers("authorization"),
            &allowed.records("request")[0]["rule"]
        ),
        (vec![String::new()], &json!(null))
    );
}

#[tokio::test]
async fn a_marked_tool_runs_only_after_a_yes_also_for_a_subtask_that_leaves_ask_out() {
    let (sandbox, calls) = (Sandbox::new(), Arc::new(AtomicU32::new(0)));
    let counted = calls.clone();
    let delete = Tool::new("delete", move |_: Value| {
        std::future::ready(Ok::<_, Infallible>(counted.fetch_add(1, SeqCst)))
    });
    let only_drafts =
        Approver::new(
            |question: Question| async move { question.details["input"] == r#""draft""# },
        );
    let host = wasmhost::Host::builder()
        .home(&sandbox.home)
        .tool(delete)
        .approver(only_drafts)
        .build()
        .unwrap();
    let both = json!({ "call": [["delete", "all"], ["delete", "draft"]] });
    let steps =
        json!([both, { "run": { "policy": "[[tool]]\nname = 'delete'", "steps": [both] } }]);
    let policy = "subtasks.max = 1\n[[tool]]\nname = 'delete'\nask = true"
        .parse()
        .unwrap();
    let task = Task::new(&host.load(guest("sdk_probe")).await.unwrap(), &policy)
        .call("steps", json!({ "steps": steps }));
    let report = host.run(task).await.unwrap();
    assert_eq!(
        (calls.load(SeqCst), report.denials.len()),
        (2, 2),
        "{report:?}"
    );
}

#[test]
fn the_guest_cannot_change_an_approver_or_a_token_program() {
    let sandbox = Sandbox::new().with_files(&["approve.sh", "revoke.sh", "other.sh"]);
    let sandbox = {
        let path = format!(
            "{}:{}",
            sandbox.path("work").display(),
            std::env::var("PATH").unwrap()
        );
        sandbox.with_env("PATH", path)
    };
    let policy = format!(
        "token.t = {{ command = ['basename', 't0ken-0123456789'], revoke = ['sh', '-c', 'cat \
         work/revoke.sh'] }}\n{WRITABLE}"
    );
    let script = "write approve.sh x; write revoke.sh x; write basename x; write other.sh x";
    sandbox
        .probe_with(&["--approver", "sh 'work/approve.sh'"], &policy, script)
        .prints(&"error: PermissionDenied\n".repeat(3));
    sandbox.probe(WRITABLE, script).prints("");
}

#[test]
fn what_cannot_be_shown_or_foreseen_is_not_approved() {
    let (sandbox, server) = (Sandbox::new(), Server::ok());
    let (run, questions) = ask(
        &sandbox,
        "true",
        &format!("{}ask = true", server.rule()),
        &format!("http PUT {} before=17000000", server.origin),
    );
    assert!(questions.is_empty() && server.connections() == 0);
    run.says("too large to show to a person");

    let policy = format!(
        "approval.on_denied = 'ask'\n{}paths = ['/granted']",
        server.rule()
    );
    let script = format!(
        "http GET {0}; http GET {0}; http GET {0} x-original-url:/admin",
        server.url("/docs")
    );
    assert_eq!(ask(&sandbox, "echo session", &policy, &script).1.len(), 2);

    let (_, questions) = ask(
        &sandbox,
        "false",
        &format!("approval.mode = 'always'\n{WRITABLE}"),
        "fill big 9",
    );
    assert_has(
        questions[0]["summary"].as_str().unwrap(),
        "TOO LARGE TO SHOW",
    );
}

#[cfg(target_os = "linux")]
#[test]
fn an_approver_that_is_given_up_on_ends_with_all_that_it_started() {
    let (sandbox, server) = (Sandbox::new(), Server::ok());
    let (policy, script) = (
        format!("{}ask = true", server.rule()),
        format!("http GET {}", server.origin),
    );
    // A child, one without the environment, an orphan, and an orphan in a session of its own.
    sandbox.write_program("stay", "echo $$ >> pids; exec sleep 60");
    let start = ": > pids; exec 2>&-; ./stay & env -i ./stay & (./stay &); setsid -f ./stay
                 until [ $(wc -l < pids) = 4 ]; do sleep 0.01; done";
    let living = || -> Vec<String> {
        let runs = |pid: &String| {
            std::fs::read(format!("/proc/{pid}/cmdline")).is_ok_and(|line| !line.is_empty())
        };
        sandbox
            .read("pids")
            .lines()
            .map(str::to_owned)
            .filter(runs)
            .collect()
    };
    let wait_until = |holds: &dyn Fn() -> bool| {
        assert!(
            (0..3000).any(|_| holds() || (std::thread::sleep(Duration::from_millis(10)), false).1),
            "{:?}",
            living()
        );
    };

    let waiting = format!("{start}; touch started; wait");
    sandbox
        .probe_with(
            &["--approver", &waiting],
            &format!("approval.timeout = '3s'\n{policy}"),
            &script,
        )
        .says("no answer came within 3s");
    wait_until(&|| living().is_empty());

    _ = std::fs::remove_file(sandbox.path("started"));
    let running = sandbox.exec(
        &guest("probe"),
        &policy,
        &["--approver", &waiting, "--", "http", "GET", &server.origin],
    );
    wait_until(&|| sandbox.has("started"));
    running
        .signal(rustix::process::Signal::TERM)
        .finish()
        .exits(143);
    wait_until(&|| living().is_empty());

    // One that answers may leave an agent running.
    sandbox
        .probe_with(&["--approver", start], &policy, &script)
        .prints("200 ok\n");
    wait_until(&|| living().len() == 4);
    assert!(
        sandbox
            .tool("sh")
            .args(["-c", "kill $(cat pids)"])
            .status()
            .unwrap()
            .success()
    );
}

#[cfg(target_os = "linux")]
#[test]
fn an_approver_can_ask_on_the_terminal() {
    let (sandbox, server) = (Sandbox::new(), Server::ok());
    sandbox.write("task.toml", format!("{}ask = true", server.rule()));
    let mut command = sandbox.tool("setsid");
    command
        .args(["--wait", "--ctty", env!("CARGO_BIN_EXE_wasmhost"), "exec"])
        .arg(guest("probe"));
    command.args([
        "--policy",
        "task.toml",
        "--approver",
        "echo well? >&2; read word < /dev/tty; [ $word = yes ]",
    ]);
    command.args(["--", "http", "GET", &server.origin]);
    assert_has(
        crate::support::terminal::Terminal::start(command)
            .expect("well?")
            .type_in("yes\n")
            .finish(),
        "200 ok",
    );
}

#[tokio::test]
async fn a_library_session_asks_the_page_through_its_own_state_directory() {
    use wasmhost_outside::{home::Home, oversight::Desk};
    for (answer, outcome) in [
        (Answer::No, Outcome::Refused),
        (Answer::Once, Outcome::Exited),
    ] {
        let sandbox = Sandbox::new();
        let running = run_with(&sandbox, "approval.start = true", "exit 0", |task| {
            task.approver(Approver::review_page())
        });
        let answering = async {
            let desk = Desk::open(&Home::open(Some(sandbox.home.clone())).unwrap()).unwrap();
            loop {
                if let Some(name) = desk.waiting().unwrap().pop() {
                    assert_eq!(desk.read(&name).unwrap()["kind"], "start");
                    return desk.answer(&name, answer).unwrap();
                }
                tokio::time::sleep(Duration::from_millis(10)).await;
            }
        };
        assert_eq!(tokio::join!(running, answering).0.outcome, outcome);
    }
}
