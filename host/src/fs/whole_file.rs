//! Reading a file by the guest's own name for it, as a sub-task's program is read.

use super::{
    Filesystem, FsResult,
    resolve::{Base, LastLink},
};
use crate::policy::{Denial, Intent, join};
use wasmtime_wasi::p2::bindings::filesystem::types::{ErrorCode, OpenFlags};

impl Filesystem {
    /// A relative `path` starts at the working directory.
    pub(crate) fn read_whole(&self, path: &str, max_bytes: u64) -> FsResult<Vec<u8>> {
        let working_dir = self.working_directory().filter(|_| !path.starts_with('/'));
        let path = working_dir.map_or_else(|| path.to_owned(), |dir| join(&dir, path));
        let mut view = self.0.lock();
        let Some((route, inside)) = view.rules.locate(&path) else {
            return Err(view
                .refuse(Denial::ungranted(path.trim_start_matches('/'), Intent::Read), ErrorCode::NoEntry));
        };
        let base = Base { dir: view.grant_root(route)?, route, catches_all: false };
        let (_, node) =
            view.open(base, &format!("./{inside}"), LastLink::Follow, OpenFlags::empty(), false)?;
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
