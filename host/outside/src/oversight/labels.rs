//! The labels that a session holds. It shares one set with all its sub-tasks, and none is ever
//! taken off.

use crate::audit::Recorder;
use parking_lot::RwLock;
use std::sync::Arc;
use wasmhost_policy::{Mark, text::shorten};
use wasmhost_protocol::record::Record;

const MAX_SOURCE_BYTES: usize = 512;

/// What a session has learnt from, by which flow rules close its ways out.
pub struct Labels {
    /// The list is replaced whole, so that a reader can keep one without the lock.
    held: Arc<RwLock<Arc<[Mark]>>>,
    recorder: Arc<Recorder>,
    parent: Option<Arc<Labels>>,
}

impl Labels {
    /// A sub-task starts with the labels of its `parent`, and its own log records them.
    pub fn new(recorder: Arc<Recorder>, parent: Option<Arc<Self>>) -> Self {
        let held = parent
            .as_ref()
            .map_or_else(Arc::default, |parent| parent.held.clone());
        let labels = Self {
            held,
            recorder,
            parent,
        };
        labels.held().iter().for_each(|mark| labels.record(mark));
        labels
    }

    /// The labels at this moment, each with the source that first set it.
    pub fn held(&self) -> Arc<[Mark]> {
        self.held.read().clone()
    }

    pub fn names(&self) -> Vec<String> {
        self.held().iter().map(|mark| mark.label.clone()).collect()
    }

    /// Marks the session with `label`. Call it before the guest gets what `source` gave.
    pub fn add(&self, label: &str, source: &str) {
        let mut mark = Mark {
            label: label.to_owned(),
            source: source.to_owned(),
        };
        // Blanked before it is cut, which could leave part of a secret that is not recognised.
        self.recorder.secrets().scrub_text(&mut mark.source);
        mark.source = shorten(&mark.source, MAX_SOURCE_BYTES).into_owned();
        let mut held = self.held.write();
        if held.iter().all(|known| known.label != label) {
            // The label holds for each ancestor too, so each one's log has to say where it came
            // from.
            std::iter::successors(Some(self), |labels| labels.parent.as_deref())
                .for_each(|labels| labels.record(&mark));
            *held = held.iter().cloned().chain([mark]).collect();
        }
    }

    /// Adds labels that come with the caller's input, such as those of an earlier task's output.
    pub fn add_given(&self, labels: &[String]) {
        labels
            .iter()
            .for_each(|label| self.add(label, "its caller"));
    }

    fn record(&self, Mark { label, source }: &Mark) {
        // If this fails, the session is stopped; the label holds either way.
        _ = self.recorder.record(Record::Label {
            label: label.clone(),
            source: source.clone(),
        });
        // A resume takes its labels from the log, however the host has ended.
        _ = self.recorder.flush();
    }
}
