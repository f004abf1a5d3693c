//! What an idle session holds, with 100 open and with 1,000.

use crate::bench::{Bench, host};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use std::fs;
use wasmhost::{Isolation, Language, Policy, Task};

pub fn idle(bench: &Bench) {
    let most = getrlimit(Resource::Nofile).maximum;
    setrlimit(
        Resource::Nofile,
        Rlimit {
            current: most,
            maximum: most,
        },
    )
    .unwrap();
    for (name, isolation) in [
        ("in this process", Isolation::Off),
        ("confined", Isolation::Required),
    ] {
        let [few, many] = bench.runtime.block_on(kib_for_each(bench, isolation));
        println!(
            "  {few:>6.0} KiB for each of 100 Python sessions, {many:.0} KiB for each of 1,000: \
             {:.2}×, {name}",
            many / few
        );
    }
}

async fn kib_for_each(bench: &Bench, isolation: Isolation) -> [f64; 2] {
    let host = host(&bench.path("home"), isolation);
    host.install(Language::Python).await.unwrap();
    let (python, mut sessions, mut totals) = (
        host.interpreter(Language::Python).await.unwrap(),
        Vec::new(),
        Vec::new(),
    );
    // The first few pay for what all of them share.
    for count in [4, 104, 1004] {
        while sessions.len() < count {
            let mut session = host
                .open(Task::new(&python, &Policy::default()))
                .await
                .unwrap();
            assert!(session.run("x = 1").await.unwrap().succeeded());
            sessions.push(session);
        }
        totals.push(kib_of_family(std::process::id()) as f64);
    }
    drop(sessions);
    host.shutdown().await;
    [
        (totals[1] - totals[0]) / 100.0,
        (totals[2] - totals[0]) / 1000.0,
    ]
}

/// Of `root` and its descendants, each one's share of the pages that it maps, and its page tables.
pub fn kib_of_family(root: u32) -> u64 {
    let field = |path: String, key: &str| {
        fs::read_to_string(path).ok()?.lines().find_map(|line| {
            line.strip_prefix(key)?
                .split_whitespace()
                .next()?
                .parse::<u64>()
                .ok()
        })
    };
    let pids = fs::read_dir("/proc")
        .unwrap()
        .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse::<u64>().ok());
    let parent = |pid: &u64| field(format!("/proc/{pid}/status"), "PPid:");
    let ours = pids
        .filter(|pid| std::iter::successors(Some(*pid), parent).any(|it| it == u64::from(root)));
    ours.filter_map(|pid| {
        Some(
            field(format!("/proc/{pid}/smaps_rollup"), "Pss:")?
                + field(format!("/proc/{pid}/status"), "VmPTE:")?,
        )
    })
    .sum()
}
