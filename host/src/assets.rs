//! Source files that an installed wasmhost carries, from `assets/`.

use std::{fs, io, path::Path};
use wasmhost_policy::is_within;
use wasmhost_protocol::digest;

/// Each file's path, its bytes, and a hash of them that the build script has worked out.
const FILES: &[(&str, &[u8], u64)] = include!(concat!(env!("OUT_DIR"), "/assets.rs"));

/// The files under `dir`, by their paths inside it.
///
/// A name loses a final `.in`. That suffix keeps cargo from taking a manifest among the assets for
/// a package of its own.
pub(crate) fn under(dir: &str) -> impl Iterator<Item = (&'static str, &'static [u8])> {
    FILES.iter().filter_map(move |(path, bytes, _)| {
        let inside = path.strip_prefix(dir)?.strip_prefix('/')?;
        Some((inside.strip_suffix(".in").unwrap_or(inside), *bytes))
    })
}

/// Changes whenever a file under one of `dirs` does. It is cheap, because it uses the hashes from
/// the build and reads no file's bytes.
pub(crate) fn fingerprint(dirs: &[&str]) -> String {
    let files = FILES
        .iter()
        .filter(|(path, ..)| dirs.iter().any(|dir| is_within(path, dir)));
    let listing: String = files
        .map(|(path, _, hash)| format!("{path} {hash}\n"))
        .collect();
    digest::sha256(listing.as_bytes())[..16].to_owned()
}

/// Writes `bytes` to `path`, and makes its directory first.
pub(crate) fn write(path: &Path, bytes: impl AsRef<[u8]>) -> io::Result<()> {
    fs::create_dir_all(path.parent().unwrap_or(path))?;
    fs::write(path, bytes)
}
