//! An open file or directory: the methods of `wasi:filesystem`'s `descriptor`.

use super::{
    Filesystem, FsResult, Listing, View,
    resolve::{Base, LastLink, check_path},
    status::{BARE_DIRECTORY, descriptor_type, requested_times},
    streams::FileStream,
    tree::{Body, NodeId},
};
use crate::{
    entry::Kind,
    policy::{Denial, Intent, is_within, join},
};
use parking_lot::MutexGuard;
use std::sync::Arc;
use wasmtime_wasi::p2::{
    DynInputStream, DynOutputStream,
    bindings::filesystem::types::{
        DescriptorFlags, DescriptorStat, DescriptorType, ErrorCode, MetadataHashValue, NewTimestamp,
        OpenFlags, PathFlags,
    },
};

/// A clone shares the open file, which stays open until the last one is dropped.
#[derive(Clone)]
pub(crate) struct Descriptor(Arc<Opened>);

struct Opened {
    fs: Filesystem,
    /// `None` for the stand-in root.
    node: Option<NodeId>,
    kind: Kind,
    flags: DescriptorFlags,
    route: usize,
    catches_all: bool,
    /// The real path that it was opened at.
    path: String,
}

impl Descriptor {
    /// The directory of the grant `route`. `catches_all` says that unmatched absolute paths arrive here too.
    pub(super) fn of_grant(fs: &Filesystem, route: usize, catches_all: bool) -> FsResult<Self> {
        let mut view = fs.0.lock();
        let (node, rules) = (view.grant_root(route)?, view.rules.clone());
        let (path, grant) = &rules.grants()[route];
        let mutate =
            if grant.is_writable() { DescriptorFlags::MUTATE_DIRECTORY } else { DescriptorFlags::empty() };
        let mut opened =
            Opened::new(fs, &mut view, node, DescriptorFlags::READ | mutate, route, path.clone());
        opened.catches_all = catches_all;
        Ok(Self(Arc::new(opened)))
    }

    /// Stands in for all that no grant covers, and refuses it, so that the attempt is seen.
    pub(super) fn stand_in(fs: &Filesystem) -> Self {
        let flags = DescriptorFlags::READ | DescriptorFlags::MUTATE_DIRECTORY;
        Self(Arc::new(Opened {
            fs: fs.clone(),
            node: None,
            kind: Kind::Dir,
            flags,
            route: 0,
            catches_all: true,
            path: "/".to_owned(),
        }))
    }

    /// The guest's name for `path` under this descriptor, for the log.
    pub(crate) fn describe(&self, path: &str) -> String {
        let view = self.view();
        let moved = self.0.node.filter(|_| self.0.kind == Kind::Dir).and_then(|dir| view.tree.path(dir));
        let here =
            view.rules.guest_path(self.0.node.map(|_| self.0.route), moved.as_ref().unwrap_or(&self.0.path));
        match path {
            "" | "." => here,
            _ => join(&here, &crate::text::shorten(path, crate::entry::MAX_PATH_BYTES)),
        }
    }

    pub(crate) fn flags(&self) -> DescriptorFlags {
        self.0.flags
    }

    pub(crate) fn descriptor_type(&self) -> DescriptorType {
        descriptor_type(self.0.kind)
    }

    pub(crate) fn open_at(
        &self,
        path_flags: PathFlags,
        path: &str,
        how: OpenFlags,
        mut flags: DescriptorFlags,
    ) -> FsResult<Self> {
        flags &= !DescriptorFlags::MUTATE_DIRECTORY;
        if !flags.contains(DescriptorFlags::WRITE) {
            flags |= DescriptorFlags::READ;
        }
        if how.intersects(OpenFlags::CREATE | OpenFlags::TRUNCATE) {
            flags |= DescriptorFlags::WRITE;
        }
        let writes = flags.contains(DescriptorFlags::WRITE);
        let base = self.base(path, if writes { Intent::Write } else { Intent::Read })?;
        let mut view = self.view();
        let (found, node) = view.open(base, path, last_link(path_flags), how, writes)?;
        Ok(Self(Arc::new(Opened::new(&self.0.fs, &mut view, node, flags, self.0.route, found.path))))
    }

    /// Up to `length` bytes, and whether there were none because the file ends here.
    pub(crate) fn read(&self, length: u64, offset: u64) -> FsResult<(Vec<u8>, bool)> {
        let bytes = self.view().read(self.file(DescriptorFlags::READ)?, offset, length)?;
        let at_end = bytes.is_empty();
        Ok((bytes, at_end))
    }

    /// With no `offset`, appends.
    pub(crate) fn write(&self, bytes: &[u8], offset: Option<u64>) -> FsResult<u64> {
        self.view().write(self.file(DescriptorFlags::WRITE)?, offset, bytes)?;
        Ok(bytes.len() as u64)
    }

    pub(crate) fn set_size(&self, size: u64) -> FsResult<()> {
        self.file(DescriptorFlags::empty())?;
        self.view().set_size(self.file(DescriptorFlags::WRITE).map_err(|_| ErrorCode::Invalid)?, size)
    }

    /// Advice changes nothing that the guest could see.
    pub(crate) fn advise(&self) -> FsResult<()> {
        self.file(DescriptorFlags::empty()).map(drop)
    }

    pub(crate) fn reader(&self, offset: u64) -> FsResult<DynInputStream> {
        self.file(DescriptorFlags::empty()).map_err(|_| ErrorCode::IsDirectory)?;
        Ok(Box::new(FileStream::new(self.clone(), Some(offset))))
    }

    /// With no `offset`, the stream appends.
    pub(crate) fn writer(&self, offset: Option<u64>) -> FsResult<DynOutputStream> {
        self.file(DescriptorFlags::empty())?;
        Ok(Box::new(FileStream::new(self.clone(), offset)))
    }

    pub(crate) fn list(&self) -> FsResult<Listing> {
        Listing::new(&self.0.fs, self.base(".", Intent::Read)?.dir)
    }

    pub(crate) fn stat(&self) -> FsResult<DescriptorStat> {
        self.view().stat(self.node()?)
    }

    pub(crate) fn stat_at(&self, path_flags: PathFlags, path: &str) -> FsResult<DescriptorStat> {
        if self.leads_to_a_mount(path) {
            return Ok(BARE_DIRECTORY);
        }
        let node = self.find(path_flags, path)?;
        self.view().stat(node)
    }

    pub(crate) fn identity(&self) -> FsResult<MetadataHashValue> {
        Ok(self.view().identity(self.node()?))
    }

    pub(crate) fn identity_at(&self, path_flags: PathFlags, path: &str) -> FsResult<MetadataHashValue> {
        if self.leads_to_a_mount(path) {
            return Ok(MetadataHashValue { lower: path.len() as u64, upper: 0 });
        }
        let node = self.find(path_flags, path)?;
        Ok(self.view().identity(node))
    }

    pub(crate) fn is_same_object(&self, other: &Self) -> bool {
        let halves = |descriptor: &Self| descriptor.identity().ok().map(|hash| (hash.lower, hash.upper));
        halves(self) == halves(other)
    }

    pub(crate) fn set_times(&self, accessed: NewTimestamp, modified: NewTimestamp) -> FsResult<()> {
        self.view().set_times(
            self.node()?,
            Some(self.0.route),
            &self.0.path,
            requested_times(accessed, modified)?,
        )
    }

    pub(crate) fn set_times_at(
        &self,
        path_flags: PathFlags,
        path: &str,
        accessed: NewTimestamp,
        modified: NewTimestamp,
    ) -> FsResult<()> {
        let base = self.base(path, Intent::Write)?;
        let mut view = self.view();
        let (found, node) = view.resolve_existing(base, path, last_link(path_flags), Intent::Write)?;
        view.set_times(node, found.route, &found.path, requested_times(accessed, modified)?)
    }

    pub(crate) fn readlink_at(&self, path: &str) -> FsResult<String> {
        let node = self.find(PathFlags::empty(), path)?;
        match &self.view().tree[node].body {
            // An absolute target would show the host's layout.
            Body::Link(target) if target.starts_with('/') => Err(ErrorCode::NotPermitted.into()),
            Body::Link(target) => Ok(target.clone()),
            _ => Err(ErrorCode::Invalid.into()),
        }
    }

    pub(crate) fn create_directory_at(&self, path: &str) -> FsResult<()> {
        if self.leads_to_a_mount(path) {
            return Err(ErrorCode::Exist.into());
        }
        let base = self.base(path, Intent::Write)?;
        self.view().create_directory(base, path)
    }

    pub(crate) fn symlink_at(&self, target: &str, path: &str) -> FsResult<()> {
        let base = self.base(path, Intent::Write)?;
        self.view().symlink(base, target, path)
    }

    pub(crate) fn link_at(
        &self,
        path_flags: PathFlags,
        old_path: &str,
        new_dir: &Self,
        new_path: &str,
    ) -> FsResult<()> {
        let (old_base, new_base) =
            (self.base(old_path, Intent::Write)?, new_dir.base(new_path, Intent::Write)?);
        if path_flags.contains(PathFlags::SYMLINK_FOLLOW) {
            return Err(ErrorCode::Invalid.into());
        }
        self.view().hard_link(old_base, old_path, new_base, new_path)
    }

    pub(crate) fn rename_at(&self, old_path: &str, new_dir: &Self, new_path: &str) -> FsResult<()> {
        let (old_base, new_base) =
            (self.base(old_path, Intent::Write)?, new_dir.base(new_path, Intent::Write)?);
        self.view().rename(old_base, old_path, new_base, new_path)
    }

    pub(crate) fn unlink_file_at(&self, path: &str) -> FsResult<()> {
        let base = self.base(path, Intent::Write)?;
        self.view().unlink(base, path)
    }

    pub(crate) fn remove_directory_at(&self, path: &str) -> FsResult<()> {
        let base = self.base(path, Intent::Write)?;
        self.view().remove_directory(base, path)
    }

    /// Whether this is the stand-in and `path` is a directory above a mount, which programs expect to exist.
    fn leads_to_a_mount(&self, path: &str) -> bool {
        let above = || join("/", path.trim_end_matches(['.', '/']));
        self.0.node.is_none()
            && self.view().rules.grants().iter().any(|(_, grant)| is_within(&grant.mount, &above()))
    }

    fn view(&self) -> MutexGuard<'_, View> {
        self.0.fs.0.lock()
    }

    fn node(&self) -> FsResult<NodeId> {
        Ok(self.0.node.ok_or(ErrorCode::NoEntry)?)
    }

    /// The node, if this is a file that was opened with `needed`.
    fn file(&self, needed: DescriptorFlags) -> FsResult<NodeId> {
        Ok(self
            .0
            .node
            .filter(|_| self.0.kind == Kind::File && self.0.flags.contains(needed))
            .ok_or(ErrorCode::BadDescriptor)?)
    }

    /// This descriptor as the start of `path`.
    fn base(&self, path: &str, intent: Intent) -> FsResult<Base> {
        match self.0.node {
            Some(dir) if self.0.kind == Kind::Dir => {
                Ok(Base { dir, route: self.0.route, catches_all: self.0.catches_all })
            }
            Some(_) => Err(ErrorCode::NotDirectory.into()),
            None => {
                check_path(path)?;
                // Python looks for `<string>` and the like on the disk, to quote their lines.
                if path.starts_with('<') && path.ends_with('>') && intent == Intent::Read {
                    return Err(ErrorCode::NoEntry.into());
                }
                let path = if path == "." { "" } else { path.trim_start_matches('/') };
                Err(self.view().refuse(Denial::ungranted(path, intent), ErrorCode::NoEntry))
            }
        }
    }

    fn find(&self, path_flags: PathFlags, path: &str) -> FsResult<NodeId> {
        let base = self.base(path, Intent::Read)?;
        Ok(self.view().resolve_existing(base, path, last_link(path_flags), Intent::Read)?.1)
    }
}

impl Opened {
    fn new(
        fs: &Filesystem,
        view: &mut View,
        node: NodeId,
        flags: DescriptorFlags,
        route: usize,
        path: String,
    ) -> Self {
        view.tree[node].opens += 1;
        Self {
            fs: fs.clone(),
            node: Some(node),
            kind: view.tree[node].kind(),
            flags,
            route,
            catches_all: false,
            path,
        }
    }
}

impl Drop for Opened {
    fn drop(&mut self) {
        if let Some(node) = self.node {
            let mut view = self.fs.0.lock();
            view.tree[node].opens -= 1;
            view.release(node);
        }
    }
}

fn last_link(path_flags: PathFlags) -> LastLink {
    if path_flags.contains(PathFlags::SYMLINK_FOLLOW) { LastLink::Follow } else { LastLink::FollowIfSlash }
}
