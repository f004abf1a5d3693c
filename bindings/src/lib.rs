//! `wasmhost._native`: the library as jobs and JSON. The Python beside it gives those their types.
//!
//! No thread of the runtime ever takes the GIL, so none can hang or crash an interpreter that is
//! shutting down.

mod callback;
mod events;
mod host;
mod job;
mod policy;
mod session;
mod task;

use pyo3::prelude::*;
use std::{error::Error, ffi::OsString, io, path::PathBuf};

#[pymodule(name = "_native")]
mod native {
    #[pymodule_export]
    use super::{
        command,
        events::{Request, event_pipe, take_events},
        host::{Host, Program},
        installed_as,
        job::Job,
        policy::Policy,
        session::Session,
    };

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}

/// Runs the `wasmhost` command, and returns its exit status.
#[pyfunction]
fn command(py: Python<'_>, args: Vec<OsString>) -> u8 {
    py.detach(|| wasmhost::cli::main(args))
}

/// `file` is this library, beside which its interpreters lie.
#[pyfunction]
fn installed_as(file: PathBuf) {
    wasmhost::packaged_as(file);
}

fn raise(error: wasmhost::Error) -> PyErr {
    let cause = error.source().and_then(|it| it.downcast_ref::<io::Error>());
    let details = (
        error.to_string(),
        format!("{:?}", error.kind()),
        error.help(),
        cause.map(|it| format!("{:?}", it.kind())),
    );
    Python::attach(|py| {
        let made = py
            .import("wasmhost._errors")
            .and_then(|module| module.call_method1("from_native", details));
        made.map_or_else(|failure| failure, PyErr::from_value)
    })
}

fn to_json(value: &impl serde::Serialize) -> String {
    serde_json::json!(value).to_string()
}

fn from_json(text: &str) -> PyResult<serde_json::Value> {
    serde_json::from_str(text)
        .map_err(|cause| pyo3::exceptions::PyValueError::new_err(cause.to_string()))
}
