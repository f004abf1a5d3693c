//! A session of several steps.

use crate::job::{Job, Output};
use crate::{raise, to_json};
use pyo3::{prelude::*, pybacked::PyBackedBytes};
use std::sync::Arc;
use tokio::sync::{Mutex, OwnedMappedMutexGuard, OwnedMutexGuard};
use tokio_util::sync::CancellationToken;
use wasmhost::{Error, ErrorKind, Interrupter, Language, Report};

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

type Open = OwnedMappedMutexGuard<OpenOrEnded, wasmhost::Session>;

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

    /// Waits for the calls before this one.
    fn open(&self) -> impl Future<Output = wasmhost::Result<Open>> + use<> {
        let (state, id) = (self.state.clone(), self.id.clone());
        async move {
            OwnedMutexGuard::try_map(state.lock_owned().await, |state| state.open.as_mut())
                .map_err(|_| Error::new(ErrorKind::Ended, format!("session {id} is closed")))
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
    fn run(&self, source: String, labels: Vec<String>, language: Option<&str>) -> PyResult<Job> {
        let language = language
            .map(str::parse::<Language>)
            .transpose()
            .map_err(raise)?;
        let open = self.open();
        self.job(async move {
            let mut session = open.await?;
            session.add_labels(labels)?;
            Ok(match language {
                Some(language) => session.run_in(language, source).await?,
                None => session.run(source).await?,
            }
            .into())
        })
    }

    fn read_file(&self, path: String) -> PyResult<Job> {
        let open = self.open();
        self.job(async move { Ok(Output::Bytes(open.await?.read_file(&path).await?)) })
    }

    fn write_file(&self, path: String, bytes: PyBackedBytes) -> PyResult<Job> {
        let (open, bytes) = (self.open(), bytes.to_vec());
        self.job(async move {
            open.await?.write_file(&path, bytes).await?;
            Ok(Output::Bytes(Vec::new()))
        })
    }

    fn list(&self, path: String) -> PyResult<Job> {
        let open = self.open();
        self.job(async move { Ok(Output::Json(to_json(&open.await?.list(&path).await?))) })
    }

    fn diff(&self) -> PyResult<Job> {
        let open = self.open();
        self.job(async move { Ok(Output::Bytes(open.await?.diff().await?)) })
    }

    fn checkpoint(&self) -> PyResult<Job> {
        let open = self.open();
        self.job(async move {
            open.await?.checkpoint().await?;
            Ok(Output::Bytes(Vec::new()))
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
