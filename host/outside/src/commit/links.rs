//! Where a new link would lead once the plan is applied. Its text may be harmless, and still go
//! through a link of the user's, or end at a directory with something hidden in it.

use super::{
    disk::Disk,
    item::Item,
    outlook::{Destination, Future, Outlook},
};
use std::{collections::HashSet, io};
use wasmhost_policy::{FileRules, Intent, TEMP_PREFIX, is_within, split};
use wasmhost_protocol::entry::{Identity, Stamp};

/// Whether `link` ends outside its grant, or cannot be shown not to.
pub(super) fn leaves_its_grant(link: &Item, outlook: &mut Outlook) -> io::Result<bool> {
    let root = link.root.as_str();
    Ok(
        // The directories above the grant may be passed, as an absolute link of the user's does.
        match outlook.follow(&link.edit.path, |path| {
            is_within(path, root) || is_within(root, path)
        })? {
            Destination::Dir(path) | Destination::Other(path) => !is_within(&path, root),
            Destination::Loop => false,
            Destination::Unsafe => true,
        },
    )
}

/// Finds links through which the user's own tools would reach what is guarded.
pub(super) struct GuardedTargets<'a> {
    pub(super) rules: &'a FileRules,
    /// What is hidden under any name.
    pub(super) hidden: &'a [Identity],
    pub(super) disk: &'a Disk,
    /// Directories through which nothing hidden can be reached.
    pub(super) cleared: HashSet<String>,
}

impl GuardedTargets<'_> {
    /// `Unsafe` if something guarded can be reached there.
    pub(super) fn destination_of(
        &mut self,
        link: &Item,
        outlook: &mut Outlook,
    ) -> io::Result<Destination> {
        let destination = outlook.follow(&link.edit.path, |path| {
            !self.rules.must_not_be_linked_to(path)
        })?;
        let is_guarded = match &destination {
            Destination::Other(path) => {
                self.rules.must_not_be_linked_to(path) || self.is_hidden(path, false)?
            }
            Destination::Dir(path) => {
                self.rules.hides_anything() && self.holds_hidden(path.clone(), outlook)?
            }
            Destination::Loop | Destination::Unsafe => false,
        };
        Ok(if is_guarded {
            Destination::Unsafe
        } else {
            destination
        })
    }

    fn holds_hidden(&mut self, top: String, outlook: &mut Outlook) -> io::Result<bool> {
        let (mut pending, mut entered) = (vec![top], HashSet::new());
        while let Some(dir) = pending.pop() {
            if self.cleared.contains(&dir) || !entered.insert(dir.clone()) {
                continue;
            }
            // Temporary names are skipped, because another commit may be at work there.
            for path in outlook
                .children(&dir)?
                .iter()
                .filter(|path| !split(path).1.starts_with(TEMP_PREFIX))
            {
                let destination = match outlook.at(path)? {
                    Future::Absent => continue,
                    Future::Leaf => Destination::Other(path.clone()),
                    Future::Dir => Destination::Dir(path.clone()),
                    Future::Link(_) => {
                        outlook.follow(path, |path| !self.rules.hides_entry(path, true))?
                    }
                };
                let is_hidden = match destination {
                    Destination::Other(path) => self.is_hidden(&path, false)?,
                    // Outside the grants nothing is searched, but a directory above one leads into
                    // it.
                    Destination::Dir(path) if self.rules.root_of(&path).is_none() => {
                        self.rules.holds_a_root(&path)
                    }
                    Destination::Dir(path) => {
                        pending.push(path.clone());
                        self.is_hidden(&path, true)?
                    }
                    Destination::Loop => false,
                    Destination::Unsafe => true,
                };
                // A search that has run out of steps counts as a find.
                if is_hidden || outlook.is_exhausted() {
                    return Ok(true);
                }
            }
        }
        // Only a search that ran to its end clears the directories that it entered.
        self.cleared.extend(entered);
        Ok(false)
    }

    fn is_hidden(&self, path: &str, is_dir: bool) -> io::Result<bool> {
        let identity = self
            .disk
            .stat(path)?
            .map(|metadata| Stamp::of(&metadata).identity);
        Ok(self
            .rules
            .decide_visible(None, path, is_dir, Intent::Read)
            .is_err()
            || identity.is_some_and(|identity| self.hidden.contains(&identity)))
    }
}
