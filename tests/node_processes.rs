//! The JavaScript guest among processes: as `node`, as a parent, and with its steps interrupted.
//!
//! What real Node can be asked is in `scripts/js`.

use crate::support::{
    Run, Sandbox, Server, WRITABLE, assert_has,
    family::with_commands,
    guests::guest,
    interpreters::{run, sandbox_for},
};
use serde_json::{Value, json};
use std::{convert::Infallible, sync::Arc, time::Duration};
use tokio::sync::Notify;
use wasmhost::{Language, Policy, Session, Task, Tool};

/// Has `process-probe` run a pipeline, and print its statuses.
fn pipeline(sandbox: &Sandbox, policy: &str, words: &[&str]) -> Run {
    let args = [&["--", "run"], words].concat();
    sandbox
        .exec(&guest("process-probe"), &with_commands(policy), &args)
        .finish()
        .exits(0)
}

#[test]
fn node_ends_once_nobody_reads_what_it_prints() {
    let sandbox = sandbox_for("js");
    let handled =
        "process.stdout.on('error', ({ code }) => process.exit(code === 'EPIPE' ? 5 : 6));";
    for (start, statuses) in [("", "[141, 0]\n"), (handled, "[5, 0]\n")] {
        let code = format!("{start}for (;;) console.log(1)");
        pipeline(&sandbox, "", &["node", "-e", &code, "|", "probe", "wait"]).prints(statuses);
    }
}

#[test]
fn node_runs_typescript_and_its_tests_with_no_denial() {
    let sandbox = sandbox_for("js");
    sandbox.write("work/sum.ts", "export const sum: number = 2;");
    sandbox.write(
        "work/sum.test.ts",
        "import test from 'node:test'; import { sum } from './sum';\n\
         test(`it is ${sum as number}`, () => {});",
    );
    for args in [&["node", "sum.test"], &["node", "--test"]] {
        let run = pipeline(&sandbox, WRITABLE, args)
            .prints("✔ it is 2\nℹ tests 1\nℹ pass 1\nℹ fail 0\nℹ skipped 0\n[0]\n");
        assert!(run.denials().is_empty(), "{run:#?}");
    }
    sandbox.write("work/hang.js", "for (;;);");
    let args = ["node", "--test", "--test-timeout=50", "hang.js"];
    let run = pipeline(&sandbox, WRITABLE, &args);
    assert_has(&run.stdout, "✖ /work/hang.js (timed out after 50ms)");
    assert_has(&run.stdout, "ℹ fail 1\nℹ skipped 0\n[1]\n");
}

#[test]
fn a_flag_that_cannot_be_honoured_says_what_to_use() {
    let sandbox = sandbox_for("js");
    for (flag, advice) in [
        ("--watch", "run the command again"),
        ("--inspect-brk=9229", "use console.log"),
        ("--test-reporter=junit", "use spec"),
        ("--unhandled-rejections=none", "use throw or strict"),
        ("--frozen-intrinsics", "node --help lists"),
    ] {
        pipeline(&sandbox, "", &["node", flag, "-p", "1"])
            .prints("[9]\n")
            .says(advice);
    }
}

#[test]
fn a_command_that_is_a_script_takes_no_flag_as_nodes() {
    let sandbox = sandbox_for("js");
    sandbox.write(
        "greet.ts",
        "const words: string[] = process.argv.slice(2); console.log(words, process.pid, process.ppid);",
    );
    let policy = "[[command]]\nname = 'greet'\npath = './greet.ts'";
    pipeline(&sandbox, policy, &["greet", "-e", "1"]).prints("[ '-e', '1' ] 2 1\n[0]\n");
}

#[test]
fn exec_runs_a_line_in_the_shell() {
    sandbox_for("sh");
    let source = "const { exec, execSync, spawn } = require('child_process');
        console.log(execSync(`node -e 'for (;;) console.log(1)' | head -1`, { encoding: 'utf8' }));
        exec('echo $A; echo no >&2; exit 3', { env: { A: 'a' } }, (error, ...printed) => {
            console.log(error.code, printed);
            spawn('echo', ['b', '|', 'tr', 'b', 'c'], { shell: true, stdio: 'inherit' });
        });";
    run("js", "", source)
        .exits(0)
        .prints("1\n\n3 [ 'a\\n', 'no\\n' ]\nc\n");
}

#[test]
fn a_child_gets_a_path_and_prints_after_what_its_parent_has_buffered() {
    let source = "for (let line = 0; line < 1100; line++) console.log('.');
        require('child_process').spawnSync('probe', ['env'], { stdio: 'inherit' });";
    let dots = ".\n".repeat(1100);
    run("js", &with_commands(""), source)
        .prints(&format!("{dots}PATH=/usr/local/bin:/usr/bin:/bin\n"));
    run("js", &with_commands("env.PATH = '/tmp'"), source).prints(&format!("{dots}PATH=/tmp\n"));
}

#[test]
fn what_a_child_cannot_have_fails_aloud() {
    let start = "const { spawn, fork } = require('child_process'), idle = ['-e', 'for (;;);'];";
    for (source, says) in [
        ("fork('a.js').on('message', () => {})", "no channel"),
        ("spawn('node', { stdio: [0, 1, 2, 'pipe'] })", "no channel"),
        ("spawn('node', { argv0: 'other' })", "leave it out"),
        ("spawn('node', { uid: 0 })", "only one user"),
        ("spawn('node', { cwd: '/tmp/absent' })", "No such directory"),
        ("spawn('node', idle).kill('SIGSTOP')", "cannot pause"),
        ("process.kill(99)", "only itself and its running children"),
    ] {
        run("js", "", &format!("{start}{source}"))
            .exits(1)
            .says(says);
    }
    let leaving = "spawn('node', idle, { stdio: [0, require('fs').openSync('/tmp/log', 'w'), 2] })";
    run("js", "", &format!("{start}{leaving}.unref()"))
        .exits(0)
        .says("loses the files in its stdio");
}

/// A session in which `stop()` has the step interrupted soon after.
struct Interrupted {
    session: Session,
    asked: Arc<Notify>,
    _sandbox: Sandbox,
}

impl Interrupted {
    async fn open(policy: &str) -> Self {
        let (sandbox, asked) = (sandbox_for("js"), Arc::new(Notify::new()));
        let tools = "tool = [{ name = 'stop' }, { name = 'hang' }]";
        sandbox.write("task.toml", format!("{tools}\n{policy}"));
        let (host, policy) = (
            sandbox.host(),
            Policy::load(sandbox.path("task.toml")).unwrap(),
        );
        let asking = asked.clone();
        let stop = Tool::new("stop", move |_: Value| {
            asking.notify_one();
            async { Ok::<_, Infallible>(Value::Null) }
        });
        let hang = Tool::new("hang", |_: Value| {
            std::future::pending::<Result<Value, Infallible>>()
        });
        let interpreter = host.interpreter(Language::JavaScript).await.unwrap();
        let task = Task::new(&interpreter, &policy).tool(stop).tool(hang);
        let mut this = Self {
            session: host.open(task).await.unwrap(),
            asked,
            _sandbox: sandbox,
        };
        let names = "const { tools, runTask } = require('wasmhost'), { once } = require('events');
            const { spawn, spawnSync } = require('child_process');
            const stop = () => tools.stop.sync(), late = []";
        this.gives(names, Value::Null).await;
        this
    }

    async fn gives(&mut self, source: &str, value: Value) {
        let step = self.session.run(source).await.unwrap();
        assert_eq!(
            (step.error, step.value.unwrap_or_default()),
            (None, value),
            "{source}"
        );
    }

    /// Neither the rest of the step nor anything that it has queued may run, then or later.
    async fn survives(&mut self, source: &str) {
        let (interrupter, asked) = (self.session.interrupter(), self.asked.clone());
        tokio::spawn(async move {
            asked.notified().await;
            // Any moment has to do. This makes it most often the one that the case is about.
            tokio::time::sleep(Duration::from_millis(50)).await;
            interrupter.interrupt();
        });
        let step = self.session.run(source).await.unwrap();
        assert_eq!(
            (step.error.as_deref(), &*step.stderr),
            (Some("the step was interrupted"), &b""[..]),
            "{source}"
        );
        let next = "await new Promise((resolve) => setTimeout(resolve, 5)); late";
        self.gives(next, json!([])).await;
    }
}

#[tokio::test]
async fn a_step_that_computes_is_interrupted_and_keeps_its_variables() {
    let mut session = Interrupted::open("").await;
    for source in [
        "for (;;);",
        "for (;;) try { for (;;); } catch { late.push(1) } finally { late.push(2) }",
        "setTimeout(() => { for (;;); }); setTimeout(() => late.push(1), 2)",
        "Promise.resolve().then(() => late.push(1)); process.nextTick(() => late.push(2)); for (;;);",
        "for (;;) await 0",
        "(function again() { Promise.resolve().then(again) })()",
        "(function again() { process.nextTick(again) })()",
        "(function again() { setImmediate(again) })()",
        "for (;;) new Promise(() => { for (;;); })",
        "for (;;) try { require('vm').runInNewContext('for (;;);') } catch { late.push(1) }",
        "/(a+)+$/.test('a'.repeat(99) + 'b')",
        "({ [Symbol.for('nodejs.util.inspect.custom')]() { for (;;); } })",
    ] {
        session.survives(&format!("stop(); {source}")).await;
    }

    let module = "exports.a = 1; if (!globalThis.isReady) for (stop(); ; ); exports.b = 2";
    let source =
        format!("require('fs').writeFileSync('/tmp/m.js', '{module}'); require('/tmp/m.js')");
    session.survives(&source).await;
    let again = "globalThis.isReady = true; require('/tmp/m.js')";
    session.gives(again, json!({ "a": 1, "b": 2 })).await;
}

#[tokio::test]
async fn a_step_that_waits_is_interrupted_and_leaves_nothing_to_wait_for() {
    let silent = Server::answering_once(b"");
    let stalled = Server::answering_once(b"HTTP/1.1 200 OK\r\ncontent-length: 9\r\n\r\nhalf");
    let policy = format!("subtasks.max = 2\n{}\n{}", silent.rule(), stalled.rule());
    let mut session = Interrupted::open(&policy).await;
    for wait in [
        "await new Promise((resolve) => setTimeout(resolve, 1e9))",
        "await once(spawn('node', ['-e', 'for (;;);']), 'close')",
        "spawnSync('node', ['-e', 'for (;;);'])",
        &format!("await fetch('{}')", silent.url("/")),
        &format!("await (await fetch('{}')).text()", stalled.url("/")),
        "await tools.hang()",
        "tools.hang.sync()",
        "await runTask({ code: 'setInterval(() => {}, 1000)' })",
        "runTask.sync({ code: 'setInterval(() => {}, 1000)' })",
    ] {
        let source = format!("stop(); try {{ {wait} }} finally {{ late.push(1) }}");
        session.survives(&source).await;
    }
}

#[tokio::test]
async fn a_child_in_the_background_outlives_later_steps_and_holds_none_up() {
    let mut session = Interrupted::open("").await;
    let start =
        "const cat = spawn('node', ['-e', 'process.stdin.pipe(process.stdout)']); cat.unref()";
    session.gives(start, Value::Null).await;
    session.survives("stop(); for (;;);").await;
    let talk = "cat.stdin.write('hi'); String(await once(cat.stdout, 'data'))";
    session.gives(talk, json!("hi")).await;
    let end = "cat.stdin.end(); await once(cat, 'close')";
    session.gives(end, json!([0, null])).await;
}

#[tokio::test]
async fn javascript_and_typescript_steps_share_their_variables() {
    let mut session = Interrupted::open("").await;
    let typed = "const size = <T,>(list: T[]): number => list.length; size(late)";
    let step = session.session.run_in(Language::TypeScript, typed).await;
    assert_eq!(step.unwrap().value, Some(json!(0)));
    // TypeScript would take this for a call with a type argument.
    session.gives("size < size > ([])", json!(false)).await;
}
