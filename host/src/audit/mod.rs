//! The audit log: one signed JSON Lines file for each session.

mod key;
mod payload;
mod reader;
mod retention;
mod sessions;
mod trail;
mod verify;
mod writer;

pub use key::AuditKey;
pub use reader::AuditLog;
pub use sessions::SessionSummary;

pub(crate) use key::SigningKey;
pub(crate) use payload::{Payload, PayloadBuilder};
pub(crate) use retention::Retention;
pub(crate) use sessions::{find_session, is_session_id, list_sessions, new_session_id, prune};
pub(crate) use trail::{Start, Trail};

const FORMAT: u64 = 1;
const LOG_FILE: &str = "audit.jsonl";
/// Beside the log: every change of the session, as one patch.
pub(crate) const PATCH_FILE: &str = "changes.diff";
/// The last member of the last record. It signs every byte before these.
const SIGNATURE_OPENING: &str = ",\"signature\":\"";
const SIGNATURE_CLOSING: &str = "\"}\n";
