//! Handing logs on to other systems, as records that each stand by themselves.

pub(super) mod cursor;
mod trace;

use super::{AuditKey, AuditLog, sessions};
use crate::home::Home;
pub use cursor::Cursor;
use serde_json::{Map, Value, json};
use std::{io, time::Duration};
use trace::Trace;
pub use trace::is_traceparent;
pub(crate) use trace::span_id;
use wasmhost_policy::{Error, ErrorKind, Result};

/// A log that is this new may be about to be locked.
const STARTING: Duration = Duration::from_secs(10);

/// One session's log, with what each of its records needs to stand by itself.
pub struct Exported {
    log: AuditLog,
    started: jiff::Timestamp,
    pub(crate) trace: Trace,
    /// The members that each record gets.
    shared: Map<String, Value>,
}

impl Exported {
    /// Whether nothing more will be added to the log of `session`.
    pub fn has_ended(home: &Home, session: &str) -> bool {
        let log = AuditLog::of_session(home, session);
        // In this order, since a log is unlocked only after its last line.
        !log.is_being_written()
            && (log.has_an_end() || session < sessions::first_id_within(STARTING).as_str())
    }

    /// Verifies the log. One that fails is exported all the same, and each record says so.
    pub fn open(home: &Home, session: &str, key: &AuditKey) -> Result<Self> {
        let log = AuditLog::of_session(home, session);
        let seal = match log.verify(key) {
            Ok(_) => "verified",
            Err(error) if may_pass(&error) => return Err(error),
            Err(error) if error.kind() == ErrorKind::Unsealed => "unsealed",
            Err(_) => "failed",
        };
        let start = log.start_record();
        let (trace, start) = (Trace::of(home, session, start.as_ref()), start.as_ref());
        let facts = [
            ("session", Some(session)),
            ("parent_session", start.and_then(|it| it.parent.as_deref())),
            (
                "program_name",
                start.and_then(|it| Some(&*it.program.as_ref()?.name)),
            ),
            ("trigger", start.and_then(|it| it.trigger.as_deref())),
            ("caller", start.and_then(|it| it.caller.as_deref())),
            ("trace_id", Some(&trace.id)),
            ("seal", Some(seal)),
        ];
        let shared = facts
            .into_iter()
            .filter_map(|(name, value)| Some((name.to_owned(), json!(value?))));
        Ok(Self {
            started: start
                .and_then(|it| it.time.parse().ok())
                .unwrap_or_else(|| sessions::time_of(session)),
            shared: shared.collect(),
            log,
            trace,
        })
    }

    /// Each record, with its session and its time. Where the log is damaged or gone, a last one says why.
    pub fn records(&self, with_calls: bool) -> impl Iterator<Item = Result<Map<String, Value>>> {
        let (records, unread) = match self.log.records() {
            Ok(records) => (Some(records), None),
            Err(error) => (None, Some(Err(error))),
        };
        let mut has_failed = false;
        let records = records.into_iter().flatten().chain(unread).take_while(
            move |record: &Result<Value>| !std::mem::replace(&mut has_failed, record.is_err()),
        );
        records.filter_map(move |record| match record {
            Ok(record) if !with_calls && record["kind"] == "call" => None,
            Ok(record) => Some(Ok(self.complete(record))),
            Err(error) if may_pass(&error) => Some(Err(error)),
            Err(error) => Some(Ok(
                self.complete(json!({ "kind": "unreadable", "error": error.to_string() }))
            )),
        })
    }

    fn complete(&self, record: Value) -> Map<String, Value> {
        let time = format!("{:.6}", self.time_at(&record["ns"]));
        let mut whole = Map::from_iter([("time".to_owned(), json!(time))]);
        whole.extend(self.shared.clone());
        let Value::Object(own) = record else {
            return whole;
        };
        for (name, value) in own {
            match whole.get(&name) {
                // A sub-task's record, or an applied change, names another session.
                Some(ours) if name == "session" && *ours != value => {
                    _ = whole.insert("other_session".to_owned(), value)
                }
                Some(_) => {}
                None => _ = whole.insert(name, value),
            }
        }
        whole
    }

    pub(crate) fn time_at(&self, ns: &Value) -> jiff::Timestamp {
        let since = Duration::from_nanos(ns.as_u64().unwrap_or(0));
        self.started.checked_add(since).unwrap_or(self.started)
    }
}

/// Whether the log may well be readable later, so that it must not count as exported.
fn may_pass(error: &Error) -> bool {
    let cause = std::error::Error::source(error).and_then(|it| it.downcast_ref::<io::Error>());
    cause.is_some_and(|cause| cause.kind() != io::ErrorKind::NotFound)
}
