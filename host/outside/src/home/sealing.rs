//! Encrypting what has to be stored with a secret in it, so that a copy of the state directory
//! without `keys/` holds no token.

use super::{Home, keyfile};
use aws_lc_rs::aead::{AES_256_GCM, Aad, NONCE_LEN, Nonce, RandomizedNonceKey};
use std::{
    io,
    io::{Read, Write},
};
use wasmhost_policy::Result;

/// A file is sealed in pieces of this size, so that none has to fit in memory.
const PIECE_BYTES: u64 = 1 << 20;

/// The one key that encrypts both pending revocations and held changes.
pub(crate) struct SealingKey(RandomizedNonceKey);

impl SealingKey {
    /// Makes the key on first use.
    pub(crate) fn load(home: &Home) -> Result<Self> {
        let generate = || {
            let mut key = vec![0; AES_256_GCM.key_len()];
            aws_lc_rs::rand::fill(&mut key).map(|()| key)
        };
        let parse = |bytes: &[u8]| RandomizedNonceKey::new(&AES_256_GCM, bytes).ok().map(Self);
        keyfile::load_or_create(
            &home.keys.join("revocations.json"),
            keyfile::SYMMETRIC,
            generate,
            parse,
        )
    }

    /// The nonce, then the ciphertext.
    pub(crate) fn seal(&self, mut bytes: Vec<u8>) -> io::Result<Vec<u8>> {
        let nonce = self
            .0
            .seal_in_place_append_tag(Aad::empty(), &mut bytes)
            .map_err(io::Error::other)?;
        Ok([&nonce.as_ref()[..], &bytes].concat())
    }

    /// `None` if it is damaged, or was sealed with another key.
    pub(crate) fn open(&self, mut sealed: Vec<u8>) -> Option<Vec<u8>> {
        let (nonce, rest) = sealed.split_first_chunk_mut::<NONCE_LEN>()?;
        Some(
            self.0
                .open_in_place(Nonce::from(&*nonce), Aad::empty(), rest)
                .ok()?
                .to_vec(),
        )
    }

    /// Keeps the bytes secret, but not whole: pieces could be dropped or reordered unnoticed.
    /// Whoever needs them whole has to check a digest.
    pub(crate) fn seal_stream(&self, from: impl Read, to: impl Write) -> io::Result<()> {
        convert(from, to, PIECE_BYTES, |piece| self.seal(piece))
    }

    pub(crate) fn open_stream(&self, from: impl Read, to: impl Write) -> io::Result<()> {
        let damaged = || io::Error::other("it cannot be decrypted with keys/revocations.json");
        let sealed_bytes = PIECE_BYTES + (NONCE_LEN + AES_256_GCM.tag_len()) as u64;
        convert(from, to, sealed_bytes, |piece| {
            self.open(piece).ok_or_else(damaged)
        })
    }
}

fn convert(
    mut from: impl Read,
    mut to: impl Write,
    piece_bytes: u64,
    each: impl Fn(Vec<u8>) -> io::Result<Vec<u8>>,
) -> io::Result<()> {
    loop {
        let mut piece = Vec::new();
        if from.by_ref().take(piece_bytes).read_to_end(&mut piece)? == 0 {
            return Ok(());
        }
        to.write_all(&each(piece)?)?;
    }
}
