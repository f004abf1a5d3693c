//! Following a guest's path through the view, one name at a time. The system never sees the path.

use super::{
    FsError, FsResult, View,
    lookup::Lookup,
    tree::{Body, NodeId},
};
use crate::{
    entry::{Kind, MAX_PATH_BYTES},
    policy::{Denial, Intent, Told, join, relative, split},
};
use wasmtime_wasi::p2::bindings::filesystem::types::ErrorCode;

const MAX_LINKS_FOLLOWED: usize = 40;

/// The directory that a path starts from, and cannot leave.
#[derive(Clone, Copy)]
pub(super) struct Base {
    pub(super) dir: NodeId,
    /// The grant that the guest came through.
    pub(super) route: usize,
    /// The guest's C library also sends absolute paths here when no mount matches them.
    pub(super) catches_all: bool,
}

/// What to do with a link at the end of a path.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum LastLink {
    Follow,
    /// Follow it only if the path ends in a slash, as `lstat` does.
    FollowIfSlash,
    /// The call is about the entry itself, as `unlink` is.
    Keep,
}

/// Where a path led.
pub(super) struct Found {
    /// The directory that has, or would have, the entry. `None` if the path ended in `.` or `..`.
    pub(super) parent: Option<NodeId>,
    /// Real, and free of links.
    pub(super) path: String,
    pub(super) node: Option<NodeId>,
    pub(super) ends_in_slash: bool,
    pub(super) route: Option<usize>,
}

impl Found {
    pub(super) fn name(&self) -> &str {
        split(&self.path).1
    }

    /// Fails unless a link could be given this name.
    pub(super) fn require_free(&self) -> FsResult<()> {
        match self {
            Self { node: Some(_), .. } => Err(ErrorCode::Exist.into()),
            Self { ends_in_slash: true, .. } => Err(ErrorCode::NoEntry.into()),
            _ => Ok(()),
        }
    }
}

impl View {
    pub(super) fn resolve(
        &mut self,
        base: Base,
        path: &str,
        last_link: LastLink,
        intent: Intent,
    ) -> FsResult<Found> {
        check_path(path)?;
        let route = Some(base.route);
        let base_path = self.tree.path(base.dir).ok_or(ErrorCode::NoEntry)?;
        let asked = |view: &Self| {
            intent.on(&if path.starts_with('/') {
                path.to_owned()
            } else {
                join(&view.rules.guest_path(route, &base_path), path)
            })
        };
        let escape = |view: &Self| {
            let denial =
                Denial::guarded(asked(view), "the path, or a link on it, leads out of the granted directory");
            view.refuse(denial, ErrorCode::NotPermitted)
        };
        if path.starts_with('/') {
            return Err(escape(self));
        }

        let (mut dir, mut dir_path) = (base.dir, base_path.clone());
        let mut above = Vec::new();
        let mut steps = reversed_steps(path);
        let mut ends_in_slash = path.ends_with('/');
        let mut links_followed = 0;
        while let Some(name) = steps.pop() {
            if name == ".." {
                dir = above.pop().ok_or_else(|| escape(self))?;
                dir_path.truncate(split(&dir_path).0.len());
            }
            if name == "." || name == ".." {
                continue;
            }
            let is_last = steps.is_empty();
            // To print a traceback, Python looks for `<unknown>` and the like.
            if intent == Intent::Read && name.starts_with('<') && name.ends_with('>') && self.is_veiled(dir) {
                return Err(ErrorCode::NoEntry.into());
            }
            self.observe(&dir_path, || asked(self));
            let node = match self.lookup(dir, &dir_path, &name, !is_last || ends_in_slash)? {
                Lookup::Found(node) => Some(node),
                Lookup::Free => None,
                Lookup::Hidden => return Err(self.refuse_hidden(route, &join(&dir_path, &name), intent)),
            };
            let follows = !is_last
                || last_link == LastLink::Follow
                || (last_link == LastLink::FollowIfSlash && ends_in_slash);
            match node.map(|node| (node, &self.tree[node].body)) {
                Some((_, Body::Link(target))) if follows => {
                    links_followed += 1;
                    if links_followed > MAX_LINKS_FOLLOWED {
                        return Err(ErrorCode::Loop.into());
                    }
                    if target.starts_with('/') {
                        return Err(escape(self));
                    }
                    ends_in_slash |= is_last && target.ends_with('/');
                    steps.extend(reversed_steps(target));
                }
                _ if is_last => {
                    return Ok(Found {
                        parent: Some(dir),
                        path: join(&dir_path, &name),
                        node,
                        ends_in_slash,
                        route,
                    });
                }
                Some((node, Body::Dir(_))) => {
                    above.push(dir);
                    (dir, dir_path) = (node, join(&dir_path, &name));
                }
                Some(_) => return Err(ErrorCode::NotDirectory.into()),
                None if base.catches_all && above.is_empty() && Denial::looks_absolute(path) => {
                    return Err(self.refuse(Denial::ungranted(path, intent), ErrorCode::NoEntry));
                }
                None => return Err(ErrorCode::NoEntry.into()),
            }
        }
        Ok(Found { parent: None, path: dir_path, node: Some(dir), ends_in_slash, route })
    }

    /// As [`Self::resolve`], for a call that needs the entry to exist.
    pub(super) fn resolve_existing(
        &mut self,
        base: Base,
        path: &str,
        last_link: LastLink,
        intent: Intent,
    ) -> FsResult<(Found, NodeId)> {
        let found = self.resolve(base, path, last_link, intent)?;
        self.existing(&found).map(|node| (found, node))
    }

    pub(super) fn existing(&self, found: &Found) -> FsResult<NodeId> {
        let node = found.node.ok_or(ErrorCode::NoEntry)?;
        if found.ends_in_slash && self.tree[node].kind() != Kind::Dir {
            return Err(ErrorCode::NotDirectory.into());
        }
        Ok(node)
    }

    /// The directory of a grant, which may lie inside another's.
    pub(super) fn grant_root(&mut self, route: usize) -> FsResult<NodeId> {
        let path = self.rules.grants()[route].0.clone();
        Ok(self.directory_at(&path)?.ok_or(ErrorCode::NoEntry)?)
    }

    /// What is at the real `path` in the view, following no link. What is hidden is not there.
    pub(super) fn node_at(&mut self, path: &str) -> FsResult<Option<NodeId>> {
        let below = |root: &NodeId| {
            let root_path = self.tree.path(*root)?;
            Some((*root, relative(path, &root_path)?, root_path))
        };
        let Some((mut node, inside, mut at)) =
            self.tree.roots.iter().chain(&self.tree.scratch).find_map(below)
        else {
            return Ok(None);
        };
        for name in inside.split('/').filter(|name| !name.is_empty()) {
            if self.tree[node].kind() != Kind::Dir {
                return Ok(None);
            }
            let Lookup::Found(found) = self.lookup(node, &at, name, false)? else { return Ok(None) };
            (node, at) = (found, join(&at, name));
        }
        Ok(Some(node))
    }

    pub(super) fn directory_at(&mut self, path: &str) -> FsResult<Option<NodeId>> {
        Ok(self.node_at(path)?.filter(|node| self.tree[*node].kind() == Kind::Dir))
    }

    fn refuse_hidden(&self, route: Option<usize>, path: &str, intent: Intent) -> FsError {
        let by_rule = [false, true]
            .into_iter()
            .find_map(|is_dir| self.rules.decide_visible(route, path, is_dir, intent).err());
        let by_identity = || {
            Denial::guarded(
                intent.on(&self.rules.guest_path(route, path)),
                "it is another name for something hidden",
            )
            .telling(Told::Nothing)
        };
        self.refuse(by_rule.unwrap_or_else(by_identity), ErrorCode::NoEntry)
    }
}

pub(super) fn check_path(path: &str) -> FsResult<()> {
    match path {
        "" => Err(ErrorCode::NoEntry.into()),
        _ if path.len() > MAX_PATH_BYTES => Err(ErrorCode::NameTooLong.into()),
        _ if path.contains('\0') => Err(ErrorCode::Invalid.into()),
        _ => Ok(()),
    }
}

fn reversed_steps(path: &str) -> Vec<String> {
    path.rsplit('/').filter(|step| !step.is_empty()).map(str::to_owned).collect()
}
