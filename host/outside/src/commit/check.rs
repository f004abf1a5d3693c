//! Comparing a plan with the real directories as they are now, and turning it into swaps.

use super::{
    disk::Disk,
    history,
    item::{Bytes, Item},
    journal::Swap,
    links::leaves_its_grant,
    outlook::Outlook,
    permissions::new_mode_of_dir,
    plan::Plan,
};
use cap_std::fs::MetadataExt;
use std::{
    collections::{BTreeSet, HashMap, HashSet, hash_map::Entry},
    io,
};
use wasmhost_policy::{EntryKind, fold_characters, split};
use wasmhost_protocol::{
    entry::{Content, Stamp, Times},
    nofollow,
};

/// What has to be done to the disk.
#[derive(Default)]
pub(super) struct Work<'a> {
    /// One for each changed path whose parent stays. Whatever changes below it goes with it.
    pub(super) swaps: Vec<Swap>,
    /// Each entry to make, with the index of its swap. Parents come first.
    pub(super) builds: Vec<(&'a Item, usize)>,
    /// Directories that stay, and only get new times.
    pub(super) touches: Vec<(String, Times)>,
    /// Directories that stay, and get the mode of one that was moved there.
    pub(super) modes: Vec<(String, u32)>,
    /// Why the plan cannot be applied. Empty if it can.
    pub(super) conflicts: Vec<String>,
}

struct Checker<'a> {
    plan: &'a Plan,
    disk: &'a Disk,
    /// Overwrite files that have changed. It never lets a directory go with entries that the guest
    /// did not see.
    force: bool,
    /// Directories that the plan makes, and the swap that brings each in.
    created: HashMap<&'a str, usize>,
    /// Real directories that the plan takes away. What is in one needs no swap of its own.
    removed: HashSet<&'a str>,
    /// The folded paths that the plan deletes. Where case is ignored, one may be an added path's
    /// other spelling.
    deleted_spellings: HashSet<String>,
    /// The real paths in each directory that has such a path.
    listings: HashMap<&'a str, BTreeSet<String>>,
    outlook: Outlook<'a>,
    work: Work<'a>,
}

/// Changes nothing on the disk. The caller holds the locks of the plan's roots, and must not carry
/// out work that has conflicts.
pub(super) fn check<'a>(plan: &'a Plan, disk: &'a Disk, force: bool) -> io::Result<Work<'a>> {
    let deleted = plan.items.iter().filter(|item| item.edit.after.is_none());
    let deleted_spellings = deleted
        .map(|item| fold_characters(&item.edit.path).into_owned())
        .collect();
    let mut checker = Checker {
        plan,
        disk,
        force,
        created: HashMap::new(),
        removed: HashSet::new(),
        deleted_spellings,
        listings: HashMap::new(),
        outlook: Outlook::new(plan, disk),
        work: Work::default(),
    };
    for item in &plan.items {
        if let Some(why) = checker.check_item(item)? {
            checker
                .work
                .conflicts
                .push(format!("{} {why}", item.guest_path));
        }
    }
    if !force {
        (checker.work.conflicts).extend(history::conflicts(&plan.histories, &plan.items, disk)?);
    }
    Ok(checker.work)
}

impl<'a> Checker<'a> {
    /// Adds the work for `item`, and returns its conflict if it has one.
    fn check_item(&mut self, item: &'a Item) -> io::Result<Option<&'static str>> {
        let (path, after) = (item.edit.path.as_str(), item.edit.after_kind());
        let parent = split(path).0;
        // Nothing real can be in the way inside a directory that the plan itself makes.
        if let Some(&swap) = self.created.get(parent) {
            self.add_build(item, swap);
            return self.check_content(item);
        }
        let is_top = !self.removed.contains(parent);
        if !is_top && after.is_some() {
            return Ok(Some("would be in a directory that is deleted"));
        }
        let has_parent =
            is_top && (parent == "/" || self.disk.kind(parent)? == Some(EntryKind::Dir));
        // Where case is ignored, renaming `a` to `A` finds the old file under the new name. Only
        // the directory's listing tells that the new spelling is free.
        let is_respelled = item.edit.before.is_none()
            && has_parent
            && self.deleted_spellings.contains(&*fold_characters(path))
            && !self.listing(parent)?.contains(path);
        let now = if is_respelled {
            None
        } else {
            self.disk.stat(path)?.map(|metadata| Stamp::of(&metadata))
        };
        // A directory that is there already stays, even if someone else has made it meanwhile. Only
        // changing the mode of such a one is a conflict.
        if let Some(entry) = item
            .edit
            .after
            .as_ref()
            .filter(|entry| entry.content == Content::Dir)
            && now.is_some_and(|now| now.kind == EntryKind::Dir)
        {
            self.work
                .touches
                .extend((!entry.times.is_unset()).then(|| (path.to_owned(), entry.times)));
            let mode = new_mode_of_dir(item, self.disk)?;
            self.work
                .modes
                .extend(mode.map(|mode| (path.to_owned(), mode)));
            let is_anothers = item.edit.before.is_none_or(|before| before.appeared);
            return Ok((mode.is_some() && is_anothers && !self.force)
                .then_some("has been created by someone else"));
        }
        if history::is_object(item) && now.is_some() {
            return Ok(None);
        }
        if after.is_some() && !has_parent {
            return Ok(Some("would be in a directory that has gone"));
        }
        if now.is_some() {
            self.require_removable(path)?;
        }
        if is_top {
            // The fingerprint is taken before the comparison, so that the swap notices whatever
            // happens after that.
            let old = now
                .map(|_| self.disk.fingerprint(path))
                .transpose()?
                .flatten();
            self.work.swaps.push(Swap {
                path: path.to_owned(),
                old,
                new: after.map(|_| String::new()),
            });
            if after.is_some() {
                self.add_build(item, self.work.swaps.len() - 1);
            }
        }
        Ok(self.check_target(item, now)?.or(self.check_content(item)?))
    }

    fn listing(&mut self, dir: &'a str) -> io::Result<&BTreeSet<String>> {
        Ok(match self.listings.entry(dir) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(unknown) => unknown.insert(self.disk.children(dir)?),
        })
    }

    fn add_build(&mut self, item: &'a Item, swap: usize) {
        if item.edit.after_kind() == Some(EntryKind::Dir) {
            self.created.insert(&item.edit.path, swap);
        }
        self.work
            .builds
            .extend(item.edit.after.is_some().then_some((item, swap)));
    }

    /// Is what the item replaces or deletes still what the guest saw?
    fn check_target(
        &mut self,
        item: &'a Item,
        now: Option<Stamp>,
    ) -> io::Result<Option<&'static str>> {
        let path = item.edit.path.as_str();
        let why = match (item.edit.before, now) {
            (None, None) => return Ok(None),
            (
                Some(Stamp {
                    kind: EntryKind::Dir,
                    ..
                }),
                Some(Stamp {
                    kind: EntryKind::Dir,
                    ..
                }),
            ) => {
                self.removed.insert(path);
                return self.check_removed_dir(path);
            }
            (
                _,
                Some(Stamp {
                    kind: EntryKind::Dir | EntryKind::Special,
                    ..
                }),
            ) => {
                // Not even `force` replaces these: a directory may hold what the guest never saw.
                return Ok(Some("is now a directory or a special file"));
            }
            (Some(before), Some(now))
                if self.is_same(path, before, now, item.before_sha256.as_deref())? =>
            {
                return Ok(None);
            }
            (Some(_), Some(_))
                if history::is_refreshed_index(&self.plan.histories, item, self.disk)? =>
            {
                return Ok(None);
            }
            (Some(before), Some(_)) if !before.appeared => {
                "has changed since the guest first touched it"
            }
            (_, Some(_)) => "has been created by someone else",
            (Some(_), None) => "has been deleted by someone else",
        };
        Ok((!self.force).then_some(why))
    }

    /// Emptying a moved directory would reach into whatever is mounted in it. And in a sticky
    /// directory such as `/tmp`, another user's entry can be linked to and then not removed.
    fn require_removable(&self, path: &str) -> io::Result<()> {
        self.disk.at(path, |dir, name| {
            if nofollow::is_mount_point(dir, name)? {
                return Err(rustix::io::Errno::BUSY.into());
            }
            let (parent, user) = (dir.dir_metadata()?, rustix::process::geteuid().as_raw());
            // With the sticky bit, only root and the owners of the directory or the entry may.
            let is_guarded = parent.mode() & 0o1000 != 0
                && ![0, parent.uid(), dir.symlink_metadata(name)?.uid()].contains(&user);
            if is_guarded {
                Err(rustix::io::Errno::PERM.into())
            } else {
                Ok(())
            }
        })
    }

    fn check_removed_dir(&self, path: &str) -> io::Result<Option<&'static str>> {
        let children = self.disk.children(path)?;
        if !children.iter().all(|child| {
            self.plan
                .find(child)
                .is_some_and(|item| item.edit.before.is_some())
        }) {
            return Ok(Some("holds entries that the guest never saw"));
        }
        // The directory is only renamed at first, which succeeds even if it cannot be emptied.
        if !children.is_empty() {
            self.disk.at(path, |dir, name| {
                nofollow::require_writable(&nofollow::open_dir(dir, name)?)
            })?;
        }
        Ok(None)
    }

    /// Is what the item puts in place still what was recorded, and still safe?
    fn check_content(&mut self, item: &Item) -> io::Result<Option<&'static str>> {
        Ok(
            match item
                .edit
                .after
                .as_ref()
                .map(|entry| (&entry.content, &entry.source))
            {
                Some((Content::Link(_), _)) => leaves_its_grant(item, &mut self.outlook)?
                    .then_some("is a link that would lead out of its grant"),
                Some((Content::Unchanged, Some(source))) => {
                    match self
                        .disk
                        .stat(&source.path)?
                        .map(|metadata| Stamp::of(&metadata))
                    {
                        Some(now)
                            if now.kind == EntryKind::File
                                && (self.force
                                    || self.is_same(
                                        &source.path,
                                        source.stamp,
                                        now,
                                        item.after_sha256.as_deref(),
                                    )?) =>
                        {
                            None
                        }
                        _ => Some("was moved or linked from a file that has changed since"),
                    }
                }
                _ => None,
            },
        )
    }

    /// The same bytes count as unchanged, so that undoing an outside edit ends the conflict.
    fn is_same(
        &self,
        path: &str,
        then: Stamp,
        now: Stamp,
        sha256: Option<&str>,
    ) -> io::Result<bool> {
        if then == now || then.kind != now.kind || sha256.is_none() {
            return Ok(then == now);
        }
        Ok(Bytes::real(self.disk, path)?
            .map(Bytes::sha256)
            .transpose()?
            .as_deref()
            == sha256)
    }
}
