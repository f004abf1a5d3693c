//! Making every new entry under a temporary name, where a full disk or a crash does no harm.

use super::{
    disk::Disk,
    journal::Journal,
    patch::inherits_from,
    plan::{Item, open_blob},
};
use crate::{
    entry::{Content, Entry, Kind},
    nofollow,
};
use cap_std::fs::{Dir, DirBuilder, DirBuilderExt, OpenOptions, OpenOptionsExt};
use std::{
    collections::HashMap,
    fs::{File, Permissions},
    io,
    os::unix::fs::{MetadataExt, PermissionsExt},
};

/// Builds `items`, syncs them, and notes their fingerprints in `journal`.
pub(super) fn build(
    items: &[(&Item, usize)],
    journal: &mut Journal,
    disk: &Disk,
    staged: &Dir,
) -> io::Result<()> {
    let (mut files, mut dirs) = (Vec::new(), Vec::new());
    let mut first_names: HashMap<usize, String> = HashMap::new();
    for (item, swap) in items {
        let Some(entry) = &item.edit.after else { continue };
        let [top, _] = journal.temporaries(*swap);
        let path = top + &item.edit.path[journal.swaps[*swap].path.len()..];
        let model = open_model(item, entry, disk)?;
        match &entry.content {
            Content::Dir => {
                let mode = if model.is_some() { 0o700 } else { 0o777 };
                disk.change(&path, |dir, name| dir.create_dir_with(name, DirBuilder::new().mode(mode)))?;
                dirs.push((path, *item, entry));
                continue;
            }
            Content::Link(target) => {
                disk.change(&path, |dir, name| Ok(rustix::fs::symlinkat(target, dir, name)?))?
            }
            Content::Staged(blob) => {
                if !first_names.get(blob).map_or(Ok(false), |first| disk.try_link(first, &path))? {
                    copy(open_blob(staged, *blob)?.0, &path, model.as_ref(), disk)?;
                    first_names.insert(*blob, path.clone());
                    files.push(path.clone());
                }
            }
            Content::Unchanged => {
                let source = inherits_from(item).unwrap_or_default();
                if !disk.try_link(source, &path)? {
                    let (file, metadata) = disk.open(source)?;
                    copy(file, &path, model.as_ref(), disk)?;
                    disk.set_times(&path, crate::entry::Times::of(&metadata))?;
                    files.push(path.clone());
                }
            }
        }
        disk.set_times(&path, entry.times)?;
    }
    // Last, and from the inside out: filling a directory changes its time, and needs it writable.
    for (path, item, entry) in dirs.iter().rev() {
        if let Some(model) = open_model(item, entry, disk)? {
            disk.change(path, |dir, name| {
                take_permissions(&nofollow::as_file(&nofollow::open_dir(dir, name)?)?, &model)
            })?;
        }
        disk.set_times(path, entry.times)?;
    }
    disk.sync(&files, journal.parents().chain(dirs.iter().map(|(path, ..)| path.as_str())))?;
    for index in 0..journal.swaps.len() {
        if journal.swaps[index].new.is_some() {
            journal.swaps[index].new = disk.fingerprint(&journal.temporaries(index)[0])?;
        }
    }
    Ok(())
}

/// The real file or directory whose permissions the new entry takes.
fn open_model(item: &Item, entry: &Entry, disk: &Disk) -> io::Result<Option<File>> {
    let Some(path) = inherits_from(item) else { return Ok(None) };
    match disk.kind(path)?.filter(|kind| *kind == entry.content.kind()) {
        Some(Kind::File) => Ok(Some(disk.open(path)?.0)),
        Some(Kind::Dir) => nofollow::as_file(&*disk.dir(path)?).map(Some),
        _ => Ok(None),
    }
}

/// Copying, not moving, gives a new file its directory's group and default ACL, on any filesystem.
fn copy(mut bytes: File, path: &str, model: Option<&File>, disk: &Disk) -> io::Result<()> {
    let mode = if model.is_some() { 0o600 } else { 0o666 };
    let mut file = disk
        .change(path, |dir, name| {
            dir.open_with(name, OpenOptions::new().write(true).create_new(true).mode(mode))
        })?
        .into_std();
    disk.change(path, |_, _| {
        io::copy(&mut bytes, &mut file)?;
        model.map_or(Ok(()), |model| take_permissions(&file, model))
    })
}

fn take_permissions(file: &File, model: &File) -> io::Result<()> {
    let metadata = model.metadata()?;
    // Only root can give a file away, but its owner can keep the group.
    let owned = std::os::unix::fs::fchown(file, Some(metadata.uid()), Some(metadata.gid()));
    _ = owned.or_else(|_| std::os::unix::fs::fchown(file, None, Some(metadata.gid())));
    // Writing to a file clears its set-id bits, and so does this.
    let mode = metadata.mode() & if metadata.is_dir() { 0o7777 } else { 0o777 };
    if file.metadata()?.mode() & 0o7777 != mode {
        file.set_permissions(Permissions::from_mode(mode))?;
    }
    #[cfg(target_os = "linux")]
    take_acls(file, model)?;
    Ok(())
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
