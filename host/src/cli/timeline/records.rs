//! A log's lines from any place in it, unparsed, so that a long log can be read a page at a time.

use serde_json::Value;
use std::{
    fs::File,
    io,
    io::{BufRead, BufReader, Seek, SeekFrom},
};
use wasmhost_outside::audit::AuditLog;
use wasmhost_policy::{Error, ErrorKind, Result};

pub(in crate::cli) struct Records<'a> {
    log: &'a AuditLog,
    reader: BufReader<File>,
    line: Vec<u8>,
    /// Where the next line starts.
    pub(super) at: u64,
    /// Of the log, when it was opened.
    pub(super) size: u64,
}

pub(in crate::cli) struct Raw<'a> {
    pub(super) at: u64,
    pub(in crate::cli) json: &'a [u8],
}

impl<'a> Records<'a> {
    /// From the first line that starts at byte `at` or later.
    pub(in crate::cli) fn open(log: &'a AuditLog, at: u64) -> Result<Self> {
        let open = || {
            let file = File::open(log.path())?;
            let (size, mut reader) = (file.metadata()?.len(), BufReader::new(file));
            if at > 0 {
                reader.seek(SeekFrom::Start(at - 1))?;
                reader.skip_until(b'\n')?;
            }
            Ok(Self {
                log,
                at: reader.stream_position()?,
                reader,
                line: Vec::new(),
                size,
            })
        };
        open().map_err(|cause| unreadable(log, cause))
    }

    /// The record at byte `at`.
    pub(in crate::cli) fn one(log: &AuditLog, at: u64) -> Result<Value> {
        (Records::open(log, at)?.next()?)
            .and_then(|raw| serde_json::from_slice(raw.json).ok())
            .ok_or_else(|| Error::new(ErrorKind::Input, "the log has no record there"))
    }

    /// `None` at the end, and at a line that is not whole yet.
    pub(in crate::cli) fn next(&mut self) -> Result<Option<Raw<'_>>> {
        self.line.clear();
        let read = self.reader.read_until(b'\n', &mut self.line);
        let (length, at) = (read.map_err(|it| unreadable(self.log, it))?, self.at);
        let Some(json) = self.line.strip_suffix(b"\n") else {
            return Ok(None);
        };
        self.at += length as u64;
        Ok(Some(Raw { at, json }))
    }
}

impl Raw<'_> {
    /// Only numbers come before a record's `kind`, so a guest's text cannot pass for it.
    pub(in crate::cli) fn kind(&self) -> &[u8] {
        let mut words = self.json.split(|byte| *byte == b'"');
        words.find(|word| *word == b"kind");
        words.nth(1).unwrap_or_default()
    }
}

fn unreadable(log: &AuditLog, cause: io::Error) -> Error {
    Error::io(ErrorKind::Input, "read the audit log", log.path(), cause)
}
