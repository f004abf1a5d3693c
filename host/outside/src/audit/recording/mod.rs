//! A session's recording: all that its processes were given, in one file beside its log.
//!
//! The file is `MAGIC` and then frames, each after its length in eight bytes. The log's seal has its
//! digest. Each checkpoint is signed too, so that a session whose host was killed can be resumed.

mod programs;
mod reader;
mod writer;

pub(super) use programs::forget_unused;
pub use reader::{RecordedProcess, Recording};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use wasmhost_policy::Mark;
use wasmhost_protocol::{
    digest::Sha256,
    seam::{Output, Waiting},
};
pub use writer::RecordingWriter;

pub(super) const RECORDING_FILE: &str = "recording.bin";
const MAGIC: &[u8] = b"wasmhost recording 1\n";

/// What a session ran under.
#[derive(Default, Serialize, Deserialize)]
pub struct RecordedTerms {
    pub session: String,
    /// A worker may have been taken over, so only another may be given what it has written.
    pub had_a_worker: bool,
    pub logs_in_full: bool,
    pub limits: BTreeMap<String, u64>,
    /// The digest of each thing that has to be the same for a resume, by its name.
    pub conditions: BTreeMap<String, String>,
}

/// The outside's part of a checkpoint.
#[derive(Default, Serialize, Deserialize)]
pub struct Checkpoint {
    pub interpreters: Vec<Waiting>,
    pub labels: Vec<Mark>,
    /// How many steps the session had been given.
    pub steps: u64,
    /// How many denials its guest had been told of.
    pub refusals: u64,
}

/// A stored format: add cases only at the end. Bytes come last in a frame, so that they can be read
/// without it.
#[derive(Serialize, Deserialize)]
enum Frame<'a> {
    /// `RecordedTerms` as JSON.
    Terms(&'a str),
    Process {
        id: u32,
        command: &'a str,
        /// The digest of its code.
        program: &'a str,
    },
    /// The first so many calls of this process were made in the session's origin.
    Inherited(u32, u64),
    Track(u32, #[serde(serialize_with = "as_bytes")] &'a [u8]),
    Output(Output, #[serde(serialize_with = "as_bytes")] &'a [u8]),
    /// A secret was blanked in the frame before, which is of this track or else is output.
    Blanked(Option<u32>),
    /// `Checkpoint` as JSON.
    Checkpoint(&'a str),
    /// Of all before it, in hex.
    Signature(&'a str),
}

fn as_bytes<S: serde::Serializer>(bytes: &&[u8], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_bytes(bytes)
}

/// What a checkpoint's signature is over. No log has this digest, though the same key seals those.
fn signed_digest(so_far: &Sha256) -> impl AsRef<[u8]> + use<> {
    let mut signed = Sha256::default();
    signed.update(MAGIC);
    signed.update(so_far.clone().finish().as_ref());
    signed.finish()
}
