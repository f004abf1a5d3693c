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

type Meter<'a> = &'a (dyn Fn(Box<dyn Io>) -> Box<dyn Io> + Sync);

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
        let meter = |io| metered(io, exchanges);
        let (io, address) = self.open(origin, reach, proxy, &meter).await?;
        let (sender, driver) = http1().handshake(TokioIo::new(io)).await?;
        let key = (origin.clone(), reach);
        Ok((
            Connection {
                sender,
                key,
                address,
            },
            driver,
        ))
    }

    /// A stream to `origin`, with its address unless a proxy has resolved that.
    pub(super) async fn open(
        &self,
        origin: &Origin,
        reach: Reach,
        proxy: Option<&Proxy>,
        meter: Meter<'_>,
    ) -> Result<(Box<dyn Io>, Option<SocketAddr>), DialError> {
        let (io, address) = match proxy {
            Some(proxy) => (
                self.through(proxy, origin, meter)
                    .await
                    .map_err(Failure::for_operator)?,
                None,
            ),
            None => dial(&*self.dialer, origin, reach)
                .await
                .map(|(io, address)| (meter(io), Some(address)))?,
        };
        Ok((self.secure(io, origin).await?, address))
    }

    /// A stream to `origin` through `proxy`. The proxy resolves the name, so no address is checked.
    async fn through(
        &self,
        proxy: &Proxy,
        origin: &Origin,
        meter: Meter<'_>,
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
        let io = self.secure(meter(io), &proxy.origin).await?;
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
