//! What the outside fetches from a worker: a request's body, and the staged files of a sub-task's
//! parent.

use super::channel::Channel;
use bytes::Bytes;
use futures::{FutureExt, future::BoxFuture};
use http_body::{Body, Frame};
use std::{
    pin::Pin,
    sync::{Arc, Weak},
    task::{Context, Poll, ready},
};
use wasmhost_policy::text::shorten;
use wasmhost_protocol::{
    entry::Edit,
    seam::{HttpFailure, Layer, NotMerged, Outside},
    wire::message::{Demand, Reply, ToWorker},
};

/// Something that the worker keeps for the ask `id`. Dropping this tells the worker to let it go.
struct Borrowed {
    channel: Arc<Channel>,
    id: u64,
}

/// A request's body that the guest is still writing, pulled from the worker a piece at a time.
pub(super) struct Upload {
    borrowed: Borrowed,
    pulling: Option<BoxFuture<'static, Option<Reply>>>,
}

/// The staged files of a sub-task's parent, which runs in a worker.
pub(super) struct RemoteLayer {
    borrowed: Borrowed,
    outside: Weak<dyn Outside>,
}

impl Upload {
    pub(super) fn new(channel: Arc<Channel>, id: u64) -> Self {
        Self {
            borrowed: Borrowed { channel, id },
            pulling: None,
        }
    }
}

impl Body for Upload {
    type Data = Bytes;
    type Error = HttpFailure;

    fn poll_frame(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, HttpFailure>>> {
        let Self {
            borrowed: Borrowed { channel, id },
            pulling,
        } = self.get_mut();
        let pull = || {
            channel
                .demand(Demand::Pull(*id))
                .map(|reply| Some(reply?.0))
                .boxed()
        };
        let reply = ready!(pulling.get_or_insert_with(pull).poll_unpin(cx));
        *pulling = None;
        Poll::Ready(if let Some(Reply::Pulled(piece)) = reply {
            piece.into_frame()
        } else {
            Some(Err(HttpFailure::Terminated))
        })
    }
}

impl RemoteLayer {
    pub(super) fn new(channel: Arc<Channel>, outside: Arc<dyn Outside>, id: u64) -> Self {
        Self {
            borrowed: Borrowed { channel, id },
            outside: Arc::downgrade(&outside),
        }
    }
}

impl Layer for RemoteLayer {
    fn lend(&self, roots: Vec<String>) -> BoxFuture<'_, Option<Vec<Edit>>> {
        let lending = self
            .borrowed
            .channel
            .demand(Demand::Lend(self.borrowed.id, roots));
        Box::pin(async {
            lending
                .await
                .filter(|(reply, _)| matches!(reply, Reply::Lent(true)))
                .map(|(_, edits)| edits)
        })
    }

    fn merge(&self, subtask: String, edits: Vec<Edit>) -> BoxFuture<'_, Result<(), NotMerged>> {
        let Borrowed { channel, id } = &self.borrowed;
        // The labels go first, because the guest can read these files as soon as they are merged.
        self.outside
            .upgrade()
            .inspect(|outside| channel.send(&ToWorker::Labels(outside.labels().to_vec())));
        let merging = channel.demand(Demand::Merge(*id, subtask, edits));
        Box::pin(async {
            match merging.await {
                Some((Reply::Merged(Ok(())), _)) => Ok(()),
                Some((Reply::Merged(Err(NotMerged::Conflict(path))), _)) => {
                    Err(NotMerged::Conflict(shorten(&path, 4096).into_owned()))
                }
                _ => Err(NotMerged::Stopped),
            }
        })
    }
}

impl Drop for Borrowed {
    fn drop(&mut self) {
        self.channel.send(&ToWorker::Release(self.id));
    }
}
