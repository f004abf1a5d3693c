//! Checking that what a worker wants logged is one call and nothing else: no second record, no key
//! of the host's own, and nothing that would make the log unreadable.

use serde::de::{Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use std::fmt;

/// `fields` is `"call":…,"args":…,"result":…`, perhaps with `,"target":…`.
pub(crate) fn is_a_call(fields: &[u8]) -> bool {
    let Some(mut rest) = str::from_utf8(fields)
        .ok()
        .filter(|_| memchr::memchr2(b'\n', b'\r', fields).is_none())
    else {
        return false;
    };
    for key in ["\"call\":", ",\"args\":", ",\"result\":", ",\"target\":"] {
        let Some(value) = rest.strip_prefix(key) else {
            return rest.is_empty() && key == ",\"target\":";
        };
        // The depth stays under serde_json's limit of 128, with room for the record around the
        // value.
        let mut values = serde_json::Deserializer::from_str(value).into_iter::<Depth>();
        if !values
            .next()
            .is_some_and(|depth| depth.is_ok_and(|Depth(depth)| depth <= 100))
        {
            return false;
        }
        rest = &value[values.byte_offset()..];
    }
    rest.is_empty()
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
    let call =
        |args: &str| is_a_call(format!(r#""call":"a","args":{args},"result":null"#).as_bytes());
    assert!(call(r#"{"a":"$serde_json::private::RawValue"}"#));
    assert!(!call(r#"{"$serde_json::private::RawValue":1}"#));
    assert!(!call(r#"[{"\u0024serde_json::private::RawValue":1}]"#));
}
