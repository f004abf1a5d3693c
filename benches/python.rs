//! The Python package, from a release wheel. `python_package.py` does the timing.

use crate::{
    bench::{Bench, PEERS, output},
    guests::repository,
};
use std::{process::Command, sync::Once};

pub fn run(bench: &Bench, case: &str) {
    static INSTALLED: Once = Once::new();
    let (python, wheels) = (PEERS.join("python/bin/python"), PEERS.join("wheel"));
    INSTALLED.call_once(|| {
        output(Command::new(repository().join("scripts/wheel")).arg(&wheels));
        let install = [
            "-m",
            "pip",
            "install",
            "--force-reinstall",
            "--no-index",
            "wasmhost-sandbox",
            "--find-links",
        ];
        output(Command::new(&python).args(install).arg(&wheels));
    });
    assert!(
        bench
            .command(python)
            .arg("-B")
            .arg(repository().join("benches/python_package.py"))
            .arg(case)
            .status()
            .unwrap()
            .success()
    );
}
