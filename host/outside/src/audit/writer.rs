//! Appending records to a log file, and sealing it.

use super::{SIGNATURE_CLOSING, SIGNATURE_OPENING, key::SigningKey};
use crate::secrets::Secrets;
use std::{borrow::Cow, fs::File, io, io::Write};
use wasmhost_protocol::{
    digest::Sha256,
    record::{End, Record},
    seam::FIRST_PROCESS,
};

const BUFFER_BYTES: usize = 64 << 10;

pub(super) struct LogWriter {
    /// `None` once sealed, or after a failed write has left a gap. Nothing more is written then.
    file: Option<File>,
    buffer: Vec<u8>,
    /// The digest of all that has been flushed. It lacks what is still in `buffer`.
    hasher: Sha256,
    flushed_bytes: u64,
    next_seq: u64,
    last_ns: u64,
    pub(super) secrets: Secrets,
}

/// The inside of a record's JSON object. The `kind` is kept apart from the members that are
/// scrubbed, so that a token which happens to match it cannot blank it.
pub(super) struct Json<'a> {
    process: Option<u32>,
    kind: Cow<'a, [u8]>,
    members: Cow<'a, [u8]>,
}

impl<'a> Json<'a> {
    pub(super) fn of(record: &Record) -> Self {
        let mut members = serde_json::to_vec(record)
            .expect("records hold only text, numbers and maps with text keys");
        // serde writes the tag first, and no tag has a comma in it.
        let kind_end = memchr::memchr(b',', &members).expect("every record has a field") + 1;
        // Both braces go, because the writer puts `seq` and `ns` first, and may put a seal last.
        let kind = members.drain(..kind_end).skip(1).collect();
        members.pop();
        Self {
            process: None,
            kind,
            members: members.into(),
        }
    }

    /// The members of a [`Record::Call`], as the gate wrote them.
    pub(super) fn of_call(members: &'a [u8]) -> Self {
        Self {
            process: None,
            kind: b"\"kind\":\"call\",".into(),
            members: members.into(),
        }
    }

    /// The same record, as one that comes from `process`.
    pub(super) fn by(self, process: u32) -> Self {
        Self {
            process: (process > FIRST_PROCESS).then_some(process),
            ..self
        }
    }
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

    pub(super) fn append(&mut self, ns: u64, record: &Json) -> io::Result<()> {
        let start = self.open_record(ns, record)?;
        if !self.secrets.is_empty() {
            self.secrets.scrub_json(&mut self.buffer[start..]);
        }
        self.buffer.extend_from_slice(b"}\n");
        if self.buffer.len() >= BUFFER_BYTES {
            self.flush()
        } else {
            Ok(())
        }
    }

    /// Appends `end`, signs everything and closes the file.
    ///
    /// The record is not scrubbed: its message already has been, and the words that a verifier
    /// needs must stay readable.
    pub(super) fn seal(&mut self, ns: u64, end: End, key: &SigningKey) -> io::Result<()> {
        let key = key.signer();
        let end = Record::End(End {
            key: key.fingerprint(),
            ..end
        });
        self.open_record(ns, &Json::of(&end))?;
        let mut signed = self.hasher.clone();
        signed.update(&self.buffer);
        write!(
            self.buffer,
            "{SIGNATURE_OPENING}{}{SIGNATURE_CLOSING}",
            key.sign(signed.finish().as_ref())
        )?;
        let buffer = std::mem::take(&mut self.buffer);
        let mut file = self.file.take().ok_or_else(closed)?;
        file.write_all(&buffer)?;
        // Closing is not enough. A child that another thread has forked shares the lock until it
        // runs its program, and the session would look alive until then.
        _ = file.unlock();
        Ok(())
    }

    /// Hands what is buffered to the operating system.
    pub(super) fn flush(&mut self) -> io::Result<()> {
        // The file is put back only on success, so that nothing follows a half-written record.
        let mut file = self.file.take().ok_or_else(closed)?;
        file.write_all(&self.buffer)?;
        self.file = Some(file);
        self.hasher.update(&self.buffer);
        self.flushed_bytes += self.buffer.len() as u64;
        self.buffer.clear();
        // One large record must not keep its memory for the rest of the session.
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

    /// Buffers a record without its closing brace. Returns where the members after `kind` start.
    fn open_record(&mut self, ns: u64, record: &Json) -> io::Result<usize> {
        let Json {
            process,
            kind,
            members,
        } = record;
        self.file.as_ref().ok_or_else(closed)?;
        // Records can arrive out of the order of their times, but the log's time never goes back.
        self.last_ns = self.last_ns.max(ns);
        let (mut seq, mut ns) = (itoa::Buffer::new(), itoa::Buffer::new());
        for part in [
            "{\"seq\":",
            seq.format(self.next_seq),
            ",\"ns\":",
            ns.format(self.last_ns),
            ",",
        ] {
            self.buffer.extend_from_slice(part.as_bytes());
        }
        self.next_seq += 1;
        if let Some(process) = process {
            for part in ["\"process\":", seq.format(*process), ","] {
                self.buffer.extend_from_slice(part.as_bytes());
            }
        }
        self.buffer.extend_from_slice(kind);
        let start = self.buffer.len();
        self.buffer.extend_from_slice(members);
        Ok(start)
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sealed_log_is_unlocked_even_while_a_copy_of_its_descriptor_is_open() {
        let dir = tempfile::tempdir().unwrap();
        let state = crate::audit::StateDir::open(Some(dir.path().join("state"))).unwrap();
        let file = File::create(dir.path().join("log")).unwrap();
        file.lock().unwrap();
        let (_as_a_fork_has_it, log) = (
            file.try_clone().unwrap(),
            crate::audit::AuditLog::open(dir.path().join("log")).unwrap(),
        );
        assert!(log.is_being_written());
        let end = End::new("a".into(), wasmhost_protocol::report::Outcome::Exited);
        LogWriter::new(file).seal(0, end, &state.key).unwrap();
        assert!(!log.is_being_written());
    }
}
