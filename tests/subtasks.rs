//! Sub-tasks: their authority, their budgets, their logs and their ends.

use crate::support::{Sandbox, Server, WRITABLE, assert_has, guests::guest, server::reply, steps};
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use serde_json::{Value, json};

/// With `probe` at `/bin/probe.wasm`.
pub fn family_sandbox(policy: &str) -> (Sandbox, String) {
    let sandbox = Sandbox::new();
    sandbox.write("bin/probe.wasm", std::fs::read(guest("probe")).unwrap());
    (
        sandbox,
        format!("subtasks.max = 9\n{policy}\n[[dir]]\npath = './bin'\n"),
    )
}

pub fn probe(policy: &str, script: &str) -> Value {
    json!({ "policy": policy, "file": "/bin/probe.wasm", "args": steps(script) })
}

#[test]
fn a_subtask_needs_a_grant_and_descendants_count_against_it() {
    let (sandbox, leaf) = (
        Sandbox::new(),
        json!({ "run": { "policy": "", "steps": [] } }),
    );
    let refused = sandbox.sdk("", json!([leaf]));
    assert_has(
        &refused.stdout,
        "start a sub-task: the policy has no [subtasks] table",
    );
    assert_eq!(
        sandbox.sdk(&refused.fixes(), json!([leaf])).result()[0]["outcome"],
        "exited"
    );

    let seen = sandbox
        .sdk(
            "subtasks.max = 2",
            json!([{ "run": { "steps": [leaf, leaf] } }, leaf]),
        )
        .result();
    assert_eq!(seen[0]["result"][0]["outcome"], "exited");
    for refused in [&seen[0]["result"][1], &seen[1]] {
        assert_has(refused.as_str().unwrap(), "subtasks.max is 2");
    }
    assert_has(
        sandbox
            .sdk(
                "subtasks.max = 2",
                json!([{ "run": { "policy": "", "steps": [leaf] } }]),
            )
            .stdout,
        "no [subtasks] table",
    );
}

#[test]
fn asking_for_more_is_a_denial_and_starts_nothing() {
    let (sandbox, server) = (Sandbox::new().with_files(&["kept/a"]), Server::ok());
    let policy = format!(
        "subtasks.max = 1\n{}methods = ['GET']\n{WRITABLE}protect = ['kept/']",
        server.rule()
    );
    for (asked, target) in [
        (server.rule(), "any method to"),
        (
            format!("dir.path = '{}'", sandbox.path("work").display()),
            "the directory",
        ),
        (
            "dir = { path = 'kept', access = 'write' }".to_owned(),
            "write access to /work/kept",
        ),
        ("limits.timeout = '2m'".to_owned(), "limits.timeout of 2m"),
    ] {
        let run = sandbox.sdk(
            &policy,
            json!([{ "run": { "policy": asked, "steps": [] } }]),
        );
        assert_has(&run.stdout, "denied by the policy");
        assert_has(
            run.denials()[0]["target"].as_str().unwrap(),
            &format!("give a sub-task {target}"),
        );
        assert!(run.records("subtask").is_empty());
    }
}

#[test]
fn a_subtask_reaches_only_the_hosts_that_it_is_given_and_with_only_the_tokens() {
    let (api, deploy) = (Server::ok(), Server::ok());
    let with_token = |server: &Server| format!("{}token = 't'\n", server.rule());
    let (sandbox, policy) = family_sandbox(&format!(
        "token.t.env = 'T'\n{}{}",
        with_token(&api),
        with_token(&deploy)
    ));
    let script = format!("http GET {}; http GET {}", api.origin, deploy.origin);
    let run = sandbox.with_env("T", "s3cr3t-value").sdk(
        &policy,
        json!([{ "run": probe(&api.rule(), &script) }, { "run": probe(&with_token(&api), &script) }]),
    );
    assert_eq!(
        run.result()[1]["stdout"],
        "200 ok\nerror: HttpRequestDenied\n"
    );
    assert_eq!(
        (api.headers("authorization"), deploy.connections()),
        (vec![String::new(), "Bearer s3cr3t-value".to_owned()], 0)
    );
    assert_has(
        run.denials()[0]["reason"].as_str().unwrap(),
        "(in sub-task ",
    );
}

#[test]
fn a_minted_token_has_fewer_scopes_names_its_parent_and_is_kept_from_the_parent_too() {
    let seen = std::sync::Arc::new(parking_lot::Mutex::new(String::new()));
    let server = Server::http(move |request| {
        let token = request.headers()["authorization"]
            .to_str()
            .unwrap()
            .to_owned();
        reply(200, &[], std::mem::replace(&mut *seen.lock(), token))
    });
    let rule = format!("{}token = 'orders'\n", server.rule());
    let (sandbox, policy) = family_sandbox(&format!(
        "token.orders.mint = {{ audience = 'orders', scopes = ['read', 'write'] }}\n{rule}"
    ));
    let child = probe(
        &format!("token.orders.mint.scopes = ['read']\n{rule}"),
        &format!("http GET {}", server.origin),
    );
    let run = sandbox.sdk(&policy, json!([{ "run": child }, { "get": server.origin }]));
    let claims = |header: &String| {
        serde_json::from_slice::<Value>(
            &BASE64_URL_SAFE_NO_PAD
                .decode(header.split('.').nth(1).unwrap())
                .unwrap(),
        )
        .unwrap()
    };
    let claims: Vec<Value> = server.headers("authorization").iter().map(claims).collect();
    assert_eq!(
        [&claims[0]["scope"], &claims[0]["parent"], &claims[0]["sub"]],
        [
            &json!("read"),
            &json!(run.session()),
            &run.result()[0]["session"]
        ]
    );
    assert!(claims[0]["exp"].as_u64() <= claims[1]["exp"].as_u64());
    assert_eq!(
        (&claims[1]["scope"], claims[1].get("parent")),
        (&json!("read write"), None)
    );
    assert_eq!(
        run.result()[1].as_str().unwrap().trim_end_matches('*'),
        "Bearer "
    );
}

#[test]
fn the_pin_holds_for_a_subtask_by_path_or_inline() {
    let digest = |name: &str| {
        hex::encode(aws_lc_rs::digest::digest(
            &aws_lc_rs::digest::SHA256,
            &std::fs::read(guest(name)).unwrap(),
        ))
    };
    for (pins, expected) in [
        (vec![digest("sdk_probe")], "is not pinned"),
        (
            vec![digest("sdk_probe"), digest("probe")],
            "\"stdout\":\"hi\"",
        ),
    ] {
        let (sandbox, policy) = family_sandbox(&format!("program.sha256 = {pins:?}"));
        let mut inline = probe("", "print hi");
        inline["inline"] = json!(true);
        for seen in sandbox
            .sdk(
                &policy,
                json!([{ "run": probe("", "print hi") }, { "run": inline }]),
            )
            .result()
            .as_array()
            .unwrap()
        {
            assert_has(seen.to_string(), expected);
        }
    }
}

#[test]
fn budgets_are_shared_so_each_subtask_gets_what_the_others_left() {
    let server = Server::ok();
    let writable = "dir = { path = '/work', access = 'write' }";
    let get = format!("http GET {}", server.origin);
    for (limit, amount, child_policy, first, second) in [
        ("http_requests", "1", &*server.rule(), &*get, &*get),
        ("disk", "'3MiB'", writable, "fill a 2", "fill b 2"),
        ("files", "1", writable, "write a x", "write b x"),
    ] {
        let (sandbox, policy) = family_sandbox(&format!(
            "limits.{limit} = {amount}\n{WRITABLE}{}",
            server.rule()
        ));
        let seen = sandbox
            .sdk(
                &policy,
                json!([{ "run": probe(child_policy, first) }, { "run": probe(child_policy, second) }]),
            )
            .exits(0)
            .result();
        assert_eq!(
            (&seen[0]["outcome"], &seen[1]["limit"]),
            (&json!("exited"), &json!(limit)),
            "{seen}"
        );
        assert_has(
            seen[1]["message"].as_str().unwrap(),
            "shared with the task that started it",
        );
    }
}

#[test]
fn what_a_subtask_burns_prints_or_logs_is_gone_for_its_parent() {
    for (limit, amount, script) in [
        ("fuel", "2e8", "spin"),
        ("output", "'1MiB'", "flood 2000000"),
        ("audit", "'1MiB'", "clock 100000"),
    ] {
        let (sandbox, policy) = family_sandbox(&format!("limits.{limit} = {amount}"));
        let run = sandbox
            .sdk(&policy, json!([{ "run": probe("", script) }]))
            .exits(124);
        assert_eq!(run.report["limit"], limit);
    }
    let (sandbox, policy) = family_sandbox("limits.fuel = 2e8");
    let run = sandbox
        .sdk(
            &policy,
            json!([{ "run": probe("limits.fuel = 1e8", "spin") }, "budget"]),
        )
        .exits(0);
    assert_eq!(run.result()[0]["limit"], "fuel");
    assert!(
        run.result()[1]["fuel"].as_u64().unwrap() < 100_000_000
            && run.report["usage"]["fuel"].as_u64().unwrap() > 100_000_000
    );
}

#[test]
fn subtasks_that_run_together_cannot_each_burn_the_whole_budget() {
    let (sandbox, policy) = family_sandbox("limits.fuel = 4e8");
    let start = json!({ "start": probe("", "spin") });
    let run = sandbox
        .sdk(
            &policy,
            json!([start, start, start, "wait", "wait", "wait"]),
        )
        .exits(124);
    assert!(
        run.report["usage"]["fuel"].as_u64().unwrap() < 430_000_000,
        "{}",
        run.report
    );
}

#[test]
fn memory_is_shared_while_a_subtask_lives_and_comes_back() {
    let (sandbox, policy) = family_sandbox("limits.memory = '64MiB'");
    let [fits, too_much] = [40, 62].map(|mib| json!({ "run": probe("", &format!("alloc {mib}")) }));
    let seen = sandbox
        .sdk(&policy, json!([fits, too_much, fits]))
        .exits(0)
        .result();
    assert_eq!(
        [0, 1, 2].map(|index| &seen[index]["limit"]),
        [&Value::Null, &json!("memory"), &Value::Null]
    );
}

#[test]
fn a_subtask_ends_with_its_parent_or_its_handle_and_the_logs_are_linked() {
    let endless =
        json!({ "start": probe("dir = { path = '/work', access = 'write' }", "write a x; spin") });
    for (limits, ending, status) in [
        ("", json!("budget"), 0),
        ("", json!("cancel"), 0),
        ("limits.timeout = '3s'", json!("wait"), 124),
    ] {
        let (sandbox, policy) = family_sandbox(&format!("{limits}\n{WRITABLE}"));
        // Compiled ahead, so that the timeout is not spent on that.
        sandbox.probe("", "");
        let run = sandbox.sdk(&policy, json!([endless, ending])).exits(status);
        let (started, ended) = (&run.records("subtask")[0], &run.records("subtask_end")[0]);
        assert_eq!(
            (&ended["session"], &ended["outcome"]),
            (&started["session"], &json!("cancelled"))
        );

        let host = sandbox.host();
        let log = host
            .audit_log(started["session"].as_str().unwrap())
            .unwrap();
        log.verify(&host.audit_key()).unwrap();
        let start = log.records().unwrap().next().unwrap().unwrap();
        assert_eq!(
            (&start["parent"], &start["trigger"]),
            (&json!(run.session()), &json!("test"))
        );
        assert_eq!(
            ended["log_sha256"],
            hex::encode(aws_lc_rs::digest::digest(
                &aws_lc_rs::digest::SHA256,
                &std::fs::read(log.path()).unwrap()
            ))
        );
        assert_eq!(
            host.audit_log("last").unwrap().path(),
            run.report["audit"].as_str().unwrap()
        );
        assert!(!sandbox.has("work/a") && sandbox.state("staging").is_empty());
    }
}

#[test]
fn a_wrong_program_policy_or_call_is_an_error_that_the_parent_can_read() {
    let (sandbox, policy) = family_sandbox("");
    sandbox.write("bin/text", "hello");
    let file = |path: &str| json!({ "run": { "policy": "", "file": path } });
    let seen = sandbox.sdk(&policy, json!([file("/bin/absent"), file("/bin/text"), { "run": probe("hied = 1", "") }, { "run": { "policy": "", "steps": 1 } }, { "run": probe("", "trap") }])).exits(0);
    for (index, part) in [
        "cannot read the program /bin/absent",
        "is a text file",
        "unknown key `hied`",
        "expected a sequence",
        "the guest aborted",
    ]
    .iter()
    .enumerate()
    {
        assert_has(seen.result()[index].to_string(), part);
    }
}

#[test]
fn a_subtasks_input_counts_as_memory() {
    let (sandbox, policy) = family_sandbox("limits.memory = '16MiB'");
    for (items, status) in [(100, 0), (150_000, 124)] {
        sandbox.write(
            "input.json",
            json!({ "steps": [{ "run": { "policy": "", "steps": [{ "note": ["", ",".repeat(items)] }] } }] })
                .to_string(),
        );
        sandbox
            .exec(
                &guest("sdk_probe"),
                &policy,
                &["--call", "steps", "--input", "@input.json"],
            )
            .finish()
            .exits(status);
    }
}

#[test]
fn a_path_too_deep_to_exist_is_turned_away_before_any_pattern_sees_it() {
    let (sandbox, policy) = (
        Sandbox::new(),
        format!("subtasks.max = 1\n{WRITABLE}hide = ['*.pem']"),
    );
    let asked = format!("dir.path = '/work/{}'", "a/".repeat(30_000));
    assert_has(
        sandbox
            .sdk(
                &policy,
                json!([{ "run": { "policy": asked, "steps": [] } }]),
            )
            .stdout,
        "is too long",
    );
}
