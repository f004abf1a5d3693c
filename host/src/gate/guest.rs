//! One guest in one fresh store, from instantiation to the end.

use super::{Gate, cli::Exit, http::HttpState, memory::MemoryMeter, record::Record, stdio::Stdin};
use crate::{
    control::{Control, Stop},
    fs::Filesystem,
    policy::Limit,
    seam::{Ending, Finished, Outside, Setup},
    text::shorten,
};
use futures::FutureExt;
use std::{fmt::Write, io, panic::AssertUnwindSafe, sync::Arc};
use wasmtime::{
    Result, Store, Trap, WasmBacktrace,
    component::{Component, ComponentExportIndex, InstancePre, Linker, ResourceTable},
};

/// About half a millisecond of computing, after which the deadline is checked and other tasks run.
const FUEL_PER_SLICE: u64 = 4_000_000;
/// What one host call may copy out of the guest.
const MAX_CALL_BYTES: usize = 64 << 20;

/// The frames on top of every Rust or C abort, which say nothing of its cause.
const PANIC_MACHINERY: [&str; 6] =
    ["abort", "__rustc::", "core::panicking::", "std::panicking::", "std::process::abort", "std::sys::"];

/// A component whose imports are all resolved to the gate.
pub(crate) struct Linked {
    pre: InstancePre<Gate>,
    run: Option<ComponentExportIndex>,
    is_preview1: bool,
}

pub(crate) struct Guest {
    store: Store<Gate>,
}

impl Linked {
    pub(crate) fn new(linker: &Linker<Gate>, component: &Component, is_preview1: bool) -> Result<Self> {
        let command = component.get_export_index(None, "wasi:cli/run@0.2.0");
        let run = command.and_then(|command| component.get_export_index(Some(&command), "run"));
        Ok(Self { pre: linker.instantiate_pre(component)?, run, is_preview1 })
    }

    pub(crate) fn is_command(&self) -> bool {
        self.run.is_some()
    }

    pub(crate) fn export_names(&self) -> Vec<String> {
        self.pre
            .component()
            .component_type()
            .exports(self.pre.engine())
            .map(|(name, _)| name.to_owned())
            .collect()
    }
}

impl Guest {
    pub(crate) fn new(
        linked: &Linked,
        setup: Setup,
        control: Arc<Control>,
        outside: Arc<dyn Outside>,
    ) -> io::Result<Self> {
        let handles = usize::try_from(control.limit(Limit::Handles)).unwrap_or(usize::MAX);
        let fuel = control.limit(Limit::Fuel);
        let mut table = ResourceTable::new();
        table.set_max_capacity(handles);
        let gate = Gate {
            record: Record::new(setup.payloads, control.limit(Limit::Audit)),
            yielded_at: 0,
            table,
            memory: MemoryMeter::new(control.clone()),
            args: setup.args,
            env: setup.env,
            terminals: setup.terminals,
            is_preview1: linked.is_preview1,
            stdin: Stdin::new(outside.clone()),
            clocks: Default::default(),
            fs: Filesystem::new(setup.files, control.clone(), outside.clone())?,
            http: HttpState::new(outside.clone()),
            control,
            outside,
        };
        let mut store = Store::new(linked.pre.engine(), gate);
        store.limiter(|gate| &mut gate.memory);
        store.set_max_component_handles(handles);
        store.set_hostcall_fuel(MAX_CALL_BYTES);
        store
            .fuel_async_yield_interval(Some(FUEL_PER_SLICE))
            .and_then(|()| store.set_fuel(fuel))
            .map_err(io::Error::other)?;
        Ok(Self { store })
    }

    /// Runs the command until it ends or the session is stopped, then drops the store.
    pub(crate) async fn run(mut self, linked: &Linked) -> Finished {
        let control = self.store.data().control.clone();
        let result = control.unless_stopped(AssertUnwindSafe(self.call_run(linked)).catch_unwind()).await;
        let ending = match result {
            Ok(Ok(Ok(code))) => Some(Ending::Exited(code)),
            Ok(Ok(Err(error))) => self.explain(&error),
            Ok(Err(_panic)) => {
                control.stop(Stop::Failed("wasmhost panicked; please report this as a bug".to_owned()));
                None
            }
            Err(_stopped) => None,
        };
        let fuel = control.limit(Limit::Fuel) - self.store.get_fuel().unwrap_or(0);
        let mut gate = self.store.into_data();
        gate.close_interrupted_call();
        Finished { ending, fuel, memory_bytes: gate.memory.bytes(), edits: gate.fs.edits() }
    }

    async fn call_run(&mut self, linked: &Linked) -> Result<i32> {
        let export = linked.run.ok_or_else(|| wasmtime::format_err!("the program is not a command"))?;
        let instance = linked.pre.instantiate_async(&mut self.store).await?;
        let run = instance.get_typed_func::<(), (Result<(), ()>,)>(&mut self.store, export)?;
        let (status,) = run.call_async(&mut self.store, ()).await?;
        Ok(status.is_err().into())
    }

    /// `None` where the error is a limit's, which the session's control then holds.
    fn explain(&self, error: &wasmtime::Error) -> Option<Ending> {
        let gate = self.store.data();
        if let Some(Exit(code)) = error.downcast_ref() {
            return Some(Ending::Exited(*code));
        }
        // wasmtime has no public types for its two limits on handles and copying.
        let cause = error.root_cause().to_string();
        let what = match error.downcast_ref() {
            Some(Trap::OutOfFuel) => {
                gate.control.exceed(Limit::Fuel, "the guest ran out of fuel");
                return None;
            }
            _ if cause.contains("handle limit exceeded") => {
                gate.too_many_handles();
                return None;
            }
            Some(Trap::UnreachableCodeReached) => "the guest aborted (it reached `unreachable`)",
            Some(Trap::StackOverflow) => {
                "the guest overflowed its stack, most likely by recursing without end"
            }
            _ if cause.contains("fuel allocated for hostcalls") => {
                "the guest passed more than 64 MiB in one host call; pass it in pieces"
            }
            _ if cause.contains("total size of fields exceeds") => {
                "the guest put more than 32 KiB in one set of HTTP headers; send large data in the body"
            }
            _ => cause.trim_start_matches("wasm trap: "),
        };
        let mut message = shorten(what, 512).into_owned();
        let frames = error.downcast_ref::<WasmBacktrace>().map_or(&[][..], WasmBacktrace::frames);
        let names = frames.iter().filter_map(|frame| {
            Some(format!("{:#}", rustc_demangle::demangle(&shorten(frame.func_name()?, 1024))))
        });
        for name in
            names.skip_while(|name| PANIC_MACHINERY.iter().any(|prefix| name.starts_with(prefix))).take(8)
        {
            _ = write!(message, "\n  in {}", shorten(&name, 160));
        }
        Some(Ending::Trapped(message))
    }
}
