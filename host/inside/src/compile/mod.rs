//! The engine's settings, and compiling one program with it, in whichever process that happens.
//!
//! The program is hostile input. `identify` says what it is, `nesting` bounds how deeply the
//! compiler will recurse on it, and `adapt` wraps a WASI 0.1 module as a component.

mod adapt;
mod binary;
#[cfg(feature = "fuzzing")]
pub(crate) mod fuzzing;
mod identify;
mod nesting;
mod portable;

use crate::gate::Linked;
use adapt::Unadaptable;
pub use adapt::to_component;
pub use binary::Binary;
pub use identify::identify;
use identify::{Format, REBUILD};
use std::{thread, thread::ScopedJoinHandle};
use wasmhost_policy::{Denial, Error, ErrorKind, Result, describe_io};
use wasmhost_protocol::seam::Built;
use wasmtime::{Config, Engine, Strategy, component::Component};

/// Deep enough for an interpreter's own recursion limit to be reached first.
const GUEST_STACK_BYTES: usize = 16 << 20;
/// What is left for a host call when the guest has used all of its own stack.
const HOST_STACK_BYTES: usize = 1 << 20;

/// The features that most of wasmtime's advisories have been about. No supported toolchain needs
/// them.
const RISKY_FEATURES: wasmparser::WasmFeatures = {
    use wasmparser::WasmFeatures as F;
    F::GC
        .union(F::GC_TYPES)
        .union(F::EXCEPTIONS)
        .union(F::THREADS)
        .union(F::MEMORY64)
        .union(F::CM_ASYNC)
};

/// The settings that every engine shares, so that code compiled by one loads in another.
pub(super) fn engine_config() -> Config {
    let mut config = Config::new();
    config
        .strategy(Strategy::Cranelift)
        .consume_fuel(true)
        // Only a debugger would read these, and they slow every start and exit.
        .native_unwind_info(false)
        .generate_address_map(false)
        .max_wasm_stack(GUEST_STACK_BYTES)
        // The flag that interrupts a step is known by its address.
        .memory_may_move(false)
        .async_stack_size(GUEST_STACK_BYTES + HOST_STACK_BYTES)
        // Set here, because another crate in the embedder's build could turn the defaults on.
        .wasm_features(RISKY_FEATURES, false)
        .concurrency_support(false);
    portable::keep_portable(&mut config);
    config
}

/// An engine without the pool, which maps each store's memory on demand.
pub fn new_engine() -> Result<Engine> {
    Engine::new(&engine_config()).map_err(|cause| {
        Error::new(
            ErrorKind::Host,
            format!("cannot start the WebAssembly engine: {cause:#}"),
        )
    })
}

/// Compiles and links a program. Nothing here bounds the time or memory that this takes.
///
/// The outer error is for a file that cannot be compiled. The inner denial is for a program that
/// imports what wasmhost does not offer, and is the reason to refuse each of its sessions.
pub fn compile(engine: &Engine, binary: &Binary) -> Result<Result<(Linked, Built), Denial>> {
    let is_preview1 = identify::identify(binary)? == Format::Module;
    identify::check_structure(binary)?;
    // On a thread of its own, so that the program can neither overflow the caller's stack nor
    // unwind it with a panic in a library.
    let thread = thread::Builder::new().stack_size(nesting::stack_bytes(binary)?);
    let joined = thread::scope(|scope| {
        thread
            .spawn_scoped(scope, || build(engine, binary, is_preview1))
            .map(ScopedJoinHandle::join)
    });
    let joined = joined.map_err(|cause| {
        Error::new(
            ErrorKind::Host,
            format!("cannot start the compiler: {}", describe_io(&cause)),
        )
    })?;
    joined.unwrap_or_else(|_| {
        Err(binary.error("cannot be compiled: it made the compiler panic", REBUILD))
    })
}

fn build(
    engine: &Engine,
    binary: &Binary,
    is_preview1: bool,
) -> Result<Result<(Linked, Built), Denial>> {
    let unusable = |cause: &str| binary.error(&format!("cannot be compiled: {cause}"), REBUILD);
    let adapted = match is_preview1
        .then(|| adapt::to_component(binary.bytes))
        .transpose()
    {
        Ok(adapted) => adapted,
        Err(Unadaptable::Import(name)) => return Ok(Err(missing_import(&name))),
        Err(Unadaptable::NoStart) => {
            return Err(binary.error(
                "is a core module with no `_start`, so not a WASI command",
                REBUILD,
            ));
        }
        Err(Unadaptable::Invalid(cause)) => return Err(unusable(&cause)),
    };
    let component = Component::from_binary(engine, adapted.as_deref().unwrap_or(binary.bytes))
        .map_err(|cause| unusable(&format!("{cause:#}")))?;
    let linked = match Linked::new(&component, is_preview1).map_err(|cause| cause.to_string()) {
        Ok(linked) => linked,
        Err(cause) => {
            // wasmtime names the import only in its message, between backticks.
            return Ok(Err(missing_import(
                cause.split('`').nth(1).unwrap_or(&cause),
            )));
        }
    };
    let built = Built {
        code: component
            .serialize()
            .map_err(|cause| unusable(&format!("{cause:#}")))?
            .into(),
        surface: linked.surface(),
    };
    Ok(Ok((linked, built)))
}

fn missing_import(name: &str) -> Denial {
    Denial::guarded(
        format!("import {name}"),
        "wasmhost has no such import, or has it with another type; it offers WASI 0.2 and 0.1, \
         and wasmhost:guest@0.1.0 and 0.2.0",
    )
}
