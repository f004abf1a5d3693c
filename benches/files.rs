//! How staging and committing scale.

use crate::{
    bench::Bench,
    guests::guest,
    measure::{compare, time},
};
use std::{fs, path::Path, process::Command, time::Duration};
use wasmhost::{Policy, Task};

fn granting(dir: &Path, commit: &str) -> Policy {
    let dir = serde_json::json!([{ "path": dir, "mount": "/work", "access": "write" }]);
    Policy::from_value(&serde_json::json!({ "dir": dir, "changes": { "commit": commit } })).unwrap()
}

fn fill(dir: &Path, files: usize) {
    fs::create_dir_all(dir).unwrap();
    (0..files).for_each(|index| fs::write(dir.join(index.to_string()), "old").unwrap());
}

/// A whole session that reads one file, in a grant that is one flat directory.
pub fn grant_size(bench: &Bench) {
    let probe = &bench.load("probe");
    let session_in = |files: usize| {
        let dir = bench.path(&files.to_string());
        fill(&dir, files);
        let policy = granting(&dir, "on-success");
        move || {
            time(100, || {
                assert_eq!(
                    bench
                        .run(Task::new(probe, &policy).args(["read", "7"]))
                        .stdout,
                    b"old\n"
                )
            })
        }
    };
    compare(
        15,
        ("in a grant of 100,000 files", &mut session_in(100_000)),
        ("in a grant of 1,000 files", &mut session_in(1000)),
    );
}

/// Applying held changes, half of them to files that exist. Linear is 10×.
pub fn commit_time(bench: &Bench) {
    let (probe, dir) = (&bench.load("probe"), &bench.path("work"));
    let commit_of = |changes: usize| {
        move || {
            _ = fs::remove_dir_all(dir);
            fill(dir, changes / 2);
            let report = bench.run(Task::new(probe, &granting(dir, "review")).args([
                "many",
                ".",
                &changes.to_string(),
                "new",
            ]));
            assert_eq!(report.changes.len(), changes);
            time(1, || bench.apply(&report))
        }
    };
    compare(
        5,
        ("committing 10,000 changes", &mut commit_of(10_000)),
        ("committing 1,000 changes", &mut commit_of(1000)),
    );
}

/// The command's peak resident memory, commit included. With no worker, so that one process has all
/// of it.
pub fn big_file(bench: &Bench) {
    fill(&bench.path("work"), 0);
    fs::write(
        bench.path("task.toml"),
        "[[dir]]\npath = 'work'\naccess = 'write'",
    )
    .unwrap();
    let peak_mib = |file_mib: u64| {
        let mut command = Command::new(env!("CARGO_BIN_EXE_wasmhost"));
        command
            .current_dir(bench.path(""))
            .env("WASMHOST_HOME", bench.path("state"))
            .env("WASMHOST_ISOLATION", "off")
            .stderr(std::process::Stdio::null());
        let peak = peak_kib(command.arg("exec").arg(guest("probe")).args([
            "-p",
            "task.toml",
            "fill",
            "big",
            &file_mib.to_string(),
        ]));
        assert_eq!(
            fs::metadata(bench.path("work/big")).unwrap().len(),
            file_mib << 20
        );
        fs::remove_file(bench.path("work/big")).unwrap();
        peak as f64 / 1024.0
    };
    // The first run compiles the guest.
    let [_, empty, big] = [0, 0, 1024].map(peak_mib);
    println!(
        "  {big:>6.1} MiB  at its peak, writing 1 GiB\n  {empty:>6.1} MiB  writing an empty file"
    );
    println!("  {:>9.2}×  ({:.1} MiB more)", big / empty, big - empty);
}

/// Linux's high-water mark for the process, as last seen before it ended.
fn peak_kib(command: &mut Command) -> u64 {
    let mut child = command.spawn().unwrap();
    let status = format!("/proc/{}/status", child.id());
    let read = || {
        fs::read_to_string(&status).ok()?.lines().find_map(|line| {
            line.strip_prefix("VmHWM:")?
                .trim_end_matches("kB")
                .trim()
                .parse()
                .ok()
        })
    };
    let peak = std::iter::from_fn(read)
        .inspect(|_| std::thread::sleep(Duration::from_micros(100)))
        .last();
    assert!(child.wait().unwrap().success());
    peak.expect("this benchmark needs Linux's /proc")
}
