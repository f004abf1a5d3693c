//! A repository's objects, loose and packed.

mod pack;

pub use pack::{build_pack, keep_pack};

use crate::files;
use anyhow::{Context, Result, bail, ensure};
use flate2::{Compression, read::ZlibDecoder, write::ZlibEncoder};
use gix_hash::{ObjectId, Prefix};
use gix_object::{Kind, WriteTo};
use pack::Pack;
use std::{
    cell::{OnceCell, RefCell},
    collections::{BTreeSet, HashMap},
    io::{Read, Write},
    rc::Rc,
};

pub const HASH: gix_hash::Kind = gix_hash::Kind::Sha1;
const SHORTEST_NAME: usize = 7;

pub struct Store {
    /// Its own first, then those that it borrows from.
    directories: Vec<String>,
    packs: OnceCell<Vec<Pack>>,
    /// By their first byte. Only abbreviations need them.
    loose: RefCell<HashMap<u8, Vec<ObjectId>>>,
    /// The commits of a shallow clone whose parents it lacks.
    pub shallow: BTreeSet<ObjectId>,
}

#[derive(Clone)]
pub struct Object {
    pub kind: Kind,
    pub data: Rc<Vec<u8>>,
}

impl Store {
    pub fn open(common_dir: &str) -> Result<Self> {
        let own = format!("{common_dir}/objects");
        let borrowed = files::text(&format!("{own}/info/alternates"))?;
        let borrowed = borrowed.lines().map(|line| files::absolute(&own, line));
        let shallow = files::text(&format!("{common_dir}/shallow"))?;
        Ok(Self {
            directories: [own.clone()].into_iter().chain(borrowed).collect(),
            packs: OnceCell::new(),
            loose: RefCell::default(),
            shallow: shallow.lines().flat_map(str::parse).collect(),
        })
    }

    pub fn has(&self, id: ObjectId) -> Result<bool> {
        Ok(self.packs()?.iter().any(|pack| pack.has(id)) || self.loose_path(id).is_some())
    }

    pub fn read(&self, id: ObjectId) -> Result<Object> {
        if let Some(pack) = self.packs()?.iter().find(|pack| pack.has(id)) {
            return pack
                .read(id)
                .with_context(|| format!("packed object {id} is corrupt"));
        }
        let Some(path) = self.loose_path(id) else {
            ensure!(
                id.is_empty_tree(),
                "unable to read {id}: the repository lacks this object"
            );
            return Ok(Object {
                kind: Kind::Tree,
                data: Rc::default(),
            });
        };
        let mut data = Vec::new();
        let inflated = ZlibDecoder::new(&files::read(&path)?[..]).read_to_end(&mut data);
        inflated.with_context(|| format!("loose object {id} is corrupt"))?;
        let (kind, _, start) = gix_object::decode::loose_header(&data)?;
        data.drain(..start);
        Ok(Object {
            kind,
            data: data.into(),
        })
    }

    pub fn read_as(&self, id: ObjectId, kind: Kind) -> Result<Rc<Vec<u8>>> {
        let object = self.read(id)?;
        ensure!(
            object.kind == kind,
            "object {id} is a {}, not a {kind}",
            object.kind
        );
        Ok(object.data)
    }

    pub fn write(&self, kind: Kind, data: &[u8]) -> Result<ObjectId> {
        let id = hash(kind, data)?;
        if !self.has(id)? {
            let header = gix_object::encode::loose_header(kind, data.len() as u64);
            files::write(
                &path_in(&self.directories[0], id),
                deflate(&[&header, data])?,
            )?;
        }
        Ok(id)
    }

    pub fn write_object(&self, object: &dyn WriteTo) -> Result<ObjectId> {
        let mut data = Vec::new();
        object.write_to(&mut data)?;
        self.write(object.kind(), &data)
    }

    /// The object whose name starts with `hex`.
    pub fn complete(&self, hex: &str) -> Result<Option<ObjectId>> {
        let Ok(prefix) = Prefix::from_hex(hex) else {
            return Ok(None);
        };
        match Vec::from_iter(self.starting_with(prefix)?)[..] {
            [] => Ok(None),
            [id] => Ok(Some(id)),
            _ => bail!("short object ID {hex} is ambiguous"),
        }
    }

    /// As git abbreviates: longer in a large repository, and never ambiguous.
    pub fn short(&self, id: ObjectId) -> String {
        let packed: u32 = self.packs().into_iter().flatten().map(Pack::len).sum();
        let least = SHORTEST_NAME.max((packed.max(1).ilog2() as usize + 1).div_ceil(2));
        let is_unique = |length: &usize| {
            let others = Prefix::new(&id, *length).map(|prefix| self.starting_with(prefix));
            others
                .into_iter()
                .flatten()
                .flatten()
                .all(|other| other == id)
        };
        let length = (least..HASH.len_in_hex()).find(is_unique);
        id.to_hex_with_len(length.unwrap_or(HASH.len_in_hex()))
            .to_string()
    }

    fn starting_with(&self, prefix: Prefix) -> Result<BTreeSet<ObjectId>> {
        let (first, mut loose) = (prefix.as_oid().first_byte(), self.loose.borrow_mut());
        let listed = loose.entry(first).or_insert_with(|| {
            let list = |directory| files::list(&format!("{directory}/{first:02x}"));
            let names = self.directories.iter().flat_map(list);
            names
                .flat_map(|(name, _)| format!("{first:02x}{name}").parse())
                .collect()
        });
        let listed = listed
            .iter()
            .copied()
            .filter(|id| prefix.cmp_oid(id).is_eq());
        let packed = self
            .packs()?
            .iter()
            .flat_map(|pack| pack.starting_with(prefix));
        Ok(listed.chain(packed).collect())
    }

    fn loose_path(&self, id: ObjectId) -> Option<String> {
        let mut paths = self
            .directories
            .iter()
            .map(|directory| path_in(directory, id));
        paths.find(|path| files::exists(path))
    }

    fn packs(&self) -> Result<&[Pack]> {
        if let Some(packs) = self.packs.get() {
            return Ok(packs);
        }
        let mut packs = Vec::new();
        for directory in &self.directories {
            for (name, _) in files::list(&format!("{directory}/pack")) {
                if let Some(stem) = name.strip_suffix(".idx") {
                    packs.push(Pack::open(&format!("{directory}/pack/{stem}"))?);
                }
            }
        }
        Ok(self.packs.get_or_init(|| packs))
    }
}

pub fn hash(kind: Kind, data: &[u8]) -> Result<ObjectId> {
    Ok(gix_object::compute_hash(HASH, kind, data)?)
}

fn path_in(directory: &str, id: ObjectId) -> String {
    let hex = id.to_string();
    format!("{directory}/{}/{}", &hex[..2], &hex[2..])
}

fn deflate(parts: &[&[u8]]) -> Result<Vec<u8>> {
    let mut encoder = ZlibEncoder::new(Vec::new(), Compression::new(3));
    parts.iter().try_for_each(|part| encoder.write_all(part))?;
    Ok(encoder.finish()?)
}
