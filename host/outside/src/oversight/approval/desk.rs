//! Where a session and the review page meet: a private directory, which no guest sees.
//!
//! A session leaves a question under a random name, and keeps that file locked while it waits. The
//! page puts the answer beside it. A name is used once, so an answer fits only what was shown.

use super::question::Question;
use crate::home::{self, Home, Locked};
use serde_json::{Value, json};
use std::{
    fs,
    fs::{File, TryLockError},
    io,
    path::{Path, PathBuf},
    time::Duration,
};
use wasmhost_policy::{Error, ErrorKind, Result};
use wasmhost_protocol::record::Answer;

const LOOK_EVERY: Duration = Duration::from_millis(50);
const ANSWER: &str = "answer";

/// The page's side: the questions that wait in one state directory.
pub struct Desk(PathBuf);

/// The session's side. Dropping it withdraws the question.
struct Posted {
    path: PathBuf,
    _lock: Locked,
}

impl Desk {
    pub fn open(home: &Home) -> Result<Self> {
        home::ensure_private(&home.questions)?;
        home::sweep_temporaries(&home.questions);
        Ok(Self(home.questions.clone()))
    }

    /// The names of the questions that wait, oldest session first. Clears away those of dead sessions.
    pub fn waiting(&self) -> Result<Vec<String>> {
        let mut names = home::names_in(&self.0)?;
        for path in names.iter().map(|name| self.0.join(name)) {
            if is_awaited(&path.with_extension("")).is_ok_and(|is_awaited| !is_awaited) {
                _ = fs::remove_file(path);
            }
        }
        names.retain(|name| self.find(name).is_ok());
        names.sort_unstable();
        Ok(names)
    }

    /// The facts of a question, and as `content` the lines that a terminal would show.
    pub fn read(&self, name: &str) -> Result<Value> {
        home::read_stored(&self.find(name)?, 1)
    }

    /// Only the first answer counts.
    pub fn answer(&self, name: &str, answer: Answer) -> Result<()> {
        let path = self.find(name)?.with_extension(ANSWER);
        let written = home::write_beside(&path, json!(answer).to_string().as_bytes())
            .and_then(|file| Ok(file.persist_noclobber(&path)?));
        written.map(drop).map_err(|cause| match cause.kind() {
            io::ErrorKind::AlreadyExists => over(),
            _ => home::unusable(&self.0, cause),
        })
    }

    fn find(&self, name: &str) -> Result<PathBuf> {
        let path = self.0.join(name);
        let is_open = name.bytes().all(|byte| byte.is_ascii_alphanumeric())
            && is_awaited(&path).unwrap_or(false)
            && !path.with_extension(ANSWER).exists();
        is_open.then_some(path).ok_or_else(over)
    }
}

pub(super) async fn ask(question: Question) -> Result<Answer> {
    let desk = &question.desk;
    home::ensure_private(desk)?;
    let posted = post(&question).map_err(|cause| home::unusable(desk, cause))?;
    loop {
        match fs::read(posted.path.with_extension(ANSWER)) {
            Ok(answer) => {
                return serde_json::from_slice(&answer)
                    .map_err(|_| Error::new(ErrorKind::Host, "the page's answer is damaged"));
            }
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => {}
            Err(cause) => return Err(home::unusable(desk, cause)),
        }
        tokio::time::sleep(LOOK_EVERY).await;
    }
}

fn post(question: &Question) -> io::Result<Posted> {
    let mut random = [0; 16];
    getrandom::fill(&mut random).map_err(io::Error::other)?;
    let name = format!("{}{}", question.session, hex::encode(random));
    let shown = json!({
        "format": 1,
        "kind": question.kind,
        "session": question.session,
        "program": question.program,
        "trigger": question.trigger,
        "summary": question.summary,
        "reason": question.reason,
        "scope": question.scope,
        "labels": question.labels,
        "token": question.details.get("token"),
        "content": Vec::from_iter(question.content()),
    });
    let path = question.desk.join(name);
    let _lock = Locked(home::write_atomically(&path, shown.to_string().as_bytes())?);
    Ok(Posted { path, _lock })
}

impl Drop for Posted {
    fn drop(&mut self) {
        _ = fs::remove_file(&self.path);
        _ = fs::remove_file(self.path.with_extension(ANSWER));
    }
}

/// The lock that this tries is a shared one, so two pages do not take each other for a session.
fn is_awaited(question: &Path) -> io::Result<bool> {
    match File::open(question).map(|file| file.try_lock_shared()) {
        Ok(Err(TryLockError::WouldBlock)) => Ok(true),
        Ok(Ok(())) => Ok(false),
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(false),
        Ok(Err(TryLockError::Error(cause))) | Err(cause) => Err(cause),
    }
}

fn over() -> Error {
    let message = "that question waits no longer: it was answered, timed out or was withdrawn";
    Error::new(ErrorKind::Conflict, message)
}
