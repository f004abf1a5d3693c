//! `git log` and `git show`.

use super::grep::{Syntax, expression};
use crate::{
    diff::{self, Change, Source, Style, lines, renames},
    history::{self, Commit, Divergence, Queue, format, format::Format, peel, revision::Range},
    options::Options,
    output::put,
    pathspec::Pathspec,
    refs::short_name,
    repository::{Repository, Start, parse_date},
    store::HASH,
    tree,
    worktree::Worktree,
};
use anyhow::{Result, bail, ensure};
use bstr::ByteSlice;
use gix_hash::ObjectId;
use gix_object::{Kind, TagRef};
use regex::bytes::Regex;
use std::collections::HashSet;

pub const OPTIONS: &[&str] = &[
    diff::OPTIONS,
    format::OPTIONS,
    "#|n|max-count= skip= all first-parent no-merges merges reverse follow graph author= grep= \
     i|regexp-ignore-case E|extended-regexp F|fixed-strings since|after= until|before= S= G= quiet",
];

struct Log<'a> {
    worktree: &'a Worktree<'a>,
    options: &'a Options,
    format: Format<'a>,
    style: Style,
    paths: Pathspec,
    has_shown: bool,
}

/// What a commit must have to be shown.
struct Filter {
    authors: Vec<Regex>,
    messages: Vec<Regex>,
    changed_line: Option<Regex>,
    times: std::ops::RangeInclusive<i64>,
}

pub fn log(start: &Start, options: &Options) -> Result<()> {
    let repository = start.repository()?;
    let (worktree, (ranges, paths)) = (
        Worktree::open(&repository)?,
        repository.ranges_and_paths(options)?,
    );
    ensure!(
        !options.has("follow") || paths.len() == 1,
        "--follow requires exactly one pathspec"
    );
    Log::new(&worktree, options, &paths, "")?.walk(&ranges)
}

pub fn show(start: &Start, options: &Options) -> Result<()> {
    let repository = start.repository()?;
    let (worktree, (ranges, paths)) = (
        Worktree::open(&repository)?,
        repository.ranges_and_paths(options)?,
    );
    let mut log = Log::new(
        &worktree,
        options,
        &paths,
        if options.has("quiet") { "" } else { "p" },
    )?;
    if options.has("#") || ranges.iter().any(|range| !matches!(range, Range::One(_))) {
        return log.walk(&ranges);
    }
    if ranges.is_empty() {
        return log.show_object(head_of(&repository)?, "HEAD");
    }
    for (range, typed) in ranges.iter().zip(&options.operands) {
        if let Range::One(id) = range {
            log.show_object(*id, typed)?;
        }
    }
    Ok(())
}

impl<'a> Log<'a> {
    fn new(
        worktree: &'a Worktree,
        options: &'a Options,
        paths: &[String],
        usual: &str,
    ) -> Result<Self> {
        Ok(Self {
            worktree,
            options,
            format: Format::new(worktree.repository, options)?,
            style: Style::new(options, usual)?,
            paths: Pathspec::new(worktree.repository, paths)?,
            has_shown: false,
        })
    }

    fn walk(&mut self, ranges: &[Range]) -> Result<()> {
        let (options, store) = (self.options, &self.worktree.repository.store);
        let [tips, excluded] = self.ends(ranges)?;
        let bounds = (!excluded.is_empty())
            .then(|| Divergence::of(store, &tips, &excluded))
            .transpose()?;
        let (mut queue, mut seen, mut next) = (Queue::default(), HashSet::new(), tips);
        let (filter, mut held) = (Filter::new(options)?, Vec::new());
        let (mut skipped, mut left) = (
            options.number("skip")?.unwrap_or(0),
            options.number("#")?.unwrap_or(usize::MAX),
        );
        while left > 0 {
            for id in next
                .drain(..)
                .filter(|id| bounds.as_ref().is_none_or(|it| it.is_only_ours(*id)))
            {
                if seen.insert(id) {
                    queue.push(Commit::read(store, id)?);
                }
            }
            let Some(commit) = queue.pop() else { break };
            if commit.committer.time.seconds < *filter.times.start() {
                continue;
            }
            let touches_paths;
            (next, touches_paths) = self.parents_to_follow(&commit)?;
            let changes = match touches_paths && filter.admits(&commit, options) {
                true => self.changes(&commit, filter.changed_line.as_ref())?,
                false => None,
            };
            let Some(changes) = changes else { continue };
            if skipped > 0 {
                skipped -= 1;
                continue;
            }
            left -= 1;
            if options.has("reverse") || options.has("graph") {
                held.push((commit, changes));
            } else {
                self.show_commit(&commit, &changes)?;
            }
        }
        if options.has("graph") {
            let is_line = held
                .windows(2)
                .all(|pair| pair[0].0.parents == [pair[1].0.id]);
            let is_plain = self.format.is_oneline() && !self.style.shows_anything();
            ensure!(
                is_line && is_plain,
                "the sandbox's git draws --graph only with --oneline, of history with no fork; leave it out, and add --format='%h %p %s' to see parents"
            );
        } else {
            held.reverse();
        }
        held.iter()
            .try_for_each(|(commit, changes)| self.show_commit(commit, changes))
    }

    /// The commits to start from, and those whose history is left out.
    fn ends(&self, ranges: &[Range]) -> Result<[Vec<ObjectId>; 2]> {
        let (repository, mut tips, mut excluded) =
            (self.worktree.repository, Vec::new(), Vec::new());
        let commit = |id: &ObjectId| peel(&repository.store, *id, Kind::Commit);
        if self.options.has("all") {
            tips.extend(
                repository
                    .refs("refs/")?
                    .values()
                    .flat_map(commit)
                    .chain(repository.head()?),
            );
        } else if ranges.is_empty() {
            tips.push(head_of(repository)?);
        }
        for range in ranges {
            let (wanted, unwanted) = match *range {
                Range::One(id) => (vec![id], None),
                Range::Not(id) => (vec![], Some(id)),
                Range::Between(old, new) => (vec![new], Some(old)),
                Range::Apart(old, new, base) => (vec![old, new], base),
            };
            tips.extend(wanted.iter().map(commit).collect::<Result<Vec<_>>>()?);
            excluded.extend(unwanted.as_ref().map(commit).transpose()?);
        }
        Ok([tips, excluded])
    }

    /// Also says whether it changes the paths. If one parent has them alike, only that is followed.
    fn parents_to_follow(&self, commit: &Commit) -> Result<(Vec<ObjectId>, bool)> {
        let (store, mut parents) = (&self.worktree.repository.store, commit.parents.clone());
        parents.truncate(if self.options.has("first-parent") {
            1
        } else {
            usize::MAX
        });
        if self.paths.is_empty() {
            return Ok((parents, true));
        }
        let differs = |tree| {
            anyhow::Ok(!diff::between_trees(store, [tree, commit.tree], &self.paths)?.is_empty())
        };
        for parent in &parents {
            if !differs(Commit::read(store, *parent)?.tree)? {
                return Ok((vec![*parent], false));
            }
        }
        let touches = !parents.is_empty() || differs(HASH.empty_tree())?;
        Ok((parents, touches))
    }

    /// `None` if the commit is not to be shown, for what it changes.
    fn changes(
        &mut self,
        commit: &Commit,
        changed_line: Option<&Regex>,
    ) -> Result<Option<Vec<Change>>> {
        let (options, store, source) = (
            self.options,
            &self.worktree.repository.store,
            Source::Repository(self.worktree),
        );
        let must_change = changed_line.is_some() || options.has("S") || self.style.is_filtered();
        let is_merge = commit.parents.len() > 1 && !options.has("first-parent");
        if is_merge || !(must_change || self.style.shows_anything() || options.has("follow")) {
            return Ok((!must_change).then(Vec::new));
        }
        let trees = [commit.parent_tree(store)?, commit.tree];
        let mut changes = diff::between_trees(store, trees, &self.paths)?;
        if let ([added @ Change { old: None, .. }], true) = (&changes[..], options.has("follow")) {
            let mut all = diff::between_trees(store, trees, &Pathspec::default())?;
            all.retain(|change| change.new.is_none() || change.path == added.path);
            changes = renames::find(source, all, renames::USUAL)?;
            changes.retain(|change| change.new.is_some());
            self.paths = Pathspec::exactly(changes[0].old_path());
        }
        let mut kept = Vec::new();
        for change in self.style.select(source, changes)? {
            let sides = || anyhow::Ok([source.content(&change, 0)?, source.content(&change, 1)?]);
            let is_wanted = match (options.value("S"), changed_line) {
                (Some(text), _) => sides()
                    .map(|[old, new]| old.find_iter(text).count() != new.find_iter(text).count())?,
                (_, Some(line)) => sides().map(|[old, new]| changes_a_line(&old, &new, line))?,
                _ => true,
            };
            kept.extend(is_wanted.then_some(change));
        }
        Ok((!must_change || !kept.is_empty()).then_some(kept))
    }

    fn show_commit(&mut self, commit: &Commit, changes: &[Change]) -> Result<()> {
        if std::mem::replace(&mut self.has_shown, true) && self.format.is_separated() {
            say!();
        }
        put(if self.options.has("graph") { "* " } else { "" });
        self.format.show(commit)?;
        if changes.is_empty() || !self.style.shows_anything() {
            return Ok(());
        }
        if !self.format.is_oneline() && !self.format.is_empty() {
            say!(
                "{}",
                if self.style.patch && self.style.stat.is_some() {
                    "---"
                } else {
                    ""
                }
            );
        }
        self.style.show(Source::Repository(self.worktree), changes)
    }

    fn show_object(&mut self, id: ObjectId, typed: &str) -> Result<()> {
        let store = &self.worktree.repository.store;
        let object = store.read(id)?;
        match object.kind {
            Kind::Blob => put(&*object.data),
            Kind::Tree => {
                say!("tree {typed}\n");
                for (name, item) in tree::entries(store, id)? {
                    say!(
                        "{name}{}",
                        if item.mode == tree::DIRECTORY {
                            "/"
                        } else {
                            ""
                        }
                    );
                }
            }
            Kind::Tag => {
                let tag = TagRef::from_bytes(&object.data, HASH)?;
                say!("tag {}", tag.name);
                if let Some(tagger) = tag.tagger()?.map(history::owned) {
                    say!(
                        "Tagger: {} <{}>\nDate:   {}",
                        tagger.name,
                        tagger.email,
                        self.format.date(tagger.time)?
                    );
                }
                put(object
                    .data
                    .find("\n\n")
                    .map_or(&[][..], |gap| &object.data[gap + 1..]));
                self.has_shown = true;
                return self.show_object(tag.target(), typed);
            }
            Kind::Commit => {
                let commit = Commit::read(store, id)?;
                if commit.parents.len() > 1
                    && self.style.shows_anything()
                    && !self.options.has("first-parent")
                {
                    warn!(
                        "note: the sandbox's git shows what a merge changed only with --first-parent"
                    );
                }
                if let Some(changes) = self
                    .changes(&commit, None)?
                    .filter(|it| self.paths.is_empty() || !it.is_empty())
                {
                    self.show_commit(&commit, &changes)?;
                }
            }
        }
        Ok(())
    }
}

impl Filter {
    fn new(options: &Options) -> Result<Self> {
        let all = |key, syntax| {
            options
                .values(key)
                .map(|text| expression(text, syntax, options.has("i")))
                .collect::<Result<Vec<_>>>()
        };
        let time = |key, usual| {
            options
                .value(key)
                .map_or(Ok(usual), |text| parse_date(text).map(|time| time.seconds))
        };
        Ok(Self {
            authors: all("author", Syntax::of(options))?,
            messages: all("grep", Syntax::of(options))?,
            changed_line: all("G", Syntax::Extended)?.pop(),
            times: time("since", i64::MIN)?..=time("until", i64::MAX)?,
        })
    }

    fn admits(&self, commit: &Commit, options: &Options) -> bool {
        let has = |wanted: &[Regex], text: &[u8]| {
            wanted.is_empty() || wanted.iter().any(|it| it.is_match(text))
        };
        self.times.contains(&commit.committer.time.seconds)
            && !options.has(if commit.parents.len() > 1 {
                "no-merges"
            } else {
                "merges"
            })
            && has(&self.messages, &commit.message)
            && has(
                &self.authors,
                format!("{} <{}>", commit.author.name, commit.author.email).as_bytes(),
            )
    }
}

fn changes_a_line(old: &[u8], new: &[u8], wanted: &Regex) -> bool {
    let (hunks, old, new) = (
        lines::compare_plainly(old, new),
        lines::split(old),
        lines::split(new),
    );
    let mut changed = hunks
        .into_iter()
        .flat_map(|hunk| old[hunk.old].iter().chain(&new[hunk.new]));
    changed.any(|line| wanted.is_match(line))
}

fn head_of(repository: &Repository) -> Result<ObjectId> {
    match (repository.head()?, repository.branch()?.unwrap_or_default()) {
        (Some(head), _) => Ok(head),
        (None, branch) => bail!(
            "your current branch '{}' does not have any commits yet",
            short_name(&branch)
        ),
    }
}
