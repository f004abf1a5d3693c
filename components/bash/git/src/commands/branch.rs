//! `git branch`, and what is said of where a branch stands.

use crate::{
    history::{Commit, Divergence, is_ancestor},
    options::Options,
    output::count,
    refs::{HEADS, REMOTES, branch_named, short_name},
    repository::{Repository, Start},
};
use anyhow::{Context, Result, bail, ensure};
use gix_glob::wildmatch::Mode;

pub const OPTIONS: &[&str] = &[
    "a|all r|remotes l|list v|verbose show-current contains= d|delete D m|move M \
    f|force q|quiet u|set-upstream-to= t|track no-track no-color",
];

pub struct Tracking {
    pub upstream: String,
    /// Ahead and behind. `None` if the upstream is gone.
    counts: Option<[usize; 2]>,
}

pub fn run(start: &Start, options: &Options) -> Result<()> {
    let (repository, names) = (start.repository()?, options.all_operands());
    let current = || {
        repository
            .branch()?
            .context("HEAD does not point to a branch")
    };
    match (options.last_of("show-current d D m M u"), &names[..]) {
        (Some("show-current"), _) => repository
            .branch()?
            .iter()
            .for_each(|name| say!("{}", short_name(name))),
        (Some("d" | "D"), []) => bail!("branch name required"),
        (Some("d" | "D"), _) => names
            .iter()
            .try_for_each(|name| delete(&repository, name, options))?,
        (Some("m" | "M"), [new]) => rename(&repository, &current()?, new, options)?,
        (Some("m" | "M"), [old, new]) => rename(&repository, &branch_named(old)?, new, options)?,
        (Some("u"), [] | [_]) => {
            let typed = options.value("u").unwrap_or_default();
            let upstream = repository.ref_named(typed)?;
            let upstream = upstream.with_context(|| {
                format!("the requested upstream branch '{typed}' does not exist")
            })?;
            track(
                &repository,
                &names
                    .first()
                    .map_or_else(current, |name| branch_named(name))?,
                &upstream,
                options,
            )?;
        }
        (None, _) if names.is_empty() || options.last_of("l a r contains").is_some() => {
            list(&repository, &names, options)?
        }
        (None, [name] | [name, _]) => {
            let (branch, from) = (
                branch_named(name)?,
                names.get(1).map_or("HEAD", |from| from),
            );
            let is_current = repository.branch()?.as_ref() == Some(&branch);
            ensure!(
                !(is_current && options.has("f")),
                "cannot force update the branch '{name}' used by worktree"
            );
            require_free(&repository, &branch, options.has("f"))?;
            create(&repository, &branch, from, options)?;
        }
        _ => fail!(
            129,
            "usage: git branch [<options>] <branch-name> [<start-point>]"
        ),
    }
    Ok(())
}

pub fn require_free(repository: &Repository, branch: &str, may_move: bool) -> Result<()> {
    let name = short_name(branch);
    ensure!(
        may_move || repository.read_ref(branch)?.is_none(),
        "a branch named '{name}' already exists"
    );
    let is_used = repository
        .branches_elsewhere()?
        .iter()
        .any(|other| other == branch);
    ensure!(!is_used, "'{name}' is already used by another worktree");
    Ok(())
}

/// One that starts at a remote's branch follows that.
pub fn create(repository: &Repository, branch: &str, from: &str, options: &Options) -> Result<()> {
    repository.write_ref(
        branch,
        repository.commit(from)?.id,
        &format!("branch: Created from {from}"),
    )?;
    match repository
        .ref_named(from)?
        .filter(|_| !options.has("no-track"))
    {
        Some(upstream) if upstream.starts_with(REMOTES) || options.has("t") => {
            track(repository, branch, &upstream, options)
        }
        _ => Ok(()),
    }
}

pub fn track(
    repository: &Repository,
    branch: &str,
    upstream: &str,
    options: &Options,
) -> Result<()> {
    repository.set_upstream(branch, upstream)?;
    if !options.has("q") {
        say!(
            "branch '{}' set up to track '{}'.",
            short_name(branch),
            short_name(upstream)
        );
    }
    Ok(())
}

/// Such as `HEAD detached at v1.0`.
pub fn detachment(repository: &Repository) -> Result<Option<String>> {
    let log = repository.ref_log("HEAD")?;
    let Some(entry) = log
        .iter()
        .find(|entry| entry.message.starts_with("checkout: moving from "))
    else {
        return Ok(None);
    };
    let typed = entry.message.rsplit(' ').next().unwrap_or_default();
    let name = match repository.find_ref(typed)?.filter(|name| name != "HEAD") {
        Some(name) if repository.commit(&name)?.id == entry.id => {
            name.replace("refs/tags/", "").replace(REMOTES, "")
        }
        _ => repository.store.short(entry.id),
    };
    Ok(Some(format!(
        "HEAD detached {} {name}",
        if repository.head()? == Some(entry.id) {
            "at"
        } else {
            "from"
        }
    )))
}

impl Tracking {
    pub fn of(repository: &Repository, branch: &str) -> Result<Option<Self>> {
        let Some((upstream, ours)) = repository
            .upstream(branch)
            .zip(repository.read_ref(branch)?)
        else {
            return Ok(None);
        };
        let apart = repository
            .read_ref(&upstream)?
            .map(|theirs| Divergence::of(&repository.store, &[ours], &[theirs]));
        Ok(Some(Self {
            upstream: short_name(&upstream).to_owned(),
            counts: apart.transpose()?.map(|it| it.counts()),
        }))
    }

    /// Such as `ahead 1`.
    pub fn distance(&self) -> Option<String> {
        Some(match self.counts {
            None => "gone".to_owned(),
            Some([0, 0]) => return None,
            Some([ahead, 0]) => format!("ahead {ahead}"),
            Some([0, behind]) => format!("behind {behind}"),
            Some([ahead, behind]) => format!("ahead {ahead}, behind {behind}"),
        })
    }

    pub fn sentence(&self) -> String {
        let upstream = &self.upstream;
        match self.counts {
            None => format!(
                "Your branch is based on '{upstream}', but the upstream is gone.\n  (use \"git branch --unset-upstream\" to fixup)"
            ),
            Some([0, 0]) => format!("Your branch is up to date with '{upstream}'."),
            Some([ahead, 0]) => format!(
                "Your branch is ahead of '{upstream}' by {}.\n  (use \"git push\" to publish your local commits)",
                count(ahead, "commit")
            ),
            Some([0, behind]) => format!(
                "Your branch is behind '{upstream}' by {}, and can be fast-forwarded.\n  (use \"git pull\" to update your local branch)",
                count(behind, "commit")
            ),
            Some([ahead, behind]) => format!(
                "Your branch and '{upstream}' have diverged,\nand have {ahead} and {behind} different commits each, respectively.\n  \
                 (use \"git pull\" if you want to integrate the remote branch with yours)"
            ),
        }
    }
}

fn list(repository: &Repository, patterns: &[String], options: &Options) -> Result<()> {
    let (store, current, elsewhere) = (
        &repository.store,
        repository.branch()?,
        repository.branches_elsewhere()?,
    );
    let held = options
        .value("contains")
        .map(|typed| repository.commit(typed))
        .transpose()?;
    let mut rows = Vec::new();
    if let (None, Some(head), false) = (
        &current,
        repository.head()?,
        options.has("r") || !patterns.is_empty(),
    ) {
        rows.push((
            '*',
            format!(
                "({})",
                detachment(repository)?.unwrap_or("no branch".to_owned())
            ),
            "HEAD".to_owned(),
            head,
        ));
    }
    let kinds = [
        (HEADS, !options.has("r")),
        (REMOTES, options.last_of("r a").is_some()),
    ];
    for (kind, _) in kinds.into_iter().filter(|(_, is_wanted)| *is_wanted) {
        for (name, id) in repository.refs(kind)? {
            let is_like = |pattern: &String| {
                gix_glob::wildmatch(
                    pattern.as_str().into(),
                    short_name(&name).into(),
                    Mode::empty(),
                )
            };
            if (patterns.is_empty() || patterns.iter().any(is_like))
                && held
                    .as_ref()
                    .map_or(Ok(true), |it| is_ancestor(store, it.id, id))?
            {
                let sign = if current.as_ref() == Some(&name) {
                    '*'
                } else if elsewhere.contains(&name) {
                    '+'
                } else {
                    ' '
                };
                let start = if kind == REMOTES && options.has("a") {
                    "remotes/"
                } else {
                    ""
                };
                rows.push((sign, format!("{start}{}", short_name(&name)), name, id));
            }
        }
    }
    let verbosity = options.keys().filter(|key| *key == "v").count();
    let width = rows
        .iter()
        .map(|row| row.1.chars().count())
        .max()
        .filter(|_| verbosity > 0)
        .unwrap_or(0);
    for (sign, shown, name, id) in rows {
        let rest = match repository.target_of(&name)? {
            Some(target) => format!(" -> {}", short_name(&target)),
            None if verbosity == 0 => String::new(),
            None => {
                let tracking = Tracking::of(repository, &name)?;
                let upstream = tracking
                    .as_ref()
                    .filter(|_| verbosity > 1)
                    .map(|it| it.upstream.clone());
                let notes = Vec::from_iter(
                    upstream
                        .into_iter()
                        .chain(tracking.and_then(|it| it.distance())),
                );
                let notes = format!("[{}] ", notes.join(": ")).replace("[] ", "");
                format!(
                    " {} {notes}{}",
                    store.short(id),
                    Commit::read(store, id)?.subject()
                )
            }
        };
        say!("{sign} {shown:width$}{rest}");
    }
    Ok(())
}

fn delete(repository: &Repository, name: &str, options: &Options) -> Result<()> {
    let branch = branch_named(name)?;
    let Some(id) = repository.read_ref(&branch)?.filter(|_| !options.has("r")) else {
        fail!(1, "error: branch '{name}' not found");
    };
    if repository
        .branches_elsewhere()?
        .into_iter()
        .chain(repository.branch()?)
        .any(|used| used == branch)
    {
        fail!(
            1,
            "error: cannot delete branch '{name}' used by worktree at '{}'",
            repository.top
        );
    }
    let upstream = repository
        .upstream(&branch)
        .map(|name| repository.read_ref(&name))
        .transpose()?
        .flatten();
    let is_merged = upstream
        .or(repository.head()?)
        .map_or(Ok(false), |tip| is_ancestor(&repository.store, id, tip))?;
    if !is_merged && options.last_of("D f").is_none() {
        fail!(
            1,
            "error: the branch '{name}' is not fully merged\nhint: If you are sure you want to delete it, run 'git branch -D {name}'"
        );
    }
    repository.delete_ref(&branch)?;
    if !options.has("q") {
        say!(
            "Deleted branch {name} (was {}).",
            repository.store.short(id)
        );
    }
    Ok(())
}

fn rename(repository: &Repository, old: &str, new: &str, options: &Options) -> Result<()> {
    let (new, is_current) = (
        branch_named(new)?,
        repository.branch()?.as_deref() == Some(old),
    );
    if new == old {
        return Ok(());
    }
    require_free(repository, old, true)?;
    require_free(repository, &new, options.last_of("M f").is_some())?;
    let why = format!("Branch: renamed {old} to {new}");
    match repository.read_ref(old)? {
        Some(id) => repository.write_ref(&new, id, &why)?,
        None => ensure!(is_current, "no branch named '{}'", short_name(old)),
    }
    if is_current {
        repository.write_symbolic("HEAD", &new, &why)?;
    }
    repository
        .upstream(old)
        .iter()
        .try_for_each(|upstream| repository.set_upstream(&new, upstream))?;
    repository.delete_ref(old)
}
