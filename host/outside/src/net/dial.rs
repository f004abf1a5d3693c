//! From a name to a socket. The name is resolved once, and only an address that passed the check is
//! dialled.

use super::failure::Failure;
use futures::future::BoxFuture;
use std::{
    io,
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr},
    time::Duration,
};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::TcpStream,
};
use wasmhost_policy::{ApprovedAddr, Origin, Reach, describe_io};
use wasmhost_protocol::seam::HttpFailure;

/// How long one address may keep the next from being tried.
const PATIENCE: Duration = Duration::from_secs(3);

pub(super) trait Io: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Io for T {}

/// The system's resolver and sockets. Tests of the address check put a stub in their place.
pub(super) trait Dialer: Send + Sync {
    fn resolve(&self, name: String, port: u16) -> BoxFuture<'static, io::Result<Vec<SocketAddr>>>;

    fn connect(&self, address: ApprovedAddr) -> BoxFuture<'static, io::Result<Box<dyn Io>>>;
}

pub(super) struct SystemDialer;

pub(super) enum DialError {
    /// The name led only to addresses out of reach, such as this one.
    OutOfReach(IpAddr),
    Failed(Failure),
}

impl Dialer for SystemDialer {
    fn resolve(&self, name: String, port: u16) -> BoxFuture<'static, io::Result<Vec<SocketAddr>>> {
        Box::pin(async move { Ok(tokio::net::lookup_host((name, port)).await?.collect()) })
    }

    fn connect(&self, address: ApprovedAddr) -> BoxFuture<'static, io::Result<Box<dyn Io>>> {
        Box::pin(async move {
            let stream = TcpStream::connect(address.get()).await?;
            stream.set_nodelay(true)?;
            Ok(Box::new(stream) as Box<dyn Io>)
        })
    }
}

/// Connects to the first address of `origin` that is within `reach` and answers.
pub(super) async fn dial(
    dialer: &dyn Dialer,
    origin: &Origin,
    reach: Reach,
) -> Result<(Box<dyn Io>, SocketAddr), DialError> {
    let no_address = |why: String| {
        Failure::new(
            HttpFailure::Dns,
            format!("cannot resolve {}: {why}", origin.host),
        )
    };
    let found = match origin.address() {
        Some(address) => vec![(address, origin.port).into()],
        // `localhost` is never resolved: it may get a token over plain HTTP, so it has to be
        // loopback.
        None if origin.is_loopback() => {
            vec![
                (Ipv4Addr::LOCALHOST, origin.port).into(),
                (Ipv6Addr::LOCALHOST, origin.port).into(),
            ]
        }
        None => dialer
            .resolve(origin.host.to_string(), origin.port)
            .await
            .map_err(|cause| no_address(describe_io(&cause)))?,
    };
    let approved: Vec<ApprovedAddr> = found
        .iter()
        .filter_map(|address| reach.approve(*address))
        .collect();
    if let (Some(refused), None) = (found.first(), approved.first()) {
        return Err(DialError::OutOfReach(refused.ip()));
    }
    let mut first_failure = None;
    for (index, address) in approved.iter().enumerate() {
        let connecting = dialer.connect(*address);
        // No address waits behind the last one, so only the caller's timeout bounds that.
        let result = if index + 1 == approved.len() {
            connecting.await
        } else {
            tokio::time::timeout(PATIENCE, connecting)
                .await
                .unwrap_or_else(|elapsed| Err(elapsed.into()))
        };
        match result {
            Ok(io) => return Ok((io, address.get())),
            Err(cause) => {
                _ = first_failure.get_or_insert(Failure::connecting(address.get(), &cause))
            }
        }
    }
    Err(first_failure
        .unwrap_or_else(|| no_address("it has no address".to_owned()))
        .into())
}

impl<T: Into<Failure>> From<T> for DialError {
    fn from(failure: T) -> Self {
        Self::Failed(failure.into())
    }
}
