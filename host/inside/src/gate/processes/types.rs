//! The values of `wasmhost:guest/processes`, and how each is logged.

use crate::gate::{
    logged::{case_name, logged, returned},
    pipe::{Reader, Writer},
    tape::taped,
};
use wasmhost_protocol::{control::Stopped, seam};
use wasmtime::component::{ComponentType, Lift, Lower, Resource};

#[derive(Debug, Clone, Copy, ComponentType, Lower)]
#[component(enum)]
#[repr(u8)]
pub(super) enum Written {
    #[component(name = "all")]
    All,
    #[component(name = "full")]
    Full,
    #[component(name = "closed")]
    Closed,
}

#[derive(ComponentType, Lift)]
#[component(variant)]
pub(super) enum Input {
    #[component(name = "stdin")]
    Stdin,
    #[component(name = "null")]
    Null,
    #[component(name = "pipe")]
    Pipe(Resource<Reader>),
}

#[derive(ComponentType, Lift)]
#[component(variant)]
pub(super) enum Output {
    #[component(name = "stdout")]
    Stdout,
    #[component(name = "stderr")]
    Stderr,
    #[component(name = "null")]
    Null,
    #[component(name = "pipe")]
    Pipe(Resource<Writer>),
}

#[derive(ComponentType, Lower)]
#[component(variant)]
pub(super) enum Status {
    #[component(name = "exited")]
    Exited(u8),
    #[component(name = "killed")]
    Killed(u8),
}

#[derive(Debug, Clone, Copy, PartialEq, ComponentType, Lower)]
#[component(enum)]
#[repr(u8)]
pub(super) enum Cause {
    #[component(name = "not-found")]
    NotFound,
    #[component(name = "not-executable")]
    NotExecutable,
    #[component(name = "no-directory")]
    NoDirectory,
    #[component(name = "unavailable")]
    Unavailable,
}

#[derive(ComponentType, Lower)]
#[component(record)]
pub(super) struct Failure {
    pub(super) cause: Cause,
    pub(super) message: String,
}

/// Why a process does not start.
pub(super) enum NotStarted {
    Failed(Failure),
    Stopped,
}

impl Cause {
    pub(super) fn because(self, message: impl Into<String>) -> NotStarted {
        NotStarted::Failed(Failure {
            cause: self,
            message: message.into(),
        })
    }
}

impl From<Stopped> for NotStarted {
    fn from(_: Stopped) -> Self {
        Self::Stopped
    }
}

/// Separates the errors that the guest gets from those that end it.
pub(super) fn answer<T>(result: Result<T, NotStarted>) -> wasmtime::Result<Result<T, Failure>> {
    match result {
        Ok(value) => Ok(Ok(value)),
        Err(NotStarted::Failed(failure)) => Ok(Err(failure)),
        Err(NotStarted::Stopped) => Err(Stopped.into()),
    }
}

impl From<seam::Status> for Status {
    fn from(status: seam::Status) -> Self {
        match status {
            seam::Status::Exited(code) => Self::Exited(code),
            seam::Status::Killed(signal) => Self::Killed(signal),
        }
    }
}

returned!([] Written, [] Status);

taped! { record Failure { cause, message } }

taped! {
    variant Written { All, Full, Closed }
    variant Status { Exited(code), Killed(signal) }
    variant Cause { NotFound, NotExecutable, NoDirectory, Unavailable }
}

logged! {
    Written, Cause => |case, record| record.value(&case_name(case));
    Input => |input, record| match input {
        Input::Stdin => record.value("stdin"),
        Input::Null => record.value("null"),
        Input::Pipe(reader) => record.object(&[("pipe", reader)]),
    };
    Output => |output, record| match output {
        Output::Stdout => record.value("stdout"),
        Output::Stderr => record.value("stderr"),
        Output::Null => record.value("null"),
        Output::Pipe(writer) => record.object(&[("pipe", writer)]),
    };
    Status => |status, record| match status {
        Status::Exited(code) => record.object(&[("exited", code)]),
        Status::Killed(signal) => record.object(&[("killed", signal)]),
    };
    Failure => |failure, record| {
        record.object(&[("cause", &failure.cause), ("message", &failure.message)]);
    };
}
