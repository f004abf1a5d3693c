//! The small files of a git directory. Each is read more strictly than git reads it.

use crate::git::{HASH, malformed};
use gix_hash::ObjectId;
use gix_index::{State, entry::Flags};
use std::{collections::BTreeMap, io, time::UNIX_EPOCH};
use wasmhost_policy::{fold, is_branch_name, is_history_ref, text::shorten};
use wasmhost_protocol::digest::Sha256;

/// With these, git does not look at a file.
const OVERLOOKING: Flags = Flags::ASSUME_VALID.union(Flags::SKIP_WORKTREE);
const MODES: [u32; 4] = [0o100_644, 0o100_755, 0o120_000, 0o160_000];

pub(super) struct Index(State);

pub(super) enum Target<'a> {
    Object(ObjectId),
    Ref(&'a str),
}

impl Index {
    pub(super) fn empty() -> Self {
        Self(State::new(HASH))
    }

    pub(super) fn read(bytes: &[u8]) -> io::Result<Self> {
        let options = gix_index::decode::Options {
            alloc_limit_bytes: Some(bytes.len().saturating_mul(16).max(1 << 20)),
            ..Default::default()
        };
        let read = State::from_bytes(bytes, UNIX_EPOCH.into(), HASH, options);
        Ok(Self(read.map_err(malformed)?.0))
    }

    /// Of its entries, without what it knows of their files.
    pub(super) fn digest(&self) -> String {
        let mut digest = Sha256::default();
        for entry in self.0.entries() {
            let flags = entry.flags & (OVERLOOKING | Flags::STAGE_MASK | Flags::INTENT_TO_ADD);
            std::hash::Hash::hash(
                &(
                    entry.path(&self.0),
                    entry.id,
                    entry.mode.bits(),
                    flags.bits(),
                ),
                &mut digest,
            );
        }
        digest.hex()
    }

    /// git trusts an index: it writes wherever the paths lead, and believes each cache. So a guest's, in
    /// `bytes`, must be plain entries. Gives the paths at which it differs.
    pub(super) fn judge_next(
        &self,
        bytes: &[u8],
        could_be_its_inode: impl Fn(&str, u32) -> bool,
    ) -> io::Result<Vec<String>> {
        let (Self(new), mut plain) = (Self::read(bytes)?, Vec::new());
        new.verify_entries().map_err(malformed)?;
        let options = gix_index::write::Options {
            extensions: gix_index::write::Extensions::None,
            skip_hash: false,
        };
        let mut bare = State::new(HASH);
        for entry in new.entries() {
            bare.dangerously_push_entry(
                entry.stat,
                entry.id,
                entry.flags,
                entry.mode,
                entry.path(&new),
            );
        }
        gix_index::File::from_state(bare, "index")
            .write_to(&mut plain, options)
            .map_err(malformed)?;
        if plain != bytes {
            return Err(malformed(
                "it has more than plain entries, such as a cache that git would believe",
            ));
        }
        let mut staged = Vec::new();
        for entry in new.entries() {
            let path = entry.path(&new);
            let old = self.0.entry_by_path_and_stage(path, entry.stage());
            let refuse = |why| {
                Err(malformed(format!(
                    "its entry {} {why}",
                    shorten(&path.to_string(), 200)
                )))
            };
            let is_new = old.is_none_or(|old| (old.id, old.mode) != (entry.id, entry.mode));
            let was_overlooked = old.map_or(Flags::empty(), |old| old.flags & OVERLOOKING);
            if is_new && (!is_safe_path(path) || !MODES.contains(&entry.mode.bits())) {
                return refuse("is no file that git would add");
            } else if !was_overlooked.contains(entry.flags & OVERLOOKING) {
                return refuse("tells git not to look at the file");
            } else if !old.is_some_and(|old| !is_new && old.stat == entry.stat)
                && entry.stat.ino != 0
                && could_be_its_inode(&path.to_string(), entry.stat.ino)
            {
                return refuse("vouches for a file that git has not read");
            }
            staged.extend(is_new.then(|| path.to_string()));
        }
        let old = self.0.entries().iter().map(|entry| entry.path(&self.0));
        staged.extend(
            old.filter(|path| new.entry_range(path).is_none())
                .map(ToString::to_string),
        );
        Ok(staged)
    }
}

fn is_safe_path(path: &[u8]) -> bool {
    let options = gix_validate::path::component::Options {
        protect_windows: false,
        ..Default::default()
    };
    path.split(|byte| *byte == b'/').all(|name| {
        gix_validate::path::component(name.into(), None, options).is_ok()
            && !matches!(&*fold(&String::from_utf8_lossy(name)), "." | ".." | ".git")
    })
}

pub(super) fn target(bytes: &[u8]) -> io::Result<Target<'_>> {
    let text = str::from_utf8(bytes).map_err(malformed)?;
    let line = text.strip_suffix('\n').unwrap_or(text);
    match line.strip_prefix("ref: ") {
        Some(name) if is_history_ref(name) => Ok(Target::Ref(name)),
        _ => line
            .parse()
            .map(Target::Object)
            .map_err(|_| malformed("it names neither an object nor a branch")),
    }
}

/// Each name, with its object's. The lines that say where a tag leads are checked and left out.
pub(super) fn packed_refs(bytes: &[u8]) -> io::Result<BTreeMap<String, String>> {
    let (text, mut refs) = (String::from_utf8_lossy(bytes), BTreeMap::new());
    for (number, line) in text.split_terminator('\n').enumerate() {
        let (id, name) = line
            .split_once(' ')
            .unwrap_or((line.trim_start_matches('^'), ""));
        let is_sound = match line.as_bytes() {
            [b'#', ..] => number == 0,
            [b'^', ..] => id.parse::<ObjectId>().is_ok(),
            _ => {
                id.parse::<ObjectId>().is_ok()
                    && refs.insert(name.to_owned(), id.to_owned()).is_none()
            }
        };
        if !is_sound {
            return Err(malformed(format!("line {} is not a ref", number + 1)));
        }
    }
    Ok(refs)
}

/// git believes what the file says of its own order, and of where tags lead. So a guest can write a plain
/// list where there is none, or take refs out of one.
pub(super) fn judge_packed_refs(old: Option<&[u8]>, new: &[u8]) -> io::Result<()> {
    fn records(bytes: &[u8]) -> Vec<Vec<&[u8]>> {
        let lines = Vec::from_iter(bytes.split_inclusive(|byte| *byte == b'\n'));
        lines
            .chunk_by(|_, next| next.starts_with(b"^"))
            .map(<[_]>::to_vec)
            .collect()
    }
    let mut old = old.map(|old| records(old).into_iter());
    let is_sound = |record: &Vec<&[u8]>| match &mut old {
        Some(old) => old.any(|known| known == *record),
        None => matches!(record[..], [line] if !b"#^".contains(&line[0]) && line.ends_with(b"\n")),
    };
    match records(new).iter().all(is_sound) {
        true => Ok(()),
        false => Err(malformed("refs can only be taken out of it")),
    }
}

/// The object that each line starts with. Such a file can be no script and no settings, wherever it is.
pub(super) fn line_starts(bytes: &[u8]) -> io::Result<Vec<ObjectId>> {
    let start = |line: &[u8]| ObjectId::from_hex(line.get(..HASH.len_in_hex())?).ok();
    let starts: Option<_> = bytes
        .split_inclusive(|byte| *byte == b'\n')
        .map(start)
        .collect();
    starts.ok_or_else(|| malformed("a line of it does not start with an object's name"))
}

/// Only what `git init` and `git clone` write, in characters that no reader can take for more.
pub(super) fn judge_config(bytes: &[u8]) -> io::Result<()> {
    let is_plain = |text: &str| {
        !text.is_empty()
            && text
                .chars()
                .all(|it| it.is_alphanumeric() || "+-_./:*~%@".contains(it))
    };
    let mut section = ("", "");
    for line in str::from_utf8(bytes)
        .map_err(malformed)?
        .split('\n')
        .map(|line| line.trim_matches([' ', '\t']))
    {
        let is_sound = if let Some(header) = line
            .strip_prefix('[')
            .and_then(|line| line.strip_suffix(']'))
        {
            let quoted = header
                .strip_suffix('"')
                .and_then(|header| header.split_once(" \""));
            section = quoted.unwrap_or((header, ""));
            header == "core" || (["remote", "branch"].contains(&section.0) && is_plain(section.1))
        } else {
            let (key, value) = line.split_once(" = ").unwrap_or_default();
            line.is_empty() || (is_plain(value) && is_harmless(section, key, value))
        };
        if !is_sound {
            return Err(malformed(format!(
                "a new repository cannot have the setting `{}`",
                shorten(line, 200)
            )));
        }
    }
    Ok(())
}

fn is_harmless((section, name): (&str, &str), key: &str, value: &str) -> bool {
    match (section, key) {
        ("core", "repositoryformatversion") => value == "0",
        ("core", "bare") => value == "false",
        ("core", "filemode" | "logallrefupdates" | "symlinks" | "ignorecase") => {
            ["true", "false"].contains(&value)
        }
        ("remote", "url") => ["https://", "http://", "/"]
            .iter()
            .any(|start| value.starts_with(start)),
        ("remote", "fetch") => {
            let ends = value
                .strip_prefix("+refs/heads/")
                .and_then(|it| it.split_once(&format!(":refs/remotes/{name}/")));
            ends.is_some_and(|(theirs, ours)| {
                theirs == ours && is_branch_name(&ours.replace('*', "x"))
            })
        }
        ("branch", "remote") => value.chars().all(char::is_alphanumeric),
        ("branch", "merge") => value
            .strip_prefix("refs/heads/")
            .is_some_and(is_branch_name),
        _ => false,
    }
}
