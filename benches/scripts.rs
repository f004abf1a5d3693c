//! What it costs to start a script, against the real interpreters.

use crate::measure::{Bench, compare, time};
use std::process::Command;

pub fn python(bench: &Bench) {
    // Asked for its own path, because a version manager's shim would be timed too.
    one_line(
        bench,
        "one.py",
        "print(1)",
        &output(Command::new("python3").args(["-c", "import sys; print(sys.executable)"])),
    );
}

pub fn javascript(bench: &Bench) {
    one_line(
        bench,
        "one.js",
        "console.log(1)",
        &output(Command::new("node").args(["-p", "process.execPath"])),
    );
}

fn one_line(bench: &Bench, name: &str, source: &str, peer: &str) {
    let script = bench.path(name);
    std::fs::write(&script, source).unwrap();
    let mut ours = Command::new(env!("CARGO_BIN_EXE_wasmhost"));
    ours.arg("exec").arg(&script).env("WASMHOST_HOME", bench.home());
    let mut theirs = Command::new(peer);
    // Variables such as NODE_EXTRA_CA_CERTS would slow the peer, and so would the `.pth` files that -S skips.
    theirs.env_clear().args(name.ends_with(".py").then_some("-S")).arg(&script);
    compare(
        15,
        ("wasmhost exec, caches warm", &mut || time(20, || assert_eq!(output(&mut ours), "1"))),
        (peer.rsplit('/').next().unwrap_or(peer), &mut || time(20, || assert_eq!(output(&mut theirs), "1"))),
    );
}

fn output(command: &mut Command) -> String {
    String::from_utf8(command.output().unwrap().stdout).unwrap().trim().to_owned()
}
