//! Lending a session's staged files to a sub-task, which sees them as if they were the real ones.

use super::{
    Filesystem, View,
    error::FsResult,
    tree::{Body, Directory, NodeId, Origin},
};
use futures::future::BoxFuture;
use parking_lot::Mutex;
use std::{collections::HashMap, sync::Arc};
use wasmhost_policy::{EntryKind, is_within, split};
use wasmhost_protocol::{
    disk,
    entry::{Content, Edit, Entry},
    seam,
    seam::{Layer, NotMerged},
};
use wasmtime_wasi::p2::bindings::filesystem::types::ErrorCode;

/// The parent's side of one sub-task's files. Dropping it ends the loan, and merges nothing.
pub(crate) struct Loan {
    fs: Filesystem,
    lent: Mutex<Lent>,
}

/// For each real path that the parent had changed, its node and that node's version.
pub(super) type Lent = HashMap<String, (NodeId, u64)>;

impl Loan {
    /// Nothing is lent until the outside calls `lend`.
    pub(crate) fn new(fs: &Filesystem) -> Self {
        Self {
            fs: fs.clone(),
            lent: Mutex::default(),
        }
    }
}

impl Layer for Loan {
    fn lend(&self, roots: Vec<String>) -> BoxFuture<'_, Option<Vec<Edit>>> {
        Box::pin(async move {
            let mut view = self.fs.view();
            for root in &roots {
                // The guest learns whether the directory exists, which counts as a look into its
                // parent unless the policy itself names it.
                if view
                    .rules
                    .grants()
                    .iter()
                    .all(|(granted, _)| granted != root)
                {
                    view.observe(split(root).0, || {
                        format!("give a sub-task {}", view.rules.guest_path(None, root))
                    });
                }
                view.directory_at(root).ok()??;
            }
            view.lend(&roots, &mut self.lent.lock()).ok()
        })
    }

    fn merge(&self, subtask: String, edits: Vec<Edit>) -> BoxFuture<'_, Result<(), NotMerged>> {
        Box::pin(async move {
            // The loan is taken out, so that dropping `self` does not end it a second time.
            let (mut view, lent) = (self.fs.view(), std::mem::take(&mut *self.lent.lock()));
            view.end_loan(&lent);
            view.merge(&subtask, &edits, &lent)
        })
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        self.fs.view().end_loan(self.lent.get_mut());
    }
}

impl View {
    /// The edits under `roots` and on the way to them. Notes in `lent` the state that each node was
    /// lent in, for the merge to compare with.
    fn lend(&mut self, roots: &[String], lent: &mut Lent) -> FsResult<Vec<Edit>> {
        let is_relevant = |edit: &Edit| {
            roots
                .iter()
                .any(|root| is_within(&edit.path, root) || is_within(root, &edit.path))
        };
        // A moved file's bytes may lie where the sub-task cannot read, so it gets a copy.
        for edit in self
            .edits()?
            .iter()
            .filter(|edit| is_relevant(edit) && edit.content() == Some(&Content::Unchanged))
        {
            let node = self.node_at(&edit.path)?.ok_or(ErrorCode::NoEntry)?;
            self.stage(node, u64::MAX)?;
            self.release(node);
        }
        // What this session was lent comes first, because its own edits lie over that.
        let layers = self
            .borrowed
            .iter()
            .map(|edit| (edit.clone(), true))
            .chain(self.edits()?.into_iter().map(|edit| (edit, false)));
        let mut edits = Vec::new();
        for (mut edit, was_lent) in layers
            .filter(|(edit, _)| is_relevant(edit))
            .collect::<Vec<_>>()
        {
            if let Some(Entry {
                content: Content::Staged(blob),
                ..
            }) = &mut edit.after
            {
                *blob = seam::lending_number(*blob, was_lent);
            }
            if let Some(entry) = &mut edit.after
                && let Some(id) = self.node_at(&edit.path)?
            {
                entry.mode = Some(self.mode(id));
                // A path can be in both layers, and `end_loan` counts it only once.
                if !lent.contains_key(&edit.path) {
                    let node = &mut self.tree[id];
                    (node.loans, node.is_shared) = (node.loans + 1, node.staged_size().is_some());
                    lent.insert(edit.path.clone(), (id, node.version));
                }
            }
            edits.push(edit);
        }
        Ok(edits)
    }

    fn end_loan(&mut self, lent: &Lent) {
        for (id, _) in lent.values() {
            let node = &mut self.tree[*id];
            node.loans -= 1;
            if node.loans == 0 && !self.is_closed {
                node.is_shared = false;
                self.staged_bytes -= std::mem::take(&mut node.superseded_bytes);
                // This only gives room back, which cannot overdraw the budget.
                _ = self.admit_staged(self.staged_bytes);
                self.release(*id);
            }
        }
    }

    /// In the sub-task: lays the parent's `edits` over the real directories. Their bytes are in
    /// `staging`.
    pub(super) fn borrow(
        &mut self,
        edits: Vec<Edit>,
        staging: Arc<dyn disk::Directory>,
    ) -> FsResult<()> {
        // This node has no name in the view. It is only the origin from which lent files are
        // opened.
        let lent_dir = self.tree.add(Body::Dir(Box::default()), None);
        self.handles.add_root(lent_dir, staging.clone());
        let mut files = HashMap::new();
        self.borrowed.clone_from(&edits);
        for edit in edits {
            let (dir_path, name) = split(&edit.path);
            let stays_dir = edit.before_kind() == Some(EntryKind::Dir)
                && edit.after_kind() == Some(EntryKind::Dir);
            if stays_dir {
                if let Some((dir, entry)) = self.directory_at(&edit.path)?.zip(edit.after) {
                    (self.tree[dir].times, self.tree[dir].lent_mode) = (entry.times, entry.mode);
                }
                continue;
            }
            let Some(dir) = self.directory_at(dir_path)? else {
                continue;
            };
            self.learn_case(dir);
            // What the sub-task's own rules hide is laid down as a deletion.
            let Some(entry) = edit
                .after
                .filter(|entry| !self.hides(&edit.path, entry.content.kind()))
            else {
                self.tree.cover(dir, name, None);
                continue;
            };
            let node = match entry.content {
                Content::Dir => {
                    let ignores_case = self.tree.dir(dir).ignores_case;
                    self.tree.add(
                        Body::Dir(Box::new(Directory {
                            is_complete: true,
                            ignores_case,
                            ..Directory::default()
                        })),
                        None,
                    )
                }
                Content::Link(target) => self.tree.add(Body::Link(target), None),
                // Hard links share their staged file, and so have to share a node.
                Content::Staged(blob) if files.contains_key(&blob) => files[&blob],
                Content::Staged(blob) => {
                    let name = seam::lent(blob);
                    let stamp = staging.stat(&name)?.ok_or(ErrorCode::NoEntry)?.stamp;
                    let node = self.tree.add(
                        Body::File { staged_size: None },
                        Some(Origin {
                            parent: Some(lent_dir),
                            name,
                            stamp,
                        }),
                    );
                    files.insert(blob, node);
                    node
                }
                // The parent stages a copy of each moved file before it lends.
                Content::Unchanged => return Err(ErrorCode::Invalid.into()),
            };
            self.tree[node].times = entry.times.or(self.tree[node].times);
            self.tree[node].lent_mode = entry.mode;
            self.tree[node].lent_at = Some(edit.path.clone());
            self.tree.cover(dir, name, Some(node));
        }
        Ok(())
    }
}
