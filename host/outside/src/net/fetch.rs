//! A request of the host's own, outside any session, to a URL that the operator has given.

use super::{Network, dial::DialError, failure::Failure, http1::http1};
use bytes::Bytes;
use http::header;
use http_body_util::{BodyExt, Empty, Limited};
use hyper_util::rt::TokioIo;
use std::time::Duration;
use tokio_util::task::AbortOnDropHandle;
use wasmhost_policy::{Endpoint, Permit};

const PATIENCE: Duration = Duration::from_secs(10);

impl Network {
    /// The body of a successful `GET`. The URL must be HTTPS, or on loopback, so no proxy reads it.
    pub async fn fetch(&self, url: &Endpoint, max_bytes: usize) -> Result<Bytes, String> {
        let fetching = async {
            let proxy = self.proxies.route(&url.origin).map_err(|it| it.detail)?;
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
            let request = http::Request::get(&url.path_and_query)
                .header(header::HOST, url.origin.authority())
                .header(header::USER_AGENT, "wasmhost")
                .body(Empty::<Bytes>::new())
                .map_err(|cause| cause.to_string())?;
            let response = sender.send_request(request).await.map_err(failed)?;
            if !response.status().is_success() {
                return Err(format!("it answered {}", response.status()));
            }
            let body = Limited::new(response.into_body(), max_bytes)
                .collect()
                .await;
            Ok(body.map_err(|cause| cause.to_string())?.to_bytes())
        };
        let late = |_| "it took too long".to_owned();
        tokio::time::timeout(PATIENCE, fetching)
            .await
            .map_err(late)?
    }
}
