//! How long the host goes on reading what a guest has made. A few bytes can unpack to any number.

use super::malformed;
use std::{
    io::{self, Read},
    time::{Duration, Instant},
};
use tokio_util::sync::CancellationToken;

const READING_TIME: Duration = Duration::from_secs(120);

#[derive(Clone)]
pub(crate) struct Patience {
    deadline: Instant,
    cancel: CancellationToken,
}

/// Fails once the patience is over.
pub(super) struct Impatient<'a>(pub(super) &'a [u8], pub(super) Patience);

impl Patience {
    pub(crate) fn new(cancel: &CancellationToken) -> Self {
        Self {
            deadline: Instant::now() + READING_TIME,
            cancel: cancel.clone(),
        }
    }

    pub(crate) fn require(&self) -> io::Result<()> {
        if self.cancel.is_cancelled() {
            return Err(malformed("the session was cancelled before all was read"));
        }
        match Instant::now() < self.deadline {
            true => Ok(()),
            false => Err(malformed("its objects take over 2 minutes to read")),
        }
    }
}

impl Read for Impatient<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.1.require()?;
        self.0.read(buffer)
    }
}
