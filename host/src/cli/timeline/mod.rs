//! `audit show`: a log as a timeline that a person can read.
//!
//! Calls that only keep the books (clocks, polls, drops) are counted at the end. Reads and writes of one
//! target are added up, and a long run of like events shows its first few.

mod event;

use super::console::{BOLD, DIM, Out, RED};
use crate::{
    AuditLog, Result,
    policy::units::rounded_size,
    text::{count, inert},
};
use event::{Event, Routine, text_of};
use serde_json::Value;
use std::{collections::BTreeMap, io};

/// How many like events in a row are shown before the rest are only counted.
const RUN_SHOWN: usize = 12;

#[derive(Default)]
struct Timeline {
    show_all: bool,
    /// The last event, which the next may add to.
    open: Option<Event>,
    /// The kind and length of the present run of like events.
    run: Option<Routine>,
    run_length: usize,
    /// What was left out of that run, by verb.
    run_skipped: BTreeMap<String, usize>,
    /// Calls that were never events, by package.
    folded: BTreeMap<String, usize>,
}

/// `verdict` is that of verifying the log.
pub(super) fn write(out: &mut Out, log: &AuditLog, show_all: bool, verdict: &Result<u64>) -> io::Result<()> {
    let mut timeline = Timeline { show_all, ..Timeline::default() };
    for record in log.records().map_err(io::Error::other)? {
        let record = record.map_err(io::Error::other)?;
        if record["kind"] == "start" {
            write_heading(out, &record)?;
        } else {
            timeline.add(out, &record)?;
        }
    }
    timeline.close_event(out)?;
    timeline.close_run(out)?;
    out.line("", "")?;
    if !timeline.folded.is_empty() {
        out.line(DIM, format_args!("folded   {} (--all shows them)", tally(&timeline.folded)))?;
    }
    match verdict {
        Ok(records) => out.line(
            "",
            format_args!(
                "log      {}, {} verified",
                inert(&log.path().to_string_lossy()),
                count(*records as usize, "record")
            ),
        ),
        Err(error) => out.line(RED, format_args!("log      NOT VERIFIED: {}", inert(&error.to_string()))),
    }
}

fn write_heading(out: &mut Out, start: &Value) -> io::Result<()> {
    out.line(BOLD, format_args!("session  {}  {}", text_of(&start["session"]), text_of(&start["time"])))?;
    if start["program"].is_object() {
        out.line(
            "",
            format_args!(
                "program  {}  sha256 {}",
                text_of(&start["program"]["name"]),
                text_of(&start["program"]["sha256"])
            ),
        )?;
    }
    if start["parent"].is_string() {
        out.line("", format_args!("parent   {} ({})", text_of(&start["parent"]), text_of(&start["action"])))?;
    }
    if start["trigger"].is_string() {
        out.line("", format_args!("trigger  {}", text_of(&start["trigger"])))?;
    }
    let entries = |table: &str| start["policy"][table].as_array().into_iter().flatten();
    for dir in entries("dir") {
        out.line(
            "",
            format_args!(
                "granted  {} {} at {}",
                text_of(&dir["access"]),
                text_of(&dir["path"]),
                text_of(&dir["mount"])
            ),
        )?;
    }
    for rule in entries("http") {
        out.line("", format_args!("granted  HTTP to {}", text_of(&rule["host"])))?;
    }
    for tool in entries("tool") {
        out.line("", format_args!("granted  the tool {}", text_of(&tool["name"])))?;
    }
    out.line("", "")
}

impl Timeline {
    fn add(&mut self, out: &mut Out, record: &Value) -> io::Result<()> {
        let Some(event) = Event::of(record, self.show_all) else {
            let call = text_of(&record["call"]);
            *self.folded.entry(call.split('/').next().unwrap_or_default().to_owned()).or_default() += 1;
            return Ok(());
        };
        if !self.open.as_mut().is_some_and(|open| open.absorb(&event)) {
            self.close_event(out)?;
            self.open = Some(event);
        }
        Ok(())
    }

    fn close_event(&mut self, out: &mut Out) -> io::Result<()> {
        let Some(event) = self.open.take() else { return Ok(()) };
        if event.routine.is_none() || event.routine != self.run {
            self.close_run(out)?;
        }
        (self.run, self.run_length) = (event.routine, self.run_length + 1);
        if self.run_length > RUN_SHOWN {
            *self.run_skipped.entry(event.verb).or_default() += 1;
            return Ok(());
        }
        let size = event.bytes.map(|bytes| format!("  {}", rounded_size(bytes))).unwrap_or_default();
        let repeats = if event.repeats > 1 { format!("  ({} times)", event.repeats) } else { String::new() };
        let line = format!(
            "{:>9.3}s  {:<9} {}{size}{}{repeats}",
            event.ns as f64 / 1e9,
            event.verb,
            event.subject,
            event.detail
        );
        out.line(if event.is_alarming { RED } else { "" }, line.trim_end())
    }

    fn close_run(&mut self, out: &mut Out) -> io::Result<()> {
        self.run_length = 0;
        match std::mem::take(&mut self.run_skipped) {
            none if none.is_empty() => Ok(()),
            skipped => out.line(DIM, format_args!("{:>10}  and more: {}", "…", tally(&skipped))),
        }
    }
}

fn tally(counts: &BTreeMap<String, usize>) -> String {
    counts.iter().map(|(name, count)| format!("{count} {name}")).collect::<Vec<_>>().join(", ")
}
