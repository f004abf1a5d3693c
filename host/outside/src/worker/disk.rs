//! The files of a worker behind a wall, which has no descriptor for any. The host holds them open,
//! and allows no more than the kernel allows another worker.

use super::files::RealFiles;
use rustix::io::Errno;
use std::{collections::HashMap, io, sync::Arc};
use wasmhost_policy::{EntryKind, could_be_real, is_within, join};
use wasmhost_protocol::{
    disk::{Area, Contents, Directory, DiskAnswer, DiskAsk, Listed},
    seam::{FileSetup, Outside},
};

/// Beside its areas. The inside keeps 64 open, as it does in the host's own process.
const MAX_HANDLES: usize = 80;
const PAGE_ENTRIES: usize = 1024;

#[derive(Default)]
pub(super) struct HeldFiles {
    files: FileSetup,
    open: HashMap<u32, Held>,
    next_handle: u32,
    max_handles: usize,
    /// The size of the largest file that it may write.
    file_bytes: u64,
}

enum Held {
    /// A `Root` has this very directory's path.
    Directory(Arc<dyn Directory>, Area),
    Listing(Listing),
    Real(Arc<dyn Contents>),
    Staged(Arc<dyn Contents>),
}

type Listing = Box<dyn Iterator<Item = io::Result<Listed>> + Send>;

impl HeldFiles {
    /// The first handles are the areas of `files`, in their order.
    pub(super) fn new(files: FileSetup, file_bytes: u64) -> Self {
        let areas = files.areas().map(|(area, dir)| Held::Directory(dir, area));
        let open = HashMap::from_iter((0..).zip(areas));
        Self {
            next_handle: open.len() as u32,
            max_handles: open.len() + MAX_HANDLES,
            open,
            files,
            file_bytes,
        }
    }

    pub(super) fn answer(
        &mut self,
        handle: u32,
        ask: DiskAsk,
        real: (&mut RealFiles, &dyn Outside),
    ) -> io::Result<DiskAnswer> {
        let mut answer = DiskAnswer::default();
        let is_room = |end: Option<u64>| end.is_some_and(|end| end <= self.file_bytes);
        let opened = match (self.open.get(&handle), ask) {
            (_, DiskAsk::Close) => {
                self.open.remove(&handle);
                None
            }
            (Some(Held::Listing(_)), DiskAsk::List) => match self.open.remove(&handle) {
                Some(Held::Listing(listing)) => page(listing, &mut answer)?,
                _ => None,
            },
            (Some(Held::Directory(dir, area)), ask) => {
                self.in_directory(&**dir, area, ask, real, &mut answer)?
            }
            (Some(Held::Real(file) | Held::Staged(file)), DiskAsk::Status) => {
                answer.status = Some(file.status()?);
                None
            }
            (Some(Held::Real(file) | Held::Staged(file)), DiskAsk::Read(offset, length)) => {
                answer.bytes = file.read(offset, length)?.into();
                None
            }
            (Some(Held::Staged(file)), DiskAsk::Write(offset, bytes))
                if is_room(offset.checked_add(bytes.len() as u64)) =>
            {
                file.write(offset, bytes).map(|()| None)?
            }
            (Some(Held::Staged(file)), DiskAsk::Resize(size)) if is_room(Some(size)) => {
                file.resize(size).map(|()| None)?
            }
            _ => return Err(Errno::BADF.into()),
        };
        if let Some(opened) = opened {
            if self.open.len() >= self.max_handles {
                return Err(Errno::MFILE.into());
            }
            answer.handle = Some(self.next_handle);
            self.open.insert(self.next_handle, opened);
            self.next_handle = self.next_handle.checked_add(1).ok_or(Errno::MFILE)?;
        }
        Ok(answer)
    }

    /// Returns what `ask` has opened.
    fn in_directory(
        &self,
        dir: &dyn Directory,
        area: &Area,
        ask: DiskAsk,
        (real, outside): (&mut RealFiles, &dyn Outside),
        answer: &mut DiskAnswer,
    ) -> io::Result<Option<Held>> {
        let rules = &self.files.rules;
        // A sub-task's root can hold more than its grants.
        if let (Some(name), Area::Root(path)) = (ask.name(), area)
            && let path = join(path, name)
            && !(rules.grants().iter()).any(|(root, _)| is_on_the_way(&path, root))
        {
            return Err(Errno::NOENT.into());
        }
        let is_link = |name| {
            dir.stat(name)
                .is_ok_and(|it| it.is_some_and(|it| it.stamp.kind == EntryKind::Link))
        };
        match (ask, area) {
            // It would be followed.
            (DiskAsk::RequireWritable(Some(name)), _) if is_link(name) => {
                return Err(Errno::LOOP.into());
            }
            (DiskAsk::Status, _) => answer.status = Some(dir.status()?),
            (DiskAsk::Stat(name), _) => answer.status = dir.stat(name)?,
            (DiskAsk::LinkTarget(name), _) => answer.target = dir.link_target(name)?,
            (DiskAsk::IsMountPoint(name), _) => answer.is_so = dir.is_mount_point(name)?,
            (DiskAsk::RequireWritable(name), _) => dir.require_writable(name)?,

            (DiskAsk::OpenStaged(name, is_new), Area::Staging) => {
                return Ok(Some(Held::Staged(dir.open_staged(staged(name)?, is_new)?)));
            }
            (DiskAsk::RemoveStaged(name), Area::Staging) => dir.remove_staged(staged(name)?)?,
            (DiskAsk::RenameStaged(from, to), Area::Staging) => {
                dir.rename_staged(handed_over(from)?, staged(to)?)?
            }
            (_, Area::Staging) => return Err(Errno::ACCESS.into()),

            (DiskAsk::Enter(name), Area::Root(path)) => {
                let (inner, path) = (dir.enter(name)?, join(path, name));
                if !could_be_real(&path)
                    || rules.hides_entry(&path, true)
                    || self.files.hidden.contains(&inner.status()?.stamp.identity)
                {
                    return Err(Errno::NOENT.into());
                }
                return Ok(Some(Held::Directory(inner, Area::Root(path))));
            }
            (DiskAsk::Enter(name), _) => {
                return Ok(Some(Held::Directory(dir.enter(name)?, area.clone())));
            }
            (DiskAsk::OpenFile(name), _) => {
                let file: Arc<dyn Contents> = match area {
                    Area::Root(path) => Arc::new(real.open(&join(path, name), outside)?),
                    _ => dir.open_file(name)?.0,
                };
                answer.status = Some(file.status()?);
                return Ok(Some(Held::Real(file)));
            }
            (DiskAsk::List, Area::Root(path)) if rules.root_of(path).is_none() => {
                return Err(Errno::ACCESS.into());
            }
            (DiskAsk::List, _) => return page(dir.list()?, answer),
            _ => return Err(Errno::ACCESS.into()),
        }
        Ok(None)
    }
}

/// Whether `path` leads to the grant at `root`, or lies in it.
fn is_on_the_way(path: &str, root: &str) -> bool {
    is_within(path, root) || is_within(root, path)
}

/// Returns the listing, if it may have more.
fn page(mut listing: Listing, answer: &mut DiskAnswer) -> io::Result<Option<Held>> {
    answer.entries = listing
        .by_ref()
        .take(PAGE_ENTRIES)
        .collect::<io::Result<_>>()?;
    Ok((answer.entries.len() == PAGE_ENTRIES).then_some(Held::Listing(listing)))
}

/// The host keeps files of its own in the staging directory, and none has a number for its name.
fn staged(name: &str) -> io::Result<&str> {
    name.parse::<usize>()
        .map(|_| name)
        .map_err(|_| Errno::ACCESS.into())
}

fn handed_over(name: &str) -> io::Result<&str> {
    let (subtask, blob) = name.split_once('-').ok_or(Errno::ACCESS)?;
    match crate::audit::is_session_id(subtask) {
        true => staged(blob).map(|_| name),
        false => Err(Errno::ACCESS.into()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_names_on_the_way_to_a_grant_or_inside_it_are_looked_up() {
        let looks_up = |path| is_on_the_way(path, "/repo/src/lib");
        for path in ["/repo/src", "/repo/src/lib", "/repo/src/lib/a"] {
            assert!(looks_up(path), "{path}");
        }
        for path in ["/repo/docs", "/repo/src/main", "/repo/src/library"] {
            assert!(!looks_up(path), "{path}");
        }
    }
}
