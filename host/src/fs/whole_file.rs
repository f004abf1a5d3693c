//! Whole files, by the guest's own names for them: a sub-task's program, or an interpreter's script.

use super::{
    Filesystem, FsResult, View,
    resolve::{Base, LastLink},
    tree::NodeId,
};
use crate::policy::{Denial, Intent, join};
use wasmtime_wasi::p2::bindings::filesystem::types::{ErrorCode, OpenFlags};

impl View {
    fn open_by_guest_path(&mut self, path: &str, how: OpenFlags) -> FsResult<NodeId> {
        let rules = self.rules.clone();
        let Some((route, inside)) = rules.locate(path) else {
            return Err(self
                .refuse(Denial::ungranted(path.trim_start_matches('/'), Intent::Read), ErrorCode::NoEntry));
        };
        let base = Base { dir: self.grant_root(route)?, route, catches_all: false };
        Ok(self.open(base, &format!("./{inside}"), LastLink::Follow, how, how != OpenFlags::empty())?.1)
    }
}

impl Filesystem {
    pub(crate) fn write_whole(&self, path: &str, bytes: &[u8]) -> FsResult<()> {
        let mut view = self.0.lock();
        let node = view.open_by_guest_path(path, OpenFlags::CREATE | OpenFlags::EXCLUSIVE)?;
        view.write(node, Some(0), bytes)
    }

    /// A relative `path` starts at the working directory.
    pub(crate) fn absolute(&self, path: &str) -> String {
        self.working_directory()
            .filter(|_| !path.starts_with('/'))
            .map_or_else(|| path.to_owned(), |dir| join(&dir, path))
    }

    pub(crate) fn read_whole(&self, path: &str, max_bytes: u64) -> FsResult<Vec<u8>> {
        let mut view = self.0.lock();
        let node = view.open_by_guest_path(path, OpenFlags::empty())?;
        if view.tree[node].kind() != crate::entry::Kind::File {
            return Err(ErrorCode::IsDirectory.into());
        }
        let mut bytes = Vec::new();
        let read = loop {
            match view.read(node, bytes.len() as u64, u64::MAX) {
                Ok(_) if bytes.len() as u64 > max_bytes => break Err(ErrorCode::FileTooLarge.into()),
                Ok(chunk) if !chunk.is_empty() => bytes.extend(chunk),
                last => break last.map(|_| bytes),
            }
        };
        view.release(node);
        read
    }
}
