//! A session of several steps.

use crate::job::{Job, Output};
use crate::raise;
use pyo3::prelude::*;
use std::sync::Arc;
use tokio::sync::Mutex;
use tokio_util::sync::CancellationToken;
use wasmhost::{Interrupter, Language, Report};

#[pyclass(frozen)]
pub(crate) struct Session {
    #[pyo3(get)]
    id: String,
    state: Arc<Mutex<OpenOrEnded>>,
    cancel: CancellationToken,
    interrupter: Interrupter,
}

/// It has one of the two.
struct OpenOrEnded {
    open: Option<wasmhost::Session>,
    report: Option<Report>,
}

impl Session {
    pub(crate) fn new(session: wasmhost::Session, cancel: CancellationToken) -> Self {
        Self {
            id: session.id().to_owned(),
            interrupter: session.interrupter(),
            state: Arc::new(Mutex::new(OpenOrEnded {
                open: Some(session),
                report: None,
            })),
            cancel,
        }
    }

    /// Cancelling the job cancels the session, and the job ends when that has.
    fn job<F: Future<Output = wasmhost::Result<Output>> + Send + 'static>(
        &self,
        work: F,
    ) -> PyResult<Job> {
        let session = self.cancel.clone();
        Job::start(|job| async move {
            let mut work = std::pin::pin!(work);
            if let Some(outcome) = job.run_until_cancelled(&mut work).await {
                return outcome;
            }
            session.cancel();
            work.await
        })
    }
}

#[pymethods]
impl Session {
    /// Gives no bytes if it is closed.
    fn run(&self, source: String, labels: Vec<String>, language: Option<&str>) -> PyResult<Job> {
        let language = language
            .map(str::parse::<Language>)
            .transpose()
            .map_err(raise)?;
        let state = self.state.clone();
        self.job(async move {
            let Some(session) = &mut state.lock().await.open else {
                return Ok(Output::Bytes(Vec::new()));
            };
            session.add_labels(labels)?;
            Ok(match language {
                Some(language) => session.run_in(language, source).await?,
                None => session.run(source).await?,
            }
            .into())
        })
    }

    fn interrupt(&self) {
        self.interrupter.interrupt();
    }

    fn end(&self, commits: bool) -> PyResult<Job> {
        if !commits {
            self.cancel.cancel();
        }
        let state = self.state.clone();
        self.job(async move {
            let mut state = state.lock().await;
            if let Some(session) = state.open.take() {
                state.report = Some(if commits {
                    session.close().await
                } else {
                    session.cancel().await
                });
            }
            Ok(state
                .report
                .clone()
                .map_or(Output::Bytes(Vec::new()), Into::into))
        })
    }
}
