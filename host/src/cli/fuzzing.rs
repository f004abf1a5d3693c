//! Checks for the fuzzer.

use super::{
    mcp::message,
    policy::usage::Usage,
    review::patch::copy_text,
    timeline::rows::{self, View},
};
use serde_json::Value;
use wasmhost_outside::audit::AuditLog;

/// A message is read or has an answer, and its values are never more than were counted.
pub(crate) fn mcp(bytes: &[u8]) {
    fn values_in(value: &Value) -> usize {
        let members = value.as_object().into_iter().flat_map(|it| it.values());
        let inner = value.as_array().into_iter().flatten().chain(members);
        1 + inner.map(values_in).sum::<usize>()
    }
    if let Err(unreadable) = message::read(bytes) {
        assert!(serde_json::json!(unreadable.answer())["error"].is_object());
    }
    if let Ok(value) = serde_json::from_slice(bytes) {
        assert!(values_in(&value) <= message::count_values(bytes));
    }
}

/// The page is shown all of a diff that has no binary data.
pub(crate) fn diff(bytes: &[u8]) {
    let mut shown = Vec::new();
    copy_text(bytes, &mut shown, 0).unwrap();
    assert!(shown.starts_with(bytes) || memchr::memmem::find(bytes, b"literal ").is_some());
}

/// However damaged a log is, it has a timeline.
pub(crate) fn log(log: &AuditLog) {
    for view in [View::Activity, View::Files, View::All] {
        rows::read(log, 0, view, "").unwrap();
    }
    _ = Usage::read(log);
}
