//! Checking that what a worker wants logged is one call and nothing else: no second record, no key
//! of the host's own, and nothing that would make the log unreadable.

use serde::de::{Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use std::fmt;

const MAX_KEPT_BYTES: usize = 256;

#[derive(Default)]
pub(super) struct CallCheck {
    /// A call's name and arguments that have passed. A guest in a loop repeats them.
    opening: String,
}

impl CallCheck {
    /// `fields` is `"call":…,"args":…,"result":…`, perhaps with `,"target":…`.
    pub(super) fn is_a_call(&mut self, fields: &[u8]) -> bool {
        let text = str::from_utf8(fields).ok();
        text.filter(|_| memchr::memchr2(b'\n', b'\r', fields).is_none())
            .and_then(|text| after_member(self.after_opening(text)?, ",\"result\":"))
            .is_some_and(|rest| rest.is_empty() || after_member(rest, ",\"target\":") == Some(""))
    }

    fn after_opening<'a>(&mut self, text: &'a str) -> Option<&'a str> {
        if let Some(rest) = text.strip_prefix(&self.opening)
            && !self.opening.is_empty()
            && rest.starts_with(',')
        {
            return Some(rest);
        }
        let rest = after_member(after_member(text, "\"call\":")?, ",\"args\":")?;
        let opening = &text[..text.len() - rest.len()];
        if opening.len() <= MAX_KEPT_BYTES {
            opening.clone_into(&mut self.opening);
        }
        Some(rest)
    }
}

/// What follows `key` and its value at the start of `text`.
fn after_member<'a>(text: &'a str, key: &str) -> Option<&'a str> {
    let value = text.strip_prefix(key)?;
    let mut values = serde_json::Deserializer::from_str(value).into_iter::<Depth>();
    // The depth stays under serde_json's limit of 128, with room for the record around the value.
    let Depth(depth) = values.next()?.ok()?;
    (depth <= 100).then(|| &value[values.byte_offset()..])
}

/// Any value that a reader could parse, and how deep it is.
struct Depth(usize);

impl<'de> Deserialize<'de> for Depth {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self(0))
    }
}

macro_rules! scalars {
    ($($method:ident($($type:ty)?)),*) => {$(
        fn $method<E>(self $(, _: $type)?) -> Result<Self, E> {
            Ok(self)
        }
    )*};
}

impl<'de> Visitor<'de> for Depth {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("JSON")
    }

    scalars!(
        visit_unit(),
        visit_bool(bool),
        visit_u64(u64),
        visit_i64(i64),
        visit_f64(f64),
        visit_str(&str)
    );

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut items: A) -> Result<Self, A::Error> {
        while let Some(Self(depth)) = items.next_element()? {
            self.0 = self.0.max(depth + 1);
        }
        Ok(self)
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut members: A) -> Result<Self, A::Error> {
        while let Some((Key, Self(depth))) = members.next_entry()? {
            self.0 = self.0.max(depth + 1);
        }
        Ok(self)
    }
}

/// serde_json reserves some keys, and a line that has one cannot be read back as a `Value`.
struct Key;

impl<'de> Deserialize<'de> for Key {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_str(Self)
    }
}

impl Visitor<'_> for Key {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a key")
    }

    fn visit_str<E: serde::de::Error>(self, key: &str) -> Result<Self, E> {
        if key.starts_with('$') {
            Err(E::custom("a reserved key"))
        } else {
            Ok(self)
        }
    }
}

#[test]
fn a_key_that_a_reader_would_choke_on_makes_no_call() {
    let call = |args: &str| {
        let fields = format!(r#""call":"a","args":{args},"result":null"#);
        CallCheck::default().is_a_call(fields.as_bytes())
    };
    assert!(call(r#"{"a":"$serde_json::private::RawValue"}"#));
    assert!(!call(r#"{"$serde_json::private::RawValue":1}"#));
    assert!(!call(r#"[{"\u0024serde_json::private::RawValue":1}]"#));
}

#[test]
fn an_opening_that_has_passed_vouches_for_nothing_after_it() {
    let mut check = CallCheck::default();
    assert!(!check.is_a_call(br#","result":2"#));
    for (rest, is_sound) in [
        (r#","result":2"#, true),
        (r#","result":3,"target":"b""#, true),
        (r#"0,"result":2"#, true),
        (r#"x,"result":2"#, false),
        (r#","result":2,"seq":0"#, false),
        (r#","result":2}{"#, false),
        ("", false),
    ] {
        assert!(check.is_a_call(br#""call":"a","args":1,"result":1"#));
        let fields = format!(r#""call":"a","args":1{rest}"#);
        assert_eq!(check.is_a_call(fields.as_bytes()), is_sound, "{fields}");
    }
}
