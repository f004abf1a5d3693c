//! Checks for the fuzzer.

use super::{Converter, parse_headers};
use crate::audit::Exported;

/// No escape brings a line break into a header.
pub fn otlp_headers(text: &str) {
    for value in parse_headers(text).unwrap_or_default().values() {
        assert!(memchr::memchr2(b'\r', b'\n', value.as_bytes()).is_none());
    }
}

/// Whatever a log holds, all that is exported of it is in one trace.
pub fn otlp_records(session: &Exported) {
    let (mut converter, mut items) = (Converter::new(session), Vec::new());
    for record in session.records(true) {
        let (log, span) = converter.convert(record.unwrap());
        items.extend(span.into_iter().chain([log]));
    }
    items.extend(converter.finish());
    assert!(items.iter().all(|it| it["traceId"] == *session.trace.id));
}
