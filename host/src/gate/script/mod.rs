//! `wasmhost:script`: what the interpreters import.

mod exchange;

use super::{
    Seat,
    cli::Exit,
    import::Interface,
    logged::{Logged, Returned, logged, returned},
    record::Record,
};
use crate::seam::StepResult;
use wasmtime::{
    Result,
    component::{ComponentType, Linker, Lower},
    format_err,
};

pub(crate) const INTERFACE: &str = "wasmhost:script/host";

#[derive(ComponentType, Lower)]
#[component(record)]
struct Script {
    path: String,
    source: Vec<u8>,
    directory: String,
    mounts: Vec<String>,
    dialect: String,
    #[component(name = "has-steps")]
    has_steps: bool,
}

pub(super) fn link(linker: &mut Linker<Seat>) {
    let mut host = Interface::versioned(linker, INTERFACE, "0.1.0");
    host.call("get-script", |g, ()| {
        let script = g
            .script
            .as_ref()
            .ok_or_else(|| format_err!("this program is an interpreter, and was given no script"))?;
        Ok(Script {
            path: script.path.clone(),
            source: script.source.to_vec(),
            directory: g.fs.working_directory().unwrap_or_else(|| "/".to_owned()),
            mounts: g.fs.mounts(),
            dialect: script.dialect.clone(),
            has_steps: script.has_steps,
        })
    });
    host.metered("next-step", |g, ()| Box::pin(async { Ok(g.outside.next_step().await) }));
    host.wait("finish-step(shown, json, error)", |g, (shown, json, error): (String, String, String)| {
        Box::pin(async { Ok(g.outside.finish_step(StepResult { shown, json, error }).await?) })
    });
    host.quick("timer(nanoseconds)", |g, (nanoseconds,)| g.timer(nanoseconds));
    host.quick("exit(code)", |_, (code,): (i32,)| -> Result<()> { Err(Exit(code).into()) });
    exchange::link(&mut host);
}

returned!([] Script);

logged! {
    Script => |script, record| record.object(&[("path", &script.path), ("source", &script.source), ("directory", &script.directory)]);
    i32 => |number, record| record.value(number);
}
