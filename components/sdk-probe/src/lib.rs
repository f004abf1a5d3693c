//! A guest that uses the SDK as its input says, and returns what it saw.

use schemars::JsonSchema;
use serde::Deserialize;
use std::io::Read;
use wasmhost_guest::{
    Result, Value, grants, http, json, log,
    tasks::{Report, Running, Task},
    tool, tools,
};

wasmhost_guest::export!(steps, fail);

/// Each gives one item of the result: a value, or the text of an error.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Step {
    Policy,
    Budget,
    LastDenial,
    Note(String, Value),
    Read(String),
    Write(String, String),
    Remove(String),
    Rename(String, String),
    Spin(u64),
    /// Sends this many bytes, and gives the length of the answer.
    Upload(String, u64),
    Get(String),
    ListTools,
    /// Starts them all, then waits for each.
    Call(Vec<(String, Value)>),
    /// Starts a call, and leaves it running.
    Abandon(String),
    /// Runs a sub-task. The others here start one, wait for the oldest, and drop it.
    Run(Subtask),
    Start(Subtask),
    Wait,
    Cancel,
}

#[derive(Deserialize, JsonSchema)]
struct Subtask {
    /// TOML as a string, or JSON. `None` is this session's own.
    policy: Option<Value>,
    /// For this program. Without them, `file` runs with `args`.
    steps: Option<Value>,
    file: Option<String>,
    #[serde(default)]
    inline: bool,
    #[serde(default)]
    args: Vec<String>,
    #[serde(default)]
    stdin: String,
}

/// Does each step.
#[tool]
fn steps(steps: Vec<Step>) -> Vec<Value> {
    let mut running = Vec::new();
    let seen = steps
        .into_iter()
        .map(|step| run(step, &mut running).unwrap_or_else(|error| error.to_string().into()))
        .collect();
    // What is still running is left to the end of the session.
    std::mem::forget(running);
    seen
}

/// Writes a file, then fails.
#[tool]
fn fail(path: &str) -> Result<()> {
    std::fs::write(path, "half")?;
    Err("it went wrong".into())
}

fn run(step: Step, running: &mut Vec<Running>) -> Result<Value> {
    match step {
        Step::Policy => return Ok(grants::policy()),
        Step::Budget => return Ok(json!(grants::budget())),
        Step::LastDenial => return Ok(json!(grants::last_denial().map(|denial| denial.target))),
        Step::Read(path) => return Ok(std::fs::read_to_string(path)?.into()),
        Step::Upload(url, bytes) => {
            let mut response = http::post(url)
                .stream(std::io::repeat(b'x').take(bytes))
                .send()?;
            return Ok(std::io::copy(&mut response, &mut std::io::sink())?.into());
        }
        Step::Get(url) => return Ok(http::get(url).send()?.success()?.text()?.into()),
        Step::ListTools => {
            return Ok(tools::list()
                .into_iter()
                .map(|tool| (tool.name, tool.description))
                .collect());
        }
        Step::Call(calls) => {
            let started: Vec<_> = calls
                .iter()
                .map(|(name, input)| tools::start(name, input))
                .collect();
            return Ok(started
                .into_iter()
                .map(|call| {
                    call.wait()
                        .unwrap_or_else(|error| Value::from(error.to_string()))
                })
                .collect());
        }
        Step::Run(subtask) => return start(subtask)?.wait().map(show),
        Step::Wait => return running.remove(0).wait().map(show),
        Step::Note(message, data) => log::note(log::Level::Warn, &message, data),
        Step::Write(path, text) => std::fs::write(path, text)?,
        Step::Remove(path) => {
            std::fs::remove_file(&path).or_else(|_| std::fs::remove_dir_all(&path))?
        }
        Step::Rename(from, to) => std::fs::rename(from, to)?,
        Step::Spin(times) => (0..times).for_each(|n| _ = std::hint::black_box(n)),
        Step::Abandon(name) => std::mem::forget(tools::start(&name, json!({}))),
        Step::Start(subtask) => running.push(start(subtask)?),
        Step::Cancel => drop(running.remove(0)),
    }
    Ok(Value::Null)
}

fn start(
    Subtask {
        policy,
        steps,
        file,
        inline,
        args,
        stdin,
    }: Subtask,
) -> Result<Running> {
    let policy = policy.unwrap_or_else(grants::policy);
    let policy = policy
        .as_str()
        .map_or_else(|| policy.to_string(), str::to_owned);
    match file {
        Some(path) if inline => Task::inline(&path, std::fs::read(&path)?, policy).args(args),
        Some(path) => Task::file(path, policy).args(args),
        None => Task::same(policy).call("steps", json!({ "steps": steps })),
    }
    .stdin(stdin)
    .start()
}

fn show(report: Report) -> Value {
    json!({
        "session": report.session,
        "outcome": report.outcome,
        "limit": report.limit,
        "message": report.message,
        "commit": report.commit,
        "changes": report.changes.into_iter().map(|change| format!("{} {}", change.kind, change.path)).collect::<Vec<_>>(),
        "denials": report.denials.into_iter().map(|denial| denial.target).collect::<Vec<_>>(),
        "stdout": String::from_utf8_lossy(&report.stdout),
        "result": report.result,
    })
}
