//! Undoing the escapes of URLs, string literals and HTML, in any mix and nesting, in one pass.
//!
//! The result is only for comparing: a secret goes through the same, so whatever in it looks like
//! an escape changes on both sides. Backslashes are dropped, and a space is `+`.
//!
//! Text is read from its end. So each part is first seen as it reads by itself, whatever a guest
//! has put before it.

use std::ops::Range;

/// The length of the longest escape, which is a named HTML entity.
pub(super) const MAX_ESCAPE_BYTES: usize = 34;

/// A text with its escapes undone, and the way back to where each byte came from.
pub(super) struct Unescaped {
    /// Filled from the end: what has been read so far is `bytes[first..]`.
    bytes: Vec<u8>,
    /// The part of the source that gave each of `bytes`.
    sources: Vec<(usize, usize)>,
    first: usize,
    /// The second half of a character in UTF-16, and the index of what stands in for it.
    surrogate: Option<(u32, usize)>,
}

enum Escape {
    Byte(u8),
    Character(u32),
}

/// Where the first escape could start.
pub(super) fn first_opening(text: &[u8]) -> Option<usize> {
    memchr::memchr3(b'%', b'\\', b'&', text)
}

pub(super) fn can_be_in_an_escape(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || b"%\\&#;{}".contains(&byte)
}

impl Unescaped {
    pub(super) fn of(text: &[u8]) -> Self {
        Self::watching(text, |_, _| {})
    }

    /// `watch` is shown the reading so far whenever an escape is about to take bytes from its
    /// start, and how many.
    pub(super) fn watching(text: &[u8], mut watch: impl FnMut(&Self, usize)) -> Self {
        let (bytes, sources) = (vec![0; text.len()], vec![(0, 0); text.len()]);
        let mut this = Self {
            bytes,
            sources,
            first: text.len(),
            surrogate: None,
        };
        for (at, byte) in text.iter().enumerate().rev() {
            // Each layer of JSON doubles the backslashes.
            if !text[at..].starts_with(br"\\") {
                this.prepend(*byte, (at, at + 1), &mut watch);
            }
        }
        this
    }

    pub(super) fn bytes(&self) -> &[u8] {
        &self.bytes[self.first..]
    }

    /// The part of the source that gave these of [`Self::bytes`], which must be at least one.
    pub(super) fn source(&self, range: Range<usize>) -> Range<usize> {
        self.sources[self.first + range.start].0..self.sources[self.first + range.end - 1].1
    }

    /// How many of the last `most` bytes more text could yet make part of an escape.
    pub(super) fn unsettled(&self, most: usize) -> usize {
        let follows_a_backslash =
            |at: usize| at > self.first && self.sources[at - 1].1 < self.sources[at].0;
        let tail = (self.first..self.bytes.len()).rev().take(most);
        tail.take_while(|at| can_be_in_an_escape(self.bytes[*at]))
            .filter(|at| b"%&".contains(&self.bytes[*at]) || follows_a_backslash(*at))
            .last()
            .map_or(0, |at| self.bytes.len() - at)
    }

    /// What an escape stands for takes its place, and may go on to begin another.
    fn prepend(
        &mut self,
        mut byte: u8,
        mut source: (usize, usize),
        watch: &mut impl FnMut(&Self, usize),
    ) {
        while matches!(byte, b'%' | b'\\' | b'&') {
            let Some((escape, taken)) = begun_by(byte, self.bytes()) else {
                break;
            };
            source.1 = self.take(taken, watch);
            byte = match escape {
                Escape::Byte(byte) => byte,
                Escape::Character(code @ ..0x80) => code as u8,
                Escape::Character(code) => return self.prepend_wide(code, source, watch),
            };
        }
        if byte != b'\\' {
            self.put(if byte == b' ' { b'+' } else { byte }, source);
        }
    }

    fn prepend_wide(
        &mut self,
        mut code: u32,
        mut source: (usize, usize),
        watch: &mut impl FnMut(&Self, usize),
    ) {
        let low = self.surrogate.take().filter(|(_, at)| *at == self.first);
        // JSON spells a character past U+FFFF as two escapes. The second has been read already.
        if let (0xd800..0xdc00, Some((low, _))) = (code, low) {
            code = 0x10000 + ((code - 0xd800) << 10) + (low - 0xdc00);
            source.1 = self.take(char::REPLACEMENT_CHARACTER.len_utf8(), watch);
        }
        let character = char::from_u32(code).unwrap_or(char::REPLACEMENT_CHARACTER);
        character
            .encode_utf8(&mut [0; 4])
            .bytes()
            .rev()
            .for_each(|byte| self.put(byte, source));
        self.surrogate = (0xdc00..0xe000)
            .contains(&code)
            .then_some((code, self.first));
    }

    /// There is room, because no escape is shorter than what it stands for.
    fn put(&mut self, byte: u8, source: (usize, usize)) {
        self.first -= 1;
        (self.bytes[self.first], self.sources[self.first]) = (byte, source);
    }

    /// Takes `count` bytes off the start of the reading, and returns where they end in the source.
    fn take(&mut self, count: usize, watch: &mut impl FnMut(&Self, usize)) -> usize {
        watch(self, count);
        self.first += count;
        self.sources[self.first - 1].1
    }
}

/// The escape that `opening` makes with the start of `rest`, and how much of `rest` that takes.
fn begun_by(opening: u8, rest: &[u8]) -> Option<(Escape, usize)> {
    let through = |last| {
        Some(
            rest.iter()
                .take(MAX_ESCAPE_BYTES - 1)
                .position(|byte| *byte == last)?
                + 1,
        )
    };
    let length = match (opening, rest) {
        (b'&', _) => through(b';')?,
        (b'\\', [b'u', b'{', ..]) => through(b'}')?,
        (b'\\', [b'U', ..]) => 9,
        (_, [b'u', ..]) => 5,
        (b'\\', _) => 3,
        _ => 2,
    };
    let mut escape = [opening; MAX_ESCAPE_BYTES];
    escape[1..=length].copy_from_slice(rest.get(..length)?);
    Some((parse(&escape[..=length])?, length))
}

fn parse(escape: &[u8]) -> Option<Escape> {
    let number = |digits: &[u8], radix| {
        let add = |sum: u32, digit: &u8| {
            sum.checked_mul(radix)?
                .checked_add(char::from(*digit).to_digit(radix)?)
        };
        digits
            .iter()
            .try_fold(0, add)
            .filter(|_| !digits.is_empty())
    };
    let byte = |digits, radix| Some(Escape::Byte(number(digits, radix)?.try_into().ok()?));
    let character = |digits, radix| number(digits, radix).map(Escape::Character);
    match escape {
        [b'%', digits @ ..] | [b'\\', b'x', digits @ ..] if digits.len() == 2 => byte(digits, 16),
        [b'\\', digits @ ..] if digits.len() == 3 => byte(digits, 8),
        [b'\\', b'u', b'{', digits @ .., b'}'] => character(digits, 16),
        [b'%' | b'\\', b'u', digits @ ..] if digits.len() == 4 => character(digits, 16),
        [b'\\', b'U', digits @ ..] if digits.len() == 8 => character(digits, 16),
        [b'&', b'#', b'x' | b'X', digits @ .., b';'] => character(digits, 16),
        [b'&', b'#', digits @ .., b';'] => character(digits, 10),
        [b'&', name @ .., b';'] => {
            let entities = &html_escape::NAMED_ENTITIES;
            let index = entities
                .binary_search_by(|(known, _)| (*known).cmp(name))
                .ok()?;
            entities[index]
                .1
                .chars()
                .next()
                .map(|first| Escape::Character(first.into()))
        }
        _ => None,
    }
}
