//! What a session passes on to its sub-tasks, and how it keeps count of them.

use crate::{
    Denial, Host, Policy, Program, Tool,
    approval::Desk,
    audit::Trail,
    control::Control,
    entry::{Content, Edit},
    labels::Labels,
    seam::{self, FileSetup, Layer},
    tokens::Tokens,
};
use cap_std::fs::Dir;
use parking_lot::Mutex;
use std::{collections::BTreeSet, io, sync::Arc};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

/// Every decision for a sub-task goes up through all its ancestors.
const MAX_DEPTH: usize = 16;

/// A session, as the head of its sub-tasks.
pub(super) struct Family {
    pub(super) host: Host,
    pub(super) id: String,
    pub(super) trigger: Option<String>,
    pub(super) program: Program,
    pub(super) policy: Policy,
    pub(super) files: FileSetup,
    pub(super) tokens: Arc<Tokens>,
    pub(super) tools: Arc<[Tool]>,
    pub(super) control: Arc<Control>,
    pub(super) trail: Arc<Trail>,
    pub(super) labels: Arc<Labels>,
    pub(super) desk: Arc<Desk>,
    pub(super) parent: Option<Arc<Family>>,
    pub(super) subtasks: Subtasks,
}

#[derive(Default)]
pub(super) struct Subtasks {
    /// Descendants included.
    started: Mutex<u64>,
    /// Held until all work for a start has ended, since a sub-task is counted only after that.
    pub(super) starting: Arc<tokio::sync::Mutex<()>>,
    pub(super) running: TaskTracker,
    pub(super) ending: CancellationToken,
}

/// What a sub-task starts with.
pub(super) struct Inheritance {
    pub(super) link: Link,
    pub(super) files: FileSetup,
}

/// A sub-task's way back to its parent.
pub(super) struct Link {
    pub(super) parent: Arc<Family>,
    pub(super) layer: Arc<dyn Layer>,
}

impl Family {
    pub(super) fn shares_budget(&self) -> bool {
        self.parent.is_some() || self.policy.grants().subtasks.max() > 0
    }

    pub(super) fn subtasks_left(&self) -> u64 {
        let left = |family: &Self| {
            family.policy.grants().subtasks.max().saturating_sub(*family.subtasks.started.lock())
        };
        self.lineage().map(left).min().unwrap_or(0)
    }

    /// Refuses another sub-task if this session or an ancestor has had all that it may. `count` adds one.
    pub(super) fn admit_subtask(&self, count: bool) -> Result<(), Denial> {
        let mut all: Vec<_> = self.lineage().map(|family| (family, family.subtasks.started.lock())).collect();
        if all.len() > MAX_DEPTH {
            return Err(Denial::guarded(
                "start a sub-task",
                format!("sub-tasks nest at most {MAX_DEPTH} deep"),
            ));
        }
        all.iter().try_for_each(|(family, started)| family.policy.grants().decide_subtask(**started))?;
        all.iter_mut().for_each(|(_, started)| **started += u64::from(count));
        Ok(())
    }

    /// Gives the staged files among `edits` a second name on a sub-task's shelf.
    pub(super) fn share_staged(&self, edits: &[Edit], subtasks: &Dir) -> io::Result<()> {
        for blob in staged_blobs(edits) {
            let ours = if blob % 2 == 1 { &self.files.shelf } else { &self.files.staging };
            let ours = ours.as_ref().ok_or(io::ErrorKind::NotFound)?;
            ours.hard_link(seam::lender_name(blob), subtasks, seam::lent(blob))?;
        }
        Ok(())
    }

    fn lineage(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |family| family.parent.as_deref())
    }
}

impl Subtasks {
    /// Cancels those that are running, and waits until each has sealed its log.
    pub(super) async fn end(&self) {
        if !self.running.is_empty() {
            self.ending.cancel();
            self.running.close();
            self.running.wait().await;
        }
    }
}

pub(super) fn staged_blobs(edits: &[Edit]) -> BTreeSet<usize> {
    edits
        .iter()
        .filter_map(|edit| if let Content::Staged(blob) = edit.content()? { Some(*blob) } else { None })
        .collect()
}
