//! Opening an HTTP/1.1 connection: directly or through the proxy, with TLS where the scheme asks.

use super::{
    Network,
    dial::{DialError, Io, dial},
    exchange::Exchanges,
    failure::Failure,
    http1::http1,
    meter::metered,
    proxy::Proxy,
    upload::Upload,
};
use hyper::client::conn::http1::{Connection as Driver, SendRequest};
use hyper_util::rt::TokioIo;
use std::{net::SocketAddr, sync::Arc};
use wasmhost_policy::{Origin, Reach, Scheme};
use wasmhost_protocol::seam::HttpFailure;

pub(super) struct Connection {
    pub(super) sender: SendRequest<Upload>,
    /// What the connection was opened for. It is reused only for the same origin and reach.
    pub(super) key: (Origin, Reach),
    /// `None` through a proxy, which does the resolving.
    pub(super) address: Option<SocketAddr>,
}

impl Network {
    /// The connection does nothing until its driver is polled.
    pub(super) async fn connect(
        &self,
        origin: &Origin,
        reach: Reach,
        proxy: Option<&Proxy>,
        exchanges: &Arc<Exchanges>,
    ) -> Result<(Connection, Driver<TokioIo<Box<dyn Io>>, Upload>), DialError> {
        let (io, address) = match proxy {
            Some(proxy) => (
                self.through(proxy, origin, exchanges)
                    .await
                    .map_err(Failure::for_operator)?,
                None,
            ),
            None => dial(&*self.dialer, origin, reach)
                .await
                .map(|(io, address)| (metered(io, exchanges), Some(address)))?,
        };
        let io = self.secure(io, origin).await?;
        let (sender, driver) = http1().handshake(TokioIo::new(io)).await?;
        Ok((
            Connection {
                sender,
                key: (origin.clone(), reach),
                address,
            },
            driver,
        ))
    }

    /// A stream to `origin` through `proxy`. The proxy resolves the name, so no address is checked.
    async fn through(
        &self,
        proxy: &Proxy,
        origin: &Origin,
        exchanges: &Arc<Exchanges>,
    ) -> Result<Box<dyn Io>, Failure> {
        // The operator named the proxy, so it may well be on the private network.
        let reach = proxy.origin.address().map_or(Reach::Private, Reach::Named);
        let (io, _) =
            dial(&*self.dialer, &proxy.origin, reach)
                .await
                .map_err(|error| match error {
                    DialError::Failed(failure) => Failure::new(
                        failure.code,
                        format!("the proxy is unreachable: {}", failure.detail),
                    ),
                    DialError::OutOfReach(address) => Failure::new(
                        HttpFailure::Unreachable,
                        format!("the proxy resolves to {address}; name that address to use it"),
                    ),
                })?;
        let io = self.secure(metered(io, exchanges), &proxy.origin).await?;
        if origin.scheme == Scheme::Https {
            proxy.tunnel(io, origin).await
        } else {
            Ok(io)
        }
    }

    async fn secure(&self, io: Box<dyn Io>, origin: &Origin) -> Result<Box<dyn Io>, Failure> {
        if origin.scheme == Scheme::Https {
            self.tls.connect(io, origin).await
        } else {
            Ok(io)
        }
    }
}
