//! The host descriptors behind nodes. Only the most recent stay open, so a guest that holds
//! thousands of files cannot use up the embedder's descriptors.

use super::tree::{NodeId, Origin, Tree};
use std::{
    collections::HashMap,
    io,
    sync::{Arc, OnceLock},
};
use wasmhost_protocol::{
    disk::{Contents, Directory, Status},
    entry::Identity,
    seam::{Opener, Stager},
};

/// Of directories, and again of files. A worker's limit on descriptors leaves room for both.
const KEPT_OPEN: usize = 32;

pub(super) struct Handles {
    /// These are never closed, because every other directory is reopened from one of them.
    roots: Vec<(NodeId, Arc<dyn Directory>)>,
    dirs: Recent<dyn Directory>,
    files: Recent<dyn Contents>,
    /// Which real file each open node is reading, so that reopening never switches files midway.
    reading: HashMap<NodeId, Identity>,
    staging: OnceLock<Arc<dyn Directory>>,
    /// Makes `staging` on first use, so a session that writes nothing needs no directory.
    stager: Option<Stager>,
    /// Has the host open real files, in a worker that may only list its grants.
    opener: Option<Opener>,
    /// Real entries that stay hidden under any name, such as a hard link to a token's file.
    pub(super) hidden: Vec<Identity>,
}

/// Most recently used last.
struct Recent<T: ?Sized>(Vec<(NodeId, Arc<T>)>);

impl Handles {
    pub(super) fn new(
        staging: Option<Arc<dyn Directory>>,
        stager: Option<Stager>,
        opener: Option<Opener>,
        hidden: Vec<Identity>,
    ) -> Self {
        Self {
            roots: Vec::new(),
            dirs: Recent(Vec::new()),
            files: Recent(Vec::new()),
            reading: HashMap::new(),
            staging: staging.map_or_else(OnceLock::new, OnceLock::from),
            stager,
            opener,
            hidden,
        }
    }

    pub(super) fn add_root(&mut self, node: NodeId, dir: Arc<dyn Directory>) {
        self.roots.push((node, dir));
    }

    /// The real directory that `node` began as. It is opened one name at a time from the nearest
    /// open ancestor, so a link that someone has put on the way is not followed.
    pub(super) fn real_dir(&mut self, tree: &Tree, node: NodeId) -> io::Result<Arc<dyn Directory>> {
        let mut unopened = Vec::new();
        let mut at = node;
        let mut dir = loop {
            let root = || {
                self.roots
                    .iter()
                    .find(|(id, _)| *id == at)
                    .map(|(_, dir)| dir.clone())
            };
            if let Some(dir) = root().or_else(|| self.dirs.get(at)) {
                break dir;
            }
            let (parent, origin) = place(tree, at)?;
            unopened.push((at, &origin.name));
            at = parent;
        };
        for (id, name) in unopened.into_iter().rev() {
            let opened = dir.enter(name)?;
            self.require_visible(&opened.status()?)?;
            dir = self.dirs.put(id, opened);
        }
        Ok(dir)
    }

    /// The directory that holds the real entry of `node`, and its name there.
    pub(super) fn real_place<'a>(
        &mut self,
        tree: &'a Tree,
        node: NodeId,
    ) -> io::Result<(Arc<dyn Directory>, &'a str)> {
        let (parent, origin) = place(tree, node)?;
        Ok((self.real_dir(tree, parent)?, &origin.name))
    }

    /// The present status of the real entry of `node`.
    pub(super) fn real_status(&mut self, tree: &Tree, node: NodeId) -> io::Result<Status> {
        // The file that is being read is the one to describe, even if its name has passed to
        // another.
        if let Some(file) = self
            .reading
            .contains_key(&node)
            .then(|| self.files.get(node))
            .flatten()
        {
            return file.status();
        }
        if tree.roots.contains(&node) {
            return self.real_dir(tree, node)?.status();
        }
        let (dir, name) = self.real_place(tree, node)?;
        dir.stat(name)?.ok_or_else(gone)
    }

    /// The bytes of `node`: its staged file if it has one, else the real file, open only to read.
    pub(super) fn file(&mut self, tree: &Tree, node: NodeId) -> io::Result<Arc<dyn Contents>> {
        if let Some(file) = self.files.get(node) {
            return Ok(file);
        }
        if tree[node].staged_size().is_some() {
            let file = self.staging()?.open_staged(&node.to_string(), false)?;
            return Ok(self.files.put(node, file));
        }
        // A lent or stored file lies in no grant, and the worker is allowed to open it itself.
        let (file, status) = match self
            .opener
            .as_ref()
            .filter(|_| tree[node].lent_at.is_none() && !tree[node].is_stored)
        {
            Some(open) => {
                let file = open(tree.origin_path(node).ok_or_else(gone)?)?;
                file.status().map(|status| (Arc::new(file) as _, status))?
            }
            None => self
                .real_place(tree, node)
                .and_then(|(dir, name)| dir.open_file(name))?,
        };
        self.require_visible(&status)?;
        let identity = status.stamp.identity;
        if *self.reading.entry(node).or_insert(identity) != identity {
            return Err(rustix::io::Errno::STALE.into());
        }
        Ok(self.files.put(node, file))
    }

    /// A name can have passed to something hidden since it was looked up.
    fn require_visible(&self, opened: &Status) -> io::Result<()> {
        match self.hidden.contains(&opened.stamp.identity) {
            true => Err(gone()),
            false => Ok(()),
        }
    }

    /// Makes an empty staged file for `node`, which [`Self::file`] then returns.
    pub(super) fn create_staged(&mut self, node: NodeId) -> io::Result<Arc<dyn Contents>> {
        let file = self.staging()?.open_staged(&node.to_string(), true)?;
        // The cache may hold the file that this one replaces.
        self.close(node);
        Ok(self.files.put(node, file))
    }

    pub(super) fn remove_staged(&mut self, node: NodeId) -> io::Result<()> {
        self.staging()?.remove_staged(&node.to_string())
    }

    /// Forgets the open file, so the next read may find another real file under the name.
    pub(super) fn close(&mut self, node: NodeId) {
        self.files.0.retain(|(id, _)| *id != node);
        self.reading.remove(&node);
    }

    /// The staging directory. It fails as a read-only filesystem does if the session has none.
    pub(super) fn staging(&self) -> io::Result<&Arc<dyn Directory>> {
        if let Some(dir) = self.staging.get() {
            return Ok(dir);
        }
        let made = self
            .stager
            .as_ref()
            .ok_or(io::ErrorKind::ReadOnlyFilesystem)?()?;
        Ok(self.staging.get_or_init(|| Arc::new(made)))
    }
}

impl<T: ?Sized> Recent<T> {
    fn get(&mut self, node: NodeId) -> Option<Arc<T>> {
        let at = self.0.iter().rposition(|(id, _)| *id == node)?;
        self.0[at..].rotate_left(1);
        self.0.last().map(|(_, handle)| handle.clone())
    }

    fn put(&mut self, node: NodeId, handle: Arc<T>) -> Arc<T> {
        if self.0.len() == KEPT_OPEN {
            self.0.remove(0);
        }
        self.0.push((node, handle.clone()));
        handle
    }
}

fn place(tree: &Tree, node: NodeId) -> io::Result<(NodeId, &Origin)> {
    tree[node]
        .origin
        .as_ref()
        .and_then(|origin| Some((origin.parent?, origin)))
        .ok_or_else(gone)
}

fn gone() -> io::Error {
    rustix::io::Errno::NOENT.into()
}
