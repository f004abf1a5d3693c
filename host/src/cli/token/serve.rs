//! `wasmhost token serve`: the public keys, and introspection as in RFC 7662.

use crate::cli::{
    console, server,
    server::{Admission, Reply},
};
use http::{Method, Request, StatusCode};
use http_body_util::{BodyExt, Limited};
use hyper::body::Incoming;
use serde_json::{Value, json};
use std::{net::SocketAddr, path::Path, sync::Arc, time::Duration};
use wasmhost_outside::tokens::{Claims, TokenVerifier};
use wasmhost_policy::{Error, ErrorKind, Result};

const SECRET_VARIABLE: &str = "WASMHOST_SERVE_SECRET";
const JWKS: &str = "/.well-known/jwks.json";
const INTROSPECT: &str = "/introspect";
const MAX_BODY_BYTES: usize = 64 << 10;
const BODY_PATIENCE: Duration = Duration::from_secs(10);

/// Serves until the process ends. The keys are public, and only introspection needs admission.
pub(super) async fn run(
    verifier: TokenVerifier,
    listen: SocketAddr,
    secret_file: Option<&Path>,
) -> Result<()> {
    let admission = Arc::new(Admission::new(
        listen,
        Admission::read_secret(secret_file, SECRET_VARIABLE)?,
        SECRET_VARIABLE,
    )?);
    // Keys that cannot be read are an error at the start, and not on the first request.
    verifier.jwks()?;
    let (listener, address) = server::listen(listen).await?;
    console::say(format!(
        "listening on http://{address}\n  keys:          GET  {JWKS}\n  introspection: POST \
         {INTROSPECT}"
    ));
    server::serve(listener, move |request| {
        answer(verifier.clone(), admission.clone(), request)
    })
    .await;
    Ok(())
}

async fn answer(
    verifier: TokenVerifier,
    admission: Arc<Admission>,
    request: Request<Incoming>,
) -> Reply {
    let answered = match (request.method(), request.uri().path()) {
        (&Method::GET, JWKS) => verifier.jwks(),
        (&Method::POST, INTROSPECT) => {
            if let Some(refusal) = admission.refusal(request.headers()) {
                return refusal;
            }
            let Some(jwt) = read_token(request.into_body()).await else {
                return server::failure(
                    StatusCode::BAD_REQUEST,
                    "invalid_request",
                    "send a form with one `token`",
                );
            };
            // As RFC 7662 asks, a token that is not active gets a plain answer with no reason.
            let inactive = |error: Error| {
                if error.kind() == ErrorKind::InactiveToken {
                    Ok(json!({ "active": false }))
                } else {
                    Err(error)
                }
            };
            verifier
                .introspect(jwt.trim())
                .map(|claims| active(&claims))
                .or_else(inactive)
        }
        (_, JWKS | INTROSPECT) => {
            return server::failure(
                StatusCode::METHOD_NOT_ALLOWED,
                "invalid_request",
                "GET the keys, and POST to introspect",
            );
        }
        _ => {
            return server::failure(
                StatusCode::NOT_FOUND,
                "not_found",
                &format!("there are {JWKS} and {INTROSPECT}"),
            );
        }
    };
    answered
        .map(|json| server::json(StatusCode::OK, &json))
        .unwrap_or_else(|error| {
            console::error(&error);
            server::failure(
                StatusCode::INTERNAL_SERVER_ERROR,
                "server_error",
                "the keys cannot be read",
            )
        })
}

/// `None` unless the form arrives in time, is small, and has exactly one `token`.
async fn read_token(body: Incoming) -> Option<String> {
    let form = tokio::time::timeout(BODY_PATIENCE, Limited::new(body, MAX_BODY_BYTES).collect())
        .await
        .ok()?
        .ok()?
        .to_bytes();
    let mut tokens = url::form_urlencoded::parse(&form).filter(|(name, _)| name == "token");
    Some(
        tokens
            .next()
            .filter(|_| tokens.next().is_none())?
            .1
            .into_owned(),
    )
}

/// The answer of RFC 7662 for a token that is active.
pub(super) fn active(claims: &Claims) -> Value {
    let mut answer = json!({ "active": true, "token_type": "Bearer" });
    json!(claims)
        .as_object()
        .into_iter()
        .flatten()
        .for_each(|(name, value)| answer[name] = value.clone());
    answer
}
