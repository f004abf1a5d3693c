//! The staged view against the real thing: one guest makes the same random calls under wasmhost and
//! under stock wasmtime-wasi. Every result must agree, and so must the trees afterwards.

use crate::support::{
    Sandbox, WRITABLE,
    guests::guest,
    stock::Stock,
    tree::{files_and_links, git_apply, snapshot},
};
use proptest::{
    prelude::*,
    sample::select,
    test_runner::{Config, RngSeed, TestRunner},
};
use serde_json::json;
use std::{
    fs,
    io::ErrorKind,
    os::unix::fs::{MetadataExt, PermissionsExt, symlink},
    path::Path,
};
use wasmhost::{Commit, Policy, Task};
use wasmtime_wasi::{FsPerms, p2::pipe::MemoryInputPipe};

/// Few names, so that calls keep meeting what earlier ones made.
///
/// None ends in a slash. Stock wasmtime departs from POSIX there (it cannot remove `dir/`), so the
/// last test here compares those with the system itself.
fn path() -> impl Strategy<Value = String> {
    let name = || select(&["a", "b", "c", "d"][..]);
    let odd = select(&[".", "..", "a/..", "a/.", "a/../b", "./c", "a//b", "/a"][..]);
    prop_oneof![
        12 => name().prop_map(str::to_owned),
        8 => (name(), name()).prop_map(|(a, b)| format!("{a}/{b}")),
        2 => (name(), name()).prop_map(|(a, b)| format!("a/{a}/{b}")),
        1 => odd.prop_map(str::to_owned),
    ]
}

fn call() -> impl Strategy<Value = String> {
    let dir = || prop_oneof![8 => Just(0), 1 => 1..4];
    let (file, link) = (|| 1..4, || select(&["follow", "nofollow"][..]));
    let text = || select(&["x", "yy", "zzzzzz"][..]);
    // None climbs: wasmhost refuses a link that could leave the grant, where stock wasmtime makes
    // it.
    let target = select(&["a", "b", "c", "d", "a/b", "a/c", "."][..]);
    let how = select(&[0, 0, 0, 1, 1, 1, 2, 5, 8, 9, 3][..]);
    prop_oneof![
        8 => (dir(), path(), link(), how, 0..4, file()).prop_map(|(d, p, l, how, access, f)| format!("open {d} {p} {l} {how} {access} {f}")),
        1 => file().prop_map(|f| format!("close {f}")),
        3 => (file(), 0..8).prop_map(|(f, at)| format!("read {f} {at}")),
        4 => (file(), 0..8, text()).prop_map(|(f, at, text)| format!("write {f} {at} {text}")),
        2 => (file(), text()).prop_map(|(f, text)| format!("append {f} {text}")),
        1 => (file(), 0..9).prop_map(|(f, size)| format!("resize {f} {size}")),
        2 => file().prop_map(|f| format!("fstat {f}")),
        1 => (file(), file()).prop_map(|(f, g)| format!("same {f} {g}")),
        1 => (file(), 1..999).prop_map(|(f, time)| format!("futime {f} {time}")),
        1 => (dir(), path(), link(), 1..999).prop_map(|(d, p, l, time)| format!("utime {d} {p} {l} {time}")),
        3 => (dir(), path(), link()).prop_map(|(d, p, l)| format!("stat {d} {p} {l}")),
        2 => (0..4).prop_map(|d| format!("list {d}")),
        1 => (dir(), path()).prop_map(|(d, p)| format!("readlink {d} {p}")),
        4 => (dir(), path()).prop_map(|(d, p)| format!("mkdir {d} {p}")),
        3 => (dir(), path()).prop_map(|(d, p)| format!("rmdir {d} {p}")),
        4 => (dir(), path()).prop_map(|(d, p)| format!("unlink {d} {p}")),
        2 => (dir(), target, path()).prop_map(|(d, target, p)| format!("symlink {d} {target} {p}")),
        3 => (dir(), path(), dir(), path()).prop_map(|(d, p, e, q)| format!("link {d} {p} {e} {q}")),
        8 => (dir(), path(), dir(), path()).prop_map(|(d, p, e, q)| format!("rename {d} {p} {e} {q}")),
    ]
}

fn plant(root: &Path) {
    _ = fs::remove_dir_all(root);
    fs::create_dir_all(root.join("a/a")).unwrap();
    fs::create_dir(root.join("a/d")).unwrap();
    for name in ["b", "a/b", "a/a/c"] {
        fs::write(root.join(name), format!("{name}\nsecond line\n")).unwrap();
    }
    symlink("a", root.join("c")).unwrap();
    fs::set_permissions(root.join("a/a"), fs::Permissions::from_mode(0o750)).unwrap();
}

/// For each entry: the first path that shares its inode, and its time if a call set it.
fn links_and_times(root: &Path) -> Vec<(String, Option<String>, Option<i64>)> {
    let entries: Vec<_> = snapshot(root)
        .into_keys()
        .map(|name| (root.join(&name).symlink_metadata().unwrap(), name))
        .collect();
    let describe = |(metadata, name): &(fs::Metadata, String)| {
        let first = entries
            .iter()
            .find(|(other, _)| other.is_file() && other.ino() == metadata.ino());
        (
            name.clone(),
            first.map(|(_, name)| name.clone()),
            Some(metadata.mtime()).filter(|time| *time < 1000),
        )
    };
    entries.iter().map(describe).collect()
}

#[test]
fn random_calls_give_the_same_results_and_the_same_tree() {
    let sandbox = Sandbox::new();
    let [ours, theirs, patched] = ["work", "stock", "patched"].map(|name| sandbox.path(name));
    let (runtime, host, stock) = (
        tokio::runtime::Runtime::new().unwrap(),
        sandbox.host(),
        Stock::load(&guest("fs-calls")),
    );
    let program = runtime.block_on(host.load(guest("fs-calls"))).unwrap();
    let policy =
        Policy::from_value(&serde_json::json!({ "dir": [{ "path": ours, "access": "write" }] }))
            .unwrap();

    let outcome = runner(300).run(&prop::collection::vec(call(), 1..80), |calls| {
        [&ours, &theirs, &patched]
            .into_iter()
            .for_each(|root| plant(root));
        // As in a checkout, for git has no empty directories.
        fs::remove_dir(patched.join("a/d")).unwrap();
        let input = calls.join("\n");
        let expected = stock.run(|wasi| {
            _ = wasi
                .stdin(MemoryInputPipe::new(input.clone()))
                .preopened_dir(&theirs, "/work", FsPerms::ReadWrite)
                .unwrap()
        });
        let report = runtime
            .block_on(host.run(Task::new(&program, &policy).stdin(input)))
            .unwrap();

        prop_assert!(
            report.succeeded() && report.warnings.is_empty(),
            "{report:?}"
        );
        let printed = String::from_utf8(report.stdout).unwrap();
        prop_assert_eq!(printed.lines().count(), calls.len());
        for (ours, theirs) in printed.lines().zip(expected.lines()) {
            prop_assert_eq!(ours, theirs);
        }
        prop_assert_eq!(snapshot(&ours), snapshot(&theirs));
        prop_assert_eq!(links_and_times(&ours), links_and_times(&theirs));
        if report.commit == Some(Commit::Applied) {
            git_apply(
                &patched,
                &host.changes(&report.session).unwrap().diff().unwrap(),
            );
        }
        prop_assert_eq!(files_and_links(&patched), files_and_links(&theirs));
        Ok(())
    });
    outcome.unwrap_or_else(|failure| panic!("{failure}"));
}

/// Each sub-task is lent what the ones before it did, and its own changes are merged.
#[test]
fn random_calls_by_subtasks_in_turn_give_the_same_too() {
    let sandbox = Sandbox::new();
    let [ours, theirs] = ["work", "stock"].map(|name| sandbox.path(name));
    sandbox.write("bin/fs-calls", fs::read(guest("fs-calls")).unwrap());
    let (runtime, host, stock) = (
        tokio::runtime::Runtime::new().unwrap(),
        sandbox.host(),
        Stock::load(&guest("fs-calls")),
    );
    let program = runtime.block_on(host.load(guest("sdk_probe"))).unwrap();
    sandbox.write(
        "task.toml",
        format!("subtasks.max = 9\n{WRITABLE}[[dir]]\npath = './bin'"),
    );
    let policy = Policy::load(sandbox.path("task.toml")).unwrap();

    let outcome = runner(100).run(&(prop::collection::vec(prop::collection::vec(call(), 1..30), 3), any::<bool>()), |(mut turns, hard)| { [&ours, &theirs].into_iter().for_each(|root| plant(root));
// One kind of link or the other: two names of one symbolic link are two links to a sub-task.
turns.iter_mut().for_each(|calls| calls.retain(|call| !call.starts_with(if hard { "symlink" } else { "link" })));
[&ours, &theirs].into_iter().filter(|_| hard).for_each(|root| fs::remove_file(root.join("c")).unwrap());
        let run =
            |calls: &Vec<String>| json!({ "run": { "file": "/bin/fs-calls", "stdin": calls.join("\n") } });
        let task = Task::new(&program, &policy)
            .call("steps", json!({ "steps": turns.iter().map(run).collect::<Vec<_>>() }));
        let report = runtime.block_on(host.run(task)).unwrap();
        prop_assert!(report.succeeded() && report.warnings.is_empty(), "{report:?}");
        for (calls, seen) in turns.iter().zip(report.result.unwrap().as_array().unwrap()) {
            let expected = stock.run(|wasi| {
                _ = wasi
                    .stdin(MemoryInputPipe::new(calls.join("\n")))
                    .preopened_dir(&theirs, "/work", FsPerms::ReadWrite)
                    .unwrap()
            });
            prop_assert_eq!((seen["stdout"].as_str(), &seen["message"]), (Some(&*expected), &json!(null)));
        }
        prop_assert_eq!(snapshot(&ours), snapshot(&theirs));
        prop_assert_eq!(links_and_times(&ours), links_and_times(&theirs));
        Ok(())
    });
    outcome.unwrap_or_else(|failure| panic!("{failure}"));
}

fn runner(cases: u32) -> TestRunner {
    let cases = std::env::var("PROPTEST_CASES").map_or(cases, |cases| cases.parse().unwrap());
    TestRunner::new(Config {
        cases,
        rng_seed: RngSeed::Fixed(0x5eed),
        failure_persistence: None,
        ..Config::default()
    })
}

#[cfg(target_os = "linux")]
#[test]
fn a_final_slash_means_what_it_does_to_the_system() {
    type Native = fn(&Path, &Path) -> std::io::Result<()>;
    let calls: [(&str, Native); 10] = [
        ("stat 0 {} follow", |path, _| fs::metadata(path).map(drop)),
        ("stat 0 {} nofollow", |path, _| {
            fs::symlink_metadata(path).map(drop)
        }),
        ("open 0 {} follow 0 1 1", |path, _| {
            fs::File::open(path).map(drop)
        }),
        ("open 0 {} follow 9 2 1", |path, _| {
            fs::File::create(path).map(drop)
        }),
        ("mkdir 0 {}", |path, _| fs::create_dir(path)),
        ("rmdir 0 {}", |path, _| fs::remove_dir(path)),
        ("unlink 0 {}", |path, _| fs::remove_file(path)),
        ("symlink 0 b {}", |path, _| symlink("b", path)),
        ("link 0 b 0 {}", |path, root| {
            fs::hard_link(root.join("b"), path)
        }),
        ("rename 0 {} 0 new", |path, root| {
            fs::rename(path, root.join("new"))
        }),
    ];
    let sandbox = Sandbox::new();
    let [ours, theirs] = ["work", "native"].map(|name| sandbox.path(name));
    for (call, native) in calls {
        for path in ["a/", "a/d/", "b/", "c/", "absent/"] {
            [&ours, &theirs].into_iter().for_each(|root| plant(root));
            let expected =
                native(&theirs.join(path), &theirs)
                    .err()
                    .map(|error| match error.kind() {
                        ErrorKind::NotFound => "no-entry",
                        ErrorKind::AlreadyExists => "exist",
                        ErrorKind::NotADirectory => "not-directory",
                        ErrorKind::IsADirectory => "is-directory",
                        ErrorKind::DirectoryNotEmpty => "not-empty",
                        other => panic!("{other}"),
                    });
            let printed = sandbox
                .start(&guest("fs-calls"), WRITABLE, &[])
                .feed(call.replace("{}", path))
                .finish()
                .exits(0)
                .stdout;
            let result = printed.trim_end().split_once(" -> ").unwrap().1;
            assert_eq!(
                Some(result)
                    .filter(|result| *result != "ok" && !result.starts_with("DescriptorType")),
                expected,
                "{printed}"
            );
            assert_eq!(snapshot(&ours), snapshot(&theirs), "{printed}");
        }
    }
}
