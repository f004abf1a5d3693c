//! What the tests share.

pub mod guests;
pub mod interpreters;
mod sandbox;
pub mod server;
pub mod stock;
pub mod terminal;
pub mod tree;

pub use sandbox::{Run, Sandbox, WRITABLE, steps};
pub use server::Server;

/// Asserts that `text` has `part` in it, and shows both if not.
#[track_caller]
pub fn assert_has(text: impl AsRef<str>, part: &str) {
    assert!(text.as_ref().contains(part), "expected {part:?} in:\n{}", text.as_ref());
}
