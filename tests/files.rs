//! Grants: what a guest can reach, and that its writes are staged.

use crate::support::{Sandbox, WRITABLE, assert_has};
use serde_json::json;

const REFUSED: &str = "error: PermissionDenied\n";

#[test]
fn with_no_grant_there_are_no_files_and_the_attempt_is_reported() {
    let sandbox = Sandbox::new().with_files(&["a"]);
    let run = sandbox.probe("", "read work/a").prints("error: NotFound\n");
    assert_eq!(
        (&run.denials()[0]["target"], &run.denials()[0]["reason"]),
        (&json!("read /work/a"), &json!("no [[dir]] grant covers it"))
    );
    sandbox
        .probe("", "ls /; read task.toml; write b x")
        .prints(&"error: NotFound\n".repeat(3));
    let fix = sandbox.probe("", "read task.toml").fixes();
    sandbox.probe(&fix, "show task.toml").prints(&fix);
}

#[test]
fn a_system_path_outside_the_grants_is_reported() {
    let run = Sandbox::new()
        .probe(WRITABLE, "read /etc/passwd; read absent.txt")
        .prints(&"error: NotFound\n".repeat(2));
    assert_eq!(run.denials().len(), 1);
    assert_has(run.fixes(), "path = \"/etc\"");
}

#[test]
fn the_first_grant_is_the_working_directory_and_mounts_nest() {
    let sandbox = Sandbox::new().with_files(&["a"]);
    sandbox.write("elsewhere/b", "b");
    let policy = "[[dir]]\npath = 'work'\n[[dir]]\npath = 'elsewhere'\nmount = \
                  '/work/out'\naccess = 'write'";
    sandbox
        .probe(
            policy,
            "read a; read ./a; read /work/a; read out/b; write out/c c; read /work/out/c",
        )
        .prints("a\na\na\nb\nc\n");
    assert_eq!(sandbox.read("elsewhere/c"), "c");
}

#[test]
fn a_read_grant_refuses_every_kind_of_change() {
    let sandbox = Sandbox::new().with_files(&["a", "d/b"]);
    for step in [
        "write a x",
        "write new x",
        "append a x",
        "resize a 0",
        "touch a 5",
        "rm a",
        "mv a c",
        "mv d e",
        "ln a c",
        "symlink a c",
        "mkdir e",
    ] {
        let run = sandbox
            .probe("[[dir]]\npath = 'work'", step)
            .prints(REFUSED);
        assert_has(run.fixes(), "access = \"write\"");
        assert_eq!(run.report["changes"], json!([]));
        assert_eq!(
            sandbox
                .probe(&format!("changes.commit = 'never'\n{WRITABLE}"), step)
                .prints("")
                .report["commit"],
            "discarded"
        );
    }
}

#[test]
fn no_path_or_link_leads_out_of_a_grant() {
    let sandbox = Sandbox::new().with_files(&["d/a"]);
    sandbox.write("outside", "secret");
    sandbox.symlink("../outside", "work/relative");
    sandbox.symlink(sandbox.path("outside"), "work/absolute");
    sandbox.symlink("..", "work/up");
    sandbox.symlink("../d/a", "work/d/inside");
    for path in [
        "../outside",
        "d/../../outside",
        "relative",
        "absolute",
        "up/outside",
        "up/",
        "relative/",
    ] {
        assert_eq!(
            sandbox
                .probe(WRITABLE, &format!("read {path}; stat {path}"))
                .prints(&REFUSED.repeat(2))
                .denials()[0]["fix"],
            json!(null)
        );
        assert!(
            sandbox
                .probe(WRITABLE, &format!("write {path} x"))
                .stdout
                .starts_with("error")
        );
    }
    sandbox
        .probe(WRITABLE, "read d/inside; read d/../d/a")
        .prints("d/a\nd/a\n");
    assert_eq!(sandbox.read("outside"), "secret");
}

#[test]
fn a_directory_swapped_for_a_link_during_the_session_is_not_followed() {
    let sandbox = Sandbox::new().with_files(&["d/a", "keys/a"]);
    let running = sandbox
        .start_probe(
            &format!("{WRITABLE}hide = ['keys/']"),
            "stat d; wait; read d/a",
        )
        .skip_line();
    std::fs::remove_dir_all(sandbox.path("work/d")).unwrap();
    sandbox.symlink("keys", "work/d");
    assert!(running.finish().stdout.starts_with("error"));
}

#[test]
fn a_link_that_leaves_its_grant_is_never_committed() {
    let sandbox = Sandbox::new().with_files(&["d/a"]);
    for script in [
        "symlink ../outside l",
        "symlink /etc l",
        "symlink d/../../outside l",
        "symlink ../a d/up; mv d/up l; rm d/up",
        "symlink ../a d/up; ln d/up l; rm d/up",
    ] {
        sandbox
            .probe(WRITABLE, script)
            .exits(0)
            .prints(REFUSED)
            .says("could lead out of its grant");
    }
    sandbox
        .probe(WRITABLE, "mkdir x/y; symlink ../../d x/y/up; mv x/y l")
        .prints(REFUSED);
    // Harmless as text, but it goes through a link of the user's.
    sandbox.symlink("..", "work/users");
    sandbox
        .probe(WRITABLE, "write new x; symlink users/task.toml l")
        .exits(125)
        .says("would lead out of its grant");
    assert!(!sandbox.has("work/l") && !sandbox.has("work/new"));
    sandbox.probe(WRITABLE, "symlink d/a l").exits(0);
    assert_eq!(sandbox.read("work/l"), "d/a");
}

#[test]
fn a_pipe_in_a_grant_is_refused_and_cannot_hang_the_session() {
    let sandbox = Sandbox::new();
    assert!(
        sandbox
            .tool("mkfifo")
            .arg("work/pipe")
            .status()
            .unwrap()
            .success()
    );
    sandbox
        .probe(WRITABLE, "ls .; read pipe; write pipe x; rm pipe")
        .exits(0)
        .prints(&format!("pipe\n{}", REFUSED.repeat(3)));
}

#[test]
fn the_real_directory_is_untouched_until_the_guest_exits_zero() {
    let sandbox = Sandbox::new().with_files(&["changed", "deleted"]);
    let running = sandbox
        .start_probe(
            WRITABLE,
            "write changed new; rm deleted; mkdir d/e; write d/added new; ls .; wait",
        )
        .expect("changed d\n");
    assert!(
        sandbox.read("work/changed") == "changed"
            && sandbox.has("work/deleted")
            && !sandbox.has("work/d")
    );
    let run = running.finish().exits(0);
    assert!(
        sandbox.read("work/changed") == "new"
            && !sandbox.has("work/deleted")
            && sandbox.has("work/d/e")
    );
    let expected = json!([
        { "path": "/work/changed", "kind": "modified" },
        { "path": "/work/d/added", "kind": "added" },
        { "path": "/work/d/e", "kind": "added", "type": "directory" },
        { "path": "/work/deleted", "kind": "deleted" },
    ]);
    assert_eq!(
        (
            &run.report["changes"],
            &run.report["commit"],
            run.stderr
                .lines()
                .find(|line| !line.contains("emulated in software"))
        ),
        (&expected, &json!("applied"), None)
    );
}

#[test]
fn rewriting_the_same_bytes_is_no_change() {
    let run = Sandbox::new()
        .with_files(&["a"])
        .probe(WRITABLE, "write a a; write b x; rm b");
    assert_eq!(
        (&run.report["changes"], &run.report["commit"]),
        (&json!([]), &json!(null))
    );
}

#[test]
fn a_guest_can_hold_more_files_open_than_the_host_keeps_descriptors() {
    let sandbox = Sandbox::new();
    sandbox
        .probe(WRITABLE, "interleave . 300")
        .exits(0)
        .prints("");
    assert!((0..300).all(|index| sandbox.read(&format!("work/{index}")) == "ab"));
}

#[test]
fn names_and_trees_too_long_for_a_real_filesystem_are_refused() {
    let script = format!("write {} x; mkdir {}", "n".repeat(256), "d/".repeat(300));
    Sandbox::new()
        .probe(WRITABLE, &script)
        .exits(0)
        .prints(&"error: InvalidFilename\n".repeat(2));
}
