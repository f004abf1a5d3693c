//! The sessions that a client continues from call to call.

use super::{Server, calls::Caller, route::Route};
use crate::{cli::console, program::Language, report::Report, session::Session};
use parking_lot::Mutex;
use rmcp::model::CallToolResult;
use std::{collections::BTreeMap, pin::pin, sync::Arc};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use wasmhost_policy::{Error, ErrorKind, Limit, Result, text};
use wasmhost_protocol::{control::Stop, report::Commit};

const OPEN_ANOTHER: &str = "give session = \"new\" to start again; its variables are gone";

pub(super) struct OpenSessions {
    by_id: Mutex<BTreeMap<String, Arc<Slot>>>,
    /// A permit for each session that may be open.
    places: Arc<Semaphore>,
}

/// A session that has ended stays until it is closed or its place is needed, so that its client can
/// learn why.
struct Slot {
    /// Locked for the length of a step, and empty once it is closed.
    open: tokio::sync::Mutex<Option<Open>>,
    /// Outside the lock, so that it can stop a step that holds the lock.
    stop: Box<dyn Fn(Stop) + Send + Sync>,
}

struct Open {
    session: Session,
    has_types: bool,
    route: Route,
    _place: OwnedSemaphorePermit,
}

impl OpenSessions {
    pub(super) fn new(max: usize) -> Self {
        Self {
            by_id: Mutex::default(),
            places: Arc::new(Semaphore::new(max)),
        }
    }

    /// Stops every session. Their changes are held, since nobody has said that they are finished.
    pub(super) async fn abandon_all(&self) {
        let all = std::mem::take(&mut *self.by_id.lock());
        for slot in all.into_values() {
            (slot.stop)(abandoned());
            let Some(open) = slot.open.lock().await.take() else {
                continue;
            };
            let report = open.session.close().await;
            if report.commit == Some(Commit::Held) {
                console::say(format!(
                    "changes held, not applied: wasmhost changes show {}",
                    report.session
                ));
            }
        }
    }

    /// Of those that have not ended.
    pub(super) fn count(&self) -> usize {
        self.by_id
            .lock()
            .values()
            .filter(|slot| !slot.has_ended())
            .count()
    }

    fn find(&self, id: &str) -> Result<Arc<Slot>> {
        self.by_id
            .lock()
            .get(id)
            .cloned()
            .ok_or_else(|| unknown(id))
    }

    fn take_place(&self) -> Result<OwnedSemaphorePermit> {
        if self.places.available_permits() == 0 {
            self.by_id.lock().retain(|_, slot| !slot.has_ended());
        }
        self.places.clone().try_acquire_owned().map_err(|_| {
            let open: Vec<String> = self.by_id.lock().keys().cloned().collect();
            Error::new(ErrorKind::Input, "no more sessions can be open").with_help(format!(
                "leave `session` out, or close one of: {}",
                open.join(", ")
            ))
        })
    }
}

impl Slot {
    fn has_ended(&self) -> bool {
        let has_ended = |open: &Open| open.session.report().is_some();
        (self.open.try_lock()).is_ok_and(|open| open.as_ref().is_none_or(has_ended))
    }
}

impl Server {
    /// Does `work` on the files of the session `id`, in its turn. Only a `caller` can open a new one.
    pub(super) async fn with_files<T>(
        &self,
        id: &str,
        caller: Option<&Caller>,
        work: impl AsyncFnOnce(&mut Session) -> Result<T>,
    ) -> Result<T> {
        let slot = match caller.filter(|_| id.eq_ignore_ascii_case("new")) {
            Some(caller) => {
                self.install(Language::Python, "").await?;
                self.open_session(Language::Python, caller).await?
            }
            None => self.sessions.find(id)?,
        };
        let mut turn = slot.open.lock().await;
        let session = &mut turn.as_mut().ok_or_else(|| unknown(id))?.session;
        session.add_labels(self.labels.lock().clone())?;
        let done = work(session).await;
        // Also after a failure, which tells something too.
        self.labels.lock().extend(session.labels());
        done
    }

    /// Runs `code` in the session `id`, or in a fresh one for `new`.
    /// Steps of one session take turns.
    pub(super) async fn run_step(
        &self,
        id: &str,
        language: Language,
        code: String,
        caller: &Caller,
    ) -> Result<CallToolResult> {
        let slot = if id.eq_ignore_ascii_case("new") {
            self.open_session(language, caller).await?
        } else {
            self.sessions.find(id)?
        };
        // A call that is cancelled while it waits for its turn leaves the session as it is.
        let mut turn = caller
            .cancel
            .run_until_cancelled(slot.open.lock())
            .await
            .ok_or_else(cancelled)?;
        let open = turn.as_mut().ok_or_else(|| unknown(id))?;
        // Once a session has had TypeScript, its JavaScript may have types without saying so.
        open.has_types |= language == Language::TypeScript;
        let language = if open.has_types && language == Language::JavaScript {
            Language::TypeScript
        } else {
            language
        };
        open.route.follow(&caller.route);
        // The code may hold what the client has read from other sessions since the last step.
        open.session.add_labels(self.labels.lock().clone())?;
        let id = open.session.id().to_owned();
        let mut running = pin!(open.session.run_in(language, code));
        let step = tokio::select! {
            biased;
            step = &mut running => step,
            // The step is stopped and then awaited. Dropping it would lose its report.
            () = caller.cancel.cancelled() => {
                (slot.stop)(if self.stopping.is_cancelled() { abandoned() } else { Stop::Cancelled });
                running.await
            }
        };
        let explain = |error: Error| {
            if error.kind() == ErrorKind::Ended {
                error.with_help(OPEN_ANOTHER)
            } else {
                error
            }
        };
        Ok(self.answer_step(&id, &step.map_err(explain)?))
    }

    /// Ends the session `id`, and commits its changes unless the client `discards` them.
    pub(super) async fn close_session(
        &self,
        id: &str,
        discards: bool,
        caller: &Caller,
    ) -> Result<CallToolResult> {
        let slot = self.sessions.find(id)?;
        // Before the lock is taken, so that a step that is running gives it up.
        if discards {
            (slot.stop)(Stop::Cancelled);
        }
        let mut turn = caller
            .cancel
            .run_until_cancelled(slot.open.lock())
            .await
            .ok_or_else(cancelled)?;
        let open = turn.take().ok_or_else(|| unknown(id))?;
        self.sessions.by_id.lock().remove(id);
        open.route.follow(&caller.route);
        let mut report = caller
            .cancel
            .run_until_cancelled(open.session.close())
            .await
            .ok_or_else(cancelled)?;
        // A session that had already expired has its changes held, and the stop
        // above came too late.
        if discards && has_expired(&report) {
            self.host.changes(id)?.discard().await?;
            report.commit = Some(Commit::Discarded);
        }
        let mut result = self.answer(&report);
        // A discard has done what was asked as long as no change is kept.
        result.is_error = Some(if discards {
            report
                .commit
                .is_some_and(|commit| commit != Commit::Discarded)
        } else {
            !report.succeeded()
        });
        Ok(result)
    }

    async fn open_session(&self, language: Language, caller: &Caller) -> Result<Arc<Slot>> {
        let place = self.sessions.take_place()?;
        let session = self
            .host
            .open(
                self.script_task(&self.host.interpreter(language).await?, caller)
                    .await,
            )
            .await?;
        let id = session.id().to_owned();
        let stop = Box::new(session.stopper());
        let slot = Arc::new(Slot {
            open: Some(Open {
                session,
                has_types: false,
                route: caller.route.clone(),
                _place: place,
            })
            .into(),
            stop,
        });
        self.sessions.by_id.lock().insert(id, slot.clone());
        Ok(slot)
    }
}

/// The stop for a session whose server is stopping. It counts as the idle limit, so that the
/// session's changes are held.
fn abandoned() -> Stop {
    Stop::Limit(
        Limit::Idle,
        "its server stopped before it was closed".to_owned(),
    )
}

fn has_expired(report: &Report) -> bool {
    report.limit == Some(Limit::Idle) && report.commit == Some(Commit::Held)
}

fn cancelled() -> Error {
    Error::new(ErrorKind::Ended, "the call was cancelled")
}

fn unknown(id: &str) -> Error {
    Error::new(
        ErrorKind::Input,
        format!("no open session has the id `{}`", text::shorten(id, 64)),
    )
    .with_help(OPEN_ANOTHER)
}
