//! Judging the content of each file that a session has written to a git directory.

use super::{
    History,
    account::Account,
    formats::{self, Index, Target},
    real_bytes, real_packed_refs,
};
use crate::{
    commit::{disk::Disk, item::Item, plan::Plan, staging::LOCK_FILE},
    git::{HASH, Objects, Outline, malformed},
};
use cap_std::fs::{Dir, MetadataExt};
use gix_hash::ObjectId;
use std::{
    collections::{BTreeMap, BTreeSet, HashSet},
    io,
    path::Path,
};
use wasmhost_policy::{EntryKind, FileRules, GitEntry, GitPart, is_history_ref, join, split, text};
use wasmhost_protocol::entry::{Content, Stamp};

/// Each is read whole, and the packs are kept until the end.
const MAX_BYTES: u64 = 1 << 30;

struct Examiner<'a> {
    git_dir: &'a str,
    plan: &'a Plan,
    disk: &'a Disk,
    staged: &'a Dir,
    objects: Objects,
    packed: BTreeMap<String, String>,
    /// The real `packed-refs` has changed since the session started.
    was_repacked: bool,
    account: Account<'a>,
    history: History,
    /// The names of the refs that are new, or have moved.
    moved: BTreeSet<String>,
    room: u64,
}

/// Gives `plan` its histories, or the reason why it must never be applied.
pub(in crate::commit) fn examine(plan: &mut Plan, rules: &FileRules, disk: &Disk, staged: &Dir) {
    let mut groups: BTreeMap<&str, Vec<(&Item, GitEntry)>> = BTreeMap::new();
    for item in &plan.items {
        for kind in [
            item.edit.after_kind().or(item.edit.before_kind()),
            item.edit.before_kind(),
        ] {
            let entry = rules.history_at(&item.edit.path, kind == Some(EntryKind::Dir));
            if let Some(entry) = entry {
                groups.entry(entry.git_dir).or_default().push((item, entry));
                break;
            }
        }
    }
    let (mut histories, mut refusal) = (BTreeMap::new(), None);
    for (git_dir, entries) in groups {
        let guest_path = rules.guest_path(None, git_dir);
        let examined =
            Examiner::new(git_dir, plan, rules, disk, staged).and_then(|it| it.run(entries));
        let history = examined.unwrap_or_else(|cause| {
            let why = format!("git = \"commit\" does not allow what is in {guest_path}: {cause}");
            let account = vec![text::visible(refusal.insert(why)).into_owned()];
            History {
                account,
                ..History::default()
            }
        });
        histories.insert(
            git_dir.to_owned(),
            History {
                guest_path,
                ..history
            },
        );
    }
    (plan.histories, plan.refusal) = (histories, refusal);
}

impl<'a> Examiner<'a> {
    fn new(
        git_dir: &'a str,
        plan: &'a Plan,
        rules: &'a FileRules,
        disk: &'a Disk,
        staged: &'a Dir,
    ) -> io::Result<Self> {
        let objects = join(git_dir, "objects");
        let has_objects = disk.kind(&objects)?.is_some();
        let started = Stamp::of(&staged.metadata(LOCK_FILE)?).modified;
        let packed_at = disk
            .stat(&join(git_dir, "packed-refs"))?
            .map(|it| Stamp::of(&it).modified);
        Ok(Self {
            git_dir,
            plan,
            disk,
            staged,
            objects: Objects::over(has_objects.then_some(Path::new(&objects)))?,
            packed: real_packed_refs(git_dir, disk)?,
            was_repacked: packed_at.is_some_and(|time| time > started),
            account: Account::new(rules, git_dir),
            history: History::default(),
            moved: BTreeSet::new(),
            room: MAX_BYTES,
        })
    }

    fn run(mut self, mut entries: Vec<(&Item, GitEntry)>) -> io::Result<History> {
        // The objects come first, since all else names them.
        entries.sort_by_key(|(_, entry)| {
            (
                !entry.name.starts_with("objects/"),
                entry.part != GitPart::Shallow,
            )
        });
        let shallow = real_bytes(&join(self.git_dir, "shallow"), self.disk)?;
        self.account.shallow =
            HashSet::from_iter(formats::line_starts(&shallow.unwrap_or_default())?);
        for (item, entry) in entries {
            let judged = self.judge(item, entry);
            judged.map_err(|cause| {
                malformed(format!("{}: {cause}", text::shorten(entry.name, 200)))
            })?;
        }
        self.note_namesakes()?;
        Ok(History {
            account: self.account.lines(),
            ..self.history
        })
    }

    fn judge(&mut self, item: &Item, GitEntry { name, part, .. }: GitEntry) -> io::Result<()> {
        let path = &item.edit.path;
        let is_there = self.disk.kind(path)?.is_some();
        let new = match (item.edit.content(), item.asked_mode()) {
            (None | Some(Content::Dir), None) => None,
            (Some(Content::Dir), Some(mode)) if mode & 0o700 == 0o700 && !is_there => None,
            (Some(Content::Staged(_)), mode) if mode.is_none_or(|mode| mode & 0o511 == 0o400) => {
                Some(self.read(item)?)
            }
            _ => {
                return Err(malformed(
                    "it is moved, linked, or given a mode that git does not give",
                ));
            }
        };
        if item.edit.before_kind() == Some(EntryKind::File) && part == GitPart::Directory {
            // A directory of refs has taken the place of one.
            return if name.starts_with("refs/") {
                self.judge_ref(item, name, None)
            } else {
                Ok(())
            };
        }
        match (part, new) {
            (GitPart::Ref, new) => self.judge_ref(item, name, new),
            (GitPart::Head, Some(new)) => self.judge_head(item, name, &new),
            (GitPart::Index, Some(new)) => self.judge_index(item, name, &new),
            (GitPart::PackedRefs, new) => self.judge_packed(path, &new.unwrap_or_default()),
            (GitPart::Shallow, new) => self.judge_shallow(&new.unwrap_or_default()),
            (GitPart::Log, new) if name == "logs/refs/stash" => {
                let entries = formats::line_starts(&new.unwrap_or_default())?.len();
                self.account.note(format!(
                    "the stash now has {}",
                    text::count(entries, "change")
                ));
                Ok(())
            }
            (GitPart::Log | GitPart::Bookmark, new) => {
                formats::line_starts(&new.unwrap_or_default()).map(drop)
            }
            (GitPart::Object, Some(new)) => match self.objects.add_loose(new)?.to_string() {
                id if name == format!("objects/{}/{}", &id[..2], &id[2..]) => Ok(()),
                _ => Err(malformed("its content is another object's")),
            },
            (GitPart::Pack, Some(new)) => self.judge_pack(path, new),
            (GitPart::PackIndex, Some(_)) if self.plan.find(&sibling(path, "pack")).is_some() => {
                Ok(())
            }
            (GitPart::Config, Some(new)) if self.disk.kind(self.git_dir)?.is_none() => {
                formats::judge_config(&new)
            }
            // git looks further up for a repository if one of its own directories is missing.
            (GitPart::Directory, None)
                if item.edit.after.is_some() || name.matches('/').count() > 0 =>
            {
                Ok(())
            }
            (GitPart::Temporary, _) => Err(malformed("a git that was stopped has left it")),
            _ => Err(malformed("it cannot change in this way")),
        }
    }

    fn judge_ref(&mut self, item: &Item, name: &str, new: Option<Vec<u8>>) -> io::Result<()> {
        let loose = real_bytes(&item.edit.path, self.disk)?;
        let loose = loose
            .as_ref()
            .map(|bytes| String::from_utf8_lossy(bytes).trim().to_owned());
        let (packed, mut outline) = (self.packed.get(name).cloned(), Outline::default());
        let old = loose.or(packed.clone());
        match new.as_deref().map(formats::target).transpose()? {
            None => self.account.deleted(name, old),
            Some(Target::Object(id)) => outline = self.moved(name, old, id)?,
            // Through any other, a later commit would move a branch that nobody meant.
            Some(Target::Ref(target))
                if name.starts_with("refs/remotes/") && target.starts_with("refs/remotes/") => {}
            Some(Target::Ref(_)) => return Err(malformed("it stands for another ref")),
        }
        if item.edit.before.is_none() {
            let is_built_on = |id: &String| outline.bases.iter().any(|base| base == id);
            let expected = packed.filter(|id| !self.was_repacked || is_built_on(id));
            self.history.packed.insert(name.to_owned(), expected);
        }
        Ok(())
    }

    fn judge_head(&mut self, item: &Item, name: &str, new: &[u8]) -> io::Result<()> {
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

    fn judge_index(&mut self, item: &Item, name: &str, new: &[u8]) -> io::Result<()> {
        let bytes = real_bytes(&item.edit.path, self.disk)?;
        let old = bytes.map_or_else(|| Ok(Index::empty()), |bytes| Index::read(&bytes))?;
        // Where a linked worktree's files are is not known here.
        let could_be_its_inode = |path: &str, inode| {
            let real = self.disk.stat(&join(split(self.git_dir).0, path));
            name != "index"
                || !real.is_ok_and(|real| real.is_none_or(|real| real.ino() as u32 != inode))
        };
        self.account
            .staged(name, old.judge_next(new, could_be_its_inode)?);
        // Without a digest, it had changed already before the session ended.
        if item.before_sha256.is_some() {
            self.history
                .indexes
                .insert(item.edit.path.clone(), old.digest());
        }
        Ok(())
    }

    fn judge_packed(&mut self, path: &str, new: &[u8]) -> io::Result<()> {
        formats::judge_packed_refs(real_bytes(path, self.disk)?.as_deref(), new)?;
        let (old, new) = (self.packed.clone(), formats::packed_refs(new)?);
        let gone = old
            .keys()
            .filter(|name| !new.contains_key(*name))
            .map(|name| (name, None));
        let changed = new
            .iter()
            .filter(|(name, id)| old.get(*name) != Some(id))
            .map(|(name, id)| (name, Some(id)));
        for (name, id) in gone.chain(changed) {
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

    /// git drops all that is behind a commit in there, so it can gain only those that are new.
    fn judge_shallow(&mut self, new: &[u8]) -> io::Result<()> {
        let new = HashSet::from_iter(formats::line_starts(new)?);
        let old = std::mem::replace(&mut self.account.shallow, new.clone());
        self.account
            .note("the depth of its history changes".to_owned());
        if !new.difference(&old).all(|id| self.objects.is_new(*id)) {
            return Err(malformed("it cuts off history that the repository has"));
        }
        for id in old.difference(&new) {
            if !self
                .objects
                .parents_of(*id)?
                .iter()
                .flatten()
                .all(|parent| self.objects.has(*parent))
            {
                return Err(malformed(
                    "it leads on to history that the repository lacks",
                ));
            }
        }
        Ok(())
    }

    /// git takes a name for a tag before a branch, so the branch that was reviewed might not be merged.
    fn note_namesakes(&mut self) -> io::Result<()> {
        let short = self
            .moved
            .iter()
            .filter_map(|name| name.splitn(3, '/').nth(2));
        for name in BTreeSet::from_iter(short) {
            let mut kinds = 0;
            for full in ["heads", "tags", "remotes"].map(|kind| format!("refs/{kind}/{name}")) {
                let is_loose = self.disk.kind(&join(self.git_dir, &full))? == Some(EntryKind::File);
                kinds += usize::from(
                    is_loose || self.moved.contains(&full) || self.packed.contains_key(&full),
                );
            }
            if kinds > 1 {
                self.account.note(format!(
                    "AMBIGUOUS: {name} is the name of several refs, and git takes a tag first"
                ));
            }
        }
        Ok(())
    }

    /// git finds objects through the index, so that must say what the pack really has.
    fn judge_pack(&mut self, path: &str, pack: Vec<u8>) -> io::Result<()> {
        let index = self
            .plan
            .find(&sibling(path, "idx"))
            .ok_or_else(|| malformed("it has no index"))?;
        let index = gix_pack::index::File::from_data(self.read(index)?, path.into(), HASH)
            .map_err(malformed)?;
        let is_its_own = pack.ends_with(index.pack_checksum().as_slice())
            && index.version() == gix_pack::index::Version::V2
            && index
                .verify_checksum(&mut gix_utils::progress::Discard, &Default::default())
                .is_ok();
        let listed = self.objects.add_pack(pack.into())?;
        let is_listed = |(place, (id, offset, crc)): (u32, &(ObjectId, u64, u32))| {
            index.lookup(id) == Some(place)
                && index.pack_offset_at_index(place) == *offset
                && index.crc32_at_index(place) == Some(*crc)
        };
        match is_its_own
            && index.num_objects() as usize == listed.len()
            && (0..).zip(&listed).all(is_listed)
        {
            true => Ok(()),
            false => Err(malformed("its index does not say what it has")),
        }
    }

    fn moved(&mut self, name: &str, old: Option<String>, new: ObjectId) -> io::Result<Outline> {
        if !self.objects.has(new) {
            return Err(malformed("it names an object that the repository lacks"));
        }
        self.moved.insert(name.to_owned());
        self.account.moved(name, old, new, &self.objects)
    }

    fn read(&mut self, item: &Item) -> io::Result<Vec<u8>> {
        let bytes = item
            .after_bytes(self.disk, self.staged)?
            .ok_or_else(|| malformed("it is no file"))?;
        self.room = self
            .room
            .checked_sub(bytes.len())
            .ok_or_else(|| malformed("the new history is over 1 GiB"))?;
        bytes.read()
    }
}

fn sibling(path: &str, extension: &str) -> String {
    format!(
        "{}.{extension}",
        path.rsplit_once('.').unwrap_or_default().0
    )
}
