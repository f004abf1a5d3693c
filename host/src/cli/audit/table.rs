//! Sessions, one on each line.

use crate::cli::console::{BOLD, CYAN, Out};
use std::io;
use wasmhost_outside::audit::SessionSummary;
use wasmhost_policy::text;
use wasmhost_protocol::report::Commit;

/// Each session comes with the lines to show below it.
pub(super) fn write<'a>(
    out: &mut Out,
    sessions: impl Iterator<Item = (&'a SessionSummary, &'a [String])>,
) -> io::Result<()> {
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
    let (rows, below): (Vec<[String; 7]>, Vec<_>) = std::iter::once((heading, &[][..]))
        .chain(sessions.map(|(summary, below)| (row(summary), below)))
        .unzip();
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
        for line in below[index] {
            out.line(CYAN, format_args!("  {}", text::inert(line)))?;
        }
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
