//! Source files that an installed wasmhost carries, from `assets/`.

use std::{fs, io, path::Path};
use wasmhost_policy::is_within;
use wasmhost_protocol::digest;

/// The paths, a line for each. Then each file's bytes, and a hash of them that the build script has
/// worked out. A path of its own would lie beside its bytes, and cost a page fault at each start.
static FILES: (&str, &[(&[u8], u64)]) = include!(concat!(env!("OUT_DIR"), "/assets.rs"));

fn files() -> impl Iterator<Item = (&'static str, &'static (&'static [u8], u64))> {
    FILES.0.lines().zip(FILES.1)
}

/// The files under `dir`, by their paths inside it.
///
/// A name loses a final `.in`. That suffix keeps cargo from taking a manifest among the assets for
/// a package of its own.
pub(crate) fn under(dir: &str) -> impl Iterator<Item = (&'static str, &'static [u8])> {
    files().filter_map(move |(path, (bytes, _))| {
        let inside = path.strip_prefix(dir)?.strip_prefix('/')?;
        Some((inside.strip_suffix(".in").unwrap_or(inside), *bytes))
    })
}

/// Changes whenever a file under one of `dirs` does. It is cheap, because it uses the hashes from
/// the build and reads no file's bytes.
pub(crate) fn fingerprint(dirs: &[&str]) -> String {
    let listing: String = files()
        .filter(|(path, _)| dirs.iter().any(|dir| is_within(path, dir)))
        .map(|(path, (_, hash))| format!("{path} {hash}\n"))
        .collect();
    digest::sha256(listing.as_bytes())[..16].to_owned()
}

/// Writes `bytes` to `path`, and makes its directory first.
pub(crate) fn write(path: &Path, bytes: impl AsRef<[u8]>) -> io::Result<()> {
    fs::create_dir_all(path.parent().unwrap_or(path))?;
    fs::write(path, bytes)
}
