//! What a plan keeps of a git directory, once `history` has judged it.

use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};

/// Of one git directory.
#[derive(Debug, Default, Clone, Serialize, Deserialize)]
pub(super) struct History {
    pub(super) guest_path: String,
    /// The branches and commits, line by line and escaped.
    pub(super) account: Vec<String>,
    /// For each ref that has no file yet, what `packed-refs` must still say of it.
    pub(super) packed: BTreeMap<String, Option<String>>,
    /// For each index by its real path, a digest of the entries that it had.
    pub(super) indexes: BTreeMap<String, String>,
    /// The objects that the repository had, and that the new ones and the refs name.
    pub(super) relies_on: BTreeSet<String>,
}

impl History {
    /// With a title, and safe to print.
    pub(super) fn lines(&self) -> Vec<String> {
        let what = if self.account.is_empty() {
            " gets objects or logs, and no branch moves"
        } else {
            ":"
        };
        let title = format!("{}{what}", wasmhost_policy::text::visible(&self.guest_path));
        [title]
            .into_iter()
            .chain(self.account.iter().map(|line| format!("  {line}")))
            .collect()
    }
}

/// By the real path of each git directory.
pub(super) type Histories = BTreeMap<String, History>;
