//! The objects that a guest has made, each under the name that its content gives it.

use super::{Patience, malformed, patience::Impatient};
use bytes::Bytes;
use flate2::bufread::ZlibDecoder;
use gix_hash::ObjectId;
use gix_object::{Find, Kind, ObjectRef};
use gix_pack::{
    cache::lru::MemoryCappedHashmap,
    data::{self, decode::entry::ResolvedBase},
};
use std::{
    cell::RefCell,
    collections::{BTreeSet, HashMap, HashSet},
    io::{self, BufReader, Read},
    path::Path,
};

pub(crate) const HASH: gix_hash::Kind = gix_hash::Kind::Sha1;
const MAX_OBJECT_BYTES: usize = 128 << 20;
/// An entry is unpacked with all its bases in one go, which nothing can cut short.
const MAX_CHAIN_BYTES: u64 = 8 << 30;
const MIN_LINK_BYTES: u64 = 1 << 20;
const CACHE_BYTES: usize = 32 << 20;

pub(crate) struct Objects {
    /// Of the loose ones, only commits, trees and tags keep their bytes, compressed.
    new: HashMap<ObjectId, Place>,
    packs: Vec<data::File<Bytes>>,
    /// What the repository had before.
    real: Option<gix_odb::Handle>,
    cache: RefCell<MemoryCappedHashmap>,
    /// Those that name others, in the order in which they were added.
    naming: Vec<(ObjectId, Kind)>,
    patience: Patience,
}

enum Place {
    Blob,
    Loose(Vec<u8>),
    Packed { pack: usize, offset: u64 },
}

impl Objects {
    /// `real` is the `objects` directory of a repository that exists.
    pub(crate) fn over(real: Option<&Path>, patience: &Patience) -> io::Result<Self> {
        Ok(Self {
            new: HashMap::new(),
            packs: Vec::new(),
            real: real.map(|dir| gix_odb::at(dir, HASH)).transpose()?,
            cache: MemoryCappedHashmap::new(CACHE_BYTES).into(),
            naming: Vec::new(),
            patience: patience.clone(),
        })
    }

    /// Gives the name that it must have.
    pub(crate) fn add_loose(&mut self, file: Vec<u8>) -> io::Result<ObjectId> {
        let (kind, content) = unpack_loose(&file)?;
        let id = self.name_of(kind, &content)?;
        self.new.insert(
            id,
            if kind == Kind::Blob {
                Place::Blob
            } else {
                Place::Loose(file)
            },
        );
        Ok(id)
    }

    /// Gives each object's name, offset and CRC, as an index must have them.
    pub(crate) fn add_pack(&mut self, bytes: Bytes) -> io::Result<Vec<(ObjectId, u64, u32)>> {
        let (verify, sums) = (data::input::Mode::Verify, data::input::EntryDataMode::Crc32);
        let reader = BufReader::new(Impatient(&bytes, self.patience.clone()));
        let entries = data::input::BytesToEntriesIter::new_from_header(reader, verify, sums, HASH);
        // For each entry so far, what unpacking it takes with its bases.
        let mut chains = HashMap::new();
        let file = data::File::from_data(bytes.clone(), "pack".into(), HASH).map_err(malformed)?;
        let (pack, mut listed) = (self.packs.len(), Vec::new());
        self.packs
            .push(file.with_alloc_limit_bytes(Some(MAX_OBJECT_BYTES)));
        self.packs[pack].id = pack as u32;
        for entry in entries.map_err(malformed)? {
            let data::input::Entry {
                pack_offset: offset,
                crc32,
                header,
                ..
            } = entry.map_err(malformed)?;
            let base = match header {
                data::entry::Header::OfsDelta { base_distance } => {
                    Some(offset.checked_sub(base_distance))
                }
                data::entry::Header::RefDelta { base_id } => Some(self.offset_in(pack, &base_id)),
                _ => None,
            };
            let chain = base.map_or(Some(0), |base| chains.get(&base?).copied());
            let chain = (chain.filter(|bytes| *bytes < MAX_CHAIN_BYTES)).ok_or_else(|| {
                malformed("a delta's base is no earlier entry, or has too many of its own")
            })?;
            let (kind, content) = self.unpack(pack, offset)?;
            let id = self.name_of(kind, &content)?;
            chains.insert(offset, chain + MIN_LINK_BYTES.max(content.len() as u64));
            // A later copy could be a delta on the first, and so would become its own base.
            if self.offset_in(pack, &id).is_none() {
                self.new.insert(id, Place::Packed { pack, offset });
            }
            listed.push((id, offset, crc32.unwrap_or_default()));
        }
        listed.sort_unstable();
        Ok(listed)
    }

    /// Fails if a new object names one that is missing. Gives those that the repository had already.
    pub(crate) fn require_whole(
        &self,
        shallow: &HashSet<ObjectId>,
    ) -> io::Result<BTreeSet<ObjectId>> {
        let mut relied_on = BTreeSet::new();
        for (id, kind) in self.naming.iter().filter(|(id, _)| !self.was_there(*id)) {
            let bytes = self.read(*id, *kind)?.unwrap_or_default();
            let named = match ObjectRef::from_bytes(&bytes, *kind, HASH).map_err(malformed)? {
                ObjectRef::Commit(it) if shallow.contains(id) => vec![it.tree()],
                ObjectRef::Commit(it) => it.parents().chain([it.tree()]).collect(),
                ObjectRef::Tag(it) => vec![it.target()],
                ObjectRef::Tree(it) => {
                    let own = it.entries.iter().filter(|entry| !entry.mode.is_commit());
                    own.map(|entry| entry.oid.to_owned()).collect()
                }
                ObjectRef::Blob(_) => Vec::new(),
            };
            for other in named
                .into_iter()
                .filter(|it| !self.new.contains_key(it) && !it.is_empty_tree())
            {
                if relied_on.insert(other) && !self.was_there(other) {
                    return Err(malformed(format!(
                        "the {kind} {id} names {other}, which the repository lacks"
                    )));
                }
            }
        }
        Ok(relied_on)
    }

    pub(crate) fn is_new(&self, id: ObjectId) -> bool {
        self.new.contains_key(&id) && !self.was_there(id)
    }

    pub(crate) fn has(&self, id: ObjectId) -> bool {
        self.new.contains_key(&id) || self.was_there(id)
    }

    /// `None` if there is no such object of that `kind`, which is not a blob.
    pub(crate) fn read(&self, id: ObjectId, kind: Kind) -> io::Result<Option<Vec<u8>>> {
        self.patience.require()?;
        let found = match (self.new.get(&id), &self.real) {
            (Some(Place::Loose(file)), _) => Some(unpack_loose(file)?),
            (Some(Place::Packed { pack, offset }), _) => Some(self.unpack(*pack, *offset)?),
            (None, Some(real)) => {
                let mut buffer = Vec::new();
                let found = real.try_find(&id, &mut buffer).map_err(malformed)?;
                found.map(|object| (object.kind, object.data.to_vec()))
            }
            _ => None,
        };
        Ok(found
            .filter(|(found, _)| *found == kind)
            .map(|(_, content)| content))
    }

    /// `None` if there is no such commit.
    pub(crate) fn parents_of(&self, id: ObjectId) -> io::Result<Option<Vec<ObjectId>>> {
        let parents = |bytes: Vec<u8>| {
            gix_object::CommitRefIter::from_bytes(&bytes, HASH)
                .parent_ids()
                .collect()
        };
        Ok(self.read(id, Kind::Commit)?.map(parents))
    }

    /// `None` if there is no such commit.
    pub(crate) fn tree_of(&self, id: ObjectId) -> io::Result<Option<ObjectId>> {
        let tree = |bytes: Vec<u8>| gix_object::CommitRefIter::from_bytes(&bytes, HASH).tree_id();
        self.read(id, Kind::Commit)?
            .map(tree)
            .transpose()
            .map_err(malformed)
    }

    pub(crate) fn was_there(&self, id: ObjectId) -> bool {
        self.real
            .as_ref()
            .is_some_and(|real| gix_object::Exists::exists(real, &id))
    }

    fn offset_in(&self, pack: usize, id: &gix_hash::oid) -> Option<u64> {
        match self.new.get(id) {
            Some(Place::Packed { pack: its, offset }) if *its == pack => Some(*offset),
            _ => None,
        }
    }

    fn unpack(&self, pack: usize, offset: u64) -> io::Result<(Kind, Vec<u8>)> {
        let (file, mut content) = (&self.packs[pack], Vec::new());
        // Only an earlier entry of this pack can be a base, so no chain of deltas is a cycle.
        let base_of = |id: &gix_hash::oid, _: &mut Vec<u8>| {
            let base = self.offset_in(pack, id).map(|offset| file.entry(offset));
            base.map(|entry| entry.map(ResolvedBase::InPack))
                .transpose()
        };
        let (entry, cache) = (
            file.entry(offset).map_err(malformed)?,
            &mut *self.cache.borrow_mut(),
        );
        let outcome = file.decode_entry(
            entry,
            &mut content,
            &mut Default::default(),
            &base_of,
            cache,
        );
        Ok((outcome.map_err(malformed)?.kind, content))
    }

    fn name_of(&mut self, kind: Kind, content: &[u8]) -> io::Result<ObjectId> {
        self.patience.require()?;
        let id = gix_object::compute_hash(HASH, kind, content).map_err(malformed)?;
        self.naming
            .extend((kind != Kind::Blob).then_some((id, kind)));
        Ok(id)
    }
}

fn unpack_loose(file: &[u8]) -> io::Result<(Kind, Vec<u8>)> {
    let (mut decoder, mut bytes) = (ZlibDecoder::new(file), Vec::new());
    let unpacked = decoder
        .by_ref()
        .take(MAX_OBJECT_BYTES as u64)
        .read_to_end(&mut bytes);
    unpacked.map_err(malformed)?;
    let (kind, _, start) = gix_object::decode::loose_header(&bytes).map_err(malformed)?;
    let content = bytes.split_off(start);
    let header = gix_object::encode::loose_header(kind, content.len() as u64);
    match bytes[..] == header[..] && decoder.into_inner().is_empty() {
        true => Ok((kind, content)),
        false => Err(malformed("it is over 128 MiB, or not what its header says")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use data::entry::Header;
    use std::io::Write;

    /// The blob `a`, and then deltas that each copy their base.
    fn add(deltas: impl IntoIterator<Item = Header>) -> io::Result<Objects> {
        let entries = [(Header::Blob, &b"a"[..])].into_iter();
        let entries = Vec::from_iter(
            entries.chain(deltas.into_iter().map(|it| (it, &b"\x01\x01\x90\x01"[..]))),
        );
        let mut pack = data::header::encode(data::Version::V2, entries.len() as u32).to_vec();
        for (header, content) in entries {
            header.write_to(content.len() as u64, &mut pack)?;
            let mut encoder = flate2::write::ZlibEncoder::new(pack, flate2::Compression::none());
            encoder.write_all(content)?;
            pack = encoder.finish()?;
        }
        let mut checksum = gix_hash::hasher(HASH);
        checksum.update(&pack);
        pack.extend(checksum.try_finalize().unwrap().as_slice());
        let mut objects = Objects::over(None, &Patience::new(&Default::default()))?;
        objects.add_pack(pack.into()).map(|_| objects)
    }

    #[test]
    fn no_chain_of_deltas_is_hidden_endless_or_a_cycle() {
        let back = |base_distance| Header::OfsDelta { base_distance };
        let chain = |length| {
            [back(13)]
                .into_iter()
                .chain(std::iter::repeat_n(back(17), length))
        };
        assert!(add(chain(4095)).is_ok());
        for wrong in [add([back(12)]), add([back(0)]), add(chain(9000))] {
            assert!(
                wrong
                    .err()
                    .unwrap()
                    .to_string()
                    .contains("no earlier entry")
            );
        }
        let base_id = gix_object::compute_hash(HASH, Kind::Blob, b"a").unwrap();
        let objects = add([Header::RefDelta { base_id }; 2]).unwrap();
        assert_eq!(objects.offset_in(0, &base_id), Some(12));
    }
}
