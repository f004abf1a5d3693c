//! The working tree: how it differs from the index, and reading and writing its files.

mod attributes;
mod checkout;
mod untracked;

pub use checkout::Edits;
pub use untracked::{Ignores, Listing};

use crate::{
    diff::Change,
    files,
    index::{Entry, Index},
    pathspec::Pathspec,
    repository::{Repository, Start},
    store,
    system::{Kind, Status, system},
    tree::{EXECUTABLE, FILE, Item, LINK, SUBMODULE},
};
use anyhow::Result;
use attributes::Attributes;
use bstr::{BString, ByteSlice};
use std::{
    cell::RefCell,
    collections::{HashMap, HashSet},
    fs,
};

/// The names in each directory.
type Listings<'a> = HashMap<&'a [u8], HashSet<Vec<u8>>>;

pub struct Worktree<'a> {
    pub repository: &'a Repository,
    pub index: Index,
    attributes: Attributes<'a>,
    /// Whether each is a directory, with no link on the way to it.
    directories: RefCell<HashMap<BString, bool>>,
}

impl<'a> Worktree<'a> {
    pub fn open(repository: &'a Repository) -> Result<Self> {
        Ok(Self {
            repository,
            index: Index::read(repository)?,
            attributes: Attributes::new(repository),
            directories: RefCell::default(),
        })
    }

    pub fn save(&self) -> Result<()> {
        self.index.write(self.repository)
    }

    /// From the index to the files.
    pub fn changes(&self, paths: &Pathspec) -> Result<Vec<Change>> {
        let (mut changes, mut listings) = (Vec::new(), Listings::new());
        for (path, entry) in self
            .index
            .entries
            .iter()
            .filter(|(path, _)| paths.matches(path))
        {
            // A look at a hidden file would be a denial, which the user has not earned.
            if !self.is_listed(path, &mut listings) && self.is_hidden(path) {
                continue;
            }
            let (old, new) = (Some(entry.item), self.tracked(path, entry)?);
            let old = old.filter(|_| !entry.is_intended() || new.is_none());
            if old != new {
                changes.push(Change {
                    is_unstored: true,
                    ..Change::new(path.clone(), old, new)
                });
            }
        }
        Ok(changes)
    }

    /// What `git add` would make of `path`. A file that the guest cannot see is as the index has it.
    pub fn item(&self, path: &[u8]) -> Result<Option<Item>> {
        match self.index.entries.get(path.as_bstr()) {
            Some(entry) => self.tracked(path, entry),
            None => self
                .status(path)
                .map_or(Ok(None), |status| self.look(path, status, None)),
        }
    }

    pub fn is_clean(&self, path: &[u8]) -> Result<bool> {
        Ok(self.item(path)? == self.index.get(path))
    }

    pub fn is_hidden(&self, path: &[u8]) -> bool {
        !path.is_utf8() || system().is_hidden(&self.repository.absolute(path))
    }

    /// Writes the file's object, and gives its item.
    pub fn store(&self, path: &[u8]) -> Result<Option<Item>> {
        let item = self.item(path)?;
        if let Some(item) = item.filter(|item| item.mode != SUBMODULE)
            && !self.repository.store.has(item.id)?
        {
            self.attributes.require_no_filter(path)?;
            self.repository
                .store
                .write(gix_object::Kind::Blob, &self.content(path, item.mode)?)?;
        }
        Ok(item)
    }

    /// Makes the index have what the working tree has at `path`.
    pub fn stage(&mut self, path: &[u8]) -> Result<()> {
        let (status, item) = (self.status(path), self.store(path)?);
        self.index.set(path, item, status);
        Ok(())
    }

    /// As it would be stored.
    pub fn content(&self, path: &[u8], mode: u32) -> Result<Vec<u8>> {
        let file = self.repository.absolute(path);
        if mode == LINK && files::kind(&file) == Some(Kind::Link) {
            let target =
                fs::read_link(&file).map_err(|cause| files::failed("read", &file, cause))?;
            return Ok(target.into_os_string().into_encoded_bytes());
        }
        self.attributes
            .to_stored(path, files::read(&file)?, self.index.get(path))
    }

    pub fn status(&self, path: &[u8]) -> Option<Status> {
        let parent = path.rsplit_once_str("/").map(|(parent, _)| parent);
        let is_reachable = path.is_utf8() && parent.is_none_or(|parent| self.is_directory(parent));
        is_reachable.then(|| system().status(&self.repository.absolute(path)))?
    }

    /// `Some` if the attributes say whether a diff is to take it for text.
    pub fn is_text(&self, path: &[u8]) -> Option<bool> {
        self.attributes.is_text(path)
    }

    fn is_listed<'p>(&self, path: &'p [u8], listings: &mut Listings<'p>) -> bool {
        let (parent, name) = path.rsplit_once_str("/").unwrap_or((b"", path));
        if !listings.contains_key(parent) {
            let can_list = parent.is_empty()
                || (self.is_listed(parent, listings) && self.is_directory(parent));
            let listed = can_list.then(|| system().list(&self.repository.absolute(parent)));
            let entries = listed.and_then(Result::ok).unwrap_or_default().into_iter();
            listings.insert(parent, entries.map(|(name, _)| name.into_bytes()).collect());
        }
        listings[parent].contains(name)
    }

    fn is_directory(&self, path: &[u8]) -> bool {
        if let Some(known) = self.directories.borrow().get(path.as_bstr()) {
            return *known;
        }
        let found = self
            .status(path)
            .is_some_and(|status| status.kind == Kind::Directory);
        self.directories.borrow_mut().insert(path.into(), found);
        found
    }

    fn tracked(&self, path: &[u8], entry: &Entry) -> Result<Option<Item>> {
        match self.status(path) {
            _ if entry.is_overlooked() => Ok(Some(entry.item)),
            Some(status) if self.index.vouches_for(entry, status) => Ok(Some(entry.item)),
            Some(status) => self.look(path, status, Some(entry.item)),
            None => Ok(self.is_hidden(path).then_some(entry.item)),
        }
    }

    fn look(&self, path: &[u8], status: Status, known: Option<Item>) -> Result<Option<Item>> {
        let (file, config) = (self.repository.absolute(path), &self.repository.config);
        let is_off = |key| config.flag(key) == Some(false);
        let mode = match (status.kind, known) {
            (Kind::Directory, _) => return Ok(submodule_at(&file, known)),
            (Kind::Other, _) => return Ok(None),
            (Kind::Link, _) => LINK,
            (Kind::File, Some(Item { mode: LINK, .. })) if is_off("core.symlinks") => LINK,
            (Kind::File, _) if is_off("core.filemode") => known
                .filter(|item| item.is_file())
                .map_or(FILE, |item| item.mode),
            (Kind::File, _) if system().mode(&file) & 0o100 != 0 => EXECUTABLE,
            (Kind::File, _) => FILE,
        };
        let id = store::hash(gix_object::Kind::Blob, &self.content(path, mode)?)?;
        Ok(Some(Item { mode, id }))
    }
}

/// One that is not checked out is as the index has it.
fn submodule_at(directory: &str, known: Option<Item>) -> Option<Item> {
    let known = known.filter(|item| item.mode == SUBMODULE)?;
    let start = Start {
        directory: directory.to_owned(),
        settings: Default::default(),
    };
    let inner = start
        .repository()
        .ok()
        .filter(|inner| inner.top == directory);
    let head = inner.and_then(|inner| inner.head().ok()?);
    Some(Item {
        id: head.unwrap_or(known.id),
        ..known
    })
}
