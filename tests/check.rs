//! `wasmhost check` and `policy schema`.

use crate::support::{
    Run, Sandbox, WRITABLE, assert_has,
    guests::{guest, probe_module, python_tool, repository},
};
use serde_json::Value;
use std::path::PathBuf;

fn check(sandbox: &Sandbox, policy: &str, args: &[&str]) -> Run {
    sandbox.write("task.toml", policy);
    sandbox.wasmhost(&[&["check", "--policy", "task.toml"], args].concat())
}

fn codes(sandbox: &Sandbox, policy: &str, args: &[&str]) -> Vec<Value> {
    let warnings =
        check(sandbox, policy, &[args, &["--json"]].concat()).result()["warnings"].clone();
    warnings
        .as_array()
        .unwrap()
        .iter()
        .map(|warning| warning["code"].clone())
        .collect()
}

fn shipped() -> Vec<PathBuf> {
    let files = std::fs::read_dir(repository().join("policies"))
        .unwrap()
        .map(|entry| entry.unwrap().path());
    files
        .filter(|path| path.extension().unwrap() == "toml")
        .collect()
}

#[test]
fn it_says_what_is_imported_and_granted_and_runs_nothing() {
    let (sandbox, probe) = (Sandbox::new(), guest("probe").display().to_string());
    let policy = format!(
        "token.t.command = ['touch', 'issued']\n{WRITABLE}[[http]]\nhost = 'api.test'\nmethods = \
         ['GET']\ntoken = 't'\nask = true"
    );
    let text = check(&sandbox, &policy, &[&probe]).exits(0).stdout;
    for part in [
        "files, HTTP",
        "exports: a command",
        "read and write",
        "send GET to api.test, with token `t`, if a person agrees",
        "warning[not-revoked]",
    ] {
        assert_has(&text, part);
    }
    let json = check(&sandbox, &policy, &[&probe, "--json", "--strict"])
        .exits(1)
        .result();
    assert_has(
        json["program"]["imports"].to_string(),
        "wasi:http/outgoing-handler@0.2",
    );
    assert_eq!(json["policy"]["http"][0]["ask"], true);
    assert!(!sandbox.has("issued") && sandbox.state("sessions").is_empty());

    assert_has(
        check(
            &sandbox,
            "",
            &[probe_module().to_str().unwrap(), "--strict"],
        )
        .exits(0)
        .stdout,
        "a WASI 0.1 module",
    );
    let cold = Sandbox::with_cold_cache();
    cold.write("a.py", "print(1)");
    assert_has(
        check(&cold, "", &["a.py"]).exits(0).stdout,
        "a python script",
    );
}

#[test]
fn a_program_that_would_be_refused_is_told_apart() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "odd.wasm",
        wat::parse_str(r#"(component (import "acme:db/query" (func)))"#).unwrap(),
    );
    assert_has(
        check(&sandbox, "", &["odd.wasm"]).exits(126).stdout,
        "imports: acme:db/query",
    );
    let (pinned, hello) = (
        format!("program.sha256 = ['{}']", "0".repeat(64)),
        guest("hello").display().to_string(),
    );
    assert_has(
        check(&sandbox, &pinned, &[&hello]).exits(126).stdout,
        "its digest is not pinned",
    );
    assert_eq!(
        codes(&sandbox, "[[http]]\nhost = 'a.test'", &[&hello]),
        ["never-applies"]
    );
}

#[test]
fn each_warning_comes_with_its_cause_and_goes_with_its_repair() {
    let sandbox = Sandbox::new().with_env("T", "x").with_files(&["a"]);
    ["home/.ssh/id_rsa", "home/app/.env", "home/.env.example"]
        .iter()
        .for_each(|name| sandbox.write(name, ""));
    let (dir, rule, token) = (
        "[[dir]]\npath = './work'\n",
        "[[http]]\nhost = 'a.test'\n",
        "token.t.env = 'T'\n",
    );
    let issuing =
        |more: &str| format!("[token.t]\ncommand = ['true']\n{more}\n{rule}token = 't'\n");
    for (code, risky, repaired) in [
        (
            "open-way-out",
            format!("{dir}{rule}"),
            format!("{dir}label = 'x'\n{rule}"),
        ),
        (
            "open-way-out",
            format!("{dir}[[tool]]\nname = 'mail'"),
            format!("{dir}[[tool]]\nname = 'mail'\nask = true"),
        ),
        (
            "open-way-out",
            format!("{token}{rule}token = 't'\n[[http]]\nhost = 'b.test'"),
            format!("{token}{rule}token = 't'"),
        ),
        (
            "wildcard-token",
            format!("{token}[[http]]\nhost = '*.a.test'\ntoken = 't'"),
            format!("{token}{rule}token = 't'"),
        ),
        (
            "credentials",
            "[[dir]]\npath = './home'".to_owned(),
            "[[dir]]\npath = './home'\nhide = ['.ssh', '.env']".to_owned(),
        ),
        (
            "credentials",
            "[[dir]]\npath = './home/.ssh'".to_owned(),
            dir.to_owned(),
        ),
        ("not-revoked", issuing(""), issuing("revoke = ['true']")),
        (
            "command-in-grant",
            issuing("revoke = ['true']\ndirectory = 'work'") + WRITABLE + "label = 'x'",
            issuing("revoke = ['true']") + WRITABLE + "label = 'x'",
        ),
        (
            "unusable",
            "[[dir]]\npath = './absent'".to_owned(),
            dir.to_owned(),
        ),
        (
            "unusable",
            format!("token.t.env = 'ABSENT'\n{rule}token = 't'"),
            format!("{token}{rule}token = 't'"),
        ),
        (
            "never-applies",
            format!("{rule}{rule}paths = ['/a']"),
            format!("{rule}{rule}paths = ['/a']\nask = true"),
        ),
        (
            "never-applies",
            format!("{token}{rule}{rule}paths = ['/a']\ntoken = 't'"),
            format!("{token}{rule}paths = ['/a']\ntoken = 't'\n{rule}"),
        ),
        ("never-applies", token.to_owned(), String::new()),
        (
            "never-applies",
            format!("{dir}label = 'secret'\n{rule}accepts = ['secert']"),
            format!("{dir}label = 'secret'\n{rule}accepts = ['secret']"),
        ),
        (
            "never-applies",
            format!("{dir}protect = ['a']"),
            format!("{WRITABLE}protect = ['a']"),
        ),
    ] {
        assert_eq!(codes(&sandbox, &risky, &[]), [code], "{risky}");
        assert_eq!(
            codes(&sandbox, &repaired, &[]),
            Vec::<Value>::new(),
            "{repaired}"
        );
    }
}

#[test]
fn each_starting_point_checks_clean() {
    let sandbox = Sandbox::new().with_env("GITHUB_TOKEN", "x");
    ["repo", "deploy", "data", "out"]
        .iter()
        .for_each(|dir| sandbox.write(&format!("{dir}/a"), ""));
    for name in [
        "analyse-data",
        "edit-with-review",
        "internal-api",
        "pull-request",
        "research",
    ] {
        let policy =
            std::fs::read_to_string(repository().join(format!("policies/{name}.toml"))).unwrap();
        check(&sandbox, &policy, &["--strict"]).exits(0);
    }
}

#[test]
fn the_schema_has_exactly_the_keys_that_the_parser_knows() {
    let schema = Sandbox::new()
        .wasmhost(&["policy", "schema"])
        .exits(0)
        .result();
    let table = |name: &str| &schema["properties"][name];
    let mut tables = vec![
        (String::new(), &schema),
        (
            "[token.t]".to_owned(),
            &table("token")["additionalProperties"],
        ),
    ];
    tables.push((
        "[token.t.mint]".to_owned(),
        &table("token")["additionalProperties"]["properties"]["mint"],
    ));
    tables.extend(
        [
            "program", "limits", "changes", "approval", "subtasks", "audit",
        ]
        .map(|name| (format!("[{name}]"), table(name))),
    );
    tables
        .extend(["dir", "http", "tool"].map(|name| (format!("[[{name}]]"), &table(name)["items"])));
    for (heading, table) in tables {
        let error = format!("{heading}\nzzzzzzzzzzzz = 1")
            .parse::<wasmhost::Policy>()
            .unwrap_err();
        let mut known: Vec<&str> = error
            .help()
            .unwrap()
            .split('`')
            .skip(1)
            .step_by(2)
            .collect();
        let mut described: Vec<&str> = table["properties"]
            .as_object()
            .unwrap()
            .keys()
            .map(String::as_str)
            .collect();
        known.sort_unstable();
        described.sort_unstable();
        assert_eq!(known, described, "{heading}");
    }
}

#[test]
fn a_json_schema_validator_accepts_each_shipped_policy_and_refuses_a_slip() {
    let sandbox = Sandbox::new();
    let validate = |toml: &str| {
        sandbox.write(
            "policy.json",
            toml::from_str::<Value>(toml).unwrap().to_string(),
        );
        let mut validator = python_tool("jsonschema");
        validator
            .arg("--instance")
            .arg(sandbox.path("policy.json"))
            .arg(repository().join("policies/policy.schema.json"));
        sandbox.spawn(&mut validator).finish()
    };
    for path in shipped() {
        validate(&std::fs::read_to_string(path).unwrap()).exits(0);
    }
    validate("[[dir]]\npath = 'a'\nhied = ['b']")
        .exits(1)
        .says("hied");
}
