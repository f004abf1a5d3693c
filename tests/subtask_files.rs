//! What a sub-task sees of its parent's files, and how its changes become the parent's.

use crate::{
    subtasks::{family_sandbox, probe},
    support::{Sandbox, Server, WRITABLE, assert_has, server::reply},
};
use serde_json::json;

const ALL: &str = "dir = { path = '/work', access = 'write' }";

/// A server that fills the real file `go`, for which a sub-task can wait; and `policy` with a rule
/// for it.
fn bell(sandbox: &Sandbox, policy: &str) -> (Server, String) {
    sandbox.write("work/go", "");
    let go = sandbox.path("work/go");
    let server = Server::http(move |_| {
        std::fs::write(&go, "now").unwrap();
        reply(200, &[], "")
    });
    let policy = format!("{policy}{}", server.rule());
    (server, policy)
}

#[test]
fn it_sees_its_parents_staged_files_and_its_changes_land_only_with_the_parents() {
    for (mode, is_applied) in [("on-success", true), ("review", false)] {
        let (sandbox, policy) = family_sandbox(&format!("changes.commit = '{mode}'\n{WRITABLE}"));
        let sandbox = sandbox.with_files(&["gone", "old/moved"]);
        let child = probe(
            ALL,
            "ls .; read new; read dir/moved; append new ++; write made x",
        );
        let steps = json!([{ "write": ["new", "hi"] }, { "remove": "gone" }, { "rename": ["old", "dir"] }, { "run": child }, { "read": "new" }]);
        let seen = sandbox.sdk(&policy, steps).exits(0).result();
        assert_eq!(
            (&seen[3]["stdout"], &seen[4]),
            (&json!("dir new\nhi\nold/moved\n"), &json!("hi++"))
        );
        assert_eq!(
            (&seen[3]["changes"], &seen[3]["commit"]),
            (
                &json!(["added /work/made", "modified /work/new"]),
                &json!("applied")
            )
        );
        assert_eq!(sandbox.has("work/made"), is_applied);
        if !is_applied {
            sandbox.wasmhost(&["changes", "apply", "last"]).exits(0);
        }
        assert_eq!(
            [sandbox.read("work/new"), sandbox.read("work/made")],
            ["hi++", "x"]
        );
    }
}

#[test]
fn a_subtask_that_fails_leaves_nothing() {
    let (sandbox, policy) = family_sandbox(WRITABLE);
    let always = format!("changes.commit = 'always'\n{ALL}");
    let steps = json!([{ "write": ["a", "parent"] }, { "run": probe(ALL, "write a child; exit 1") }, { "run": probe(&always, "write b x; trap") }]);
    let seen = sandbox.sdk(&policy, steps).result();
    assert_eq!(
        (&seen[1]["commit"], &seen[2]["commit"]),
        (&json!("discarded"), &json!("applied"))
    );
    assert_eq!(
        [sandbox.read("work/a"), sandbox.read("work/b")],
        ["parent", "x"]
    );
}

#[test]
fn it_sees_and_changes_only_what_it_is_given() {
    let (sandbox, policy) = family_sandbox(WRITABLE);
    let sandbox = sandbox.with_files(&["src/a", "other"]);
    sandbox.symlink("../other", "work/src/out");
    let given = "dir = [{ path = 'src', mount = '/in' }, { path = '/work/out', access = 'write' }]";
    let child = probe(
        given,
        "read /in/a; write /in/a x; read /in/../other; read /in/out; read /in/../staged; write \
         /work/out/b x",
    );
    let steps =
        json!([{ "write": ["staged", "x"] }, { "run": probe(ALL, "mkdir out") }, { "run": child }]);
    assert_eq!(
        sandbox.sdk(&policy, steps).result()[2]["stdout"],
        format!("src/a\n{}", "error: PermissionDenied\n".repeat(4))
    );
    assert_eq!(
        [sandbox.read("work/src/a"), sandbox.read("work/out/b")],
        ["src/a", "x"]
    );
}

#[test]
fn hide_and_protect_are_inherited_and_cannot_be_lifted() {
    let child = probe(
        "dir = { path = '/work/sub', access = 'write', hide = ['!*', 'own'], protect = ['!*', \
         '!.git/'] }",
        "read key; write kept x; write .git/hook x; read own; write free x",
    );
    for (guards, expected) in [
        (
            "hide = ['/sub/key']\nprotect = ['/sub/kept']",
            "error: NotFound\nerror: PermissionDenied\nerror: PermissionDenied\nerror: NotFound\n",
        ),
        ("protect = ['!.git/']", "sub/key\nerror: NotFound\n"),
    ] {
        let (sandbox, policy) = family_sandbox(&format!("{WRITABLE}{guards}"));
        let sandbox = sandbox.with_files(&["sub/key", "sub/kept", "sub/.git/hook"]);
        let run = sandbox.sdk(
            &policy,
            json!([{ "write": ["sub/own", "staged"] }, { "run": child }]),
        );
        assert_eq!(run.result()[1]["stdout"], expected);
        assert!(
            !run.result()[1]["denials"].to_string().contains("key") && sandbox.has("work/sub/free")
        );
    }
}

#[test]
fn a_hidden_directory_cannot_be_told_from_an_absent_one_and_a_link_is_not_followed() {
    let (sandbox, policy) = family_sandbox(&format!("{WRITABLE}hide = ['secret']"));
    let sandbox = sandbox.with_files(&["secret/a", "real/inner/a"]);
    sandbox.symlink("real", "work/link");
    let asks = [
        "secret",
        "absent",
        "link",
        "link/inner",
        "real/inner/a",
        "real/inner",
    ]
    .map(|path| json!({ "run": probe(&format!("dir.path = '{path}'"), "ls .") }));
    let seen = sandbox.sdk(&policy, json!(asks)).result();
    assert_has(seen[0].as_str().unwrap(), "is not a directory");
    assert!(
        (1..5).all(|index| seen[index] == seen[0]) && seen[5]["stdout"] == "a\n",
        "{seen}"
    );
}

#[test]
fn subtasks_that_run_together_merge_unless_they_meet() {
    for (first, second, commit) in [
        ("mkdir d; write d/a 1", "mkdir d; write d/b 2", "applied"),
        ("write real 1", "write real 2; write extra x", "conflict"),
        ("append staged 1", "rm staged; write extra x", "conflict"),
        ("write new 1", "write new 2; write extra x", "conflict"),
        ("write dir/new 1", "rmtree dir; write extra x", "conflict"),
        ("rmtree dir", "write dir/new 2; write extra x", "conflict"),
        ("write real 1", "mv real extra", "conflict"),
    ] {
        let (sandbox, policy) = family_sandbox(WRITABLE);
        let sandbox = sandbox.with_files(&["real", "dir/a"]);
        let (bell, policy) = bell(&sandbox, &policy);
        let waiting = probe(ALL, &format!("{second}; await go"));
        let steps = json!(["budget", { "write": ["staged", "0"] }, { "start": waiting }, { "run": probe(ALL, first) }, { "get": bell.origin }, "wait"]);
        let seen = sandbox.sdk(&policy, steps).exits(0).result();
        assert_eq!(
            (&seen[3]["commit"], &seen[5]["commit"]),
            (&json!("applied"), &json!(commit)),
            "{first} / {second}: {seen}"
        );
        assert!(!sandbox.has("work/extra") && sandbox.has("work/d/b") == (commit == "applied"));
    }
}

#[test]
fn a_descendant_at_any_depth_sees_what_each_ancestor_changed() {
    let (sandbox, policy) = family_sandbox(WRITABLE);
    let sandbox = sandbox.with_files(&["redacted", "gone", "kept"]);
    let deepest = json!([{ "read": "redacted" }, { "read": "gone" }, { "read": "new" }, { "read": "moved" }, { "write": ["redacted", "again"] }]);
    let middle = json!([{ "write": ["new", "middle"] }, { "rename": ["old", "moved"] }, { "run": { "steps": [{ "run": { "steps": deepest } }] } }]);
    let steps = json!([{ "write": ["redacted", "***"] }, { "remove": "gone" }, { "write": ["new", "top"] }, { "write": ["old", "o"] }, { "run": { "steps": middle } }]);
    let seen = sandbox.sdk(&policy, steps).exits(0).result();
    let seen = &seen[4]["result"][2]["result"][0]["result"];
    assert_eq!([&seen[0], &seen[2], &seen[3]], ["***", "middle", "o"]);
    assert_has(seen[1].as_str().unwrap(), "No such file");
    assert_eq!(sandbox.read("work/redacted"), "again");
}

#[test]
fn what_the_parent_writes_later_is_not_seen_and_each_copy_counts_only_while_it_is_kept() {
    let (sandbox, policy) = family_sandbox(WRITABLE);
    let (bell, policy) = bell(&sandbox, &policy);
    let steps = json!([
        "budget", { "write": ["f", "public"] }, { "write": ["g", "12"] }, { "start": probe(ALL, "await go; read f; read g") },
        { "rename": ["f", "private"] }, { "write": ["private", "secret!"] }, { "run": probe(ALL, "write g 345") },
        "budget", { "get": bell.origin }, "wait", "budget",
    ]);
    let seen = sandbox.sdk(&policy, steps).exits(0).result();
    let used =
        |index: usize| seen[0]["disk"].as_u64().unwrap() - seen[index]["disk"].as_u64().unwrap();
    assert_eq!(
        (&seen[9]["stdout"], used(7), used(10)),
        (&json!("public\n12\n"), 18, 10)
    );
}

#[test]
fn the_number_of_denials_does_not_tell_of_a_hidden_one() {
    let (sandbox, policy) = family_sandbox("[[dir]]\npath = './work'\nhide = ['secret/']");
    let script: String = (0..100).map(|index| format!("; write {index} x")).collect();
    let run = sandbox.with_files(&["secret/a"]).sdk(
        &policy,
        json!([{ "run": probe("dir.path = '/work'", &format!("read secret{script}")) }]),
    );
    assert_eq!(run.result()[0]["denials"].as_array().unwrap().len(), 100);
}
