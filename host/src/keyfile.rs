//! A private key on disk, made on first use.

use crate::{Error, ErrorKind, Result, home};
use aws_lc_rs::error::Unspecified;
use base64::{Engine, prelude::BASE64_STANDARD};
use serde::{Deserialize, Serialize};
use std::{io, path::Path};

const FORMAT: u64 = 1;

#[derive(Serialize, Deserialize)]
struct KeyFile {
    format: u64,
    algorithm: String,
    pkcs8: String,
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
    let pkcs8 = BASE64_STANDARD.decode(file.pkcs8).ok().filter(|_| file.algorithm == algorithm);
    pkcs8.and_then(|pkcs8| parse(&pkcs8)).ok_or_else(|| {
        Error::new(ErrorKind::Host, format!("{} holds no {algorithm} key", path.display()))
            .with_help("restore it from a backup; if you move it away, wasmhost makes a new key")
    })
}

fn create(
    path: &Path,
    algorithm: &str,
    generate: impl FnOnce() -> Result<Vec<u8>, Unspecified>,
) -> io::Result<()> {
    let pkcs8 = BASE64_STANDARD.encode(generate().map_err(io::Error::other)?);
    let json = serde_json::to_vec(&KeyFile { format: FORMAT, algorithm: algorithm.to_owned(), pkcs8 })?;
    match home::write_beside(path, &json)?.persist_noclobber(path) {
        Err(lost) if lost.error.kind() != io::ErrorKind::AlreadyExists => Err(lost.error),
        _ => home::sync_dir(path.parent().unwrap_or(path)),
    }
}
