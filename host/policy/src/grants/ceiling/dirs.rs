//! A policy's `[[dir]]` grants against a ceiling's, by their real paths.

use super::{Comparison, require_labels};
use crate::{
    files::{DirGrant, Patterns, fold, is_within, relative},
    grants::Grants,
    narrowing::{Narrowed, require},
};
use std::path::Path;

type Placed<'a> = (String, &'a DirGrant);

impl Comparison<'_> {
    /// What is granted changes only at the top of a grant, so each such place stands for all below it.
    pub(super) fn compare_dirs(&self, real: &dyn Fn(&Path) -> String) -> Narrowed<()> {
        fn place<'a>(grants: &'a Grants, real: &dyn Fn(&Path) -> String) -> Vec<Placed<'a>> {
            grants
                .dirs
                .iter()
                .map(|grant| (real(&grant.path), grant))
                .collect()
        }
        let (ours, theirs) = (place(self.policy, real), place(self.ceiling, real));
        for (top, _) in ours.iter().chain(&theirs) {
            let (ours, theirs) = (holding(&ours, top), holding(&theirs, top));
            if !ours.is_empty() {
                self.compare_at(top, &ours, &theirs)?;
            }
        }
        Ok(())
    }

    /// `ours` and `theirs` are the grants that hold `top`.
    fn compare_at(&self, top: &str, ours: &[&Placed], theirs: &[&Placed]) -> Narrowed<()> {
        let subject = format!("the directory {top}");
        require(
            !theirs.is_empty(),
            &subject,
            "no [[dir]] of the ceiling holds it",
        )?;
        let is_kept = |root: &str, guards: &Patterns, own: fn(&DirGrant) -> &Patterns| {
            lost_line(
                top,
                (root, guards),
                &Vec::from_iter(ours.iter().map(|it| (&*it.0, own(it.1)))),
            )
        };
        let require_kept = |key: &str, lost: Option<String>| match lost {
            Some(line) => require(
                false,
                &subject,
                format!("the ceiling's `{key}` has {line:?}"),
            ),
            None => Ok(()),
        };
        for (root, grant) in theirs {
            require_kept("hide", is_kept(root, &grant.hide, |own| &own.hide))?;
            require_labels(&subject, &grant.flow, |label| {
                ours.iter().any(|(_, own)| own.flow.labels.contains(label))
            })?;
        }
        let writing = Vec::from_iter(innermost(ours).filter(|grant| grant.is_writable()));
        if writing.is_empty() {
            return Ok(());
        }
        let subject = format!("writing to {top}");
        let is_writable = innermost(theirs).all(DirGrant::is_writable);
        require(is_writable, &subject, "the ceiling grants only reading")?;
        for (root, grant) in theirs {
            require_kept("protect", is_kept(root, &grant.protect, |own| &own.protect))?;
            let is_lifted = grant.git.lines().len() > 1 && !grant.git.matches(".git", true);
            let keeps_git = is_kept(root, &grant.git, |own| &own.git).is_none();
            require(keeps_git, &subject, "the ceiling protects .git")?;
            require(
                grant.commits || is_lifted || !ours.iter().any(|(_, own)| own.commits),
                &subject,
                "the ceiling does not say git = \"commit\"",
            )?;
        }
        // Data may be written wherever reading it back would set its label again.
        let is_open = |label: &str| {
            let is_carried = |(_, grant): &&Placed| grant.flow.labels.iter().any(|it| it == label);
            theirs.iter().any(is_carried)
                || innermost(theirs).any(|it| it.flow.admits(label, false))
        };
        let carried = ours.iter().map(|(_, own)| crate::flow::Flow {
            accepts: None,
            ..own.flow.clone()
        });
        let mut flows = carried.chain(writing.iter().map(|own| own.flow.clone()));
        flows.try_for_each(|flow| self.require_closed(&subject, &flow, is_open))
    }
}

fn holding<'a>(grants: &'a [Placed<'a>], path: &str) -> Vec<&'a Placed<'a>> {
    grants
        .iter()
        .filter(|(root, _)| is_within(path, root))
        .collect()
}

fn innermost<'a>(grants: &'a [&Placed]) -> impl Iterator<Item = &'a DirGrant> {
    let longest = grants.iter().map(|(root, _)| root.len()).max();
    let inner = grants
        .iter()
        .filter(move |(root, _)| Some(root.len()) == longest);
    inner.map(|(_, grant)| *grant)
}

/// A line of the ceiling's `guards`, which start at `root`, that none of `own` keeps at and below `top`.
///
/// The last line that matches decides. So a line is kept by the same line, if each exception after that
/// comes after the ceiling's too.
fn lost_line(
    top: &str,
    (root, guards): (&str, &Patterns),
    own: &[(&str, &Patterns)],
) -> Option<String> {
    let covers_top = |(root, patterns): &(&str, &Patterns)| {
        relative(top, root)
            .is_some_and(|inside| !inside.is_empty() && patterns.covers(inside, true))
    };
    if own.iter().any(covers_top) {
        return None;
    } else if covers_top(&(root, guards)) {
        return relative(top, root).map(str::to_owned);
    }
    let lines = Vec::from_iter(guards.lines().iter().map(|line| rooted(root, line)));
    let is_kept = |index: usize, (root, patterns): &(&str, &Patterns)| {
        let own = Vec::from_iter(patterns.lines().iter().map(|line| rooted(root, line)));
        own.iter()
            .rposition(|line| *line == lines[index])
            .is_some_and(|place| {
                let mut exceptions = own[place..].iter().filter(|line| line.is_exception);
                exceptions.all(|line| lines[index..].contains(line))
            })
    };
    let mut needed =
        (0..lines.len()).filter(|index| !lines[*index].is_exception && lines[*index].reaches(top));
    let lost = needed.find(|index| !own.iter().any(|own| is_kept(*index, own)));
    lost.map(|index| guards.lines()[index].clone())
}

/// A pattern in a form that means the same in any grant.
#[derive(PartialEq)]
struct Rooted {
    is_exception: bool,
    /// A name that matches at any depth, or else a whole real path.
    text: String,
}

fn rooted(root: &str, line: &str) -> Rooted {
    let pattern = line.strip_prefix('!').unwrap_or(line);
    let name = pattern.strip_prefix("**/").unwrap_or(pattern);
    let is_name = !name.trim_end_matches('/').contains('/');
    let inside = pattern.trim_start_matches('/');
    Rooted {
        is_exception: pattern.len() < line.len(),
        text: match is_name {
            true => name.to_owned(),
            // A wildcard in a real name is none, so it must not compare equal to one.
            false => format!(
                "{}/{inside}",
                root.trim_end_matches('/').replace(is_special, "\0")
            ),
        },
    }
}

impl Rooted {
    /// False only if it matches nothing at or below `top`.
    fn reaches(&self, top: &str) -> bool {
        let (pattern, top) = (fold(&self.text), fold(top));
        let literal = pattern
            .split('/')
            .take_while(|name| !name.contains(is_special) && !name.contains('\0'));
        let mut pairs = literal
            .zip(top.split('/'))
            .filter(|(name, _)| !name.is_empty());
        !pattern.starts_with('/') || pairs.all(|(ours, theirs)| theirs.is_empty() || ours == theirs)
    }
}

fn is_special(c: char) -> bool {
    "*?[]{}\\".contains(c)
}
