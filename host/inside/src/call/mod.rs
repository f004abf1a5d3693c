//! Calling a component's exported functions with JSON.
//!
//! `exports` describes each function's types as a `Shape`, which is plain data. So an input can be
//! checked against it in a process that never loads the code. `from_json` reads back whatever
//! `to_json` writes.

mod exports;
mod from_json;
#[cfg(test)]
mod tests;
mod to_json;

pub use exports::arguments;
pub(crate) use exports::{exported_functions, index_in};
pub use from_json::from_json;
pub use to_json::to_json;
