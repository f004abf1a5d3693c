//! A process's standard streams: the session's own, a pipe, or nothing.

use super::{
    exit::BrokenPipe,
    pipe::{PIPE_BYTES, Reader, Writer},
};
use crate::fs::FileStream;
use bytes::Bytes;
use parking_lot::Mutex;
use std::{
    sync::Arc,
    task::{Context, Poll, Wake, Waker, ready},
};
use tokio::sync::Notify;
use wasmhost_protocol::seam::{Notice, Output, Outside, Terminals};
use wasmtime_wasi::{
    async_trait,
    p2::{InputStream, OutputStream, Pollable, StreamError, StreamResult},
};

#[derive(Clone)]
pub(super) struct Streams {
    pub(super) stdin: Source,
    pub(super) stdout: Sink,
    pub(super) stderr: Sink,
}

#[derive(Clone)]
pub(super) enum Source {
    Session(Arc<SessionStreams>),
    Null,
    Pipe(Reader),
}

#[derive(Clone)]
pub(super) enum Sink {
    Session(Arc<SessionStreams>, Output),
    Null,
    Pipe(Writer),
}

/// What an interpreter's handle to a stream stands for.
#[derive(Clone)]
pub(super) enum OpenStream {
    Stdin,
    Stdout,
    Stderr,
    Reading(FileStream),
    Writing(FileStream),
}

/// One handle to stdout or to stderr.
pub(super) struct SinkStream {
    sink: Sink,
    /// A write that nobody can read ends the process. Most programs never look for that error, and
    /// WASI has no signal to end them.
    dies_unread: bool,
    /// What the last `check-write` still allows.
    permit: usize,
}

/// The session's ends of the three streams, which any number of processes may share.
pub(super) struct SessionStreams {
    outside: Arc<dyn Outside>,
    terminals: Terminals,
    /// `None` at the end of the input. Empty means that more has to be fetched.
    unread: Mutex<Option<Bytes>>,
    waiting: Arc<WakeAll>,
}

/// The outside keeps one waker for each stream. This one wakes every process that waits.
#[derive(Default)]
struct WakeAll(Notify);

impl Streams {
    pub(super) fn of_session(outside: Arc<dyn Outside>, terminals: Terminals) -> Self {
        let session = Arc::new(SessionStreams {
            outside,
            terminals,
            unread: Mutex::new(Some(Bytes::new())),
            waiting: Arc::default(),
        });
        Self {
            stdin: Source::Session(session.clone()),
            stdout: Sink::Session(session.clone(), Output::Stdout),
            stderr: Sink::Session(session, Output::Stderr),
        }
    }

    pub(super) fn terminals(&self) -> Terminals {
        let is_terminal = |sink: &Sink| match sink {
            Sink::Session(session, Output::Stdout) => session.terminals.stdout,
            Sink::Session(session, Output::Stderr) => session.terminals.stderr,
            Sink::Null | Sink::Pipe(_) => false,
        };
        Terminals {
            stdin: matches!(&self.stdin, Source::Session(session) if session.terminals.stdin),
            stdout: is_terminal(&self.stdout),
            stderr: is_terminal(&self.stderr),
        }
    }
}

impl SessionStreams {
    fn poll_fill(&self) -> Poll<()> {
        let mut unread = self.unread.lock();
        if unread.as_ref().is_some_and(Bytes::is_empty) {
            *unread = ready!(
                self.outside
                    .poll_input(&mut Context::from_waker(&Waker::from(self.waiting.clone())))
            );
        }
        Poll::Ready(())
    }

    fn poll_room(&self, stream: Output) -> Poll<bool> {
        self.outside.poll_output(
            stream,
            &mut Context::from_waker(&Waker::from(self.waiting.clone())),
        )
    }

    async fn wait_until(&self, holds: impl Fn(&Self) -> bool) {
        loop {
            let woken = self.waiting.0.notified();
            if holds(self) {
                return;
            }
            woken.await;
        }
    }
}

impl Wake for WakeAll {
    fn wake(self: Arc<Self>) {
        self.0.notify_waiters();
    }
}

#[async_trait]
impl Pollable for Source {
    async fn ready(&mut self) {
        match self {
            Self::Session(session) => {
                session
                    .wait_until(|session| session.poll_fill().is_ready())
                    .await
            }
            Self::Null => {}
            Self::Pipe(reader) => reader.ready().await,
        }
    }
}

impl InputStream for Source {
    fn read(&mut self, size: usize) -> StreamResult<Bytes> {
        let bytes = match self {
            Self::Session(session) => {
                // `read` must not block, so it takes only what is already there.
                _ = session.poll_fill();
                session
                    .unread
                    .lock()
                    .as_mut()
                    .map(|unread| unread.split_to(size.min(PIPE_BYTES).min(unread.len())))
            }
            Self::Null => None,
            Self::Pipe(reader) => reader.read(size),
        };
        bytes.ok_or(StreamError::Closed)
    }
}

impl Source {
    /// For the log.
    pub(super) fn name(&self) -> &'static str {
        match self {
            Self::Session(_) => "stdin",
            Self::Null => "null",
            Self::Pipe(_) => "pipe",
        }
    }
}

impl Sink {
    /// For the log.
    pub(super) fn name(&self) -> &'static str {
        match self {
            Self::Session(_, Output::Stdout) => "stdout",
            Self::Session(_, Output::Stderr) => "stderr",
            Self::Null => "null",
            Self::Pipe(_) => "pipe",
        }
    }

    /// Takes all of `bytes`, whether or not there is room.
    pub(super) fn write(&self, bytes: &[u8]) -> StreamResult<()> {
        let written = match self {
            Self::Session(session, stream) => session.outside.tell(Notice::Output(*stream, bytes)),
            Self::Null => Ok(()),
            Self::Pipe(writer) if writer.is_closed() => return Err(StreamError::Closed),
            Self::Pipe(writer) => writer.write(bytes),
        };
        written.map_err(|stopped| StreamError::Trap(stopped.into()))
    }
}

impl SinkStream {
    pub(super) fn new(sink: Sink, dies_unread: bool) -> Self {
        Self {
            sink,
            dies_unread,
            permit: 0,
        }
    }
}

#[async_trait]
impl Pollable for SinkStream {
    async fn ready(&mut self) {
        match &mut self.sink {
            Sink::Session(session, stream) => {
                session
                    .wait_until(|session| session.poll_room(*stream).is_ready())
                    .await
            }
            Sink::Null => {}
            Sink::Pipe(writer) => writer.ready().await,
        }
    }
}

impl OutputStream for SinkStream {
    fn check_write(&mut self) -> StreamResult<usize> {
        let has_room = match &self.sink {
            Sink::Session(session, stream) => match session.poll_room(*stream) {
                Poll::Ready(false) => return Err(StreamError::Closed),
                polled => polled.is_ready(),
            },
            Sink::Null => true,
            Sink::Pipe(writer) => writer.has_room(),
        };
        self.permit = if has_room { PIPE_BYTES } else { 0 };
        Ok(self.permit)
    }

    fn write(&mut self, bytes: Bytes) -> StreamResult<()> {
        // Without this check, a guest could pile up output that nobody is reading.
        let left = self.permit.checked_sub(bytes.len());
        self.permit = left
            .ok_or_else(|| StreamError::trap("the guest wrote more than check-write permitted"))?;
        match self.sink.write(&bytes) {
            Err(StreamError::Closed) if self.dies_unread => {
                Err(StreamError::Trap(BrokenPipe.into()))
            }
            written => written,
        }
    }

    /// What is written is already on its way, in order.
    fn flush(&mut self) -> StreamResult<()> {
        Ok(())
    }
}
