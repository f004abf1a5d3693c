//! Streams over an open file. They do their I/O at once, so they are always ready.

use super::Descriptor;
use crate::fs::{content::CHUNK_BYTES, error::FsError};
use bytes::Bytes;
use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering::Relaxed},
};
use wasmhost_protocol::control::Stopped;
use wasmtime_wasi::{
    async_trait,
    p2::{InputStream, OutputStream, Pollable, StreamError, StreamResult},
};

/// A clone shares the offset.
#[derive(Clone)]
pub(crate) struct FileStream {
    pub(crate) file: Descriptor,
    /// `None` appends.
    offset: Option<Arc<AtomicU64>>,
}

impl FileStream {
    pub(crate) fn new(file: Descriptor, offset: Option<u64>) -> Self {
        let offset = offset.map(|offset| Arc::new(offset.into()));
        Self { file, offset }
    }

    pub(crate) fn offset(&self) -> Option<u64> {
        Some(self.offset.as_ref()?.load(Relaxed))
    }

    fn advance(&self, bytes: usize) {
        if let Some(offset) = &self.offset {
            offset.store(offset.load(Relaxed).saturating_add(bytes as u64), Relaxed);
        }
    }
}

#[async_trait]
impl Pollable for FileStream {
    async fn ready(&mut self) {}
}

impl InputStream for FileStream {
    fn read(&mut self, size: usize) -> StreamResult<Bytes> {
        let (bytes, at_end) = self.file.read(size as u64, self.offset().unwrap_or(0))?;
        // A read of no bytes is empty anywhere in the file, and must not close the stream.
        if at_end && size > 0 {
            return Err(StreamError::Closed);
        }
        self.advance(bytes.len());
        Ok(bytes.into())
    }
}

impl OutputStream for FileStream {
    fn check_write(&mut self) -> StreamResult<usize> {
        Ok(CHUNK_BYTES)
    }

    fn write(&mut self, bytes: Bytes) -> StreamResult<()> {
        if bytes.len() > CHUNK_BYTES {
            return Err(StreamError::trap(
                "the guest wrote more than check-write permitted",
            ));
        }
        self.file.write(&bytes, self.offset())?;
        self.advance(bytes.len());
        Ok(())
    }

    fn flush(&mut self) -> StreamResult<()> {
        Ok(())
    }
}

impl From<FsError> for StreamError {
    fn from(error: FsError) -> Self {
        match error {
            FsError::Code(code) => Self::LastOperationFailed(code.into()),
            FsError::Stopped => Self::Trap(Stopped.into()),
        }
    }
}
