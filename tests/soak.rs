//! Many sessions on one host. `SOAK_SESSIONS=100000` runs the long form; `--nocapture` shows its
//! figures.

use crate::support::{Sandbox, guests::guest, steps, workers_of};
use futures::StreamExt;
use std::{fs, time::Instant};
use wasmhost::{Limit, Policy, Task};

const AT_ONCE: usize = 64;
const ROUNDS: usize = 5;
/// Set in the process that this test starts, so that no other test shares what it measures.
const ALONE: &str = "SOAK_ALONE";

#[derive(Debug)]
struct Footprint {
    anonymous_kib: u64,
    descriptors: usize,
    threads: u64,
    mappings: usize,
}

fn footprint() -> Footprint {
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let number = |key| {
        status
            .lines()
            .find_map(|line| {
                line.strip_prefix(key)?
                    .split_whitespace()
                    .next()?
                    .parse()
                    .ok()
            })
            .unwrap()
    };
    Footprint {
        anonymous_kib: number("RssAnon:"),
        descriptors: fs::read_dir("/proc/self/fd").unwrap().count(),
        threads: number("Threads:"),
        mappings: fs::read_to_string("/proc/self/maps")
            .unwrap()
            .lines()
            .count(),
    }
}

#[test]
fn nothing_piles_up_and_nobody_starves() {
    if std::env::var_os(ALONE).is_none() {
        let mut alone = std::process::Command::new(std::env::current_exe().unwrap());
        alone
            .args([
                "--exact",
                "soak::nothing_piles_up_and_nobody_starves",
                "--nocapture",
            ])
            .env(ALONE, "1");
        return assert!(alone.status().unwrap().success());
    }
    tokio::runtime::Runtime::new().unwrap().block_on(soak(
        std::env::var("SOAK_SESSIONS").map_or(640, |count| count.parse().unwrap()),
    ));
}

async fn soak(sessions: usize) {
    let sandbox = Sandbox::new().with_files(&["a"]);
    let host = sandbox.host();
    let program = host.load(guest("probe")).await.unwrap();
    let policy = |limits: &str| -> Policy {
        format!(
            "limits = {{ {limits} }}\n[[dir]]\npath = '{}'\naccess = 'write'",
            sandbox.path("work").display()
        )
        .parse()
        .unwrap()
    };
    let (roomy, brief) = (
        policy("memory = '16MiB', output = '64KiB'"),
        policy("timeout = '100ms', fuel = 'unlimited'"),
    );
    // Eight in ten behave. One that starved would meet the default timeout.
    let kind = |index: usize| match index % 20 {
        0 => (&brief, "spin", Some(Limit::Timeout)),
        1 => (&brief, "write b x; sleep 60000", Some(Limit::Timeout)),
        2 => (&roomy, "alloc 8; alloc 64", Some(Limit::Memory)),
        3 => (&roomy, "flood 1000000", Some(Limit::Output)),
        _ => (&roomy, "read a; write /work/t x; rm /work/t", None),
    };
    let mut footprints = Vec::new();
    for round in 1..=ROUNDS {
        let run = |index| {
            let (host, (policy, script, limit)) = (host.clone(), kind(index));
            let task = Task::new(&program, policy).args(steps(script));
            tokio::spawn(async move {
                let report = host.run(task).await.unwrap();
                assert!(
                    report.limit == limit && report.succeeded() == limit.is_none(),
                    "{report:?}"
                );
                limit.is_none().then_some(report.usage.wall_ms)
            })
        };
        let started = Instant::now();
        let ended: Vec<_> = futures::stream::iter(0..sessions / ROUNDS)
            .map(run)
            .buffer_unordered(AT_ONCE)
            .collect()
            .await;
        let mut waits: Vec<f64> = ended.into_iter().filter_map(Result::unwrap).collect();
        waits.sort_by(f64::total_cmp);
        footprints.push(footprint());
        let (median, slowest) = (waits[waits.len() / 2], waits[waits.len() - 1]);
        println!(
            "round {round}: {:.1?}, well-behaved {median:.1} ms, slowest {slowest:.0} ms, {:?}",
            started.elapsed(),
            footprints[round - 1]
        );
    }
    let listing = Instant::now();
    assert_eq!(host.sessions(20).unwrap().len(), 20);
    println!("listing: {:.0?}", listing.elapsed());

    // The first round warms the allocator and the thread pools.
    let (warm, last) = (&footprints[1], &footprints[ROUNDS - 1]);
    assert!(
        last.anonymous_kib < warm.anonymous_kib * 3 / 2 + 16_384,
        "{footprints:#?}"
    );
    assert!(
        last.descriptors <= warm.descriptors + 8
            && last.threads <= warm.threads + 16
            && last.mappings <= warm.mappings + 200,
        "{footprints:#?}"
    );
    host.shutdown().await;
    // One worker is kept ready.
    assert!(sandbox.state("staging").is_empty() && workers_of(std::process::id()).len() <= 1);
}
