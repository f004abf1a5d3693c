//! The engine's settings, and compiling one program with it, in whichever process that happens.

use super::{
    Source,
    adapt::{self, Unadaptable},
    identify::{self, Format, REBUILD},
};
use crate::{Denial, Error, ErrorKind, Result, gate::Linked, seam::Surface};
use wasmtime::{Config, Engine, Strategy, component::Component};

/// Deep enough for an interpreter's own recursion limit to be reached first.
const GUEST_STACK_BYTES: usize = 16 << 20;
const HOST_STACK_BYTES: usize = 1 << 20;

/// Where most of wasmtime's advisories have been. No supported toolchain needs them.
const RISKY_FEATURES: wasmparser::WasmFeatures = {
    use wasmparser::WasmFeatures as F;
    F::GC.union(F::GC_TYPES).union(F::EXCEPTIONS).union(F::THREADS).union(F::MEMORY64).union(F::CM_ASYNC)
};

/// A program's native code, as the cache keeps it.
pub(crate) struct Built {
    pub(crate) code: bytes::Bytes,
    pub(crate) surface: Surface,
}

pub(super) fn engine_config() -> Config {
    let mut config = Config::new();
    config
        .strategy(Strategy::Cranelift)
        .consume_fuel(true)
        // Only a debugger would read these, and they slow every start and exit.
        .native_unwind_info(false)
        .generate_address_map(false)
        .max_wasm_stack(GUEST_STACK_BYTES)
        .async_stack_size(GUEST_STACK_BYTES + HOST_STACK_BYTES)
        // Set here, because another crate in the embedder's build could turn the defaults on.
        .wasm_features(RISKY_FEATURES, false)
        .concurrency_support(false);
    config
}

pub(crate) fn new_engine() -> Result<Engine> {
    Engine::new(&engine_config()).map_err(|cause| {
        Error::new(ErrorKind::Host, format!("cannot start the WebAssembly engine: {cause:#}"))
    })
}

/// The denial is why every session of it is refused.
pub(crate) fn compile(engine: &Engine, source: &Source) -> Result<Result<(Linked, Built), Denial>> {
    let is_preview1 = identify::identify(source)? == Format::Module;
    identify::check_structure(source)?;
    let unusable = |cause: &str| source.error(&format!("cannot be compiled: {cause}"), REBUILD);
    let adapted = match is_preview1.then(|| adapt::to_component(&source.bytes)).transpose() {
        Ok(adapted) => adapted,
        Err(Unadaptable::Import(name)) => return Ok(Err(missing_import(&name))),
        Err(Unadaptable::NoStart) => {
            return Err(source.error("is a core module with no `_start`, so not a WASI command", REBUILD));
        }
        Err(Unadaptable::Invalid(cause)) => return Err(unusable(&cause)),
    };
    let component = Component::from_binary(engine, adapted.as_deref().unwrap_or(&source.bytes))
        .map_err(|cause| unusable(&format!("{cause:#}")))?;
    let linked = match Linked::new(&component, is_preview1).map_err(|cause| cause.to_string()) {
        Ok(linked) => linked,
        Err(cause) => return Ok(Err(missing_import(cause.split('`').nth(1).unwrap_or(&cause)))),
    };
    let built = Built {
        code: component.serialize().map_err(|cause| unusable(&format!("{cause:#}")))?.into(),
        surface: linked.surface(),
    };
    Ok(Ok((linked, built)))
}

fn missing_import(name: &str) -> Denial {
    Denial::guarded(
        format!("import {name}"),
        "wasmhost has no such import, or has it with another type; it offers WASI 0.2 and 0.1, and wasmhost:guest@0.1.0",
    )
}
