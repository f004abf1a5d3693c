//! The nodes that the guest has seen or made. Pure data: no I/O and no policy.

use crate::{
    entry::{Kind, Stamp, Times, Timestamp},
    policy::{SCRATCH_ROOT, fold_characters, join},
};
use cap_std::fs::Metadata;
use std::{
    borrow::Cow,
    collections::{BTreeMap, HashMap},
    ops::{Index, IndexMut},
};

pub(super) type NodeId = usize;

/// Nodes are never removed, so an id stays good for the whole session.
#[derive(Default)]
pub(super) struct Tree {
    nodes: Vec<Node>,
    pub(super) roots: Vec<NodeId>,
    /// The root of a private `/tmp`, which has no real directory and is never committed.
    pub(super) scratch: Option<NodeId>,
}

/// A file, link or directory, under however many names.
pub(super) struct Node {
    pub(super) body: Body,
    /// Where it lies in the real directory. Renames do not change this.
    pub(super) origin: Option<Origin>,
    /// Its names in the view.
    pub(super) links: u64,
    /// The directory of each of those names.
    pub(super) holders: Vec<NodeId>,
    pub(super) opens: u32,
    /// The running sub-tasks that were given its staged bytes.
    pub(super) loans: u32,
    /// Those sub-tasks read the very file that is staged now, so a write has to go to a copy.
    pub(super) is_shared: bool,
    /// Earlier contents, which stay on the disk until the last of them ends.
    pub(super) superseded_bytes: u64,
    /// Counts its changes, so that a sub-task's edit of an earlier state is noticed.
    pub(super) version: u64,
    /// In a sub-task, the path at which the parent's staged files have it.
    pub(super) lent_at: Option<String>,
    /// Times that differ from the real entry's.
    pub(super) times: Times,
    /// Those of them that the guest set on purpose.
    pub(super) pinned: Times,
}

#[derive(Clone)]
pub(super) struct Origin {
    /// `None` for an outermost grant, whose `name` is its whole path.
    pub(super) parent: Option<NodeId>,
    pub(super) name: String,
    /// The entry as the guest first saw it.
    pub(super) stamp: Stamp,
}

pub(super) enum Body {
    /// `staged_size` is set once the bytes are in the staging directory, and no longer the real file's.
    File {
        staged_size: Option<u64>,
    },
    Dir(Box<Directory>),
    Link(String),
    Special,
}

#[derive(Default)]
pub(super) struct Directory {
    /// Its parent and name in the view. `None` for a root, and once removed.
    pub(super) place: Option<(NodeId, String)>,
    /// By [`Self::key`].
    pub(super) slots: BTreeMap<String, Slot>,
    /// The slots are all there is: the real directory, if any, is no longer consulted.
    pub(super) is_complete: bool,
    /// Whether the real filesystem ignores case here. `None` until something shows it.
    pub(super) ignores_case: Option<bool>,
    /// Where case is ignored, the real spelling for each key.
    pub(super) spellings: Option<HashMap<String, String>>,
}

/// One name in a directory.
pub(super) struct Slot {
    pub(super) name: String,
    pub(super) now: Option<NodeId>,
    /// The real entry of this name, which `now` covers.
    pub(super) was: Option<NodeId>,
    /// In a sub-task, how the parent spells this name, where its staged entry or deletion covers the real one.
    pub(super) lent_name: Option<String>,
}

impl Directory {
    pub(super) fn key<'a>(&self, name: &'a str) -> Cow<'a, str> {
        if self.ignores_case == Some(true) { fold_characters(name) } else { name.into() }
    }

    pub(super) fn children(&self) -> impl Iterator<Item = (&str, NodeId)> {
        self.slots.values().filter_map(|slot| Some((slot.name.as_str(), slot.now?)))
    }
}

impl Node {
    pub(super) fn kind(&self) -> Kind {
        match self.body {
            Body::File { .. } => Kind::File,
            Body::Dir(_) => Kind::Dir,
            Body::Link(_) => Kind::Link,
            Body::Special => Kind::Special,
        }
    }

    pub(super) fn staged_size(&self) -> Option<u64> {
        match self.body {
            Body::File { staged_size } => staged_size,
            _ => None,
        }
    }

    /// Its content changed just now, which outdates any time that was set before.
    pub(super) fn touch(&mut self) {
        self.times.modified = Some(Timestamp::now());
        self.pinned.modified = None;
        self.version += 1;
    }
}

impl Tree {
    pub(super) fn add_root(&mut self, path: String, metadata: &Metadata) -> NodeId {
        let origin = Origin { parent: None, name: path, stamp: Stamp::of(metadata) };
        let root = self.add(Body::Dir(Box::default()), Some(origin));
        self[root].links = 1;
        self.roots.push(root);
        root
    }

    pub(super) fn add_scratch(&mut self) {
        let root =
            self.add(Body::Dir(Box::new(Directory { is_complete: true, ..Directory::default() })), None);
        self[root].links = 1;
        self.scratch = Some(root);
    }

    /// Adds a node that has no name yet.
    pub(super) fn add(&mut self, body: Body, origin: Option<Origin>) -> NodeId {
        let now = origin.is_none().then(Timestamp::now);
        let times = Times { accessed: now, modified: now };
        self.nodes.push(Node {
            body,
            origin,
            links: 0,
            holders: Vec::new(),
            opens: 0,
            loans: 0,
            is_shared: false,
            superseded_bytes: 0,
            version: 0,
            lent_at: None,
            times,
            pinned: Times::default(),
        });
        self.nodes.len() - 1
    }

    pub(super) fn dir(&self, id: NodeId) -> &Directory {
        match &self[id].body {
            Body::Dir(dir) => dir,
            _ => unreachable!("callers check the kind, and a node never changes it"),
        }
    }

    pub(super) fn dir_mut(&mut self, id: NodeId) -> &mut Directory {
        match &mut self[id].body {
            Body::Dir(dir) => dir,
            _ => unreachable!("callers check the kind, and a node never changes it"),
        }
    }

    /// Gives `node` the free name `name`. `is_real` says that the real directory has it there.
    pub(super) fn attach(&mut self, parent: NodeId, name: &str, node: NodeId, is_real: bool) {
        let dir = self.dir_mut(parent);
        let key = dir.key(name).into_owned();
        let was = if is_real { Some(node) } else { dir.slots.get(&key).and_then(|slot| slot.was) };
        let lent_name = dir.slots.get_mut(&key).and_then(|slot| slot.lent_name.take());
        dir.slots.insert(key, Slot { name: name.to_owned(), now: Some(node), was, lent_name });
        self[node].links += 1;
        self[node].holders.push(parent);
        if let Body::Dir(child) = &mut self[node].body {
            child.place = Some((parent, name.to_owned()));
        }
    }

    /// Puts the parent task's `node`, or its deletion, in place of whatever is really at `name`.
    pub(super) fn cover(&mut self, parent: NodeId, name: &str, node: Option<NodeId>) {
        let dir = self.dir_mut(parent);
        let slot = Slot { name: name.to_owned(), now: None, was: None, lent_name: Some(name.to_owned()) };
        dir.slots.insert(dir.key(name).into_owned(), slot);
        node.into_iter().for_each(|node| self.attach(parent, name, node, true));
    }

    /// Takes the name `name` from whatever has it.
    pub(super) fn detach(&mut self, parent: NodeId, name: &str) {
        let dir = self.dir_mut(parent);
        let key = dir.key(name);
        let Some(slot) = dir.slots.get_mut(&*key) else { return };
        let Some(node) = slot.now.take() else { return };
        if slot.was.is_none() && slot.lent_name.is_none() {
            dir.slots.remove(&*key);
        }
        self[node].links -= 1;
        if let Some(at) = self[node].holders.iter().rposition(|holder| *holder == parent) {
            self[node].holders.swap_remove(at);
        }
        if let Body::Dir(child) = &mut self[node].body {
            child.place = None;
        }
    }

    /// The real path that a directory would have after a commit. `None` once it is removed.
    pub(super) fn path(&self, mut dir: NodeId) -> Option<String> {
        let mut names = Vec::new();
        while let Some((parent, name)) = &self.dir(dir).place {
            names.push(name);
            dir = *parent;
        }
        let root = if self.scratch == Some(dir) {
            SCRATCH_ROOT
        } else {
            &self[dir].origin.as_ref().filter(|origin| origin.parent.is_none())?.name
        };
        Some(names.iter().rev().fold(root.to_owned(), |path, name| join(&path, name)))
    }

    /// The real path that a node has now.
    pub(super) fn origin_path(&self, node: NodeId) -> Option<String> {
        let chain =
            std::iter::successors(self[node].origin.as_ref(), |origin| self[origin.parent?].origin.as_ref());
        let names: Vec<&str> = chain.map(|origin| origin.name.as_str()).collect();
        let (root, below) = names.split_last()?;
        Some(below.iter().rev().fold((*root).to_owned(), |path, name| join(&path, name)))
    }
}

impl Index<NodeId> for Tree {
    type Output = Node;

    fn index(&self, id: NodeId) -> &Node {
        &self.nodes[id]
    }
}

impl IndexMut<NodeId> for Tree {
    fn index_mut(&mut self, id: NodeId) -> &mut Node {
        &mut self.nodes[id]
    }
}
