//! The difference between the view and the real directories, path by path.

use super::{
    View,
    tree::{Body, NodeId},
};
use std::collections::BTreeMap;
use wasmhost_policy::{EntryKind, Limit, join};
use wasmhost_protocol::{
    control::Stopped,
    entry::{Content, Edit, Entry, Source, Stamp},
};

/// A commit holds about this many copies of each path. They need a bound, because a guest can make
/// 100,000 paths of 4 KiB cheaply.
const COPIES_OF_A_PATH: u64 = 8;
/// The bytes of paths that are allowed however low `limits.memory` is.
const MIN_PATH_ROOM: u64 = 32 << 20;

impl View {
    /// Sorted by path, which puts parents before their children. It reads nothing from the disk.
    pub(super) fn edits(&self) -> Result<Vec<Edit>, Stopped> {
        if !self.is_changed {
            return Ok(Vec::new());
        }
        let real_children = |dir| {
            let real = self
                .tree
                .dir(dir)
                .slots
                .values()
                .filter_map(|slot| Some((slot, slot.was?)));
            real.filter_map(|(slot, node)| {
                let real_name = self.tree[node]
                    .origin
                    .as_ref()
                    .map(|origin| origin.name.as_str());
                Some((slot.lent_name.as_deref().or(real_name)?, node))
            })
            .collect()
        };
        // For each path, the node that was there and the node that is. A rename needs no case of
        // its own: it shows as a difference at both paths.
        let mut paths: BTreeMap<String, (Option<NodeId>, Option<NodeId>)> = BTreeMap::new();
        self.visit_all(real_children, |path, node| {
            paths.entry(path).or_default().0 = Some(node)
        })?;
        self.visit_all(
            |dir| {
                let children = self.tree.dir(dir).children();
                children
                    .filter(|(_, child)| !self.tree[*child].is_shortcut)
                    .collect()
            },
            |path, node| paths.entry(path).or_default().1 = Some(node),
        )?;
        Ok(paths
            .into_iter()
            .filter_map(|(path, (was, now))| self.edit(path, was, now))
            .collect())
    }

    /// Visits all that `children` reaches from the real roots, and so none of a script's private
    /// directories. Stops the session if the paths take too much memory.
    fn visit_all<'a>(
        &'a self,
        children: impl Fn(NodeId) -> Vec<(&'a str, NodeId)>,
        mut visit: impl FnMut(String, NodeId),
    ) -> Result<(), Stopped> {
        let mut room = MIN_PATH_ROOM.max(self.control.limit(Limit::Memory) / COPIES_OF_A_PATH);
        let mut pending: Vec<_> = self
            .tree
            .roots
            .iter()
            .filter_map(|root| Some((self.tree.path(*root)?, *root)))
            .collect();
        while let Some((path, node)) = pending.pop() {
            for (name, child) in if self.tree[node].kind() == EntryKind::Dir {
                children(node)
            } else {
                Vec::new()
            } {
                let too_long = || {
                    self.control.exceed(
                        Limit::Memory,
                        "the paths of the guest's files are too long to commit",
                    )
                };
                let target = if let Body::Link(target) = &self.tree[child].body {
                    target.len()
                } else {
                    0
                };
                room = room
                    .checked_sub((path.len() + name.len() + target) as u64)
                    .ok_or_else(too_long)?;
                pending.push((join(&path, name), child));
            }
            visit(path, node);
        }
        Ok(())
    }

    /// `None` if the commit has nothing to do at `path`.
    fn edit(&self, path: String, was: Option<NodeId>, now: Option<NodeId>) -> Option<Edit> {
        let before = was.and_then(|node| self.first_stamp(node));
        if let Some(node) = now.map(|node| &self.tree[node]) {
            // A new directory in place of a real one is the same directory: only what is in it
            // differs. That does not hold for one that was moved here, with permissions of its own.
            let stays_dir = node.kind() == EntryKind::Dir
                && before.is_some_and(|stamp| stamp.kind == EntryKind::Dir);
            // Unless it was moved here, with permissions of its own.
            if (was == now || (stays_dir && node.is_new()))
                && node.staged_size().is_none()
                && node.pinned.is_unset()
                && node.mode.is_none()
            {
                return None;
            }
        }
        Some(Edit {
            path,
            before,
            after: now.map(|node| self.entry(node)),
        })
    }

    /// How `node` looked when the guest first saw it. `None` if the guest made it.
    fn first_stamp(&self, node: NodeId) -> Option<Stamp> {
        let node = &self.tree[node];
        node.lent_at
            .as_ref()
            .map(|_| Stamp::of_kind(node.kind()))
            .or(node.origin.as_ref().map(|origin| origin.stamp))
    }

    fn entry(&self, id: NodeId) -> Entry {
        let node = &self.tree[id];
        let content = match &node.body {
            Body::Dir(_) => Content::Dir,
            Body::Link(target) => Content::Link(target.clone()),
            Body::File {
                staged_size: Some(_),
            } => Content::Staged(id),
            Body::File { staged_size: None } | Body::Special => Content::Unchanged,
        };
        let path = node.lent_at.clone().or_else(|| self.tree.origin_path(id));
        let source = path
            .zip(self.first_stamp(id))
            .map(|(path, stamp)| Source { path, stamp });
        // A file that was copied only to set its mode or access time keeps the time that it was
        // last modified. A directory that is only moved keeps any time that a parent task gave it.
        let keeps_times = ((!node.pinned.is_unset() || (node.mode.is_some() && !node.is_written))
            && content != Content::Dir)
            || (node.version == 0 && source.is_some() && content == Content::Dir);
        let times = if keeps_times {
            node.pinned.or(node.times)
        } else {
            node.pinned
        };
        Entry {
            content,
            source,
            times,
            mode: node.mode,
        }
    }
}
