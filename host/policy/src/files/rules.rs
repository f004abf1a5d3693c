//! What a session may see and change, decided on real paths.
//!
//! Every path here is absolute and free of links, so a rule holds whichever grant or link led to
//! it. The guest's filesystem asks on each call, and the commit asks again for each staged change.
//!
//! A route is the index of the grant through which the guest came to a path. It chooses the mount
//! under which a denial names that path, and it decides between grants of one directory. `None` is
//! for a caller that knows only the real path.

use super::{
    dirs::{DirGrant, GIT, Intent},
    names::fold,
    paths::{
        EntryKind, SCRATCH_ROOT, TEMP_PREFIX, fits, is_scratch, is_within, join, relative, split,
    },
};
use crate::{
    denial::{Denial, Told},
    flow::Mark,
    narrowing::NotStarted,
};
use serde::{Deserialize, Serialize};
use std::sync::Arc;

const TMP_MOUNT: &str = "/tmp";
const HOME_MOUNT: &str = "/home/guest";
/// The directories of a set of packages, and where a guest sees each.
pub const PACKAGE_MOUNTS: [(&str, &str); 2] =
    [("local", "/usr/local"), ("node_modules", "/node_modules")];

/// The `[[dir]]` grants of one session at their real paths, with what is guarded in any session.
#[derive(Debug, Default, Clone)]
pub struct FileRules {
    /// Each with the real path of its directory.
    pub(crate) grants: Vec<(String, DirGrant)>,
    /// The paths of `Reserved::hidden` that overlap a grant, folded.
    pub(crate) hidden: Vec<String>,
    /// The paths of `Reserved::protected` that overlap a grant, folded.
    pub(crate) protected: Vec<String>,
    /// What git runs or obeys because of its settings. It is protected wherever `.git` is.
    pub(crate) obeyed: Vec<String>,
    /// For a sub-task: its parent's rules, which must agree, and for each of `grants` the parent's
    /// route to it.
    pub(crate) parent: Option<(Arc<FileRules>, Vec<usize>)>,
}

/// Real paths that would be authority in a later run, whatever is granted.
#[derive(Debug, Default, Clone, Serialize, Deserialize)]
pub struct Reserved {
    /// wasmhost's state and cache, and token files.
    pub hidden: Vec<String>,
    /// The policy, programs that wasmhost runs, and each link on the way to anything here.
    pub protected: Vec<String>,
}

impl FileRules {
    /// Each grant comes with the real path of its directory.
    pub fn new(grants: Vec<(String, DirGrant)>, reserved: &Reserved) -> Self {
        Self {
            hidden: relevant(&grants, &reserved.hidden),
            protected: relevant(&grants, &reserved.protected),
            grants,
            ..Self::default()
        }
    }

    /// Adds real paths that git runs or obeys because of its settings.
    pub fn obeying(mut self, paths: &[String]) -> Self {
        self.obeyed.extend(relevant(&self.grants, paths));
        self.obeyed.sort_unstable();
        self.obeyed.dedup();
        self
    }

    /// These rules with a private `/tmp` and home, except where the policy mounts its own. Also
    /// returns the mount of `/tmp`. If the policy has taken that name and a private one
    /// `is_needed`, it goes under another.
    pub fn with_scratch(mut self, is_needed: bool) -> (Self, String) {
        let mounts = || self.grants.iter().map(|(_, grant)| grant.mount.as_str());
        let mut tmp = TMP_MOUNT.to_owned();
        while is_needed && mounts().any(|mount| mount == tmp) {
            tmp.push('_');
        }
        let wanted = [
            ("tmp", tmp.as_str(), mounts().all(|mount| mount != tmp)),
            (
                "home",
                HOME_MOUNT,
                mounts().all(|mount| mount == "/" || !is_within(HOME_MOUNT, mount)),
            ),
        ];
        for (name, mount, _) in wanted.into_iter().filter(|(.., is_free)| *is_free) {
            let grant = DirGrant::plain(mount.into(), mount.to_owned(), Intent::Write);
            self.grants.push((join(SCRATCH_ROOT, name), grant));
        }
        (self, tmp)
    }

    /// These rules with the private directories that hold packages. The error is a mount of theirs
    /// that a grant has taken.
    pub fn with_packages(mut self) -> Result<Self, &'static str> {
        for (name, mount) in PACKAGE_MOUNTS {
            if self.grants.iter().any(|(_, grant)| grant.mount == mount) {
                return Err(mount);
            }
            let grant = DirGrant::plain(mount.into(), mount.to_owned(), Intent::Write);
            self.grants.push((join(SCRATCH_ROOT, name), grant));
        }
        Ok(self)
    }

    /// The rules of a sub-task, whose grants name directories as this session's guest sees them.
    /// Fails if one is outside these grants, is hidden, or asks for more access than this session
    /// has.
    pub fn narrow(self: &Arc<Self>, asked: &[DirGrant]) -> Result<Self, NotStarted> {
        let (mut grants, mut routes) = (Vec::new(), Vec::new());
        for grant in asked {
            let path = grant.path.to_string_lossy();
            if !fits(&path) {
                return Err(NotStarted::Invalid(
                    "a [[dir]] path of the sub-task is too long".to_owned(),
                ));
            }
            let (route, inside) = self.locate(&path).ok_or_else(|| {
                NotStarted::wider(
                    &format!("the directory {path}"),
                    "it is in no [[dir]] grant of its parent",
                )
            })?;
            let root = &self.grants[route].0;
            if is_scratch(root) {
                return Err(NotStarted::wider(
                    &format!("the directory {path}"),
                    "a script's /tmp, home and packages are private to it",
                ));
            }
            let real = if inside.is_empty() {
                root.clone()
            } else {
                join(root, inside)
            };
            self.decide_visible(Some(route), &real, true, Intent::Read)?;
            if grant.is_writable() {
                self.decide_write(Some(route), &real, true)
                    .map_err(|denial| {
                        NotStarted::wider(&format!("write access to {path}"), &denial.reason)
                    })?;
            }
            if grant.is_writable() && grant.commits && !self.judges_history_under(&real) {
                return Err(NotStarted::wider(
                    &format!("git = \"commit\" in {path}"),
                    "its parent does not have git = \"commit\" there, or lifts .git",
                ));
            }
            if grant.is_writable() {
                let parent_admits =
                    |mark: &Mark| self.closed_by(&real, std::slice::from_ref(mark)).is_none();
                grant
                    .flow
                    .require_within(&format!("the directory {path}"), parent_admits)
                    .map_err(|rejected| rejected.explain(""))?;
            }
            grants.push((real, grant.clone()));
            routes.push(route);
        }
        // The parent's patterns and reserved paths are not copied, since each decision asks it too.
        Ok(Self {
            grants,
            parent: Some((self.clone(), routes)),
            ..Self::default()
        })
    }

    /// The grant whose mount holds the guest's absolute `path`, and the rest of the path.
    pub fn locate<'a>(&self, path: &'a str) -> Option<(usize, &'a str)> {
        let inside = self
            .grants
            .iter()
            .enumerate()
            .filter_map(|(route, (_, grant))| Some((route, relative(path, &grant.mount)?)));
        // The shortest rest belongs to the innermost mount.
        inside.min_by_key(|(_, inside)| inside.len())
    }

    /// The real path of each grant, and the grant, in the policy's order.
    pub fn grants(&self) -> &[(String, DirGrant)] {
        &self.grants
    }

    /// Whether a guest can have changes to commit, which its private directories never have.
    pub fn can_change_real_files(&self) -> bool {
        self.grants()
            .iter()
            .any(|(root, grant)| grant.is_writable() && !is_scratch(root))
    }

    /// Whether the guest's `path` is a mount or a directory above one, which programs expect to
    /// exist.
    pub fn leads_to_a_mount(&self, path: &str) -> bool {
        self.grants
            .iter()
            .any(|(_, grant)| is_within(&grant.mount, path))
    }

    /// As `leads_to_a_mount`, but leaves out a script's private directories.
    pub fn leads_to_a_granted_mount(&self, path: &str) -> bool {
        self.grants
            .iter()
            .any(|(root, grant)| !is_scratch(root) && is_within(&grant.mount, path))
    }

    /// Whether `path`, which no grant holds, lists the names that lead to mounts. With no grant at all `/` does
    /// not: it is the working directory then, and the denial says what to add.
    pub fn can_list_above(&self, path: &str) -> bool {
        match path {
            "/" => self.leads_to_a_granted_mount(path),
            _ => self.leads_to_a_mount(path),
        }
    }

    pub fn is_for_a_subtask(&self) -> bool {
        self.parent.is_some()
    }

    pub(crate) fn parent(&self) -> Option<&Self> {
        self.parent.as_ref().map(|(parent, _)| &**parent)
    }

    /// The granted directories that lie in no other.
    pub fn outermost_roots(&self) -> Vec<&str> {
        let all = || {
            self.grants
                .iter()
                .map(|(root, _)| root.as_str())
                .filter(|root| !is_scratch(root))
        };
        let mut roots: Vec<&str> = all()
            .filter(|root| !all().any(|other| other != *root && is_within(root, other)))
            .collect();
        roots.sort_unstable();
        roots.dedup();
        roots
    }

    /// Whether these rules have any hidden path or pattern. Those of a parent do not count.
    pub fn hides_anything(&self) -> bool {
        !self.hidden.is_empty() || self.grants.iter().any(|(_, grant)| !grant.hide.is_empty())
    }

    /// Whether `path` is hidden, given that its parent is not.
    pub fn hides_entry(&self, path: &str, is_dir: bool) -> bool {
        self.hide_reason(path, is_dir).is_some()
    }

    /// Refuses a path that is hidden, or lies in a hidden directory.
    pub fn decide_visible(
        &self,
        route: Option<usize>,
        path: &str,
        is_dir: bool,
        intent: Intent,
    ) -> Result<(), Denial> {
        let mut steps = path
            .match_indices('/')
            .skip(1)
            .map(|(end, _)| (&path[..end], true))
            .chain([(path, is_dir)]);
        match steps.find_map(|(path, is_dir)| self.hide_reason(path, is_dir)) {
            Some(reason) => Err(
                Denial::guarded(intent.on(&self.guest_path(route, path)), reason)
                    .telling(Told::Nothing),
            ),
            None => Ok(()),
        }
    }

    /// Decides whether the entry at `path` may be created, changed or removed.
    ///
    /// The innermost grant decides. Among grants of that same directory, `route` does: the one that
    /// the guest came through.
    pub fn decide_write(
        &self,
        route: Option<usize>,
        path: &str,
        is_dir: bool,
    ) -> Result<(), Denial> {
        self.decide_visible(route, path, is_dir, Intent::Write)?;
        let refuse = |reason: String| {
            Denial::guarded(Intent::Write.on(&self.guest_path(route, path)), reason)
        };
        let Some((_, innermost)) = self.innermost(route, path) else {
            return Err(refuse("no [[dir]] grant covers it".to_owned()));
        };
        if is_within_any(&self.protected, path) {
            return Err(refuse(
                "wasmhost relies on it, or a protected link leads to it".to_owned(),
            ));
        }
        // Every grant that holds the path has a say, so that no second grant gets round a guard.
        for (root, grant) in &self.grants {
            let Some(inside) = relative(path, root) else {
                continue;
            };
            self.decide_git(route, (root, grant), path, is_dir)?;
            if !inside.is_empty() && grant.protect.covers(inside, is_dir) {
                return Err(refuse(format!(
                    "the [[dir]] grant for {} protects it",
                    grant.mount
                )));
            }
        }
        self.decide_obeyed(route, path)?;
        // After the guards, so that the fix is not offered where one of them would still refuse.
        if !innermost.is_writable() {
            return Err(refuse(format!(
                "the [[dir]] grant for {} is read-only",
                innermost.mount
            ))
            .with_fix("dir", innermost.made_writable()));
        }
        // The parent's refusal is given under this guest's name for the path, and without its fix.
        self.ask_parent(route, path, |parent, route| {
            parent.decide_write(route, path, is_dir)
        })
        .map_err(|denial| refuse(denial.reason).telling(denial.told))
    }

    /// Refuses a change to what git's settings make it run or obey, unless `protect` lifts `.git`.
    pub fn decide_obeyed(&self, route: Option<usize>, path: &str) -> Result<(), Denial> {
        let folded = fold(path);
        let holds =
            |obeyed: &String| is_within(&folded, obeyed) && !self.is_only_its_git_dir(obeyed, path);
        if self.obeyed.iter().any(holds) && self.protects_git_at(path) {
            return Err(Denial::guarded(
                Intent::Write.on(&self.guest_path(route, path)),
                "git's settings make it run or obey this, so it is protected as .git is; protect \
                 = [\"!.git/\"] lifts that",
            ));
        }
        Ok(())
    }

    /// Whether `path` would be protected for lying in `dir`, if that were a git directory under
    /// another name.
    pub fn protects_git_directory(&self, dir: &str, path: &str) -> bool {
        !fold(dir).split('/').any(|name| name == GIT) && self.protects_git_at(path)
    }

    /// Whether `.git` is protected in every directory above `path`, by some grant that holds it.
    fn protects_git_at(&self, path: &str) -> bool {
        self.grants.iter().any(|(root, grant)| {
            relative(path, root).is_some_and(|inside| protects_git_above(grant, inside))
        })
    }

    /// What git obeys and these rules therefore protect, as folded paths.
    pub(crate) fn protected_for_git(&self) -> Vec<String> {
        let is_protected = |path: &&String| {
            self.grants.iter().any(|(root, grant)| {
                relative(path, &fold(root)).is_some_and(|inside| protects_git_above(grant, inside))
            })
        };
        self.obeyed.iter().filter(is_protected).cloned().collect()
    }

    /// Puts the same question to a sub-task's parent. A script's private directories are its own,
    /// so the parent has no say in those.
    fn ask_parent(
        &self,
        route: Option<usize>,
        path: &str,
        decide: impl FnOnce(&Self, Option<usize>) -> Result<(), Denial>,
    ) -> Result<(), Denial> {
        let Some((parent, routes)) = self.parent.as_ref().filter(|_| !is_scratch(path)) else {
            return Ok(());
        };
        let index = self.innermost_route(route, path);
        decide(parent, index.map(|index| routes[index]))
    }

    /// As [`Self::decide_write`]. Tools enter a link as they would a directory, so both kinds of
    /// pattern apply to one.
    pub fn decide_change(
        &self,
        route: Option<usize>,
        path: &str,
        kind: EntryKind,
    ) -> Result<(), Denial> {
        self.decide_write(route, path, kind == EntryKind::Dir)?;
        if kind == EntryKind::Link {
            self.decide_write(route, path, true)
        } else {
            Ok(())
        }
    }

    /// Decides, from its text alone, whether a link at `path` may point to `target`.
    ///
    /// A `..` after a name is refused even where it stays inside today: that name could become a
    /// link.
    pub fn decide_link(
        &self,
        route: Option<usize>,
        path: &str,
        target: &str,
    ) -> Result<(), Denial> {
        self.decide_change(route, path, EntryKind::Link)?;
        // A link here is never committed, and is judged again if it is moved to where it could be.
        if is_scratch(path) {
            return Ok(());
        }
        let refuse = |reason| {
            Denial::guarded(
                format!("link {} to {target}", self.guest_path(route, path)),
                reason,
            )
        };
        if self.history_at(path, false).is_some() {
            return Err(refuse("git would follow it out of its own directory"));
        }
        let steps: Vec<&str> = target
            .split('/')
            .filter(|step| !matches!(*step, "" | "."))
            .collect();
        let climbs = steps.iter().take_while(|step| **step == "..").count();
        // How many `..` lead from the link's directory to the top of its grant.
        let depth = self
            .innermost(route, path)
            .and_then(|(root, _)| relative(path, root))
            .map(|inside| inside.matches('/').count());
        if target.starts_with('/')
            || steps[climbs..].contains(&"..")
            || depth.is_none_or(|depth| climbs > depth)
        {
            return Err(refuse("the link could lead out of its grant"));
        }

        let start = (0..climbs).fold(split(path).0, |dir, _| split(dir).0);
        if self.must_not_be_linked_to(
            &steps[climbs..]
                .iter()
                .fold(start.to_owned(), |dir, step| join(&dir, step)),
        ) {
            return Err(refuse(
                "the user's own tools would follow it to something guarded",
            ));
        }
        if self.guards_names_below(path) {
            return Err(refuse(
                "names below it are hidden or protected, and a link would stand in for them",
            ));
        }
        self.ask_parent(route, path, |parent, route| {
            parent.decide_link(route, path, target)
        })
        .map_err(|denial| Denial {
            reason: denial.reason,
            ..refuse("")
        })
    }

    /// Whether `path` is hidden, reserved, in `.git` or obeyed by git. The user's own tools follow
    /// a committed link without asking these rules, so no link may lead there.
    pub fn must_not_be_linked_to(&self, path: &str) -> bool {
        let in_git = |(root, grant): &(String, DirGrant)| {
            relative(path, root).is_some_and(|inside| grant.git.covers(inside, true))
        };
        // The target need not exist yet, so it could become a file or a directory.
        [false, true].into_iter().any(|is_dir| {
            self.decide_visible(None, path, is_dir, Intent::Read)
                .is_err()
        }) || self.grants.iter().any(in_git)
            || is_within_any(&self.protected, path)
            || self.decide_obeyed(None, path).is_err()
            || [false, true]
                .into_iter()
                .any(|is_dir| self.history_at(path, is_dir).is_some())
    }

    /// Whether some guard names a path below `path`.
    fn guards_names_below(&self, path: &str) -> bool {
        let by_pattern = |(root, grant): &(String, DirGrant)| {
            relative(path, root).is_some_and(|inside| grant.guarded_parents.matches(inside, true))
        };
        let folded = fold(path);
        let obeyed = self.obeyed.iter().filter(|_| self.protects_git_at(path));
        self.hidden
            .iter()
            .chain(&self.protected)
            .chain(obeyed)
            .any(|reserved| is_within(reserved, &folded))
            || self.grants.iter().any(by_pattern)
    }

    /// Whether removing or moving `path` would take a granted directory with it.
    pub fn holds_a_root(&self, path: &str) -> bool {
        self.grants.iter().any(|(root, _)| is_within(root, path))
            || self
                .parent
                .as_ref()
                .is_some_and(|(parent, _)| parent.holds_a_root(path))
    }

    /// The real directory of the innermost grant that holds `path`.
    pub fn root_of(&self, path: &str) -> Option<&str> {
        self.innermost(None, path).map(|(root, _)| root.as_str())
    }

    /// The guest's name for `path`: under the mount of `route` if given, else of the innermost
    /// grant.
    pub fn guest_path(&self, route: Option<usize>, path: &str) -> String {
        let by_route = route
            .map(|index| &self.grants[index])
            .filter(|(root, _)| is_within(path, root));
        let found = by_route.or_else(|| self.innermost(None, path));
        match found.and_then(|(root, grant)| Some((grant, relative(path, root)?))) {
            Some((grant, "")) => grant.mount.clone(),
            Some((grant, inside)) => join(&grant.mount, inside),
            None => path.to_owned(),
        }
    }

    /// The grant that a guest is in at `path`: `route` for as long as that holds it, else the
    /// innermost.
    pub fn route_at(&self, route: usize, path: &str) -> Option<usize> {
        Some(route)
            .filter(|_| is_within(path, &self.grants[route].0))
            .or_else(|| self.innermost_route(None, path))
    }

    fn innermost(&self, route: Option<usize>, path: &str) -> Option<&(String, DirGrant)> {
        self.innermost_route(route, path)
            .map(|index| &self.grants[index])
    }

    /// The deepest grant that holds `path`. Among grants of one directory it prefers `route`, then
    /// a writable one, then the first in the policy.
    fn innermost_route(&self, route: Option<usize>, path: &str) -> Option<usize> {
        let holding = self
            .grants
            .iter()
            .enumerate()
            .rev()
            .filter(|(_, (root, _))| is_within(path, root));
        let chosen = holding.max_by_key(|(index, (root, grant))| {
            (root.len(), Some(*index) == route, grant.is_writable())
        });
        chosen.map(|(index, _)| index)
    }

    /// Why the entry at `path` is hidden, if it is. The directories above it are not looked at.
    fn hide_reason(&self, path: &str, is_dir: bool) -> Option<String> {
        if fold(split(path).1).starts_with(TEMP_PREFIX) || is_within_any(&self.hidden, path) {
            return Some(
                "wasmhost keeps it from every guest, or a hidden link leads to it".to_owned(),
            );
        }
        let hides = |(root, grant): &&(String, DirGrant)| {
            relative(path, root)
                .is_some_and(|inside| !inside.is_empty() && grant.hide.matches(inside, is_dir))
        };
        self.grants
            .iter()
            .find(hides)
            .map(|(_, grant)| format!("the [[dir]] grant for {} hides it", grant.mount))
            .or_else(|| self.parent.as_ref()?.0.hide_reason(path, is_dir))
    }
}

/// Whether `grant` protects a `.git` in its top directory, and in each from there down to `inside`.
fn protects_git_above(grant: &DirGrant, inside: &str) -> bool {
    let dirs = inside.match_indices('/').map(|(end, _)| &inside[..=end]);
    dirs.chain([""])
        .all(|dir| grant.git.matches(&format!("{dir}{GIT}"), true))
}

/// Those of `paths` that overlap a grant, folded. Most reserved paths lie outside every grant, and
/// need not slow each lookup.
fn relevant(grants: &[(String, DirGrant)], paths: &[String]) -> Vec<String> {
    let roots: Vec<_> = grants.iter().map(|(root, _)| fold(root)).collect();
    let overlaps = |path: &String| {
        roots
            .iter()
            .any(|root| is_within(path, root) || is_within(root, path))
    };
    paths
        .iter()
        .map(|path| fold(path).into_owned())
        .filter(overlaps)
        .collect()
}

fn is_within_any(folded_dirs: &[String], path: &str) -> bool {
    !folded_dirs.is_empty() && {
        let path = fold(path);
        folded_dirs.iter().any(|dir| is_within(&path, dir))
    }
}
