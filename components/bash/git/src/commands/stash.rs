//! `git stash`.

use super::{reset, status::Status};
use crate::{
    diff::{self, Source, Style, is_binary},
    history::Commit,
    options::Options,
    output::exit_if,
    pathspec::Pathspec,
    refs::short_name,
    repository::{Repository, Start},
    store::Store,
    tree::{Files, Item},
    worktree::{Edits, Ignores, Worktree},
};
use anyhow::{Result, bail};
use bstr::{BString, ByteSlice};
use gix_object::Kind;

pub const OPTIONS: &[&str] =
    &["m|message= u|include-untracked q|quiet p|patch stat name-only name-status"];
const STASH: &str = "refs/stash";

pub fn run(start: &Start, options: &Options) -> Result<()> {
    let repository = start.repository()?;
    let (mut worktree, operands) = (Worktree::open(&repository)?, options.all_operands());
    let (action, rest) = match options.operands.first() {
        Some(action) => (action.as_str(), &operands[1..]),
        None => ("push", &operands[..]),
    };
    let mut entries = repository.ref_log(STASH)?;
    match action {
        "push" | "save" if options.has("p") => {
            bail!("the sandbox's git cannot ask about each hunk; name the files")
        }
        "push" => return push(&mut worktree, rest, options.value("m"), options),
        "save" => {
            return push(
                &mut worktree,
                &[],
                Some(&*rest.join(" ")).filter(|it| !it.is_empty()),
                options,
            );
        }
        "clear" => return repository.delete_ref(STASH),
        "list" => {
            entries
                .iter()
                .enumerate()
                .for_each(|(place, entry)| say!("stash@{{{place}}}: {}", entry.message));
            return Ok(());
        }
        "show" | "apply" | "pop" | "drop" => {}
        _ => fail!(
            129,
            "error: the sandbox's `git stash` has push, save, list, show, apply, pop, drop and clear, but not `{action}`"
        ),
    }
    let typed = rest.first().map_or("refs/stash@{0}", |typed| typed);
    let number = typed
        .rsplit('{')
        .next()
        .unwrap_or(typed)
        .trim_end_matches('}');
    let Some(place) = number
        .parse::<usize>()
        .ok()
        .filter(|place| *place < entries.len())
    else {
        fail!(
            1,
            "{}",
            if entries.is_empty() {
                "No stash entries found.".to_owned()
            } else {
                format!("error: {typed} is not a valid reference")
            }
        );
    };
    let stash = Commit::read(&repository.store, entries[place].id)?;
    if action == "show" {
        let (style, source) = (Style::new(options, "stat")?, Source::Repository(&worktree));
        let trees = [stash.parent_tree(&repository.store)?, stash.tree];
        return style.show(
            source,
            &style.select(
                source,
                diff::between_trees(&repository.store, trees, &Pathspec::default())?,
            )?,
        );
    }
    repository.require_writable()?;
    if action != "drop" {
        apply(&mut worktree, &stash)?;
        if !options.has("q") {
            Status::of(&worktree, &Pathspec::default(), &Options::default())?.show_long(false)?;
        }
        if !worktree.index.conflicts.is_empty() && action == "pop" {
            say!("The stash entry is kept in case you need it again.");
        }
        exit_if(!worktree.index.conflicts.is_empty())?;
    }
    if action != "apply" {
        entries.remove(place);
        repository.rewrite_log(STASH, &entries)?;
        if !options.has("q") {
            say!(
                "Dropped {} ({})",
                if number == typed {
                    format!("refs/stash@{{{place}}}")
                } else {
                    typed.to_owned()
                },
                stash.id
            );
        }
    }
    Ok(())
}

fn push(
    worktree: &mut Worktree,
    typed: &[String],
    message: Option<&str>,
    options: &Options,
) -> Result<()> {
    let (repository, store) = (worktree.repository, &worktree.repository.store);
    let (Some(head), true) = (repository.head()?, worktree.index.conflicts.is_empty()) else {
        fail!(1, "error: there is no commit yet, or a file needs merge");
    };
    let (paths, base, staged) = (
        Pathspec::new(repository, typed)?,
        repository.files_of(Some(head))?,
        worktree.index.files(),
    );
    let mut untracked = Vec::new();
    if options.has("u") {
        untracked = worktree
            .untracked(&paths, Some(Ignores::of(repository)?), false)?
            .untracked;
        untracked.retain(|path| !path.ends_with(b"/"));
    }
    reset::require_matched(
        &paths,
        &[worktree.index.paths(), untracked.clone()].concat(),
    )?;
    let changed = Vec::from_iter(
        worktree
            .changes(&paths)?
            .into_iter()
            .map(|change| change.path),
    );
    if changed.is_empty()
        && untracked.is_empty()
        && diff::between(&base, &staged, &paths).is_empty()
    {
        if !options.has("q") {
            say!("No local changes to save");
        }
        return Ok(());
    }
    repository.require_writable()?;
    let branch = repository.branch()?;
    let branch = branch.as_deref().map_or("(no branch)", short_name);
    let place = format!("{branch}: {}", Commit::read(store, head)?.line(store));
    let commit = |files: &Files, parents: &[_], message: &str| {
        Commit::new(repository, files, parents, message)?.write(store)
    };
    let mut parents = vec![
        head,
        commit(&staged, &[head], &format!("index on {place}\n"))?.id,
    ];
    if !untracked.is_empty() {
        parents.push(
            commit(
                &with_stored(worktree, Files::new(), &untracked)?,
                &[],
                &format!("untracked files on {place}\n"),
            )?
            .id,
        );
    }
    let message = message.map_or(format!("WIP on {place}"), |message| {
        format!("On {branch}: {message}")
    });
    // A file that only the index has lost is about to be overwritten.
    let lost = base.keys().filter(|path| {
        paths.matches(path) && !staged.contains_key(*path) && !untracked.contains(path)
    });
    let files = with_stored(
        worktree,
        staged.clone(),
        &Vec::from_iter(lost.cloned().chain(changed)),
    )?;
    repository.write_ref(STASH, commit(&files, &parents, &message)?.id, &message)?;
    if !options.has("q") {
        say!("Saved working directory and index state {message}");
    }
    untracked
        .iter()
        .try_for_each(|path| worktree.remove(path))?;
    worktree.reset(&base, &paths)?;
    worktree.save()
}

fn with_stored(worktree: &Worktree, mut files: Files, paths: &[BString]) -> Result<Files> {
    for path in paths {
        files.remove(path);
        files.extend(worktree.store(path)?.map(|item| (path.clone(), item)));
    }
    Ok(files)
}

fn apply(worktree: &mut Worktree, stash: &Commit) -> Result<()> {
    let repository: &Repository = worktree.repository;
    if !worktree.index.conflicts.is_empty() {
        fail!(1, "error: you need to resolve your current index first");
    }
    let untracked = repository.files_of(stash.parents.get(2).copied())?;
    if let Some(path) = untracked
        .keys()
        .find(|path| worktree.status(path).is_some())
    {
        fail!(
            1,
            "{path} already exists, no checkout\nerror: could not restore untracked files from stash"
        );
    }
    let trees = [stash.parent_tree(&repository.store)?, stash.tree];
    if trees[0] == trees[1] {
        say!("Already up to date.");
    }
    let (mut edits, mut conflicts, mut notes) = (Edits::new(), Vec::new(), Vec::new());
    for diff::Change { path, old, new, .. } in
        diff::between_trees(&repository.store, trees, &Pathspec::default())?
    {
        let ours = worktree.index.get(&path);
        let merged = match (ours, new) {
            _ if ours == new => continue,
            _ if ours == old => Ok(new),
            (Some(ours), Some(theirs)) if ours.is_file() && theirs.is_file() => {
                notes.push(format!("Auto-merging {path}"));
                merge(&repository.store, old, ours, theirs)?
                    .map(Some)
                    .map_err(Some)
            }
            _ => Err(ours.or(new)),
        };
        if merged.is_err() {
            let kind = if old.is_none() {
                "add/add"
            } else if ours.and(new).is_none() {
                "modify/delete"
            } else {
                "content"
            };
            notes.push(format!("CONFLICT ({kind}): Merge conflict in {path}"));
            conflicts.push((path.clone(), [old, ours, new]));
        }
        edits.insert(path, merged.unwrap_or_else(|marked| marked));
    }
    worktree.require_nothing_lost(&edits, Default::default(), "merge")?;
    notes.iter().for_each(|note| say!("{note}"));
    worktree.write_files(
        &edits
            .clone()
            .into_iter()
            .chain(untracked.into_iter().map(|(path, item)| (path, Some(item))))
            .collect(),
    )?;
    for (path, item) in edits {
        if !conflicts.is_empty() || !worktree.index.has(&path) {
            worktree.index.set(&path, item, None);
        }
    }
    conflicts
        .into_iter()
        .for_each(|(path, sides)| worktree.index.set_conflict(&path, sides));
    worktree.save()
}

/// The inner error is the file with its conflicts marked.
fn merge(
    store: &Store,
    base: Option<Item>,
    ours: Item,
    theirs: Item,
) -> Result<Result<Item, Item>> {
    let old = base
        .map(|item| store.read(item.id))
        .transpose()?
        .map(|object| object.data)
        .unwrap_or_default();
    let sides = [store.read(ours.id)?.data, store.read(theirs.id)?.data];
    if sides.iter().any(|side| is_binary(side)) {
        return Ok(Err(ours));
    }
    let mode = if base.is_some_and(|base| base.mode == ours.mode) {
        theirs.mode
    } else {
        ours.mode
    };
    let mut merging = diffy::MergeOptions::new();
    let merged = merging
        .set_conflict_style(diffy::ConflictStyle::Merge)
        .merge_bytes(&old, &sides[0], &sides[1]);
    let item = |content: &[u8]| store.write(Kind::Blob, content).map(|id| Item { mode, id });
    Ok(match merged {
        Ok(content) => Ok(item(&content)?),
        Err(marked) => {
            let marked = marked.replace("<<<<<<< ours\n", "<<<<<<< Updated upstream\n");
            Err(item(
                &marked.replace(">>>>>>> theirs\n", ">>>>>>> Stashed changes\n"),
            )?)
        }
    })
}
