//! Renaming. A directory moves only if everything in it may leave its old path and take its new
//! one, so that `hide` and `protect` cannot be shed by moving a parent.

use super::{
    View,
    error::FsResult,
    lookup::Lookup,
    resolve::{Base, Found, LastLink},
    tree::NodeId,
};
use wasmhost_policy::{Denial, EntryKind, Intent, join};
use wasmtime_wasi::p2::bindings::filesystem::types::ErrorCode;

impl View {
    /// Makes every check before the first change, so a refusal leaves both names as they were.
    pub(super) fn rename(
        &mut self,
        old_base: Base,
        old_path: &str,
        new_base: Base,
        new_path: &str,
    ) -> FsResult<()> {
        let old = self.resolve(old_base, old_path, LastLink::Keep, Intent::Write)?;
        let new = self.resolve(new_base, new_path, LastLink::Keep, Intent::Write)?;
        // Linux gives this error for a path that ends in `.` or `..`.
        let (Some(old_parent), Some(new_parent)) = (old.parent, new.parent) else {
            return Err(ErrorCode::Busy.into());
        };
        let node = self.existing(&old)?;
        let is_dir = self.tree[node].kind() == EntryKind::Dir;
        if !is_dir && new.ends_in_slash {
            return Err(ErrorCode::NotDirectory.into());
        }
        // A directory that moved into itself would make a cycle in the tree.
        if self.is_at_or_above(node, new_parent) {
            return Err(ErrorCode::Invalid.into());
        }
        if new
            .node
            .is_some_and(|replaced| self.is_at_or_above(replaced, old_parent))
        {
            return Err(ErrorCode::NotEmpty.into());
        }
        self.permit_removing(&old, node)?;
        self.permit_moving(node, new.route, &new.path)?;
        self.require_writable_parent(&new)?;

        let directory = self.tree.dir(old_parent);
        let is_same_slot =
            old_parent == new_parent && directory.key(old.name()) == directory.key(new.name());
        // Renaming a file onto one of its own names does nothing, as in POSIX. The exception is a
        // new spelling of the same name, where case is ignored.
        if new.node == Some(node) && (!is_same_slot || old.name() == new.name()) {
            return Ok(());
        }
        let replaced = new.node.filter(|_| !is_same_slot);
        if let Some(replaced) = replaced {
            self.permit_replacing(&new, replaced, is_dir)?;
        }
        if is_dir {
            self.permit_moving_contents(node, &old, &new)?;
        }

        if let Some(replaced) = replaced {
            self.take_name(&new, replaced);
            self.release(replaced);
        }
        self.take_name(&old, node);
        self.give_name(&new, node);
        Ok(())
    }

    fn is_at_or_above(&self, node: NodeId, dir: NodeId) -> bool {
        std::iter::successors(Some(dir), |dir| Some(self.tree.dir(*dir).place.as_ref()?.0))
            .any(|above| above == node)
    }

    fn permit_replacing(&mut self, found: &Found, replaced: NodeId, by_dir: bool) -> FsResult<()> {
        self.permit_removing(found, replaced)?;
        match (self.tree[replaced].kind() == EntryKind::Dir, by_dir) {
            (false, true) => Err(ErrorCode::NotDirectory.into()),
            (true, false) => Err(ErrorCode::IsDirectory.into()),
            (true, true) if !self.is_empty_dir(replaced)? => Err(ErrorCode::NotEmpty.into()),
            _ => Ok(()),
        }
    }

    /// Brings all that `top` holds into the tree, and judges each entry at both its paths.
    fn permit_moving_contents(&mut self, top: NodeId, old: &Found, new: &Found) -> FsResult<()> {
        let mut pending = vec![(top, old.path.clone(), new.path.clone())];
        let mut moving = Vec::new();
        while let Some((dir, old_dir, new_dir)) = pending.pop() {
            if !self.load_all(dir, &old_dir)? {
                let target = format!("move {}", self.rules.guest_path(old.route, &old.path));
                return Err(self.refuse(
                    Denial::guarded(target, "it holds entries that the guest cannot see"),
                    ErrorCode::NotPermitted,
                ));
            }
            let children: Vec<_> = self
                .tree
                .dir(dir)
                .children()
                .filter(|(_, child)| !self.tree[*child].is_shortcut)
                .map(|(name, child)| (name.to_owned(), child))
                .collect();
            for (name, child) in children {
                self.control.check()?;
                let (old_path, new_path) = (join(&old_dir, &name), join(&new_dir, &name));
                self.permit_node(child, old.route, &old_path)?;
                self.require_replaceable(child)?;
                self.permit_moving(child, new.route, &new_path)?;
                if self.tree[child].kind() == EntryKind::Dir {
                    pending.push((child, old_path, new_path));
                }
            }
            moving.push(dir);
        }
        // Whatever appears in the real directories from now on was not judged, and stays out.
        for dir in moving {
            self.tree.dir_mut(dir).is_complete = true;
        }
        Ok(())
    }

    /// Brings each real entry of `dir` into the tree. Returns false if one cannot enter, because it
    /// is hidden or its name is not UTF-8.
    fn load_all(&mut self, dir: NodeId, dir_path: &str) -> FsResult<bool> {
        let unseen = self.unseen(dir, usize::MAX)?;
        for (name, _) in &unseen.visible {
            self.control.check()?;
            if matches!(self.lookup(dir, dir_path, name, false)?, Lookup::Hidden) {
                return Ok(false);
            }
        }
        Ok(!unseen.has_others)
    }
}
