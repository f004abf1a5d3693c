//! Source files that an installed wasmhost carries, from `assets/`.

use std::{fs, io, path::Path};

const FILES: &[(&str, &[u8])] = include!(concat!(env!("OUT_DIR"), "/assets.rs"));

/// The files under `dir`, by their paths inside it.
///
/// A name loses a final `.in`, which keeps cargo from taking a manifest here for a package of its own.
pub(crate) fn under(dir: &str) -> impl Iterator<Item = (&'static str, &'static [u8])> {
    FILES.iter().filter_map(move |(path, bytes)| {
        let inside = path.strip_prefix(dir)?.strip_prefix('/')?;
        Some((inside.strip_suffix(".in").unwrap_or(inside), *bytes))
    })
}

/// Writes `bytes` to `path`, and makes its directory first.
pub(crate) fn write(path: &Path, bytes: impl AsRef<[u8]>) -> io::Result<()> {
    fs::create_dir_all(path.parent().unwrap_or(path))?;
    fs::write(path, bytes)
}
