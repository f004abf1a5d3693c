//! Processes: their streams, statuses, directories and files, how they are found, and their log.

use crate::support::{
    Sandbox, WRITABLE, assert_has,
    family::with_commands,
    guests::{guest, probe_module},
};
use serde_json::json;
use std::os::unix::fs::PermissionsExt;

fn write_script(sandbox: &Sandbox, name: &str, text: impl AsRef<[u8]>) {
    sandbox.write(name, text);
    std::fs::set_permissions(sandbox.path(name), PermissionsExt::from_mode(0o755)).unwrap();
}

#[test]
fn a_process_gets_its_arguments_and_variables_and_gives_its_status() {
    let run = Sandbox::new().family(
        "[env]\nA = 'a'",
        "run B=b probe env; exit 3, run probe trap, run absent",
    );
    run.exits(0)
        .prints("A=a\nB=b\n[3]\n[134]\n[absent: command not found]\n")
        .says("wasmhost: probe crashed: the guest aborted");
}

#[test]
fn pipes_stream_and_carry_more_than_they_hold() {
    let sandbox = Sandbox::new();
    sandbox
        .family("", "converse probe cat, wait")
        .exits(0)
        .prints("one\ntwo\n[0]\n");
    sandbox
        .family("", "output probe flood 3000000; eprint oh")
        .exits(0)
        .prints("0 3000000 2\n");
    sandbox
        .family(
            WRITABLE,
            "run probe flood 3000000 | probe cat | probe save out",
        )
        .exits(0)
        .prints("[0, 0, 0]\n");
    assert_eq!(sandbox.read("work/out").len(), 3_000_000);
}

#[test]
fn a_writer_whose_reader_has_gone_is_killed() {
    Sandbox::new()
        .family("", "run probe flood 100000000000 | probe wait")
        .exits(0)
        .prints("[141, 0]\n");
}

#[test]
fn many_processes_share_the_sessions_streams() {
    let sandbox = Sandbox::new();
    let run = sandbox
        .family("", "start 4 probe flood 1000000, wait")
        .exits(0);
    assert_eq!(run.stdout.len(), 4_000_000 + "[0, 0, 0, 0]\n".len());
    let run = sandbox
        .start_family(&[], "", "start 3 probe cat, wait")
        .feed(vec![b'x'; 1_000_000])
        .finish()
        .exits(0);
    assert_eq!(run.stdout.matches('x').count(), 1_000_000);
}

#[test]
fn processes_see_each_others_files_as_they_change_and_commit_once() {
    let sandbox = Sandbox::new();
    let run = sandbox.family(WRITABLE, "start 1 probe await /tmp/go; show /tmp/go; write done yes, write /tmp/go now, await done, show done, wait");
    let run = run.exits(0).prints("nowyes\n[0]\n");
    assert_eq!(
        run.report["changes"],
        json!([{ "path": "/work/done", "kind": "added" }])
    );
}

#[test]
fn a_process_starts_in_its_directory() {
    let sandbox = Sandbox::new().with_files(&["a", "sub/b"]);
    sandbox.family(WRITABLE, "run @sub probe show b; show ../a; show /work/a; write c x, run @/ probe show work/a, run @absent probe env, run @a probe env")
        .exits(0).prints("sub/baa[0]\na[0]\n[/work/absent: No such directory]\n[/work/a: No such directory]\n");
    assert!(sandbox.has("work/sub/c"));
}

#[test]
fn killing_a_process_ends_what_it_has_started_even_through_one_that_has_gone() {
    let script = "start 1 family nested run family start 1 probe spin then write /tmp/up x then await /tmp/never, await /tmp/up, kill, wait";
    let run = Sandbox::new()
        .family("", script)
        .exits(0)
        .prints("[0]\n[137]\n");
    let ends = Vec::from_iter(
        run.records("process_end")
            .iter()
            .map(|end| json!([end["process"], end["signal"]])),
    );
    assert!(ends.contains(&json!([4, 9])) && ends.len() == 3, "{ends:?}");
    assert_eq!(
        run.report["warnings"]
            .to_string()
            .matches("still running")
            .count(),
        0
    );
}

#[test]
fn a_process_that_is_left_running_ends_with_the_session_and_is_reported() {
    let run = Sandbox::new()
        .family(
            "",
            "start 1 probe write /tmp/up x; sleep 100000, await /tmp/up",
        )
        .exits(0)
        .says("still running");
    assert_eq!(run.records("process_end")[0]["signal"], 9);
}

#[test]
fn changes_are_held_if_a_killed_process_leaves_a_file_half_written() {
    for (work, then, commit) in [
        ("keep a; put half", "", "held"),
        ("keep a; put half", ", kill, wait", "held"),
        ("keep a; put half; write /tmp/up x; trap", ", wait", "held"),
        ("keep a; put half", ", kill, wait, write a whole", "applied"),
        (
            "keep b; put half",
            ", kill, wait, run probe rm b; write a whole",
            "applied",
        ),
        ("write a whole; keep /tmp/log", "", "applied"),
        (
            "keep /tmp/b; put half",
            ", kill, wait, run probe mv /tmp/b a",
            "held",
        ),
        (
            "keep b; put half",
            ", kill, wait, run probe mv b /tmp/b; write a whole",
            "applied",
        ),
    ] {
        let sandbox = Sandbox::new().with_files(&["a"]);
        let script =
            format!("start 1 probe {work}; write /tmp/up x; sleep 100000, await /tmp/up{then}");
        let run = sandbox.family(WRITABLE, &script).exits(0);
        assert_eq!(run.report["commit"], commit, "{script}");
        if commit == "held" {
            run.says("while it was writing \"a\"");
        }
        assert_eq!(
            sandbox.read("work/a"),
            if commit == "held" { "a" } else { "whole" }
        );
    }
}

#[test]
fn a_script_runs_by_its_first_line_however_that_was_saved() {
    let sandbox = Sandbox::new();
    for line in [
        "#!/usr/bin/probe show\n",
        "#! /bin/probe  show \r\n",
        "\u{feff}#!/usr/local/bin/probe\tshow\n",
    ] {
        write_script(&sandbox, "work/bin/self", line);
        sandbox
            .family(WRITABLE, "run ./bin/self, run PATH=/nowhere:bin self")
            .exits(0)
            .prints(&format!("{line}[0]\n{line}[0]\n"));
    }
}

#[test]
fn what_cannot_run_says_why() {
    let sandbox = Sandbox::new().with_files(&["plain"]);
    write_script(&sandbox, "work/native", b"\x7fELF\x02\x01\x01\0");
    write_script(&sandbox, "work/module", b"\0asm\x01\0\0\0");
    write_script(&sandbox, "work/perl", "#!/usr/bin/env perl6\n");
    write_script(&sandbox, "work/loop", "#!./loop\n");
    for (name, why) in [
        ("./plain", "Permission denied"),
        ("/work", "Is a directory"),
        ("./absent", "No such file"),
        ("/etc/passwd", "No such file"),
        ("./native", "native program"),
        ("./module", "[[command]]"),
        ("./perl", "bad interpreter: perl6"),
        ("./loop", "too many scripts"),
    ] {
        let run = sandbox.family(WRITABLE, &format!("run {name}")).exits(0);
        assert_has(&run.stdout, why);
        assert!(run.records("process").is_empty() && run.denials().is_empty());
    }
}

#[test]
fn an_interpreter_that_is_not_installed_is_never_built_for_a_guest() {
    let sandbox = Sandbox::with_cold_cache();
    let run = sandbox
        .exec(&guest("process-probe"), "", &["--", "run", "python"])
        .finish()
        .exits(0);
    assert_has(&run.stdout, "wasmhost runtime install python");
    assert!(!run.stdout.contains(sandbox.home.to_str().unwrap()));
    assert!(
        sandbox
            .state("cache/runtimes")
            .iter()
            .all(|name| !name.starts_with("python"))
    );
}

#[test]
fn a_command_can_be_a_module_and_a_wrong_one_is_the_policys_mistake() {
    let (sandbox, entry) = (Sandbox::new(), |path: &str| {
        format!("[[command]]\nname = 'old'\npath = '{path}'")
    });
    sandbox
        .family(
            &entry(probe_module().to_str().unwrap()),
            "run old print a; exit 7",
        )
        .exits(0)
        .prints("a[7]\n");
    sandbox.write("notes.txt", "hello");
    for path in [
        "absent.wasm",
        "notes.txt",
        guest("sdk_probe").to_str().unwrap(),
    ] {
        sandbox
            .family(&entry(path), "wait")
            .exits(125)
            .says("the [[command]] `old` cannot be used");
    }
}

#[test]
fn a_commands_file_is_protected_and_pins_cover_it() {
    let sandbox = Sandbox::new();
    sandbox.write("work/tool.wasm", std::fs::read(guest("probe")).unwrap());
    let policy = format!("{WRITABLE}[[command]]\nname = 'tool'\npath = 'work/tool.wasm'\n");
    let run = sandbox
        .family(&policy, "run tool write other x; write tool.wasm x")
        .exits(0)
        .says("wasmhost relies on it");
    assert!(sandbox.has("work/other"));

    let [own, tool] = [
        &run.records("start")[0]["program"],
        &run.records("process")[0],
    ]
    .map(|program| program["sha256"].clone());
    let pinned = |pins: String| {
        sandbox
            .family(
                &format!("{policy}[program]\nsha256 = [{pins}]"),
                "run tool print a",
            )
            .exits(0)
    };
    let refused = pinned(own.to_string());
    assert!(
        refused.records("process").is_empty() && refused.denials().len() == 1,
        "{refused:#?}"
    );
    pinned(format!("{own}, {tool}")).prints("a[0]\n");
}

#[test]
fn a_subtask_has_its_parents_commands_under_its_own_policy() {
    let sandbox = Sandbox::new().with_files(&["a", "in/b"]);
    sandbox.write(
        "work/family.wasm",
        std::fs::read(guest("process-probe")).unwrap(),
    );
    let policy = with_commands(&format!("{WRITABLE}[subtasks]\nmax = 1"));
    let subtask = json!({ "policy": "dir = [{ path = '/work/in' }]", "file": "family.wasm", "args": ["run", "probe", "show", "b", ";", "show", "/work/a"] });
    let seen = sandbox
        .sdk(&policy, json!([{ "run": subtask }]))
        .exits(0)
        .result();
    assert_eq!(seen[0]["stdout"], "in/berror: NotFound\n[0]\n");
}

#[test]
fn the_log_says_which_process_did_what() {
    let sandbox = Sandbox::new().with_files(&["a"]);
    let run = sandbox
        .family(
            WRITABLE,
            "run probe show a | probe save b; write /etc/x it's",
        )
        .exits(0);
    let started = run.records("process");
    assert_eq!(
        json!([
            started[0]["process"],
            started[0]["parent"],
            started[0]["args"],
            started[0]["directory"]
        ]),
        json!([2, 1, ["probe", "show", "a"], "/work"])
    );
    let authors = |target: &str| {
        let mut authors = Vec::from_iter(
            run.records("")
                .into_iter()
                .filter(|record| record["target"] == target)
                .map(|record| record["process"].clone()),
        );
        authors.dedup();
        authors
    };
    assert_eq!(
        [
            authors("/work/a"),
            authors("/work/b"),
            authors("write /etc/x")
        ],
        [[2], [3], [3]]
    );
    assert!(run.records("call")[0].get("process").is_none());

    let shown = sandbox.wasmhost(&["audit", "show", "last"]).exits(0).stdout;
    for line in [
        "run       [2] probe show a  in /work",
        "read      [2] /work/a",
        "write     [3] /work/b",
        "DENIED    [3] write /etc/x",
        "'it'\\''s'",
        "exit      [2] 0",
        "verified",
    ] {
        assert_has(&shown, line);
    }
    assert!(!shown.contains("pipe"), "{shown}");
}

#[test]
fn a_suggestion_keeps_the_commands_and_covers_what_they_used() {
    let (sandbox, script) = (
        Sandbox::new().with_files(&["sub/a", "other/b"]),
        "run @sub probe show a",
    );
    sandbox.family(WRITABLE, script).exits(0);
    let suggested = sandbox
        .wasmhost(&["policy", "suggest", "last"])
        .exits(0)
        .stdout;
    let run = |script| {
        sandbox
            .start(
                &guest("process-probe"),
                &suggested,
                &crate::support::steps(script),
            )
            .finish()
    };
    run(script).exits(0).prints("sub/a[0]\n");
    assert_eq!(run("run probe show other/b").denials().len(), 1);
}
