//! A failed exchange: a bare code for the guest, and the detail for the log.

use std::{error::Error, io};
use wasmhost_policy::describe_io;
use wasmhost_protocol::{control::Stopped, seam::HttpFailure};

#[derive(Debug)]
pub(super) struct Failure {
    pub(super) code: HttpFailure,
    pub(super) detail: String,
    /// The cause lies in the operator's settings, which the guest's own error cannot tell them.
    pub(super) needs_operator: bool,
}

impl Failure {
    pub(super) fn new(code: HttpFailure, detail: impl Into<String>) -> Self {
        Self {
            code,
            detail: detail.into(),
            needs_operator: false,
        }
    }

    /// Makes the detail a warning in the report too.
    pub(super) fn for_operator(self) -> Self {
        Self {
            needs_operator: true,
            ..self
        }
    }

    pub(super) fn connecting(to: impl std::fmt::Display, cause: &io::Error) -> Self {
        let code = match cause.kind() {
            io::ErrorKind::ConnectionRefused => HttpFailure::Refused,
            io::ErrorKind::TimedOut => HttpFailure::ConnectTimeout,
            _ => HttpFailure::Unreachable,
        };
        Self::new(
            code,
            format!("cannot connect to {to}: {}", describe_io(cause)),
        )
    }
}

impl From<hyper::Error> for Failure {
    fn from(error: hyper::Error) -> Self {
        if error.source().and_then(|cause| cause.downcast_ref()) == Some(&HttpFailure::Denied) {
            return Self::new(HttpFailure::Denied, "a flow rule cut its body off");
        }
        let code = if error.is_parse() || error.is_user() {
            HttpFailure::Protocol
        } else {
            HttpFailure::Terminated
        };
        Self::new(
            code,
            error
                .source()
                .map_or_else(|| error.to_string(), |cause| format!("{error}: {cause}")),
        )
    }
}

impl From<Stopped> for Failure {
    fn from(stopped: Stopped) -> Self {
        Self::new(HttpFailure::Terminated, stopped.to_string())
    }
}
