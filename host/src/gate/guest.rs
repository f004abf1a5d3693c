//! One guest in one fresh store, from instantiation to the end.

use super::{Gate, cli::Exit, http::HttpState, memory::MemoryMeter, record::Record, stdio::Stdin};
use crate::{
    Function, call,
    control::{Control, Stop},
    fs::Filesystem,
    policy::Limit,
    seam::{Call, Ending, Finished, Outside, Setup},
    text::shorten,
};
use futures::FutureExt;
use std::{
    fmt::Write,
    io,
    panic::AssertUnwindSafe,
    sync::{Arc, OnceLock},
};
use wasmtime::{
    Result, Store, Trap, WasmBacktrace,
    component::{Component, ComponentExportIndex, InstancePre, Linker, ResourceTable, Val},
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
    functions: OnceLock<Vec<Function>>,
}

pub(crate) struct Guest {
    store: Store<Gate>,
    call: Option<Call>,
    result: Option<serde_json::Value>,
}

impl Linked {
    pub(crate) fn new(linker: &Linker<Gate>, component: &Component, is_preview1: bool) -> Result<Self> {
        let command = component.get_export_index(None, "wasi:cli/run@0.2.0");
        let run = command.and_then(|command| component.get_export_index(Some(&command), "run"));
        Ok(Self { pre: linker.instantiate_pre(component)?, run, is_preview1, functions: OnceLock::new() })
    }

    pub(crate) fn is_command(&self) -> bool {
        self.run.is_some()
    }

    pub(crate) fn functions(&self) -> &[Function] {
        self.functions.get_or_init(|| call::exported_functions(self.pre.component()))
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
        Ok(Self { store, call: setup.call, result: None })
    }

    /// Runs the command or the function until it ends or the session is stopped, then drops the store.
    pub(crate) async fn run(mut self, linked: &Linked) -> Finished {
        let control = self.store.data().control.clone();
        let result = control.unless_stopped(AssertUnwindSafe(self.enter(linked)).catch_unwind()).await;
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
        Finished {
            ending,
            result: self.result,
            fuel,
            memory_bytes: gate.memory.bytes(),
            edits: gate.fs.edits(),
        }
    }

    /// Returns the exit code.
    async fn enter(&mut self, linked: &Linked) -> Result<i32> {
        match self.call.take() {
            Some(call) => self.call_function(linked, call).await,
            None => self.call_run(linked).await,
        }
    }

    /// A function that returns an `err` has failed, as a command has that exits with 1.
    async fn call_function(&mut self, linked: &Linked, call: Call) -> Result<i32> {
        let function = call::find(linked.functions(), &call.name)?;
        let arguments = function.arguments(&call.input)?;
        let instance = linked.pre.instantiate_async(&mut self.store).await?;
        let func = instance
            .get_func(&mut self.store, function.export)
            .ok_or_else(|| wasmtime::format_err!("the export is not a function"))?;
        let mut results = Vec::from_iter(function.has_result().then_some(Val::Bool(false)));
        func.call_async(&mut self.store, &arguments, &mut results).await?;
        let failed = matches!(results[..], [Val::Result(Err(_))]);
        self.result = Some(results.pop().map(call::to_json).unwrap_or_default());
        Ok(failed.into())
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
