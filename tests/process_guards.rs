//! Each guard and each limit, met by a process that the guest has started.

use crate::support::{Run, Sandbox, Server, WRITABLE, assert_has, guests::guest, steps};
use serde_json::{Value, json};

/// The processes that the records of `kind` come from.
fn authors(run: &Run, kind: &str) -> Vec<Value> {
    run.records(kind)
        .iter()
        .map(|record| record["process"].clone())
        .collect()
}

#[test]
fn a_process_has_no_file_variable_or_host_without_a_grant() {
    let (sandbox, server) = (
        Sandbox::new().with_files(&["a"]).with_env("OURS", "x"),
        Server::ok(),
    );
    let script = format!("run probe env; show /work/a; http GET {}", server.origin);
    let refused = sandbox
        .family("", &script)
        .prints("error: NotFound\nerror: HttpRequestDenied\n[0]\n");
    assert_eq!(
        (authors(&refused, "denial"), server.connections()),
        (vec![json!(2); 2], 0)
    );

    let allowed = sandbox
        .family(&format!("{WRITABLE}{}", server.rule()), &script)
        .exits(0);
    assert!(
        allowed.stdout.starts_with("a200") && allowed.denials().is_empty(),
        "{allowed:#?}"
    );
    assert_eq!(
        [authors(&allowed, "request"), authors(&allowed, "response")],
        [[2], [2]]
    );
}

#[test]
fn what_is_hidden_can_be_neither_read_nor_run_nor_entered() {
    let sandbox = Sandbox::new().with_files(&[".env", "keys/a"]);
    sandbox.write_program("work/keys/tool", "");
    let script = "run probe show .env, run @keys probe show a, run @/tmp probe show ../work/keys/a";
    sandbox
        .family(WRITABLE, script)
        .prints(".env[0]\nkeys/a[0]\nkeys/a[0]\n");

    let hiding = format!("{WRITABLE}hide = ['.env', 'keys/']");
    sandbox
        .family(&hiding, script)
        .prints("error: NotFound\n[0]\n[/work/keys: No such directory]\nerror: NotFound\n[0]\n");
    sandbox
        .family(&hiding, "run keys/tool, run keys/absent")
        .prints(
            "[keys/tool: No such file or directory]\n[keys/absent: No such file or directory]\n",
        );
}

#[test]
fn a_process_cannot_climb_out_of_the_grants() {
    let sandbox = Sandbox::new().with_files(&["sub/a"]);
    sandbox.write("beside", "secret");
    sandbox.symlink("..", "work/up");
    let run = sandbox.family(WRITABLE, "run @sub probe show ../../beside; show ../up/beside; write ../../planted x, run @up probe show beside");
    assert!(
        !run.stdout.contains("secret") && !sandbox.has("planted"),
        "{run:#?}"
    );
    assert_eq!(authors(&run, "denial"), [2, 2]);
}

#[test]
fn what_is_protected_or_read_only_stays_as_it_is() {
    let sandbox = Sandbox::new().with_files(&["a", ".git/config"]);
    for (policy, path) in [
        (WRITABLE.to_owned(), ".git/config"),
        (format!("{WRITABLE}protect = ['a']"), "a"),
        ("[[dir]]\npath = 'work'".to_owned(), "a"),
    ] {
        let run = sandbox
            .family(&policy, &format!("run family run probe write {path} new"))
            .prints("error: PermissionDenied\n[0]\n[0]\n");
        assert_eq!(
            (
                authors(&run, "denial"),
                sandbox.read(&format!("work/{path}"))
            ),
            (vec![json!(3)], path.to_owned())
        );
    }
    sandbox
        .family(WRITABLE, "run family run probe write a new")
        .exits(0);
    assert_eq!(sandbox.read("work/a"), "new");
}

#[test]
fn a_label_that_one_process_takes_closes_the_way_out_for_all() {
    let (sandbox, server) = (Sandbox::new(), Server::ok());
    sandbox.write("secret/key", "k");
    let policy = |accepts| {
        format!(
            "{WRITABLE}{accepts}[[dir]]\npath = 'secret'\nlabel = 'secret'\n{}{accepts}",
            server.rule()
        )
    };
    let script = format!(
        "run probe show /secret/key, run probe http GET {}; write out x",
        server.origin
    );

    let refused = sandbox
        .family(&policy(""), &script)
        .prints("k[0]\nerror: HttpRequestDenied\nerror: PermissionDenied\n[0]\n");
    assert_eq!(
        (authors(&refused, "label"), server.connections()),
        (vec![json!(2)], 0)
    );
    // Looking for a program there tells the guest something too.
    assert_eq!(
        sandbox.family(&policy(""), "run PATH=/secret key").report["labels"],
        json!(["secret"])
    );
    assert_eq!(
        sandbox.family(&policy(""), "run probe env").report["labels"],
        json!([])
    );

    assert!(
        sandbox
            .family(&policy("accepts = ['secret']\n"), &script)
            .denials()
            .is_empty()
    );
    assert!(server.connections() == 1 && sandbox.has("work/out"));
}

#[test]
fn a_person_is_asked_about_a_process_and_all_the_others_wait() {
    let (sandbox, server) = (Sandbox::new(), Server::ok());
    let policy = format!("limits.timeout = '5s'\n{}ask = true", server.rule());
    let script = format!(
        "start 1 probe sleep 50000, run probe http GET {}, kill",
        server.origin
    );
    let asking = |answer| {
        sandbox
            .start_family(&["--approver", answer], &policy, &script)
            .finish()
            .exits(0)
    };

    let refused = asking("false").prints("error: HttpRequestDenied\n[0]\n");
    assert_eq!(
        ["question", "approval", "denial"].map(|kind| authors(&refused, kind)),
        [[3], [3], [3]]
    );
    assert_eq!(server.connections(), 0);
    assert_eq!(authors(&asking("sleep 6"), "request"), [3]);
}

#[test]
fn a_token_reaches_the_server_and_no_process() {
    let sandbox = Sandbox::new().with_env("KEY", "a-secret-of-some-length");
    let server = Server::http(|request| {
        crate::support::server::reply(
            200,
            &[],
            request.headers()["authorization"].as_bytes().to_vec(),
        )
    });
    let run = sandbox
        .family(
            &format!("token.key.env = 'KEY'\n{}token = 'key'", server.rule()),
            &format!("run probe env; http GET {}", server.origin),
        )
        .exits(0);
    assert_has(&run.stdout, "Bearer");
    assert!(!(run.log_text() + &run.stdout).contains("a-secret"));
}

/// `one` is a process that fits under the limit alone. `count` of them together do not.
#[test]
fn processes_share_each_budget() {
    let server = Server::http(|_| crate::support::server::reply(200, &[], vec![b'x'; 10_000]));
    let get = format!("http GET {}", server.origin);
    for (limit, amount, one) in [
        ("fuel", "60_000_000", "sort 10000"),
        ("output", "'100KiB'", "flood 40000"),
        ("disk", "'5MiB'", "append a x; fill NAME 2"),
        ("files", "25", "mkdir NAME; many NAME 10 x"),
        ("http_requests", "2", &get),
        ("http_bytes", "'25KiB'", &get),
        ("audit", "'400KiB'", "clock 1000"),
        ("timeout", "'3s'", "sleep 700"),
    ] {
        let sandbox = Sandbox::new();
        let policy = format!("limits.{limit} = {amount}\n{WRITABLE}{}", server.rule());
        let times = |count| {
            Vec::from_iter(
                (0..count).map(|n| format!("run probe {}", one.replace("NAME", &format!("f{n}")))),
            )
            .join(", ")
        };
        sandbox.family(&policy, &times(1)).exits(0);
        let stopped = sandbox.family(&policy, &times(8)).exits(124);
        assert_eq!(stopped.report["limit"], limit);
        assert_eq!(
            stopped.records("process").len(),
            stopped.records("process_end").len(),
            "{limit}"
        );
    }
}

#[test]
fn memory_is_shared_among_those_alive_and_given_back_by_those_that_end() {
    let (sandbox, policy) = (Sandbox::new(), "limits.memory = '64MiB'");
    let in_turn = sandbox
        .family(policy, &["run probe alloc 40"; 4].join(", "))
        .exits(0);
    assert!(
        (40 << 20..64 << 20).contains(&in_turn.report["usage"]["memory_bytes"].as_u64().unwrap())
    );
    assert_eq!(
        sandbox
            .family(policy, "start 2 probe alloc 40; sleep 50000, wait")
            .exits(124)
            .report["limit"],
        "memory"
    );
}

#[test]
fn handles_are_shared_among_those_alive() {
    let (sandbox, policy) = (
        Sandbox::new().with_files(&["a"]),
        format!("limits.handles = 100\n{WRITABLE}"),
    );
    sandbox
        .family(&policy, &["run probe hold a 20"; 8].join(", "))
        .exits(0);
    for script in [
        "run probe hold a 200",
        "start 8 probe hold a 20; sleep 50000, wait",
    ] {
        assert_eq!(
            sandbox.family(&policy, script).exits(124).report["limit"],
            "handles"
        );
    }
}

#[test]
fn a_slow_search_of_path_meets_the_timeout() {
    let sandbox = Sandbox::new().with_files(&["d/a"]);
    for link in 0..39 {
        sandbox.symlink(
            format!("{}l{}", "d/../".repeat(800), link + 1),
            &format!("work/l{link}"),
        );
    }
    let run = sandbox.family(
        &format!("limits.timeout = '1s'\n{WRITABLE}"),
        &format!("run PATH={} absent", "l0:".repeat(30_000)),
    );
    assert_eq!(run.exits(124).report["limit"], "timeout");
}

#[test]
fn only_so_many_processes_are_alive_at_once() {
    let (sandbox, policy) = (Sandbox::new(), "limits.processes = 4");
    sandbox
        .family(policy, &["start 3 probe sleep 50000, kill"; 5].join(", "))
        .exits(0);
    sandbox
        .family(policy, "start 4 probe sleep 50000")
        .exits(124)
        .says("5 processes at once; limits.processes is 4");
    sandbox.family("limits.processes = 0", "wait").exits(0);
}

#[test]
fn a_subtasks_processes_count_against_its_parent() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "work/family.wasm",
        std::fs::read(guest("process-probe")).unwrap(),
    );
    let subtask = json!({ "policy": "", "file": "family.wasm", "args": steps("start 2 probe sleep 1000 , wait") });
    let limits = |processes: u32| {
        let policy = crate::support::family::with_commands(&format!(
            "limits.processes = {processes}\nsubtasks.max = 2\n{WRITABLE}"
        ));
        let seen = sandbox
            .sdk(
                &policy,
                json!([{ "start": subtask }, { "start": subtask }, "wait", "wait"]),
            )
            .exits(0)
            .result();
        [&seen[2], &seen[3]]
            .iter()
            .filter(|report| report["limit"] == "processes")
            .count()
    };
    assert!(limits(3) > 0 && limits(6) == 0);
}

#[test]
fn a_bomb_an_endless_pipe_and_a_hung_child_each_meet_a_named_limit() {
    let sandbox = Sandbox::new();
    for (policy, script, limit) in [
        ("", "bomb", "processes"),
        (
            "limits.audit = '1MiB'",
            "output probe flood 100000000000000",
            "audit",
        ),
        (
            "limits.memory = '32MiB'",
            "output probe flood 100000000000000",
            "memory",
        ),
        (
            "limits.timeout = '1s'",
            "run probe flood 100000000000000 | probe sleep 50000",
            "timeout",
        ),
        (
            "limits.timeout = '1s'",
            "start 8 probe spin, wait",
            "timeout",
        ),
        ("limits.fuel = 1e8", "start 8 probe spin, wait", "fuel"),
    ] {
        let run = sandbox
            .family(
                &format!("{policy}\n{WRITABLE}"),
                &format!("write half x, {script}"),
            )
            .exits(124);
        assert!(
            run.report["limit"] == limit && !sandbox.has("work/half"),
            "{run:#?}"
        );
        sandbox
            .wasmhost(&["audit", "verify", run.session()])
            .exits(0);
    }
}
