//! `wasmhost replay`.

use super::{
    args::Replay,
    audit::{find_log, own_key},
    console, status,
};
use crate::session;
use serde::Serialize;
use serde_json::{Value, json};
use std::{io::Write, sync::Arc};
use wasmhost_outside::{
    audit::{AuditKey, Recording},
    waiting::Wait,
};
use wasmhost_policy::{Error, ErrorKind, Result, text};
use wasmhost_protocol::seam::{FIRST_PROCESS, Played};

/// The first call that is not as it was.
#[derive(Serialize)]
struct Difference {
    process: u32,
    command: String,
    /// Among the calls of that process, from 1.
    call: u64,
    /// Its record. `None` if the process had ended there, or the call is in an origin's log.
    recorded: Option<Value>,
    replayed: String,
}

pub(super) async fn run(
    Replay {
        session,
        key,
        json,
        wall,
    }: Replay,
) -> Result<u8> {
    let key = key.map_or_else(own_key, AuditKey::load)?;
    let wait = Wait::on("playing the recording");
    let recording = Arc::new(Recording::sealed(find_log(&session)?, &key)?);
    if recording.processes.is_empty() {
        let message = format!("session {} ran no guest", recording.terms.session);
        return Err(
            Error::new(ErrorKind::Input, message).with_help("`wasmhost audit show` says why")
        );
    }
    let host = wall.host()?;
    let played = session::play(&host.services, &recording).await;
    host.shutdown().await;
    drop(wait);
    let played = played?;
    let difference = (played.last())
        .and_then(|(id, played)| difference(&recording, *id, played).transpose())
        .transpose()?;
    let own_calls = |(id, played): &(u32, Played)| {
        (played.calls).saturating_sub(recording.processes[id].inherited_calls)
    };
    let calls: u64 = played.iter().map(own_calls).sum();
    let end = recording.end.as_ref();
    let logged = end
        .and_then(|end| end.usage)
        .map_or(0, |usage| usage.host_calls);
    let changes = end.map_or(0, |end| end.changes);
    let is_same = difference.is_none() && calls == logged;
    if json {
        let verdict = json!({
            "session": recording.terms.session, "same": is_same, "processes": played.len(),
            "calls": calls, "logged_calls": logged, "changes": changes, "difference": difference,
        });
        console::print(|out| writeln!(out, "{}", text::inert_json(&format!("{verdict:#}"))))?;
    } else if is_same {
        session::print_output(&recording)?;
        console::say(format_args!(
            "the replay is the same: {} by {}, with the same output and {}",
            text::count(calls as usize, "call"),
            if played.len() == 1 {
                "1 process".to_owned()
            } else {
                format!("{} processes", played.len())
            },
            text::count(changes as usize, "change"),
        ));
    } else {
        console::say(describe(difference.as_ref(), calls, logged, &recording));
    }
    Ok(if is_same { 0 } else { status::UNVERIFIED })
}

fn difference(recording: &Recording, id: u32, played: &Played) -> Result<Option<Difference>> {
    let (Some(replayed), process) = (played.instead.clone(), &recording.processes[&id]) else {
        return Ok(None);
    };
    let is_its_call = |record: &Value| {
        record["kind"] == "call"
            && record["process"].as_u64().unwrap_or(FIRST_PROCESS.into()) == u64::from(id)
    };
    let mut calls = recording.log.records()?.flatten().filter(is_its_call);
    let logged_before = played.calls.checked_sub(process.inherited_calls);
    Ok(Some(Difference {
        process: id,
        command: process.command.clone(),
        call: played.calls.saturating_add(1),
        recorded: logged_before.and_then(|count| calls.nth(count as usize)),
        replayed,
    }))
}

fn describe(
    difference: Option<&Difference>,
    calls: u64,
    logged: u64,
    recording: &Recording,
) -> String {
    let Some(Difference {
        process,
        command,
        call,
        recorded,
        replayed,
    }) = difference
    else {
        return format!(
            "the recording has {calls} of the log's {logged} calls, since its worker was lost; those are the same"
        );
    };
    let recorded = recorded
        .as_ref()
        .map_or("no call in this log".to_owned(), |it| {
            let call = json!({ "call": it["call"], "args": it["args"] }).to_string();
            format!("{} (record {})", text::shorten(&call, 4096), it["seq"])
        });
    let cause = match recording.has_blanks() {
        true => "\n  the guest had come by a token's text, which is blanked in the recording",
        false => "",
    };
    format!(
        "the replay differs at call {call} of process {process} ({command})\n  recorded: {recorded}\n  replayed: {replayed}{cause}"
    )
}
