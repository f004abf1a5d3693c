//! Opening, making and removing entries. Each change asks the policy first.

use super::{
    View,
    error::{FsError, FsResult},
    resolve::{Base, Found, LastLink, Reached, check_path},
    tree::{Body, Directory, Node, NodeId},
};
use wasmhost_policy::{Denial, EntryKind, Intent, Limit, fits, is_scratch, units::rounded_size};
use wasmtime_wasi::p2::bindings::filesystem::types::{ErrorCode, OpenFlags};

impl View {
    /// Opens or creates the entry. `writes` is true for `create` and `truncate` too.
    pub(super) fn open(&mut self, found: &Found, how: OpenFlags, writes: bool) -> FsResult<NodeId> {
        let (wants_dir, creates) = (
            how.contains(OpenFlags::DIRECTORY),
            how.contains(OpenFlags::CREATE),
        );
        let must_be_new = creates && how.contains(OpenFlags::EXCLUSIVE);
        let intent = if writes { Intent::Write } else { Intent::Read };
        if creates && found.ends_in_slash && found.parent.is_some() {
            return Err(ErrorCode::IsDirectory.into());
        }
        let Some(node) = found.node else {
            if !creates {
                return Err(ErrorCode::NoEntry.into());
            }
            return self.create(found, Body::File { staged_size: None });
        };
        let failure = match self.tree[node].kind() {
            _ if must_be_new => Some(ErrorCode::Exist),
            EntryKind::Dir => writes.then_some(ErrorCode::IsDirectory),
            // The path ends in a link that was not to be followed, as with `O_NOFOLLOW`.
            EntryKind::Link => Some(ErrorCode::Loop),
            _ if wants_dir || found.ends_in_slash => Some(ErrorCode::NotDirectory),
            EntryKind::Special => {
                return Err(self.refuse_special(found.route, &found.path, intent));
            }
            EntryKind::File => {
                self.open_file(found, node, writes, how.contains(OpenFlags::TRUNCATE))?;
                None
            }
        };
        if let Some(code) = failure {
            return Err(code.into());
        }
        self.log_origin(node, found.route, Some(&found.path));
        Ok(node)
    }

    pub(super) fn create_directory(&mut self, base: Base, path: &str) -> FsResult<()> {
        let found = match self.walk(base, path, LastLink::Keep, Intent::Write)? {
            Reached::Entry(found) => found,
            // `mkdir -p` tries each directory on the way to a mount, and that is no denial.
            Reached::Ungranted(path) if self.rules.leads_to_a_mount(&path) => {
                return Err(ErrorCode::Exist.into());
            }
            Reached::Ungranted(path) => {
                return Err(self.refuse_ungranted(&path, Intent::Write, true));
            }
            Reached::Outside => return Err(self.refuse_outside(base, path, Intent::Write)),
        };
        let ignores_case = found
            .parent
            .and_then(|parent| self.tree.dir(parent).ignores_case);
        self.create(
            &found,
            Body::Dir(Box::new(Directory {
                // It is new, so there is no real directory to consult.
                is_complete: true,
                ignores_case,
                ..Directory::default()
            })),
        )
        .map(drop)
    }

    /// The policy judges `target` as text. It need not exist.
    pub(super) fn symlink(&mut self, base: Base, target: &str, path: &str) -> FsResult<()> {
        check_path(target)?;
        let found = self.resolve(base, path, LastLink::Keep, Intent::Write)?;
        found.require_free()?;
        self.create(&found, Body::Link(target.to_owned())).map(drop)
    }

    pub(super) fn hard_link(
        &mut self,
        old_base: Base,
        old_path: &str,
        new_base: Base,
        new_path: &str,
    ) -> FsResult<()> {
        let old = self.resolve(old_base, old_path, LastLink::FollowIfSlash, Intent::Write)?;
        let new = self.resolve(new_base, new_path, LastLink::Keep, Intent::Write)?;
        let node = self.existing(&old)?;
        new.require_free()?;
        if self.tree[node].kind() == EntryKind::Dir {
            return Err(ErrorCode::NotPermitted.into());
        }
        // A second name is a way to write, so the first must be writable.
        self.permit_node(node, old.route, &old.path)?;
        self.permit_moving(node, new.route, &new.path)?;
        self.require_writable_parent(&new)?;
        self.count_created(new.name().len())?;
        self.give_name(&new, node);
        Ok(())
    }

    pub(super) fn unlink(&mut self, base: Base, path: &str) -> FsResult<()> {
        let (found, node) = self.resolve_existing(base, path, LastLink::Keep, Intent::Write)?;
        if self.tree[node].kind() == EntryKind::Dir {
            return Err(ErrorCode::IsDirectory.into());
        }
        self.permit_removing(&found, node)?;
        self.take_name(&found, node);
        self.release(node);
        Ok(())
    }

    pub(super) fn remove_directory(&mut self, base: Base, path: &str) -> FsResult<()> {
        let (found, node) = self.resolve_existing(base, path, LastLink::Keep, Intent::Write)?;
        // The path ends in `.` or `..`.
        if found.parent.is_none() {
            return Err(ErrorCode::Invalid.into());
        }
        if self.tree[node].kind() != EntryKind::Dir {
            return Err(ErrorCode::NotDirectory.into());
        }
        self.permit_removing(&found, node)?;
        if !self.is_empty_dir(node)? {
            return Err(ErrorCode::NotEmpty.into());
        }
        self.take_name(&found, node);
        Ok(())
    }

    /// Fails unless `node`, which is at `path`, may be changed, moved or removed.
    pub(super) fn permit_node(
        &self,
        node: NodeId,
        route: Option<usize>,
        path: &str,
    ) -> FsResult<()> {
        match self.tree[node].kind() {
            EntryKind::Special => Err(self.refuse_special(route, path, Intent::Write)),
            kind => self.enforce(
                self.rules
                    .decide_change(route, path, kind)
                    .and_then(|()| match self.tree[node].origin {
                        Some(_) => self.rules.decide_altering(route, path, kind),
                        None => Ok(()),
                    })
                    .and_then(|()| self.decide_flow(route, path)),
            ),
        }
    }

    /// As `permit_node`, and the entry must hold no grant and be one that the commit can take out.
    pub(super) fn permit_removing(&mut self, found: &Found, node: NodeId) -> FsResult<()> {
        self.permit_node(node, found.route, &found.path)?;
        if self.rules.holds_a_root(&found.path) {
            let target = Intent::Write.on(&self.rules.guest_path(found.route, &found.path));
            return Err(self.refuse(
                Denial::guarded(target, "a granted directory cannot be moved or removed"),
                ErrorCode::NotPermitted,
            ));
        }
        self.require_replaceable(node)
    }

    /// Fails unless an entry like `body` may come to be at `path`.
    pub(super) fn permit_placing(
        &self,
        body: &Body,
        route: Option<usize>,
        path: &str,
    ) -> FsResult<()> {
        if !fits(path) {
            return Err(ErrorCode::NameTooLong.into());
        }
        self.enforce(match body {
            Body::Link(target) => self.rules.decide_link(route, path, target),
            _ => self
                .rules
                .decide_write(route, path, matches!(body, Body::Dir(_))),
        })?;
        self.enforce(self.decide_flow(route, path))
    }

    /// As `permit_placing`, for an entry that exists. A real link with an absolute target never
    /// moves: a script's private directories take any link, and reading it there would show the
    /// host's path.
    pub(super) fn permit_moving(
        &self,
        node: NodeId,
        route: Option<usize>,
        path: &str,
    ) -> FsResult<()> {
        let Node { body, origin, .. } = &self.tree[node];
        // No commit can take a file from the store. For this error, `mv` copies instead.
        if self.tree[node].is_stored && !is_scratch(path) {
            return Err(ErrorCode::CrossDevice.into());
        }
        self.permit_placing(body, route, path)?;
        if origin.is_some() && matches!(body, Body::Link(target) if target.starts_with('/')) {
            let target = Intent::Write.on(&self.rules.guest_path(route, path));
            return self.enforce(Err(Denial::guarded(
                target,
                "an absolute link cannot be moved",
            )));
        }
        Ok(())
    }

    /// Fails if the real directory cannot take a new entry. It is better that this call fails than
    /// that the whole commit does.
    pub(super) fn require_writable_parent(&mut self, found: &Found) -> FsResult<()> {
        match found
            .parent
            .filter(|parent| self.tree[*parent].origin.is_some())
        {
            Some(parent) => Ok(self
                .handles
                .real_dir(&self.tree, parent)?
                .require_writable(None)?),
            None => Ok(()),
        }
    }

    /// Fails if the commit could not take the real entry of `node` out of its directory, which it
    /// does to change it. That needs a writable directory, and an entry that is no mount point.
    pub(super) fn require_replaceable(&mut self, node: NodeId) -> FsResult<()> {
        if self.tree[node].origin.is_none() {
            return Ok(());
        }
        let (dir, name) = self.handles.real_place(&self.tree, node)?;
        dir.require_writable(None)?;
        if dir.is_mount_point(name).unwrap_or(false) {
            Err(ErrorCode::Busy.into())
        } else {
            Ok(())
        }
    }

    /// Checks nothing: the caller has asked the policy, and found the name free.
    pub(super) fn give_name(&mut self, found: &Found, node: NodeId) {
        if let Some(parent) = found.parent {
            self.tree.attach(parent, found.name(), node, false);
            self.tree[parent].touch();
            self.note_change();
        }
    }

    /// Checks nothing, and keeps the node's bytes. A caller that is done with them calls `release`.
    pub(super) fn take_name(&mut self, found: &Found, node: NodeId) {
        if let Some(parent) = found.parent {
            self.tree.detach(parent, found.name());
            self.tree[parent].touch();
            self.note_change();
        }
        // A directory that has left its place must not show what later appears in the real one.
        if let Body::Dir(dir) = &mut self.tree[node].body {
            dir.is_complete = true;
        }
    }

    fn open_file(
        &mut self,
        found: &Found,
        node: NodeId,
        writes: bool,
        truncates: bool,
    ) -> FsResult<()> {
        let is_real = self.tree[node].staged_size().is_none();
        if writes {
            self.permit_node(node, found.route, &found.path)?;
        }
        if writes && is_real {
            self.require_replaceable(node)?;
            // The commit replaces a file by renaming, which would ignore its own permissions.
            let (dir, name) = self.handles.real_place(&self.tree, node)?;
            dir.require_writable(Some(name))?;
        }
        if truncates {
            self.set_size(node, 0)?;
        } else if is_real {
            // Opened at once, so that an unreadable file fails here and not at its first read.
            self.handles.file(&self.tree, node)?;
        }
        // A guest that reads a file knows that it is there, whatever it found earlier.
        if let Some(origin) = self.tree[node]
            .origin
            .as_mut()
            .filter(|_| is_real && !writes)
        {
            origin.stamp.appeared = false;
        }
        Ok(())
    }

    fn create(&mut self, found: &Found, body: Body) -> FsResult<NodeId> {
        if found.node.is_some() {
            return Err(ErrorCode::Exist.into());
        }
        self.permit_placing(&body, found.route, &found.path)?;
        self.require_writable_parent(found)?;
        self.count_created(
            found.name().len()
                + if let Body::Link(target) = &body {
                    target.len()
                } else {
                    0
                },
        )?;
        let node = self.tree.add(body, None);
        if self.tree[node].kind() == EntryKind::File {
            self.stage(node, 0)?;
        }
        self.give_name(found, node);
        Ok(node)
    }

    /// Charges to `limits.memory` bytes that live in the host, where the limiter of guest memory
    /// does not see them.
    pub(super) fn count_names(&mut self, name_bytes: usize) -> FsResult<()> {
        self.name_bytes += name_bytes as u64;
        Ok(self.control.admit(Limit::Memory, self.name_bytes, || {
            format!(
                "the names of the guest's files and links take {}",
                rounded_size(self.name_bytes)
            )
        })?)
    }

    /// Charges a new entry to `limits.files`, and its `name_bytes` as `count_names` does.
    pub(super) fn count_created(&mut self, name_bytes: usize) -> FsResult<()> {
        self.count_names(name_bytes)?;
        self.entries_created += 1;
        Ok(self
            .control
            .spend(Limit::Files, self.entries_created, |total| {
                format!("the guest tried to create entry number {total}")
            })?)
    }

    fn refuse_special(&self, route: Option<usize>, path: &str, intent: Intent) -> FsError {
        let target = intent.on(&self.rules.guest_path(route, path));
        self.refuse(
            Denial::guarded(target, "devices, pipes and sockets are never granted"),
            ErrorCode::NotPermitted,
        )
    }
}
