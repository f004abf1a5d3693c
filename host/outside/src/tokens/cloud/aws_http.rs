//! Lets AWS's library use the host's own proxy and certificates.

use crate::{secrets::Secrets, tokens::courier::Courier};
use aws_smithy_runtime_api::client::{
    http::{
        HttpConnector, HttpConnectorFuture, SharedHttpClient, SharedHttpConnector, http_client_fn,
    },
    orchestrator::{HttpRequest, HttpResponse},
    result::ConnectorError,
};
use aws_smithy_types::body::SdkBody;
use bytes::Bytes;
use std::{fmt, sync::Arc, time::Duration};
use wasmhost_policy::{Endpoint, is_credential};

struct Connector {
    network: Arc<dyn Courier>,
    secrets: Secrets,
    /// Short for a source that may well not be there, such as an instance's metadata.
    patience: Duration,
}

pub(super) fn client(network: &Arc<dyn Courier>, secrets: &Secrets) -> SharedHttpClient {
    let (network, secrets) = (network.clone(), secrets.clone());
    http_client_fn(move |settings, _| {
        let given = settings.connect_timeout().zip(settings.read_timeout());
        SharedHttpConnector::new(Connector {
            network: network.clone(),
            secrets: secrets.clone(),
            patience: given.map_or(Duration::MAX, |(connect, read)| connect + read),
        })
    })
}

impl HttpConnector for Connector {
    fn call(&self, request: HttpRequest) -> HttpConnectorFuture {
        // AWS quotes a request whose signature it cannot match.
        for (_, value) in request
            .headers()
            .iter()
            .filter(|(name, _)| is_credential(name))
        {
            self.secrets.add(value, value);
        }
        let (network, patience) = (self.network.clone(), self.patience);
        HttpConnectorFuture::new(async move {
            let unsendable = |why: String| ConnectorError::user(why.into());
            let url = Endpoint::parse(request.uri())
                .map_err(|it| unsendable(format!("an endpoint {}", it.problem)))?;
            let origin = &url.origin;
            if !(origin.keeps_secrets() || origin.is_for_metadata()) {
                return Err(unsendable(format!(
                    "keys would come from {origin} without TLS"
                )));
            }
            let request = (request.try_into_http1x()).map_err(|it| unsendable(it.to_string()))?;
            let request =
                request.map(|body| Bytes::copy_from_slice(body.bytes().unwrap_or_default()));
            let sent = network.deliver(&url, request);
            let response = (tokio::time::timeout(patience, sent).await)
                .map_err(|elapsed| ConnectorError::timeout(elapsed.into()))?
                .map_err(|why| ConnectorError::io(format!("{}: {why}", url.origin).into()))?;
            HttpResponse::try_from(response.map(SdkBody::from))
                .map_err(|it| ConnectorError::other(it.into(), None))
        })
    }
}

impl fmt::Debug for Connector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Connector").finish_non_exhaustive()
    }
}
