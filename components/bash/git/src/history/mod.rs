//! Commits, and the ways between them.

pub mod format;
pub mod revision;

use crate::{
    repository::Repository,
    store::{HASH, Store},
    tree::{self, DIRECTORY, Files, SUBMODULE},
};
use anyhow::Result;
use bstr::{BString, ByteSlice};
use gix_actor::{Signature, SignatureRef};
use gix_hash::ObjectId;
use gix_object::{CommitRef, Kind, TagRef};
use std::{
    cmp::Reverse,
    collections::{BTreeMap, HashMap, HashSet},
};

/// How many more commits are looked at after the last that could matter, since clocks can be wrong.
const SLOP: usize = 5;
const OURS: u8 = 1;
const THEIRS: u8 = 2;
const BOTH: u8 = OURS | THEIRS;
/// It is behind one that both sides have.
const STALE: u8 = 4;

#[derive(Clone)]
pub struct Commit {
    pub id: ObjectId,
    pub tree: ObjectId,
    /// A shallow clone's first commits have none.
    pub parents: Vec<ObjectId>,
    pub author: Signature,
    pub committer: Signature,
    pub message: BString,
}

/// Gives the newest first, and of those with one time, the first that was added.
#[derive(Default)]
pub struct Queue {
    waiting: BTreeMap<(Reverse<i64>, usize), Commit>,
    added: usize,
}

/// The commits that each of two sides leads to, as far back as they differ.
pub struct Divergence {
    marks: HashMap<ObjectId, u8>,
    /// The newest commit that both have.
    pub base: Option<ObjectId>,
}

impl Commit {
    pub fn read(store: &Store, id: ObjectId) -> Result<Self> {
        let data = store.read_as(id, Kind::Commit)?;
        let commit = CommitRef::from_bytes(&data, HASH)?;
        Ok(Self {
            id,
            tree: commit.tree(),
            parents: commit
                .parents()
                .filter(|_| !store.shallow.contains(&id))
                .collect(),
            author: owned(commit.author()?),
            committer: owned(commit.committer()?),
            message: commit.message.to_owned(),
        })
    }

    /// Gives it its id.
    pub fn write(self, store: &Store) -> Result<Self> {
        let id = store.write_object(&gix_object::Commit {
            tree: self.tree,
            parents: self.parents.iter().copied().collect(),
            author: self.author.clone(),
            committer: self.committer.clone(),
            encoding: None,
            message: self.message.clone(),
            extra_headers: Vec::new(),
        })?;
        Ok(Self { id, ..self })
    }

    /// One that is not written yet, by the repository's user.
    pub fn new(
        repository: &Repository,
        files: &Files,
        parents: &[ObjectId],
        message: &str,
    ) -> Result<Self> {
        Ok(Self {
            id: HASH.null(),
            tree: tree::write(&repository.store, files)?,
            parents: parents.to_vec(),
            author: repository.signature("author")?,
            committer: repository.signature("committer")?,
            message: message.into(),
        })
    }

    /// Its first paragraph, on one line.
    pub fn subject(&self) -> String {
        let lines = self
            .message
            .lines()
            .map(<[u8]>::trim_ascii_end)
            .skip_while(|line| line.is_empty());
        let lines = lines
            .take_while(|line| !line.is_empty())
            .map(String::from_utf8_lossy);
        Vec::from_iter(lines).join(" ")
    }

    pub fn body(&self) -> String {
        let lines = self
            .message
            .lines_with_terminator()
            .map(String::from_utf8_lossy);
        let is_blank = |line: &std::borrow::Cow<str>| line.trim().is_empty();
        lines
            .skip_while(is_blank)
            .skip_while(|line| !is_blank(line))
            .skip_while(is_blank)
            .collect()
    }

    /// Such as `1a2b3c4 Mend the parser`.
    pub fn line(&self, store: &Store) -> String {
        format!("{} {}", store.short(self.id), self.subject())
    }

    pub fn parent_tree(&self, store: &Store) -> Result<ObjectId> {
        self.parents
            .first()
            .map_or(Ok(HASH.empty_tree()), |id| Ok(Self::read(store, *id)?.tree))
    }
}

impl Repository {
    /// There are none on a branch with no commits.
    pub fn files_of(&self, commit: Option<ObjectId>) -> Result<Files> {
        let tree = commit
            .map(|id| peel(&self.store, id, Kind::Tree))
            .transpose()?;
        tree::files(&self.store, tree.unwrap_or(HASH.empty_tree()))
    }
}

impl Queue {
    pub fn push(&mut self, commit: Commit) {
        self.added += 1;
        self.waiting
            .insert((Reverse(commit.committer.time.seconds), self.added), commit);
    }

    pub fn pop(&mut self) -> Option<Commit> {
        self.waiting.pop_first().map(|(_, commit)| commit)
    }
}

impl Divergence {
    pub fn of(store: &Store, ours: &[ObjectId], theirs: &[ObjectId]) -> Result<Self> {
        let (mut found, mut queue) = (
            Self {
                marks: HashMap::new(),
                base: None,
            },
            Queue::default(),
        );
        for (ids, side) in [(ours, OURS), (theirs, THEIRS)] {
            ids.iter()
                .try_for_each(|id| found.mark(store, &mut queue, *id, side))?;
        }
        let mut slop = SLOP;
        while slop > 0
            && let Some(commit) = queue.pop()
        {
            let mut mark = found.marks[&commit.id];
            if mark == BOTH {
                found.base.get_or_insert(commit.id);
                mark |= STALE;
            }
            commit
                .parents
                .iter()
                .try_for_each(|id| found.mark(store, &mut queue, *id, mark))?;
            let is_open = queue
                .waiting
                .values()
                .any(|it| found.marks[&it.id] & STALE == 0);
            slop = if is_open { SLOP } else { slop - 1 };
        }
        Ok(found)
    }

    pub fn is_only_ours(&self, id: ObjectId) -> bool {
        self.marks.get(&id) == Some(&OURS)
    }

    /// How many commits only our side has, and how many only theirs.
    pub fn counts(&self) -> [usize; 2] {
        [OURS, THEIRS].map(|side| self.marks.values().filter(|mark| **mark == side).count())
    }

    fn mark(&mut self, store: &Store, queue: &mut Queue, id: ObjectId, mark: u8) -> Result<()> {
        let known = self.marks.entry(id).or_default();
        if *known & mark != mark {
            *known |= mark;
            queue.push(Commit::read(store, id)?);
        }
        Ok(())
    }
}

pub fn is_ancestor(store: &Store, ancestor: ObjectId, of: ObjectId) -> Result<bool> {
    Ok(!Divergence::of(store, &[ancestor], &[of])?.is_only_ours(ancestor))
}

/// Follows tags, and a commit to its tree, until it has an object of that `kind`.
pub fn peel(store: &Store, mut id: ObjectId, kind: Kind) -> Result<ObjectId> {
    loop {
        let object = store.read(id)?;
        id = match object.kind {
            found if found == kind => return Ok(id),
            Kind::Tag => TagRef::from_bytes(&object.data, HASH)?.target(),
            Kind::Commit if kind == Kind::Tree => CommitRef::from_bytes(&object.data, HASH)?.tree(),
            found => anyhow::bail!("object {id} is a {found}, not a {kind}"),
        };
    }
}

/// The objects that `tips` need, and that someone who has the commits `known` may lack.
pub fn missing_objects(
    store: &Store,
    tips: &[ObjectId],
    known: &[ObjectId],
) -> Result<Vec<ObjectId>> {
    let (mut wanted, mut commits, mut seen) = (Vec::new(), Vec::new(), HashSet::new());
    for mut id in tips.iter().copied() {
        while let (Kind::Tag, data) = store.read(id).map(|object| (object.kind, object.data))? {
            wanted.extend(seen.insert(id).then_some(id));
            id = TagRef::from_bytes(&data, HASH)?.target();
        }
        commits.push(id);
    }
    let (divergence, mut trees) = (
        Divergence::of(store, &commits, known)?,
        [Vec::new(), Vec::new()],
    );
    while let Some(id) = commits.pop() {
        if seen.insert(id) {
            let (commit, is_new) = (Commit::read(store, id)?, divergence.is_only_ours(id));
            trees[usize::from(is_new)].push(commit.tree);
            if is_new {
                wanted.push(id);
                commits.extend(commit.parents);
            }
        }
    }
    for (is_new, mut pending) in [false, true].into_iter().zip(trees) {
        while let Some(id) = pending.pop() {
            if !seen.insert(id) {
                continue;
            }
            wanted.extend(is_new.then_some(id));
            for (_, item) in tree::entries(store, id)? {
                match item.mode {
                    DIRECTORY => pending.push(item.id),
                    SUBMODULE => {}
                    _ => wanted.extend((seen.insert(item.id) && is_new).then_some(item.id)),
                }
            }
        }
    }
    Ok(wanted)
}

pub fn owned(signature: SignatureRef) -> Signature {
    let SignatureRef { name, email, .. } = signature.trim();
    Signature {
        name: name.into(),
        email: email.into(),
        time: signature.time().unwrap_or_default(),
    }
}
