//! Changes as a person reads them. Nothing that the guest wrote can colour, move or hide any text
//! here.

use crate::cli::console::{BOLD, CYAN, GREEN, Out, RED};
use std::{
    collections::HashSet,
    io,
    io::{BufRead, BufReader, Read, Write},
};
use wasmhost_outside::commit::{Changes, NOT_SHOWN};
use wasmhost_policy::text::{count, inert_json, lossless, shorten, visible};
use wasmhost_protocol::report::{Change, ChangeKind, EntryType};

/// A longer line of a file is written in pieces.
const MAX_PIECE_BYTES: u64 = 1 << 20;

/// What a reader of a diff should be told afterwards.
#[derive(Default)]
pub(super) struct Caveats {
    /// How many lines start with `#`, apart from the diff's first. `git apply` skips them.
    pub(super) notes: usize,
    /// The diff went out unescaped, with characters in it that could hide text on a screen.
    pub(super) has_raw_controls: bool,
}

pub(super) fn write_held(out: &mut Out, held: &[Changes], as_json: bool) -> io::Result<()> {
    if as_json {
        let describe = |changes: &Changes| {
            serde_json::json!({
                "session": changes.session(),
                "trigger": changes.trigger(),
                "changes": changes.list(),
                "history": changes.history(),
                "refusal": changes.refusal(),
            })
        };
        let text = serde_json::to_string_pretty(&Vec::from_iter(held.iter().map(describe)))?;
        return writeln!(out, "{}", inert_json(&text));
    }
    for changes in held {
        let mut paths = Vec::from_iter(changes.list().iter().take(3).map(|change| &*change.path));
        paths.extend((changes.list().len() > paths.len()).then_some("…"));
        let refused = if changes.refusal().is_some() {
            ", REFUSED"
        } else {
            ""
        };
        let trigger = changes
            .trigger()
            .map(|it| format!("  for: {}", visible(&shorten(it, 80))));
        out.line(
            BOLD,
            format_args!(
                "{}  {}{refused}{}",
                changes.session(),
                count(changes.list().len(), "change"),
                trigger.unwrap_or_default()
            ),
        )?;
        out.line(
            "",
            format_args!("  {}", visible(&shorten(&paths.join(", "), 200))),
        )?;
    }
    Ok(())
}

pub(super) fn write_summary(out: &mut Out, changes: &[Change]) -> io::Result<()> {
    // A rename gets one line, so the deletion of its old path is left out.
    let moved_away: HashSet<&str> = changes
        .iter()
        .filter_map(|change| change.renamed_from.as_deref())
        .collect();
    for change in changes
        .iter()
        .filter(|change| !moved_away.contains(change.path.as_str()))
    {
        let suffix = match change.entry_type {
            EntryType::Directory => "/",
            EntryType::Link => " (link)",
            _ => "",
        };
        let path = visible(&change.path);
        match (&change.renamed_from, change.kind) {
            (Some(old), _) => out.line(
                CYAN,
                format_args!("renamed   {} -> {path}{suffix}", visible(old)),
            )?,
            (None, ChangeKind::Added) => {
                out.line(GREEN, format_args!("added     {path}{suffix}"))?
            }

            (None, ChangeKind::Deleted) => {
                out.line(RED, format_args!("deleted   {path}{suffix}"))?
            }
            (None, kind) => out.line("", format_args!("{kind}  {path}{suffix}"))?,
        }
    }
    Ok(())
}

/// Writes a held file byte for byte, except that a terminal gets it escaped.
pub(super) fn write_file(out: &mut Out, mut bytes: impl Read) -> io::Result<()> {
    if !out.is_terminal {
        return io::copy(&mut bytes, out).map(drop);
    }
    let (mut reader, mut piece) = (BufReader::new(bytes), Vec::new());
    while reader
        .by_ref()
        .take(MAX_PIECE_BYTES)
        .read_until(b'\n', &mut piece)?
        > 0
    {
        let line = piece.strip_suffix(b"\r\n").or(piece.strip_suffix(b"\n"));
        write!(
            out,
            "{}{}",
            escaped(line.unwrap_or(&piece)),
            if line.is_some() { "\n" } else { "" }
        )?;
        piece.clear();
    }
    Ok(())
}

/// Byte for byte, except that a terminal gets it in colour, escaped, and without binary data.
pub(super) fn write_diff(out: &mut Out, diff: impl Read, caveats: &mut Caveats) -> io::Result<()> {
    let (mut in_hunk, mut in_data, mut data_blocks) = (false, false, 0);
    for (index, line) in BufReader::new(diff).split(b'\n').enumerate() {
        let line = line?;
        caveats.notes += usize::from(index > 0 && line.starts_with(b"#") && !in_data);
        if !out.is_terminal {
            let text = line.strip_suffix(b"\r").unwrap_or(&line);
            caveats.has_raw_controls |= text.iter().any(|byte| matches!(byte, 0x08 | b'\r' | 0x1b));
            out.write_all(&line).and_then(|()| out.write_all(b"\n"))?;
            continue;
        }
        // Git's binary data runs from a `literal` line to the next empty one.
        if in_data {
            in_data = !line.is_empty();
            continue;
        }
        in_hunk = line.starts_with(b"@@")
            || (in_hunk && line.first().is_some_and(|first| b"+- \\".contains(first)));
        data_blocks = if line.starts_with(b"diff ") {
            0
        } else {
            data_blocks
        };
        if let Some(size) = line.strip_prefix(b"literal ") {
            // The second block is the old content.
            if data_blocks == 0 {
                out.line(
                    BOLD,
                    format_args!("{} bytes of binary data, {NOT_SHOWN}", escaped(size)),
                )?;
            }
            (in_data, data_blocks) = (true, data_blocks + 1);
            continue;
        }
        let style = match line.first() {
            _ if !in_hunk => BOLD,
            Some(b'@') => CYAN,
            Some(b'+') => GREEN,
            Some(b'-') => RED,
            _ => "",
        };
        out.line(style, escaped(&line))?;
    }
    Ok(())
}

/// Tabs are kept, so that indented code still reads as it should.
fn escaped(line: &[u8]) -> String {
    lossless(line)
        .split('\t')
        .map(visible)
        .collect::<Vec<_>>()
        .join("\t")
}
