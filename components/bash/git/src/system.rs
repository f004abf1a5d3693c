//! What git needs of the sandbox that `std` does not give.

use std::{io, sync::OnceLock, time::Duration};

static SYSTEM: OnceLock<&dyn System> = OnceLock::new();

/// Every path is absolute.
pub trait System: Sync {
    /// Of a link itself. To look is never a denial.
    fn status(&self, path: &str) -> Option<Status>;
    fn list(&self, directory: &str) -> io::Result<Vec<(String, Kind)>>;
    fn mode(&self, path: &str) -> u32;
    fn set_mode(&self, path: &str, mode: u32) -> io::Result<()>;
    fn symlink(&self, target: &str, path: &str) -> io::Result<()>;
    /// Whether the policy would hide a file at `path`.
    fn is_hidden(&self, path: &str) -> bool;
    fn mounts(&self) -> Vec<String>;
    /// Why the policy refused the call that has just failed.
    fn denial(&self) -> Option<String>;
    /// A POST of `body`, which has its type first, or else a GET.
    fn send(&self, url: &str, body: Option<(&str, &[u8])>) -> io::Result<Response>;
    fn exit(&self, status: i32);
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    File,
    Directory,
    Link,
    Other,
}

#[derive(Clone, Copy)]
pub struct Status {
    pub kind: Kind,
    pub size: u64,
    /// Each is since 1970.
    pub modified: Duration,
    pub changed: Duration,
}

pub struct Response {
    pub status: u16,
    pub location: Option<String>,
    pub body: Vec<u8>,
}

pub(crate) fn set(system: &'static dyn System) {
    SYSTEM.get_or_init(|| system);
}

pub(crate) fn system() -> &'static dyn System {
    *SYSTEM.get().expect("`run` sets it first")
}
