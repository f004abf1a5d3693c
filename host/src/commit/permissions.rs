//! Giving a new entry the permissions of the one that it came from or replaces.

use super::{disk::Disk, plan::Item};
use crate::{
    entry::{Content, Kind},
    nofollow,
};
use cap_std::fs::{Metadata, MetadataExt};
use std::{
    collections::HashMap,
    fs::{File, Permissions},
    io,
    os::unix::fs::{PermissionsExt, fchown},
};

/// The real file or directory whose permissions a new entry takes.
pub(super) struct Model {
    metadata: Metadata,
    /// `None` if it cannot be read.
    #[cfg_attr(not(target_os = "linux"), expect(dead_code, reason = "only ACLs need it"))]
    file: Option<File>,
}

impl Model {
    pub(super) fn of(item: &Item, disk: &Disk) -> io::Result<Option<Self>> {
        let Some(path) = item.model.as_deref() else { return Ok(None) };
        let Some(metadata) = disk.stat(path)? else { return Ok(None) };
        let file =
            match Some(Kind::of(metadata.file_type())).filter(|kind| Some(*kind) == item.edit.after_kind()) {
                Some(Kind::File) => disk.open(path).map(|(file, _)| file),
                Some(Kind::Dir) => disk.dir(path).and_then(|dir| nofollow::as_file(&dir)),
                _ => return Ok(None),
            };
        Ok(Some(Self { metadata, file: file.ok() }))
    }

    pub(super) fn impress_on(&self, file: &File) -> io::Result<()> {
        let Self { metadata, .. } = self;
        // Only root can give a file away, but its owner can keep the group.
        _ = fchown(file, Some(metadata.uid()), Some(metadata.gid()))
            .or_else(|_| fchown(file, None, Some(metadata.gid())));
        // Writing to a file clears its set-id bits, and so does this.
        let mode = metadata.mode() & if metadata.is_dir() { 0o7777 } else { 0o777 };
        if file.metadata()?.permissions().mode() & 0o7777 != mode {
            file.set_permissions(Permissions::from_mode(mode))?;
        }
        #[cfg(target_os = "linux")]
        self.file.iter().try_for_each(|model| take_acls(file, model))?;
        Ok(())
    }
}

/// Settles which real entry supplies each item's permissions: where it came from, else what it replaces.
/// Hard links share one inode, so they share one model.
pub(super) fn choose_models(items: &mut [Item]) {
    let blob = |item: &Item| match item.edit.content()? {
        Content::Staged(blob) => Some(*blob),
        _ => None,
    };
    let own = |item: &Item| {
        let source = item.edit.after.as_ref()?.source.as_ref().map(|source| &source.path);
        source
            .or(Some(&item.edit.path).filter(|_| item.edit.before_kind() == item.edit.after_kind()))
            .cloned()
    };
    let shared: HashMap<usize, String> =
        items.iter().rev().filter_map(|item| Some((blob(item)?, own(item)?))).collect();
    for item in items {
        item.model = blob(item).map_or_else(|| own(item), |blob| shared.get(&blob).cloned());
    }
}

/// For a directory that was moved onto another: its mode, if that differs.
pub(super) fn new_mode_of_dir(item: &Item, disk: &Disk) -> io::Result<Option<u32>> {
    let mode = |path: &str| {
        Ok::<_, io::Error>(disk.stat(path)?.filter(Metadata::is_dir).map(|metadata| metadata.mode() & 0o7777))
    };
    let Some(source) = item.edit.after.as_ref().and_then(|entry| entry.source.as_ref()) else {
        return Ok(None);
    };
    let present = mode(&item.edit.path)?;
    Ok(mode(&source.path)?.filter(|moved| present.is_some_and(|present| present != *moved)))
}

/// With an ACL the group bits are only a mask, so the mode alone would give the group too much.
#[cfg(target_os = "linux")]
fn take_acls(file: &File, model: &File) -> io::Result<()> {
    let mut acl = [0; 8192];
    for name in ["system.posix_acl_access", "system.posix_acl_default"] {
        match rustix::fs::fgetxattr(model, name, &mut acl[..]) {
            Ok(length) => rustix::fs::fsetxattr(file, name, &acl[..length], rustix::fs::XattrFlags::empty())?,
            Err(_) => _ = rustix::fs::fremovexattr(file, name),
        }
    }
    Ok(())
}
