//! The Python package, from a release wheel. `python_package.py` does the timing.

use crate::{
    guests::{python_tool, repository},
    measure::Bench,
};
use std::{path::Path, process::Command, sync::Once};

pub fn threads(bench: &Bench) {
    run(bench, "threads");
}

fn run(bench: &Bench, case: &str) {
    static INSTALLED: Once = Once::new();
    let succeed = |command: &mut Command| assert!(command.status().unwrap().success());
    let wheels = Path::new(env!("CARGO_TARGET_TMPDIR")).join("release-wheel");
    INSTALLED.call_once(|| {
        succeed(Command::new(repository().join("scripts/wheel")).arg(&wheels));
        let mut pip = python_tool("pip");
        pip.args([
            "install",
            "--quiet",
            "--disable-pip-version-check",
            "--upgrade",
            "--no-index",
            "--find-links",
        ])
        .arg(&wheels);
        succeed(pip.arg("--target").arg(wheels.join("site")).arg("wasmhost-sandbox"));
    });
    let mut python = python_tool("python");
    python.arg("-B").arg(repository().join("benches/python_package.py")).arg(case);
    succeed(python.env("PYTHONPATH", wheels.join("site")).env("WASMHOST_HOME", bench.home()));
}
