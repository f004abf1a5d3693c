//! Whole files, by the guest's own names for them: a sub-task's program, or an interpreter's
//! script.

use super::{
    Filesystem, View,
    error::FsResult,
    resolve::{Base, LastLink, Reached},
    tree::NodeId,
};
use wasmhost_policy::{EntryKind, Intent, join};
use wasmhost_protocol::seam::Notice;
use wasmtime_wasi::p2::bindings::filesystem::types::{ErrorCode, OpenFlags};

impl View {
    pub(super) fn open_by_guest_path(&mut self, path: &str, how: OpenFlags) -> FsResult<NodeId> {
        let writes = how != OpenFlags::empty();
        let intent = if writes { Intent::Write } else { Intent::Read };
        let found = match self.walk(Base::Above("/"), path, LastLink::Follow, intent)? {
            Reached::Entry(found) => found,
            // The file was asked for by name, so it is never one that a program can do without.
            Reached::Ungranted(path) => return Err(self.deny_ungranted(&path, intent, false)),
            Reached::Outside => return Err(self.refuse_outside(Base::Above("/"), path, intent)),
        };
        let node = self.open(&found, how, writes)?;
        if !writes {
            self.log_origin(node, found.route, None);
        }
        Ok(node)
    }

    /// Puts on record where `node` is on the disk, unless its call has that as the real path `logged`.
    pub(super) fn log_origin(&self, node: NodeId, route: Option<usize>, logged: Option<&str>) {
        let origin = self
            .tree
            .origin_path(node)
            .filter(|_| !self.tree[node].is_stored);
        if let Some(origin) = origin.filter(|origin| Some(&**origin) != logged) {
            // A log that fails has stopped the session.
            _ = self
                .outside
                .tell(Notice::Origin(&self.rules.guest_path(route, &origin)));
        }
    }
}

impl Filesystem {
    /// Creates the file at the guest's absolute `path`, which must be free. The policy and the
    /// limits apply as to a write by the guest.
    pub(crate) fn write_whole(&self, path: &str, bytes: &[u8]) -> FsResult<()> {
        let mut view = self.view();
        let node = view.open_by_guest_path(path, OpenFlags::CREATE | OpenFlags::EXCLUSIVE)?;
        view.write(node, Some(0), bytes)
    }

    /// A relative `path` starts at the working directory.
    pub(crate) fn absolute(&self, path: &str) -> String {
        self.working_directory()
            .filter(|_| !path.starts_with('/'))
            .map_or_else(|| path.to_owned(), |dir| join(&dir, path))
    }

    /// Reads the file at the guest's absolute `path` as the guest would, with its denials and
    /// labels. Fails if it holds more than `max_bytes`.
    pub(crate) fn read_whole(&self, path: &str, max_bytes: u64) -> FsResult<Vec<u8>> {
        let mut view = self.view();
        let node = view.open_by_guest_path(path, OpenFlags::empty())?;
        if view.tree[node].kind() != EntryKind::File {
            return Err(ErrorCode::IsDirectory.into());
        }
        let mut bytes = Vec::new();
        let read = loop {
            match view.read(node, bytes.len() as u64, u64::MAX) {
                Ok(_) if bytes.len() as u64 > max_bytes => {
                    break Err(ErrorCode::FileTooLarge.into());
                }
                Ok(chunk) if !chunk.is_empty() => bytes.extend(chunk),
                last => break last.map(|_| bytes),
            }
        };
        view.release(node);
        read
    }
}
