//! `wasmhost review`: one page on loopback, for reading logs, settling changes and answering questions.
//!
//! The page is `assets/review`. `guard` decides who may call, and `api` answers them with JSON. Text in
//! that JSON is as the guest chose it: the page makes it inert, in `dom.js`.

mod api;
mod changes;
mod figure;
mod guard;
pub(super) mod patch;

use super::{console, server, server::Reply, signals::Signals};
use crate::assets;
use api::Api;
use guard::Guard;
use http::{HeaderValue, Method, Request, Response, StatusCode, header};
use http_body_util::{BodyExt, Full, Limited};
use hyper::body::Incoming;
use serde_json::json;
use std::{net::SocketAddr, sync::Arc};
use wasmhost_outside::machine;
use wasmhost_policy::{Error, ErrorKind, Result};

/// Room for the numbers of a million chosen files.
const MAX_BODY_BYTES: usize = 8 << 20;

/// Serves until a signal comes.
pub(super) async fn run(listen: SocketAddr) -> Result<u8> {
    if !listen.ip().is_loopback() {
        let message = format!("{listen} is not loopback, and the page is served only there");
        return Err(Error::new(ErrorKind::Input, message)
            .with_help("from another machine, forward the port: ssh -L 7664:127.0.0.1:7664 HOST"));
    }
    let (api, signals) = (Arc::new(Api::open()?), Signals::watch(true)?);
    let (listener, address) = server::listen(listen).await?;
    let (guard, link) = Guard::new(address)?;
    console::print(|out| out.line("", link))?;
    console::say("open that link, and keep it to yourself: it can apply changes. Ctrl-C ends it");
    let (guard, serving) = (Arc::new(guard), api.clone());
    let respond = move |request| {
        let (guard, api) = (guard.clone(), serving.clone());
        async move { guard::confine(answer(&guard, api, request).await) }
    };
    tokio::select! {
        () = server::serve(listener, respond) => {}
        () = signals.clone().arrival() => {}
    }
    machine::blocking(move || api.close()).await;
    Ok(signals.exit_status())
}

async fn answer(guard: &Guard, api: Arc<Api>, request: Request<Incoming>) -> Reply {
    let (head, body) = request.into_parts();
    if let Some(refusal) = guard.refuse_stranger(&head.headers) {
        return refusal;
    }
    if !head.uri.path().starts_with("/api/") {
        let found = asset(head.uri.path()).filter(|_| head.method == Method::GET);
        return found.unwrap_or_else(|| failure(StatusCode::NOT_FOUND, "there is no such page"));
    }
    if let Some(refusal) = guard.require_secret(&head.headers) {
        return refusal;
    }
    let Ok(body) = Limited::new(body, MAX_BODY_BYTES).collect().await else {
        return failure(StatusCode::PAYLOAD_TOO_LARGE, "the request is too large");
    };
    // On its own thread, an apply also runs to its end if the browser goes away.
    match machine::blocking(move || api.answer(&head.method, &head.uri, &body.to_bytes())).await {
        Ok(json) => server::json(StatusCode::OK, &json),
        Err(error) => {
            let status = match error.kind() {
                ErrorKind::Input => StatusCode::BAD_REQUEST,
                ErrorKind::Conflict => StatusCode::CONFLICT,
                _ => StatusCode::INTERNAL_SERVER_ERROR,
            };
            failure(status, &error.to_string())
        }
    }
}

fn failure(status: StatusCode, why: &str) -> Reply {
    server::json(status, &json!({ "error_description": why }))
}

/// The page's own files. They are the same for everyone, and so need no secret.
fn asset(path: &str) -> Option<Reply> {
    let wanted = match path.strip_prefix('/')? {
        "" => "index.html",
        name => name,
    };
    let (name, bytes) = assets::under("review").find(|(name, _)| *name == wanted)?;
    let mime = HeaderValue::from_static(match name.rsplit_once('.')?.1 {
        "html" => "text/html; charset=utf-8",
        "css" => "text/css; charset=utf-8",
        "js" => "text/javascript; charset=utf-8",
        "svg" => "image/svg+xml",
        _ => return None,
    });
    let mut reply = Response::new(Full::new(bytes.into()).boxed());
    reply.headers_mut().insert(header::CONTENT_TYPE, mime);
    Some(reply)
}
