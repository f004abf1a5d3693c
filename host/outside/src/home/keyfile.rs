//! A private key on disk, made on first use.

use super::{read_stored, sync_dir, unusable, write_atomically, write_beside};
use aws_lc_rs::error::Unspecified;
use base64::{Engine, prelude::BASE64_STANDARD};
use serde::{Deserialize, Serialize};
use std::{io, path::Path};
use wasmhost_policy::{Error, ErrorKind, Result};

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
        create(path, algorithm, generate).map_err(|cause| unusable(path, cause))?;
    }
    let file: KeyFile = read_stored(path, FORMAT)?;
    let (Material::Pkcs8(encoded) | Material::Raw(encoded)) = file.material;
    let bytes = BASE64_STANDARD
        .decode(encoded)
        .ok()
        .filter(|_| file.algorithm == algorithm);
    bytes.and_then(|bytes| parse(&bytes)).ok_or_else(|| {
        Error::new(
            ErrorKind::Host,
            format!("{} holds no {algorithm} key", path.display()),
        )
        .with_help("restore it from a backup; if you move it away, wasmhost makes a new key")
    })
}

/// Puts a new key in place of the one at `path`, in one step.
pub(crate) fn replace(
    path: &Path,
    algorithm: &str,
    generate: impl FnOnce() -> Result<Vec<u8>, Unspecified>,
) -> io::Result<()> {
    write_atomically(path, &new_file(algorithm, generate)?)?;
    sync_dir(path.parent().unwrap_or(path))
}

fn new_file(
    algorithm: &str,
    generate: impl FnOnce() -> Result<Vec<u8>, Unspecified>,
) -> io::Result<Vec<u8>> {
    let encoded = BASE64_STANDARD.encode(generate().map_err(io::Error::other)?);
    let material = if algorithm == SYMMETRIC {
        Material::Raw(encoded)
    } else {
        Material::Pkcs8(encoded)
    };
    Ok(serde_json::to_vec(&KeyFile {
        format: FORMAT,
        algorithm: algorithm.to_owned(),
        material,
    })?)
}

fn create(
    path: &Path,
    algorithm: &str,
    generate: impl FnOnce() -> Result<Vec<u8>, Unspecified>,
) -> io::Result<()> {
    // If another process was first, its key stands, since it may have been used already.
    match write_beside(path, &new_file(algorithm, generate)?)?.persist_noclobber(path) {
        Err(lost) if lost.error.kind() != io::ErrorKind::AlreadyExists => Err(lost.error),
        _ => sync_dir(path.parent().unwrap_or(path)),
    }
}
