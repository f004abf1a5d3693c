//! Appending records to a log file, and sealing it.

use super::{SIGNATURE_CLOSING, SIGNATURE_OPENING, SigningKey};
use crate::{digest::Sha256, secrets::Secrets};
use std::{
    fs::File,
    io::{self, Write},
};

const BUFFER_BYTES: usize = 64 << 10;

pub(super) struct LogWriter {
    /// `None` once sealed, or after a failed write has left a gap. Nothing more is written then.
    file: Option<File>,
    buffer: Vec<u8>,
    hasher: Sha256,
    flushed_bytes: u64,
    next_seq: u64,
    last_ns: u64,
    pub(super) secrets: Secrets,
}

impl LogWriter {
    pub(super) fn new(file: File) -> Self {
        let buffer = Vec::with_capacity(8 << 10);
        Self {
            file: Some(file),
            buffer,
            hasher: Sha256::default(),
            flushed_bytes: 0,
            next_seq: 0,
            last_ns: 0,
            secrets: Secrets::default(),
        }
    }

    /// `members` is the inside of a JSON object, without its braces.
    pub(super) fn append(&mut self, ns: u64, kind: &str, members: &[u8]) -> io::Result<()> {
        self.open_record(ns, kind, members)?;
        self.buffer.extend_from_slice(b"}\n");
        if self.buffer.len() >= BUFFER_BYTES { self.flush() } else { Ok(()) }
    }

    /// Appends the `end` record, signs everything and closes the file.
    pub(super) fn seal(&mut self, ns: u64, members: &[u8], key: &SigningKey) -> io::Result<()> {
        self.open_record(ns, "end", members)?;
        write!(self.buffer, ",\"key\":\"{}\"", key.fingerprint)?;
        let mut signed = self.hasher.clone();
        signed.update(&self.buffer);
        write!(self.buffer, "{SIGNATURE_OPENING}{}{SIGNATURE_CLOSING}", key.sign(signed.finish().as_ref()))?;
        let buffer = std::mem::take(&mut self.buffer);
        self.file.take().ok_or_else(closed)?.write_all(&buffer)
    }

    /// Hands what is buffered to the operating system.
    pub(super) fn flush(&mut self) -> io::Result<()> {
        let mut file = self.file.take().ok_or_else(closed)?;
        file.write_all(&self.buffer)?;
        self.file = Some(file);
        self.hasher.update(&self.buffer);
        self.flushed_bytes += self.buffer.len() as u64;
        self.buffer.clear();
        self.buffer.shrink_to(2 * BUFFER_BYTES);
        Ok(())
    }

    /// Puts everything so far on the disk.
    pub(super) fn sync(&mut self) -> io::Result<()> {
        self.flush()?;
        self.file.as_ref().ok_or_else(closed)?.sync_data()
    }

    pub(super) fn len(&self) -> u64 {
        self.flushed_bytes + self.buffer.len() as u64
    }

    pub(super) fn has_buffered(&self) -> bool {
        self.file.is_some() && !self.buffer.is_empty()
    }

    fn open_record(&mut self, ns: u64, kind: &str, members: &[u8]) -> io::Result<()> {
        self.file.as_ref().ok_or_else(closed)?;
        self.last_ns = self.last_ns.max(ns);
        let (mut seq, mut ns) = (itoa::Buffer::new(), itoa::Buffer::new());
        for part in [
            "{\"seq\":",
            seq.format(self.next_seq),
            ",\"ns\":",
            ns.format(self.last_ns),
            ",\"kind\":\"",
            kind,
            "\",",
        ] {
            self.buffer.extend_from_slice(part.as_bytes());
        }
        self.next_seq += 1;
        let start = self.buffer.len();
        self.buffer.extend_from_slice(members);
        // The `end` record is built from text that is already scrubbed, and its own words must stay readable.
        if !self.secrets.is_empty() && kind != "end" {
            self.secrets.scrub_json(&mut self.buffer[start..]);
        }
        Ok(())
    }
}

/// A session that never reached its end still leaves what it has, unsealed.
impl Drop for LogWriter {
    fn drop(&mut self) {
        if self.has_buffered() {
            _ = self.flush();
        }
    }
}

fn closed() -> io::Error {
    io::Error::other("the log is closed")
}
