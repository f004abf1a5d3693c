//! A session that goes on from another's checkpoint.

use crate::support::{
    RECORDED, Sandbox, Server, WRITABLE, assert_has, interpreters::sandbox_for, records,
    terminal::Terminal,
};
use serde_json::{Value, json};
use std::{
    fs,
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering::SeqCst},
    },
};
use wasmhost::{Commit, ErrorKind, Host, Isolation, Language, Policy, Session, Task, Tool};

struct Family {
    sandbox: Sandbox,
    host: Host,
}

impl Family {
    fn new() -> Self {
        let [_, _, sandbox] = ["js", "sh", "py"].map(sandbox_for);
        Self {
            host: sandbox.host(),
            sandbox: sandbox.with_files(&["old.txt", "gone.txt", "dir/a"]),
        }
    }

    /// `more` has keys for the top, and then tables.
    async fn task(&self, more: &str) -> Task {
        self.sandbox
            .write("task.toml", format!("{RECORDED}{more}\n{WRITABLE}"));
        let policy = Policy::load(self.sandbox.path("task.toml")).unwrap();
        Task::new(
            &self.host.interpreter(Language::Python).await.unwrap(),
            &policy,
        )
    }

    async fn open(&self, more: &str) -> Session {
        self.host.open(self.task(more).await).await.unwrap()
    }

    async fn refusal(&self, session: &str, more: &str) -> String {
        let resumed = self.host.resume(session, self.task(more).await).await;
        resumed.unwrap_err().to_string()
    }
}

async fn value(session: &mut Session, language: Language, source: &str) -> Value {
    let step = session.run_in(language, source).await.unwrap();
    assert!(
        step.succeeded(),
        "{source}: {step:?} {}",
        String::from_utf8_lossy(&step.stderr)
    );
    step.value
        .unwrap_or_else(|| String::from_utf8(step.stdout).unwrap().into())
}

async fn python(session: &mut Session, source: &str) -> Value {
    value(session, Language::Python, source).await
}

async fn bash(session: &mut Session, source: &str) -> Value {
    value(session, Language::Bash, source).await
}

#[tokio::test]
async fn a_fork_goes_its_own_way_and_repeats_no_effect() {
    let (family, server, calls) = (Family::new(), Server::ok(), Arc::new(AtomicU32::new(0)));
    let counted = calls.clone();
    let count = Tool::new("count", move |_: Value| {
        std::future::ready(Ok::<_, String>(counted.fetch_add(1, SeqCst)))
    });
    let policy = format!(
        "tool = [{{ name = 'count' }}]\ntoken.t.mint = {{ audience = 'a' }}\n{}methods = ['POST']\ntoken = 't'",
        server.rule()
    );
    let mut parent = family
        .host
        .open(family.task(&policy).await.tool(count))
        .await
        .unwrap();
    let before = format!(
        "import random, time, urllib.request as u, wasmhost
post = lambda: u.urlopen('{}', b'x').status
xs = [post(), wasmhost.tools.count(), random.random()]; began = time.monotonic()
open('both.txt', 'w').write('before\\n'); xs",
        server.url("/")
    );
    let xs = python(&mut parent, &before).await;
    bash(
        &mut parent,
        "cd dir; n=1; echo $(python -c 'print(7)') > /tmp/t",
    )
    .await;
    value(
        &mut parent,
        Language::JavaScript,
        "let m = new Map([[1, 2]])",
    )
    .await;

    let mut fork = parent.fork().await.unwrap();
    assert_eq!((server.requests().len(), calls.load(SeqCst)), (1, 1));
    assert_eq!(python(&mut fork, "xs").await, xs);
    assert_eq!(python(&mut fork, "time.monotonic() > began").await, true);
    assert_eq!(value(&mut fork, Language::JavaScript, "m.get(1)").await, 2);
    assert_eq!(
        bash(&mut fork, "echo $PWD $n; cat /tmp/t; n=2; rm a").await,
        "/work/dir 1\n7\n"
    );
    let after =
        "xs.clear(); print('fork', file=open('both.txt', 'a')); [post(), wasmhost.tools.count()]";
    assert_eq!(python(&mut fork, after).await, json!([200, 1]));
    let sent = server.headers("authorization");
    assert!(sent.len() == 2 && sent[0] != sent[1]);

    assert_eq!(python(&mut parent, "xs").await, xs);
    assert_eq!(
        bash(&mut parent, "echo $n *; cat ../both.txt").await,
        "1 a\nbefore\n"
    );
    let (origin, mut grandchild) = (parent.cancel().await, fork.fork().await.unwrap());
    let middle = fork.cancel().await;
    assert_eq!(python(&mut grandchild, "xs").await, json!([]));
    assert_has(
        String::from_utf8(grandchild.diff().await.unwrap()).unwrap(),
        "+fork",
    );
    let report = grandchild.close().await;
    assert_eq!(family.sandbox.read("work/both.txt"), "before\nfork\n");
    assert!(!family.sandbox.has("work/dir/a"));
    assert_eq!(records(&middle, "start")[0]["origin"], *origin.session);
    assert_eq!(records(&report, "start")[0]["origin"], *middle.session);
    let shown = family.sandbox.wasmhost(&["audit", "show", &report.session]);
    assert_has(shown.stdout, &format!("origin   {}", middle.session));
    for report in [origin, middle, report] {
        family
            .sandbox
            .wasmhost(&["replay", &report.session])
            .exits(0);
    }
}

#[tokio::test]
async fn each_kind_of_change_and_each_open_file_carries_over() {
    let family = Family::new();
    let mut parent = family.open("").await;
    let steps = [
        "import os; log = open('log', 'w'); reading = open('old.txt', 'rb', 0); reading.read(3)",
        "log.write('one ' * 400_000); log.flush(); os.rename('dir', 'moved'); os.remove('gone.txt')",
        "log.write('two'); log.flush(); os.symlink('log', 'link'); os.link('log', 'twin')",
        "f = open('log', 'r+'); f.write('ONE'); f.close(); os.chmod('old.txt', 0o755)",
        "open('cut', 'w').write('long text')",
        "os.truncate('cut', 2); os.truncate('cut', 3); names = os.scandir('.'); next(names)",
        "nameless = open('/tmp/n', 'w+'); nameless.write('still'); nameless.flush(); os.remove('/tmp/n')",
        "import _socket\ntry: _socket.getaddrinfo('localhost', 80)\nexcept OSError: pass",
        "r, w = os.pipe(); os.write(w, b'piped'); log.write(' buffered')",
    ];
    for step in steps {
        python(&mut parent, step).await;
    }
    parent.write_file("given", "by the caller").await.unwrap();
    let mut fork = parent.fork().await.unwrap();
    let look = "log.close(); nameless.seek(0); os.close(w); text = open('twin').read()
[text[:7], text[-16:], len(text), reading.read().decode(), nameless.read(), os.read(r, 9).decode(),
 os.read(r, 9).decode(), [it.name for it in names], sorted(os.listdir()), open('cut').read(),
 os.stat('old.txt').st_mode & 0o777]";
    let seen = python(&mut fork, look).await;
    assert_eq!(seen, python(&mut parent, look).await);
    assert_eq!(
        seen.as_array().unwrap()[..7],
        json!([
            "ONE one",
            "one two buffered",
            1_600_012,
            ".txt",
            "still",
            "piped",
            ""
        ])
        .as_array()
        .unwrap()[..]
    );
    // The first line names the session.
    let changes = |diff: Vec<u8>| {
        String::from_utf8(diff)
            .unwrap()
            .split_once('\n')
            .unwrap()
            .1
            .to_owned()
    };
    assert!(changes(fork.diff().await.unwrap()) == changes(parent.diff().await.unwrap()));
    assert_eq!(fork.close().await.commit, Some(Commit::Applied));
    assert_eq!(family.sandbox.read("work/moved/a"), "dir/a");
    // They are the same changes, so only one of the two can make them.
    assert_eq!(parent.close().await.commit, Some(Commit::Conflict));
}

#[tokio::test]
async fn an_edit_made_elsewhere_since_the_origin_looked_is_a_conflict() {
    let family = Family::new();
    let mut parent = family.open("").await;
    python(&mut parent, "text = open('old.txt').read()").await;
    family.sandbox.write("work/old.txt", "someone else's");
    let mut fork = parent.fork().await.unwrap();
    python(&mut fork, "open('old.txt', 'w').write(text + '!')").await;
    assert_eq!(fork.close().await.commit, Some(Commit::Conflict));
    assert_eq!(family.sandbox.read("work/old.txt"), "someone else's");
}

#[tokio::test]
async fn work_in_the_background_stays_with_the_parent() {
    let family = Family::new();
    let mut parent = family.open("").await;
    let start = "import subprocess
code = 'import sys; f = open(\"half\", \"w\"); f.write(\"a\"); f.flush(); print(flush=True); sys.stdin.read()'
job = subprocess.Popen(['python', '-c', code], stdin=-1, stdout=-1); job.stdout.readline(); 0";
    python(&mut parent, start).await;
    let mut fork = parent.fork().await.unwrap();
    assert_eq!(
        python(&mut fork, "job.kill(); job.communicate(); job.wait()").await,
        -9
    );
    assert_eq!(
        python(&mut parent, "job.communicate(); job.wait()").await,
        0
    );
    let report = fork.close().await;
    assert_eq!(report.commit, Some(Commit::Held));
    assert_has(&report.warnings[0], "\"half\"");
}

#[tokio::test]
async fn a_shells_job_goes_on_only_in_the_parent_and_one_that_has_ended_stays_so() {
    let (family, server) = (Family::new(), Server::ok());
    let mut parent = family.open(&server.rule()).await;
    let job = format!(
        "{{ until [ -e /tmp/go ]; do sleep 0.01; done; curl -s {}; }} &",
        server.url("/")
    );
    bash(&mut parent, &job).await;
    let start = "import subprocess; late = subprocess.Popen(['bash', '-c', 'sleep 0.1; echo late; touch /tmp/done'], stdout=-1)";
    python(&mut parent, start).await;
    let wait = "const fs = require('fs'); while (!fs.existsSync('/tmp/done')) await new Promise((go) => setTimeout(go, 20))
await new Promise((go) => setTimeout(go, 200))";
    value(&mut parent, Language::JavaScript, wait).await;
    let mut fork = parent.fork().await.unwrap();
    let finish = "touch /tmp/go; wait $!; echo $?";
    assert_eq!(bash(&mut fork, finish).await, "137\n");
    assert_eq!(bash(&mut parent, finish).await, "ok0\n");
    assert_eq!(server.requests().len(), 1);
    let seen = python(
        &mut fork,
        "[late.communicate()[0].decode(), late.returncode]",
    )
    .await;
    assert_eq!(seen, json!(["late\n", 0]));
}

#[tokio::test]
async fn a_checkpoint_grows_with_the_change_and_not_with_its_file_or_directory() {
    let family = Family::new();
    let mut parent = family.open("").await;
    let recording = format!("state/sessions/{}/recording.bin", parent.id());
    let size = || fs::metadata(family.sandbox.path(&recording)).unwrap().len();
    let fill = "f = open('big', 'w+b', 0); f.write(b'a' * 4_000_000)
for n in range(1000): open(f'dir/{n}', 'w').close()";
    python(&mut parent, fill).await;
    let before = size();
    let change = "f.seek(0); f.write(b'b'); f.truncate(10); f.truncate(8_000_000); open('dir/one', 'w').close()";
    python(&mut parent, change).await;
    assert!(size() - before < 10_000, "{}", size() - before);
    let look = "import os; f.seek(0); [f.read(11).decode(), len(f.read()), len(os.listdir('dir'))]";
    let seen = python(&mut parent.fork().await.unwrap(), look).await;
    assert_eq!(seen, json!(["baaaaaaaaa\0", 7_999_989, 1002]));
}

#[tokio::test]
async fn a_file_that_has_become_a_tokens_since_the_origin_saw_it_is_hidden() {
    let family = Family::new();
    family.sandbox.write("token", "tok-3f9a1c77e2b04d58");
    let mut parent = family.open("token.t.file = './token'").await;
    bash(&mut parent, "ls -l").await;
    assert_eq!(
        bash(&mut parent.fork().await.unwrap(), "cat old.txt").await,
        "old.txt"
    );
    fs::remove_file(family.sandbox.path("work/old.txt")).unwrap();
    fs::hard_link(
        family.sandbox.path("token"),
        family.sandbox.path("work/old.txt"),
    )
    .unwrap();
    let step = parent
        .fork()
        .await
        .unwrap()
        .run_in(Language::Bash, "cat old.txt")
        .await
        .unwrap();
    assert_eq!((step.exit_code, &step.stdout[..]), (Some(1), &b""[..]));
}

#[tokio::test]
async fn interrupted_steps_come_out_the_same() {
    let family = Family::new();
    let mut parent = family.open("limits.step = '1s'").await;
    for (language, source) in [
        (Language::Python, "n = 0\nwhile True: n += 1"),
        (Language::Python, "import time; time.sleep(100)"),
        (Language::JavaScript, "var k = 0; for (;;) k++"),
        (Language::Bash, "i=0; while true; do i=$((i+1)); done"),
    ] {
        // Its interpreter starts in a step of its own, so that the loop has the whole second.
        value(&mut parent, language, "").await;
        assert!(
            parent
                .run_in(language, source)
                .await
                .unwrap()
                .is_interrupted
        );
    }
    let mut fork = parent.fork().await.unwrap();
    for (language, source) in [
        (Language::Python, "n"),
        (Language::JavaScript, "k"),
        (Language::Bash, "echo $i"),
    ] {
        let counted = value(&mut parent, language, source).await;
        assert_eq!(value(&mut fork, language, source).await, counted);
    }
    family
        .sandbox
        .wasmhost(&["replay", &parent.close().await.session])
        .exits(0);
}

#[tokio::test]
async fn labels_carry_over_and_keep_the_ways_out_closed() {
    let (family, server) = (Family::new(), Server::ok());
    family.sandbox.write("secrets/key", "k");
    let policy = format!(
        "{}[[dir]]\npath = './secrets'\nlabel = 'secret'",
        server.rule()
    );
    let mut parent = family.open(&policy).await;
    let get = format!(
        "import urllib.request as u; u.urlopen('{}').status",
        server.url("/")
    );
    let mut early = parent.fork().await.unwrap();
    python(&mut parent, "key = open('/secrets/key').read()").await;
    parent.add_labels(["given"]).unwrap();
    let mut late = parent.fork().await.unwrap();
    assert_eq!(late.labels(), ["secret", "given"]);
    assert_eq!(late.run(&get).await.unwrap().denials.len(), 1);
    assert_eq!(python(&mut early, &get).await, 200);
    assert_eq!(server.requests().len(), 1);
}

#[test]
fn a_session_resumes_after_its_host_was_killed_unless_it_was_altered() {
    let sandbox = sandbox_for("sh");
    sandbox.write("task.toml", format!("{RECORDED}{WRITABLE}"));
    let shell = |more: &[&str]| {
        let mut command = sandbox.tool("setsid");
        command.args(["--wait", "--ctty", env!("CARGO_BIN_EXE_wasmhost"), "shell"]);
        command.args(["--policy", "task.toml"]).args(more);
        Terminal::start(command)
    };
    let inside = "wasmhost:/work/sub$ ";
    shell(&[])
        .expect("wasmhost:/work$ ")
        .type_in("mkdir sub; cd sub; n=4; echo kept > out\r")
        .expect(inside)
        .type_in("n=5; echo lost > out; echo $((n + 1))z; sleep 1000\r")
        .expect("6z")
        .kill();
    let id = sandbox.host().sessions(1).unwrap().remove(0).session;
    sandbox.wasmhost(&["replay", &id]).exits(1).says("unsealed");

    let path = sandbox.home.join(format!("sessions/{id}/recording.bin"));
    let sound = fs::read(&path).unwrap();
    let mut altered = sound.clone();
    altered[sound.windows(5).rposition(|it| it == b"kept\n").unwrap()] = b'w';
    fs::write(&path, altered).unwrap();
    shell(&["--resume", &id])
        .expect("is not what the session wrote")
        .finish();

    fs::write(&path, sound).unwrap();
    shell(&["--resume", &id])
        .expect(inside)
        .type_in("echo $n >> out\r")
        .expect(inside)
        .type_in("exit\r")
        .expect("did not finish, and is left out")
        .finish();
    assert_eq!(sandbox.read("work/sub/out"), "kept\n4\n");
}

#[tokio::test]
async fn a_resume_needs_the_same_policy_but_for_its_limits() {
    let family = Family::new();
    let mut first = family.open("limits.memory = '64MiB'").await;
    python(&mut first, "n = 1; open('made', 'w').close()").await;
    let ended = first
        .run("big = bytearray(100 << 20)")
        .await
        .unwrap()
        .report
        .unwrap();
    let refusal = family.refusal(&ended.session, "env.A = 'b'").await;
    assert_has(refusal, "the policy's `env` is not as it was");

    let resumed = family
        .host
        .resume(&ended.session, family.task("").await)
        .await;
    let mut resumed = resumed.unwrap();
    assert_eq!(
        python(&mut resumed, "big = bytearray(100 << 20); n").await,
        1
    );
    let applied = resumed.close().await;
    assert!(family.sandbox.has("work/made"));
    assert_has(
        family.refusal(&applied.session, "").await,
        "applied already",
    );

    let once = family
        .sandbox
        .script("py", &format!("{RECORDED}{WRITABLE}"), "");
    assert_has(
        family.refusal(once.session(), "").await,
        "never waited for a step",
    );
    let python = family.host.interpreter(Language::Python).await.unwrap();
    let mut plain = family
        .host
        .open(Task::new(&python, &Policy::default()))
        .await
        .unwrap();
    assert_has(
        plain.fork().await.unwrap_err().to_string(),
        "`replay = true`",
    );
    assert!(plain.run("1").await.unwrap().succeeded());
}

#[tokio::test]
async fn a_guest_that_has_read_a_token_cannot_be_forked() {
    let family = Family::new();
    for name in ["token", "work/stray"] {
        family.sandbox.write(name, "tok-3f9a1c77e2b04d58");
    }
    let mut parent = family.open("token.t.file = './token'").await;
    bash(&mut parent, "python -c 'open(\"stray\").read()'").await;
    let mut piping = parent.fork().await.expect("that process is gone");
    python(
        &mut piping,
        "import subprocess; cat = subprocess.Popen(['cat', 'stray'], stdout=-1); cat.wait()",
    )
    .await;
    assert_has(
        piping.fork().await.unwrap_err().to_string(),
        "no token is recorded",
    );
    bash(
        &mut parent,
        "python -c 'open(\"/tmp/a\", \"w\").write(open(\"stray\").read())'",
    )
    .await;
    assert_has(
        parent.fork().await.unwrap_err().to_string(),
        "no token is recorded",
    );
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn what_a_worker_has_recorded_is_given_only_to_a_worker() {
    let sandbox = sandbox_for("py");
    let policy: Policy = RECORDED.parse().unwrap();
    let with = async |isolation| {
        let host = Host::builder().home(&sandbox.home).isolation(isolation);
        let host = host.build().unwrap();
        let task = Task::new(&host.interpreter(Language::Python).await.unwrap(), &policy);
        (host, task)
    };
    let (host, task) = with(Isolation::Required).await;
    let mut confined = host.open(task).await.unwrap();
    python(&mut confined, "n = 1").await;
    assert_eq!(python(&mut confined.fork().await.unwrap(), "n").await, 1);
    let (host, task) = with(Isolation::Off).await;
    let refusal = host.resume(confined.id(), task).await.unwrap_err();
    assert_eq!(refusal.kind(), ErrorKind::Input);
    assert_has(refusal.to_string(), "it ran in a worker");
}
