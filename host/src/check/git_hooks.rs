//! Git's hooks are protected, but not the project's own files that they go on to run or read.

use std::collections::BTreeSet;
use wasmhost_outside::machine::{git::UserSettings, real_path::trace};
use wasmhost_policy::{FileRules, Warning};

/// One warning for each hook that names a file which the guest can write.
pub(super) fn writable_files_of_hooks(rules: &FileRules) -> Vec<Warning> {
    let settings = UserSettings::read();
    let writable = rules
        .grants()
        .iter()
        .filter(|(_, grant)| grant.is_writable());
    let hooks = writable
        .flat_map(|(root, _)| settings.repositories_around(root.as_ref()))
        .flat_map(|repository| repository.files_named_by_hooks().collect::<Vec<_>>());
    let warn = |(hook, named): (std::path::PathBuf, Vec<_>)| {
        let real = named
            .iter()
            .map(|file: &std::path::PathBuf| trace(file, &mut Vec::new()));
        let exposed = real.filter(|file| rules.decide_write(None, file, false).is_ok());
        let names = Vec::from_iter(
            exposed
                .map(|file| rules.guest_path(None, &file))
                .collect::<BTreeSet<_>>(),
        );
        let message = format!(
            "the guest can change {}, which the git hook {} names",
            names.join(", "),
            hook.display()
        );
        (!names.is_empty()).then(|| {
            Warning::new(
                "hook-in-grant",
                message,
                "add that to `protect`, or review each change",
            )
        })
    };
    hooks
        .collect::<BTreeSet<_>>()
        .into_iter()
        .filter_map(warn)
        .collect()
}
