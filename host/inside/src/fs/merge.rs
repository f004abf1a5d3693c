//! Taking a sub-task's edits into its parent's view: all of them, or none if a path has changed
//! meanwhile.

use super::{
    View,
    error::{FsError, FsResult},
    loan::Lent,
    tree::{Body, Directory, NodeId},
};
use std::collections::{BTreeMap, HashMap};
use wasmhost_policy::{EntryKind, join, split};
use wasmhost_protocol::{
    entry::{Content, Edit, Entry, Stamp},
    seam,
    seam::NotMerged,
};
use wasmtime_wasi::p2::bindings::filesystem::types::ErrorCode;

/// An edit, with the nodes that it is about.
struct Step<'a> {
    edit: &'a Edit,
    /// What the parent has at the path.
    old: Option<NodeId>,
    /// What the new entry began as.
    source: Option<NodeId>,
    /// A directory is wanted where there is one.
    keeps_dir: bool,
}

impl View {
    /// Checks every edit before it applies any. A failure while they are applied stops the session.
    pub(super) fn merge(
        &mut self,
        subtask: &str,
        edits: &[Edit],
        lent: &Lent,
    ) -> Result<(), NotMerged> {
        if self.is_closed || self.control.reason().is_some() {
            return Err(NotMerged::Stopped);
        }
        let conflict = |edit: &Edit| NotMerged::Conflict(edit.path.clone());
        let steps = edits
            .iter()
            .map(|edit| self.step(edit, lent).ok_or_else(|| conflict(edit)));
        let steps: Vec<Step> = steps.collect::<Result<_, _>>()?;
        let by_path = edits
            .iter()
            .map(|edit| (edit.path.as_str(), edit))
            .collect();
        if let Some(step) = steps
            .iter()
            .find(|step| !matches!(self.has_room_for(step, &by_path), Ok(true)))
        {
            return Err(conflict(step.edit));
        }
        self.apply(subtask, &steps).map_err(|error| {
            if let FsError::Code(code) = error {
                // Half of the edits must never be committed.
                self.staging_failed(&std::io::Error::other(code.name()));
            }
            NotMerged::Stopped
        })
    }

    /// `None` unless the path and the source are as the sub-task found them.
    fn step<'a>(&mut self, edit: &'a Edit, lent: &Lent) -> Option<Step<'a>> {
        let old = self.node_at(&edit.path).ok()?;
        let keeps_dir = edit.after_kind() == Some(EntryKind::Dir)
            && edit.before_kind().is_none_or(|kind| kind == EntryKind::Dir)
            && old.is_some_and(|node| self.tree[node].kind() == EntryKind::Dir);
        match (old, edit.before) {
            (Some(node), Some(before)) if self.is_unchanged(node, &edit.path, before, lent) => {}
            (None, None) => {}
            // It is no conflict that both have made the same directory.
            _ if keeps_dir => {}
            _ => return None,
        }
        let source = match edit.after.as_ref().and_then(|entry| entry.source.as_ref()) {
            Some(source) => Some(
                self.node_at(&source.path)
                    .ok()?
                    .filter(|node| self.is_unchanged(*node, &source.path, source.stamp, lent))?,
            ),
            None => None,
        };
        // The sub-task was judged by the names that it saw, and the file may have others here.
        let is_rewritten = matches!(edit.content(), Some(Content::Staged(_)))
            || edit
                .after
                .as_ref()
                .is_some_and(|entry| !entry.times.is_unset() || entry.mode.is_some());
        if let Some(node) = source.filter(|node| is_rewritten && self.tree[*node].links > 1) {
            self.require_accepting_outlets(node).ok()?;
        }
        Some(Step {
            edit,
            old,
            source,
            keeps_dir,
        })
    }

    /// Whether the node is still what the sub-task saw as `seen`. A lent node is compared by its
    /// version, and a real one by its stamp. Any directory passes, since each entry in it is
    /// checked for itself.
    fn is_unchanged(&self, id: NodeId, path: &str, seen: Stamp, lent: &Lent) -> bool {
        let node = &self.tree[id];
        let is_the_real_one = || {
            let looks_the_same = node.origin.as_ref().is_some_and(|origin| {
                // `appeared` tells what one guest had seen before, and nothing about the entry.
                Stamp {
                    appeared: seen.appeared,
                    ..origin.stamp
                } == seen
            });
            looks_the_same && node.version == 0
        };
        node.kind() == seen.kind
            && (seen.kind == EntryKind::Dir
                || lent
                    .get(path)
                    .map_or_else(is_the_real_one, |then| *then == (id, node.version)))
    }

    /// Whether a new entry will have a directory to be in, and a directory that goes will be empty.
    fn has_room_for(&mut self, step: &Step, edits: &BTreeMap<&str, &Edit>) -> FsResult<bool> {
        let path = &step.edit.path;
        if let Some(dir) = step
            .old
            .filter(|node| self.tree[*node].kind() == EntryKind::Dir && !step.keeps_dir)
        {
            let goes = |name: &str| {
                edits
                    .get(join(path, name).as_str())
                    .is_some_and(|edit| edit.after.is_none())
            };
            let unseen = self.unseen(dir, 1)?;
            if unseen.has_others
                || !unseen.visible.is_empty()
                || !self.tree.dir(dir).children().all(|(name, _)| goes(name))
            {
                return Ok(false);
            }
        }
        if step.keeps_dir || step.edit.after.is_none() {
            return Ok(true);
        }
        match edits.get(split(path).0) {
            Some(above) => Ok(above.after_kind() == Some(EntryKind::Dir)),
            None => Ok(self.directory_at(split(path).0)?.is_some()),
        }
    }

    fn apply(&mut self, subtask: &str, steps: &[Step]) -> FsResult<()> {
        // First, so that a lack of room changes nothing.
        let sizes = self.reserve(subtask, steps)?;
        self.note_change();
        // In reverse, so that each entry leaves while its directory can still be found.
        let leaving = || {
            steps
                .iter()
                .rev()
                .filter(|step| !step.keeps_dir)
                .filter_map(|step| Some((step, step.old?)))
        };
        for (step, node) in leaving() {
            let (dir_path, name) = split(&step.edit.path);
            let dir = self.directory_at(dir_path)?.ok_or(ErrorCode::NoEntry)?;
            self.tree.detach(dir, name);
            // What the sub-task overwrote unknowingly is a conflict for the commit too.
            if let Some(origin) = &mut self.tree[node].origin {
                origin.stamp.appeared |= step.edit.before.is_some_and(|before| before.appeared);
            }
            self.touch_unless_in_place(dir, step);
            if let Body::Dir(removed) = &mut self.tree[node].body {
                removed.is_complete = true;
            }
        }
        let (mut files, mut placed) = (HashMap::new(), Vec::new());
        for (step, entry) in steps
            .iter()
            .filter_map(|step| Some((step, step.edit.after.as_ref()?)))
        {
            let node = match step.old.filter(|_| step.keeps_dir) {
                Some(dir) => dir,
                None => self.place(step, entry, &mut files)?,
            };
            placed.push((node, entry));
        }
        // Last, because filling a directory changes its time.
        for (node, Entry { times, mode, .. }) in placed {
            let node = &mut self.tree[node];
            node.mode = mode.or(node.mode);
            (node.times, node.pinned) = (times.or(node.times), times.or(node.pinned));
        }
        for (blob, node) in files {
            self.take_bytes(node, &seam::handed_over(subtask, blob), sizes[&blob])?;
        }
        // Only here, or a file that was moved would lose its bytes while it had no name.
        leaving().for_each(|(_, node)| self.release(node));
        self.admit_staged(self.staged_bytes)
    }

    /// The size of each file that was handed over, once there is room for them all.
    fn reserve(&mut self, subtask: &str, steps: &[Step]) -> FsResult<HashMap<usize, u64>> {
        let (mut sizes, mut total) = (HashMap::new(), self.staged_bytes);
        for step in steps {
            if let Some(&Content::Staged(blob)) = step.edit.content().filter(
                |content| !matches!(content, Content::Staged(blob) if sizes.contains_key(blob)),
            ) {
                let size = (self
                    .handles
                    .staging()?
                    .stat(&seam::handed_over(subtask, blob))?)
                .ok_or(ErrorCode::NoEntry)?
                .stamp
                .size;
                sizes.insert(blob, size);
                total =
                    (total + size).saturating_sub(step.source.map_or(0, |node| self.refund(node)));
            }
        }
        self.admit_staged(total).map(|()| sizes)
    }

    /// The room that replacing the bytes of `node` gives back. Bytes that another sub-task still
    /// reads stay on the disk, and stay counted.
    fn refund(&self, node: NodeId) -> u64 {
        self.tree[node]
            .staged_size()
            .filter(|_| !self.tree[node].is_shared)
            .unwrap_or(0)
    }

    /// Gives the step's path its new entry. `files` holds the node for each staged file.
    fn place(
        &mut self,
        step: &Step,
        entry: &Entry,
        files: &mut HashMap<usize, NodeId>,
    ) -> FsResult<NodeId> {
        let (dir_path, name) = split(&step.edit.path);
        let dir = self.directory_at(dir_path)?.ok_or(ErrorCode::NoEntry)?;
        let node = match (&entry.content, step.source) {
            (Content::Dir, source) => {
                let made = Directory {
                    is_complete: true,
                    ignores_case: self.tree.dir(dir).ignores_case,
                    ..Directory::default()
                };
                let origin = source.and_then(|node| self.tree[node].origin.clone());
                let moved = self.tree.add(Body::Dir(Box::new(made)), origin);
                self.tree[moved].mode = source.and_then(|node| self.tree[node].mode);
                moved
            }
            (Content::Staged(blob), source) => {
                let node = *files.entry(*blob).or_insert_with(|| {
                    source.unwrap_or_else(|| self.tree.add(Body::File { staged_size: None }, None))
                });
                self.tree[node].touch();
                node
            }
            (_, Some(source)) => source,
            (Content::Link(target), None) => self.tree.add(Body::Link(target.clone()), None),
            (Content::Unchanged, None) => return Err(ErrorCode::Invalid.into()),
        };
        self.tree.attach(dir, name, node, false);
        self.touch_unless_in_place(dir, step);
        Ok(node)
    }

    /// Writing to a file does not change its directory.
    fn touch_unless_in_place(&mut self, dir: NodeId, step: &Step) {
        if step.old.is_none() || step.old != step.source {
            self.tree[dir].touch();
        }
    }

    /// Makes the handed-over file `name` the staged file of `node`, without copying it.
    fn take_bytes(&mut self, node: NodeId, name: &str, size: u64) -> FsResult<()> {
        self.handles
            .staging()?
            .rename_staged(name, &node.to_string())?;
        self.handles.close(node);
        self.supersede(node);
        self.tree.note_written(node, 0..size);
        self.staged_bytes += size;
        self.tree[node].body = Body::File {
            staged_size: Some(size),
        };
        Ok(())
    }
}
