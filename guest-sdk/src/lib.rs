//! Write tools that run in the wasmhost sandbox.
//!
//! ```
//! use wasmhost_guest::{Result, tool};
//!
//! /// Counts the lines of a file.
//! #[tool]
//! fn count_lines(
//!     /// Relative to the working directory.
//!     path: &str,
//! ) -> Result<usize> {
//!     Ok(std::fs::read_to_string(path)?.lines().count())
//! }
//!
//! wasmhost_guest::export!(count_lines);
//! ```
//!
//! Build a `cdylib` with `--target wasm32-wasip2`. Files, variables, clocks and the standard
//! streams are those of `std`. The modules here work in a program with a `main` too.
//!
//! The same code builds natively, where [`testing`] stands in for the host.

mod error;
pub mod grants;
pub mod http;
pub mod log;
pub mod process;
#[cfg_attr(target_family = "wasm", path = "sys/wasm/mod.rs")]
#[cfg_attr(not(target_family = "wasm"), path = "sys/native/mod.rs")]
mod sys;
pub mod tasks;
#[cfg(not(target_family = "wasm"))]
pub mod testing;
mod tool;
pub mod tools;

pub use error::{Denial, Error, Result};
pub use serde_json::{Value, json};
pub use tool::Definition;

/// Makes a function a tool. It stays an ordinary function too.
///
/// Its name is the tool's, unless you write `#[tool(name = "other")]`, and its doc comment is
/// the description. Each parameter is a member of the input, and can have a doc comment and
/// `#[serde(…)]` attributes. An `Option` can be left out. It returns a value, or a `Result`
/// whose error can be displayed.
///
/// Types of your own derive `schemars::JsonSchema`, and serde's `Deserialize` or `Serialize`.
pub use wasmhost_guest_macros::tool;

#[doc(hidden)]
pub mod __private {
    #[cfg(target_family = "wasm")]
    pub use crate::sys::bindings;
    pub use crate::tool::{Failure, Plain, Returns, Tool, definition, parse_input};
    pub use {schemars, serde};
}

/// Exports these [`tool`] functions from the component. Use it once in a crate.
#[macro_export]
macro_rules! export {
    ($($tool:path),+ $(,)?) => {
        const _: () = {
            use $crate::__private::Tool as __Tool;

            // Keeps a native build from warning that the functions are unused.
            let _ = ($(<$tool as __Tool>::call),+,);
            $crate::__export_to_host!($($tool),+);
        };
    };
}

#[cfg(not(target_family = "wasm"))]
#[doc(hidden)]
#[macro_export]
macro_rules! __export_to_host {
    ($($tool:path),+) => {};
}
