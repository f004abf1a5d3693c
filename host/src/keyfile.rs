//! A private key on disk, made on first use.

use crate::{Error, ErrorKind, Result, home};
use aws_lc_rs::error::Unspecified;
use base64::{Engine, prelude::BASE64_STANDARD};
use serde::{Deserialize, Serialize};
use std::{io, path::Path};

const FORMAT: u64 = 1;
/// The one algorithm whose key is not a pair.
pub(crate) const SYMMETRIC: &str = "A256GCM";

#[derive(Serialize, Deserialize)]
struct KeyFile {
    format: u64,
    algorithm: String,
    #[serde(flatten)]
    material: Material,
}

/// In base64.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Material {
    Pkcs8(String),
    Raw(String),
}

/// Reads the key at `path` with `parse`, after writing one from `generate` if there is none.
/// When several processes start at once, all end up with the same key.
pub(crate) fn load_or_create<K>(
    path: &Path,
    algorithm: &str,
    generate: impl FnOnce() -> Result<Vec<u8>, Unspecified>,
    parse: impl FnOnce(&[u8]) -> Option<K>,
) -> Result<K> {
    if !path.exists() {
        create(path, algorithm, generate).map_err(|cause| home::unusable(path, &cause))?;
    }
    let file: KeyFile = home::read_stored(path, FORMAT)?;
    let (Material::Pkcs8(encoded) | Material::Raw(encoded)) = file.material;
    let bytes = BASE64_STANDARD.decode(encoded).ok().filter(|_| file.algorithm == algorithm);
    bytes.and_then(|bytes| parse(&bytes)).ok_or_else(|| {
        Error::new(ErrorKind::Host, format!("{} holds no {algorithm} key", path.display()))
            .with_help("restore it from a backup; if you move it away, wasmhost makes a new key")
    })
}

/// Puts a new key in place of the one at `path`, in one step.
pub(crate) fn replace(
    path: &Path,
    algorithm: &str,
    generate: impl FnOnce() -> Result<Vec<u8>, Unspecified>,
) -> io::Result<()> {
    home::write_atomically(path, &new_file(algorithm, generate)?)?;
    home::sync_dir(path.parent().unwrap_or(path))
}

fn new_file(algorithm: &str, generate: impl FnOnce() -> Result<Vec<u8>, Unspecified>) -> io::Result<Vec<u8>> {
    let encoded = BASE64_STANDARD.encode(generate().map_err(io::Error::other)?);
    let material = if algorithm == SYMMETRIC { Material::Raw(encoded) } else { Material::Pkcs8(encoded) };
    Ok(serde_json::to_vec(&KeyFile { format: FORMAT, algorithm: algorithm.to_owned(), material })?)
}

fn create(
    path: &Path,
    algorithm: &str,
    generate: impl FnOnce() -> Result<Vec<u8>, Unspecified>,
) -> io::Result<()> {
    match home::write_beside(path, &new_file(algorithm, generate)?)?.persist_noclobber(path) {
        Err(lost) if lost.error.kind() != io::ErrorKind::AlreadyExists => Err(lost.error),
        _ => home::sync_dir(path.parent().unwrap_or(path)),
    }
}
