//! A session of several steps, and its jobs.

use crate::{
    failure::{Failure, Result},
    job,
    output::Output,
    queue::Queue,
    values,
};
use napi::CallContext;
use serde::Deserialize;
use std::sync::Arc;
use tokio::sync::Mutex;
use wasmhost::{ErrorKind, Interrupter};

#[derive(Clone)]
pub(crate) struct Session {
    /// `None` once it is closed.
    open: Arc<Mutex<Option<wasmhost::Session>>>,
    interrupter: Interrupter,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
enum Request {
    Run {
        source: String,
        language: Option<String>,
        labels: Vec<String>,
    },
    ReadFile(String),
    WriteFile(String),
    List(String),
    Diff,
    Labels,
    Checkpoint,
    Close,
    Cancel,
}

pub(crate) fn start(cx: &CallContext, queue: &Arc<Queue>) -> Result<i64> {
    let session: Session = values::handle(cx, 0)?;
    let (request, bytes) = (values::json(cx, 1)?, values::bytes(cx, 2)?);
    job::start(queue, |_| session.work(request, bytes))
}

pub(crate) fn interrupt(cx: &CallContext) -> Result<()> {
    values::handle::<Session>(cx, 0)?.interrupter.interrupt();
    Ok(())
}

impl Session {
    pub(crate) fn new(session: wasmhost::Session) -> Self {
        Self {
            interrupter: session.interrupter(),
            open: Arc::new(Mutex::new(Some(session))),
        }
    }

    async fn work(self, request: Request, bytes: Vec<u8>) -> Result<Output> {
        let mut open = self.open.lock().await;
        let closed = || Failure::new(ErrorKind::Ended, "the session is closed");
        let session = open.as_mut().ok_or_else(closed)?;
        Ok(match request {
            Request::Run {
                source,
                language,
                labels,
            } => {
                let language = language.map(|it| it.parse()).transpose()?;
                session.add_labels(labels)?;
                match language {
                    Some(language) => session.run_in(language, source).await?.into(),
                    None => session.run(source).await?.into(),
                }
            }
            Request::ReadFile(path) => {
                Output::default().with_bytes(session.read_file(&path).await?)
            }
            Request::WriteFile(path) => Output::of(session.write_file(&path, bytes).await?),
            Request::List(path) => Output::of(session.list(&path).await?),
            Request::Diff => Output::default().with_bytes(session.diff().await?),
            Request::Labels => Output::of(session.labels()),
            Request::Checkpoint => Output::of(session.checkpoint().await?),
            Request::Close => open.take().ok_or_else(closed)?.close().await.into(),
            Request::Cancel => open.take().ok_or_else(closed)?.cancel().await.into(),
        })
    }
}
