//! One guest in one fresh store, from instantiation to the end.

use super::{
    Gate, Linked, Seat,
    cli::Exit,
    fuel::{FUEL_PER_SLICE, FuelMeter},
    http::HttpState,
    memory::MemoryMeter,
    record::Record,
    stdio::Stdin,
};
use crate::{
    control::{Control, Stop},
    fs::Filesystem,
    policy::Limit,
    seam::{Call, Ending, Finished, Outside, Setup},
    text::shorten,
};
use futures::FutureExt;
use std::{fmt::Write, io, panic::AssertUnwindSafe, sync::Arc};
use wasmtime::{Store, Trap, WasmBacktrace, component::ResourceTable};

/// What one host call may copy out of the guest.
const MAX_CALL_BYTES: usize = 64 << 20;

/// The frames on top of every Rust or C abort, which say nothing of its cause.
const PANIC_MACHINERY: [&str; 6] =
    ["abort", "__rustc::", "core::panicking::", "std::panicking::", "std::process::abort", "std::sys::"];

pub(crate) struct Guest {
    store: Store<Seat>,
    call: Option<Call>,
}

impl Guest {
    pub(crate) fn new(
        linked: &Linked,
        setup: Setup,
        control: Arc<Control>,
        outside: Arc<dyn Outside>,
    ) -> io::Result<Self> {
        let handles = usize::try_from(control.limit(Limit::Handles)).unwrap_or(usize::MAX);
        let fuel = Arc::new(FuelMeter::new(control.clone()));
        let mut table = ResourceTable::new();
        table.set_max_capacity(handles);
        let fs = Filesystem::new(setup.files, control.clone(), outside.clone())?;
        if let Some(script) = setup.script.as_ref().filter(|script| script.needs_file) {
            fs.write_whole(&script.path, &script.source)
                .map_err(|_| io::Error::other("its script cannot be put in /tmp"))?;
        }
        let gate = Gate {
            record: Record::new(setup.payloads, control.limit(Limit::Audit)),
            yielded_at: 0,
            table,
            memory: MemoryMeter::new(control.clone()),
            fuel: fuel.clone(),
            args: setup.args,
            env: setup.env,
            script: setup.script,
            terminals: setup.terminals,
            is_preview1: linked.is_preview1,
            stdin: Stdin::new(outside.clone()),
            clocks: Default::default(),
            fs,
            http: HttpState::new(outside.clone()),
            control,
            outside,
        };
        let mut store = Store::new(linked.engine(), Seat(Some(gate)));
        store.limiter(|gate| &mut gate.memory);
        store.set_max_component_handles(handles);
        store.set_hostcall_fuel(MAX_CALL_BYTES);
        store
            .fuel_async_yield_interval(Some(FUEL_PER_SLICE))
            .and_then(|()| fuel.settle(&mut store))
            .map_err(io::Error::other)?;
        Ok(Self { store, call: setup.call })
    }

    /// Runs the command or the function until it ends or the session is stopped.
    pub(crate) async fn run(&mut self, linked: &Linked) -> Finished {
        let (control, fuel) = (self.store.data().control.clone(), self.store.data().fuel.clone());
        let running = AssertUnwindSafe(linked.invoke(&mut self.store, self.call.take())).catch_unwind();
        let (ending, result) = match control.unless_stopped(fuel.watch(running)).await {
            Ok(Ok(Ok((ending, result)))) => (Some(ending), result),
            Ok(Ok(Err(error))) => (self.explain(&error), None),
            Ok(Err(_panic)) => {
                control.stop(Stop::Failed("wasmhost panicked; please report this as a bug".to_owned()));
                (None, None)
            }
            Err(_stopped) => (None, None),
        };
        _ = fuel.settle(&mut self.store);
        let gate = self.store.data_mut();
        gate.close_interrupted_call();
        Finished { ending, result, memory_bytes: gate.memory.bytes(), edits: gate.fs.edits(), warning: None }
    }

    /// Closes all that the guest had open. What is left is only its memory, which takes a while to wipe.
    pub(crate) fn into_remains(mut self) -> impl Send + 'static {
        self.store.data_mut().0 = None;
        self.store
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
                "the guest passed the host more than 64 MiB at once; pass it in pieces"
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
