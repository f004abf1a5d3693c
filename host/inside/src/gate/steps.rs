//! `wasmhost:steps`: what lets an interpreter share a session with others, and be interrupted.

use super::{StoreData, import::Interface};
use wasmtime::component::Linker;

pub(super) fn link(linker: &mut Linker<StoreData>) {
    let mut steps = Interface::versioned(linker, "wasmhost:steps/steps", "0.1.0");
    steps.quick("dialect", |g, ()| {
        Ok(g.steps
            .as_ref()
            .map(|steps| steps.dialect())
            .unwrap_or_default())
    });
    steps.quick("set-status(status)", |g, (status,): (u8,)| {
        g.steps.as_ref().inspect(|steps| steps.set_status(status));
        Ok(())
    });
    steps.in_place("watch-interrupt(flag, bits)", |g, flag, bits| {
        let flag = flag
            .first()
            .ok_or_else(|| wasmtime::format_err!("the flag has no bytes"))?;
        g.process.interrupt.watch(flag, bits);
        Ok(())
    });
    // The record of the call is all that it is for.
    steps.call("announce(line)", |_, _: (String,)| Ok(()));
}
