//! Judging the content of each file that a session has written to a git directory.

mod refs;

use super::{History, account::Account, formats, index::Index, real_bytes, real_packed_refs};
use crate::{
    commit::{disk::Disk, item::Item, plan::Plan, staging::LOCK_FILE},
    git::{HASH, Objects, Patience, malformed},
};
use cap_std::fs::{Dir, MetadataExt};
use gix_hash::ObjectId;
use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    io,
    path::Path,
};
use tokio_util::sync::CancellationToken;
use wasmhost_policy::{EntryKind, FileRules, GitEntry, GitPart, join, split, text};
use wasmhost_protocol::entry::{Content, Stamp};

/// Each is read whole, and the packs are kept until the end.
const MAX_BYTES: u64 = 1 << 30;
/// What is read from any other file takes several times its size.
const MAX_INDEX_BYTES: u64 = 128 << 20;
const MAX_TEXT_BYTES: u64 = 32 << 20;

struct Examiner<'a> {
    git_dir: &'a str,
    plan: &'a Plan,
    disk: &'a Disk,
    staged: &'a Dir,
    objects: Objects,
    patience: Patience,
    packed: BTreeMap<String, String>,
    packed_after: BTreeMap<String, String>,
    /// The real `packed-refs` has changed since the session started.
    was_repacked: bool,
    account: Account<'a>,
    history: History,
    /// The names of the refs that are new, or have moved.
    moved: BTreeSet<String>,
    /// What is left of `MAX_BYTES`, which is for all the plan's repositories.
    room: &'a mut u64,
}

/// Gives `plan` its histories, or the reason why it must never be applied.
pub(in crate::commit) fn examine(
    plan: &mut Plan,
    rules: &FileRules,
    disk: &Disk,
    staged: &Dir,
    cancel: &CancellationToken,
) {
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
    let (mut histories, mut refusal) = (BTreeMap::new(), shared_file(plan, rules));
    let (patience, mut room) = (Patience::new(cancel), MAX_BYTES);
    for (git_dir, entries) in groups {
        let guest_path = rules.guest_path(None, git_dir);
        let examined = Examiner::new(git_dir, plan, rules, disk, staged, (&patience, &mut room))
            .and_then(|it| it.run(entries));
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

/// Under a second name, a file of a git directory could later be written with nothing judged.
fn shared_file(plan: &Plan, rules: &FileRules) -> Option<String> {
    let is_history = |path: &str| rules.history_at(path, false).is_some();
    let mut first_names = HashMap::new();
    let shared = plan.items.iter().find(|Item { edit, .. }| {
        let entry = edit
            .after
            .iter()
            .filter(|entry| entry.content != Content::Dir);
        let blob = edit.content().and_then(|it| {
            if let Content::Staged(blob) = it {
                Some(*blob)
            } else {
                None
            }
        });
        let first = blob.map(|blob| *first_names.entry(blob).or_insert(&edit.path));
        let mut others = entry
            .flat_map(|it| &it.source)
            .map(|source| &source.path)
            .chain(first);
        others.any(|other| *other != edit.path && (is_history(other) || is_history(&edit.path)))
    })?;
    Some(format!(
        "git = \"commit\" does not allow {}: it is moved or linked, to or from a git directory",
        shared.guest_path
    ))
}

impl<'a> Examiner<'a> {
    fn new(
        git_dir: &'a str,
        plan: &'a Plan,
        rules: &'a FileRules,
        disk: &'a Disk,
        staged: &'a Dir,
        (patience, room): (&Patience, &'a mut u64),
    ) -> io::Result<Self> {
        let objects = join(git_dir, "objects");
        let has_objects = disk.kind(&objects)?.is_some();
        let started = Stamp::of(&staged.metadata(LOCK_FILE)?).modified;
        let packed_at = disk
            .stat(&join(git_dir, "packed-refs"))?
            .map(|it| Stamp::of(&it).modified);
        let packed = real_packed_refs(git_dir, disk)?;
        Ok(Self {
            git_dir,
            plan,
            disk,
            staged,
            objects: Objects::over(has_objects.then_some(Path::new(&objects)), patience)?,
            patience: patience.clone(),
            packed_after: packed.clone(),
            packed,
            was_repacked: packed_at.is_some_and(|time| time > started),
            account: Account::new(rules, git_dir),
            history: History::default(),
            moved: BTreeSet::new(),
            room,
        })
    }

    fn run(mut self, mut entries: Vec<(&Item, GitEntry)>) -> io::Result<History> {
        // The objects come first, since all else names them.
        entries.sort_by_key(|(_, entry)| {
            (
                !entry.name.starts_with("objects/"),
                entry.part != GitPart::Shallow,
                entry.part != GitPart::PackedRefs,
            )
        });
        let shallow = real_bytes(&join(self.git_dir, "shallow"), self.disk)?;
        self.account.shallow =
            HashSet::from_iter(formats::line_starts(&shallow.unwrap_or_default())?);
        for (item, entry) in entries {
            self.patience.require()?;
            let judged = self.judge(item, entry);
            judged.map_err(|cause| {
                malformed(format!("{}: {cause}", text::shorten(entry.name, 200)))
            })?;
        }
        self.note_namesakes()?;
        let relied_on = self.objects.require_whole(&self.account.shallow)?;
        self.history
            .relies_on
            .extend(relied_on.iter().map(ToString::to_string));
        Ok(History {
            account: self.account.lines()?,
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
                Some(self.read(item, part)?)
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
            (GitPart::Log, new) => self.judge_log(item, name, &new.unwrap_or_default()),
            (GitPart::Bookmark, new) => {
                let first = formats::line_starts(&new.unwrap_or_default())?
                    .into_iter()
                    .next();
                let now = first.map_or("gone".to_owned(), |id| {
                    format!("at {}", id.to_hex_with_len(12))
                });
                self.account.note(format!("{name} is now {now}"));
                Ok(())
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

    /// git finds objects through the index, so that must say what the pack really has.
    fn judge_pack(&mut self, path: &str, pack: Vec<u8>) -> io::Result<()> {
        let index = self
            .plan
            .find(&sibling(path, "idx"))
            .ok_or_else(|| malformed("it has no index"))?;
        let index = gix_pack::index::File::from_data(
            self.read(index, GitPart::PackIndex)?,
            path.into(),
            HASH,
        )
        .map_err(malformed)?;
        let is_its_own = pack.ends_with(index.pack_checksum().as_slice())
            && index.version() == gix_pack::index::Version::V2
            && index
                .verify_checksum(&mut gix_utils::progress::Discard, &Default::default())
                .is_ok();
        if !path.ends_with(&format!("/pack-{}.pack", index.pack_checksum())) {
            return Err(malformed("its name is not its checksum"));
        }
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

    fn read(&mut self, item: &Item, part: GitPart) -> io::Result<Vec<u8>> {
        let bytes = item
            .after_bytes(self.disk, self.staged)?
            .ok_or_else(|| malformed("it is no file"))?;
        let most = match part {
            GitPart::Object | GitPart::Pack | GitPart::PackIndex => MAX_BYTES,
            GitPart::Index => MAX_INDEX_BYTES,
            _ => MAX_TEXT_BYTES,
        };
        if bytes.len() > most {
            return Err(malformed(format!("it is over {} MiB", most >> 20)));
        }
        *self.room = self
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
