//! A task as Python describes it.

use crate::{
    callback::{self, ProviderParts, Sink, ToolParts},
    from_json,
    host::Program,
    policy::Policy,
    raise,
};
use pyo3::{prelude::*, pybacked::PyBackedBytes};
use std::path::PathBuf;
use wasmhost::{Host, Language, Task};

#[derive(FromPyObject)]
pub(crate) enum Source<'py> {
    Loaded(PyRef<'py, Program>),
    /// A language, and source or `None` for steps.
    Text(String, Option<String>),
    /// A name and its bytes.
    Bytes(String, PyBackedBytes),
    File(PathBuf),
}

pub(crate) enum Loader {
    Loaded(wasmhost::Program),
    Text(Language, Option<String>),
    Bytes(String, Vec<u8>),
    File(PathBuf),
}

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub(crate) struct Options<'py> {
    policy: PyRef<'py, Policy>,
    args: Vec<String>,
    stdin: PyBackedBytes,
    /// A name, and the input as JSON.
    call: Option<(String, String)>,
    trigger: Option<String>,
    traceparent: Option<String>,
    labels: Vec<String>,
    tools: Vec<ToolParts>,
    approver: Option<callback::ApproverParts>,
    token_providers: Vec<ProviderParts>,
    on_stdout: Option<Py<PyAny>>,
    on_stderr: Option<Py<PyAny>>,
}

impl Source<'_> {
    pub(crate) fn loader(self) -> PyResult<Loader> {
        Ok(match self {
            Self::Loaded(program) => Loader::Loaded(program.0.clone()),
            Self::Text(language, source) => Loader::Text(language.parse().map_err(raise)?, source),
            Self::Bytes(name, bytes) => Loader::Bytes(name, bytes.to_vec()),
            Self::File(path) => Loader::File(path),
        })
    }
}

impl Loader {
    pub(crate) async fn load(self, host: &Host) -> wasmhost::Result<wasmhost::Program> {
        match self {
            Self::Loaded(program) => Ok(program),
            Self::Text(language, Some(source)) => host.load_source(language, source).await,
            Self::Text(language, None) => host.interpreter(language).await,
            Self::Bytes(name, bytes) => host.load_bytes(&name, bytes).await,
            Self::File(path) => host.load(path).await,
        }
    }
}

impl Options<'_> {
    /// What makes the task, once its program is loaded.
    pub(crate) fn prepare(
        self,
    ) -> PyResult<impl FnOnce(&wasmhost::Program) -> Task + Send + use<>> {
        let Self {
            policy,
            args,
            stdin,
            call,
            trigger,
            traceparent,
            labels,
            tools,
            approver,
            token_providers,
            on_stdout,
            on_stderr,
        } = self;
        let (policy, stdin) = (policy.0.clone(), stdin.to_vec());
        let call = call
            .map(|(name, input)| from_json(&input).map(|input| (name, input)))
            .transpose()?;
        let tools = tools
            .into_iter()
            .map(ToolParts::build)
            .collect::<PyResult<Vec<_>>>()?;
        Ok(move |program: &wasmhost::Program| {
            let mut task = Task::new(program, &policy)
                .args(args)
                .stdin(stdin)
                .labels(labels);
            task = call
                .into_iter()
                .fold(task, |task, (name, input)| task.call(name, input));
            task = trigger.into_iter().fold(task, Task::trigger);
            task = traceparent.into_iter().fold(task, Task::traceparent);
            task = tools.into_iter().fold(task, Task::tool);
            task = approver
                .map(callback::ApproverParts::build)
                .into_iter()
                .fold(task, Task::approver);
            task = token_providers
                .into_iter()
                .map(ProviderParts::build)
                .fold(task, Task::token_provider);
            task = on_stdout
                .map(Sink::new)
                .into_iter()
                .fold(task, Task::stdout_to);
            on_stderr
                .map(Sink::new)
                .into_iter()
                .fold(task, Task::stderr_to)
        })
    }
}
