//! Speed and memory, each as a ratio to a peer measured in the same run. Run it with
//! `scripts/bench`.

mod audit;
mod bench;
mod command;
mod compute;
mod files;
#[allow(dead_code, reason = "shared with the tests, which use the rest")]
#[path = "../tests/support/guests.rs"]
mod guests;
mod measure;
mod memory;
mod native;
mod packages;
mod python;
mod recording;
mod scripts;
#[allow(dead_code, reason = "shared with the tests, which use the rest")]
#[path = "../tests/support/server.rs"]
mod server;
mod session;
mod shell;
#[path = "../tests/support/stock.rs"]
mod stock;
mod walls;

use bench::Bench;

type Case = (&'static str, fn(&Bench));

const CASES: [Case; 35] = [
    ("fresh-session", session::fresh),
    ("python-fresh", |bench| python::run(bench, "fresh")),
    ("python-confined", |bench| python::run(bench, "confined")),
    ("python-steps", |bench| python::run(bench, "steps")),
    ("exec-hello", command::hello),
    ("exec-compute", command::compute),
    ("exec-small-files", command::small_files),
    ("exec-clock", command::clock),
    ("exec-requests", command::requests),
    ("exec-python", scripts::python),
    ("exec-javascript", scripts::javascript),
    ("exec-packages", packages::import),
    ("compute-python", compute::python),
    ("compute-javascript", compute::javascript),
    ("native-import", native::import),
    ("native-csv", native::csv),
    ("native-matmul", native::matmul),
    ("native-sort", native::sort),
    ("shell-echo", shell::echo),
    ("shell-python", shell::python),
    ("shell-grep", shell::grep),
    ("git-status", |bench| shell::git(bench, "status")),
    ("git-diff", |bench| shell::git(bench, "diff")),
    ("python-threads", |bench| python::run(bench, "threads")),
    ("idle-memory", memory::idle),
    ("wall-gvisor", walls::gvisor),
    ("wall-microvm", walls::microvm),
    ("grant-size", files::grant_size),
    ("commit-time", files::commit_time),
    ("audit-search", audit::search),
    ("recording-one-line", recording::one_line),
    ("recording-edit-and-test", recording::edit_and_test),
    ("recording-steps", recording::steps),
    ("recording-reading", recording::reading),
    ("big-file", files::big_file),
];

fn main() {
    let wanted: Vec<String> = std::env::args()
        .skip(1)
        .filter(|arg| !arg.starts_with("--"))
        .collect();
    let chosen = CASES
        .iter()
        .filter(|(name, _)| wanted.is_empty() || wanted.iter().any(|part| name.contains(part)));
    for (name, case) in chosen {
        println!("{name}");
        case(&Bench::new());
    }
}
