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
pub(crate) use memory::MAX_TABLE_ELEMENTS;

use crate::{
    control::Control,
    fs::Filesystem,
    seam::{Outside, Terminals},
};
use std::{
    ops::{Deref, DerefMut},
    sync::Arc,
};
use wasmtime::component::{Component, Linker, ResourceTable};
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

/// What a store holds. The gate leaves it when the guest has ended, so that the store can be freed later.
pub(crate) struct Seat(Option<Gate>);

impl Deref for Seat {
    type Target = Gate;

    fn deref(&self) -> &Gate {
        self.0.as_ref().expect("no guest runs without its gate")
    }
}

impl DerefMut for Seat {
    fn deref_mut(&mut self) -> &mut Gate {
        self.0.as_mut().expect("no guest runs without its gate")
    }
}

type Link = fn(&mut Linker<Seat>);

/// Every import that wasmhost offers, by the start of its name.
const PACKAGES: [(&str, Link); 11] = [
    ("wasi:io/", io::link),
    ("wasi:cli/", cli::link),
    ("wasmhost:preview1/", cli::link_preview1),
    ("wasi:clocks/", clocks::link),
    ("wasi:random/", random::link),
    ("wasi:filesystem/", filesystem::link),
    ("wasi:sockets/", sockets::link),
    ("wasi:http/", http::link),
    ("wasi:config/", config::link),
    ("wasmhost:guest/", guest_api::link),
    ("wasmhost:script/", script::link),
];

/// With only the packages that `component` imports: defining them all is a tenth of a short command's time.
fn linker(component: &Component) -> Linker<Seat> {
    let (mut linker, ty) = (Linker::new(component.engine()), component.component_type());
    for (prefix, link) in PACKAGES {
        if ty.imports(component.engine()).any(|(name, _)| name.starts_with(prefix)) {
            link(&mut linker);
        }
    }
    linker
}
