//! The directories as they will be once a plan is applied.

use super::{disk::Disk, plan::Plan};
use std::{
    collections::{BTreeSet, HashMap},
    io,
};
use wasmhost_policy::{EntryKind, MAX_NAME_BYTES, join, split};
use wasmhost_protocol::entry::Content;

/// Linux gives up on a path after following this many links.
const MAX_LINKS_FOLLOWED: usize = 40;
/// The look-ups that all questions about one plan may take.
const MAX_STEPS: usize = 1_000_000;

pub(super) struct Outlook<'a> {
    plan: &'a Plan,
    disk: &'a Disk,
    /// The paths that the plan puts something at, by their directories.
    placed: HashMap<&'a str, Vec<&'a str>>,
    steps_taken: usize,
}

/// What will be at a path.
pub(super) enum Future {
    Dir,
    Link(String),
    /// A file, or something special.
    Leaf,
    Absent,
}

/// Where following a link ends.
pub(super) enum Destination {
    Dir(String),
    /// A file, or a name that could become anything.
    Other(String),
    Loop,
    /// It cannot be told, or it passes a place that the caller does not allow.
    Unsafe,
}

impl<'a> Outlook<'a> {
    pub(super) fn new(plan: &'a Plan, disk: &'a Disk) -> Self {
        let mut placed: HashMap<_, Vec<_>> = HashMap::new();
        for item in plan.items.iter().filter(|item| item.edit.after.is_some()) {
            placed
                .entry(split(&item.edit.path).0)
                .or_default()
                .push(item.edit.path.as_str());
        }
        Self {
            plan,
            disk,
            placed,
            steps_taken: 0,
        }
    }

    /// Whether the look-ups have run out. From then on, `follow` finds every link unsafe.
    pub(super) fn is_exhausted(&self) -> bool {
        self.steps_taken > MAX_STEPS
    }

    /// The directory of `path` must be one that will exist.
    pub(super) fn at(&mut self, path: &str) -> io::Result<Future> {
        self.steps_taken += 1;
        Ok(match self.plan.find(path).map(|item| item.edit.content()) {
            Some(Some(Content::Link(target))) => Future::Link(target.clone()),
            Some(Some(Content::Dir)) => Future::Dir,
            Some(Some(Content::Staged(_) | Content::Unchanged)) => Future::Leaf,
            Some(None) => Future::Absent,
            // A link's target can hold a name so long that looking it up would be an error.
            None if split(path).1.len() > MAX_NAME_BYTES => Future::Absent,
            None => match self.disk.kind(path)? {
                Some(EntryKind::Link) => Future::Link(self.disk.read_link(path)?),
                Some(EntryKind::Dir) => Future::Dir,
                Some(EntryKind::File | EntryKind::Special) => Future::Leaf,
                None => Future::Absent,
            },
        })
    }

    /// What the plan puts in `dir`.
    pub(super) fn placed_in(&self, dir: &str) -> &[&'a str] {
        self.placed.get(dir).map_or(&[], Vec::as_slice)
    }

    /// The paths in `dir`, with those that the plan deletes.
    pub(super) fn children(&self, dir: &str) -> io::Result<BTreeSet<String>> {
        let is_real = self.disk.kind(dir)? == Some(EntryKind::Dir);
        let mut children = if is_real {
            self.disk.children(dir)?
        } else {
            BTreeSet::new()
        };
        children.extend(self.placed_in(dir).iter().map(|path| (*path).to_owned()));
        Ok(children)
    }

    /// Follows the link at `path` as the system would. It must `allow` each place on the way.
    pub(super) fn follow(
        &mut self,
        path: &str,
        allows: impl Fn(&str) -> bool,
    ) -> io::Result<Destination> {
        let (dir, name) = split(path);
        let (mut at, mut steps) = (dir.to_owned(), vec![name.to_owned()]);
        let mut followed = 0;
        while let Some(step) = steps.pop() {
            let next = match step.as_str() {
                "" | "." => continue,
                ".." => split(&at).0.to_owned(),
                name => join(&at, name),
            };
            if self.is_exhausted() || !allows(&next) {
                return Ok(Destination::Unsafe);
            }
            match self.at(&next)? {
                Future::Dir => at = next,
                // A `..` further on could lead anywhere once the name exists.
                Future::Leaf | Future::Absent if steps.iter().any(|step| step == "..") => {
                    return Ok(Destination::Unsafe);
                }
                Future::Leaf | Future::Absent => {
                    let rest = steps
                        .iter()
                        .rev()
                        .filter(|step| !matches!(step.as_str(), "" | "."));
                    return Ok(Destination::Other(
                        rest.fold(next, |path, name| join(&path, name)),
                    ));
                }
                Future::Link(_) if followed == MAX_LINKS_FOLLOWED => return Ok(Destination::Loop),
                Future::Link(target) => {
                    followed += 1;
                    // A long target costs work even where its steps need no look-up.
                    self.steps_taken += target.matches('/').count();
                    if target.starts_with('/') {
                        "/".clone_into(&mut at);
                    }
                    steps.extend(target.rsplit('/').map(str::to_owned));
                }
            }
        }
        Ok(Destination::Dir(at))
    }
}
