//! Changing the working tree's files.

use super::{Ignores, Worktree};
use crate::{
    files,
    pathspec::{Pathspec, is_within},
    system::{Kind, system},
    tree::{EXECUTABLE, Files, Item, LINK, SUBMODULE},
};
use anyhow::{Result, bail};
use bstr::{BString, ByteSlice};
use std::collections::{BTreeMap, BTreeSet};

/// What each path is to have. `None` removes it.
pub type Edits = BTreeMap<BString, Option<Item>>;

impl Worktree<'_> {
    /// Goes from the files of one commit to another's, and keeps local changes. `action` is for the error
    /// if it cannot.
    pub fn switch(&mut self, old: &Files, new: &Files, action: &str) -> Result<()> {
        let paths = old.keys().chain(new.keys());
        let wanted = paths.map(|path| (path.clone(), new.get(path).copied()));
        let is_due = |(path, item): &(BString, _)| {
            old.get(path).copied() != *item && self.index.get(path) != *item
        };
        let edits = Edits::from_iter(wanted.filter(is_due));
        let staged = edits
            .keys()
            .filter(|path| self.index.get(path) != old.get(*path).copied());
        self.require_nothing_lost(&edits, staged.cloned().collect(), action)?;
        self.check_out(&edits)
    }

    /// Makes the index and the files those of `new`, whatever they were.
    pub fn reset(&mut self, new: &Files, paths: &Pathspec) -> Result<()> {
        let (mut edits, known) = (Edits::new(), self.index.paths());
        for path in BTreeSet::from_iter(known.iter().chain(new.keys())) {
            let item = new.get(path).copied();
            let is_there = item.is_some() && self.index.get(path) == item;
            if paths.matches(path) && !(is_there && self.is_clean(path)?) {
                edits.insert(path.clone(), item);
            }
        }
        self.check_out(&edits)
    }

    /// `changed` are paths that are already known to be in the way.
    pub fn require_nothing_lost(
        &self,
        edits: &Edits,
        mut changed: BTreeSet<BString>,
        action: &str,
    ) -> Result<()> {
        let mut in_the_way = BTreeSet::new();
        for (path, item) in edits {
            if self.index.has(path) {
                let is_edited = self.status(path).is_some() && !self.is_clean(path)?;
                changed.extend(is_edited.then(|| path.clone()));
            } else if item.is_some() {
                let mut places = path.find_iter("/").map(|end| &path[..end]);
                let is_file = |it: &&[u8]| !self.is_directory(it) && self.status(it).is_some();
                let place = places
                    .find(is_file)
                    .or(self.status(path).map(|_| &path[..]));
                if let Some(place) = place {
                    let ignores = Some(Ignores::of(self.repository)?);
                    in_the_way.extend(
                        self.untracked(&Pathspec::exactly(place), ignores, false)?
                            .untracked,
                    );
                }
            }
        }
        let before = if action == "checkout" {
            "switch branches"
        } else {
            action
        };
        for (paths, what, advice) in [
            (
                &changed,
                "Your local changes to the following",
                "commit your changes or stash",
            ),
            (
                &in_the_way,
                "The following untracked working tree",
                "move or remove",
            ),
        ] {
            let listed = String::from_iter(paths.iter().map(|path| format!("\t{path}\n")));
            if !listed.is_empty() {
                warn!(
                    "error: {what} files would be overwritten by {action}:\n{listed}Please {advice} them before you {before}."
                );
            }
        }
        if !changed.is_empty() || !in_the_way.is_empty() {
            fail!(1, "Aborting");
        }
        Ok(())
    }

    /// Changes the files, and the index with them.
    pub fn check_out(&mut self, edits: &Edits) -> Result<()> {
        if edits
            .iter()
            .any(|(path, item)| self.index.get(path) != *item)
        {
            self.repository.require_writable()?;
        }
        self.write_files(edits)?;
        for (path, item) in edits {
            self.index.set(path, *item, self.status(path));
        }
        Ok(())
    }

    /// Leaves the index alone. If the policy refuses one, those before it are put back.
    pub fn write_files(&self, edits: &Edits) -> Result<()> {
        if let Some(path) = edits.keys().find(|path| self.is_hidden(path)) {
            bail!("'{path}' would have to change, and the sandbox's policy hides it");
        }
        let is_present = |path: &BString| {
            !self
                .index
                .entries
                .get(path)
                .is_some_and(|it| it.is_sparse())
        };
        let mut ordered = Vec::from_iter(edits.iter().filter(|(path, _)| is_present(path)));
        ordered.sort_by_key(|(_, item)| item.is_some());
        for (done, (path, item)) in ordered.iter().enumerate() {
            if let Err(error) = self.write_item(path, **item) {
                for (path, _) in ordered[..done].iter().rev() {
                    _ = self.write_item(path, self.index.get(path));
                }
                return Err(error);
            }
        }
        Ok(())
    }

    /// `content` is as it would be stored.
    pub fn write_content(&self, path: &[u8], mode: u32, content: &[u8]) -> Result<()> {
        let file = self.make_room(path, mode)?;
        let failed = |cause| files::failed("write", &file, cause);
        if mode == LINK && self.repository.config.flag("core.symlinks") != Some(false) {
            files::make_directories(files::ancestors(&file).nth(1).unwrap_or("/"))?;
            return system()
                .symlink(&content.to_str_lossy(), &file)
                .map_err(failed);
        }
        let is_new = !files::exists(&file);
        let converted = self.attributes.to_written(path, content);
        files::write(&file, converted.as_deref().unwrap_or(content))?;
        let bits = if is_new { 0o644 } else { system().mode(&file) };
        match (mode == EXECUTABLE, bits & 0o100 != 0) {
            (true, false) => system()
                .set_mode(&file, bits | (bits & 0o444) >> 2)
                .map_err(failed),
            (false, true) => system().set_mode(&file, bits & !0o111).map_err(failed),
            _ => Ok(()),
        }
    }

    pub fn remove(&self, path: &[u8]) -> Result<()> {
        let here = self.repository.directory.as_bytes();
        if self.status(path).is_some() {
            let is_kept = |directory: &str| is_within(here, directory.as_bytes());
            files::remove(&self.repository.absolute(path), is_kept)?;
            self.directories.take();
        }
        Ok(())
    }

    /// With all that is in it.
    pub fn remove_tree(&self, path: &[u8]) -> Result<()> {
        if self.is_directory(path) {
            for (name, _) in files::list(&self.repository.absolute(path)) {
                self.remove_tree(&[path, b"/", name.as_bytes()].concat())?;
            }
        }
        self.remove(path)
    }

    fn write_item(&self, path: &[u8], item: Option<Item>) -> Result<()> {
        match item {
            None => self.remove(path),
            Some(Item {
                mode: SUBMODULE, ..
            }) => files::make_directories(&self.make_room(path, SUBMODULE)?),
            Some(Item { mode, id }) => {
                self.write_content(path, mode, &self.repository.store.read(id)?.data)
            }
        }
    }

    /// Removes what is in the way, and gives the absolute path.
    fn make_room(&self, path: &[u8], mode: u32) -> Result<String> {
        for name in path.split_str("/") {
            let options = gix_validate::path::component::Options {
                protect_windows: false,
                ..Default::default()
            };
            if gix_validate::path::component(name.as_bstr(), None, options).is_err() {
                bail!("invalid path '{}'", path.as_bstr());
            }
        }
        let mut above = path.find_iter("/").map(|end| &path[..end]);
        if let Some(place) = above.find(|place| !self.is_directory(place)) {
            self.remove(place)?;
            self.directories
                .borrow_mut()
                .retain(|_, is_directory| *is_directory);
        } else {
            match self.status(path).map(|status| status.kind) {
                Some(Kind::File) if ![LINK, SUBMODULE].contains(&mode) => {}
                Some(Kind::Directory) if mode == SUBMODULE => {}
                _ => self.remove_tree(path)?,
            }
            self.directories.borrow_mut().remove(path.as_bstr());
        }
        Ok(self.repository.absolute(path))
    }
}
