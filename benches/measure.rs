//! Timing two things against each other.

use std::time::{Duration, Instant};

const ROUNDS: usize = 15;

/// A name, and one run of the work.
pub type Side<'a> = (&'a str, &'a (dyn Fn() + Sync));

/// The mean time of `work`, over `repeats` runs.
pub fn time(repeats: u32, mut work: impl FnMut()) -> Duration {
    let start = Instant::now();
    (0..repeats).for_each(|_| work());
    start.elapsed() / repeats
}

/// Prints the latency of each side, its CPU time, and its throughput with a caller on every core.
/// Then the ratio of the first side's latency to each other's.
pub fn race(repeats: u32, sides: &[Side]) {
    let cores = std::thread::available_parallelism().unwrap().get() as u32;
    sides
        .iter()
        .for_each(|(_, work)| _ = time(repeats.min(3), work));
    let (mut latencies, mut crowded, mut cpu) = (
        vec![Vec::new(); sides.len()],
        vec![Vec::new(); sides.len()],
        vec![Duration::ZERO; sides.len()],
    );
    // By turns, so that a busy moment hits all.
    for round in 0..ROUNDS {
        for (index, (_, work)) in sides.iter().enumerate() {
            let before = cpu_time();
            latencies[index].push(time(repeats, work).as_secs_f64());
            cpu[index] += cpu_time() - before;
            if round % 3 == 0 {
                let all = time(1, || {
                    std::thread::scope(|scope| {
                        (0..cores).for_each(|_| _ = scope.spawn(|| time(repeats, work)))
                    })
                });
                crowded[index].push(f64::from(cores * repeats) / all.as_secs_f64());
            }
        }
    }
    for (index, (name, _)) in sides.iter().enumerate() {
        let (latency, cpu) = (
            Duration::from_secs_f64(median(&latencies[index])),
            cpu[index] / repeats / ROUNDS as u32,
        );
        println!(
            "  {latency:>10.1?} {cpu:>10.1?} CPU {:>8.1}/s  {name}",
            median(&crowded[index])
        );
    }
    sides
        .iter()
        .zip(&latencies)
        .skip(1)
        .for_each(|((name, _), theirs)| print_ratio(&latencies[0], theirs, name));
}

/// For work that times itself.
pub fn compare(
    rounds: usize,
    ours: (&str, &mut dyn FnMut() -> Duration),
    peer: (&str, &mut dyn FnMut() -> Duration),
) {
    // The first round only warms the caches.
    let (mine, theirs): (Vec<f64>, Vec<f64>) = (0..=rounds)
        .map(|_| (ours.1().as_secs_f64(), peer.1().as_secs_f64()))
        .collect();
    for (name, times) in [(ours.0, &mine[1..]), (peer.0, &theirs[1..])] {
        println!(
            "  {:>10.1?}  {name}",
            Duration::from_secs_f64(median(times))
        );
    }
    print_ratio(&mine[1..], &theirs[1..], peer.0);
}

fn print_ratio(ours: &[f64], theirs: &[f64], name: &str) {
    let ratios: Vec<f64> = ours
        .iter()
        .zip(theirs)
        .map(|(ours, theirs)| ours / theirs)
        .collect();
    let (least, most) = ratios
        .iter()
        .fold((f64::MAX, 0.0f64), |(least, most), ratio| {
            (least.min(*ratio), most.max(*ratio))
        });
    println!(
        "  {:>9.2}×  ({least:.2} to {most:.2} over {} rounds)  {name}",
        median(&ratios),
        ratios.len()
    );
}

pub fn median(values: &[f64]) -> f64 {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted[sorted.len() / 2]
}

/// Of all threads, and of all processes that have been waited for, theirs included.
pub fn cpu_time() -> Duration {
    let stat =
        std::fs::read_to_string("/proc/self/stat").expect("the benchmarks need Linux's /proc");
    let ticks: u64 = stat
        .rsplit(')')
        .next()
        .unwrap()
        .split_whitespace()
        .skip(11)
        .take(4)
        .map(|field| field.parse::<u64>().unwrap())
        .sum();
    Duration::from_millis(10 * ticks)
}
