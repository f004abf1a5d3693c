//! What the page can ask for.

use super::{changes::Reviews, figure};
use crate::cli::{
    audit::own_key,
    timeline::{records::Records, rows},
};
use http::{Method, Uri};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use std::{collections::HashMap, str::FromStr, sync::Arc};
use wasmhost_outside::{
    audit,
    audit::{AuditLog, Query, StateDir},
    oversight::Desk,
};
use wasmhost_policy::{Error, ErrorKind, Result, units::parse_age};

pub(super) struct Api {
    state: Arc<StateDir>,
    desk: Desk,
    reviews: Reviews,
}

/// A URL's query, without its empty members.
struct Asked(HashMap<String, String>);

impl Api {
    pub(super) fn open() -> Result<Self> {
        let state = Arc::new(StateDir::open(None)?);
        Ok(Self {
            desk: Desk::open(&state.home)?,
            reviews: Reviews::new(state.clone()),
            state,
        })
    }

    /// Waits for an apply that has begun, and lets no other begin.
    pub(super) fn close(&self) {
        self.reviews.close();
    }

    pub(super) fn answer(&self, method: &Method, uri: &Uri, body: &[u8]) -> Result<Value> {
        let pairs = url::form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes());
        let asked = Asked((pairs.into_owned().filter(|(_, it)| !it.is_empty())).collect());
        let path = Vec::from_iter(uri.path().split('/').skip(2));
        match (method.as_str(), &path[..]) {
            ("GET", ["sessions"]) => self.search(&asked),
            ("GET", ["held"]) => Ok(json!(audit::list_sessions(&self.state.home, 0)?)),
            ("GET", ["questions"]) => Ok(json!(self.desk.waiting()?)),
            ("GET", ["questions", name]) => self.desk.read(name),
            ("POST", ["questions", name]) => self.desk.answer(name, parse(body)?).map(Value::from),
            // Only a whole id, since `last` can come to mean another session.
            (method, ["sessions", id, what]) if audit::is_session_id(id) => {
                let id = audit::find_session(&self.state.home, id)?;
                self.of_session(&id, (method, what), &asked, body)
            }
            _ => Err(unknown()),
        }
    }

    fn of_session(
        &self,
        id: &str,
        wanted: (&str, &str),
        asked: &Asked,
        body: &[u8],
    ) -> Result<Value> {
        let (home, at) = (&self.state.home, asked.number("at")?);
        let log = AuditLog::of_session(home, id);
        match wanted {
            ("GET", "summary") => {
                let summary = audit::summarise(home, home.held.join(id).exists(), id.to_owned());
                // Held changes can outlast their log.
                let start = log.records().ok().and_then(|mut all| all.next()?.ok());
                Ok(json!({ "summary": summary, "start": start }))
            }
            ("GET", "seal") => Ok(seal(&log)),
            ("GET", "timeline") => {
                let view = serde_json::from_value(json!(asked.text("view"))).map_err(malformed)?;
                let find = asked.text("find").unwrap_or_default();
                Ok(json!(rows::read(&log, at, view, &find)?))
            }
            ("GET", "record") => Records::one(&log, at),
            ("GET", "figure") => Ok(json!(figure::read(&log, at)?)),
            ("GET", "changes") => self.reviews.list(id),
            ("GET", "diff") => {
                let digest = asked.text("digest").unwrap_or_default();
                self.reviews.diff(id, &digest, asked.number("file")?, at)
            }
            ("POST", "preview") => self.reviews.preview(id, &parse(body)?),
            ("POST", "apply") => self.reviews.apply(id, &parse(body)?),
            ("POST", "discard") => self.reviews.discard(id, &parse(body)?),
            _ => Err(unknown()),
        }
    }

    fn search(&self, asked: &Asked) -> Result<Value> {
        let since = asked.text("since").map(|age| parse_age(&age)).transpose();
        let query = Query {
            host: asked.text("host"),
            read: asked.text("read"),
            wrote: asked.text("wrote"),
            trigger: asked.text("trigger"),
            text: asked.text("text"),
            denied: asked.text("denied").is_some(),
            since: since.map_err(malformed)?,
            limit: asked.number("limit")?,
        };
        Ok(json!(audit::search(&self.state.home, &query)?))
    }
}

impl Asked {
    fn text(&self, name: &str) -> Option<String> {
        self.0.get(name).cloned()
    }

    /// A missing one is 0.
    fn number<T: FromStr + Default>(&self, name: &str) -> Result<T> {
        let parsed = self.0.get(name).map_or(Ok(T::default()), |it| it.parse());
        parsed.map_err(|_| malformed(format!("`{name}` is not a number")))
    }
}

/// The key is read each time, because it can be rotated while the page is served.
fn seal(log: &AuditLog) -> Value {
    match own_key().and_then(|key| log.verify(&key)) {
        Ok(records) => json!({ "state": "verified", "records": records }),
        Err(error) => {
            let is_unsealed = error.kind() == ErrorKind::Unsealed;
            let state = if is_unsealed { "unsealed" } else { "failed" };
            json!({ "state": state, "why": error.to_string() })
        }
    }
}

fn parse<T: DeserializeOwned>(body: &[u8]) -> Result<T> {
    serde_json::from_slice(body).map_err(malformed)
}

fn malformed(why: impl ToString) -> Error {
    Error::new(ErrorKind::Input, why.to_string())
}

fn unknown() -> Error {
    malformed("there is no such request")
}
