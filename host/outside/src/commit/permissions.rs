//! Giving a new entry the permissions of the one that it came from or replaces, and the mode that
//! the guest asked for. A guest can take access away from other users, and never add to it.

use super::{disk::Disk, item::Item};
use cap_std::fs::{Metadata, MetadataExt};
use std::{
    collections::HashMap,
    fs::{File, Permissions},
    io,
    os::unix::fs::{PermissionsExt, fchown},
};
use wasmhost_policy::EntryKind;
use wasmhost_protocol::{
    entry::{Content, PERMISSION_BITS, kind_of},
    nofollow,
};

/// The real file or directory whose permissions a new entry takes.
pub(super) struct Model {
    metadata: Metadata,
    /// `None` if it cannot be read.
    #[cfg_attr(
        not(target_os = "linux"),
        expect(dead_code, reason = "only ACLs need it")
    )]
    file: Option<File>,
}

impl Model {
    pub(super) fn of(item: &Item, disk: &Disk) -> io::Result<Option<Self>> {
        item.model
            .as_deref()
            .zip(item.edit.after_kind())
            .map_or(Ok(None), |(path, kind)| Self::at(path, kind, disk))
    }

    /// `None` unless there is a `kind` at `path` that has permissions.
    pub(super) fn at(path: &str, kind: EntryKind, disk: &Disk) -> io::Result<Option<Self>> {
        let Some(metadata) = disk.stat(path)? else {
            return Ok(None);
        };
        let file = match Some(kind).filter(|kind| *kind == kind_of(metadata.file_type())) {
            Some(EntryKind::File) => disk.open(path).map(|(file, _)| file),
            Some(EntryKind::Dir) => disk.dir(path).and_then(|dir| nofollow::as_file(&dir)),
            _ => return Ok(None),
        };
        Ok(Some(Self {
            metadata,
            file: file.ok(),
        }))
    }

    /// Gives `file` the model's owner, ACLs and mode, as far as the system allows. `asked` is the
    /// guest's mode, which can give other users no more than the model does, but for running it.
    pub(super) fn impress_on(&self, file: &File, asked: Option<u32>) -> io::Result<()> {
        let Self { metadata, .. } = self;
        // Only root can give a file away, but its owner can keep the group.
        _ = fchown(file, Some(metadata.uid()), Some(metadata.gid()))
            .or_else(|_| fchown(file, None, Some(metadata.gid())));
        #[cfg(target_os = "linux")]
        self.file
            .iter()
            .try_for_each(|model| take_acls(file, model))?;
        // Writing to a file clears its set-id bits, and so does this.
        let usual = metadata.mode()
            & if metadata.is_dir() {
                0o7777
            } else {
                PERMISSION_BITS
            };
        let mode = granted_mode(asked, usual, metadata.is_dir());
        if file.metadata()?.permissions().mode() & 0o7777 != mode {
            file.set_permissions(Permissions::from_mode(mode))?;
        }
        Ok(())
    }
}

/// What an entry with no model is created with. The umask, or the directory's ACL, then takes its
/// share.
pub(super) fn creation_mode(asked: Option<u32>, is_dir: bool) -> u32 {
    granted_mode(asked, if is_dir { 0o777 } else { 0o666 }, is_dir)
}

/// The mode of an entry that would otherwise have `usual`, where the guest has `asked` for one.
/// Other users get no more than `usual`, except that whoever may read a file may be allowed to run
/// it.
fn granted_mode(asked: Option<u32>, usual: u32, is_dir: bool) -> u32 {
    // Without these, wasmhost could not undo the commit, or show what a later one replaces.
    let needed = if is_dir { 0o700 } else { 0o400 };
    let allowed = 0o700 | usual | if is_dir { 0 } else { (usual & 0o044) >> 2 };
    asked.map_or(usual, |asked| {
        (usual & !PERMISSION_BITS) | (asked & allowed & PERMISSION_BITS) | needed
    })
}

/// The permissions that a file gets from `model` and from what the guest asked for. The umask is
/// taken to be the usual one.
pub(super) fn mode_of_file(item: &Item, model: Option<&str>, disk: &Disk) -> io::Result<u32> {
    Ok(granted_mode(
        item.asked_mode(),
        real_mode(model, disk)?,
        false,
    ))
}

/// The permissions of the real file at `path`, or else the usual ones of a new file.
pub(super) fn real_mode(path: Option<&str>, disk: &Disk) -> io::Result<u32> {
    let metadata = path
        .map(|path| disk.stat(path))
        .transpose()?
        .flatten()
        .filter(Metadata::is_file);
    Ok(metadata.map_or(0o644, |metadata| metadata.mode() & PERMISSION_BITS))
}

/// Settles which real entry supplies each item's permissions: where it came from, else what it
/// replaces. Hard links share one inode, so they share one model.
pub(super) fn choose_models(items: &mut [Item]) {
    let blob = |item: &Item| match item.edit.content()? {
        Content::Staged(blob) => Some(*blob),
        _ => None,
    };
    let own = |item: &Item| {
        let source = item
            .edit
            .after
            .as_ref()?
            .source
            .as_ref()
            .map(|source| &source.path);
        source
            .or(Some(&item.edit.path).filter(|_| item.edit.before_kind() == item.edit.after_kind()))
            .cloned()
    };
    // In reverse, so that the first of a file's names that has a model wins.
    let shared: HashMap<usize, String> = items
        .iter()
        .rev()
        .filter_map(|item| Some((blob(item)?, own(item)?)))
        .collect();
    for item in items {
        item.model = blob(item).map_or_else(|| own(item), |blob| shared.get(&blob).cloned());
    }
}

/// For a directory that stays: its new mode, if the guest set one or moved another directory onto
/// it.
pub(super) fn new_mode_of_dir(item: &Item, disk: &Disk) -> io::Result<Option<u32>> {
    let mode = |path: &str| {
        Ok::<_, io::Error>(
            disk.stat(path)?
                .filter(Metadata::is_dir)
                .map(|metadata| metadata.mode() & 0o7777),
        )
    };
    let Some(entry) = item
        .edit
        .after
        .as_ref()
        .filter(|entry| entry.content == Content::Dir)
    else {
        return Ok(None);
    };
    let Some(present) = mode(&item.edit.path)? else {
        return Ok(None);
    };
    let moved = entry
        .source
        .as_ref()
        .map(|source| mode(&source.path))
        .transpose()?
        .flatten();
    let wanted = granted_mode(entry.mode, moved.unwrap_or(present), true);
    // The directory may hold what the guest never saw, so it is opened to nobody new.
    let is_set = entry.mode.is_some() || wanted != present;
    Ok(
        Some(granted_mode(Some(wanted).filter(|_| is_set), present, true))
            .filter(|new| *new != present),
    )
}

/// With an ACL the group bits are only a mask, so the mode alone would give the group too much.
#[cfg(target_os = "linux")]
fn take_acls(file: &File, model: &File) -> io::Result<()> {
    let mut acl = [0; 8192];
    for name in ["system.posix_acl_access", "system.posix_acl_default"] {
        match rustix::fs::fgetxattr(model, name, &mut acl[..]) {
            Ok(length) => {
                rustix::fs::fsetxattr(file, name, &acl[..length], rustix::fs::XattrFlags::empty())?
            }
            // The model has none, so one that the new entry inherited from its directory must go.
            Err(_) => _ = rustix::fs::fremovexattr(file, name),
        }
    }
    Ok(())
}
