//! Metadata: sizes, link counts, identity and times.

use super::{
    View,
    error::FsResult,
    tree::{Body, NodeId},
};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use wasmhost_policy::EntryKind;
use wasmhost_protocol::entry::{Times, Timestamp};
use wasmtime_wasi::p2::bindings::{
    clocks::wall_clock::Datetime,
    filesystem::types::{
        DescriptorStat, DescriptorType, ErrorCode, MetadataHashValue, NewTimestamp,
    },
};

/// A status that tells nothing but the type.
pub(super) const BARE_DIRECTORY: DescriptorStat = DescriptorStat {
    type_: DescriptorType::Directory,
    link_count: 2,
    size: 0,
    data_access_timestamp: None,
    data_modification_timestamp: None,
    status_change_timestamp: None,
};

impl View {
    /// The real entry's present status, with the guest's changes laid over it.
    pub(super) fn stat(&mut self, id: NodeId) -> FsResult<DescriptorStat> {
        if self.is_veiled(id) {
            return Ok(BARE_DIRECTORY);
        }
        let node = &self.tree[id];
        let is_real = node.origin.is_some() && node.staged_size().is_none();
        let real = is_real
            .then(|| self.handles.real_status(&self.tree, id))
            .transpose()?;
        let times = node
            .times
            .or(real.map(|real| real.times()).unwrap_or_default());
        let size = match &node.body {
            Body::Link(target) => Some(target.len() as u64),
            _ => node.staged_size().or(real.map(|real| real.stamp.size)),
        };
        let link_count = match (node.kind(), &real) {
            (EntryKind::Dir, _) if node.links == 0 => 0,
            (EntryKind::Dir, _) => real.map_or(2, |real| real.links),
            // The real count already includes the one name under which the node was found.
            (_, Some(real)) if node.lent_at.is_none() && !node.is_stored => {
                (real.links + node.links).saturating_sub(1)
            }
            _ => node.links,
        };
        let changed = node.times.modified.or(real.map(|real| real.stamp.changed));
        let changed = changed.max(node.restated);
        Ok(DescriptorStat {
            type_: descriptor_type(node.kind()),
            link_count,
            size: size.unwrap_or(0),
            data_access_timestamp: times.accessed.or(times.modified).and_then(to_datetime),
            data_modification_timestamp: times.modified.and_then(to_datetime),
            status_change_timestamp: changed.and_then(to_datetime),
        })
    }

    /// What a C library shows as the inode number. It stays with a node through writes and renames.
    pub(super) fn identity(&self, node: NodeId) -> MetadataHashValue {
        let identity = self.tree[node]
            .origin
            .as_ref()
            .map(|origin| origin.stamp.identity)
            .ok_or(node);
        let hash = |half: u8| BuildHasherDefault::<DefaultHasher>::new().hash_one((half, identity));
        MetadataHashValue {
            lower: hash(0),
            upper: hash(1),
        }
    }

    /// Sets the times that are given. `path` is where the guest found `node`, through the grant
    /// `route`.
    pub(super) fn set_times(
        &mut self,
        node: NodeId,
        route: Option<usize>,
        path: &str,
        times: Times,
    ) -> FsResult<()> {
        self.permit_node(node, route, path)?;
        // The commit makes a link anew to set its times.
        self.permit_placing(&self.tree[node].body, route, path)?;
        if times.is_unset() {
            return Ok(());
        }
        self.prepare_new_metadata(node)?;
        let node = &mut self.tree[node];
        (node.times, node.pinned) = (times.or(node.times), times.or(node.pinned));
        Ok(())
    }

    /// Readies `node` for new times or a new mode, which stages a file. The commit gives those to a
    /// copy, so that other names of the real file keep theirs.
    pub(super) fn prepare_new_metadata(&mut self, node: NodeId) -> FsResult<()> {
        self.require_accepting_outlets(node)?;
        if self.tree[node].kind() != EntryKind::Dir {
            self.require_replaceable(node)?;
        }
        if self.tree[node].kind() == EntryKind::File {
            self.stage(node, u64::MAX)?;
        }
        self.tree[node].version += 1;
        self.tree[node].restated = Some(Timestamp::now());
        self.note_change();
        Ok(())
    }
}

pub(super) fn descriptor_type(kind: EntryKind) -> DescriptorType {
    match kind {
        EntryKind::File => DescriptorType::RegularFile,
        EntryKind::Dir => DescriptorType::Directory,
        EntryKind::Link => DescriptorType::SymbolicLink,
        EntryKind::Special => DescriptorType::Unknown,
    }
}

/// Fails for a time that the system could not be given at the commit.
pub(super) fn requested_times(accessed: NewTimestamp, modified: NewTimestamp) -> FsResult<Times> {
    let timestamp = |requested| match requested {
        NewTimestamp::NoChange => Ok(None),
        NewTimestamp::Now => Ok(Some(Timestamp::now())),
        NewTimestamp::Timestamp(Datetime {
            nanoseconds: 1_000_000_000..,
            ..
        }) => Err(ErrorCode::Invalid),
        NewTimestamp::Timestamp(Datetime {
            seconds,
            nanoseconds,
        }) => i64::try_from(seconds)
            .map(|seconds| Some(Timestamp(seconds, nanoseconds)))
            .map_err(|_| ErrorCode::Overflow),
    };
    Ok(Times {
        accessed: timestamp(accessed)?,
        modified: timestamp(modified)?,
    })
}

/// `None` for a time before 1970, which WASI cannot express.
fn to_datetime(Timestamp(seconds, nanoseconds): Timestamp) -> Option<Datetime> {
    Some(Datetime {
        seconds: seconds.try_into().ok()?,
        nanoseconds,
    })
}
