//! `git = "commit"`: the entries of a git directory that hold history, and nothing that git runs or obeys.
//!
//! This goes by names alone. The commit also judges what is in each file.

use super::{
    dirs::{DirGrant, GIT, Intent},
    names::fold,
    paths::{EntryKind, is_within, relative, split},
    rules::FileRules,
};
use crate::denial::Denial;

/// An entry that `git = "commit"` lets a guest write.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct GitEntry<'a> {
    /// The real path of the `.git` that holds it.
    pub git_dir: &'a str,
    /// Its path in there.
    pub name: &'a str,
    pub part: GitPart,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum GitPart {
    Directory,
    Object,
    Pack,
    PackIndex,
    /// A branch, a tag, a remote's branch or the stash.
    Ref,
    Head,
    /// `ORIG_HEAD` or `FETCH_HEAD`.
    Bookmark,
    Log,
    Index,
    PackedRefs,
    Shallow,
    /// Only that of a repository which the session has made.
    Config,
    /// A lock, or an object on its way. It must be gone when the session ends.
    Temporary,
}

impl<'a> GitEntry<'a> {
    /// Each name must be in git's own spelling, since another could be a guarded entry's.
    pub fn at(path: &'a str, is_dir: bool) -> Option<Self> {
        let mut ends = path
            .match_indices('/')
            .map(|(end, _)| end)
            .chain([path.len()]);
        let git_dir = &path[..ends.find(|end| fold(split(&path[..*end]).1) == GIT)?];
        let name = relative(path, git_dir).filter(|_| split(git_dir).1 == GIT)?;
        let part = match name.strip_suffix(".lock").filter(|_| !is_dir) {
            Some(locked) => part_of(locked, false).map(|_| GitPart::Temporary),
            None => part_of(name, is_dir),
        };
        Some(Self {
            git_dir,
            name,
            part: part?,
        })
    }
}

impl FileRules {
    /// The entry at `path`, if only `git = "commit"` lets it change, so that its content has to be judged.
    pub fn history_at<'a>(&self, path: &'a str, is_dir: bool) -> Option<GitEntry<'a>> {
        let holds = |(root, grant): &(String, DirGrant)| {
            grant.commits && grant.guards_git_at(root, path, is_dir)
        };
        self.grants
            .iter()
            .any(holds)
            .then(|| GitEntry::at(path, is_dir))?
    }

    /// Refuses a change to a real entry that may be made, but never altered, moved or removed.
    pub fn decide_altering(
        &self,
        route: Option<usize>,
        path: &str,
        kind: EntryKind,
    ) -> Result<(), Denial> {
        if let Some(parent) = self.parent() {
            let refused = parent.decide_altering(None, path, kind);
            refused.map_err(|denial| {
                Denial::guarded(
                    Intent::Write.on(&self.guest_path(route, path)),
                    denial.reason,
                )
            })?;
        }
        let reason = match self
            .history_at(path, kind == EntryKind::Dir)
            .map(|entry| entry.part)
        {
            Some(GitPart::Object | GitPart::Pack | GitPart::PackIndex) => {
                "an object that a repository has can never change"
            }
            Some(GitPart::Config) => "git obeys a repository's settings, so they are protected",
            Some(GitPart::Temporary) => "it is another git's lock or temporary file",
            _ => return Ok(()),
        };
        Err(Denial::guarded(
            Intent::Write.on(&self.guest_path(route, path)),
            reason,
        ))
    }

    /// Refuses `path` if `grant`, whose directory is `root`, keeps it from a guest for being in `.git`.
    pub(super) fn decide_git(
        &self,
        route: Option<usize>,
        (root, grant): (&str, &DirGrant),
        path: &str,
        is_dir: bool,
    ) -> Result<(), Denial> {
        if !grant.guards_git_at(root, path, is_dir) {
            return Ok(());
        }
        let refuse =
            |reason| Denial::guarded(Intent::Write.on(&self.guest_path(route, path)), reason);
        match GitEntry::at(path, is_dir).map(|entry| entry.part) {
            Some(_) if grant.commits => Ok(()),
            None if grant.commits => Err(refuse(
                "git = \"commit\" lets only objects, refs and the index change, and nothing that \
                 git runs or obeys",
            )),
            None | Some(GitPart::Config) => Err(refuse(
                "git runs what is in .git, so it is protected; protect = [\"!.git/\"] lifts that",
            )),
            // To make or move a whole repository is more than a guest should have a line written for.
            Some(_) if split(path).1 == GIT => Err(refuse(
                "git runs what is in .git, so it is protected; git = \"commit\" allows a new \
                 repository, and protect = [\"!.git/\"] lifts that",
            )),
            Some(_) => Err(refuse(
                "git runs what is in .git, so it is protected; git = \"commit\" lets its history \
                 change",
            )
            .with_fix(
                "dir",
                DirGrant {
                    commits: true,
                    ..grant.made_writable()
                },
            )),
        }
    }

    /// Whether `obeyed`, which is folded, is the git directory of the history at `path`, or a worktree's
    /// part of that. Anything else that git's settings name stays protected.
    pub(super) fn is_only_its_git_dir(&self, obeyed: &str, path: &str) -> bool {
        let entry = self.history_at(path, false).or(self.history_at(path, true));
        entry.is_some_and(|entry| {
            let own = fold(entry.git_dir);
            obeyed == own || split(obeyed).0 == format!("{own}/worktrees")
        })
    }

    /// Whether all that a sub-task could write to the history under `dir` will be judged as such.
    pub(super) fn judges_history_under(&self, dir: &str) -> bool {
        let mut near = self
            .grants
            .iter()
            .filter(|(root, _)| is_within(dir, root) || is_within(root, dir));
        near.all(|(root, grant)| {
            grant.git.lines().len() == 1 && (grant.commits || !is_within(dir, root))
        })
    }
}

impl DirGrant {
    /// Whether `path` is in a `.git` that this grant, whose directory is `root`, does not lift.
    fn guards_git_at(&self, root: &str, path: &str, is_dir: bool) -> bool {
        // A grant of `.git/hooks` has no `.git` below it for the pattern to match.
        let root_is_in_git =
            || fold(root).split('/').any(|name| name == GIT) && self.git.matches(GIT, true);
        relative(path, root)
            .is_some_and(|inside| self.git.covers(inside, is_dir) || root_is_in_git())
    }
}

fn part_of(name: &str, is_dir: bool) -> Option<GitPart> {
    let is_hex = |text: &str, length| {
        text.len() == length
            && text
                .bytes()
                .all(|it| matches!(it, b'0'..=b'9' | b'a'..=b'f'))
    };
    let is_pack = |file: &str, extension| {
        let stem = file
            .strip_prefix("pack-")
            .and_then(|file| file.strip_suffix(extension));
        stem.is_some_and(|hex| is_hex(hex, 40))
    };
    let names = Vec::from_iter(name.split('/'));
    let own = match &names[..] {
        ["worktrees", _, own @ ..] => own,
        own => own,
    };
    Some(match (&names[..], own, is_dir) {
        (_, ["HEAD"], false) => GitPart::Head,
        (_, ["ORIG_HEAD" | "FETCH_HEAD"], false) => GitPart::Bookmark,
        (_, ["index"], false) => GitPart::Index,
        (_, ["logs", "HEAD"], false) => GitPart::Log,
        (_, ["logs"], true) | ([""] | ["objects"] | ["objects", "pack" | "info"], _, true) => {
            GitPart::Directory
        }
        (["objects", fan], _, true) if is_hex(fan, 2) => GitPart::Directory,
        (["objects", fan, rest], _, false) if is_hex(fan, 2) && is_hex(rest, 38) => GitPart::Object,
        (["objects", "pack", file], _, false) if is_pack(file, ".pack") => GitPart::Pack,
        (["objects", "pack", file], _, false) if is_pack(file, ".idx") => GitPart::PackIndex,
        (["objects", file] | ["objects", _, file], _, false) if file.starts_with("tmp") => {
            GitPart::Temporary
        }
        (["packed-refs"], _, false) => GitPart::PackedRefs,
        (["shallow"], _, false) => GitPart::Shallow,
        (["config"], _, false) => GitPart::Config,
        (["refs"] | ["refs", "heads" | "tags" | "remotes"], _, true) => GitPart::Directory,
        (["logs", "refs"] | ["logs", "refs", "heads" | "tags" | "remotes"], _, true) => {
            GitPart::Directory
        }
        _ if !is_history_ref(name.strip_prefix("logs/").unwrap_or(name)) => return None,
        (_, _, true) => GitPart::Directory,
        (["logs", ..], _, false) => GitPart::Log,
        _ => GitPart::Ref,
    })
}

/// Others, such as `refs/replace`, change what git takes an object to be.
pub fn is_history_ref(name: &str) -> bool {
    // git would take the directory that holds such a file for a part of another repository.
    if fold(name).split('/').any(|name| name == "commondir") {
        return false;
    }
    let mut kinds = ["refs/heads/", "refs/tags/", "refs/remotes/"].into_iter();
    name == "refs/stash"
        || kinds.any(|kind| {
            name.strip_prefix(kind)
                .is_some_and(|it| is_branch_name(&format!("x/{it}")))
        })
}

/// By the rules of `git check-ref-format`.
pub fn is_branch_name(name: &str) -> bool {
    let full = format!("refs/heads/{name}");
    !name.starts_with('-') && gix_validate::reference::branch_name(full.as_str().into()).is_ok()
}
