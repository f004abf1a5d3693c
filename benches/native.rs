//! numpy and pandas, against the same versions' native wheels on one thread.

use crate::{
    bench::{Bench, output},
    guests::repository,
    measure::{compare, race},
};
use std::{fs, path::Path, process::Command, time::Duration};

const POLICY: &str = "packages = { python = ['pandas'], lock = 'task.lock' }
[[dir]]
path = 'data'";
const MAKE_CSV: &str = "import numpy as np, pandas as pd
random, rows = np.random.default_rng(0), 1_000_000
pd.DataFrame({
    'id': np.arange(rows),
    'region': random.choice(['north', 'south', 'east', 'west'], rows),
    'units': random.integers(1, 100, rows),
    'price': random.uniform(1, 500, rows).round(2),
}).to_csv('sales.csv', index=False)";

pub fn import(bench: &Bench) {
    let source = "import pandas as pd\nprint(pd.DataFrame({'a': [1, 2], 'b': ['x', 'y']}))";
    let [ours, theirs] = sides(bench, source);
    let expected = theirs();
    race(
        2,
        &[
            ("wasmhost exec", &|| assert_eq!(ours(), expected)),
            ("python3", &|| assert_eq!(theirs(), expected)),
        ],
    );
}

pub fn csv(bench: &Bench) {
    sides(bench, MAKE_CSV)[1]();
    let work = "pd.read_csv('sales.csv').groupby('region').agg({'units': 'sum', 'price': 'mean'})";
    inner_times(bench, "import pandas as pd", work);
}

pub fn matmul(bench: &Bench) {
    inner_times(
        bench,
        "a = np.random.rand(1000, 1000)\nb = a.copy()",
        "a @ b",
    );
}

pub fn sort(bench: &Bench) {
    inner_times(bench, "a = np.random.rand(1_000_000)", "np.sort(a)");
}

/// Compares the time of `work` alone, so that the sandbox's quicker start does not count.
fn inner_times(bench: &Bench, setup: &str, work: &str) {
    let source = format!(
        "import time, numpy as np\n{setup}\nstart = time.perf_counter()\n{work}\n\
         print(time.perf_counter() - start)"
    );
    let [mut ours, mut theirs] =
        sides(bench, &source).map(|run| move || Duration::from_secs_f64(run().parse().unwrap()));
    compare(15, ("wasmhost exec", &mut ours), ("python3", &mut theirs));
}

/// Each runs `source` in the directory `data`, and gives what it printed.
fn sides<'a>(bench: &'a Bench, source: &str) -> [Box<dyn Fn() -> String + Sync + 'a>; 2] {
    let (script, policy, data) = (
        || bench.path("script.py"),
        || bench.path("task.toml"),
        || bench.path("data"),
    );
    fs::create_dir_all(data()).unwrap();
    fs::write(script(), source).unwrap();
    fs::write(policy(), POLICY).unwrap();
    // These need this process's variables, and the lock lets the timed runs do without them.
    for action in ["lock", "build"] {
        let mut command = Command::new(env!("CARGO_BIN_EXE_wasmhost"));
        command.args(["packages", action, "--policy"]).arg(policy());
        output(command.env("WASMHOST_HOME", bench.path("home")));
    }
    let place = Path::new(env!("CARGO_TARGET_TMPDIR")).join("native-peer");
    let peer = output(Command::new(repository().join("scripts/native-peer")).arg(place));
    [
        Box::new(move || output(bench.exec(&script()).arg("--policy").arg(policy()))),
        Box::new(move || {
            let mut python = bench.command(&peer);
            python.arg(script()).current_dir(data());
            output(python.env("OPENBLAS_NUM_THREADS", "1"))
        }),
    ]
}
