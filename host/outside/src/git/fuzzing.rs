//! Checks for the fuzzer.

use super::{HASH, Objects, Outline, Patience};
use flate2::{Compression, write::ZlibEncoder};
use gix_hash::ObjectId;
use gix_object::Kind;
use gix_pack::data::{Version, entry::Header, header};
use std::{collections::HashSet, io::Write};

/// The input is read as a loose object, as a pack, and as the entries of one: `|` and then a letter for
/// the kind of each. In an entry, `@` stands for the name of the one before in hex, and `#` in bytes.
pub fn git_objects(bytes: &[u8]) {
    let mut objects = Objects::over(None, &Patience::new(&Default::default())).unwrap();
    _ = objects.add_loose(bytes.to_vec());
    _ = objects.add_loose(compressed(bytes));
    _ = objects.add_pack(bytes.to_vec().into());
    let entries = bytes.split(|byte| *byte == b'|');
    let entries = Vec::from_iter(entries.filter_map(<[u8]>::split_first));
    let Ok(listed) = objects.add_pack(pack_of(&entries).into()) else {
        return;
    };
    assert_eq!(listed.len(), entries.len());
    _ = objects.require_whole(&HashSet::new());
    for (id, ..) in listed {
        assert!(objects.is_new(id));
        let outline = Outline::of(&objects, id, &HashSet::new()).unwrap_or_default();
        (outline.commits.first()).inspect(|commit| _ = commit.paths(&objects));
    }
}

/// With the checksums right, which a fuzzer would never guess.
fn pack_of(entries: &[(&u8, &[u8])]) -> Vec<u8> {
    let mut pack = header::encode(Version::V2, entries.len() as u32).to_vec();
    let (mut last_id, mut last_start) = (ObjectId::null(HASH), pack.len());
    for (letter, written) in entries {
        let content = Vec::from_iter(written.iter().flat_map(|byte| match byte {
            b'@' => last_id.to_string().into_bytes(),
            b'#' => last_id.as_slice().to_vec(),
            other => vec![*other],
        }));
        let base_distance = (pack.len() - last_start) as u64;
        let header = match letter {
            b'c' => Header::Commit,
            b't' => Header::Tree,
            b'g' => Header::Tag,
            b'o' => Header::OfsDelta { base_distance },
            b'r' => Header::RefDelta { base_id: last_id },
            _ => Header::Blob,
        };
        last_start = pack.len();
        header.write_to(content.len() as u64, &mut pack).unwrap();
        pack.extend(compressed(&content));
        let kind = header.as_kind().unwrap_or(Kind::Blob);
        last_id = gix_object::compute_hash(HASH, kind, &content).unwrap();
    }
    with_checksum(pack)
}

pub(crate) fn with_checksum(mut file: Vec<u8>) -> Vec<u8> {
    let mut checksum = gix_hash::hasher(HASH);
    checksum.update(&file);
    file.extend(checksum.try_finalize().unwrap().as_slice());
    file
}

fn compressed(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = ZlibEncoder::new(Vec::new(), Compression::none());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}
