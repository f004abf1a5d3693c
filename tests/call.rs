//! Calling a component's exported functions with JSON.

use crate::support::{Run, Sandbox, WRITABLE, guests::guest};
use serde_json::{Value, json};
use wasmhost::{ErrorKind, Policy, Task};

fn call(sandbox: &Sandbox, policy: &str, name: &str, input: &str) -> Run {
    sandbox.write("task.toml", policy);
    sandbox.wasmhost(&[
        "exec",
        guest("echo_values").to_str().unwrap(),
        "--policy",
        "task.toml",
        "--call",
        name,
        "--input",
        input,
    ])
}

fn everything() -> Value {
    json!({
        "flag": true, "big": u64::MAX, "ratio": 0.1, "initial": "🦀", "bytes": [0, 255], "pair": [-128, "a\"\\"], "colour": "light-green",
        "access": ["read", "write"], "figures": ["point", { "circle": "Infinity" }], "lines": [{ "number": 1, "text": null }],
        "maybe-maybe": { "some": null }, "outcome": { "ok": null },
    })
}

#[test]
fn every_kind_of_value_goes_in_and_comes_back() {
    call(
        &Sandbox::new(),
        "",
        "echo",
        &json!({ "value": everything() }).to_string(),
    )
    .exits(0)
    .prints(&format!("{}\n", everything()));
}

#[test]
fn stdout_holds_only_the_result_and_both_ends_are_logged() {
    let sandbox = Sandbox::new();
    assert_eq!(
        call(&sandbox, "", "repeat", r#"{"text": "ab", "times": 2}"#)
            .exits(0)
            .prints("\"abab\"\n")
            .stderr,
        "repeating\n"
    );
    let shown = sandbox.wasmhost(&["audit", "show", "last"]).stdout;
    assert!(
        shown.contains(r#"input     repeat {"text":"ab","times":2}"#)
            && shown.contains(r#"result    "abab""#),
        "{shown}"
    );
}

#[test]
fn wrong_input_runs_nothing_and_names_the_field_and_the_type() {
    let sandbox = Sandbox::new();
    let mut value = everything();
    value["lines"][0]["number"] = json!("one");
    for (name, input, complaint) in [
        (
            "echo",
            json!({ "value": value }).to_string(),
            "`value.lines[0].number` must be a whole number from 0 to 4294967295 (u32), not \
             \"one\"",
        ),
        (
            "save",
            r#"{"file_name": "a", "text": ""}"#.to_owned(),
            "`file_name` is not a field; did you mean `file-name`?",
        ),
        (
            "save",
            r#"{"file-name": "a"}"#.to_owned(),
            "`text` is missing, and must be a string",
        ),
        (
            "save",
            "[]".to_owned(),
            "must be an object with `file-name`, `text`, `fail`",
        ),
        ("save", "{text: 1}".to_owned(), "--input is not JSON"),
    ] {
        call(&sandbox, "", name, &input)
            .exits(125)
            .prints("")
            .says(complaint);
    }
    assert!(sandbox.state("sessions").is_empty());
}

#[test]
fn a_name_can_be_short_while_it_is_unique_and_a_wrong_one_lists_what_is_there() {
    let sandbox = Sandbox::new();
    for name in [
        "other#ping",
        "other.ping",
        "example:values/other#ping",
        "example:values/other@1.0.0#ping",
    ] {
        call(&sandbox, "", name, "{}").exits(0).prints("\"pong\"\n");
    }
    call(&sandbox, "", "values#ping", "{}")
        .exits(0)
        .prints("null\n");
    call(&sandbox, "", "ping", "{}")
        .exits(125)
        .says("names several functions");
    for name in ["absent", "open"] {
        call(&sandbox, "", name, "{}")
            .exits(125)
            .says("`repeat`")
            .says("`example:values/values@1.0.0#save`");
    }
    sandbox
        .wasmhost(&["exec", guest("echo_values").to_str().unwrap()])
        .exits(125)
        .says("is not a command")
        .says("--call");
}

#[test]
fn a_call_is_under_the_policy_and_an_err_discards_its_changes() {
    let (sandbox, input) = (Sandbox::new(), r#"{"file-name": "a", "text": "hi"}"#);
    call(&sandbox, "", "save", input)
        .exits(1)
        .prints("{\"err\":\"NotFound\"}\n")
        .says("denied write /a");
    call(
        &sandbox,
        WRITABLE,
        "save",
        &input.replace('}', r#", "fail": true}"#),
    )
    .exits(1)
    .says("1 change discarded");
    assert!(!sandbox.has("work/a"));
    call(&sandbox, WRITABLE, "save", input)
        .exits(0)
        .prints("{\"ok\":2}\n");
    assert_eq!(sandbox.read("work/a"), "hi");
}

#[test]
fn a_result_counts_as_output() {
    let (sandbox, input) = (Sandbox::new(), r#"{"text": "x", "times": 2000}"#);
    call(&sandbox, "limits.output = '1KiB'", "repeat", input)
        .exits(124)
        .prints("")
        .says("limits.output is 1KiB");
    call(&sandbox, "limits.output = '4KiB'", "repeat", input).exits(0);
}

#[test]
fn input_or_a_result_too_large_to_log_in_full_meets_the_audit_limit() {
    let sandbox = Sandbox::new();
    let policy = |limit: &str| format!("audit.payloads = 'full'\nlimits.audit = '{limit}'");
    for input in [
        json!({ "text": "x".repeat(50_000), "times": 0 }),
        json!({ "text": "x", "times": 50_000 }),
    ] {
        call(&sandbox, &policy("32KiB"), "repeat", &input.to_string())
            .exits(124)
            .prints("")
            .says("too large to log in full");
        call(&sandbox, &policy("128KiB"), "repeat", &input.to_string()).exits(0);
    }
}

#[test]
fn five_mebibytes_of_input_arrive_from_a_file_and_from_stdin() {
    let (sandbox, text) = (Sandbox::new(), "a\\b \"q\" 🦀\n".repeat(410_000));
    let input = json!({ "text": text, "times": 1 }).to_string();
    sandbox.write("input.json", &input);
    let mut command = sandbox.command();
    command
        .arg("exec")
        .arg(guest("echo_values"))
        .args(["--call", "repeat", "--input", "-"]);
    for run in [
        call(&sandbox, "", "repeat", "@input.json"),
        sandbox.spawn(&mut command).feed(input).finish(),
    ] {
        assert!(serde_json::from_str::<String>(&run.exits(0).stdout).unwrap() == text);
    }
}

#[tokio::test]
async fn the_library_lists_functions_with_schemas_and_calls_them() {
    let sandbox = Sandbox::new();
    let host = sandbox.host();
    let program = host.load(guest("echo_values")).await.unwrap();
    let functions = host.functions(&program).await.unwrap();
    let save = functions
        .iter()
        .find(|function| function.name.ends_with("#save"))
        .unwrap();
    assert_eq!(
        (functions.len(), &save.input_schema["required"]),
        (6, &json!(["file-name", "text"]))
    );
    assert_eq!(
        save.output_schema.as_ref().unwrap()["anyOf"][0]["properties"]["ok"],
        json!({ "type": "integer", "minimum": 0, "maximum": u64::MAX })
    );

    let task = |input| Task::new(&program, &Policy::default()).call("repeat", input);
    let report = host
        .run(task(json!({ "text": "a", "times": 3 })))
        .await
        .unwrap();
    assert_eq!(
        (report.result, &report.stdout[..]),
        (Some(json!("aaa")), &b"repeating\n"[..])
    );
    assert_eq!(
        host.run(task(json!({}))).await.unwrap_err().kind(),
        ErrorKind::Input
    );
}

#[test]
fn settings_can_be_read_through_wasi_config() {
    let sandbox = Sandbox::new();
    call(&sandbox, "env.KEY = 'v'", "setting", r#"{"key": "KEY"}"#).prints("\"v\"\n");
    call(&sandbox, "", "setting", r#"{"key": "PATH"}"#).prints("null\n");
}
