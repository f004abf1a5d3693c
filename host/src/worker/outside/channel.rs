//! The host's end of a worker's socket. Nothing here ever waits for the worker.

use crate::{
    entry::Edit,
    worker::{
        frame::{self, Inbox},
        message::{Demand, Reply, ToWorker},
    },
};
use parking_lot::Mutex;
use serde::Serialize;
use std::{
    collections::{HashMap, VecDeque},
    io,
    os::{
        fd::{AsFd, BorrowedFd, OwnedFd},
        unix::net::UnixStream,
    },
    sync::Arc,
    task::{Context, Poll, Waker, ready},
};
use tokio::{
    io::{Interest, unix::AsyncFd},
    sync::oneshot,
};

/// With more than this unsent, the worker is not listened to, so it cannot pile up answers by never reading.
const MAX_UNSENT_BYTES: usize = 1 << 20;

pub(crate) struct Channel {
    socket: AsyncFd<UnixStream>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    unsent: VecDeque<Unsent>,
    unsent_bytes: usize,
    reader: Option<Waker>,
    demanded: u64,
    demands: HashMap<u64, oneshot::Sender<(Reply, Vec<Edit>)>>,
    is_closed: bool,
}

struct Unsent {
    bytes: Vec<u8>,
    sent: usize,
    descriptor: Option<OwnedFd>,
}

impl Channel {
    pub(crate) fn new(socket: UnixStream) -> io::Result<Arc<Self>> {
        Ok(Arc::new(Self {
            socket: frame::watch(socket, Interest::READABLE | Interest::WRITABLE)?,
            state: Mutex::default(),
        }))
    }

    pub(super) fn send(&self, message: &impl Serialize) {
        _ = self.post(message, None);
    }

    pub(super) fn send_with(&self, message: &impl Serialize, descriptor: BorrowedFd) -> io::Result<()> {
        self.post(message, Some(descriptor))
    }

    /// The reply, with any edits that came before it. `None` if the worker is gone.
    pub(super) fn demand(&self, demand: Demand) -> impl Future<Output = Option<(Reply, Vec<Edit>)>> + use<> {
        let ((sender, reply), mut state) = (oneshot::channel(), self.state.lock());
        state.demanded += 1;
        let id = state.demanded;
        if !state.is_closed {
            state.demands.retain(|_, waiting| !waiting.is_closed());
            state.demands.insert(id, sender);
        }
        drop(state);
        self.send(&ToWorker::Demand(id, demand));
        async { reply.await.ok() }
    }

    pub(super) fn replied(&self, id: u64, reply: Reply, edits: Vec<Edit>) {
        let waiting = self.state.lock().demands.remove(&id);
        _ = waiting.map(|waiting| waiting.send((reply, edits)));
    }

    pub(super) fn close(&self) {
        *self.state.lock() = State { is_closed: true, ..State::default() };
    }

    /// Sends what is waiting. Ready once so little is left that the worker can be listened to.
    pub(super) fn poll_flush(&self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let mut state = self.state.lock();
        while !state.unsent.is_empty() {
            let Poll::Ready(mut writable) = self.socket.poll_write_ready(cx)? else { break };
            // A worker that has finished may have closed its end, and its last words are still to be read.
            if let Ok(Err(_)) = writable.try_io(|socket| state.send_first(socket.get_ref())) {
                (state.unsent, state.unsent_bytes) = Default::default();
            }
        }
        state.reader = Some(cx.waker().clone());
        // Each descriptor that waits is one of the embedder's.
        let is_backed_up = state.unsent_bytes > MAX_UNSENT_BYTES
            || state.unsent.iter().any(|unsent| unsent.descriptor.is_some());
        if is_backed_up { Poll::Pending } else { Poll::Ready(Ok(())) }
    }

    pub(crate) fn poll_fill(&self, cx: &mut Context<'_>, inbox: &mut Inbox) -> Poll<io::Result<usize>> {
        ready!(self.poll_flush(cx))?;
        loop {
            if let Ok(read) =
                ready!(self.socket.poll_read_ready(cx))?.try_io(|socket| inbox.fill(socket, false))
            {
                return Poll::Ready(read);
            }
        }
    }

    fn post(&self, message: &impl Serialize, mut descriptor: Option<BorrowedFd>) -> io::Result<()> {
        let (mut bytes, mut sent) = (Vec::new(), 0);
        frame::encode(message, &mut bytes);
        let mut state = self.state.lock();
        if state.unsent.is_empty() && !state.is_closed {
            sent = frame::send_some(&self.socket, &bytes, descriptor).unwrap_or(0);
            descriptor = descriptor.filter(|_| sent == 0);
        }
        if sent < bytes.len() && !state.is_closed {
            let descriptor = descriptor.map(|descriptor| descriptor.try_clone_to_owned()).transpose()?;
            state.unsent_bytes += bytes.len() - sent;
            state.unsent.push_back(Unsent { bytes, sent, descriptor });
            state.reader.take().into_iter().for_each(Waker::wake);
        }
        Ok(())
    }
}

impl State {
    fn send_first(&mut self, socket: &UnixStream) -> io::Result<()> {
        let Some(first) = self.unsent.front_mut() else { return Ok(()) };
        let length =
            frame::send_some(socket, &first.bytes[first.sent..], first.descriptor.as_ref().map(AsFd::as_fd))?;
        (first.sent, first.descriptor) = (first.sent + length, None);
        self.unsent_bytes -= length;
        if first.sent == first.bytes.len() {
            self.unsent.pop_front();
        }
        Ok(())
    }
}
