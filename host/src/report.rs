//! What a session returns. These names are the JSON that `--report` writes.

use crate::output::Output;
use serde::{Deserialize, Serialize};
use std::path::PathBuf;
use wasmhost_policy::{Denial, Limit};
use wasmhost_protocol::{
    confinement::Confinement,
    report::{Change, Commit, Outcome, Usage},
};

/// How a session went.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
#[must_use = "a session can fail without `run` returning an error: look at `outcome`, or at \
              `succeeded()`"]
pub struct Report {
    /// The session's id.
    pub session: String,
    /// How it ended.
    pub outcome: Outcome,
    /// The guest's exit code, if it exited.
    pub exit_code: Option<i32>,
    /// The limit that ended it, if one did.
    pub limit: Option<Limit>,
    /// What went wrong, for a person. After a trap it holds names that the guest chose, and after a
    /// tool's failure it is the tool's own text.
    pub message: Option<String>,
    /// What it used.
    pub usage: Usage,
    /// What the policy refused: the first 100 distinct things, each with its count.
    pub denials: Vec<Denial>,
    /// The paths that it changed, whether or not they were applied.
    pub changes: Vec<Change>,
    /// What became of the changes. `None` if there were none.
    pub commit: Option<Commit>,
    /// The flow labels that the session held at its end.
    pub labels: Vec<String>,
    /// The protections around the guest, beside the WebAssembly sandbox.
    #[serde(default)]
    pub isolation: Confinement,
    /// What the operator may want to mend, such as a certificate that was not trusted.
    pub warnings: Vec<String>,
    /// The figures and tables that the guest displayed, but for those that a step has had.
    #[serde(default)]
    pub outputs: Vec<Output>,
    /// The session's audit log.
    pub audit: PathBuf,
    /// What the function of [`Task::call`](crate::Task::call) returned, if it did. It is no part
    /// of the JSON.
    #[serde(skip)]
    pub result: Option<serde_json::Value>,
    /// The guest's stdout, unless the task sent it elsewhere. It is no part of the JSON.
    #[serde(skip)]
    pub stdout: Vec<u8>,
    /// The guest's stderr, unless the task sent it elsewhere. It is no part of the JSON.
    #[serde(skip)]
    pub stderr: Vec<u8>,
    /// The session failed because a tool refused the call's name or input. That is the caller's
    /// mistake, where any other `Failed` outcome is the host's.
    #[serde(skip)]
    pub(crate) is_bad_call: bool,
}

impl Report {
    /// Whether the guest exited with 0, and nothing kept its changes from going where the policy
    /// says.
    pub fn succeeded(&self) -> bool {
        self.outcome == Outcome::Exited
            && self.exit_code == Some(0)
            && self.commit != Some(Commit::Conflict)
    }
}
