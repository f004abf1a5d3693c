//! The host's end of a worker's socket. Nothing here ever waits for the worker.

use bytes::Bytes;
use parking_lot::Mutex;
use rustix::fs::{StatVfs, StatVfsMountFlags};
use serde::Serialize;
use std::{
    collections::{HashMap, VecDeque},
    fs::File,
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
use wasmhost_protocol::{
    disk::Contents,
    entry::Edit,
    wire::{
        frame,
        frame::Inbox,
        message::{Demand, Reply, ToWorker},
    },
};

/// With more than this unsent, the worker is not listened to, so it cannot pile up answers by never
/// reading.
const MAX_UNSENT_BYTES: usize = 1 << 20;

/// A socket to one worker. Messages go out in the order that they were sent.
pub struct Channel {
    socket: AsyncFd<UnixStream>,
    pub handing: Handing,
    state: Mutex<Outbox>,
}

/// Which descriptors a worker is handed. It asks for the contents of all else.
#[derive(Clone, Copy, PartialEq)]
pub enum Handing {
    All,
    OnlyCode,
    None,
}

impl Handing {
    /// Whether a `file` of code can go as a descriptor. gVisor would map one from a noexec mount, and
    /// then crash.
    pub fn passes(self, file: &File) -> bool {
        let is_executable = |it: StatVfs| !it.f_flag.contains(StatVfsMountFlags::NOEXEC);
        match self {
            Self::All => true,
            Self::OnlyCode => rustix::fs::fstatvfs(file).is_ok_and(is_executable),
            Self::None => false,
        }
    }
}

/// What is sent in place of a `file` that cannot pass.
pub fn code_bytes(file: &File) -> io::Result<Bytes> {
    Ok(file
        .read_exactly(0, file.metadata()?.len() as usize)?
        .into())
}

#[derive(Default)]
struct Outbox {
    unsent: VecDeque<Unsent>,
    unsent_bytes: usize,
    /// The task in `poll_flush`, which has to be woken when something is left for it to send.
    reader: Option<Waker>,
    /// The id of the latest demand.
    demanded: u64,
    /// Who waits for the reply to each demand.
    demands: HashMap<u64, oneshot::Sender<(Reply, Vec<Edit>)>>,
    is_closed: bool,
}

struct Unsent {
    bytes: Vec<u8>,
    sent: usize,
    /// It goes with the first bytes of its message, and only once.
    descriptor: Option<OwnedFd>,
}

impl Channel {
    pub fn new(socket: UnixStream, handing: Handing) -> io::Result<Arc<Self>> {
        Ok(Arc::new(Self {
            socket: frame::watch(socket, Interest::READABLE | Interest::WRITABLE)?,
            handing,
            state: Mutex::default(),
        }))
    }

    /// Sends `message`, or queues it. A worker that is gone shows when its socket is read.
    pub fn send(&self, message: &impl Serialize) {
        // Only copying a descriptor can fail.
        _ = self.post(message, None);
    }

    /// As `send`, with a copy of `descriptor` beside the message.
    pub fn send_with(&self, message: &impl Serialize, descriptor: BorrowedFd) -> io::Result<()> {
        self.post(message, Some(descriptor))
    }

    /// The reply, with any edits that came before it. `None` if the worker is gone.
    pub(super) fn demand(
        &self,
        demand: Demand,
    ) -> impl Future<Output = Option<(Reply, Vec<Edit>)>> + use<> {
        let ((sender, reply), mut state) = (oneshot::channel(), self.state.lock());
        state.demanded += 1;
        let id = state.demanded;
        if !state.is_closed {
            // Demands that nobody waits for any more would pile up if the worker never replied.
            state.demands.retain(|_, waiting| !waiting.is_closed());
            state.demands.insert(id, sender);
        }
        drop(state);
        self.send(&ToWorker::Demand(id, demand));
        async { reply.await.ok() }
    }

    /// Hands `reply` to whoever made the demand `id`. One that nobody waits for is dropped.
    pub(super) fn replied(&self, id: u64, reply: Reply, edits: Vec<Edit>) {
        let waiting = self.state.lock().demands.remove(&id);
        _ = waiting.map(|waiting| waiting.send((reply, edits)));
    }

    /// Drops what is unsent, and ends each demand with `None`.
    pub(super) fn close(&self) {
        *self.state.lock() = Outbox {
            is_closed: true,
            ..Outbox::default()
        };
    }

    /// Sends what is waiting. Ready once so little is left that the worker can be listened to.
    pub(super) fn poll_flush(&self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let mut state = self.state.lock();
        while !state.unsent.is_empty() {
            let Poll::Ready(mut writable) = self.socket.poll_write_ready(cx)? else {
                break;
            };
            // A failed write is no error here: a worker that has finished may have closed its end,
            // and its last words are still to be read.
            if let Ok(Err(_)) = writable.try_io(|socket| state.send_first(socket.get_ref())) {
                (state.unsent, state.unsent_bytes) = Default::default();
            }
        }
        state.reader = Some(cx.waker().clone());
        // A descriptor that waits counts against the embedding process's limit, so even one is
        // enough to stop listening.
        let is_backed_up = state.unsent_bytes > MAX_UNSENT_BYTES
            || state
                .unsent
                .iter()
                .any(|unsent| unsent.descriptor.is_some());
        if is_backed_up {
            Poll::Pending
        } else {
            Poll::Ready(Ok(()))
        }
    }

    /// Reads what the worker has sent into `inbox`. Pending while too much is unsent.
    pub fn poll_fill(&self, cx: &mut Context<'_>, inbox: &mut Inbox) -> Poll<io::Result<usize>> {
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
            // After an error the message is queued, and `poll_flush` deals with the socket.
            sent = frame::send_some(&self.socket, &bytes, descriptor).unwrap_or(0);
            descriptor = descriptor.filter(|_| sent == 0);
        }
        if sent < bytes.len() && !state.is_closed {
            let descriptor = descriptor
                .map(|descriptor| descriptor.try_clone_to_owned())
                .transpose()?;
            state.unsent_bytes += bytes.len() - sent;
            state.unsent.push_back(Unsent {
                bytes,
                sent,
                descriptor,
            });
            state.reader.take().into_iter().for_each(Waker::wake);
        }
        Ok(())
    }
}

impl Outbox {
    fn send_first(&mut self, socket: &UnixStream) -> io::Result<()> {
        let Some(first) = self.unsent.front_mut() else {
            return Ok(());
        };
        let length = frame::send_some(
            socket,
            &first.bytes[first.sent..],
            first.descriptor.as_ref().map(AsFd::as_fd),
        )?;
        (first.sent, first.descriptor) = (first.sent + length, None);
        self.unsent_bytes -= length;
        if first.sent == first.bytes.len() {
            self.unsent.pop_front();
        }
        Ok(())
    }
}
