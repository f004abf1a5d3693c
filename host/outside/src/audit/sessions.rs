//! The sessions in the state directory: naming, finding and listing them.

use super::{LOG_SUFFIX, reader::AuditLog};
use crate::{home, home::Home, waiting::Wait};
use serde::Serialize;
use std::{
    fs,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    time::{Duration, SystemTime, UNIX_EPOCH},
};
use wasmhost_policy::{Error, ErrorKind, Result, text};
use wasmhost_protocol::{
    record::{Action, End, Record, Start},
    report::{Commit, Outcome},
};

/// Crockford's base 32, whose order is the order of the numbers.
const ALPHABET: &[u8; 32] = b"0123456789abcdefghjkmnpqrstvwxyz";
const TIME_DIGITS: usize = 11;
const RANDOM_DIGITS: usize = 9;

/// A session's id, for where there are very many.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Id([u8; Self::LENGTH]);

impl Id {
    pub(super) const LENGTH: usize = TIME_DIGITS + RANDOM_DIGITS;

    pub(super) fn parse(text: &[u8]) -> Option<Self> {
        let is_digit =
            |byte: &u8| matches!(byte, b'0'..=b'9' | b'a'..=b'z') && !b"ilou".contains(byte);
        Some(Self(text.try_into().ok()?)).filter(|_| text.iter().all(is_digit))
    }

    pub fn as_str(&self) -> &str {
        str::from_utf8(&self.0).unwrap_or_default()
    }
}

/// One line of `wasmhost audit list`. It is read from the log without verifying it.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
#[warn(missing_docs)]
pub struct SessionSummary {
    /// The session's id.
    pub session: String,
    /// When it started, in RFC 3339.
    pub time: Option<String>,
    /// `run`, `subtask`, or what it did to the changes of `parent`: `apply`, `discard` or
    /// `recover`.
    pub action: Option<String>,
    /// The session that this one follows from.
    pub parent: Option<String>,
    /// The name of its program.
    pub program: Option<String>,
    /// What caused it, in the caller's words.
    pub trigger: Option<String>,
    /// `None` while it runs, and if its log is unsealed.
    pub outcome: Option<Outcome>,
    /// Whether it is still running.
    pub running: bool,
    /// The guest's exit code.
    pub exit_code: Option<i32>,
    /// How many distinct things were refused.
    pub denials: u64,
    /// How many paths it changed.
    pub changes: u64,
    /// What became of the changes when it ended.
    pub commit: Option<Commit>,
    /// Whether its changes are waiting now to be applied or discarded.
    pub held: bool,
}

/// Microseconds since 1970, then 45 random bits. Ids sort in the order that sessions started.
pub fn new_session_id() -> Result<String> {
    static LAST: AtomicU64 = AtomicU64::new(0);
    // Within a process the time only goes up, even if the clock stands still or steps back.
    let now = micros(SystemTime::now());
    let time = now.max(
        LAST.fetch_update(Relaxed, Relaxed, |last| Some(now.max(last + 1)))
            .unwrap_or(0)
            + 1,
    );
    let random = getrandom::u64().map_err(|cause| {
        Error::new(
            ErrorKind::Host,
            format!("the system gives no randomness: {cause}"),
        )
        .caused_by(cause)
    })?;
    Ok(digits(time, TIME_DIGITS) + &digits(random, RANDOM_DIGITS))
}

/// The id that `query` means: an id, a unique prefix of one, or `last`.
pub fn find_session(home: &Home, query: &str) -> Result<String> {
    let wanted = query.trim().to_ascii_lowercase();
    // A whole id needs no listing of all sessions.
    if is_session_id(&wanted)
        && (AuditLog::of_session(home, &wanted).path.exists() || home.held.join(&wanted).exists())
    {
        return Ok(wanted);
    }
    let mut ids = all_ids(home)?;
    if wanted == "last" {
        // A sub-task or a survey can start later than the session that the user ran, which is the one they mean.
        let is_subtask = |id: &String| {
            AuditLog::of_session(home, id)
                .start_record()
                .is_some_and(|start| matches!(start.action, Action::Subtask | Action::Survey))
        };
        return ids.into_iter().rfind(|id| !is_subtask(id)).ok_or_else(|| {
            Error::new(ErrorKind::Input, "there are no sessions yet")
                .with_help("run one with `wasmhost exec`")
        });
    }
    ids.retain(|id| !wanted.is_empty() && id.starts_with(&wanted));
    match &ids[..] {
        [only] => Ok(only.clone()),
        [] => Err(Error::new(
            ErrorKind::Input,
            format!("no session matches `{}`", text::inert(query)),
        )
        .with_help("give an id from `wasmhost audit list`, the start of one, or `last`")),
        [.., a, b] => Err(Error::new(
            ErrorKind::Input,
            format!(
                "`{wanted}` matches {} sessions, such as {a} and {b}",
                ids.len()
            ),
        )
        .with_help("give more of the id")),
    }
}

/// The newest `limit` sessions, and every older one whose changes are held, oldest first.
pub fn list_sessions(home: &Home, limit: usize) -> Result<Vec<SessionSummary>> {
    let _wait = Wait::on("reading the logs");
    let (ids, held) = (all_ids(home)?, home::names_in(&home.held)?);
    let first_recent = ids.len().saturating_sub(limit);
    let shown = ids
        .into_iter()
        .enumerate()
        .filter(|(index, id)| *index >= first_recent || held.contains(id));
    Ok(shown
        .map(|(_, id)| summarise(home, held.contains(&id), id))
        .collect())
}

/// The ids of the sessions that have a log, sorted.
pub fn logged_ids(home: &Home) -> Result<Vec<Id>> {
    let list = || {
        let mut ids = Vec::new();
        for entry in fs::read_dir(&home.sessions)? {
            let name = entry?.file_name().into_encoded_bytes();
            ids.extend(Id::parse(
                name.strip_suffix(LOG_SUFFIX.as_bytes()).unwrap_or(&name),
            ));
        }
        ids.sort_unstable();
        // A session with only a log gets a directory too, if its figures are saved.
        ids.dedup();
        Ok(ids)
    };
    list().map_err(|cause| home::unusable(&home.sessions, cause))
}

/// An id starts with its time, so comparing it with this tells its age without reading its log.
pub(super) fn first_id_within(age: Duration) -> String {
    digits(
        SystemTime::now().checked_sub(age).map_or(0, micros),
        TIME_DIGITS,
    )
}

pub(super) fn time_of(session: &str) -> jiff::Timestamp {
    let digits = session
        .bytes()
        .take(TIME_DIGITS)
        .filter_map(|digit| memchr::memchr(digit, ALPHABET));
    jiff::Timestamp::from_microsecond(digits.fold(0, |time, digit| time << 5 | digit as i64))
        .unwrap_or_default()
}

pub(super) fn start_of_parent(home: &Home, start: &Start) -> Option<Start> {
    // The id becomes part of a path. Ids sort by time, so an altered log cannot lead round in a circle.
    let parent = start
        .parent
        .as_ref()
        .filter(|id| is_session_id(id) && **id < start.session)?;
    let found = AuditLog::of_session(home, parent).start_record();
    found.filter(|it| it.session == *parent)
}

pub fn summarise(home: &Home, held: bool, session: String) -> SessionSummary {
    let log = AuditLog::of_session(home, &session);
    let mut summary = SessionSummary {
        session,
        time: None,
        action: None,
        parent: None,
        program: None,
        trigger: None,
        outcome: None,
        running: false,
        exit_code: None,
        denials: 0,
        changes: 0,
        commit: None,
        held,
    };
    if let Some(Start {
        time,
        action,
        parent,
        program,
        trigger,
        ..
    }) = log.start_record()
    {
        let (time, action, program) = (
            Some(time),
            Some(action.to_string()),
            program.map(|program| program.name),
        );
        summary = SessionSummary {
            time,
            action,
            parent,
            program,
            trigger,
            ..summary
        };
    }
    match log.last_line().map(|line| line.record) {
        Some(Record::End(End {
            outcome,
            exit_code,
            denials,
            changes,
            commit,
            ..
        })) => SessionSummary {
            outcome: Some(outcome),
            exit_code,
            denials,
            changes,
            commit,
            ..summary
        },
        _ => SessionSummary {
            running: log.is_being_written(),
            ..summary
        },
    }
}

/// The ids of all sessions, oldest first. One with held changes counts even if its log is gone.
fn all_ids(home: &Home) -> Result<Vec<String>> {
    let mut ids = home::names_in(&home.held)?;
    ids.retain(|id| is_session_id(id));
    ids.extend(logged_ids(home)?.iter().map(|id| id.as_str().to_owned()));
    ids.sort_unstable();
    ids.dedup();
    Ok(ids)
}

/// Whether `text` has the form of an id, which also makes it safe as a file's name.
pub fn is_session_id(text: &str) -> bool {
    Id::parse(text.as_bytes()).is_some()
}

fn digits(number: u64, count: usize) -> String {
    (0..count)
        .rev()
        .map(|place| char::from(ALPHABET[(number >> (5 * place)) as usize % 32]))
        .collect()
}

fn micros(time: SystemTime) -> u64 {
    time.duration_since(UNIX_EPOCH)
        .map_or(0, |since| since.as_micros() as u64)
}
