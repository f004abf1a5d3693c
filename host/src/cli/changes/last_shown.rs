//! Which session's changes were shown last.
//!
//! `last` can come to mean another session between reading its changes and applying them. This mark
//! keeps a person from applying or discarding changes that they have not read.

use std::{fs, io};
use wasmhost_outside::{commit::Changes, home, home::Home};
use wasmhost_policy::{Error, ErrorKind, Result};

/// A file in the sessions' directory. It holds a session's id and one of the words below, which say
/// what state its changes were in when they were shown.
const MARK: &str = ".shown";
const HELD: &str = "held";
const RUNNING: &str = "running";
const OVER: &str = "over";
/// The showing began, and has not reached its end.
const BEGUN: &str = "begun";

/// Notes that showing has begun.
/// It comes before the output, which a pager can hold up for as long as it likes.
pub(super) fn note_start(home: &Home, changes: &Changes) -> io::Result<()> {
    write(home, changes, BEGUN)
}

/// Notes that `changes` were shown to their end.
pub(super) fn note(home: &Home, changes: &Changes) -> io::Result<()> {
    let stage = match changes {
        _ if changes.is_held() => HELD,
        _ if changes.is_running() => RUNNING,
        _ => OVER,
    };
    write(home, changes, stage)
}

fn write(home: &Home, changes: &Changes, stage: &str) -> io::Result<()> {
    let mark = format!("{} {stage}", changes.session());
    home::write_atomically(&home.sessions.join(MARK), mark.as_bytes()).map(drop)
}

/// Removes the mark once `settled` have been applied or discarded. A mark for another session stays
/// if that one's changes are still held, or may yet be.
pub(super) fn settle(home: &Home, settled: &Changes) {
    let is_over = |(shown, stage): (String, String)| {
        shown == settled.session()
            || ([HELD, OVER].contains(&&*stage) && !home.held.join(shown).exists())
    };
    if read(home).is_some_and(is_over) {
        _ = fs::remove_file(home.sessions.join(MARK));
    }
}

/// Refuses to `verb` what `query` has found, if that is `last` and something else was shown.
pub(super) fn require_seen(home: &Home, query: &str, changes: &Changes, verb: &str) -> Result<()> {
    let is_last = query.trim().eq_ignore_ascii_case("last") && changes.is_held();
    let (Some((shown, stage)), last) = (read(home).filter(|_| is_last), changes.session()) else {
        return Ok(());
    };
    let is_waiting = home.held.join(&shown).exists();
    // Either these are the changes that were read, or those that were have been settled since.
    if stage == HELD && (shown == last || !is_waiting) {
        return Ok(());
    }
    let message = if shown == last && stage == BEGUN {
        format!("the changes of session {last} were not shown to their end")
    } else if shown == last {
        format!("session {last} was shown while it ran, and may have changed more since")
    } else {
        format!(
            "`last` is now session {last}, but the changes that were shown last are those of \
             {shown}"
        )
    };
    let other = if is_waiting && shown != last {
        format!("; or `wasmhost changes {verb} {shown}`")
    } else {
        String::new()
    };
    Err(Error::new(ErrorKind::Input, message)
        .with_help(format!("read `wasmhost changes show {last}` first{other}")))
}

fn read(home: &Home) -> Option<(String, String)> {
    let mark = fs::read_to_string(home.sessions.join(MARK)).ok()?;
    mark.split_once(' ')
        .map(|(session, stage)| (session.to_owned(), stage.to_owned()))
}
