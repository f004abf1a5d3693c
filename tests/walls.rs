//! gVisor and the virtual machine, which is emulated here. `scripts/test-walls` runs the slow tests.

use crate::{
    faults::{REWRITE, reset, tree},
    support::{Run, Sandbox, Server, Started, WRITABLE, assert_has, guests::guest, steps},
};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;
use std::{
    fs::{self, File},
    path::Path,
    process::Command,
    time::{Duration, Instant},
};

const WALLS: [&str; 2] = ["gvisor", "microvm"];

/// The wall is prepared on first use, in the cache that all tests share.
fn behind(wall: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    let done = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("compiled/{wall}.prepared"));
    let lock = File::create(done.with_extension("lock")).unwrap();
    lock.lock().unwrap();
    let settings = [
        ("WASMHOST_ISOLATION", wall),
        ("WASMHOST_MICROVM_EMULATE", "1"),
        ("WASMHOST_COMPILE_TIME", "20m"),
    ];
    if !done.exists() {
        let mut prepare = Command::new(env!("CARGO_BIN_EXE_wasmhost"));
        prepare
            .args(["isolation", "prepare", wall])
            .envs(settings)
            .env("WASMHOST_HOME", &sandbox.home);
        sandbox
            .spawn(&mut prepare)
            .finish()
            .exits(0)
            .says("is ready");
        fs::write(done, "").unwrap();
    }
    (settings.into_iter()).fold(sandbox, |sandbox, (name, value)| {
        sandbox.with_env(name, value)
    })
}

/// Each names the sandbox's state directory in its arguments.
fn processes_of_the_wall(sandbox: &Sandbox) -> Vec<Pid> {
    let of_the_wall = |entry: fs::DirEntry| {
        let line = fs::read_to_string(entry.path().join("cmdline")).ok()?;
        let pid = Pid::from_raw(entry.file_name().to_str()?.parse().ok()?);
        pid.filter(|_| line.contains(sandbox.home.to_str().unwrap()))
    };
    fs::read_dir("/proc")
        .unwrap()
        .flatten()
        .filter_map(of_the_wall)
        .collect()
}

#[track_caller]
fn assert_no_process_is_left(sandbox: &Sandbox) {
    for _ in (0..1000).take_while(|_| !processes_of_the_wall(sandbox).is_empty()) {
        std::thread::sleep(Duration::from_millis(10));
    }
    assert_eq!(processes_of_the_wall(sandbox), []);
}

fn one_session(wall: &str) -> Run {
    let sandbox = behind(wall)
        .with_env("TOKEN", "a-secret-token")
        .with_files(&["a", ".env"]);
    let server = Server::ok();
    let policy = format!(
        "token.t.env = 'TOKEN'\n{}token = 't'\n{WRITABLE}hide = ['.env']",
        server.rule()
    );
    let script = format!(
        "read a; read .env; write b new; http GET {}",
        server.url("/")
    );
    let run = sandbox.probe(&policy, &script).exits(0);
    assert!(
        run.stdout.starts_with('a') && run.stdout.ends_with("200 ok\n") && run.denials().len() == 1,
        "{run:#?}"
    );
    assert_eq!(
        (&*sandbox.read("work/b"), server.headers("authorization")),
        ("new", vec!["Bearer a-secret-token".to_owned()])
    );
    assert!(
        run.report["isolation"]["in_force"]
            .as_array()
            .unwrap()
            .contains(&json!(wall))
    );
    assert_no_process_is_left(&sandbox);
    run
}

#[test]
fn a_session_runs_under_gvisor() {
    assert_eq!(one_session("gvisor").report["warnings"], json!([]));
}

#[test]
fn a_session_runs_in_a_microvm_and_says_that_it_was_emulated() {
    let run = one_session("microvm").says("emulated in software");
    assert_has(
        run.report["isolation"]["missing"]["kvm"].as_str().unwrap(),
        "emulated",
    );
}

#[test]
fn code_that_was_compiled_with_no_wall_runs_under_gvisor_which_hides_some_instructions() {
    let sandbox = behind("gvisor");
    sandbox.write("one.py", "print(1)");
    for isolation in ["off", "gvisor"] {
        let run = sandbox.wasmhost(&["exec", "one.py", "--isolation", isolation]);
        run.exits(0).prints("1\n");
    }
}

#[test]
fn a_wall_that_cannot_be_had_is_a_refusal_that_says_what_to_install() {
    for (wall, package) in WALLS.into_iter().zip(["runsc", "qemu-system-x86"]) {
        let sandbox = Sandbox::with_cold_cache().with_env("PATH", "/nowhere");
        let run = sandbox
            .probe_with(&["--isolation", wall], "", "print ran")
            .exits(126)
            .prints("");
        run.says(&format!("apt-get install {package}"))
            .says(&format!("isolation prepare {wall}"));
    }
    let flags = ["--isolation", "auto", "--require", "gvisor"];
    Sandbox::new()
        .probe_with(&flags, "", "print ran")
        .exits(126)
        .prints("");

    // The first is the compiler's, and the second a session's.
    for sandbox in [Sandbox::with_cold_cache(), Sandbox::new()] {
        fs::create_dir(sandbox.path("bin")).unwrap();
        sandbox.write_program("bin/runsc", "echo 'no user namespaces' >&2; exit 1");
        Sandbox::new()
            .probe_with(&["--isolation", "off"], "", "")
            .exits(0);
        let (flags, path) = (["--isolation", "gvisor"], sandbox.path("bin"));
        let run = sandbox
            .with_env("PATH", path)
            .probe_with(&flags, "", "print ran");
        run.exits(126).prints("").says("no user namespaces");
    }
}

#[test]
fn a_walls_program_is_the_first_on_the_path() {
    let sandbox = Sandbox::with_cold_cache();
    for dir in ["z", "a"] {
        fs::create_dir(sandbox.path(dir)).unwrap();
        sandbox.write_program(
            &format!("{dir}/runsc"),
            &format!("echo 'the one in {dir}' >&2; exit 1"),
        );
    }
    let path = std::env::join_paths(["z", "a"].map(|dir| sandbox.path(dir))).unwrap();
    (sandbox.with_env("PATH", path))
        .probe_with(&["--isolation", "gvisor"], "", "print ran")
        .exits(126)
        .says("the one in z");
}

#[test]
fn no_guest_plants_a_walls_program_and_a_wall_inherits_no_descriptor() {
    let on_path = |sandbox: Sandbox| {
        let path = format!(
            "{}:{}",
            sandbox.path("work").display(),
            std::env::var("PATH").unwrap()
        );
        sandbox
            .with_env("PATH", path)
            .with_env("WASMHOST_ISOLATION", "auto")
    };
    let script = "write runsc x; write qemu-system-x86_64 x";
    assert_eq!(
        on_path(behind("gvisor"))
            .probe(WRITABLE, script)
            .denials()
            .len(),
        2
    );
    assert_eq!(
        on_path(Sandbox::with_cold_cache())
            .probe(WRITABLE, script)
            .denials()
            .len(),
        0
    );

    let sandbox = behind("gvisor");
    let mut command = sandbox.tool("bash");
    command.args([
        "-c",
        "exec \"$@\" 37>canary",
        "-",
        env!("CARGO_BIN_EXE_wasmhost"),
        "exec",
    ]);
    let started = sandbox
        .spawn(command.arg(guest("probe")).args(steps("print up; wait")))
        .expect("up");
    let has_it = |pid: Pid| {
        fs::read_link(format!("/proc/{}/fd/37", pid.as_raw_pid()))
            .is_ok_and(|it| it.ends_with("canary"))
    };
    let walls = processes_of_the_wall(&sandbox);
    assert!(
        has_it(Pid::from_child(&started.child))
            && !walls.is_empty()
            && !walls.into_iter().any(has_it)
    );
    started.finish().exits(0);
}

#[test]
#[ignore = "slow: scripts/test-walls runs it"]
fn killing_a_wall_at_any_moment_applies_nothing_revokes_the_tokens_and_leaves_no_process() {
    for (wall, rounds) in WALLS.into_iter().zip([48, 10]) {
        let sandbox = behind(wall);
        sandbox.write_program("issue", "touch live; echo t0ken-0123456789");
        sandbox.write_program("revoke", "rm live");
        let policy =
            format!("token.t = {{ command = ['./issue'], revoke = ['./revoke'] }}\n{WRITABLE}");
        let script = format!("print up; {REWRITE}; sleep 20; {REWRITE}");
        let start = || (reset(&sandbox), sandbox.start_probe(&policy, &script)).1;
        // The first run compiles.
        start().finish().exits(0);
        let began = Instant::now();
        let (started, until_up) = (start().expect("up"), began.elapsed());
        let spans = [
            until_up,
            (started.finish().exits(0), began.elapsed() - until_up).1,
        ];

        let mut killed = 0;
        for round in 0..rounds {
            // By turns, while it starts and while its guest runs.
            let started = [|it| it, |it: Started| it.expect("up")][round % 2](start());
            std::thread::sleep(spans[round % 2].mul_f64((round as f64 * 0.618).fract()));
            let processes = processes_of_the_wall(&sandbox);
            (processes.iter().cycle().nth(round / 2))
                .inspect(|pid| _ = kill_process(**pid, Signal::KILL));
            let run = started.finish();
            let seen = (run.status, &*tree(&sandbox));
            assert!(
                matches!(seen, (Some(0), "new") | (Some(125 | 126), "old")),
                "{run:#?}"
            );
            killed += usize::from(run.status == Some(125));
            assert!(!sandbox.has("live") && sandbox.state("staging").is_empty());
            sandbox
                .wasmhost(&["audit", "verify", run.session()])
                .exits(0);
            assert_no_process_is_left(&sandbox);
        }
        assert!(killed > 0, "no round killed {wall} while its guest ran");
    }
}

#[test]
#[ignore = "slow: scripts/test-walls runs it"]
fn a_wall_dies_with_its_host_and_an_emulator_is_refused_where_kvm_is_required() {
    for sandbox in WALLS.map(behind) {
        let started = sandbox
            .start_probe("limits.fuel = 'unlimited'", "print up; spin")
            .expect("up");
        assert!(!processes_of_the_wall(&sandbox).is_empty());
        started.signal(Signal::KILL).finish();
        assert_no_process_is_left(&sandbox);
    }
    behind("microvm")
        .probe_with(&["--require", "kvm"], "", "print ran")
        .exits(126)
        .prints("")
        .says("emulated");
}
