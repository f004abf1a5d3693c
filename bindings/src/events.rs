//! What the runtime's threads have for Python: a queue, and a pipe that says when to look at it.

use parking_lot::Mutex;
use pyo3::prelude::*;
use std::{
    io::{self, PipeWriter, Write},
    os::fd::IntoRawFd,
    sync::Arc,
};
use tokio::sync::oneshot;

static QUEUE: Mutex<(Vec<Event>, Option<PipeWriter>)> = Mutex::new((Vec::new(), None));

/// A function to call, with a request or with nothing.
type Event = (Arc<Py<PyAny>>, Option<Request>);
type Answer = Result<String, String>;

/// Something that waits for Python's answer.
#[pyclass(frozen)]
pub(crate) struct Request {
    #[pyo3(get)]
    payload: Vec<u8>,
    reply: Mutex<Option<oneshot::Sender<Answer>>>,
    withdrawal: Arc<Mutex<Withdrawal>>,
}

#[derive(Default)]
struct Withdrawal {
    has_happened: bool,
    listener: Option<Py<PyAny>>,
}

struct WithdrawOnDrop(Option<Arc<Mutex<Withdrawal>>>);

#[pymethods]
impl Request {
    fn succeed(&self, text: String) {
        self.answer(Ok(text));
    }

    fn fail(&self, why: String) {
        self.answer(Err(why));
    }

    /// `listener` is called if the session stops waiting.
    fn on_withdrawal(&self, listener: Py<PyAny>) {
        let mut withdrawal = self.withdrawal.lock();
        if withdrawal.has_happened {
            notify(listener)
        } else {
            withdrawal.listener = Some(listener)
        }
    }
}

impl Request {
    fn answer(&self, answer: Answer) {
        self.reply
            .lock()
            .take()
            .into_iter()
            .zip([answer])
            .for_each(|(reply, answer)| _ = reply.send(answer));
    }
}

impl Drop for WithdrawOnDrop {
    fn drop(&mut self) {
        if let Some(mut withdrawal) = self.0.as_ref().map(|shared| shared.lock()) {
            withdrawal.has_happened = true;
            withdrawal.listener.take().into_iter().for_each(notify);
        }
    }
}

/// The descriptor that has a byte for each time that the queue stops being empty.
#[pyfunction]
pub(crate) fn event_pipe() -> io::Result<i32> {
    let (reader, writer) = io::pipe()?;
    QUEUE.lock().1 = Some(writer);
    Ok(reader.into_raw_fd())
}

#[pyfunction]
pub(crate) fn take_events(py: Python<'_>) -> Vec<(Py<PyAny>, Option<Request>)> {
    let events = std::mem::take(&mut QUEUE.lock().0);
    events
        .into_iter()
        .map(|(function, request)| (function.clone_ref(py), request))
        .collect()
}

pub(crate) fn notify(function: Py<PyAny>) {
    post((Arc::new(function), None));
}

pub(crate) async fn ask(function: Arc<Py<PyAny>>, payload: Vec<u8>) -> Answer {
    let ((reply, answer), withdrawal) = (oneshot::channel(), Arc::<Mutex<Withdrawal>>::default());
    let mut guard = WithdrawOnDrop(Some(withdrawal.clone()));
    post((
        function,
        Some(Request {
            payload,
            reply: Mutex::new(Some(reply)),
            withdrawal,
        }),
    ));
    let answer = answer
        .await
        .unwrap_or_else(|_| Err("it gave no answer".to_owned()));
    guard.0 = None;
    answer
}

fn post(event: Event) {
    let (events, pipe) = &mut *QUEUE.lock();
    events.push(event);
    if let (1, Some(pipe)) = (events.len(), pipe) {
        _ = pipe.write_all(&[0]);
    }
}
