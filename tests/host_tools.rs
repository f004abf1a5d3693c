//! The embedder's functions, called from a guest.

use crate::support::{Sandbox, assert_has, guests::guest, records};
use serde_json::{Value, json};
use std::{convert::Infallible, sync::Arc};
use tokio::sync::{Barrier, mpsc};
use wasmhost::{ErrorKind, Host, Limit, Outcome, Report, Task, Tool};

#[derive(serde::Deserialize)]
struct Pair {
    a: u8,
    b: u8,
}

fn add() -> Tool {
    Tool::new("add", |Pair { a, b }| async move {
        a.checked_add(b).ok_or("too large")
    })
    .description("Adds.")
}

fn granting(names: &[&str]) -> String {
    names
        .iter()
        .map(|name| format!("[[tool]]\nname = '{name}'\n"))
        .collect()
}

async fn run(
    host: &Host,
    policy: &str,
    tools: impl IntoIterator<Item = Tool>,
    steps: Value,
) -> Report {
    let probe = host.load(guest("sdk_probe")).await.unwrap();
    let task = Task::new(&probe, &policy.parse().unwrap()).call("steps", json!({ "steps": steps }));
    host.run(tools.into_iter().fold(task, Task::tool))
        .await
        .unwrap()
}

#[tokio::test]
async fn a_tool_is_refused_and_unlisted_until_the_policy_grants_it() {
    let sandbox = Sandbox::new();
    let host = Host::builder()
        .home(&sandbox.home)
        .tool(add())
        .build()
        .unwrap();
    let steps = || json!(["list_tools", { "call": [["add", { "a": 1, "b": 2 }]] }]);
    let refused = run(&host, "", [], steps()).await;
    assert_eq!(
        refused.result,
        Some(json!([
            {},
            ["denied by the policy: call the tool add: no [[tool]] entry grants it"]
        ]))
    );
    assert!(records(&refused, "tool_call").is_empty());

    let allowed = run(&host, refused.denials[0].fix.as_ref().unwrap(), [], steps()).await;
    assert_eq!(allowed.result, Some(json!([{ "add": "Adds." }, [3]])));
    let (call, answer) = (
        &records(&allowed, "tool_call")[0],
        &records(&allowed, "tool_result")[0],
    );
    assert_eq!(
        (
            &call["name"],
            &call["input"]["text"],
            &answer["output"]["text"]
        ),
        (&json!("add"), &json!(r#"{"a":1,"b":2}"#), &json!("3"))
    );
    assert_has(
        sandbox.wasmhost(&["audit", "show", "last"]).stdout,
        r#"#1 add {"a":1,"b":2}"#,
    );
}

#[tokio::test]
async fn calls_run_together() {
    let (sandbox, barrier) = (Sandbox::new(), Arc::new(Barrier::new(3)));
    let meet = Tool::new("meet", move |number: u8| {
        let barrier = barrier.clone();
        async move {
            barrier.wait().await;
            Ok::<_, Infallible>(number)
        }
    });
    let report = run(
        &sandbox.host(),
        &granting(&["meet"]),
        [meet],
        json!([{ "call": [["meet", 1], ["meet", 2], ["meet", 3]] }]),
    )
    .await;
    assert_eq!(report.result, Some(json!([[1, 2, 3]])));
}

#[tokio::test]
async fn a_failure_or_a_panic_is_an_error_for_that_call_alone() {
    let sandbox = Sandbox::new();
    let early = Tool::new(
        "early",
        |_: Value| -> std::future::Ready<Result<(), Infallible>> { panic!("a private detail") },
    );
    let late = Tool::new("late", |none: Option<u8>| async move {
        Ok::<_, Infallible>(none.expect("a private detail"))
    });
    let calls = json!([["early", 0], ["late", null], ["add", { "a": 200, "b": 200 }], ["add", { "a": "x" }], ["absent", 0], ["add", { "a": 1, "b": 1 }]]);
    let report = run(
        &sandbox.host(),
        &granting(&["add", "early", "late", "absent"]),
        [add(), early, late],
        json!([{ "call": calls }]),
    )
    .await;
    let seen = report.result.as_ref().unwrap()[0].as_array().unwrap();
    assert_eq!(seen[..3], ["it panicked", "it panicked", "too large"]);
    assert_has(
        seen[3].as_str().unwrap(),
        "a: invalid type: string \"x\", expected u8",
    );
    assert_eq!(
        seen[4..],
        [json!("the host has no tool `absent`"), json!(2)]
    );
    assert!(
        report.succeeded() && report.warnings.len() == 3,
        "{report:?}"
    );
}

#[tokio::test]
async fn a_call_counts_against_the_deadline_and_ends_with_its_session() {
    let sandbox = Sandbox::new();
    for (policy, step, limit) in [
        (
            "limits.timeout = '1s'",
            json!({ "call": [["hang", 0]] }),
            Some(Limit::Timeout),
        ),
        ("", json!({ "abandon": "hang" }), None),
    ] {
        let (alive, mut all_gone) = mpsc::channel::<()>(1);
        let hang = Tool::new("hang", move |_: Value| {
            let alive = alive.clone();
            async move {
                let _alive = alive;
                std::future::pending::<Result<(), Infallible>>().await
            }
        });
        let report = run(
            &sandbox.host(),
            &format!("{policy}\n{}", granting(&["hang"])),
            [hang],
            json!([step]),
        )
        .await;
        assert_eq!(
            (report.limit, &records(&report, "tool_result")[0]["error"]),
            (limit, &json!("cancelled"))
        );
        assert_eq!(all_gone.recv().await, None);
    }
}

#[tokio::test]
async fn results_that_pile_up_meet_the_memory_limit() {
    let sandbox = Sandbox::new();
    let big = Tool::new("big", |bytes: usize| async move {
        Ok::<_, Infallible>("x".repeat(bytes))
    });
    let policy = format!("limits.memory = '8MiB'\n{}", granting(&["big"]));
    for (bytes, outcome) in [(1000, Outcome::Exited), (9 << 20, Outcome::Limit)] {
        assert_eq!(
            run(
                &sandbox.host(),
                &policy,
                [big.clone()],
                json!([{ "call": [["big", bytes]] }])
            )
            .await
            .outcome,
            outcome
        );
    }
    let slow = Tool::new("big", |_: usize| async {
        tokio::time::sleep(std::time::Duration::from_secs(3)).await;
        Ok::<_, Infallible>("")
    });
    let flood = run(
        &sandbox.host(),
        &policy,
        [slow],
        json!([{ "call": vec![json!(["big", 0]); 257] }]),
    )
    .await;
    assert_has(
        flood.result.unwrap()[0][256].as_str().unwrap(),
        "256 calls are open",
    );
}

#[tokio::test]
async fn a_subtask_has_only_the_tools_that_it_is_given() {
    let sandbox = Sandbox::new();
    let child = |policy: String| json!({ "run": { "policy": policy, "steps": [{ "call": [["add", { "a": 1, "b": 2 }]] }] } });
    let steps = json!([
        child(granting(&["add"])),
        child(String::new()),
        child(granting(&["other"]))
    ]);
    let seen = run(
        &sandbox.host(),
        &format!("subtasks.max = 9\n{}", granting(&["add"])),
        [add()],
        steps,
    )
    .await
    .result
    .unwrap();
    assert_eq!(
        (&seen[0]["result"], &seen[1]["denials"]),
        (&json!([[3]]), &json!(["call the tool add"]))
    );
    assert_has(seen[2].as_str().unwrap(), "give a sub-task the tool other");
}

#[test]
fn a_name_that_no_policy_could_grant_or_that_is_taken_is_an_error() {
    let sandbox = Sandbox::new();
    let unnamed = Tool::new("two words", |(): ()| async { Ok::<_, Infallible>(()) });
    for second in [add(), unnamed] {
        assert_eq!(
            Host::builder()
                .home(&sandbox.home)
                .tool(add())
                .tool(second)
                .build()
                .unwrap_err()
                .kind(),
            ErrorKind::Input
        );
    }
}
