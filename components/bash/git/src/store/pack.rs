//! Packs. One can be larger than a guest's memory and WASI cannot map it, so it is read entry by entry.

use super::{HASH, Object, Store, deflate};
use crate::files;
use anyhow::{Context, Result, bail, ensure};
use flate2::bufread::ZlibDecoder;
use gix_hash::{ObjectId, Prefix};
use gix_object::Kind;
use gix_pack::{
    data::{self, entry::Header, input},
    index,
};
use std::{
    cell::{Cell, RefCell},
    collections::HashMap,
    fs::File,
    io::{BufReader, Read, Seek, SeekFrom},
};

/// Of the objects that others are deltas of.
const CACHE_BYTES: usize = 16 << 20;
/// git makes none longer than 4095.
const MAX_DELTA_CHAIN: usize = 10_000;

pub struct Pack {
    index: index::File<Vec<u8>>,
    data: File,
    bases: RefCell<HashMap<u64, Object>>,
    cached_bytes: Cell<usize>,
}

impl Pack {
    /// `stem` is its path without an extension.
    pub fn open(stem: &str) -> Result<Self> {
        let [index, data] = ["idx", "pack"].map(|extension| format!("{stem}.{extension}"));
        Ok(Self {
            index: index::File::from_data(files::read(&index)?, index.into(), HASH)?,
            data: File::open(&data).map_err(|cause| files::failed("read", &data, cause))?,
            bases: RefCell::default(),
            cached_bytes: Cell::new(0),
        })
    }

    pub fn len(&self) -> u32 {
        self.index.num_objects()
    }

    pub fn has(&self, id: ObjectId) -> bool {
        self.index.lookup(id).is_some()
    }

    pub fn starting_with(&self, prefix: Prefix) -> impl Iterator<Item = ObjectId> {
        let mut places = 0..0;
        self.index.lookup_prefix(prefix, Some(&mut places));
        places.map(|place| self.index.oid_at_index(place).to_owned())
    }

    pub fn read(&self, id: ObjectId) -> Result<Object> {
        let (mut offset, mut deltas) = (self.offset_of(id)?, Vec::new());
        let mut object = loop {
            if let Some(base) = self.bases.borrow().get(&offset) {
                break base.clone();
            }
            ensure!(deltas.len() < MAX_DELTA_CHAIN, "its deltas form a cycle");
            let (header, data) = self.entry_at(offset)?;
            let base = match header {
                Header::OfsDelta { base_distance } => offset.wrapping_sub(base_distance),
                Header::RefDelta { base_id } => self.offset_of(base_id)?,
                _ => {
                    let kind = header.as_kind().expect("it is no delta");
                    break Object {
                        kind,
                        data: data.into(),
                    };
                }
            };
            deltas.push((std::mem::replace(&mut offset, base), data));
        };
        for (place, delta) in deltas.into_iter().rev() {
            self.remember(std::mem::replace(&mut offset, place), &object);
            object.data = apply(&object.data, &delta)
                .context("a delta is damaged")?
                .into();
        }
        Ok(object)
    }

    fn offset_of(&self, id: ObjectId) -> Result<u64> {
        let place = self.index.lookup(id).context("a delta's base is missing")?;
        Ok(self.index.pack_offset_at_index(place))
    }

    fn entry_at(&self, offset: u64) -> Result<(Header, Vec<u8>)> {
        let mut reader = BufReader::new(&self.data);
        reader.seek(SeekFrom::Start(offset))?;
        let entry = data::Entry::from_read(&mut reader, offset, HASH.len_in_bytes())?;
        let mut data = Vec::new();
        data.try_reserve_exact(entry.decompressed_size.try_into()?)?;
        ZlibDecoder::new(reader).read_to_end(&mut data)?;
        Ok((entry.header, data))
    }

    fn remember(&self, offset: u64, object: &Object) {
        let mut bases = self.bases.borrow_mut();
        if self.cached_bytes.get() > CACHE_BYTES {
            bases.clear();
            self.cached_bytes.set(0);
        }
        if bases.insert(offset, object.clone()).is_none() {
            self.cached_bytes.update(|bytes| bytes + object.data.len());
        }
    }
}

/// Indexes a pack that has been fetched, and adds it to the objects in `common_dir`.
pub fn keep_pack(common_dir: &str, pack: &[u8]) -> Result<()> {
    let (verify, sums) = (input::Mode::Verify, input::EntryDataMode::Crc32);
    let mut entries = input::BytesToEntriesIter::new_from_header(pack, verify, sums, HASH)?;
    // The library makes room for as many as the header claims.
    ensure!(
        entries.len() < pack.len(),
        "it claims more objects than it has bytes"
    );
    if entries.len() == 0 {
        return Ok(());
    }
    fn slice<'a>(range: data::EntryRange, pack: &'a &[u8]) -> Option<&'a [u8]> {
        pack.get(range.start as usize..range.end as usize)
    }
    let (version, mut index) = (entries.version(), Vec::new());
    let written = index::write_data_iter_to_stream(
        index::Version::V2,
        || Ok((slice, pack)),
        &mut entries,
        Some(1),
        &mut gix_utils::progress::Discard,
        &mut index,
        &Default::default(),
        HASH,
        None,
        version,
    )?;
    let stem = format!("{common_dir}/objects/pack/pack-{}", written.data_hash);
    if !files::exists(&format!("{stem}.idx")) {
        files::write(&format!("{stem}.pack"), pack)?;
        files::write(&format!("{stem}.idx"), index)?;
    }
    Ok(())
}

/// It has no deltas.
pub fn build_pack(store: &Store, ids: &[ObjectId]) -> Result<Vec<u8>> {
    let Ok(count) = ids.len().try_into() else {
        bail!("too many objects for one pack");
    };
    let mut pack = data::header::encode(data::Version::V2, count).to_vec();
    for id in ids {
        let Object { kind, data } = store.read(*id)?;
        let header = match kind {
            Kind::Tree => Header::Tree,
            Kind::Blob => Header::Blob,
            Kind::Commit => Header::Commit,
            Kind::Tag => Header::Tag,
        };
        header.write_to(data.len() as u64, &mut pack)?;
        pack.extend(deflate(&[&data])?);
    }
    let mut hasher = gix_hash::hasher(HASH);
    hasher.update(&pack);
    pack.extend(hasher.try_finalize()?.as_slice());
    Ok(pack)
}

/// A delta is two sizes, and then orders to copy from the base or to insert what follows.
fn apply(base: &[u8], mut delta: &[u8]) -> Option<Vec<u8>> {
    let mut size = || {
        let length = delta.iter().position(|byte| byte & 0x80 == 0)? + 1;
        let groups = delta.split_off(..length)?.iter().rev();
        Some(groups.fold(0, |size, byte| size << 7 | usize::from(byte & 0x7f)))
    };
    let (base_size, size, mut made) = (size()?, size()?, Vec::new());
    made.try_reserve_exact(size).ok()?;
    while let Some(&order) = delta.split_off_first() {
        if order & 0x80 == 0 {
            made.extend_from_slice(delta.split_off(..usize::from(order))?);
            continue;
        }
        let mut fields = [0; 8];
        for bit in (0..7).filter(|bit| order >> bit & 1 == 1) {
            fields[bit] = *delta.split_off_first()?;
        }
        let fields = u64::from_le_bytes(fields);
        let length = Some((fields >> 32) as usize).filter(|length| *length > 0);
        made.extend_from_slice(
            base.get(fields as u32 as usize..)?
                .get(..length.unwrap_or(1 << 16))?,
        );
    }
    (base.len() == base_size && made.len() == size).then_some(made)
}
