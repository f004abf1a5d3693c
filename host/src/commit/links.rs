//! Where a new link would lead once the plan is applied. Its text may be harmless, and still go through
//! a link of the user's that leaves the grant.

use super::{
    disk::Disk,
    plan::{Item, Plan},
};
use crate::{
    entry::{Content, Kind},
    policy::{join, split},
};
use std::io;

/// The system gives up after as many.
const MAX_LINKS_FOLLOWED: usize = 40;
/// A link that takes longer than this to follow counts as leaving.
const MAX_STEPS: usize = 512;

pub(super) fn leaves_its_grant(plan: &Plan, disk: &Disk, link: &Item) -> io::Result<bool> {
    let (dir, name) = split(&link.edit.path);
    let (mut at, mut steps) = (dir.to_owned(), vec![name.to_owned()]);
    let (mut followed, mut taken) = (0, 0);
    while let Some(step) = steps.pop() {
        taken += 1;
        match step.as_str() {
            _ if taken > MAX_STEPS => return Ok(true),
            "" | "." => {}
            ".." if at == link.root => return Ok(true),
            ".." => at.truncate(split(&at).0.len()),
            name => match target_after(plan, disk, &join(&at, name))? {
                None => at = join(&at, name),
                Some(target) if target.starts_with('/') => return Ok(true),
                Some(_) if followed == MAX_LINKS_FOLLOWED => return Ok(false),
                Some(target) => {
                    followed += 1;
                    steps.extend(target.rsplit('/').map(str::to_owned));
                }
            },
        }
    }
    Ok(false)
}

/// The target of the link that will be at `path`, if one will.
fn target_after(plan: &Plan, disk: &Disk, path: &str) -> io::Result<Option<String>> {
    match plan.find(path).map(|item| item.edit.after.as_ref().map(|entry| &entry.content)) {
        Some(Some(Content::Link(target))) => Ok(Some(target.clone())),
        Some(_) => Ok(None),
        None if split(path).1.len() > crate::entry::MAX_NAME_BYTES => Ok(None),
        None => (disk.kind(path)? == Some(Kind::Link)).then(|| disk.read_link(path)).transpose(),
    }
}
