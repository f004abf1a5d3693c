//! Finding the figure or table that a record says was displayed.

use crate::{Output, cli::timeline::records::Records};
use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::Value;
use std::{fs, path::Path};
use wasmhost_outside::audit::AuditLog;
use wasmhost_policy::Result;
use wasmhost_protocol::digest;

/// `None` unless its bytes are in the record at `at`, or were saved in its session's directory.
pub(super) fn read(log: &AuditLog, at: u64) -> Result<Option<Output>> {
    let record = Records::one(log, at)?;
    let (mime, payload) = (record["args"]["mime"].as_str(), &record["args"]["data"]);
    let data = match (payload["text"].as_str(), payload["base64"].as_str()) {
        (Some(text), _) => Some(text.into()),
        (_, Some(encoded)) => BASE64_STANDARD.decode(encoded).ok(),
        _ => saved_in(&log.session_dir(), payload),
    };
    // This refuses every type that could hold a script.
    let checked = |(mime, data): (&str, _)| Output::new(mime.to_owned(), data).ok();
    Ok(mime.zip(data).and_then(checked))
}

/// A file is chosen by the digest in the log, so the seal covers what is shown.
fn saved_in(dir: &Path, payload: &Value) -> Option<Vec<u8>> {
    (fs::read_dir(dir).ok()?.flatten())
        .filter(|file| file.metadata().is_ok_and(|it| payload["len"] == it.len()))
        .filter_map(|file| fs::read(file.path()).ok())
        .find(|bytes| payload["sha256"] == digest::sha256(bytes))
}
