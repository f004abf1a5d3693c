//! What it costs to start a script, against the real interpreters.

use crate::{
    bench::{Bench, output},
    measure::race,
};
use std::process::Command;

pub fn python(bench: &Bench) {
    bench.install("python");
    // Asked for its own path, because a version manager's shim would be timed too.
    one_line(
        bench,
        "one.py",
        "print(1)",
        &output(Command::new("python3").args(["-c", "import sys; print(sys.executable)"])),
    );
}

pub fn javascript(bench: &Bench) {
    bench.install("javascript");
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
    // Variables such as NODE_EXTRA_CA_CERTS would slow the peer, and so would the `.pth` files that
    // -S skips.
    let theirs = || {
        assert_eq!(
            output(
                bench
                    .command(peer)
                    .args(name.ends_with(".py").then_some("-S"))
                    .arg(&script)
            ),
            "1"
        )
    };
    for (name, isolation) in [
        ("wasmhost exec", "required"),
        ("wasmhost exec --isolation off", "off"),
    ] {
        let ours = || assert_eq!(output(&mut bench.exec_with(isolation, &script)), "1");
        race(
            20,
            &[
                (name, &ours),
                (peer.rsplit('/').next().unwrap_or(peer), &theirs),
            ],
        );
    }
}
