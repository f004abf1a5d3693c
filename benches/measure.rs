//! A scratch host, and timing two things against each other.

use crate::guests::guest;
use std::{
    path::PathBuf,
    time::{Duration, Instant},
};
use tempfile::TempDir;
use tokio::runtime::Runtime;
use wasmhost::{Host, Program, Report, Task};

pub struct Bench {
    host: Host,
    runtime: Runtime,
    dir: TempDir,
}

impl Bench {
    /// The state directory is on the build directory's disk, since `/tmp` may be memory.
    pub fn new() -> Self {
        let dir = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        let host = Host::builder().home(dir.path().join("state")).no_proxy().build().unwrap();
        Self { host, runtime: Runtime::new().unwrap(), dir }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    /// A state directory whose cache is shared with the tests, so that each interpreter is built once.
    pub fn home(&self) -> PathBuf {
        let cache = std::path::Path::new(env!("CARGO_TARGET_TMPDIR")).join("compiled");
        std::fs::create_dir_all(&cache).and_then(|()| std::fs::create_dir(self.path("home"))).unwrap();
        std::os::unix::fs::symlink(cache, self.path("home/cache")).unwrap();
        self.path("home")
    }

    pub fn load(&self, name: &str) -> Program {
        self.runtime.block_on(self.host.load(guest(name))).unwrap()
    }

    pub fn run(&self, task: Task) -> Report {
        let report = self.runtime.block_on(self.host.run(task)).unwrap();
        assert!(report.succeeded(), "{report:?}");
        report
    }

    pub fn apply(&self, report: &Report) {
        self.runtime.block_on(self.host.changes(&report.session).unwrap().apply()).unwrap();
    }
}

/// The mean time of `work`, over `repeats` runs.
pub fn time(repeats: u32, mut work: impl FnMut()) -> Duration {
    let start = Instant::now();
    (0..repeats).for_each(|_| work());
    start.elapsed() / repeats
}

/// Measures the two by turns, so that a busy moment hits both, and prints the median ratio with its range.
pub fn compare(
    rounds: usize,
    ours: (&str, &mut dyn FnMut() -> Duration),
    peer: (&str, &mut dyn FnMut() -> Duration),
) {
    let pairs: Vec<(f64, f64)> =
        (0..=rounds).map(|_| (ours.1().as_secs_f64(), peer.1().as_secs_f64())).collect();
    // The first round only warms the caches.
    let sorted = |value: fn(&(f64, f64)) -> f64| {
        let mut values: Vec<f64> = pairs[1..].iter().map(value).collect();
        values.sort_by(f64::total_cmp);
        values
    };
    let ratios = sorted(|(ours, peer)| ours / peer);
    for (name, times) in [(ours.0, sorted(|pair| pair.0)), (peer.0, sorted(|pair| pair.1))] {
        println!("  {:>10.1?}  {name}", Duration::from_secs_f64(times[rounds / 2]));
    }
    println!(
        "  {:>9.2}×  ({:.2} to {:.2} over {rounds} rounds)",
        ratios[rounds / 2],
        ratios[0],
        ratios[rounds - 1]
    );
}
