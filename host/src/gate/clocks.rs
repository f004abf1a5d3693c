//! `wasi:clocks`.

use super::{Gate, import::Interface};
use wasmtime::component::Linker;
use wasmtime_wasi::{
    clocks::WasiClocksCtxView,
    p2::bindings::clocks::{monotonic_clock::Host as Monotonic, wall_clock::Host as Wall},
};

pub(super) fn link(linker: &mut Linker<Gate>) {
    let mut monotonic = Interface::wasi(linker, "wasi:clocks/monotonic-clock");
    monotonic.quick("now", |g, ()| Monotonic::now(&mut g.clocks()));
    monotonic.quick("resolution", |g, ()| Monotonic::resolution(&mut g.clocks()));
    monotonic.quick("subscribe-instant(when)", |g, (when,)| g.clocks().subscribe_instant(when));
    monotonic.quick("subscribe-duration(when)", |g, (when,)| g.clocks().subscribe_duration(when));

    let mut wall = Interface::wasi(linker, "wasi:clocks/wall-clock");
    wall.quick("now", |g, ()| Wall::now(&mut g.clocks()));
    wall.quick("resolution", |g, ()| Wall::resolution(&mut g.clocks()));
}

impl Gate {
    pub(super) fn clocks(&mut self) -> WasiClocksCtxView<'_> {
        WasiClocksCtxView { ctx: &mut self.clocks, table: &mut self.table }
    }
}
