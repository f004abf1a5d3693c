//! Where the guest's stdout and stderr go. One bounded queue carries both, so their order is kept
//! and a reader that stalls makes the guest wait, never the executor.

use super::terminal::TerminalFilter;
use parking_lot::Mutex;
use rustix::{
    event::{PollFd, PollFlags},
    fd::BorrowedFd,
    io::Errno,
};
use std::{
    collections::VecDeque,
    future::poll_fn,
    io,
    pin::Pin,
    task::{Context, Poll, Waker},
};
use tokio::io::{AsyncWrite, AsyncWriteExt};
use wasmhost_outside::{machine, oversight::TERMINAL};
use wasmhost_protocol::seam::Output;

/// With this much waiting for the sinks, the guest has to wait too.
const MAX_QUEUED_BYTES: usize = 256 << 10;

/// Where one of the guest's streams goes.
pub(super) enum Sink {
    /// Into the report, or the step.
    Capture,
    Writer(Pin<Box<dyn AsyncWrite + Send>>),
    /// To a descriptor of this process, through a filter if that is a terminal.
    Process(BorrowedFd<'static>, Option<TerminalFilter>),
}

/// What the guest has written, on its way to the two sinks. Arrays are indexed by `Output`.
pub(super) struct OutputQueue(Mutex<Buffered>);

#[derive(Default)]
struct Buffered {
    /// For each stream, its bytes if it is captured.
    captured: [Option<Vec<u8>>; 2],
    /// For each stream, whether a write to its sink has failed. What follows is then dropped.
    is_closed: [bool; 2],
    queue: VecDeque<(Output, Vec<u8>)>,
    /// Includes the chunk that is being written.
    queued_bytes: usize,
    /// All that has left the queue.
    delivered_bytes: u64,
    /// All that counts against `limits.output`, whether or not it was passed on.
    total_bytes: u64,
    is_ended: bool,
    /// Who waits for room, and who for the end of a step's output.
    guest: Option<Waker>,
    step: Option<Waker>,
    pump: Option<Waker>,
}

impl OutputQueue {
    pub(super) fn new(sinks: &[Sink; 2]) -> Self {
        let captured = sinks
            .each_ref()
            .map(|sink| matches!(sink, Sink::Capture).then(Vec::new));
        Self(Mutex::new(Buffered {
            captured,
            ..Buffered::default()
        }))
    }

    /// Ready once the guest may write more, with whether the stream is still open.
    pub(super) fn poll_room(&self, stream: Output, cx: &mut Context<'_>) -> Poll<bool> {
        let mut state = self.0.lock();
        let is_closed = state.is_closed[stream as usize];
        if is_closed || state.queued_bytes < MAX_QUEUED_BYTES {
            return Poll::Ready(!is_closed);
        }
        state.guest = Some(cx.waker().clone());
        Poll::Pending
    }

    /// Passes on as much of `bytes` as there is `room` for, and returns the total that the guest
    /// has written.
    pub(super) fn push(&self, stream: Output, bytes: &[u8], room: u64) -> u64 {
        let state = &mut *self.0.lock();
        let allowed = &bytes[..room.min(bytes.len() as u64) as usize];
        state.total_bytes += bytes.len() as u64;
        if let Some(captured) = &mut state.captured[stream as usize] {
            captured.extend_from_slice(allowed);
        } else if !allowed.is_empty() {
            // Small writes are joined, so that each does not cost a write to the sink.
            match state.queue.back_mut() {
                Some((last, chunk)) if *last == stream => chunk.extend_from_slice(allowed),
                _ => state.queue.push_back((stream, allowed.to_vec())),
            }
            state.queued_bytes += allowed.len();
            state.pump.take().into_iter().for_each(Waker::wake);
        }
        state.total_bytes
    }

    /// Waits until the sinks have all that was written so far. A process in the background may go on
    /// writing, so the queue need never be empty.
    pub(super) async fn drain(&self) {
        let written = {
            let state = self.0.lock();
            state.delivered_bytes + state.queued_bytes as u64
        };
        poll_fn(|cx| {
            let mut state = self.0.lock();
            if state.delivered_bytes >= written {
                return Poll::Ready(());
            }
            state.step = Some(cx.waker().clone());
            Poll::Pending
        })
        .await;
    }

    /// Adds to the total for bytes that leave by another way, such as a step's value.
    pub(super) fn count_as_output(&self, bytes: usize) {
        self.0.lock().total_bytes += bytes as u64;
    }

    /// Lets [`Self::pump`] return once the queue is empty.
    pub(super) fn end(&self) {
        self.0.lock().is_ended = true;
    }

    pub(super) fn total_bytes(&self) -> u64 {
        self.0.lock().total_bytes
    }

    /// What stdout and stderr have captured since the last call. Capturing goes on.
    pub(super) fn take_captured(&self) -> [Vec<u8>; 2] {
        self.0
            .lock()
            .captured
            .each_mut()
            .map(|captured| captured.as_mut().map(std::mem::take).unwrap_or_default())
    }

    /// Moves the queue into `sinks`, until it is ended and empty. `failed` hears of each error
    /// except a broken pipe, which only means that the reader has gone.
    pub(super) async fn pump(&self, mut sinks: [Sink; 2], failed: impl Fn(Output, io::Error)) {
        while let Some((stream, chunk)) = poll_fn(|cx| self.poll_next(cx)).await {
            let length = chunk.len();
            let is_closed = self.0.lock().is_closed[stream as usize];
            let written = if is_closed {
                Ok(())
            } else {
                sinks[stream as usize].write(chunk).await
            };
            let mut state = self.0.lock();
            state.queued_bytes -= length;
            state.delivered_bytes += length as u64;
            state.is_closed[stream as usize] |= written.is_err();
            [state.guest.take(), state.step.take()]
                .into_iter()
                .flatten()
                .for_each(Waker::wake);
            drop(state);
            written
                .err()
                .filter(|cause| cause.kind() != io::ErrorKind::BrokenPipe)
                .into_iter()
                .for_each(|cause| failed(stream, cause));
        }
        // A filter may still hold the start of a sequence, or have a colour to reset.
        for sink in sinks {
            if let Sink::Process(fd, Some(filter)) = sink {
                _ = Sink::Process(fd, None).write(filter.finish()).await;
            }
        }
    }

    fn poll_next(&self, cx: &mut Context<'_>) -> Poll<Option<(Output, Vec<u8>)>> {
        let mut state = self.0.lock();
        if state.queue.is_empty() && !state.is_ended {
            state.pump = Some(cx.waker().clone());
            return Poll::Pending;
        }
        Poll::Ready(state.queue.pop_front())
    }
}

impl Sink {
    pub(super) fn process(fd: BorrowedFd<'static>, is_terminal: bool) -> Self {
        Self::Process(fd, is_terminal.then(TerminalFilter::default))
    }

    async fn write(&mut self, chunk: Vec<u8>) -> io::Result<()> {
        match self {
            Self::Writer(writer) => {
                writer.write_all(&chunk).await?;
                writer.flush().await
            }
            Self::Process(fd, filter) if !chunk.is_empty() => {
                // A guest must not print over a question that a person is being asked.
                let _no_prompt_is_open = if filter.is_some() {
                    Some(TERMINAL.lock().await)
                } else {
                    None
                };
                let (fd, chunk) = (
                    *fd,
                    filter
                        .as_mut()
                        .map(|filter| filter.push(&chunk))
                        .unwrap_or(chunk),
                );
                match write_without_waiting(fd, &chunk) {
                    written if written == chunk.len() => Ok(()),
                    written => machine::blocking(move || write_fd(fd, &chunk[written..])).await,
                }
            }
            _ => Ok(()),
        }
    }
}

/// Writes as much as the system takes at once, which spares a short command a thread. An error
/// counts as nothing written, and the blocking write that follows meets it again.
#[cfg(target_os = "linux")]
fn write_without_waiting(fd: BorrowedFd<'_>, bytes: &[u8]) -> usize {
    rustix::io::pwritev2(
        fd,
        &[io::IoSlice::new(bytes)],
        // This offset means the descriptor's own position.
        u64::MAX,
        rustix::io::ReadWriteFlags::NOWAIT,
    )
    .unwrap_or(0)
}

#[cfg(not(target_os = "linux"))]
fn write_without_waiting(_: BorrowedFd<'_>, _: &[u8]) -> usize {
    0
}

/// Writes all of `bytes`, also to a pipe that the parent process has made non-blocking.
pub(crate) fn write_fd(fd: BorrowedFd<'_>, mut bytes: &[u8]) -> io::Result<()> {
    while !bytes.is_empty() {
        match rustix::io::write(fd, bytes) {
            Ok(written) => bytes = &bytes[written..],
            Err(Errno::AGAIN | Errno::INTR) => {
                _ = rustix::event::poll(&mut [PollFd::new(&fd, PollFlags::OUT)], None)
            }
            Err(cause) => return Err(cause.into()),
        }
    }
    Ok(())
}
