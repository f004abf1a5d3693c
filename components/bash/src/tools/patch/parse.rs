//! Reads unified diffs, git's headers, and diff's plain format.

use crate::tools::tool::{Done, Stop, usage};

#[derive(Default)]
pub struct FilePatch {
    /// The old name and the new. `None` is /dev/null, or a file that `diff -N` took as empty.
    pub names: [Option<String>; 2],
    pub modes: [Option<u32>; 2],
    /// `rename` or `copy`.
    pub moved: Option<&'static str>,
    pub hunks: Vec<Hunk>,
}

#[derive(Clone)]
pub struct Hunk {
    /// How many lines come before it, in the old file and in the new.
    pub starts: [usize; 2],
    /// Each after its ` `, `-` or `+`.
    pub lines: Vec<(u8, Vec<u8>)>,
    pub function: String,
}

struct Reader<'a> {
    lines: Vec<&'a [u8]>,
    next: usize,
}

pub fn parse(text: &[u8]) -> Done<Vec<FilePatch>> {
    let mut reader = Reader {
        lines: text.split_inclusive(|byte| *byte == b'\n').collect(),
        next: 0,
    };
    // Whether git has begun a patch, whose `---` is still to come.
    let (mut patches, mut is_begun) = (Vec::<FilePatch>::new(), false);
    while let Some(line) = reader.take() {
        let line = String::from_utf8_lossy(line);
        let line = line.trim_end();
        if let Some(names) = line.strip_prefix("diff --git ") {
            let (old, new) = names.split_at(names.find(" b/").or(names.find(' ')).unwrap_or(0));
            patches.push(FilePatch {
                names: [name(old), name(new.trim_start())],
                ..FilePatch::default()
            });
            is_begun = true;
        } else if let (Some(old), true) = (line.strip_prefix("--- "), reader.sees("+++ ")) {
            let new = String::from_utf8_lossy(&reader.take().unwrap_or_default()[4..]);
            let patch = patches
                .pop_if(|_| std::mem::take(&mut is_begun))
                .unwrap_or_default();
            patches.push(FilePatch {
                names: [name(old), name(new.trim_end())],
                ..patch
            });
            is_begun = false;
        } else if line == "GIT binary patch" {
            return usage("**** git's binary diffs are not supported");
        } else if line == "***************" {
            return usage(
                "**** context diffs are not supported here. Make the patch with `diff -u`",
            );
        } else if let Some(hunk) = reader.hunk(line)? {
            if patches.is_empty() {
                patches.push(FilePatch {
                    names: [Some(String::new()), Some(String::new())],
                    ..FilePatch::default()
                });
            }
            let last = patches.len() - 1;
            patches[last].hunks.push(hunk);
        } else if let (Some(patch), true) = (patches.last_mut(), is_begun) {
            let (words, last) = line.rsplit_once(' ').unwrap_or_default();
            let mode = u32::from_str_radix(last, 8).ok();
            match words {
                _ if mode == Some(0o120_000) => {
                    return usage("**** patches to symbolic links are not supported here");
                }
                "old mode" => patch.modes[0] = mode,
                "new mode" => patch.modes[1] = mode,
                "deleted file mode" => (patch.modes[0], patch.names[1]) = (mode, None),
                "new file mode" => (patch.modes[1], patch.names[0]) = (mode, None),
                _ => {
                    patch.moved = patch.moved.or(["rename", "copy"]
                        .into_iter()
                        .find(|it| words.starts_with(it)))
                }
            }
        }
    }
    patches.retain(|patch| {
        !patch.hunks.is_empty() || patch.moved.is_some() || patch.modes != [None, None]
    });
    if patches.is_empty() && !text.is_empty() {
        return usage("**** Only garbage was found in the patch input.");
    }
    Ok(patches)
}

fn name(text: &str) -> Option<String> {
    let (name, time) = text
        .split_once('\t')
        .or_else(|| text.split_once("  "))
        .unwrap_or((text, ""));
    (name != "/dev/null" && !time.starts_with("1970-01-01 00:00:00"))
        .then(|| name.trim_matches('"').to_owned())
}

impl<'a> Reader<'a> {
    fn take(&mut self) -> Option<&'a [u8]> {
        self.next += 1;
        self.lines.get(self.next - 1).copied()
    }

    fn sees(&self, start: &str) -> bool {
        self.lines
            .get(self.next)
            .is_some_and(|line| line.starts_with(start.as_bytes()))
    }

    fn malformed(&self) -> Stop {
        let line =
            String::from_utf8_lossy(self.lines.get(self.next - 1).copied().unwrap_or_default());
        Stop::Error(format!(
            "**** malformed patch at line {}: {line}",
            self.next.min(self.lines.len())
        ))
    }

    /// The hunk that `header` begins, if it is the header of one.
    fn hunk(&mut self, header: &str) -> Done<Option<Hunk>> {
        let (hunk, mut left, width) = match header.strip_prefix("@@ -") {
            Some(rest) => unified_header(rest).ok_or_else(|| self.malformed())?,
            None => match plain_header(header).filter(|_| self.sees("<") || self.sees(">")) {
                Some(header) => header,
                None => return Ok(None),
            },
        };
        let mut hunk = hunk;
        while left != [0, 0] {
            let (mark, text) = match self.take() {
                // An editor may have cut off blank lines of context.
                None if left[0] == left[1] && left[0] <= 3 && width == 1 => (b' ', &b"\n"[..]),
                Some(line @ [b'\n' | b'\t', ..]) if width == 1 => (b' ', line),
                Some(b"---\n") if width == 2 => continue,
                Some(line @ [mark @ (b' ' | b'-' | b'+'), ..]) if width == 1 => (*mark, &line[1..]),
                Some([b'<', b' ', text @ ..]) if width == 2 => (b'-', text),
                Some([b'>', b' ', text @ ..]) if width == 2 => (b'+', text),
                _ => return Err(self.malformed()),
            };
            for (count, other) in left.iter_mut().zip([b'+', b'-']) {
                *count = count
                    .checked_sub(usize::from(mark != other))
                    .ok_or_else(|| self.malformed())?;
            }
            let mut text = text.strip_suffix(b"\n").unwrap_or(text).to_vec();
            if self.sees("\\") {
                self.next += 1
            } else {
                text.push(b'\n')
            }
            hunk.lines.push((mark, text));
        }
        if hunk.lines.iter().all(|(mark, _)| *mark == b' ') {
            return Err(self.malformed());
        }
        Ok(Some(hunk))
    }
}

/// An empty hunk, the lines of each side, and the width of a line's mark.
type Header = (Hunk, [usize; 2], usize);

fn unified_header(rest: &str) -> Option<Header> {
    let (ranges, function) = rest.split_once(" @@")?;
    let (old, new) = ranges.split_once(" +")?;
    let [old, new] = [old, new].map(|range| {
        let (first, count) = range.split_once(',').unwrap_or((range, "1"));
        let (first, count): (usize, usize) = (first.parse().ok()?, count.parse().ok()?);
        Some((first.saturating_sub(count.min(1)), count))
    });
    let (old, new) = (old?, new?);
    Some((
        Hunk {
            starts: [old.0, new.0],
            lines: Vec::new(),
            function: function.to_owned(),
        },
        [old.1, new.1],
        1,
    ))
}

fn plain_header(header: &str) -> Option<Header> {
    let (old, new) = header.split_once(['a', 'c', 'd'])?;
    let [old, new] = [(old, 'a'), (new, 'd')].map(|(range, empty)| {
        let (first, last) = range.split_once(',').unwrap_or((range, range));
        let (first, last): (usize, usize) = (first.parse().ok()?, last.parse().ok()?);
        Some(if header.contains(empty) {
            (first, 0)
        } else {
            (first.checked_sub(1)?, last.checked_sub(first)? + 1)
        })
    });
    let (old, new) = (old?, new?);
    Some((
        Hunk {
            starts: [old.0, new.0],
            lines: Vec::new(),
            function: String::new(),
        },
        [old.1, new.1],
        2,
    ))
}

impl FilePatch {
    pub fn reverse(&mut self) {
        self.names.reverse();
        self.modes.reverse();
        self.hunks = self.hunks.iter().map(Hunk::reversed).collect();
    }
}

impl Hunk {
    pub fn reversed(&self) -> Self {
        let swapped = |(mark, text): &(u8, Vec<u8>)| {
            (
                if *mark == b' ' {
                    b' '
                } else {
                    b'+' + b'-' - mark
                },
                text.clone(),
            )
        };
        let mut lines: Vec<_> = self.lines.iter().map(swapped).collect();
        lines
            .split_mut(|(mark, _)| *mark == b' ')
            .for_each(|change| change.sort_by_key(|(mark, _)| *mark == b'+'));
        Self {
            starts: [self.starts[1], self.starts[0]],
            lines,
            function: self.function.clone(),
        }
    }

    /// The lines of the side that does not have `other`'s.
    pub fn side(&self, other: u8) -> Vec<&[u8]> {
        self.lines
            .iter()
            .filter(|(mark, _)| *mark != other)
            .map(|(_, text)| &text[..])
            .collect()
    }

    /// As a unified diff has it, moved by `shift` lines.
    pub fn text(&self, shift: isize) -> Vec<u8> {
        let [old, new] = [(self.starts[0], b'+'), (self.starts[1], b'-')].map(|(start, other)| {
            match (start.saturating_add_signed(shift), self.side(other).len()) {
                (start, 1) => (start + 1).to_string(),
                (start, lines) => format!("{},{lines}", start + lines.min(1)),
            }
        });
        let mut text = format!("@@ -{old} +{new} @@{}\n", self.function).into_bytes();
        text.extend(
            self.lines
                .iter()
                .flat_map(|(mark, line)| [mark].into_iter().chain(line)),
        );
        text
    }
}
