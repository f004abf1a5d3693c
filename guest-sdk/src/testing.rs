//! Unit tests that run natively, with `cargo test`.
//!
//! A tool is an ordinary function, so call it. Whatever it asks of the host is refused, as under an
//! empty policy, until the test gives an answer here. Answers hold for the test's own thread. Files
//! are not sandboxed: `std::fs` reaches the real ones.
//!
//! ```
//! use wasmhost_guest::{http, testing};
//!
//! assert!(http::get("https://example.org/").send().is_err());
//! testing::on_http(|request| Ok(http::Response::new(200, request.url)));
//! assert_eq!(http::get("https://example.org/").send()?.text()?, "https://example.org/");
//! # Ok::<(), wasmhost_guest::Error>(())
//! ```

use crate::{
    Definition, Error, Result, Value, http,
    process::{Command, Output},
    sys::HOST,
    tasks,
    tool::{Failure, Tool},
};
use std::rc::Rc;

/// Calls a tool as the host would, with JSON: `call::<my_tool>(json!({ "a": 1 }))`.
pub fn call<T: Tool>(input: Value) -> Result<Value> {
    match T::call(&input.to_string()) {
        Ok(json) => Ok(serde_json::from_str(&json)?),
        Err(Failure::InvalidInput(why) | Failure::Failed(why)) => Err(Error::Failed(why)),
    }
}

/// A tool's name, description and schemas.
pub fn definition<T: Tool>() -> Definition {
    T::definition()
}

/// Answers HTTP requests.
pub fn on_http(answer: impl Fn(http::Request) -> Result<http::Response> + 'static) {
    HOST.with_borrow_mut(|host| host.http = Some(Rc::new(answer)));
}

/// Answers calls to the host's tool `name`.
pub fn on_tool(name: &str, answer: impl Fn(Value) -> Result<Value> + 'static) {
    HOST.with_borrow_mut(|host| host.tools.insert(name.to_owned(), Rc::new(answer)));
}

/// Stands in for sub-tasks. Start from `Report::default()`.
pub fn on_task(answer: impl Fn(tasks::Task) -> Result<tasks::Report> + 'static) {
    HOST.with_borrow_mut(|host| host.tasks = Some(Rc::new(answer)));
}

/// Stands in for processes.
pub fn on_command(answer: impl Fn(&Command) -> Result<Output> + 'static) {
    HOST.with_borrow_mut(|host| host.commands = Some(Rc::new(answer)));
}

/// Sets what [`grants::policy`](crate::grants::policy) gives. It enforces nothing.
pub fn set_policy(policy: Value) {
    HOST.with_borrow_mut(|host| host.policy = Some(policy));
}
