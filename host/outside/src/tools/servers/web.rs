//! A server over streamable HTTP. The requests go through the session's own client, and so have its
//! address check, its limits, its tokens and its log.

use super::{MAX_MESSAGE_BYTES, TOO_LARGE};
use crate::net::Client;
use bytes::Bytes;
use futures::{StreamExt, stream::BoxStream};
use http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode, header};
use http_body_util::{BodyExt, LengthLimitError, Limited, combinators::UnsyncBoxBody};
use rmcp::{
    ErrorData,
    model::{ClientJsonRpcMessage, ServerJsonRpcMessage},
    transport::streamable_http_client::{
        StreamableHttpClient, StreamableHttpClientTransport, StreamableHttpClientTransportConfig,
        StreamableHttpError, StreamableHttpPostResponse,
    },
};
use sse_stream::{Sse, SseStream};
use std::{collections::HashMap, io, sync::Arc};
use wasmhost_protocol::seam::{Body, HttpFailure, Response};

const SESSION_ID: HeaderName = HeaderName::from_static("mcp-session-id");

type Headers = HashMap<HeaderName, HeaderValue>;
type Outcome<T> = Result<T, StreamableHttpError<HttpFailure>>;

#[derive(Clone)]
pub(super) struct Web {
    server: String,
    client: Arc<Client>,
}

pub(super) fn transport(server: &str, client: &Arc<Client>) -> StreamableHttpClientTransport<Web> {
    let web = Web {
        server: server.to_owned(),
        client: client.clone(),
    };
    // The client finds the URL by the server's name.
    StreamableHttpClientTransport::with_client(
        web,
        StreamableHttpClientTransportConfig::with_uri(server),
    )
}

impl Web {
    async fn send(
        &self,
        method: Method,
        session: Option<&str>,
        more: Headers,
        body: Vec<u8>,
    ) -> Result<Response, HttpFailure> {
        let mut headers = HeaderMap::from_iter(more);
        let accepted = HeaderValue::from_static("application/json, text/event-stream");
        headers.insert(header::ACCEPT, accepted);
        headers.insert(
            header::CONTENT_TYPE,
            HeaderValue::from_static("application/json"),
        );
        headers.extend(session.and_then(|id| Some((SESSION_ID, id.try_into().ok()?))));
        self.client
            .send_to_server(&self.server, method, headers, body.into())
            .await
    }
}

impl StreamableHttpClient for Web {
    type Error = HttpFailure;

    /// Whatever goes wrong with a request becomes its answer, which keeps the words plain.
    async fn post_message(
        &self,
        _: Arc<str>,
        message: ClientJsonRpcMessage,
        session: Option<Arc<str>>,
        _: Option<String>,
        headers: Headers,
    ) -> Outcome<StreamableHttpPostResponse> {
        let body = serde_json::to_vec(&message)?;
        let sent = self
            .send(Method::POST, session.as_deref(), headers, body)
            .await;
        let ClientJsonRpcMessage::Request(request) = message else {
            sent.map_err(StreamableHttpError::Client)?;
            return Ok(StreamableHttpPostResponse::Accepted);
        };
        let (answer, session) = match sent {
            Ok(response) if response.status() == StatusCode::NOT_FOUND && session.is_some() => {
                return Err(StreamableHttpError::SessionExpired);
            }
            Ok(response) => {
                let session = response
                    .headers()
                    .get(SESSION_ID)
                    .and_then(|id| id.to_str().ok());
                let session = session
                    .filter(|_| response.status().is_success())
                    .map(str::to_owned);
                (answer_in(response).await, session)
            }
            Err(HttpFailure::Denied) => (
                Err("its address is not public; write private = true".to_owned()),
                None,
            ),
            Err(failure) => (Err(format!("it cannot be reached ({failure})")), None),
        };
        let error = match answer {
            Ok(ServerJsonRpcMessage::Error(answer)) => answer.error,
            Ok(answer) => return Ok(StreamableHttpPostResponse::Json(answer, session)),
            Err(why) => ErrorData::invalid_request(why, None),
        };
        let answer = ServerJsonRpcMessage::error(error, Some(request.id));
        Ok(StreamableHttpPostResponse::Json(answer, None))
    }

    async fn delete_session(
        &self,
        _: Arc<str>,
        session: Arc<str>,
        _: Option<String>,
        headers: Headers,
    ) -> Outcome<()> {
        let sent = self.send(Method::DELETE, Some(&session), headers, Vec::new());
        sent.await.map(drop).map_err(StreamableHttpError::Client)
    }

    /// Nothing that a server could say unasked is of use here.
    async fn get_stream(
        &self,
        _: Arc<str>,
        _: Option<Arc<str>>,
        _: Option<String>,
        _: Option<String>,
        _: Headers,
    ) -> Outcome<BoxStream<'static, Result<Sse, sse_stream::Error>>> {
        Err(StreamableHttpError::ServerDoesNotSupportSse)
    }
}

fn bounded(body: Body) -> UnsyncBoxBody<Bytes, io::Error> {
    let body = Limited::new(body, MAX_MESSAGE_BYTES).map_err(|cause| {
        match cause.is::<LengthLimitError>() {
            true => io::Error::other(format!("it {TOO_LARGE}")),
            false => io::Error::other("its answer broke off"),
        }
    });
    body.boxed_unsync()
}

/// The first message that is a result or an error.
async fn answer_in(response: Response) -> Result<ServerJsonRpcMessage, String> {
    let (head, body) = response.into_parts();
    let body = bounded(body);
    let parse = |json: &[u8]| {
        let message = serde_json::from_slice(json).ok();
        message.filter(|it| {
            matches!(
                it,
                ServerJsonRpcMessage::Response(_) | ServerJsonRpcMessage::Error(_)
            )
        })
    };
    let kind = head
        .headers
        .get(header::CONTENT_TYPE)
        .map(HeaderValue::as_bytes);
    let mut answer = None;
    if kind.is_some_and(|kind| kind.to_ascii_lowercase().starts_with(b"text/event-stream")) {
        let mut events = SseStream::new(body);
        while answer.is_none()
            && let Some(event) = events.next().await
        {
            let event = event.map_err(|cause| cause.to_string())?;
            answer = event.data.and_then(|data| parse(data.as_bytes()));
        }
    } else {
        answer = parse(
            &body
                .collect()
                .await
                .map_err(|cause| cause.to_string())?
                .to_bytes(),
        );
    }
    answer.ok_or_else(|| match head.status {
        StatusCode::OK => "its answer has no result".to_owned(),
        status => format!("it answered {status}; check its `url` and its `token`"),
    })
}
