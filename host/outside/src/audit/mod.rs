//! The audit log: one signed JSON Lines file for each session.
//!
//! A session writes through its `Recorder`, which counts against `limits.audit`. Below that,
//! `writer` blanks secrets, digests each byte, and signs the digest with `key` at the end. `reader`
//! and `verify` read a log back, and `sessions` and `retention` manage all the logs in the state
//! directory. `search` asks questions of them, and `export` hands them on. A `recording` can lie
//! beside a log.

mod author;
mod export;
mod key;
mod reader;
mod recorder;
mod recording;
mod retention;
mod search;
mod sessions;
mod state_dir;
mod verify;
mod writer;

pub use author::Author;
pub(crate) use export::span_id;
pub use export::{Cursor, Exported, is_traceparent};
pub use key::AuditKey;
pub use reader::{AuditLog, sessions_dir_of};
pub use recorder::{Opening, Recorder};
pub use recording::{Checkpoint, RecordedProcess, RecordedTerms, Recording, RecordingWriter};
pub use retention::{Retention, prune};
pub use search::{Found, Query, search};
pub use sessions::{
    SessionSummary, find_session, is_session_id, list_sessions, logged_ids, new_session_id,
    summarise,
};
pub use state_dir::StateDir;

const FORMAT: u64 = 1;
/// In a session's directory.
const LOG_FILE: &str = "audit.jsonl";
/// After the id of a session that has only a log. A directory would be a quarter of its cost.
const LOG_SUFFIX: &str = ".jsonl";
/// Beside the log: every change of the session, as one patch.
pub const PATCH_FILE: &str = "changes.diff";
/// How the signature, the last member of the last record, starts. It signs every earlier byte.
const SIGNATURE_OPENING: &str = ",\"signature\":\"";
const SIGNATURE_CLOSING: &str = "\"}\n";
