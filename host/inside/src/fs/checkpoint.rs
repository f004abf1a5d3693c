//! The view on a recording. Each checkpoint has what has changed since the one before.

use super::{
    Filesystem, View,
    error::FsResult,
    tree::{Body, Node, NodeId, Slot, Unsaved},
};
use bytes::Bytes;
use serde::{Deserialize, Serialize};
use std::{
    collections::{BTreeMap, BTreeSet},
    io,
    ops::Range,
};
use wasmhost_policy::Limit;
use wasmtime_wasi::p2::bindings::filesystem::types::ErrorCode;

const PIECE_BYTES: u64 = 1 << 20;

/// A stored format.
#[derive(Serialize, Deserialize)]
pub(crate) enum SavedFiles {
    /// `Delta` as JSON, so that a node can gain members.
    Nodes(String),
    /// A part of the staged file of a node that was just saved.
    Bytes {
        node: NodeId,
        offset: u64,
        bytes: Bytes,
    },
}

#[derive(Serialize, Deserialize)]
struct Delta<N, S> {
    nodes: Vec<(NodeId, N)>,
    slots: Vec<(NodeId, String, Option<S>)>,
    listed: Vec<(NodeId, Option<Vec<u64>>)>,
    seen_free: Vec<(NodeId, u64)>,
    cut_to: BTreeMap<NodeId, u64>,
    cut_short: BTreeSet<NodeId>,
    entries_created: u64,
    name_bytes: u64,
    is_changed: bool,
}

impl Filesystem {
    /// Makes the view keep track of what `save` has yet to save, which at first is all of it.
    pub(crate) fn track_changes(&self) {
        let tree = &mut self.view().tree;
        let mut unsaved = Unsaved::default();
        for id in 0..tree.len() {
            unsaved.nodes.insert(id);
            if let Body::Dir(dir) = &tree[id].body {
                unsaved
                    .slots
                    .extend(dir.slots.keys().map(|key| (id, key.clone())));
            }
        }
        tree.unsaved = Some(unsaved);
    }

    pub(crate) fn save(&self, mut put: impl FnMut(SavedFiles)) -> FsResult<()> {
        let view = &mut *self.view();
        let unsaved = view.tree.unsaved.replace(Unsaved::default());
        let Unsaved {
            nodes,
            slots,
            listed,
            seen_free,
            cut_to,
            written,
        } = unsaved.unwrap_or_default();
        let tree = &view.tree;
        let slot = |(dir, key): (NodeId, String)| {
            let slot = tree.dir(dir).slots.get(&key);
            (dir, key, slot)
        };
        let delta = Delta {
            nodes: nodes.into_iter().map(|id| (id, &tree[id])).collect(),
            slots: slots.into_iter().map(slot).collect(),
            listed: listed
                .into_iter()
                .map(|dir| (dir, tree.dir(dir).listed.clone()))
                .collect(),
            seen_free,
            cut_to,
            cut_short: view.cut_short.clone(),
            entries_created: view.entries_created,
            name_bytes: view.name_bytes,
            is_changed: view.is_changed,
        };
        put(SavedFiles::Nodes(
            serde_json::to_string(&delta).map_err(io::Error::other)?,
        ));
        (written.into_iter()).try_for_each(|(node, ranges)| view.save_bytes(node, ranges, &mut put))
    }

    /// Takes in what `save` has put out. The view must have been set up as the saved one was.
    pub(crate) fn restore(&self, saved: SavedFiles) -> FsResult<()> {
        let view = &mut *self.view();
        match saved {
            SavedFiles::Nodes(json) => {
                view.restore_nodes(serde_json::from_str(&json).map_err(io::Error::other)?)
            }
            SavedFiles::Bytes {
                node,
                offset,
                bytes,
            } => {
                let file = view.handles.file(&view.tree, node)?;
                file.write(offset, &bytes)
                    .map_err(|error| view.staging_failed(&error))
            }
        }
    }

    /// Closes all that was open. Whoever is restored too opens its own again.
    pub(crate) fn finish_restoring(&self) -> FsResult<()> {
        let view = &mut *self.view();
        for id in 0..view.tree.len() {
            let node = &mut view.tree[id];
            node.opens = 0;
            if std::mem::take(&mut node.writers) > 0 {
                view.cut_short.insert(id);
            }
        }
        view.tree.unsaved = Some(Unsaved::default());
        view.has_news = view.is_changed;
        view.count_names(0)?;
        Ok(view
            .control
            .spend(Limit::Files, view.entries_created, |total| {
                format!("the guest had created {total} entries")
            })?)
    }
}

impl View {
    fn save_bytes(
        &mut self,
        node: NodeId,
        mut ranges: Vec<Range<u64>>,
        put: &mut impl FnMut(SavedFiles),
    ) -> FsResult<()> {
        let (size, mut offset) = (kept_size(&self.tree[node]).unwrap_or(0), 0);
        ranges.sort_unstable_by_key(|range| range.start);
        for range in ranges {
            offset = offset.max(range.start);
            while offset < range.end.min(size) {
                self.control.check()?;
                let length = PIECE_BYTES.min(range.end.min(size) - offset);
                let bytes = (self.handles.file(&self.tree, node))
                    .and_then(|file| file.read_exactly(offset, length as usize))
                    .map_err(|error| self.staging_failed(&error))?;
                put(SavedFiles::Bytes {
                    node,
                    offset,
                    bytes: bytes.into(),
                });
                offset += length;
            }
        }
        Ok(())
    }

    fn restore_nodes(&mut self, delta: Delta<Node, Slot>) -> FsResult<()> {
        let Delta {
            nodes,
            slots,
            listed,
            seen_free,
            cut_to,
            cut_short,
            entries_created,
            name_bytes,
            is_changed,
        } = delta;
        let mut files = Vec::new();
        for (id, node) in nodes {
            self.staged_bytes += kept_size(&node).unwrap_or(0);
            let old = self.tree.put(id, node).ok_or(ErrorCode::Invalid)?;
            let old_size = old.as_ref().and_then(kept_size);
            self.staged_bytes -= old_size.unwrap_or(0);
            files.push((id, old_size.is_some()));
        }
        self.admit_staged(self.staged_bytes)?;
        for (id, had_one) in files {
            self.control.check()?;
            self.restore_size(id, had_one, cut_to.get(&id).copied())
                .map_err(|error| self.staging_failed(&error))?;
        }
        for (dir, key, slot) in slots {
            let slots = &mut self.tree.dir_mut(dir).slots;
            match slot {
                Some(slot) => slots.insert(key, slot),
                None => slots.remove(&key),
            };
        }
        (listed.into_iter()).for_each(|(dir, listed)| self.tree.set_listed(dir, listed));
        self.seen_free.extend(seen_free);
        (self.cut_short, self.entries_created) = (cut_short, entries_created);
        (self.name_bytes, self.is_changed) = (name_bytes, is_changed);
        Ok(())
    }

    /// Makes, resizes or removes the staged file of a node that has just been restored.
    fn restore_size(&mut self, node: NodeId, had_one: bool, cut_to: Option<u64>) -> io::Result<()> {
        match (kept_size(&self.tree[node]), had_one) {
            (Some(size), true) => {
                let file = self.handles.file(&self.tree, node)?;
                cut_to
                    .into_iter()
                    .chain([size])
                    .try_for_each(|size| file.resize(size))
            }
            (Some(size), false) => self.handles.create_staged(node)?.resize(size),
            (None, true) => {
                self.handles.close(node);
                self.handles.remove_staged(node)
            }
            (None, false) => Ok(()),
        }
    }
}

/// The size of its staged file, unless that has neither a name nor a descriptor.
fn kept_size(node: &Node) -> Option<u64> {
    node.staged_size()
        .filter(|_| node.links > 0 || node.opens > 0)
}
