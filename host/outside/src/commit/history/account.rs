//! What has happened in a git directory, as branches and commits.

use crate::{
    commit::NOT_SHOWN,
    git::{Commit, Objects, Outline, differing_paths, malformed},
};
use gix_hash::ObjectId;
use std::{collections::HashSet, io};
use wasmhost_policy::{FileRules, join, split, text};

/// Past this, commits are left out. The line of a ref that moves or goes never is.
const MAX_DETAIL_LINES: usize = 5_000;
const MAX_LINES: usize = 100_000;
const MAX_FETCHED: usize = 20;

pub(super) struct Account<'a> {
    rules: &'a FileRules,
    /// The real path of the working tree.
    top: &'a str,
    lines: Vec<String>,
    /// Of new tags, and of remotes' new branches.
    fetched: Vec<String>,
    told: HashSet<String>,
    /// The commits whose parents git will not look at.
    pub(super) shallow: HashSet<ObjectId>,
}

impl<'a> Account<'a> {
    pub(super) fn new(rules: &'a FileRules, git_dir: &'a str) -> Self {
        Self {
            rules,
            top: split(git_dir).0,
            lines: Vec::new(),
            fetched: Vec::new(),
            told: HashSet::new(),
            shallow: HashSet::new(),
        }
    }

    pub(super) fn note(&mut self, line: String) {
        self.lines.push(line);
    }

    pub(super) fn deleted(&mut self, name: &str, old: Option<String>) {
        let line = format!(
            "{} is deleted; it was {:.12}",
            title(name),
            old.unwrap_or_default()
        );
        self.note(line);
    }

    /// `start` is where the ref was, or else where `HEAD` was.
    pub(super) fn moved(
        &mut self,
        name: &str,
        old: Option<String>,
        (start, new): (Option<ObjectId>, ObjectId),
        objects: &Objects,
    ) -> io::Result<Outline> {
        let (title, short) = (title(name), new.to_hex_with_len(12));
        let line = match &old {
            Some(old) => format!("{title} moves from {old:.12} to {short}"),
            None => format!("{title} is new, at {short}"),
        };
        if name.starts_with("refs/remotes/") || (name.starts_with("refs/tags/") && old.is_none()) {
            if old.is_some() {
                &mut self.lines
            } else {
                &mut self.fetched
            }
            .push(line);
            return Ok(Outline::default());
        }
        let outline = Outline::of(objects, new, &self.shallow)?;
        for base in outline
            .bases
            .iter()
            .filter(|_| !name.starts_with("refs/tags/"))
        {
            objects.parents_of(*base)?.ok_or_else(|| {
                malformed(format!(
                    "it leads to {base}, which is no commit of the repository"
                ))
            })?;
        }
        let is_forward = old.is_none_or(|old| outline.bases.iter().any(|it| *it == old));
        self.note(
            line + if is_forward {
                ""
            } else {
                ", and not just by the commits below"
            },
        );
        let mut is_cut = outline.is_cut;
        for commit in &outline.commits {
            is_cut |= self.lines.len() >= MAX_DETAIL_LINES;
            if self.lines.len() < MAX_DETAIL_LINES && self.told.insert(commit.id.clone()) {
                self.tell(commit, objects)?;
            }
        }
        self.lines
            .extend(is_cut.then(|| format!("  and earlier commits, {NOT_SHOWN}")));
        let other_bases = outline
            .bases
            .iter()
            .filter(|it| ![start, Some(new)].contains(&Some(**it)));
        let other_bases = Vec::from_iter(other_bases.map(|id| id.to_hex_with_len(12).to_string()));
        if !other_bases.is_empty() {
            self.note(format!(
                "  on top of {}",
                text::shorten(&other_bases.join(", "), 200)
            ));
        }
        // A merge, or a commit that was there, can change what no commit above is shown to.
        if let Some(start) = start {
            let trees = [objects.tree_of(start)?, objects.tree_of(new)?];
            let (paths, are_all) = differing_paths(objects, trees, &|path| self.is_guarded(path))?;
            let paths = paths
                .iter()
                .take(MAX_FETCHED)
                .map(|path| format!("  in all, it changes what is GUARDED by the policy: {path}"));
            self.lines.extend(
                paths.chain(
                    (!are_all).then(|| format!("  and more that may be GUARDED, {NOT_SHOWN}")),
                ),
            );
        }
        Ok(outline)
    }

    pub(super) fn staged(&mut self, name: &str, paths: Vec<String>) {
        self.note(format!(
            "{name} differs in {}",
            text::count(paths.len(), "file")
        ));
        let guarded = Vec::from_iter(
            paths
                .iter()
                .filter(|path| self.is_guarded(path))
                .map(|path| self.path_line(path)),
        );
        self.lines.extend(guarded.into_iter().take(MAX_FETCHED));
    }

    pub(super) fn lines(mut self) -> io::Result<Vec<String>> {
        if self.lines.len() > MAX_LINES {
            return Err(malformed("it moves too many refs to review"));
        }
        let more = self
            .fetched
            .drain(MAX_FETCHED.min(self.fetched.len())..)
            .count();
        let more =
            (more > 0).then(|| format!("and {}, {NOT_SHOWN}", text::count(more, "more new ref")));
        let lines = self.lines.into_iter().chain(self.fetched).chain(more);
        Ok(lines
            .map(|line| text::visible(&line).into_owned())
            .collect())
    }

    fn tell(&mut self, commit: &Commit, objects: &Objects) -> io::Result<()> {
        let (paths, are_all) = commit.paths(objects)?;
        self.note(format!("  {commit}"));
        self.lines.extend(Vec::from_iter(
            paths.iter().map(|path| self.path_line(path)),
        ));
        self.lines
            .extend((!are_all).then(|| format!("    and more paths, {NOT_SHOWN}")));
        Ok(())
    }

    fn path_line(&self, path: &str) -> String {
        format!(
            "    {}{path}",
            if self.is_guarded(path) {
                "GUARDED by the policy: "
            } else {
                ""
            }
        )
    }

    /// The working tree's file could not have changed so.
    fn is_guarded(&self, path: &str) -> bool {
        let real = join(self.top, path);
        self.rules.root_of(&real).is_some() && self.rules.decide_write(None, &real, false).is_err()
    }
}

fn title(name: &str) -> String {
    let kinds = [
        ("refs/heads/", "the branch "),
        ("refs/tags/", "the tag "),
        ("refs/remotes/", ""),
        ("refs/", "the "),
    ];
    let titled = kinds
        .iter()
        .find_map(|(start, kind)| Some(format!("{kind}{}", name.strip_prefix(start)?)));
    titled.unwrap_or_else(|| name.to_owned())
}
