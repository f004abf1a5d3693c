//! Choosing the second wall, and what is said of it. The tests of the wall itself are in
//! `host/src/worker/tests.rs`.

use crate::support::{
    Sandbox, WRITABLE, assert_has, guests::guest, interpreters::sandbox_for, workers_of,
};
use serde_json::json;
use std::{fs, time::Duration};
use wasmhost::{ErrorKind, Host, Isolation, Language, Outcome, Policy, Protection, Task};

const REQUIRED: [&str; 2] = ["--isolation", "required"];

/// Runs a command on a kernel that seems to lack the system call `$1`.
const WITHOUT_A_CALL: &str = "
import ctypes, os, struct, sys
steps = [(0x20, 0, 0, 0), (0x15, 0, 1, int(sys.argv[1])), (6, 0, 0, 0x50000 | 38), (6, 0, 0, \
                              0x7FFF0000)]
code = ctypes.create_string_buffer(b''.join(struct.pack('HBBI', *step) for step in steps))
prctl = ctypes.CDLL(None).prctl
assert prctl(38, 1, 0, 0, 0) == prctl(22, 2, struct.pack('HP', len(steps), \
                              ctypes.addressof(code))) == 0
os.execv(sys.argv[2], sys.argv[2:])
";
const LANDLOCK_CREATE_RULESET: &str = "444";

#[test]
fn the_command_confines_by_default_and_the_report_and_the_log_say_so() {
    let sandbox = Sandbox::new().with_env("WASMHOST_ISOLATION", "");
    let run = sandbox.probe("", "print hi").exits(0).prints("hi");
    let in_force = &run.report["isolation"]["in_force"];
    assert_eq!(
        in_force.as_array().unwrap()[..5],
        ["process", "landlock", "seccomp", "no_new_privs", "rlimits"]
    );
    assert_eq!(
        (&run.records("isolation")[0]["in_force"], &*run.stderr),
        (in_force, "")
    );

    let off = sandbox
        .probe_with(&["--isolation", "off"], "", "print hi")
        .exits(0);
    assert_eq!(
        off.report["isolation"],
        json!({ "in_force": [], "missing": {} })
    );
    sandbox
        .probe_with(
            &["--isolation", "off", "--require", "seccomp"],
            "",
            "print hi",
        )
        .exits(126)
        .prints("")
        .says("seccomp (isolation is off)");
    sandbox
        .probe_with(&["--require", "moat"], "", "")
        .exits(125)
        .says("give one of process, landlock");
    sandbox
        .with_env("WASMHOST_ISOLATION", "on")
        .probe("", "")
        .exits(125)
        .says("give off, auto, required, gvisor or microvm");
}

#[test]
fn a_missing_protection_is_a_warning_and_a_required_one_refuses_the_run() {
    for sandbox in [Sandbox::new(), Sandbox::with_cold_cache()] {
        let without_landlock = |mode: &str| {
            let mut python = sandbox.tool("python3");
            python.args([
                "-c",
                WITHOUT_A_CALL,
                LANDLOCK_CREATE_RULESET,
                env!("CARGO_BIN_EXE_wasmhost"),
                "exec",
            ]);
            sandbox
                .spawn(
                    python
                        .arg(guest("hello"))
                        .args(["--report", "r.json", "--isolation", mode]),
                )
                .finish()
        };
        without_landlock("required")
            .exits(126)
            .prints("")
            .says("it lacks a protection that is required: landlock");
        without_landlock("auto")
            .exits(0)
            .prints("hello\n")
            .says("the guest ran without landlock");
        let report: serde_json::Value = serde_json::from_str(&sandbox.read("r.json")).unwrap();
        assert!(
            report["isolation"]["missing"]["landlock"].is_string()
                && report["isolation"]["in_force"][1] == "seccomp"
        );
    }
}

#[test]
fn a_worker_has_no_variable_and_no_descriptor_but_its_own() {
    let sandbox = Sandbox::new()
        .with_env("SECRET", "t0ken-0123456789")
        .with_files(&["a"]);
    sandbox.write("task.toml", format!("token.t.env = 'SECRET'\n{WRITABLE}"));
    let mut shell = sandbox.tool("sh");
    shell
        .args([
            "-c",
            "exec \"$@\" 7<task.toml",
            "-",
            env!("CARGO_BIN_EXE_wasmhost"),
            "exec",
        ])
        .arg(guest("probe"));
    let started = sandbox
        .spawn(
            shell
                .args(REQUIRED)
                .args(["-p", "task.toml", "--", "print", "up", ";", "wait"]),
        )
        .expect("up");
    let worker = format!("/proc/{}", workers_of(started.child.id())[0].as_raw_pid());

    assert!(
        !fs::read_to_string(format!("{worker}/environ"))
            .unwrap()
            .contains("t0ken")
    );
    let status = fs::read_to_string(format!("{worker}/status")).unwrap();
    ["NoNewPrivs:\t1", "Seccomp:\t2", "Threads:\t1"]
        .iter()
        .for_each(|line| assert_has(&status, line));
    for entry in fs::read_dir(format!("{worker}/fd")).unwrap() {
        let target = fs::read_link(entry.unwrap().path())
            .unwrap()
            .display()
            .to_string();
        let own = [
            "socket:",
            "anon_inode:",
            "/dev/null",
            "/work",
            "/staging/",
            ".cwasm",
        ];
        assert!(own.iter().any(|part| target.contains(part)), "{target}");
    }
    started.finish().exits(0);
}

#[tokio::test]
async fn the_compiler_is_capped_in_time_and_memory_and_a_failure_caches_nothing() {
    let sandbox = Sandbox::with_cold_cache();
    let host = |time, memory| {
        Host::builder()
            .home(&sandbox.home)
            .isolation(Isolation::Required)
            .compile_limits(time, memory)
            .build()
            .unwrap()
    };
    for (time, memory, help) in [
        (Duration::from_millis(1), 4 << 30, "WASMHOST_COMPILE_TIME"),
        (Duration::MAX, 4 << 20, "WASMHOST_COMPILE_MEMORY"),
    ] {
        let error = host(time, memory).load(guest("probe")).await.unwrap_err();
        assert_eq!(
            (error.kind(), sandbox.state("cache/code").len()),
            (ErrorKind::Program, 0)
        );
        assert_has(error.to_string(), help);
    }
    host(Duration::MAX, 4 << 30)
        .load(guest("probe"))
        .await
        .unwrap();
    assert_eq!(sandbox.state("cache/code").len(), 2);
}

#[tokio::test]
async fn it_is_one_option_in_the_library_and_each_session_has_a_worker_of_its_own() {
    let sandbox = Sandbox::new();
    let host = |isolation| {
        Host::builder()
            .home(&sandbox.home)
            .isolation(isolation)
            .build()
            .unwrap()
    };
    let (confined, plain) = (host(Isolation::Required), host(Isolation::Off));
    let program = confined.load(guest("probe")).await.unwrap();
    for _ in 0..2 {
        let report = confined
            .run(Task::new(&program, &Policy::default()).args(["count"]))
            .await
            .unwrap();
        assert_eq!(
            (report.outcome, &report.stdout[..]),
            (Outcome::Exited, &b"1\n"[..])
        );
        assert!(report.isolation.in_force.contains(&Protection::Seccomp));
    }
    assert_has(
        plain
            .run(Task::new(&program, &Policy::default()))
            .await
            .unwrap_err()
            .to_string(),
        "load it with the host that runs it",
    );
}

#[test]
fn logs_are_kept_unless_a_retention_is_set_and_held_ones_even_then() {
    let sandbox = Sandbox::new();
    let held = sandbox
        .probe(
            &format!("changes.commit = 'review'\n{WRITABLE}"),
            "write a x",
        )
        .exits(0);
    let [old, _] = [(); 2].map(|()| sandbox.probe("", "").exits(0));
    let sandbox = sandbox.with_env("WASMHOST_RETAIN", "30d");
    sandbox.probe("", "").exits(0);
    assert!(sandbox.has(&format!("state/sessions/{}.jsonl", old.session())));

    std::thread::sleep(Duration::from_millis(1100));
    let sandbox = sandbox.with_env("WASMHOST_RETAIN", "1s");
    let last = sandbox.probe("", "").exits(0);
    let mut left = sandbox.state("sessions");
    left.sort();
    assert_eq!(
        left,
        [
            ".pruned",
            held.session(),
            &format!("{}.jsonl", last.session())
        ]
    );
}

#[test]
fn what_a_confined_compiler_put_out_is_only_for_workers_and_they_run_without_a_cache() {
    let sandbox = Sandbox::with_cold_cache();
    let hello = |mode| {
        sandbox
            .exec(&guest("hello"), "", &["--isolation", mode])
            .finish()
            .exits(0)
            .prints("hello\n")
    };
    hello("required");
    for name in sandbox.state("cache/code") {
        let entry = sandbox.home.join("cache/code").join(name);
        fs::remove_file(&entry)
            .and_then(|()| fs::create_dir(&entry))
            .unwrap();
    }
    hello("required");
    hello("off");
    assert_eq!(sandbox.state("cache/code").len(), 4);
}

#[tokio::test]
async fn a_worker_that_was_made_ready_for_one_interpreter_runs_whatever_comes() {
    let (_, sandbox) = (sandbox_for("js"), sandbox_for("py"));
    let host = Host::builder()
        .home(&sandbox.home)
        .isolation(Isolation::Required)
        .build()
        .unwrap();
    let python = (
        host.load_source(Language::Python, "print('py')")
            .await
            .unwrap(),
        "py\n",
    );
    let script = (
        host.load_source(Language::JavaScript, "console.log('js')")
            .await
            .unwrap(),
        "js\n",
    );
    let component = (host.load(guest("hello")).await.unwrap(), "hello\n");
    for (program, printed) in [&python, &python, &script, &component, &python] {
        let report = host
            .run(Task::new(program, &Policy::default()))
            .await
            .unwrap();
        assert_eq!(report.stdout, printed.as_bytes());
        assert!(report.isolation.in_force.contains(&Protection::Seccomp));
    }
}
