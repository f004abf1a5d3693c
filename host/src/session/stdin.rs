//! Where the guest's stdin comes from.

use bytes::Bytes;
use rustix::{
    event::{PollFd, PollFlags},
    io::Errno,
};
use std::{
    io,
    pin::Pin,
    task::{Context, Poll, ready},
};
use tokio::{
    io::{AsyncRead, ReadBuf},
    sync::mpsc,
};
use wasmhost_outside::oversight::TERMINAL;

const CHUNK_BYTES: usize = 64 << 10;

/// What a task has chosen as the guest's stdin.
pub(super) enum Source {
    Bytes(Bytes),
    Reader(Pin<Box<dyn AsyncRead + Send>>),
    /// This process's stdin, which is left untouched until the guest first reads.
    Process(Option<mpsc::Receiver<io::Result<Bytes>>>),
}

impl Source {
    /// The next chunk, which is empty at the end of the input.
    pub(super) fn poll_read(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<Bytes>> {
        match self {
            Self::Bytes(bytes) => Poll::Ready(Ok(std::mem::take(bytes))),
            Self::Reader(reader) => {
                let mut chunk = vec![0; CHUNK_BYTES];
                let mut buffer = ReadBuf::new(&mut chunk);
                ready!(reader.as_mut().poll_read(cx, &mut buffer))?;
                Poll::Ready(Ok(Bytes::copy_from_slice(buffer.filled())))
            }
            Self::Process(Some(chunks)) => chunks
                .poll_recv(cx)
                .map(|chunk| chunk.unwrap_or(Ok(Bytes::new()))),
            Self::Process(None) => {
                *self = Self::Process(Some(read_on_a_thread()?));
                self.poll_read(cx)
            }
        }
    }
}

/// Reads on a thread of its own, and not on tokio's blocking pool. A read of a terminal cannot be
/// cancelled, and the runtime would wait for it when it shuts down.
fn read_on_a_thread() -> io::Result<mpsc::Receiver<io::Result<Bytes>>> {
    // With room for one chunk, the thread reads only a little ahead of the guest.
    let (sender, receiver) = mpsc::channel(1);
    std::thread::Builder::new()
        .name("wasmhost-stdin".to_owned())
        .spawn(move || {
            let stdin = rustix::stdio::stdin();
            let (mut chunk, is_terminal) = (vec![0; CHUNK_BYTES], rustix::termios::isatty(stdin));
            loop {
                // Waiting first means that nothing is taken for a session that has ended.
                _ = rustix::event::poll(&mut [PollFd::new(&stdin, PollFlags::IN)], None);
                let no_prompt_is_open = is_terminal.then(|| TERMINAL.blocking_lock());
                if sender.is_closed() {
                    return;
                }
                // What woke us may have been the answer to a prompt.
                if is_terminal
                    && rustix::event::poll(
                        &mut [PollFd::new(&stdin, PollFlags::IN)],
                        Some(&Default::default()),
                    ) == Ok(0)
                {
                    continue;
                }
                let read = match rustix::io::read(stdin, &mut chunk[..]) {
                    // A stdin that cannot be read at all counts as empty.
                    Ok(0) | Err(Errno::BADF) => return,
                    Err(Errno::INTR | Errno::AGAIN) => continue,
                    read => read.map(|length| Bytes::copy_from_slice(&chunk[..length])),
                };
                // Before the send, which can wait for the guest for as long as that likes.
                drop(no_prompt_is_open);
                if sender.blocking_send(read.map_err(Into::into)).is_err() {
                    return;
                }
            }
        })?;
    Ok(receiver)
}
