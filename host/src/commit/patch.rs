//! Putting a plan on record: one `change` record for each path, and the whole as one patch beside the log.

use super::{
    diff::{Mode, Side, quote, write_diff},
    disk::Disk,
    permissions::new_mode_of_dir,
    plan::{Bytes, Item, Plan},
};
use crate::{
    Change,
    audit::{PATCH_FILE, Trail},
    digest::Sha256,
    entry::{Kind, Stamp},
    policy::{is_within, relative, split, units::rounded_size},
    secrets::Secrets,
};
use cap_std::fs::{Dir, MetadataExt};
use serde_json::json;
use std::{
    collections::HashSet,
    fs::File,
    io::{self, BufWriter, Write},
    os::unix::fs::OpenOptionsExt,
    time::{Duration, Instant},
};

/// What a diff says in place of a change that it leaves out.
pub(crate) const NOT_SHOWN: &str = "NOT SHOWN";

/// A larger file gets a note in place of a diff, so that recording it takes little memory.
const MAX_DIFFED_BYTES: u64 = 8 << 20;
/// A longer diff is only in the patch, and its record says where.
const MAX_INLINE_BYTES: usize = 32 << 10;
/// The time for finding short diffs, in all. A guest can write files that make it quadratic.
const DIFF_TIME: Duration = Duration::from_secs(5);
/// The bytes to read for diffs, in all. Hard links make many names for one large file at no cost.
const DIFF_READING: u64 = 1 << 30;

struct Differ<'a> {
    disk: &'a Disk,
    staged: &'a Dir,
    secrets: Secrets,
    /// The directory that the patch's paths start at.
    base: String,
    deadline: Instant,
    /// How much more the patch may take. It has an allowance of its own, the size of `limits.audit`.
    room: u64,
    reading_room: u64,
    left_out: usize,
}

/// Returns the patch's digest.
pub(super) fn record(
    plan: &Plan,
    trail: &Trail,
    disk: &Disk,
    staged: &Dir,
    allowance: u64,
) -> io::Result<String> {
    let base = plan.roots().into_iter().reduce(common_ancestor).unwrap_or_default();
    let header =
        format!("# Changes of wasmhost session {}, relative to {}\n", plan.session, quote("", &base));
    let mut differ = Differ {
        disk,
        staged,
        secrets: trail.secrets(),
        base,
        deadline: Instant::now() + DIFF_TIME,
        room: allowance,
        reading_room: DIFF_READING,
        left_out: 0,
    };
    let mut patch = BufWriter::new(
        File::options().write(true).create_new(true).mode(0o600).open(trail.dir().join(PATCH_FILE))?,
    );
    let (mut digest, mut offset) = (Sha256::default(), 0);
    let mut append = |bytes: &[u8]| {
        digest.update(bytes);
        offset += bytes.len();
        patch.write_all(bytes).map(|()| offset - bytes.len())
    };
    append(header.as_bytes())?;

    let renames = plan.renames();
    let renamed_away: HashSet<&str> = renames.values().map(|old| old.edit.path.as_str()).collect();
    for (item, change) in plan.changes() {
        let path = item.edit.path.as_str();
        let diff = if renamed_away.contains(path) {
            Vec::new()
        } else {
            differ.diff(renames.get(path).copied().unwrap_or(item), item, &change)?
        };
        let offset = append(&diff)?;
        let inline = str::from_utf8(&diff)
            .ok()
            .filter(|text| text.len() <= MAX_INLINE_BYTES && text.len() as u64 <= trail.room());
        let fields = json!({
            "path": change.path,
            "change": change.kind,
            "type": change.entry_type,
            "renamed_from": change.renamed_from,
            "real_path": path,
            "before": item.before_sha256,
            "after": item.after_sha256,
            "session": plan.session,
            "trigger": plan.trigger,
            "diff": inline,
            "diff_at": { "file": PATCH_FILE, "offset": offset, "len": diff.len() },
        });
        trail.record_closing("change", &fields).map_err(io::Error::other)?;
    }
    patch.flush()?;
    if differ.left_out > 0 {
        trail.warn(format!(
            "the diff leaves out {}, as too large or unreadable; the log has their digests",
            crate::text::count(differ.left_out, "file")
        ));
    }
    Ok(digest.hex())
}

impl Differ<'_> {
    /// From the real entry of `old` to the staged one of `new`. They differ only for a rename.
    fn diff(&mut self, old: &Item, new: &Item, change: &Change) -> io::Result<Vec<u8>> {
        let name = quote("", self.name(new));
        let read = || {
            let before =
                old.edit.before.map(|_| Bytes::real(self.disk, &old.edit.path)).transpose()?.flatten();
            Ok::<_, io::Error>((before, new.after_bytes(self.disk, self.staged)?))
        };
        let (mut before, mut after) = match read() {
            Err(cause) if cause.kind() == io::ErrorKind::PermissionDenied => {
                return Ok(self.leave_out(&name, change, "it cannot be read"));
            }
            sides => sides?,
        };
        let mut out = Vec::new();
        let present = || self.disk.stat(&old.edit.path).map(|metadata| metadata.as_ref().map(Stamp::of));
        if before.is_some() && old.before_sha256.is_none() && present()? != old.edit.before {
            writeln!(out, "# {name} changed while the session ran; this is against what it held at the end")?;
        }
        let modes = (
            self.mode(before.as_ref(), Some(&old.edit.path))?,
            self.mode(after.as_ref(), new.model.as_deref())?,
        );
        if old.before_sha256.is_some() && old.before_sha256 == new.after_sha256 && modes.0 == modes.1 {
            // The same bytes, however many, need no reading.
            (before, after) = (Some(Bytes::Link(String::new())), Some(Bytes::Link(String::new())));
        }
        let largest = before.iter().chain(&after).map(Bytes::len).max().unwrap_or(0);
        if largest > MAX_DIFFED_BYTES.min(self.room).min(self.reading_room) {
            return Ok(self.leave_out(
                &name,
                change,
                &format!("{} is too large for this diff", rounded_size(largest)),
            ));
        }
        self.reading_room -= largest;
        let (before, after) = (self.side(old, before, modes.0)?, self.side(new, after, modes.1)?);
        write_diff(&mut out, before.as_ref(), after.as_ref(), self.deadline)?;
        if out.is_empty() || new.edit.after_kind() == Some(Kind::Dir) {
            let what = if let Some(mode) = new_mode_of_dir(new, self.disk)? {
                format!("is a directory, and gets the mode {mode:o}")
            } else if change.kind == crate::ChangeKind::Modified && out.is_empty() {
                "has new times or links, and the same content".to_owned()
            } else {
                format!("is a directory, {}", change.kind)
            };
            writeln!(out, "# {name} {what}")?;
        }
        self.room = self.room.saturating_sub(out.len() as u64);
        Ok(out)
    }

    fn leave_out(&mut self, name: &str, change: &Change, why: &str) -> Vec<u8> {
        self.left_out += 1;
        let from = change
            .renamed_from
            .as_ref()
            .map(|old| format!(" in place of {}", quote("", old)))
            .unwrap_or_default();
        format!("# {name} is {}{from}, and {NOT_SHOWN}: {why}\n", change.kind).into_bytes()
    }

    fn side(&self, item: &Item, bytes: Option<Bytes>, mode: Mode) -> io::Result<Option<Side>> {
        let Some(mut bytes) = bytes.map(Bytes::read).transpose()? else { return Ok(None) };
        self.secrets.scrub(&mut bytes);
        let mut path = self.name(item).to_owned();
        self.secrets.scrub_text(&mut path);
        Ok(Some(Side { path, mode, bytes }))
    }

    /// `permissions_of` is the real file whose permissions these bytes have, or will have.
    fn mode(&self, bytes: Option<&Bytes>, permissions_of: Option<&str>) -> io::Result<Mode> {
        if matches!(bytes, Some(Bytes::Link(_))) {
            return Ok(Mode::Link);
        }
        let metadata = permissions_of.map(|path| self.disk.stat(path)).transpose()?.flatten();
        Ok(if metadata.is_some_and(|metadata| metadata.is_file() && metadata.mode() & 0o100 != 0) {
            Mode::Executable
        } else {
            Mode::Plain
        })
    }

    fn name<'i>(&self, item: &'i Item) -> &'i str {
        relative(&item.edit.path, &self.base).filter(|name| !name.is_empty()).unwrap_or(".")
    }
}

fn common_ancestor(mut dir: String, other: String) -> String {
    while !is_within(&other, &dir) {
        dir.truncate(split(&dir).0.len());
    }
    dir
}
