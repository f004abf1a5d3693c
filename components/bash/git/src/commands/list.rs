//! `git ls-files`, and `git clean`, which removes the untracked ones.

use crate::{
    files,
    options::Options,
    output::{put, put_path, quoted},
    pathspec::Pathspec,
    repository::Start,
    worktree::{Ignores, Worktree},
};
use anyhow::{Result, ensure};
use bstr::{BString, ByteSlice};

pub const LS_FILES: &[&str] = &[
    "c|cached d|deleted m|modified o|others i|ignored s|stage u|unmerged z \
    exclude-standard directory full-name error-unmatch",
];
pub const CLEAN: &[&str] = &["f|force n|dry-run d x X q|quiet"];

pub fn ls_files(start: &Start, options: &Options) -> Result<()> {
    let repository = start.repository()?;
    let (worktree, paths) = (
        Worktree::open(&repository)?,
        Pathspec::or_here(&repository, &options.all_operands())?,
    );
    let mut listed = Vec::new();
    let mut show = |path: &BString| {
        put_path(
            &if options.has("full-name") {
                path.clone()
            } else {
                repository.relative(path)
            },
            options.has("z"),
        );
        listed.push(path.clone());
    };
    let is_ignoring = options.has("exclude-standard");
    ensure!(
        !options.has("i") || (options.has("o") && is_ignoring),
        "ls-files -i needs -o and --exclude-standard here"
    );
    if options.has("o") {
        let ignores = is_ignoring.then(|| Ignores::of(&repository)).transpose()?;
        let mut found = worktree.untracked(&paths, ignores, options.has("directory"))?;
        if options.has("i") && !options.has("directory") {
            found.ignored = worktree.ignored_files(&paths)?;
        }
        if options.has("i") {
            found.ignored
        } else {
            found.untracked
        }
        .iter()
        .for_each(&mut show);
    }
    let (index, has_stages) = (&worktree.index, options.has("s") || options.has("u"));
    let shows_all = options.has("c") || options.has("s") || options.last_of("d m o u").is_none();
    for path in index.paths().iter().filter(|path| paths.matches(path)) {
        let [base, ours, theirs] = index.conflicts.get(path).copied().unwrap_or_default();
        for (stage, item) in [index.get(path), base, ours, theirs]
            .into_iter()
            .enumerate()
        {
            let Some(item) = item else { continue };
            let now = options
                .last_of("d m")
                .map(|_| worktree.item(path))
                .transpose()?;
            let reasons = [
                if options.has("u") {
                    stage > 0
                } else {
                    shows_all
                },
                options.has("d") && now == Some(None),
                options.has("m") && now != Some(Some(item)),
            ];
            for _ in reasons.into_iter().filter(|holds| *holds) {
                put(if has_stages {
                    format!("{:o} {} {stage}\t", item.mode, item.id)
                } else {
                    String::new()
                });
                show(path);
            }
        }
    }
    if options.has("error-unmatch")
        && let Some((typed, _)) = paths.unmatched(&listed).first()
    {
        fail!(
            1,
            "error: pathspec '{typed}' did not match any file(s) known to git\nDid you forget to 'git add'?"
        );
    }
    Ok(())
}

pub fn clean(start: &Start, options: &Options) -> Result<()> {
    let (repository, operands) = (start.repository()?, options.all_operands());
    let (worktree, paths) = (
        Worktree::open(&repository)?,
        Pathspec::or_here(&repository, &operands)?,
    );
    ensure!(
        options.last_of("f n").is_some(),
        "clean.requireForce is true and -f not given: refusing to clean"
    );
    let list = |paths: &Pathspec, groups| {
        worktree.untracked(
            paths,
            (!options.has("x"))
                .then(|| Ignores::of(&repository))
                .transpose()?,
            groups,
        )
    };
    let (found, mut doomed) = (list(&paths, true)?, Vec::new());
    for path in if options.has("X") {
        &found.ignored
    } else {
        &found.untracked
    } {
        let Some(directory) = path.strip_suffix(b"/") else {
            doomed.push(path.clone());
            continue;
        };
        if !options.has("d") && operands.is_empty() {
            continue;
        }
        // A directory stays if something in it does: an ignored file, or another repository.
        let inside = list(&Pathspec::exactly(directory), false)?;
        let is_repository = |path: &BString| files::exists(&(repository.absolute(path) + ".git"));
        let (mut kept, inner): (Vec<_>, Vec<_>) =
            inside.untracked.into_iter().partition(is_repository);
        kept.extend(inside.ignored);
        if options.has("X") {
            doomed.extend((!is_repository(path)).then(|| path.clone()));
            continue;
        }
        for file in inner {
            let mut above = file
                .find_iter("/")
                .map(|end| &file[..=end])
                .filter(|it| it.len() >= path.len());
            let whole = above.find(|above| !kept.iter().any(|kept| kept.starts_with(above)));
            doomed.push(whole.unwrap_or(&file).into());
        }
    }
    doomed.dedup();
    for path in doomed {
        if !options.has("n") {
            worktree.remove_tree(path.strip_suffix(b"/").unwrap_or(&path))?;
        }
        if !options.has("q") {
            say!(
                "{} {}",
                if options.has("n") {
                    "Would remove"
                } else {
                    "Removing"
                },
                quoted(&repository.relative(&path))
            );
        }
    }
    Ok(())
}
