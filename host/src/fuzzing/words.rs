//! The parsers of a word or a line, which each take the same input.

use crate::cli;
use serde_json::{Value, json};
use wasmhost_outside::{audit, fuzzing as outside, machine::files::decode_text};
use wasmhost_policy::{Endpoint, GitEntry, Registry, Requirement, text, units};

pub(super) fn words(bytes: &[u8]) {
    let word = String::from_utf8_lossy(bytes);
    for registry in Registry::ALL {
        if let Ok(parsed) = Requirement::parse(registry, &word) {
            assert!(
                !parsed.text.starts_with(['-', '.', '/'])
                    && !parsed.text.contains([':', ';', '\n'])
            );
            assert_eq!(
                Requirement::parse(registry, &parsed.text).ok(),
                Some(parsed)
            );
        }
    }
    let shown = text::visible(&text::lossless(bytes)).into_owned();
    assert!(!shown.contains(text::is_active) && !shown.contains(text::is_unseen));
    let json = text::inert_json(&json!(word).to_string());
    assert!(
        !json.contains(text::is_active) && serde_json::from_str::<Value>(&json).unwrap() == *word
    );
    assert!(!audit::is_traceparent(&word) || word.len() >= 55);
    if let Some(entry) = GitEntry::at(&word, false) {
        assert!(!entry.name.starts_with("hooks/") && !entry.name.contains("/../"));
    }
    _ = (
        decode_text(bytes),
        units::parse_age(&word),
        Endpoint::parse(&word),
    );
    _ = word.parse::<audit::AuditKey>();
    outside::no_proxy(&word);
    outside::otlp_headers(&word);
    cli::fuzzing::diff(bytes);
}
