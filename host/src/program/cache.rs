//! Compiled code on disk. Loading it runs native code, so it lives in a private directory that no
//! grant reaches, and anything doubtful is a miss.
//!
//! Beside each entry is a receipt: the digest of what was compiled, and how the file then looked.
//! While it still looks so, nothing has written to it, and it is mapped without being read.

use cap_std::fs::Metadata;
use serde::{Deserialize, Serialize};
use std::{
    fs,
    fs::File,
    hash::Hash,
    io,
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
};
use wasmhost_outside::home::write_atomically;
use wasmhost_protocol::{
    digest,
    digest::Sha256,
    entry::Stamp,
    seam::{Built, Surface},
};
use wasmtime::Engine;

/// Past this size, the files that were written longest ago are deleted.
const MAX_CACHE_BYTES: u64 = 4 << 30;

/// Compiled programs, by the digest of their source.
pub(super) struct CodeCache {
    dir: PathBuf,
    /// Everything but the program that decides what the compiler puts out.
    toolchain: Sha256,
    /// A program can take its compiler over, so the output of a confined compiler is kept under
    /// keys of its own. Only workers load it.
    is_for_workers: bool,
}

#[derive(Serialize, Deserialize)]
struct Receipt {
    /// The entry's own key, so that a receipt that was copied to another name is a miss.
    key: String,
    /// The digest of the compiled code, or of the file that is only noted.
    sha256: String,
    stamp: Stamp,
    /// `None` if the receipt only notes the digest of an interpreter's file, and has no code.
    surface: Option<Surface>,
}

/// Compiled code that matches its receipt.
pub(super) struct Entry {
    pub(super) file: File,
    pub(super) path: PathBuf,
    pub(super) surface: Surface,
}

impl CodeCache {
    pub(super) fn new(
        dir: PathBuf,
        engine: &Engine,
        is_for_workers: bool,
        is_emulated: bool,
    ) -> Self {
        let mut toolchain = Sha256::default();
        engine.precompile_compatibility_hash().hash(&mut toolchain);
        env!("CARGO_PKG_VERSION").hash(&mut toolchain);
        // An emulated processor has other instructions than this one.
        if is_emulated {
            "emulated".hash(&mut toolchain);
        }
        Self {
            dir,
            toolchain,
            is_for_workers,
        }
    }

    /// A host with workers may also use what a host without them compiled, but never the reverse.
    pub(super) fn get(&self, program_sha256: &str) -> Option<Entry> {
        self.entry(self.own_key(program_sha256)).or_else(|| {
            self.is_for_workers
                .then(|| self.entry(self.key(program_sha256)))?
        })
    }

    fn entry(&self, key: String) -> Option<Entry> {
        let receipt: Receipt =
            serde_json::from_slice(&fs::read(self.path(&key, "json")).ok()?).ok()?;
        let file = File::open(self.path(&key, "cwasm"))
            .ok()
            .filter(|_| receipt.key == key)?;
        let surface = receipt.surface.clone()?;
        let stamp = Stamp::of(&Metadata::from_file(&file).ok()?);
        // The file looks different, but its bytes may be the same. If so, the new receipt spares
        // the next load this reading.
        if stamp != receipt.stamp {
            digest::sha256_of(&file)
                .ok()
                .filter(|sha256| *sha256 == receipt.sha256)?;
            _ = self.write_receipt(&Receipt { stamp, ..receipt });
        }
        Some(Entry {
            file,
            path: self.path(&key, "cwasm"),
            surface,
        })
    }

    /// Stores the code and then its receipt, so that an entry which is half written is a miss.
    pub(super) fn put(
        &self,
        program_sha256: &str,
        Built { code, surface }: &Built,
    ) -> io::Result<()> {
        let key = self.own_key(program_sha256);
        self.open_dir()?;
        self.make_room(code.len() as u64)?;
        let file = write_atomically(&self.path(&key, "cwasm"), code)?;
        self.write_receipt(&Receipt {
            key,
            sha256: digest::sha256(code),
            surface: Some(surface.clone()),
            stamp: Stamp::of(&Metadata::from_file(&file)?),
        })
    }

    /// Makes the directory, if it is not there.
    pub(super) fn open_dir(&self) -> io::Result<File> {
        File::open(&self.dir).or_else(|_| {
            fs::DirBuilder::new()
                .recursive(true)
                .mode(0o700)
                .create(&self.dir)?;
            File::open(&self.dir)
        })
    }

    /// The digest of the file at `path`, if it looked just like this when that was noted.
    pub(super) fn recall_digest(&self, path: &Path, stamp: Stamp) -> Option<String> {
        let key = self.key(&path.to_string_lossy());
        let receipt: Receipt =
            serde_json::from_slice(&fs::read(self.path(&key, "json")).ok()?).ok()?;
        (receipt.key == key && receipt.stamp == stamp).then_some(receipt.sha256)
    }

    /// Notes the digest of the file at `path`, for `recall_digest`.
    pub(super) fn remember_digest(
        &self,
        path: &Path,
        stamp: Stamp,
        sha256: &str,
    ) -> io::Result<()> {
        self.write_receipt(&Receipt {
            key: self.key(&path.to_string_lossy()),
            sha256: sha256.to_owned(),
            stamp,
            surface: None,
        })
    }

    fn write_receipt(&self, receipt: &Receipt) -> io::Result<()> {
        write_atomically(
            &self.path(&receipt.key, "json"),
            &serde_json::to_vec(receipt)?,
        )
        .map(drop)
    }

    /// Keeps the newest files that fit beside `needed` more bytes. A receipt or code that is left
    /// without the other is a miss.
    fn make_room(&self, needed: u64) -> io::Result<()> {
        let describe = |entry: fs::DirEntry| {
            let metadata = entry.metadata().ok()?;
            Some((metadata.modified().ok()?, metadata.len(), entry.path()))
        };
        let mut files: Vec<_> = fs::read_dir(&self.dir)?
            .flatten()
            .filter_map(describe)
            .collect();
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

    /// The key under which this host stores what it compiles.
    fn own_key(&self, program_sha256: &str) -> String {
        self.key(&format!(
            "{program_sha256}{}",
            if self.is_for_workers { " confined" } else { "" }
        ))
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
