//! Which lines differ between two texts.

use bstr::ByteSlice;
use gix_imara_diff::{Algorithm, Diff, InternedInput};
use std::{borrow::Cow, ops::Range};

/// What becomes of white space before two lines are compared.
#[derive(Clone, Copy, PartialEq)]
pub enum Spaces {
    Kept,
    Trimmed,
    Merged,
    Ignored,
}

/// Lines of the old text, and those of the new that replace them.
pub struct Hunk {
    pub old: Range<usize>,
    pub new: Range<usize>,
}

pub fn split(text: &[u8]) -> Vec<&[u8]> {
    text.lines_with_terminator().collect()
}

pub fn compare(old: &[u8], new: &[u8], spaces: Spaces, algorithm: Algorithm) -> Vec<Hunk> {
    let mut input = InternedInput::default();
    input.update_before(old.lines_with_terminator().map(|line| spaces.apply(line)));
    input.update_after(new.lines_with_terminator().map(|line| spaces.apply(line)));
    let mut diff = Diff::compute(algorithm, &input);
    diff.postprocess_lines(&input);
    let widen = |range: Range<u32>| range.start as usize..range.end as usize;
    diff.hunks()
        .map(|hunk| Hunk {
            old: widen(hunk.before),
            new: widen(hunk.after),
        })
        .collect()
}

/// As `git diff` does by default.
pub fn compare_plainly(old: &[u8], new: &[u8]) -> Vec<Hunk> {
    compare(old, new, Spaces::Kept, Algorithm::Myers)
}

impl Spaces {
    fn apply(self, line: &[u8]) -> Cow<'_, [u8]> {
        let trimmed = line.trim_ascii_end();
        match self {
            Self::Kept => line.into(),
            Self::Trimmed => trimmed.into(),
            Self::Ignored => line
                .iter()
                .copied()
                .filter(|byte| !byte.is_ascii_whitespace())
                .collect(),
            Self::Merged => {
                let runs =
                    trimmed.chunk_by(|a, b| a.is_ascii_whitespace() && b.is_ascii_whitespace());
                runs.map(|run| {
                    if run[0].is_ascii_whitespace() {
                        b' '
                    } else {
                        run[0]
                    }
                })
                .collect()
            }
        }
    }
}
