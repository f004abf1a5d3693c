//! `git add`, `git rm` and `git mv`.

use crate::{
    files,
    options::Options,
    output::exit_if,
    pathspec::{Pathspec, is_within},
    repository::Start,
    system::Kind,
    tree::FILE,
    worktree::{Ignores, Worktree},
};
use anyhow::{Result, bail};
use bstr::{BString, ByteSlice};
use std::collections::BTreeSet;

pub const ADD: &[&str] = &["A|all u|update f|force N|intent-to-add n|dry-run v|verbose"];
pub const RM: &[&str] = &["cached r f|force q|quiet n|dry-run ignore-unmatch"];
pub const MV: &[&str] = &["f|force v|verbose"];

pub fn add(start: &Start, options: &Options) -> Result<()> {
    let repository = start.repository()?;
    let (mut worktree, paths) = (
        Worktree::open(&repository)?,
        Pathspec::new(&repository, &options.all_operands())?,
    );
    if paths.is_empty() && options.last_of("A u").is_none() {
        fail!(
            0,
            "Nothing specified, nothing added.\nhint: Maybe you wanted to say 'git add .'?"
        );
    }
    let ignores = (!options.has("f"))
        .then(|| Ignores::of(&repository))
        .transpose()?;
    let found = if options.has("u") {
        Default::default()
    } else {
        worktree.untracked(&paths, ignores, false)?
    };
    let mut ignored = BTreeSet::new();
    for (typed, path) in paths.unmatched(worktree.index.paths().iter().chain(&found.untracked)) {
        let mut all = found
            .ignored
            .iter()
            .map(|it| it.strip_suffix(b"/").unwrap_or(it));
        match all.find(|ignored| is_within(path, ignored)) {
            _ if !path.is_empty() && worktree.status(path).is_none() => {
                bail!("pathspec '{typed}' did not match any files")
            }
            found => ignored.extend(found.map(|path| format!("{}\n", path.as_bstr()))),
        }
    }
    let mut due = Vec::new();
    if !options.has("N") {
        due.extend(
            worktree
                .changes(&paths)?
                .into_iter()
                .map(|change| (change.path, change.new.is_some())),
        );
        due.extend(
            worktree
                .index
                .conflicts_in(&paths)
                .map(|path| (path.clone(), true)),
        );
    }
    due.extend(found.untracked.into_iter().map(|path| (path, true)));
    if !due.is_empty() && !options.has("n") {
        repository.require_writable()?;
    }
    for (path, is_there) in due {
        if path.ends_with(b"/") {
            warn!(
                "warning: '{path}' is a repository of its own, which the sandbox's git does not add"
            );
            continue;
        }
        if options.last_of("n v").is_some() {
            say!("{} '{path}'", if is_there { "add" } else { "remove" });
        }
        match options.last_of("n").or(options.last_of("N")) {
            None => worktree.stage(&path)?,
            Some("N") => worktree
                .index
                .intend(&path, worktree.item(&path)?.map_or(FILE, |item| item.mode)),
            Some(_) => {}
        }
    }
    worktree.save()?;
    if !ignored.is_empty() {
        let listed = String::from_iter(ignored);
        fail!(
            1,
            "The following paths are ignored by one of your .gitignore files:\n{listed}hint: Use -f if you really want to add them."
        );
    }
    Ok(())
}

pub fn rm(start: &Start, options: &Options) -> Result<()> {
    let repository = start.repository()?;
    let (mut worktree, paths) = (
        Worktree::open(&repository)?,
        Pathspec::new(&repository, &options.all_operands())?,
    );
    if paths.is_empty() {
        bail!("No pathspec was given. Which files should I remove?");
    }
    let mut doomed = worktree.index.paths();
    doomed.retain(|path| paths.matches(path));
    if !options.has("ignore-unmatch")
        && let Some((typed, _)) = paths.unmatched(&doomed).first()
    {
        bail!("pathspec '{typed}' did not match any files");
    }
    if !options.has("r")
        && let Some(typed) = doomed.iter().find_map(|path| paths.directory_of(path))
    {
        bail!("not removing '{typed}' recursively without -r");
    }
    doomed.retain(|path| !worktree.is_hidden(path));
    if !options.has("f") {
        require_nothing_lost(&worktree, &doomed, options.has("cached"))?;
    }
    match options.last_of("n").or(options.last_of("cached")) {
        None => worktree.check_out(&doomed.iter().map(|path| (path.clone(), None)).collect())?,
        Some("cached") => doomed
            .iter()
            .for_each(|path| worktree.index.set(path, None, None)),
        Some(_) => {}
    }
    worktree.save()?;
    doomed
        .iter()
        .filter(|_| !options.has("q"))
        .for_each(|path| say!("rm '{path}'"));
    Ok(())
}

fn require_nothing_lost(worktree: &Worktree, doomed: &[BString], keeps_files: bool) -> Result<()> {
    let (head, mut lists) = (
        worktree.repository.files_of(worktree.repository.head()?)?,
        [const { Vec::new() }; 3],
    );
    for path in doomed.iter().filter(|path| worktree.status(path).is_some()) {
        let Some(entry) = worktree.index.entries.get(path) else {
            continue;
        };
        let list = match (
            head.get(path) != Some(&entry.item),
            !worktree.is_clean(path)?,
        ) {
            (true, true) if !(keeps_files && entry.is_intended()) => 0,
            (true, _) if !keeps_files => 1,
            (_, true) if !keeps_files => 2,
            _ => continue,
        };
        lists[list].push(format!("    {path}\n"));
    }
    let keep = "--cached to keep the file, or -f";
    let words = [
        (
            "staged content different from both the\nfile and the HEAD",
            "-f",
        ),
        ("changes staged in the index", keep),
        ("local modifications", keep),
    ];
    for (list, (what, flags)) in lists.iter().zip(words).filter(|(list, _)| !list.is_empty()) {
        let subject = if list.len() == 1 {
            "file has"
        } else {
            "files have"
        };
        warn!(
            "error: the following {subject} {what}:\n{}(use {flags} to force removal)",
            list.concat()
        );
    }
    exit_if(lists.iter().any(|list| !list.is_empty()))
}

pub fn mv(start: &Start, options: &Options) -> Result<()> {
    let (repository, operands) = (start.repository()?, options.all_operands());
    let mut worktree = Worktree::open(&repository)?;
    let Some((typed, sources @ [_, ..])) = operands.split_last() else {
        fail!(129, "usage: git mv [<options>] <source>... <destination>");
    };
    let kind = |path: &[u8]| files::kind(&repository.absolute(path));
    let target = repository.inside(typed)?;
    let goes_inside = kind(&target) == Some(Kind::Directory);
    if sources.len() > 1 && !goes_inside {
        bail!("destination '{target}' is not a directory");
    }
    let mut moves = Vec::new();
    for source in sources {
        let from = repository.inside(source)?;
        let name = from.rsplit_str("/").next().unwrap_or_default().as_bstr();
        let to = if goes_inside {
            repository.inside(&format!("{typed}/{name}"))?
        } else {
            target.clone()
        };
        let mut tracked = Vec::from_iter(worktree.index.under(&from).cloned());
        tracked.extend(worktree.index.has(&from).then(|| from.clone()));
        let is_file = kind(&from) != Some(Kind::Directory);
        let parent = to
            .rsplit_once_str("/")
            .map_or(&[][..], |(parent, _)| parent);
        let problem = match kind(&to) {
            _ if kind(&from).is_none() => "bad source",
            _ if is_within(&to, &from) => "can not move directory into itself",
            _ if tracked.is_empty() && is_file => "not under version control",
            _ if tracked.is_empty() => "source directory is empty",
            _ if tracked
                .iter()
                .any(|path| worktree.index.get(path).is_none()) =>
            {
                "conflicted"
            }
            Some(there) if !(options.has("f") && is_file && there != Kind::Directory) => {
                "destination exists"
            }
            _ if kind(parent).is_none() || (is_file && !goes_inside && typed.ends_with('/')) => {
                "destination directory does not exist"
            }
            _ => {
                moves.push((from, to, tracked));
                continue;
            }
        };
        bail!("{problem}, source={from}, destination={to}");
    }
    repository.require_writable()?;
    for (from, to, tracked) in moves {
        if options.has("v") {
            say!("Renaming {from} to {to}");
        }
        let [old, new] = [&from, &to].map(|path| repository.absolute(path));
        std::fs::rename(&old, new).map_err(|cause| files::failed("move", &old, cause))?;
        for path in tracked {
            let item = worktree.index.get(&path);
            worktree.index.set(&path, None, None);
            worktree
                .index
                .set(&[&to[..], &path[from.len()..]].concat(), item, None);
        }
        worktree.save()?;
    }
    Ok(())
}
