//! `wasi:http`. wasmtime keeps the headers, requests and responses; sending is the outside's.

mod fields;
mod incoming;
mod outgoing;
mod request_body;
mod send;

pub(super) use outgoing::scheme_name;

use super::{Gate, Seat, import::Interface};
use crate::seam::Outside;
use std::sync::{Arc, atomic::AtomicU64};
use wasmtime::component::Linker;
use wasmtime_wasi_http::{WasiHttpCtx, WasiHttpCtxView, p2::bindings::http::outgoing_handler::Host as _};

/// The most that one set of headers may hold. A guest can have thousands of sets.
const MAX_FIELDS_BYTES: usize = 32 << 10;

pub(super) struct HttpState {
    ctx: WasiHttpCtx,
    sender: send::Sender,
    /// The bytes that wait in the host, in all request bodies together.
    unsent: Arc<AtomicU64>,
}

impl HttpState {
    pub(super) fn new(outside: Arc<dyn Outside>) -> Self {
        let mut ctx = WasiHttpCtx::new();
        ctx.set_field_size_limit(MAX_FIELDS_BYTES);
        Self { ctx, sender: send::Sender(outside), unsent: Arc::default() }
    }
}

pub(super) fn link(linker: &mut Linker<Seat>) {
    let mut types = Interface::wasi(linker, "wasi:http/types");
    fields::link(&mut types);
    outgoing::link(&mut types);
    incoming::link(&mut types);

    Interface::wasi(linker, "wasi:http/outgoing-handler").call(
        "handle(request, options)",
        |g, (request, options)| {
            g.about_request(&request)?;
            // The WIT takes no path to mean the empty one, where stock code fails.
            g.table.get_mut(&request)?.path_with_query.get_or_insert_with(|| "/".to_owned());
            match g.http().handle(request, options) {
                Ok(response) => Ok(Ok(response)),
                Err(error) => error.downcast().map(Err),
            }
        },
    );
}

impl Gate {
    fn http(&mut self) -> WasiHttpCtxView<'_> {
        WasiHttpCtxView { ctx: &mut self.http.ctx, table: &mut self.table, hooks: &mut self.http.sender }
    }
}
