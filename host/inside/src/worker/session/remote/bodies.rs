//! A worker's HTTP exchanges. Each body moves only when its reader asks for more.

use super::conversation::{Asking, Conversation, Offered};
use crate::worker::exit;
use bytes::Bytes;
use futures::{FutureExt, future::BoxFuture};
use http_body::{Body, Frame};
use http_body_util::BodyExt;
use std::{
    collections::VecDeque,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
};
use wasmhost_protocol::{
    seam,
    seam::HttpFailure,
    wire::message::{Answer, Ask, Head, Headers, Piece},
};

/// A response's body, which is fetched from the host as the guest reads it.
struct Download {
    /// The ask that sent the request. Dropping it makes the host drop the response.
    exchange: Asking,
    /// The ask for more of the body, while one is open.
    reading: Option<Asking>,
    arrived: VecDeque<Piece>,
    has_ended: bool,
}

/// Sends the request's head before it returns, so that the host judges it even if nobody waits for
/// the answer.
pub(super) fn send(
    conversation: &Arc<Conversation>,
    request: seam::Request,
) -> BoxFuture<'static, Result<seam::Response, HttpFailure>> {
    let seam::Request {
        method,
        scheme,
        authority,
        path_and_query,
        headers,
        mut body,
        timeouts,
    } = request;
    // A body that is already whole goes with the head. The host pulls any other piece by piece.
    let whole = body
        .size_hint()
        .exact()
        .and_then(|_| Some((&mut body).collect().now_or_never()?.ok()?.to_bytes()));
    let lent = whole
        .is_none()
        .then(|| Offered::Body(Arc::new(body.into())));
    let head = Head {
        method,
        scheme,
        authority,
        path_and_query,
        headers: Headers::of(&headers),
        body: whole,
        timeouts,
    };
    let mut exchange = conversation.ask(Ask::Send(head), lent);
    Box::pin(async move {
        let Answer::Response(response) = (&mut exchange).await else {
            exit(70)
        };
        let (status, headers, pieces) = response?;
        let mut response = http::Response::new(
            Download {
                exchange,
                reading: None,
                has_ended: ends(&pieces),
                arrived: pieces.into(),
            }
            .boxed_unsync(),
        );
        *response.status_mut() = status.try_into().map_err(|_| HttpFailure::Protocol)?;
        *response.headers_mut() = headers.into_map().ok_or(HttpFailure::Protocol)?;
        Ok(response)
    })
}

fn ends(pieces: &[Piece]) -> bool {
    matches!(pieces.last(), Some(Piece::End | Piece::Failed(_)))
}

impl Body for Download {
    type Data = Bytes;
    type Error = HttpFailure;

    fn poll_frame(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, HttpFailure>>> {
        let Self {
            exchange,
            reading,
            arrived,
            has_ended,
        } = self.get_mut();
        if arrived.is_empty() && !*has_ended {
            let asking = reading
                .get_or_insert_with(|| exchange.conversation.ask(Ask::Read(exchange.id), None));
            let Answer::Pieces(pieces) = ready!(asking.poll_unpin(cx)) else {
                exit(70)
            };
            *has_ended = ends(&pieces);
            (*reading, *arrived) = (None, pieces.into());
        }
        Poll::Ready(arrived.pop_front().and_then(Piece::into_frame))
    }
}
