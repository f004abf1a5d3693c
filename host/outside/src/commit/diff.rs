//! One file's change, in the form that `git apply` reads.

use super::binary_patch;
use similar::{Algorithm, DiffTag};
use std::{io::Write, time::Instant};
use wasmhost_policy::text::{is_active, is_unseen};

/// As in git.
const CONTEXT_LINES: usize = 3;
/// Comparing costs memory for each line. Past this, the diff replaces the whole file.
const MAX_COMPARED_LINES: usize = 400_000;

/// One version of a file.
pub(super) struct Side {
    pub(super) path: String,
    pub(super) mode: Mode,
    pub(super) bytes: Vec<u8>,
    /// A new link gives it another name, under which it could be run.
    pub(super) is_linked_to: bool,
}

impl Side {
    fn is_data(&self) -> bool {
        self.mode == Mode::Plain
            && !self.is_linked_to
            && binary_patch::is_only_data(&self.path, &self.bytes)
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Mode {
    Plain = 0o100644,
    Executable = 0o100755,
    Link = 0o120000,
}

impl Mode {
    /// Git looks only at whether the owner may run the file.
    pub(super) fn of_file(mode: u32) -> Self {
        if mode & 0o100 == 0 {
            Self::Plain
        } else {
            Self::Executable
        }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Options {
    /// Past this the diff is still right, but may be longer than it need be.
    pub(super) deadline: Instant,
    /// Whether the repository that the diff is for names its objects by SHA-256, and not SHA-1.
    pub(super) uses_sha256: bool,
}

/// Whether the change is written as a binary patch. Any other is lines of text, whatever bytes they
/// hold.
pub(super) fn is_binary(old: Option<&Side>, new: Option<&Side>) -> bool {
    // Text that is turned into data would still be run by whatever ran it before.
    new.or(old).is_some_and(Side::is_data)
        && old.is_none_or(|old| old.bytes.is_empty() || old.bytes.contains(&0))
}

/// Whether the change is written as a deletion and then an addition.
pub(super) fn is_replacement(old: &Side, new: &Side) -> bool {
    // Data that could now be run is shown whole, since no earlier diff has shown it.
    (old.mode == Mode::Link) != (new.mode == Mode::Link) || (old.is_data() && !new.is_data())
}

/// Appends the change from `old` to `new`, or nothing if they are alike. `None` is a file that does
/// not exist. The caller splits a change for which `is_replacement` holds.
pub(super) fn write_diff(
    out: &mut Vec<u8>,
    old: Option<&Side>,
    new: Option<&Side>,
    options: Options,
) -> std::io::Result<()> {
    let (Some(first), Some(last)) = (old.or(new), new.or(old)) else {
        return Ok(());
    };
    let (old_bytes, new_bytes) = (
        old.map_or(&[][..], |side| &side.bytes),
        new.map_or(&[][..], |side| &side.bytes),
    );
    let is_renamed = first.path != last.path;
    if old.is_some()
        && new.is_some()
        && old_bytes == new_bytes
        && first.mode == last.mode
        && !is_renamed
    {
        return Ok(());
    }
    writeln!(
        out,
        "diff --git {} {}",
        quote("a/", &first.path),
        quote("b/", &last.path)
    )?;
    match (old, new) {
        (None, _) => writeln!(out, "new file mode {:o}", last.mode as u32)?,
        (_, None) => writeln!(out, "deleted file mode {:o}", first.mode as u32)?,
        _ if first.mode != last.mode => writeln!(
            out,
            "old mode {:o}\nnew mode {:o}",
            first.mode as u32, last.mode as u32
        )?,
        _ => {}
    }
    if is_renamed {
        writeln!(
            out,
            "rename from {}\nrename to {}",
            quote("", &first.path),
            quote("", &last.path)
        )?;
    }
    if old_bytes == new_bytes {
        return Ok(());
    }
    if is_binary(old, new) {
        let [old, new] = [old, new].map(|side| side.map(|side| &side.bytes[..]));
        return binary_patch::write(out, old, new, options.uses_sha256);
    }
    for (marker, prefix, side) in [("---", "a/", old), ("+++", "b/", new)] {
        match side {
            // The tab tells `patch` where a name with spaces ends.
            Some(side) => writeln!(
                out,
                "{marker} {}{}",
                quote(prefix, &side.path),
                if side.path.contains(' ') { "\t" } else { "" }
            )?,
            None => writeln!(out, "{marker} /dev/null")?,
        }
    }
    write_hunks(out, old_bytes, new_bytes, options.deadline)
}

fn write_hunks(
    out: &mut Vec<u8>,
    old: &[u8],
    new: &[u8],
    deadline: Instant,
) -> std::io::Result<()> {
    let [old_len, new_len] = [old, new].map(|bytes| lines(bytes).count());
    if old_len + new_len > MAX_COMPARED_LINES {
        writeln!(
            out,
            "@@ -{} +{} @@",
            position(0, old_len),
            position(0, new_len)
        )?;
        write_lines(out, b'-', lines(old));
        write_lines(out, b'+', lines(new));
        return Ok(());
    }
    let [old, new]: [Vec<&[u8]>; 2] = [old, new].map(|bytes| lines(bytes).collect());
    let ops = similar::capture_diff_slices_deadline(Algorithm::Myers, &old, &new, Some(deadline));
    // Counted here, because the positions in `ops` are not always exact for the side that an op
    // leaves alone.
    let mut shift = 0;
    for hunk in similar::group_diff_ops(ops, CONTEXT_LINES) {
        let old_start = hunk
            .iter()
            .find(|op| !op.old_range().is_empty())
            .map_or(0, |op| op.old_range().start);
        let old_len: usize = hunk.iter().map(|op| op.old_range().len()).sum();
        let new_len: usize = hunk.iter().map(|op| op.new_range().len()).sum();
        writeln!(
            out,
            "@@ -{} +{} @@",
            position(old_start, old_len),
            position(old_start.saturating_add_signed(shift), new_len)
        )?;
        shift += new_len as isize - old_len as isize;
        for op in hunk {
            if op.tag() == DiffTag::Equal {
                write_lines(out, b' ', old[op.old_range()].iter().copied());
            } else {
                write_lines(out, b'-', old[op.old_range()].iter().copied());
                write_lines(out, b'+', new[op.new_range()].iter().copied());
            }
        }
    }
    Ok(())
}

/// Lines count from 1, but an empty range names the line before it.
fn position(start: usize, lines: usize) -> String {
    match lines {
        0 => format!("{start},0"),
        1 => (start + 1).to_string(),
        _ => format!("{},{lines}", start + 1),
    }
}

/// Not `similar`'s own lines, which also end at a lone carriage return where git's do not.
fn lines(bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    bytes.split_inclusive(|byte| *byte == b'\n')
}

fn write_lines<'a>(out: &mut Vec<u8>, marker: u8, lines: impl Iterator<Item = &'a [u8]>) {
    for line in lines {
        out.push(marker);
        out.extend_from_slice(line);
        if !line.ends_with(b"\n") {
            out.extend_from_slice(b"\n\\ No newline at end of file\n");
        }
    }
}

/// A path as git writes it: in quotes, with octal escapes, if it could be taken for anything else.
pub(super) fn quote(prefix: &str, path: &str) -> String {
    let is_special = |c: char| is_active(c) || is_unseen(c) || matches!(c, '"' | '\\');
    if !path.contains(is_special) && path.trim() == path {
        return format!("{prefix}{path}");
    }
    let escape = |c: char| {
        if is_special(c) {
            c.to_string()
                .bytes()
                .map(|byte| format!("\\{byte:03o}"))
                .collect()
        } else {
            c.to_string()
        }
    };
    format!(
        "\"{prefix}{}\"",
        path.chars().map(escape).collect::<String>()
    )
}
