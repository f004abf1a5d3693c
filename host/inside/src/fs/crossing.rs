//! The steps of a path that leaves one grant, and may enter another. Outside the grants nothing is
//! looked up: only the directories that lead to a grant are known.

use wasmhost_policy::{FileRules, is_scratch, is_within, join, relative, split};

/// Whose names a path uses above a grant.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Naming {
    /// The mounts, as in the guest's own paths and in links in a script's private directories.
    Guest,
    /// The real directories, as in any other link.
    Host,
}

/// What is left of a path, with the next step last.
#[derive(Default)]
pub(super) struct Steps(Vec<(String, Naming)>);

impl Steps {
    /// Puts the steps of `path` before the others.
    pub(super) fn prepend(&mut self, path: &str, naming: Naming) {
        let names = path.rsplit('/').filter(|name| !name.is_empty());
        self.0.extend(names.map(|name| (name.to_owned(), naming)));
    }

    pub(super) fn next(&mut self) -> Option<(String, Naming)> {
        self.0.pop()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Where the remaining steps would lead from `dir`, as text. Nothing is looked up.
    pub(super) fn after(&self, dir: &str) -> String {
        let names = self
            .0
            .iter()
            .rev()
            .map(|(name, _)| name)
            .filter(|name| *name != ".");
        names.fold(dir.to_owned(), |path, name| join(&path, name))
    }

    /// Takes steps from `from` until they are in a grant. Returns that grant, and leaves the steps
    /// from its top. Of two grants of one directory, `preferred` is taken.
    pub(super) fn enter(
        &mut self,
        rules: &FileRules,
        from: &str,
        naming: Naming,
        preferred: Option<usize>,
    ) -> Result<usize, StoppedAt> {
        let entrances = entrances(rules, naming);
        let holding = |path: &str| {
            let inside = entrances.iter().filter_map(|(route, entrance)| {
                Some((*route, relative(path, entrance)?.to_owned()))
            });
            // The innermost grant is the one that leaves the least of the path.
            inside.min_by_key(|(route, inside)| (inside.len(), Some(*route) != preferred))
        };
        let mut at = from.to_owned();
        // Above the grants, only a link's own steps may name the host's directories. Otherwise a
        // guest could test guesses at those names by adding them to a link's path.
        while let Some((name, _)) = self
            .0
            .last()
            .filter(|(_, theirs)| *theirs == naming || naming == Naming::Guest)
        {
            at = match name.as_str() {
                "." => at,
                // Inside a grant, `..` is left to the walk through the tree.
                ".." if holding(&at).is_some() => break,
                ".." => split(&at).0.to_owned(),
                name if entrances
                    .iter()
                    .any(|(_, entrance)| is_within(entrance, &join(&at, name))) =>
                {
                    join(&at, name)
                }
                _ => break,
            };
            self.0.pop();
        }
        let (route, inside) = holding(&at).ok_or(StoppedAt(at))?;
        self.prepend(&inside, naming);
        Ok(route)
    }
}

/// How far steps got that never reached a grant.
pub(super) struct StoppedAt(pub(super) String);

/// Each path by which a grant can be entered.
fn entrances(rules: &FileRules, naming: Naming) -> Vec<(usize, &str)> {
    let grants = rules.grants().iter().enumerate();
    match naming {
        Naming::Guest => grants
            .map(|(route, (_, grant))| (route, grant.mount.as_str()))
            .collect(),
        Naming::Host => grants
            .filter(|(_, (root, _))| !is_scratch(root))
            .flat_map(|(route, (root, grant))| {
                // The policy may name the directory through a link, and so may a link's target.
                let written = grant.path.to_str().filter(|_| !rules.is_for_a_subtask());
                std::iter::once(root.as_str())
                    .chain(written)
                    .map(move |entrance| (route, entrance))
            })
            .collect(),
    }
}

/// The target of the real link at `path` as the guest has to read it. `None` if it would show the
/// host's layout.
pub(super) fn shown_target(
    rules: &FileRules,
    route: usize,
    path: &str,
    target: &str,
) -> Option<String> {
    let mut steps = Steps::default();
    steps.prepend(target, Naming::Host);
    let is_absolute = target.starts_with('/');
    let mut from = if is_absolute { "/" } else { split(path).0 };
    while let Some((name, _)) = steps
        .0
        .pop_if(|(name, _)| matches!(name.as_str(), "." | ".."))
    {
        from = if name == "." { from } else { split(from).0 };
    }
    // These targets mean the same to the guest as they are written.
    if is_scratch(path) || (!is_absolute && is_within(from, &rules.grants()[route].0)) {
        return Some(target.to_owned());
    }
    match steps.enter(rules, from, Naming::Host, Some(route)) {
        Ok(route) => Some(steps.after(&rules.grants()[route].1.mount)),
        Err(_) => (!is_absolute).then(|| target.to_owned()),
    }
}
