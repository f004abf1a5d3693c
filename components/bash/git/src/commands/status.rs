//! `git status`.

use super::branch::{Tracking, detachment};
use crate::{
    diff::{self, Change, Source, renames},
    options::Options,
    output::{put, quoted},
    pathspec::Pathspec,
    refs::short_name,
    repository::Start,
    tree::{Files, Item},
    worktree::{Ignores, Listing, Worktree},
};
use anyhow::{Result, bail};
use bstr::BString;
use std::collections::BTreeMap;

pub const OPTIONS: &[&str] =
    &["s|short porcelain? long b|branch u|untracked-files? ignored z no-renames"];

pub struct Status<'a> {
    worktree: &'a Worktree<'a>,
    staged: Vec<Change>,
    unstaged: Vec<Change>,
    /// Each with its two letters and its words.
    conflicts: Vec<(BString, &'static str, &'static str)>,
    /// `None` if they were not looked for.
    others: Option<Listing>,
}

pub fn run(start: &Start, options: &Options) -> Result<()> {
    let repository = start.repository()?;
    let (worktree, paths) = (
        Worktree::open(&repository)?,
        Pathspec::new(&repository, &options.all_operands())?,
    );
    if options
        .value("porcelain")
        .is_some_and(|version| !["1", "v1"].contains(&version))
    {
        bail!("the sandbox's git has only --porcelain=v1");
    }
    let status = Status::of(&worktree, &paths, options)?;
    match options.last_of("s porcelain long").or(options.last_of("z")) {
        None | Some("long") => status.show_long(false),
        format => status.show_short(options, format == Some("s") && !options.has("z")),
    }
}

impl<'a> Status<'a> {
    pub fn of(worktree: &'a Worktree, paths: &Pathspec, options: &Options) -> Result<Self> {
        let (repository, index) = (worktree.repository, &worktree.index);
        let mut head: Files = repository.files_of(repository.head()?)?;
        head.retain(|path, _| !index.conflicts.contains_key(path));
        let paired = |changes| match options.has("no-renames") {
            true => Ok(changes),
            false => renames::find(Source::Repository(worktree), changes, renames::USUAL),
        };
        let usual = repository
            .config
            .get("status.showuntrackedfiles")
            .unwrap_or("normal");
        let mode = options
            .value("u")
            .unwrap_or(if options.has("u") { "all" } else { usual });
        let mut others = match mode {
            "no" => None,
            "normal" | "all" => {
                Some(worktree.untracked(paths, Some(Ignores::of(repository)?), mode == "normal")?)
            }
            _ => bail!("Invalid untracked files mode '{mode}'"),
        };
        match &mut others {
            Some(others) if !options.has("ignored") => others.ignored.clear(),
            Some(others) if mode == "all" => others.ignored = worktree.ignored_files(paths)?,
            _ => {}
        }
        let conflicts = index
            .conflicts
            .iter()
            .filter(|(path, _)| paths.matches(path));
        Ok(Self {
            worktree,
            staged: paired(diff::between(&head, &index.files(), paths))?,
            unstaged: paired(worktree.changes(paths)?)?,
            conflicts: conflicts
                .map(|(path, sides)| describe(path, sides))
                .collect(),
            others,
        })
    }

    pub fn show_long(&self, is_for_a_commit: bool) -> Result<()> {
        let repository = self.worktree.repository;
        let is_first = repository.head()?.is_none();
        match repository.branch()? {
            Some(branch) => {
                say!("On branch {}", short_name(&branch));
                Tracking::of(repository, &branch)?
                    .iter()
                    .for_each(|tracking| say!("{}\n", tracking.sentence()));
            }
            None => say!(
                "{}",
                detachment(repository)?.unwrap_or("Not currently on any branch.".to_owned())
            ),
        }
        if is_first {
            say!(
                "\n{}\n",
                if is_for_a_commit {
                    "Initial commit"
                } else {
                    "No commits yet"
                }
            );
        }
        let unstage = match is_first {
            true => "use \"git rm --cached <file>...\" to unstage",
            false => "use \"git restore --staged <file>...\" to unstage",
        };
        let add = |has_deletion| if has_deletion { "add/rm" } else { "add" };
        section(
            "Changes to be committed",
            &[unstage],
            self.staged.iter().map(|change| self.line(change)),
        );
        let resolve = match self
            .conflicts
            .iter()
            .any(|(_, letters, _)| letters.contains('D'))
        {
            true => "use \"git add/rm <file>...\" as appropriate to mark resolution",
            false => "use \"git add <file>...\" to mark resolution",
        };
        let conflicts = self
            .conflicts
            .iter()
            .map(|(path, _, words)| format!("{words:17}{}", self.shown(path)));
        section("Unmerged paths", &[unstage, resolve], conflicts);
        let update = format!(
            "use \"git {} <file>...\" to update what will be committed",
            add(self.unstaged.iter().any(|change| change.new.is_none()))
        );
        let discard = "use \"git restore <file>...\" to discard changes in working directory";
        section(
            "Changes not staged for commit",
            &[&update, discard],
            self.unstaged.iter().map(|change| self.line(change)),
        );
        match &self.others {
            Some(Listing { untracked, ignored }) => {
                for (title, flag, paths) in [
                    ("Untracked files", "", untracked),
                    ("Ignored files", " -f", ignored),
                ] {
                    let hint = format!(
                        "use \"git add{flag} <file>...\" to include in what will be committed"
                    );
                    section(
                        title,
                        &[&hint],
                        paths.iter().map(|path| self.shown(path).to_string()),
                    );
                }
            }
            None if self.staged.is_empty() => {}
            None => say!("Untracked files not listed (use -u option to show untracked files)"),
        }
        match &self.others {
            _ if !self.staged.is_empty() => {}
            _ if !self.unstaged.is_empty() || !self.conflicts.is_empty() => {
                say!("no changes added to commit (use \"git add\" and/or \"git commit -a\")");
            }
            Some(others) if !others.untracked.is_empty() => {
                say!(
                    "nothing added to commit but untracked files present (use \"git add\" to track)"
                );
            }
            _ if is_first => {
                say!("nothing to commit (create/copy files and use \"git add\" to track)")
            }
            None => say!("nothing to commit (use -u to show untracked files)"),
            Some(_) => say!("nothing to commit, working tree clean"),
        }
        Ok(())
    }

    fn show_short(&self, options: &Options, is_relative: bool) -> Result<()> {
        let (repository, is_raw) = (self.worktree.repository, options.has("z"));
        let end = if is_raw { "\0" } else { "\n" };
        if options.has("b") {
            let title = match repository.branch()? {
                None => "HEAD (no branch)".to_owned(),
                Some(branch) => {
                    let start = if repository.head()?.is_none() {
                        "No commits yet on "
                    } else {
                        ""
                    };
                    let tracking = Tracking::of(repository, &branch)?;
                    let distance = tracking
                        .as_ref()
                        .and_then(Tracking::distance)
                        .map(|it| format!(" [{it}]"));
                    let upstream = tracking.map(|tracking| format!("...{}", tracking.upstream));
                    format!(
                        "{start}{}{}{}",
                        short_name(&branch),
                        upstream.unwrap_or_default(),
                        distance.unwrap_or_default()
                    )
                }
            };
            put(format!("## {title}{end}"));
        }
        let mut tracked: BTreeMap<&BString, ([char; 2], Option<&BString>)> = BTreeMap::new();
        for (side, changes) in [&self.staged, &self.unstaged].into_iter().enumerate() {
            for change in changes {
                let (letters, from) = tracked.entry(&change.path).or_insert(([' '; 2], None));
                (letters[side], *from) = (
                    change.letter(),
                    from.or(change.renamed.as_ref().map(|it| &it.0)),
                );
            }
        }
        let tracked = tracked
            .into_iter()
            .map(|(path, (letters, from))| (path, String::from_iter(letters), from));
        let conflicts = self
            .conflicts
            .iter()
            .map(|(path, letters, _)| (path, letters.to_string(), None));
        let mut rows = Vec::from_iter(tracked.chain(conflicts));
        rows.sort();
        if let Some(Listing { untracked, ignored }) = &self.others {
            rows.extend(untracked.iter().map(|path| (path, "??".to_owned(), None)));
            rows.extend(ignored.iter().map(|path| (path, "!!".to_owned(), None)));
        }
        let shown = |path: &BString| match if is_relative {
            self.shown(path)
        } else {
            quoted(path)
        } {
            shown if shown.contains(&b' ') && shown[0] != b'"' => format!("\"{shown}\""),
            shown => shown.to_string(),
        };
        for (path, letters, from) in rows {
            put(letters + " ");
            match from {
                _ if is_raw => [Some(path), from]
                    .iter()
                    .flatten()
                    .for_each(|path| put([path, &b"\0"[..]].concat())),
                Some(from) => say!("{} -> {}", shown(from), shown(path)),
                None => say!("{}", shown(path)),
            }
        }
        Ok(())
    }

    fn line(&self, change: &Change) -> String {
        let words = match change.letter() {
            'A' => "new file:",
            'D' => "deleted:",
            'R' => "renamed:",
            'T' => "typechange:",
            _ => "modified:",
        };
        let from = change
            .renamed
            .as_ref()
            .map(|(from, _)| format!("{} -> ", self.shown(from)));
        format!(
            "{words:12}{}{}",
            from.unwrap_or_default(),
            self.shown(&change.path)
        )
    }

    fn shown(&self, path: &[u8]) -> BString {
        quoted(&self.worktree.repository.relative(path))
    }
}

fn section(title: &str, hints: &[&str], lines: impl Iterator<Item = String>) {
    let lines = String::from_iter(lines.map(|line| format!("\t{line}\n")));
    if !lines.is_empty() {
        say!(
            "{title}:\n{}{lines}",
            String::from_iter(hints.iter().map(|hint| format!("  ({hint})\n")))
        );
    }
}

fn describe(path: &BString, sides: &[Option<Item>; 3]) -> (BString, &'static str, &'static str) {
    let (letters, words) = match sides.map(|side| side.is_some()) {
        [_, false, false] => ("DD", "both deleted:"),
        [false, true, false] => ("AU", "added by us:"),
        [true, true, false] => ("UD", "deleted by them:"),
        [false, false, true] => ("UA", "added by them:"),
        [true, false, true] => ("DU", "deleted by us:"),
        [false, true, true] => ("AA", "both added:"),
        [true, true, true] => ("UU", "both modified:"),
    };
    (path.clone(), letters, words)
}
