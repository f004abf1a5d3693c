//! Request bodies that cannot simply stream: one that flow may cut off, and one that a person or a
//! credential must see whole.

use bytes::{Bytes, BytesMut};
use http_body::{Body, Frame, SizeHint};
use http_body_util::{BodyExt, Full};
use std::{
    pin::Pin,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    task::{Context, Poll, ready},
};
use wasmhost_policy::{Limit, units::rounded_size};
use wasmhost_protocol::{control::Control, seam, seam::HttpFailure};

/// Passes each piece of `body` on only while `is_open`.
pub(super) fn guard(
    body: seam::Body,
    is_open: impl Fn() -> bool + Send + Unpin + 'static,
) -> seam::Body {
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
        // `is_open` is asked after the piece is taken, so that it sees any label that was set
        // before the guest wrote that piece.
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

/// The bodies of a session that wait for a person or a signature, which live in the host's memory.
pub(super) struct Waiting {
    control: Arc<Control>,
    bytes: AtomicU64,
}

/// One body's share of `Waiting`, which is given back when this is dropped.
pub(super) struct Share<'a>(&'a Waiting, u64);

impl Waiting {
    pub(super) fn new(control: Arc<Control>) -> Self {
        Self {
            control,
            bytes: 0.into(),
        }
    }

    /// Reads the body of `request` to its end, and leaves it in there to be sent.
    pub(super) async fn read_whole(
        &self,
        request: &mut seam::Request,
    ) -> Result<(Bytes, Share<'_>), HttpFailure> {
        let (declared, body) = (seam::content_length(&request.headers)?, &mut request.body);
        let (mut whole, mut share) = (BytesMut::new(), Share(self, 0));
        // A declared length ends the wait, even if the guest has not closed the body yet.
        while declared != Some(share.1) {
            let Some(Ok(data)) = body.frame().await.transpose()?.map(Frame::into_data) else {
                break;
            };
            share.1 += data.len() as u64;
            let total = self.bytes.fetch_add(data.len() as u64, Relaxed) + data.len() as u64;
            for limit in [Limit::HttpBytes, Limit::Memory] {
                let describe = || {
                    format!(
                        "the request bodies that wait to be judged, approved or signed take {}",
                        rounded_size(total)
                    )
                };
                self.control
                    .admit(limit, total, describe)
                    .map_err(|_| HttpFailure::Terminated)?;
            }
            whole.extend_from_slice(&data);
        }
        if declared.is_some_and(|declared| declared != share.1) {
            return Err(HttpFailure::Protocol);
        }
        let whole = whole.freeze();
        *body = Full::new(whole.clone())
            .map_err(|never| match never {})
            .boxed_unsync();
        Ok((whole, share))
    }
}

impl Drop for Share<'_> {
    fn drop(&mut self) {
        self.0.bytes.fetch_sub(self.1, Relaxed);
    }
}
