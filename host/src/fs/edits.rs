//! The difference between the view and the real directories, path by path.

use super::{
    View,
    tree::{Body, NodeId},
};
use crate::{
    control::Stopped,
    entry::{Content, Edit, Entry, Kind, Source},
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
            let real = self.tree.dir(dir).slots.values().filter_map(|slot| slot.was);
            real.filter_map(|node| Some((self.tree[node].origin.as_ref()?.name.as_str(), node))).collect()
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
        let before = was.and_then(|node| Some(self.tree[node].origin.as_ref()?.stamp));
        if let Some(node) = now.map(|node| &self.tree[node]) {
            // One directory in place of another is the same directory: only what is in it differs.
            let stays_dir = node.kind() == Kind::Dir && before.is_some_and(|stamp| stamp.kind == Kind::Dir);
            // Unless it was moved here, with permissions of its own.
            if (was == now || (stays_dir && node.origin.is_none()))
                && node.staged_size().is_none()
                && node.pinned.is_unset()
            {
                return None;
            }
        }
        Some(Edit { path, before, after: now.map(|node| self.entry(node)) })
    }

    fn entry(&self, id: NodeId) -> Entry {
        let node = &self.tree[id];
        let content = match &node.body {
            Body::Dir(_) => Content::Dir,
            Body::Link(target) => Content::Link(target.clone()),
            Body::File { staged_size: Some(_) } => Content::Staged(id),
            Body::File { staged_size: None } | Body::Special => Content::Unchanged,
        };
        let source = self
            .tree
            .origin_path(id)
            .zip(node.origin.as_ref())
            .map(|(path, origin)| Source { path, stamp: origin.stamp });
        // A file that was copied only to set its access time keeps the time that it was last modified.
        let times = if node.pinned.is_unset() || content == Content::Dir {
            node.pinned
        } else {
            node.pinned.or(node.times)
        };
        Entry { content, source, times }
    }
}
