//! `wasmhost:guest` through the SDK: tools that are called, `grants`, `log`, and the HTTP client.

use crate::support::{Sandbox, Server, WRITABLE, assert_has, guests::guest, server::reply};
use serde_json::{Value, json};

#[test]
fn a_tool_is_listed_with_its_schemas_and_a_wrong_name_or_input_says_what_is_right() {
    let (sandbox, tool) = (Sandbox::new(), guest("search_replace"));
    let listed = sandbox
        .wasmhost(&["exec", tool.to_str().unwrap(), "--list"])
        .exits(0)
        .result();
    assert_eq!(
        (&listed[1]["name"], &listed[1]["input_schema"]["required"]),
        (&json!("replace"), &json!(["pattern", "replacement"]))
    );
    assert_has(
        listed[0]["description"].as_str().unwrap(),
        "Finds the lines",
    );

    sandbox
        .call(&tool, "", "serch", json!({}))
        .exits(125)
        .prints("")
        .says("no tool `serch`")
        .says("`search`, `replace`");
    sandbox
        .call(&tool, "", "search", json!({ "pattern": 1 }))
        .exits(125)
        .says("`pattern`: invalid type: integer `1`, expected a string");
    sandbox
        .call(&tool, "", "search", json!([]))
        .exits(125)
        .says("must be an object");
    sandbox
        .wasmhost(&["exec", tool.to_str().unwrap()])
        .exits(125)
        .says("--list");
}

#[test]
fn a_tool_that_fails_says_why_and_its_changes_are_discarded() {
    let sandbox = Sandbox::new();
    let run = sandbox
        .call(
            &guest("sdk_probe"),
            WRITABLE,
            "fail",
            json!({ "path": "a" }),
        )
        .exits(1)
        .prints("")
        .says("it went wrong");
    assert_eq!(
        (&run.report["message"], &run.report["commit"]),
        (&json!("it went wrong"), &json!("discarded"))
    );
    assert!(!sandbox.has("work/a"));
}

#[test]
fn a_guest_learns_its_policy_in_its_own_terms() {
    let sandbox = Sandbox::new()
        .with_env("API_KEY", "s3cr3t-value")
        .with_env("ZONE", "UTC");
    let policy = format!(
        "env.TZ = {{ from = 'ZONE' }}\ntoken.api.env = 'API_KEY'\nhttp = [{{ host = 'a.example', \
         token = 'api' }}]\n{WRITABLE}hide = ['merger.pdf']"
    );
    let run = sandbox.sdk(&policy, json!(["policy"])).exits(0);
    let seen = &run.result()[0];
    assert_eq!(
        seen["dir"],
        json!([{ "path": "/work", "access": "write", "protect": [] }])
    );
    assert_eq!(
        (&seen["http"][0]["token"], &seen["token"], &seen["env"]),
        (
            &json!("api"),
            &json!({ "api": {} }),
            &json!({ "TZ": "UTC" })
        )
    );
    for kept_back in [
        "merger",
        "API_KEY",
        "ZONE",
        "s3cr3t",
        sandbox.path("").to_str().unwrap(),
    ] {
        assert!(!run.stdout.contains(kept_back), "{kept_back}");
    }
}

#[test]
fn the_budget_falls_by_what_is_spent() {
    let server = Server::ok();
    let policy = format!("limits.fuel = 1e9\n{WRITABLE}{}", server.rule());
    let seen = Sandbox::new().sdk(&policy, json!(["budget", { "write": ["a", "12345"] }, { "get": server.origin }, { "spin": 1_000_000 }, "budget"])).result();
    let spent = |key: &str| seen[0][key].as_u64().unwrap() - seen[4][key].as_u64().unwrap();
    assert_eq!(
        ["disk", "files", "http_requests", "subtasks"].map(spent),
        [5, 1, 1, 0]
    );
    assert!(
        spent("fuel") > 1_000_000 && seen[0]["timeout"].as_u64().unwrap() <= 60_000,
        "{seen}"
    );
    assert_eq!(
        Sandbox::new().sdk("", json!(["budget"])).result()[0].get("fuel"),
        None
    );
}

#[test]
fn errors_say_why_the_policy_refused_but_not_that_a_file_is_hidden() {
    let (sandbox, server) = (Sandbox::new().with_files(&["secret", "kept"]), Server::ok());
    let policy = format!("{WRITABLE}hide = ['secret']\nprotect = ['kept']");
    let steps = json!([{ "read": "secret" }, { "read": "absent" }, "last_denial", { "write": ["kept", ""] }, { "get": server.origin }, { "read": "secret" }, "last_denial"]);
    let run = sandbox.sdk(&policy, steps);
    let seen = run.result();
    assert_eq!((&seen[0], &seen[2]), (&seen[1], &Value::Null));
    assert_eq!(
        seen[3],
        "denied by the policy: write /work/kept: the [[dir]] grant for /work protects it"
    );
    assert_eq!(
        seen[4],
        format!(
            "denied by the policy: GET {}/: no [[http]] rule covers it",
            server.origin
        )
    );
    assert_eq!(
        (&seen[5], &seen[6]),
        (&seen[1], &json!(format!("GET {}/", server.origin)))
    );
    assert_eq!(run.denials()[0]["target"], "read /work/secret");
    assert_has(
        sandbox.sdk("", json!([{ "read": "/data/a" }])).stdout,
        "read /data/a: no [[dir]] grant covers it",
    );
}

#[test]
fn a_note_is_a_record_with_its_data() {
    let sandbox = Sandbox::new();
    let deep = (0..100).fold(json!(1), |inner, _| json!([inner]));
    let run = sandbox
        .sdk(
            "",
            json!([{ "note": ["half\u{1b}way", { "rows": 3 }] }, { "note": ["deep", deep] }]),
        )
        .exits(0);
    let notes = run.records("note");
    assert_eq!(
        (
            &notes[0]["level"],
            &notes[0]["data"],
            &notes[1]["data"]["len"]
        ),
        (&json!("warn"), &json!({ "rows": 3 }), &json!(201))
    );
    assert_has(
        sandbox.wasmhost(&["audit", "show", "last"]).stdout,
        r#"warn: half\x1bway  {"rows":3}"#,
    );
}

#[test]
fn the_client_streams_bodies_larger_than_the_guests_memory() {
    let server = Server::http(|request| reply(200, &[], request.body().clone()));
    let policy = format!("limits.memory = '8MiB'\n{}", server.rule());
    for bytes in [0, 4097, (2 << 20) + 1, 24 << 20] {
        assert_eq!(
            Sandbox::new()
                .sdk(&policy, json!([{ "upload": [server.origin, bytes] }]))
                .result()[0],
            bytes
        );
    }
}

#[test]
fn the_client_follows_a_redirect_only_where_the_policy_allows() {
    let target = Server::ok();
    let location = target.url("/moved");
    let first = Server::http(move |_| reply(302, &[("location", &location)], ""));
    let get = |policy: String| {
        Sandbox::new()
            .sdk(&policy, json!([{ "get": first.origin }]))
            .stdout
    };
    assert_has(get(first.rule()), "denied by the policy: GET");
    assert_eq!(target.connections(), 0);
    assert_eq!(get(first.rule() + &target.rule()), "[\"ok\"]\n");
}
