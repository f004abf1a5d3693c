//! Importing declared packages in a fresh session, against the machine's Python.

use crate::{
    bench::{Bench, output},
    measure::race,
};
use std::{fs, process::Command};

const PACKAGES: [&str; 3] = [
    "openpyxl==3.1.5",
    "beautifulsoup4==4.14.3",
    "faker==37.12.0",
];

pub fn import(bench: &Bench) {
    let (script, policy) = (bench.path("import.py"), bench.path("task.toml"));
    fs::write(&script, "import openpyxl, bs4, faker; print('ok')").unwrap();
    // Without pip, the environment has no `.pth` file to slow it.
    let (venv, peer) = (bench.path("venv"), bench.path("venv/bin/python"));
    output(
        Command::new("python3")
            .args(["-m", "venv", "--without-pip"])
            .arg(&venv),
    );
    let site =
        output(Command::new(&peer).args(["-c", "import site; print(site.getsitepackages()[0])"]));
    output(
        Command::new("python3")
            .args(["-m", "pip", "install", "--target", &site])
            .args(PACKAGES),
    );
    // Fetching needs this process's variables, and a lock lets the timed runs do without them.
    fs::write(
        &policy,
        format!("packages = {{ python = {PACKAGES:?}, lock = 'task.lock' }}"),
    )
    .unwrap();
    let mut lock = Command::new(env!("CARGO_BIN_EXE_wasmhost"));
    output(
        lock.args(["packages", "lock", "--policy"])
            .arg(&policy)
            .env("WASMHOST_HOME", bench.path("home")),
    );

    let ours = || {
        assert_eq!(
            output(bench.exec(&script).arg("--policy").arg(&policy)),
            "ok"
        )
    };
    let theirs = || assert_eq!(output(bench.command(&peer).arg(&script)), "ok");
    race(2, &[("wasmhost exec", &ours), ("python3", &theirs)]);
}
