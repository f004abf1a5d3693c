//! Packages: from a name to files in a store that sessions share and only read.
//!
//! `fetch` leads. It has the operator's pip or npm choose and download (`resolver`), which gives a
//! `lock`. Each archive is checked against its hash and unpacked (`archive`) into the `store`, and
//! `layout` joins them into the set that a guest sees. `installs` is the way out by which a guest
//! asks for more. A `buildable` package comes from wasmhost's own build, and not from its wheel.
//!
//! No package's code runs here. A wheel is opened, and its bytecode compiled, in a sandbox.

mod archive;
mod buildable;
mod fetch;
#[cfg(feature = "fuzzing")]
pub(crate) mod fuzzing;
mod installs;
mod layout;
mod lock;
mod resolver;
mod store;

pub use buildable::Buildable;
pub use fetch::{BuildNative, Fetcher, PythonJob, Sandbox};
pub use installs::Installs;
pub use lock::{Lock, Pin};
use std::sync::Arc;
pub use store::{Set, Store, StoredPackage};
use wasmhost_policy::{Error, ErrorKind, text};

type Tell = Arc<dyn Fn(&str) + Send + Sync>;

/// Who hears how the work is going.
#[derive(Clone)]
pub struct Progress {
    /// A line that a guest may read.
    pub step: Tell,
    /// What a resolver printed before it failed.
    pub for_the_operator: Tell,
}

/// A line that a registry or a package may have chosen, made short and harmless to show.
fn shown(line: &str) -> String {
    text::inert(&text::shorten(line, 400)).into_owned()
}

/// An error that a guest may read. A registry or a package may have chosen some of its text.
fn unusable(message: &str) -> Error {
    Error::new(
        ErrorKind::Package,
        text::inert(&text::shorten(message, 2048)),
    )
}
