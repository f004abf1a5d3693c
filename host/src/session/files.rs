//! A session's files, as its caller reaches them: through the guest's own view.

use super::{Session, run::SessionOutside};
use bytes::Bytes;
use serde::Serialize;
use std::{io, sync::Arc};
use wasmhost_outside::{commit::preview, machine};
use wasmhost_policy::{Denial, Error, ErrorKind, Limit, Result, fits, text};
use wasmhost_protocol::{
    record::Record,
    report::EntryType,
    seam::{FILE_PIECE_BYTES, FileAction, FileAnswer, FileFailure, FileRequest, MAX_ITEMS},
};

const MAX_READ_BYTES: usize = 256 << 20;
const MAX_ENTRIES: usize = 1_000_000;

/// One name in a directory, from [`Session::list`].
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct DirEntry {
    /// Without its directory.
    pub name: String,
    /// A link is not followed.
    #[serde(rename = "type")]
    pub entry_type: EntryType,
}

impl Session {
    /// The bytes of a file of at most 256 MiB, as the guest would read them now.
    ///
    /// `path` is the guest's, and a relative one starts at the first grant. The policy, its labels and
    /// the log apply as to the guest. Where the guest would fail, the error is [`ErrorKind::File`], and
    /// its source is an [`io::Error`] of the usual kind.
    pub async fn read_file(&mut self, path: &str) -> Result<Vec<u8>> {
        self.read_up_to(path, MAX_READ_BYTES).await
    }

    /// Writes a file as the guest would, and makes the directories on the way. It is staged with the
    /// session's other changes. See [`Self::read_file`].
    pub async fn write_file(&mut self, path: &str, bytes: impl Into<Vec<u8>>) -> Result<()> {
        let bytes = Bytes::from(bytes.into());
        for start in (0..bytes.len().max(1)).step_by(FILE_PIECE_BYTES) {
            let action = FileAction::Write {
                offset: start as u64,
                bytes: bytes.slice(start..bytes.len().min(start + FILE_PIECE_BYTES)),
            };
            self.ask(path, action).await?;
        }
        Ok(())
    }

    /// What the guest would find in a directory, sorted by name. See [`Self::read_file`].
    pub async fn list(&mut self, path: &str) -> Result<Vec<DirEntry>> {
        let mut entries = Vec::new();
        while entries.len() < MAX_ENTRIES {
            let first = entries.len();
            let piece = self.ask(path, FileAction::List { first }).await?.entries.0;
            entries.extend(
                piece
                    .into_iter()
                    .map(|(name, entry_type)| DirEntry { name, entry_type }),
            );
            if entries.len() - first < MAX_ITEMS {
                return Ok(entries);
            }
        }
        Err(failed(
            "list",
            path,
            io::ErrorKind::FileTooLarge,
            "it has over a million entries",
        ))
    }

    /// Its changes so far, as a patch that `git apply` accepts. The paths are the guest's, from the
    /// directory that the first line names. Past `limits.audit` or `limits.memory`, files are only named.
    ///
    /// It shows what the files held before, so it sets their labels as reading them would. The guest
    /// wrote the rest: escape it before it reaches a terminal.
    pub async fn diff(&mut self) -> Result<Vec<u8>> {
        let outside = self.running().await?;
        let record = Record::File {
            action: "diff".to_owned(),
            path: "/".to_owned(),
            bytes: None,
            error: None,
        };
        let (is_logged, live) = (
            outside.recorder.record(record).is_ok(),
            outside.live.clone(),
        );
        drop(outside);
        if !is_logged {
            return Err(self.end_as_error().await);
        }
        machine::blocking(move || {
            let home = &live.services.state.home;
            let limits = &live.policy.grants().limits;
            let allowance = limits.get(Limit::Audit).min(limits.get(Limit::Memory));
            preview::diff_for_guest(home, &live.id, &live.files.rules, &live.labels, allowance)
        })
        .await
    }

    pub(crate) async fn read_up_to(&mut self, path: &str, max_bytes: usize) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        loop {
            let offset = bytes.len() as u64;
            let piece = self.ask(path, FileAction::Read { offset }).await?.bytes;
            bytes.extend_from_slice(&piece);
            if bytes.len() > max_bytes {
                let why = format!("it is larger than {}MiB", max_bytes >> 20);
                return Err(failed("read", path, io::ErrorKind::FileTooLarge, &why));
            } else if piece.len() < FILE_PIECE_BYTES {
                return Ok(bytes);
            }
        }
    }

    async fn ask(&mut self, path: &str, action: FileAction) -> Result<FileAnswer> {
        let (verb, written) = match &action {
            FileAction::Read { .. } => ("read", None),
            FileAction::Write { bytes, .. } => ("write", Some(bytes.clone())),
            FileAction::List { .. } => ("list", None),
        };
        if !fits(path) || path.is_empty() {
            return Err(failed(
                verb,
                path,
                io::ErrorKind::InvalidFilename,
                "it is empty or too long",
            ));
        }
        let outside = self.running().await?;
        let request = FileRequest {
            path: path.to_owned(),
            action,
        };
        let Some(answer) = self.ask_inside(&outside, request).await else {
            drop(outside);
            return Err(self.end_as_error().await);
        };
        let denials = self.untold(outside.recorder.denials());
        let moved = written.or(answer.as_ref().ok().map(|it| it.bytes.clone()));
        let result = answer.map_err(|failure| explain(verb, path, failure, &denials));
        let payloads = outside.live.policy.grants().audit.payloads;
        let record = Record::File {
            action: verb.to_owned(),
            path: path.to_owned(),
            bytes: (moved.filter(|_| verb != "list"))
                .map(|it| outside.recorder.payload_of_bytes(&it, payloads, "a file")),
            error: result.as_ref().err().map(ToString::to_string),
        };
        if outside.recorder.record(record).is_err() {
            drop(outside);
            return Err(self.end_as_error().await);
        }
        result
    }

    /// `None` if the session ends first.
    async fn ask_inside(
        &mut self,
        outside: &Arc<SessionOutside>,
        request: FileRequest,
    ) -> Option<Result<FileAnswer, FileFailure>> {
        let mut guard = self.cancel_on_drop();
        let answer = outside.steps.as_ref()?.ask_files(request);
        let answer = self.unless_ended(answer).await;
        guard.disarm();
        answer.filter(|_| outside.control.reason().is_none())
    }
}

/// It gives no reason that the guest would not be told.
fn explain(verb: &str, path: &str, failure: FileFailure, denials: &[Denial]) -> Error {
    let kind = io::ErrorKind::from(failure);
    let why = match (denials.iter().rev().find_map(Denial::guest_reason), failure) {
        (Some(reason), _) => format!("denied by the sandbox's policy: {reason}"),
        (None, FileFailure::NotFound) => "no such file or directory".to_owned(),
        (None, _) => kind.to_string(),
    };
    failed(verb, path, kind, &why)
}

fn failed(verb: &str, path: &str, kind: io::ErrorKind, why: &str) -> Error {
    let message = format!(
        "cannot {verb} {}: {why}",
        text::inert(&text::shorten(path, 1024))
    );
    Error::new(ErrorKind::File, message).caused_by(io::Error::from(kind))
}
