//! What a session passes on to its sub-tasks, and how it keeps count of them.

use crate::{program::Program, session::services::Services};
use cap_std::fs::Dir;
use parking_lot::Mutex;
use std::{collections::BTreeSet, io, sync::Arc};
use tokio_util::{sync::CancellationToken, task::TaskTracker};
use wasmhost_outside::{
    audit::Recorder,
    oversight::{Approvals, Labels},
    packages::{Installs, Set},
    tokens::Tokens,
    tools::Offer,
};
use wasmhost_policy::{Denial, Policy};
use wasmhost_protocol::{
    control::Control,
    entry::{Content, Edit},
    seam,
    seam::{FileSetup, Layer},
};

/// How deep sub-tasks can nest. Every decision for one goes up through all its ancestors.
const MAX_DEPTH: usize = 16;

/// What a running session shares with its outside and with its sub-tasks.
pub(super) struct LiveSession {
    pub(super) services: Arc<Services>,
    pub(super) id: String,
    pub(super) trigger: Option<String>,
    pub(super) program: Program,
    /// The same, before it was given the Python that its packages need.
    pub(super) given_program: Program,
    pub(super) policy: Policy,
    pub(super) files: FileSetup,
    pub(super) tokens: Arc<Tokens>,
    pub(super) offer: Offer,
    pub(super) caller: Option<String>,
    /// What the policy declares.
    pub(super) packages: Option<Set>,
    /// The packages whose native code its Python has.
    pub(super) linked: Vec<String>,
    pub(super) installs: Arc<Installs>,
    /// wasmhost runs it for itself, and deletes its log.
    pub(super) is_chore: bool,
    pub(super) control: Arc<Control>,
    pub(super) recorder: Arc<Recorder>,
    pub(super) labels: Arc<Labels>,
    pub(super) approvals: Arc<Approvals>,
    pub(super) parent: Option<Arc<LiveSession>>,
    pub(super) subtasks: Subtasks,
}

/// The sub-tasks of one session.
#[derive(Default)]
pub(super) struct Subtasks {
    /// How many have been started, descendants included. It never goes down.
    started: Mutex<u64>,
    /// Held until all the work of one start has ended, since a sub-task is counted only after that.
    pub(super) starting: Arc<tokio::sync::Mutex<()>>,
    pub(super) running: TaskTracker,
    /// Each sub-task's own cancellation is a child of this one.
    pub(super) ending: CancellationToken,
}

/// What a sub-task starts with.
pub(super) struct Inheritance {
    pub(super) link: ParentLink,
    pub(super) files: FileSetup,
}

/// A sub-task's way back to its parent.
pub(super) struct ParentLink {
    pub(super) parent: Arc<LiveSession>,
    /// The parent's staged files, which take in the sub-task's edits.
    pub(super) layer: Arc<dyn Layer>,
}

impl LiveSession {
    /// Whether another session can spend this one's budget. If not, a worker keeps its own account.
    pub(super) fn shares_budget(&self) -> bool {
        self.parent.is_some() || self.policy.grants().subtasks.max() > 0
    }

    /// How many more may be started, under this session's policy and every ancestor's.
    pub(super) fn subtasks_left(&self) -> u64 {
        let left = |live: &Self| {
            live.policy
                .grants()
                .subtasks
                .max()
                .saturating_sub(*live.subtasks.started.lock())
        };
        self.lineage().map(left).min().unwrap_or(0)
    }

    /// Refuses another sub-task if this session or an ancestor has had all that it may. With
    /// `count`, one that is admitted is counted against them all.
    pub(super) fn admit_subtask(&self, count: bool) -> Result<(), Denial> {
        // All the counts are locked together, so that two sessions cannot both take the last place.
        // They are always locked from child to parent, which rules out a deadlock.
        let mut all: Vec<_> = self
            .lineage()
            .map(|live| (live, live.subtasks.started.lock()))
            .collect();
        if all.len() > MAX_DEPTH {
            return Err(Denial::guarded(
                "start a sub-task",
                format!("sub-tasks nest at most {MAX_DEPTH} deep"),
            ));
        }
        all.iter()
            .try_for_each(|(live, started)| live.policy.grants().decide_subtask(**started))?;
        all.iter_mut()
            .for_each(|(_, started)| **started += u64::from(count));
        Ok(())
    }

    /// Links the staged files that `edits` name into `subtasks`, a sub-task's directory of lent
    /// files. No bytes are copied.
    pub(super) fn share_staged(&self, edits: &[Edit], subtasks: &Dir) -> io::Result<()> {
        for blob in staged_blobs(edits) {
            // An odd number is a file that this session was itself lent by its parent.
            let ours = if blob % 2 == 1 {
                &self.files.lent_dir
            } else {
                &self.files.staging
            };
            let ours = ours.as_ref().ok_or(io::ErrorKind::NotFound)?;
            ours.hard_link(seam::lender_name(blob), subtasks, seam::lent(blob))?;
        }
        Ok(())
    }

    fn lineage(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |live| live.parent.as_deref())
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

/// The numbers of the staged files that `edits` refer to, each once.
pub(super) fn staged_blobs(edits: &[Edit]) -> BTreeSet<usize> {
    edits
        .iter()
        .filter_map(|edit| {
            if let Content::Staged(blob) = edit.content()? {
                Some(*blob)
            } else {
                None
            }
        })
        .collect()
}
