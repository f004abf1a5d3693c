//! URL paths, and the `paths` patterns that cover them.
//!
//! Servers disagree on what a path means: one keeps `%2F` inside a segment, another decodes it into
//! a separator, a third drops `;params`. A path is covered only if it stays in the pattern both as
//! written and as the loosest server would read it.

use crate::{
    files::{fold, fold_characters},
    reader::Invalid,
};
use percent_encoding::percent_decode;
use serde::{Serialize, Serializer};
use unicode_normalization::UnicodeNormalization;

/// Each proxy in a chain may decode once. More layers than this is no honest path.
const MAX_DECODINGS: usize = 4;

type Segments = Vec<Vec<u8>>;

/// A request's path, in both readings.
#[derive(Debug)]
pub(crate) struct UrlPath {
    /// Split at each `/`, and then decoded once, so that a `%2F` stays inside its segment.
    written: Segments,
    /// As `loose_segments` reads it.
    loose: Segments,
}

/// One item of `paths`, in the same two readings as a `UrlPath`.
#[derive(Debug, Clone)]
pub(crate) struct PathPattern {
    /// With the `!` of an exclusion.
    text: String,
    written: Vec<Step>,
    loose: Vec<Step>,
}

#[derive(Debug, Clone)]
enum Step {
    /// `**`
    AnySegments,
    /// One segment: the text around its `*`s.
    Segment(Vec<Vec<u8>>),
}

impl UrlPath {
    /// `None` for a path in which some server could find a `..`.
    pub(crate) fn parse(path: &str) -> Option<Self> {
        let written = path
            .strip_prefix('/')?
            .split('/')
            .map(|segment| decode(segment.as_bytes()))
            .collect();
        Some(Self {
            written,
            loose: loose_segments(path)?,
        })
    }
}

impl PathPattern {
    pub(crate) fn parse(text: &str) -> Result<Self, Invalid> {
        let (whole, text) = (
            text.trim(),
            text.trim().strip_prefix('!').unwrap_or(text.trim()),
        );
        let Some(rest) = text.strip_prefix('/') else {
            return Err(Invalid::new(
                "must start with /",
                format!("write \"/{text}\""),
            ));
        };
        if text.contains(['?', '#']) {
            return Err(Invalid::new(
                "holds a query or a fragment",
                "rules judge the path alone: remove it",
            ));
        }
        if rest
            .split('/')
            .any(|segment| segment != "**" && segment.contains("**"))
        {
            return Err(Invalid::new(
                "has ** inside a segment",
                "write /a/** for everything below /a, or * for part of one segment",
            ));
        }
        // A private-use character stands in for each wildcard, so that a decoded `%2A` stays
        // literal.
        const STAR: &str = "\u{f8ff}";
        let loose = loose_segments(&text.replace('*', STAR))
            .filter(|_| !String::from_utf8_lossy(&decode(text.as_bytes())).contains(STAR))
            .ok_or_else(|| {
                Invalid::new(
                    "holds a `..`, which no request may",
                    "write the path that it leads to",
                )
            })?;
        Ok(Self {
            text: whole.to_owned(),
            written: rest
                .split('/')
                .map(|segment| Step::parse(segment, "*", decode))
                .collect(),
            loose: loose
                .iter()
                .map(|segment| Step::parse(&String::from_utf8_lossy(segment), STAR, <[u8]>::to_vec))
                .collect(),
        })
    }

    /// Whether `path` fits in both readings. This is the strict test, which grants.
    pub(crate) fn covers(&self, path: &UrlPath) -> bool {
        let fits = |pieces: &[Vec<u8>], segment: &Vec<u8>| pieces_cover(pieces, segment);
        steps_cover(&self.written, &path.written, fits)
            && steps_cover(&self.loose, &path.loose, fits)
    }

    /// Whether some server would read `path` as one that this covers: in either reading, and in any
    /// case. This is the broad test, by which `ask` and `label` apply.
    pub(crate) fn resembles(&self, path: &UrlPath) -> bool {
        let fits = |pieces: &[Vec<u8>], segment: &Vec<u8>| pieces_resemble(pieces, segment);
        steps_cover(&self.written, &path.written, fits)
            || steps_cover(&self.loose, &path.loose, fits)
    }

    /// Whether `other` covers every path that this does. Each wildcard here must fall inside one
    /// there.
    pub(crate) fn is_within(&self, other: &Self) -> bool {
        // Stands for each of our wildcards, as text that only a wildcard of `other` can match. No
        // pattern is likely to hold these bytes, and a request is put to both patterns anyway.
        const STAR: &[u8] = b"\xff\0\xfe";
        let fits = |pieces: &[Vec<u8>], step: &Step| matches!(step, Step::Segment(ours) if pieces_cover(pieces, &ours.join(STAR)));
        steps_cover(&other.written, &self.written, fits)
            && steps_cover(&other.loose, &self.loose, fits)
    }

    /// Whether this could resemble some path that `other` covers. It errs towards yes.
    pub(crate) fn could_resemble(&self, other: &Self) -> bool {
        steps_meet(&self.written, &other.written) || steps_meet(&self.loose, &other.loose)
    }

    pub(crate) fn is_exclusion(&self) -> bool {
        self.text.starts_with('!')
    }

    pub(crate) fn text(&self) -> &str {
        &self.text
    }
}

impl Serialize for PathPattern {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.text)
    }
}

impl Step {
    fn parse(segment: &str, star: &str, literal: fn(&[u8]) -> Vec<u8>) -> Self {
        if segment == star.repeat(2) {
            return Self::AnySegments;
        }
        Self::Segment(
            segment
                .split(star)
                .map(|piece| literal(piece.as_bytes()))
                .collect(),
        )
    }
}

/// Wildcard matching that backtracks only to the last `**`, so a guest cannot make it slow.
fn steps_cover<T>(steps: &[Step], segments: &[T], fits: impl Fn(&[Vec<u8>], &T) -> bool) -> bool {
    let (mut step, mut segment) = (0, 0);
    // The step after the last `**`, and the segment to try it on if the present attempt fails.
    let mut retry = None;
    while segment < segments.len() {
        match (steps.get(step), retry) {
            (Some(Step::AnySegments), _) => {
                step += 1;
                retry = Some((step, segment + 1));
            }
            (Some(Step::Segment(pieces)), _) if fits(pieces, &segments[segment]) => {
                (step, segment) = (step + 1, segment + 1);
            }
            (_, Some((after_wildcard, next))) => {
                (step, segment) = (after_wildcard, next);
                retry = Some((step, next + 1));
            }
            (_, None) => return false,
        }
    }
    steps[step..]
        .iter()
        .all(|step| matches!(step, Step::AnySegments))
}

/// Whether some path could resemble `ours`, and be covered by `theirs`.
fn steps_meet(ours: &[Step], theirs: &[Step]) -> bool {
    // Whether the steps of `ours` so far can end together with each number of steps of `theirs`.
    let mut reached = vec![false; theirs.len() + 1];
    reached[0] = true;
    for our in ours.iter().map(Some).chain([None]) {
        let mut next = vec![false; reached.len()];
        for index in 0..reached.len() {
            let their = theirs.get(index).filter(|_| reached[index]);
            match (our, their) {
                (Some(Step::Segment(pieces)), Some(Step::Segment(their))) => {
                    next[index + 1] |= their.len() > 1 || pieces_resemble(pieces, &their[0])
                }
                (Some(Step::AnySegments), Some(_)) | (_, Some(Step::AnySegments)) => {
                    (reached[index + 1], next[index]) = (true, true)
                }
                (Some(Step::AnySegments), None) => next[index] |= reached[index],
                _ => {}
            }
        }
        if our.is_some() {
            reached = next;
        }
    }
    reached[theirs.len()]
}

fn pieces_resemble(pieces: &[Vec<u8>], segment: &[u8]) -> bool {
    let folded = |piece: &Vec<u8>| {
        fold_characters(&String::from_utf8_lossy(piece))
            .as_bytes()
            .to_vec()
    };
    let (pieces, segment) = (
        Vec::from_iter(pieces.iter().map(folded)),
        String::from_utf8_lossy(segment),
    );
    [fold_characters(&segment), fold(&segment)]
        .iter()
        .any(|folded| pieces_cover(&pieces, folded.as_bytes()))
}

/// Whether `segment` is `pieces` in their order, with any text between each two of them.
pub(super) fn pieces_cover(pieces: &[Vec<u8>], segment: &[u8]) -> bool {
    let [first, middle @ .., last] = pieces else {
        return pieces.first().is_some_and(|only| only == segment);
    };
    let between = segment
        .strip_prefix(&first[..])
        .and_then(|rest| rest.strip_suffix(&last[..]));
    let after_middle = between.and_then(|rest| {
        middle.iter().try_fold(rest, |rest, piece| {
            Some(&rest[memchr::memmem::find(rest, piece)? + piece.len()..])
        })
    });
    // A `*` does not stand for an empty segment, so `/a/*` does not cover `/a/`.
    after_middle.is_some() && !segment.is_empty()
}

fn decode(bytes: &[u8]) -> Vec<u8> {
    percent_decode(bytes).collect()
}

/// The path as a server reads it that decodes repeatedly, takes `\` for `/`, merges slashes, drops
/// `;params` and stops at a decoded NUL, `?` or `#`. `None` if there is a `..` anywhere, or an
/// encoding that could hide one.
fn loose_segments(path: &str) -> Option<Segments> {
    let decoded = (0..MAX_DECODINGS).fold(path.as_bytes().to_vec(), |bytes, _| decode(&bytes));
    // Overlong UTF-8 for a character that matters here. Other invalid bytes may well be Latin-1.
    let overlong = |pair: &[u8]| match *pair {
        [lead @ (0xc0 | 0xc1), next] => b"./\\%;".contains(&((lead & 1) << 6 | next & 0x3f)),
        _ => matches!(pair, [0xe0, 0x80 | 0x81] | [0xf0, 0x80]),
    };
    // Some servers, such as IIS, decode `%u002e` as a dot.
    let wide_escape = |text: &[u8]| text[..4].eq_ignore_ascii_case(b"%u00");
    if decode(&decoded) != decoded
        || decoded.windows(2).any(overlong)
        || decoded.windows(4).any(wide_escape)
    {
        return None;
    }
    // Compatibility forms: `．．` and `‥` become `..` on some servers.
    let text: String = String::from_utf8_lossy(&decoded).nfkc().collect();
    let is_end = |c: char| matches!(c, '\0' | '?' | '#');
    let names = |text: &str| -> Vec<String> {
        let name = |segment: &str| segment.split(';').next().unwrap_or_default().to_owned();
        text.split(['/', '\\']).map(name).collect()
    };
    // A server that trims or drops spaces and controls would find a `..` in `.. ` too.
    let climbs = |name: &String| {
        let name = name.split(is_end).next().unwrap_or_default();
        name.chars()
            .filter(|c| !c.is_whitespace() && !c.is_control())
            .eq("..".chars())
    };
    // The whole text is searched before it is cut, since not every server stops at those ends.
    if names(&text).iter().any(climbs) {
        return None;
    }
    let kept = names(text.split(is_end).next().unwrap_or_default());
    Some(
        kept.into_iter()
            .filter(|name| !name.is_empty() && name != ".")
            .map(String::into_bytes)
            .collect(),
    )
}
