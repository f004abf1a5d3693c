//! Compiled code in this process.

mod pool;

pub use pool::Loaded;
use std::{fs, path::Path};
use wasmtime::{Engine, component::Component};

/// Loads the native code at `path`, which must be wasmhost's own compiler's output: nothing here
/// checks that, and loading other bytes would run them.
///
/// Where the file cannot be mapped as code, as on a `noexec` mount, it is copied into memory.
#[allow(unsafe_code)]
pub fn map_code(engine: &Engine, path: &Path) -> wasmtime::Result<Component> {
    // SAFETY: the file must be this engine's own output, and must not change while it is mapped.
    // Callers have it from the compile cache's `get`, which has matched it with the receipt that
    // its `put` wrote. Only this user can write the directory, no grant reaches it, and `put`
    // replaces a file only by renaming, with equivalent code. Or it was installed with wasmhost
    // itself, and whoever can change it can change that.
    unsafe {
        Component::deserialize_file(engine, path).or_else(|_| copy_code(engine, &fs::read(path)?))
    }
}

/// As [`map_code`], for the bytes of such a file.
#[allow(unsafe_code)]
pub(crate) fn copy_code(engine: &Engine, bytes: &[u8]) -> wasmtime::Result<Component> {
    // SAFETY: callers have them from a file that `map_code` could be given.
    unsafe { Component::deserialize(engine, bytes) }
}
