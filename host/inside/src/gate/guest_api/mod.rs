//! `wasmhost:guest`: the imports `grants`, `log`, `tools` and `tasks`.
//!
//! These only carry values between the guest and the outside, which makes every decision. `types`
//! has the values, and `pending` the handle to a tool call or a sub-task that is still running.

mod pending;
mod served;
mod tasks;
mod tools;

pub(super) use {pending::Pending, tasks::Task, tools::Call as ToolCall};

use super::{
    StoreData,
    guest_types::{Denial, Level},
    import::Interface,
};
use wasmhost_protocol::seam::{Note, Notice};
use wasmtime::component::Linker;

const VERSION: &str = "0.1.0";

pub(super) fn link(linker: &mut Linker<StoreData>) {
    let mut grants = Interface::versioned(linker, "wasmhost:guest/grants", VERSION);
    grants.wait("policy", |g, ()| {
        Box::pin(async { Ok(g.outside.describe_policy().await) })
    });
    grants.metered("budget", |g, ()| {
        Box::pin(async { Ok(g.outside.budget().await) })
    });
    grants.wait("last-denial", |g, ()| {
        Box::pin(async { Ok(g.outside.last_refusal().await.map(Denial::from)) })
    });

    Interface::versioned(linker, "wasmhost:guest/log", VERSION).call(
        "note(level, message, data)",
        |g, (level, message, data): (Level, String, Option<String>)| {
            Ok(g.outside.tell(Notice::Note(Note {
                level: level.name().into(),
                message,
                data,
            }))?)
        },
    );
    tools::link(&mut Interface::versioned(
        linker,
        "wasmhost:guest/tools",
        VERSION,
    ));
    tasks::link(&mut Interface::versioned(
        linker,
        "wasmhost:guest/tasks",
        VERSION,
    ));
}
