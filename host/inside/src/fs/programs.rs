//! What starting a process needs to know of the files: its directory, and the script to run.

use super::{
    Filesystem,
    error::{FsError, FsResult},
    resolve::{Base, LastLink, Reached},
};
use wasmhost_policy::{EntryKind, Intent};
use wasmhost_protocol::control::Stopped;
use wasmtime_wasi::p2::bindings::filesystem::types::OpenFlags;

/// What is at a path that might be run.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Candidate {
    Absent,

    Directory,
    NotExecutable,
    Executable,
}

impl Filesystem {
    /// Looks at the guest's absolute `path` as `stat` would, so what is not granted is no denial.
    pub(crate) fn candidate(&self, path: &str) -> Result<Candidate, Stopped> {
        let mut view = self.view();
        let node = match view.walk(Base::Above("/"), path, LastLink::Follow, Intent::Read) {
            Ok(Reached::Entry(found)) => view.existing(&found).ok(),
            Ok(Reached::Ungranted(path)) if path == "/" || view.rules.leads_to_a_mount(&path) => {
                return Ok(Candidate::Directory);
            }
            Ok(Reached::Ungranted(_) | Reached::Outside) | Err(FsError::Code(_)) => None,
            Err(FsError::Stopped) => return Err(Stopped),
        };
        let Some(node) = node else {
            return Ok(Candidate::Absent);
        };
        Ok(match view.tree[node].kind() {
            EntryKind::Dir => Candidate::Directory,
            EntryKind::File if view.mode(node) & 0o111 != 0 => Candidate::Executable,
            _ => Candidate::NotExecutable,
        })
    }

    /// The first `bytes` of the file at the guest's absolute `path`, read as the guest would.
    pub(crate) fn read_start(&self, path: &str, bytes: u64) -> FsResult<Vec<u8>> {
        let mut view = self.view();
        let node = view.open_by_guest_path(path, OpenFlags::empty())?;
        let start = view.read(node, 0, bytes);
        view.release(node);
        start
    }
}
