//! A recorded session runs again to the same bytes, on nothing but its recording.

use crate::support::{
    RECORDED, Run, Sandbox, Server, WRITABLE, assert_has,
    family::with_commands,
    guests::{guest, probe_module},
    interpreters::sandbox_for,
    registry::Registry,
    tree::snapshot,
};
use serde_json::{Value, json};
use std::{fs, os::unix::fs::PermissionsExt, path::PathBuf};

const TOKEN: &str = "tok-3f9a1c77e2b04d58";

fn dir_of(sandbox: &Sandbox, run: &Run) -> PathBuf {
    sandbox.home.join("sessions").join(run.session())
}

fn verdict(run: &Run) -> Value {
    serde_json::from_str(&run.stdout).unwrap()
}

#[test]
fn chance_time_stdin_files_and_answers_come_back_and_nothing_is_touched() {
    let (sandbox, server) = (sandbox_for("py").with_files(&["in.txt"]), Server::ok());
    let source = format!(
        "import os, random, sys, time, urllib.request
print(random.random(), time.time(), time.monotonic(), os.urandom(8), sys.stdin.read())
print(urllib.request.urlopen('{}', b'once').read(), file=sys.stderr)
open('out.txt', 'w').write(open('in.txt').read() + str(os.stat('in.txt')))
os.remove('in.txt')",
        server.url("/")
    );
    sandbox.write("job.py", source);
    let policy = format!("{RECORDED}{WRITABLE}{}methods = ['POST']", server.rule());
    let run = sandbox.start(&sandbox.path("job.py"), &policy, &[]);
    let run = run.feed("typed").finish().exits(0);
    sandbox.write("work/in.txt", "another");
    let before = (snapshot(&sandbox.path("work")), sandbox.state("sessions"));

    let replay = sandbox
        .replay(&run)
        .says("b'ok'\n")
        .says("the same output and 2 changes");
    assert_has(replay.stdout, "typed");
    assert_eq!(server.requests().len(), 1);
    assert_eq!(
        (snapshot(&sandbox.path("work")), sandbox.state("sessions")),
        before
    );
}

#[test]
fn every_import_replays_and_so_does_a_sub_task() {
    let (sandbox, server) = (Sandbox::new(), Server::ok());
    let policy = with_commands(&format!(
        "{RECORDED}subtasks.max = 1\n{WRITABLE}{}",
        server.rule()
    ));
    sandbox.write("task.toml", policy);
    let mut command = sandbox.command();
    command
        .arg("exec")
        .arg(guest("every-import"))
        .args(["--policy", "task.toml", "--"]);
    command.args([&format!("localhost:{}", server.port), "with-code"]);
    crate::support::terminal::shown_by(command);
    drop(server);
    let sessions = sandbox.host().sessions(10).unwrap();
    assert_eq!((sessions.len(), sessions[0].exit_code), (2, Some(0)));
    for session in sessions {
        let replay = sandbox
            .wasmhost(&["replay", "--json", &session.session])
            .exits(0);
        let verdict = verdict(&replay);
        assert_eq!(
            (&verdict["same"], &verdict["calls"]),
            (&json!(true), &verdict["logged_calls"])
        );
    }
}

#[test]
fn the_shells_edit_and_test_loop_replays_on_another_machine() {
    let registry = Registry::usual();
    let sandbox = registry.sandbox();
    sandbox.write("work/calc.py", "def add(a, b):\n    return a - b\n");
    sandbox.write(
        "work/test_calc.py",
        "import unittest, calc, lib\nclass T(unittest.TestCase):\n    def test(self): self.assertEqual(calc.add(2, 2), 4)\n",
    );
    let line = "pip install -q lib; python -m unittest 2>&1 | tail -3; grep -n return *.py
        sed -i 's/a - b/a + b/' calc.py; python -m unittest && node -p 'Math.random()' | cat
        yes | head -2; sleep 100 & kill $!; echo $RANDOM";
    let policy = format!("{RECORDED}packages.on_install = 'allow'\n{WRITABLE}");
    let run = sandbox.bash(&policy, line).exits(0).says("\nOK\n");
    assert_has(&run.stdout, "FAILED (failures=1)");
    drop(registry);

    // It has no interpreter, no package and no grant. Only compiled code is shared, to save time.
    let other = Sandbox::new().with_env("WASMHOST_RUNTIMES", "/nonexistent");
    let mut copy = other.tool("cp");
    other
        .spawn(copy.arg("-r").arg(dir_of(&sandbox, &run)).arg("copied"))
        .finish()
        .exits(0);
    other.write("audit.pub", sandbox.wasmhost(&["audit", "key"]).stdout);
    drop(sandbox);
    other
        .wasmhost(&["replay", "./copied"])
        .exits(1)
        .prints("")
        .says("pass that machine's");
    let replay = other.wasmhost(&["replay", "./copied", "--key", "audit.pub"]);
    replay
        .exits(0)
        .prints(&run.stdout)
        .says("\nOK\n")
        .says("processes");
}

#[test]
fn a_session_replays_however_it_ended() {
    let sandbox = sandbox_for("py");
    for (limits, source, status) in [
        ("timeout = '2s'", "while True: pass", 124),
        ("timeout = '2s'", "import time; time.sleep(100)", 124),
        (
            "fuel = 300_000_000",
            "import time\nwhile True: time.time()",
            124,
        ),
        ("memory = '64MiB'", "x = bytearray(1 << 28)", 124),
        ("output = '1KiB'", "while True: print('more')", 124),
        (
            "audit = '2MiB'",
            "import os\nwhile True: os.urandom(100_000)",
            124,
        ),
        ("", "import os; os.abort()", 134),
        ("", "raise SystemExit(3)", 3),
    ] {
        let policy = format!("{RECORDED}limits = {{ {limits} }}");
        let run = sandbox.script("py", &policy, &format!("print(1, flush=True)\n{source}"));
        sandbox.replay(&run.exits(status));
    }
    let module = sandbox.start(&probe_module(), RECORDED, &crate::support::steps("print a"));
    sandbox.replay(&module.finish().prints("a"));
    let called = sandbox.sdk(RECORDED, json!([]));
    sandbox
        .wasmhost(&["replay", called.exits(0).session()])
        .exits(0);
}

#[test]
fn an_altered_recording_is_refused() {
    let sandbox = Sandbox::new().with_files(&["in.txt"]);
    let run = sandbox
        .probe(&format!("{RECORDED}{WRITABLE}"), "read in.txt")
        .exits(0);
    let dir = dir_of(&sandbox, &run);
    let program = format!(
        "{}.wasm",
        run.records("start")[0]["program"]["sha256"]
            .as_str()
            .unwrap()
    );
    let flip = |at: fn(&[u8]) -> usize| {
        move |bytes: &mut Vec<u8>| {
            let at = at(bytes);
            bytes[at] ^= 1
        }
    };
    let answer = flip(|bytes| bytes.windows(6).rposition(|it| it == b"in.txt").unwrap());
    type Alter<'a> = &'a dyn Fn(&mut Vec<u8>);
    let alterations: [(&str, Alter); 5] = [
        ("recording.bin", &answer),
        ("recording.bin", &|bytes| _ = bytes.pop()),
        ("recording.bin", &|bytes| bytes.push(0)),
        ("audit.jsonl", &flip(|bytes| bytes.len() / 2)),
        (&program, &flip(|bytes| bytes.len() - 1)),
    ];
    for (name, alter) in alterations {
        let (path, sound) = (dir.join(name), fs::read(dir.join(name)).unwrap());
        let mut altered = sound.clone();
        alter(&mut altered);
        fs::set_permissions(&path, fs::Permissions::from_mode(0o600)).unwrap();
        fs::write(&path, altered).unwrap();
        sandbox
            .wasmhost(&["replay", "last"])
            .exits(1)
            .prints("")
            .says("was altered");
        if name == "recording.bin" {
            sandbox.wasmhost(&["audit", "verify", "last"]).exits(1);
        }
        fs::write(&path, sound).unwrap();
        sandbox.replay(&run);
    }
    // Its owner may delete it, and the log still proves what it did.
    fs::remove_file(dir.join("recording.bin")).unwrap();
    sandbox.wasmhost(&["audit", "verify", "last"]).exits(0);
    sandbox
        .wasmhost(&["replay", "last"])
        .exits(125)
        .says("cannot read the recording");
}

#[test]
fn no_token_is_recorded_and_the_first_call_that_differs_is_named() {
    let echo = |request: &http::Request<bytes::Bytes>| {
        let sent = request.headers()["authorization"].as_bytes().to_vec();
        crate::support::server::reply(200, &[], sent)
    };
    let (sandbox, server) = (sandbox_for("py").with_env("API", TOKEN), Server::http(echo));
    sandbox.write("work/stray", TOKEN);
    let policy = format!(
        "{RECORDED}token.api.env = 'API'\n{WRITABLE}{}token = 'api'",
        server.rule()
    );
    let fetch = format!(
        "import urllib.request as u; print(u.urlopen('{}').read())",
        server.url("/")
    );
    let sent = sandbox.script("py", &policy, &fetch).exits(0);
    sandbox.replay(&sent);

    let read = sandbox.script("py", &policy, "print(open('stray').read()[::-1])");
    let read = read.exits(0).says("a token's text");
    for run in [&sent, &read] {
        let recording = fs::read(dir_of(&sandbox, run).join("recording.bin")).unwrap();
        assert!(!String::from_utf8_lossy(&recording).contains(TOKEN));
    }
    let replay = sandbox.wasmhost(&["replay", "last"]).exits(1).prints("");
    replay
        .says("the replay differs at call")
        .says("blanked in the recording");
    let difference =
        &verdict(&sandbox.wasmhost(&["replay", "last", "--json"]).exits(1))["difference"];
    let written = &difference["recorded"]["args"]["contents"]["preview"];
    assert_eq!(written.as_str().unwrap(), read.stdout.trim());
    assert_has(
        difference["replayed"].as_str().unwrap(),
        &"*".repeat(TOKEN.len()),
    );
}

#[test]
fn only_a_policy_that_asks_has_a_recording_and_pruning_takes_its_programs() {
    let sandbox = Sandbox::new();
    let plain = sandbox.probe("", "print a");
    assert_eq!(
        sandbox.state("sessions"),
        [format!("{}.jsonl", plain.session())]
    );
    sandbox
        .wasmhost(&["replay", "last"])
        .exits(125)
        .says("`replay = true`");

    sandbox.probe(RECORDED, "print a").exits(0);
    sandbox.replay(&sandbox.probe(RECORDED, "print b"));
    assert_eq!(sandbox.state("sessions/.programs").len(), 1);
    sandbox.wasmhost(&["audit", "prune", "--all"]).exits(0);
    assert!(sandbox.state("sessions/.programs").is_empty());
}
