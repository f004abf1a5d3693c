//! The tools in `components/`, each under the policy that ships with it.

use crate::support::{
    Sandbox, Server, assert_has,
    guests::{guest, python_tool, repository},
    server::reply,
    steps,
};
use serde_json::{Value, json};

fn policy(name: &str) -> String {
    std::fs::read_to_string(repository().join(format!("policies/{name}.toml"))).unwrap()
}

/// The shipped policy, with `server` in place of its real host.
fn policy_for(name: &str, host: &str, server: &Server) -> String {
    let policy = policy(name).replace(host, &server.origin);
    assert!(!policy.contains("https://"));
    policy
}

#[test]
fn search_and_replace_skips_what_it_should_and_holds_its_edits() {
    let (sandbox, tool) = (Sandbox::new(), guest("search_replace"));
    for name in ["a.md", "src/b.rs", "build/c.md", ".env", ".github/d.yml"] {
        sandbox.write(name, "one\r\ncolour $1 colour\n");
    }
    sandbox.write(".gitignore", "build/\ntask.toml\n");
    sandbox.write("image.png", b"\0colour");
    let call = |name, input| sandbox.call(&tool, &policy("search-replace"), name, input);
    let found = call("search", json!({ "pattern": "colou?r", "regex": true }))
        .exits(0)
        .result();
    assert_eq!(
        found["matches"]
            .as_array()
            .unwrap()
            .iter()
            .map(|found| found["path"].as_str().unwrap())
            .collect::<Vec<_>>(),
        [".github/d.yml", "a.md", "src/b.rs"]
    );
    assert_eq!(
        found["matches"][1],
        json!({ "path": "a.md", "line": 2, "text": "colour $1 colour" })
    );

    call(
        "replace",
        json!({ "pattern": "colour", "replacement": "x" }),
    )
    .exits(1)
    .says("denied by the policy: write /work/.github/d.yml");
    let replaced = call(
        "replace",
        json!({ "pattern": "colour", "replacement": "$0", "glob": "*.md" }),
    )
    .exits(0)
    .says("1 change held");
    assert_eq!(
        replaced.result(),
        json!([{ "path": "a.md", "replacements": 2 }])
    );
    sandbox.wasmhost(&["changes", "apply", "last"]).exits(0);
    assert_eq!(sandbox.read("a.md"), "one\r\n$0 $1 $0\n");
}

#[test]
fn the_api_client_pages_and_comments_in_one_repository_with_a_token_that_it_never_has() {
    let server = Server::http(|request| {
        let issue = |number: u32| json!({ "number": number, "title": "t", "html_url": "u", "pull_request": (number > 1).then_some(json!({})) });
        let body = match request.uri().query() {
            Some("state=all&per_page=100&page=1") => (1..=100).map(issue).collect(),
            Some("state=all&per_page=100&page=2") => json!([issue(0)]),
            _ => json!({ "html_url": "there" }),
        };
        reply(200, &[], body.to_string())
    });
    let sandbox = Sandbox::new().with_env("GITHUB_TOKEN", "ghp_0123456789");
    let policy = policy_for("github-issues", "https://api.github.com", &server);
    let call = |name, input| sandbox.call(&guest("github_issues"), &policy, name, input);
    let listed = call(
        "list_issues",
        json!({ "repository": "acme/widgets", "state": "all" }),
    )
    .exits(0);
    assert_eq!(
        listed.result(),
        json!(
            [1, 0]
                .map(|number| json!({ "number": number, "title": "t", "body": null, "url": "u" }))
        )
    );
    call(
        "comment",
        json!({ "repository": "acme/widgets", "issue": 7, "text": "Thanks" }),
    )
    .exits(0)
    .prints("{\"url\":\"there\"}\n");
    call("list_issues", json!({ "repository": "acme/secrets" }))
        .exits(1)
        .says("denied by the policy")
        .says("does not cover that path");
    assert_eq!(
        server.headers("authorization"),
        ["Bearer ghp_0123456789"; 3]
    );
    assert_eq!(
        (
            server.requests()[2].uri().path(),
            &server.requests()[2].body()[..]
        ),
        (
            "/repos/acme/widgets/issues/7/comments",
            &br#"{"body":"Thanks"}"#[..]
        )
    );
    assert!(!listed.log_text().contains("ghp_0"));
}

#[test]
fn the_orchestrator_deploys_and_its_test_writer_cannot() {
    let server = Server::http(|_| reply(200, &[], r#"{"id": 1}"#));
    let sandbox = Sandbox::new().with_env("DEPLOY_TOKEN", "deploy-0123456789");
    sandbox.write("project/lib.py", "code");
    sandbox.write("tools/writer.wasm", std::fs::read(guest("probe")).unwrap());
    let release = |script: &str| {
        let input = json!({ "writer": "/tools/writer.wasm", "writer_args": steps(script), "version": "1.4.0" });
        sandbox.call(
            &guest("release"),
            &policy_for("release", "https://deploy.example.com", &server),
            "release",
            input,
        )
    };
    release(&format!(
        "write tests/t.py x; http POST {}",
        server.url("/releases")
    ))
    .exits(1)
    .says("not deployed: the test writer tried to POST");
    release("write tests/t.py x; write lib.py x")
        .exits(1)
        .says("tried to write /work/lib.py");
    assert!(server.connections() == 0 && !sandbox.has("project/tests"));

    let released = release("read lib.py; write tests/t.py x").exits(0).result();
    assert_eq!(
        (&released["tests"], &released["deployment"]),
        (&json!(["/work/tests/t.py"]), &json!({ "id": 1 }))
    );
    assert_eq!(
        (
            server.headers("authorization"),
            sandbox.read("project/tests/t.py")
        ),
        (vec!["Bearer deploy-0123456789".to_owned()], "x".to_owned())
    );
}

#[test]
fn a_tool_in_python_needs_only_the_wit() {
    // Its own cache, because no two builds give the same bytes.
    let sandbox = Sandbox::with_cold_cache();
    let tool = sandbox.path("csv-summary.wasm");
    sandbox.write(
        "source/app.py",
        std::fs::read(repository().join("components/csv-summary/app.py")).unwrap(),
    );
    let mut build = python_tool("componentize-py");
    build
        .current_dir(sandbox.path("source"))
        .arg("-d")
        .arg(repository().join("wit"))
        .args(["-w", "tool-provider", "componentize", "app", "-o"])
        .arg(&tool);
    sandbox.spawn(&mut build).finish().exits(0);

    sandbox.write(
        "data/sales.csv",
        "\u{feff}region,total\nnorth,1\nnorth,3\nsouth,\n",
    );
    let call = |policy: &str, input: Value| sandbox.call(&tool, policy, "summarise", input);
    let run = call(&policy("csv-summary"), json!({ "path": "sales.csv" })).exits(0);
    assert_eq!(
        run.result()["columns"],
        json!({
            "region": { "filled": 3, "commonest": { "north": 2, "south": 1 } },
            "total": { "filled": 2, "min": 1.0, "mean": 2.0, "max": 3.0 },
        })
    );
    assert_eq!(run.records("note")[0]["data"], json!({ "rows": 3 }));
    call("", json!({ "path": "sales.csv" }))
        .exits(1)
        .says("read /sales.csv: no [[dir]] grant covers it");
    call("", json!({}))
        .exits(125)
        .says("`path` must be a string");
    assert_has(
        sandbox
            .wasmhost(&["exec", "csv-summary.wasm", "--list"])
            .stdout,
        "Describes each column",
    );
}
