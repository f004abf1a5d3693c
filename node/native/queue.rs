//! What the runtime's threads have for one JavaScript thread.
//!
//! JavaScript takes each event itself, and can block for the next. So it can still answer while the
//! process exits, when its event loop has stopped.

use crate::output::Output;
use napi::{
    Env, JsFunction,
    threadsafe_function::{ErrorStrategy::Fatal, ThreadsafeFunction, ThreadsafeFunctionCallMode},
};
use parking_lot::{Condvar, Mutex};
use serde_json::json;
use std::{
    collections::{HashMap, VecDeque},
    mem,
    sync::{
        Arc,
        atomic::{AtomicI64, Ordering},
    },
    time::Duration,
};
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

pub(crate) type Answer = Result<String, String>;

#[derive(Default)]
pub(crate) struct Queue {
    state: Mutex<Waiting>,
    has_event: Condvar,
    last_id: AtomicI64,
    /// Cancelled when the JavaScript thread is gone.
    alive: CancellationToken,
}

#[derive(Default)]
struct Waiting {
    /// `None` while nobody listens.
    wake: Option<ThreadsafeFunction<(), Fatal>>,
    events: VecDeque<Output>,
    requests: HashMap<i64, oneshot::Sender<Answer>>,
    scopes: HashMap<i64, CancellationToken>,
}

/// A job, and any session that it opens. JavaScript keeps its callbacks until this is dropped.
pub(crate) struct Scope {
    pub(crate) id: i64,
    pub(crate) cancel: CancellationToken,
    queue: Arc<Queue>,
}

struct WithdrawOnDrop<'a>(&'a Queue, i64);

impl Queue {
    /// `wake` is called once for each event, and does not keep the process alive.
    pub(crate) fn listen(self: &Arc<Self>, mut env: Env, wake: JsFunction) -> napi::Result<()> {
        let mut wake = wake.create_threadsafe_function(0, |_| Ok(Vec::<()>::new()))?;
        wake.unref(&env)?;
        self.state.lock().wake = Some(wake);
        env.add_env_cleanup_hook(self.clone(), |queue| {
            queue.alive.cancel();
            // Not under the lock, since dropping a session posts an event.
            let abandoned = mem::take(&mut *queue.state.lock());
            drop(abandoned);
        })?;
        Ok(())
    }

    pub(crate) fn next(&self, patience: Duration) -> Option<Output> {
        let mut state = self.state.lock();
        self.has_event
            .wait_while_for(&mut state, |it| it.events.is_empty(), patience);
        state.events.pop_front()
    }

    pub(crate) fn answer(&self, request: i64, answer: Answer) {
        if let Some(reply) = self.state.lock().requests.remove(&request) {
            _ = reply.send(answer);
        }
    }

    pub(crate) fn cancel(&self, scope: i64) {
        if let Some(token) = self.state.lock().scopes.get(&scope) {
            token.cancel();
        }
    }

    pub(crate) fn scope(self: &Arc<Self>) -> Arc<Scope> {
        let (id, cancel, queue) = (self.new_id(), self.alive.child_token(), self.clone());
        self.state.lock().scopes.insert(id, cancel.clone());
        Arc::new(Scope { id, cancel, queue })
    }

    fn new_id(&self) -> i64 {
        self.last_id.fetch_add(1, Ordering::Relaxed) + 1
    }

    fn post(&self, event: &str, id: i64, mut output: Output) {
        output.json = json!({ "event": event, "id": id, "value": output.json.take() });
        let state = &mut *self.state.lock();
        if let Some(wake) = &state.wake {
            state.events.push_back(output);
            wake.call((), ThreadsafeFunctionCallMode::NonBlocking);
            self.has_event.notify_one();
        }
    }
}

impl Scope {
    pub(crate) fn post(&self, event: &str, output: Output) {
        self.queue.post(event, self.id, output);
    }

    /// Calls the function that JavaScript has under the number `callback`.
    ///
    /// If that can never answer, this waits to be dropped with the cancelled session. An error could
    /// reach the guest first, which might then finish and commit.
    pub(crate) async fn ask(self: Arc<Self>, callback: u32, payload: Vec<u8>) -> Answer {
        match self.request(callback, payload, false).await {
            Some(answer) => answer,
            None => std::future::pending().await,
        }
    }

    /// As [`Self::ask`], but it fails instead, since even a cancelled session waits for a provider.
    pub(crate) async fn ask_provider(self: Arc<Self>, callback: u32, payload: Vec<u8>) -> Answer {
        let answer = self.request(callback, payload, true).await;
        answer.unwrap_or_else(|| Err("its JavaScript thread has ended".to_owned()))
    }

    async fn request(&self, callback: u32, payload: Vec<u8>, is_needed: bool) -> Option<Answer> {
        let (request, (reply, answer)) = (self.queue.new_id(), oneshot::channel());
        self.queue.state.lock().requests.insert(request, reply);
        let _withdrawal = WithdrawOnDrop(&self.queue, request);
        let question = json!({ "request": request, "callback": callback, "isNeeded": is_needed });
        self.post("asked", Output::of(question).with_bytes(payload));
        self.queue.alive.run_until_cancelled(answer).await?.ok()
    }
}

impl Drop for Scope {
    fn drop(&mut self) {
        self.queue.state.lock().scopes.remove(&self.id);
        self.post("released", Output::default());
    }
}

impl Drop for WithdrawOnDrop<'_> {
    fn drop(&mut self) {
        let unanswered = self.0.state.lock().requests.remove(&self.1);
        if unanswered.is_some() {
            self.0.post("withdrawn", self.1, Output::default());
        }
    }
}
