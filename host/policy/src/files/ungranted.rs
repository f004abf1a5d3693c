//! Refusing a path that no grant holds, with the least that would allow it.

use super::{
    dirs::{DEFAULT_MOUNT, DirGrant, Intent},
    names::{Patterns, exactly},
    paths::{is_scratch, is_within, split},
    rules::FileRules,
};
use crate::denial::Denial;
use std::collections::BTreeMap;

/// Names that a program means as absolute when it opens `/etc/…`. A C library sends the host
/// `etc/…`.
const SYSTEM_DIRS: [&str; 14] = [
    "etc", "home", "root", "usr", "var", "tmp", "proc", "sys", "dev", "opt", "mnt", "srv", "run",
    "Users",
];
/// No fix is offered for a path in one of these.
const NEVER_GRANTED: [&str; 3] = ["proc", "sys", "dev"];
/// A report shows no more denials than this, so no more names need to be remembered.
const MAX_NAMES: usize = 100;

/// The names that fixes have offered, by directory. Fixes are pasted one after another, and the
/// last `hide` for a directory wins, so each has to repeat the earlier names.
#[derive(Default)]
pub struct OfferedNames(BTreeMap<String, Vec<String>>);

/// A path in the guest's terms, and what it wanted there.
pub struct Attempt<'a> {
    pub path: &'a str,
    pub intent: Intent,
    pub is_dir: bool,
    /// It may have been written as a relative path, by a script that has no working directory.
    pub may_be_relative: bool,
}

/// Whether `path`, which arrived without its leading slash, most likely had one.
pub fn looks_absolute(path: &str) -> bool {
    path.split_once('/')
        .is_some_and(|(first, _)| SYSTEM_DIRS.contains(&first))
}

impl OfferedNames {
    /// The denial of `attempt`, with a `[[dir]]` entry that would allow it where one can be
    /// offered.
    pub fn deny(&mut self, rules: &FileRules, attempt: &Attempt) -> Denial {
        let denial = Denial::guarded(
            attempt.intent.on(attempt.path),
            "no [[dir]] grant covers it",
        );
        match self.grant_for(rules, attempt) {
            Some(grant) => denial.with_fix("dir", grant),
            None => denial,
        }
    }

    fn grant_for(&mut self, rules: &FileRules, attempt: &Attempt) -> Option<DirGrant> {
        let Attempt {
            path,
            intent,
            is_dir,
            may_be_relative,
        } = *attempt;
        let (parent, name) = split(path);
        let top = path.split('/').nth(1).unwrap_or_default();
        if path.split('/').any(|name| name == "..") || path.contains(char::is_control) {
            return None;
        }
        // The guest means the host's own file, so the fix shows that one name and hides the rest.
        if SYSTEM_DIRS.contains(&top) {
            let hide = (parent != "/" && !NEVER_GRANTED.contains(&top))
                .then(|| self.all_but(rules, parent, name))
                .flatten()?;
            return Some(DirGrant {
                hide,
                ..DirGrant::plain(parent.into(), parent.to_owned(), intent)
            });
        }
        // Any other path is taken for one beside the policy. No mount means the policy's directory.
        let has_grants = rules.grants().iter().any(|(root, _)| !is_scratch(root));
        let mount = match parent {
            _ if is_within(path, DEFAULT_MOUNT) => None,
            _ if !has_grants && (may_be_relative || parent == "/") => None,
            _ if is_dir && !name.is_empty() => Some(path),
            "/" => return None,
            _ => Some(parent),
        };
        let beside_the_policy = format!(".{}", mount.unwrap_or_default());
        Some(DirGrant::plain(
            beside_the_policy.into(),
            mount.unwrap_or(DEFAULT_MOUNT).to_owned(),
            intent,
        ))
    }

    /// Patterns that hide the rest of the host's directory `dir`. `None` where that would hide part
    /// of another grant too.
    fn all_but(&mut self, rules: &FileRules, dir: &str, name: &str) -> Option<Patterns> {
        let offered = self.0.keys().filter(|other| *other != dir);
        let mut others = rules.grants().iter().map(|(root, _)| root).chain(offered);
        if others.any(|other| is_within(other, dir) || is_within(dir, other))
            || self.0.values().map(Vec::len).sum::<usize>() >= MAX_NAMES
        {
            return None;
        }
        let (lines, spared) = (
            self.0.entry(dir.to_owned()).or_default(),
            format!("!{}", exactly(name)?),
        );
        if !lines.contains(&spared) {
            lines.push(spared);
        }
        Patterns::new(
            std::iter::once("/*".to_owned())
                .chain(lines.iter().cloned())
                .collect(),
        )
        .ok()
    }
}
