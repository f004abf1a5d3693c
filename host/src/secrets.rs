//! Finding a session's secrets in bytes, and blanking them.

use base64::{Engine, prelude::BASE64_STANDARD_NO_PAD};
use bytes::Bytes;
use memchr::memmem::Finder;
use parking_lot::RwLock;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use std::{ops::Range, sync::Arc};

/// A blank is as long as the secret, so that a `content-length` stays true.
const BLANK: u8 = b'*';
/// Fewer bytes than this would match by chance all over a log, in session ids and names of calls.
const TELLING_BYTES: usize = 6;
const URL_RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// Each secret, in the forms that it is likely to be echoed in.
///
/// Clones share one list, so a session, its sub-tasks and their logs all know of a token once it exists.
#[derive(Clone, Default)]
pub(crate) struct Secrets(Arc<RwLock<Vec<Finder<'static>>>>);

/// Blanks secrets in a stream, also where they span two chunks.
pub(crate) struct StreamScrubber {
    secrets: Secrets,
    held: Vec<u8>,
    /// How much of `held` belongs to a secret that began before it.
    blank_prefix: usize,
}

impl Secrets {
    /// `header_value` is how `secret` is sent, which for HTTP Basic is a form of its own.
    pub(crate) fn add(&self, secret: &str, header_value: &str) {
        let quoted = serde_json::Value::from(secret).to_string();
        let in_json = &quoted[1..quoted.len() - 1];
        let basic = header_value.strip_prefix("Basic ").map(|encoded| encoded.trim_end_matches('='));
        let forms = [
            secret.to_owned(),
            basic.unwrap_or(secret).to_owned(),
            BASE64_STANDARD_NO_PAD.encode(secret),
            utf8_percent_encode(secret, URL_RESERVED).to_string(),
            in_json.to_owned(),
            in_json.replace('/', "\\/"),
        ];
        let mut known = self.0.write();
        for form in forms.into_iter().chain((0..3).filter_map(|offset| inside_base64(secret, offset))) {
            if !form.is_empty() && known.iter().all(|known| known.needle() != form.as_bytes()) {
                known.push(Finder::new(&form).into_owned());
            }
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.read().is_empty()
    }

    pub(crate) fn scrub(&self, bytes: &mut [u8]) {
        self.find(bytes).into_iter().for_each(|found| bytes[found].fill(BLANK));
    }

    pub(crate) fn scrub_text(&self, text: &mut String) {
        for found in self.find(text.as_bytes()) {
            text.replace_range(found.clone(), &"*".repeat(found.len()));
        }
    }

    /// Blanks secrets inside the strings of `json`, which stays valid whatever they are.
    pub(crate) fn scrub_json(&self, json: &mut [u8]) {
        let found = self.find_in_json(json);
        if found.is_empty() {
            return;
        }
        let mut is_secret = vec![false; json.len()];
        found.into_iter().for_each(|found| is_secret[found].fill(true));
        let mut at = 0;
        while let Some(start) = memchr::memchr(b'"', &json[at..]).map(|offset| at + offset + 1) {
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

    /// For a header's name, which arrives in lower case and cannot be blanked.
    pub(crate) fn is_in_lowercase(&self, name: &str) -> bool {
        self.0
            .read()
            .iter()
            .any(|form| memchr::memmem::find(name.as_bytes(), &form.needle().to_ascii_lowercase()).is_some())
    }

    /// Also finds the start of a secret where a preview has cut it short.
    fn find_in_json(&self, json: &[u8]) -> Vec<Range<usize>> {
        let mut found = Vec::new();
        for needle in
            self.0.read().iter().map(|form| form.needle()).filter(|needle| needle.len() >= TELLING_BYTES)
        {
            for at in memchr::memmem::find_iter(json, &needle[..TELLING_BYTES]) {
                let end = at + needle.iter().zip(&json[at..]).take_while(|(a, b)| a == b).count();
                if json[end..].starts_with(b"\"}") && is_in_preview(&json[..at]) {
                    found.push(at..end);
                }
            }
        }

        found.extend(self.find(json).into_iter().filter(|whole| whole.len() >= TELLING_BYTES));
        found
    }

    fn find(&self, bytes: &[u8]) -> Vec<Range<usize>> {
        self.0
            .read()
            .iter()
            .flat_map(|form| form.find_iter(bytes).map(|at| at..at + form.needle().len()))
            .collect()
    }
}

/// Whether the JSON that ends with `before` is in the middle of a payload's preview.
fn is_in_preview(before: &[u8]) -> bool {
    memchr::memmem::rfind(before, b"\":\"").is_some_and(|at| before[..at].ends_with(b"\"preview"))
}

/// What the part of `secret` from `offset` on becomes, in a longer base64 text where a group starts there.
fn inside_base64(secret: &str, offset: usize) -> Option<String> {
    let rest = secret.as_bytes().get(offset..)?;
    Some(BASE64_STANDARD_NO_PAD.encode(&rest[..rest.len() / 3 * 3])).filter(|encoded| encoded.len() >= 8)
}

impl StreamScrubber {
    pub(crate) fn new(secrets: Secrets) -> Self {
        Self { secrets, held: Vec::new(), blank_prefix: 0 }
    }

    /// Returns what can be passed on. That may be nothing yet.
    ///
    /// What is held back depends on the longest secret's length and on nothing else of it. Holding only
    /// what looks like a secret's start would let a guest that can make a server echo guess one byte by byte.
    /// No secret has a line break, so a stream of events or lines is never delayed.
    pub(crate) fn push(&mut self, chunk: Bytes) -> Bytes {
        let Some(longest) = self.secrets.0.read().iter().map(|form| form.needle().len()).max() else {
            return chunk;
        };
        self.held.extend_from_slice(&chunk);
        let last_line = memchr::memrchr(b'\n', &self.held).map_or(0, |at| at + 1);
        self.release(last_line.max(self.held.len().saturating_sub(longest - 1)))
    }

    pub(crate) fn finish(&mut self) -> Bytes {
        self.release(self.held.len())
    }

    fn release(&mut self, length: usize) -> Bytes {
        let mut found = self.secrets.find(&self.held);
        found.push(0..self.blank_prefix);
        let rest = self.held.split_off(length);
        let mut released = std::mem::replace(&mut self.held, rest);
        self.blank_prefix = 0;
        for range in found.into_iter().filter(|range| range.start <= length) {
            released[range.start..range.end.min(length)].fill(BLANK);
            self.blank_prefix = self.blank_prefix.max(range.end.saturating_sub(length));
        }
        released.into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    fn knowing(secret: &str) -> Secrets {
        let secrets = Secrets::default();
        secrets.add(secret, secret);
        secrets
    }

    #[test]
    fn common_encodings_of_a_secret_are_blanked() {
        let mut text = r#"a/b+c="x a%2Fb%2Bc%3D%22x YS9iK2M9Ing= a\/b+c=\"x"#.to_owned();
        knowing("a/b+c=\"x").scrub_text(&mut text);
        assert_eq!(text, "******** **************** ***********= **********");
    }

    #[test]
    fn a_secret_is_found_where_a_preview_cuts_it_and_inside_longer_base64() {
        let secrets = knowing("s3cr3t-0123456789");
        let mut json = br#"{"a":"s3cr3t-01","preview":"x=s3cr3t-01"}"#.to_vec();
        secrets.scrub_json(&mut json);
        assert_eq!(json, br#"{"a":"s3cr3t-01","preview":"x=*********"}"#);
        for before in ["", "a", "ab"] {
            let mut text = BASE64_STANDARD_NO_PAD.encode(format!("{before}s3cr3t-0123456789."));
            secrets.scrub_text(&mut text);
            assert!(text.matches('*').count() >= 20, "{text}");
        }
    }

    #[test]
    fn a_line_passes_at_once_and_a_tail_is_held_whatever_it_is() {
        let mut stream = StreamScrubber::new(knowing("secret"));
        assert_eq!(stream.push("data: 1\n\n".into()), "data: 1\n\n");
        assert_eq!(stream.push("zz".into()), "");
        assert_eq!(stream.finish(), "zz");
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(500))]

        #[test]
        fn chunking_changes_nothing(chunks in prop::collection::vec("(sec|ret|secret|x|\n){0,4}", 0..8)) {
            let mut stream = StreamScrubber::new(knowing("secret"));
            let mut passed: Vec<u8> = chunks.iter().flat_map(|chunk| stream.push(chunk.clone().into())).collect();
            passed.extend(stream.finish());
            prop_assert_eq!(String::from_utf8(passed).unwrap(), chunks.concat().replace("secret", "******"));
        }

        #[test]
        fn scrubbed_json_keeps_its_shape(secret in r#"[n1"\\u0:,é]{6,8}"#, text in "[n1\"\\\\u0:,é\n\u{1}]{0,12}") {
            let mut json = serde_json::to_vec(&serde_json::json!({"n": 10, "u1": format!("{text}{secret}")})).unwrap();
            knowing(&secret).scrub_json(&mut json);
            let value: serde_json::Value = serde_json::from_slice(&json).unwrap();
            prop_assert_eq!(&value["n"], 10);
            prop_assert!(value["u1"].as_str().unwrap().contains('*'));
        }
    }
}
