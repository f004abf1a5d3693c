//! Changes that are each allowed, but would together expose something hidden or make git run
//! something. Only the whole tree shows these. Such a plan is held, so that nothing is lost, and is
//! never applied.

use super::{
    disk::Disk,
    git_dirs,
    links::GuardedTargets,
    outlook::{Destination, Outlook},
    plan::{Plan, Watched},
};
use crate::machine::{git::UserSettings, real_path};
use cap_std::fs::Dir;
use std::{collections::BTreeSet, io};
use wasmhost_policy::{FileRules, join, split};
use wasmhost_protocol::{entry::Content, seam::FileSetup};

/// Notes in `plan` why it must not be applied, or else what to look at again when it is.
pub(super) fn mark(
    plan: &mut Plan,
    files: &FileSetup,
    disk: &Disk,
    staged: &Dir,
) -> io::Result<()> {
    let (rules, mut watched) = (with_inner_repositories(&files.rules, plan), Watched::new());
    let refusal = find(plan, &rules, files, disk, &mut watched);
    plan.refusal = plan.refusal.take().or(refusal);
    plan.watched = watched;
    if plan.refusal.is_none() {
        plan.refusal = git_dirs::find(plan, disk, staged)?;
    }
    Ok(())
}

fn find(
    plan: &Plan,
    rules: &FileRules,
    files: &FileSetup,
    disk: &Disk,
    watched: &mut Watched,
) -> Option<String> {
    let mut targets = GuardedTargets {
        rules,
        hidden: &files.hidden,
        disk,
        cleared: Default::default(),
    };
    let mut outlook = Outlook::new(plan, disk);
    for item in &plan.items {
        let path = item.edit.path.as_str();
        git_dirs::watch_above(watched, path, &item.guest_path, rules, disk);
        let target = if let Some(Content::Link(target)) = item.edit.content() {
            Some(target)
        } else {
            None
        };
        let decision = target.map_or_else(
            || rules.decide_obeyed(None, path),
            |target| rules.decide_link(None, path, target),
        );
        if let Err(denial) = decision {
            return Some(format!("{}: {}", denial.target, denial.reason));
        }
        let inside = match target.map(|_| targets.destination_of(item, &mut outlook)) {
            None | Some(Ok(Destination::Loop)) => continue,
            Some(Ok(Destination::Other(file))) => file,
            // A link to a directory lets a write reach inside, so a path in there is watched.
            Some(Ok(Destination::Dir(dir))) => join(&dir, "config"),
            // What cannot be looked through may hold anything.
            Some(Ok(Destination::Unsafe) | Err(_)) => {
                return Some(format!(
                    "{} is a link that could lead to something guarded",
                    item.guest_path
                ));
            }
        };
        git_dirs::watch_above(watched, &inside, &item.guest_path, rules, disk);
    }
    None
}

/// Adds what git obeys in each repository above a changed path. A session starts without looking
/// into its grants, so `rules` knows nothing of the repositories inside them.
fn with_inner_repositories(rules: &FileRules, plan: &Plan) -> FileRules {
    let mut dirs = BTreeSet::new();
    for mut path in plan.items.iter().map(|item| item.edit.path.as_str()) {
        while path != "/" && dirs.insert(split(path).0) {
            path = split(path).0;
        }
    }
    let settings = UserSettings::read();
    let repositories = dirs
        .into_iter()
        .filter_map(|dir| settings.repository(dir.as_ref()));
    rules.clone().obeying(&real_path::with_links(
        repositories.flat_map(|repository| repository.obeyed()),
    ))
}
