//! Many sessions on one host. `SOAK_SESSIONS=100000` runs the long form; `--nocapture` shows its
//! figures.

use crate::support::{guests::guest, registry::Registry, steps, workers_of};
use futures::StreamExt;
use std::{fs, time::Instant};
use wasmhost::{Host, Language, Limit, Policy, Task};

const AT_ONCE: usize = 64;
const ROUNDS: usize = 5;
/// Names the probe in the process that this test starts, so that no other test shares what it measures.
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
        let registry = Registry::usual();
        let sandbox = registry.sandbox().with_files(&["a"]);
        let mut alone = sandbox.tool(std::env::current_exe().unwrap().to_str().unwrap());
        alone
            .args([
                "--exact",
                "soak::nothing_piles_up_and_nobody_starves",
                "--nocapture",
            ])
            .env(ALONE, guest("probe"))
            .envs(std::env::var("SOAK_SESSIONS").map(|count| ("SOAK_SESSIONS", count)));
        assert!(alone.status().unwrap().success());
        return assert!(sandbox.state("staging").is_empty());
    }
    tokio::runtime::Runtime::new().unwrap().block_on(soak(
        std::env::var("SOAK_SESSIONS").map_or(640, |count| count.parse().unwrap()),
    ));
}

async fn soak(sessions: usize) {
    let host = Host::builder().no_proxy().build().unwrap();
    let probe = host.load(std::env::var(ALONE).unwrap()).await.unwrap();
    let policy = |rest: &str| -> Policy {
        let text = format!("{rest}\n[[dir]]\npath = 'work'\naccess = 'write'");
        text.parse().unwrap()
    };
    let roomy = policy("limits = { memory = '16MiB', output = '64KiB' }");
    let brief = policy("limits = { timeout = '100ms', fuel = 'unlimited' }");
    let plain = policy("");
    let stocked = policy("packages = { python = ['app'], npm = ['app'], on_install = 'allow' }");
    host.build_packages(&stocked).await.unwrap();
    let shell = async |line| host.load_source(Language::Bash, line).await.unwrap();
    let pipeline = shell("cat a | sed s/a/b/ | grep -q b && (echo x >t; rm t)").await;
    let killing = shell("python -c 'while 1: pass' & bash -c true; kill -9 $!; wait").await;
    let forking = shell("for n in 1 2 3; do bash -c 'sleep 60' & done; wait").await;
    let importing = shell("python -c 'import app, lib' && node -e 'require(\"app\")'").await;
    let installing = shell("pip install -q other && python -c 'import other'").await;
    // Most behave. One that starved would meet the default timeout.
    let kind = |index: usize| match (index % 20, index % 100) {
        (0, _) => (&probe, &brief, "spin", Some(Limit::Timeout)),
        (1, _) => (
            &probe,
            &brief,
            "write b x; sleep 60000",
            Some(Limit::Timeout),
        ),
        (2, _) => (&probe, &roomy, "alloc 8; alloc 64", Some(Limit::Memory)),
        (3, _) => (&probe, &roomy, "flood 1000000", Some(Limit::Output)),
        (4 | 5, _) => (&pipeline, &plain, "", None),
        (_, 6 | 26) => (&killing, &plain, "", None),
        (_, 46) => (&forking, &brief, "", Some(Limit::Timeout)),
        (_, 66) => (&importing, &stocked, "", None),
        (_, 86) => (&installing, &stocked, "", None),
        _ => (&probe, &roomy, "read a; write /work/t x; rm /work/t", None),
    };
    let mut footprints = Vec::new();
    for round in 1..=ROUNDS {
        let run = |index| {
            let (host, (program, policy, script, limit)) = (host.clone(), kind(index));
            let task = Task::new(program, policy).args(steps(script));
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
    assert!(workers_of(std::process::id()).len() <= 1);
}
