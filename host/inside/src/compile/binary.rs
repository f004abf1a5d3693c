//! What the compiler is given.

use wasmhost_policy::{Error, ErrorKind, text};

/// A program's bytes, which may be anything at all.
pub struct Binary<'a> {
    /// What messages call the program. It is already safe to print.
    pub name: &'a str,
    pub bytes: &'a [u8],
}

impl Binary<'_> {
    /// An error that reads as the name and then `problem`. The problem may quote the program, so it
    /// is cut short and escaped.
    pub fn error(&self, problem: &str, help: &str) -> Error {
        Error::new(
            ErrorKind::Program,
            format!(
                "{} {}",
                self.name,
                text::inert(&text::shorten(problem, 600))
            ),
        )
        .with_help(help)
    }
}
