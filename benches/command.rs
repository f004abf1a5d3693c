//! `wasmhost exec`, confined and with its caches warm, against `wasmtime run` with its own.

use crate::{
    bench::{Bench, PEERS, output},
    guests::guest,
    measure::{Side, race},
    server::Server,
};
use std::{fs, process::Command};

const FUEL: [&str; 2] = ["-W", "fuel=1000000000000"];

pub fn hello(bench: &Bench) {
    let (hello, says_hello) = (guest("hello"), |command: &mut Command| {
        assert_eq!(output(command), "hello")
    });
    let ours: Side = ("wasmhost exec", &|| says_hello(&mut bench.exec(&hello)));
    race(
        40,
        &[
            ours,
            ("wasmtime run", &|| says_hello(wasmtime(bench).arg(&hello))),
            ("bubblewrap, on a native hello", &|| {
                says_hello(bench.command("bwrap").args([
                    "--ro-bind",
                    "/",
                    "/",
                    "--unshare-all",
                    "/bin/echo",
                    "hello",
                ]))
            }),
        ],
    );
    let flags = [
        "--rootless",
        "--network=none",
        "--ignore-cgroups",
        "do",
        "/bin/echo",
        "hello",
    ];
    race(
        3,
        &[
            ours,
            ("gVisor, on a native hello", &|| {
                says_hello(bench.command("runsc").args(flags))
            }),
        ],
    );
}

pub fn compute(bench: &Bench) {
    versus_wasmtime(bench, "", &[], &["sort", "1500000"]);
}

pub fn small_files(bench: &Bench) {
    fs::create_dir(bench.path("work")).unwrap();
    (0..2000).for_each(|index| {
        fs::write(bench.path(&format!("work/{index}")), "x".repeat(500)).unwrap()
    });
    versus_wasmtime(
        bench,
        "[[dir]]\npath = 'work'",
        &["-W", "timeout=60s", "--dir", "work::/work"],
        &["gather", "/work", "2000"],
    );
}

pub fn clock(bench: &Bench) {
    versus_wasmtime(bench, "", &[], &["clock", "500000"]);
}

pub fn requests(bench: &Bench) {
    let server = Server::ok();
    let origin = format!("http://127.0.0.1:{}", server.port);
    versus_wasmtime(
        bench,
        &format!("[[http]]\nhost = '{origin}'"),
        &[],
        &["times", "1000", "http", "GET", &format!("{origin}/")],
    );
}

/// Both have to print the same.
fn versus_wasmtime(bench: &Bench, policy: &str, flags: &[&str], steps: &[&str]) {
    fs::write(bench.path("task.toml"), policy).unwrap();
    let probe = guest("probe");
    let theirs = || {
        output(
            wasmtime(bench)
                .args(FUEL)
                .args(["-S", "http"])
                .args(flags)
                .arg(&probe)
                .args(steps),
        )
    };
    let expected = theirs();
    assert!(!expected.contains("error"), "{expected}");
    let ours = || {
        assert_eq!(
            output(
                bench
                    .exec(&probe)
                    .args(["-p", "task.toml", "--"])
                    .args(steps)
            ),
            expected
        )
    };
    race(
        1,
        &[
            ("wasmhost exec", &ours),
            ("wasmtime run, with fuel", &|| drop(theirs())),
        ],
    );
}

fn wasmtime(bench: &Bench) -> Command {
    let mut command = bench.command(PEERS.join("bin/wasmtime"));
    command.arg("run");
    command
}
