//! What runs, what does not, and the cache of compiled code.

use crate::support::{
    Run, Sandbox, WRITABLE,
    guests::{guest, probe_module},
    steps,
};
use std::{fs, os::unix::fs::PermissionsExt};

/// A command for WASI `version`, which succeeds.
fn command_for(version: &str, more: &str) -> Vec<u8> {
    wat::parse_str(format!(
        r#"(component {more}
             (import "wasi:random/random@{version}" (instance $random (export "get-random-u64" (func (result u64)))))
             (core func $draw (canon lower (func $random "get-random-u64")))
             (core module $main
               (import "host" "draw" (func $draw (result i64)))
               (func (export "run") (result i32) (drop (call $draw)) (i32.const 0)))
             (core instance $main (instantiate $main (with "host" (instance (export "draw" (func $draw))))))
             (func $run (result (result)) (canon lift (core func $main "run")))
             (instance $exports (export "run" (func $run)))
             (export "wasi:cli/run@{version}" (instance $exports)))"#
    ))
    .unwrap()
}

fn exec(sandbox: &Sandbox, bytes: impl AsRef<[u8]>) -> Run {
    sandbox.write("program.wasm", bytes);
    sandbox
        .start(&sandbox.path("program.wasm"), "", &[])
        .finish()
}

#[test]
fn a_good_run_is_silent_and_keeps_its_exit_code() {
    let sandbox = Sandbox::new();
    assert_eq!(
        sandbox
            .start(&guest("hello"), "", &[])
            .finish()
            .exits(0)
            .prints("hello\n")
            .stderr,
        ""
    );
    let run = sandbox.probe("", "exit 124").exits(124);
    assert_eq!(
        (&run.report["outcome"], &run.report["exit_code"]),
        (&"exited".into(), &124.into())
    );
}

#[test]
fn the_oldest_and_the_newest_wasi_0_2_run() {
    for version in ["0.2.0", "0.2.12"] {
        assert_eq!(
            exec(&Sandbox::new(), command_for(version, ""))
                .exits(0)
                .report["usage"]["host_calls"],
            1
        );
    }
}

#[test]
fn a_wasi_0_1_module_runs_under_the_policy_with_its_exit_code_intact() {
    let sandbox = Sandbox::new();
    let run = |script: &str| {
        sandbox
            .start(&probe_module(), WRITABLE, &steps(script))
            .finish()
    };
    run("write /work/a hi; read a; write .git x")
        .exits(0)
        .prints("hi\nerror: PermissionDenied\n");
    assert_eq!(
        run("write a changed; exit 33").exits(33).report["exit_code"],
        33
    );
    assert_eq!(
        run("write a changed; exit 256").exits(1).report["exit_code"],
        256
    );
    assert_eq!(sandbox.read("work/a"), "hi");
}

#[test]
fn what_cannot_run_is_told_what_it_is_and_how_to_rebuild() {
    let sandbox = Sandbox::new();
    for (bytes, found) in [
        (command_for("0.3.0", ""), "is built for WASI 0.3"),
        (b"print('hello')\n".to_vec(), "is a text file"),
        (b"(module)".to_vec(), "is WebAssembly text"),
        (fs::read("/bin/sh").unwrap(), "is a native binary"),
        (Vec::new(), "is an empty file"),
        (wat::parse_str("(module)").unwrap(), "no `_start`"),
        (
            wat::parse_str(
                r#"(module (memory 1 1 shared) (export "memory" (memory 0)) (func (export "_start")))"#,
            )
            .unwrap(),
            "cannot be compiled",
        ),
    ] {
        exec(&sandbox, bytes)
            .exits(125)
            .says(found)
            .says("WASI 0.2 components and WASI 0.1 modules")
            .says("--target wasm32-wasip2");
    }
    exec(&sandbox, wat::parse_str("(component)").unwrap())
        .exits(125)
        .says("is not a command");
    assert!(sandbox.state("sessions").is_empty());
}

#[test]
fn a_truncated_component_is_named_as_one() {
    let (sandbox, whole) = (Sandbox::new(), fs::read(guest("hello")).unwrap());
    for length in [3, 9, 1000, whole.len() / 2, whole.len() - 1] {
        exec(&sandbox, &whole[..length])
            .exits(125)
            .says("is truncated or damaged");
    }
}

#[test]
fn an_oversized_program_is_refused_unread() {
    let sandbox = Sandbox::new();
    fs::File::create(sandbox.path("huge.wasm"))
        .unwrap()
        .set_len(1 << 40)
        .unwrap();
    sandbox
        .wasmhost(&["exec", "huge.wasm"])
        .exits(125)
        .says("larger than a program may be (256MiB)");
}

#[test]
fn an_import_that_does_not_exist_is_refused_by_name() {
    let sandbox = Sandbox::new();
    let component = command_for(
        "0.2.0",
        r#"(import "acme:shell/exec" (instance (export "run" (func))))"#,
    );
    assert_eq!(
        exec(&sandbox, component)
            .exits(126)
            .says("import acme:shell/exec")
            .report["outcome"],
        "refused"
    );
    let module =
        wat::parse_str(r#"(module (import "env" "system" (func)) (func (export "_start")))"#)
            .unwrap();
    exec(&sandbox, module).exits(126).says("import env::system");
}

#[test]
fn only_a_pinned_program_runs_or_is_even_compiled() {
    let sandbox = Sandbox::with_cold_cache();
    let pinning = |digest: &str| {
        sandbox
            .start(
                &guest("hello"),
                &format!("[program]\nsha256 = ['{digest}']"),
                &[],
            )
            .finish()
    };
    let refused = pinning(&"0".repeat(64))
        .exits(126)
        .prints("")
        .says("not pinned");
    assert!(sandbox.state("cache/code").is_empty());
    pinning(
        refused.records("start")[0]["program"]["sha256"]
            .as_str()
            .unwrap(),
    )
    .exits(0)
    .prints("hello\n");
}

#[test]
fn a_trap_is_reported_and_never_takes_the_host_down() {
    let sandbox = Sandbox::new();
    assert_eq!(
        sandbox
            .probe("", "trap")
            .exits(134)
            .says("the guest aborted")
            .report["outcome"],
        "trapped"
    );
    assert_eq!(
        sandbox.probe("", "recurse").exits(134).report["outcome"],
        "trapped"
    );
    exec(
        &sandbox,
        wat::parse_str(
            r#"(module (memory (export "memory") 1) (func $f (export "_start") (call $f)))"#,
        )
        .unwrap(),
    )
    .exits(134)
    .says("overflowed its stack");
    sandbox
        .probe("", "random 99999999999 1")
        .exits(134)
        .says("at most 16 MiB");
}

#[test]
fn a_damaged_cache_entry_is_a_miss_and_is_replaced() {
    let sandbox = Sandbox::with_cold_cache();
    let run = || exec(&sandbox, command_for("0.2.0", "")).exits(0);
    run();
    let file = |extension: &str| {
        sandbox.home.join("cache/code").join(
            sandbox
                .state("cache/code")
                .into_iter()
                .find(|name| name.ends_with(extension))
                .unwrap(),
        )
    };
    let good = fs::read(file(".cwasm")).unwrap();
    let mut flipped = good.clone();
    flipped[good.len() / 2] ^= 1;
    for (extension, damaged) in [
        (".cwasm", &flipped[..]),
        (".cwasm", &good[..100]),
        (".cwasm", b""),
        (".json", b"{"),
    ] {
        fs::write(file(extension), damaged).unwrap();
        run();
        assert!(fs::read(file(".cwasm")).unwrap() == good);
    }
}

#[test]
fn a_cached_program_is_not_compiled_again() {
    let sandbox = Sandbox::with_cold_cache();
    let written = || {
        exec(&sandbox, command_for("0.2.0", "")).exits(0);
        let times = sandbox.state("cache/code").into_iter().map(|name| {
            sandbox
                .home
                .join("cache/code")
                .join(name)
                .metadata()
                .unwrap()
                .modified()
                .unwrap()
        });
        times.max().unwrap()
    };
    assert_eq!(written(), written());
}

#[test]
fn processes_that_start_together_on_a_new_machine_share_one_cache_and_one_key() {
    let sandbox = Sandbox::with_cold_cache();
    let started: Vec<_> = (0..6)
        .map(|_| sandbox.start(&guest("hello"), "", &[]))
        .collect();
    for run in started
        .into_iter()
        .map(|started| started.finish().exits(0).prints("hello\n"))
    {
        sandbox
            .wasmhost(&["audit", "verify", run.session()])
            .exits(0);
    }
    assert_eq!(sandbox.state("cache/code").len(), 2);
}

#[test]
fn a_cache_that_others_can_write_is_never_loaded() {
    let sandbox = Sandbox::with_cold_cache();
    exec(&sandbox, command_for("0.2.0", "")).exits(0);
    fs::set_permissions(
        sandbox.home.join("cache/code"),
        fs::Permissions::from_mode(0o777),
    )
    .unwrap();
    exec(&sandbox, command_for("0.2.0", ""))
        .exits(125)
        .says("other users can write");
}

#[test]
fn an_unusable_state_directory_runs_nothing() {
    let sandbox = Sandbox::with_cold_cache();
    sandbox.write("state", "a file");
    sandbox
        .probe(WRITABLE, "write a hi")
        .exits(125)
        .says("cannot use the state directory")
        .says("WASMHOST_HOME");
    assert!(!sandbox.has("work/a"));
}

#[test]
fn an_unwritable_report_runs_nothing() {
    let (sandbox, hello) = (Sandbox::new(), guest("hello"));
    sandbox
        .wasmhost(&[
            "exec",
            hello.to_str().unwrap(),
            "--report",
            "absent/report.json",
        ])
        .exits(125)
        .prints("")
        .says("cannot write the report");
}
