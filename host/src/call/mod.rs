//! Calling a component's exported functions with JSON.

mod export;
mod from_json;
mod function;
#[cfg(all(any(test, fuzzing), target_os = "linux"))]
pub(crate) mod fuzzing;
mod schema;
mod shape;
#[cfg(test)]
mod tests;
mod to_json;

pub use function::Function;

pub(crate) use export::{Export, exported_functions, find, input_error};
pub(crate) use to_json::to_json;

/// How the values that JSON has no number for are written.
const NOT_FINITE: [(&str, f64); 3] =
    [("NaN", f64::NAN), ("Infinity", f64::INFINITY), ("-Infinity", f64::NEG_INFINITY)];
