//! Refs, and their logs.

use super::Examiner;
use crate::{
    commit::{
        history::{
            formats::{self, Target},
            real_bytes,
        },
        item::Item,
    },
    git::{Outline, malformed},
};
use gix_hash::ObjectId;
use std::{collections::BTreeSet, io};
use wasmhost_policy::{EntryKind, is_history_ref, join, text};

/// A review shows an object by this many digits of its name.
const SHOWN_DIGITS: usize = 12;

impl Examiner<'_> {
    pub(super) fn judge_ref(
        &mut self,
        item: &Item,
        name: &str,
        new: Option<Vec<u8>>,
    ) -> io::Result<()> {
        let loose = real_bytes(&item.edit.path, self.disk)?;
        let loose = loose
            .as_ref()
            .map(|bytes| String::from_utf8_lossy(bytes).trim().to_owned());
        let (packed, mut outline) = (self.packed.get(name).cloned(), Outline::default());
        let old = loose.or(packed.clone());
        match new.as_deref().map(formats::target).transpose()? {
            // Without its file, it is what `packed-refs` says.
            None => match self.packed_after.get(name).and_then(|id| id.parse().ok()) {
                Some(id) => outline = self.moved(name, old, id)?,
                None => self.account.deleted(name, old),
            },
            Some(Target::Object(id)) => outline = self.moved(name, old, id)?,
            // Through any other, a later commit would move a branch that nobody meant.
            Some(Target::Ref(target))
                if name.strip_suffix("HEAD").is_some_and(|remote| {
                    remote.starts_with("refs/remotes/")
                        && remote.ends_with('/')
                        && target.starts_with(remote)
                }) =>
            {
                self.account.note(format!("{name} now stands for {target}"))
            }
            Some(Target::Ref(_)) => return Err(malformed("it stands for another ref")),
        }
        if item.edit.before.is_none() {
            let is_built_on = |id: &String| outline.bases.iter().any(|base| base == id);
            let expected = packed.filter(|id| !self.was_repacked || is_built_on(id));
            self.history.packed.insert(name.to_owned(), expected);
        }
        Ok(())
    }

    pub(super) fn judge_head(&mut self, item: &Item, name: &str, new: &[u8]) -> io::Result<()> {
        match formats::target(new)? {
            Target::Ref(target) => {
                let branch = target
                    .strip_prefix("refs/heads/")
                    .ok_or_else(|| malformed("it names no branch"))?;
                self.account
                    .note(format!("{name} is now on the branch {branch}"));
            }
            Target::Object(id) => {
                let old = real_bytes(&item.edit.path, self.disk)?
                    .and_then(|it| String::from_utf8(it).ok());
                self.moved(
                    name,
                    old.map(|old| old.trim().replace("ref: refs/heads/", "")),
                    id,
                )?;
            }
        }
        Ok(())
    }

    pub(super) fn judge_packed(&mut self, path: &str, new: &[u8]) -> io::Result<()> {
        formats::judge_packed_refs(real_bytes(path, self.disk)?.as_deref(), new)?;
        let (old, new) = (self.packed.clone(), formats::packed_refs(new)?);
        self.packed_after.clone_from(&new);
        let gone = old
            .keys()
            .filter(|name| !new.contains_key(*name))
            .map(|name| (name, None));
        let changed = new
            .iter()
            .filter(|(name, id)| old.get(*name) != Some(id))
            .map(|(name, id)| (name, Some(id)));
        for (name, id) in gone.chain(changed) {
            self.patience.require()?;
            if !is_history_ref(name) {
                return Err(malformed(format!(
                    "{} is no branch or tag",
                    text::shorten(name, 200)
                )));
            }
            match id {
                Some(id) => drop(self.moved(
                    name,
                    old.get(name).cloned(),
                    id.parse().map_err(malformed)?,
                )?),
                None if self
                    .plan
                    .find(&join(self.git_dir, name))
                    .is_some_and(|item| {
                        [item.edit.before_kind(), item.edit.after_kind()]
                            .contains(&Some(EntryKind::File))
                    }) => {}
                None => self.account.deleted(name, old.get(name).cloned()),
            }
        }
        Ok(())
    }

    /// git takes a name for a tag before a branch, so the branch that was reviewed might not be merged.
    pub(super) fn note_namesakes(&mut self) -> io::Result<()> {
        let short = self
            .moved
            .iter()
            .filter_map(|name| name.splitn(3, '/').nth(2));
        for name in BTreeSet::from_iter(short) {
            self.patience.require()?;
            let mut kinds = 0;
            for full in ["heads", "tags", "remotes"].map(|kind| format!("refs/{kind}/{name}")) {
                let is_loose = self.disk.kind(&join(self.git_dir, &full))? == Some(EntryKind::File);
                kinds += usize::from(
                    is_loose || self.moved.contains(&full) || self.packed.contains_key(&full),
                );
            }
            if name.len() >= SHOWN_DIGITS && name.bytes().all(|it| it.is_ascii_hexdigit()) {
                self.account.note(format!(
                    "AMBIGUOUS: git takes {name} for a ref, and not for an object"
                ));
            } else if kinds > 1 {
                self.account.note(format!(
                    "AMBIGUOUS: {name} is the name of several refs, and git takes a tag first"
                ));
            }
        }
        Ok(())
    }

    fn moved(&mut self, name: &str, old: Option<String>, new: ObjectId) -> io::Result<Outline> {
        if !self.objects.has(new) {
            return Err(malformed("it names an object that the repository lacks"));
        }
        self.moved.insert(name.to_owned());
        self.history
            .relies_on
            .extend(self.objects.was_there(new).then(|| new.to_string()));
        let start = self.resolve(name, false)?.or(self.resolve("HEAD", false)?);
        self.account.moved(name, old, (start, new), &self.objects)
    }

    /// git finds lost commits by a log, and `git pull --rebase` drops those that its upstream's names.
    pub(super) fn judge_log(&mut self, item: &Item, name: &str, new: &[u8]) -> io::Result<()> {
        let (old, of) = (
            real_bytes(&item.edit.path, self.disk)?.unwrap_or_default(),
            name.replacen("logs/", "", 1),
        );
        let added = new.strip_prefix(&old[..]);
        let entries = formats::log_entries(added.unwrap_or(new))?;
        let [before, after] = [false, true].map(|is_after| self.resolve(&of, is_after));
        let (before, after) = (before?, after?);
        if of == "refs/stash" {
            let count = new.split_inclusive(|byte| *byte == b'\n').count();
            self.account.note(format!(
                "the stash now has {}",
                text::count(count, "change")
            ));
        }
        if added.is_none() && (after.is_some() || !new.is_empty()) {
            self.account.note(format!("the log of {of} loses entries"));
        }
        let is_expected = |id: &ObjectId| {
            id.is_null() || [before, after].contains(&Some(*id)) || self.objects.is_new(*id)
        };
        if let Some(other) = entries
            .iter()
            .flatten()
            .find(|id| !of.ends_with("HEAD") && !is_expected(id))
        {
            let other = other.to_hex_with_len(SHOWN_DIGITS);
            self.account
                .note(format!("the log of {of} says that it has been at {other}"));
        }
        Ok(())
    }

    /// Where the ref `name` leads, now or once the plan is applied.
    pub(super) fn resolve(&self, name: &str, is_after: bool) -> io::Result<Option<ObjectId>> {
        let mut name = name.to_owned();
        // As many links as git follows.
        for _ in 0..5 {
            let path = join(self.git_dir, &name);
            let bytes = match self.plan.find(&path).filter(|_| is_after) {
                Some(item) => (item.after_bytes(self.disk, self.staged)?)
                    .filter(|it| it.len() < 4096)
                    .map(|it| it.read())
                    .transpose()?,
                None => real_bytes(&path, self.disk)?,
            };
            match bytes.as_deref().map(formats::target) {
                Some(Ok(Target::Ref(target))) => name = target.to_owned(),
                Some(Ok(Target::Object(id))) => return Ok(Some(id)),
                Some(Err(_)) => break,
                None => {
                    let packed = if is_after {
                        &self.packed_after
                    } else {
                        &self.packed
                    };
                    return Ok(packed.get(&name).and_then(|id| id.parse().ok()));
                }
            }
        }
        Ok(None)
    }
}
