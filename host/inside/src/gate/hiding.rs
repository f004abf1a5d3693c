//! `wasmhost:hiding/paths`: how the shell's git tells a hidden file from a deleted one.

use super::{StoreData, import::Interface};
use wasmhost_policy::{MAX_PATH_BYTES, text::shorten};
use wasmtime::component::Linker;

pub(super) fn link(linker: &mut Linker<StoreData>) {
    let mut paths = Interface::versioned(linker, "wasmhost:hiding/paths", "0.1.0");
    paths.call("is-hidden(path)", |g, (path,): (String,)| {
        g.record.about(shorten(&path, MAX_PATH_BYTES).into_owned());
        Ok(g.fs.would_hide(&path))
    });
}
