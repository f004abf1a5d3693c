//! Counting what a connection receives, below TLS and HTTP.
//!
//! Those layers swallow bytes that no response ever shows: interim answers, chunk framing, padding,
//! and all that a proxy says. Here a server can send nothing that `limits.http_bytes` and the clock
//! do not see.

use super::{dial::Io, exchange::Exchanges};
use std::{
    io,
    io::IoSlice,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

pub(super) fn metered(io: Box<dyn Io>, exchanges: &Arc<Exchanges>) -> Box<dyn Io> {
    Box::new(Metered {
        io,
        exchanges: exchanges.clone(),
    })
}

struct Metered {
    io: Box<dyn Io>,
    exchanges: Arc<Exchanges>,
}

impl AsyncRead for Metered {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let before = buffer.filled().len();
        ready!(Pin::new(&mut self.io).poll_read(cx, buffer))?;
        let passed = self
            .exchanges
            .control
            .check()
            .and_then(|_| self.exchanges.charge(buffer.filled().len() - before));
        // A read that fails must not also have filled the buffer.
        Poll::Ready(passed.map_err(|stopped| {
            buffer.set_filled(before);
            io::Error::other(stopped.to_string())
        }))
    }
}

impl AsyncWrite for Metered {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.io).poll_write(cx, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.io).poll_write_vectored(cx, slices)
    }

    fn is_write_vectored(&self) -> bool {
        self.io.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.io).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.io).poll_shutdown(cx)
    }
}
