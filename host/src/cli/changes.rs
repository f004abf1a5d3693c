//! `wasmhost changes`.

use super::{
    args::Changes as Command,
    console::{self, BOLD, CYAN, DIM, GREEN, Out, RED},
};
use crate::{
    Change, ChangeKind, Changes, EntryType, Result, commit,
    host::State,
    session::TerminalFilter,
    text::{count, inert},
};
use std::{
    collections::HashSet,
    io::{self, Write},
    sync::Arc,
};

pub(super) async fn run(command: Command) -> Result<()> {
    let state = Arc::new(State::open(None)?);
    let open = |session: &str| Changes::open(state.clone(), session);
    let done = |verb: &str, changes: &Changes| {
        console::print(|out| writeln!(out, "{verb} {}", count(changes.list().len(), "change")))
    };
    match command {
        Command::Show { session, file: Some(path), .. } => {
            let bytes = open(&session)?.read(&path)?;
            let mut filter = TerminalFilter::default();
            console::print(|out| {
                if out.is_terminal {
                    out.write_all(&[filter.push(&bytes), filter.finish()].concat())
                } else {
                    out.write_all(&bytes)
                }
            })
        }
        Command::Show { session, summary, .. } => show(&open(&session)?, summary),
        Command::Apply { session, force } => {
            let changes = open(&session)?;
            if force { changes.clone().dangerous_overwrite() } else { changes.clone() }.apply().await?;
            done("applied", &changes)
        }
        Command::Discard { session } => {
            let changes = open(&session)?;
            changes.clone().discard().await?;
            done("discarded", &changes)
        }
        Command::Recover => {
            let recoveries = commit::recover_all(&state)?;
            console::print(|out| match &recoveries[..] {
                [] => writeln!(out, "there is nothing to recover"),
                some => some.iter().try_for_each(|recovery| writeln!(out, "{recovery}")),
            })
        }
    }
}

fn show(changes: &Changes, summary: bool) -> Result<()> {
    if changes.list().is_empty() {
        console::say(format_args!("session {} changed nothing", changes.session()));
        return Ok(());
    }
    if summary {
        return console::print(|out| write_summary(out, changes.list()));
    }
    let diff = changes.diff()?;
    console::print(
        |out| if out.is_terminal { write_for_a_person(out, &diff) } else { out.write_all(&diff) },
    )?;
    let unshown = diff.split(|byte| *byte == b'\n').filter(|line| line.starts_with(b"#")).count() - 1;
    if unshown > 0 {
        console::say(format_args!(
            "note: `git apply` skips the {} with a `#`; read those too",
            count(unshown, "line")
        ));
    }
    Ok(())
}

fn write_summary(out: &mut Out, changes: &[Change]) -> io::Result<()> {
    let moved_away: HashSet<&str> =
        changes.iter().filter_map(|change| change.renamed_from.as_deref()).collect();
    for change in changes.iter().filter(|change| !moved_away.contains(change.path.as_str())) {
        let suffix = match change.entry_type {
            EntryType::File => "",
            EntryType::Directory => "/",
            EntryType::Link => " (link)",
        };
        let path = inert(&change.path);
        match (&change.renamed_from, change.kind) {
            (Some(old), _) => out.line(CYAN, format_args!("renamed   {} -> {path}{suffix}", inert(old)))?,
            (None, ChangeKind::Added) => out.line(GREEN, format_args!("added     {path}{suffix}"))?,
            (None, ChangeKind::Modified) => out.line("", format_args!("modified  {path}{suffix}"))?,
            (None, ChangeKind::Deleted) => out.line(RED, format_args!("deleted   {path}{suffix}"))?,
        }
    }
    Ok(())
}

/// The diff in colour, with the guest's control characters escaped and binary data left out.
fn write_for_a_person(out: &mut Out, diff: &[u8]) -> io::Result<()> {
    let (mut in_hunk, mut in_binary) = (false, false);
    for line in String::from_utf8_lossy(diff).split_terminator('\n') {
        if in_binary {
            in_binary = !line.is_empty();
            continue;
        }
        in_hunk = line.starts_with("@@") || (in_hunk && line.starts_with(['+', '-', ' ', '\\']));
        in_binary = !in_hunk && line.starts_with("literal ");
        let style = match line.bytes().next() {
            Some(b'#') => DIM,
            _ if !in_hunk => BOLD,
            Some(b'@') => CYAN,
            Some(b'+') => GREEN,
            Some(b'-') => RED,
            _ => "",
        };
        let shown = line.split('\t').map(inert).collect::<Vec<_>>().join("\t");
        out.line(
            style,
            if in_binary { format!("{} bytes of binary data", &shown["literal ".len()..]) } else { shown },
        )?;
    }
    Ok(())
}
