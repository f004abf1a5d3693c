//! Reviewing changes: the commit modes, the diff, and `apply` and `discard`.

use crate::support::{
    Sandbox, WRITABLE, assert_has,
    guests::guest,
    steps, terminal,
    tree::{files_and_links, git_apply, snapshot},
};
use serde_json::json;
use std::{fs, os::unix::fs::PermissionsExt};
use wasmhost::{ChangeKind, Commit, ErrorKind, Policy, Task};

fn under(mode: &str) -> String {
    format!("changes.commit = '{mode}'\n{WRITABLE}")
}

#[test]
fn the_mode_and_the_ending_decide_what_becomes_of_changes() {
    let endings = ["exit 0", "exit 1", "trap", "alloc 600"];
    for (mode, expected) in [
        (
            "on-success",
            ["applied", "discarded", "discarded", "discarded"],
        ),
        ("always", ["applied"; 4]),
        ("review", ["held"; 4]),
        ("never", ["discarded"; 4]),
    ] {
        for (ending, commit) in endings.iter().zip(expected) {
            let sandbox = Sandbox::new();
            let run = sandbox.probe(&under(mode), &format!("write a hi; {ending}"));
            assert_eq!(run.report["commit"], commit, "{mode}, {ending}");
            assert_eq!(sandbox.has("work/a"), commit == "applied");
            assert_eq!(
                run.stderr
                    .contains(&format!("wasmhost changes show {}", run.session())),
                commit != "applied"
            );
            assert_eq!(
                (sandbox.state("staging").len(), sandbox.state("held").len()),
                (0, usize::from(commit == "held"))
            );
        }
    }
}

#[test]
fn a_change_is_logged_with_digests_diff_and_trigger_even_if_it_is_discarded() {
    let sandbox = Sandbox::new().with_files(&["a"]);
    let change = sandbox
        .probe(WRITABLE, "write a b; exit 1")
        .records("change")
        .remove(0);
    let diff = "diff --git a/a b/a\n--- a/a\n+++ b/a\n@@ -1 +1 @@\n-a\n\\ No newline at end of \
                file\n+b\n\\ No newline at end of file\n";
    assert_eq!(
        [
            &change["path"],
            &change["change"],
            &change["trigger"],
            &change["diff"]
        ],
        ["/work/a", "modified", "test", diff]
    );
    assert_eq!(
        change["before"],
        "ca978112ca1bbdcafac231b39a23dc4da786eff8147c4e72b9807785afee48bb"
    );
    assert_eq!(
        change["after"],
        "3e23e8160039594a33894f6564e1b1348bbd7a0088d42c4acb73eeaed59c009d"
    );
    assert!(
        sandbox
            .wasmhost(&["changes", "show", "last"])
            .exits(0)
            .stdout
            .ends_with(diff)
    );
    sandbox
        .wasmhost(&["changes", "apply", "last"])
        .exits(125)
        .says("has no held changes");
}

#[test]
fn held_changes_are_applied_once_under_a_log_of_their_own() {
    let sandbox = Sandbox::new();
    let run = sandbox
        .probe(&under("review"), "write a hi")
        .exits(0)
        .says("wasmhost changes apply");
    assert_has(sandbox.wasmhost(&["audit", "list"]).stdout, "1 held");
    sandbox
        .wasmhost(&["changes", "show", "last", "--file", "/work/a"])
        .prints("hi");
    sandbox
        .wasmhost(&["changes", "apply", "last"])
        .exits(0)
        .prints("applied 1 change\n");
    assert!(sandbox.read("work/a") == "hi" && sandbox.state("held").is_empty());

    let follow_up = sandbox.host().sessions(1).unwrap().remove(0);
    assert_eq!(
        (
            follow_up.parent.as_deref(),
            follow_up.action.as_deref(),
            follow_up.commit
        ),
        (Some(run.session()), Some("apply"), Some(Commit::Applied))
    );
    sandbox.wasmhost(&["audit", "verify", "last"]).exits(0);
    sandbox
        .wasmhost(&["changes", "apply", "last"])
        .exits(125)
        .says("applied or discarded");
}

#[test]
fn discarding_removes_the_bytes_and_keeps_the_diff() {
    let sandbox = Sandbox::new();
    sandbox.probe(&under("review"), "write a hi");
    sandbox
        .wasmhost(&["changes", "discard", "last"])
        .exits(0)
        .prints("discarded 1 change\n");
    assert!(
        !sandbox.has("work/a")
            && sandbox.state("held").is_empty()
            && sandbox.state("staging").is_empty()
    );
    assert_eq!(
        sandbox.host().sessions(1).unwrap()[0].commit,
        Some(Commit::Discarded)
    );
    assert_has(sandbox.wasmhost(&["changes", "show", "last"]).stdout, "+hi");
}

#[test]
fn held_changes_outlive_their_log_and_are_checked_before_they_are_applied() {
    let sandbox = Sandbox::new();
    let run = sandbox.probe(&under("review"), "write a hi");
    fs::remove_dir_all(sandbox.home.join("sessions").join(run.session())).unwrap();
    assert_has(sandbox.wasmhost(&["changes", "show", "last"]).stdout, "+hi");
    let blob = sandbox
        .state(&format!("held/{}", run.session()))
        .into_iter()
        .find(|name| !name.contains('.'))
        .unwrap();
    let hold = |bytes: &str| sandbox.write(&format!("state/held/{}/{blob}", run.session()), bytes);
    hold("ha");
    sandbox
        .wasmhost(&["changes", "apply", run.session()])
        .exits(125)
        .says("is damaged");
    hold("hi");
    sandbox
        .wasmhost(&["changes", "apply", run.session()])
        .exits(0);
}

#[test]
fn git_applies_the_diff_of_every_kind_of_change() {
    let sandbox = Sandbox::new();
    let numbered: String = (0..60).map(|line| format!("line {line}\n")).collect();
    for root in ["work", "copy"] {
        for (name, bytes) in [
            ("long.txt", numbered.as_bytes()),
            ("old.bin", b"\0\x01"),
            ("gone.bin", b"\0"),
            ("dir/moved", b"m\n"),
            ("run.sh", b"#!/bin/sh\n"),
            ("cr.txt", b"a\rb\r\n"),
            ("to-dir", b"f"),
            ("to-link", b"f"),
            ("latin", b"\xe9\n"),
        ] {
            sandbox.write(&format!("{root}/{name}"), bytes);
        }
        fs::set_permissions(
            sandbox.path(&format!("{root}/run.sh")),
            fs::Permissions::from_mode(0o755),
        )
        .unwrap();
    }
    let mut args = steps(
        "append old.bin x; rm gone.bin; resize new.bin 3000; mv dir renamed; mv run.sh start.sh; \
         append start.sh true; append cr.txt c\r\n; append latin x;
         rm to-dir; mkdir to-dir; write to-dir/in x; rm to-link; symlink cr.txt to-link; resize \
         empty 0; mkdir hollow"
            .replace('\n', "")
            .as_str(),
    );
    let edited = numbered
        .replace("line 3\n", "")
        .replace("line 30\n", "new\nlines\n")
        .replace("line 59\n", "end");
    for (name, text) in [
        ("long.txt", edited.as_str()),
        ("with space é.txt", "-- a\n"),
        ("quote\"\\\n\ttab", "x\n"),
    ] {
        args.extend([";", "write", name, text].map(str::to_owned));
    }
    sandbox
        .start(&guest("probe"), &under("review"), &args)
        .finish()
        .exits(0)
        .prints("");

    let diff = sandbox
        .command()
        .args(["changes", "show", "last"])
        .output()
        .unwrap()
        .stdout;
    git_apply(&sandbox.path("copy"), &diff);
    for part in [
        "rename from dir/moved\nrename to renamed/moved",
        "GIT binary patch",
        "new file mode 120000",
        "# hollow is a directory, added",
    ] {
        assert_has(String::from_utf8_lossy(&diff), part);
    }
    let summary = sandbox
        .wasmhost(&["changes", "show", "last", "--summary"])
        .stdout;
    for line in [
        "renamed   /work/dir/moved -> /work/renamed/moved\n",
        "added     /work/hollow/\n",
        "modified  /work/to-link (link)\n",
        "deleted   /work/gone.bin\n",
    ] {
        assert_has(&summary, line);
    }
    sandbox.wasmhost(&["changes", "apply", "last"]).exits(0);
    assert_eq!(
        files_and_links(&sandbox.path("work")),
        files_and_links(&sandbox.path("copy"))
    );
}

#[test]
fn a_file_too_large_for_the_diff_is_named_in_it_and_still_committed() {
    let sandbox = Sandbox::new();
    let run = sandbox
        .probe(WRITABLE, "fill big 9")
        .exits(0)
        .says("the diff leaves out 1 file");
    assert_has(
        run.records("change")[0]["diff"].as_str().unwrap(),
        "# big is added, and NOT SHOWN: 9 MiB",
    );
    assert_eq!(sandbox.path("work/big").metadata().unwrap().len(), 9 << 20);
    assert_has(
        sandbox.probe(WRITABLE, "mv big moved").records("change")[1]["diff"]
            .as_str()
            .unwrap(),
        "rename from big",
    );
}

#[test]
fn a_terminal_gets_the_diff_in_colour_with_the_guests_controls_escaped() {
    let sandbox = Sandbox::new();
    sandbox.probe(&under("review"), "write a evil\x1b[1A\x1b[2K\n");
    let mut command = sandbox.command();
    command.args(["changes", "show", "last"]);
    assert_has(
        terminal::shown_by(command),
        "\x1b[32m+evil\\x1b[1A\\x1b[2K\x1b[0m\n",
    );
    assert!(
        sandbox
            .wasmhost(&["changes", "show", "last"])
            .stdout
            .ends_with("+evil\x1b[1A\x1b[2K\n")
    );
}

#[tokio::test]
async fn the_library_reads_a_staged_file_without_applying_it() {
    let sandbox = Sandbox::new().with_files(&["old", "gone"]);
    let before = snapshot(&sandbox.path("work"));
    let host = sandbox.host();
    let policy = Policy::from_value(&json!({ "dir": [{ "path": sandbox.path("work"), "mount": "/work", "access": "write" }], "changes": { "commit": "review" } })).unwrap();
    let task = Task::new(&host.load(guest("probe")).await.unwrap(), &policy)
        .args(steps("write a staged; mv old new; rm gone"));
    let report = host.run(task).await.unwrap();

    let changes = host.changes(&report.session).unwrap();
    assert!(
        changes.is_held()
            && changes.list() == report.changes
            && changes.list()[0].kind == ChangeKind::Added
    );
    assert_eq!(
        (
            changes.read("/work/a").unwrap(),
            changes.read("/work/new").unwrap()
        ),
        (b"staged".to_vec(), b"old".to_vec())
    );
    assert_eq!(
        changes.read("/work/gone").unwrap_err().kind(),
        ErrorKind::Input
    );
    assert_eq!(snapshot(&sandbox.path("work")), before);

    changes.clone().apply().await.unwrap();
    assert_eq!(sandbox.read("work/a"), "staged");
    assert!(changes.discard().await.is_err());
    let afterwards = host.changes(&report.session).unwrap();
    assert!(!afterwards.is_held() && afterwards.list() == report.changes);
}

#[test]
fn a_file_of_too_many_lines_to_compare_still_gets_a_diff_that_applies() {
    let sandbox = Sandbox::new();
    ["work/a", "copy/a"]
        .iter()
        .for_each(|name| sandbox.write(name, "x\n".repeat(300_000)));
    sandbox.probe(WRITABLE, "append a end").exits(0);
    git_apply(
        &sandbox.path("copy"),
        sandbox
            .wasmhost(&["changes", "show", "last"])
            .stdout
            .as_bytes(),
    );
    assert!(sandbox.read("copy/a") == sandbox.read("work/a"));
}
