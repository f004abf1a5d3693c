//! `wasmhost mcp`, through the official Python and TypeScript clients.

use crate::support::{
    Sandbox,
    guests::{guest, node_modules, python_tool, repository},
    interpreters::sandbox_for,
};
use serde_json::json;

fn with_interpreters() -> Sandbox {
    sandbox_for("js");
    sandbox_for("sh");
    sandbox_for("py")
}

#[test]
fn the_python_client_passes_its_tests() {
    let (sandbox, mut pytest) = (with_interpreters(), python_tool("pytest"));
    pytest
        .args(["--quiet", "--tb=short", "-p", "no:cacheprovider"])
        .arg(repository().join("tests/clients/mcp"));
    pytest
        .env_clear()
        .env("PATH", std::env::var_os("PATH").unwrap())
        .env("PYTHONDONTWRITEBYTECODE", "1");
    pytest
        .env("WASMHOST", env!("CARGO_BIN_EXE_wasmhost"))
        .env("CACHE", sandbox.home.join("cache"))
        .env("GUESTS", guest("probe").parent().unwrap());
    let run = sandbox.spawn(&mut pytest).finish();
    assert_eq!(run.status, Some(0), "{}{}", run.stdout, run.stderr);
}

#[test]
fn the_typescript_client_lists_and_calls_the_tools_on_both_protocols() {
    let sandbox = with_interpreters();
    sandbox.symlink(node_modules(), "node_modules");
    sandbox.write(
        "client.mjs",
        std::fs::read(repository().join("tests/clients/mcp_client.mjs")).unwrap(),
    );
    sandbox.write(
        "task.toml",
        format!("approval.mode = 'always'\n{}", crate::support::WRITABLE),
    );
    for mode in ["legacy", "auto"] {
        let mut node = sandbox.tool("node");
        node.args([
            "client.mjs",
            mode,
            env!("CARGO_BIN_EXE_wasmhost"),
            "mcp",
            "--policy",
            "task.toml",
        ])
        .arg(guest("search_replace"));
        let seen = sandbox.spawn(&mut node).finish().exits(0).result();
        assert_eq!(
            seen["tools"],
            json!([
                "run_python",
                "run_javascript",
                "run_bash",
                "close_session",
                "read_file",
                "write_file",
                "list_files",
                "diff",
                "search_tools",
                "search",
                "replace"
            ])
        );
        assert_eq!(
            (&seen["python"], &seen["failed"], &seen["asked"]),
            (&json!("42\n"), &json!(true), &json!(1)),
            "{mode}"
        );
        crate::support::assert_has(seen["found"].to_string(), &format!("{mode}.txt"));
    }
}
