//! Opening a real file for a worker whose grants hide or label something. The kernel cannot tell
//! those files from the rest, so such a worker can open none itself.

use cap_std::fs::{Dir, Metadata};
use rustix::io::Errno;
use std::{
    fs::File,
    io,
    sync::Arc,
    time::{Duration, Instant},
};
use wasmhost_policy::{Intent, could_be_real, relative, split};
use wasmhost_protocol::{
    entry::Stamp,
    nofollow,
    seam::{FileSetup, Notice, Outside},
};

/// A search opens one file after another in a directory. Soon after, it may have been moved.
const KEEP_DIRECTORY: Duration = Duration::from_millis(10);

pub(super) struct RealFiles {
    files: FileSetup,
    /// The latest directory that was found to be visible, its real path, and when.
    latest: Option<(Arc<Dir>, String, Instant)>,
}

impl RealFiles {
    pub(super) fn new(files: FileSetup) -> Self {
        Self {
            files,
            latest: None,
        }
    }

    /// Opens the real `path` for reading, by the same rules as the guest's own view. A path that is
    /// hidden or not granted is "not found".
    pub(super) fn open(&mut self, path: &str, outside: &dyn Outside) -> io::Result<File> {
        let rules = &self.files.rules;
        if !could_be_real(path) || rules.root_of(path).is_none() || rules.hides_entry(path, false) {
            return Err(Errno::NOENT.into());
        }
        let (dir_path, name) = split(path);
        let is_fresh = |(_, known, since): &(_, String, Instant)| {
            known == dir_path && since.elapsed() < KEEP_DIRECTORY
        };
        let latest = match self.latest.take().filter(is_fresh) {
            Some(latest) => latest,
            None => (
                self.open_parent(path, outside)?,
                dir_path.to_owned(),
                Instant::now(),
            ),
        };
        let (file, metadata) = nofollow::open_file(&self.latest.insert(latest).0, name)?;
        self.require_visible(&metadata).map(|()| file)
    }

    fn open_parent(&self, path: &str, outside: &dyn Outside) -> io::Result<Arc<Dir>> {
        let (FileSetup { rules, roots, .. }, (dir_path, _)) = (&self.files, split(path));
        let (root, inside) = roots
            .iter()
            .find_map(|(root, dir)| Some((dir, relative(dir_path, root)?)))
            .filter(|_| {
                rules
                    .decide_visible(None, path, false, Intent::Read)
                    .is_ok()
            })
            .ok_or(Errno::NOENT)?;
        // The host sets the labels itself, since the worker may not. Even a failed look-up marks.
        for label in rules.labels_at(dir_path) {
            _ = outside.tell(Notice::Label {
                label,
                source: &Intent::Read.on(&rules.guest_path(None, path)),
            });
        }
        let mut dir = root.clone();
        for step in inside.split('/').filter(|step| !step.is_empty()) {
            dir = Arc::new(nofollow::open_dir(&dir, step)?);
            self.require_visible(&dir.dir_metadata()?)?;
        }
        Ok(dir)
    }

    /// Each step is checked by identity too, which finds a hidden entry under another name.
    fn require_visible(&self, metadata: &Metadata) -> io::Result<()> {
        if self.files.hidden.contains(&Stamp::of(metadata).identity) {
            return Err(Errno::NOENT.into());
        }
        Ok(())
    }
}
