//! Asking a cloud's identity provider for one session's credential. `aws` assumes a role, and
//! `sigv4` signs with that. `oauth` and `github` get a token, and revoke it.

mod aws;
mod aws_http;
#[cfg(feature = "fuzzing")]
pub(crate) mod fuzzing;
pub(super) mod github;
pub(super) mod oauth;
mod sigv4;

use super::{credential::Credential, failure::Failure, revoker::Revoker};
use crate::{machine::files, secrets::Secrets, tokens::courier::Courier};
pub(crate) use aws::ambient_paths as aws_paths;
use bytes::Bytes;
use http::{HeaderValue, Method, Request, Response, StatusCode, header};
use serde_json::Value;
use std::{
    path::Path,
    sync::Arc,
    time::{Duration, SystemTime},
};
use wasmhost_policy::{Cloud, Endpoint, ErrorKind};

const MAX_FILE_BYTES: u64 = 64 << 10;
/// How long it waits before each further try, unless the provider says.
const WAITS: [Duration; 2] = [Duration::from_millis(500), Duration::from_secs(2)];
const LONGEST_WAIT: Duration = Duration::from_secs(8);

/// A secret that has just come from its source.
#[derive(Default)]
pub(super) struct Issued {
    pub(super) secret: String,
    /// Without one, the secret goes in a header.
    pub(super) signer: Option<Arc<dyn Credential>>,
    /// What its provider knows it by.
    pub(super) id: Option<String>,
    pub(super) scopes: Option<Vec<String>>,
    pub(super) expires: Option<SystemTime>,
    /// With the `Authorization` that it needs.
    pub(super) revoker: Option<(Revoker, Option<String>)>,
    /// Why it must not be used. It is revoked all the same.
    pub(super) objection: Option<Failure>,
}

/// What is sent is first added to `secrets`, since an error could quote it.
pub(super) async fn issue(
    cloud: &Cloud,
    session: &str,
    network: &Arc<dyn Courier>,
    secrets: &Secrets,
) -> Result<Issued, Failure> {
    match cloud {
        Cloud::Aws(role) => Box::pin(aws::assume(role, session, network, secrets)).await,
        Cloud::Oauth(grant) => oauth::issue(grant, &**network, secrets).await,
        Cloud::GithubApp(app) => github::issue(app, &**network, secrets).await,
    }
}

/// One request to a provider.
struct Call<'a> {
    method: Method,
    url: &'a Endpoint,
    authorization: Option<&'a str>,
    /// With its media type.
    body: Option<(&'static str, String)>,
}

impl Call<'_> {
    /// The answer's JSON, which is null if it has none.
    async fn ask(self, network: &dyn Courier) -> Result<Value, Failure> {
        let url = self.url;
        let response = self.send(network).await?;
        let json: Value = serde_json::from_slice(response.body()).unwrap_or_default();
        if response.status().is_success() {
            return Ok(json);
        }
        let words = ["error", "error_description", "message"].map(|key| json[key].as_str());
        Err(Failure::Answered {
            url: url.to_string(),
            status: response.status(),
            words: words
                .into_iter()
                .flatten()
                .map(|it| format!(": {it}"))
                .collect(),
        })
    }

    /// Tries again only where the provider says that it has done nothing.
    async fn send(self, network: &dyn Courier) -> Result<Response<Bytes>, Failure> {
        let (kind, body) = self.body.unzip();
        let mut request = Request::new(Bytes::from(body.unwrap_or_default()));
        *request.method_mut() = self.method;
        let values = [
            (header::ACCEPT, Some("application/json")),
            (header::CONTENT_TYPE, kind),
            (header::AUTHORIZATION, self.authorization),
        ];
        for (name, value) in values {
            request
                .headers_mut()
                .extend(value.and_then(|it| Some((name, HeaderValue::from_str(it).ok()?))));
        }
        let mut waits = WAITS.into_iter();
        loop {
            let (url, sent) = (self.url, network.deliver(self.url, request.clone()));
            let response =
                (sent.await).map_err(|why| Failure::Provider(format!("{url}: {why}")))?;
            let asked = (response.headers().get(header::RETRY_AFTER))
                .and_then(|it| it.to_str().ok()?.parse().ok())
                .map(Duration::from_secs);
            let is_busy = match response.status() {
                StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE => true,
                // GitHub throttles with this too.
                StatusCode::FORBIDDEN => asked.is_some(),
                _ => false,
            };
            match waits.next().map(|usual| asked.unwrap_or(usual)) {
                Some(wait) if is_busy && wait <= LONGEST_WAIT => tokio::time::sleep(wait).await,
                _ => return Ok(response),
            }
        }
    }
}

/// Each is read anew for each credential, since Kubernetes replaces such files.
fn read_text(path: &Path, what: &str) -> Result<String, Failure> {
    let bytes = files::read_bounded(path, what, MAX_FILE_BYTES, ErrorKind::Policy)
        .map_err(|error| Failure::Input(error.to_string()))?;
    let text = files::decode_text(&bytes).unwrap_or_default();
    match text.trim() {
        "" => Err(Failure::Input(format!(
            "the {what} {} is empty, or is not text",
            path.display()
        ))),
        text => Ok(text.to_owned()),
    }
}

fn lacking(url: &Endpoint, member: &str) -> Failure {
    Failure::Provider(format!("the answer of {url} has no `{member}`"))
}
