//! Source files that an installed wasmhost carries, from `assets/`.

use crate::{digest, policy::is_within};
use std::{fs, io, path::Path};

/// Each with its path, and a hash of its bytes.
const FILES: &[(&str, &[u8], u64)] = include!(concat!(env!("OUT_DIR"), "/assets.rs"));

/// The files under `dir`, by their paths inside it.
///
/// A name loses a final `.in`, which keeps cargo from taking a manifest here for a package of its own.
pub(crate) fn under(dir: &str) -> impl Iterator<Item = (&'static str, &'static [u8])> {
    FILES.iter().filter_map(move |(path, bytes, _)| {
        let inside = path.strip_prefix(dir)?.strip_prefix('/')?;
        Some((inside.strip_suffix(".in").unwrap_or(inside), *bytes))
    })
}

/// Changes when a file under one of `dirs` does. It reads none of them.
pub(crate) fn fingerprint(dirs: &[&str]) -> String {
    let files = FILES.iter().filter(|(path, ..)| dirs.iter().any(|dir| is_within(path, dir)));
    let listing: String = files.map(|(path, _, hash)| format!("{path} {hash}\n")).collect();
    digest::sha256(listing.as_bytes())[..16].to_owned()
}

/// Writes `bytes` to `path`, and makes its directory first.
pub(crate) fn write(path: &Path, bytes: impl AsRef<[u8]>) -> io::Result<()> {
    fs::create_dir_all(path.parent().unwrap_or(path))?;
    fs::write(path, bytes)
}
