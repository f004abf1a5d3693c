//! Committing: conflicts, permissions, other sessions and dead processes.
//!
//! The test that stops a commit at every step needs a hook, and is in
//! `host/outside/src/commit/crash_tests.rs`.

use crate::support::{Sandbox, WRITABLE, assert_has, guests::guest, tree::snapshot};
use rustix::process::Signal;
use std::{
    fs,
    os::unix::fs::{MetadataExt, PermissionsExt},
};

/// For a session that waits while five more start, which in emulated machines takes minutes.
const PATIENT: &str = "limits.timeout = '20m'\n";

#[test]
fn an_outside_edit_applies_nothing_and_loses_nothing() {
    type Edit = fn(&Sandbox);
    let cases: [(&str, &str, Edit); 8] = [
        ("stat e/f", "mkdir e; write e/f mine", |sandbox| {
            sandbox.write("work/e/f", "theirs")
        }),
        ("write a mine", "", |sandbox| sandbox.write("work/a", "b")),
        ("stat a", "write a mine", |sandbox| {
            sandbox.write("work/a", "theirs")
        }),
        ("write a mine", "", |sandbox| {
            fs::remove_file(sandbox.path("work/a")).unwrap()
        }),
        ("write new mine", "", |sandbox| {
            sandbox.write("work/new", "theirs")
        }),
        ("stat new", "write new mine", |sandbox| {
            sandbox.write("work/new", "theirs")
        }),
        ("rmtree d", "", |sandbox| {
            sandbox.write("work/d/theirs", "theirs")
        }),
        ("mv d e", "", |sandbox| sandbox.write("work/d/b", "theirs")),
    ];
    for (first, then, edit) in cases {
        let sandbox = Sandbox::new().with_files(&["a", "d/b"]);
        let mut running = sandbox.start_probe(
            WRITABLE,
            &format!("write other mine; {first}; print ready\n; wait; {then}"),
        );
        running = if first.starts_with("stat") {
            running.skip_line()
        } else {
            running
        }
        .expect("ready\n");
        edit(&sandbox);
        let theirs = snapshot(&sandbox.path("work"));
        let run = running
            .finish()
            .exits(125)
            .says("conflict: /work/")
            .says("wasmhost changes apply");
        assert_eq!(run.report["commit"], "conflict", "{first}");
        sandbox
            .wasmhost(&["changes", "apply", "last"])
            .exits(125)
            .says("still held");
        assert_eq!(snapshot(&sandbox.path("work")), theirs, "{first}");
        sandbox
            .wasmhost(&["changes", "show", "last", "--file", "/work/other"])
            .prints("mine");
    }
}

#[test]
fn an_outside_edit_elsewhere_is_no_conflict() {
    let sandbox = Sandbox::new().with_files(&["a", "only-read"]);
    let running = sandbox
        .start_probe(
            WRITABLE,
            "write a mine; mkdir d; write d/mine x; show only-read; wait",
        )
        .expect("only-read");
    sandbox.write("work/only-read", "theirs");
    sandbox.write("work/d/theirs", "x");
    running.finish().exits(0);
    assert!(
        sandbox.read("work/a") == "mine"
            && sandbox.has("work/d/mine")
            && sandbox.has("work/d/theirs")
    );
}

#[test]
fn a_conflict_ends_when_the_edit_is_undone_or_overwritten_on_purpose() {
    for force in [false, true] {
        let sandbox = Sandbox::new().with_files(&["a"]);
        sandbox.probe(
            &format!("changes.commit = 'review'\n{WRITABLE}"),
            "write a mine",
        );
        sandbox.write("work/a", "theirs");
        sandbox
            .wasmhost(&["changes", "apply", "last"])
            .exits(125)
            .says("/work/a has changed");
        if force {
            sandbox
                .wasmhost(&["changes", "apply", "last", "--force"])
                .exits(0);
        } else {
            sandbox.write("work/a", "a");
            sandbox.wasmhost(&["changes", "apply", "last"]).exits(0);
        }
        assert_eq!(sandbox.read("work/a"), "mine");
    }
}

#[test]
fn a_directory_swapped_for_a_link_before_applying_is_not_written_through() {
    let sandbox = Sandbox::new().with_files(&["d/a"]);
    sandbox.probe(
        &format!("changes.commit = 'review'\n{WRITABLE}"),
        "write d/new mine",
    );
    fs::rename(sandbox.path("work/d"), sandbox.path("outside")).unwrap();
    sandbox.symlink("../outside", "work/d");
    sandbox
        .wasmhost(&["changes", "apply", "last", "--force"])
        .exits(125)
        .says("a directory that has gone");
    assert!(!sandbox.has("outside/new"));
}

#[test]
fn all_grants_commit_together() {
    let sandbox = Sandbox::new().with_files(&["a"]);
    sandbox.write("second/b", "b");
    let policy = format!("{WRITABLE}[[dir]]\npath = 'second'\naccess = 'write'");
    let running = sandbox
        .start_probe(
            &policy,
            "mv a /second/a; write /second/b mine; print ready; wait",
        )
        .expect("ready");
    sandbox.write("second/b", "theirs");
    running.finish().exits(125);
    assert!(sandbox.has("work/a") && !sandbox.has("second/a"));
    assert_has(
        sandbox.wasmhost(&["changes", "show", "last"]).stdout,
        "rename from work/a\nrename to second/a",
    );
    sandbox
        .wasmhost(&["changes", "apply", "last", "--force"])
        .exits(0);
    assert!(!sandbox.has("work/a") && sandbox.read("second/a") == "a");
}

#[test]
fn permissions_are_kept_however_a_file_is_rewritten() {
    let sandbox = Sandbox::new().with_files(&["edited", "replaced", "moved", "setuid", "d/a"]);
    for (name, mode) in [
        ("edited", 0o751),
        ("replaced", 0o600),
        ("moved", 0o700),
        ("setuid", 0o4755),
        ("d", 0o710),
    ] {
        fs::set_permissions(
            sandbox.path("work").join(name),
            fs::Permissions::from_mode(mode),
        )
        .unwrap();
    }
    sandbox
        .probe(
            WRITABLE,
            "append edited x; write tmp x; mv tmp replaced; append moved x; mv moved there; \
             append setuid x; mv d e",
        )
        .exits(0);
    let modes = ["edited", "replaced", "there", "setuid", "e"]
        .map(|name| sandbox.path("work").join(name).metadata().unwrap().mode() & 0o7777);
    assert_eq!(modes, [0o751, 0o600, 0o700, 0o755, 0o710]);
}

#[cfg(target_os = "linux")]
#[test]
fn the_state_directory_can_be_on_another_filesystem() {
    let elsewhere = tempfile::tempdir_in("/dev/shm").unwrap();
    let sandbox = Sandbox::with_cold_cache()
        .with_home(elsewhere.path().to_owned())
        .with_files(&["a"]);
    assert_ne!(
        elsewhere.path().metadata().unwrap().dev(),
        sandbox.path("work").metadata().unwrap().dev()
    );
    sandbox
        .probe(WRITABLE, "append a x; mkdir d; write d/b y; ln d/b c")
        .exits(0);
    assert_eq!(
        ["a", "d/b", "c"].map(|name| sandbox.read(&format!("work/{name}"))),
        ["ax", "y", "y"]
    );
}

#[test]
fn sessions_that_commit_at_once_never_mix_or_lose_edits() {
    let sandbox = Sandbox::new().with_files(&["d/0"]);
    sandbox.write("work/counter", "0");
    // A second state directory shares no lock file with the first, and its grant lies above theirs.
    let stranger = Sandbox::new();
    let above = format!(
        "[[dir]]\npath = '{}'\nmount = '/'\naccess = 'write'",
        sandbox.path("").display()
    );
    let mut applied = 0;
    for round in 0..4 {
        let start = |index: usize| {
            let (runner, policy) = if index.is_multiple_of(2) {
                (&sandbox, WRITABLE)
            } else {
                (&stranger, above.as_str())
            };
            runner
                .start_probe(
                    &format!("{PATIENT}{policy}"),
                    &format!(
                        "increment /work/counter; many /work/d 40 {round}-{index}; print ready; \
                         wait"
                    ),
                )
                .expect("ready")
        };
        let mut sessions: Vec<_> = (0..6).map(start).collect();
        sessions
            .iter_mut()
            .for_each(|session| drop(session.child.stdin.take()));
        let commits: Vec<_> = sessions
            .into_iter()
            .map(|session| session.finish().report["commit"].clone())
            .collect();
        assert_eq!(
            commits
                .iter()
                .filter(|commit| *commit == "conflict")
                .count(),
            5,
            "{commits:?}"
        );
        let winner = commits
            .iter()
            .position(|commit| commit == "applied")
            .unwrap();
        applied += 1;
        assert!(
            (0..40).all(
                |index| sandbox.read(&format!("work/d/{index}")) == format!("{round}-{winner}")
            )
        );
        assert_eq!(sandbox.read("work/counter"), applied.to_string());
    }
    assert_eq!(
        (
            snapshot(&sandbox.path("work")).len(),
            sandbox.state("held").len() + stranger.state("held").len()
        ),
        (42, 20)
    );
}

#[test]
fn sessions_that_touch_different_files_all_commit() {
    let sandbox = Sandbox::new();
    let mut sessions: Vec<_> = (0..6)
        .map(|index| {
            sandbox
                .start_probe(
                    &format!("{PATIENT}{WRITABLE}"),
                    &format!("mkdir out; write out/{index} x; print ready; wait"),
                )
                .expect("ready")
        })
        .collect();
    sessions
        .iter_mut()
        .for_each(|session| drop(session.child.stdin.take()));
    sessions
        .into_iter()
        .for_each(|session| _ = session.finish().exits(0));
    assert_eq!(snapshot(&sandbox.path("work")).len(), 7);
}

#[test]
fn what_a_killed_process_staged_is_removed_and_a_live_ones_is_not() {
    let sandbox = Sandbox::new();
    let stage = || {
        sandbox
            .start_probe(WRITABLE, "write a hi; print ready; wait")
            .expect("ready")
    };
    let alive = stage();
    stage().signal(Signal::KILL).finish();
    assert_eq!(sandbox.state("staging").len(), 2);
    assert_has(
        sandbox.wasmhost(&["changes", "recover"]).exits(0).stdout,
        "had staged when it died",
    );
    stage().signal(Signal::KILL).finish();
    sandbox.probe(WRITABLE, "").exits(0);
    assert!(sandbox.state("staging").len() == 1 && !sandbox.has("work/a"));
    alive.finish().exits(0);
    assert_eq!(sandbox.read("work/a"), "hi");
}

#[test]
fn the_next_session_never_sees_a_commit_that_was_killed_midway() {
    let sandbox = Sandbox::new();
    (0..2000).for_each(|index| sandbox.write(&format!("work/{index}"), "old"));
    // An emulated machine takes minutes over so many files.
    let patient = format!("limits.timeout = '10m'\n{WRITABLE}");
    let committing = sandbox.start_probe(&patient, "many . 2000 new");
    while sandbox.read("work/0") == "old" {
        std::thread::yield_now();
    }
    committing.signal(Signal::KILL).finish();
    let seen = sandbox.probe(WRITABLE, "show 0; show 999").exits(0).stdout;
    assert!(seen == "oldold" || seen == "newnew", "{seen}");
    assert!((0..2000).all(|index| sandbox.read(&format!("work/{index}")) == seen[..3]));
    assert_eq!(snapshot(&sandbox.path("work")).len(), 2000);
}

#[test]
fn files_keep_the_order_in_which_they_were_written() {
    let sandbox = Sandbox::new();
    sandbox
        .probe(
            WRITABLE,
            "write z.c x; sleep 30; write a.o x; sleep 30; write m.c x",
        )
        .exits(0);
    let times = ["z.c", "a.o", "m.c"].map(|name| {
        sandbox
            .path("work")
            .join(name)
            .metadata()
            .unwrap()
            .modified()
            .unwrap()
    });
    assert!(times[0] < times[1] && times[1] < times[2]);
}

#[test]
fn touching_a_link_that_leaves_the_grant_is_the_guests_error_and_not_the_commits() {
    let sandbox = Sandbox::new();
    sandbox.symlink(sandbox.path("task.toml"), "work/out");
    sandbox
        .start(&guest("fs-calls"), WRITABLE, &[])
        .feed("utime 0 out nofollow 5\nmkdir 0 d")
        .finish()
        .exits(0)
        .prints("utime 0 out nofollow 5 -> not-permitted\nmkdir 0 d -> ok\n");
}

#[test]
fn a_directory_moved_onto_another_keeps_its_own_mode() {
    let sandbox = Sandbox::new().with_files(&["private/key", "out/a"]);
    fs::set_permissions(
        sandbox.path("work/private"),
        fs::Permissions::from_mode(0o700),
    )
    .unwrap();
    sandbox
        .probe(WRITABLE, "mv out old; mv private out")
        .exits(0)
        .prints("");
    assert_eq!(
        sandbox.path("work/out").metadata().unwrap().mode() & 0o777,
        0o700
    );
    assert_has(
        sandbox.wasmhost(&["changes", "show", "last"]).stdout,
        "# out is a directory, and gets the mode 700",
    );
}

#[test]
fn the_diff_shows_the_mode_that_a_hard_link_will_have() {
    let sandbox = Sandbox::new().with_files(&["a.sh"]);
    fs::set_permissions(sandbox.path("work/a.sh"), fs::Permissions::from_mode(0o755)).unwrap();
    sandbox
        .probe(WRITABLE, "rm a.sh; write a.sh x; ln a.sh z; ln a.sh 0")
        .exits(0);
    assert_eq!(
        sandbox
            .wasmhost(&["changes", "show", "last"])
            .stdout
            .matches("new file mode 100755")
            .count(),
        2
    );
    assert_eq!(
        sandbox.path("work/0").metadata().unwrap().mode() & 0o777,
        0o755
    );
}
