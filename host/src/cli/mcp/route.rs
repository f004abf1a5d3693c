//! The way from a session's question to the call that can put it to the client.

use parking_lot::Mutex;
use std::sync::Arc;
use tokio::sync::{mpsc, oneshot};
use wasmhost_outside::oversight::{Approver, Question};
use wasmhost_policy::{Error, ErrorKind, Result};
use wasmhost_protocol::record::Answer;

/// Where the answer to a question goes. It is closed once the session has stopped waiting.
pub(crate) type Reply = oneshot::Sender<Result<Answer>>;

pub(super) type Asked = (Question, Reply);

/// Leads a session's questions to whichever call is running on it.
#[derive(Clone)]
pub(super) struct Route(Arc<Mutex<mpsc::UnboundedSender<Asked>>>);

impl Route {
    pub(super) fn new(to: mpsc::UnboundedSender<Asked>) -> Self {
        Self(Arc::new(Mutex::new(to)))
    }

    /// Sends later questions where `other` sends them, as when a new call continues a session.
    pub(super) fn follow(&self, other: &Self) {
        let to = other.0.lock().clone();
        *self.0.lock() = to;
    }

    pub(super) fn approver(&self) -> Approver {
        let route = self.clone();
        Approver::named("mcp client", move |question| {
            let (reply, answer) = oneshot::channel();
            // If the call has gone, `reply` is dropped with the message, which gives
            // the error below.
            _ = route.0.lock().send((question, reply));
            async {
                answer.await.unwrap_or_else(|_| {
                    Err(Error::new(ErrorKind::Host, "no call was waiting to ask it"))
                })
            }
        })
    }
}
