//! Directories that git would take for a repository, whatever their names.

use super::{
    disk::Disk,
    item::Bytes,
    outlook::{Future, Outlook},
    plan::{Plan, Watched},
};
use crate::machine::git::GIT_ENTRIES;
use cap_std::fs::Dir;
use std::{io, io::Read};
use wasmhost_policy::{EntryKind, FileRules, fold, join, split};

/// Adds the directories above `path`, up to the top of its working tree.
pub(super) fn watch_above(
    watched: &mut Watched,
    path: &str,
    guest_path: &str,
    rules: &FileRules,
    disk: &Disk,
) {
    let mut dir = path;
    while dir != "/"
        && !watched.contains_key(split(dir).0)
        && rules.protects_git_directory(split(dir).0, path)
    {
        dir = split(dir).0;
        watched.insert(dir.to_owned(), guest_path.to_owned());
        if matches!(disk.kind(&join(dir, ".git")), Ok(Some(_))) && !may_be_part_of_git(dir, disk) {
            break;
        }
    }
}

/// A working tree can be a part of a git directory, as where its hooks are a clone of their own.
/// One of that directory's own worktrees is not, unless it has a name that git reads.
fn may_be_part_of_git(dir: &str, disk: &Disk) -> bool {
    let is = |path: String, kind| matches!(disk.kind(&path), Ok(Some(found)) if found == kind);
    let mut steps = std::iter::successors(Some(split(dir)), |(above, _)| {
        (*above != "/").then(|| split(above))
    });
    steps.any(|(above, name)| {
        let is_own_worktree = !GIT_ENTRIES.contains(&&*fold(name))
            && is(join(dir, ".git"), EntryKind::File)
            && is(
                join(&join(above, "worktrees"), split(dir).1),
                EntryKind::Dir,
            );
        !is_own_worktree && !matches!(disk.kind(&join(above, "HEAD")), Ok(None))
    })
}

/// Why `plan` must not be applied to the directories as they are now. A directory that stops being
/// a git directory counts too, since its worktrees go on using it.
pub(super) fn find(plan: &Plan, disk: &Disk, staged: &Dir) -> io::Result<Option<String>> {
    // The outlook of an empty plan is the tree as it is before the commit.
    let nothing = Plan::default();
    for state in [&nothing, plan] {
        let mut outlook = Outlook::new(state, disk);
        for (dir, guest_path) in &plan.watched {
            if is_git_directory(dir, state, &mut outlook, disk, staged)? {
                return Ok(Some(format!(
                    "{guest_path} concerns a directory that git would take for a repository, and \
                     run what its settings name; protect = [\"!.git/\"] allows that"
                )));
            }
        }
    }
    Ok(None)
}

/// As git tells: by `HEAD`, with `objects` and `refs` beside it or where `commondir` points.
fn is_git_directory(
    dir: &str,
    plan: &Plan,
    outlook: &mut Outlook,
    disk: &Disk,
    staged: &Dir,
) -> io::Result<bool> {
    if !matches!(outlook.at(dir)?, Future::Dir) {
        return Ok(false);
    }
    // In every spelling, for filesystems that ignore case.
    let mut present = |name: &str| {
        let placed = outlook
            .placed_in(dir)
            .iter()
            .filter(|path| fold(split(path).1) == fold(name));
        let mut paths: Vec<String> = placed.map(|path| (*path).to_owned()).collect();
        let exact = join(dir, name);
        paths.extend((!matches!(outlook.at(&exact)?, Future::Absent)).then_some(exact));
        io::Result::Ok(paths)
    };
    let heads = present("HEAD")?;
    if heads.is_empty()
        || (present("commondir")?.is_empty()
            && (present("objects")?.is_empty() || present("refs")?.is_empty()))
    {
        return Ok(false);
    }
    for path in heads {
        let bytes = plan.find(&path).map_or_else(
            || Bytes::real(disk, &path),
            |item| item.after_bytes(disk, staged),
        )?;
        let mut start = Vec::new();
        match bytes {
            Some(Bytes::File(file, _)) => _ = file.take(40).read_to_end(&mut start)?,
            Some(Bytes::Link(_)) => return Ok(true),
            None => {}
        }
        // A `HEAD` names a branch, or starts with an object's id, which has at least 40 digits.
        if start.starts_with(b"ref:")
            || (start.len() == 40 && start.iter().all(u8::is_ascii_hexdigit))
        {
            return Ok(true);
        }
    }
    Ok(false)
}
