//! Flow in the guest's filesystem: looking into a labelled directory marks the session, and a
//! marked session writes only where its labels are accepted.

use super::{
    View,
    error::FsResult,
    tree::{Body, NodeId},
};
use wasmhost_policy::{Denial, join};
use wasmhost_protocol::seam::Notice;

impl View {
    /// Gives the session the labels of the directory `path`, because it is about to learn something
    /// inside. `source` says how, and is called only for a label that is new.
    pub(super) fn observe(&self, path: &str, source: impl Fn() -> String) {
        for label in self.new_labels_at(path) {
            _ = self.outside.tell(Notice::Label {
                label,
                source: &source(),
            });
        }
    }

    /// Whether `node` is a labelled directory whose label the session does not hold yet.
    ///
    /// Interpreters ask for the status of their working directory as they start. They get a status
    /// that says nothing, so that they need not take the label.
    pub(super) fn is_veiled(&self, node: NodeId) -> bool {
        matches!(self.tree[node].body, Body::Dir(_))
            && self
                .tree
                .path(node)
                .is_some_and(|path| !self.new_labels_at(&path).is_empty())
    }

    /// Decides whether the labels that the session holds let it change what is at `path`.
    pub(super) fn decide_flow(&self, route: Option<usize>, path: &str) -> Result<(), Denial> {
        self.rules.decide_flow(route, path, &self.outside.labels())
    }

    /// Fails unless the session's labels let `node` change under every name that it has, whichever
    /// it was opened by. A write through one hard link shows under all the others.
    pub(super) fn require_accepting_outlets(&self, node: NodeId) -> FsResult<()> {
        let held = self.outside.labels();
        if held.is_empty() {
            return Ok(());
        }
        let entry = &self.tree[node];
        let itself = matches!(entry.body, Body::Dir(_)).then_some(node);
        // A directory is judged at its own path, and anything else in each directory that holds it.
        for dir in itself
            .map_or(&entry.holders[..], |_| &[])
            .iter()
            .copied()
            .chain(itself)
        {
            // A guest can give one file a great many names.
            self.control.check()?;
            let Some(path) = self.tree.path(dir) else {
                continue;
            };
            if let Err(denial) = self.rules.decide_flow(None, &path, &held) {
                // The entry's name is searched for only here, to make the denial exact.
                let name = self
                    .tree
                    .dir(dir)
                    .children()
                    .find(|(_, child)| *child == node);
                let named = name.and_then(|(name, _)| {
                    self.rules
                        .decide_flow(None, &join(&path, name), &held)
                        .err()
                });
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
