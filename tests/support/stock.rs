//! Stock wasmtime-wasi: the peer that tests compare results with, and benchmarks compare times
//! with.

use std::path::Path;
use wasmtime::{
    Config, Engine, Store,
    component::{Component, Linker, ResourceTable},
};
use wasmtime_wasi::{
    WasiCtx, WasiCtxBuilder, WasiCtxView, WasiView,
    p2::{bindings::sync::CommandPre, pipe::MemoryOutputPipe},
};

/// Default settings, with fuel on and no log.
pub struct Stock(CommandPre<State>);

struct State(WasiCtx, ResourceTable);

impl WasiView for State {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        WasiCtxView {
            ctx: &mut self.0,
            table: &mut self.1,
        }
    }
}

impl Stock {
    pub fn load(path: &Path) -> Self {
        let engine = Engine::new(Config::new().consume_fuel(true)).unwrap();
        let mut linker = Linker::new(&engine);
        wasmtime_wasi::p2::add_to_linker_sync(&mut linker).unwrap();
        Self(
            CommandPre::new(
                linker
                    .instantiate_pre(&Component::from_file(&engine, path).unwrap())
                    .unwrap(),
            )
            .unwrap(),
        )
    }

    /// Runs the command in a fresh store, and returns its stdout.
    pub fn run(&self, configure: impl FnOnce(&mut WasiCtxBuilder)) -> String {
        let (mut builder, stdout) = (WasiCtxBuilder::new(), MemoryOutputPipe::new(1 << 20));
        configure(builder.stdout(stdout.clone()));
        let mut store = Store::new(
            self.0.engine(),
            State(builder.build(), ResourceTable::new()),
        );
        store.set_fuel(u64::MAX).unwrap();
        self.0
            .instantiate(&mut store)
            .unwrap()
            .wasi_cli_run()
            .call_run(&mut store)
            .unwrap()
            .unwrap();
        String::from_utf8(stdout.contents().into()).unwrap()
    }
}
