//! Speed and memory, each as a ratio to a peer measured in the same run. Run it with `scripts/bench`.

mod files;
#[allow(dead_code, reason = "shared with the tests, which use the rest")]
#[path = "../tests/support/guests.rs"]
mod guests;
mod measure;
mod python;
mod scripts;
mod session;
#[path = "../tests/support/stock.rs"]
mod stock;

use measure::Bench;

type Case = (&'static str, fn(&Bench));

const CASES: [Case; 7] = [
    ("fresh-session", session::fresh),
    ("exec-python", scripts::python),
    ("exec-javascript", scripts::javascript),
    ("python-threads", python::threads),
    ("grant-size", files::grant_size),
    ("commit-time", files::commit_time),
    ("big-file", files::big_file),
];

fn main() {
    let wanted: Vec<String> = std::env::args().skip(1).filter(|arg| !arg.starts_with("--")).collect();
    let chosen =
        CASES.iter().filter(|(name, _)| wanted.is_empty() || wanted.iter().any(|part| name.contains(part)));
    for (name, case) in chosen {
        println!("{name}");
        case(&Bench::new());
    }
}
