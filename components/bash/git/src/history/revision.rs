//! Revisions as they are typed, such as `main~2`, `HEAD:src/lib.rs` and `v1..v2`.

use super::{Commit, Divergence, peel};
use crate::{
    files, index::Index, options::Options, refs::short_name, repository::Repository, store::HASH,
    tree,
};
use anyhow::{Context, Result, bail};
use gix_hash::ObjectId;
use gix_object::Kind;

pub enum Range {
    One(ObjectId),
    /// `^A`
    Not(ObjectId),
    /// `A..B`
    Between(ObjectId, ObjectId),
    /// `A...B`, with the commit at which they part.
    Apart(ObjectId, ObjectId, Option<ObjectId>),
}

impl Repository {
    /// `None` if it names nothing.
    pub fn revision(&self, typed: &str) -> Result<Option<ObjectId>> {
        if let Some((revision, path)) = typed.split_once(':') {
            return self.file_in(revision, path);
        }
        let (name, mut steps) = typed.split_at(typed.find(['~', '^']).unwrap_or(typed.len()));
        let mut found = self.named(name)?;
        while let (Some(id), Some(sign)) = (found, steps.chars().next()) {
            let (step, rest) =
                steps[1..].split_at(steps[1..].find(['~', '^']).unwrap_or(steps.len() - 1));
            let commit = || Commit::read(&self.store, peel(&self.store, id, Kind::Commit)?);
            steps = rest;
            found = match (
                sign,
                step,
                if step.is_empty() {
                    Ok(1)
                } else {
                    step.parse::<usize>()
                },
            ) {
                ('^', "{}" | "{commit}" | "0", _) | ('~', "0", _) => Some(commit()?.id),
                ('^', "{tree}", _) => Some(peel(&self.store, id, Kind::Tree)?),
                ('^', _, Ok(number @ 1..)) => commit()?.parents.get(number - 1).copied(),
                ('~', _, Ok(number)) => {
                    let mut at = Some(commit()?.id);
                    for _ in 0..number {
                        let Some(id) = at else { break };
                        at = Commit::read(&self.store, id)?.parents.first().copied();
                    }
                    at
                }
                _ => None,
            };
        }
        Ok(found)
    }

    pub fn commit(&self, typed: &str) -> Result<Commit> {
        let id = self.revision(typed)?.with_context(|| ambiguous(typed))?;
        Commit::read(&self.store, peel(&self.store, id, Kind::Commit)?)
    }

    pub fn range(&self, typed: &str) -> Result<Option<Range>> {
        if let Some(name) = typed.strip_prefix('^') {
            return Ok(self.revision(name)?.map(Range::Not));
        }
        let Some((from, to)) = typed
            .split_once("..")
            .filter(|_| !typed.contains(':') && typed != "..")
        else {
            return Ok(self.revision(typed)?.map(Range::One));
        };
        let end = |name: &str| self.revision(if name.is_empty() { "HEAD" } else { name });
        let Some((old, new)) = end(from)?.zip(end(to.strip_prefix('.').unwrap_or(to))?) else {
            return Ok(None);
        };
        if !to.starts_with('.') {
            return Ok(Some(Range::Between(old, new)));
        }
        let [old, new] = [
            peel(&self.store, old, Kind::Commit)?,
            peel(&self.store, new, Kind::Commit)?,
        ];
        Ok(Some(Range::Apart(
            old,
            new,
            Divergence::of(&self.store, &[old], &[new])?.base,
        )))
    }

    /// Tells a command's revisions from its paths, as git does where there is no `--`.
    pub fn ranges_and_paths(&self, options: &Options) -> Result<(Vec<Range>, Vec<String>)> {
        let (mut ranges, mut paths) = (Vec::new(), Vec::new());
        for typed in &options.operands {
            let is_path = || {
                typed.contains(['*', '?', '['])
                    || typed.starts_with(':')
                    || files::exists(&files::absolute(&self.directory, typed))
            };
            match paths
                .is_empty()
                .then(|| self.range(typed))
                .transpose()?
                .flatten()
            {
                Some(range) => ranges.push(range),
                None if options.paths.is_some() => bail!("bad revision '{typed}'"),
                None if is_path() => paths.push(typed.clone()),
                None => bail!(ambiguous(typed)),
            }
        }
        Ok((ranges, options.paths.clone().unwrap_or(paths)))
    }

    /// The full name of the ref that `typed` means, if it means one.
    pub fn ref_named(&self, typed: &str) -> Result<Option<String>> {
        let (name, selector) = typed.split_once("@{").unwrap_or((typed, ""));
        let branch = || match name {
            "" | "HEAD" | "@" => self.branch(),
            name => self.find_ref(name),
        };
        match &*selector.to_ascii_lowercase() {
            "" => self.find_ref(if typed == "@" { "HEAD" } else { typed }),
            "u}" | "upstream}" | "push}" => {
                let branch = branch()?.context("HEAD does not point to a branch")?;
                let missing = || {
                    format!(
                        "no upstream configured for branch '{}'",
                        short_name(&branch)
                    )
                };
                self.upstream(&branch).with_context(missing).map(Some)
            }
            "-1}" if name.is_empty() => self
                .previous()?
                .map_or(Ok(None), |name| self.find_ref(&name)),
            _ => Ok(None),
        }
    }

    /// What was checked out before the last switch.
    pub fn previous(&self) -> Result<Option<String>> {
        Ok(self.ref_log("HEAD")?.iter().find_map(|entry| {
            let moved = entry.message.strip_prefix("checkout: moving from ")?;
            Some(moved.split(' ').next()?.to_owned())
        }))
    }

    fn named(&self, name: &str) -> Result<Option<ObjectId>> {
        if name.len() == HASH.len_in_hex()
            && let Ok(id) = name.parse()
        {
            return Ok(Some(id));
        }
        if let Some(full) = self.ref_named(name)? {
            return self.read_ref(&full);
        }
        let Some((name, place)) = name.strip_suffix('}').and_then(|it| it.split_once("@{")) else {
            return self.store.complete(name);
        };
        let full = if name.is_empty() {
            self.branch()?
        } else {
            self.find_ref(name)?
        };
        let log = full
            .map(|full| self.ref_log(&full))
            .transpose()?
            .unwrap_or_default();
        Ok(place
            .parse()
            .ok()
            .and_then(|place: usize| log.get(place))
            .map(|entry| entry.id))
    }

    fn file_in(&self, revision: &str, typed: &str) -> Result<Option<ObjectId>> {
        let is_relative = typed.starts_with("./") || typed.starts_with("../");
        let path = if is_relative {
            self.inside(typed)?
        } else {
            typed.into()
        };
        if revision.is_empty() {
            let index = Index::read(self)?;
            return Ok(index
                .get(path.strip_prefix(b"0:").unwrap_or(&path))
                .map(|item| item.id));
        }
        let Some(id) = self.revision(revision)? else {
            return Ok(None);
        };
        let item = tree::find(&self.store, peel(&self.store, id, Kind::Tree)?, &path)?;
        Ok(Some(
            item.with_context(|| format!("path '{path}' does not exist in '{revision}'"))?
                .id,
        ))
    }
}

pub fn ambiguous(typed: &str) -> String {
    format!(
        "ambiguous argument '{typed}': unknown revision or path not in the working tree.\n\
         Use '--' to separate paths from revisions, like this:\n\
         'git <command> [<revision>...] -- [<file>...]'"
    )
}
