//! Permission bits, which WASI lacks. They restrict nothing in the view, and the commit decides how
//! much of a mode a real file gets.

use super::{
    Filesystem, View,
    error::FsResult,
    resolve::{Base, LastLink, Reached},
    tree::NodeId,
};
use wasmhost_policy::{EntryKind, Intent};
use wasmhost_protocol::entry::PERMISSION_BITS;
use wasmtime_wasi::p2::bindings::filesystem::types::ErrorCode;

impl Filesystem {
    /// `None` if nothing is at the guest's absolute `path`.
    pub(crate) fn mode(&self, path: &str, follows: bool) -> FsResult<Option<u32>> {
        let mut view = self.view();
        let last_link = if follows {
            LastLink::Follow
        } else {
            LastLink::FollowIfSlash
        };
        match view.walk(Base::Above("/"), path, last_link, Intent::Read)? {
            Reached::Entry(found) => Ok(found.node.map(|node| view.mode(node))),
            Reached::Ungranted(path) if view.rules.leads_to_a_mount(&path) => {
                Ok(Some(usual_mode(EntryKind::Dir)))
            }
            Reached::Ungranted(_) | Reached::Outside => Ok(None),
        }
    }

    /// Sets the permission bits of what is at the guest's absolute `path`, following links.
    pub(crate) fn set_mode(&self, path: &str, mode: u32) -> FsResult<()> {
        let mut view = self.view();
        let (found, node) =
            view.resolve_existing(Base::Above("/"), path, LastLink::Follow, Intent::Write)?;
        if view.tree[node].kind() == EntryKind::Link {
            return Err(ErrorCode::Loop.into());
        }
        view.permit_node(node, found.route, &found.path)?;
        let mode = mode & PERMISSION_BITS;
        // Setting the mode that an entry already has is no change, with two exceptions. A new file
        // would otherwise take the mode of one that it is later moved onto. And the mode that a
        // veiled directory shows is not its real one.
        if view.tree[node].is_new() || view.is_veiled(node) || view.mode(node) != mode {
            view.prepare_new_metadata(node)?;
            view.tree[node].mode = Some(mode);
            view.release(node);
        }
        Ok(())
    }
}

impl View {
    /// The mode that the guest sees. A veiled directory shows the usual one, which tells nothing.
    pub(super) fn mode(&mut self, id: NodeId) -> u32 {
        let node = &self.tree[id];
        if self.is_veiled(id) {
            return usual_mode(EntryKind::Dir);
        }
        let real = || {
            node.origin.as_ref()?;
            Some(self.handles.real_status(&self.tree, id).ok()?.mode & PERMISSION_BITS)
        };
        node.mode
            .or(node.lent_mode)
            .or_else(real)
            .unwrap_or(usual_mode(node.kind()))
    }
}

/// What a umask of 022 would give.
fn usual_mode(kind: EntryKind) -> u32 {
    match kind {
        EntryKind::Dir => 0o755,
        EntryKind::Link => 0o777,
        EntryKind::File | EntryKind::Special => 0o644,
    }
}
