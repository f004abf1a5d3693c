//! How a filesystem call fails.

use rustix::io::Errno;
use std::io;
use wasmhost_protocol::control::Stopped;
use wasmtime_wasi::p2::bindings::filesystem::types::ErrorCode;

pub(super) type FsResult<T> = Result<T, FsError>;

#[derive(Debug, Clone, Copy)]
pub(crate) enum FsError {
    /// An ordinary error for the guest. It carries no host path.
    Code(ErrorCode),
    /// The session is over, so the call ends the guest instead of returning to it.
    Stopped,
}

impl From<ErrorCode> for FsError {
    fn from(code: ErrorCode) -> Self {
        Self::Code(code)
    }
}

impl From<Stopped> for FsError {
    fn from(_: Stopped) -> Self {
        Self::Stopped
    }
}

impl From<io::Error> for FsError {
    fn from(error: io::Error) -> Self {
        Self::Code(match Errno::from_io_error(&error) {
            Some(Errno::ACCESS) => ErrorCode::Access,
            Some(Errno::PERM) => ErrorCode::NotPermitted,
            Some(Errno::NOENT) => ErrorCode::NoEntry,
            Some(Errno::NOTDIR) => ErrorCode::NotDirectory,
            Some(Errno::LOOP) => ErrorCode::Loop,
            Some(Errno::ROFS) => ErrorCode::ReadOnly,
            Some(Errno::INVAL) => ErrorCode::Invalid,
            Some(Errno::NAMETOOLONG) => ErrorCode::NameTooLong,
            Some(Errno::NOMEM) => ErrorCode::InsufficientMemory,
            _ => ErrorCode::Io,
        })
    }
}
