//! One text that gives a secret away, and the search for it.

use super::{
    TELLING_BYTES,
    unescape::{MAX_ESCAPE_BYTES, Unescaped},
};
use memchr::memmem::Finder;
use std::{collections::BTreeMap, iter::successors, ops::Range};

/// The most that is allowed for an escape that a secret's end begins, such as `&amp`.
const MAX_LOOSE_END: usize = 10;
/// The most that is allowed for the spelling of one byte, where that has to be bounded.
pub(super) const MAX_SPELLING_BYTES: usize = 64;

pub(super) struct Form {
    /// Finds the text as it is.
    pub(super) literal: Finder<'static>,
    /// Finds the text unescaped, without its loose end: the last bytes, which could join what
    /// follows them to make an escape.
    unescaped: Finder<'static>,
    /// That loose end, if there is one. It is empty if it is only backslashes, which unescaping
    /// drops.
    loose_end: Option<Vec<u8>>,
}

/// Where `text` spells one of `forms`, in any escapes.
pub(super) fn find_escaped(forms: &[Form], text: &[u8]) -> Vec<Range<usize>> {
    // Of the matches that end in one place, only the shortest counts, which is the first seen. A
    // longer one includes text from before the secret, and blanking that would tell a guest that it
    // has guessed the secret's start.
    let mut starts = BTreeMap::new();
    let mut note = |read: &Unescaped, index: usize, at: usize| {
        let found = read.source(at..at + forms[index].unescaped.needle().len());
        starts.entry((index, found.end)).or_insert(found.start);
    };
    // Text before a secret may begin an escape that swallows the secret's start. So a match is
    // looked for each time, just before an escape takes its bytes.
    let read = Unescaped::watching(text, |read, taken| {
        for at in 0..taken {
            let rest = &read.bytes()[at..];
            for (index, form) in forms.iter().enumerate() {
                let needle = form.unescaped.needle();
                if rest[0] == needle[0] && rest.starts_with(needle) {
                    note(read, index, at);
                }
            }
        }
    });
    for (index, form) in forms.iter().enumerate() {
        find_all(&form.unescaped, read.bytes()).for_each(|at| note(&read, index, at));
    }
    let with_loose_end = |((index, end), start): ((usize, usize), usize)| {
        Some(start..end + forms[index].loose_end_in(&text[end..])?)
    };
    starts.into_iter().filter_map(with_loose_end).collect()
}

impl Form {
    /// `text` is not empty.
    pub(super) fn new(text: &[u8]) -> Self {
        let read = Unescaped::of(text);
        let length = read.bytes().len();
        // Enough is kept in front of the loose end not to match by chance.
        let unsettled = read.unsettled(MAX_LOOSE_END.min(length.saturating_sub(TELLING_BYTES)));
        let (kept, loose_end) = read.bytes().split_at(length - unsettled);
        let kept = if kept.is_empty() { text } else { kept };
        let [literal, unescaped] = [text, kept].map(|needle| Finder::new(needle).into_owned());
        let is_loose = unsettled > 0 || (length > 0 && read.source(0..length).end < text.len());
        Self {
            literal,
            unescaped,
            loose_end: is_loose.then(|| loose_end.to_vec()),
        }
    }

    pub(super) fn find_literal(&self, text: &[u8]) -> impl Iterator<Item = Range<usize>> {
        find_all(&self.literal, text).map(|at| at..at + self.literal.needle().len())
    }

    /// Where this form starts in `text`, if the end of `text` cuts it short. `read` is `text`
    /// unescaped.
    pub(super) fn find_cut(&self, text: &[u8], read: &Unescaped) -> Option<usize> {
        let start = |text: &[u8], unsettled: usize, needle: &[u8]| {
            memchr::memchr_iter(needle[0], text).find(|at| {
                let shared = needle
                    .iter()
                    .zip(&text[*at..])
                    .take_while(|(a, b)| a == b)
                    .count();
                shared >= TELLING_BYTES && at + shared + unsettled >= text.len()
            })
        };
        let escaped = start(
            read.bytes(),
            read.unsettled(MAX_ESCAPE_BYTES),
            self.unescaped.needle(),
        );
        escaped
            .map(|at| read.source(at..at + 1).start)
            .or_else(|| start(text, 0, self.literal.needle()))
    }

    /// How much of the start of `text` spells the loose end, when it is read without what follows.
    fn loose_end_in(&self, text: &[u8]) -> Option<usize> {
        let Some(loose_end) = &self.loose_end else {
            return Some(0);
        };
        (0..=text.len().min(MAX_LOOSE_END * MAX_SPELLING_BYTES))
            .filter(|length| !text[..*length].ends_with(br"\"))
            .map(|length| (length, Unescaped::of(&text[..length])))
            .take_while(|(_, read)| read.bytes().len() < MAX_LOOSE_END + MAX_ESCAPE_BYTES)
            .filter(|(_, read)| read.bytes() == loose_end)
            .last()
            .map(|(length, _)| length)
    }
}

/// Every match, also those that overlap, so that one which begins before a secret cannot hide it.
fn find_all(finder: &Finder<'static>, text: &[u8]) -> impl Iterator<Item = usize> {
    successors(finder.find(text), move |at| {
        Some(at + 1 + finder.find(&text[at + 1..])?)
    })
}
