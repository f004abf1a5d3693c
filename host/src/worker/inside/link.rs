//! A worker's end of its socket. If the host has gone, there is nobody to tell, and the worker exits.

use crate::{
    Limit,
    budget::Overdrawn,
    control::{Authority, Control, Stopped},
    entry::Edit,
    worker::{
        entry::exit,
        frame::{self, Inbox},
        message::{FromWorker, KEPT_INSIDE, List, Query, Room, ToWorker, Verdict},
    },
};
use parking_lot::Mutex;
use rustix::event::{PollFd, PollFlags};
use std::{
    collections::VecDeque,
    fs::File,
    io,
    os::unix::net::UnixStream,
    sync::{Arc, OnceLock},
};
use tokio::{io::Interest, sync::Notify};

const BUFFER_BYTES: usize = 64 << 10;
const EDITS_PER_MESSAGE: usize = 512;
/// What the log adds to a call's own fields.
const RECORD_BYTES: u64 = 64;
/// So that a report has about the right fuel even if the worker is killed.
const ACCOUNT_EVERY_NS: u64 = 100_000_000;

pub(super) struct Link {
    socket: UnixStream,
    state: Mutex<State>,
    /// With whether other sessions spend its budget too.
    session: OnceLock<(Arc<Control>, bool)>,
    has_mail: Notify,
}

struct State {
    outgoing: Vec<u8>,
    inbox: Inbox,
    /// Arrived while a verdict was awaited, in the middle of a host call that holds locks.
    postponed: VecDeque<ToWorker>,
    /// What can be used before the outside has to be asked again.
    room: Room,
    accounted_at: u64,
}

impl Link {
    pub(super) fn new(socket: UnixStream, inbox: Inbox) -> Arc<Self> {
        let room = Room { audit: 0, output: 0, time: 0 };
        let state = State { outgoing: Vec::new(), inbox, postponed: VecDeque::new(), room, accounted_at: 0 };
        Arc::new(Self { socket, state: Mutex::new(state), session: OnceLock::new(), has_mail: Notify::new() })
    }

    pub(super) fn begin(&self, control: Arc<Control>, shares_budget: bool, room: Room) {
        _ = self.session.set((control, shares_budget));
        self.note_room(room);
    }

    pub(super) fn queue(&self, message: &FromWorker) {
        let mut state = self.state.lock();
        frame::encode(message, &mut state.outgoing);
        if state.outgoing.len() >= BUFFER_BYTES {
            self.write_out(&mut state);
        }
    }

    pub(super) fn send(&self, message: &FromWorker) {
        let mut state = self.state.lock();
        frame::encode(message, &mut state.outgoing);
        self.write_out(&mut state);
    }

    pub(super) fn flush(&self) {
        let now = self.session.get().map_or(0, |(control, _)| control.elapsed_ns());
        if now > self.state.lock().accounted_at + ACCOUNT_EVERY_NS {
            self.state.lock().accounted_at = now;
            self.queue_accounts();
        }
        self.write_out(&mut self.state.lock());
    }

    pub(super) fn queue_accounts(&self) {
        if let Some((control, false)) = self.session.get() {
            self.queue(&FromWorker::Spent(KEPT_INSIDE.map(|limit| control.spent(limit))));
        }
    }

    pub(super) fn queue_edits(&self, edits: Vec<Edit>) {
        let mut edits = edits.into_iter().peekable();
        while edits.peek().is_some() {
            self.queue(&FromWorker::Edits(List(edits.by_ref().take(EDITS_PER_MESSAGE).collect())));
        }
    }

    /// For what has just been queued. Near a limit it asks, so that the guest stops at the very call that passes it.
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
        self.time_left().map(drop).ok_or(Stopped)
    }

    pub(super) fn open(&self, path: &str) -> io::Result<File> {
        match self.query(Query::Open(path)) {
            Verdict::Opened(Ok(())) => Ok(self.state.lock().inbox.take_descriptor()?.into()),
            Verdict::Opened(Err(errno)) => Err(io::Error::from_raw_os_error(errno)),
            _ => exit(70),
        }
    }

    pub(super) fn wait(&self) -> io::Result<ToWorker> {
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

    fn query(&self, query: Query) -> Verdict {
        self.send(&FromWorker::Query(query));
        let mut state = self.state.lock();
        self.has_mail.notify_one();
        loop {
            match state.inbox.wait_for(&self.socket) {
                Ok(ToWorker::Verdict(verdict)) => return verdict,
                Ok(other) => state.postponed.push_back(other),
                Err(_) => exit(70),
            }
        }
    }

    /// Reads meanwhile, because the outside stops reading while much of its own is unsent.
    fn write_out(&self, state: &mut State) {
        let mut written = 0;
        while written < state.outgoing.len() {
            match frame::send_some(&self.socket, &state.outgoing[written..], None) {
                Ok(length) => written += length,
                Err(cause)
                    if matches!(cause.kind(), io::ErrorKind::WouldBlock | io::ErrorKind::Interrupted) =>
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
        state.outgoing.shrink_to(2 * BUFFER_BYTES);
    }

    /// The outside logs too, and sub-tasks print, so only part of what is left is this guest's to count on.
    fn note_room(&self, room: Room) {
        let share = if self.shared().is_some() { 64 } else { 1 };
        self.state.lock().room = Room { audit: room.audit / 2 / share, output: room.output / share, ..room };
    }

    fn shared(&self) -> Option<&Self> {
        self.session.get().filter(|(_, shares_budget)| *shares_budget).map(|_| self)
    }
}

impl Authority for Link {
    fn time_left(&self) -> Option<u64> {
        let Verdict::Room(room) = self.query(Query::Room) else { exit(70) };
        let room = room.map_err(|stop| self.session.get().map(|(control, _)| control.stop(stop))).ok()?;
        self.note_room(room);
        Some(room.time)
    }

    fn spend(&self, limit: Limit, own: u64) -> Option<Result<(), Overdrawn>> {
        let Verdict::Spent(result) = self.shared()?.query(Query::Spend(limit, own)) else { exit(70) };
        Some(result)
    }

    fn remaining(&self, limit: Limit) -> Option<u64> {
        let Verdict::Remaining(amount) = self.shared()?.query(Query::Remaining(limit)) else { exit(70) };
        Some(amount)
    }
}
