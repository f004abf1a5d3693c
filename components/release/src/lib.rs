//! An orchestrator. It has tests written for a project, then deploys the project.
//!
//! The test writer is a program that nobody has read, so it runs as a sub-task: it can read the
//! project and write to `tests/`, and it gets neither the deploy host nor its token.

use schemars::JsonSchema;
use serde::Serialize;
use wasmhost_guest::{Result, Value, http, json, log, tasks::Task, tool};

wasmhost_guest::export!(release);

#[derive(Serialize, JsonSchema)]
struct Released {
    /// The files that the test writer added or changed.
    tests: Vec<String>,
    /// The test writer's session, for `wasmhost audit show`.
    writer_session: String,
    /// What the deploy service answered.
    deployment: Value,
}

/// Runs a test writer on the project. If it writes tests and tries nothing else, deploys the
/// project.
#[tool]
fn release(
    /// The path of the test writer's program.
    writer: &str,
    #[serde(default)] writer_args: Vec<String>,
    /// What to deploy, such as `1.4.0`.
    version: &str,
) -> Result<Released> {
    let service =
        std::env::var("DEPLOY_URL").map_err(|_| "set DEPLOY_URL under [env] in the policy")?;
    std::fs::create_dir_all("/work/tests")?;
    let policy = json!({
        "dir": [{ "path": "/work" }, { "path": "/work/tests", "access": "write" }],
        "limits": { "timeout": "30s" },
    });
    let report = Task::file(writer, policy)
        .args(writer_args)
        .run()?
        .success()?;
    if let Some(denial) = report.denials.first() {
        return Err(format!("not deployed: the test writer tried to {}", denial.target).into());
    }
    let tests: Vec<String> = report
        .changes
        .into_iter()
        .filter(|change| change.kind != "deleted")
        .map(|change| change.path)
        .collect();
    if tests.is_empty() {
        return Err("not deployed: the test writer wrote no tests".into());
    }

    log::note(
        log::Level::Info,
        "deploying",
        json!({ "version": version, "tests": tests }),
    );
    let deployment = http::post(service)
        .json(json!({ "version": version }))
        .send()?
        .success()?
        .json()?;
    Ok(Released {
        tests,
        writer_session: report.session,
        deployment,
    })
}
