//! `git commit`.

use super::status::Status;
use crate::{
    diff::{self, Source, Style},
    files,
    history::{Commit, format::show_date},
    options::Options,
    output::exit_if,
    pathspec::Pathspec,
    refs::short_name,
    repository::{Repository, Start, parse_date},
    tree::Files,
    worktree::Worktree,
};
use anyhow::{Context, Result, bail, ensure};

/// No hook runs and nothing is signed, whatever the last two say.
pub const OPTIONS: &[&str] = &[
    "m|message= F|file= a|all amend no-edit allow-empty author= date= reset-author \
    s|signoff q|quiet n|no-verify no-gpg-sign",
];

pub fn run(start: &Start, options: &Options) -> Result<()> {
    let repository = start.repository()?;
    let (mut worktree, store) = (Worktree::open(&repository)?, &repository.store);
    for state in ["MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD"] {
        let is_under_way = files::exists(&format!("{}/{state}", repository.git_dir));
        ensure!(
            !is_under_way,
            "the repository has {state}, and the sandbox's git cannot finish that; do it on the host"
        );
    }
    let head = repository
        .head()?
        .map(|id| Commit::read(store, id))
        .transpose()?;
    let amended = options
        .has("amend")
        .then(|| head.as_ref().context("You have nothing to amend."))
        .transpose()?;
    ensure!(
        amended.is_none_or(|it| !store.shallow.contains(&it.id)),
        "a shallow clone's first commit cannot be amended"
    );
    repository.require_writable()?;
    let old = repository.files_of(repository.head()?)?;
    let files = stage(&mut worktree, &old, options)?;
    if files == old && amended.is_none() && !options.has("allow-empty") {
        Status::of(&worktree, &Pathspec::default(), &Options::default())?.show_long(true)?;
        return exit_if(true);
    }
    let parents = amended.map_or(Vec::from_iter(head.as_ref().map(|head| head.id)), |it| {
        it.parents.clone()
    });
    let mut commit = Commit::new(
        &repository,
        &files,
        &parents,
        &message(&repository, amended, options)?,
    )?;
    let kept_author = amended.filter(|_| !options.has("reset-author"));
    commit.author = kept_author.map_or(commit.author, |it| it.author.clone());
    if let Some(author) = options.value("author") {
        let parts = author
            .trim()
            .strip_suffix('>')
            .and_then(|author| author.split_once('<'));
        let (name, email) =
            parts.with_context(|| format!("--author '{author}' is not 'Name <email>'"))?;
        (commit.author.name, commit.author.email) = (name.trim().into(), email.into());
    }
    commit.author.time = options
        .value("date")
        .map_or(Ok(commit.author.time), parse_date)?;
    let commit = commit.write(store)?;
    worktree.save()?;
    let kind = if amended.is_some() {
        " (amend)"
    } else if head.is_none() {
        " (initial)"
    } else {
        ""
    };
    repository.advance(commit.id, &format!("commit{kind}: {}", commit.subject()))?;
    if options.has("q") {
        return Ok(());
    }
    let (branch, author) = (repository.branch()?, &commit.author);
    let root = if head.is_none() { " (root-commit)" } else { "" };
    say!(
        "[{}{root} {}] {}",
        branch.as_deref().map_or("detached HEAD", short_name),
        store.short(commit.id),
        commit.subject()
    );
    if (&author.name, &author.email) != (&commit.committer.name, &commit.committer.email) {
        say!(" Author: {} <{}>", author.name, author.email);
    }
    if kept_author.is_some() || options.has("date") {
        say!(" Date: {}", show_date(author.time, "default")?);
    }
    let (style, source) = (
        Style::new(&Options::default(), "shortstat summary")?,
        Source::Repository(&worktree),
    );
    let changes = diff::between_trees(
        store,
        [commit.parent_tree(store)?, commit.tree],
        &Pathspec::default(),
    )?;
    style.show(source, &style.select(source, changes)?)
}

/// Adds what `-a` or the paths ask for, and gives the files of the commit.
fn stage(worktree: &mut Worktree, old: &Files, options: &Options) -> Result<Files> {
    let paths = Pathspec::new(worktree.repository, &options.all_operands())?;
    ensure!(
        paths.is_empty() || !options.has("a"),
        "paths with -a does not make sense"
    );
    if let Some((typed, _)) = paths
        .unmatched(worktree.index.paths().iter().chain(old.keys()))
        .first()
    {
        fail!(
            1,
            "error: pathspec '{typed}' did not match any file(s) known to git"
        );
    }
    if options.has("a") || !paths.is_empty() {
        let mut due = Vec::from_iter(
            worktree
                .changes(&paths)?
                .into_iter()
                .map(|change| change.path),
        );
        due.extend(worktree.index.conflicts_in(&paths).cloned());
        due.iter().try_for_each(|path| worktree.stage(path))?;
    }
    if !worktree.index.conflicts.is_empty() {
        worktree
            .index
            .conflicts
            .keys()
            .for_each(|path| say!("U\t{path}"));
        warn!("error: Committing is not possible because you have unmerged files.");
        bail!("Exiting because of an unresolved conflict.");
    }
    let mut files = worktree.index.files();
    files.retain(|path, _| paths.matches(path));
    files.extend(
        old.iter()
            .filter(|(path, _)| !paths.matches(path))
            .map(|(path, item)| (path.clone(), *item)),
    );
    Ok(files)
}

fn message(repository: &Repository, amended: Option<&Commit>, options: &Options) -> Result<String> {
    let typed = match (options.value("F"), amended) {
        (Some("-"), _) => std::io::read_to_string(std::io::stdin())?,
        (Some(file), _) => {
            String::from_utf8(files::read(&files::absolute(&repository.directory, file))?)?
        }
        _ if options.has("m") => Vec::from_iter(options.values("m")).join("\n\n"),
        (_, Some(amended)) => amended.message.to_string(),
        _ => bail!("the sandbox has no editor; give the message with -m or -F"),
    };
    let lines = Vec::from_iter(
        typed
            .trim_start_matches('\u{feff}')
            .lines()
            .map(str::trim_end),
    );
    let paragraphs = lines
        .split(|line| line.is_empty())
        .filter(|lines| !lines.is_empty());
    let mut message = Vec::from_iter(paragraphs.map(|lines| lines.join("\n"))).join("\n\n");
    if message.is_empty() {
        fail!(1, "Aborting commit due to empty commit message.");
    }
    ensure!(
        !message.contains('\0'),
        "a NUL byte in commit log message not allowed."
    );
    let committer = repository.signature("committer")?;
    let signed = format!("Signed-off-by: {} <{}>", committer.name, committer.email);
    if options.has("s") && !message.ends_with(&signed) {
        let last = message.rsplit_once("\n\n").map(|(_, last)| last);
        let has_trailers = last.is_some_and(|last| {
            last.lines()
                .all(|it| it.split(' ').next().unwrap_or(it).ends_with(':'))
        });
        message = format!(
            "{message}{}{signed}",
            if has_trailers { "\n" } else { "\n\n" }
        );
    }
    Ok(message + "\n")
}
