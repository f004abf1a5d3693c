//! Reading one message from a client, or else saying why not.
//!
//! rmcp would leave much that it cannot read unanswered, and its client would wait for ever.

use rmcp::{
    ErrorData,
    model::{ClientJsonRpcMessage, RequestId, ServerJsonRpcMessage},
};
use serde::{
    Deserializer,
    de::{IgnoredAny, MapAccess, Visitor},
};
use serde_json::value::RawValue;
use std::fmt;
use wasmhost_policy::text;

pub(super) const MAX_BYTES: usize = 64 << 20;
/// rmcp makes several trees of a message, in which a value of two bytes takes some hundreds. So a
/// limit on bytes alone would not bound its memory.
const MAX_VALUES: usize = 250_000;

/// A message that was refused, with enough of it to address an answer.
pub(in crate::cli) struct Unreadable {
    error: ErrorData,
    head: Head,
    is_json: bool,
}

/// What can be read of a message before its fault.
#[derive(Default)]
struct Head {
    /// `None` if there is no id, and `Some(None)` if it has the wrong type.
    id: Option<Option<RequestId>>,
    has_method: bool,
}

/// Parses one message. For one that is longer than [`MAX_BYTES`], the caller need keep only enough
/// to exceed that.
pub(in crate::cli) fn read(bytes: &[u8]) -> Result<ClientJsonRpcMessage, Box<Unreadable>> {
    let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
    parse(bytes).map_err(|error| {
        let mut head = Head::default();
        let is_json = serde_json::Deserializer::from_slice(bytes)
            .deserialize_map(&mut head)
            .is_ok();
        Box::new(Unreadable {
            error,
            head,
            is_json,
        })
    })
}

fn parse(bytes: &[u8]) -> Result<ClientJsonRpcMessage, ErrorData> {
    let invalid = |why: String| ErrorData::invalid_request(why, None);
    if bytes.len() > MAX_BYTES {
        return Err(invalid(format!(
            "a message is at most {} MiB; put the data in a granted file",
            MAX_BYTES >> 20
        )));
    }
    if count_values(bytes) > MAX_VALUES {
        return Err(invalid(format!(
            "a message holds at most {MAX_VALUES} JSON values; send the data as one string, or \
             put it in a granted file"
        )));
    }
    serde_json::from_slice(bytes).map_err(|cause| {
        let why = text::shorten(&cause.to_string(), 300).into_owned();
        if cause.is_data() {
            return invalid(format!("this is not a message of MCP: {why}"));
        }
        // serde_json reports half of a surrogate pair as a bad hex escape, which does not help.
        let help = if why.contains("hex escape") {
            "; half of a surrogate pair is not text"
        } else {
            ""
        };
        ErrorData::parse_error(
            format!("the message is not valid JSON in UTF-8: {why}{help}"),
            None,
        )
    })
}

/// An upper bound on the number of values, found without parsing. Each value but the outermost
/// follows a comma or an opening bracket.
pub(in crate::cli) fn count_values(json: &[u8]) -> usize {
    let (mut count, mut is_in_string, mut bytes) = (1, false, json.iter());
    while let Some(byte) = bytes.next() {
        match byte {
            b'"' => is_in_string = !is_in_string,
            b'\\' => _ = bytes.next(),
            b',' | b'[' | b'{' if !is_in_string => count += 1,
            _ => {}
        }
    }
    count
}

impl Unreadable {
    /// Whether it is a notification, which JSON-RPC never answers, even with an error.
    pub(super) fn is_notification(&self) -> bool {
        self.is_json && self.head.has_method && self.head.id.is_none()
    }

    pub(in crate::cli) fn answer(self) -> ServerJsonRpcMessage {
        // Only a request's id is repeated. That of a response is the server's own, and the client
        // may have a request with the same id.
        ServerJsonRpcMessage::error(
            self.error,
            self.head.id.flatten().filter(|_| self.head.has_method),
        )
    }
}

impl<'de> Visitor<'de> for &mut Head {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<(), A::Error> {
        while let Some(name) = members.next_key::<String>()? {
            self.has_method |= name == "method";
            if name == "id" {
                self.id = Some(serde_json::from_str(members.next_value::<&RawValue>()?.get()).ok());
            } else {
                members.next_value::<IgnoredAny>()?;
            }
        }
        Ok(())
    }
}
