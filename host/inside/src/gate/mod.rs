//! The gate: every import that a guest can call, logged with its arguments and result.
//!
//! [`import::Interface`] is the only way that anything enters the linker, and it cannot register a
//! function without logging it. Whatever is not registered here fails to link.
//!
//! `invoke` links a component and calls into it, and `process` runs it in a store. `guest` runs all
//! of a session's processes, which share a `group`, and `dispatch` hands out its steps. `record`
//! and `logged` write each call's JSON. `fuel`, `memory` and `held` count against the limits. Most
//! other modules register one package of imports, as `PACKAGES` lists them.
//!
//! For a recording, `tape` keeps each call's result, and `checkpoint` and `carried` the state between
//! two steps.

mod carried;
mod checkpoint;
mod cli;
mod clocks;
mod config;
mod crash;
mod dispatch;
mod display;
mod exit;
mod filesystem;
mod fuel;
mod group;
mod guest;
mod guest_api;
mod guest_types;
mod held;
mod hiding;
mod http;
mod import;
mod interrupt;
mod invoke;
mod io;
mod logged;
mod memory;
mod modes;
mod packages;
mod pipe;
mod process;
mod process_handle;
mod processes;
mod random;
mod record;
mod script;
mod sockets;
mod stdio;
mod step_channel;
mod steps;
mod tape;

use crate::fs::Filesystem;
pub(crate) use cli::PREVIEW1_PROCESS;
pub use group::Library;
pub use guest::Guest;
pub use invoke::{Linked, Runnable};
pub(crate) use memory::MAX_TABLE_ELEMENTS;
pub use process::EndedStore;
use std::{
    collections::HashMap,
    ops::{Deref, DerefMut},
    sync::Arc,
};
#[cfg(feature = "fuzzing")]
pub(crate) use tape::fuzzing;
use wasmhost_protocol::{control::Control, seam, seam::Outside};
use wasmtime::component::{Component, Linker, ResourceTable};
use wasmtime_wasi::clocks::WasiClocksCtx;

/// The host's side of one store.
pub(crate) struct Gate {
    control: Arc<Control>,
    outside: Arc<dyn Outside>,
    group: Arc<group::ProcessGroup>,
    process: Arc<process_handle::ProcessHandle>,
    record: record::CallRecord,
    /// When the guest last let other tasks run, in nanoseconds since the start.
    yielded_at: u64,
    /// When its present call began.
    entered_at: u64,
    /// What the guest's handles refer to. Its capacity is `limits.handles`.
    table: ResourceTable,
    /// Its part of the session's count of handles.
    counted_handles: usize,
    memory: memory::MemoryMeter,
    /// Shared, because fuel is also charged while the running guest has borrowed the store.
    fuel: Arc<fuel::FuelMeter>,
    args: Vec<String>,
    env: Vec<(String, String)>,
    _held: Option<held::Held>,
    /// What to run, if the guest is an interpreter.
    script: Option<seam::Script>,
    /// Where its steps come from, if it takes any.
    steps: Option<Arc<step_channel::StepChannel>>,
    /// The program is a WASI 0.1 module behind the adapter.
    is_preview1: bool,
    streams: stdio::Streams,
    clocks: WasiClocksCtx,
    fs: Filesystem,
    http: http::HttpState,
    /// `None` unless the session is recorded or replayed.
    tape: Option<Arc<tape::Tape>>,
    /// What each stream's handle stands for, which the table cannot tell. Only an interpreter that
    /// takes recorded steps has this.
    open_streams: Option<HashMap<u32, stdio::OpenStream>>,
    /// The handles that it is to have once it has caught up with its track.
    carried: Option<String>,
}

/// What a store holds. The gate is taken out when the guest has ended, so that all it had open
/// closes at once and the store can be freed later.
pub(crate) struct StoreData(Option<Gate>);

impl Deref for StoreData {
    type Target = Gate;

    fn deref(&self) -> &Gate {
        self.0.as_ref().expect("no guest runs without its gate")
    }
}

impl DerefMut for StoreData {
    fn deref_mut(&mut self) -> &mut Gate {
        self.0.as_mut().expect("no guest runs without its gate")
    }
}

const PROCESSES: &str = "wasmhost:guest/processes";

type Link = fn(&mut Linker<StoreData>);

/// Every import that wasmhost offers, by the start of its name.
const PACKAGES: [(&str, Link); 17] = [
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
    (PROCESSES, processes::link),
    ("wasmhost:script/", script::link),
    ("wasmhost:steps/", steps::link),
    ("wasmhost:files/", modes::link),
    ("wasmhost:hiding/", hiding::link),
    ("wasmhost:packages/", packages::link),
    ("wasmhost:display/", display::link),
];

/// A linker with only the packages that `component` imports. Defining them all would be a tenth of
/// a short command's time.
fn linker(component: &Component) -> Linker<StoreData> {
    let (mut linker, ty) = (Linker::new(component.engine()), component.component_type());
    for (prefix, link) in PACKAGES {
        if ty
            .imports(component.engine())
            .any(|(name, _)| name.starts_with(prefix))
        {
            link(&mut linker);
        }
    }
    linker
}
