//! Packages in the view. They are read from the store, and lie in a script's private directories,
//! so a change to one goes to a staged copy and ends with the session.

use super::{
    Filesystem, View,
    error::FsResult,
    resolve::{Base, Found, LastLink, check_path},
    tree::{Body, NodeId, Origin},
};
use std::{io, sync::Arc};
use wasmhost_policy::{Intent, PACKAGE_MOUNTS, fits, is_scratch};
use wasmhost_protocol::disk::Directory;
use wasmtime_wasi::p2::bindings::filesystem::types::ErrorCode;

impl Filesystem {
    /// Shows the set of this name at the guest's absolute `path`, a free name in one of its private
    /// directories. Only the outside chooses `set`.
    pub(crate) fn show_set(&self, set: &str, path: &str) -> FsResult<()> {
        let mut view = self.view();
        let found = view.place_for(path)?;
        found.require_free()?;
        let sets = view
            .package_sets
            .filter(|_| is_scratch(&found.path))
            .ok_or(ErrorCode::NotPermitted)?;
        let node = view.stored_directory(sets, set)?;
        view.give_name(&found, node);
        Ok(())
    }

    /// Makes a link that is never committed, so it needs no right to write. `target` is in the
    /// guest's terms, and is judged whenever it is followed. It replaces only another such link.
    pub(crate) fn shortcut(&self, path: &str, target: &str) -> FsResult<()> {
        check_path(target)?;
        if !target.starts_with('/') {
            return Err(ErrorCode::Invalid.into());
        }
        let mut view = self.view();
        let found = view.place_for(path)?;
        view.count_created(target.len())?;
        match found.node.filter(|old| view.tree[*old].is_shortcut) {
            Some(old) => view.take_name(&found, old),
            None => found.require_free()?,
        }
        let node = view.tree.add(Body::Link(target.to_owned()), None);
        view.tree[node].is_shortcut = true;
        view.give_name(&found, node);
        Ok(())
    }
}

impl View {
    /// Puts the directories of the declared `set` behind the private ones of their names.
    pub(super) fn mount_packages(&mut self, set: Arc<dyn Directory>) -> io::Result<()> {
        let top = self.add_store(set)?;
        for (name, _) in PACKAGE_MOUNTS {
            let dir = self.stored_directory(top, name)?;
            self.tree.replace_scratch(name, dir);
        }
        Ok(())
    }

    /// A node for a directory of the store. It has no name, so no path leads to it.
    pub(super) fn add_store(&mut self, dir: Arc<dyn Directory>) -> io::Result<NodeId> {
        let node = self.tree.add_store(dir.status()?.stamp);
        self.handles.add_root(node, dir);
        Ok(node)
    }

    fn stored_directory(&mut self, parent: NodeId, name: &str) -> io::Result<NodeId> {
        let real = self.handles.real_dir(&self.tree, parent)?;
        let status = real.stat(name)?.ok_or(io::ErrorKind::NotFound)?;
        let origin = Origin {
            parent: Some(parent),
            name: name.to_owned(),
            stamp: status.stamp,
        };
        Ok(self.tree.add(Body::Dir(Box::default()), Some(origin)))
    }

    fn place_for(&mut self, path: &str) -> FsResult<Found> {
        let found = self.resolve(Base::Above("/"), path, LastLink::Keep, Intent::Write)?;
        if !fits(&found.path) {
            return Err(ErrorCode::NameTooLong.into());
        }
        self.count_created(found.name().len())?;
        Ok(found)
    }
}
