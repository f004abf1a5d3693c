//! Writing a recording. It counts against `limits.audit`, and a write that fails stops the session.

use super::{
    Checkpoint, Frame, MAGIC, RECORDING_FILE, RecordedTerms, Recording, programs, signed_digest,
};
use crate::audit::{Recorder, StateDir};
use bytes::Bytes;
use parking_lot::Mutex;
use std::{
    fs::File,
    io::{self, Write},
    os::unix::fs::OpenOptionsExt,
    sync::Arc,
};
use wasmhost_policy::{Error, ErrorKind};
use wasmhost_protocol::{
    control::{Control, Stop, Stopped},
    digest::{self, Sha256},
    seam::{FIRST_PROCESS, Output, STATE_TRACK},
};

const BUFFER_BYTES: usize = 64 << 10;

pub struct RecordingWriter {
    state: Arc<StateDir>,
    recorder: Arc<Recorder>,
    control: Arc<Control>,
    written: Mutex<Written>,
}

#[derive(Default)]
struct Written {
    /// `None` once it is finished, or after a failed write has left a gap.
    file: Option<File>,
    buffer: Vec<u8>,
    /// The digest of all that has left `buffer`.
    hasher: Sha256,
}

impl RecordingWriter {
    pub fn start(
        state: Arc<StateDir>,
        recorder: Arc<Recorder>,
        control: Arc<Control>,
        terms: &RecordedTerms,
    ) -> Self {
        let writer = Self {
            state,
            recorder,
            control,
            written: Mutex::default(),
        };
        let created = (File::options().write(true).create_new(true).mode(0o600))
            .open(writer.recorder.dir().join(RECORDING_FILE));
        *writer.written.lock() = Written {
            file: created.map_err(|cause| writer.failed(cause)).ok(),
            buffer: MAGIC.to_vec(),
            hasher: Sha256::default(),
        };
        _ = writer.append(&Frame::Terms(&serde_json::json!(terms).to_string()));
        writer
    }

    /// Keeps the program of this digest, which `read` gives if no other session has it. One that a
    /// guest has supplied counts against the limit.
    pub fn process(
        &self,
        (id, command): (u32, &str),
        (program, is_a_guests): (&str, bool),
        read: impl FnOnce() -> io::Result<Bytes>,
    ) -> Result<(), Stopped> {
        let (home, dir) = (&self.state.home, self.recorder.dir());
        if !programs::link(home, dir, program) {
            let bytes = read().map_err(|cause| self.failed(cause))?;
            if digest::sha256(&bytes) != program {
                let why = format!("the file of {command} has changed since it was loaded");
                return Err(self.failed(io::Error::other(why)));
            }
            if self.recorder.secrets().is_in(&bytes) {
                return Err(self.failed(io::Error::other(format!("{command} holds a token"))));
            }
            if is_a_guests {
                self.recorder.count_beside(bytes.len())?;
            }
            programs::write(home, dir, program, &bytes).map_err(|cause| self.failed(cause))?;
        }
        self.append(&Frame::Process {
            id,
            command,
            program,
        })
    }

    pub fn track(&self, track: u32, piece: &[u8]) -> Result<(), Stopped> {
        self.append_scrubbed(piece, Some(track), |piece| Frame::Track(track, piece))
    }

    pub fn output(&self, stream: Output, bytes: &[u8]) -> Result<(), Stopped> {
        self.append_scrubbed(bytes, None, |bytes| Frame::Output(stream, bytes))
    }

    /// Signs all so far, and hands it to the operating system.
    pub fn checkpoint(&self, checkpoint: &Checkpoint) -> Result<(), Stopped> {
        let mut json = serde_json::json!(checkpoint).to_string();
        self.recorder.secrets().scrub_text(&mut json);
        let written = &mut *self.written.lock();
        let length = written.push(&Frame::Checkpoint(&json));
        let mut so_far = written.hasher.clone();
        so_far.update(&written.buffer);
        let signature = (self.state.key.signer()).sign(signed_digest(&so_far).as_ref());
        let length = length + written.push(&Frame::Signature(&signature));
        written.flush().map_err(|cause| self.failed(cause))?;
        self.recorder.count_beside(length)
    }

    /// Copies what a resume needs of `origin`, so that this recording stands alone.
    pub fn inherit(&self, origin: &Recording) -> Result<(), Stopped> {
        let interpreters = (FIRST_PROCESS + 1..).zip(&origin.checkpoint.interpreters);
        (interpreters.clone())
            .try_for_each(|(id, it)| self.append(&Frame::Inherited(id, it.calls)))?;
        for track in interpreters.map(|(id, _)| id).chain([STATE_TRACK]) {
            for number in 0.. {
                match origin.inherited_piece(track, number) {
                    Ok(Some(piece)) => self.track(track, &piece)?,
                    Ok(None) => break,
                    Err(cause) => return Err(self.failed(cause)),
                }
            }
        }
        Ok(())
    }

    /// The file's digest, unless it could not be written. Nothing more is taken afterwards.
    pub fn finish(&self) -> Option<String> {
        let written = &mut *self.written.lock();
        let flushed = written.flush().map_err(|cause| self.failed(cause));
        written.file = None;
        flushed.ok().map(|()| written.hasher.clone().hex())
    }

    fn append_scrubbed(
        &self,
        bytes: &[u8],
        track: Option<u32>,
        frame: impl Fn(&[u8]) -> Frame,
    ) -> Result<(), Stopped> {
        let secrets = self.recorder.secrets();
        if !secrets.is_in(bytes) {
            return self.append(&frame(bytes));
        }
        self.recorder.warn(
            "the guest has come by a token's text, which its recording lacks; it may not replay or resume"
                .to_owned(),
        );
        let mut blanked = bytes.to_vec();
        secrets.scrub(&mut blanked);
        let appended = self.append(&frame(&blanked));
        appended.and(self.append(&Frame::Blanked(track)))
    }

    /// The frame that passes the limit is still written, as the log's record is.
    fn append(&self, frame: &Frame) -> Result<(), Stopped> {
        let written = &mut *self.written.lock();
        written.file.as_ref().ok_or(Stopped)?;
        let length = written.push(frame);
        if written.buffer.len() >= BUFFER_BYTES {
            written.flush().map_err(|cause| self.failed(cause))?;
        }
        self.recorder.count_beside(length)
    }

    fn failed(&self, cause: io::Error) -> Stopped {
        let path = self.recorder.dir().join(RECORDING_FILE);
        let error = Error::io(ErrorKind::Host, "write the recording", &path, cause);
        self.control.stop(Stop::Failed(error.to_string()))
    }
}

impl Written {
    /// Returns how much that adds.
    fn push(&mut self, frame: &Frame) -> usize {
        let start = self.buffer.len();
        self.buffer.extend([0; 8]);
        postcard::to_io(frame, &mut self.buffer).expect("frames always serialise into memory");
        let (length, body) = self.buffer[start..].split_at_mut(8);
        length.copy_from_slice(&(body.len() as u64).to_le_bytes());
        self.buffer.len() - start
    }

    fn flush(&mut self) -> io::Result<()> {
        let mut file = self.file.take().ok_or(io::ErrorKind::BrokenPipe)?;
        file.write_all(&self.buffer)?;
        self.file = Some(file);
        self.hasher.update(&self.buffer);
        self.buffer.clear();
        self.buffer.shrink_to(4 * BUFFER_BYTES);
        Ok(())
    }
}
