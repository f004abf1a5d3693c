//! `audit show`: a log as a timeline that a person can read.
//!
//! Calls that only keep the books (clocks, polls, drops) are counted at the end. Reads and writes
//! of one target are added up, and a long run of like events shows its first few.

mod event;
pub(super) mod records;
pub(super) mod rows;

use super::console::{BOLD, DIM, Out, RED};
use event::{Access, Event, Routine, shown, text_of};
use std::{collections::BTreeMap, io};
use wasmhost_outside::audit::AuditLog;
use wasmhost_policy::{
    Result,
    text::{count, inert},
    units::rounded_size,
};
use wasmhost_protocol::record::{Call, Line, PolicyJson, Record, Start};

/// How many like events in a row are shown before the rest are only counted.
const RUN_SHOWN: usize = 12;
/// The same for listings, and openings that came to nothing. An import makes many.
const LOOKS_SHOWN: usize = 4;

#[derive(Default)]
struct Timeline {
    show_all: bool,
    /// The last event, which the next may add to.
    open: Option<Event>,
    /// The kind of the present run of like events.
    run: Option<Routine>,
    /// How many it has shown, by `Event::kind`.
    run_shown: BTreeMap<(Access, String), usize>,
    /// What was left out of that run, by verb.
    run_skipped: BTreeMap<String, usize>,
    /// Calls that were never events, by package.
    folded: BTreeMap<String, usize>,
}

/// Writes the whole timeline. `verdict` is the result of verifying the log, and goes on the last
/// line: a log that fails is still shown.
pub(super) fn write(
    out: &mut Out,
    log: &AuditLog,
    show_all: bool,
    verdict: &Result<u64>,
) -> io::Result<()> {
    let mut timeline = Timeline {
        show_all,
        ..Timeline::default()
    };
    for line in log.lines().map_err(io::Error::other)? {
        let line = line.map_err(io::Error::other)?;
        match &line.record {
            Record::Start(start) => write_heading(out, start)?,
            _ => timeline.add(out, &line)?,
        }
    }
    timeline.close_event(out)?;
    timeline.close_run(out)?;
    out.line("", "")?;
    if !timeline.folded.is_empty() {
        out.line(
            DIM,
            format_args!("folded   {} (--all shows them)", tally(&timeline.folded)),
        )?;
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
        Err(error) => out.line(
            RED,
            format_args!("log      NOT VERIFIED: {}", inert(&error.to_string())),
        ),
    }
}

fn write_heading(out: &mut Out, start: &Start) -> io::Result<()> {
    let Start {
        session,
        time,
        program,
        parent,
        origin,
        action,
        trigger,
        caller,
        policy,
        ..
    } = start;
    out.line(
        BOLD,
        format_args!("session  {}  {}", shown(session), shown(time)),
    )?;
    if let Some(program) = program {
        out.line(
            "",
            format_args!(
                "program  {}  sha256 {}",
                shown(&program.name),
                shown(&program.sha256)
            ),
        )?;
    }
    if let Some(origin) = origin {
        out.line("", format_args!("origin   {}", shown(origin)))?;
    }
    if let Some(parent) = parent {
        out.line("", format_args!("parent   {} ({action})", shown(parent)))?;
    }
    if let Some(trigger) = trigger {
        out.line("", format_args!("trigger  {}", shown(trigger)))?;
    }
    if let Some(caller) = caller {
        out.line("", format_args!("caller   {}", shown(caller)))?;
    }
    if let Some(user) = &start.user {
        out.line("", format_args!("user     {}", shown(user)))?;
    }
    // Not parsed as a `Policy`: a sub-task's has tokens that no file could spell.
    let policy = policy
        .as_ref()
        .map(PolicyJson::to_value)
        .unwrap_or_default();
    let entries = |table: &str| policy[table].as_array().into_iter().flatten();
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
        out.line(
            "",
            format_args!("granted  HTTP to {}", text_of(&rule["host"])),
        )?;
    }
    for tool in entries("tool") {
        out.line(
            "",
            format_args!("granted  the tool {}", text_of(&tool["name"])),
        )?;
    }
    if let Some(on_install) = policy["packages"].get("on_install") {
        let on_install = text_of(on_install);
        out.line(
            "",
            format_args!("granted  packages, with on_install {on_install}"),
        )?;
    }
    out.line("", "")
}

impl Timeline {
    fn add(&mut self, out: &mut Out, line: &Line) -> io::Result<()> {
        let Some(event) = Event::of(line, self.show_all) else {
            if let Record::Call(Call { call, .. }) = &line.record {
                *self
                    .folded
                    .entry(shown(call.split('/').next().unwrap_or_default()))
                    .or_default() += 1;
            }
            return Ok(());
        };
        if !self.open.as_mut().is_some_and(|open| open.absorb(&event)) {
            self.close_event(out)?;
            self.open = Some(event);
        }
        Ok(())
    }

    fn close_event(&mut self, out: &mut Out) -> io::Result<()> {
        let Some(event) = self.open.take() else {
            return Ok(());
        };
        if event.routine.is_none() || event.routine != self.run {
            self.close_run(out)?;
        }
        self.run = event.routine;
        let kind = event.kind();
        let most = if kind.0 == Access::Look {
            LOOKS_SHOWN
        } else {
            RUN_SHOWN
        };
        if self
            .run_shown
            .get(&kind)
            .map_or(self.run_shown.len() >= RUN_SHOWN, |shown| *shown >= most)
        {
            *self.run_skipped.entry(event.verb).or_default() += 1;
            return Ok(());
        }
        *self.run_shown.entry(kind).or_default() += 1;
        let size = event
            .bytes
            .map(|bytes| format!("  {}", rounded_size(bytes)))
            .unwrap_or_default();
        let repeats = if event.repeats > 1 {
            format!("  ({} times)", event.repeats)
        } else {
            String::new()
        };
        let process = event
            .process
            .map(|process| format!("[{process}] "))
            .unwrap_or_default();
        let line = format!(
            "{:>9.3}s  {:<9} {process}{}{size}{}{repeats}",
            event.ns as f64 / 1e9,
            event.verb,
            event.subject,
            event.detail
        );
        out.line(if event.is_alarming { RED } else { "" }, line.trim_end())
    }

    fn close_run(&mut self, out: &mut Out) -> io::Result<()> {
        self.run_shown.clear();
        match std::mem::take(&mut self.run_skipped) {
            none if none.is_empty() => Ok(()),
            skipped => out.line(
                DIM,
                format_args!("{:>10}  and more: {}", "…", tally(&skipped)),
            ),
        }
    }
}

fn tally(counts: &BTreeMap<String, usize>) -> String {
    counts
        .iter()
        .map(|(name, count)| format!("{count} {name}"))
        .collect::<Vec<_>>()
        .join(", ")
}
