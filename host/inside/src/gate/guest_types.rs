//! The records and variants of `wit/`, and how each is logged.
//!
//! They are written by hand, so the names and the order of their fields and cases have to match the
//! WIT, or a guest that uses them fails to link.

use crate::gate::{
    logged::{logged, returned},
    tape::taped,
};
use wasmhost_protocol::{
    call,
    seam::{Refusal, TaskFailure, TaskOutcome, ToolFailure},
};
use wasmtime::component::{ComponentType, Lift, Lower};

#[derive(ComponentType, Lift, Lower)]
#[component(record)]
pub(crate) struct Definition {
    name: String,
    description: String,
    #[component(name = "input-schema")]
    input_schema: String,
    #[component(name = "output-schema")]
    output_schema: Option<String>,
}

#[derive(ComponentType, Lift)]
#[component(variant)]
pub(crate) enum ToolError {
    #[component(name = "unknown-tool")]
    UnknownTool,
    #[component(name = "invalid-input")]
    InvalidInput(String),
    #[component(name = "failed")]
    Failed(String),
}

#[derive(ComponentType, Lower)]
#[component(record)]
pub(super) struct Denial {
    target: String,
    reason: String,
    serial: u64,
}

#[derive(Clone, Copy, ComponentType, Lift)]
#[component(enum)]
#[repr(u8)]
#[expect(dead_code, reason = "only the guest makes one")]
pub(super) enum Level {
    #[component(name = "debug")]
    Debug,
    #[component(name = "info")]
    Info,
    #[component(name = "warn")]
    Warn,
    #[component(name = "error")]
    Error,
}

#[derive(ComponentType, Lower)]
#[component(variant)]
pub(super) enum CallError {
    #[component(name = "denied")]
    Denied(String),
    #[component(name = "failed")]
    Failed(String),
}

#[derive(ComponentType, Lift)]
#[component(variant)]
pub(super) enum Program {
    #[component(name = "same")]
    Same,
    #[component(name = "path")]
    Path(String),
    #[component(name = "inline")]
    Inline(Source),
}

#[derive(ComponentType, Lower)]
#[component(variant)]
pub(super) enum StartError {
    #[component(name = "denied")]
    Denied(String),
    #[component(name = "invalid")]
    Invalid(String),
}

#[derive(ComponentType, Lift)]
#[component(record)]
pub(super) struct Source {
    pub(super) name: String,
    pub(super) contents: Vec<u8>,
}

#[derive(ComponentType, Lift)]
#[component(record)]
pub(super) struct Invocation {
    pub(super) name: String,
    pub(super) input: String,
}

#[derive(ComponentType, Lift)]
#[component(record)]
pub(super) struct Request {
    pub(super) program: Program,
    pub(super) policy: String,
    pub(super) args: Vec<String>,
    pub(super) stdin: Vec<u8>,
    pub(super) call: Option<Invocation>,
}

#[derive(ComponentType, Lower)]
#[component(record)]
pub(super) struct Outcome {
    succeeded: bool,
    report: String,
    stdout: Vec<u8>,
    stderr: Vec<u8>,
}

returned!([] Outcome);

taped! {
    record Definition { name, description, input_schema, output_schema }
    record Denial { target, reason, serial }
    record Outcome { succeeded, report, stdout, stderr }
}

taped! {
    variant CallError { Denied(why), Failed(why) }
    variant StartError { Denied(why), Invalid(why) }
}

logged! {
    Definition => |tool, record| record.object(&[("name", &tool.name)]);
    Denial => |denial, record| record.object(&[("target", &denial.target), ("reason", &denial.reason), ("serial", &denial.serial)]);
    Level => |level, record| record.value(level.name());
    CallError => |error, record| match error {
        CallError::Denied(why) => record.object(&[("denied", why)]),
        CallError::Failed(why) => record.object(&[("failed", why)]),
    };
    StartError => |error, record| match error {
        StartError::Denied(why) => record.object(&[("denied", why)]),
        StartError::Invalid(why) => record.object(&[("invalid", why)]),
    };
    Program => |program, record| match program {
        Program::Same => record.value("same"),
        Program::Path(path) => record.object(&[("path", path)]),
        Program::Inline(source) => record.object(&[("inline", source)]),
    };
    Source => |source, record| record.object(&[("name", &source.name), ("contents", &source.contents)]);
    Invocation => |call, record| record.object(&[("name", &call.name), ("input", &call.input)]);
    Request => |request, record| record.object(&[
        ("program", &request.program),
        ("policy", &request.policy),
        ("args", &request.args),
        ("stdin", &request.stdin),
        ("call", &request.call),
    ]);
    Outcome => |outcome, record| record.object(&[
        ("succeeded", &outcome.succeeded),
        ("report", &outcome.report),
        ("stdout", &outcome.stdout),
        ("stderr", &outcome.stderr),
    ]);
}

impl Level {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Debug => "debug",
            Self::Info => "info",
            Self::Warn => "warn",
            Self::Error => "error",
        }
    }
}

impl From<call::Definition> for Definition {
    fn from(
        call::Definition {
            name,
            description,
            input_schema,
            output_schema,
        }: call::Definition,
    ) -> Self {
        Self {
            name,
            description,
            input_schema,
            output_schema,
        }
    }
}

impl From<Definition> for call::Definition {
    fn from(
        Definition {
            name,
            description,
            input_schema,
            output_schema,
        }: Definition,
    ) -> Self {
        Self {
            name,
            description,
            input_schema,
            output_schema,
        }
    }
}

impl From<Refusal> for Denial {
    fn from(
        Refusal {
            target,
            reason,
            serial,
        }: Refusal,
    ) -> Self {
        Self {
            target,
            reason,
            serial,
        }
    }
}

impl From<ToolFailure> for CallError {
    fn from(failure: ToolFailure) -> Self {
        match failure {
            ToolFailure::Denied(why) => Self::Denied(why),
            ToolFailure::Failed(why) => Self::Failed(why),
        }
    }
}

impl From<TaskFailure> for StartError {
    fn from(failure: TaskFailure) -> Self {
        match failure {
            TaskFailure::Denied(why) => Self::Denied(why),
            TaskFailure::Invalid(why) => Self::Invalid(why),
        }
    }
}

impl From<&TaskOutcome> for Outcome {
    fn from(
        TaskOutcome {
            succeeded,
            report,
            stdout,
            stderr,
        }: &TaskOutcome,
    ) -> Self {
        Self {
            succeeded: *succeeded,
            report: report.clone(),
            stdout: stdout.to_vec(),
            stderr: stderr.to_vec(),
        }
    }
}
