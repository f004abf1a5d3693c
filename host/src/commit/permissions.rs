//! Giving a new entry the permissions of the one that it came from or replaces.

use super::{disk::Disk, plan::Item};
use crate::{entry::Kind, nofollow};
use cap_std::fs::{Metadata, MetadataExt};
use std::{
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
        let Some(path) = inherits_from(item) else { return Ok(None) };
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

/// The real entry that supplies the permissions of `item`: where it came from, else what it replaces.
pub(super) fn inherits_from(item: &Item) -> Option<&str> {
    let source = item.edit.after.as_ref()?.source.as_ref().map(|source| source.path.as_str());
    source.or(Some(item.edit.path.as_str()).filter(|_| item.edit.before_kind() == item.edit.after_kind()))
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
