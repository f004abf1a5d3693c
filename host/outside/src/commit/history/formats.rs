//! The small files of a git directory. Each is read more strictly than git reads it.

use crate::git::{HASH, malformed};
use gix_hash::ObjectId;
use std::{collections::BTreeMap, io};
use wasmhost_policy::{is_branch_name, is_history_ref, text::shorten};

pub(super) enum Target<'a> {
    Object(ObjectId),
    Ref(&'a str),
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
    /// Each line, together with those after it that say where a tag leads.
    fn records(bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
        bytes.chunk_by(|last, next| *last != b'\n' || *next == b'^')
    }
    let mut old = old.map(records);
    let is_sound = |record: &[u8]| match &mut old {
        Some(old) => old.any(|known| known == record),
        None => {
            !b"#^".contains(&record[0]) && memchr::memchr(b'\n', record) == Some(record.len() - 1)
        }
    };
    match records(new).all(is_sound) {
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

/// The two objects that each line of a ref's log starts with.
pub(super) fn log_entries(bytes: &[u8]) -> io::Result<Vec<[ObjectId; 2]>> {
    let entry = |line: &[u8]| {
        let mut words = line.splitn(3, |byte| *byte == b' ').map(ObjectId::from_hex);
        Some([words.next()?.ok()?, words.next()?.ok()?])
    };
    let entries: Option<_> = bytes
        .split_inclusive(|byte| *byte == b'\n')
        .map(entry)
        .collect();
    entries.ok_or_else(|| malformed("a line of it does not start with two objects' names"))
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
