//! `audit export`.

use crate::cli::{
    args::{Export, ExportFormat},
    console,
};
use std::{
    io::{self, Write},
    time::Duration,
};
use wasmhost_outside::{
    audit::{self, Cursor, Exported, StateDir},
    net::Network,
    otlp::Collector,
    waiting::Wait,
};
use wasmhost_policy::{Error, ErrorKind, Result, text};

const POLL: Duration = Duration::from_secs(1);
/// So many sessions at most are sent again after a failure.
const SESSIONS_AT_ONCE: usize = 100;

struct Exporter {
    state: StateDir,
    /// `None` for stdout.
    collector: Option<Collector>,
    with_calls: bool,
}

pub(super) async fn run(args: Export) -> Result<()> {
    let collector = match (args.format, &args.endpoint) {
        (ExportFormat::Otlp, url) => Some(Collector::new(
            Network::from_env()?,
            url.as_deref(),
            if args.follow { usize::MAX } else { 3 },
            |warning| console::say(format!("warning: {warning}")),
        )?),
        (ExportFormat::Jsonl, None) => None,
        (ExportFormat::Jsonl, Some(_)) => {
            return Err(
                Error::new(ErrorKind::Input, "--endpoint is for a collector")
                    .with_help("add --format otlp"),
            );
        }
    };
    let (state, name) = (
        StateDir::open(None)?,
        args.cursor.or(collector.as_ref().map(Collector::url)),
    );
    let _wait = (collector.as_ref()).map(|_| Wait::on("sending logs to the collector"));
    let home = state.home.clone();
    let mut exporter = Exporter {
        state,
        collector,
        with_calls: !args.no_calls,
    };
    if !args.sessions.is_empty() {
        let ids: Result<Vec<_>> = args
            .sessions
            .iter()
            .map(|it| audit::find_session(&home, it))
            .collect();
        return exporter
            .give(ids?.iter().map(String::as_str))
            .await
            .map(drop);
    }
    let (mut cursor, mut given) = (Cursor::open(&home, name.as_deref())?, 0);
    args.since
        .iter()
        .try_for_each(|age| cursor.skip_older_than(&home, *age))?;
    loop {
        for ids in cursor.waiting(&home)?.chunks(SESSIONS_AT_ONCE) {
            if !exporter.give(ids.iter().map(|id| id.as_str())).await? {
                return Ok(());
            }
            cursor.mark_given(ids)?;
            given += ids.len();
        }
        if !args.follow {
            break;
        }
        tokio::time::sleep(POLL).await;
    }
    if let Some(collector) = &exporter.collector {
        console::say(format!(
            "sent {} to {}",
            text::count(given, "session"),
            collector.origin()
        ));
    }
    Ok(())
}

impl Exporter {
    /// False if whoever read stdout has gone.
    async fn give(&mut self, ids: impl Iterator<Item = &str>) -> Result<bool> {
        let key = self.state.key.public();
        let sessions = ids.map(|id| Exported::open(&self.state.home, id, &key));
        let Some(collector) = &mut self.collector else {
            let mut is_written = false;
            console::print(|out| {
                for session in sessions {
                    for record in session.map_err(io::Error::other)?.records(self.with_calls) {
                        let json = serde_json::to_string(&record.map_err(io::Error::other)?)?;
                        writeln!(out, "{}", text::inert_json(&json))?;
                    }
                }
                out.flush().map(|()| is_written = true)
            })?;
            return Ok(is_written);
        };
        for session in sessions {
            collector.add(&session?, self.with_calls).await?;
        }
        collector.flush().await.map(|()| true)
    }
}
