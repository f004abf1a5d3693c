//! `wasmhost:files/modes`: permission bits, for the interpreters.

use super::{
    StoreData,
    filesystem::answer,
    import::Interface,
    logged::{case_name, logged},
    tape::taped,
};
use wasmhost_policy::{MAX_PATH_BYTES, text::shorten};
use wasmtime::component::{ComponentType, Linker, Lower};
use wasmtime_wasi::p2::bindings::filesystem::types::ErrorCode;

#[derive(Debug, Clone, Copy, ComponentType, Lower)]
#[component(enum)]
#[repr(u8)]
enum Failure {
    #[component(name = "not-found")]
    NotFound,
    #[component(name = "not-permitted")]
    NotPermitted,
    #[component(name = "other")]
    Other,
}

pub(super) fn link(linker: &mut Linker<StoreData>) {
    let mut modes = Interface::versioned(linker, "wasmhost:files/modes", "0.1.0");
    modes.call(
        "get-mode(path, follow)",
        |g, (path, follow): (String, bool)| {
            g.record.about(shorten(&path, MAX_PATH_BYTES).into_owned());
            Ok(answer(g.fs.mode(&path, follow))?.ok().flatten())
        },
    );
    modes.call("set-mode(path, mode)", |g, (path, mode): (String, u32)| {
        g.record.about(shorten(&path, MAX_PATH_BYTES).into_owned());
        Ok(
            answer(g.fs.set_mode(&path, mode))?.map_err(|code| match code {
                ErrorCode::NoEntry | ErrorCode::NotDirectory => Failure::NotFound,
                ErrorCode::NotPermitted | ErrorCode::Access | ErrorCode::ReadOnly => {
                    Failure::NotPermitted
                }
                _ => Failure::Other,
            }),
        )
    });
}

taped! { variant Failure { NotFound, NotPermitted, Other } }

logged! {
    Failure => |failure, record| record.value(&case_name(failure));
}
