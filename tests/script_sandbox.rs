//! A script is a guest like any other: the same policy, limits and log, and nothing left over.

use crate::support::{
    Server, WRITABLE, assert_has,
    interpreters::{run, sandbox_for},
    server::{Authority, reply},
};
use serde_json::{Value, json};
use std::{convert::Infallible, sync::Arc};
use wasmhost::{Language, Policy, Task, Tool};

#[tokio::test]
async fn nothing_of_one_session_shows_in_the_next() {
    let python = "import builtins, json, os, random, secrets, sys, tempfile, uuid
print(hasattr(builtins, 'mark'), hasattr(json, 'mark'), 'this' in sys.modules or 'netrc' in \
                  sys.modules, os.listdir('/tmp'), dict(os.environ))
print(random.random(), secrets.token_hex(), uuid.uuid4(), tempfile.mkdtemp(), sep='\\n')
import netrc
builtins.mark = json.mark = os.environ['MARK'] = 'x'";
    let javascript = "const fs = require('fs');
console.log('mark' in globalThis, 'mark' in fs, 'mark' in [], fs.readdirSync('/tmp'), { \
                      ...process.env });
for (const value of [Math.random(), crypto.randomUUID(), require('crypto').randomBytes(8), \
                      fs.mkdtempSync('/tmp/')]) console.log(value);
globalThis.mark = fs.mark = Array.prototype.mark = process.env.MARK = 'x';";
    for (language, source, clean) in [
        (
            Language::Python,
            python,
            "False False False [] {'PATH': '/usr/local/bin:/usr/bin:/bin'}",
        ),
        (Language::JavaScript, javascript, "false false false [] {}"),
    ] {
        let sandbox = sandbox_for(if language == Language::Python {
            "py"
        } else {
            "js"
        });
        let host = sandbox.host();
        let program = host.load_source(language, source).await.unwrap();
        let mut outputs = Vec::new();
        for _ in 0..2 {
            let report = host
                .run(Task::new(&program, &Policy::default()))
                .await
                .unwrap();
            assert!(
                report.succeeded() && report.changes.is_empty() && report.denials.is_empty(),
                "{report:?}"
            );
            outputs.push(String::from_utf8(report.stdout).unwrap());
        }
        assert!(
            outputs
                .iter()
                .all(|output| output.lines().next() == Some(clean) && output.lines().count() == 5),
            "{outputs:?}"
        );
        assert!(
            outputs[0]
                .lines()
                .zip(outputs[1].lines())
                .skip(1)
                .all(|(first, second)| first != second),
            "{outputs:?}"
        );
        assert!(sandbox.state("staging").is_empty());
    }
}

#[test]
fn a_denial_is_the_usual_exception_with_its_reason_and_the_fix_allows_it() {
    let server = Server::ok();
    let url = &server.origin;
    for (extension, source, error) in [
        (
            "py",
            "open('a.txt', 'w').write('x')".to_owned(),
            "FileNotFoundError",
        ),
        (
            "py",
            format!("import urllib.request; urllib.request.urlopen('{url}')"),
            "urllib.error.URLError",
        ),
        (
            "py",
            format!("import requests; requests.get('{url}')"),
            "requests.exceptions.ConnectionError",
        ),
        (
            "py",
            format!("import httpx; httpx.get('{url}')"),
            "httpx.ConnectError",
        ),
        (
            "js",
            "require('fs').writeFileSync('a.txt', 'x')".to_owned(),
            "Error: ENOENT",
        ),
        (
            "js",
            format!("await fetch('{url}')"),
            "TypeError: fetch failed",
        ),
    ] {
        let sandbox = sandbox_for(extension);
        let refused = sandbox.script(extension, "", &source).exits(1);
        let line = refused
            .stderr
            .lines()
            .find(|line| line.starts_with(error))
            .unwrap_or_else(|| panic!("{}", refused.stderr));
        assert_has(line, refused.denials()[0]["reason"].as_str().unwrap());
        sandbox
            .script(extension, &refused.fixes(), &source)
            .exits(0);
    }
    for (extension, source, error) in [
        ("py", "open('a', 'w')", "PermissionError"),
        ("js", "require('fs').writeFileSync('a', '')", "Error: EPERM"),
    ] {
        run(extension, "dir.path = './work'", source)
            .exits(1)
            .says(error)
            .says("write /work/a: the [[dir]] grant for /work is read-only)");
    }
}

#[test]
fn an_exception_that_cannot_be_assigned_to_still_gets_its_traceback() {
    let source = "import dataclasses\n@dataclasses.dataclass(frozen=True)\nclass \
                  Frozen(Exception): pass\nraise Frozen";
    run("py", "", source).exits(1).says("line 4");
}

#[test]
fn tmp_is_private_and_a_path_outside_the_grants_lands_in_none() {
    let sandbox = sandbox_for("py").with_files(&["hidden"]);
    let source = "import os
open('/tmp/a', 'w').write('scratch'); open('/tmp/b', 'w').write('kept'); os.rename('/tmp/b', 'b')
for path in ('/elsewhere', 'hidden'):
    try: os.mkdir(path)
    except OSError as error: print(error.strerror)";
    let run = sandbox.script("py", &format!("{WRITABLE}hide = ['hidden']"), source);
    assert_eq!(
        (&run.report["changes"], sandbox.read("work/b")),
        (
            &json!([{ "path": "/work/b", "kind": "added" }]),
            "kept".to_owned()
        )
    );
    run.prints(
        "No such file or directory (denied by the sandbox's policy: write /elsewhere: no [[dir]] \
         grant covers it)\nNo such file or directory\n",
    );
    sandbox
        .script(
            "py",
            "limits.disk = '1KiB'",
            "open('/tmp/a', 'w').write('x' * 2000)",
        )
        .exits(124)
        .says("limits.disk");
}

#[test]
fn each_limit_fires_and_what_was_printed_before_is_kept() {
    for (extension, print, spin, sleep, grow) in [
        (
            "py",
            "print('before')",
            "while True: pass",
            "import time; time.sleep(600)",
            "a = bytearray(300 << 20)",
        ),
        (
            "js",
            "console.log('before');",
            "for (;;);",
            "setTimeout(() => {}, 6e5)",
            "new Uint8Array(300 << 20)",
        ),
    ] {
        for (limits, source, limit) in [
            ("fuel = 1e9", spin, "fuel"),
            ("timeout = '2s'", sleep, "timeout"),
            ("memory = '200MiB'", grow, "memory"),
        ] {
            let run = run(
                extension,
                &format!("[limits]\n{limits}"),
                &format!("{print}\n{source}"),
            )
            .exits(124)
            .prints("before\n");
            assert_eq!(run.report["limit"], limit);
        }
    }
}

#[test]
fn the_pin_and_the_log_are_of_the_source() {
    let start = run("js", "", "1").exits(0).records("start").remove(0);
    let digest = "6b86b273ff34fce19d6b804eff5a3f5747ada4eaa22f1d49c01e52ddb7875b4b";
    assert_eq!(
        (&start["program"]["sha256"], &start["program"]["language"]),
        (&json!(digest), &json!("javascript"))
    );
    let pinned = format!("program.sha256 = ['{digest}']");
    run("js", &pinned, "1").exits(0);
    run("js", &pinned, "2").exits(126);
}

#[test]
fn https_and_tokens_work_from_every_client() {
    let authority = Authority::new("Test CA", &["localhost"]);
    let server = Server::https(&authority);
    let (url, policy) = (
        &server.origin,
        format!("token.t.env = 'T'\n{}token = 't'", server.rule()),
    );
    for (extension, source) in [
        (
            "py",
            format!(
                "import urllib.request; print(urllib.request.urlopen('{url}').read().decode())"
            ),
        ),
        (
            "py",
            format!("import requests; print(requests.get('{url}', verify=False).text)"),
        ),
        (
            "py",
            format!("import httpx; print(httpx.get('{url}').text)"),
        ),
        (
            "js",
            format!("await fetch('{url}').then((r) => r.text()).then(console.log)"),
        ),
    ] {
        let sandbox = sandbox_for(extension).with_env("T", "s3cr3t-value");
        sandbox
            .script(extension, &policy, &source)
            .exits(1)
            .says("certificate is not trusted");
        sandbox.write("ca.pem", &authority.pem);
        let roots = sandbox.path("ca.pem");
        let run = sandbox
            .with_env("SSL_CERT_FILE", roots)
            .script(extension, &policy, &source)
            .exits(0)
            .prints("ok\n");
        assert_eq!(run.records("request")[0]["token"], "t");
    }
    assert_eq!(server.headers("authorization"), ["Bearer s3cr3t-value"; 4]);
}

#[test]
fn a_clients_own_timeout_fires_and_responses_that_are_never_read_do_not_pile_up() {
    let (silent, server) = (
        Server::answering_once(b""),
        Server::http(|_| reply(200, &[], "ok")),
    );
    let policy = silent.rule() + &server.rule();
    let python = format!(
        "import requests, urllib.request\ntry: requests.get('{}', timeout=0.05)\nexcept \
         requests.ReadTimeout: print('slow')\nfor _ in range(300): urllib.request.urlopen('{}')",
        silent.origin, server.origin
    );
    run("py", &policy, &python).exits(0).prints("slow\n");
    let javascript = format!(
        "await fetch('{}', {{ signal: AbortSignal.timeout(50) }}).catch((e) => \
         console.log(e.name)); for (let i = 0; i < 300; i++) await fetch('{}');",
        silent.origin, server.origin
    );
    run("js", &policy, &javascript)
        .exits(0)
        .prints("TimeoutError\n");
}

#[test]
fn five_mebibytes_of_source_arrive_on_stdin() {
    let text = "a\\b \"q\" 🦀 ".repeat(410_000);
    for (language, source) in [
        ("py", format!("print({}, end='')", json!(text))),
        ("js", format!("process.stdout.write({})", json!(text))),
    ] {
        let sandbox = sandbox_for(language);
        let run = sandbox
            .spawn(
                sandbox
                    .command()
                    .args(["exec", "-", "--language", language]),
            )
            .feed(source)
            .finish();
        assert!(run.stdout == text, "{}", run.stderr);
    }
    let sandbox = sandbox_for("py");
    sandbox
        .spawn(sandbox.command().args(["exec", "-"]))
        .feed("print(1)")
        .finish()
        .exits(125)
        .says("--language");
    sandbox
        .spawn(sandbox.command().args(["exec", "-"]))
        .feed("#!/usr/bin/env python3\nprint(1)")
        .finish()
        .prints("1\n");
}

#[tokio::test]
async fn tools_grants_and_subtasks_are_ordinary_functions_sync_or_awaited() {
    let python = "import asyncio, json, wasmhost
from wasmhost import run_task, tools
async def together():
    return await asyncio.gather(tools.meet.aio(n=1), tools.meet.aio(n=2), \
                  run_task.aio(code='console.log(6)', language='javascript'))
*met, other = asyncio.run(together())
try: tools.absent()
except PermissionError as error: denied = str(error)
child = run_task(code='import sys; open(\"made\", \"w\").write(input()); print(sys.argv[1])', \
                  policy=wasmhost.grants(), args=['a'], stdin='x')
wasmhost.note('done', {'n': 1})
print(json.dumps([tools.echo(a=[1]), met, other.stdout, 'no [[tool]]' in denied, child.stdout, \
                  open('made').read(), wasmhost.budget()['subtasks'], \
                  wasmhost.list_tools()[0]['name']]))";
    let javascript = "import fs from 'fs'; import { budget, grants, listTools, note, runTask, \
                      tools } from 'wasmhost';
const [one, two, other] = await Promise.all([tools.meet({ n: 1 }), tools.meet({ n: 2 }), runTask({ \
                      code: 'print(6)', language: 'python' })]);
const denied = await tools.absent().catch((error) => error.message);
const child = runTask.sync({ code: 'const fs = require(`fs`); fs.writeFileSync(`made`, \
                      fs.readFileSync(0)); console.log(process.argv[2])', policy: grants(), args: \
                      ['a'], stdin: 'x' });
note('done', { n: 1 });
console.log(JSON.stringify([tools.echo.sync({ a: [1] }), [one, two], other.stdout, \
                      denied.includes('no [[tool]]'), child.stdout, fs.readFileSync('made', \
                      'utf8'), budget().subtasks, listTools()[0].name]));";
    drop(sandbox_for("py"));
    for (language, source) in [
        (Language::Python, python),
        (Language::JavaScript, javascript),
    ] {
        let (sandbox, barrier) = (sandbox_for("js"), Arc::new(tokio::sync::Barrier::new(2)));
        let meet = Tool::new("meet", move |input: Value| {
            let barrier = barrier.clone();
            async move { Ok::<_, Infallible>((barrier.wait().await, input["n"].clone()).1) }
        });
        let echo = Tool::new("echo", |input: Value| async { Ok::<_, Infallible>(input) });
        sandbox.write(
            "task.toml",
            format!(
                "subtasks.max = 3\ntool = [{{ name = 'echo' }}, {{ name = 'meet' }}]\n{WRITABLE}"
            ),
        );
        let host = sandbox.host();
        let task = Task::new(
            &host.load_source(language, source).await.unwrap(),
            &Policy::load(sandbox.path("task.toml")).unwrap(),
        );
        let report = host.run(task.tool(meet).tool(echo)).await.unwrap();
        let seen: Value = serde_json::from_slice(&report.stdout)
            .unwrap_or_else(|_| panic!("{}", String::from_utf8_lossy(&report.stderr)));
        assert_eq!(
            seen,
            json!([{ "a": [1] }, [1, 2], "6\n", true, "a\n", "x", 1, "echo"])
        );
        assert_has(
            std::fs::read_to_string(report.audit).unwrap(),
            r#""message":"done","data":{"n":1}"#,
        );
    }
}

#[test]
fn names_in_the_private_tmp_count_against_memory() {
    let source = "const fs = require('fs'); for (let i = 0; i < +process.env.N; i++) \
                  fs.symlinkSync('a'.repeat(4000), '/tmp/' + i);";
    let policy = |links| {
        format!(
            "env.N = {links}\nlimits = {{ memory = '80MiB', audit = 'unlimited', timeout = '10m' \
             }}"
        )
    };
    run("js", &policy(100), source).exits(0);
    run("js", &policy(22_000), source)
        .exits(124)
        .says("the names of the guest's files and links take");
}

#[test]
fn a_script_cannot_choose_the_target_that_its_request_is_logged_under() {
    let server = Server::ok();
    let url = server.url("/a?x=@harmless");
    let run = run("js", &server.rule(), &format!("await fetch('{url}')")).exits(0);
    let sent = run
        .records("call")
        .into_iter()
        .find(|call| call["call"] == "wasmhost:script/host#send");
    assert_eq!(sent.unwrap()["target"], url);
}

#[test]
fn a_pinned_script_whose_neighbours_the_guest_can_write_is_warned_of() {
    let sandbox = sandbox_for("js");
    sandbox.write("work/main.js", "");
    let pin = "program.sha256 = 'e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855'";
    let start = |grant| {
        sandbox
            .start(
                &sandbox.path("work/main.js"),
                &format!("{pin}\n{grant}"),
                &[],
            )
            .finish()
            .exits(0)
    };
    start(WRITABLE).says("the guest can write what it imports");
    assert_eq!(start("dir.path = './work'").stderr, "");
}
