//! Making every new entry under a temporary name, where a full disk or a crash does no harm.

use super::{
    disk::Disk,
    item::{Item, open_blob},
    journal::Journal,
    lock::require_wanted,
    permissions::{Model, creation_mode},
};
use cap_std::fs::{Dir, DirBuilder, DirBuilderExt, OpenOptions, OpenOptionsExt};
use std::{
    collections::HashMap,
    fs::File,
    io,
    time::{Duration, SystemTime},
};
use tokio_util::sync::CancellationToken;
use wasmhost_protocol::{
    entry::{Content, Stamp, Times, Timestamp},
    nofollow,
};

/// Builds `items`, syncs them, and notes their fingerprints in `journal`.
pub(super) fn build(
    items: &[(&Item, usize)],
    journal: &mut Journal,
    disk: &Disk,
    staged: &Dir,
    cancel: &CancellationToken,
) -> io::Result<()> {
    let (mut files, mut dirs, mut written) = (Vec::new(), Vec::new(), Vec::new());
    // The last copy of each staged file and of each real one, for their other names to link to.
    let (mut blob_copies, mut real_copies) = (
        HashMap::<usize, String>::new(),
        HashMap::<&str, String>::new(),
    );
    for (item, swap) in items {
        require_wanted(cancel)?;
        let Some(entry) = &item.edit.after else {
            continue;
        };
        // An entry below a new directory is built inside that directory's temporary name.
        let [top, _] = journal.temporaries(*swap);
        let path = top + &item.edit.path[journal.swaps[*swap].path.len()..];
        let model = Model::of(item, disk)?;
        match &entry.content {
            Content::Dir => {
                // It stays private until it gets its model's permissions, below.
                let mode = if model.is_some() {
                    0o700
                } else {
                    creation_mode(entry.mode, true)
                };
                disk.change(&path, |dir, name| {
                    dir.create_dir_with(name, DirBuilder::new().mode(mode))
                })?;
                dirs.push((path, *item, entry));
                continue;
            }
            Content::Link(target) => disk.change(&path, |dir, name| {
                Ok(rustix::fs::symlinkat(target, dir, name)?)
            })?,
            Content::Staged(blob) => {
                if !blob_copies
                    .get(blob)
                    .map_or(Ok(false), |copy| disk.try_link(copy, &path))?
                {
                    let (file, metadata) = open_blob(staged, *blob)?;
                    copy(file, &path, model.as_ref(), entry.mode, disk)?;
                    // A time that the guest set stands. Other files get theirs from `keep_order`.
                    written.extend(
                        entry
                            .times
                            .modified
                            .is_none()
                            .then(|| (Stamp::of(&metadata).modified, path.clone())),
                    );
                    blob_copies.insert(*blob, path.clone());
                    files.push(path.clone());
                }
            }
            Content::Unchanged => {
                // A moved file is linked where it can be, which copies nothing and keeps its inode.
                let source = item.model.as_deref().unwrap_or_default();
                if !disk.try_link(
                    real_copies.get(source).map_or(source, String::as_str),
                    &path,
                )? {
                    let (file, metadata) = disk.open(source)?;
                    copy(file, &path, model.as_ref(), entry.mode, disk)?;
                    disk.set_times(&path, Times::of(&metadata))?;
                    real_copies.insert(source, path.clone());
                    files.push(path.clone());
                }
            }
        }
        disk.set_times(&path, entry.times)?;
    }
    keep_order(written, disk)?;
    // Last, and from the inside out: filling a directory changes its time, and needs it writable.
    for (path, item, entry) in dirs.iter().rev() {
        if let Some(model) = Model::of(item, disk)? {
            disk.change(path, |dir, name| {
                model.impress_on(
                    &nofollow::as_file(&nofollow::open_dir(dir, name)?)?,
                    entry.mode,
                )
            })?;
        }
        disk.set_times(path, entry.times)?;
    }
    disk.sync(
        &files,
        journal
            .parents()
            .chain(dirs.iter().map(|(path, ..)| path.as_str())),
    )?;
    // Undoing uses these to tell what the commit put in place from someone's later edit.
    for index in 0..journal.swaps.len() {
        if journal.swaps[index].new.is_some() {
            journal.swaps[index].new = disk.fingerprint(&journal.temporaries(index)[0])?;
        }
    }
    Ok(())
}

/// Copying, not moving, gives a new file its directory's group and default ACL, on any filesystem.
fn copy(
    mut bytes: File,
    path: &str,
    model: Option<&Model>,
    asked: Option<u32>,
    disk: &Disk,
) -> io::Result<()> {
    // The file stays private until it has its model's permissions, which may be narrow.
    let mode = if model.is_some() {
        0o600
    } else {
        creation_mode(asked, false)
    };
    let mut file = disk
        .change(path, |dir, name| {
            dir.open_with(
                name,
                OpenOptions::new().write(true).create_new(true).mode(mode),
            )
        })?
        .into_std();
    // This goes through `change` so that it counts as a step, and an error names the path.
    disk.change(path, |_, _| {
        io::copy(&mut bytes, &mut file)?;
        model.map_or(Ok(()), |model| model.impress_on(&file, asked))
    })
}

/// Gives the written files the time of the commit, a microsecond apart in the order that they were
/// last written. Build tools compare these times, and the files are built in the order of their
/// names.
fn keep_order(mut written: Vec<(Timestamp, String)>, disk: &Disk) -> io::Result<()> {
    written.sort_by_key(|(time, _)| std::cmp::Reverse(*time));
    let mut time = SystemTime::now();
    for together in written.chunk_by(|a, b| a.0 == b.0) {
        let times = Times {
            accessed: None,
            modified: Some(time.into()),
        };
        together
            .iter()
            .try_for_each(|(_, path)| disk.set_times(path, times))?;
        time -= Duration::from_micros(1);
    }
    Ok(())
}
