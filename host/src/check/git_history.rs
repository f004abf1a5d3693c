//! `hide` and `protect` guard the working tree, and a tracked file is in the repository's history too.

use std::path::Path;
use wasmhost_outside::machine::git::UserSettings;
use wasmhost_policy::{FileRules, Intent, Warning, join};

const NAMES_SHOWN: usize = 5;

pub(super) fn guarded_files_in_history(rules: &FileRules) -> Vec<Warning> {
    let (settings, mut warnings) = (UserSettings::read(), Vec::new());
    for (root, _) in rules.grants() {
        let Some(repository) = settings.repositories_around(Path::new(root)).next() else {
            continue;
        };
        let tracked = repository.tracked_files();
        let (top, [_, common]) = repository.into_places();
        let (top, common) = (
            top.to_string_lossy(),
            common.canonicalize().unwrap_or(common),
        );
        let [objects, branch] =
            ["objects", "refs/heads/any"].map(|name| join(&common.to_string_lossy(), name));
        let is_visible = |path: &str, is_dir| {
            rules
                .decide_visible(None, path, is_dir, Intent::Read)
                .is_ok()
        };
        if rules.root_of(&objects).is_none() || !is_visible(&objects, true) {
            continue;
        }
        let commits = rules.history_at(&branch, false).is_some()
            && rules.decide_write(None, &branch, false).is_ok();
        let real = tracked
            .iter()
            .map(|path| join(&top, path))
            .filter(|path| rules.root_of(path).is_some());
        let (visible, hidden): (Vec<_>, Vec<_>) = real.partition(|path| is_visible(path, false));
        let protected = visible
            .into_iter()
            .filter(|path| commits && rules.decide_write(None, path, false).is_err());
        let found = [
            (
                "hidden-in-history",
                hidden,
                "git tracks what is hidden, so the guest can read it from the history",
                "add .git to `hide`, or take it out of the history and change what it held",
            ),
            (
                "protected-in-history",
                protected.collect(),
                "git tracks what is protected, so a guest's commit can change it behind the working tree",
                "review the commits, where each such path is marked, before you check out or merge them",
            ),
        ];
        for (code, paths, problem, help) in
            found.into_iter().filter(|(_, paths, ..)| !paths.is_empty())
        {
            let mut names = Vec::from_iter(
                paths
                    .iter()
                    .take(NAMES_SHOWN)
                    .map(|path| rules.guest_path(None, path)),
            );
            names.extend(
                (paths.len() > NAMES_SHOWN)
                    .then(|| format!("and {} more", paths.len() - NAMES_SHOWN)),
            );
            let warning = Warning::new(code, format!("{problem}: {}", names.join(", ")), help);
            warnings.extend((!warnings.contains(&warning)).then_some(warning));
        }
    }
    warnings
}
