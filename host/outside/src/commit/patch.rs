//! Putting a plan on record: one `change` record for each path, and the whole as one patch beside
//! the log.

use super::{
    binary_patch::is_named_as_data,
    diff::{Mode, Options, Side, is_binary, is_replacement, quote, write_diff},
    disk::Disk,
    item::{Bytes, Item},
    permissions::{mode_of_file, new_mode_of_dir, real_mode},
    plan::Plan,
};
use crate::{
    audit::{PATCH_FILE, Recorder},
    home,
    machine::git::UserSettings,
    secrets::Secrets,
};
use cap_std::fs::Dir;
use std::{
    collections::HashSet,
    io,
    io::{BufWriter, Write},
    time::{Duration, Instant},
};
use wasmhost_policy::{EntryKind, relative, split, text, units::rounded_size};
use wasmhost_protocol::{
    digest::Sha256,
    entry::{Content, Stamp},
    record,
    record::{DiffPlace, Record},
    report::{Change, ChangeKind},
};

/// What a diff says in place of a change that it leaves out.
pub const NOT_SHOWN: &str = "NOT SHOWN";
/// What a diff holds if some file in it is shown only as binary data.
pub const BINARY_MARK: &str = "\nGIT binary patch\n";

/// A larger file gets a note in place of a diff, so that recording it takes little memory.
pub(super) const MAX_DIFFED_BYTES: u64 = 8 << 20;
/// A longer diff is only in the patch, and its record says where.
const MAX_INLINE_BYTES: usize = 32 << 10;
/// The time for finding short diffs, in all. A guest can write files that make it quadratic.
const DIFF_TIME: Duration = Duration::from_secs(5);
/// The bytes to read for diffs, in all. Hard links make many names for one large file at no cost.
const DIFF_READING: u64 = 1 << 30;

struct Differ<'a> {
    plan: &'a Plan,
    disk: &'a Disk,
    staged: &'a Dir,
    secrets: Secrets,
    /// The directory that the patch's paths start at.
    base: String,
    /// Takes the place of `base`, where the patch is to name no path of the host.
    guest_base: Option<String>,
    deadline: Instant,
    /// Found out at the first binary patch, since it takes reading git's settings.
    uses_sha256: Option<bool>,
    /// The last name in the target of each new link.
    linked_names: HashSet<&'a str>,
    /// How much more the patch may take. It has an allowance of its own, the size of
    /// `limits.audit`.
    room: u64,
    /// What is left of `DIFF_READING`.
    reading_room: u64,
    left_out: usize,
}

/// Writes the patch, of about `allowance` bytes at most, and a `change` record for each path.
/// Returns the patch's digest.
pub(super) fn record(
    plan: &Plan,
    recorder: &Recorder,
    disk: &Disk,
    staged: &Dir,
    allowance: u64,
) -> io::Result<String> {
    let mut differ = Differ::new(plan, disk, staged, recorder.secrets(), allowance);
    let mut patch = BufWriter::new(home::create_private_file(&recorder.dir().join(PATCH_FILE))?);
    let (mut digest, mut offset) = (Sha256::default(), 0);
    let mut append = |bytes: &[u8]| {
        digest.update(bytes);
        offset += bytes.len();
        patch.write_all(bytes).map(|()| offset - bytes.len())
    };
    append(&differ.header())?;
    differ.each_diff(|item, change, diff| {
        let offset = append(&diff)?;
        let inline = str::from_utf8(&diff)
            .ok()
            .filter(|text| text.len() <= MAX_INLINE_BYTES && text.len() as u64 <= recorder.room());
        let record = record::Change {
            diff: inline.map(str::to_owned),
            diff_at: Some(DiffPlace {
                file: PATCH_FILE.to_owned(),
                offset: offset as u64,
                len: diff.len() as u64,
            }),
            ..item.record(change, &plan.session, plan.trigger.as_deref())
        };
        recorder
            .record_closing(Record::Change(record))
            .map_err(io::Error::other)
    })?;
    patch.flush()?;
    if differ.left_out > 0 {
        recorder.warn(format!(
            "the diff leaves out {}, as too large or unreadable; the log has their digests",
            text::count(differ.left_out, "file")
        ));
    }
    Ok(digest.hex())
}

/// The same patch, for a session that is still running. With `guest_base`, it has the guest's paths,
/// from that directory. It takes about `allowance` bytes at most.
pub(super) fn write(
    out: &mut impl Write,
    plan: &Plan,
    staged: &Dir,
    withheld: &[Change],
    guest_base: Option<String>,
    allowance: u64,
) -> io::Result<()> {
    let disk = Disk::new()?;
    // There is nothing to blank: the session has withheld each change with a token's text in it.
    let mut differ = Differ::new(plan, &disk, staged, Secrets::default(), allowance);
    differ.guest_base = guest_base;
    out.write_all(&differ.header())?;
    differ.each_diff(|_, _, diff| out.write_all(&diff))?;
    withheld.iter().try_for_each(|Change { path, .. }| {
        writeln!(
            out,
            "# {} is {NOT_SHOWN} until the session ends: it holds a token's text",
            quote("", path)
        )
    })
}

impl<'a> Differ<'a> {
    fn new(plan: &'a Plan, disk: &'a Disk, staged: &'a Dir, secrets: Secrets, room: u64) -> Self {
        Self {
            plan,
            disk,
            staged,
            secrets,
            base: plan.base(),
            guest_base: None,
            deadline: Instant::now() + DIFF_TIME,
            uses_sha256: None,
            linked_names: (plan.items.iter())
                .filter_map(|item| {
                    if let Content::Link(target) = item.edit.content()? {
                        Some(split(target).1)
                    } else {
                        None
                    }
                })
                .collect(),
            room,
            reading_room: DIFF_READING,
            left_out: 0,
        }
    }

    fn header(&self) -> Vec<u8> {
        let base = quote(
            "",
            &self.blanked(self.guest_base.as_ref().unwrap_or(&self.base)),
        );
        format!(
            "# Changes of wasmhost session {}, relative to {base}\n",
            self.plan.session
        )
        .into_bytes()
    }

    fn each_diff(
        &mut self,
        mut take: impl FnMut(&Item, &Change, Vec<u8>) -> io::Result<()>,
    ) -> io::Result<()> {
        let renames = self.plan.renames();
        let renamed_away: HashSet<&str> =
            renames.values().map(|old| old.edit.path.as_str()).collect();
        for (item, change) in self.plan.changes() {
            let path = item.edit.path.as_str();
            // The old path of a rename is in the diff of the new one.
            let diff = if let Some(git_dir) = &item.git_dir {
                self.account(git_dir, &change)
            } else if renamed_away.contains(path) {
                Vec::new()
            } else {
                self.diff(renames.get(path).copied().unwrap_or(item), item, &change)?
            };
            take(item, &change, diff)?;
        }
        Ok(())
    }

    fn account(&self, git_dir: &str, change: &Change) -> Vec<u8> {
        let unread = || {
            vec![format!(
                "in {}, the commits are {NOT_SHOWN} until the session ends",
                quote("", &change.path)
            )]
        };
        let lines = self
            .plan
            .histories
            .get(git_dir)
            .map_or_else(unread, |history| history.lines());
        self.blanked(&String::from_iter(
            lines.iter().map(|line| format!("# {line}\n")),
        ))
        .into_bytes()
    }

    /// From the real entry of `old` to the staged one of `new`. They differ only for a rename.
    fn diff(&mut self, old: &Item, new: &Item, change: &Change) -> io::Result<Vec<u8>> {
        let name = quote("", &self.blanked(self.name(new)));
        let read = || {
            let before = old
                .edit
                .before
                .map(|_| Bytes::real(self.disk, &old.edit.path))
                .transpose()?
                .flatten();
            Ok::<_, io::Error>((before, new.after_bytes(self.disk, self.staged)?))
        };
        let (mut before, mut after) = match read() {
            Err(cause) if cause.kind() == io::ErrorKind::PermissionDenied => {
                return Ok(self.leave_out(&name, change, "it cannot be read"));
            }
            sides => sides?,
        };
        let mut out = Vec::new();
        let present = || {
            self.disk
                .stat(&old.edit.path)
                .map(|metadata| metadata.as_ref().map(Stamp::of))
        };
        if before.is_some() && old.before_sha256.is_none() && present()? != old.edit.before {
            writeln!(
                out,
                "# {name} changed while the session ran; this is against what it held at the end"
            )?;
        }
        let permissions = (
            real_mode(before.as_ref().map(|_| old.edit.path.as_str()), self.disk)?,
            mode_of_file(new, new.model.as_deref(), self.disk)?,
        );
        let modes = (
            mode_of(before.as_ref(), permissions.0),
            mode_of(after.as_ref(), permissions.1),
        );
        let was_data = is_named_as_data(&old.edit.path) && modes.0 == Mode::Plain;
        let is_still_data =
            is_named_as_data(&new.edit.path) && modes.1 == Mode::Plain && !self.is_linked_to(new);
        if old.before_sha256.is_some()
            && old.before_sha256 == new.after_sha256
            && (modes.0 == Mode::Link) == (modes.1 == Mode::Link)
            && (is_still_data || !was_data)
        {
            // The same bytes, however many, need no reading, so two empty sides stand in. That does
            // not hold for data that could be run from now on, which has to be shown.
            (before, after) = (
                Some(Bytes::Link(String::new())),
                Some(Bytes::Link(String::new())),
            );
        }
        let largest = before
            .iter()
            .chain(&after)
            .map(Bytes::len)
            .max()
            .unwrap_or(0);
        if largest > MAX_DIFFED_BYTES.min(self.room).min(self.reading_room) {
            return Ok(self.leave_out(
                &name,
                change,
                &format!("{} is too large for this diff", rounded_size(largest)),
            ));
        }
        self.reading_room -= largest;
        let after = self.side(new, after, modes.1)?.map(|side| Side {
            is_linked_to: self.is_linked_to(new),
            ..side
        });
        let is_blanked = self.write_blanked(&mut out, [self.side(old, before, modes.0)?, after])?;
        let changed_bits = permissions.0 ^ permissions.1;
        // Git's own modes say only whether the owner can run it.
        if new.edit.after_kind() == Some(EntryKind::File)
            && changed_bits != 0
            && (changed_bits & 0o666 != 0 || modes.0 == modes.1)
        {
            writeln!(out, "# {name} gets the mode {:o}", permissions.1)?;
        }
        if let Some(Content::Link(target)) = new.edit.content()
            && is_named_as_data(target)
            && !is_named_as_data(&new.edit.path)
        {
            writeln!(
                out,
                "# {name} is a link to data, which could be run under this name"
            )?;
        }
        if out.is_empty() || new.edit.after_kind() == Some(EntryKind::Dir) {
            let what = if let Some(mode) = new_mode_of_dir(new, self.disk)? {
                format!("is a directory, and gets the mode {mode:o}")
            } else if change.kind == ChangeKind::Modified && out.is_empty() {
                "has new times or links, and the same content".to_owned()
            } else {
                format!("is a directory, {}", change.kind)
            };
            writeln!(out, "# {name} {what}")?;
        }
        if is_blanked
            || [old, new]
                .iter()
                .any(|item| self.blanked(&item.edit.path) != item.edit.path)
        {
            writeln!(
                out,
                "# {name} has a token's text blanked with * here, so only `wasmhost changes \
                 apply` gets it right"
            )?;
        }
        self.room = self.room.saturating_sub(out.len() as u64);
        Ok(out)
    }

    /// Returns whether a secret was blanked in what it wrote.
    fn write_blanked(
        &mut self,
        out: &mut Vec<u8>,
        mut sides: [Option<Side>; 2],
    ) -> io::Result<bool> {
        if let [Some(old), Some(new)] = &sides
            && is_replacement(old, new)
        {
            // Either half may be a binary patch, in which a secret can no longer be found.
            let [old, new] = sides;
            return Ok(
                self.write_blanked(out, [old, None])? | self.write_blanked(out, [None, new])?
            );
        }
        let (secrets, start) = (self.secrets.clone(), out.len());
        let blank = |bytes: &mut [u8]| {
            let before = (!secrets.is_empty()).then(|| bytes.to_vec());
            secrets.scrub(bytes);
            before.is_some_and(|before| before != bytes)
        };
        let (mut is_blanked, is_binary) = (false, is_binary(sides[0].as_ref(), sides[1].as_ref()));
        // A binary patch is compressed, so its secrets are blanked before it is written.
        if is_binary {
            sides
                .iter_mut()
                .flatten()
                .for_each(|side| is_blanked |= blank(&mut side.bytes));
        }
        let options = Options {
            deadline: self.deadline,
            uses_sha256: is_binary && self.uses_sha256(),
        };
        write_diff(out, sides[0].as_ref(), sides[1].as_ref(), options)?;
        Ok(blank(&mut out[start..]) | is_blanked)
    }

    fn uses_sha256(&mut self) -> bool {
        *self.uses_sha256.get_or_insert_with(|| {
            let repository = UserSettings::read()
                .repositories_around(self.base.as_ref())
                .next();
            repository.is_some_and(|repository| repository.names_objects_by_sha256())
        })
    }

    fn blanked(&self, text: &str) -> String {
        let mut text = text.to_owned();
        self.secrets.scrub_text(&mut text);
        text
    }

    fn leave_out(&mut self, name: &str, change: &Change, why: &str) -> Vec<u8> {
        self.left_out += 1;
        let from = change
            .renamed_from
            .as_ref()
            .map(|old| format!(" in place of {}", quote("", &self.blanked(old))))
            .unwrap_or_default();
        format!(
            "# {name} is {}{from}, and {NOT_SHOWN}: {why}\n",
            change.kind
        )
        .into_bytes()
    }

    fn side(&self, item: &Item, bytes: Option<Bytes>, mode: Mode) -> io::Result<Option<Side>> {
        let bytes = bytes.map(Bytes::read).transpose()?;
        Ok(bytes.map(|bytes| Side {
            path: self.blanked(self.name(item)),
            mode,
            bytes,
            is_linked_to: false,
        }))
    }

    fn is_linked_to(&self, item: &Item) -> bool {
        self.linked_names.contains(split(&item.edit.path).1)
    }

    fn name<'i>(&self, item: &'i Item) -> &'i str {
        if let Some(base) = &self.guest_base {
            return relative(&item.guest_path, base).unwrap_or(&item.guest_path);
        }
        relative(&item.edit.path, &self.base)
            .filter(|name| !name.is_empty())
            .unwrap_or(".")
    }
}

fn mode_of(bytes: Option<&Bytes>, permissions: u32) -> Mode {
    if matches!(bytes, Some(Bytes::Link(_))) {
        Mode::Link
    } else {
        Mode::of_file(permissions)
    }
}
