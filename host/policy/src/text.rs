//! Making text fit to show a person.

use std::{borrow::Cow, fmt::Write};

/// Escapes whatever could drive a terminal or reorder a line. For any text that a guest influenced.
pub fn inert(text: &str) -> Cow<'_, str> {
    if !text.chars().any(is_active) {
        return Cow::Borrowed(text);
    }
    let mut shown = String::with_capacity(text.len() + 8);
    for c in text.chars() {
        match c {
            '\n' | '\r' | '\t' => shown.extend(c.escape_default()),
            c if is_active(c) && c.is_ascii() => _ = write!(shown, "\\x{:02x}", u32::from(c)),
            c if is_active(c) => shown.extend(c.escape_unicode()),
            c => shown.push(c),
        }
    }
    Cow::Owned(shown)
}

/// As [`inert`], and also escapes what takes no room on a screen, in which text could be smuggled
/// past a reader.
pub fn visible(text: &str) -> Cow<'_, str> {
    let text = inert(text);
    if !text.contains(is_unseen) {
        return text;
    }
    text.chars()
        .map(|c| {
            if is_unseen(c) {
                c.escape_unicode().to_string()
            } else {
                c.to_string()
            }
        })
        .collect()
}

/// Characters that take no room on a screen.
pub fn is_unseen(c: char) -> bool {
    matches!(c, '\u{ad}' | '\u{34f}' | '\u{61c}' | '\u{115f}' | '\u{1160}' | '\u{17b4}' | '\u{17b5}' | '\u{180b}'..='\u{180f}' | '\u{200b}'..='\u{200f}' | '\u{2060}'..='\u{206f}' | '\u{3164}' | '\u{fe00}'..='\u{fe0f}' | '\u{feff}' | '\u{ffa0}' | '\u{fff0}'..='\u{fffb}' | '\u{1bca0}'..='\u{1bca3}' | '\u{1d173}'..='\u{1d17a}' | '\u{e0000}'..)
}

/// The same JSON, with whatever could drive a terminal written as `\u` escapes. serde_json escapes
/// only the controls below U+0020.
pub fn inert_json(json: &str) -> String {
    // Inside a string a line break is already escaped, so a raw one is only layout.
    let is_raw = |c: char| is_active(c) && c != '\n';
    let escape = |c: char| {
        if is_raw(c) {
            format!("\\u{:04x}", u32::from(c))
        } else {
            c.to_string()
        }
    };
    if json.contains(is_raw) {
        json.chars().map(escape).collect()
    } else {
        json.to_owned()
    }
}

/// Control characters, line separators and the overrides of writing direction.
pub fn is_active(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// `bytes` as text, with `\xNN` for each that is not UTF-8.
pub fn lossless(bytes: &[u8]) -> String {
    let mut text = String::with_capacity(bytes.len());
    for piece in bytes.utf8_chunks() {
        text.push_str(piece.valid());
        piece
            .invalid()
            .iter()
            .for_each(|byte| _ = write!(text, "\\x{byte:02x}"));
    }
    text
}

/// Cuts `text` to at most `max_bytes`, and marks a cut with `…`, which adds three bytes more.
pub fn shorten(text: &str, max_bytes: usize) -> Cow<'_, str> {
    if text.len() <= max_bytes {
        return Cow::Borrowed(text);
    }
    Cow::Owned(format!("{}…", &text[..text.floor_char_boundary(max_bytes)]))
}

/// The candidate that `typed` is most likely a slip for.
pub fn closest<'a>(typed: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    // A distance costs the product of the two lengths, and a guest may have typed this.
    let typed = shorten(typed, 128).to_lowercase();
    candidates
        .into_iter()
        .map(|candidate| {
            (
                strsim::damerau_levenshtein(&typed, &candidate.to_lowercase()),
                candidate,
            )
        })
        // About one slip in three letters. Any further, and an unrelated word would be offered.
        .filter(|(distance, candidate)| *distance <= candidate.len().div_ceil(3).min(3))
        .min_by_key(|(distance, _)| *distance)
        .map(|(_, candidate)| candidate)
}

/// "1 file", "2 files".
pub fn count(n: usize, noun: &str) -> String {
    format!("{n} {noun}{}", if n == 1 { "" } else { "s" })
}

/// "`a`, `b`, `c`".
pub fn quoted_list<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    names
        .into_iter()
        .map(|name| format!("`{name}`"))
        .collect::<Vec<_>>()
        .join(", ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn inert_text_has_no_controls_or_overrides() {
        assert_eq!(
            inert("a\x1b[2J\n\u{9b}\u{202e}é"),
            r"a\x1b[2J\n\u{9b}\u{202e}é"
        );
    }

    #[test]
    fn shortening_keeps_characters_whole() {
        assert_eq!(shorten("aé", 2), "a…");
        assert_eq!(shorten("aé", 3), "aé");
    }

    #[test]
    fn only_near_misses_are_suggested() {
        assert_eq!(closest("hied", ["path", "hide"]), Some("hide"));
        assert_eq!(closest("banana", ["path", "hide"]), None);
    }
}
