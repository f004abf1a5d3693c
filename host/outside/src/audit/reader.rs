//! Reading a log back.

use super::{FORMAT, LOG_FILE, LOG_SUFFIX};
use crate::{home, machine::files};
use serde::Deserialize;
use serde_json::Value;
use std::{
    fs::File,
    io,
    io::{BufRead, BufReader},
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
};
use wasmhost_policy::{Error, ErrorKind, Result};
use wasmhost_protocol::record::{Line, Record, Start};

/// An `end` record holds counts and one message, never lists, so it fits in this.
const TAIL_BYTES: u64 = 64 << 10;

/// One session's log on disk. Reading it proves nothing until [`AuditLog::verify`] has passed.
#[derive(Debug, Clone)]
#[warn(missing_docs)]
pub struct AuditLog {
    pub(super) path: PathBuf,
    /// The session that the log was looked up by. Verifying fails if it is another session's log.
    pub(super) session: Option<String>,
}

/// The directory of all sessions, which holds the log at `path` or its directory.
pub fn sessions_dir_of(path: &Path) -> &Path {
    let depth = 1 + usize::from(path.ends_with(LOG_FILE));
    path.ancestors().nth(depth).unwrap_or("..".as_ref())
}

#[warn(missing_docs)]
impl AuditLog {
    /// The log at `path`, such as `Report::audit`, or in that directory.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let log = Self {
            path: if path.is_dir() {
                path.join(LOG_FILE)
            } else {
                path.to_owned()
            },
            session: None,
        };
        // A missing log is an error here, and not only at its first use.
        log.file()?;
        Ok(log)
    }

    /// Where the log is.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Each record, in order, as `docs/audit.schema.json` describes it. A last line that a crash
    /// cut short is left out.
    pub fn records(&self) -> Result<impl Iterator<Item = Result<Value>> + use<>> {
        self.read_with(|json| {
            serde_json::from_slice(json)
                .ok()
                .filter(|line: &Value| line["kind"].is_string())
        })
    }

    /// The same records, as types.
    #[doc(hidden)]
    pub fn lines(&self) -> Result<impl Iterator<Item = Result<Line>> + use<>> {
        self.read_with(Line::parse)
    }

    /// As `lines`, but much quicker, since it skips each call whose name ends in none of `names`.
    #[doc(hidden)]
    pub fn lines_with_calls(
        &self,
        names: &'static [&str],
    ) -> Result<impl Iterator<Item = Result<Line>>> {
        const OPENING: &[u8] = b"\"kind\":\"call\",\"call\":\"";
        let finder = memchr::memmem::Finder::new(OPENING);
        let lines = self.read_with(move |json| {
            // A note's data can look like a call, but comes after the record's own kind.
            let start = finder
                .find(json)
                .filter(|start| memchr::memmem::find(&json[..*start], b"kind").is_none());
            let name = start
                .and_then(|start| json[start + OPENING.len()..].split(|it| *it == b'"').next());
            match name.is_none_or(|name| names.iter().any(|it| name.ends_with(it.as_bytes()))) {
                true => Line::parse(json).map(Some),
                false => Some(None),
            }
        });
        Ok(lines?.filter_map(Result::transpose))
    }

    /// Where the log of `session` would be. It need not exist.
    #[doc(hidden)]
    pub fn of_session(home: &home::Home, session: &str) -> Self {
        Self::among(&home.sessions, session)
    }

    /// The same for another session, among those that this log lies with.
    #[doc(hidden)]
    pub fn of_neighbour(&self, session: &str) -> Self {
        Self::among(sessions_dir_of(&self.path), session)
    }

    /// Where its session's other files are, if there are any.
    #[doc(hidden)]
    pub fn session_dir(&self) -> PathBuf {
        match self.path.parent().filter(|_| self.path.ends_with(LOG_FILE)) {
            Some(dir) => dir.to_owned(),
            None => self.path.with_extension(""),
        }
    }

    fn among(sessions: &Path, session: &str) -> Self {
        let alone = Some(sessions.join([session, LOG_SUFFIX].concat())).filter(|it| it.exists());
        Self {
            path: alone.unwrap_or_else(|| sessions.join(session).join(LOG_FILE)),
            session: Some(session.to_owned()),
        }
    }

    /// `None` if the log cannot be read, or does not begin with a `start` record.
    pub(crate) fn start_record(&self) -> Option<Start> {
        let Record::Start(start) = self.lines().ok()?.next()?.ok()?.record else {
            return None;
        };
        Some(start)
    }

    /// Reads only the file's tail. `None` if the last line is cut short, too long or no record.
    pub(crate) fn last_line(&self) -> Option<Line> {
        let file = self.file().ok()?;
        let size = file.metadata().ok()?.len();
        let mut tail = vec![0; size.min(TAIL_BYTES) as usize];
        file.read_exact_at(&mut tail, size - size.min(TAIL_BYTES))
            .ok()?;
        let line = tail
            .strip_suffix(b"\n")?
            .rsplit(|byte| *byte == b'\n')
            .next()?;
        Line::parse(line)
    }

    pub(super) fn has_an_end(&self) -> bool {
        self.last_line()
            .is_some_and(|line| matches!(line.record, Record::End(_)))
    }

    /// Whether a live session is still writing the log, which it keeps locked meanwhile.
    pub(crate) fn is_being_written(&self) -> bool {
        self.file().is_ok_and(|file| {
            matches!(
                file.try_lock_shared(),
                Err(std::fs::TryLockError::WouldBlock)
            )
        })
    }

    pub(super) fn file(&self) -> Result<File> {
        File::open(&self.path)
            .map_err(|cause| files::with_likely_name(self.unreadable(cause), &self.path))
    }

    pub(super) fn unreadable(&self, cause: io::Error) -> Error {
        Error::io(ErrorKind::Input, "read the audit log", &self.path, cause)
    }

    fn read_with<T, F: Fn(&[u8]) -> Option<T>>(
        &self,
        parse: F,
    ) -> Result<impl Iterator<Item = Result<T>> + use<T, F>> {
        let (log, mut reader) = (self.clone(), BufReader::new(self.file()?));
        let mut line = Vec::new();
        Ok((1..).map_while(move |number: u64| {
            line.clear();
            match reader.read_until(b'\n', &mut line) {
                Ok(_) => line.ends_with(b"\n").then(|| {
                    let record = parse(&line).ok_or_else(|| {
                        let message = format!(
                            "line {number} of {} is not an audit record",
                            log.path.display()
                        );
                        Error::new(ErrorKind::Tampered, message)
                    })?;
                    if number == 1 {
                        log.require_known_format(&line)?;
                    }
                    Ok(record)
                }),
                Err(cause) => Some(Err(log.unreadable(cause))),
            }
        }))
    }

    /// Looks at `format` alone, because a later format may have changed all the rest.
    fn require_known_format(&self, first_line: &[u8]) -> Result<()> {
        #[derive(Deserialize)]
        struct Versioned {
            format: u64,
        }
        serde_json::from_slice(first_line).map_or(Ok(()), |Versioned { format }| {
            home::require_format(&self.path, format, FORMAT)
        })
    }
}
