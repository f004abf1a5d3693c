//! Where a session stands in a trace, by W3C Trace Context.

use crate::{audit::sessions::start_of_parent, home::Home};
use wasmhost_protocol::{digest::sha256, record::Start};

pub(crate) struct Trace {
    pub(crate) id: String,
    /// The span that the session's own is a child of.
    pub(crate) parent_span: Option<String>,
}

impl Trace {
    /// A session is in its caller's trace, or else in its parent's, or else in one of its own.
    pub(super) fn of(home: &Home, session: &str, start: Option<&Start>) -> Self {
        let given = start.and_then(|it| parts_of(it.traceparent.as_deref()?));
        match (given, start.and_then(|it| Some((it, it.parent.as_ref()?)))) {
            (Some((id, span)), _) => Self {
                id: id.to_owned(),
                parent_span: Some(span.to_owned()),
            },
            (None, Some((start, parent))) => Self {
                parent_span: Some(span_id(parent, "")),
                ..Self::of(home, parent, start_of_parent(home, start).as_ref())
            },
            (None, None) => Self {
                id: sha256(session.as_bytes())[..32].to_owned(),
                parent_span: None,
            },
        }
    }
}

/// The same at each export. `part` is empty for the session itself.
pub(crate) fn span_id(session: &str, part: &str) -> String {
    sha256(format!("{session}/{part}").as_bytes())[..16].to_owned()
}

pub fn is_traceparent(text: &str) -> bool {
    parts_of(text).is_some()
}

fn parts_of(text: &str) -> Option<(&str, &str)> {
    let is_hex = |part: &str, digits| {
        part.len() == digits
            && part
                .bytes()
                .all(|it| matches!(it, b'0'..=b'9' | b'a'..=b'f'))
    };
    let is_id = |part: &str, digits| is_hex(part, digits) && part.bytes().any(|it| it != b'0');
    match Vec::from_iter(text.splitn(5, '-'))[..] {
        // Only a later version may have more.
        ["ff", ..] | ["00", _, _, _, _] => None,
        [version, id, span, flags, ..] => (text.len() <= 512
            && is_hex(version, 2)
            && is_id(id, 32)
            && is_id(span, 16)
            && is_hex(flags, 2))
        .then_some((id, span)),
        _ => None,
    }
}
