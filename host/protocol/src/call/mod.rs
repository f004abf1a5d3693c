//! A component's exported functions as plain data, so that they can be listed without loading its
//! code.
//!
//! An `Export` holds its types as `Shape`s, which `schema` turns into JSON Schema. `Function` is
//! what a caller is shown, for an export and for a guest's tool alike.

mod export;
mod function;
mod schema;
mod shape;

pub use export::{Export, find, input_error};
pub use function::{Definition, Function};
pub use shape::{RESULT_CASES, Shape, bounds};

/// How the values that JSON has no number for are written.
pub const NOT_FINITE: [(&str, f64); 3] = [
    ("NaN", f64::NAN),
    ("Infinity", f64::INFINITY),
    ("-Infinity", f64::NEG_INFINITY),
];
