//! Branches, tags and `HEAD`, with their logs.

use crate::{files, repository::Repository, store::HASH, system::Kind};
use anyhow::{Context, Result, bail};
use gix_hash::ObjectId;
use std::collections::BTreeMap;

pub const HEADS: &str = "refs/heads/";
pub const TAGS: &str = "refs/tags/";
pub const REMOTES: &str = "refs/remotes/";
const MAX_INDIRECTIONS: usize = 5;

pub struct LogEntry {
    pub id: ObjectId,
    pub message: String,
    /// As it is stored.
    pub line: String,
}

impl Repository {
    /// The ref that `name` stands for, if it is symbolic.
    pub fn target_of(&self, name: &str) -> Result<Option<String>> {
        let text = files::text(&self.ref_path("", name))?;
        Ok(text.strip_prefix("ref:").map(|name| name.trim().to_owned()))
    }

    /// The full name of the current branch.
    pub fn branch(&self) -> Result<Option<String>> {
        self.target_of("HEAD")
    }

    /// `None` on a branch with no commits yet.
    pub fn head(&self) -> Result<Option<ObjectId>> {
        self.read_ref("HEAD")
    }

    pub fn read_ref(&self, name: &str) -> Result<Option<ObjectId>> {
        let mut name = name.to_owned();
        for _ in 0..MAX_INDIRECTIONS {
            let text = files::text(&self.ref_path("", &name))?;
            if let Some(target) = text.strip_prefix("ref:") {
                name = target.trim().to_owned();
            } else if let Some(hex) = text.split_whitespace().next() {
                return Ok(Some(
                    hex.parse()
                        .ok()
                        .with_context(|| format!("bad ref {name}"))?,
                ));
            } else {
                return Ok(self.packed_refs(&name)?.remove(&name));
            }
        }
        bail!("{name} is a symbolic ref that leads nowhere")
    }

    /// The full name for what a user has typed, by git's order.
    pub fn find_ref(&self, typed: &str) -> Result<Option<String>> {
        let is_whole =
            typed.starts_with("refs/") || typed.ends_with("HEAD") && !typed.contains('/');
        if gix_validate::reference::name_partial(typed.into()).is_err() {
            return Ok(None);
        }
        let starts = ["", "refs/", TAGS, HEADS, REMOTES]
            .into_iter()
            .skip(usize::from(!is_whole));
        let names = starts.map(|start| format!("{start}{typed}"));
        for name in names.chain([format!("{REMOTES}{typed}/HEAD")]) {
            if self.read_ref(&name)?.is_some() {
                return Ok(Some(name));
            }
        }
        Ok(None)
    }

    /// Those under `directory`, which ends with a slash, by their full names.
    pub fn refs(&self, directory: &str) -> Result<BTreeMap<String, ObjectId>> {
        let (mut found, mut pending) = (self.packed_refs(directory)?, vec![directory.to_owned()]);
        while let Some(directory) = pending.pop() {
            for (name, kind) in files::list(&self.ref_path("", &directory)) {
                let name = format!("{directory}{name}");
                if kind == Kind::Directory {
                    pending.push(name + "/");
                } else if !name.ends_with(".lock") {
                    found.extend(self.read_ref(&name)?.map(|id| (name, id)));
                }
            }
        }
        Ok(found)
    }

    /// Moves the ref itself, even if it is `HEAD`.
    pub fn write_ref(&self, name: &str, id: ObjectId, why: &str) -> Result<()> {
        let old = self.read_ref(name)?;
        if old.is_none() && name.starts_with("refs/") {
            let mut clash = self.refs(&format!("{name}/"))?.into_keys().next();
            for above in files::ancestors(name)
                .skip(1)
                .filter(|above| above.contains('/'))
            {
                clash = clash.or(self.read_ref(above)?.map(|_| above.to_owned()));
            }
            if let Some(other) = clash {
                bail!("cannot lock ref '{name}': '{other}' exists; cannot create '{name}'");
            }
        }
        files::write(&self.ref_path("", name), format!("{id}\n"))?;
        if self.branch()?.as_deref() == Some(name) {
            self.log("HEAD", old, id, why)?;
        }
        if name.starts_with(TAGS) || name.ends_with("_HEAD") {
            return Ok(());
        }
        self.log(name, old, id, why)
    }

    /// Moves the current branch, or else `HEAD`.
    pub fn advance(&self, id: ObjectId, why: &str) -> Result<()> {
        self.write_ref(self.branch()?.as_deref().unwrap_or("HEAD"), id, why)
    }

    pub fn write_symbolic(&self, name: &str, target: &str, why: &str) -> Result<()> {
        let old = self.read_ref(name)?;
        files::write(&self.ref_path("", name), format!("ref: {target}\n"))?;
        match self.read_ref(target)? {
            Some(id) => self.log(name, old, id, why),
            None => Ok(()),
        }
    }

    pub fn delete_ref(&self, name: &str) -> Result<()> {
        if self.packed_refs(name)?.contains_key(name) {
            let (path, mut is_dropped) = (format!("{}/packed-refs", self.common_dir), false);
            let text = files::text(&path)?;
            // A line that starts with `^` belongs to the one before it.
            let kept = text.split_inclusive('\n').filter(|line| {
                let names_it = line
                    .trim_end()
                    .split_once(' ')
                    .is_some_and(|(_, it)| it == name);
                is_dropped = names_it || (is_dropped && line.starts_with('^'));
                !is_dropped
            });
            files::write(&path, String::from_iter(kept))?;
        }
        for under in ["", "logs/"] {
            let depth = self.ref_path(under, HEADS).matches('/').count();
            let is_kept = |directory: &str| directory.matches('/').count() < depth;
            files::remove(&self.ref_path(under, name), is_kept)?;
        }
        Ok(())
    }

    /// The newest first.
    pub fn ref_log(&self, name: &str) -> Result<Vec<LogEntry>> {
        let text = files::text(&self.ref_path("logs/", name))?;
        let entries = text.lines().rev().filter_map(|line| {
            Some(LogEntry {
                id: line.split(' ').nth(1)?.parse().ok()?,
                message: line.split_once('\t').unwrap_or_default().1.to_owned(),
                line: format!("{line}\n"),
            })
        });
        Ok(entries.collect())
    }

    /// Replaces the log of `name`, and moves the ref to the newest of `entries`.
    pub fn rewrite_log(&self, name: &str, entries: &[LogEntry]) -> Result<()> {
        let Some(newest) = entries.first() else {
            return self.delete_ref(name);
        };
        let lines = entries.iter().rev().map(|entry| &*entry.line);
        files::write(&self.ref_path("logs/", name), String::from_iter(lines))?;
        files::write(&self.ref_path("", name), format!("{}\n", newest.id))
    }

    /// The ref that `branch` follows, by their full names.
    pub fn upstream(&self, branch: &str) -> Option<String> {
        let setting = |key| {
            self.config
                .get(&format!("branch.{}.{key}", short_name(branch)))
        };
        match (setting("remote")?, setting("merge")?) {
            (".", merged) => Some(merged.to_owned()),
            (remote, merged) => Some(format!("{REMOTES}{remote}/{}", short_name(merged))),
        }
    }

    pub fn set_upstream(&self, branch: &str, upstream: &str) -> Result<()> {
        let (branch, shown) = (short_name(branch), short_name(upstream));
        let remote = upstream
            .strip_prefix(REMOTES)
            .and_then(|it| it.split_once('/'));
        let (remote, theirs) = remote.unwrap_or((".", shown));
        self.set(&format!("branch.{branch}.remote"), Some(remote))?;
        self.set(
            &format!("branch.{branch}.merge"),
            Some(&format!("{HEADS}{theirs}")),
        )
    }

    /// The branches that other worktrees have checked out.
    pub fn branches_elsewhere(&self) -> Result<Vec<String>> {
        let linked = files::list(&format!("{}/worktrees", self.common_dir)).into_iter();
        let mut all =
            Vec::from_iter(linked.map(|(name, _)| format!("{}/worktrees/{name}", self.common_dir)));
        all.extend((self.config.flag("core.bare") != Some(true)).then(|| self.common_dir.clone()));
        let others = all.iter().filter(|git_dir| **git_dir != self.git_dir);
        let heads: Result<Vec<_>> = others
            .map(|it| files::text(&format!("{it}/HEAD")))
            .collect();
        let branch = |head: &String| Some(head.strip_prefix("ref:")?.trim().to_owned());
        Ok(heads?.iter().filter_map(branch).collect())
    }

    fn log(&self, name: &str, old: Option<ObjectId>, new: ObjectId, why: &str) -> Result<()> {
        let path = self.ref_path("logs/", name);
        let mut log = files::read_if_any(&path)?.unwrap_or_default();
        log.extend(format!("{} {new} ", old.unwrap_or(HASH.null())).bytes());
        self.signature("committer")?.write_to(&mut log)?;
        log.extend(format!("\t{}\n", why.replace('\n', " ")).bytes());
        files::write(&path, log)
    }

    fn packed_refs(&self, start: &str) -> Result<BTreeMap<String, ObjectId>> {
        let text = files::text(&format!("{}/packed-refs", self.common_dir))?;
        let pairs = text.lines().filter_map(|line| line.split_once(' '));
        let wanted = pairs.filter(|(_, name)| name.starts_with(start));
        Ok(wanted
            .filter_map(|(hex, name)| Some((name.to_owned(), hex.parse().ok()?)))
            .collect())
    }

    fn ref_path(&self, under: &str, name: &str) -> String {
        let is_shared = name.starts_with("refs/");
        let directory = if is_shared {
            &self.common_dir
        } else {
            &self.git_dir
        };
        format!("{directory}/{under}{name}")
    }
}

pub fn short_name(name: &str) -> &str {
    let mut starts = [HEADS, TAGS, REMOTES, "refs/"].into_iter();
    starts
        .find_map(|start| name.strip_prefix(start))
        .unwrap_or(name)
}

/// The full name for a new branch.
pub fn branch_named(name: &str) -> Result<String> {
    let full = format!("{HEADS}{name}");
    if name.starts_with('-') || gix_validate::reference::branch_name(full.as_str().into()).is_err()
    {
        bail!("'{name}' is not a valid branch name");
    }
    Ok(full)
}
