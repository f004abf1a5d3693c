//! SHA-256, the one digest of programs, payloads, files and logs.

use aws_lc_rs::digest::{Context, SHA256, digest};
use std::{io, io::Read};

/// The digest of `bytes`, in lower-case hex.
pub fn sha256(bytes: &[u8]) -> String {
    hex::encode(digest(&SHA256, bytes))
}

/// The digest of all that `reader` yields, in lower-case hex.
pub fn sha256_of(mut reader: impl Read) -> io::Result<String> {
    let mut hasher = Sha256::default();
    io::copy(&mut reader, &mut hasher)?;
    Ok(hasher.hex())
}

/// A digest in progress.
#[derive(Clone)]
pub struct Sha256(Context);

impl Sha256 {
    pub fn update(&mut self, bytes: &[u8]) {
        self.0.update(bytes);
    }

    pub fn finish(self) -> impl AsRef<[u8]> {
        self.0.finish()
    }

    pub fn hex(self) -> String {
        hex::encode(self.finish())
    }
}

impl Default for Sha256 {
    fn default() -> Self {
        Self(Context::new(&SHA256))
    }
}

impl io::Write for Sha256 {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.update(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Lets a value that only implements `Hash` go into a digest whole.
impl std::hash::Hasher for Sha256 {
    fn write(&mut self, bytes: &[u8]) {
        self.update(bytes);
    }

    fn finish(&self) -> u64 {
        let digest = self.0.clone().finish();
        digest
            .as_ref()
            .first_chunk()
            .map_or(0, |bytes| u64::from_le_bytes(*bytes))
    }
}
