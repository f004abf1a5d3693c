//! Reading a log back.

use super::{FORMAT, LOG_FILE};
use crate::{Error, ErrorKind, Result, files, home};
use serde_json::Value;
use std::{
    fs::File,
    io::{self, BufRead, BufReader},
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
};

/// An `end` record holds counts and one message, never lists, so it fits in this.
const TAIL_BYTES: u64 = 64 << 10;

/// One session's log on disk. Reading it proves nothing until [`AuditLog::verify`] has passed.
#[derive(Debug, Clone)]
pub struct AuditLog {
    pub(super) path: PathBuf,
    /// The session that it was looked up by, which must be the one that it tells of.
    pub(super) session: Option<String>,
}

impl AuditLog {
    /// The log at `path`, such as [`Report::audit`](crate::Report::audit), or in that directory.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let log =
            Self { path: if path.is_dir() { path.join(LOG_FILE) } else { path.to_owned() }, session: None };
        log.file()?;
        Ok(log)
    }

    /// Where the log is.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Each record, in order. A last line that a crash cut short is left out.
    pub fn records(&self) -> Result<impl Iterator<Item = Result<Value>> + use<>> {
        let (log, mut reader) = (self.clone(), BufReader::new(self.file()?));
        let mut line = Vec::new();
        Ok((1..).map_while(move |number| {
            line.clear();
            match reader.read_until(b'\n', &mut line) {
                Ok(_) => line.ends_with(b"\n").then(|| log.parse(&line, number)),
                Err(cause) => Some(Err(log.unreadable(&cause))),
            }
        }))
    }

    pub(crate) fn of_session(home: &home::Home, session: &str) -> Self {
        Self { path: home.sessions.join(session).join(LOG_FILE), session: Some(session.to_owned()) }
    }

    pub(crate) fn start_record(&self) -> Option<Value> {
        self.records().ok()?.next()?.ok().filter(|record| record["kind"] == "start")
    }

    pub(crate) fn end_record(&self) -> Option<Value> {
        let file = self.file().ok()?;
        let size = file.metadata().ok()?.len();
        let mut tail = vec![0; size.min(TAIL_BYTES) as usize];
        file.read_exact_at(&mut tail, size - size.min(TAIL_BYTES)).ok()?;
        let line = tail.strip_suffix(b"\n")?.rsplit(|byte| *byte == b'\n').next()?;
        serde_json::from_slice::<Value>(line).ok().filter(|record| record["kind"] == "end")
    }

    /// Whether a live session is still writing it.
    pub(super) fn is_being_written(&self) -> bool {
        self.file().is_ok_and(|file| matches!(file.try_lock_shared(), Err(std::fs::TryLockError::WouldBlock)))
    }

    pub(super) fn file(&self) -> Result<File> {
        File::open(&self.path)
            .map_err(|cause| files::with_likely_name(self.unreadable(&cause), &self.path, &cause))
    }

    pub(super) fn unreadable(&self, cause: &io::Error) -> Error {
        Error::io(ErrorKind::Input, "read the audit log", &self.path, cause)
    }

    fn parse(&self, line: &[u8], number: u64) -> Result<Value> {
        let record = serde_json::from_slice::<Value>(line).ok().filter(|record| record["kind"].is_string());
        let record = record.ok_or_else(|| {
            Error::new(
                ErrorKind::Tampered,
                format!("line {number} of {} is not an audit record", self.path.display()),
            )
        })?;
        if let Some(format) = record["format"].as_u64().filter(|_| number == 1) {
            home::require_format(&self.path, format, FORMAT)?;
        }
        Ok(record)
    }
}
