//! What a sub-task sees of its parent's files, and how its changes become the parent's.

use crate::{
    subtasks::{family_sandbox, probe},
    support::{WRITABLE, assert_has},
};
use serde_json::json;

const ALL: &str = "dir = { path = '/work', access = 'write' }";

#[test]
fn it_sees_its_parents_staged_files_and_its_changes_land_only_with_the_parents() {
    for (mode, is_applied) in [("on-success", true), ("review", false)] {
        let (sandbox, policy) = family_sandbox(&format!("changes.commit = '{mode}'\n{WRITABLE}"));
        let sandbox = sandbox.with_files(&["gone", "old/moved"]);
        let child = probe(ALL, "ls .; read new; read dir/moved; append new ++; write made x");
        let steps = json!([{ "write": ["new", "hi"] }, { "remove": "gone" }, { "rename": ["old", "dir"] }, { "run": child }, { "read": "new" }]);
        let seen = sandbox.sdk(&policy, steps).exits(0).result();
        assert_eq!((&seen[3]["stdout"], &seen[4]), (&json!("dir new\nhi\nold/moved\n"), &json!("hi++")));
        assert_eq!(
            (&seen[3]["changes"], &seen[3]["commit"]),
            (&json!(["added /work/made", "modified /work/new"]), &json!("applied"))
        );
        assert_eq!(sandbox.has("work/made"), is_applied);
        if !is_applied {
            sandbox.wasmhost(&["changes", "apply", "last"]).exits(0);
        }
        assert_eq!([sandbox.read("work/new"), sandbox.read("work/made")], ["hi++", "x"]);
    }
}

#[test]
fn a_subtask_that_fails_leaves_nothing() {
    let (sandbox, policy) = family_sandbox(WRITABLE);
    let always = format!("changes.commit = 'always'\n{ALL}");
    let steps = json!([{ "write": ["a", "parent"] }, { "run": probe(ALL, "write a child; exit 1") }, { "run": probe(&always, "write b x; trap") }]);
    let seen = sandbox.sdk(&policy, steps).result();
    assert_eq!((&seen[1]["commit"], &seen[2]["commit"]), (&json!("discarded"), &json!("applied")));
    assert_eq!([sandbox.read("work/a"), sandbox.read("work/b")], ["parent", "x"]);
}

#[test]
fn it_sees_and_changes_only_what_it_is_given() {
    let (sandbox, policy) = family_sandbox(WRITABLE);
    let sandbox = sandbox.with_files(&["src/a", "other"]);
    sandbox.symlink("../other", "work/src/out");
    let given = "dir = [{ path = 'src', mount = '/in' }, { path = '/work/out', access = 'write' }]";
    let child = probe(
        given,
        "read /in/a; write /in/a x; read /in/../other; read /in/out; read /in/../staged; write /work/out/b x",
    );
    let steps = json!([{ "write": ["staged", "x"] }, { "run": probe(ALL, "mkdir out") }, { "run": child }]);
    assert_eq!(
        sandbox.sdk(&policy, steps).result()[2]["stdout"],
        format!("src/a\n{}", "error: PermissionDenied\n".repeat(4))
    );
    assert_eq!([sandbox.read("work/src/a"), sandbox.read("work/out/b")], ["src/a", "x"]);
}

#[test]
fn hide_and_protect_are_inherited_and_cannot_be_lifted() {
    let child = probe(
        "dir = { path = '/work/sub', access = 'write', hide = ['!*', 'own'], protect = ['!*', '!.git/'] }",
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
        let run = sandbox.sdk(&policy, json!([{ "write": ["sub/own", "staged"] }, { "run": child }]));
        assert_eq!(run.result()[1]["stdout"], expected);
        assert!(!run.result()[1]["denials"].to_string().contains("key") && sandbox.has("work/sub/free"));
    }
}

#[test]
fn a_hidden_directory_cannot_be_told_from_an_absent_one_and_a_link_is_not_followed() {
    let (sandbox, policy) = family_sandbox(&format!("{WRITABLE}hide = ['secret']"));
    let sandbox = sandbox.with_files(&["secret/a", "real/inner/a"]);
    sandbox.symlink("real", "work/link");
    let asks = ["secret", "absent", "link", "link/inner", "real/inner/a", "real/inner"]
        .map(|path| json!({ "run": probe(&format!("dir.path = '{path}'"), "ls .") }));
    let seen = sandbox.sdk(&policy, json!(asks)).result();
    assert_has(seen[0].as_str().unwrap(), "is not a directory");
    assert!((1..5).all(|index| seen[index] == seen[0]) && seen[5]["stdout"] == "a\n", "{seen}");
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
        // A lent file is live, so the second sub-task can wait until the parent writes to it.
        let waiting = probe(ALL, &format!("{second}; await go"));
        let steps = json!([{ "write": ["go", ""] }, { "write": ["staged", "0"] }, { "start": waiting }, { "run": probe(ALL, first) }, { "write": ["go", "now"] }, "wait"]);
        let seen = sandbox.sdk(&policy, steps).exits(0).result();
        assert_eq!(
            (&seen[3]["commit"], &seen[5]["commit"]),
            (&json!("applied"), &json!(commit)),
            "{first} / {second}: {seen}"
        );
        assert!(!sandbox.has("work/extra") && sandbox.has("work/d/b") == (commit == "applied"));
    }
}
