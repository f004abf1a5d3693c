//! The sessions that a client continues from call to call.

use super::{Server, calls::Caller, elicit::Route};
use crate::{Error, ErrorKind, Language, Result, Session, cli::console, text};
use parking_lot::Mutex;
use rmcp::model::CallToolResult;
use std::{collections::BTreeMap, sync::Arc};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

const OPEN_ANOTHER: &str = "give session = \"new\" to start again; its variables are gone";

pub(super) struct OpenSessions {
    by_id: Mutex<BTreeMap<String, Arc<Slot>>>,
    places: Arc<Semaphore>,
}

/// Locked for the length of a step, and empty once its session is over.
type Slot = tokio::sync::Mutex<Option<Open>>;

struct Open {
    session: Session,
    language: Language,
    route: Route,
    _place: OwnedSemaphorePermit,
}

impl OpenSessions {
    pub(super) fn new(max: usize) -> Self {
        Self { by_id: Mutex::default(), places: Arc::new(Semaphore::new(max)) }
    }

    /// Their changes are held, since nobody has said whether they are finished.
    pub(super) async fn abandon_all(&self) {
        let all = std::mem::take(&mut *self.by_id.lock());
        for slot in all.into_values() {
            let Some(open) = slot.lock().await.take() else { continue };
            let report = open.session.abandon("its server stopped before it was closed").await;
            if report.commit == Some(crate::Commit::Held) {
                console::say(format!("changes held, not applied: wasmhost changes show {}", report.session));
            }
        }
    }

    fn find(&self, id: &str) -> Result<Arc<Slot>> {
        self.by_id.lock().get(id).cloned().ok_or_else(|| unknown(id))
    }

    fn take_place(&self) -> Result<OwnedSemaphorePermit> {
        if self.places.available_permits() == 0 {
            let has_ended = |slot: &Slot| {
                slot.try_lock()
                    .is_ok_and(|open| open.as_ref().is_none_or(|open| open.session.report().is_some()))
            };
            self.by_id.lock().retain(|_, slot| !has_ended(slot));
        }
        self.places.clone().try_acquire_owned().map_err(|_| {
            let open: Vec<String> = self.by_id.lock().keys().cloned().collect();
            Error::new(ErrorKind::Input, "no more sessions can be open")
                .with_help(format!("leave `session` out, or close one of: {}", open.join(", ")))
        })
    }
}

impl Server {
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
        let mut slot = slot.lock().await;
        let open = slot.as_mut().ok_or_else(|| unknown(id))?;
        if (open.language == Language::Python) != (language == Language::Python)
            || (language == Language::TypeScript && open.language != language)
        {
            return Err(Error::new(
                ErrorKind::Input,
                format!("that session runs {}, not {language}", open.language),
            )
            .with_help("give session = \"new\" for another"));
        }
        open.route.follow(&caller.route);
        open.session.add_labels(self.labels.lock().clone())?;
        let id = open.session.id().to_owned();
        let step = tokio::select! {
            biased;
            () = caller.cancel.cancelled() => Err(Error::new(ErrorKind::Ended, "the call was cancelled")),
            step = open.session.run(code) => step,
        };
        let is_over = match &step {
            Ok(step) => step.report.is_some(),
            Err(error) => error.kind() == ErrorKind::Ended,
        };
        if is_over {
            *slot = None;
            self.sessions.by_id.lock().remove(&id);
        }
        Ok(self.answer_step(
            &id,
            &step.map_err(|error| if is_over { error.with_help(OPEN_ANOTHER) } else { error })?,
        ))
    }

    pub(super) async fn close_session(
        &self,
        id: &str,
        discards: bool,
        caller: &Caller,
    ) -> Result<CallToolResult> {
        let open = self.sessions.find(id)?.lock().await.take().ok_or_else(|| unknown(id))?;
        self.sessions.by_id.lock().remove(id);
        open.route.follow(&caller.route);
        let ending =
            async { if discards { open.session.cancel().await } else { open.session.close().await } };
        let report = caller.cancel.run_until_cancelled(ending).await;
        let mut result =
            self.answer(&report.ok_or_else(|| Error::new(ErrorKind::Ended, "the call was cancelled"))?);
        result.is_error = result.is_error.map(|failed| failed && !discards);
        Ok(result)
    }

    async fn open_session(&self, language: Language, caller: &Caller) -> Result<Arc<Slot>> {
        let place = self.sessions.take_place()?;
        let session = self.host.open(self.task(&self.host.interpreter(language).await?, caller)).await?;
        let id = session.id().to_owned();
        let slot =
            Arc::new(Slot::new(Some(Open { session, language, route: caller.route.clone(), _place: place })));
        self.sessions.by_id.lock().insert(id, slot.clone());
        Ok(slot)
    }
}

fn unknown(id: &str) -> Error {
    Error::new(ErrorKind::Input, format!("no open session has the id `{}`", text::shorten(id, 64)))
        .with_help(OPEN_ANOTHER)
}
