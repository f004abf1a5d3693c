//! A directory as a value that can be compared.

use std::{
    collections::BTreeMap,
    fs,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

#[derive(Debug, Clone, PartialEq)]
pub enum Item {
    Dir,
    File { bytes: Vec<u8>, executable: bool },
    Link(PathBuf),
}

/// Every entry below `root`, by its relative path.
pub fn snapshot(root: &Path) -> BTreeMap<String, Item> {
    let (mut items, mut pending) = (BTreeMap::new(), vec![root.to_owned()]);
    while let Some(dir) = pending.pop() {
        for path in fs::read_dir(dir)
            .unwrap()
            .map(|entry| entry.unwrap().path())
        {
            let metadata = path.symlink_metadata().unwrap();
            let item = if metadata.is_dir() {
                pending.push(path.clone());
                Item::Dir
            } else if metadata.is_symlink() {
                Item::Link(fs::read_link(&path).unwrap())
            } else {
                Item::File {
                    bytes: fs::read(&path).unwrap(),
                    executable: metadata.mode() & 0o100 != 0,
                }
            };
            items.insert(path.strip_prefix(root).unwrap().display().to_string(), item);
        }
    }
    items
}

/// Git keeps no directories of its own, so this is what a patch can reproduce.
pub fn files_and_links(root: &Path) -> BTreeMap<String, Item> {
    snapshot(root)
        .into_iter()
        .filter(|(_, item)| *item != Item::Dir)
        .collect()
}

/// Runs `git apply` on `patch` in `dir`, which must be in no repository.
#[track_caller]
pub fn git_apply(dir: &Path, patch: &[u8]) {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, patch).unwrap();
    let mut git = std::process::Command::new("git");
    git.current_dir(dir)
        .env("GIT_CONFIG_GLOBAL", "/dev/null")
        .env("GIT_CEILING_DIRECTORIES", dir.parent().unwrap());
    let output = git
        .args(["apply", "--allow-empty"])
        .arg(file.path())
        .output()
        .expect("these tests need git");
    assert!(
        output.status.success(),
        "{}\n{}",
        String::from_utf8_lossy(&output.stderr),
        String::from_utf8_lossy(patch)
    );
}
