//! HTTP on a guest's behalf: judged, logged, then sent to an address that was checked.
//!
//! `client` takes a request through the policy, approval and the log. `connect` then opens a
//! connection with `dial`, `proxy` and `tls`. `upload` and `meter` count what passes, and
//! `exchange` keeps the account of each request. In a session with tokens, `decode` undoes
//! compression so that the response can be scrubbed.

mod client;
mod connect;
mod decode;
mod dial;
mod exchange;
mod failure;
mod fetch;
#[cfg(feature = "fuzzing")]
pub(crate) mod fuzzing;
mod headers;
mod http1;
mod meter;
mod no_proxy;
mod proxy;
mod push;
#[cfg(test)]
mod tests;
mod tls;
mod upload;
mod verifier;
mod whole_body;

pub use client::Client;
pub use proxy::Proxies;
pub use tls::Tls;

/// The operator's settings, which all sessions of a host share. No connection is among them.
pub struct Network {
    dialer: Box<dyn dial::Dialer>,
    proxies: Proxies,
    tls: Tls,
}

impl Network {
    /// With the environment's proxies, and the system's certificates.
    pub fn from_env() -> wasmhost_policy::Result<Self> {
        Ok(Self::new(Proxies::from_env(), Tls::new(&[])?))
    }

    pub fn new(proxies: Proxies, tls: Tls) -> Self {
        Self {
            dialer: Box::new(dial::SystemDialer),
            proxies,
            tls,
        }
    }
}
