//! Following a guest's path through the view, one name at a time. The system never sees the path.

use super::{
    View,
    crossing::{Naming, Steps, StoppedAt},
    error::{FsError, FsResult},
    lookup::Lookup,
    tree::{Body, NodeId},
};
use wasmhost_policy::{
    Attempt, Denial, EntryKind, Intent, MAX_PATH_BYTES, Told, is_scratch, join, looks_absolute,
    relative, split,
};
use wasmtime_wasi::p2::bindings::filesystem::types::ErrorCode;

/// As in Linux. It is what ends a cycle of links.
const MAX_LINKS_FOLLOWED: usize = 40;

/// The directory that a path starts from.
#[derive(Clone, Copy)]
pub(super) enum Base<'a> {
    Dir {
        dir: NodeId,
        /// The grant that the guest came through.
        route: usize,
        /// The guest's C library also sends absolute paths here when no mount matches them.
        catches_all: bool,
    },
    /// A directory that no grant holds, by the guest's name for it.
    Above(&'a str),
}

/// How far a path got.
pub(super) enum Reached {
    /// The path leads to a name in a grant, which may be free.
    Entry(Found),
    /// The path leads to this path of the guest's, which is under no mount.
    Ungranted(String),
    /// The path, or a link on it, leads to a part of the host that is not granted.
    Outside,
}

/// The directory that a walk has got to.
struct Place {
    dir: NodeId,
    /// The real path of `dir`.
    path: String,
    route: usize,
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
    /// The real path, free of links.
    pub(super) path: String,
    /// `None` if the name is free.
    pub(super) node: Option<NodeId>,
    pub(super) ends_in_slash: bool,
    /// The grant that the path ended in, which a link can make another than it started in.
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
            Self {
                ends_in_slash: true,
                ..
            } => Err(ErrorCode::NoEntry.into()),
            _ => Ok(()),
        }
    }
}

impl View {
    /// As [`Self::walk`], and refuses a path that ends up in no grant.
    pub(super) fn resolve(
        &mut self,
        base: Base,
        path: &str,
        last_link: LastLink,
        intent: Intent,
    ) -> FsResult<Found> {
        match self.walk(base, path, last_link, intent)? {
            Reached::Entry(found) => Ok(found),
            Reached::Ungranted(path) => Err(self.refuse_ungranted(&path, intent, false)),
            Reached::Outside => Err(self.refuse_outside(base, path, intent)),
        }
    }

    /// Follows `path` from `base`. A hidden name on the way is refused here. A path that leaves the
    /// grants is only reported, because whether that is a denial depends on the call.
    pub(super) fn walk(
        &mut self,
        base: Base,
        path: &str,
        last_link: LastLink,
        intent: Intent,
    ) -> FsResult<Reached> {
        check_path(path)?;
        let mut steps = Steps::default();
        steps.prepend(path, Naming::Guest);
        let (mut place, floor) = match base {
            Base::Above(dir) => (self.enter(&mut steps, dir, Naming::Guest, None)?, None),
            // WASI allows no absolute path under a descriptor.
            Base::Dir { .. } if path.starts_with('/') => return Ok(Reached::Outside),
            Base::Dir { dir, route, .. } => {
                let path = self.tree.path(dir).ok_or(ErrorCode::NoEntry)?;
                // The directory may have been moved into another grant since it was opened.
                let route = self
                    .rules
                    .route_at(route, &path)
                    .ok_or(ErrorCode::NoEntry)?;
                // WASI keeps a path below its directory. A script expects `..` to go up, as it does
                // anywhere.
                (
                    Ok(Place { dir, path, route }),
                    Some(dir).filter(|_| !self.habits.climbs),
                )
            }
        };
        let mut ends_in_slash = path.ends_with('/');
        let mut links_followed = 0;
        loop {
            let at = match place {
                Ok(at) => at,
                Err(reached) => return Ok(reached),
            };
            let route = Some(at.route);
            let Some((name, naming)) = steps.next() else {
                let found = Found {
                    parent: None,
                    path: at.path,
                    node: Some(at.dir),
                    ends_in_slash,
                    route,
                };
                return Ok(Reached::Entry(found));
            };
            if name == "." || name == ".." {
                place = match naming {
                    _ if name == "." => Ok(at),
                    Naming::Guest if floor == Some(at.dir) => Err(Reached::Outside),
                    _ => self.climb(at, &mut steps, naming)?,
                };
                continue;
            }
            let is_last = steps.is_empty();
            // To print a traceback, Python looks for `<unknown>` and the like. Answering without a
            // look keeps that from giving the session the directory's label.
            if intent == Intent::Read && is_pseudo_file(&name) && self.is_veiled(at.dir) {
                return Err(ErrorCode::NoEntry.into());
            }
            // Before the lookup, because even a name's absence tells something about the directory.
            self.observe(&at.path, || intent.on(&self.asked_for(base, path)));
            let entry_path = join(&at.path, &name);
            let node = match self.lookup(at.dir, &at.path, &name, !is_last || ends_in_slash)? {
                Lookup::Found(node) => Some(node),
                Lookup::Free => None,
                Lookup::Hidden => return Err(self.refuse_hidden(route, &entry_path, intent)),
            };
            let follows = !is_last
                || last_link == LastLink::Follow
                || (last_link == LastLink::FollowIfSlash && ends_in_slash);
            place = match node.map(|node| (node, &self.tree[node].body)) {
                Some((link, Body::Link(target))) if follows => {
                    // Each target can be thousands of names long.
                    self.control.check()?;
                    links_followed += 1;
                    if links_followed > MAX_LINKS_FOLLOWED {
                        return Err(ErrorCode::Loop.into());
                    }
                    // A link that is never committed has its target in the guest's terms. Any other
                    // has to mean what it will mean on the host.
                    let naming = if is_scratch(&at.path) || self.tree[link].is_shortcut {
                        Naming::Guest
                    } else {
                        Naming::Host
                    };
                    ends_in_slash |= is_last && target.ends_with('/');
                    steps.prepend(target, naming);
                    if target.starts_with('/') {
                        self.enter(&mut steps, "/", naming, route)?
                    } else {
                        Ok(at)
                    }
                }
                _ if is_last => {
                    let found = Found {
                        parent: Some(at.dir),
                        path: entry_path,
                        node,
                        ends_in_slash,
                        route,
                    };
                    return Ok(Reached::Entry(found));
                }
                Some((dir, Body::Dir(_))) => Ok(Place {
                    dir,
                    path: entry_path,
                    ..at
                }),
                Some(_) => return Err(ErrorCode::NotDirectory.into()),
                // A C library sends `/etc/passwd` to the preopen `.` as `etc/passwd`. Taking it for
                // the absolute path gives the guest a denial that names what it asked for.
                None => match base {
                    Base::Dir {
                        dir,
                        catches_all: true,
                        ..
                    } if dir == at.dir && looks_absolute(path) => {
                        Err(Reached::Ungranted(join("/", path)))
                    }
                    _ => return Err(ErrorCode::NoEntry.into()),
                },
            };
        }
    }

    /// Takes a step `..`. Above the top of a grant, a link goes on through the real directories and
    /// a script's own path through the mounts.
    fn climb(
        &mut self,
        at: Place,
        steps: &mut Steps,
        naming: Naming,
    ) -> FsResult<Result<Place, Reached>> {
        let rules = self.rules.clone();
        let (root, grant) = &rules.grants()[at.route];
        match (&self.tree.dir(at.dir).place, naming) {
            (Some((parent, _)), _) if at.path != *root => Ok(Ok(Place {
                dir: *parent,
                path: split(&at.path).0.to_owned(),
                ..at
            })),
            (_, Naming::Host) => self.enter(steps, split(root).0, naming, Some(at.route)),
            (_, Naming::Guest) if self.habits.climbs => {
                self.enter(steps, split(&grant.mount).0, naming, None)
            }
            (_, Naming::Guest) => Ok(Err(Reached::Outside)),
        }
    }

    /// Goes on from `from` to the top of the grant that `steps` lead into.
    fn enter(
        &mut self,
        steps: &mut Steps,
        from: &str,
        naming: Naming,
        preferred: Option<usize>,
    ) -> FsResult<Result<Place, Reached>> {
        Ok(
            match (steps.enter(&self.rules, from, naming, preferred), naming) {
                (Ok(route), _) => Ok(Place {
                    dir: self.grant_root(route)?,
                    path: self.rules.grants()[route].0.clone(),
                    route,
                }),
                (Err(StoppedAt(at)), Naming::Guest) => Err(Reached::Ungranted(steps.after(&at))),
                (Err(_), Naming::Host) => Err(Reached::Outside),
            },
        )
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

    /// The node that was found. A path that ends in a slash has to name a directory.
    pub(super) fn existing(&self, found: &Found) -> FsResult<NodeId> {
        let node = found.node.ok_or(ErrorCode::NoEntry)?;
        if found.ends_in_slash && self.tree[node].kind() != EntryKind::Dir {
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
        let Some((mut node, inside, mut at)) = self
            .tree
            .roots
            .iter()
            .chain(&self.tree.scratch)
            .find_map(below)
        else {
            return Ok(None);
        };
        for name in inside.split('/').filter(|name| !name.is_empty()) {
            if self.tree[node].kind() != EntryKind::Dir {
                return Ok(None);
            }
            let Lookup::Found(found) = self.lookup(node, &at, name, false)? else {
                return Ok(None);
            };
            (node, at) = (found, join(&at, name));
        }
        Ok(Some(node))
    }

    /// As `node_at`, and `None` for anything but a directory.
    pub(super) fn directory_at(&mut self, path: &str) -> FsResult<Option<NodeId>> {
        Ok(self
            .node_at(path)?
            .filter(|node| self.tree[*node].kind() == EntryKind::Dir))
    }

    /// As [`Self::deny_ungranted`], unless the file is one that a program can do without.
    pub(super) fn refuse_ungranted(&mut self, path: &str, intent: Intent, is_dir: bool) -> FsError {
        let (parent, name) = split(path);
        // Tools look for their settings in each directory above the one that they work in.
        let is_optional =
            is_pseudo_file(name) || (!is_dir && self.rules.leads_to_a_granted_mount(parent));
        if intent == Intent::Read && is_optional {
            return ErrorCode::NoEntry.into();
        }
        self.deny_ungranted(path, intent, is_dir)
    }

    /// Records a denial, with the grant that would allow it if there is one to offer. To the guest,
    /// the path does not exist.
    pub(super) fn deny_ungranted(&mut self, path: &str, intent: Intent, is_dir: bool) -> FsError {
        let attempt = Attempt {
            path,
            intent,
            is_dir,
            may_be_relative: self.habits.sends_absolute_paths,
        };
        let denial = self.offered.deny(&self.rules, &attempt);
        self.refuse(denial, ErrorCode::NoEntry)
    }

    /// Names only the path that the guest gave, since where it leads would show the host's layout.
    pub(super) fn refuse_outside(&self, base: Base, path: &str, intent: Intent) -> FsError {
        let reason = "the path, or a link on it, leads out of the granted directory";
        self.refuse(
            Denial::guarded(intent.on(&self.asked_for(base, path)), reason),
            ErrorCode::NotPermitted,
        )
    }

    /// `path` under `base`, in the guest's terms.
    fn asked_for(&self, base: Base, path: &str) -> String {
        match base {
            _ if path.starts_with('/') => path.to_owned(),
            Base::Above(dir) => join(dir, path),
            Base::Dir { dir, route, .. } => join(
                &self
                    .rules
                    .guest_path(Some(route), &self.tree.path(dir).unwrap_or_default()),
                path,
            ),
        }
    }

    /// The guest gets the error of a missing entry, so that it cannot tell the two apart.
    fn refuse_hidden(&self, route: Option<usize>, path: &str, intent: Intent) -> FsError {
        // The entry's kind is not known here, and the pattern may be for files or for directories.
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

/// Fails for text that the system would not take as a path, with the error that it would give.
pub(super) fn check_path(path: &str) -> FsResult<()> {
    match path {
        "" => Err(ErrorCode::NoEntry.into()),
        _ if path.len() > MAX_PATH_BYTES => Err(ErrorCode::NameTooLong.into()),
        _ if path.contains('\0') => Err(ErrorCode::Invalid.into()),
        _ => Ok(()),
    }
}

/// Python looks for `<string>` and the like on the disk, to quote their lines.
fn is_pseudo_file(name: &str) -> bool {
    name.starts_with('<') && name.ends_with('>')
}
