//! Opening an HTTP/1.1 connection: directly or through the proxy, with TLS where the scheme asks.

use super::{
    Network,
    dial::{DialError, Io, dial},
    failure::Failure,
    proxy::Proxy,
    upload::Upload,
};
use crate::{
    policy::{Origin, Reach, Scheme},
    seam::HttpFailure,
};
use hyper::client::conn::http1::{Builder, Connection as Driver, SendRequest};
use hyper_util::rt::TokioIo;
use std::net::SocketAddr;

/// Also the most that a response's headers may take.
const READ_BUFFER_BYTES: usize = 128 << 10;
const MAX_HEADERS: usize = 512;

pub(super) struct Connection {
    pub(super) sender: SendRequest<Upload>,
    /// What it was opened for. It is reused only for the same.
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
    ) -> Result<(Connection, Driver<TokioIo<Box<dyn Io>>, Upload>), DialError> {
        let (io, address) = match proxy {
            Some(proxy) => (self.through(proxy, origin).await.map_err(Failure::for_operator)?, None),
            None => dial(&*self.dialer, origin, reach).await.map(|(io, address)| (io, Some(address)))?,
        };
        let io = self.secure(io, origin).await?;
        let (sender, driver) = Builder::new()
            .max_buf_size(READ_BUFFER_BYTES)
            .max_headers(MAX_HEADERS)
            .handshake(TokioIo::new(io))
            .await?;
        Ok((Connection { sender, key: (origin.clone(), reach), address }, driver))
    }

    async fn through(&self, proxy: &Proxy, origin: &Origin) -> Result<Box<dyn Io>, Failure> {
        // The operator named the proxy, so it may well be on the private network.
        let reach = proxy.origin.address().map_or(Reach::Private, Reach::Named);
        let (io, _) = dial(&*self.dialer, &proxy.origin, reach).await.map_err(|error| match error {
            DialError::Failed(failure) => {
                Failure::new(failure.code, format!("the proxy is unreachable: {}", failure.detail))
            }
            DialError::OutOfReach(address) => Failure::new(
                HttpFailure::Unreachable,
                format!("the proxy resolves to {address}; name that address to use it"),
            ),
        })?;
        let io = self.secure(io, &proxy.origin).await?;
        if origin.scheme == Scheme::Https { proxy.tunnel(io, origin).await } else { Ok(io) }
    }

    async fn secure(&self, io: Box<dyn Io>, origin: &Origin) -> Result<Box<dyn Io>, Failure> {
        if origin.scheme == Scheme::Https { self.tls.connect(io, origin).await } else { Ok(io) }
    }
}
