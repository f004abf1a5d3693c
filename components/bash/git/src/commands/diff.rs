//! `git diff`.

use crate::{
    diff::{self, Change, Source, Style},
    files,
    history::{peel, revision::Range},
    options::Options,
    output::exit_if,
    pathspec::Pathspec,
    repository::Start,
    store,
    tree::{FILE, Files, Item},
    worktree::Worktree,
};
use anyhow::{Context, Result, bail};
use gix_object::Kind;
use std::rc::Rc;

pub const OPTIONS: &[&str] = &[diff::OPTIONS, "cached|staged exit-code quiet no-index"];

pub fn run(start: &Start, options: &Options) -> Result<()> {
    let (style, operands) = (Style::new(options, "p")?, options.all_operands());
    if options.has("no-index") || (operands.len() == 2 && !start.is_in_repository()) {
        return two_files(start, &operands, options, &style);
    }
    let repository = start.repository()?;
    let (worktree, store) = (Worktree::open(&repository)?, &repository.store);
    let (ranges, paths) = repository.ranges_and_paths(options)?;
    let paths = Pathspec::new(&repository, &paths)?;
    let trees = |old, new| {
        diff::between_trees(
            store,
            [peel(store, old, Kind::Tree)?, peel(store, new, Kind::Tree)?],
            &paths,
        )
    };
    let changes = match (&ranges[..], options.has("cached")) {
        ([], false) => with_conflicts(&worktree, worktree.changes(&paths)?, &paths),
        ([], true) => to_index(&worktree, repository.files_of(repository.head()?)?, &paths),
        ([Range::One(id)], true) => to_index(&worktree, repository.files_of(Some(*id))?, &paths),
        ([Range::One(id)], false) => {
            to_worktree(&worktree, &repository.files_of(Some(*id))?, &paths)?
        }
        ([Range::One(old), Range::One(new)] | [Range::Between(old, new)], _) => trees(*old, *new)?,
        ([Range::Apart(_, new, base)], _) => trees(base.context("no merge base")?, *new)?,
        _ => bail!("the sandbox's git compares at most two commits"),
    };
    let source = Source::Repository(&worktree);
    let changes = style.select(source, changes)?;
    if !options.has("quiet") {
        style.show(source, &changes)?;
    }
    exit_if(!changes.is_empty() && (options.has("quiet") || options.has("exit-code")))
}

pub fn to_worktree(worktree: &Worktree, old: &Files, paths: &Pathspec) -> Result<Vec<Change>> {
    let (mut new, mut unstored) = (worktree.index.files(), Files::new());
    for change in worktree.changes(paths)? {
        new.remove(&change.path);
        unstored.extend(change.new.map(|item| (change.path, item)));
    }
    for path in worktree.index.conflicts.keys() {
        unstored.extend(worktree.item(path)?.map(|item| (path.clone(), item)));
    }
    new.extend(unstored.clone());
    let mut changes = diff::between(old, &new, paths);
    changes
        .iter_mut()
        .for_each(|change| change.is_unstored = unstored.contains_key(&change.path));
    Ok(changes)
}

fn to_index(worktree: &Worktree, mut old: Files, paths: &Pathspec) -> Vec<Change> {
    old.retain(|path, _| !worktree.index.conflicts.contains_key(path));
    with_conflicts(
        worktree,
        diff::between(&old, &worktree.index.files(), paths),
        paths,
    )
}

fn with_conflicts(worktree: &Worktree, mut changes: Vec<Change>, paths: &Pathspec) -> Vec<Change> {
    let conflicts = worktree.index.conflicts_in(paths);
    changes.extend(conflicts.map(|path| Change::new(path.clone(), None, None)));
    changes.sort_by(|a, b| a.path.cmp(&b.path));
    changes
}

fn two_files(start: &Start, operands: &[String], options: &Options, style: &Style) -> Result<()> {
    let [old, new] = operands else {
        fail!(129, "usage: git diff --no-index [<options>] <file> <file>");
    };
    let mut contents = Vec::new();
    let mut read = |typed: &str| {
        if typed == "/dev/null" {
            return anyhow::Ok(None);
        }
        let content = files::read(&files::absolute(&start.directory, typed))?;
        let id = store::hash(Kind::Blob, &content)?;
        contents.push((id, Rc::new(content)));
        Ok(Some(Item { mode: FILE, id }))
    };
    let mut change = Change::new(new.as_str().into(), read(old)?, read(new)?);
    match (change.old, change.new) {
        (Some(_), Some(_)) => change.renamed = Some((old.as_str().into(), 0)),
        (_, None) => change.path = old.as_str().into(),
        _ => {}
    }
    let differs = change.old != change.new;
    if differs && !options.has("quiet") {
        style.show(Source::Given(&contents), &[change])?;
    }
    exit_if(differs)
}
