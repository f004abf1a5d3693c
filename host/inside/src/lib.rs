//! The inside of wasmhost: wasmtime, the gate that every import goes through, and the staged files.
//!
//! A guest that escapes from WebAssembly controls this code. So it cannot name a token, a key or
//! the network, and has to ask for each through `wasmhost_protocol::seam`.
//! This crate is a part of `wasmhost`, and has no stable API.

// What `wasmhost` re-exports turns this back on.
#![allow(missing_docs)]

mod call;
mod code;
mod compile;
mod fs;
mod gate;
#[cfg(target_os = "linux")]
pub mod worker;

#[cfg(feature = "fuzzing")]
pub mod fuzzing {
    pub use crate::{compile::fuzzing::*, gate::fuzzing::*};
}

pub use call::{arguments, from_json, to_json};
pub use code::{Loaded, map_code};
pub use compile::{Binary, compile, identify, new_engine, to_component};
pub use gate::{EndedStore, Guest, Library, Linked, Runnable};

#[cfg(test)]
#[path = "../../../tests/support/seeded.rs"]
mod testing;
