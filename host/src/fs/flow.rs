//! Flow in the guest's filesystem: looking into a labelled directory marks the session, and a marked
//! session writes only where its labels are accepted.

use super::{
    FsResult, View,
    tree::{Body, NodeId},
};
use crate::policy::{Denial, join};

impl View {
    /// Marks the session for learning anything inside the directory `path`. `source` says how it did.
    pub(super) fn observe(&self, path: &str, source: impl Fn() -> String) {
        for label in self.new_labels_at(path) {
            self.outside.add_label(label, &source());
        }
    }

    /// Whether `node` is a granted directory that the guest has not looked into, though it is labelled.
    ///
    /// Interpreters ask for the status of their working directory as they start. They get one that says
    /// nothing, and no label.
    pub(super) fn is_veiled(&self, node: NodeId) -> bool {
        matches!(self.tree[node].body, Body::Dir(_))
            && self.tree.path(node).is_some_and(|path| !self.new_labels_at(&path).is_empty())
    }

    pub(super) fn decide_flow(&self, route: Option<usize>, path: &str) -> Result<(), Denial> {
        self.rules.decide_flow(route, path, &self.outside.labels())
    }

    /// Fails unless `node` may change under every name that it has now, whichever it was opened by.
    pub(super) fn require_open_outlets(&self, node: NodeId) -> FsResult<()> {
        let held = self.outside.labels();
        if held.is_empty() {
            return Ok(());
        }
        let entry = &self.tree[node];
        let itself = matches!(entry.body, Body::Dir(_)).then_some(node);
        for dir in itself.map_or(&entry.holders[..], |_| &[]).iter().copied().chain(itself) {
            self.control.check()?;
            let Some(path) = self.tree.path(dir) else { continue };
            if let Err(denial) = self.rules.decide_flow(None, &path, &held) {
                let name = self.tree.dir(dir).children().find(|(_, child)| *child == node);
                let named =
                    name.and_then(|(name, _)| self.rules.decide_flow(None, &join(&path, name), &held).err());
                return self.enforce(Err(named.unwrap_or(denial)));
            }
        }
        Ok(())
    }

    fn new_labels_at(&self, path: &str) -> Vec<&str> {
        let mut labels = self.rules.labels_at(path);
        if !labels.is_empty() {
            let held = self.outside.labels();
            labels.retain(|label| held.iter().all(|mark| mark.label != *label));
        }
        labels
    }
}
