//! The difference between the view and the real directories, path by path.

use super::{
    View,
    tree::{Body, NodeId},
};
use crate::{
    control::Stopped,
    entry::{Content, Edit, Entry, Kind, Source, Stamp},
    policy::{Limit, join},
};
use std::collections::BTreeMap;

/// A commit holds each path about this often, and a guest can make 100,000 paths of 4 KiB cheaply.
const COPIES_OF_A_PATH: u64 = 8;
const MIN_PATH_ROOM: u64 = 32 << 20;

impl View {
    pub(super) fn edits(&self) -> Result<Vec<Edit>, Stopped> {
        if !self.is_changed {
            return Ok(Vec::new());
        }
        let real_children = |dir| {
            let real = self.tree.dir(dir).slots.values().filter_map(|slot| Some((slot, slot.was?)));
            real.filter_map(|(slot, node)| {
                let real_name = self.tree[node].origin.as_ref().map(|origin| origin.name.as_str());
                Some((slot.lent_name.as_deref().or(real_name)?, node))
            })
            .collect()
        };
        let mut paths: BTreeMap<String, (Option<NodeId>, Option<NodeId>)> = BTreeMap::new();
        self.walk(real_children, |path, node| paths.entry(path).or_default().0 = Some(node))?;
        self.walk(
            |dir| self.tree.dir(dir).children().collect(),
            |path, node| paths.entry(path).or_default().1 = Some(node),
        )?;
        Ok(paths.into_iter().filter_map(|(path, (was, now))| self.edit(path, was, now)).collect())
    }

    fn walk<'a>(
        &'a self,
        children: impl Fn(NodeId) -> Vec<(&'a str, NodeId)>,
        mut visit: impl FnMut(String, NodeId),
    ) -> Result<(), Stopped> {
        let mut room = MIN_PATH_ROOM.max(self.control.limit(Limit::Memory) / COPIES_OF_A_PATH);
        let mut pending: Vec<_> =
            self.tree.roots.iter().filter_map(|root| Some((self.tree.path(*root)?, *root))).collect();
        while let Some((path, node)) = pending.pop() {
            for (name, child) in if self.tree[node].kind() == Kind::Dir { children(node) } else { Vec::new() }
            {
                let too_long = || {
                    self.control
                        .exceed(Limit::Memory, "the paths of the guest's files are too long to commit")
                };
                let target = if let Body::Link(target) = &self.tree[child].body { target.len() } else { 0 };
                room = room.checked_sub((path.len() + name.len() + target) as u64).ok_or_else(too_long)?;
                pending.push((join(&path, name), child));
            }
            visit(path, node);
        }
        Ok(())
    }

    fn edit(&self, path: String, was: Option<NodeId>, now: Option<NodeId>) -> Option<Edit> {
        let before = was.and_then(|node| self.first_stamp(node));
        if let Some(node) = now.map(|node| &self.tree[node]) {
            // One directory in place of another is the same directory: only what is in it differs.
            let stays_dir = node.kind() == Kind::Dir && before.is_some_and(|stamp| stamp.kind == Kind::Dir);
            // Unless it was moved here, with permissions of its own.
            if (was == now || (stays_dir && node.origin.is_none() && node.lent_at.is_none()))
                && node.staged_size().is_none()
                && node.pinned.is_unset()
            {
                return None;
            }
        }
        Some(Edit { path, before, after: now.map(|node| self.entry(node)) })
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
            Body::File { staged_size: Some(_) } => Content::Staged(id),
            Body::File { staged_size: None } | Body::Special => Content::Unchanged,
        };
        let path = node.lent_at.clone().or_else(|| self.tree.origin_path(id));
        let source = path.zip(self.first_stamp(id)).map(|(path, stamp)| Source { path, stamp });
        // A file that was copied only to set its access time keeps the time that it was last modified, and
        // a directory that is only moved keeps any time that a parent task gave it.
        let keeps_times = (!node.pinned.is_unset() && content != Content::Dir)
            || (node.version == 0 && source.is_some() && content == Content::Dir);
        let times = if keeps_times { node.pinned.or(node.times) } else { node.pinned };
        Entry { content, source, times }
    }
}
