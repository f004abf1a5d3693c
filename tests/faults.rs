//! Things that break. Each gives the right report or an unsealed log, and never a mixed tree.

use crate::git;
use crate::support::{
    Run, Sandbox, Server, WRITABLE, assert_has, guests::guest, steps, tree::snapshot, workers_of,
};
use rustix::process::{Pid, Signal, kill_process, test_kill_process};
use std::{
    fs,
    time::{Duration, Instant},
};

const FILES: usize = 40;
pub const REWRITE: &str = "many . 40 new";
const ROUNDS: u32 = 24;

fn with_old_files() -> Sandbox {
    let sandbox = Sandbox::new();
    reset(&sandbox);
    // So that no fault lands on the first compiling.
    sandbox.probe("", "").exits(0);
    sandbox
}

pub fn reset(sandbox: &Sandbox) {
    (0..FILES).for_each(|index| sandbox.write(&format!("work/{index}"), "old"));
}

/// What all files hold, which is the same.
#[track_caller]
pub fn tree(sandbox: &Sandbox) -> String {
    let first = sandbox.read("work/0");
    assert!((0..FILES).all(|index| sandbox.read(&format!("work/{index}")) == first));
    assert_eq!(snapshot(&sandbox.path("work")).len(), FILES);
    first
}

/// Seeded, and spread over the time that `run` takes undisturbed.
fn moments(run: impl FnOnce()) -> impl Iterator<Item = Duration> {
    let started = Instant::now();
    run();
    let whole = started.elapsed();
    (1..=ROUNDS).map(move |round| whole.mul_f64((f64::from(round) * 0.618).fract()))
}

/// `setting` is shell, which ends by running `"$@"`: wasmhost with the probe.
fn under(sandbox: &Sandbox, wrapper: &[&str], setting: &str, policy: &str, script: &str) -> Run {
    sandbox.write("task.toml", policy);
    _ = fs::remove_file(sandbox.path("r.json"));
    let mut command = sandbox.tool("env");
    command
        .args(wrapper)
        .args([
            "bash",
            "-ec",
            setting,
            "-",
            env!("CARGO_BIN_EXE_wasmhost"),
            "exec",
        ])
        .arg(guest("probe"));
    let mut run = sandbox
        .spawn(
            command
                .args(["-p", "task.toml", "--report", "r.json", "--"])
                .args(steps(script)),
        )
        .finish();
    run.report = fs::read(sandbox.path("r.json"))
        .ok()
        .and_then(|json| serde_json::from_slice(&json).ok())
        .unwrap_or_default();
    assert!(!run.stderr.contains("panicked at host"), "{run:#?}");
    run
}

/// With a filesystem of `size` at `part` of the state directory, whose contents are then kept.
fn on_a_small_disk(sandbox: &Sandbox, part: &str, size: &str, script: &str) -> Run {
    let setting = format!(
        "mount -t tmpfs -o size={size},mode=700 none state/{part}; \"$@\" || status=$?
         cp -a state/{part} kept; umount state/{part}; cp -a kept/. state/{part}; rm -r kept; exit \
         ${{status-0}}"
    );
    under(
        sandbox,
        &["unshare", "--map-root-user", "--mount"],
        &setting,
        WRITABLE,
        script,
    )
}

#[test]
fn a_worker_that_dies_fails_its_session_and_its_token_is_revoked() {
    let (sandbox, server) = (with_old_files(), Server::ok());
    sandbox.write_program("issue", "echo t0ken-0123456789");
    sandbox.write_program("revoke", "cat > revoked");
    let policy = format!(
        "token.t = {{ command = ['./issue'], revoke = ['./revoke'] }}\n{}token = 't'\n{WRITABLE}",
        server.rule()
    );
    let sandbox = sandbox.with_env("WASMHOST_ISOLATION", "required");
    let started = sandbox
        .start_probe(&policy, &format!("{REWRITE}; print up; wait"))
        .expect("up");
    kill_process(workers_of(started.child.id())[0], Signal::KILL).unwrap();
    let run = started
        .wait_untended()
        .exits(125)
        .says("the guest's worker died");
    assert_eq!(
        (
            run.report["outcome"].as_str(),
            &*tree(&sandbox),
            sandbox.read("revoked").trim()
        ),
        (Some("failed"), "old", "t0ken-0123456789")
    );
    sandbox.wasmhost(&["audit", "verify", "last"]).exits(0);
    assert!(sandbox.state("staging").is_empty() && sandbox.state("held").is_empty());
}

#[test]
fn a_worker_dies_with_its_host() {
    let sandbox = Sandbox::new().with_env("WASMHOST_ISOLATION", "required");
    let started = sandbox
        .start_probe(
            "limits = { timeout = 'unlimited', fuel = 'unlimited' }",
            "print up; spin",
        )
        .expect("up");
    let worker = workers_of(started.child.id())[0];
    started.signal(Signal::KILL).finish();
    let is_running = |pid: Pid| {
        fs::read(format!("/proc/{}/cmdline", pid.as_raw_pid())).is_ok_and(|line| !line.is_empty())
    };
    let gone = (0..3000).any(|_| {
        !is_running(worker) || {
            std::thread::sleep(Duration::from_millis(10));
            false
        }
    });
    assert!(gone, "{:?}", test_kill_process(worker));
}

#[test]
fn the_worker_is_killed_at_any_moment() {
    let sandbox = with_old_files().with_env("WASMHOST_ISOLATION", "required");
    let script = format!("{REWRITE}; sleep 20; {REWRITE}");
    for moment in moments(|| _ = sandbox.probe(WRITABLE, &script).exits(0)) {
        reset(&sandbox);
        let started = sandbox.start_probe(WRITABLE, &script);
        std::thread::sleep(moment);
        workers_of(started.child.id())
            .into_iter()
            .for_each(|worker| _ = kill_process(worker, Signal::KILL));
        let run = started.finish();
        let seen = (run.status, run.report["outcome"].as_str(), &*tree(&sandbox));
        assert!(
            matches!(
                seen,
                (Some(0), Some("exited"), "new") | (Some(125), Some("failed"), "old")
            ),
            "{run:#?}"
        );
        sandbox
            .wasmhost(&["audit", "verify", run.session()])
            .exits(0);
    }
}

#[test]
fn the_host_is_killed_at_any_moment() {
    let sandbox = with_old_files();
    for moment in moments(|| _ = sandbox.probe(WRITABLE, REWRITE).exits(0)) {
        reset(&sandbox);
        let (before, started) = (
            sandbox.state("sessions"),
            sandbox.start_probe(WRITABLE, REWRITE),
        );
        std::thread::sleep(moment);
        started.signal(Signal::KILL).finish();
        let session = sandbox
            .state("sessions")
            .into_iter()
            .find(|session| !before.contains(session));
        sandbox.wasmhost(&["changes", "recover"]).exits(0);
        let files = tree(&sandbox);
        match session
            .filter(|id| sandbox.has(&format!("state/sessions/{id}/audit.jsonl")))
            .map(|id| sandbox.wasmhost(&["audit", "verify", &id]))
        {
            None => assert_eq!(files, "old"),
            Some(verified) if verified.status == Some(0) => assert_eq!(files, "new"),
            Some(verified) => _ = verified.exits(1).says("is unsealed"),
        }
        assert_eq!(sandbox.state("staging"), [""; 0]);
        // A journal that was still being written has a temporary name, and counts for nothing.
        assert!(
            sandbox
                .state("journal")
                .iter()
                .all(|name| name.starts_with(".tmp"))
        );
    }
}

#[test]
fn held_history_is_applied_whole_however_early_the_command_is_killed() {
    let sandbox = git::with_repository();
    let policy = format!("changes.commit = 'review'\n{}", git::committing());
    let count = || {
        git::on_host(
            &sandbox,
            "git fsck --strict; git status -s; git log --oneline | wc -l",
        )
    };
    let start_applying = || {
        let line = "echo more >> b.txt; git commit -qam More";
        let run = sandbox.bash(&policy, line).exits(0);
        let apply = ["changes", "apply", run.session()];
        sandbox.spawn(sandbox.command().args(apply))
    };
    let applying = start_applying();
    for (round, moment) in (3..).zip(moments(|| _ = applying.finish().exits(0)).take(8)) {
        let applying = start_applying();
        std::thread::sleep(moment);
        applying.signal(Signal::KILL).finish();
        sandbox.wasmhost(&["changes", "recover"]).exits(0);
        for session in sandbox.state("held") {
            assert_eq!(count(), format!("{round}\n"));
            sandbox.wasmhost(&["changes", "apply", &session]).exits(0);
        }
        assert_eq!(count(), format!("{}\n", round + 1));
    }
}

#[test]
fn a_full_disk_under_the_log_stops_the_guest_and_applies_nothing() {
    let (sandbox, script) = (with_old_files(), format!("{REWRITE}; clock 5000"));
    for size in ["4k", "64k", "256k"] {
        let run = on_a_small_disk(&sandbox, "sessions", size, &script)
            .exits(125)
            .says("cannot write the audit log");
        assert_eq!(
            (run.report["outcome"].as_str(), &*tree(&sandbox)),
            (Some("failed"), "old")
        );
        sandbox
            .wasmhost(&["audit", "verify", run.session()])
            .exits(1)
            .says("is unsealed");
    }
    on_a_small_disk(&sandbox, "sessions", "16m", &script).exits(0);
    assert_eq!(tree(&sandbox), "new");
}

#[test]
fn a_full_disk_under_staging_fails_the_session_and_applies_nothing() {
    let sandbox = with_old_files();
    for size in ["4k", "64k"] {
        let run = on_a_small_disk(&sandbox, "staging", size, REWRITE).exits(125);
        assert_has(run.stderr.to_lowercase(), "no space left");
        assert_eq!(
            (run.report["outcome"].as_str(), &*tree(&sandbox)),
            (Some("failed"), "old")
        );
        sandbox
            .wasmhost(&["audit", "verify", run.session()])
            .exits(0);
    }
}

#[test]
fn however_few_descriptors_there_are_all_is_applied_or_nothing() {
    let (sandbox, mut statuses) = (with_old_files().behind_no_wall(), Vec::new());
    for descriptors in (6..40).chain([256]) {
        reset(&sandbox);
        let run = under(
            &sandbox,
            &[],
            &format!("ulimit -n {descriptors}; exec \"$@\""),
            WRITABLE,
            REWRITE,
        );
        sandbox.wasmhost(&["changes", "recover"]).exits(0);
        match (run.status, &*tree(&sandbox)) {
            (Some(0), "new") => {}
            (Some(125 | 126), "old") => {
                assert_has(run.stderr.to_lowercase(), "too many open files")
            }
            _ => panic!("{descriptors}: {run:#?}"),
        }
        run.report["session"]
            .as_str()
            .into_iter()
            .for_each(|id| _ = sandbox.wasmhost(&["audit", "verify", id]).exits(0));
        statuses.push(run.status);
    }
    assert_eq!((statuses[0], statuses.pop()), (Some(125), Some(Some(0))));
}

#[test]
fn a_server_that_resets_is_the_guests_error_and_one_that_stalls_meets_the_timeout() {
    const PARTIAL: &[u8] = b"HTTP/1.1 200 OK\r\ncontent-length: 100\r\n\r\npart";
    let sandbox = with_old_files();
    for answer in [b"", PARTIAL] {
        let fetch = |server: &Server, limits: &str| {
            reset(&sandbox);
            let run = sandbox.probe(
                &format!("{limits}\n{}{WRITABLE}", server.rule()),
                &format!("{REWRITE}; http GET {}", server.origin),
            );
            sandbox
                .wasmhost(&["audit", "verify", run.session()])
                .exits(0);
            assert!(run.records("response")[0]["complete"] == false);
            run
        };
        assert_has(
            fetch(&Server::resetting(answer), "").exits(0).stdout,
            "error: ",
        );
        assert_eq!(tree(&sandbox), "new");
        assert_eq!(
            fetch(&Server::answering_once(answer), "limits.timeout = '1s'")
                .exits(124)
                .report["limit"],
            "timeout"
        );
        assert_eq!(tree(&sandbox), "old");
    }
}

#[test]
fn output_that_cannot_be_written_applies_nothing() {
    let (sandbox, script) = (with_old_files(), format!("{REWRITE}; flood 3000000"));
    for (setting, outcome) in [
        ("\"$@\" > /dev/full", "failed"),
        ("set -o pipefail; \"$@\" | true", "trapped"),
    ] {
        let run = under(&sandbox, &[], setting, WRITABLE, &script);
        assert_eq!(
            (run.report["outcome"].as_str(), &*tree(&sandbox)),
            (Some(outcome), "old"),
            "{run:#?}"
        );
        sandbox
            .wasmhost(&["audit", "verify", run.session()])
            .exits(0);
    }
    // With no descriptor 1 at all, nothing of the guest's may land in a file that takes its number.
    let run = under(&sandbox, &[], "\"$@\" >&-", WRITABLE, &script).exits(0);
    sandbox
        .wasmhost(&["audit", "verify", run.session()])
        .exits(0);
}
