//! The real filesystem, addressed by real path and never through a link.

use cap_std::{
    ambient_authority,
    fs::{Dir, Metadata, MetadataExt},
};
use rustix::{
    fs::{AtFlags, RenameFlags, Timespec, Timestamps},
    io::Errno,
};
use std::{
    cell::RefCell,
    collections::{BTreeSet, HashSet},
    fs::File,
    io,
    rc::Rc,
};
use wasmhost_policy::{EntryKind, describe_io, is_within, join, split};
use wasmhost_protocol::{
    digest::Sha256,
    entry::{Stamp, Times, Timestamp, kind_of},
    nofollow,
};

/// Up to this many entries are synced one by one. Past it, syncing their whole filesystem is
/// quicker.
pub(super) const FEW: usize = 128;

/// Each change that a commit makes to a granted directory goes through this.
pub(super) struct Disk {
    top: Rc<Dir>,
    /// Neighbours are handled together, so the last few directories save most walks from the top.
    recent: RefCell<Vec<(String, Rc<Dir>)>>,
    /// Runs before each step that changes something. Tests make it fail, or kill the process.
    before_step: Box<dyn Fn() -> io::Result<()>>,
}

impl Disk {
    pub(super) fn new() -> io::Result<Self> {
        Self::with_hook(Box::new(|| Ok(())))
    }

    pub(super) fn with_hook(before_step: Box<dyn Fn() -> io::Result<()>>) -> io::Result<Self> {
        Ok(Self {
            top: Rc::new(Dir::open_ambient_dir("/", ambient_authority())?),
            recent: RefCell::default(),
            before_step,
        })
    }

    /// Marks a point at which a commit can be interrupted.
    pub(super) fn step(&self) -> io::Result<()> {
        (self.before_step)()
    }

    /// Forgets open directories, after a wait in which someone may have moved them.
    pub(super) fn refresh(&self) {
        self.recent.borrow_mut().clear();
    }

    pub(super) fn dir(&self, path: &str) -> io::Result<Rc<Dir>> {
        let mut recent = self.recent.borrow_mut();
        if let Some((_, dir)) = recent.iter().find(|(known, _)| known == path) {
            return Ok(dir.clone());
        }
        let dir = Rc::new(nofollow::descend(&self.top, path)?);
        // Each directory that is kept costs a descriptor.
        recent.truncate(3);
        recent.insert(0, (path.to_owned(), dir.clone()));
        Ok(dir)
    }

    /// Runs `act` on the directory and name of `path`. An error names the path.
    pub(super) fn at<T>(
        &self,
        path: &str,
        act: impl FnOnce(&Dir, &str) -> io::Result<T>,
    ) -> io::Result<T> {
        let (dir, name) = split(path);
        self.dir(dir)
            .and_then(|dir| act(&dir, name))
            .map_err(|cause| {
                io::Error::new(cause.kind(), format!("{path}: {}", describe_io(&cause)))
            })
    }

    /// As [`Self::at`], for something that changes the disk.
    pub(super) fn change<T>(
        &self,
        path: &str,
        act: impl FnOnce(&Dir, &str) -> io::Result<T>,
    ) -> io::Result<T> {
        self.step()?;
        self.at(path, act)
    }

    /// `None` if there is no such entry, or something on the way to it is not a directory.
    pub(super) fn stat(&self, path: &str) -> io::Result<Option<Metadata>> {
        if path == "/" {
            return self.top.dir_metadata().map(Some);
        }
        match self
            .dir(split(path).0)
            .map_err(|cause| Errno::from_io_error(&cause))
        {
            Err(Some(Errno::NOENT | Errno::NOTDIR | Errno::LOOP)) => Ok(None),
            _ => self.at(path, nofollow::stat),
        }
    }

    pub(super) fn kind(&self, path: &str) -> io::Result<Option<EntryKind>> {
        Ok(self
            .stat(path)?
            .map(|metadata| kind_of(metadata.file_type())))
    }

    pub(super) fn open(&self, path: &str) -> io::Result<(File, Metadata)> {
        self.at(path, nofollow::open_file)
    }

    pub(super) fn read_link(&self, path: &str) -> io::Result<String> {
        self.at(path, |dir, name| {
            nofollow::read_link(dir, name)?.ok_or_else(|| io::ErrorKind::InvalidData.into())
        })
    }

    /// The paths in a directory, sorted.
    pub(super) fn children(&self, path: &str) -> io::Result<BTreeSet<String>> {
        self.at(path, |dir, name| {
            nofollow::list(&nofollow::open_dir(dir, name)?)?
                .map(|entry| Ok(join(path, &entry?.0.to_string_lossy())))
                .collect()
        })
    }

    /// A digest of the names, sizes and times at and below `path`, which renaming and linking leave
    /// alone. It reads no file's bytes. `None` if there is no such entry.
    pub(super) fn fingerprint(&self, path: &str) -> io::Result<Option<String>> {
        let mut digest = Sha256::default();
        let mut pending = vec![path.to_owned()];
        while let Some(next) = pending.pop() {
            let stamp = self.stat(&next)?.map(|metadata| Stamp::of(&metadata));
            let facts = match stamp {
                None if next == path => return Ok(None),
                Some(Stamp {
                    kind: EntryKind::Dir,
                    ..
                }) => {
                    pending.extend(self.children(&next)?);
                    None
                }
                other => other.map(|stamp| (stamp.kind, stamp.size, stamp.modified)),
            };
            serde_json::to_writer(&mut digest, &(&next[path.len()..], facts))?;
        }
        Ok(Some(digest.hex()[..32].to_owned()))
    }

    /// Renames over whatever has the new name.
    pub(super) fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        self.rename_with(from, to, |from_dir, from_name, dir, name| {
            rustix::fs::renameat(from_dir, from_name, dir, name)
        })
    }

    /// Renames to a name that must be free.
    pub(super) fn rename_to_free(&self, from: &str, to: &str) -> io::Result<()> {
        self.rename_with(from, to, |from_dir, from_name, dir, name| {
            match rustix::fs::renameat_with(from_dir, from_name, dir, name, RenameFlags::NOREPLACE)
            {
                // Not every filesystem has the flag, and gVisor reports a name as taken after it
                // has looked for that name in vain. So the name is checked here, in two steps.
                Err(Errno::INVAL | Errno::NOSYS | Errno::NOTSUP | Errno::EXIST)
                    if matches!(nofollow::stat(dir, name), Ok(None)) =>
                {
                    rustix::fs::renameat(from_dir, from_name, dir, name)
                }
                Err(Errno::INVAL | Errno::NOSYS | Errno::NOTSUP) => Err(Errno::EXIST),
                other => other,
            }
        })
    }

    fn rename_with(
        &self,
        from: &str,
        to: &str,
        rename: impl FnOnce(&Dir, &str, &Dir, &str) -> Result<(), Errno>,
    ) -> io::Result<()> {
        self.forget_below(&[from, to]);
        let from_dir = self.at(from, |_, _| self.dir(split(from).0))?;
        self.change(to, |dir, name| {
            Ok(rename(&from_dir, split(from).1, dir, name)?)
        })
    }

    /// Returns false where the filesystem has no hard links, or none between these two places.
    pub(super) fn try_link(&self, existing: &str, new: &str) -> io::Result<bool> {
        let (from, from_name) = (self.dir(split(existing).0)?, split(existing).1);
        self.change(new, |dir, name| {
            match rustix::fs::linkat(&*from, from_name, dir, name, AtFlags::empty()) {
                Err(Errno::XDEV | Errno::PERM | Errno::NOTSUP | Errno::NOSYS | Errno::MLINK) => {
                    Ok(false)
                }
                other => Ok(other.map(|()| true)?),
            }
        })
    }

    /// Removes `path` and all below it, if it exists.
    pub(super) fn remove(&self, path: &str) -> io::Result<()> {
        let kind = self.kind(path)?;
        self.forget_below(&[path]);
        match kind {
            None => Ok(()),
            Some(EntryKind::Dir) => self.change(path, |dir, name| dir.remove_dir_all(name)),
            Some(_) => self.change(path, |dir, name| dir.remove_file(name)),
        }
    }

    pub(super) fn remove_empty_dir(&self, path: &str) -> io::Result<()> {
        self.forget_below(&[path]);
        self.change(path, |dir, name| dir.remove_dir(name))
    }

    pub(super) fn set_dir_mode(&self, path: &str, mode: u32) -> io::Result<()> {
        self.change(path, |dir, name| {
            nofollow::as_file(&nofollow::open_dir(dir, name)?)?
                .set_permissions(std::os::unix::fs::PermissionsExt::from_mode(mode))
        })
    }

    pub(super) fn set_times(&self, path: &str, times: Times) -> io::Result<()> {
        let omit = Timespec {
            tv_sec: 0,
            tv_nsec: rustix::fs::UTIME_OMIT,
        };
        let spec = |time: Option<Timestamp>| {
            time.map_or(omit, |Timestamp(seconds, nanos)| Timespec {
                tv_sec: seconds,
                tv_nsec: nanos.into(),
            })
        };
        let both = Timestamps {
            last_access: spec(times.accessed),
            last_modification: spec(times.modified),
        };
        if times.is_unset() {
            Ok(())
        } else {
            self.change(path, |dir, name| {
                Ok(rustix::fs::utimensat(
                    dir,
                    name,
                    &both,
                    AtFlags::SYMLINK_NOFOLLOW,
                )?)
            })
        }
    }

    /// Puts the contents of `files`, and the entries of `dirs`, on the disk.
    pub(super) fn sync<'a>(
        &self,
        files: &[String],
        dirs: impl IntoIterator<Item = &'a str>,
    ) -> io::Result<()> {
        self.step()?;
        let dirs: BTreeSet<&str> = dirs.into_iter().collect();
        let mut one_by_one = files.len() + dirs.len() <= FEW;
        let mut synced_devices = HashSet::new();
        // An entry that has gone needs no syncing, and one that may be written but not read cannot
        // be opened to sync it.
        let if_open = |opened: io::Result<File>| match opened {
            Err(cause)
                if matches!(
                    cause.kind(),
                    io::ErrorKind::NotFound | io::ErrorKind::PermissionDenied
                ) =>
            {
                Ok(None)
            }
            opened => opened.map(Some),
        };
        for path in dirs {
            let Some(dir) = if_open(self.dir(path).and_then(|dir| nofollow::as_file(&dir)))? else {
                continue;
            };
            if !one_by_one && synced_devices.insert(Metadata::from_file(&dir)?.dev()) {
                one_by_one = !sync_filesystem(&dir)?;
            }
            if one_by_one {
                dir.sync_all()?;
            }
        }
        for path in files.iter().filter(|_| one_by_one) {
            if_open(self.open(path).map(|(file, _)| file))?
                .iter()
                .try_for_each(File::sync_all)?;
        }
        Ok(())
    }

    /// An open directory follows a rename, and would then be kept under a path that is not its own.
    fn forget_below(&self, paths: &[&str]) {
        self.recent
            .borrow_mut()
            .retain(|(known, _)| !paths.iter().any(|path| is_within(known, path)));
    }
}

/// Returns false on a system that cannot sync one filesystem.
pub(super) fn sync_filesystem(any_file: &File) -> io::Result<bool> {
    #[cfg(target_os = "linux")]
    rustix::fs::syncfs(any_file)?;
    let _ = any_file;
    Ok(cfg!(target_os = "linux"))
}
