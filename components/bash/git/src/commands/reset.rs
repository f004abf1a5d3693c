//! `git reset` and `git restore`.

use crate::{
    history::{Commit, peel, revision::Range},
    options::Options,
    output::exit_if,
    pathspec::Pathspec,
    repository::Start,
    tree::Files,
    worktree::{Edits, Worktree},
};
use anyhow::{Context, Result, bail, ensure};
use bstr::BString;
use std::collections::BTreeSet;

pub const RESET: &[&str] = &["soft mixed hard q|quiet"];
pub const RESTORE: &[&str] = &["s|source= S|staged W|worktree q|quiet"];

pub fn reset(start: &Start, options: &Options) -> Result<()> {
    let repository = start.repository()?;
    let (mut worktree, store, head) = (
        Worktree::open(&repository)?,
        &repository.store,
        repository.head()?,
    );
    let (ranges, paths) = repository.ranges_and_paths(options)?;
    let (paths, mode) = (
        Pathspec::new(&repository, &paths)?,
        options.last_of("soft mixed hard").unwrap_or("mixed"),
    );
    ensure!(
        paths.is_empty() || mode == "mixed",
        "Cannot do {mode} reset with paths."
    );
    let (target, typed) = match ranges[..] {
        [] => (head, "HEAD"),
        [Range::One(id)] => (
            Some(peel(store, id, gix_object::Kind::Commit)?),
            &*options.operands[0],
        ),
        _ => bail!("reset takes one commit"),
    };
    let (files, moved_to) = (
        repository.files_of(target)?,
        target.filter(|_| paths.is_empty() && target != head),
    );
    if moved_to.is_some() {
        repository.require_writable()?;
    }
    match mode {
        "hard" => worktree.reset(&files, &paths)?,
        "mixed" => reset_index(&mut worktree, &files, &paths),
        _ => {}
    }
    worktree.save()?;
    if let Some(id) = moved_to {
        head.iter()
            .try_for_each(|head| repository.write_ref("ORIG_HEAD", *head, ""))?;
        repository.advance(id, &format!("reset: moving to {typed}"))?;
    }
    match (mode, target) {
        _ if options.has("q") => {}
        ("hard", Some(id)) => say!("HEAD is now at {}", Commit::read(store, id)?.line(store)),
        ("mixed", _) => {
            for (number, change) in worktree.changes(&Pathspec::default())?.iter().enumerate() {
                let title = if number == 0 {
                    "Unstaged changes after reset:\n"
                } else {
                    ""
                };
                say!("{title}{}\t{}", change.letter(), change.path);
            }
        }
        _ => {}
    }
    Ok(())
}

pub fn restore(start: &Start, options: &Options) -> Result<()> {
    let repository = start.repository()?;
    let (mut worktree, paths) = (
        Worktree::open(&repository)?,
        Pathspec::new(&repository, &options.all_operands())?,
    );
    ensure!(!paths.is_empty(), "you must specify path(s) to restore");
    let source = options
        .value("s")
        .or(options.has("S").then_some("HEAD"))
        .map(|typed| {
            repository.files_of(Some(
                repository
                    .revision(typed)?
                    .with_context(|| format!("could not resolve {typed}"))?,
            ))
        });
    let (source, mut known) = (source.transpose()?, worktree.index.paths());
    known.extend(source.iter().flat_map(|files| files.keys().cloned()));
    require_matched(&paths, &known)?;
    match (&source, options.has("S"), options.has("W")) {
        (Some(files), true, true) => worktree.reset(files, &paths)?,
        (Some(files), true, false) => reset_index(&mut worktree, files, &paths),
        _ => worktree.write_files(&differing_files(&worktree, source.as_ref(), &paths, false)?)?,
    }
    worktree.save()
}

/// What makes the working tree that of `source`, or else of the index. `with_index` adds the paths at which
/// only the index differs.
pub fn differing_files(
    worktree: &Worktree,
    source: Option<&Files>,
    paths: &Pathspec,
    with_index: bool,
) -> Result<Edits> {
    let (index, mut edits) = (&worktree.index, Edits::new());
    if source.is_none()
        && let Some(path) = index.conflicts_in(paths).next()
    {
        fail!(1, "error: path '{path}' is unmerged");
    }
    let known = BTreeSet::from_iter(
        index
            .paths()
            .into_iter()
            .chain(source.into_iter().flat_map(Files::keys).cloned()),
    );
    for path in known.into_iter().filter(|path| paths.matches(path)) {
        let item = source.map_or(index.get(&path), |files| files.get(&path).copied());
        if worktree.item(&path)? != item || (with_index && index.get(&path) != item) {
            edits.insert(path, item);
        }
    }
    Ok(edits)
}

pub fn require_matched(paths: &Pathspec, known: &[BString]) -> Result<()> {
    let unmatched = paths.unmatched(known);
    unmatched.iter().for_each(|(typed, _)| {
        warn!("error: pathspec '{typed}' did not match any file(s) known to git")
    });
    exit_if(!unmatched.is_empty())
}

pub fn reset_index(worktree: &mut Worktree, files: &Files, paths: &Pathspec) {
    let gone = worktree
        .index
        .paths()
        .into_iter()
        .filter(|path| !files.contains_key(path));
    let wanted = gone
        .map(|path| (path, None))
        .chain(files.iter().map(|(path, item)| (path.clone(), Some(*item))));
    for (path, item) in wanted.filter(|(path, _)| paths.matches(path)) {
        worktree.index.set(&path, item, None);
    }
}
