//! The labels that a session holds. It shares one set with all its sub-tasks, and none is ever taken off.

use crate::{audit::Trail, policy::Mark, text::shorten};
use parking_lot::RwLock;
use std::sync::Arc;

const MAX_SOURCE_BYTES: usize = 512;

pub(crate) struct Labels {
    held: Arc<RwLock<Arc<[Mark]>>>,
    trail: Arc<Trail>,
    parent: Option<Arc<Labels>>,
}

impl Labels {
    pub(crate) fn new(trail: Arc<Trail>, parent: Option<Arc<Self>>) -> Self {
        let held = parent.as_ref().map_or_else(Arc::default, |parent| parent.held.clone());
        let labels = Self { held, trail, parent };
        labels.held().iter().for_each(|mark| labels.record(mark));
        labels
    }

    pub(crate) fn held(&self) -> Arc<[Mark]> {
        self.held.read().clone()
    }

    pub(crate) fn names(&self) -> Vec<String> {
        self.held().iter().map(|mark| mark.label.clone()).collect()
    }

    /// Call it before the guest gets what `source` gave.
    pub(crate) fn add(&self, label: &str, source: &str) {
        let mut mark = Mark { label: label.to_owned(), source: source.to_owned() };
        self.trail.secrets().scrub_text(&mut mark.source);
        mark.source = shorten(&mark.source, MAX_SOURCE_BYTES).into_owned();
        let mut held = self.held.write();
        if held.iter().all(|known| known.label != label) {
            std::iter::successors(Some(self), |labels| labels.parent.as_deref())
                .for_each(|labels| labels.record(&mark));
            *held = held.iter().cloned().chain([mark]).collect();
        }
    }

    pub(crate) fn add_given(&self, labels: &[String]) {
        labels.iter().for_each(|label| self.add(label, "its caller"));
    }

    fn record(&self, Mark { label, source }: &Mark) {
        // If this fails, the session is stopped; the label holds either way.
        _ = self.trail.record("label", &serde_json::json!({ "label": label, "source": source }));
    }
}
