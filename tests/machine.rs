//! Machines that are set up tightly. wasmhost runs there, or it and `check` name the cause.

use crate::support::{
    Run, Sandbox, WRITABLE, assert_has, guests::guest, interpreters::sandbox_for,
};

/// `shell` ends by running `"$@"`, which is wasmhost with `args`. It may mount what it likes.
fn under(sandbox: &Sandbox, shell: &str, args: &str) -> Run {
    let mut command = sandbox.tool("unshare");
    command.args([
        "--map-root-user",
        "--mount",
        "bash",
        "-ec",
        shell,
        "-",
        env!("CARGO_BIN_EXE_wasmhost"),
    ]);
    let run = sandbox.spawn(command.args(args.split(' '))).finish();
    assert!(
        !run.stderr.contains("panicked at") && !run.stderr.contains("trapped"),
        "{run:#?}"
    );
    run
}

fn with_probe(sandbox: Sandbox) -> Sandbox {
    sandbox.write("probe.wasm", std::fs::read(guest("probe")).unwrap());
    sandbox.write("task.toml", WRITABLE);
    sandbox
}

fn mounted(dir: &str, option: &str) -> String {
    format!("mount --bind {dir} {dir}; mount -o remount,bind,{option} {dir}; exec \"$@\"")
}

#[track_caller]
fn assert_check_says(sandbox: &Sandbox, shell: &str, program: &str, parts: [&str; 2]) {
    let said = under(
        sandbox,
        shell,
        &format!("check {program} -p task.toml --strict"),
    )
    .exits(1)
    .stdout;
    assert_has(&said, &format!("warning[{}]", parts[0]));
    assert_has(&said, parts[1]);
}

#[test]
fn a_noexec_cache_runs_programs_and_spares_compiling_them_again() {
    let (sandbox, shell) = (
        with_probe(Sandbox::with_cold_cache()),
        mounted("state", "noexec"),
    );
    sandbox.wasmhost(&["audit", "list"]).exits(0);
    let written = || {
        under(&sandbox, &shell, "exec probe.wasm -- print hi")
            .exits(0)
            .prints("hi");
        let entries = std::fs::read_dir(sandbox.home.join("cache/code")).unwrap();
        entries
            .map(|entry| entry.unwrap().metadata().unwrap().modified().unwrap())
            .max()
            .unwrap()
    };
    assert_eq!(written(), written());
    under(&sandbox, &shell, "check probe.wasm --strict").exits(0);

    sandbox.write("a.py", "print(6 * 7)");
    under(&sandbox, &shell, "exec a.py")
        .exits(125)
        .says("mounted noexec")
        .says("--from FILE");
    assert_check_says(&sandbox, &shell, "a.py", ["unusable", "mounted noexec"]);
    sandbox.wasmhost(&["check", "a.py", "--strict"]).exits(0);
}

#[test]
fn an_interpreter_that_is_installed_runs_from_a_noexec_cache() {
    let (sandbox, shell) = (sandbox_for("py"), mounted("state/cache/", "noexec"));
    sandbox.write("a.py", "print(6 * 7)");
    under(&sandbox, &shell, "exec a.py").exits(0).prints("42\n");
    under(&sandbox, &shell, "check a.py --strict").exits(0);
}

#[test]
fn a_ulimit_that_no_guest_fits_under_is_named_before_anything_runs() {
    let sandbox = with_probe(Sandbox::new());
    sandbox.write("a.py", "");
    for (flag, low, enough) in [("-v", 2_000_000, 5_300_000), ("-d", 20_000, 700_000)] {
        let [low, enough] =
            [low, enough].map(|amount| format!("ulimit {flag} {amount}; exec \"$@\""));
        let named = format!("`ulimit {flag}` allows");
        for program in ["probe.wasm", "a.py"] {
            under(&sandbox, &low, &format!("exec {program}"))
                .exits(125)
                .says(&named);
            assert_check_says(&sandbox, &low, program, ["unusable", &named]);
        }
        under(
            &sandbox,
            &enough,
            "exec probe.wasm -p task.toml -- alloc 100 ; write a hi",
        )
        .exits(0);
        under(&sandbox, &enough, "check probe.wasm -p task.toml --strict").exits(0);
    }
}

#[test]
fn a_small_stack_is_named_and_the_smallest_that_passes_holds_deep_data() {
    let sandbox = with_probe(Sandbox::new());
    for args in ["exec probe.wasm", "check probe.wasm", "changes recover"] {
        under(&sandbox, "ulimit -s 64; exec \"$@\"", args)
            .exits(125)
            .says("`ulimit -s` allows");
    }
    let sandbox = sandbox_for("py");
    sandbox.write("task.toml", format!("subtasks.max = 1\n{WRITABLE}"));
    let smallest = "ulimit -s 1024; exec \"$@\"";
    sandbox.write("a.py", "open('a', 'w').write('hi')");
    under(&sandbox, smallest, "exec a.py -p task.toml").exits(0);
    let policy = format!(
        "a={}1{}",
        format!("{{{}a=", "a.".repeat(70)).repeat(70),
        "}".repeat(70)
    );
    let nested = (0..120).fold(serde_json::json!(0), |inner, _| serde_json::json!([inner]));
    let input =
        serde_json::json!({ "steps": [{ "run": { "policy": policy, "steps": [] } }, nested] });
    sandbox.write("sdk.wasm", std::fs::read(guest("sdk_probe")).unwrap());
    let run = under(
        &sandbox,
        smallest,
        &format!("exec sdk.wasm -p task.toml --call steps --input {input}"),
    );
    sandbox.wasmhost(&["audit", "verify", "last"]).exits(0);
    assert!(!run.stderr.contains("died"), "{run:#?}");
}

#[test]
fn a_ulimit_that_a_guest_runs_into_fails_its_session_by_name() {
    let sandbox = with_probe(Sandbox::new()).behind_no_wall();
    sandbox.probe(WRITABLE, "").exits(0);
    for (flag, amount, greedy) in [("-d", 200_000, "alloc 300"), ("-f", 2048, "fill big 3")] {
        let (shell, named) = (
            format!("ulimit {flag} {amount}; exec \"$@\""),
            format!("`ulimit {flag}` allows"),
        );
        under(&sandbox, &shell, "exec probe.wasm -p task.toml -- alloc 10").exits(0);
        under(
            &sandbox,
            &shell,
            &format!("exec probe.wasm -p task.toml -- write a hi ; {greedy}"),
        )
        .exits(125)
        .says(&named);
        assert!(!sandbox.has("work/a"));
        sandbox.wasmhost(&["audit", "verify", "last"]).exits(0);
        assert_check_says(&sandbox, &shell, "probe.wasm", ["low-ulimit", &named]);
    }
    for (flag, amount) in [("-n", 64), ("-t", 30)] {
        let shell = format!("ulimit {flag} {amount}; exec \"$@\"");
        assert_check_says(
            &sandbox,
            &shell,
            "probe.wasm",
            ["low-ulimit", &format!("`ulimit {flag}` allows")],
        );
    }
}

#[test]
fn address_space_for_one_memory_is_not_enough_for_two() {
    let sandbox = Sandbox::new().behind_no_wall();
    let module = r#"(module (memory (export "memory") 1) (memory 1) (func (export "_start")))"#;
    sandbox.write("two.wasm", wat::parse_str(module).unwrap());
    under(&sandbox, "ulimit -v 6000000; exec \"$@\"", "exec two.wasm")
        .exits(125)
        .says("`ulimit -v`");
    under(&sandbox, "ulimit -v 10000000; exec \"$@\"", "exec two.wasm").exits(0);
}

#[test]
fn code_that_is_larger_than_a_file_may_be_kills_nothing() {
    let sandbox = with_probe(Sandbox::with_cold_cache()).behind_no_wall();
    let run = under(
        &sandbox,
        "ulimit -f 64; exec \"$@\"",
        "exec probe.wasm -- print hi",
    );
    _ = if run.status == Some(0) {
        run.prints("hi")
    } else {
        run.exits(125).says("`ulimit -f` allows")
    };
}

#[test]
fn however_few_threads_there_are_it_runs_or_says_so() {
    let sandbox = with_probe(Sandbox::with_cold_cache()).behind_no_wall();
    // The limit does not bind root. In a user namespace it counts only the processes in that.
    let mut wrapper = vec!["unshare", "--map-root-user", "bash", "-ec"];
    if rustix::process::geteuid().is_root() {
        wrapper.splice(
            ..0,
            [
                "setpriv",
                "--reuid=65534",
                "--regid=65534",
                "--clear-groups",
            ],
        );
        std::os::unix::fs::chown(sandbox.path(""), Some(65534), None).unwrap();
        std::os::unix::fs::chown(sandbox.path("work"), Some(65534), None).unwrap();
    }
    assert!(
        sandbox
            .tool("cp")
            .args([env!("CARGO_BIN_EXE_wasmhost"), "."])
            .status()
            .unwrap()
            .success()
    );
    let run = |threads: usize, args: &str| {
        let shell = format!("ulimit -u {threads}; exec ./wasmhost {args}");
        let run = sandbox
            .spawn(sandbox.tool("env").args(&wrapper).arg(shell))
            .finish();
        assert!(!run.stderr.contains("panicked at"), "{run:#?}");
        run
    };
    let plenty = 16 + std::thread::available_parallelism().unwrap().get();
    for threads in (1..=16).chain([plenty]) {
        let ran = run(
            threads,
            "exec probe.wasm -p task.toml -- write a hi ';' wait",
        );
        _ = if ran.status == Some(0) || threads == plenty {
            ran.exits(0)
        } else {
            ran.exits(125).says("`ulimit -u`")
        };
    }
    for threads in [1, 6] {
        let checked = run(threads, "check probe.wasm --strict");
        assert_ne!(checked.status, Some(0));
        assert_has(checked.stdout + &checked.stderr, "`ulimit -u`");
    }
    run(plenty, "check probe.wasm --strict").exits(0);
}

#[test]
fn a_home_that_cannot_be_written_is_named_with_the_way_out() {
    let sandbox = with_probe(Sandbox::with_cold_cache());
    sandbox.write("home/.keep", "");
    let at_home = |shell: &str| format!("unset WASMHOST_HOME; export HOME=$PWD/home; {shell}");
    let read_only = at_home(&mounted("home", "ro"));
    for shell in [
        read_only.clone(),
        read_only.replace("$PWD/home", "$PWD/home/absent"),
    ] {
        for args in ["exec probe.wasm", "check probe.wasm"] {
            under(&sandbox, &shell, args)
                .exits(125)
                .says("Read-only file system")
                .says("WASMHOST_HOME");
        }
    }
    under(&sandbox, &at_home("exec \"$@\""), "exec probe.wasm").exits(0);
    under(&sandbox, &read_only, "exec probe.wasm")
        .exits(125)
        .says("Read-only file system")
        .says("WASMHOST_HOME");
    assert_check_says(
        &sandbox,
        &read_only,
        "probe.wasm",
        ["unusable", "Read-only file system"],
    );
    under(
        &sandbox,
        &at_home(&mounted("home/.cache", "ro")),
        "exec probe.wasm",
    )
    .exits(0);
}

#[test]
fn a_worker_that_cannot_start_without_proc_says_so() {
    let sandbox = with_probe(Sandbox::new());
    sandbox.probe("", "").exits(0);
    let shell = "mount -t tmpfs none /proc; exec \"$@\"";
    under(&sandbox, shell, "exec probe.wasm --isolation auto")
        .exits(125)
        .says("/proc");
    under(&sandbox, shell, "exec probe.wasm --isolation off").exits(0);
}
