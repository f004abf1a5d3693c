//! An open file or directory: the methods of `wasi:filesystem`'s `descriptor`.
//!
//! Each method works out what the call is about and leaves the rest to the view. Its errors follow
//! wasmtime's own implementation, against which `tests/versus_stock.rs` compares it.

mod saved;
mod streams;

use super::{
    Filesystem, View,
    crossing::shown_target,
    error::{FsError, FsResult},
    listing::Listing,
    resolve::{Base, Found, LastLink, Reached},
    status::{BARE_DIRECTORY, descriptor_type, requested_times},
    tree::{Body, NodeId},
};
use parking_lot::MutexGuard;
pub(crate) use saved::{SavedDescriptor, flag_bits, flags_of};
use std::{
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    sync::Arc,
};
pub(crate) use streams::FileStream;
use wasmhost_policy::{EntryKind, Intent, MAX_PATH_BYTES, join, text};
use wasmtime_wasi::p2::bindings::filesystem::types::{
    DescriptorFlags, DescriptorStat, DescriptorType, ErrorCode, MetadataHashValue, NewTimestamp,
    OpenFlags, PathFlags,
};

/// A clone shares the open file, which stays open until the last one is dropped.
#[derive(Clone)]
pub(crate) struct Descriptor(Arc<Opened>);

/// Dropping this locks the view, so no descriptor may be dropped while that lock is held.
struct Opened {
    fs: Filesystem,
    /// `None` for a stand-in, which is a directory that no grant holds.
    node: Option<NodeId>,
    kind: EntryKind,
    flags: DescriptorFlags,
    /// The grant that it was opened through.
    route: usize,
    /// Absolute paths that match no mount arrive here, without their leading slash.
    catches_all: bool,
    /// The real path that it was opened at. For a stand-in, the guest's.
    path: String,
}

/// Something that has a status.
enum Seen {
    /// With where the path led, if it was reached by one.
    Node(NodeId, Option<Found>),
    /// The guest's path of a directory that exists only because it leads to a mount.
    AboveMounts(String),
}

impl Descriptor {
    /// The directory of the grant `route`. `catches_all` says that unmatched absolute paths arrive
    /// here too.
    pub(super) fn of_grant(fs: &Filesystem, route: usize, catches_all: bool) -> FsResult<Self> {
        let mut view = fs.view();
        let (node, rules) = (view.grant_root(route)?, view.rules.clone());
        let (path, grant) = &rules.grants()[route];
        let mutate = if grant.is_writable() {
            DescriptorFlags::MUTATE_DIRECTORY
        } else {
            DescriptorFlags::empty()
        };
        let mut opened = Opened::new(
            fs,
            &mut view,
            node,
            DescriptorFlags::READ | mutate,
            route,
            path.clone(),
        );
        opened.catches_all = catches_all;
        Ok(Self(Arc::new(opened)))
    }

    /// The guest's directory `path`, for a process that starts there. Unmatched absolute paths arrive
    /// here too.
    pub(super) fn of_working_directory(fs: &Filesystem, path: &str) -> FsResult<Self> {
        let mut view = fs.view();
        let (node, route, real) =
            match view.walk(Base::Above("/"), path, LastLink::Follow, Intent::Read) {
                Ok(Reached::Entry(Found {
                    node: Some(node),
                    route: Some(route),
                    path,
                    ..
                })) if view.tree[node].kind() == EntryKind::Dir => (node, route, path),
                Err(FsError::Stopped) => return Err(FsError::Stopped),
                // It may have been replaced since the spawn. What is hidden must look as if it were absent.
                _ => return Ok(Self::stand_in(fs, path)),
            };
        let flags = DescriptorFlags::READ | DescriptorFlags::MUTATE_DIRECTORY;
        let mut opened = Opened::new(fs, &mut view, node, flags, route, real);
        opened.catches_all = true;
        Ok(Self(Arc::new(opened)))
    }

    /// Stands in for the guest's directory `path`, which no grant covers. It only leads to mounts,
    /// and refuses the rest so that the attempt is seen.
    pub(super) fn stand_in(fs: &Filesystem, path: &str) -> Self {
        let flags = DescriptorFlags::READ | DescriptorFlags::MUTATE_DIRECTORY;
        Self(Arc::new(Opened {
            fs: fs.clone(),
            node: None,
            kind: EntryKind::Dir,
            flags,
            route: 0,
            catches_all: true,
            path: path.to_owned(),
        }))
    }

    /// The guest's name for `path` under this descriptor, for the log.
    pub(crate) fn describe(&self, path: &str) -> String {
        let view = self.view();
        let moved = self
            .0
            .node
            .filter(|_| self.0.kind == EntryKind::Dir)
            .and_then(|dir| view.tree.path(dir));
        let here = match self.0.node {
            Some(_) => view
                .rules
                .guest_path(Some(self.0.route), moved.as_ref().unwrap_or(&self.0.path)),
            None => self.0.path.clone(),
        };
        match path {
            "" | "." => here,
            _ => join(&here, &text::shorten(path, MAX_PATH_BYTES)),
        }
    }

    pub(crate) fn flags(&self) -> DescriptorFlags {
        self.0.flags
    }

    pub(crate) fn descriptor_type(&self) -> DescriptorType {
        descriptor_type(self.0.kind)
    }

    /// Whether the guest may write is the policy's decision, whatever flags this descriptor has.
    pub(crate) fn open_at(
        &self,
        path_flags: PathFlags,
        path: &str,
        how: OpenFlags,
        mut flags: DescriptorFlags,
    ) -> FsResult<Self> {
        flags &= !DescriptorFlags::MUTATE_DIRECTORY;
        // As in wasmtime, what is not opened to write is opened to read, and creating or truncating
        // counts as writing.
        if !flags.contains(DescriptorFlags::WRITE) {
            flags |= DescriptorFlags::READ;
        }
        if how.intersects(OpenFlags::CREATE | OpenFlags::TRUNCATE) {
            flags |= DescriptorFlags::WRITE;
        }
        let writes = flags.contains(DescriptorFlags::WRITE);
        let (base, intent) = (
            self.base()?,
            if writes { Intent::Write } else { Intent::Read },
        );
        let wants_dir = how.contains(OpenFlags::DIRECTORY);
        if wants_dir && how != OpenFlags::DIRECTORY {
            return Err(ErrorCode::Invalid.into());
        }
        // As in POSIX, an exclusive create fails on a link, wherever that link leads.
        let is_about_the_name = how.contains(OpenFlags::CREATE)
            && (how.contains(OpenFlags::EXCLUSIVE) || path.ends_with('/'));
        let last_link = if is_about_the_name {
            LastLink::Keep
        } else {
            last_link(path_flags)
        };
        let mut view = self.view();
        let found = match view.walk(base, path, last_link, intent)? {
            Reached::Entry(found) => found,
            // A program may open the directories above a mount on its way down to it.
            Reached::Ungranted(path) if !writes && view.rules.can_list_above(&path) => {
                return Ok(Self::stand_in(&self.0.fs, &path));
            }
            Reached::Ungranted(path) => return Err(view.refuse_ungranted(&path, intent, wants_dir)),
            Reached::Outside => return Err(view.refuse_outside(base, path, intent)),
        };
        let (node, route) = (
            view.open(&found, how, writes)?,
            found.route.unwrap_or(self.0.route),
        );
        Ok(Self(Arc::new(Opened::new(
            &self.0.fs, &mut view, node, flags, route, found.path,
        ))))
    }

    /// Up to `length` bytes, and whether there were none because the file ends here.
    pub(crate) fn read(&self, length: u64, offset: u64) -> FsResult<(Vec<u8>, bool)> {
        let bytes = self
            .view()
            .read(self.file(DescriptorFlags::READ)?, offset, length)?;
        let at_end = bytes.is_empty();
        Ok((bytes, at_end))
    }

    /// With no `offset`, appends.
    pub(crate) fn write(&self, bytes: &[u8], offset: Option<u64>) -> FsResult<u64> {
        self.view()
            .write(self.file(DescriptorFlags::WRITE)?, offset, bytes)?;
        Ok(bytes.len() as u64)
    }

    pub(crate) fn set_size(&self, size: u64) -> FsResult<()> {
        self.file(DescriptorFlags::empty())?;
        // `ftruncate` reports a file that is not open to write as invalid, not as a bad descriptor.
        self.view().set_size(
            self.file(DescriptorFlags::WRITE)
                .map_err(|_| ErrorCode::Invalid)?,
            size,
        )
    }

    /// The guest's path of what it was opened at.
    pub(crate) fn name_without_links(&self) -> String {
        match self.0.node {
            Some(_) => self
                .view()
                .rules
                .guest_path(Some(self.0.route), &self.0.path),
            None => self.0.path.clone(),
        }
    }

    /// Advice changes nothing that the guest could see.
    pub(crate) fn advise(&self) -> FsResult<()> {
        self.file(DescriptorFlags::empty()).map(drop)
    }

    /// The descriptor's flags are checked by each read, not here. The stream keeps the file open.
    pub(crate) fn reader(&self, offset: u64) -> FsResult<FileStream> {
        self.file(DescriptorFlags::empty())
            .map_err(|_| ErrorCode::IsDirectory)?;
        Ok(FileStream::new(self.clone(), Some(offset)))
    }

    /// With no `offset`, the stream appends. The descriptor's flags are checked by each write.
    pub(crate) fn writer(&self, offset: Option<u64>) -> FsResult<FileStream> {
        self.file(DescriptorFlags::empty())?;
        Ok(FileStream::new(self.clone(), offset))
    }

    /// A stand-in lists the names that lead to mounts, and is otherwise a denial.
    pub(crate) fn list(&self) -> FsResult<Listing> {
        match self.base()? {
            Base::Dir { dir, .. } => Listing::new(&self.0.fs, dir),
            Base::Above(path) if self.view().rules.can_list_above(path) => {
                Ok(Listing::above_mounts(&self.0.fs, path))
            }
            Base::Above(path) => Err(self.view().deny_ungranted(path, Intent::Read, true)),
        }
    }

    pub(crate) fn stat(&self) -> FsResult<DescriptorStat> {
        self.stat_of(self.itself()?)
    }

    pub(crate) fn stat_at(&self, path_flags: PathFlags, path: &str) -> FsResult<DescriptorStat> {
        self.stat_of(self.look_for(path_flags, path)?)
    }

    /// WASI's `metadata-hash`, which C libraries show as the inode number.
    pub(crate) fn identity(&self) -> FsResult<MetadataHashValue> {
        Ok(self.identity_of(self.itself()?))
    }

    pub(crate) fn identity_at(
        &self,
        path_flags: PathFlags,
        path: &str,
    ) -> FsResult<MetadataHashValue> {
        Ok(self.identity_of(self.look_for(path_flags, path)?))
    }

    pub(crate) fn is_same_object(&self, other: &Self) -> bool {
        let halves = |descriptor: &Self| {
            descriptor
                .identity()
                .ok()
                .map(|hash| (hash.lower, hash.upper))
        };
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
        let base = self.base()?;
        let mut view = self.view();
        let (found, node) =
            view.resolve_existing(base, path, last_link(path_flags), Intent::Write)?;
        view.set_times(
            node,
            found.route,
            &found.path,
            requested_times(accessed, modified)?,
        )
    }

    /// A target that leaves the grant for a granted directory is given in the guest's terms. An
    /// absolute one that leads anywhere else is refused, since it would show the host's layout.
    pub(crate) fn readlink_at(&self, path: &str) -> FsResult<String> {
        let Seen::Node(node, Some(found)) = self.look_for(PathFlags::empty(), path)? else {
            return Err(ErrorCode::Invalid.into());
        };
        let view = self.view();
        let Body::Link(target) = &view.tree[node].body else {
            return Err(ErrorCode::Invalid.into());
        };
        if view.tree[node].is_shortcut {
            return Ok(target.clone());
        }
        Ok(shown_target(
            &view.rules,
            found.route.unwrap_or(self.0.route),
            &found.path,
            target,
        )
        .ok_or(ErrorCode::NotPermitted)?)
    }

    pub(crate) fn create_directory_at(&self, path: &str) -> FsResult<()> {
        self.view().create_directory(self.base()?, path)
    }

    pub(crate) fn symlink_at(&self, target: &str, path: &str) -> FsResult<()> {
        let base = self.base()?;
        self.view().symlink(base, target, path)
    }

    pub(crate) fn link_at(
        &self,
        path_flags: PathFlags,
        old_path: &str,
        new_dir: &Self,
        new_path: &str,
    ) -> FsResult<()> {
        let (old_base, new_base) = (self.base()?, new_dir.base()?);
        // wasmtime refuses this too.
        if path_flags.contains(PathFlags::SYMLINK_FOLLOW) {
            return Err(ErrorCode::Invalid.into());
        }
        self.view()
            .hard_link(old_base, old_path, new_base, new_path)
    }

    pub(crate) fn rename_at(&self, old_path: &str, new_dir: &Self, new_path: &str) -> FsResult<()> {
        let (old_base, new_base) = (self.base()?, new_dir.base()?);
        self.view().rename(old_base, old_path, new_base, new_path)
    }

    pub(crate) fn unlink_file_at(&self, path: &str) -> FsResult<()> {
        let base = self.base()?;
        self.view().unlink(base, path)
    }

    pub(crate) fn remove_directory_at(&self, path: &str) -> FsResult<()> {
        let base = self.base()?;
        self.view().remove_directory(base, path)
    }

    fn view(&self) -> MutexGuard<'_, View> {
        self.0.fs.view()
    }

    fn node(&self) -> FsResult<NodeId> {
        Ok(self.0.node.ok_or(ErrorCode::NoEntry)?)
    }

    /// The node, if this is a file that was opened with `needed`.
    fn file(&self, needed: DescriptorFlags) -> FsResult<NodeId> {
        Ok(self
            .0
            .node
            .filter(|_| self.0.kind == EntryKind::File && self.0.flags.contains(needed))
            .ok_or(ErrorCode::BadDescriptor)?)
    }

    /// This descriptor as the start of a path.
    fn base(&self) -> FsResult<Base<'_>> {
        match self.0.node {
            Some(dir) if self.0.kind == EntryKind::Dir => Ok(Base::Dir {
                dir,
                route: self.0.route,
                catches_all: self.0.catches_all,
            }),
            Some(_) => Err(ErrorCode::NotDirectory.into()),
            None => Ok(Base::Above(&self.0.path)),
        }
    }

    fn itself(&self) -> FsResult<Seen> {
        match self.0.node {
            Some(node) => Ok(Seen::Node(node, None)),
            None if self.view().rules.leads_to_a_mount(&self.0.path) => {
                Ok(Seen::AboveMounts(self.0.path.clone()))
            }
            None => Err(ErrorCode::NoEntry.into()),
        }
    }

    /// Asking whether something exists is no attempt to use it, so what is not granted is only not
    /// found.
    fn look_for(&self, path_flags: PathFlags, path: &str) -> FsResult<Seen> {
        let (base, mut view) = (self.base()?, self.view());
        match view.walk(base, path, last_link(path_flags), Intent::Read)? {
            Reached::Entry(found) => Ok(Seen::Node(view.existing(&found)?, Some(found))),
            Reached::Ungranted(path) if view.rules.leads_to_a_mount(&path) => {
                Ok(Seen::AboveMounts(path))
            }
            // WASI has an error of its own for leaving a directory. To a script, the link dangles.
            Reached::Outside if !view.habits.climbs => {
                Err(view.refuse_outside(base, path, Intent::Read))
            }
            Reached::Ungranted(_) | Reached::Outside => Err(ErrorCode::NoEntry.into()),
        }
    }

    fn stat_of(&self, seen: Seen) -> FsResult<DescriptorStat> {
        match seen {
            Seen::Node(node, _) => self.view().stat(node),
            Seen::AboveMounts(_) => Ok(BARE_DIRECTORY),
        }
    }

    fn identity_of(&self, seen: Seen) -> MetadataHashValue {
        match seen {
            Seen::Node(node, _) => self.view().identity(node),
            Seen::AboveMounts(path) => MetadataHashValue {
                lower: BuildHasherDefault::<DefaultHasher>::new().hash_one(path),
                upper: 0,
            },
        }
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
        if flags.contains(DescriptorFlags::WRITE) {
            view.tree[node].writers += 1;
            view.cut_short.remove(&node);
        }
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
            let mut view = self.fs.view();
            view.tree[node].opens -= 1;
            if self.flags.contains(DescriptorFlags::WRITE) {
                view.tree[node].writers -= 1;
                if view.is_cutting_short {
                    view.cut_short.insert(node);
                }
            }
            view.release(node);
        }
    }
}

fn last_link(path_flags: PathFlags) -> LastLink {
    if path_flags.contains(PathFlags::SYMLINK_FOLLOW) {
        LastLink::Follow
    } else {
        LastLink::FollowIfSlash
    }
}
