//! `git blame`.

use crate::{
    diff::{self, Source, lines, renames},
    history::{Commit, Queue, format::show_date},
    options::Options,
    output::{count, put},
    pathspec::Pathspec,
    repository::Start,
    tree,
    worktree::Worktree,
};
use anyhow::{Context, Result, bail, ensure};
use bstr::BString;
use gix_date::Time;
use gix_hash::ObjectId;
use std::{collections::HashMap, ops::Range, rc::Rc};

pub const OPTIONS: &[&str] = &["L= s l w e|show-email date="];

/// Each is a line's place in some version, and its place in the last.
type Lines = Vec<(usize, usize)>;

struct Origin {
    commit: Commit,
    path: BString,
}

/// A commit's version of the file, and the lines that it may have brought.
struct Suspect {
    path: BString,
    blob: ObjectId,
    lines: Lines,
}

pub fn run(start: &Start, options: &Options) -> Result<()> {
    let repository = start.repository()?;
    let (worktree, store, operands) = (
        Worktree::open(&repository)?,
        &repository.store,
        options.all_operands(),
    );
    let (revision, typed) = match &operands[..] {
        [typed] => (None, typed),
        [revision, typed] => (Some(revision.as_str()), typed),
        _ => fail!(129, "usage: git blame [<options>] [<rev>] [--] <file>"),
    };
    let (path, commit) = (
        repository.inside(typed)?,
        repository.commit(revision.unwrap_or("HEAD"))?,
    );
    let item = tree::find(store, commit.tree, &path)?.filter(|item| item.mode != tree::DIRECTORY);
    let item =
        item.with_context(|| format!("no such path '{path}' in {}", revision.unwrap_or("HEAD")))?;
    let stored = store.read(item.id)?.data;
    let content = if revision.is_some() {
        stored.clone()
    } else {
        worktree.content(&path, item.mode)?.into()
    };
    let text = lines::split(&content);
    let mut wanted = Vec::from_iter((0..text.len()).filter(|_| !options.has("L")));
    for range in options.values("L") {
        wanted.extend(parse_range(range, text.len(), typed)?);
    }
    wanted.sort_unstable();
    wanted.dedup();
    let mut uncommitted = Lines::from_iter(wanted.iter().map(|line| (*line, *line)));
    let lines = take_unchanged(&mut uncommitted, &stored, &content, options);
    let origins = trace(
        &worktree,
        commit,
        Suspect {
            path: path.clone(),
            blob: item.id,
            lines,
        },
        options,
    )?;

    let author = |origin: Option<&Rc<Origin>>| match (origin, options.has("e")) {
        (Some(origin), true) => format!("<{}>", origin.commit.author.email),
        (Some(origin), false) => origin.commit.author.name.to_string(),
        (None, true) => "<not.committed.yet>".to_owned(),
        (None, false) => "Not Committed Yet".to_owned(),
    };
    let path_of = |line| origins.get(line).map_or(&path, |origin| &origin.path);
    let widest =
        |of: &dyn Fn(usize) -> usize| wanted.iter().map(|line| of(*line)).max().unwrap_or(0);
    let author_width = widest(&|line| author(origins.get(&line)).chars().count());
    let number_width = widest(&|line| (line + 1).to_string().len());
    let path_width = wanted
        .iter()
        .map(|line| path_of(line).len())
        .max()
        .unwrap_or(0);
    let was_renamed = origins.values().any(|origin| origin.path != path);
    let id_width = if options.has("l") {
        40
    } else {
        store.short(item.id).len() + 1
    };
    for line in &wanted {
        let origin = origins.get(line);
        let id = origin.map_or("0".repeat(40), |origin| {
            format!(
                "{}{}",
                if origin.commit.parents.is_empty() {
                    "^"
                } else {
                    ""
                },
                origin.commit.id
            )
        });
        put(&id[..id_width]);
        if was_renamed {
            put(format!(" {:path_width$}", path_of(line).to_string()));
        }
        if !options.has("s") {
            let time = origin.map_or(Time::now_utc(), |origin| origin.commit.author.time);
            put(format!(
                " ({:author_width$} {}",
                author(origin),
                show_date(time, options.value("date").unwrap_or("iso"))?
            ));
        }
        put(format!(" {:number_width$}) ", line + 1));
        put([
            text[*line].strip_suffix(b"\n").unwrap_or(text[*line]),
            b"\n",
        ]
        .concat());
    }
    Ok(())
}

/// The origin of each line, by its place in the last version.
fn trace(
    worktree: &Worktree,
    commit: Commit,
    first: Suspect,
    options: &Options,
) -> Result<HashMap<usize, Rc<Origin>>> {
    let (store, mut origins, mut queue) =
        (&worktree.repository.store, HashMap::new(), Queue::default());
    let mut suspects = HashMap::from([(commit.id, vec![first])]);
    queue.push(commit);
    while let Some(commit) = queue.pop() {
        for Suspect {
            path,
            blob,
            mut lines,
        } in suspects.remove(&commit.id).unwrap_or_default()
        {
            let mut earlier = Vec::new();
            for id in &commit.parents {
                let parent = Commit::read(store, *id)?;
                earlier.extend(
                    version_in(worktree, &parent, &commit, &path)?.map(|version| (parent, version)),
                );
            }
            earlier.sort_by_key(|(_, (_, id))| *id != blob);
            for (parent, (path, id)) in earlier {
                let lines = match id == blob || lines.is_empty() {
                    true => std::mem::take(&mut lines),
                    false => take_unchanged(
                        &mut lines,
                        &store.read(id)?.data,
                        &store.read(blob)?.data,
                        options,
                    ),
                };
                if !lines.is_empty() {
                    let known = suspects.entry(parent.id).or_default();
                    match known.iter_mut().find(|suspect| suspect.path == path) {
                        Some(suspect) => suspect.lines.extend(lines),
                        None => known.push(Suspect {
                            path,
                            blob: id,
                            lines,
                        }),
                    }
                    queue.push(parent);
                }
            }
            let origin = Rc::new(Origin {
                commit: commit.clone(),
                path,
            });
            origins.extend(lines.into_iter().map(|(_, last)| (last, origin.clone())));
        }
    }
    Ok(origins)
}

/// The path and content that the file has in `parent`, which may have it under another name.
fn version_in(
    worktree: &Worktree,
    parent: &Commit,
    commit: &Commit,
    path: &BString,
) -> Result<Option<(BString, ObjectId)>> {
    let store = &worktree.repository.store;
    if let Some(item) =
        tree::find(store, parent.tree, path)?.filter(|item| item.mode != tree::DIRECTORY)
    {
        return Ok(Some((path.clone(), item.id)));
    }
    let mut changes = diff::between_trees(store, [parent.tree, commit.tree], &Pathspec::default())?;
    changes.retain(|change| change.new.is_none() || change.path == *path);
    let paired = renames::find(Source::Repository(worktree), changes, renames::USUAL)?;
    Ok(paired
        .into_iter()
        .find_map(|change| Some((change.renamed?.0, change.old?.id))))
}

/// Moves out those of `lines` that `old` has too, with their places there.
fn take_unchanged(lines: &mut Lines, old: &[u8], new: &[u8], options: &Options) -> Lines {
    let spaces = if options.has("w") {
        lines::Spaces::Ignored
    } else {
        lines::Spaces::Kept
    };
    let (hunks, mut unchanged) = (
        lines::compare(old, new, spaces, gix_imara_diff::Algorithm::Myers),
        Lines::new(),
    );
    lines.retain(|&(place, last)| {
        let before = hunks[..hunks.partition_point(|hunk| hunk.new.start <= place)].last();
        let is_changed = before.is_some_and(|hunk| place < hunk.new.end);
        if !is_changed {
            unchanged.push((
                before.map_or(place, |hunk| place - hunk.new.end + hunk.old.end),
                last,
            ));
        }
        is_changed
    });
    unchanged
}

fn parse_range(range: &str, length: usize, file: &str) -> Result<Range<usize>> {
    let (start, end) = range.split_once(',').unwrap_or((range, ""));
    let number = |text: &str, usual: usize| {
        if text.is_empty() {
            Ok(usual)
        } else {
            text.parse()
        }
    };
    let (Ok(first @ 1..), Ok(number @ 1..)) = (number(start, 1), number(end, length)) else {
        bail!("-L {range}: the sandbox's git takes START,END or START,+COUNT, as numbers from 1");
    };
    ensure!(
        first <= length,
        "file {file} has only {}",
        count(length, "line")
    );
    let last = if end.starts_with('+') {
        number.saturating_add(first - 1)
    } else {
        number
    };
    Ok(first.min(last) - 1..first.max(last).min(length))
}
