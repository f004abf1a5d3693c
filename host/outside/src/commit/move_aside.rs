//! Moving a directory out of the way where it cannot be renamed, as in the lower layers of a
//! container's image.
//!
//! Its files move one by one into a twin, which takes the wanted name once the directory itself is
//! gone. So a twin that is still there says that the move was cut short.

use super::{disk::Disk, permissions::Model};
use cap_std::fs::{DirBuilder, DirBuilderExt};
use std::io;
use wasmhost_policy::EntryKind;
use wasmhost_protocol::nofollow;

/// Moves the entry at `path` to `aside`, which must be free.
pub(super) fn move_aside(path: &str, aside: &str, disk: &Disk) -> io::Result<()> {
    match disk.rename(path, aside) {
        // This is how an overlay refuses to rename a directory of a lower layer.
        Err(cause) if cause.kind() == io::ErrorKind::CrossesDevices => {}
        renamed => return renamed,
    }
    let twin = twin_of(aside);
    let (mut dirs, mut done) = (vec![path.to_owned()], 0);
    while let Some(dir) = dirs.get(done).cloned() {
        let copy = moved(&dir, path, &twin);
        disk.change(&copy, |parent, name| {
            parent.create_dir_with(name, DirBuilder::new().mode(0o700))
        })?;
        for child in disk.children(&dir)? {
            if disk.kind(&child)? == Some(EntryKind::Dir) {
                dirs.push(child);
            } else {
                disk.rename_to_free(&child, &moved(&child, path, &twin))?;
            }
        }
        done += 1;
    }
    // If the commit is undone, the twin is what comes back, so it takes the same permissions.
    for dir in dirs.iter().rev() {
        if let Some(model) = Model::at(dir, EntryKind::Dir, disk)? {
            disk.change(&moved(dir, path, &twin), |parent, name| {
                model.impress_on(
                    &nofollow::as_file(&nofollow::open_dir(parent, name)?)?,
                    None,
                )
            })?;
        }
        disk.remove_empty_dir(dir)?;
    }
    disk.rename_to_free(&twin, aside)
}

/// Undoes a move that was cut short. A file whose name someone has taken since is given to `keep`.
pub(super) fn take_back(
    path: &str,
    aside: &str,
    disk: &Disk,
    mut keep: impl FnMut(&str, &str) -> io::Result<()>,
) -> io::Result<()> {
    let twin = twin_of(aside);
    let (mut pending, mut emptied) = (vec![twin.clone()], Vec::new());
    while let Some(from) = pending.pop() {
        let to = moved(&from, &twin, path);
        match (disk.kind(&from)?, disk.kind(&to)?) {
            (None, _) => {}
            (Some(_), None) => disk.rename_to_free(&from, &to)?,
            (Some(EntryKind::Dir), Some(EntryKind::Dir)) => {
                pending.extend(disk.children(&from)?);
                emptied.push(from);
            }
            (Some(_), Some(_)) => keep(&from, &to)?,
        }
    }
    emptied
        .iter()
        .rev()
        .try_for_each(|dir| disk.remove_empty_dir(dir))
}

fn twin_of(aside: &str) -> String {
    format!("{aside}-part")
}

fn moved(path: &str, from: &str, to: &str) -> String {
    [to, &path[from.len()..]].concat()
}
