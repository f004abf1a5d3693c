//! Finding a session's secrets in bytes, and blanking them.
//!
//! Each secret is kept in several spellings, each a `form`. A search looks for them as they are,
//! and in the text as `unescape` reads it. `stream` does the same across the chunks of a body. What
//! is blanked or held back must not depend on how near a guest's own text comes to a secret, or the
//! guest could guess one.

mod form;
#[cfg(feature = "fuzzing")]
pub(crate) mod fuzzing;
mod stream;
#[cfg(test)]
mod tests;
mod unescape;

use base64::{Engine, prelude::BASE64_STANDARD_NO_PAD};
use form::{Form, MAX_SPELLING_BYTES, find_escaped};
use memchr::memmem::Finder;
use parking_lot::RwLock;
use std::{
    ops::Range,
    sync::{Arc, LazyLock},
};
pub(crate) use stream::StreamScrubber;
use unescape::{Unescaped, can_be_in_an_escape, first_opening};

/// A blank is as long as what it covers, so that a `content-length` stays true.
const BLANK: u8 = b'*';
/// Fewer bytes than this would match by chance all over a log, in session ids and names of calls.
const TELLING_BYTES: usize = 6;
/// Long text is unescaped this much at a time, because that takes several times its size.
const WINDOW_BYTES: usize = 256 << 10;

/// Each secret, as it is and in base64. All are found however their characters are escaped.
///
/// Clones share one list, so a session, its sub-tasks and their logs all know of a token once it
/// exists.
#[derive(Clone, Default)]
pub struct Secrets(Arc<RwLock<Vec<Form>>>);

impl Secrets {
    /// `header_value` is how `secret` is sent, which for HTTP Basic is a form of its own.
    pub(crate) fn add(&self, secret: &str, header_value: &str) {
        let basic = header_value
            .strip_prefix("Basic ")
            .map(|encoded| encoded.trim_end_matches('='));
        let quoted = serde_json::Value::from(secret).to_string();
        let forms = [
            secret.to_owned(),
            // Unescaping drops backslashes, which would leave those at a secret's end in the log.
            quoted[1..quoted.len() - 1].to_owned(),
            basic.unwrap_or(secret).to_owned(),
            // A server may take the header for a part of a URL, or for Latin-1.
            percent_encoding::percent_decode_str(secret)
                .decode_utf8_lossy()
                .into_owned(),
            secret.replace('+', " "),
            secret.replace(' ', "+"),
            secret.bytes().map(char::from).collect(),
        ];
        // Inside longer base64, a secret reads differently at each of three alignments. Each is
        // also added in the URL-safe alphabet.
        let in_base64 = (0..3)
            .filter_map(|offset| inside_base64(secret, offset))
            .chain([BASE64_STANDARD_NO_PAD.encode(secret)])
            .flat_map(|encoded| [encoded.replace('+', "-").replace('/', "_"), encoded]);
        let mut known = self.0.write();
        for form in forms.into_iter().chain(in_base64) {
            if !form.is_empty()
                && known
                    .iter()
                    .all(|known| known.literal.needle() != form.as_bytes())
            {
                known.push(Form::new(form.as_bytes()));
            }
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.read().is_empty()
    }

    pub(crate) fn is_in(&self, bytes: &[u8]) -> bool {
        !self.find(bytes).is_empty()
    }

    pub(crate) fn scrub(&self, bytes: &mut [u8]) {
        self.find(bytes)
            .into_iter()
            .for_each(|found| bytes[found].fill(BLANK));
    }

    /// Overwrites each secret with `*`. The text keeps its length in bytes.
    pub fn scrub_text(&self, text: &mut String) {
        for found in self.find(text.as_bytes()) {
            let found = text.floor_char_boundary(found.start)..text.ceil_char_boundary(found.end);
            text.replace_range(found.clone(), &"*".repeat(found.len()));
        }
    }

    /// Blanks secrets in each string of `value`, and in each name of a member.
    pub(crate) fn scrub_value(&self, value: &mut serde_json::Value) {
        match value {
            serde_json::Value::String(text) => self.scrub_text(text),
            serde_json::Value::Array(items) => items.iter_mut().for_each(|it| self.scrub_value(it)),
            serde_json::Value::Object(members) => {
                for (mut name, mut member) in std::mem::take(members) {
                    self.scrub_text(&mut name);
                    self.scrub_value(&mut member);
                    members.insert(name, member);
                }
            }
            _ => {}
        }
    }

    /// Blanks secrets inside the strings of `json`, which stays valid whatever they are.
    pub(crate) fn scrub_json(&self, json: &mut [u8]) {
        let found = self.find_in_json(json);
        if found.is_empty() {
            return;
        }
        let mut is_secret = vec![false; json.len()];
        found
            .into_iter()
            .for_each(|found| is_secret[found].fill(true));
        let mut at = 0;
        while let Some(start) = memchr::memchr(b'"', &json[at..]).map(|offset| at + offset + 1) {
            // An escape is blanked whole or not at all, because half of one is not valid JSON.
            let mut units = Vec::new();
            at = start;
            while json.get(at).is_some_and(|byte| *byte != b'"') {
                let length = match json[at..] {
                    [b'\\', b'u', ..] => 6,
                    [b'\\', ..] => 2,
                    _ => 1,
                };
                let unit = at..(at + length).min(json.len());
                at = unit.end;
                units.extend(is_secret[unit.clone()].contains(&true).then_some(unit));
            }
            at = (at + 1).min(json.len());
            // A key is ours, and a record must keep its shape.
            if json.get(at) != Some(&b':') {
                units.into_iter().for_each(|unit| json[unit].fill(BLANK));
            }
        }
    }

    /// Whether a header's `name` holds a secret. Names arrive in lower case, and cannot be blanked.
    pub(crate) fn is_in_header_name(&self, name: &str) -> bool {
        let forms = self.0.read();
        let fitting = forms
            .iter()
            .map(|form| form.literal.needle())
            .filter(|text| text.len() <= name.len());
        let lowered: Vec<_> = fitting
            .map(|text| Form::new(&text.to_ascii_lowercase()))
            .collect();
        !find(&lowered, name.as_bytes()).is_empty()
    }

    /// Also finds the start of a secret where a preview has cut it short.
    fn find_in_json(&self, json: &[u8]) -> Vec<Range<usize>> {
        let mut found = self.find(json);
        found.retain(|whole| whole.len() >= TELLING_BYTES);
        let forms = self.0.read();
        for preview in previews(json) {
            let text = &json[preview.clone()];
            let read = Unescaped::of(text);
            let starts = forms.iter().filter_map(|form| form.find_cut(text, &read));
            found.extend(starts.map(|start| preview.start + start..preview.end));
        }
        found
    }

    fn find(&self, bytes: &[u8]) -> Vec<Range<usize>> {
        find(&self.0.read(), bytes)
    }
}

/// Text without escapes costs only the plain search.
fn find(forms: &[Form], text: &[u8]) -> Vec<Range<usize>> {
    let mut found: Vec<_> = forms
        .iter()
        .flat_map(|form| form.find_literal(text))
        .collect();
    let Some(overlap) = longest(forms).map(|length| length * MAX_SPELLING_BYTES) else {
        return found;
    };
    // Windows overlap by the longest spelling of a secret, so that each lies whole in one of them.
    let step = WINDOW_BYTES.max(overlap);
    for start in (0..text.len()).step_by(step) {
        let window = &text[start..text.len().min(start + step + overlap)];
        if first_opening(window).is_some() {
            let escaped = find_escaped(forms, window).into_iter();
            found.extend(escaped.map(|range| start + range.start..start + range.end));
        }
    }
    include_escapes_before(&mut found, text, overlap);
    found
}

/// Widens each of `found`, to at most `reach` bytes, over a word with escapes that runs up to it.
///
/// `%39` may be a secret's `9`, or a guest's `%3` before that. Only blanking both alike tells
/// nothing of the secret.
fn include_escapes_before(found: &mut [Range<usize>], text: &[u8], reach: usize) {
    found.sort_unstable_by_key(|range| range.start);
    let mut covered = 0;
    for range in found {
        let before = &text[covered
            .max(range.end.saturating_sub(reach))
            .min(range.start)..range.start];
        let run = before
            .iter()
            .rev()
            .take_while(|byte| can_be_in_an_escape(**byte))
            .count();
        if first_opening(&text[range.start - run..=range.start]).is_some() {
            range.start -= run;
        }
        covered = covered.max(range.end);
    }
}

fn longest(forms: &[Form]) -> Option<usize> {
    forms.iter().map(|form| form.literal.needle().len()).max()
}

/// The inside of each string in `json` that is a payload's preview.
fn previews(json: &[u8]) -> impl Iterator<Item = Range<usize>> {
    static KEY: LazyLock<Finder> = LazyLock::new(|| Finder::new(r#""preview":""#));
    KEY.find_iter(json).map(|at| {
        let start = at + KEY.needle().len();
        let mut end = start;
        while let Some(byte) = json.get(end).filter(|byte| **byte != b'"') {
            end += if *byte == b'\\' { 2 } else { 1 };
        }
        start..end.min(json.len())
    })
}

/// What the part of `secret` from `offset` on becomes, in a longer base64 text where a group starts
/// there.
fn inside_base64(secret: &str, offset: usize) -> Option<String> {
    let rest = secret.as_bytes().get(offset..)?;
    Some(BASE64_STANDARD_NO_PAD.encode(&rest[..rest.len() / 3 * 3]))
        // Eight digits encode `TELLING_BYTES`. Fewer would match by chance.
        .filter(|encoded| encoded.len() >= 8)
}
