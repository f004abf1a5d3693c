//! Python as a process, as a parent of processes, and in a step that is interrupted.
//!
//! What CPython does in the same way is among the programs of `scripts/py`.

use crate::support::{
    Run, Sandbox, Server, WRITABLE, assert_has, interpreters::sandbox_for, packages::vendored,
};
use serde_json::{Value, json};
use std::convert::Infallible;
use wasmhost::{Language, Policy, Session, Task, Tool};

const PYTEST: &str =
    "pytest==9.2.0 iniconfig==2.3.1 packaging==26.4 pluggy==1.7.0 pygments==2.21.1";
const PRELUDE: &str = "import asyncio, os, re, shutil, subprocess, sys, threading, time
def python(*args, **options): return subprocess.run(['python', *args], **options).returncode
";

fn parent(sandbox: &Sandbox, policy: &str, source: &str) -> Run {
    sandbox.script("py", policy, &format!("{PRELUDE}{source}"))
}

#[test]
fn a_program_that_is_not_python_can_start_it() {
    let sandbox = sandbox_for("py");
    sandbox.write(
        "work/sub/where.py",
        "import os, sys; print(os.getcwd(), sys.argv, sys.executable, os.getpid(), os.getppid())",
    );
    sandbox
        .family(
            WRITABLE,
            "run @sub python3 where.py a, run probe print exit(7) | python",
        )
        .exits(0)
        .prints("/work/sub ['where.py', 'a'] /usr/bin/python3 2 1\n[0]\n[0, 7]\n");
}

#[test]
fn a_command_of_the_policy_can_be_a_python_script() {
    let sandbox = sandbox_for("py");
    sandbox.write("greet.py", "import sys; print(sys.argv); sys.exit(3)");
    let run = parent(
        &sandbox,
        "[[command]]\nname = 'greet'\npath = './greet.py'",
        "print(subprocess.run(['greet', '-c', 'x']).returncode, shutil.which('greet'))",
    );
    run.exits(0)
        .prints("['greet', '-c', 'x']\n3 /usr/local/bin/greet\n");
}

#[test]
fn what_cannot_be_honoured_says_what_to_use_instead() {
    let sandbox = sandbox_for("py");
    let run = parent(
        &sandbox,
        "",
        "print([python(*args) for args in (['-i'], ['-v'], ['-Ximporttime'], ['-m', 'absent'])])
child = subprocess.Popen(['python', '-c', 'while True: pass'])
for attempt in (
    lambda: python(pass_fds=[5]),
    lambda: python(umask=0),
    lambda: python(b'\\xff'),
    lambda: child.send_signal(19),
    lambda: os.kill(4000, 15),
):
    try: attempt()
    except (OSError, ValueError) as error: print(error, file=sys.stderr)
print(child.poll())",
    );
    assert!(run.denials().is_empty(), "{run:#?}");
    run.exits(0)
        .prints("[2, 2, 2, 1]\nNone\n")
        .says("no interactive prompt; use -c")
        .says("cannot trace imports")
        .says("use `python -m cProfile`")
        .says("No module named absent: it is not installed")
        .says("with pass_fds; use its stdin")
        .says("with umask; set the modes")
        .says("must be UTF-8")
        .says("cannot pause a process")
        .says("only its own children");
}

#[test]
fn a_parents_output_and_its_childs_stay_in_order() {
    let run = parent(
        &sandbox_for("py"),
        "",
        "for _ in range(1500): print()
print('a', end='')
python('-c', 'print(\"b\", end=\"\")')
print('c')",
    );
    run.exits(0).prints(&format!("{}abc\n", "\n".repeat(1500)));
}

#[test]
fn a_process_whose_reader_has_gone_ends_without_a_trap() {
    let run = parent(
        &sandbox_for("py"),
        "",
        "for source in 'while True: print(1)', 'import signal; signal.signal(13, signal.SIG_DFL); print(1)':
    reader, writer = os.pipe()
    os.close(reader)
    print(python('-c', source, stdout=writer, stderr=writer))",
    );
    run.exits(0).prints("1\n141\n");
}

#[test]
fn a_child_that_outlives_its_parent_keeps_its_files() {
    let sandbox = sandbox_for("py");
    sandbox.write("work/in", "x".repeat(1_000_000));
    sandbox.write(
        "work/late.py",
        "import os, sys, time
while not os.path.exists('go'): time.sleep(0.01)
print(len(sys.stdin.read()))",
    );
    let run = parent(
        &sandbox,
        WRITABLE,
        r#"python('-c', 'import subprocess; subprocess.Popen(["python", "late.py"], stdin=open("in"), stdout=open("out", "w"))')
open('go', 'w').close()
while not os.path.getsize('out'): time.sleep(0.01)"#,
    );
    run.exits(0);
    assert_eq!(sandbox.read("work/out"), "1000000\n");
}

#[test]
fn a_childs_file_is_written_while_its_parent_waits_for_stdin() {
    let sandbox = sandbox_for("py");
    let flood = "import sys; sys.stdout.write('x' * 1000000); sys.stdout.flush(); print('done', file=sys.stderr)";
    sandbox.write(
        "script.py",
        format!(
            "import subprocess
subprocess.Popen(['python', '-c', {flood:?}], stdin=subprocess.DEVNULL, stdout=open('/tmp/out', 'w'), stderr=1)
print(input())"
        ),
    );
    sandbox
        .start(&sandbox.path("script.py"), "", &[])
        .expect("done\n")
        .feed("typed\n")
        .finish()
        .exits(0)
        .prints("typed\n");
}

#[test]
fn the_shell_serves_system_popen_and_asyncio() {
    sandbox_for("sh");
    let run = parent(
        &sandbox_for("py"),
        "",
        "print(os.system('echo a; exit 3'), os.popen('echo b | tr b c').read(), shutil.which('grep'))
print(subprocess.run('echo $A >&2', shell=True, env={'A': 'd'}, capture_output=True).stderr)
async def main():
    child = await asyncio.create_subprocess_shell('cat; python -c \"print(1)\"', stdin=-1, stdout=-1)
    print(await child.communicate(b'e'))
asyncio.run(main())",
    );
    run.exits(0)
        .prints("a\n768 c\n /usr/local/bin/grep\nb'd\\n'\n(b'e1\\n', None)\n");
}

#[test]
fn test_runners_see_each_edit_and_leave_no_bytecode() {
    let sandbox = sandbox_for("py");
    sandbox.write(
        "work/test_it.py",
        "import subprocess, unittest, lib
class Test(unittest.TestCase):
    def test_value(self): self.assertEqual(lib.VALUE, 1)
def test_capture(capfd):
    subprocess.run(['python', '-c', 'print(7)'])
    assert capfd.readouterr().out == '7\\n'",
    );
    let policy = format!(
        "env.PYTHONPATH = '/vendor'\nenv.PYTEST_ADDOPTS = '-o cache_dir=/tmp/pytest'\n\
         limits = {{ fuel = 'unlimited', timeout = '20m' }}\n\
         {WRITABLE}[[dir]]\npath = '{}'\nmount = '/vendor'",
        vendored(PYTEST).display()
    );
    let run = parent(
        &sandbox,
        &policy,
        "for value in 2, 1:
    with open('lib.py', 'w') as file: file.write(f'VALUE = {value}')
    print([python('-m', runner, stdout=2) for runner in ('pytest', 'unittest')])",
    );
    assert!(run.denials().is_empty(), "{run:#?}");
    let run = run.exits(0).prints("[1, 1]\n[0, 0]\n").says("2 passed");
    assert_eq!(
        run.report["changes"],
        json!([{ "path": "/work/lib.py", "kind": "added" }])
    );
}

#[test]
fn a_checkout_wins_over_a_bundled_package_and_an_installed_copy_does_not() {
    let (sandbox, server) = (sandbox_for("py"), Server::ok());
    sandbox.write("work/src/requests/__init__.py", "");
    sandbox.write("work/vendor/requests/__init__.py", "");
    sandbox.write("work/vendor/requests-1.0.dist-info/METADATA", "");
    let run = parent(
        &sandbox,
        &format!("{WRITABLE}{}", server.rule()),
        &format!(
            "python('-c', 'import requests; print(requests.__file__)', env={{'PYTHONPATH': 'src'}})
print(python('-c', 'import requests.adapters', env={{'PYTHONPATH': 'src'}}))
python('-c', 'import requests; print(requests.get(\"{}\").text)', env={{'PYTHONPATH': 'vendor'}})",
            server.url("/")
        ),
    );
    run.exits(0)
        .prints("/work/src/requests/__init__.py\n1\nok\n");
}

/// Each of `endless` is interrupted, and the interpreter lives on.
async fn assert_interrupted(session: &mut Session, endless: &[&str]) {
    let first = format!(
        "{PRELUDE}import requests, signal, wasmhost\nsignal.signal(2, signal.SIG_IGN)\nkept = 1"
    );
    assert_eq!(session.run(first).await.unwrap().error, None);
    for source in endless {
        let step = session.run(*source).await.unwrap();
        assert_has(step.error.unwrap(), "limits.step");
        assert_has(String::from_utf8_lossy(&step.stderr), "KeyboardInterrupt");
        let after = session.run("await asyncio.sleep(0); kept").await.unwrap();
        assert_eq!(after.value, Some(json!(1)), "{source}: {after:?}");
    }
}

async fn open(sandbox: &Sandbox, policy: &str, tool: Option<Tool>) -> Session {
    let host = sandbox.host();
    let python = host.interpreter(Language::Python).await.unwrap();
    let policy: Policy =
        format!("limits = {{ step = '1s', fuel = 'unlimited', timeout = '20m' }}\n{policy}")
            .parse()
            .unwrap();
    let task = tool
        .into_iter()
        .fold(Task::new(&python, &policy), Task::tool);
    host.open(task).await.unwrap()
}

#[tokio::test]
async fn a_step_that_computes_is_interrupted_and_keeps_its_variables() {
    let sandbox = sandbox_for("py");
    let endless = [
        "while True: pass",
        "re.match('(a*)*b', 'a' * 99)",
        "while True: wasmhost.budget(), wasmhost.last_denial(), shutil.which('python')",
        "def spin():\n    while True: pass\nthread = threading.Thread(target=spin); thread.start(); thread.join()",
        "async def spin():\n    while True: pass\nasyncio.run(spin())",
    ];
    assert_interrupted(&mut open(&sandbox, "", None).await, &endless).await;
}

#[tokio::test]
async fn a_step_that_waits_is_interrupted_and_keeps_its_variables() {
    let (sandbox, silent) = (sandbox_for("py"), Server::answering_once(b""));
    let never = Tool::new("never", |_: Value| {
        std::future::pending::<Result<Value, Infallible>>()
    });
    let policy = format!(
        "subtasks.max = 1\ntool = [{{ name = 'never' }}]\n{}",
        silent.rule()
    );
    let request = format!("requests.get('{}')", silent.url("/"));
    let endless = [
        "time.sleep(9999)",
        "python('-c', 'while True: pass', capture_output=True)",
        &request,
        "wasmhost.tools.never()",
        "wasmhost.run_task(code='import time; time.sleep(9999)')",
        "asyncio.run(asyncio.sleep(9999))",
        // The rest of an interrupted step must not run in a later one.
        "gate = asyncio.Event(); await asyncio.wait_for(gate.wait(), 9999); kept = 2",
        "gate.set(); await asyncio.sleep(9999)",
    ];
    assert_interrupted(&mut open(&sandbox, &policy, Some(never)).await, &endless).await;
}
