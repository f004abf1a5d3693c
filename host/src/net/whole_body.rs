//! Request bodies that cannot simply stream: one that flow may cut off, and one that a person must see whole.

use crate::{
    control::Control,
    policy::{Limit, units::rounded_size},
    seam::{self, HttpFailure},
};
use bytes::{Bytes, BytesMut};
use http_body::{Body, Frame, SizeHint};
use http_body_util::BodyExt;
use std::{
    pin::Pin,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    task::{Context, Poll, ready},
};

/// Passes each piece of `body` on only while `is_open`.
pub(super) fn guard(body: seam::Body, is_open: impl Fn() -> bool + Send + Unpin + 'static) -> seam::Body {
    Guarded { body, is_open }.boxed_unsync()
}

struct Guarded<F> {
    body: seam::Body,
    is_open: F,
}

impl<F: Fn() -> bool + Unpin> Body for Guarded<F> {
    type Data = Bytes;
    type Error = HttpFailure;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, HttpFailure>>> {
        // Asked after the piece is taken, so that any label set before it was written is seen.
        let frame = ready!(Pin::new(&mut self.body).poll_frame(cx));
        Poll::Ready(if matches!(frame, Some(Ok(_))) && !(self.is_open)() {
            Some(Err(HttpFailure::Denied))
        } else {
            frame
        })
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

/// The bodies of a session that wait for a person, which live in the host's memory.
pub(super) struct Waiting {
    control: Arc<Control>,
    bytes: AtomicU64,
}

/// One body's share of [`Waiting`].
pub(super) struct Share<'a>(&'a Waiting, u64);

impl Waiting {
    pub(super) fn new(control: Arc<Control>) -> Self {
        Self { control, bytes: 0.into() }
    }

    pub(super) async fn collect(
        &self,
        mut body: seam::Body,
        declared: Option<u64>,
    ) -> Result<(Bytes, Share<'_>), HttpFailure> {
        let (mut whole, mut share) = (BytesMut::new(), Share(self, 0));
        while declared != Some(share.1) {
            let Some(Ok(data)) = body.frame().await.transpose()?.map(Frame::into_data) else { break };
            share.1 += data.len() as u64;
            let total = self.bytes.fetch_add(data.len() as u64, Relaxed) + data.len() as u64;
            for limit in [Limit::HttpBytes, Limit::Memory] {
                let describe =
                    || format!("the request bodies that wait for approval take {}", rounded_size(total));
                self.control.admit(limit, total, describe).map_err(|_| HttpFailure::Terminated)?;
            }
            whole.extend_from_slice(&data);
        }
        if declared.is_some_and(|declared| declared != share.1) {
            return Err(HttpFailure::Protocol);
        }
        Ok((whole.freeze(), share))
    }
}

impl Drop for Share<'_> {
    fn drop(&mut self) {
        self.0.bytes.fetch_sub(self.1, Relaxed);
    }
}
