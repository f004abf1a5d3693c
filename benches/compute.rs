//! Scripts that only compute, against native interpreters and Eryx. Each times its own work.

use crate::{
    bench::{Bench, PEERS, output},
    guests::repository,
    measure::{cpu_time, median},
};
use std::{fs, process::Command};

const ROUNDS: usize = 7;
/// Each with the loops that take native Python about a tenth of a second.
const ORDINARY: [(&str, u32); 5] = [
    ("parsing", 1),
    ("grouping", 5),
    ("sorting", 2),
    ("calls", 4),
    ("loops", 3),
];
const PYPERFORMANCE: [(&str, u32); 12] = [
    ("chaos", 2),
    ("deltablue", 40),
    ("fannkuch", 1),
    ("float", 2),
    ("go", 1),
    ("hexiom", 25),
    ("json_dumps", 15),
    ("nbody", 2),
    ("nqueens", 2),
    ("raytrace", 1),
    ("regex_v8", 8),
    ("richards", 4),
];
const ON_ERYX: &str =
    "import eryx, sys; print(eryx.Sandbox().execute(open(sys.argv[1]).read()).stdout_text)";

pub fn python(bench: &Bench) {
    let (python, script) = (PEERS.join("python/bin/python"), bench.path("script.py"));
    let own =
        |name: &str| fs::read_to_string(repository().join("benches/workloads").join(name)).unwrap();
    let ordinary = ORDINARY.map(|(name, loops)| {
        let timing = format!("import pyperf\npyperf.Runner().bench_func('', {name})");
        (name, own("ordinary.py") + &timing, loops)
    });
    let suite =
        PEERS.join("python/lib/python3.14/site-packages/pyperformance/data-files/benchmarks");
    let published = PYPERFORMANCE.map(|(name, loops)| {
        let file = suite.join(format!("bm_{name}/run_benchmark.py"));
        (name, fs::read_to_string(file).unwrap(), loops)
    });
    bench.install("python");
    println!(
        "  {:<22} {:>9} {:>7} {:>7}",
        "", "wasmhost", "native", "Eryx"
    );
    let ratios = Vec::from_iter(ordinary.into_iter().chain(published).map(
        |(name, source, loops)| {
            // A string of JSON is one of Python too.
            let source = serde_json::to_string(&source).unwrap();
            fs::write(
                &script,
                format!("{}run({source}, {loops})", own("pyperf.py")),
            )
            .unwrap();
            let mut commands = [
                bench.exec(&script),
                bench.command(&python),
                bench.command(&python),
            ];
            commands[1].arg(&script);
            commands[2].args(["-c", ON_ERYX]).arg(&script);
            row(name, &mut commands, own_seconds)
        },
    ));
    print_means("the ordinary five", &ratios[..ORDINARY.len()]);
    print_means("pyperformance's", &ratios[ORDINARY.len()..]);
    print_means("all", &ratios);
}

pub fn javascript(bench: &Bench) {
    let script = repository().join("benches/workloads/ordinary.js");
    bench.install("javascript");
    for (what, seconds) in [
        ("the work alone", own_seconds as fn(&mut Command) -> f64),
        ("the process's CPU", cpu_seconds),
    ] {
        println!("  {what:<22} {:>9} {:>7}", "wasmhost", "Node");
        let ratios = ["parsing", "grouping", "sorting", "calls"].map(|name| {
            let mut commands = [bench.exec(&script), bench.command("node")];
            commands[0].args(["--", name]);
            commands[1].arg(&script).arg(name);
            row(name, &mut commands, seconds)
        });
        print_means("parsing and grouping", &ratios[..2]);
    }
}

/// Prints the first command's time, and its ratio to each other's. Returns those ratios.
fn row(name: &str, commands: &mut [Command], seconds: fn(&mut Command) -> f64) -> Vec<f64> {
    // By turns, so that a busy moment hits all.
    let rounds: [Vec<f64>; ROUNDS] =
        std::array::from_fn(|_| commands.iter_mut().map(seconds).collect());
    let ratios =
        (1..commands.len()).map(|peer| median(&rounds.each_ref().map(|it| it[0] / it[peer])));
    let (ours, ratios) = (
        median(&rounds.each_ref().map(|it| it[0])),
        Vec::from_iter(ratios),
    );
    println!(
        "  {name:<22} {:>7.0}ms{}",
        ours * 1000.0,
        columns(ratios.iter().copied())
    );
    ratios
}

fn print_means(name: &str, rows: &[Vec<f64>]) {
    let mean = |peer: usize| {
        (rows.iter().map(|row| row[peer].ln()).sum::<f64>() / rows.len() as f64).exp()
    };
    println!(
        "  {name:<22} {:>9}{}",
        "mean",
        columns((0..rows[0].len()).map(mean))
    );
}

fn columns(ratios: impl Iterator<Item = f64>) -> String {
    String::from_iter(ratios.map(|ratio| format!(" {ratio:>6.2}×")))
}

fn own_seconds(command: &mut Command) -> f64 {
    output(command).parse().unwrap()
}

fn cpu_seconds(command: &mut Command) -> f64 {
    let before = cpu_time();
    output(command);
    (cpu_time() - before).as_secs_f64()
}
