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
/// The steps that following all of a plan's links may take. A link that needs more counts as leaving.
const MAX_STEPS: usize = 1_000_000;

pub(super) struct LinkChecker<'a> {
    plan: &'a Plan,
    disk: &'a Disk,
    steps_taken: usize,
}

/// What will be at a path.
enum Future {
    Dir,
    Link(String),
    /// Nothing, or a file: there is nothing below it to look up.
    DeadEnd,
}

impl<'a> LinkChecker<'a> {
    pub(super) fn new(plan: &'a Plan, disk: &'a Disk) -> Self {
        Self { plan, disk, steps_taken: 0 }
    }

    pub(super) fn leaves_its_grant(&mut self, link: &Item) -> io::Result<bool> {
        let (dir, name) = split(&link.edit.path);
        let (mut at, mut steps) = (dir.to_owned(), vec![name.to_owned()]);
        let mut followed = 0;
        while let Some(step) = steps.pop() {
            match step.as_str() {
                _ if self.steps_taken > MAX_STEPS => return Ok(true),
                "" | "." => {}
                ".." if at == link.root => return Ok(true),
                ".." => at.truncate(split(&at).0.len()),
                name => match self.future_of(&join(&at, name))? {
                    Future::Dir => at = join(&at, name),
                    // It dangles today. A `..` further on could lead anywhere once the name exists.
                    Future::DeadEnd => return Ok(steps.iter().any(|step| step == "..")),
                    Future::Link(target) if target.starts_with('/') => return Ok(true),
                    Future::Link(_) if followed == MAX_LINKS_FOLLOWED => return Ok(false),
                    Future::Link(target) => {
                        followed += 1;
                        self.steps_taken += target.matches('/').count() + 1;
                        steps.extend(target.rsplit('/').map(str::to_owned));
                    }
                },
            }
        }
        Ok(false)
    }

    fn future_of(&self, path: &str) -> io::Result<Future> {
        Ok(match self.plan.find(path).map(|item| item.edit.content()) {
            Some(Some(Content::Link(target))) => Future::Link(target.clone()),
            Some(Some(Content::Dir)) => Future::Dir,
            Some(_) => Future::DeadEnd,
            None if split(path).1.len() > crate::entry::MAX_NAME_BYTES => Future::DeadEnd,
            None => match self.disk.kind(path)? {
                Some(Kind::Link) => Future::Link(self.disk.read_link(path)?),
                Some(Kind::Dir) => Future::Dir,
                _ => Future::DeadEnd,
            },
        })
    }
}
