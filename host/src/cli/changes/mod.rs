//! `wasmhost changes`.

mod last_shown;
mod render;

use super::{args::Changes as Command, console, signals::Signals, status};
use std::{io::Write, sync::Arc};
use tokio_util::sync::CancellationToken;
use wasmhost_outside::{audit::StateDir, commit, commit::Changes};
use wasmhost_policy::{
    Result, describe_io,
    text::{count, visible},
};

pub(super) async fn run(command: Command) -> Result<u8> {
    let state = Arc::new(StateDir::open(None)?);
    let open_to = |verb: &str, query: &str| {
        let changes = Changes::open(state.clone(), query)?;
        last_shown::require_seen(&state.home, query, &changes, verb).map(|()| changes)
    };
    match command {
        Command::Show {
            session,
            file,
            summary,
        } => {
            let changes = Changes::open(state.clone(), &session)?;
            let begun = last_shown::note_start(&state.home, &changes);
            show(&changes, file, summary)?;
            if let Err(cause) = begun.and_then(|()| last_shown::note(&state.home, &changes)) {
                let cause = describe_io(&cause);
                console::say(format_args!(
                    "warning: use its id and not `last`, because the state directory is not \
                     writable: {cause}"
                ));
            }
            Ok(0)
        }
        Command::List { json } => {
            let held = Changes::all_held(&state)?;
            if held.is_empty() && !json {
                console::say("no changes are held");
                return Ok(0);
            }
            console::print(|out| render::write_held(out, &held, json)).map(|()| 0)
        }
        Command::Apply {
            session,
            force,
            only,
            branch,
            message,
        } => {
            let mut changes = open_to("apply", &session)?;
            if force {
                changes = changes.dangerous_overwrite();
            }
            if !only.is_empty() {
                changes = changes.only(&only)?;
            }
            let status = match branch {
                Some(branch) => commit_to(&branch, message.as_deref(), changes.clone()).await?,
                None => apply(changes.clone()).await?,
            };
            let session = changes.session();
            match Changes::open(state.clone(), session)
                .ok()
                .filter(Changes::is_held)
            {
                _ if status != 0 => {}
                Some(rest) => console::say(format_args!(
                    "still held: {}; see `wasmhost changes show {session}`",
                    count(rest.list().len(), "change")
                )),
                None => last_shown::settle(&state.home, &changes),
            }
            Ok(status)
        }
        Command::Discard { session } => {
            // While `_deferred` listens, a first signal does not cut the work short.
            let (changes, _deferred) = (open_to("discard", &session)?, Signals::watch(true)?);
            changes.clone().discard().await?;
            last_shown::settle(&state.home, &changes);
            print_done("discarded", &changes)
        }
        Command::Recover => {
            let _deferred = Signals::watch(true)?;
            let recoveries = commit::recover_all(&state)?;
            console::print(|out| match &recoveries[..] {
                [] => writeln!(out, "there is nothing to recover"),
                some => some
                    .iter()
                    .try_for_each(|recovery| writeln!(out, "{recovery}")),
            })?;
            Ok(if recoveries.iter().any(|recovery| recovery.is_mixed) {
                status::FAILED
            } else {
                0
            })
        }
    }
}

/// A signal asks the commit to stop, and does not kill the process in the middle of it.
async fn apply(changes: Changes) -> Result<u8> {
    let (signals, cancel) = (Signals::watch(true)?, CancellationToken::new());
    let (arrival, cancelling) = (signals.clone().arrival(), cancel.clone());
    tokio::spawn(async move {
        arrival.await;
        cancelling.cancel();
    });
    match changes.clone().apply_unless(cancel.clone()).await {
        Ok(()) => print_done("applied", &changes),
        Err(error) if cancel.is_cancelled() => {
            console::error(&error);
            Ok(signals.exit_status())
        }
        Err(error) => Err(error),
    }
}

async fn commit_to(branch: &str, message: Option<&str>, changes: Changes) -> Result<u8> {
    let _deferred = Signals::watch(true)?;
    let commit = changes.commit_to_branch(branch, message).await?;
    console::print(|out| {
        writeln!(
            out,
            "committed {commit:.12} to the new branch {}",
            visible(branch)
        )
    })
    .map(|()| 0)
}

fn print_done(verb: &str, changes: &Changes) -> Result<u8> {
    console::print(|out| writeln!(out, "{verb} {}", count(changes.list().len(), "change")))
        .map(|()| 0)
}

fn show(changes: &Changes, file: Option<String>, summary: bool) -> Result<()> {
    let (session, mut caveats) = (changes.session(), render::Caveats::default());
    match file {
        Some(path) => {
            let bytes = changes.reader(&path)?;
            return console::print(|out| render::write_file(out, bytes));
        }
        None if changes.list().is_empty() && !changes.is_running() => {
            console::say(format_args!("session {session} changed nothing"))
        }
        None if summary => console::print(|out| {
            render::write_summary(out, changes.list())?;
            changes
                .history()
                .iter()
                .try_for_each(|line| out.line("", line))
        })?,
        None => {
            let diff = changes.diff_reader()?;
            console::print(|out| render::write_diff(out, diff, &mut caveats))?
        }
    }
    let notes = count(caveats.notes, "line");
    let remarks = [
        (caveats.notes > 0)
            .then(|| format!("note: `git apply` skips the {notes} with a `#`; read those too")),
        caveats.has_raw_controls.then(|| {
            "note: the diff holds control characters, which can hide text; on a terminal, wasmhost \
             escapes them"
                .to_owned()
        }),
        changes.is_running().then(|| {
            format!(
                "session {session} is still running, and has shown {} so far",
                count(changes.list().len(), "change")
            )
        }),
        match changes.refusal() {
            Some(why) => Some(format!("these changes are refused: {}", visible(why))),
            None => changes
                .is_held()
                .then(|| format!("to apply: wasmhost changes apply {session}")),
        },
    ];
    remarks.into_iter().flatten().for_each(console::say);
    Ok(())
}
