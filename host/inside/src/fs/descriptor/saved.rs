//! A descriptor on a recording.

use super::{Descriptor, Opened};
use crate::fs::{Filesystem, tree::NodeId};
use serde::{Deserialize, Serialize};
use std::sync::Arc;
use wasmtime_wasi::p2::bindings::filesystem::types::DescriptorFlags;

#[derive(Serialize, Deserialize)]
pub(crate) struct SavedDescriptor {
    node: Option<NodeId>,
    flags: u8,
    route: usize,
    catches_all: bool,
    path: String,
}

impl Descriptor {
    pub(crate) fn save(&self) -> SavedDescriptor {
        SavedDescriptor {
            node: self.0.node,
            flags: flag_bits(self.0.flags),
            route: self.0.route,
            catches_all: self.0.catches_all,
            path: self.0.path.clone(),
        }
    }

    /// `fs` must have been restored from the same checkpoint.
    pub(crate) fn restore(fs: &Filesystem, saved: SavedDescriptor) -> Self {
        let Some(node) = saved.node else {
            return Self::stand_in(fs, &saved.path);
        };
        let flags = flags_of(saved.flags);
        let mut opened = Opened::new(fs, &mut fs.view(), node, flags, saved.route, saved.path);
        opened.catches_all = saved.catches_all;
        Self(Arc::new(opened))
    }
}

/// In the order of the WIT.
const FLAGS: [DescriptorFlags; 6] = [
    DescriptorFlags::READ,
    DescriptorFlags::WRITE,
    DescriptorFlags::FILE_INTEGRITY_SYNC,
    DescriptorFlags::DATA_INTEGRITY_SYNC,
    DescriptorFlags::REQUESTED_WRITE_SYNC,
    DescriptorFlags::MUTATE_DIRECTORY,
];

pub(crate) fn flag_bits(flags: DescriptorFlags) -> u8 {
    (FLAGS.iter().rev()).fold(0, |bits, flag| bits << 1 | u8::from(flags.contains(*flag)))
}

pub(crate) fn flags_of(bits: u8) -> DescriptorFlags {
    let set = (0..FLAGS.len()).filter(|bit| bits >> bit & 1 == 1);
    set.fold(DescriptorFlags::empty(), |flags, bit| flags | FLAGS[bit])
}
