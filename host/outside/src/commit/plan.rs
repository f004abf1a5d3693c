//! A session's edits with their digests: all that is needed to show them or apply them later.

use super::{
    disk::Disk,
    history_facts::Histories,
    item::{Digests, Item},
    permissions::{choose_models, mode_of_file, new_mode_of_dir, real_mode},
};
use crate::secrets::Secrets;
use cap_std::fs::Dir;
use serde::{Deserialize, Serialize};
use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    io,
};
use wasmhost_policy::{EntryKind, FileRules, is_within, split};
use wasmhost_protocol::{
    entry::{Content, Edit},
    report::{Change, ChangeKind, EntryType},
};

/// Format 1 lacks modes, and each field that has a default.
pub(super) const FORMAT: u64 = 2;
pub(super) const PLAN_FILE: &str = "plan.json";
/// Deleting or moving a real file costs the guest nothing, whatever its size. Past this, files get
/// no digest.
const MAX_REAL_BYTES_HASHED: u64 = 8 << 30;

#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Plan {
    format: u64,
    pub(super) session: String,
    pub(super) trigger: Option<String>,
    /// Sorted by real path, so a directory comes before what is in it.
    pub(super) items: Vec<Item>,
    /// Why it must never be applied.
    #[serde(default)]
    pub(super) refusal: Option<String>,
    /// These directories are looked at again under the commit's lock, because another session may
    /// have added the rest of a repository.
    #[serde(default)]
    pub(super) watched: Watched,
    /// The parts of its paths that are a token's text, for later logs to blank too.
    #[serde(default)]
    secrets: BTreeSet<String>,
    #[serde(default, skip_serializing_if = "Histories::is_empty")]
    pub(super) histories: Histories,
    /// Its session made more changes than these.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(super) is_part: bool,
}

impl Plan {
    /// Adds digests to `unhashed`, which must be sorted by path, and drops the items that change
    /// nothing.
    pub(super) fn new(
        session: &str,
        trigger: Option<&str>,
        unhashed: Vec<Item>,
        disk: &Disk,
        staged: &Dir,
    ) -> io::Result<Self> {
        // How many names each staged file has, and which real paths are the source of another.
        let mut uses = HashMap::new();
        let mut lends = HashSet::new();
        for (edit, entry) in unhashed
            .iter()
            .filter_map(|Item { edit, .. }| Some((edit, edit.after.as_ref()?)))
        {
            if let Content::Staged(blob) = entry.content {
                *uses.entry(blob).or_insert(0) += 1;
            }
            lends.extend(
                entry
                    .source
                    .iter()
                    .map(|source| source.path.clone())
                    .filter(|path| *path != edit.path),
            );
        }
        let mut digests = Digests {
            disk,
            staged,
            blobs: HashMap::new(),
            real: HashMap::new(),
            room: MAX_REAL_BYTES_HASHED,
        };
        let mut items = Vec::with_capacity(unhashed.len());
        for mut item in unhashed {
            item.add_digests(&mut digests)?;
            // Writing the bytes that a file already has is no change, unless its links, times or
            // mode change too.
            let is_rewrite_of_the_same = item.edit.after.as_ref().is_some_and(|entry| {
                let is_alone = !matches!(entry.content, Content::Staged(blob) if uses[&blob] > 1)
                    && !lends.contains(&item.edit.path);
                // Setting a mode pins the time that the file already has.
                let keeps_time = entry.mode.is_some()
                    && entry.times.modified == item.edit.before.map(|stamp| stamp.modified);
                is_alone
                    && (entry.times.is_unset() || keeps_time)
                    && entry
                        .source
                        .as_ref()
                        .is_none_or(|source| source.path == item.edit.path)
            }) && item.edit.before_kind() == item.edit.after_kind()
                && item.before_sha256.is_some()
                && item.before_sha256 == item.after_sha256
                && (item.asked_mode().is_none()
                    || mode_of_file(&item, Some(&item.edit.path), disk)?
                        == real_mode(Some(&item.edit.path), disk)?);
            let is_the_same_dir =
                item.edit.before_kind() == Some(EntryKind::Dir)
                    && item.edit.after.as_ref().is_some_and(|entry| {
                        entry.content == Content::Dir && entry.times.is_unset()
                    })
                    && new_mode_of_dir(&item, disk)?.is_none();
            if !is_rewrite_of_the_same && !is_the_same_dir {
                items.push(item);
            }
        }
        choose_models(&mut items);
        let (session, trigger) = (session.to_owned(), trigger.map(str::to_owned));
        Ok(Self {
            format: FORMAT,
            session,
            trigger,
            items,
            ..Self::default()
        })
    }

    /// Blanks `secrets` in the plan's messages. Its paths have to stay exact, so it notes which
    /// parts of them are secret.
    pub(super) fn note_secrets(&mut self, secrets: &Secrets) {
        self.refusal
            .iter_mut()
            .chain(self.watched.values_mut())
            .chain(
                self.histories.values_mut().flat_map(|history| {
                    history.account.iter_mut().chain([&mut history.guest_path])
                }),
            )
            .for_each(|text| secrets.scrub_text(text));
        for path in self
            .items
            .iter()
            .filter(|_| !secrets.is_empty())
            .map(|item| item.edit.path.as_bytes())
        {
            let mut blanked = path.to_vec();
            secrets.scrub(&mut blanked);
            let pairs: Vec<(u8, u8)> = path.iter().copied().zip(blanked).collect();
            let runs = pairs
                .split(|(_, blanked)| *blanked != b'*')
                .filter(|run| run.iter().any(|(a, b)| a != b));
            self.secrets.extend(
                runs.filter_map(|run| {
                    String::from_utf8(run.iter().map(|pair| pair.0).collect()).ok()
                }),
            );
        }
    }

    /// The secrets that `note_secrets` found in paths, for the log of a later apply or discard.
    pub(super) fn secrets(&self) -> Secrets {
        let secrets = Secrets::default();
        self.secrets
            .iter()
            .for_each(|secret| secrets.add(secret, secret));
        secrets
    }

    pub(super) fn find(&self, path: &str) -> Option<&Item> {
        self.items
            .binary_search_by(|item| item.edit.path.as_str().cmp(path))
            .ok()
            .map(|index| &self.items[index])
    }

    /// With only the items that `is_kept` takes.
    pub(super) fn part(&self, is_kept: impl Fn(&Item) -> bool) -> Self {
        let mut items = Vec::from_iter(self.items.iter().filter(|item| is_kept(item)).cloned());
        choose_models(&mut items);
        let mut histories = self.histories.clone();
        histories.retain(|git_dir, _| items.iter().any(|item| is_within(&item.edit.path, git_dir)));
        Self {
            format: FORMAT,
            session: self.session.clone(),
            trigger: self.trigger.clone(),
            items,
            refusal: self.refusal.clone(),
            watched: self.watched.clone(),
            secrets: self.secrets.clone(),
            histories,
            is_part: true,
        }
    }

    /// The directory that the paths of its diff start at.
    pub(super) fn base(&self) -> String {
        let common_ancestor = |mut dir: String, other: String| {
            while !is_within(&other, &dir) {
                dir.truncate(split(&dir).0.len());
            }
            dir
        };
        self.roots()
            .into_iter()
            .reduce(common_ancestor)
            .unwrap_or_default()
    }

    /// The directories to lock.
    pub(super) fn roots(&self) -> BTreeSet<String> {
        self.items.iter().map(|item| item.root.clone()).collect()
    }

    /// For each path that a file or link was renamed to, the item that it left.
    pub(super) fn renames(&self) -> HashMap<&str, &Item> {
        // A file can be renamed only once. Any further name of it is shown as an addition.
        let mut claimed = HashSet::new();
        let moved = self.items.iter().filter(|item| {
            item.edit.before.is_none()
                && item.edit.after_kind() != Some(EntryKind::Dir)
                && item.git_dir.is_none()
        });
        let pairs = moved.filter_map(|item| {
            Some((
                item.edit.path.as_str(),
                self.find(&item.edit.after.as_ref()?.source.as_ref()?.path)?,
            ))
        });
        pairs
            .filter(|(_, old)| {
                old.edit.after.is_none() && old.git_dir.is_none() && claimed.insert(&old.edit.path)
            })
            .collect()
    }

    /// Each item as a person sees it. A directory that is only added or deleted along with what is
    /// in it is left out, and the first item of a git directory's history stands for all.
    pub(super) fn changes(&self) -> Vec<(&Item, Change)> {
        let parents: HashSet<&str> = self
            .items
            .iter()
            .map(|item| split(&item.edit.path).0)
            .collect();
        let renames = self.renames();
        let mut git_dirs = HashSet::new();
        let mut describe = |item: &Item| {
            if let Some(git_dir) = &item.git_dir {
                // A grant can start inside the git directory, and then stands for it.
                let inside = &item.edit.path[git_dir.len().max(item.root.len())..];
                let path = item.guest_path.strip_suffix(inside);
                let path = path.unwrap_or(&item.guest_path).to_owned();
                let kind = if inside.is_empty() && item.edit.before.is_none() {
                    ChangeKind::Added
                } else {
                    ChangeKind::Modified
                };
                return git_dirs
                    .insert(git_dir.clone())
                    .then(|| Change::new(path, kind, EntryType::Directory, None));
            }
            let (kind, entry_type) = classify(&item.edit, &parents)?;
            let renamed_from = renames
                .get(item.edit.path.as_str())
                .map(|old| old.guest_path.clone());
            Some(Change::new(
                item.guest_path.clone(),
                kind,
                entry_type,
                renamed_from,
            ))
        };
        self.items
            .iter()
            .filter_map(|item| Some((item, describe(item)?)))
            .collect()
    }
}

/// What `edits` would show in a report, without reading any file.
pub fn list_changes(edits: &[Edit], rules: &FileRules) -> Vec<Change> {
    let parents = edits.iter().map(|edit| split(&edit.path).0).collect();
    let describe = |edit: &Edit| {
        let (kind, entry_type) = classify(edit, &parents)?;
        let source = edit
            .after
            .as_ref()
            .and_then(|entry| entry.source.as_ref())
            .filter(|_| kind == ChangeKind::Added);
        let renamed_from = source.map(|source| rules.guest_path(None, &source.path));
        Some(Change::new(
            rules.guest_path(None, &edit.path),
            kind,
            entry_type,
            renamed_from,
        ))
    };
    edits.iter().filter_map(describe).collect()
}

/// `None` for a directory that only comes or goes with the edits in it, and so is among `parents`.
fn classify(edit: &Edit, parents: &HashSet<&str>) -> Option<(ChangeKind, EntryType)> {
    let (kind, shown) = match (edit.before_kind(), edit.after_kind()) {
        (None, after) => (ChangeKind::Added, after),
        (before, None) => (ChangeKind::Deleted, before),
        (_, after) => (ChangeKind::Modified, after),
    };
    let entry_type = match shown {
        Some(EntryKind::Dir)
            if kind != ChangeKind::Modified && parents.contains(edit.path.as_str()) =>
        {
            return None;
        }
        Some(EntryKind::Dir) => EntryType::Directory,
        Some(EntryKind::Link) => EntryType::Link,
        _ => EntryType::File,
    };
    Some((kind, entry_type))
}

/// Real directories that must not be a git directory, each with the guest's path of a change that
/// concerns it.
pub(super) type Watched = BTreeMap<String, String>;
