//! Errors, on their way to becoming a `WasmhostError`.

use serde::Serialize;
use std::{error::Error, io};
use wasmhost::ErrorKind;

pub(crate) type Result<T> = std::result::Result<T, Failure>;

#[derive(Serialize)]
pub(crate) struct Failure {
    message: String,
    kind: String,
    help: Option<String>,
    code: Option<&'static str>,
}

impl Failure {
    pub(crate) fn new(kind: ErrorKind, message: impl ToString) -> Self {
        Self {
            message: message.to_string(),
            kind: format!("{kind:?}"),
            help: None,
            code: None,
        }
    }
}

impl From<wasmhost::Error> for Failure {
    fn from(error: wasmhost::Error) -> Self {
        let cause = error.source().and_then(|it| it.downcast_ref::<io::Error>());
        Self {
            help: error.help().map(str::to_owned),
            code: cause.map(|cause| code_of(cause.kind())),
            ..Self::new(error.kind(), &error)
        }
    }
}

impl From<serde_json::Error> for Failure {
    fn from(cause: serde_json::Error) -> Self {
        Self::new(ErrorKind::Input, cause)
    }
}

impl From<napi::Error> for Failure {
    fn from(cause: napi::Error) -> Self {
        Self::new(ErrorKind::Input, &cause.reason)
    }
}

/// A thrown error has only a message, so that holds the JSON.
impl From<Failure> for napi::Error {
    fn from(failure: Failure) -> Self {
        Self::from_reason(serde_json::json!(failure).to_string())
    }
}

/// The names that `node:fs` uses.
fn code_of(kind: io::ErrorKind) -> &'static str {
    match kind {
        io::ErrorKind::NotFound => "ENOENT",
        io::ErrorKind::PermissionDenied => "EACCES",
        io::ErrorKind::IsADirectory => "EISDIR",
        io::ErrorKind::NotADirectory => "ENOTDIR",
        io::ErrorKind::InvalidFilename => "EINVAL",
        io::ErrorKind::FileTooLarge => "EFBIG",
        io::ErrorKind::StorageFull => "ENOSPC",
        _ => "EIO",
    }
}
