//! A wasmhost that comes with its interpreters, and what it says while someone waits.

use crate::support::{Run, Sandbox, interpreters::sandbox_for};
use std::{fs, os::unix::fs::PermissionsExt};

/// A machine with no tool and no cache, on which the tarball is unpacked into `bin`.
fn unpacked() -> Sandbox {
    let sandbox = (Sandbox::with_cold_cache().with_env("PATH", "/absent")).behind_no_wall();
    let bundle = sandbox.path("bin/wasmhost-runtimes");
    let [builder, ..] = ["py", "js", "sh"].map(sandbox_for);
    (builder.wasmhost(&["runtime", "bundle", bundle.to_str().unwrap()])).exits(0);
    // Another process writes it. If this one had it open while another test forked, it could not be run.
    let mut copy = builder.tool("cp");
    copy.arg(env!("CARGO_BIN_EXE_wasmhost"))
        .arg(sandbox.path("bin"));
    builder.spawn(&mut copy).finish().exits(0);
    sandbox
}

fn exec(sandbox: &Sandbox, args: &[&str]) -> Run {
    let mut command = sandbox.tool(sandbox.path("bin/wasmhost").to_str().unwrap());
    // So a confined compiler can compile nothing.
    command.env("WASMHOST_COMPILE_TIME", "1ms");
    sandbox.spawn(command.arg("exec").args(args)).finish()
}

#[test]
#[cfg(target_os = "linux")]
fn bundled_interpreters_run_with_no_compiling_and_no_guest_changes_them() {
    let sandbox = unpacked();
    sandbox.write("all.sh", "python -c 'print(1)'; node -p 2");
    for isolation in ["required", "off"] {
        exec(&sandbox, &["all.sh", "--isolation", isolation])
            .exits(0)
            .prints("1\n2\n");
    }
    let cached = sandbox.state("cache/runtimes/code");
    assert_eq!(cached.iter().filter(|it| it.ends_with(".cwasm")).count(), 3);

    sandbox.write("task.toml", "[[dir]]\npath = 'bin'\naccess = 'write'");
    sandbox.write(
        "plant.sh",
        "echo x > wasmhost-runtimes/a.cwasm; echo x > beside",
    );
    exec(&sandbox, &["plant.sh", "--policy", "task.toml"]).says("denied");
    assert!(sandbox.has("bin/beside") && !sandbox.has("bin/wasmhost-runtimes/a.cwasm"));

    // Nor what one of them is a link to.
    let shell = sandbox.path("bin/wasmhost-runtimes/bash.wasm");
    fs::rename(&shell, sandbox.path("bin/real.wasm")).unwrap();
    std::os::unix::fs::symlink("../real.wasm", shell).unwrap();
    sandbox.write("plant.sh", "echo x > real.wasm");
    (exec(&sandbox, &["plant.sh", "--policy", "task.toml"]).exits(1)).says("denied");

    // A directory that others can write to is passed over, so the shell would have to be built.
    let set_mode = |mode| {
        fs::set_permissions(
            sandbox.path("bin/wasmhost-runtimes"),
            PermissionsExt::from_mode(mode),
        )
    };
    set_mode(0o757).unwrap();
    exec(&sandbox, &["all.sh"])
        .exits(125)
        .says("chmod go-w")
        .says("cannot build");
    set_mode(0o755).unwrap();

    // Code that this engine cannot load is passed over.
    fs::remove_dir_all(sandbox.home.join("cache/runtimes/code")).unwrap();
    for entry in fs::read_dir(sandbox.path("bin/wasmhost-runtimes")).unwrap() {
        let path = entry.unwrap().path();
        if path.extension() == Some("cwasm".as_ref()) {
            fs::write(path, "other").unwrap();
        }
    }
    exec(&sandbox, &["all.sh", "--isolation", "required"])
        .exits(125)
        .says("takes more than 1ms to compile");
}

#[test]
fn a_wait_of_over_a_second_says_what_it_is_for_unless_asked_not_to() {
    for (quiet, is_told) in [("", true), ("1", false)] {
        let sandbox = Sandbox::new().with_env("WASMHOST_QUIET", quiet);
        sandbox.write_program("issue", "sleep 3; echo t0ken-0123456789");
        let run = sandbox
            .probe("token.slow.command = ['./issue']", "print ran")
            .exits(0);
        assert_eq!(
            run.stderr.contains("wasmhost: getting the token `slow`\n"),
            is_told,
            "{run:#?}"
        );
    }
}

#[test]
fn a_session_that_can_have_only_a_log_has_no_directory_and_is_found_and_pruned_like_any() {
    let sandbox = Sandbox::new();
    let plain = sandbox.probe("", "print a").exits(0);
    let writing = sandbox
        .probe(crate::support::WRITABLE, "write a x")
        .exits(0);
    let (plain, writing) = (plain.session(), writing.session());
    let has = |name: String| sandbox.home.join("sessions").join(name).exists();
    assert!(has(format!("{plain}.jsonl")) && !has(plain.to_owned()));
    assert!(has(format!("{writing}/audit.jsonl")));
    // As when its figures are saved.
    fs::create_dir(sandbox.home.join("sessions").join(plain)).unwrap();
    sandbox.wasmhost(&["audit", "verify", plain]).exits(0);
    assert_eq!(sandbox.host().sessions(10).unwrap().len(), 2);
    (sandbox.wasmhost(&["audit", "prune", "--all"])).prints("removed the logs of 2 sessions\n");
    assert!(sandbox.state("sessions").is_empty());
}
