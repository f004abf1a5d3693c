//! An outgoing body: the guest writes at one end, and the connection reads at the other.
//!
//! Until the connection starts to read, every write is accepted and counted against the limits.
//! Making the guest wait then would hang one that writes its whole body before it calls `handle`.

use bytes::{Bytes, BytesMut};
use http_body::{Body, Frame, SizeHint};
use parking_lot::Mutex;
use std::{
    future::poll_fn,
    pin::Pin,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    task::{Context, Poll, Waker},
};
use wasmhost_policy::{Limit, units::rounded_size};
use wasmhost_protocol::control::Control;
use wasmtime_wasi::{
    async_trait,
    p2::{DynOutputStream, OutputStream, Pollable, StreamError, StreamResult},
};
use wasmtime_wasi_http::{Error, p2::bindings::http::types::ErrorCode};

/// The most that one write takes, and how far the guest may run ahead of the connection.
const WINDOW_BYTES: usize = 256 << 10;

/// The `outgoing-body` resource. Dropping it unfinished aborts the request.
pub(super) struct OutgoingBody {
    pipe: Arc<Mutex<Pipe>>,
    writer: Option<Writer>,
}

/// The connection's end.
pub(super) struct Reader(Arc<Mutex<Pipe>>);

struct Writer {
    pipe: Arc<Mutex<Pipe>>,
    control: Arc<Control>,
}

#[derive(Default)]
struct Pipe {
    buffer: BytesMut,
    /// The bytes in all of the session's buffers.
    unsent: Arc<AtomicU64>,
    /// All that the guest has written, sent or not.
    written: u64,
    /// The `content-length`, if there is one.
    declared: Option<u64>,
    /// `Some(false)` if the body was abandoned.
    finished: Option<bool>,
    /// The connection has asked for data, so it is safe to make the guest wait for it.
    is_being_read: bool,
    reader_has_gone: bool,
    reader: Option<Waker>,
    writer: Option<Waker>,
}

impl OutgoingBody {
    /// `declared` is the `content-length`, if there is one.
    pub(super) fn new(
        declared: Option<u64>,
        unsent: Arc<AtomicU64>,
        control: Arc<Control>,
    ) -> (Self, Reader) {
        let pipe = Arc::new(Mutex::new(Pipe {
            declared,
            unsent,
            ..Pipe::default()
        }));
        (
            Self {
                pipe: pipe.clone(),
                writer: Some(Writer {
                    pipe: pipe.clone(),
                    control,
                }),
            },
            Reader(pipe),
        )
    }

    /// `None` after the first time: a body has one stream.
    pub(super) fn take_stream(&mut self) -> Option<DynOutputStream> {
        Some(Box::new(self.writer.take()?))
    }

    /// Fails, and so aborts the request, if the body's length is not the declared one.
    pub(super) fn finish(self) -> Result<(), ErrorCode> {
        let mut pipe = self.pipe.lock();
        if pipe
            .declared
            .is_some_and(|declared| declared != pipe.written)
        {
            return Err(ErrorCode::HttpRequestBodySize(Some(pipe.written)));
        }
        pipe.finished = Some(true);
        Ok(())
    }
}

impl Drop for OutgoingBody {
    fn drop(&mut self) {
        let mut pipe = self.pipe.lock();
        pipe.finished.get_or_insert(false);
        wake(&mut pipe.reader);
    }
}

impl Pipe {
    fn is_full(&self) -> bool {
        self.is_being_read && self.buffer.len() >= WINDOW_BYTES
    }

    /// A connection lets go of a body as soon as it has the declared length, and that is no error.
    fn is_broken(&self) -> bool {
        self.reader_has_gone && self.declared != Some(self.written)
    }

    fn drain(&mut self) -> Bytes {
        self.unsent.fetch_sub(self.buffer.len() as u64, Relaxed);
        wake(&mut self.writer);
        std::mem::take(&mut self.buffer).freeze()
    }
}

#[async_trait]
impl Pollable for Writer {
    async fn ready(&mut self) {
        poll_fn(|cx| {
            let mut pipe = self.pipe.lock();
            if !pipe.is_full() {
                return Poll::Ready(());
            }
            pipe.writer = Some(cx.waker().clone());
            Poll::Pending
        })
        .await;
    }
}

impl OutputStream for Writer {
    fn check_write(&mut self) -> StreamResult<usize> {
        self.flush()?;
        Ok(if self.pipe.lock().is_full() {
            0
        } else {
            WINDOW_BYTES
        })
    }

    fn write(&mut self, bytes: Bytes) -> StreamResult<()> {
        if bytes.len() > WINDOW_BYTES {
            return Err(StreamError::trap(
                "the guest wrote more than check-write permitted",
            ));
        }
        let mut pipe = self.pipe.lock();
        if pipe.is_broken() {
            return Err(StreamError::Closed);
        }
        pipe.written += bytes.len() as u64;
        if pipe
            .declared
            .is_some_and(|declared| pipe.written > declared)
        {
            return Err(StreamError::LastOperationFailed(
                ErrorCode::HttpRequestBodySize(Some(pipe.written)).into(),
            ));
        }
        let unsent = pipe.unsent.fetch_add(bytes.len() as u64, Relaxed) + bytes.len() as u64;
        pipe.buffer.extend_from_slice(&bytes);
        // Until the connection reads, these limits are all that bounds the buffers.
        for limit in [Limit::HttpBytes, Limit::Memory] {
            let admitted = self.control.admit(limit, unsent, || {
                format!(
                    "the guest has written {} of request bodies that are not yet sent",
                    rounded_size(unsent)
                )
            });
            admitted.map_err(|stopped| StreamError::Trap(stopped.into()))?;
        }
        wake(&mut pipe.reader);
        Ok(())
    }

    fn flush(&mut self) -> StreamResult<()> {
        if self.pipe.lock().is_broken() {
            Err(StreamError::Closed)
        } else {
            Ok(())
        }
    }
}

impl Body for Reader {
    type Data = Bytes;
    type Error = Error;

    fn poll_frame(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Error>>> {
        let mut pipe = self.0.lock();
        pipe.is_being_read = true;
        match pipe.finished {
            // An error and not an end, or the server could take part of a body for the whole.
            Some(false) => Poll::Ready(Some(Err(Error::HttpProtocolError))),
            _ if !pipe.buffer.is_empty() => Poll::Ready(Some(Ok(Frame::data(pipe.drain())))),
            Some(true) => Poll::Ready(None),
            None => {
                pipe.reader = Some(cx.waker().clone());
                Poll::Pending
            }
        }
    }

    /// A body that is already whole can go with a `content-length`, which every server understands.
    fn size_hint(&self) -> SizeHint {
        let pipe = self.0.lock();
        let is_whole = pipe.finished == Some(true);
        if is_whole {
            SizeHint::with_exact(pipe.buffer.len() as u64)
        } else {
            SizeHint::new()
        }
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        let mut pipe = self.0.lock();
        pipe.reader_has_gone = true;
        // Takes the bytes off `unsent`, and wakes a guest that waits for room.
        pipe.drain();
    }
}

fn wake(waiting: &mut Option<Waker>) {
    if let Some(waker) = waiting.take() {
        waker.wake();
    }
}
