//! The view on a recording. Each checkpoint has what has changed since the one before.

use super::{
    Filesystem, View,
    error::FsResult,
    tree::{Node, NodeId},
};
use bytes::Bytes;
use serde::{Deserialize, Serialize};
use std::{collections::BTreeSet, io, os::unix::fs::FileExt};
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
struct Delta<N> {
    nodes: Vec<(NodeId, N)>,
    seen_free: Vec<(NodeId, u64)>,
    cut_short: BTreeSet<NodeId>,
    entries_created: u64,
    name_bytes: u64,
    is_changed: bool,
}

impl Filesystem {
    /// Makes the view keep track of what `save` has yet to save, which at first is all of it.
    pub(crate) fn track_changes(&self) {
        let tree = &mut self.view().tree;
        tree.unsaved = Some((0..tree.len()).collect());
    }

    pub(crate) fn save(&self, mut put: impl FnMut(SavedFiles)) -> FsResult<()> {
        let view = &mut *self.view();
        let changed = view.tree.unsaved.take().unwrap_or_default();
        let delta = Delta {
            nodes: changed.iter().map(|id| (*id, &view.tree[*id])).collect(),
            seen_free: std::mem::take(&mut view.unsaved_free),
            cut_short: view.cut_short.clone(),
            entries_created: view.entries_created,
            name_bytes: view.name_bytes,
            is_changed: view.is_changed,
        };
        let json = serde_json::to_string(&delta).map_err(io::Error::other);
        put(SavedFiles::Nodes(json?));
        let saved = (changed.into_iter()).try_for_each(|node| view.save_bytes(node, &mut put));
        view.tree.unsaved = Some(BTreeSet::new());
        saved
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
                file.write_all_at(&bytes, offset)
                    .map_err(|error| view.staging_failed(&error))
            }
        }
    }

    /// Closes all that was open. Whoever is restored too opens its own again.
    pub(crate) fn finish_restoring(&self) -> FsResult<()> {
        let view = &mut *self.view();
        for id in 0..view.tree.len() {
            let node = &mut view.tree[id];
            (node.opens, node.saved_bytes) = (0, node.staged_size().unwrap_or(0));
            if std::mem::take(&mut node.writers) > 0 {
                view.cut_short.insert(id);
            }
        }
        view.tree.unsaved = Some(BTreeSet::new());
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
    fn save_bytes(&mut self, node: NodeId, put: &mut impl FnMut(SavedFiles)) -> FsResult<()> {
        let size = self.tree[node].staged_size().unwrap_or(0);
        while let offset = self.tree[node].saved_bytes
            && offset < size
        {
            self.control.check()?;
            let mut bytes = vec![0; PIECE_BYTES.min(size - offset) as usize];
            (self.handles.file(&self.tree, node))
                .and_then(|file| file.read_exact_at(&mut bytes, offset))
                .map_err(|error| self.staging_failed(&error))?;
            self.tree[node].saved_bytes += bytes.len() as u64;
            put(SavedFiles::Bytes {
                node,
                offset,
                bytes: bytes.into(),
            });
        }
        Ok(())
    }

    fn restore_nodes(&mut self, delta: Delta<Node>) -> FsResult<()> {
        let Delta {
            nodes,
            seen_free,
            cut_short,
            entries_created,
            name_bytes,
            is_changed,
        } = delta;
        let ids = Vec::from_iter(nodes.iter().map(|(id, _)| *id));
        let has_file = |node: &Node| {
            node.staged_size()
                .filter(|_| node.links + u64::from(node.opens) > 0)
        };
        let mut had_files = Vec::new();
        for (id, node) in nodes {
            self.staged_bytes += has_file(&node).unwrap_or(0);
            let old = self.tree.put(id, node).ok_or(ErrorCode::Invalid)?;
            let old_size = old.as_ref().and_then(has_file);
            self.staged_bytes -= old_size.unwrap_or(0);
            had_files.push(old_size.is_some());
        }
        self.admit_staged(self.staged_bytes)?;
        for (id, had_file) in ids.into_iter().zip(had_files) {
            self.control.check()?;
            let sized = match (has_file(&self.tree[id]), had_file) {
                (Some(size), true) => self
                    .handles
                    .file(&self.tree, id)
                    .and_then(|it| it.set_len(size)),
                (Some(size), false) => self
                    .handles
                    .create_staged(id)
                    .and_then(|it| it.set_len(size)),
                (None, true) => self
                    .handles
                    .remove_staged(id)
                    .map(|()| self.handles.close(id)),
                (None, false) => Ok(()),
            };
            sized.map_err(|error| self.staging_failed(&error))?;
        }
        self.seen_free.extend(seen_free);
        (self.cut_short, self.entries_created) = (cut_short, entries_created);
        (self.name_bytes, self.is_changed) = (name_bytes, is_changed);
        Ok(())
    }
}
