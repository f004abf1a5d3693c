//! `wasi:http`. wasmtime keeps the headers, requests and responses; sending is the outside's.
//!
//! A guest builds a request with `fields` and `outgoing`, and writes its body into `request_body`.
//! `send` hands it to the outside, and `incoming` has the response. Nothing here decides whether a
//! request is allowed. `credentials` keeps the guest's own secrets out of the log.

mod credentials;
mod fields;
mod incoming;
mod outgoing;
mod request_body;
mod send;

use super::{Gate, StoreData, import::Interface};
pub(crate) use credentials::{Discreet, shown_pairs, without_password};
use std::sync::{Arc, atomic::AtomicU64};
use wasmhost_protocol::seam::Outside;
use wasmtime::component::Linker;
use wasmtime_wasi_http::{
    WasiHttpCtx, WasiHttpCtxView, p2::bindings::http::outgoing_handler::Host as _,
};

/// The most that one set of headers may hold. A guest can have thousands of sets.
const MAX_FIELDS_BYTES: usize = 32 << 10;

pub(super) struct HttpState {
    ctx: WasiHttpCtx,
    sender: send::Sender,
    /// The bytes that wait in the host, in all of the session's request bodies together.
    unsent: Arc<AtomicU64>,
}

impl HttpState {
    pub(super) fn new(outside: Arc<dyn Outside>, unsent: Arc<AtomicU64>) -> Self {
        let mut ctx = WasiHttpCtx::new();
        ctx.set_field_size_limit(MAX_FIELDS_BYTES);
        Self {
            ctx,
            sender: send::Sender(outside),
            unsent,
        }
    }
}

pub(super) fn link(linker: &mut Linker<StoreData>) {
    let mut types = Interface::wasi(linker, "wasi:http/types");
    fields::link(&mut types);
    outgoing::link(&mut types);
    incoming::link(&mut types);

    Interface::wasi(linker, "wasi:http/outgoing-handler").call(
        "handle(request, options)",
        |g, (request, options)| {
            g.about_request(&request)?;
            // The WIT says that no path means the empty one, but wasmtime fails on it.
            g.table
                .get_mut(&request)?
                .path_with_query
                .get_or_insert_with(|| "/".to_owned());
            match g.http().handle(request, options) {
                Ok(response) => Ok(Ok(response)),
                Err(error) => error.downcast().map(Err),
            }
        },
    );
}

impl Gate {
    /// wasmtime's implementation of `wasi:http`, over this guest's table and with our sender.
    fn http(&mut self) -> WasiHttpCtxView<'_> {
        WasiHttpCtxView {
            ctx: &mut self.http.ctx,
            table: &mut self.table,
            hooks: &mut self.http.sender,
        }
    }
}
