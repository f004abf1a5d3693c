//! Programs as models write them give what the real interpreters give, and the same in a replay.

use crate::support::{
    RECORDED, WRITABLE,
    guests::repository,
    interpreters::{run, sandbox_for},
};
use serde_json::{Map, Value};
use std::fs;

fn each_program_agrees(directory: &str) -> usize {
    let scripts = repository().join("tests/scripts");
    let expected: Map<String, Value> =
        serde_json::from_slice(&fs::read(scripts.join("expected.json")).unwrap()).unwrap();
    let fixture = Fixture::start();
    let policy = format!(
        "{RECORDED}env.BASE_URL = '{0}'\n{WRITABLE}[[http]]\nhost = '{0}'",
        fixture.1
    );
    let programs: Vec<_> = expected
        .iter()
        .filter(|(name, _)| name.starts_with(directory))
        .collect();
    let mut recorded = Vec::new();
    for (name, expected) in &programs {
        let (sandbox, source) = (sandbox_for(directory), scripts.join(name));
        let beside =
            |extension| fs::read_to_string(source.with_extension(extension)).unwrap_or_default();
        let copy = name.replacen(directory, "work", 1);
        sandbox.write(&copy, fs::read(&source).unwrap());
        sandbox.write(
            "package.json",
            fs::read(scripts.join("js/package.json")).unwrap(),
        );
        let args: Vec<String> = beside("args").lines().map(str::to_owned).collect();
        let run = sandbox
            .start(&sandbox.path(&copy), &policy, &args)
            .feed(beside("stdin"))
            .finish();
        assert!(run.denials().is_empty(), "{name}: {run:#?}");
        let run = run
            .prints(expected["stdout"].as_str().unwrap())
            .exits(expected["exit"].as_i64().unwrap() as i32);
        fs::remove_dir_all(sandbox.path("work")).unwrap();
        recorded.push((sandbox, run));
    }
    drop(fixture);
    for (sandbox, run) in recorded {
        sandbox.replay(&run);
    }
    programs.len()
}

/// The programs' server, and its URL.
struct Fixture(std::process::Child, String);

impl Fixture {
    fn start() -> Self {
        let mut command = std::process::Command::new("python3");
        let mut server = command
            .arg(repository().join("tests/scripts/server.py"))
            .stdout(std::process::Stdio::piped())
            .spawn()
            .unwrap();
        let url = std::io::BufRead::lines(std::io::BufReader::new(server.stdout.take().unwrap()))
            .next()
            .unwrap()
            .unwrap();
        Self(server, url)
    }
}

impl Drop for Fixture {
    fn drop(&mut self) {
        _ = (self.0.kill(), self.0.wait());
    }
}

#[test]
fn python_programs_give_what_cpython_gives() {
    assert!(each_program_agrees("py") >= 27);
}

#[test]
fn javascript_and_typescript_programs_give_what_node_gives() {
    assert!(each_program_agrees("js") >= 26);
}

#[test]
fn an_uncaught_error_shows_the_scripts_own_lines_and_none_of_ours() {
    let python = run(
        "py",
        "",
        "import json\ndef load():\n    return json.loads('{')\nload()",
    )
    .exits(1);
    assert!(
        python.stderr.starts_with(
            "Traceback (most recent call last):\n  File \"script.py\", line 4, in <module>\n    \
             load()\n"
        ),
        "{}",
        python.stderr
    );
    python
        .says("return _default_decoder.decode(s)")
        .says("JSONDecodeError");
    run("py", "", "exec('\\n1 / 0')")
        .exits(1)
        .says("File \"<string>\", line 2, in <module>\nZeroDivisionError");
    let unparsed = run("py", "", "print('ran')\nif x\n")
        .exits(1)
        .prints("")
        .says("File \"script.py\", line 2\n    if x\n");
    assert!(
        unparsed
            .says("SyntaxError: expected ':'")
            .denials()
            .is_empty()
    );

    let typescript = run(
        "ts",
        "",
        "type A = 1;\n\nfunction fail(a: A): never { throw new RangeError('far'); }\nfail(1);",
    )
    .exits(1);
    assert!(
        typescript
            .stderr
            .starts_with("RangeError: far\n    at fail (/script.ts:3:")
            && !typescript.stderr.contains("wasmhost:"),
        "{}",
        typescript.stderr
    );
    run("js", "", "console.log('ran');\nlet = = 1;")
        .exits(1)
        .prints("")
        .says("SyntaxError")
        .says("script.js:2");
}

#[test]
fn a_script_imports_its_siblings_and_packages_only_from_a_grant() {
    for (extension, main, files) in [
        (
            "py",
            "import beside, packaged\nprint(beside.A + packaged.B)",
            [
                ("app/beside.py", "A = 1"),
                ("vendor/packaged/__init__.py", "B = 2"),
            ],
        ),
        (
            "mjs",
            "import { a } from './beside.mjs'; import b from 'packaged'; console.log(a + b);",
            [
                ("app/beside.mjs", "export const a = 1;"),
                ("node_modules/packaged/index.js", "module.exports = 2;"),
            ],
        ),
    ] {
        let (sandbox, name) = (sandbox_for(extension), format!("work/app/main.{extension}"));
        files
            .into_iter()
            .for_each(|(file, text)| sandbox.write(&format!("work/{file}"), text));
        sandbox.write(&name, main);
        sandbox
            .start(&sandbox.path(&name), "", &[])
            .finish()
            .exits(1)
            .says("beside");
        sandbox
            .start(
                &sandbox.path(&name),
                "env.PYTHONPATH = '/work/vendor'\ndir.path = './work'",
                &[],
            )
            .finish()
            .exits(0)
            .prints("3\n");
    }
}

#[test]
fn what_cannot_work_says_what_to_do_instead_in_its_last_line() {
    for (extension, source, advice) in [
        (
            "py",
            "import subprocess; subprocess.run(['python'], preexec_fn=print)",
            "with preexec_fn; use cwd and env",
        ),
        ("py", "import os; os.fork()", "cannot fork; use subprocess"),
        (
            "py",
            "import socket; socket.socket()",
            "no sockets; use urllib",
        ),
        (
            "py",
            "import numpy",
            "a package can be declared under [packages]",
        ),
        ("py", "import lzma; lzma.compress(b'')", "use gzip"),
        (
            "py",
            "import tarfile; tarfile.open('/tmp/a', 'w:bz2')",
            "use gzip",
        ),
        (
            "py",
            "import ctypes; ctypes.CDLL('libc.so.6')",
            "no native libraries",
        ),
        (
            "py",
            "import ctypes; ctypes.create_string_buffer(4)",
            "use struct or array",
        ),
        ("py", "import curses; curses.wrapper(print)", "no terminal"),
        (
            "py",
            "import multiprocessing; multiprocessing.Lock()",
            "use the locks and queues of threading",
        ),
        (
            "py",
            "import asyncio\nawait asyncio.sleep(0)",
            "`asyncio.run(main())`",
        ),
        ("py", "async with a: pass", "`asyncio.run(main())`"),
        (
            "py",
            "import locale; locale.setlocale(locale.LC_ALL, 'de_DE.UTF-8')",
            "only the C locale",
        ),
        (
            "py",
            "import threading as t; e = t.Event(); t.Thread(target=any, args=[map(e.wait, \
             [None])]).start(); e.set()",
            "run one at a time",
        ),
        (
            "py",
            "import threading as t; t.Thread(target=t.Event().wait).start()",
            "every thread is waiting",
        ),
        (
            "js",
            "require('child_process').fork('a.js').send(1)",
            "no channel for messages; use those, or a file",
        ),
        (
            "js",
            "require('http').createServer()",
            "no sockets; use fetch",
        ),
        (
            "js",
            "import _ from 'lodash';",
            "can be declared under [packages]",
        ),
        (
            "js",
            "import { vm } from 'node:util';",
            "has no export named 'vm'",
        ),
        (
            "js",
            "(1).toLocaleString('th-TH')",
            "no data for the locale th-TH",
        ),
        (
            "js",
            "'a'.localeCompare('b', 'sv')",
            "cannot sort by the rules of sv",
        ),
        (
            "js",
            "require('crypto').generateKeyPairSync('rsa')",
            "signing with Ed25519 or P-256",
        ),
    ] {
        let run = run(extension, "", source).exits(1);
        let line = if extension == "py" {
            run.stderr.lines().last()
        } else {
            run.stderr.lines().next()
        };
        assert!(
            line.unwrap().contains(advice) && run.denials().is_empty(),
            "{source}: {}",
            run.stderr
        );
    }
}

#[test]
fn pythons_local_time_is_the_zone_that_the_policy_names() {
    let source =
        "import datetime, time; print(datetime.datetime.fromtimestamp(0), time.strftime('%Z'))";
    assert_eq!(
        run("py", "env.TZ = 'Asia/Tokyo'", source)
            .prints("1970-01-01 09:00:00 JST\n")
            .stderr,
        ""
    );
    run("py", "env.TZ = 'Asia/Tokio'", source)
        .prints("1970-01-01 00:00:00 UTC\n")
        .says("TZ=Asia/Tokio is no time zone");
}

#[test]
fn pythons_home_is_the_private_one_unless_the_policy_names_another() {
    let source = "import os, pathlib, pwd
(pathlib.Path.home() / 'a').write_text('x')
print(os.path.expanduser('~/a'), pwd.getpwuid(os.getuid()).pw_dir)";
    assert_eq!(
        run("py", "", source)
            .prints("/home/guest/a /home/guest\n")
            .report["changes"],
        Value::Array(vec![])
    );
    run("py", &format!("env.HOME = '/work'\n{WRITABLE}"), source).prints("/work/a /work\n");
}

#[test]
fn runaway_recursion_is_the_languages_own_error_or_a_clear_trap() {
    for source in [
        "import functools\n@functools.cache\ndef f(n): return f(n + 1)\nf(0)",
        "import sys; sys.setrecursionlimit(10**7)\nclass A:\n    def __repr__(self): return \
         repr(self)\nrepr(A())",
    ] {
        run("py", "", source).exits(1).says("RecursionError");
    }
    run("py", "", "import json; json.loads('[' * 10**6)")
        .exits(134)
        .says("overflowed its stack");
    run(
        "py",
        "",
        "import functools\n@functools.cache\ndef f(n): return n and 1 + f(n - 1)\nprint(f(900))",
    )
    .prints("900\n");
    for source in [
        "const f = () => [0].map(f); f()",
        "const a = { get b() { return a.b; } }; a.b",
    ] {
        run("js", "", source)
            .exits(1)
            .says("RangeError: Maximum call stack");
    }
    run("js", "", "JSON.parse('['.repeat(1e6))")
        .exits(134)
        .says("overflowed its stack");
}

#[test]
fn a_failing_test_of_node_test_fails_the_script() {
    let source = |sum| {
        format!(
            "import {{ describe, it }} from 'node:test'; import assert from 'assert'; \
             describe('sums', () => {{ it('adds', async () => assert.equal(1 + 1, {sum})); }});"
        )
    };
    assert!(run("js", "", &source(2)).exits(0).stdout.contains("✔ adds"));
    assert!(run("js", "", &source(3)).exits(1).stdout.contains("✖ adds"));
}
