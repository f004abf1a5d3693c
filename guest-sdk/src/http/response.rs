//! A response, whose body arrives as it is read.

use crate::{Error, Result};
use serde::de::DeserializeOwned;
use std::{
    fmt,
    io::{self, Read},
};

/// How much of a failure's body its error quotes.
const QUOTED_BYTES: u64 = 512;

/// A response. Read it, or [`io::copy`] it, to take a large body in pieces.
#[non_exhaustive]
pub struct Response {
    /// Such as 200.
    pub status: u16,
    /// Names in lower case, and values.
    pub headers: Vec<(String, String)>,
    pub(crate) body: Box<dyn Read>,
}

impl Response {
    /// A response of your own, for [`testing`](crate::testing).
    pub fn new(status: u16, body: impl Into<Vec<u8>>) -> Self {
        Self {
            status,
            headers: Vec::new(),
            body: Box::new(io::Cursor::new(body.into())),
        }
    }

    /// The first value of a header.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers
            .iter()
            .find(|(given, _)| given.eq_ignore_ascii_case(name))
            .map(|(_, value)| value.as_str())
    }

    /// This response if its status is 2xx, else an error with the status and the start of the body.
    pub fn success(self) -> Result<Self> {
        if (200..300).contains(&self.status) {
            return Ok(self);
        }
        let mut start = Vec::new();
        _ = self.body.take(QUOTED_BYTES).read_to_end(&mut start);
        Err(Error::Failed(format!(
            "the server answered {}: {}",
            self.status,
            String::from_utf8_lossy(&start).trim()
        )))
    }

    /// The whole body.
    pub fn bytes(mut self) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.read_to_end(&mut bytes)?;
        Ok(bytes)
    }

    /// The whole body, which must be UTF-8.
    pub fn text(self) -> Result<String> {
        String::from_utf8(self.bytes()?).map_err(|_| "the response is not UTF-8 text".into())
    }

    /// The whole body, as JSON.
    pub fn json<T: DeserializeOwned>(self) -> Result<T> {
        Ok(serde_json::from_slice(&self.bytes()?)?)
    }
}

impl Read for Response {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.body.read(buffer)
    }
}

impl fmt::Debug for Response {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Response")
            .field("status", &self.status)
            .field("headers", &self.headers)
            .finish_non_exhaustive()
    }
}
