//! The objects that a guest has made, each under the name that its content gives it.

use super::malformed;
use bytes::Bytes;
use flate2::bufread::ZlibDecoder;
use gix_hash::ObjectId;
use gix_object::{Find, Kind};
use gix_pack::{
    cache::lru::MemoryCappedHashmap,
    data::{self, decode::entry::ResolvedBase},
};
use std::{
    cell::RefCell,
    collections::HashMap,
    io::{self, Read},
    path::Path,
    time::{Duration, Instant},
};

pub(crate) const HASH: gix_hash::Kind = gix_hash::Kind::Sha1;
/// A few bytes can unpack to any number, so each object and the time for all are bounded.
const MAX_OBJECT_BYTES: usize = 128 << 20;
const READING_TIME: Duration = Duration::from_secs(120);
const CACHE_BYTES: usize = 32 << 20;

pub(crate) struct Objects {
    /// Of the loose ones, only commits, trees and tags keep their bytes, compressed.
    new: HashMap<ObjectId, Place>,
    packs: Vec<data::File<Bytes>>,
    /// What the repository had before.
    real: Option<gix_odb::Handle>,
    cache: RefCell<MemoryCappedHashmap>,
    deadline: Instant,
}

enum Place {
    Blob,
    Loose(Vec<u8>),
    Packed { pack: usize, offset: u64 },
}

impl Objects {
    /// `real` is the `objects` directory of a repository that exists.
    pub(crate) fn over(real: Option<&Path>) -> io::Result<Self> {
        Ok(Self {
            new: HashMap::new(),
            packs: Vec::new(),
            real: real.map(|dir| gix_odb::at(dir, HASH)).transpose()?,
            cache: MemoryCappedHashmap::new(CACHE_BYTES).into(),
            deadline: Instant::now() + READING_TIME,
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
        let entries =
            data::input::BytesToEntriesIter::new_from_header(&bytes[..], verify, sums, HASH);
        let file = data::File::from_data(bytes.clone(), "pack".into(), HASH).map_err(malformed)?;
        let (pack, mut listed) = (self.packs.len(), Vec::new());
        self.packs
            .push(file.with_alloc_limit_bytes(Some(MAX_OBJECT_BYTES)));
        self.packs[pack].id = pack as u32;
        for entry in entries.map_err(malformed)? {
            let data::input::Entry {
                pack_offset: offset,
                crc32,
                ..
            } = entry.map_err(malformed)?;
            let (kind, content) = self.unpack(pack, offset)?;
            let id = self.name_of(kind, &content)?;
            self.new.insert(id, Place::Packed { pack, offset });
            listed.push((id, offset, crc32.unwrap_or_default()));
        }
        listed.sort_unstable();
        Ok(listed)
    }

    pub(crate) fn is_new(&self, id: ObjectId) -> bool {
        self.new.contains_key(&id) && !self.was_there(id)
    }

    pub(crate) fn has(&self, id: ObjectId) -> bool {
        self.new.contains_key(&id) || self.was_there(id)
    }

    /// `None` if there is no such object of that `kind`, which is not a blob.
    pub(crate) fn read(&self, id: ObjectId, kind: Kind) -> io::Result<Option<Vec<u8>>> {
        self.require_time()?;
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

    fn was_there(&self, id: ObjectId) -> bool {
        self.real
            .as_ref()
            .is_some_and(|real| gix_object::Exists::exists(real, &id))
    }

    fn unpack(&self, pack: usize, offset: u64) -> io::Result<(Kind, Vec<u8>)> {
        let (file, mut content) = (&self.packs[pack], Vec::new());
        // Only an earlier entry of this pack can be a base, so no chain of deltas is a cycle.
        let base_of = |id: &gix_hash::oid, _: &mut Vec<u8>| match self.new.get(id) {
            Some(Place::Packed { pack: its, offset }) if *its == pack => file
                .entry(*offset)
                .map(|entry| Some(ResolvedBase::InPack(entry))),
            _ => Ok(None),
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

    fn name_of(&self, kind: Kind, content: &[u8]) -> io::Result<ObjectId> {
        self.require_time()?;
        gix_object::compute_hash(HASH, kind, content).map_err(malformed)
    }

    fn require_time(&self) -> io::Result<()> {
        match Instant::now() < self.deadline {
            true => Ok(()),
            false => Err(malformed("its objects take over 2 minutes to read")),
        }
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
