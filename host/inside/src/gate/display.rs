//! `wasmhost:display/outputs`: the figures and tables that a script shows.

use super::{StoreData, import::Interface};
use wasmtime::component::Linker;

pub(super) fn link(linker: &mut Linker<StoreData>) {
    let mut outputs = Interface::versioned(linker, "wasmhost:display/outputs", "0.1.0");
    outputs.wait("show(mime, data)", |g, (mime, data): (String, Vec<u8>)| {
        Box::pin(async move { Ok(g.outside.display(mime, data.into()).await?) })
    });
}
