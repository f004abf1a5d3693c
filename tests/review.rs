//! What a reviewer is shown is all that could run, and is what gets applied.

use crate::support::{
    Sandbox, WRITABLE, assert_has,
    guests::guest,
    interpreters::sandbox_for,
    steps, terminal,
    tree::{files_and_links, git_apply},
};
use serde_json::json;
use wasmhost::{Commit, Language, Limit, Policy, Session, Task};

const REVIEW: &str = "changes.commit = 'review'\n[[dir]]\npath = './work'\naccess = 'write'\n";

fn save(sandbox: &Sandbox, policy: &str, name: &str, bytes: &[u8], flags: &[&str]) {
    let args = [flags, &["--", "save", name]].concat();
    sandbox
        .exec(&guest("probe"), policy, &args)
        .feed(bytes)
        .finish()
        .exits(0);
}

fn on_a_terminal(sandbox: &Sandbox, args: &[&str]) -> String {
    let mut command = sandbox.command();
    command.args(["changes", "show", "last"]).args(args);
    terminal::shown_by(command)
}

async fn open_session(sandbox: &Sandbox, mut policy: serde_json::Value) -> Session {
    policy["dir"] = json!([{ "path": sandbox.path("work"), "mount": "/work", "access": "write" }]);
    let (host, policy) = (sandbox.host(), Policy::from_value(&policy).unwrap());
    host.open(Task::new(
        &host.interpreter(Language::Python).await.unwrap(),
        &policy,
    ))
    .await
    .unwrap()
}

#[test]
fn last_never_applies_or_discards_a_session_other_than_the_one_that_was_shown() {
    let sandbox = Sandbox::new();
    let seen = sandbox.probe(REVIEW, "write seen x");
    sandbox
        .wasmhost(&["changes", "show", "last"])
        .says(&format!("wasmhost changes apply {}", seen.session()));
    let unseen = sandbox.probe(REVIEW, "write unseen x");
    for verb in ["apply", "discard"] {
        sandbox
            .wasmhost(&["changes", verb, "last"])
            .exits(125)
            .says(seen.session())
            .says(unseen.session());
    }
    assert!(!sandbox.has("work/unseen"));
    sandbox.wasmhost(&["changes", "show", "last"]).exits(0);
    sandbox.wasmhost(&["changes", "apply", "last"]).exits(0);
    sandbox
        .wasmhost(&["changes", "apply", seen.session()])
        .exits(0);
    sandbox.probe(REVIEW, "write third x");
    sandbox.wasmhost(&["changes", "apply", "last"]).exits(0);

    sandbox.probe(REVIEW, "");
    sandbox
        .wasmhost(&["changes", "show", "last"])
        .says("changed nothing");
    sandbox.probe(REVIEW, "write fourth x");
    sandbox
        .wasmhost(&["changes", "show", "last", "--file", "/nowhere"])
        .exits(125);
    sandbox
        .wasmhost(&["changes", "apply", "last"])
        .exits(125)
        .says("not shown to their end");
}

#[test]
fn a_token_in_data_is_blanked_also_where_the_data_is_replaced() {
    const TOKEN: &str = "t0ken-0123456789";
    for step in [
        "mv cache.db cache.bak",
        "write cache.db text",
        "rm cache.db; symlink other cache.db",
    ] {
        let sandbox = Sandbox::new().with_env("T", TOKEN);
        sandbox.write("work/cache.db", [b"\0\xff", TOKEN.as_bytes()].concat());
        sandbox
            .probe(&format!("token.t.env = 'T'\n{REVIEW}"), step)
            .exits(0);
        let diff = sandbox.host().changes("last").unwrap().diff().unwrap();
        let diff = String::from_utf8_lossy(&diff);
        sandbox.write(
            "patch",
            format!("diff --git{}", diff.split("diff --git").nth(1).unwrap()),
        );
        // Undoing the patch brings back all that it holds of the old file.
        let undo = "cd work; rm cache.db; git apply -R ../patch";
        sandbox
            .spawn(sandbox.tool("sh").args(["-ec", undo]))
            .finish()
            .exits(0);
        assert_eq!(
            std::fs::read(sandbox.path("work/cache.db")).unwrap(),
            b"\0\xff****************",
            "{step}"
        );
    }
}

#[test]
fn text_that_could_run_is_shown_whatever_bytes_surround_it() {
    let padded = [&b"/*"[..], &[0xff, 0, 0x80].repeat(5000), b"*/run()"].concat();
    for (name, bytes) in [
        ("a.js", &b"old\nrun()//\0"[..]),
        ("new.js", &padded),
        ("Makefile", &padded),
        ("was-text.bin", &padded),
    ] {
        let sandbox = Sandbox::new();
        [
            "work/a.js",
            "copy/a.js",
            "work/was-text.bin",
            "copy/was-text.bin",
        ]
        .iter()
        .for_each(|name| sandbox.write(name, "old\n"));
        save(&sandbox, REVIEW, name, bytes, &[]);
        assert_has(on_a_terminal(&sandbox, &[]), "run()");
        git_apply(
            &sandbox.path("copy"),
            &sandbox
                .command()
                .args(["changes", "show", "last"])
                .output()
                .unwrap()
                .stdout,
        );
        assert_eq!(
            std::fs::read(sandbox.path("copy").join(name)).unwrap(),
            bytes
        );

        sandbox.write_program("approver", "cat >> asked");
        save(
            &sandbox,
            &format!("approval.mode = 'always'\n{WRITABLE}"),
            name,
            bytes,
            &["--approver", "./approver"],
        );
        assert_has(sandbox.read("asked"), "run()");
    }
}

#[test]
fn a_terminal_gets_no_colour_and_no_invisible_character_from_a_file() {
    let sandbox = Sandbox::new();
    save(
        &sandbox,
        REVIEW,
        "a",
        "\x1b[30;40mrun()\u{e0041}\u{3164}\r\n".as_bytes(),
        &[],
    );
    assert_eq!(
        on_a_terminal(&sandbox, &["--file", "/work/a"]),
        "\\x1b[30;40mrun()\\u{e0041}\\u{3164}\n"
    );
    assert_has(
        on_a_terminal(&sandbox, &[]),
        "+\\x1b[30;40mrun()\\u{e0041}\\u{3164}\\r",
    );
    sandbox
        .wasmhost(&["changes", "show", "last"])
        .says("control characters");
}

#[test]
fn a_binary_change_applies_both_ways_under_either_object_format() {
    for format in ["sha1", "sha256"] {
        let sandbox = Sandbox::new();
        let git = |args: &[&str]| {
            sandbox
                .spawn(sandbox.tool("git").args(["-C", "work"]).args(args))
                .finish()
                .exits(0)
        };
        git(&["init", "--object-format", format]);
        ["work/changed.png", "work/gone.png"]
            .iter()
            .for_each(|name| sandbox.write(name, b"\x89\0old"));
        let before = files_and_links(&sandbox.path("work"));
        sandbox
            .probe(
                REVIEW,
                "append changed.png x; rm gone.png; resize new.png 9",
            )
            .exits(0);
        assert_has(
            on_a_terminal(&sandbox, &[]),
            "9 bytes of binary data, NOT SHOWN",
        );
        sandbox.write(
            "patch",
            sandbox.wasmhost(&["changes", "show", "last"]).stdout,
        );
        git(&["apply", "../patch"]);
        assert!(sandbox.has("work/new.png") && !sandbox.has("work/gone.png"));
        git(&["apply", "-R", "../patch"]);
        assert_eq!(files_and_links(&sandbox.path("work")), before);
    }
}

#[cfg(target_os = "linux")]
#[test]
fn showing_a_large_change_takes_little_memory() {
    let sandbox = Sandbox::new();
    let files: String = (0..16).map(|index| format!("fill {index} 4; ")).collect();
    sandbox
        .probe(REVIEW, &format!("{files}fill big 64"))
        .exits(0);
    for (flags, at_least) in [("", 64 << 20), ("--file /work/big", 64 << 20)] {
        let line = format!("ulimit -d 49152; \"$0\" changes show last {flags} | wc -c");
        let run = sandbox
            .spawn(
                sandbox
                    .tool("bash")
                    .args(["-c", &line, env!("CARGO_BIN_EXE_wasmhost")]),
            )
            .finish();
        assert!(
            run.stdout.trim().parse::<u64>().unwrap() >= at_least,
            "{run:?}"
        );
    }
}

#[tokio::test]
async fn an_open_session_shows_its_changes_so_far() {
    let sandbox = sandbox_for("py").with_files(&["a"]);
    let mut session = open_session(&sandbox, json!({ "changes": { "commit": "review" } })).await;
    let id = session.id().to_owned();
    sandbox
        .wasmhost(&["changes", "show", &id])
        .exits(0)
        .prints("")
        .says("still running");
    session
        .run("open('a', 'w').write('first'); open('b', 'w').write('x')")
        .await
        .unwrap();
    assert_has(
        sandbox.wasmhost(&["changes", "show", &id]).exits(0).stdout,
        "+first",
    );
    session
        .run("import os; os.remove('b'); open('a', 'w').write('second')")
        .await
        .unwrap();
    let so_far = sandbox.host().changes(&id).unwrap();
    assert!(
        so_far.is_running()
            && so_far.list().len() == 1
            && so_far.read("/work/a").unwrap() == b"second"
    );
    sandbox
        .wasmhost(&["changes", "apply", &id])
        .exits(125)
        .says("still running");
    assert_eq!(session.close().await.commit, Some(Commit::Held));
    sandbox
        .wasmhost(&["changes", "apply", "last"])
        .exits(125)
        .says("was shown while it ran");
    assert_eq!(sandbox.state(&format!("sessions/{id}")).len(), 2);
}

#[test]
fn so_does_a_program_that_runs_for_long() {
    let sandbox = Sandbox::new();
    let running = sandbox
        .start(
            &guest("probe"),
            WRITABLE,
            &steps("write a early; print up; wait"),
        )
        .expect("up");
    let is_shown = |_| {
        std::thread::sleep(std::time::Duration::from_millis(100));
        sandbox
            .wasmhost(&["changes", "show", "last"])
            .stdout
            .contains("+early")
    };
    assert!((0..300).any(is_shown));
    running.finish().exits(0);
}

#[tokio::test]
async fn a_step_that_meets_a_limit_does_not_lose_the_work_of_earlier_ones() {
    for (limits, source, limit) in [
        (
            json!({ "timeout": "5s" }),
            "import time; time.sleep(600)",
            Limit::Timeout,
        ),
        (
            json!({ "memory": "200MiB" }),
            "a = bytearray(300 << 20)",
            Limit::Memory,
        ),
    ] {
        let sandbox = sandbox_for("py");
        let mut session = open_session(&sandbox, json!({ "limits": limits })).await;
        session.run("open('a', 'w').write('first')").await.unwrap();
        let report = session.run(source).await.unwrap().report.unwrap();
        assert_eq!(
            (report.limit, report.commit, sandbox.has("work/a")),
            (Some(limit), Some(Commit::Held), false)
        );
        sandbox
            .wasmhost(&["changes", "apply", &report.session])
            .exits(0);
        assert_eq!(sandbox.read("work/a"), "first");
    }
}

#[test]
fn a_tokens_text_is_in_no_stored_file_and_the_diff_says_where_it_was() {
    const TOKEN: &str = "t0ken-0123456789";
    let sandbox = Sandbox::new().with_env("T", TOKEN);
    sandbox.write("work/settings", format!("key = {TOKEN}\n"));
    let is_stored = || {
        let mut grep = sandbox.tool("grep");
        grep.args(["-rl", "--exclude-dir=cache", TOKEN, "state"])
            .output()
            .unwrap()
            .status
            .success()
    };
    let script = format!(
        "mkdir {TOKEN}; mkdir d-{TOKEN}; write d-{TOKEN}/a x; append settings more; write plain x"
    );
    sandbox
        .probe(&format!("token.t.env = 'T'\n{REVIEW}"), &script)
        .exits(0);
    assert!(!is_stored());
    let diff = sandbox.wasmhost(&["changes", "show", "last"]).stdout;
    assert_has(&diff, "# settings has a token's text blanked");
    assert!(!diff.contains(TOKEN) && !diff.contains("# plain"), "{diff}");
    sandbox.wasmhost(&["changes", "apply", "last"]).exits(0);
    assert!(
        !is_stored()
            && sandbox.has(&format!("work/d-{TOKEN}/a"))
            && sandbox.state("staging").is_empty()
    );
    assert_eq!(
        sandbox.read("work/settings"),
        format!("key = {TOKEN}\nmore")
    );
}

#[test]
fn data_is_shown_once_it_gets_a_name_under_which_it_could_run() {
    for (later, is_text_shown) in [
        ("mv logo.png index.js", true),
        ("symlink logo.png index.js", false),
    ] {
        let sandbox = Sandbox::new();
        sandbox.write("work/logo.png", b"run()//\0\xff");
        sandbox.probe(REVIEW, later).exits(0);
        assert_has(
            on_a_terminal(&sandbox, &[]),
            if is_text_shown {
                "+run()"
            } else {
                "# index.js is a link to data"
            },
        );
    }
    let sandbox = Sandbox::new();
    sandbox
        .start_probe(REVIEW, "save logo.png; symlink logo.png index.js")
        .feed(&b"run()//\0\xff"[..])
        .finish();
    assert_has(on_a_terminal(&sandbox, &[]), "+run()");
}

#[test]
fn the_diff_shows_a_mode_that_comes_with_a_moved_file() {
    let sandbox = Sandbox::new().with_files(&["secret", "open"]);
    for (name, mode) in [("work/secret", 0o600), ("work/open", 0o666)] {
        std::fs::set_permissions(
            sandbox.path(name),
            std::os::unix::fs::PermissionsExt::from_mode(mode),
        )
        .unwrap();
    }
    sandbox
        .probe(REVIEW, "write open secret; mv open secret")
        .exits(0);
    assert_has(
        sandbox.wasmhost(&["changes", "show", "last"]).stdout,
        "# secret gets the mode 666",
    );
}

#[tokio::test]
async fn discarding_an_older_session_does_not_forget_which_one_was_shown() {
    let sandbox = sandbox_for("py");
    let older = sandbox.probe(REVIEW, "write older x");
    let session = open_session(&sandbox, json!({ "changes": { "commit": "review" } })).await;
    sandbox
        .wasmhost(&["changes", "show", "last"])
        .says("still running");
    sandbox
        .wasmhost(&["changes", "discard", older.session()])
        .exits(0);
    sandbox.probe(REVIEW, "write unseen x");
    sandbox
        .wasmhost(&["changes", "apply", "last"])
        .exits(125)
        .says(session.id());
}
