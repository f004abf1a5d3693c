//! How a sub-task gets its parent's staged files, and gives its own back.

use crate::entry::Edit;
use futures::future::BoxFuture;
use serde::{Deserialize, Serialize};

/// A session's staged files, as one of its sub-tasks needs them.
pub trait Layer: Send + Sync {
    /// How the view differs from the real directories, under the directories `roots` and on the way
    /// to them. Each edit is laid over those before it, and each file is staged under its
    /// [`lending_number`]. `None` if a root is not a directory.
    fn lend(&self, roots: Vec<String>) -> BoxFuture<'_, Option<Vec<Edit>>>;

    /// Takes in all of the sub-task's edits, or none. Their bytes are in the session's staging
    /// directory, each under [`handed_over`].
    fn merge(&self, subtask: String, edits: Vec<Edit>) -> BoxFuture<'_, Result<(), NotMerged>>;
}

#[derive(Debug, Serialize, Deserialize)]
pub enum NotMerged {
    /// This real path has changed since the sub-task was given it.
    Conflict(String),
    /// The session is over.
    Stopped,
}

/// The name among a sub-task's lent files of a file that its parent has staged.
pub fn lent(blob: usize) -> String {
    format!("lent-{blob}")
}

/// The number under which the file `blob` is lent. A session lends its own staged files under even
/// numbers, and those that it was lent itself under odd ones, so that the two cannot collide.
pub fn lending_number(blob: usize, was_lent: bool) -> usize {
    blob * 2 + usize::from(was_lent)
}

/// The name of the file with that number in the lender's staging directory, or if the number is
/// odd, among its own lent files.
pub fn lender_name(number: usize) -> String {
    if number % 2 == 1 {
        lent(number / 2)
    } else {
        (number / 2).to_string()
    }
}

/// The name in the parent's staging directory of a file that a sub-task has staged.
pub fn handed_over(subtask: &str, blob: usize) -> String {
    format!("{subtask}-{blob}")
}
