//! A stretch of the timeline as data, for the review page.

use super::{
    event::Event,
    records::{Raw, Records},
};
use memchr::memmem;
use serde::{Deserialize, Serialize};
use serde_json::json;
use wasmhost_outside::audit::AuditLog;
use wasmhost_policy::{Result, text::shorten};
use wasmhost_protocol::record::{Line, Payload, Record};

const MAX_ROWS: usize = 200;
/// One stretch parses and passes over no more than this, so that it comes soon whatever the log holds.
const MAX_PARSED: usize = 10_000;
const MAX_PASSED_BYTES: u64 = 8 << 20;
const MAX_QUOTE_BYTES: usize = 2048;

/// Which records to show.
#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(in crate::cli) enum View {
    /// All but the calls on files, and those that keep the books.
    Activity,
    Commands,
    Requests,
    Denials,
    Figures,
    Files,
    /// Every record, with nothing folded.
    All,
}

#[derive(Serialize)]
pub(in crate::cli) struct Stretch {
    rows: Vec<Row>,
    /// The byte of the log to go on from.
    next: u64,
    /// Whether there may be more there already.
    more: bool,
    size: u64,
}

#[derive(Serialize)]
struct Row {
    /// Where its first record is in the log.
    at: u64,
    ns: u64,
    process: Option<u32>,
    verb: String,
    subject: String,
    detail: String,
    bytes: Option<u64>,
    repeats: u64,
    alarming: bool,
    figure: bool,
    quote: Option<Quote>,
}

/// What a reader wants beside a row: what was sent or printed, a step's source, or a denial's fix.
#[derive(Serialize)]
struct Quote {
    title: &'static str,
    /// Not inert, and only the start if it is shorter than `len`.
    text: String,
    len: u64,
}

/// The rows from byte `at` on, of the records that hold `find` in any case of ASCII.
pub(in crate::cli) fn read(log: &AuditLog, at: u64, view: View, find: &str) -> Result<Stretch> {
    let spelt = json!(find.to_ascii_lowercase()).to_string();
    let find = memmem::Finder::new(&spelt[1..spelt.len() - 1]);
    let is_found =
        |json: &[u8]| find.needle().is_empty() || find.find(&json.to_ascii_lowercase()).is_some();
    let (mut records, mut parsed) = (Records::open(log, at)?, 0);
    let mut events: Vec<(u64, Event, Option<Quote>, bool)> = Vec::new();
    let (next, more) = loop {
        if parsed == MAX_PARSED || records.at.saturating_sub(at) > MAX_PASSED_BYTES {
            break (records.at, true);
        }
        let Some(raw) = records.next()? else {
            break (records.at, false);
        };
        if !view.takes(&raw) || !is_found(raw.json) {
            continue;
        }
        parsed += 1;
        let mut line = Line::parse(raw.json);
        let (is_figure, quote) = (is_figure(&raw), line.as_ref().and_then(quote_of));
        // A row need not say what its quote does.
        if let Some(Record::Response(response)) = line.as_mut().map(|line| &mut line.record) {
            response.request_body.len = 0;
        }
        let event = match &line {
            Some(line) if is_figure => Some(Event {
                ns: line.ns,
                process: line.process,
                ..plain("figure", "")
            }),
            Some(line) => Event::of(line, view == View::All),
            None => Some(Event {
                is_alarming: true,
                ..plain("DAMAGED", "this line of the log is not a record")
            }),
        };
        let Some(mut event) = event else { continue };
        let quote = quote.filter(|_| event.verb != "call");
        if event.verb == "write" && quote.is_some() {
            event.detail.clear();
        }
        // Only calls are joined: two requests that look alike can have sent different things.
        let last = events.last_mut().filter(|_| raw.kind() == b"call");
        if let Some((_, last, quoted, _)) = last
            && last.absorb(&event)
        {
            quoted
                .iter_mut()
                .zip(&quote)
                .for_each(|(it, more)| it.extend(more));
            continue;
        }
        if events.len() == MAX_ROWS {
            break (raw.at, true);
        }
        events.push((raw.at, event, quote, is_figure));
    };
    let row = |(at, event, quote, figure): (u64, Event, _, _)| Row {
        at,
        ns: event.ns,
        process: event.process,
        verb: event.verb,
        subject: event.subject,
        detail: event.detail,
        bytes: event.bytes,
        repeats: event.repeats,
        alarming: event.is_alarming,
        figure,
        quote,
    };
    Ok(Stretch {
        rows: events.into_iter().map(row).collect(),
        next,
        more,
        size: records.size,
    })
}

impl View {
    /// Decided without parsing, which is what makes a long log quick to pass over.
    fn takes(self, raw: &Raw) -> bool {
        let has = |text: &str| memmem::find(raw.json, text.as_bytes()).is_some();
        let is_command = || has(r#"#announce""#);
        let is_stream = || has(r#""target":"std"#);
        match (self, raw.kind()) {
            (Self::All, _) => true,
            (Self::Activity, b"call") => {
                is_stream() || is_command() || is_figure(raw) || has(r#"{"trap":"#)
            }
            (Self::Activity, _) => true,
            (Self::Commands, b"call") => is_command(),
            (Self::Commands, b"process" | b"process_end" | b"step" | b"step_end") => true,
            (Self::Requests, b"request" | b"response" | b"tool_call" | b"tool_result") => true,
            (Self::Requests, b"install" | b"question" | b"approval") => true,
            (Self::Denials, b"denial") => true,
            (Self::Denials, b"approval") => has(r#""answer":"no""#),
            (Self::Figures, _) => is_figure(raw),
            (Self::Files, b"call") => has(r#""target":"/"#),
            (Self::Files, b"change" | b"file") => true,
            _ => false,
        }
    }
}

impl Quote {
    /// The text stops at the first piece that the log has only the start of.
    fn extend(&mut self, more: &Self) {
        if self.text.len() as u64 == self.len && self.text.len() < MAX_QUOTE_BYTES {
            self.text.push_str(&more.text);
        }
        self.len = self.len.saturating_add(more.len);
    }
}

fn is_figure(raw: &Raw) -> bool {
    let call = br#""call":"wasmhost:display/outputs#show""#;
    raw.kind() == b"call" && memmem::find(raw.json, call).is_some()
}

fn plain(verb: &str, subject: &str) -> Event {
    Event {
        verb: verb.to_owned(),
        subject: subject.to_owned(),
        ..Event::default()
    }
}

fn quote_of(line: &Line) -> Option<Quote> {
    let printed;
    let (title, text, len) = match &line.record {
        Record::Call(it) if matches!(it.target.as_deref(), Some("stdout" | "stderr")) => {
            printed = Payload::deserialize(it.args.get("contents")?).ok()?;
            ("", printed.text(), printed.len)
        }
        Record::Response(it) => ("sent", it.request_body.text(), it.request_body.len),
        Record::Step { source, .. } => ("source", source.text(), source.len),
        Record::Denial(it) => (
            "to allow it",
            it.fix.as_deref(),
            it.fix.as_ref()?.len() as u64,
        ),
        _ => return None,
    };
    let text = shorten(text.unwrap_or_default(), MAX_QUOTE_BYTES).into_owned();
    (len > 0).then_some(Quote { title, text, len })
}
