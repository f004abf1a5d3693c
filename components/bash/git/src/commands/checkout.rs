//! `git checkout` and `git switch`.

use super::{
    branch::{self, Tracking},
    diff::to_worktree,
    reset,
};
use crate::{
    history::Commit,
    options::Options,
    output::{count, quoted},
    pathspec::Pathspec,
    refs::{HEADS, REMOTES, branch_named, short_name},
    repository::{Repository, Start},
    worktree::Worktree,
};
use anyhow::{Context, Result, bail};

pub const CHECKOUT: &[&str] = &["b= B= d|detach f|force q|quiet t|track no-track"];
pub const SWITCH: &[&str] =
    &["b|c|create= B|C|force-create= d|detach f|force|discard-changes q|quiet t|track no-track"];

/// Where a switch goes.
struct Target {
    /// `None` detaches `HEAD`.
    branch: Option<String>,
    /// As it was typed. The branch is made there, unless this is the branch.
    revision: String,
    makes_branch: bool,
}

pub fn checkout(start: &Start, options: &Options) -> Result<()> {
    let repository = start.repository()?;
    let mut worktree = Worktree::open(&repository)?;
    let (first, mut typed) = (
        options.operands.first().map(String::as_str),
        options.all_operands(),
    );
    if typed.len() == usize::from(first.is_some())
        && let Some(target) = Target::of(&repository, first, options)?
    {
        return target.switch(&mut worktree, options);
    }
    let source = first
        .map(|first| repository.revision(first))
        .transpose()?
        .flatten();
    if let (Some(first), None, Some(_)) = (first, source, &options.paths) {
        bail!("invalid reference: {first}");
    }
    typed.drain(..usize::from(source.is_some()));
    let paths = Pathspec::new(&repository, &typed)?;
    let files = source.map(|id| repository.files_of(Some(id))).transpose()?;
    let known = files.as_ref().map_or_else(
        || worktree.index.paths(),
        |files| files.keys().cloned().collect(),
    );
    reset::require_matched(&paths, &known)?;
    let mut edits = reset::differing_files(&worktree, files.as_ref(), &paths, true)?;
    edits.retain(|_, item| item.is_some());
    worktree.check_out(&edits)?;
    worktree.save()?;
    if options.paths.is_none() && !options.has("q") {
        let tree = source
            .map(|id| crate::history::peel(&repository.store, id, gix_object::Kind::Tree))
            .transpose()?;
        warn!(
            "Updated {} from {}",
            count(edits.len(), "path"),
            tree.map_or("the index".to_owned(), |id| repository.store.short(id))
        );
    }
    Ok(())
}

pub fn switch(start: &Start, options: &Options) -> Result<()> {
    let (repository, operands) = (start.repository()?, options.all_operands());
    let typed = match &operands[..] {
        [] if options.last_of("b B d").is_none() => bail!("missing branch or commit argument"),
        [] => None,
        [typed] => Some(typed.as_str()),
        _ => bail!("only one reference expected"),
    };
    let shown = typed.unwrap_or("HEAD");
    let target = Target::of(&repository, typed, options)?
        .with_context(|| format!("invalid reference: {shown}"))?;
    if target.branch.is_none() && !options.has("d") {
        bail!(
            "a branch is expected, got '{shown}'\nhint: If you want to detach HEAD at the commit, try again with the --detach option."
        );
    }
    target.switch(&mut Worktree::open(&repository)?, options)
}

impl Target {
    /// `None` if `typed` names no commit.
    fn of(repository: &Repository, typed: Option<&str>, options: &Options) -> Result<Option<Self>> {
        let revision = match typed {
            Some("-") => repository.previous()?.context("invalid reference: @{-1}")?,
            typed => typed.unwrap_or("HEAD").to_owned(),
        };
        let tracked = revision
            .split_once('/')
            .filter(|_| options.has("t"))
            .map(|(_, name)| name);
        if let Some(name) = options.value("b").or(options.value("B")).or(tracked) {
            return Ok(Some(Self {
                branch: Some(branch_named(name)?),
                revision,
                makes_branch: true,
            }));
        }
        let local = format!("{HEADS}{revision}");
        let branch = match &*revision {
            _ if options.has("d") => None,
            "HEAD" => repository.branch()?,
            _ => repository.find_ref(&local)?,
        };
        if branch.is_some() || repository.revision(&revision)?.is_some() {
            return Ok(Some(Self {
                branch,
                revision,
                makes_branch: false,
            }));
        }
        let mut remote = repository.refs(REMOTES)?;
        remote.retain(|name, _| {
            short_name(name)
                .split_once('/')
                .is_some_and(|(_, name)| name == revision)
        });
        Ok(match Vec::from_iter(remote.keys())[..] {
            [only] => Some(Self {
                branch: Some(local),
                revision: only.clone(),
                makes_branch: true,
            }),
            _ => None,
        })
    }

    fn switch(&self, worktree: &mut Worktree, options: &Options) -> Result<()> {
        let (repository, store) = (worktree.repository, &worktree.repository.store);
        let (old_branch, old) = (repository.branch()?, repository.head()?);
        let from = self
            .branch
            .as_ref()
            .filter(|_| !self.makes_branch)
            .unwrap_or(&self.revision);
        let new = if self.revision == "HEAD" {
            old
        } else {
            Some(repository.commit(from)?.id)
        };
        let existed = self
            .branch
            .as_ref()
            .map(|it| repository.read_ref(it))
            .transpose()?
            .flatten()
            .is_some();
        if let Some(branch) = &self.branch {
            branch::require_free(repository, branch, !self.makes_branch || options.has("B"))?;
        }
        let moves = self.makes_branch || self.branch != old_branch || new != old;
        if moves {
            repository.require_writable()?;
        }
        let files = repository.files_of(new)?;
        if options.has("f") {
            worktree.reset(&files, &Pathspec::default())?;
        } else if new != old {
            if !worktree.index.conflicts.is_empty() {
                fail!(1, "error: you need to resolve your current index first");
            }
            worktree.switch(&repository.files_of(old)?, &files, "checkout")?;
        }
        worktree.save()?;
        let is_quiet = options.has("q");
        if !(is_quiet || (self.makes_branch && self.revision == "HEAD")) {
            for change in to_worktree(worktree, &files, &Pathspec::default())? {
                say!("{}\t{}", change.letter(), quoted(&change.path));
            }
        }
        let left = old_branch
            .as_deref()
            .map(|it| short_name(it).to_owned())
            .or(old.map(|id| id.to_string()));
        let name = self.branch.as_deref().map_or(&*self.revision, short_name);
        let why = format!(
            "checkout: moving from {} to {name}",
            left.unwrap_or_default()
        );
        match (&self.branch, new) {
            (Some(branch), _) if moves => {
                if self.makes_branch && new.is_some() {
                    branch::create(repository, branch, &self.revision, options)?;
                }
                repository.write_symbolic("HEAD", branch, &why)?;
            }
            (None, Some(id)) if moves => repository.write_ref("HEAD", id, &why)?,
            _ => {}
        }
        if is_quiet {
            return Ok(());
        }
        let line = |id| Commit::read(store, id).map(|commit| commit.line(store));
        if let (None, Some(id), true) = (&old_branch, old, old != new) {
            warn!("Previous HEAD position was {}", line(id)?);
        }
        match (&self.branch, new) {
            (None, Some(id)) => warn!("HEAD is now at {}", line(id)?),
            _ if self.makes_branch && !existed => warn!("Switched to a new branch '{name}'"),
            _ if self.makes_branch && self.branch == old_branch => warn!("Reset branch '{name}'"),
            _ if self.makes_branch => warn!("Switched to and reset branch '{name}'"),
            _ if self.revision == "HEAD" => {}
            _ if self.branch == old_branch => warn!("Already on '{name}'"),
            _ => warn!("Switched to branch '{name}'"),
        }
        if let Some(branch) = self.branch.as_ref().filter(|_| existed) {
            Tracking::of(repository, branch)?
                .iter()
                .for_each(|tracking| say!("{}", tracking.sentence()));
        }
        Ok(())
    }
}
