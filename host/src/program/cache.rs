//! Compiled code on disk. Loading it runs native code, so it lives in a private directory that no grant
//! reaches, and anything doubtful is a miss.
//!
//! Beside each entry is a receipt: the digest of what was compiled, and how the file then looked. While
//! it still looks so, nothing has written to it, and it is mapped without being read.

use super::Built;
use crate::{
    digest::{self, Sha256},
    entry::Stamp,
    home::write_atomically,
    seam::Surface,
};
use cap_std::fs::Metadata;
use serde::{Deserialize, Serialize};
use std::{
    fs::{self, File},
    hash::Hash,
    io,
    path::{Path, PathBuf},
};
use wasmtime::{Engine, component::Component};

/// Past this size, the entries that were written longest ago go.
const MAX_CACHE_BYTES: u64 = 4 << 30;

pub(super) struct CodeCache {
    dir: PathBuf,
    /// Everything but the program that decides what the compiler puts out.
    toolchain: Sha256,
    /// A program can take its compiler over, so what a confined one puts out is only for workers.
    is_for_workers: bool,
}

#[derive(Serialize, Deserialize)]
struct Receipt {
    key: String,
    sha256: String,
    stamp: Stamp,
    /// `None` where it only notes a file's digest.
    surface: Option<Surface>,
}

pub(super) struct Entry {
    pub(super) file: File,
    pub(super) path: PathBuf,
    pub(super) surface: Surface,
}

impl CodeCache {
    pub(super) fn new(dir: PathBuf, engine: &Engine, is_for_workers: bool) -> Self {
        let mut toolchain = Sha256::default();
        engine.precompile_compatibility_hash().hash(&mut toolchain);
        env!("CARGO_PKG_VERSION").hash(&mut toolchain);
        Self { dir, toolchain, is_for_workers }
    }

    pub(super) fn get(&self, program_sha256: &str) -> Option<Entry> {
        self.entry(self.own_key(program_sha256))
            .or_else(|| self.is_for_workers.then(|| self.entry(self.key(program_sha256)))?)
    }

    fn entry(&self, key: String) -> Option<Entry> {
        let receipt: Receipt = serde_json::from_slice(&fs::read(self.path(&key, "json")).ok()?).ok()?;
        let file = File::open(self.path(&key, "cwasm")).ok().filter(|_| receipt.key == key)?;
        let surface = receipt.surface.clone()?;
        let stamp = Stamp::of(&Metadata::from_file(&file).ok()?);
        if stamp != receipt.stamp {
            digest::sha256_of(&file).ok().filter(|sha256| *sha256 == receipt.sha256)?;
            _ = self.write_receipt(&Receipt { stamp, ..receipt });
        }
        Some(Entry { file, path: self.path(&key, "cwasm"), surface })
    }

    pub(super) fn put(&self, program_sha256: &str, Built { code, surface }: &Built) -> io::Result<()> {
        let key = self.own_key(program_sha256);
        self.make_room(code.len() as u64)?;
        let file = write_atomically(&self.path(&key, "cwasm"), code)?;
        self.write_receipt(&Receipt {
            key,
            sha256: digest::sha256(code),
            surface: Some(surface.clone()),
            stamp: Stamp::of(&Metadata::from_file(&file)?),
        })
    }

    /// The digest of the file at `path`, if it looked just like this when that was noted.
    pub(super) fn recall_digest(&self, path: &Path, stamp: Stamp) -> Option<String> {
        let key = self.key(&path.to_string_lossy());
        let receipt: Receipt = serde_json::from_slice(&fs::read(self.path(&key, "json")).ok()?).ok()?;
        (receipt.key == key && receipt.stamp == stamp).then_some(receipt.sha256)
    }

    pub(super) fn remember_digest(&self, path: &Path, stamp: Stamp, sha256: &str) -> io::Result<()> {
        self.write_receipt(&Receipt {
            key: self.key(&path.to_string_lossy()),
            sha256: sha256.to_owned(),
            stamp,
            surface: None,
        })
    }

    fn write_receipt(&self, receipt: &Receipt) -> io::Result<()> {
        write_atomically(&self.path(&receipt.key, "json"), &serde_json::to_vec(receipt)?).map(drop)
    }

    fn make_room(&self, needed: u64) -> io::Result<()> {
        let describe = |entry: fs::DirEntry| {
            let metadata = entry.metadata().ok()?;
            Some((metadata.modified().ok()?, metadata.len(), entry.path()))
        };
        let mut files: Vec<_> = fs::read_dir(&self.dir)?.flatten().filter_map(describe).collect();
        files.sort_unstable();
        let mut total = needed;
        for (_, size, path) in files.into_iter().rev() {
            total += size;
            if total > MAX_CACHE_BYTES {
                _ = fs::remove_file(path);
            }
        }
        Ok(())
    }

    fn own_key(&self, program_sha256: &str) -> String {
        self.key(&format!("{program_sha256}{}", if self.is_for_workers { " confined" } else { "" }))
    }

    fn key(&self, program_sha256: &str) -> String {
        let mut key = self.toolchain.clone();
        key.update(program_sha256.as_bytes());
        key.hex()
    }

    fn path(&self, key: &str, extension: &str) -> PathBuf {
        self.dir.join(format!("{key}.{extension}"))
    }
}

#[allow(unsafe_code)]
pub(crate) fn map_code(engine: &Engine, path: &Path) -> wasmtime::Result<Component> {
    // SAFETY: the file must be this engine's own output, and must not change while it is mapped.
    // Callers have it from `get`, which has matched it with the receipt that `put` wrote. Only this user can write the
    // directory, no grant reaches it, and `put` replaces a file only by renaming, with equivalent code.
    unsafe { Component::deserialize_file(engine, path) }
}
