//! The nodes that the guest has seen or made. Pure data: no I/O and no policy.
//!
//! Recordings store nodes as JSON, so a new member needs a default. A directory's slots and its listing
//! are stored apart, since those can be large.

use serde::{Deserialize, Serialize};
use std::{
    borrow::Cow,
    collections::{BTreeMap, BTreeSet, HashMap},
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    ops::{Index, IndexMut, Range},
};
use wasmhost_policy::{EntryKind, SCRATCH_ROOT, fold_characters, join};
use wasmhost_protocol::entry::{Stamp, Times, Timestamp};

/// A node's index in the tree, which is also the name of its staged file.
pub(super) type NodeId = usize;

/// Nodes are never removed, so an id stays good for the whole session.
#[derive(Default)]
pub(super) struct Tree {
    nodes: Vec<Node>,
    /// The outermost granted directories. A grant that lies inside another is an ordinary node.
    pub(super) roots: Vec<NodeId>,
    /// The root above a script's private directories. It has no real directory, and is never
    /// committed.
    pub(super) scratch: Option<NodeId>,
    /// `None` unless the session makes checkpoints.
    pub(super) unsaved: Option<Unsaved>,
}

/// What may have changed since the last checkpoint.
#[derive(Default)]
pub(super) struct Unsaved {
    pub(super) nodes: BTreeSet<NodeId>,
    /// Each by its directory and its key.
    pub(super) slots: BTreeSet<(NodeId, String)>,
    /// The directories whose `listed` has.
    pub(super) listed: BTreeSet<NodeId>,
    /// What has been added to the view's `seen_free`.
    pub(super) seen_free: Vec<(NodeId, u64)>,
    /// The least size that each staged file has been cut to.
    pub(super) cut_to: BTreeMap<NodeId, u64>,
    pub(super) written: BTreeMap<NodeId, Vec<Range<u64>>>,
}

/// A file, link or directory, under however many names.
#[derive(Serialize, Deserialize)]
pub(super) struct Node {
    pub(super) body: Body,
    /// Where it lies in the real directory, if it has a real entry. Renames do not change this.
    pub(super) origin: Option<Origin>,
    /// How many names it has in the view.
    pub(super) links: u64,
    /// The directory of each of those names.
    pub(super) holders: Vec<NodeId>,
    /// How many descriptors have it open. Its bytes outlast its last name until they are closed.
    pub(super) opens: u32,
    /// How many of those can write.
    pub(super) writers: u32,
    /// How many running sub-tasks were given it.
    #[serde(skip)]
    pub(super) loans: u32,
    /// A sub-task reads the very file that is staged for it, so a write has to go to a copy.
    #[serde(skip)]
    pub(super) is_shared: bool,
    /// The size of its earlier contents, which stay on the disk until its last loan ends.
    #[serde(skip)]
    pub(super) superseded_bytes: u64,
    /// Counts its changes, so that a sub-task's edit of an earlier state is noticed.
    pub(super) version: u64,
    /// Its bytes or entries have changed, and not only its times or mode.
    pub(super) is_written: bool,
    /// In a sub-task, the path at which the parent's staged files have it.
    pub(super) lent_at: Option<String>,
    /// Times that differ from the real entry's.
    pub(super) times: Times,
    /// The times that the guest set on purpose, as opposed to by writing.
    pub(super) pinned: Times,
    /// The permissions that the guest has set.
    pub(super) mode: Option<u32>,
    /// When the guest last set its times or mode.
    pub(super) restated: Option<Timestamp>,
    /// In a sub-task, the permissions that the parent sees.
    pub(super) lent_mode: Option<u32>,
    /// Its real entry is in the store of packages, and in no grant.
    pub(super) is_stored: bool,
    /// It is a link in the guest's terms, which no commit and no sub-task sees.
    pub(super) is_shortcut: bool,
}

/// The place of a node's real entry.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Origin {
    /// `None` for an outermost grant, whose `name` is its whole path.
    pub(super) parent: Option<NodeId>,
    pub(super) name: String,
    /// The entry as the guest first saw it.
    pub(super) stamp: Stamp,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Body {
    /// `staged_size` is set once the bytes are in the staging directory. Until then they are read
    /// from the real file.
    File {
        staged_size: Option<u64>,
    },
    Dir(Box<Directory>),
    Link(String),
    /// A device, pipe or socket, or a link whose target is not UTF-8. It cannot be opened.
    Special,
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Directory {
    /// Its parent and name in the view. `None` for a root, and once removed.
    pub(super) place: Option<(NodeId, String)>,
    /// The names that the guest has found or changed, by `Self::key`.
    #[serde(skip)]
    pub(super) slots: BTreeMap<String, Slot>,
    /// The slots are all there is: the real directory, if any, is not consulted.
    pub(super) is_complete: bool,
    /// Whether the real filesystem ignores case here. `None` until something shows it.
    pub(super) ignores_case: Option<bool>,
    /// Where case is ignored, the real spelling for each key.
    #[serde(skip)]
    pub(super) spellings: Option<HashMap<String, String>>,
    /// The sorted hashes of the real names in the guest's latest listing. It found any other name
    /// free.
    #[serde(skip)]
    pub(super) listed: Option<Vec<u64>>,
}

/// One name in a directory.
#[derive(Serialize, Deserialize)]
pub(super) struct Slot {
    pub(super) name: String,
    /// What has this name in the view. `None` keeps a deleted entry from being found on the disk
    /// again.
    pub(super) now: Option<NodeId>,
    /// The real entry of this name, which `now` covers.
    pub(super) was: Option<NodeId>,
    /// In a sub-task, how the parent spells this name, where its staged entry or deletion covers
    /// the real one.
    pub(super) lent_name: Option<String>,
}

impl Directory {
    /// The key of `name` in `slots`. Spellings that the real filesystem takes for one name share a
    /// key.
    pub(super) fn key<'a>(&self, name: &'a str) -> Cow<'a, str> {
        if self.ignores_case == Some(true) {
            fold_characters(name)
        } else {
            name.into()
        }
    }

    /// Stands for `name` where only its presence has to be remembered.
    pub(super) fn hash(&self, name: &str) -> u64 {
        BuildHasherDefault::<DefaultHasher>::new().hash_one(self.key(name))
    }

    /// Leaves out real entries that have not been looked up yet.
    pub(super) fn children(&self) -> impl Iterator<Item = (&str, NodeId)> {
        self.slots
            .values()
            .filter_map(|slot| Some((slot.name.as_str(), slot.now?)))
    }
}

impl Node {
    pub(super) fn kind(&self) -> EntryKind {
        match self.body {
            Body::File { .. } => EntryKind::File,
            Body::Dir(_) => EntryKind::Dir,
            Body::Link(_) => EntryKind::Link,
            Body::Special => EntryKind::Special,
        }
    }

    pub(super) fn staged_size(&self) -> Option<u64> {
        match self.body {
            Body::File { staged_size } => staged_size,
            _ => None,
        }
    }

    /// Whether this guest made it, so that it is neither real nor lent by a parent task.
    pub(super) fn is_new(&self) -> bool {
        self.origin.is_none() && self.lent_at.is_none()
    }

    /// Notes a change to its content, which outdates any modification time that the guest had set.
    pub(super) fn touch(&mut self) {
        self.times.modified = Some(Timestamp::now());
        self.pinned.modified = None;
        self.version += 1;
        self.is_written = true;
    }
}

impl Tree {
    /// Adds an outermost grant, whose real path is `path`.
    pub(super) fn add_root(&mut self, path: String, stamp: Stamp) -> NodeId {
        let origin = Origin {
            parent: None,
            name: path,
            stamp,
        };
        let root = self.add(Body::Dir(Box::default()), Some(origin));
        self[root].links = 1;
        self.roots.push(root);
        root
    }

    /// Adds one of a script's private directories, empty.
    pub(super) fn add_scratch(&mut self, name: &str) {
        let empty = || {
            Body::Dir(Box::new(Directory {
                is_complete: true,
                ..Directory::default()
            }))
        };
        let root = self.scratch.unwrap_or_else(|| self.add(empty(), None));
        self.scratch = Some(root);
        let dir = self.add(empty(), None);
        self.attach(root, name, dir, false);
    }

    /// Puts `dir` in place of the private directory `name`.
    pub(super) fn replace_scratch(&mut self, name: &str, dir: NodeId) {
        if let Some(root) = self.scratch {
            self.detach(root, name);
            self.attach(root, name, dir, false);
        }
    }

    /// Adds a directory of the store of packages. It is no root, so nothing in it is committed.
    pub(super) fn add_store(&mut self, stamp: Stamp) -> NodeId {
        let origin = Origin {
            parent: None,
            name: String::new(),
            stamp,
        };
        let dir = self.add(Body::Dir(Box::default()), Some(origin));
        self[dir].is_stored = true;
        dir
    }

    /// Adds a node that has no name yet.
    pub(super) fn add(&mut self, body: Body, origin: Option<Origin>) -> NodeId {
        // A real entry has times of its own, which are read from the disk when they are asked for.
        let now = origin.is_none().then(Timestamp::now);
        let times = Times {
            accessed: now,
            modified: now,
        };
        let parent = origin.as_ref().and_then(|origin| origin.parent);
        self.nodes.push(Node {
            is_stored: parent.is_some_and(|parent| self[parent].is_stored),
            is_shortcut: false,
            body,
            origin,
            links: 0,
            holders: Vec::new(),
            opens: 0,
            writers: 0,
            loans: 0,
            is_shared: false,
            superseded_bytes: 0,
            version: 0,
            is_written: false,
            lent_at: None,
            times,
            pinned: Times::default(),
            mode: None,
            restated: None,
            lent_mode: None,
        });
        let id = self.nodes.len() - 1;
        self.note_unsaved(id);
        id
    }

    /// Puts a saved node in its place, and returns the one that was there. `None` if that would leave
    /// a gap.
    pub(super) fn put(&mut self, id: NodeId, mut node: Node) -> Option<Option<Node>> {
        if id == self.nodes.len() {
            self.nodes.push(node);
            return Some(None);
        }
        let old = self.nodes.get_mut(id)?;
        if let (Body::Dir(old), Body::Dir(new)) = (&mut old.body, &mut node.body) {
            (new.slots, new.listed) = (std::mem::take(&mut old.slots), old.listed.take());
        }
        Some(Some(std::mem::replace(old, node)))
    }

    pub(super) fn note_cut(&mut self, file: NodeId, size: u64) {
        if let Some(unsaved) = &mut self.unsaved {
            let least = unsaved.cut_to.entry(file).or_insert(size);
            *least = size.min(*least);
        }
    }

    pub(super) fn note_written(&mut self, file: NodeId, range: Range<u64>) {
        if let Some(unsaved) = &mut self.unsaved {
            let ranges = unsaved.written.entry(file).or_default();
            match ranges.last_mut().filter(|last| last.end == range.start) {
                Some(last) => last.end = range.end,
                None => ranges.push(range),
            }
        }
    }

    pub(super) fn set_listed(&mut self, dir: NodeId, listed: Option<Vec<u64>>) {
        if self.dir(dir).listed != listed {
            self.dir_mut(dir).listed = listed;
            self.unsaved
                .iter_mut()
                .for_each(|it| _ = it.listed.insert(dir));
        }
    }

    /// The directory, to change its slot for `name`.
    fn holder_of(&mut self, parent: NodeId, name: &str) -> &mut Directory {
        if let (Some(unsaved), Body::Dir(dir)) = (&mut self.unsaved, &self.nodes[parent].body) {
            unsaved.slots.insert((parent, dir.key(name).into_owned()));
        }
        self.dir_mut(parent)
    }

    fn note_unsaved(&mut self, id: NodeId) {
        if let Some(unsaved) = &mut self.unsaved {
            unsaved.nodes.insert(id);
        }
    }

    pub(super) fn len(&self) -> usize {
        self.nodes.len()
    }

    /// Panics unless `id` is a directory, as `dir_mut` does.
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
        let dir = self.holder_of(parent, name);
        let key = dir.key(name).into_owned();
        let was = if is_real {
            Some(node)
        } else {
            dir.slots.get(&key).and_then(|slot| slot.was)
        };
        let lent_name = dir
            .slots
            .get_mut(&key)
            .and_then(|slot| slot.lent_name.take());
        dir.slots.insert(
            key,
            Slot {
                name: name.to_owned(),
                now: Some(node),
                was,
                lent_name,
            },
        );
        self[node].links += 1;
        self[node].holders.push(parent);
        if let Body::Dir(child) = &mut self[node].body {
            child.place = Some((parent, name.to_owned()));
        }
    }

    /// Puts the parent task's `node`, or its deletion, in place of whatever is really at `name`. It
    /// counts as what was there before, so it is no edit of this session's.
    pub(super) fn cover(&mut self, parent: NodeId, name: &str, node: Option<NodeId>) {
        let dir = self.holder_of(parent, name);
        let slot = Slot {
            name: name.to_owned(),
            now: None,
            was: None,
            lent_name: Some(name.to_owned()),
        };
        dir.slots.insert(dir.key(name).into_owned(), slot);
        node.into_iter()
            .for_each(|node| self.attach(parent, name, node, true));
    }

    /// Takes the name `name` from whatever has it.
    pub(super) fn detach(&mut self, parent: NodeId, name: &str) {
        let dir = self.holder_of(parent, name);
        let key = dir.key(name);
        let Some(slot) = dir.slots.get_mut(&*key) else {
            return;
        };
        let Some(node) = slot.now.take() else { return };
        // A slot that covers something has to stay, as the record of its deletion.
        if slot.was.is_none() && slot.lent_name.is_none() {
            dir.slots.remove(&*key);
        }
        self[node].links -= 1;
        if let Some(at) = self[node]
            .holders
            .iter()
            .rposition(|holder| *holder == parent)
        {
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
            &self[dir]
                .origin
                .as_ref()
                .filter(|origin| origin.parent.is_none())?
                .name
        };
        Some(
            names
                .iter()
                .rev()
                .fold(root.to_owned(), |path, name| join(&path, name)),
        )
    }

    /// The real path that a node has on the disk, wherever the guest has moved it. `None` if it has
    /// no real entry.
    pub(super) fn origin_path(&self, node: NodeId) -> Option<String> {
        let chain = std::iter::successors(self[node].origin.as_ref(), |origin| {
            self[origin.parent?].origin.as_ref()
        });
        let names: Vec<&str> = chain.map(|origin| origin.name.as_str()).collect();
        let (root, below) = names.split_last()?;
        Some(
            below
                .iter()
                .rev()
                .fold((*root).to_owned(), |path, name| join(&path, name)),
        )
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
        self.note_unsaved(id);
        &mut self.nodes[id]
    }
}
