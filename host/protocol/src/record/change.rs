//! The record of one changed path.

use crate::report::{self, ChangeKind, EntryType};
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Change {
    /// As the guest saw it.
    pub path: String,
    pub change: ChangeKind,
    #[serde(rename = "type", default)]
    pub entry_type: EntryType,
    /// Where an added path was moved from.
    pub renamed_from: Option<String>,
    /// The path on the host. Null for a sub-task, whose changes go to its parent.
    pub real_path: Option<String>,
    /// The SHA-256 of the bytes that it had. Null if there were none, or they are not known: in a
    /// sub-task, for a file that changed during the session, and past 8 GiB of files.
    pub before: Option<String>,
    /// The same for the bytes that it gets.
    pub after: Option<String>,
    /// The session that made the change.
    pub session: String,
    /// What caused that session, in the caller's words.
    pub trigger: Option<String>,
    /// The change as a patch, if that is short text.
    pub diff: Option<String>,
    /// Null unless the log is that of the run that made the change.
    pub diff_at: Option<DiffPlace>,
}

/// Where a change's patch is, in a file beside the log.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct DiffPlace {
    pub file: String,
    /// In bytes.
    pub offset: u64,
    /// In bytes.
    pub len: u64,
}

impl Change {
    /// With only what a report says of it.
    pub fn new(change: report::Change, session: &str, trigger: Option<&str>) -> Self {
        let report::Change {
            path,
            kind,
            entry_type,
            renamed_from,
        } = change;
        Self {
            path,
            change: kind,
            entry_type,
            renamed_from,
            real_path: None,
            before: None,
            after: None,
            session: session.to_owned(),
            trigger: trigger.map(str::to_owned),
            diff: None,
            diff_at: None,
        }
    }

    /// As a report has it.
    pub fn into_reported(self) -> report::Change {
        report::Change::new(self.path, self.change, self.entry_type, self.renamed_from)
    }
}
