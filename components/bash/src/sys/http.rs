//! One HTTP request, which the host judges and sends.

use super::{executor::ready, files};
use crate::bindings::host::{self, Exchange};
pub use crate::bindings::host::{Cause, Failure};

pub struct Response {
    pub status: u16,
    pub headers: Vec<(String, String)>,
    exchange: Exchange,
}

pub async fn send(
    method: &str,
    url: &str,
    headers: &[(String, String)],
    body: &[u8],
) -> Result<Response, Failure> {
    files::announce();
    let exchange = host::send(method, url, headers, body);
    ready(exchange.subscribe()).await;
    let head = exchange.head()?;
    Ok(Response {
        status: head.status,
        headers: head.headers,
        exchange,
    })
}

impl Response {
    pub fn header(&self, wanted: &str) -> Option<&str> {
        let found = self
            .headers
            .iter()
            .find(|(name, _)| name.eq_ignore_ascii_case(wanted));
        found.map(|(_, value)| value.as_str())
    }

    /// The next part of the body, or nothing at its end.
    pub async fn read(&self) -> Result<Vec<u8>, Failure> {
        ready(self.exchange.subscribe()).await;
        self.exchange.read()
    }
}
