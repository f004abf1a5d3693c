//! How long each wall takes to start and what it then holds, against `runsc` and QEMU alone. Both have
//! to be on PATH. Where KVM does not work, set `WASMHOST_MICROVM_EMULATE=1`.

use crate::{
    bench::{Bench, output},
    guests::guest,
    measure::compare,
    memory::kib_of_family,
};
use std::{
    io::{BufRead, BufReader},
    process::{Command, Stdio},
    time::{Duration, Instant},
};

const EMULATE: &str = "WASMHOST_MICROVM_EMULATE";

pub fn gvisor(bench: &Bench) {
    let mut alone = bench.command("runsc");
    alone.args(["--rootless", "--network=none", "--ignore-cgroups", "do"]);
    alone.args(["/bin/sh", "-c", "echo up; read line"]);
    against(
        bench,
        "gvisor",
        15,
        ("runsc, on a native shell", alone, "up"),
    );
}

pub fn microvm(bench: &Bench) {
    let is_emulated = std::env::var_os(EMULATE).is_some();
    let mut prepare = Command::new(env!("CARGO_BIN_EXE_wasmhost"));
    output(
        prepare
            .args(["isolation", "prepare", "microvm"])
            .env("WASMHOST_HOME", bench.path("home")),
    );
    let mut alone = bench.command("qemu-system-x86_64");
    alone.args([
        "-machine",
        "microvm",
        "-m",
        "2G",
        "-nodefaults",
        "-display",
        "none",
        "-serial",
        "stdio",
    ]);
    alone.args(if is_emulated {
        ["-accel", "tcg", "-cpu", "max"]
    } else {
        ["-accel", "kvm", "-cpu", "host"]
    });
    // With no filesystem, the kernel stops where it would start the first process.
    alone.args([
        "-append",
        "console=ttyS0 quiet edd=off tsc_early_khz=2500000 no_timer_check",
        "-kernel",
    ]);
    alone.arg(bench.path("home/cache/runtimes/walls/kernel/vmlinuz"));
    against(
        bench,
        "microvm",
        5,
        ("QEMU, on the kernel alone", alone, "Kernel panic"),
    );
}

/// The peer is up once it has printed the last of its three parts.
fn against(
    bench: &Bench,
    wall: &str,
    rounds: usize,
    (peer, mut alone, sign): (&str, Command, &str),
) {
    let mut ours = bench.exec_with(wall, &guest("probe"));
    ours.args(["--", "print", "up\n", ";", "wait"])
        .envs(std::env::var_os(EMULATE).map(|it| (EMULATE, it)));
    let (mut our_kib, mut their_kib) = (0, 0);
    compare(
        rounds,
        ("wasmhost exec", &mut || {
            until_up(&mut ours, "up", &mut our_kib)
        }),
        (peer, &mut || until_up(&mut alone, sign, &mut their_kib)),
    );
    println!(
        "  {} MiB against {} MiB: {:.2}×",
        our_kib >> 10,
        their_kib >> 10,
        our_kib as f64 / their_kib as f64
    );
}

fn until_up(command: &mut Command, sign: &str, kib: &mut u64) -> Duration {
    let started = Instant::now();
    let mut child = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
    assert!(lines.any(|line| line.unwrap().contains(sign)));
    let took = started.elapsed();
    *kib = kib_of_family(child.id());
    child.kill().unwrap();
    child.wait().unwrap();
    // Its children die after it, and must not slow the next round.
    std::thread::sleep(Duration::from_millis(200));
    took
}
