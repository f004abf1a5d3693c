//! The host, through the interfaces of `wit/`.

mod export;
mod http;
pub(crate) mod process;

use crate::{
    Definition, Denial, Error, Result, Value,
    grants::new_denial,
    log::Level,
    tasks::{Program, Report, Task},
};
use bindings::wasmhost::guest0_1_0::{grants, log, tasks, tools};
pub(crate) use http::send;

#[allow(missing_docs)]
pub mod bindings {
    wit_bindgen::generate!({
        path: "wit/0.2.0",
        world: "tool-provider",
        generate_all,
        with: { "wasi:io/poll@0.2.0": wasip2::io::poll },
        pub_export_macro: true,
        export_macro_name: "__export_tool_provider",
    });
}

pub(crate) struct Call(tools::Call);

pub(crate) struct Running(tasks::Task);

pub(crate) fn policy() -> Value {
    json(&grants::policy())
}

pub(crate) use grants::budget;

pub(crate) fn last_denial() -> Option<(Denial, u64)> {
    grants::last_denial().map(
        |grants::Denial {
             target,
             reason,
             serial,
         }| (Denial { target, reason }, serial),
    )
}

pub(crate) fn note(level: Level, message: &str, data: Option<String>) {
    let level = match level {
        Level::Debug => log::Level::Debug,
        Level::Info => log::Level::Info,
        Level::Warn => log::Level::Warn,
        Level::Error => log::Level::Error,
    };
    log::note(level, message, data.as_deref());
}

pub(crate) fn list_tools() -> Vec<Definition> {
    let convert = |tool: tools::Definition| Definition {
        name: tool.name,
        description: tool.description,
        input_schema: json(&tool.input_schema),
        output_schema: tool.output_schema.as_deref().map(json),
    };
    tools::list_tools().into_iter().map(convert).collect()
}

impl Call {
    pub(crate) fn start(name: &str, input: &str) -> Self {
        Self(tools::start(name, input))
    }

    pub(crate) fn wait(self) -> Result<String> {
        self.0.wait().map_err(|error| match error {
            tools::Error::Denied(why) => denied(&why),
            tools::Error::Failed(why) => Error::Failed(why),
        })
    }
}

impl Running {
    pub(crate) fn start(
        Task {
            program,
            policy,
            args,
            stdin,
            call,
        }: Task,
    ) -> Result<Self> {
        let program = match program {
            Program::Same => tasks::Program::Same,
            Program::File(path) => tasks::Program::Path(path),
            Program::Inline(name, contents) => {
                tasks::Program::Inline(tasks::Source { name, contents })
            }
        };
        let call = call.map(|(name, input)| tasks::Invocation {
            name,
            input: input.to_string(),
        });
        tasks::start(&tasks::Request {
            program,
            policy,
            args,
            stdin,
            call,
        })
        .map(Self)
        .map_err(|error| match error {
            tasks::Error::Denied(why) => denied(&why),
            tasks::Error::Invalid(why) => Error::Failed(why),
        })
    }

    pub(crate) fn wait(self) -> Result<Report> {
        let tasks::Outcome {
            succeeded,
            report,
            stdout,
            stderr,
        } = self.0.wait();
        Ok(Report {
            succeeded,
            stdout,
            stderr,
            ..serde_json::from_str(&report)?
        })
    }
}

/// `why` is the target, a colon and the reason. Either can hold a colon, so the latest denial is
/// the better source.
fn denied(why: &str) -> Error {
    let latest =
        new_denial().filter(|denial| why == format!("{}: {}", denial.target, denial.reason));
    let (target, reason) = why.split_once(": ").unwrap_or(("", why));
    latest.map_or_else(|| Error::denied(target, reason), Error::Denied)
}

fn json(text: &str) -> Value {
    serde_json::from_str(text).expect("the host writes valid JSON")
}
