//! The diff that `changes show` prints, as it was at one moment, cut into its files.

use crate::cli::timeline::records::Records;
use serde::Serialize;
use serde_json::{Value, json};
use std::{
    collections::HashSet,
    fs::File,
    io,
    io::{BufRead, BufReader, BufWriter, Read, Seek, Write},
    ops::Range,
    os::unix::fs::FileExt,
};
use wasmhost_outside::{
    audit::AuditLog,
    commit::{Changes, NOT_SHOWN},
    home,
    home::Home,
};
use wasmhost_policy::{Error, ErrorKind, Result, text::lossless};
use wasmhost_protocol::{
    digest::Sha256,
    record::{Line, Record},
    report::Change,
};

/// How much of a file's diff is sent at once.
const PIECE_BYTES: u64 = 128 << 10;
const PIECE_LINES: usize = 500;

pub(super) struct Patch {
    pub(super) changes: Changes,
    /// Of the whole diff, the list of changes, and whether they are held.
    pub(super) digest: String,
    /// The diff's first line, which names the directory.
    pub(super) heading: String,
    pub(super) files: Vec<FileDiff>,
    /// The rest of the diff, without binary data. It can be too large for memory.
    text: File,
}

#[derive(Serialize, Default)]
pub(in crate::cli) struct FileDiff {
    /// `None` for the whole diff, where no log says how to cut it.
    pub(super) change: Option<Change>,
    added: u64,
    removed: u64,
    lines: u64,
    /// A note stands in for some of it.
    is_partial: bool,
    #[serde(skip)]
    place: Range<u64>,
}

impl Patch {
    pub(super) fn read(home: &Home, changes: Changes) -> Result<Self> {
        let lengths = lengths_in(&AuditLog::of_session(home, changes.session()), &changes);
        let diff = changes.diff_reader()?;
        Self::cut(home, changes, diff, lengths).map_err(|it| home::unusable(&home.sessions, it))
    }

    /// Whole lines from `at` bytes into a file's diff, or a part of one long line.
    pub(super) fn piece(&self, file: usize, at: u64) -> Result<Value> {
        let missing = || Error::new(ErrorKind::Input, "the diff has no such part");
        let place = &self.files.get(file).ok_or_else(missing)?.place;
        let left = (place.end - place.start).checked_sub(at);
        let left = left.ok_or_else(missing)?;
        let mut bytes = vec![0; left.min(PIECE_BYTES) as usize];
        (self.text.read_exact_at(&mut bytes, place.start + at))
            .map_err(|cause| Error::io(ErrorKind::Host, "read", "the diff".as_ref(), cause))?;
        let end = match memchr::memchr_iter(b'\n', &bytes).take(PIECE_LINES).last() {
            Some(last) => last + 1,
            // Before a character that the cut may have split.
            None => (bytes.iter().rposition(|byte| byte & 0xc0 != 0x80))
                .filter(|start| *start > 0)
                .unwrap_or(bytes.len()),
        };
        let next = ((end as u64) < left).then_some(at + end as u64);
        Ok(json!({ "text": lossless(&bytes[..end]), "next": next }))
    }

    fn cut(
        home: &Home,
        changes: Changes,
        mut diff: impl Read,
        mut lengths: Vec<(Option<Change>, u64)>,
    ) -> io::Result<Self> {
        let mut whole = tempfile::tempfile_in(&home.sessions)?;
        let size = io::copy(&mut diff, &mut whole)?;
        let mut digest = Sha256::default();
        let facts = json!([changes.session(), changes.is_held(), changes.list()]);
        digest.update(facts.to_string().as_bytes());
        whole.rewind()?;
        io::copy(&mut whole, &mut digest)?;
        whole.rewind()?;

        let (mut whole, mut heading) = (BufReader::new(whole), Vec::new());
        let rest = size - whole.read_until(b'\n', &mut heading)? as u64;
        // Every byte has to be in some file, or it would be applied unseen.
        let total = (lengths.iter()).try_fold(0, |sum, (_, len)| u64::checked_add(sum, *len));
        if total != Some(rest) {
            lengths = vec![(None, rest)];
        }
        let mut text = BufWriter::new(tempfile::tempfile_in(&home.sessions)?);
        let mut files: Vec<FileDiff> = Vec::new();
        for (change, length) in lengths {
            let start = files.last().map_or(0, |file| file.place.end);
            let file = copy_text(whole.by_ref().take(length), &mut text, start)?;
            files.push(FileDiff { change, ..file });
        }
        // A rename is shown under its new name.
        let moved: HashSet<_> = (changes.list().iter())
            .filter_map(|change| change.renamed_from.as_ref())
            .collect();
        files.retain(|file| {
            file.lines > 0 || !(file.change.as_ref()).is_some_and(|it| moved.contains(&it.path))
        });
        Ok(Self {
            digest: digest.hex(),
            heading: lossless(heading.trim_ascii_end()),
            files,
            text: text.into_inner()?,
            changes,
        })
    }
}

/// Each change, with how many bytes of the diff the log says are about it.
fn lengths_in(log: &AuditLog, changes: &Changes) -> Vec<(Option<Change>, u64)> {
    let listed: HashSet<_> = changes.list().iter().map(|change| &change.path).collect();
    let (mut lengths, mut logged) = (Vec::new(), HashSet::new());
    let mut records = Records::open(log, 0).ok();
    while let Some(raw) = records.as_mut().and_then(|all| all.next().ok()?) {
        let line = (raw.kind() == b"change").then(|| Line::parse(raw.json));
        if let Some(Record::Change(change)) = line.flatten().map(|line| line.record)
            && listed.contains(&change.path)
        {
            let length = change.diff_at.as_ref().map_or(0, |place| place.len);
            logged.insert(change.path.clone());
            lengths.push((Some(change.into_reported()), length));
        }
    }
    let others = (changes.list().iter()).filter(|change| !logged.contains(&change.path));
    lengths.extend(others.map(|change| (Some(change.clone()), 0)));
    lengths
}

/// Copies one file's diff to `start` in `out`, with a note in place of binary data.
pub(in crate::cli) fn copy_text(
    diff: impl BufRead,
    out: &mut impl Write,
    start: u64,
) -> io::Result<FileDiff> {
    let mut file = FileDiff {
        place: start..start,
        ..FileDiff::default()
    };
    let (mut in_hunk, mut in_data, mut is_new) = (false, false, true);
    for line in diff.split(b'\n') {
        let mut line = line?;
        // Git's binary data runs from a `literal` line to the next empty one.
        if in_data {
            in_data = !line.is_empty();
            continue;
        }
        if let Some(size) = line.strip_prefix(b"literal ") {
            let (size, which) = (lossless(size), if is_new { "new" } else { "old" });
            line =
                format!("# the {which} content is {size} bytes of binary data, {NOT_SHOWN}").into();
            (in_data, is_new) = (true, !is_new);
        }
        let first = line.first().copied().unwrap_or_default();
        in_hunk = first == b'@' || (in_hunk && b"+- \\".contains(&first));
        file.added += u64::from(in_hunk && first == b'+');
        file.removed += u64::from(in_hunk && first == b'-');
        file.is_partial |=
            first == b'#' && memchr::memmem::find(&line, NOT_SHOWN.as_bytes()).is_some();
        file.lines += 1;
        line.push(b'\n');
        out.write_all(&line)?;
        file.place.end += line.len() as u64;
    }
    Ok(file)
}
