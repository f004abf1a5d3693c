//! Opening real entries one name at a time, never through a link.
//!
//! No path with a slash reaches the system from here, so a directory that is swapped for a link
//! meanwhile leads nowhere.

use crate::entry::kind_of;
use cap_fs_ext::{DirExt, FollowSymlinks, OpenOptionsFollowExt, OpenOptionsSyncExt};
use cap_std::fs::{Dir, Metadata, MetadataExt, OpenOptions};
use std::{ffi::OsString, fs::File, io};
use wasmhost_policy::EntryKind;

/// `None` if there is no such entry.
pub fn stat(dir: &Dir, name: &str) -> io::Result<Option<Metadata>> {
    match dir.symlink_metadata(single(name)?) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

/// Opens the directory `name`. A link is an error, even one to a directory.
pub fn open_dir(dir: &Dir, name: &str) -> io::Result<Dir> {
    dir.open_dir_nofollow(single(name)?)
}

/// Opens the directory at the relative `path`, which may be empty.
pub fn descend(dir: &Dir, path: &str) -> io::Result<Dir> {
    path.split('/')
        .filter(|name| !name.is_empty())
        .try_fold(dir.try_clone()?, |dir, name| open_dir(&dir, name))
}

/// Opens a regular file to read. Anything else is an error, and a pipe cannot make it wait.
pub fn open_file(dir: &Dir, name: &str) -> io::Result<(File, Metadata)> {
    let file = dir.open_with(
        single(name)?,
        OpenOptions::new()
            .read(true)
            .follow(FollowSymlinks::No)
            .nonblock(true),
    )?;
    // The open file is checked and not its name, which could be given to something else meanwhile.
    let metadata = file.metadata()?;
    if !metadata.is_file() {
        return Err(io::Error::other("not a regular file"));
    }
    Ok((file.into_std(), metadata))
}

/// `None` if the target is not UTF-8.
pub fn read_link(dir: &Dir, name: &str) -> io::Result<Option<String>> {
    Ok(dir
        .read_link_contents(single(name)?)?
        .into_os_string()
        .into_string()
        .ok())
}

/// Each entry's name and kind.
pub fn list(
    dir: &Dir,
) -> io::Result<impl Iterator<Item = io::Result<(OsString, EntryKind)>> + use<>> {
    Ok(dir.entries()?.map(|entry| {
        let entry = entry?;
        let kind = match kind_of(entry.file_type()?) {
            // Some filesystems list no types.
            EntryKind::Special => entry
                .metadata()
                .map_or(EntryKind::Special, |metadata| kind_of(metadata.file_type())),
            kind => kind,
        };
        Ok((entry.file_name(), kind))
    }))
}

/// Whether something is mounted on the entry. Such an entry cannot be renamed or removed.
pub fn is_mount_point(dir: &Dir, name: &str) -> io::Result<bool> {
    // A bind mount keeps its device, so only this shows one.
    #[cfg(target_os = "linux")]
    {
        use rustix::fs::{AtFlags, StatxAttributes, StatxFlags, statx};
        if let Ok(found) = statx(
            dir,
            single(name)?,
            AtFlags::SYMLINK_NOFOLLOW,
            StatxFlags::empty(),
        ) && found
            .stx_attributes_mask
            .contains(StatxAttributes::MOUNT_ROOT)
        {
            return Ok(found.stx_attributes.contains(StatxAttributes::MOUNT_ROOT));
        }
    }
    // Where the kernel does not say, a directory on another device is the only sign.
    let parent_device = dir.dir_metadata()?.dev();
    Ok(stat(dir, name)?.is_some_and(|entry| entry.is_dir() && entry.dev() != parent_device))
}

/// Fails unless this user may add and remove entries in `dir`.
pub fn require_writable(dir: &Dir) -> io::Result<()> {
    Ok(rustix::fs::accessat(
        dir,
        ".",
        rustix::fs::Access::WRITE_OK,
        rustix::fs::AtFlags::empty(),
    )?)
}

/// A handle that can be synced and locked, which cap-std's path-only handles cannot.
pub fn as_file(dir: &Dir) -> io::Result<File> {
    Ok(dir.open(".")?.into_std())
}

/// Refuses all but one plain name. Not following links applies only to a path's last name.
pub(crate) fn single(name: &str) -> io::Result<&str> {
    if matches!(name, "" | "." | "..") || name.contains('/') {
        return Err(io::ErrorKind::InvalidInput.into());
    }
    Ok(name)
}
