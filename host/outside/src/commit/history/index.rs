//! An index, and what a guest may make of one.

use crate::git::{HASH, malformed};
use gix_index::{State, entry::Flags};
use std::{io, time::UNIX_EPOCH};
use wasmhost_policy::{fold, text::shorten};
use wasmhost_protocol::digest::Sha256;

const NOT_PLAIN: &str = "it has more than plain entries, such as a cache that git would believe";
/// With these, git does not look at a file.
const OVERLOOKING: Flags = Flags::ASSUME_VALID.union(Flags::SKIP_WORKTREE);
const MODES: [u32; 4] = [0o100_644, 0o100_755, 0o120_000, 0o160_000];

pub(super) struct Index(State);

impl Index {
    pub(super) fn empty() -> Self {
        Self(State::new(HASH))
    }

    pub(super) fn read(bytes: &[u8]) -> io::Result<Self> {
        let options = gix_index::decode::Options {
            alloc_limit_bytes: Some(bytes.len().saturating_mul(16).max(1 << 20)),
            ..Default::default()
        };
        let read = State::from_bytes(bytes, UNIX_EPOCH.into(), HASH, options);
        Ok(Self(read.map_err(malformed)?.0))
    }

    /// Of its entries, without what it knows of their files.
    pub(super) fn digest(&self) -> String {
        let mut digest = Sha256::default();
        for entry in self.0.entries() {
            let flags = entry.flags & (OVERLOOKING | Flags::STAGE_MASK | Flags::INTENT_TO_ADD);
            std::hash::Hash::hash(
                &(
                    entry.path(&self.0),
                    entry.id,
                    entry.mode.bits(),
                    flags.bits(),
                ),
                &mut digest,
            );
        }
        digest.hex()
    }

    /// git trusts an index: it writes wherever the paths lead, and believes each cache. So a guest's, in
    /// `bytes`, must be plain entries. Gives the paths at which it differs.
    pub(super) fn judge_next(
        &self,
        bytes: &[u8],
        could_be_its_inode: impl Fn(&str, u32) -> bool,
    ) -> io::Result<Vec<String>> {
        if has_plain_layout(bytes) != Some(true) {
            return Err(malformed(NOT_PLAIN));
        }
        let (Self(new), mut plain) = (Self::read(bytes)?, Vec::new());
        new.verify_entries().map_err(malformed)?;
        let options = gix_index::write::Options {
            extensions: gix_index::write::Extensions::None,
            skip_hash: false,
        };
        let mut bare = State::new(HASH);
        for entry in new.entries() {
            bare.dangerously_push_entry(
                entry.stat,
                entry.id,
                entry.flags,
                entry.mode,
                entry.path(&new),
            );
        }
        gix_index::File::from_state(bare, "index")
            .write_to(&mut plain, options)
            .map_err(malformed)?;
        if plain != bytes {
            return Err(malformed(NOT_PLAIN));
        }
        let mut staged = Vec::new();
        for entry in new.entries() {
            let path = entry.path(&new);
            let old = self.0.entry_by_path_and_stage(path, entry.stage());
            let refuse = |why| {
                Err(malformed(format!(
                    "its entry {} {why}",
                    shorten(&path.to_string(), 200)
                )))
            };
            let is_new = old.is_none_or(|old| (old.id, old.mode) != (entry.id, entry.mode));
            let was_overlooked = old.map_or(Flags::empty(), |old| old.flags & OVERLOOKING);
            if is_new && (!is_safe_path(path) || !MODES.contains(&entry.mode.bits())) {
                return refuse("is no file that git would add");
            } else if !was_overlooked.contains(entry.flags & OVERLOOKING) {
                return refuse("tells git not to look at the file");
            } else if !old.is_some_and(|old| !is_new && old.stat == entry.stat)
                && entry.stat.ino != 0
                && could_be_its_inode(&path.to_string(), entry.stat.ino)
            {
                return refuse("vouches for a file that git has not read");
            }
            staged.extend(is_new.then(|| path.to_string()));
        }
        let old = self.0.entries().iter().map(|entry| entry.path(&self.0));
        staged.extend(
            old.filter(|path| new.entry_range(path).is_none())
                .map(ToString::to_string),
        );
        Ok(staged)
    }
}

fn is_safe_path(path: &[u8]) -> bool {
    let options = gix_validate::path::component::Options {
        protect_windows: false,
        ..Default::default()
    };
    path.split(|byte| *byte == b'/').all(|name| {
        gix_validate::path::component(name.into(), None, options).is_ok()
            && !matches!(&*fold(&String::from_utf8_lossy(name)), "." | ".." | ".git")
    })
}

/// Whether it is only a header, entries with whole paths, and a checksum. Nothing else reaches the
/// decoder, for which an extension can be endlessly deep, and a compressed path endlessly long.
fn has_plain_layout(bytes: &[u8]) -> Option<bool> {
    let (header, mut rest) = bytes.split_first_chunk::<12>()?;
    let count = u32::from_be_bytes(*header.last_chunk()?);
    for _ in 0..count {
        let flags = u16::from_be_bytes(*rest.get(60..)?.first_chunk()?);
        let start = if flags & 0x4000 == 0 { 62 } else { 64 };
        // git ends the path where its length says, and then at any NUL before that.
        let length = memchr::memchr(0, rest.get(start..)?)?;
        (length.min(0xfff) == usize::from(flags & 0xfff)).then_some(())?;
        rest = rest.get((start + length + 1).next_multiple_of(8)..)?;
    }
    Some(matches!(header[4..8], [0, 0, 0, 2 | 3]) && rest.len() == HASH.len_in_bytes())
}
