//! Reading a recording, once its seal or its last checkpoint's signature has held.

use super::{Checkpoint, Frame, MAGIC, RECORDING_FILE, RecordedTerms, programs, signed_digest};
use crate::audit::{AuditKey, AuditLog};
use bytes::Bytes;
use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    fs::File,
    io::{self, BufReader, Read, Seek},
    os::unix::fs::FileExt,
    path::PathBuf,
};
use wasmhost_policy::{Error, ErrorKind, Result};
use wasmhost_protocol::{
    digest::Sha256,
    record::{End, Record},
    seam::{FIRST_PROCESS, Output, STATE_TRACK},
};

pub struct Recording {
    path: PathBuf,
    file: File,
    pub log: AuditLog,
    /// `None` if the log is unsealed.
    pub end: Option<End>,
    pub terms: RecordedTerms,
    pub processes: BTreeMap<u32, RecordedProcess>,
    /// The last one. It is empty if there is none.
    pub checkpoint: Checkpoint,
    /// Where that ends in the file, or 0.
    checkpoint_end: u64,
    /// Where each piece of each track is, and its length.
    tracks: HashMap<u32, Vec<(u64, usize)>>,
    /// Where a secret was blanked, as `Frame::Blanked` says it.
    blanked: BTreeSet<Option<u32>>,
}

#[derive(Default)]
pub struct RecordedProcess {
    pub command: String,
    /// The digest of its code.
    pub program: String,
    /// How many of its calls were made in the session's origin, and so are not in this log.
    pub inherited_calls: u64,
}

impl Recording {
    /// The recording of a session that has ended.
    pub fn sealed(log: AuditLog, key: &AuditKey) -> Result<Self> {
        log.verify(key)?;
        Self::read(log, key, true)
    }

    /// The recording of a session that may be running, or whose host may have been killed. It has a
    /// checkpoint.
    pub fn to_resume(log: AuditLog, key: &AuditKey) -> Result<Self> {
        let is_sealed = match log.verify(key) {
            Err(error) if error.kind() == ErrorKind::Unsealed => false,
            verdict => verdict.map(|_| true)?,
        };
        let recording = Self::read(log, key, is_sealed)?;
        let unusable = |why: &str, help: &str| {
            let message = format!("session {} cannot go on: {why}", recording.terms.session);
            Err(Error::new(ErrorKind::Input, message).with_help(help))
        };
        let interpreters = recording.checkpoint.interpreters.iter();
        let mut needed = interpreters.map(|it| it.process).chain([STATE_TRACK]);
        if recording.checkpoint_end == 0 {
            unusable(
                "it never waited for a step",
                "only a session from `Host::open` can be forked or resumed; `wasmhost replay` takes any",
            )
        } else if needed.any(|track| recording.blanked.contains(&Some(track))) {
            unusable(
                "its guest had come by a token's text, and no token is recorded",
                "hide the file that holds the token, and open a new session",
            )
        } else {
            Ok(recording)
        }
    }

    pub fn has_blanks(&self) -> bool {
        !self.blanked.is_empty()
    }

    /// Where the program of this digest should be. Whoever reads it has to check that.
    pub fn program_path(&self, sha256: &str) -> PathBuf {
        programs::path(self.path.parent().unwrap_or(&self.path), sha256)
    }

    pub fn piece(&self, track: u32, number: u64) -> io::Result<Option<Bytes>> {
        self.piece_before(track, number, u64::MAX)
    }

    /// A piece up to the checkpoint, by the number that its track has in the session that goes on.
    pub fn inherited_piece(&self, track: u32, number: u64) -> io::Result<Option<Bytes>> {
        let mut interpreters = (FIRST_PROCESS + 1..).zip(&self.checkpoint.interpreters);
        match interpreters.find(|(id, _)| *id == track) {
            Some((_, it)) => self.piece_before(it.process, number, self.checkpoint_end),
            None if track == STATE_TRACK => self.piece_before(track, number, self.checkpoint_end),
            None => Ok(None),
        }
    }

    /// All that the session printed, in order.
    pub fn output(&self, mut write: impl FnMut(Output, &[u8]) -> io::Result<()>) -> io::Result<()> {
        let scanned = scan(&self.file, |frame, _, _| match frame {
            Frame::Output(stream, bytes) => write(stream, bytes),
            _ => Ok(()),
        });
        scanned.map(drop)
    }

    pub fn altered(&self, what: &str) -> Error {
        let message = format!("{} fails verification: {what}", self.path.display());
        Error::new(ErrorKind::Tampered, message)
    }

    fn piece_before(&self, track: u32, number: u64, end: u64) -> io::Result<Option<Bytes>> {
        let pieces = self.tracks.get(&track).map_or(&[][..], Vec::as_slice);
        let Some((start, length)) = pieces
            .get(number as usize)
            .filter(|(start, _)| *start < end)
        else {
            return Ok(None);
        };
        let mut piece = vec![0; *length];
        self.file.read_exact_at(&mut piece, *start)?;
        Ok(Some(piece.into()))
    }

    fn read(log: AuditLog, key: &AuditKey, is_sealed: bool) -> Result<Self> {
        let end = match log
            .last_line()
            .filter(|_| is_sealed)
            .map(|line| line.record)
        {
            Some(Record::End(end)) => Some(end),
            _ => None,
        };
        let path = log.path().with_file_name(RECORDING_FILE);
        let unreadable = |cause| Error::io(ErrorKind::Input, "read the recording", &path, cause);
        let policy = log.start_record().and_then(|start| start.policy);
        if policy.is_none_or(|policy| policy.to_value()["audit"]["replay"] != true) {
            let message = format!("the session of {} was not recorded", log.path().display());
            return Err(Error::new(ErrorKind::Input, message)
                .with_help("put `replay = true` under `[audit]` in its policy, and run it again"));
        }
        let file = File::open(&path).map_err(unreadable)?;
        let mut recording = Self {
            file: file.try_clone().map_err(unreadable)?,
            path: path.clone(),
            log,
            end,
            terms: RecordedTerms::default(),
            processes: BTreeMap::new(),
            checkpoint: Checkpoint::default(),
            checkpoint_end: 0,
            tracks: HashMap::new(),
            blanked: BTreeSet::new(),
        };
        let (mut checkpoint, mut signed) = (String::new(), None);
        let scanned = scan(&file, |frame, end, before| {
            match frame {
                Frame::Checkpoint(json) => json.clone_into(&mut checkpoint),
                Frame::Signature(hex) => {
                    let checkpoint = std::mem::take(&mut checkpoint);
                    signed = Some((signed_digest(before), hex::decode(hex), checkpoint, end));
                }
                frame => recording.note(frame, end)?,
            }
            Ok(())
        });
        let digest = scanned.map_err(|cause| match cause.kind() {
            io::ErrorKind::InvalidData => recording
                .altered("it cannot be read")
                .with_help("it was altered, or a later version of wasmhost wrote it"),
            _ => unreadable(cause),
        })?;
        let is_sound = match (&recording.end, &signed) {
            (Some(end), _) => end.recording_sha256 == Some(digest),
            (None, Some((digest, Ok(signature), ..))) => key.verifies(digest.as_ref(), signature),
            (None, signed) => signed.is_none(),
        };
        let session = recording.log.session.as_ref();
        if !is_sound || session.is_some_and(|it| signed.is_some() && *it != recording.terms.session)
        {
            return Err(recording.altered("it is not what the session wrote"));
        }
        if let Some((_, _, checkpoint, end)) = signed {
            recording.checkpoint =
                serde_json::from_str(&checkpoint).map_err(|cause| unreadable(cause.into()))?;
            recording.checkpoint_end = end;
        }
        Ok(recording)
    }

    /// Nothing after the last signature of an unsealed file may take the place of what came before.
    fn note(&mut self, frame: Frame, end: u64) -> io::Result<()> {
        match frame {
            Frame::Terms(json) if self.terms.session.is_empty() => {
                self.terms = serde_json::from_str(json)?;
            }
            Frame::Process {
                id,
                command,
                program,
            } => {
                let process = self.processes.entry(id).or_default();
                if process.program.is_empty() {
                    // It becomes a file's name.
                    hex::decode(program).map_err(|_| io::ErrorKind::InvalidData)?;
                    (process.command, process.program) = (command.into(), program.into());
                }
            }
            Frame::Inherited(id, calls) => {
                self.processes.entry(id).or_default().inherited_calls = calls;
            }
            Frame::Track(track, piece) => {
                let place = (end - piece.len() as u64, piece.len());
                self.tracks.entry(track).or_default().push(place);
            }
            Frame::Blanked(track) => _ = self.blanked.insert(track),
            Frame::Terms(_) | Frame::Output(..) | Frame::Checkpoint(_) | Frame::Signature(_) => {}
        }
        Ok(())
    }
}

/// Gives `visit` each frame, where that ends, and the digest of all before it. Returns the file's
/// digest. A last frame that is cut short is left out.
fn scan(
    mut file: &File,
    mut visit: impl FnMut(Frame, u64, &Sha256) -> io::Result<()>,
) -> io::Result<String> {
    file.rewind()?;
    let mut file = BufReader::with_capacity(256 << 10, file);
    let mut take = |length: u64, into: &mut Vec<u8>| {
        into.clear();
        io::Result::Ok((&mut file).take(length).read_to_end(into)? as u64 == length)
    };
    let (mut hasher, mut head, mut body) = (Sha256::default(), Vec::new(), Vec::new());
    if take(MAGIC.len() as u64, &mut head)? && head != MAGIC {
        return Err(io::ErrorKind::InvalidData.into());
    }
    hasher.update(&head);
    let mut end = head.len() as u64;
    loop {
        take(8, &mut head)?;
        let length = head.first_chunk().map(|bytes| u64::from_le_bytes(*bytes));
        let is_whole = take(length.unwrap_or(0), &mut body)? && length.is_some();
        end += (head.len() + body.len()) as u64;
        if is_whole {
            let frame = postcard::from_bytes(&body).map_err(|_| io::ErrorKind::InvalidData)?;
            visit(frame, end, &hasher)?;
        }
        hasher.update(&head);
        hasher.update(&body);
        if !is_whole {
            return Ok(hasher.hex());
        }
    }
}
