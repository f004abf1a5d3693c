//! What a session may see and change, decided on real paths.
//!
//! Every path here is absolute and free of links, so a rule holds whichever grant or link led to it.
//! The guest's filesystem asks on each call, and the commit asks again for each staged change.

use super::{Denial, DirGrant, Intent, Mark, NotStarted, Told, dirs::GIT, fold};
use crate::entry::{Kind, fits};
use serde::{Deserialize, Serialize};
use std::sync::Arc;

/// Names that a commit in progress uses beside its targets. No guest sees or makes one.
pub(crate) const TEMP_PREFIX: &str = ".wasmhost-tmp-";

/// Stands for the real path of a script's private `/tmp`, which has none. It is within no real directory.
pub(crate) const SCRATCH_ROOT: &str = "scratch:";
const SCRATCH_MOUNT: &str = "/tmp";

#[derive(Debug, Default, Clone)]
pub(crate) struct FileRules {
    pub(super) grants: Vec<(String, DirGrant)>,
    pub(super) hidden: Vec<String>,
    pub(super) protected: Vec<String>,
    /// For a sub-task, the rules that must agree, and which of their grants each of these lies in.
    pub(super) parent: Option<(Arc<FileRules>, Vec<usize>)>,
}

/// Real paths that would be authority in a later run, whatever is granted.
#[derive(Debug, Default, Clone, Serialize, Deserialize)]
pub(crate) struct Reserved {
    /// wasmhost's state and cache, and token files.
    pub(crate) hidden: Vec<String>,
    /// The policy, programs that wasmhost runs, and each link on the way to anything here.
    pub(crate) protected: Vec<String>,
}

impl FileRules {
    /// Each grant comes with the real path of its directory.
    pub(crate) fn new(grants: Vec<(String, DirGrant)>, reserved: &Reserved) -> Self {
        // Most of these lie outside every grant, and need not slow each lookup.
        let relevant = |paths: &[String]| {
            let overlaps = |path: &String| {
                grants.iter().any(|(root, _)| {
                    let root = fold(root);
                    is_within(path, &root) || is_within(&root, path)
                })
            };
            paths.iter().map(|path| fold(path).into_owned()).filter(overlaps).collect()
        };
        Self {
            hidden: relevant(&reserved.hidden),
            protected: relevant(&reserved.protected),
            grants,
            parent: None,
        }
    }

    /// These rules and a private `/tmp`, unless the policy mounts one, with the mount. A directory that
    /// `is_needed` then goes under another name.
    pub(crate) fn with_scratch(mut self, is_needed: bool) -> (Self, String) {
        let mut mount = SCRATCH_MOUNT.to_owned();
        while self.grants.iter().any(|(_, grant)| grant.mount == mount) {
            if !is_needed {
                return (self, mount);
            }
            mount.push('_');
        }
        self.grants.push((
            SCRATCH_ROOT.to_owned(),
            DirGrant::plain(mount.clone().into(), mount.clone(), Intent::Write),
        ));
        (self, mount)
    }

    /// The rules of a sub-task, whose grants name directories as this session's guest sees them.
    pub(crate) fn narrow(self: &Arc<Self>, asked: &[DirGrant]) -> Result<Self, NotStarted> {
        let (mut grants, mut routes) = (Vec::new(), Vec::new());
        for grant in asked {
            let path = grant.path.to_string_lossy();
            if !fits(&path) {
                return Err(NotStarted::Invalid("a [[dir]] path of the sub-task is too long".to_owned()));
            }
            let (route, inside) = self.locate(&path).ok_or_else(|| {
                NotStarted::wider(&format!("the directory {path}"), "it is in no [[dir]] grant of its parent")
            })?;
            let root = &self.grants[route].0;
            if root == SCRATCH_ROOT {
                return Err(NotStarted::wider(
                    &format!("the directory {path}"),
                    "a script's /tmp is private to it",
                ));
            }
            let real = if inside.is_empty() { root.clone() } else { join(root, inside) };
            self.decide_visible(Some(route), &real, true, Intent::Read)?;
            if grant.is_writable() {
                self.decide_write(Some(route), &real, true).map_err(|denial| {
                    NotStarted::wider(&format!("write access to {path}"), &denial.reason)
                })?;
            }
            if grant.is_writable() {
                let parent_admits = |mark: &Mark| self.closed_by(&real, std::slice::from_ref(mark)).is_none();
                grant
                    .flow
                    .require_within(&format!("the directory {path}"), parent_admits)
                    .map_err(|rejected| rejected.explain(""))?;
            }
            grants.push((real, grant.clone()));
            routes.push(route);
        }
        Ok(Self { grants, parent: Some((self.clone(), routes)), ..Self::default() })
    }

    /// The grant whose mount holds the guest's absolute `path`, and the rest of the path.
    pub(crate) fn locate<'a>(&self, path: &'a str) -> Option<(usize, &'a str)> {
        let inside = self
            .grants
            .iter()
            .enumerate()
            .filter_map(|(route, (_, grant))| Some((route, relative(path, &grant.mount)?)));
        inside.min_by_key(|(_, inside)| inside.len())
    }

    /// The real path of each grant, and the grant, in the policy's order.
    pub(crate) fn grants(&self) -> &[(String, DirGrant)] {
        &self.grants
    }

    /// Whether a guest can have changes to commit, which its private `/tmp` never has.
    pub(crate) fn can_change_real_files(&self) -> bool {
        self.grants().iter().any(|(root, grant)| grant.is_writable() && root != SCRATCH_ROOT)
    }

    pub(super) fn parent(&self) -> Option<&Self> {
        self.parent.as_ref().map(|(parent, _)| &**parent)
    }

    /// The granted directories that lie in no other.
    pub(crate) fn outermost_roots(&self) -> Vec<&str> {
        let all = || self.grants.iter().map(|(root, _)| root.as_str()).filter(|root| *root != SCRATCH_ROOT);
        let mut roots: Vec<&str> =
            all().filter(|root| !all().any(|other| other != *root && is_within(root, other))).collect();
        roots.sort_unstable();
        roots.dedup();
        roots
    }

    /// Whether `path` is hidden, given that its parent is not.
    pub(crate) fn hides_entry(&self, path: &str, is_dir: bool) -> bool {
        self.hide_reason(path, is_dir).is_some()
    }

    /// Refuses a path that is hidden, or lies in a hidden directory.
    pub(crate) fn decide_visible(
        &self,
        route: Option<usize>,
        path: &str,
        is_dir: bool,
        intent: Intent,
    ) -> Result<(), Denial> {
        let mut steps =
            path.match_indices('/').skip(1).map(|(end, _)| (&path[..end], true)).chain([(path, is_dir)]);
        match steps.find_map(|(path, is_dir)| self.hide_reason(path, is_dir)) {
            Some(reason) => {
                Err(Denial::guarded(intent.on(&self.guest_path(route, path)), reason).telling(Told::Nothing))
            }
            None => Ok(()),
        }
    }

    /// Decides whether the entry at `path` may be created, changed or removed.
    ///
    /// The innermost grant decides. Among grants of that same directory, `route` does: the one that the
    /// guest came through.
    pub(crate) fn decide_write(&self, route: Option<usize>, path: &str, is_dir: bool) -> Result<(), Denial> {
        self.decide_visible(route, path, is_dir, Intent::Write)?;
        let refuse =
            |reason: String| Denial::guarded(Intent::Write.on(&self.guest_path(route, path)), reason);
        let Some((_, innermost)) = self.innermost(route, path) else {
            return Err(refuse("no [[dir]] grant covers it".to_owned()));
        };
        if is_within_any(&self.protected, path) {
            return Err(refuse("wasmhost relies on it, or a protected link leads to it".to_owned()));
        }
        for (root, grant) in &self.grants {
            let Some(inside) = relative(path, root) else { continue };
            let root_is_in_git =
                || fold(root).split('/').any(|name| name == GIT) && grant.git.matches(GIT, true);
            if grant.git.covers(inside, is_dir) || root_is_in_git() {
                return Err(refuse(
                    "git runs what is in .git, so it is protected; protect = [\"!.git/\"] lifts that"
                        .to_owned(),
                ));
            }
            if !inside.is_empty() && grant.protect.covers(inside, is_dir) {
                return Err(refuse(format!("the [[dir]] grant for {} protects it", grant.mount)));
            }
        }
        if !innermost.is_writable() {
            return Err(refuse(format!("the [[dir]] grant for {} is read-only", innermost.mount))
                .with_fix("dir", innermost.made_writable()));
        }
        self.ask_parent(route, path, |parent, route| parent.decide_write(route, path, is_dir))
            .map_err(|denial| refuse(denial.reason).telling(denial.told))
    }

    fn ask_parent(
        &self,
        route: Option<usize>,
        path: &str,
        decide: impl FnOnce(&Self, Option<usize>) -> Result<(), Denial>,
    ) -> Result<(), Denial> {
        let Some((parent, routes)) = self.parent.as_ref().filter(|_| !is_within(path, SCRATCH_ROOT)) else {
            return Ok(());
        };
        let innermost = self.innermost(route, path);
        let index =
            self.grants.iter().position(|entry| innermost.is_some_and(|chosen| std::ptr::eq(chosen, entry)));
        decide(parent, index.map(|index| routes[index]))
    }

    /// As [`Self::decide_write`]. Tools enter a link as they would a directory, so both kinds of pattern
    /// apply to one.
    pub(crate) fn decide_change(&self, route: Option<usize>, path: &str, kind: Kind) -> Result<(), Denial> {
        self.decide_write(route, path, kind == Kind::Dir)?;
        if kind == Kind::Link { self.decide_write(route, path, true) } else { Ok(()) }
    }

    /// Decides, from its text alone, whether a link at `path` may point to `target`.
    ///
    /// A `..` after a name is refused even where it stays inside today: that name could become a link.
    pub(crate) fn decide_link(&self, route: Option<usize>, path: &str, target: &str) -> Result<(), Denial> {
        self.decide_change(route, path, Kind::Link)?;
        let refuse =
            |reason| Denial::guarded(format!("link {} to {target}", self.guest_path(route, path)), reason);
        let steps: Vec<&str> = target.split('/').filter(|step| !matches!(*step, "" | ".")).collect();
        let climbs = steps.iter().take_while(|step| **step == "..").count();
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
            &steps[climbs..].iter().fold(start.to_owned(), |dir, step| join(&dir, step)),
        ) {
            return Err(refuse("the user's own tools would follow it to something guarded"));
        }
        if self.guards_names_below(path) {
            return Err(refuse("names below it are hidden or protected, and a link would stand in for them"));
        }
        self.ask_parent(route, path, |parent, route| parent.decide_link(route, path, target))
            .map_err(|denial| Denial { reason: denial.reason, ..refuse("") })
    }

    fn must_not_be_linked_to(&self, path: &str) -> bool {
        let in_git = |(root, grant): &(String, DirGrant)| {
            relative(path, root).is_some_and(|inside| grant.git.covers(inside, true))
        };
        self.decide_visible(None, path, false, Intent::Read).is_err()
            || self.grants.iter().any(in_git)
            || is_within_any(&self.protected, path)
    }

    fn guards_names_below(&self, path: &str) -> bool {
        let by_pattern = |(root, grant): &(String, DirGrant)| {
            relative(path, root).is_some_and(|inside| grant.guarded_parents.matches(inside, true))
        };
        let folded = fold(path);
        self.hidden.iter().chain(&self.protected).any(|reserved| is_within(reserved, &folded))
            || self.grants.iter().any(by_pattern)
    }

    /// Whether removing or moving `path` would take a granted directory with it.
    pub(crate) fn holds_a_root(&self, path: &str) -> bool {
        self.grants.iter().any(|(root, _)| is_within(root, path))
            || self.parent.as_ref().is_some_and(|(parent, _)| parent.holds_a_root(path))
    }

    /// The real directory of the innermost grant that holds `path`.
    pub(crate) fn root_of(&self, path: &str) -> Option<&str> {
        self.innermost(None, path).map(|(root, _)| root.as_str())
    }

    /// The guest's name for `path`: under the mount of `route` if given, else of the innermost grant.
    pub(crate) fn guest_path(&self, route: Option<usize>, path: &str) -> String {
        let by_route = route.map(|index| &self.grants[index]).filter(|(root, _)| is_within(path, root));
        let found = by_route.or_else(|| self.innermost(None, path));
        match found.and_then(|(root, grant)| Some((grant, relative(path, root)?))) {
            Some((grant, "")) => grant.mount.clone(),
            Some((grant, inside)) => join(&grant.mount, inside),
            None => path.to_owned(),
        }
    }

    fn innermost(&self, route: Option<usize>, path: &str) -> Option<&(String, DirGrant)> {
        let holding = self.grants.iter().enumerate().rev().filter(|(_, (root, _))| is_within(path, root));
        let chosen = holding
            .max_by_key(|(index, (root, grant))| (root.len(), Some(*index) == route, grant.is_writable()));
        chosen.map(|(_, entry)| entry)
    }

    fn hide_reason(&self, path: &str, is_dir: bool) -> Option<String> {
        if fold(split(path).1).starts_with(TEMP_PREFIX) || is_within_any(&self.hidden, path) {
            return Some("wasmhost keeps it from every guest, or a hidden link leads to it".to_owned());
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

fn is_within_any(folded_dirs: &[String], path: &str) -> bool {
    !folded_dirs.is_empty() && {
        let path = fold(path);
        folded_dirs.iter().any(|dir| is_within(&path, dir))
    }
}

/// `path` without `dir`: empty for `dir` itself, `None` outside it.
pub(crate) fn relative<'a>(path: &'a str, dir: &str) -> Option<&'a str> {
    match path.strip_prefix(dir)? {
        rest if rest.is_empty() || dir == "/" => Some(rest),
        rest => rest.strip_prefix('/'),
    }
}

/// Whether `path` is `dir` or lies below it.
pub(crate) fn is_within(path: &str, dir: &str) -> bool {
    relative(path, dir).is_some()
}

pub(crate) fn join(dir: &str, name: &str) -> String {
    [dir.strip_suffix('/').unwrap_or(dir), "/", name].concat()
}

/// The directory and last name of an absolute path.
pub(crate) fn split(path: &str) -> (&str, &str) {
    match path.rsplit_once('/') {
        Some(("", name)) => ("/", name),
        Some(parts) => parts,
        None => ("/", path),
    }
}
