//! Checking a log against its seal.

use super::{
    PATCH_FILE, SIGNATURE_CLOSING, SIGNATURE_OPENING, key::AuditKey, reader::AuditLog,
    recording::RECORDING_FILE,
};
use crate::waiting::Wait;
use std::{fs::File, io, io::Read};
use wasmhost_policy::{Error, ErrorKind, Result, text::inert};
use wasmhost_protocol::{
    digest,
    record::{Line, Record},
};

const LONG_BYTES: u64 = 16 << 20;
/// The signature is Ed25519's 64 bytes, as 128 hex digits.
const SEAL_BYTES: usize = SIGNATURE_OPENING.len() + 128 + SIGNATURE_CLOSING.len();

#[warn(missing_docs)]
impl AuditLog {
    /// Proves that the holder of `key` wrote exactly these bytes, and returns the number of
    /// records.
    ///
    /// Fails with [`ErrorKind::Tampered`] for any byte changed, dropped, added or moved, and with
    /// [`ErrorKind::Unsealed`] if the log does not end in a signed record. The session's
    /// `changes.diff` is checked too, unless the log has been copied away without it. So is its
    /// recording, unless that has been deleted.
    pub fn verify(&self, key: &AuditKey) -> Result<u64> {
        let file = self.file()?;
        let is_long = file.metadata().is_ok_and(|it| it.len() > LONG_BYTES);
        let _wait = is_long.then(|| Wait::on("verifying a long log"));
        let (digest, seal) = read_signed(file).map_err(|cause| self.unreadable(cause))?;
        let last = self
            .last_line()
            .and_then(|Line { seq, record, .. }| match record {
                Record::End(end) => Some((seq, Some(end))),
                // An `end` record that has lost its shape was altered, as the signature will show.
                Record::Unknown { kind, .. } if kind == "end" => Some((seq, None)),
                _ => None,
            });
        let (Some(signature), Some((seq, end))) = (parse_seal(&seal), last) else {
            let why = if self.is_being_written() {
                "its session is still running"
            } else {
                "its session was killed, or its end was cut off or altered"
            };
            let message = format!(
                "{} is unsealed, so it proves nothing: {why}",
                self.path.display()
            );
            return Err(Error::new(ErrorKind::Unsealed, message));
        };
        let tampered = |why: String| {
            Error::new(
                ErrorKind::Tampered,
                format!("{} fails verification: {why}", self.path.display()),
            )
        };
        if !key.verifies(digest.finish().as_ref(), &signature) {
            return Err(
                match end
                    .map(|end| end.key)
                    .filter(|named| !key.fingerprints().contains(named))
                {
                    Some(named) => tampered(format!(
                        "it claims key {}, and was checked against {}",
                        inert(&named),
                        key.fingerprints().join(", ")
                    ))
                    .with_help(
                        "if another machine wrote it, pass that machine's `wasmhost audit key` \
                         with --key",
                    ),
                    None => tampered("it was altered after it was sealed".to_owned()),
                },
            );
        }
        let end = end.ok_or_else(|| {
            tampered("its last record cannot be read".to_owned())
                .with_help("a later version of wasmhost may have written it")
        })?;
        // Otherwise a sound log of another session could be put in this one's place.
        if let Some(expected) = self
            .session
            .as_deref()
            .filter(|expected| end.session != *expected)
        {
            return Err(tampered(format!(
                "it is the log of session {:?}, not of {expected}",
                end.session
            )));
        }
        // A copy of a log may travel without its diff. In its own directory, it needs that too.
        let is_in_place = self
            .path
            .parent()
            .is_some_and(|dir| dir.ends_with(&end.session));
        for (name, expected, is_needed) in [
            (PATCH_FILE, end.diff_sha256, is_in_place),
            (RECORDING_FILE, end.recording_sha256, false),
        ] {
            let Some(expected) = expected else { continue };
            match File::open(self.path.with_file_name(name)).and_then(digest::sha256_of) {
                Ok(found) if found == expected => {}
                Ok(_) => return Err(tampered(format!("the {name} beside it was altered"))),
                Err(cause) if cause.kind() == io::ErrorKind::NotFound && !is_needed => {}
                Err(_) => {
                    return Err(tampered(format!(
                        "the {name} beside it is missing or unreadable"
                    )));
                }
            }
        }
        Ok(seq.saturating_add(1))
    }
}

/// The digest of all but the seal, and the bytes where the seal should be.
fn read_signed(mut file: File) -> io::Result<(digest::Sha256, Vec<u8>)> {
    let signed_bytes = file.metadata()?.len().saturating_sub(SEAL_BYTES as u64);
    let (mut digest, mut seal) = (digest::Sha256::default(), Vec::new());
    io::copy(&mut (&mut file).take(signed_bytes), &mut digest)?;
    // One byte more, so that a file that has grown meanwhile has no valid seal.
    file.take(SEAL_BYTES as u64 + 1).read_to_end(&mut seal)?;
    Ok((digest, seal))
}

/// The seal cannot sign itself, so it has exactly one valid spelling.
fn parse_seal(seal: &[u8]) -> Option<Vec<u8>> {
    let digits = seal
        .strip_prefix(SIGNATURE_OPENING.as_bytes())?
        .strip_suffix(SIGNATURE_CLOSING.as_bytes())?;
    hex::decode(digits)
        .ok()
        .filter(|signature| hex::encode(signature).as_bytes() == digits)
}
