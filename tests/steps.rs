//! Sessions of several steps.

use crate::support::{Sandbox, Server, assert_has, interpreters::sandbox_for, records};
use serde_json::{Value, json};
use std::time::Duration;
use wasmhost::{Commit, ErrorKind, Language, Limit, Outcome, Session, Step, Task};

async fn open(language: Language, policy: &str) -> (Sandbox, Session) {
    let sandbox = sandbox_for(if language == Language::Python {
        "py"
    } else {
        "js"
    });
    let (host, work) = (sandbox.host(), sandbox.path("work"));
    let policy = format!(
        "{policy}\n[[dir]]\npath = '{}'\nmount = '/work'\naccess = 'write'",
        work.display()
    )
    .parse()
    .unwrap();
    let session = host
        .open(Task::new(
            &host.interpreter(language).await.unwrap(),
            &policy,
        ))
        .await
        .unwrap();
    (sandbox, session)
}

/// Runs each source, and compares its stdout, then its text or its error, then its value.
async fn expect(session: &mut Session, steps: &[(&str, &str, &str, Value)]) {
    for (source, stdout, text, value) in steps {
        let step = session.run(*source).await.unwrap();
        let Step {
            text: shown, error, ..
        } = step.clone();
        let got = (
            String::from_utf8_lossy(&step.stdout),
            shown.or(error).unwrap_or_default(),
            step.value.clone().unwrap_or_default(),
        );
        assert_eq!(
            got,
            ((*stdout).into(), text.to_string(), value.clone()),
            "{source}\n{}",
            String::from_utf8_lossy(&step.stderr)
        );
        assert_eq!(step.report, None);
    }
}

#[tokio::test]
async fn python_steps_share_variables_and_files_and_commit_once() {
    let (sandbox, mut session) = open(Language::Python, "").await;
    expect(
        &mut session,
        &[
            (
                "import asyncio\nxs = [1, 2]\ndef half(n): return 1 / n\nprint('hi', end='')",
                "hi",
                "",
                json!(null),
            ),
            (
                "f = open('a.txt', 'w'); f.write('one')\n{'sum': sum(xs)}",
                "",
                "{'sum': 3}",
                json!({ "sum": 3 }),
            ),
            (
                "xs.append(3); half(0)",
                "",
                "ZeroDivisionError: division by zero",
                json!(null),
            ),
            ("set(xs)", "", "{1, 2, 3}", json!(null)),
            (
                "xs.clear()\nreturn",
                "",
                "SyntaxError: 'return' outside function (step5.py, line 2)",
                json!(null),
            ),
            ("await asyncio.sleep(0.01, len(_))", "", "3", json!(3)),
            (
                "asyncio.run(asyncio.sleep(0, open('a.txt').read()))",
                "",
                "'one'",
                json!("one"),
            ),
        ],
    )
    .await;
    assert_has(
        String::from_utf8(session.run("half(0)").await.unwrap().stderr).unwrap(),
        "File \"step1.py\", line 3, in half\n    def half(n)",
    );
    assert!(!sandbox.has("work/a.txt"));

    let report = session.close().await;
    assert_eq!(
        (
            report.succeeded(),
            report.commit,
            sandbox.read("work/a.txt")
        ),
        (true, Some(Commit::Applied), "one".to_owned())
    );
    assert_eq!(
        (
            records(&report, "step").len(),
            &records(&report, "step_end")[1]["value"]["text"]
        ),
        (8, &json!("{'sum': 3}"))
    );
    assert!(report.denials.is_empty() && sandbox.state("sessions").len() == 1);
    sandbox.wasmhost(&["audit", "verify", "last"]).exits(0);
}

#[tokio::test]
async fn python_steps_start_and_await_tasks_in_any_order() {
    let (_sandbox, mut session) = open(Language::Python, "").await;
    expect(
        &mut session,
        &[
            (
                "import asyncio, decimal\nasync def echo(n): return await asyncio.sleep(0.001, n)",
                "",
                "",
                json!(null),
            ),
            (
                "t = asyncio.create_task(echo(1))\nprint(await t)",
                "1\n",
                "",
                json!(null),
            ),
            (
                "both = asyncio.gather(echo(1), echo(2)); later = asyncio.create_task(echo(3))",
                "",
                "",
                json!(null),
            ),
            (
                "loop = asyncio.get_running_loop(); asyncio.run(echo(4))",
                "",
                "4",
                json!(4),
            ),
            (
                "[*await both, await later, asyncio.run(echo(4)), await echo(5)]",
                "",
                "[1, 2, 3, 4, 5]",
                json!([1, 2, 3, 4, 5]),
            ),
            (
                "decimal.setcontext(decimal.Context(3)); await echo(0); \
                 asyncio.get_running_loop() is loop",
                "",
                "True",
                json!(true),
            ),
            (
                "asyncio.get_event_loop().run_until_complete(echo(decimal.getcontext().prec))",
                "",
                "3",
                json!(3),
            ),
            ("loop.close()", "", "", json!(null)),
            ("await echo(6)", "", "6", json!(6)),
        ],
    )
    .await;
}

#[tokio::test]
async fn a_library_that_exits_ends_the_step_and_the_steps_own_exit_ends_the_session() {
    for exit in [
        "sys.exit(4)",
        "def leave(): sys.exit(4)\nleave()",
        "exit(4)",
        "await asyncio.sleep(0); sys.exit(4)",
    ] {
        let (_sandbox, mut session) = open(Language::Python, "").await;
        let tests = "import argparse, asyncio, sys, unittest
class Sums(unittest.IsolatedAsyncioTestCase):
    async def test_it(self): self.assertEqual(1 + 1, total)
total = 2
unittest.main()";
        let passed = session.run(tests).await.unwrap();
        assert!(
            passed.succeeded() && passed.report.is_none() && passed.stderr.ends_with(b"\nOK\n"),
            "{passed:?}"
        );
        expect(
            &mut session,
            &[
                (
                    "total = 3; unittest.main()",
                    "",
                    "SystemExit: 1",
                    json!(null),
                ),
                (
                    "argparse.ArgumentParser().parse_args(['--unknown'])",
                    "",
                    "SystemExit: 2",
                    json!(null),
                ),
            ],
        )
        .await;
        assert_eq!(
            session.run(exit).await.unwrap().report.unwrap().exit_code,
            Some(4),
            "{exit}"
        );
    }
}

#[tokio::test]
async fn javascript_steps_keep_their_declarations_and_can_make_them_again() {
    let (sandbox, mut session) = open(Language::JavaScript, "").await;
    expect(
        &mut session,
        &[
            (
                "const { a, b: [c] } = { a: 1, b: [2] }; let d = 4; class P { n = a }\nfunction \
                 f() { return c }",
                "",
                "",
                json!(null),
            ),
            (
                "console.log(new P()); ({ sum: a + f() })",
                "P { n: 1 }\n",
                "{ sum: 3 }",
                json!({ "sum": 3 }),
            ),
            (
                "const a = await Promise.resolve(10); let d; [a, d === undefined]",
                "",
                "[ 10, true ]",
                json!([10, true]),
            ),
            (
                "import fs, { writeFileSync as write } from 'node:fs'\nconst crypto = \
                 require('crypto')\nwrite('a.txt', 'one')",
                "",
                "",
                json!(null),
            ),
            (
                "null.x",
                "",
                "TypeError: Cannot read properties of null (reading 'x')",
                json!(null),
            ),
            (
                "let = = 1",
                "",
                "SyntaxError: Unexpected token, at step6.js:1",
                json!(null),
            ),
            (
                "Promise.reject(new RangeError('late')); 1",
                "",
                "RangeError: late",
                json!(null),
            ),
            (
                "setInterval(() => {}, 5); setTimeout(() => console.log('later'), 20); new \
                 Map([[1, crypto.createHash.length > 0]])",
                "later\n",
                "Map(1) { 1 => true }",
                json!(null),
            ),
            (
                "export async function main() { return fs.promises.readFile('a.txt', 'utf8') \
                 }\nmain()",
                "",
                "'one'",
                json!("one"),
            ),
        ],
    )
    .await;
    assert!(session.close().await.succeeded() && sandbox.has("work/a.txt"));

    let (_sandbox, mut typed) = open(Language::TypeScript, "").await;
    expect(
        &mut typed,
        &[
            (
                "import path from 'path'; enum E { A = 2 }\nconst n: number = E.A",
                "",
                "",
                json!(null),
            ),
            ("path.sep + (n as number) * E.A", "", "'/4'", json!("/4")),
        ],
    )
    .await;
}

#[tokio::test]
async fn idle_time_is_free_and_the_steps_spend_one_budget() {
    let (_sandbox, mut session) = open(Language::Python, "limits.timeout = '4s'").await;
    assert!(session.run("import time").await.unwrap().succeeded());
    tokio::time::sleep(Duration::from_millis(4100)).await;
    assert!(session.run("time.sleep(1)").await.unwrap().succeeded());
    let last = session
        .run("print('partly'); time.sleep(3.1)")
        .await
        .unwrap();
    assert_eq!(
        (last.report.unwrap().limit, &last.stdout[..]),
        (Some(Limit::Timeout), &b"partly\n"[..])
    );
    assert_eq!(session.run("1").await.unwrap_err().kind(), ErrorKind::Ended);

    let (_sandbox, mut session) = open(Language::JavaScript, "limits.output = '10KiB'").await;
    assert!(session.run("'x'.repeat(3000)").await.unwrap().succeeded());
    assert_eq!(
        session
            .run("'x'.repeat(3000)")
            .await
            .unwrap()
            .report
            .unwrap()
            .limit,
        Some(Limit::Output)
    );
}

#[tokio::test]
async fn an_idle_session_expires_and_its_changes_are_held() {
    let (sandbox, mut session) = open(Language::Python, "limits.idle = '1s'").await;
    session.run("open('a', 'w').write('x')").await.unwrap();
    while session.report().is_none() {
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
    assert_has(
        session.run("1").await.unwrap_err().to_string(),
        "limits.idle is 1s",
    );
    let report = session.close().await;
    assert_eq!(
        (report.limit, report.commit, sandbox.has("work/a")),
        (Some(Limit::Idle), Some(Commit::Held), false)
    );
}

#[tokio::test]
async fn an_exit_a_cancel_or_a_dropped_step_ends_it_and_applies_nothing() {
    for ending in ["exit", "cancel", "drop"] {
        let (sandbox, mut session) = open(Language::Python, "").await;
        session.run("open('a', 'w').write('x')").await.unwrap();
        match ending {
            "exit" => assert_eq!(
                session
                    .run("raise SystemExit(3)")
                    .await
                    .unwrap()
                    .report
                    .unwrap()
                    .exit_code,
                Some(3)
            ),
            "drop" => {
                _ = tokio::time::timeout(Duration::from_millis(50), session.run("while True: pass"))
                    .await
            }
            _ => {}
        }
        let report = if ending == "cancel" {
            session.cancel().await
        } else {
            session.close().await
        };
        assert_eq!(
            (
                report.outcome == Outcome::Cancelled,
                report.commit,
                sandbox.has("work/a")
            ),
            (ending != "exit", Some(Commit::Discarded), false)
        );
    }
}

#[tokio::test]
async fn each_step_has_its_own_denials_and_labels_can_be_added_between_steps() {
    let server = Server::ok();
    let (_sandbox, mut session) = open(Language::JavaScript, &server.rule()).await;
    let fetch = format!("(await fetch('{}')).status", server.origin);
    assert_eq!(session.run(&fetch).await.unwrap().value, Some(json!(200)));
    session.add_labels(["secret"]).unwrap();
    for _ in 0..2 {
        let step = session.run(&fetch).await.unwrap();
        assert_eq!(
            (step.denials.len(), step.denials[0].count, step.labels),
            (1, 1, vec!["secret".to_owned()])
        );
    }
    assert!(session.run("1").await.unwrap().denials.is_empty());
    assert_eq!(server.requests().len(), 1);
}

#[tokio::test]
async fn a_pin_holds_for_each_step_and_only_an_interpreter_takes_steps() {
    const OF_ONE: &str = "6b86b273ff34fce19d6b804eff5a3f5747ada4eaa22f1d49c01e52ddb7875b4b";
    let (sandbox, mut session) =
        open(Language::Python, &format!("program.sha256 = ['{OF_ONE}']")).await;
    assert_eq!(session.run("1").await.unwrap().value, Some(json!(1)));
    assert_has(
        session.run("2").await.unwrap().error.unwrap(),
        "its digest is not pinned",
    );

    let (host, policy) = (sandbox.host(), Default::default());
    let (script, python) = (
        host.load_source(Language::Python, "1").await.unwrap(),
        host.interpreter(Language::Python).await.unwrap(),
    );
    assert_eq!(
        host.open(Task::new(&script, &policy))
            .await
            .unwrap_err()
            .kind(),
        ErrorKind::Input
    );
    assert_eq!(
        host.run(Task::new(&python, &policy))
            .await
            .unwrap_err()
            .kind(),
        ErrorKind::Input
    );
}

#[tokio::test]
async fn a_javascript_step_can_take_a_builtin_name_and_leaves_no_timer_when_it_throws() {
    let server = Server::ok();
    let (_sandbox, mut session) = open(Language::JavaScript, &server.rule()).await;
    let fetching = format!(
        "const URL = '{}'; await (await fetch(URL)).text()",
        server.origin
    );
    expect(
        &mut session,
        &[
            (&fetching, "", "'ok'", json!("ok")),
            (
                "class Promise {}; const Error = 1; function atob() {}; [new \
                 Promise().constructor.name, atob.name, { Error }]",
                "",
                "[ 'Promise', 'atob', { Error: 1 } ]",
                json!(["Promise", "atob", { "Error": 1 }]),
            ),
            (
                "import { Buffer } from 'buffer'; const { Event = 2 } = {}; \
                 [Buffer.from('a').length, Event, { URL: 1 }.URL]",
                "",
                "[ 1, 2, 1 ]",
                json!([1, 2, 1]),
            ),
            (
                "setTimeout(() => { throw 'stale' }, 1); setTimeout(() => {}, 1e6); throw 1",
                "",
                "Uncaught 1",
                json!(null),
            ),
            (
                "(async () => { await new globalThis.Promise(done => { const i = setInterval(() \
                 => done(clearInterval(i)), 20) }); return 3 })()",
                "",
                "3",
                json!(3),
            ),
            (
                "{ a: 1, b: typeof import.meta.url }",
                "",
                "{ a: 1, b: 'string' }",
                json!({ "a": 1, "b": "string" }),
            ),
            (
                "import { nope } from 'fs'",
                "",
                "SyntaxError: The requested module 'fs' does not provide an export named 'nope'",
                json!(null),
            ),
        ],
    )
    .await;
}

#[tokio::test]
async fn a_value_that_json_would_change_is_only_text() {
    let (_sandbox, mut session) = open(Language::Python, "").await;
    expect(
        &mut session,
        &[
            ("[2**64]", "", "[18446744073709551616]", json!(null)),
            ("{1: 'a'}", "", "{1: 'a'}", json!(null)),
        ],
    )
    .await;
    assert_has(
        session.run("10**5000").await.unwrap().text.unwrap(),
        "<int that cannot be shown",
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn with_no_grant_tmp_works_and_each_session_starts_clean_in_a_reused_place() {
    let sandbox = sandbox_for("py");
    let host = sandbox.host();
    let python = host.interpreter(Language::Python).await.unwrap();
    for _ in 0..4 {
        let mut session = host
            .open(Task::new(&python, &Default::default()))
            .await
            .unwrap();
        let steps = [
            (
                "import gc, json, os; os.listdir('/tmp'), hasattr(json, 'mark')",
                "",
                "([], False)",
                json!([[], false]),
            ),
            (
                "json.mark = [open('/tmp/a', 'w').write('kept')]",
                "",
                "",
                Value::Null,
            ),
            (
                "gc.unfreeze(); gc.collect(); open('/tmp/a').read(), json.mark",
                "",
                "('kept', [4])",
                json!(["kept", [4]]),
            ),
        ];
        expect(&mut session, &steps).await;
        assert_eq!(sandbox.state("staging").len(), 1);
        assert!(session.close().await.succeeded() && sandbox.state("staging").is_empty());
    }
}

#[tokio::test]
async fn closing_runs_pythons_exit_handlers() {
    let (_sandbox, mut session) = open(Language::Python, "").await;
    let source = "import atexit, logging.handlers as h, logging, multiprocessing.util as m, sys
atexit.register(print, 'atexit')
m.Finalize(None, print, ['finalise'], exitpriority=1)
logging.root.addHandler(h.MemoryHandler(9, target=logging.StreamHandler(sys.stdout)))
logging.warning('logged')";
    assert_eq!(session.run(source).await.unwrap().stdout, b"");
    assert_eq!(session.close().await.stdout, b"atexit\nlogged\nfinalise\n");
}
