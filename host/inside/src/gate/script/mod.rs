//! `wasmhost:script`: what the interpreters import.
//!
//! An interpreter gets its script here, takes steps, and makes HTTP requests through `exchange`.
//! The WIT is in `components/interpreter-wit/`.

mod exchange;

pub(super) use exchange::Exchange;

use super::{
    StoreData,
    exit::Exit,
    import::Interface,
    logged::{logged, returned},
    tape::taped,
};
use wasmhost_protocol::seam::StepResult;
use wasmtime::{
    Result,
    component::{ComponentType, Linker, Lower},
    format_err,
};

/// A program that imports this asks for its script, and needs no file of it.
pub(crate) const INTERFACE: &str = "wasmhost:script/host";

#[derive(ComponentType, Lower)]
#[component(record)]
struct Script {
    pub(crate) path: String,
    pub(crate) source: Vec<u8>,
    directory: String,
    mounts: Vec<String>,
    pub(crate) dialect: String,
    #[component(name = "has-steps")]
    pub(crate) has_steps: bool,
}

pub(super) fn link(linker: &mut Linker<StoreData>) {
    let mut host = Interface::versioned(linker, INTERFACE, "0.1.0");
    host.call("get-script", |g, ()| {
        let script = g.script.as_ref().ok_or_else(|| {
            format_err!("this program is an interpreter, and was given no script")
        })?;
        Ok(Script {
            path: script.path.clone(),
            source: script.source.to_vec(),
            directory: g.fs.working_directory().unwrap_or_else(|| "/".to_owned()),
            mounts: g.fs.mounts(),
            dialect: script.dialect.clone(),
            has_steps: script.has_steps,
        })
    });
    host.metered("next-step", |g, ()| {
        Box::pin(async {
            let Some(steps) = g.steps.clone() else {
                return Ok(None);
            };
            if let Some(tape) = g.tape.clone() {
                steps.note_rest(tape.rest(), g.save_handles()?);
            }
            Ok(steps.next().await)
        })
    });
    host.call(
        "finish-step(shown, json, error)",
        |g, (shown, json, error): (String, String, String)| {
            g.steps.as_ref().inspect(|steps| {
                steps.finish(StepResult {
                    shown,
                    json,
                    error,
                    ..StepResult::default()
                })
            });
            Ok(())
        },
    );
    host.quick("timer(nanoseconds)", |g, (nanoseconds,)| {
        g.timer(nanoseconds)
    });
    host.quick("exit(code)", |_, (code,): (i32,)| -> Result<()> {
        Err(Exit(code).into())
    });
    exchange::link(&mut host);
}

returned!([] Script);

taped! { record Script { path, source, directory, mounts, dialect, has_steps } }

logged! {
    Script => |script, record| record.object(&[("path", &script.path), ("source", &script.source), ("directory", &script.directory)]);
    i32 => |number, record| record.value(number);
}
