//! `[[dir]]`: which files a guest may see and change.
//!
//! `dirs` reads the entries as the policy writes them, and `names` matches their patterns. Once the
//! caller has found each directory's real path, `rules` decides on real paths, and `flow` adds what
//! labels forbid, and `history` what `git = "commit"` allows.
//! `portable` carries those rules to a worker, and `ungranted` writes the fix for a
//! path outside them. All of them handle paths as text, with `paths`.

mod dirs;
mod flow;
mod history;
mod names;
mod paths;
mod portable;
mod rules;
mod ungranted;

pub use dirs::{DirGrant, Intent};
pub(crate) use dirs::{default_mount, read};
pub use history::{GitEntry, GitPart, is_branch_name, is_history_ref};
pub(crate) use names::{Patterns, exactly};
pub use names::{fold, fold_characters};
pub use paths::{
    EntryKind, MAX_NAME_BYTES, MAX_PATH_BYTES, SCRATCH_ROOT, TEMP_PREFIX, could_be_real, fits,
    is_scratch, is_within, join, relative, split,
};
pub use portable::PortableRules;
pub use rules::{FileRules, PACKAGE_MOUNTS, Reserved};
pub use ungranted::{Attempt, OfferedNames, looks_absolute};
