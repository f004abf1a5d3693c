//! Work on the runtime's threads, which Python waits for with the GIL released or through its event
//! loop.

use crate::{events, host::Program, raise, session::Session, to_json};
use parking_lot::{Condvar, Mutex};
use pyo3::{exceptions::PyRuntimeError, prelude::*};
use std::{
    sync::{Arc, LazyLock},
    time::Duration,
};
use tokio::runtime::Runtime;
use tokio_util::sync::CancellationToken;
use wasmhost::{Denial, Report, Step};

/// With the process that started it, since its threads are in no other.
static RUNTIME: LazyLock<(std::io::Result<Runtime>, u32)> =
    LazyLock::new(|| (Runtime::new(), std::process::id()));

#[pyclass(frozen)]
pub(crate) struct Job {
    shared: Arc<(Mutex<Progress>, Condvar)>,
    cancel: CancellationToken,
}

#[derive(Default)]
struct Progress {
    is_done: bool,
    /// Stays `None` after a panic.
    outcome: Option<wasmhost::Result<Output>>,
    listener: Option<Py<PyAny>>,
}

#[derive(IntoPyObject)]
pub(crate) enum Output {
    Program(Program),
    Session(Session),
    Json(String),
    Bytes(Vec<u8>),
    /// JSON, stdout and stderr.
    Streams(String, Vec<u8>, Vec<u8>),
}

struct FinishOnDrop(Arc<(Mutex<Progress>, Condvar)>);

impl Job {
    pub(crate) fn start<F>(work: impl FnOnce(CancellationToken) -> F) -> PyResult<Self>
    where
        F: Future<Output = wasmhost::Result<Output>> + Send + 'static,
    {
        let (runtime, owner) = &*RUNTIME;
        if *owner != std::process::id() {
            return Err(PyRuntimeError::new_err(
                "this process was forked from one that had used wasmhost; start it with \
                 multiprocessing's \"spawn\" or \"forkserver\"",
            ));
        }
        let runtime = runtime
            .as_ref()
            .map_err(|cause| PyRuntimeError::new_err(format!("cannot start threads: {cause}")))?;
        let job = Self {
            shared: Arc::default(),
            cancel: CancellationToken::new(),
        };
        let (working, finish) = (work(job.cancel.clone()), FinishOnDrop(job.shared.clone()));
        runtime.spawn(async move {
            let (outcome, finish) = (working.await, finish);
            finish.0.0.lock().outcome = Some(outcome);
        });
        Ok(job)
    }
}

#[pymethods]
impl Job {
    /// Whether it is done.
    fn wait(&self, py: Python<'_>, seconds: f64) -> bool {
        py.detach(|| {
            let (mut state, done) = (self.shared.0.lock(), &self.shared.1);
            done.wait_while_for(
                &mut state,
                |state| !state.is_done,
                Duration::from_secs_f64(seconds),
            );
            state.is_done
        })
    }

    fn on_done(&self, listener: Py<PyAny>) {
        let mut state = self.shared.0.lock();
        if state.is_done {
            events::notify(listener)
        } else {
            state.listener = Some(listener)
        }
    }

    fn take(&self) -> PyResult<Output> {
        let outcome = self.shared.0.lock().outcome.take();
        outcome
            .ok_or_else(|| {
                PyRuntimeError::new_err("wasmhost panicked; please report this as a bug")
            })?
            .map_err(raise)
    }

    fn cancel(&self) {
        self.cancel.cancel();
    }
}

impl Drop for FinishOnDrop {
    fn drop(&mut self) {
        let mut state = self.0.0.lock();
        state.is_done = true;
        state.listener.take().into_iter().for_each(events::notify);
        self.0.1.notify_all();
    }
}

impl From<Report> for Output {
    fn from(report: Report) -> Self {
        Self::Streams(
            to_json(&(&report, &report.result, told(&report.denials))),
            report.stdout,
            report.stderr,
        )
    }
}

impl From<Step> for Output {
    fn from(
        Step {
            stdout,
            stderr,
            value,
            text,
            error,
            denials,
            labels,
            report,
            exit_code,
            is_interrupted,
            outputs,
            ..
        }: Step,
    ) -> Self {
        let told_in_all = report.as_ref().map(|report| told(&report.denials));
        Self::Streams(
            to_json(&(
                value,
                text,
                error,
                &denials,
                told(&denials),
                labels,
                &report,
                told_in_all,
                exit_code,
                is_interrupted,
                outputs,
            )),
            stdout,
            stderr,
        )
    }
}

fn told(denials: &[Denial]) -> Vec<Denial> {
    denials.iter().filter_map(Denial::for_guest).collect()
}
