//! The new commits behind a ref, for a person to read.

use super::{HASH, Objects, malformed};
use gix_hash::ObjectId;
use gix_object::{CommitRef, Kind, TreeRef, tree::EntryMode};
use serde::Serialize;
use std::{
    collections::{BTreeMap, BTreeSet, HashSet, VecDeque},
    io,
};
use wasmhost_policy::text::shorten;

const MAX_COMMITS: usize = 100;
const MAX_PARENTS: usize = 100;
const MAX_PATHS: usize = 200;
/// A few trees that name one another can stand for any number of directories.
const MAX_DIRECTORIES: usize = 10_000;
const MAX_TEXT_BYTES: usize = 200;

#[derive(Default, Serialize)]
pub(crate) struct Outline {
    /// From the tip back.
    pub(crate) commits: Vec<Commit>,
    /// There are more than these.
    pub(crate) is_cut: bool,
    /// The commits that were there before, on which these stand.
    #[serde(skip)]
    pub(crate) bases: BTreeSet<ObjectId>,
}

#[derive(Serialize)]
pub(crate) struct Commit {
    pub(crate) id: String,
    pub(crate) author: String,
    pub(crate) subject: String,
    #[serde(skip)]
    tree: ObjectId,
    #[serde(skip)]
    parent: Option<ObjectId>,
}

impl Outline {
    /// git looks no further back than the commits in `shallow`, and so neither does this.
    pub(crate) fn of(
        objects: &Objects,
        tip: ObjectId,
        shallow: &HashSet<ObjectId>,
    ) -> io::Result<Self> {
        let (mut outline, mut pending, mut seen) =
            (Self::default(), VecDeque::from([tip]), HashSet::new());
        while let Some(id) = pending.pop_front() {
            if !seen.insert(id) {
                continue;
            }
            let read = objects.is_new(id).then(|| objects.read(id, Kind::Commit));
            let Some(bytes) = read.transpose()?.flatten() else {
                outline.bases.insert(id);
                continue;
            };
            if outline.commits.len() == MAX_COMMITS {
                outline.is_cut = true;
                break;
            }
            let commit = CommitRef::from_bytes(&bytes, HASH).map_err(malformed)?;
            if commit.parents.len() > MAX_PARENTS {
                return Err(malformed(format!(
                    "the commit {id} has over {MAX_PARENTS} parents"
                )));
            }
            let author = commit.author().map_err(malformed)?;
            let parents = || commit.parents().filter(|_| !shallow.contains(&id));
            let short = |text: String| shorten(&text, MAX_TEXT_BYTES).into_owned();
            outline.commits.push(Commit {
                id: id.to_string(),
                author: short(format!("{} <{}>", author.name, author.email)),
                subject: short(commit.message().summary().to_string()),
                tree: commit.tree(),
                parent: parents().next(),
            });
            pending.extend(parents());
        }
        Ok(outline)
    }
}

impl Commit {
    /// The paths that differ from its first parent's, and whether those are all.
    pub(crate) fn paths(&self, objects: &Objects) -> io::Result<(Vec<String>, bool)> {
        let old = self.parent.map(|id| objects.tree_of(id)).transpose()?;
        differing_paths(objects, [old.flatten(), Some(self.tree)], &|_| true)
    }
}

/// Of the paths at which two trees differ, those that `is_told` takes, and whether those are all.
pub(crate) fn differing_paths(
    objects: &Objects,
    trees: [Option<ObjectId>; 2],
    is_told: &dyn Fn(&str) -> bool,
) -> io::Result<(Vec<String>, bool)> {
    let mut pending = vec![(String::new(), trees)];
    let (mut paths, mut directories) = (BTreeSet::new(), 0);
    while let Some((directory, trees)) = pending.pop() {
        let mut sides: BTreeMap<_, [Option<(EntryMode, ObjectId)>; 2]> = BTreeMap::new();
        for (side, id) in trees
            .into_iter()
            .enumerate()
            .filter_map(|(side, id)| Some((side, id?)))
        {
            let bytes = objects
                .read(id, Kind::Tree)?
                .or(id.is_empty_tree().then(Vec::new));
            let bytes = bytes.ok_or_else(|| malformed(format!("the tree {id} is missing")))?;
            for entry in TreeRef::from_bytes(&bytes, HASH)
                .map_err(malformed)?
                .entries
            {
                let known = &mut sides
                    .entry((entry.filename.to_owned(), entry.mode.is_tree()))
                    .or_default()[side];
                if known.replace((entry.mode, entry.oid.to_owned())).is_some() {
                    return Err(malformed(format!("the tree {id} has a name twice")));
                }
            }
        }
        for ((name, is_tree), entries) in sides.into_iter().filter(|(_, [old, new])| old != new) {
            let path = shorten(&format!("{directory}{name}"), 1024).into_owned();
            directories += usize::from(is_tree);
            if paths.len() == MAX_PATHS || directories > MAX_DIRECTORIES {
                return Ok((paths.into_iter().collect(), false));
            } else if is_tree {
                pending.push((path + "/", entries.map(|entry| Some(entry?.1))));
            } else if is_told(&path) {
                paths.insert(path);
            }
        }
    }
    Ok((paths.into_iter().collect(), true))
}

/// Such as `1a2b3c4d5e6f Mend the parser (A Name <a@example.org>)`. Escape it before it is shown.
impl std::fmt::Display for Commit {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{:.12} {} ({})", self.id, self.subject, self.author)
    }
}
