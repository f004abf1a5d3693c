//! The host in a native build: whatever answers the test has given.

pub(crate) mod process;

use crate::{
    Definition, Denial, Error, Result, Value, http, json,
    log::Level,
    process::{Command, Output},
    tasks,
};
use std::{cell::RefCell, collections::BTreeMap, rc::Rc};

type Answer<In, Out> = Rc<dyn Fn(In) -> Result<Out>>;
type CommandAnswer = Rc<dyn Fn(&Command) -> Result<Output>>;

#[derive(Default)]
pub(crate) struct StandIn {
    pub(crate) http: Option<Answer<http::Request, http::Response>>,
    pub(crate) tools: BTreeMap<String, Answer<Value, Value>>,
    pub(crate) tasks: Option<Answer<tasks::Task, tasks::Report>>,
    pub(crate) commands: Option<CommandAnswer>,
    pub(crate) policy: Option<Value>,
}

thread_local! {
    pub(crate) static HOST: RefCell<StandIn> = RefCell::default();
}

pub(crate) struct Call(Result<String>);

pub(crate) struct Running(tasks::Report);

pub(crate) fn policy() -> Value {
    let empty = || json!({ "limits": {}, "env": {}, "dir": [], "http": [], "token": {}, "tool": [], "subtasks": { "max": 0 } });
    HOST.with_borrow(|host| host.policy.clone())
        .unwrap_or_else(empty)
}

pub(crate) fn budget() -> Vec<(String, u64)> {
    Vec::new()
}

pub(crate) fn last_denial() -> Option<(Denial, u64)> {
    None
}

pub(crate) fn note(level: Level, message: &str, data: Option<String>) {
    eprintln!("{level:?}: {message} {}", data.unwrap_or_default());
}

pub(crate) fn list_tools() -> Vec<Definition> {
    let define = |name: &String| Definition {
        name: name.clone(),
        description: String::new(),
        input_schema: json!({ "type": "object" }),
        output_schema: None,
    };
    HOST.with_borrow(|host| host.tools.keys().map(define).collect())
}

pub(crate) fn send(request: http::Request) -> Result<http::Response> {
    let answer = HOST.with_borrow(|host| host.http.clone());
    answer.ok_or_else(|| unanswered(format!("{} {}", request.method, request.url), "on_http"))?(
        request,
    )
}

impl Call {
    pub(crate) fn start(name: &str, input: &str) -> Self {
        let answer = HOST.with_borrow(|host| host.tools.get(name).cloned());
        let answer = answer.ok_or_else(|| unanswered(format!("call the tool {name}"), "on_tool"));
        Self(answer.and_then(|answer| Ok(answer(serde_json::from_str(input)?)?.to_string())))
    }

    pub(crate) fn wait(self) -> Result<String> {
        self.0
    }
}

impl Running {
    pub(crate) fn start(task: tasks::Task) -> Result<Self> {
        let answer = HOST.with_borrow(|host| host.tasks.clone());
        answer.ok_or_else(|| unanswered("start a sub-task".to_owned(), "on_task"))?(task).map(Self)
    }

    pub(crate) fn wait(self) -> Result<tasks::Report> {
        Ok(self.0)
    }
}

fn unanswered(target: String, function: &str) -> Error {
    Error::denied(
        target,
        format!(
            "this is a native build; give an answer with `wasmhost_guest::testing::{function}`"
        ),
    )
}
