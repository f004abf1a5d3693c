//! What the tests share.

pub mod family;
pub mod forge;
pub mod guests;
pub mod interpreters;
pub mod packages;
pub mod registry;
mod sandbox;
pub mod seeded;
pub mod server;
pub mod stock;
pub mod terminal;
pub mod tree;

pub use sandbox::{RECORDED, Run, Sandbox, Started, WRITABLE, steps};
pub use server::Server;

/// Asserts that `text` has `part` in it, and shows both if not.
#[track_caller]
pub fn assert_has(text: impl AsRef<str>, part: &str) {
    assert!(
        text.as_ref().contains(part),
        "expected {part:?} in:\n{}",
        text.as_ref()
    );
}

/// A policy from `policies/`, with `origin` in it replaced.
pub fn shipped_policy(name: &str, origin: &str, by: &str) -> String {
    let text = std::fs::read_to_string(guests::repository().join(format!("policies/{name}.toml")))
        .unwrap();
    assert_has(&text, origin);
    text.replace(origin, by)
}

/// The records of one kind in a report's log.
pub fn records(report: &wasmhost::Report, kind: &str) -> Vec<serde_json::Value> {
    let records = wasmhost::AuditLog::open(&report.audit)
        .unwrap()
        .records()
        .unwrap();
    records
        .map(Result::unwrap)
        .filter(|record| record["kind"] == kind)
        .collect()
}

/// The session workers of the process `parent`.
#[cfg(target_os = "linux")]
pub fn workers_of(parent: u32) -> Vec<rustix::process::Pid> {
    let worker = |entry: std::fs::DirEntry| {
        let status = std::fs::read_to_string(entry.path().join("status")).ok()?;
        let is_ours = status.contains(&format!("\nPPid:\t{parent}\n"))
            && std::fs::read(entry.path().join("cmdline"))
                .ok()?
                .starts_with(b"wasmhost-session");
        rustix::process::Pid::from_raw(
            entry
                .file_name()
                .to_str()?
                .parse()
                .ok()
                .filter(|_| is_ours)?,
        )
    };
    std::fs::read_dir("/proc")
        .unwrap()
        .flatten()
        .filter_map(worker)
        .collect()
}
