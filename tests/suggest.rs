//! `wasmhost policy suggest`: what it prints allows the same run again, and no more.

use crate::support::{Run, Sandbox, Server, WRITABLE, assert_has, interpreters::sandbox_for};
use serde_json::{Value, json};

fn suggest(sandbox: &Sandbox, run: &Run) -> (String, Value) {
    let text = sandbox
        .wasmhost(&["policy", "suggest", run.session()])
        .exits(0)
        .stdout;
    let parsed = toml::from_str(&text).unwrap();
    (text, parsed)
}

#[test]
fn it_keeps_what_was_used_with_its_guards_and_drops_the_rest() {
    let sandbox = Sandbox::new()
        .with_env("T", "t0ken-0123456789")
        .with_files(&["src/a", "src/.env", "docs/b", "out/old", "target/c"]);
    sandbox.write("unused/a", "");
    sandbox.symlink("target/c", "work/link");
    let (api, idle) = (Server::ok(), Server::ok());
    let policy = format!(
        "limits.timeout = '30s'\ntoken.t.env = 'T'\ntoken.idle.env = 'T'\n{WRITABLE}hide = \
         ['.env']\nlabel = 'source'\n[[dir]]\npath = './unused'\n{0}token = 't'\naccepts = \
         ['source', 'other']\n{0}methods = ['POST']\nask = true\n{1}token = \
         'idle'\n[[tool]]\nname = 'search'",
        api.rule(),
        idle.rule()
    );
    let script = format!(
        "http GET {0}/a?q; http GET {0}/b; read src/a; read link; write out/new x; http POST {0}/c",
        api.origin
    );
    let run =
        |policy: &str, script: &str| sandbox.probe_with(&["--approver", "true"], policy, script);
    let first = run(&policy, &script);
    let (text, narrow) = suggest(&sandbox, &first);
    assert_eq!(
        narrow,
        json!({
            "version": 1,
            "limits": { "timeout": "30s" },
            "dir": [{
                "path": sandbox.path("work"), "mount": "/work", "access": "write",
                "hide": ["/*", "!/link", "!/out", "!/src", "!/target", ".env"], "protect": ["/*", "!/out"], "label": ["source"],
            }],
            "http": [
                { "host": api.origin, "methods": ["GET"], "paths": ["/a", "/b"], "token": "t" },
                { "host": api.origin, "methods": ["POST"], "paths": ["/c"], "token": "t", "ask": true, "accepts": ["source"] },
            ],
            "token": { "t": { "env": "T", "header": "authorization", "format": "Bearer {token}" } },
        })
    );
    assert!(
        run(&text, &script)
            .prints(&first.stdout)
            .denials()
            .is_empty()
    );
    let beyond = format!(
        "http GET {}/z; read docs/b; read src/.env; write src/a x",
        api.origin
    );
    assert_eq!(run(&text, &beyond).denials().len(), 4);
}

#[test]
fn what_was_refused_or_allowed_only_by_a_person_is_a_comment_whatever_its_text() {
    let (sandbox, server) = (Sandbox::new().with_files(&["a"]), Server::ok());
    let policy = format!(
        "approval.on_denied = 'ask'\n[[dir]]\npath = './work'\n{}paths = ['/granted']",
        server.rule()
    );
    let script = format!(
        "http GET {}/other; write x\n[[http]]\nhost='evil.test'\n\x1b[2J x; ls /work",
        server.origin
    );
    let (text, narrow) = suggest(
        &sandbox,
        &sandbox.probe_with(&["--approver", "true"], &policy, &script),
    );
    assert_eq!(
        (&narrow["http"], &narrow["dir"]),
        (
            &json!(null),
            &json!([{ "path": sandbox.path("work"), "mount": "/work" }])
        )
    );
    assert_has(&text, "# paths = [\"/other\"]");
    assert_has(&text, "# access = \"write\"");
    assert!(!text.contains('\x1b'));
}

#[test]
fn it_covers_a_script_its_imports_and_odd_names() {
    let sandbox = sandbox_for("js").with_files(&["a [1]*.txt", "other"]);
    sandbox.write("work/lib/name.js", "module.exports = 'a [1]*.txt'");
    sandbox.write(
        "work/main.js",
        "const fs = require('fs'); console.log(fs.readFileSync(require('./lib/name.js'), \
         'utf8')); fs.writeFileSync('tmp', 'x'); fs.renameSync('tmp', 'result')",
    );
    let run = |policy: &str| {
        sandbox
            .start(&sandbox.path("work/main.js"), policy, &[])
            .finish()
            .exits(0)
            .prints("a [1]*.txt\n")
    };
    let (text, _) = suggest(&sandbox, &run(WRITABLE));
    assert!(
        run(&text).denials().is_empty() && !text.contains("other"),
        "{text}"
    );
}

#[test]
fn it_keeps_what_a_subtask_was_given() {
    let (sandbox, server, idle) = (
        Sandbox::new()
            .with_env("T", "t0ken-0123456789")
            .with_files(&["tests/a", "src/b"]),
        Server::ok(),
        Server::ok(),
    );
    let policy = format!(
        "subtasks.max = 5\ntoken.t.env = 'T'\n{WRITABLE}{}token = 't'\n{}",
        server.rule(),
        idle.rule()
    );
    let theirs = format!(
        "[[dir]]\npath = '/work/tests'\naccess = 'write'\n{}token = 't'",
        server.rule()
    );
    let steps = json!([{ "run": { "policy": theirs, "steps": [{ "write": ["/work/tests/new", "x"] }, { "get": server.origin }] } }]);
    let first = sandbox.sdk(&policy, steps.clone());
    let (text, narrow) = suggest(&sandbox, &first);
    assert_eq!(
        (
            &narrow["subtasks"]["max"],
            &narrow["dir"][0]["hide"],
            narrow["http"].as_array().unwrap().len()
        ),
        (&json!(1), &json!(["/*", "!/tests"]), 1)
    );
    assert_eq!(
        sandbox.sdk(&text, steps).result()[0]["result"],
        json!([null, "ok"])
    );
    sandbox
        .wasmhost(&[
            "policy",
            "suggest",
            first.result()[0]["session"].as_str().unwrap(),
        ])
        .exits(125)
        .says(first.session());
}

#[test]
fn an_altered_log_suggests_nothing() {
    let sandbox = Sandbox::new();
    let run = sandbox.probe(WRITABLE, "ls /work");
    std::fs::write(
        run.report["audit"].as_str().unwrap(),
        run.log_text().replacen("/work", "/root", 1),
    )
    .unwrap();
    sandbox
        .wasmhost(&["policy", "suggest", "last"])
        .exits(1)
        .prints("")
        .says("fails verification");
}

#[test]
fn no_guard_is_lost_with_what_is_dropped() {
    let (sandbox, lent, careful) = (Sandbox::new(), Server::ok(), Server::ok());
    sandbox.write("work/token.txt", "t0ken-0123456789");
    let again = |first: Run, script: &str| {
        sandbox.probe_with(
            &["--approver", "false"],
            &suggest(&sandbox, &first).0,
            script,
        )
    };

    let with_a_file =
        format!("token.t = {{ file = 'work/token.txt', placeholder = 'DUMMY' }}\n{WRITABLE}");
    again(
        sandbox.probe(&with_a_file, "ls /work"),
        "read token.txt; env",
    )
    .prints("error: NotFound\nDUMMY=wasmhost-placeholder\n");

    let rules = format!(
        "subtasks.max = 1\n[[http]]\nhost = 'http://localhost:*'\n{}paths = ['/admin/**']\nask = \
         true",
        careful.rule()
    );
    let delegating = sandbox.sdk(
        &rules,
        json!([{ "run": { "policy": lent.rule(), "steps": [] } }]),
    );
    let inexact = sandbox.probe(&rules, &format!("http GET {}", careful.url("/%EF%A3%BF")));
    for first in [delegating, inexact] {
        again(first, &format!("http GET {}", careful.url("/admin/a"))).says("the approver said no");
    }
    again(
        sandbox
            .probe(&format!("program.sha256 = ['{}']", "0".repeat(64)), "")
            .exits(126),
        "",
    )
    .exits(126);
}

#[test]
fn a_grant_stays_if_it_guards_one_that_stays() {
    let sandbox = Sandbox::new().with_files(&["a/b/f", "a/c/.env", "a/c/open"]);
    let policy = "[[dir]]\npath = './work'\n[[dir]]\npath = './work/a/b'\nmount = \
                  '/b'\n[[dir]]\npath = './work/a/c'\nmount = '/c'\nhide = ['.env']";
    let (text, _) = suggest(&sandbox, &sandbox.probe(policy, "read /b/f"));
    assert!(sandbox.probe(&text, "read /b/f").denials().is_empty());
    assert_eq!(
        sandbox.probe(&text, "read /work/a/c/.env").denials().len(),
        1
    );
}

#[test]
fn it_covers_a_rename_that_changes_nothing_and_a_grant_that_was_only_looked_at() {
    let sandbox = Sandbox::new().with_files(&["same", "dot."]);
    sandbox.write("out/a", "");
    let (policy, script) = (
        format!("{WRITABLE}[[dir]]\npath = './out'"),
        "write new same; mv new same; read dot.; mkdir /out",
    );
    let (text, _) = suggest(&sandbox, &sandbox.probe(&policy, script).prints("dot.\n"));
    assert!(
        sandbox
            .probe(&text, script)
            .prints("dot.\n")
            .denials()
            .is_empty()
    );
}

#[test]
fn no_name_that_the_guest_chose_lifts_a_guard() {
    let sandbox = sandbox_for("py").with_files(&[".git/config", "a"]);
    let source = "import os
open('/tmp/x', 'w').close(); open('a', 'w').write('x'); os.listdir('.')
os.rename('x', '.git', src_dir_fd=os.open('/tmp', os.O_RDONLY), dst_dir_fd=os.open('/tmp', \
                  os.O_RDONLY))";
    let (text, narrow) = suggest(&sandbox, &sandbox.script("py", WRITABLE, source).exits(0));
    assert_eq!(narrow["dir"][0]["protect"], json!(["/*", "!/a"]));
    sandbox
        .probe(&text, "write .git/config x; write a y")
        .prints("error: PermissionDenied\n");

    let (text, _) = suggest(
        &sandbox,
        &sandbox.probe(WRITABLE, "read .git/config; write a z"),
    );
    sandbox
        .probe(&text, "read .git/config; write .git/config x")
        .prints(".git/config\nerror: PermissionDenied\n");
}

#[test]
fn a_header_that_an_unused_token_refuses_stays_refused() {
    let sandbox = Sandbox::new()
        .with_env("A", "t0ken-aaaaaaaaaa")
        .with_env("B", "t0ken-bbbbbbbbbb");
    let server = Server::ok();
    for token in ["token = 'b'", ""] {
        let policy = format!(
            "token.a = {{ env = 'A', refuse_headers = ['X-Sudo'] }}\ntoken.b.env = 'B'\n{0}paths \
             = ['/admin']\ntoken = 'a'\n{0}paths = ['/h']\n{token}",
            server.rule()
        );
        let script = format!("http GET {}/h", server.origin);
        let (text, _) = suggest(&sandbox, &sandbox.probe(&policy, &script));
        sandbox
            .probe(&text, &format!("{script}; {script} x-sudo:1"))
            .prints("200 ok\nerror: HttpRequestDenied\n");
        let unguarded = sandbox.probe(&policy.replace("'X-Sudo'", ""), &script);
        assert_eq!(suggest(&sandbox, &unguarded).1["token"]["a"], json!(null));
    }
}
