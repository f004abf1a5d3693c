//! Checking a log against its seal.

use super::{AuditKey, AuditLog, PATCH_FILE, SIGNATURE_CLOSING, SIGNATURE_OPENING};
use crate::{Error, ErrorKind, Result, digest, text::inert};
use std::{
    fs::File,
    io::{self, Read},
};

const SEAL_BYTES: usize = SIGNATURE_OPENING.len() + 128 + SIGNATURE_CLOSING.len();

impl AuditLog {
    /// Proves that the holder of `key` wrote exactly these bytes, and returns the number of records.
    ///
    /// Fails with [`ErrorKind::Tampered`] for any byte changed, dropped, added or moved, and with
    /// [`ErrorKind::Unsealed`] if the log does not end in a signed record. The session's `changes.diff`
    /// is checked too, unless the log has been copied away without it.
    pub fn verify(&self, key: &AuditKey) -> Result<u64> {
        let (digest, seal) = read_signed(self.file()?).map_err(|cause| self.unreadable(&cause))?;
        let (Some(signature), Some(end)) = (parse_seal(&seal), self.end_record()) else {
            let why = if self.is_being_written() {
                "its session is still running"
            } else {
                "its session was killed, or its end was cut off or altered"
            };
            let message = format!("{} is unsealed, so it proves nothing: {why}", self.path.display());
            return Err(Error::new(ErrorKind::Unsealed, message));
        };
        let tampered = |why: String| {
            Error::new(ErrorKind::Tampered, format!("{} fails verification: {why}", self.path.display()))
        };
        if !key.verifies(digest.finish().as_ref(), &signature) {
            return Err(match end["key"].as_str().filter(|named| *named != key.fingerprint()) {
                Some(named) => tampered(format!(
                    "it claims key {}, and was checked against {}",
                    inert(named),
                    key.fingerprint()
                ))
                .with_help(
                    "if another machine wrote it, pass that machine's `wasmhost audit key` with --key",
                ),
                None => tampered("it was altered after it was sealed".to_owned()),
            });
        }
        if let Some(expected) = self.session.as_deref().filter(|expected| end["session"] != *expected) {
            return Err(tampered(format!("it is the log of session {}, not of {expected}", end["session"])));
        }
        if let Some(expected) = end["diff_sha256"].as_str() {
            let is_in_place = self
                .path
                .parent()
                .is_some_and(|dir| dir.ends_with(end["session"].as_str().unwrap_or_default()));
            match File::open(self.path.with_file_name(PATCH_FILE)).and_then(digest::sha256_of) {
                Ok(found) if found == expected => {}
                Ok(_) => return Err(tampered(format!("the {PATCH_FILE} beside it was altered"))),
                Err(cause) if cause.kind() == io::ErrorKind::NotFound && !is_in_place => {}
                Err(_) => {
                    return Err(tampered(format!("the {PATCH_FILE} beside it is missing or unreadable")));
                }
            }
        }
        Ok(end["seq"].as_u64().map_or(0, |seq| seq.saturating_add(1)))
    }
}

/// The digest of all but the seal, and the bytes where the seal should be.
fn read_signed(mut file: File) -> io::Result<(digest::Sha256, Vec<u8>)> {
    let signed_bytes = file.metadata()?.len().saturating_sub(SEAL_BYTES as u64);
    let (mut digest, mut seal) = (digest::Sha256::default(), Vec::new());
    io::copy(&mut (&mut file).take(signed_bytes), &mut digest)?;
    file.take(SEAL_BYTES as u64 + 1).read_to_end(&mut seal)?;
    Ok((digest, seal))
}

/// The seal cannot sign itself, so it has exactly one valid spelling.
fn parse_seal(seal: &[u8]) -> Option<Vec<u8>> {
    let digits =
        seal.strip_prefix(SIGNATURE_OPENING.as_bytes())?.strip_suffix(SIGNATURE_CLOSING.as_bytes())?;
    hex::decode(digits).ok().filter(|signature| hex::encode(signature).as_bytes() == digits)
}
