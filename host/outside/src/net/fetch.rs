//! A request of the host's own, outside any session, to a URL that the operator has given.

use super::{Network, dial::DialError, failure::Failure, http1::http1};
use crate::tokens::Courier;
use bytes::Bytes;
use futures::future::BoxFuture;
use http::{HeaderMap, Method, Request, Response, header};
use http_body_util::{BodyExt, Full, Limited};
use hyper_util::rt::TokioIo;
use std::time::Duration;
use tokio_util::task::AbortOnDropHandle;
use wasmhost_policy::{Endpoint, Permit, Scheme};

const PATIENCE: Duration = Duration::from_secs(10);
const MAX_PROVIDERS_BYTES: usize = 4 << 20;

impl Courier for Network {
    fn deliver<'a>(
        &'a self,
        url: &'a Endpoint,
        request: Request<Bytes>,
    ) -> BoxFuture<'a, Result<Response<Bytes>, String>> {
        let (head, body) = request.into_parts();
        Box::pin(self.exchange(head.method, url, head.headers, body, MAX_PROVIDERS_BYTES))
    }
}

impl Network {
    /// The body of a successful `GET`.
    pub async fn fetch(&self, url: &Endpoint, max_bytes: usize) -> Result<Bytes, String> {
        let response = self
            .exchange(Method::GET, url, HeaderMap::new(), Bytes::new(), max_bytes)
            .await?;
        match response.status().is_success() {
            true => Ok(response.into_body()),
            false => Err(format!("it answered {}", response.status())),
        }
    }

    /// It follows no redirect. `max_bytes` is for the answer's body.
    pub(crate) async fn exchange(
        &self,
        method: Method,
        url: &Endpoint,
        mut headers: HeaderMap,
        body: Bytes,
        max_bytes: usize,
    ) -> Result<Response<Bytes>, String> {
        let fetching = async {
            let proxy = self.proxies.route(&url.origin).map_err(|it| it.detail)?;
            // A proxy would answer with its own machine's.
            let proxy = proxy.filter(|_| !url.origin.is_for_metadata());
            let reach = Permit::of_the_host(&url.origin, None, true).reach;
            let opened = self
                .open(&url.origin, reach, proxy.as_ref(), &|io| io)
                .await;
            let (io, _) = opened.map_err(|error| match error {
                DialError::Failed(failure) => failure.detail,
                DialError::OutOfReach(address) => format!("it resolves to {address}"),
            })?;
            let failed = |cause| Failure::from(cause).detail;
            let (mut sender, driver) = http1().handshake(TokioIo::new(io)).await.map_err(failed)?;
            let _driver = AbortOnDropHandle::new(tokio::spawn(driver));
            let forwarding = proxy
                .as_ref()
                .filter(|_| url.origin.scheme != Scheme::Https);
            let credentials = forwarding.and_then(|proxy| proxy.credentials.clone());
            headers.extend(credentials.map(|it| (header::PROXY_AUTHORIZATION, it)));
            let mut request = Request::builder()
                .method(method)
                .uri(forwarding.map_or_else(|| url.path_and_query.clone(), |_| url.to_string()))
                .header(header::HOST, url.origin.authority())
                .header(header::USER_AGENT, "wasmhost")
                .body(Full::new(body))
                .map_err(|cause| cause.to_string())?;
            request.headers_mut().extend(headers);
            let (head, body) = sender
                .send_request(request)
                .await
                .map_err(failed)?
                .into_parts();
            let body = Limited::new(body, max_bytes).collect().await;
            Ok(Response::from_parts(
                head,
                body.map_err(|cause| cause.to_string())?.to_bytes(),
            ))
        };
        let late = |_| "it took too long".to_owned();
        tokio::time::timeout(PATIENCE, fetching)
            .await
            .map_err(late)?
    }
}
