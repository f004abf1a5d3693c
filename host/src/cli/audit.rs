//! `wasmhost audit`.

use super::{
    args::Audit,
    console,
    console::{BOLD, Out},
    timeline,
};
use crate::assets;
use std::{io, io::Write, path::Path, time::Duration};
use wasmhost_outside::{
    audit,
    audit::{AuditKey, AuditLog, SessionSummary, StateDir},
    home::Home,
};
use wasmhost_policy::{Result, text};
use wasmhost_protocol::report::Commit;

pub(super) fn run(command: Audit) -> Result<()> {
    match command {
        Audit::List { limit, all, json } => {
            let sessions =
                audit::list_sessions(&Home::open(None)?, if all { usize::MAX } else { limit })?;
            if sessions.is_empty() && !json {
                console::say("there are no sessions yet; run one with `wasmhost exec`");
                return Ok(());
            }
            console::print(|out| {
                if json {
                    writeln!(
                        out,
                        "{}",
                        text::inert_json(&serde_json::to_string_pretty(&sessions)?)
                    )
                } else {
                    write_table(out, &sessions)
                }
            })
        }
        Audit::Show {
            session,
            json: true,
            ..
        } => {
            let mut records = find_log(&session)?.records()?;
            console::print(|out| {
                records.try_for_each(|record| {
                    writeln!(
                        out,
                        "{}",
                        text::inert_json(&record.map_err(io::Error::other)?.to_string())
                    )
                })
            })
        }
        Audit::Show { session, all, .. } => {
            let log = find_log(&session)?;
            let verdict = own_key().and_then(|key| log.verify(&key));
            console::print(|out| timeline::write(out, &log, all, &verdict))
        }
        Audit::Verify { session, key } => {
            let log = find_log(&session)?;
            let records = log.verify(&key.map_or_else(own_key, AuditKey::load)?)?;
            console::print(|out| {
                writeln!(
                    out,
                    "ok: {} is whole and unaltered ({records} records)",
                    text::inert(&log.path().to_string_lossy())
                )
            })
        }
        Audit::Schema => console::print(|out| {
            assets::under("audit").try_for_each(|(_, schema)| out.write_all(schema))
        }),
        Audit::Key => own_key().and_then(|key| console::print(|out| writeln!(out, "{key}"))),
        Audit::Prune { older_than, all } => {
            let removed = audit::prune(
                &Home::open(None)?,
                if all { Duration::ZERO } else { older_than },
            )?;
            console::print(|out| {
                writeln!(
                    out,
                    "removed the logs of {}",
                    text::count(removed, "session")
                )
            })
        }
    }
}

/// Opens a log by its path, or by a session's id. A path needs no state directory, so that an
/// auditor can verify a copy anywhere.
pub(super) fn find_log(session: &str) -> Result<AuditLog> {
    // No id has either character.
    if session.contains(['/', '.']) {
        return AuditLog::open(session);
    }
    let home = Home::open(None)?;
    match audit::find_session(&home, session) {
        Ok(id) => Ok(AuditLog::of_session(&home, &id)),
        Err(_) if Path::new(session).exists() => AuditLog::open(session),
        Err(error) => Err(error),
    }
}

pub(super) fn own_key() -> Result<AuditKey> {
    Ok(StateDir::open(None)?.key.public())
}

fn write_table(out: &mut Out, sessions: &[SessionSummary]) -> io::Result<()> {
    let heading = [
        "SESSION",
        "STARTED (UTC)",
        "PROGRAM",
        "OUTCOME",
        "DENIED",
        "CHANGES",
        "TRIGGER",
    ]
    .map(str::to_owned);
    let rows: Vec<[String; 7]> = std::iter::once(heading)
        .chain(sessions.iter().map(row))
        .collect();
    let widths: [usize; 7] = std::array::from_fn(|column| {
        rows.iter()
            .map(|row| row[column].chars().count())
            .max()
            .unwrap_or(0)
    });
    for (index, row) in rows.iter().enumerate() {
        let cells: Vec<String> = row
            .iter()
            .zip(widths)
            .map(|(cell, width)| format!("{cell:width$}"))
            .collect();
        out.line(
            if index == 0 { BOLD } else { "" },
            cells.join("  ").trim_end(),
        )?;
    }
    Ok(())
}

fn row(summary: &SessionSummary) -> [String; 7] {
    let follow_up = summary
        .action
        .as_ref()
        .zip(summary.parent.as_ref())
        .map(|(action, parent)| format!("({action} {parent})"));
    let outcome = match (summary.outcome, summary.exit_code) {
        (Some(outcome), Some(code)) => format!("{outcome} {code}"),
        (Some(outcome), None) => outcome.to_string(),
        (None, _) => if summary.running {
            "running"
        } else {
            "unsealed"
        }
        .to_owned(),
    };
    let changes = match summary.commit {
        _ if summary.held => format!("{} held", summary.changes),
        // They are held no longer, and a later line says what became of them.
        Some(Commit::Held | Commit::Conflict) if summary.parent.is_none() => {
            format!("{} reviewed", summary.changes)
        }
        Some(commit) => format!("{} {commit}", summary.changes),
        None => "-".to_owned(),
    };
    let time = summary
        .time
        .as_deref()
        // As far as the seconds.
        .and_then(|time| time.get(..19))
        .unwrap_or_default()
        .replace('T', " ");
    let program = summary.program.clone().or(follow_up).unwrap_or_default();
    [
        summary.session.clone(),
        time,
        program,
        outcome,
        summary.denials.to_string(),
        changes,
        summary.trigger.clone().unwrap_or_default(),
    ]
    .map(|cell| text::inert(&text::shorten(&cell, 60)).into_owned())
}
