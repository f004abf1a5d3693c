//! HTTP on a guest's behalf: judged, logged, then sent to an address that was checked.

mod clearance;
mod client;
mod connect;
mod decode;
mod dial;
mod exchange;
mod failure;
mod headers;
mod proxy;
mod response;
#[cfg(test)]
mod tests;
mod tls;
mod upload;
mod whole_body;

pub(crate) use client::Client;
pub(crate) use proxy::Proxies;
pub(crate) use tls::Tls;

/// The operator's settings, which all sessions of a host share. No connection is among them.
pub(crate) struct Network {
    dialer: Box<dyn dial::Dialer>,
    proxies: Proxies,
    tls: Tls,
}

impl Network {
    pub(crate) fn new(proxies: Proxies, tls: Tls) -> Self {
        Self { dialer: Box::new(dial::SystemDialer), proxies, tls }
    }
}
