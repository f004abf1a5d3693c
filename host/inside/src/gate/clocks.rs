//! `wasi:clocks`. The monotonic clock is the session's own, which stands still while a person is
//! asked. So a guest's timeouts do not run out during that wait.

use super::{Gate, StoreData, import::Interface};
use std::sync::Arc;
use wasmhost_protocol::control::Control;
use wasmtime::{
    Result,
    component::{Linker, Resource},
};
use wasmtime_wasi::{
    async_trait,
    clocks::WasiClocksCtxView,
    p2::{
        DynPollable, Pollable,
        bindings::clocks::{monotonic_clock::Host as Monotonic, wall_clock::Host as Wall},
    },
};

pub(super) struct Timer {
    control: Arc<Control>,
    /// A time on the session's clock, in nanoseconds.
    due: u64,
    /// A guest that polls with a timeout of zero must still let the tasks that it waits for run.
    must_yield: bool,
}

pub(super) fn link(linker: &mut Linker<StoreData>) {
    let mut monotonic = Interface::wasi(linker, "wasi:clocks/monotonic-clock");
    monotonic.quick("now", |g, ()| Ok(g.group.clock_ns(g.entered_at)));
    monotonic.quick("resolution", |g, ()| Monotonic::resolution(&mut g.clocks()));
    monotonic.quick("subscribe-instant(when)", |g, (when,): (u64,)| {
        g.timer(when.saturating_sub(g.group.clock_ns(g.entered_at)))
    });
    monotonic.quick("subscribe-duration(when)", |g, (when,)| g.timer(when));

    let mut wall = Interface::wasi(linker, "wasi:clocks/wall-clock");
    wall.quick("now", |g, ()| Wall::now(&mut g.clocks()));
    wall.quick("resolution", |g, ()| Wall::resolution(&mut g.clocks()));
}

impl Gate {
    /// A pollable that is ready after this long on the session's clock.
    pub(super) fn timer(&mut self, nanoseconds: u64) -> Result<Resource<DynPollable>> {
        let timer = self.table.push(Timer::new(&self.control, nanoseconds))?;
        wasmtime_wasi::p2::subscribe(&mut self.table, timer)
    }

    fn clocks(&mut self) -> WasiClocksCtxView<'_> {
        WasiClocksCtxView {
            ctx: &mut self.clocks,
            table: &mut self.table,
        }
    }
}

impl Timer {
    pub(super) fn new(control: &Arc<Control>, nanoseconds: u64) -> Self {
        Self {
            control: control.clone(),
            due: control.charged_ns().saturating_add(nanoseconds),
            must_yield: nanoseconds == 0,
        }
    }

    pub(super) fn left(&self) -> u64 {
        self.due.saturating_sub(self.control.charged_ns())
    }
}

#[async_trait]
impl Pollable for Timer {
    async fn ready(&mut self) {
        if std::mem::take(&mut self.must_yield) {
            tokio::task::yield_now().await;
        }
        self.control.sleep_until(self.due).await;
    }
}
