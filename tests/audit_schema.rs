//! The published schema against real logs, as a validator that we did not write reads it.

use crate::support::{
    Run, Sandbox, Server,
    guests::{guest, python_tool, repository},
    interpreters::sandbox_for,
    registry::Registry,
    tree::snapshot,
};
use serde_json::{Value, json};
use std::{collections::BTreeSet, convert::Infallible, path::Path};
use wasmhost::{Approver, AuditLog, Host, Isolation, Language, Task, Tool};

fn records_under(dir: &Path) -> Vec<Value> {
    let logs = snapshot(dir)
        .into_keys()
        .filter(|name| name.ends_with(".jsonl"));
    logs.flat_map(|name| AuditLog::open(dir.join(name)).unwrap().records().unwrap())
        .map(Result::unwrap)
        .collect()
}

fn schema(sandbox: &Sandbox) -> Value {
    serde_json::from_str(&sandbox.wasmhost(&["audit", "schema"]).exits(0).stdout).unwrap()
}

/// Stricter than the schema, which lets a later version add fields: a field that it does not
/// describe fails.
fn validate(sandbox: &Sandbox, records: &[Value]) -> Run {
    let mut line = schema(sandbox);
    line["unevaluatedProperties"] = false.into();
    let list = json!({ "$schema": line["$schema"], "$defs": line["$defs"], "type": "array", "items": line });
    sandbox.write("schema.json", list.to_string());
    sandbox.write("records.json", json!(records).to_string());
    let mut validator = python_tool("jsonschema");
    validator
        .arg("--instance")
        .args(["records.json", "schema.json"].map(|name| sandbox.path(name)));
    sandbox.spawn(&mut validator).finish()
}

#[tokio::test]
async fn real_sessions_write_every_kind_of_record_and_only_what_the_schema_describes() {
    let (sandbox, server) = (sandbox_for("py"), Server::ok());
    let host = Host::builder()
        .home(&sandbox.home)
        .no_proxy()
        .isolation(Isolation::Auto)
        .tool(Tool::new("echo", |input: Value| async {
            Ok::<_, Infallible>(input)
        }))
        .approver(Approver::new(|_| async { true }))
        .build()
        .unwrap();
    let policy = format!(
        "changes.commit = 'review'\nsubtasks.max = 1\ntoken.t.mint.audience = \
         'orders'\n[[tool]]\nname = 'echo'\nask = true\n[[dir]]\npath = '{}'\nmount = \
         '/work'\naccess = 'write'\n{}token = 't'\nlabel = 'fetched'",
        sandbox.path("work").display(),
        server.rule()
    );
    let policy = format!("mcp.s.command = ['true']\n{policy}")
        .parse()
        .unwrap();
    host.tools(&policy, &[]).await.unwrap_err();

    let steps = json!([{ "note": ["a", { "b": 1 }] }, { "call": [["echo", 1], ["absent", 2]] }, { "run": { "steps": [] } }]);
    let probe = host.load(guest("sdk_probe")).await.unwrap();
    let report = host
        .run(Task::new(&probe, &policy).call("steps", json!({ "steps": steps })))
        .await
        .unwrap();
    assert!(report.succeeded(), "{report:?}");

    let python = host.interpreter(Language::Python).await.unwrap();
    let mut session = host.open(Task::new(&python, &policy)).await.unwrap();
    let fetch = format!(
        "import urllib.request; urllib.request.urlopen('{}').read()",
        server.url("/")
    );
    for source in [
        "open('a', 'w').write('text')",
        &fetch,
        "1 / 0",
        "import subprocess; subprocess.run(['python', '-c', 'pass'])",
    ] {
        _ = session.run(source).await.unwrap();
    }
    sandbox.write("work/b", "text");
    session.read_file("b").await.unwrap();
    let report = session.close().await;
    host.changes(&report.session)
        .unwrap()
        .apply()
        .await
        .unwrap();

    let registry = Registry::usual();
    let installer = registry.sandbox();
    let installed = installer.bash("packages.on_install = 'allow'", "pip install lib");

    let mut records = records_under(&sandbox.home.join("sessions"));
    records.extend(installed.exits(0).records(""));
    validate(&sandbox, &records).exits(0);
    let schema = schema(&sandbox);
    let described = schema["oneOf"]
        .as_array()
        .unwrap()
        .iter()
        .map(|kind| &kind["properties"]["kind"]["const"]);
    assert_eq!(
        records
            .iter()
            .map(|record| record["kind"].to_string())
            .collect::<BTreeSet<_>>(),
        described.map(Value::to_string).collect()
    );
}

#[test]
fn the_logs_of_every_release_fit_the_schema_and_a_wrong_record_does_not() {
    let (sandbox, mut records) = (
        Sandbox::new(),
        records_under(&repository().join("tests/fixtures")),
    );
    validate(&sandbox, &records).exits(0);
    records.last_mut().unwrap()["outcome"] = "vanished".into();
    validate(&sandbox, &records).exits(1).says("vanished");
}
