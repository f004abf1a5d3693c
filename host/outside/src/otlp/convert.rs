//! Records as OpenTelemetry's logs and spans, in the JSON encoding of OTLP.

use crate::audit::{Exported, span_id};
use serde_json::{Map, Value, json};
use std::collections::BTreeMap;
use wasmhost_policy::text::shorten;

/// A collector refuses a large request, and would do so at each try.
const MAX_VALUE_BYTES: usize = 64 << 10;
const INFO: (u8, &str) = (9, "INFO");
const WARN: (u8, &str) = (13, "WARN");
const INTERNAL: u8 = 1;
const CLIENT: u8 = 3;
const ERROR: u8 = 2;

type Record = Map<String, Value>;

#[derive(Clone, Copy)]
pub(super) enum Signal {
    Logs,
    Traces,
}

/// Makes a log record of each record of one session, and a span of each thing that starts and ends.
pub(super) struct Converter<'a> {
    session: &'a Exported,
    /// The record that each open span started with, by its part of the session.
    open: BTreeMap<String, Record>,
    last: Record,
}

impl Signal {
    pub(super) fn name(self) -> &'static str {
        ["logs", "traces"][self as usize]
    }

    /// `items` are JSON, with commas between them.
    pub(super) fn request(self, items: &str) -> String {
        let (outer, inner, list) = match self {
            Self::Logs => ("resourceLogs", "scopeLogs", "logRecords"),
            Self::Traces => ("resourceSpans", "scopeSpans", "spans"),
        };
        let service = std::env::var("OTEL_SERVICE_NAME").unwrap_or_else(|_| "wasmhost".to_owned());
        let resource = json!({ "attributes": [attribute("service.name", &json!(service))] });
        let scope = json!({ "name": "wasmhost", "version": env!("CARGO_PKG_VERSION") });
        format!(
            r#"{{"{outer}":[{{"resource":{resource},"{inner}":[{{"scope":{scope},"{list}":[{items}]}}]}}]}}"#
        )
    }
}

impl<'a> Converter<'a> {
    pub(super) fn new(session: &'a Exported) -> Self {
        Self {
            session,
            open: BTreeMap::new(),
            last: Record::new(),
        }
    }

    /// Its log record, and the span that it ends.
    pub(super) fn convert(&mut self, record: Record) -> (Value, Option<Value>) {
        let (kind, edge) = (text(&record, "kind"), edge_of(&record));
        let within = edge
            .as_ref()
            .map_or_else(|| process_of(&record, "process"), |(part, _)| part.clone());
        let (number, word) = if kind == "denial" || has_failed(&record) {
            WARN
        } else {
            INFO
        };
        let log = json!({
            "timeUnixNano": self.time_of(&record),
            "severityNumber": number,
            "severityText": word,
            "eventName": format!("wasmhost.{kind}"),
            "body": { "stringValue": headline(&record) },
            "attributes": Vec::from_iter(attributes(&record)),
            "traceId": self.session.trace.id,
            "spanId": span_id(&text(&record, "session"), &within),
        });
        let span = match edge {
            Some((part, true)) => self.open.insert(part, record.clone()).and(None),
            Some((part, false)) => self
                .open
                .remove(&part)
                .map(|first| self.span(&part, first, &record, has_failed(&record))),
            None => None,
        };
        self.last = record;
        (log, span)
    }

    /// The spans that the log breaks off in.
    pub(super) fn finish(mut self) -> impl Iterator<Item = Value> {
        let open = std::mem::take(&mut self.open).into_iter();
        open.map(move |(part, first)| {
            self.span(
                &part,
                first,
                &Record::from_iter(self.last.get("ns").map(|ns| ("ns".to_owned(), ns.clone()))),
                true,
            )
        })
    }

    fn span(&self, part: &str, first: Record, last: &Record, has_failed: bool) -> Value {
        let (session, kind) = (text(&first, "session"), text(&first, "kind"));
        let name = match &*kind {
            "start" => format!("wasmhost {}", text(&first, "action")),
            "request" => text(&first, "method"),
            "tool_call" => format!("execute_tool {}", text(&first, "name")),
            "process" => format!("run {}", text(&first, "command")),
            _ => kind.clone(),
        };
        let parent = match &*kind {
            "start" => self.session.trace.parent_span.clone().unwrap_or_default(),
            "process" => span_id(&session, &process_of(&first, "parent")),
            _ => span_id(&session, &process_of(&first, "process")),
        };
        let usual = [
            ("method", "http.request.method"),
            ("url", "url.full"),
            ("status", "http.response.status_code"),
        ];
        let mut facts = last.clone();
        facts.extend(first.clone());
        let usual = usual.iter().filter_map(|(ours, name)| {
            Some(attribute(
                name,
                facts.get(*ours).filter(|it| !it.is_null())?,
            ))
        });
        json!({
            "traceId": self.session.trace.id,
            "spanId": span_id(&session, part),
            "parentSpanId": parent,
            "name": shorten(&name, 200),
            "kind": if kind == "request" { CLIENT } else { INTERNAL },
            "startTimeUnixNano": self.time_of(&first),
            "endTimeUnixNano": self.time_of(last),
            "attributes": Vec::from_iter(attributes(&facts).chain(usual)),
            "status": { "code": if has_failed { ERROR } else { 0 } },
        })
    }

    fn time_of(&self, record: &Record) -> String {
        let time = self
            .session
            .time_at(record.get("ns").unwrap_or(&Value::Null));
        time.as_nanosecond().max(0).to_string()
    }
}

/// The part of the session that `record` starts or ends, and whether it starts it.
fn edge_of(record: &Record) -> Option<(String, bool)> {
    const PAIRS: [(&str, &str); 4] = [
        ("request", "response"),
        ("tool_call", "tool_result"),
        ("step", "step_end"),
        ("question", "approval"),
    ];
    match &*text(record, "kind") {
        kind @ ("start" | "end") => Some((String::new(), kind == "start")),
        kind @ ("process" | "process_end") => {
            Some((process_of(record, "process"), kind == "process")).filter(|it| !it.0.is_empty())
        }
        kind => {
            let (first, _) = PAIRS
                .iter()
                .find(|(first, last)| [*first, *last].contains(&kind))?;
            Some((
                format!("{first} {}", record.get("id")?.as_u64()?),
                kind == *first,
            ))
        }
    }
}

/// The session's own program is the session.
fn process_of(record: &Record, member: &str) -> String {
    let number = record
        .get(member)
        .and_then(Value::as_u64)
        .filter(|it| *it > 1);
    number.map(|it| format!("process {it}")).unwrap_or_default()
}

fn has_failed(record: &Record) -> bool {
    let is = |member: &str, test: fn(&Value) -> bool| {
        record
            .get(member)
            .is_some_and(|it| !it.is_null() && test(it))
    };
    is("error", |_| true)
        || is("signal", |_| true)
        || is("exit_code", |it| it != 0)
        || is("outcome", |it| it != "exited")
        || is("answer", |it| it == "no")
        || is("status", |it| it.as_u64() >= Some(400))
}

fn headline(record: &Record) -> String {
    let members = [
        "kind", "call", "action", "change", "method", "status", "url", "target", "path", "name",
        "command", "summary", "outcome", "label",
    ];
    let words = members
        .map(|it| text(record, it))
        .into_iter()
        .filter(|it| !it.is_empty());
    shorten(&Vec::from_iter(words).join(" "), 1024).into_owned()
}

fn text(record: &Record, member: &str) -> String {
    match record.get(member) {
        None | Some(Value::Null) => String::new(),
        Some(Value::String(text)) => text.clone(),
        Some(other) => other.to_string(),
    }
}

fn attributes(record: &Record) -> impl Iterator<Item = Value> {
    let own = record.iter().filter(|(name, value)| {
        !value.is_null() && !["time", "ns", "trace_id"].contains(&name.as_str())
    });
    own.map(|(name, value)| attribute(&format!("wasmhost.{name}"), value))
}

/// A list or an object is given as its JSON, which every backend can store.
fn attribute(key: &str, value: &Value) -> Value {
    let value = match value {
        Value::Bool(flag) => json!({ "boolValue": flag }),
        Value::Number(number) if number.is_i64() => json!({ "intValue": number.to_string() }),
        Value::String(text) => json!({ "stringValue": shorten(text, MAX_VALUE_BYTES) }),
        other => json!({ "stringValue": shorten(&other.to_string(), MAX_VALUE_BYTES) }),
    };
    json!({ "key": key, "value": value })
}
