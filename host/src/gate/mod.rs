//! The gate: every import that a guest can call, logged with its arguments and result.
//!
//! [`import::Interface`] is the only way that anything enters the linker, and it cannot register a
//! function without logging it. Whatever is not registered here fails to link.

mod cli;
mod clocks;
mod config;
mod filesystem;
mod fuel;
mod guest;
mod guest_api;
mod held;
mod http;
mod import;
mod invoke;
mod io;
mod logged;
mod memory;
mod random;
mod record;
mod script;
mod sockets;
mod stdio;

pub(crate) use cli::PREVIEW1_PROCESS;
pub(crate) use guest::Guest;
pub(crate) use invoke::Linked;

use crate::{
    control::Control,
    fs::Filesystem,
    seam::{Outside, Terminals},
};
use std::sync::Arc;
use wasmtime::{
    Engine,
    component::{Linker, ResourceTable},
};
use wasmtime_wasi::clocks::WasiClocksCtx;

/// The host's side of one store.
pub(crate) struct Gate {
    control: Arc<Control>,
    outside: Arc<dyn Outside>,
    record: record::Record,
    /// When the guest last let other tasks run, in nanoseconds since the start.
    yielded_at: u64,
    table: ResourceTable,
    memory: memory::MemoryMeter,
    fuel: Arc<fuel::FuelMeter>,
    args: Vec<String>,
    env: Vec<(String, String)>,
    script: Option<crate::seam::Script>,
    terminals: Terminals,
    is_preview1: bool,
    stdin: stdio::Stdin,
    clocks: WasiClocksCtx,
    fs: Filesystem,
    http: http::HttpState,
}

/// Every import that wasmhost offers.
pub(crate) fn linker(engine: &Engine) -> Linker<Gate> {
    let mut linker = Linker::new(engine);
    for link in [
        io::link,
        cli::link,
        clocks::link,
        random::link,
        filesystem::link,
        sockets::link,
        http::link,
        config::link,
        guest_api::link,
        script::link,
    ] {
        link(&mut linker);
    }
    linker
}
