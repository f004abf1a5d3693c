//! The text files under the working directory.

use ignore::{WalkBuilder, gitignore::GitignoreBuilder};
use wasmhost_guest::{Result, grants};

/// Sorted, and without what a `.gitignore` names.
pub fn list(glob: Option<&str>) -> Result<Vec<String>> {
    let wanted = GitignoreBuilder::new(".")
        .add_line(None, glob.unwrap_or("*"))
        .and_then(|builder| builder.build());
    let wanted = wanted.map_err(|cause| format!("`glob` is not a pattern: {cause}"))?;
    // WASI's C library starts in `/`, where a directory `work` of the repository would mean the
    // mount.
    let policy = grants::policy();
    std::env::set_current_dir(
        policy["dir"][0]["path"]
            .as_str()
            .ok_or("the policy grants no directory")?,
    )?;

    let mut walk = WalkBuilder::new(".");
    walk.hidden(false)
        .parents(false)
        .require_git(false)
        .git_global(false)
        .filter_entry(|entry| entry.file_name() != ".git");
    let mut paths = Vec::new();
    for entry in walk.sort_by_file_name(Ord::cmp).build() {
        let entry = entry.map_err(|cause| cause.to_string())?;
        let path = entry.path().strip_prefix(".").unwrap_or(entry.path());
        if entry.file_type().is_some_and(|kind| kind.is_file())
            && wanted.matched_path_or_any_parents(path, false).is_ignore()
        {
            paths.push(path.to_string_lossy().into_owned());
        }
    }
    Ok(paths)
}

/// `None` for a file that is not text.
pub fn read_text(path: &str) -> Result<Option<String>> {
    Ok(String::from_utf8(std::fs::read(path)?)
        .ok()
        .filter(|text| !text.contains('\0')))
}
