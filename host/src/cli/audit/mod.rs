//! `wasmhost audit`.

mod export;
mod table;

use super::{
    args::{Audit, Search},
    console, timeline,
};
use crate::assets;
use std::{io, io::Write, path::Path, time::Duration};
use wasmhost_outside::{
    audit,
    audit::{AuditKey, AuditLog, Exported, Query, StateDir},
    home::Home,
    waiting::Wait,
};
use wasmhost_policy::{Error, ErrorKind, Result, text};

pub(super) async fn run(command: Audit) -> Result<()> {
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
                    table::write(out, sessions.iter().map(|it| (it, &[][..])))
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
        Audit::Search(asked) => search(asked),
        Audit::Export(asked) => export::run(asked).await,
        Audit::Verify {
            session: None, key, ..
        } => verify_all(&key.map_or_else(own_key, AuditKey::load)?),
        Audit::Verify {
            session: Some(session),
            key,
            ..
        } => {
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
        Audit::Key { rotate } => {
            let state = StateDir::open(None)?;
            if rotate {
                state.key.rotate(&state.home)?;
                console::say(
                    "the key is replaced; give all of this to whoever verifies your logs elsewhere",
                );
            }
            console::print(|out| writeln!(out, "{}", state.key.public()))
        }
        Audit::Prune { older_than, all } => {
            let _wait = Wait::on("removing old logs");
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

fn search(asked: Search) -> Result<()> {
    let Search {
        host,
        read,
        wrote,
        denied,
        trigger,
        text,
        since,
        limit,
        json,
    } = asked;
    let limit = limit.map_or(0, usize::from);
    let query = Query {
        host,
        read,
        wrote,
        trigger,
        text,
        denied,
        since,
        limit,
    };
    let mut found = audit::search(&Home::open(None)?, &query)?;
    // As `list` has them, so that the newest stays on the screen.
    found.reverse();
    if found.is_empty() && !json {
        console::say("no session matches");
        return Ok(());
    }
    console::print(|out| match json {
        true => writeln!(
            out,
            "{}",
            text::inert_json(&serde_json::to_string_pretty(&found)?)
        ),
        false => table::write(out, found.iter().map(|it| (&it.summary, &it.matches[..]))),
    })
}

fn verify_all(key: &AuditKey) -> Result<()> {
    let _wait = Wait::on("verifying every log");
    let (home, mut sound, mut failed, mut running) = (Home::open(None)?, 0, 0, 0);
    for id in audit::logged_ids(&home)? {
        if !Exported::has_ended(&home, id.as_str()) {
            running += 1;
        } else if let Err(error) = AuditLog::of_session(&home, id.as_str()).verify(key) {
            console::error(&error);
            failed += 1;
        } else {
            sound += 1;
        }
    }
    if running > 0 {
        console::say(format!(
            "not checked: {} yet to end",
            text::count(running, "session")
        ));
    }
    if failed > 0 {
        let message = format!(
            "{failed} of {} did not verify",
            text::count(sound + failed, "log")
        );
        return Err(Error::new(ErrorKind::Tampered, message));
    }
    console::print(|out| {
        writeln!(
            out,
            "ok: {}, whole and unaltered",
            text::count(sound, "log")
        )
    })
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
