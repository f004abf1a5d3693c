//! Showing a session's changes, and applying or discarding exactly those that were shown.

use super::patch::Patch;
use futures::executor::block_on;
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Value, json};
use std::sync::Arc;
use wasmhost_outside::{audit::StateDir, commit::Changes};
use wasmhost_policy::{Error, ErrorKind, Result};

pub(super) struct Reviews {
    state: Arc<StateDir>,
    /// The last one that was read, since its files are asked for one at a time.
    latest: Mutex<Option<Arc<Patch>>>,
    /// Held for each apply and discard.
    acting: Mutex<()>,
}

/// What a person has decided about.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Choice {
    /// That of the patch that they were shown.
    digest: String,
    /// Places in its list of files. `None` is all of it.
    files: Option<Vec<usize>>,
}

impl Reviews {
    pub(super) fn new(state: Arc<StateDir>) -> Self {
        Self {
            state,
            latest: Mutex::default(),
            acting: Mutex::default(),
        }
    }

    pub(super) fn close(&self) {
        std::mem::forget(self.acting.lock());
    }

    pub(super) fn list(&self, session: &str) -> Result<Value> {
        let patch = self.read(session)?;
        Ok(json!({
            "session": patch.changes.session(),
            "digest": patch.digest,
            "heading": patch.heading,
            "files": patch.files,
            "held": patch.changes.is_held(),
            "running": patch.changes.is_running(),
            "refusal": patch.changes.refusal(),
        }))
    }

    pub(super) fn diff(&self, session: &str, digest: &str, file: usize, at: u64) -> Result<Value> {
        let latest = self.latest.lock().clone();
        let patch = latest.filter(|patch| patch.digest == digest);
        let patch = patch.map_or_else(|| self.as_shown(session, digest), Ok)?;
        patch.piece(file, at)
    }

    /// What an apply would take. That can be more than was chosen, because some changes go together.
    pub(super) fn preview(&self, session: &str, choice: &Choice) -> Result<Value> {
        Ok(json!(self.chosen(session, choice)?.list()))
    }

    pub(super) fn apply(&self, session: &str, choice: &Choice) -> Result<Value> {
        let _alone = self.acting.lock();
        block_on(self.chosen(session, choice)?.apply()).map(Value::from)
    }

    pub(super) fn discard(&self, session: &str, choice: &Choice) -> Result<Value> {
        if choice.files.is_some() {
            return Err(Error::new(ErrorKind::Input, "a discard takes all changes"));
        }
        let _alone = self.acting.lock();
        block_on(self.chosen(session, choice)?.discard()).map(Value::from)
    }

    fn chosen(&self, session: &str, Choice { digest, files }: &Choice) -> Result<Changes> {
        let patch = self.as_shown(session, digest)?;
        let Some(files) = files else {
            return Ok(patch.changes.clone());
        };
        let path = |file: &usize| Some(patch.files.get(*file)?.change.as_ref()?.path.clone());
        let paths: Option<Vec<_>> = files.iter().map(path).collect();
        let paths = paths.filter(|paths| !paths.is_empty());
        let paths = paths.ok_or_else(|| Error::new(ErrorKind::Input, "choose listed files"))?;
        patch.changes.clone().only(&paths)
    }

    /// Reads the changes afresh, and fails unless they are still those of `digest`.
    fn as_shown(&self, session: &str, digest: &str) -> Result<Arc<Patch>> {
        let patch = Some(self.read(session)?).filter(|patch| patch.digest == digest);
        patch.ok_or_else(|| {
            let message = "these changes are no longer as they were shown, so nothing was done";
            Error::new(ErrorKind::Conflict, message)
                .with_help("reload the page, and read them again")
        })
    }

    fn read(&self, session: &str) -> Result<Arc<Patch>> {
        let changes = Changes::open(self.state.clone(), session)?;
        let patch = Arc::new(Patch::read(&self.state.home, changes)?);
        *self.latest.lock() = Some(patch.clone());
        Ok(patch)
    }
}
