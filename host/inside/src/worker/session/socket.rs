//! A worker's end of its socket. If the host has gone, there is nobody to tell, and the worker
//! exits.

use crate::worker::exit;
use bytes::Bytes;
use parking_lot::Mutex;
use rustix::event::{PollFd, PollFlags};
use std::{
    collections::VecDeque,
    fs::File,
    io,
    os::{fd::OwnedFd, unix::net::UnixStream},
    sync::{Arc, OnceLock},
    time::{Duration, Instant},
};
use tokio::{io::Interest, sync::Notify};
use wasmhost_policy::Limit;
use wasmhost_protocol::{
    control::{Authority, Control, Overdrawn, Stopped},
    entry::Edit,
    seam::List,
    seam::Notice,
    wire::{
        frame,
        frame::Inbox,
        message::{FromWorker, KEPT_INSIDE, Query, Room, ToWorker, Verdict},
    },
};

const BUFFER_BYTES: usize = 64 << 10;
/// The host bounds the size of each message and each list, so edits go in batches.
const EDITS_PER_MESSAGE: usize = 512;
/// What the log adds to a call's own fields.
const RECORD_BYTES: u64 = 64;
/// How often the host is told what has been spent, so that a report has about the right fuel even
/// if the worker is killed.
const ACCOUNT_EVERY_NS: u64 = 100_000_000;
/// Most verdicts come sooner than a sleeping process would wake.
const WATCH_FOR_VERDICT: Duration = Duration::from_micros(100);

/// Compiled code, as the host has sent it.
pub(super) enum Code {
    File(OwnedFd),
    Bytes(Bytes),
}

/// Queued messages are written in order, many at a time. A query blocks the whole worker until its
/// verdict arrives, so it can be made from code that cannot await.
pub struct HostSocket {
    socket: UnixStream,
    state: Mutex<Buffers>,
    /// Once the session has begun: its control, and whether other sessions spend its budget too.
    session: OnceLock<(Arc<Control>, bool)>,
    /// Wakes `listen` for messages that other code has read, which the socket will not signal
    /// again.
    has_mail: Notify,
}

struct Buffers {
    outgoing: Vec<u8>,
    /// All of `outgoing` only logs calls, so nothing that the host decides depends on it.
    has_only_calls: bool,
    inbox: Inbox,
    /// Messages that arrived while a verdict was awaited. That is in the middle of a host call that
    /// holds locks, so they are handled later.
    postponed: VecDeque<ToWorker>,
    /// What can be used before the outside has to be asked again.
    room: Room,
    accounted_at: u64,
}

impl HostSocket {
    pub(super) fn new(socket: UnixStream, inbox: Inbox) -> Arc<Self> {
        let room = Room {
            audit: 0,
            output: 0,
            time: 0,
        };
        let state = Buffers {
            outgoing: Vec::new(),
            has_only_calls: true,
            inbox,
            postponed: VecDeque::new(),
            room,
            accounted_at: 0,
        };
        Arc::new(Self {
            socket,
            state: Mutex::new(state),
            session: OnceLock::new(),
            has_mail: Notify::new(),
        })
    }

    pub(super) fn begin(&self, control: Arc<Control>, shares_budget: bool, room: Room) {
        _ = self.session.set((control, shares_budget));
        self.note_room(room);
    }

    /// Holds `message` back until the buffer is full, or until the next `send` or `flush`.
    pub(super) fn queue(&self, message: &FromWorker) {
        let mut state = self.state.lock();
        frame::encode(message, &mut state.outgoing);
        state.has_only_calls &= matches!(message, FromWorker::Notice(Notice::Call { .. }));
        if state.outgoing.len() >= BUFFER_BYTES {
            self.write_out(&mut state);
        }
    }

    /// Writes `message` and all that was queued before it. Blocks while the socket is full.
    pub fn send(&self, message: &FromWorker) {
        let mut state = self.state.lock();
        frame::encode(message, &mut state.outgoing);
        self.write_out(&mut state);
    }

    /// Writes all that is queued, with the accounts if they are due.
    pub(super) fn flush(&self) {
        let now = self
            .session
            .get()
            .map_or(0, |(control, _)| control.elapsed_ns());
        if now > self.state.lock().accounted_at + ACCOUNT_EVERY_NS {
            self.state.lock().accounted_at = now;
            self.queue_accounts();
        }
        self.write_out(&mut self.state.lock());
    }

    /// Tells the host what has been spent of the limits that only the inside counts. With a shared
    /// budget there is no need, since the host is asked about each amount.
    pub(super) fn queue_accounts(&self) {
        if let Some((control, false)) = self.session.get() {
            self.queue(&FromWorker::Spent(
                KEPT_INSIDE.map(|limit| control.spent(limit)),
            ));
        }
    }

    /// The edits belong to the next message that takes some, which the caller has to send.
    pub(super) fn queue_edits(&self, edits: Vec<Edit>) {
        let mut edits = edits.into_iter().peekable();
        while edits.peek().is_some() {
            self.queue(&FromWorker::Edits(List(
                edits.by_ref().take(EDITS_PER_MESSAGE).collect(),
            )));
        }
    }

    /// Counts what has just been queued against the room that is known to be left. When that runs
    /// out it asks the host, so that the guest stops at the very call that passes a limit.
    pub(super) fn charge(&self, limit: Limit, bytes: usize) -> Result<(), Stopped> {
        let mut state = self.state.lock();
        let (left, bytes) = match limit {
            Limit::Audit => (&mut state.room.audit, bytes as u64 + RECORD_BYTES),
            _ => (&mut state.room.output, bytes as u64),
        };
        if let Some(rest) = left.checked_sub(bytes) {
            *left = rest;
            return Ok(());
        }
        drop(state);
        // Asking for the time also sends what is queued, and brings back the new room.
        self.time_left().map(drop).ok_or(Stopped)
    }

    /// Has the host open the file at the real `path`, which it judges for itself.
    pub fn open(&self, path: &str) -> io::Result<File> {
        self.file_of(self.query(Query::Open(path)))
    }

    /// The compiled code of a `Launch::program`.
    pub(super) fn code(&self, program: &str) -> io::Result<Code> {
        match self.query(Query::Code(program)) {
            Verdict::CodeBytes(bytes) => Ok(Code::Bytes(bytes)),
            other => Ok(Code::File(self.file_of(other)?.into())),
        }
    }

    fn file_of(&self, verdict: Verdict) -> io::Result<File> {
        match verdict {
            Verdict::Opened(Ok(())) => Ok(self.state.lock().inbox.take_descriptor()?.into()),
            Verdict::Opened(Err(errno)) => Err(io::Error::from_raw_os_error(errno)),
            _ => exit(70),
        }
    }

    /// Blocks for the next message. It is for use before `listen` has started.
    pub fn wait(&self) -> io::Result<ToWorker> {
        self.state.lock().inbox.wait_for(&self.socket)
    }

    /// Hands each message to `handle`, for ever.
    pub(super) async fn listen(&self, mut handle: impl FnMut(ToWorker)) -> io::Result<()> {
        let socket = frame::watch(self.socket.try_clone()?, Interest::READABLE)?;
        loop {
            while let Some(message) = self.next()? {
                handle(message);
            }
            tokio::select! {
                ready = socket.readable() => {
                    ready?.try_io(|_| self.state.lock().inbox.fill(&self.socket, false)).ok().transpose()?;
                }
                () = self.has_mail.notified() => {}
            }
        }
    }

    fn next(&self) -> io::Result<Option<ToWorker>> {
        let mut state = self.state.lock();
        match state.postponed.pop_front() {
            None => Ok(state.inbox.next()?.map(|(message, _)| message)),
            postponed => Ok(postponed),
        }
    }

    pub(super) fn query(&self, query: Query) -> Verdict {
        let mut state = self.state.lock();
        let may_overtake = matches!(query, Query::Open(_) | Query::Disk(..));
        let queued = state.outgoing.len();
        frame::encode(&FromWorker::Query(query), &mut state.outgoing);
        // The host then logs those calls while the guest reads the file.
        if may_overtake && state.has_only_calls {
            state.outgoing.rotate_left(queued);
        }
        self.write_out(&mut state);
        self.has_mail.notify_one();
        let asked = Instant::now();
        while state.inbox.fill(&self.socket, false).is_err() && asked.elapsed() < WATCH_FOR_VERDICT
        {
            std::thread::yield_now();
        }
        loop {
            match state.inbox.wait_for(&self.socket) {
                Ok(ToWorker::Verdict(verdict)) => return verdict,
                Ok(other) => state.postponed.push_back(other),
                Err(_) => exit(70),
            }
        }
    }

    /// Writes the whole buffer. It keeps reading meanwhile: the host stops reading while much of
    /// its own is unsent, so the two would otherwise wait for each other.
    fn write_out(&self, state: &mut Buffers) {
        state.has_only_calls = true;
        let mut written = 0;
        while written < state.outgoing.len() {
            match frame::send_some(&self.socket, &state.outgoing[written..], None) {
                Ok(length) => written += length,
                Err(cause)
                    if matches!(
                        cause.kind(),
                        io::ErrorKind::WouldBlock | io::ErrorKind::Interrupted
                    ) =>
                {
                    _ = rustix::event::poll(
                        &mut [PollFd::new(&self.socket, PollFlags::IN | PollFlags::OUT)],
                        None,
                    );
                    if state.inbox.fill(&self.socket, false).is_ok() {
                        self.has_mail.notify_one();
                    }
                }
                Err(_) => exit(70),
            }
        }
        state.outgoing.clear();
        // One large message must not keep its memory for the rest of the session.
        state.outgoing.shrink_to(2 * BUFFER_BYTES);
    }

    /// The outside logs too, and sub-tasks print, so only part of what is left is this guest's to
    /// count on.
    fn note_room(&self, room: Room) {
        let share = if self.shared().is_some() { 64 } else { 1 };
        self.state.lock().room = Room {
            audit: room.audit / 2 / share,
            output: room.output / share,
            ..room
        };
    }

    /// `Some` if other sessions spend this one's budget too, so that only the host can keep the
    /// account.
    fn shared(&self) -> Option<&Self> {
        self.session
            .get()
            .filter(|(_, shares_budget)| *shares_budget)
            .map(|_| self)
    }
}

impl Authority for HostSocket {
    fn time_left(&self) -> Option<u64> {
        let Verdict::Room(room) = self.query(Query::Room) else {
            exit(70)
        };
        let room = room
            .map_err(|stop| self.session.get().map(|(control, _)| control.stop(stop)))
            .ok()?;
        self.note_room(room);
        Some(room.time)
    }

    fn spend(&self, limit: Limit, own: u64) -> Option<Result<(), Overdrawn>> {
        let Verdict::Spent(result) = self.shared()?.query(Query::Spend(limit, own)) else {
            exit(70)
        };
        Some(result)
    }

    fn remaining(&self, limit: Limit) -> Option<u64> {
        let Verdict::Remaining(amount) = self.shared()?.query(Query::Remaining(limit)) else {
            exit(70)
        };
        Some(amount)
    }
}
