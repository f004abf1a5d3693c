//! A guest's output, made safe for a terminal: text and colour pass, and every other control is
//! shown escaped.
//!
//! Otherwise a guest could move the cursor over earlier lines, set the clipboard, or have the
//! terminal type.

use std::io::Write;
use wasmhost_policy::text::{inert, is_active};

const ESCAPE: char = '\x1b';
/// No colour needs a longer sequence.
const MAX_SEQUENCE_BYTES: usize = 64;

/// Filters one stream. The result does not depend on how the stream is cut into chunks.
#[derive(Default)]
pub(super) struct TerminalFilter {
    /// The end of the last chunk, if it is the start of a character or of a sequence. The next
    /// chunk decides what it is.
    undecided: Vec<u8>,
    /// A colour sequence has passed, so the terminal has to be reset at the end.
    is_coloured: bool,
}

impl TerminalFilter {
    /// Returns what can be shown so far.
    pub(super) fn push(&mut self, chunk: &[u8]) -> Vec<u8> {
        let input = [&std::mem::take(&mut self.undecided), chunk].concat();
        self.filter(&input, false)
    }

    /// What was still undecided, and a reset if the guest used colour.
    pub(super) fn finish(mut self) -> Vec<u8> {
        let input = std::mem::take(&mut self.undecided);
        let mut out = self.filter(&input, true);
        if self.is_coloured {
            out.extend_from_slice(b"\x1b[0m");
        }
        out
    }

    fn filter(&mut self, input: &[u8], is_last: bool) -> Vec<u8> {
        let mut out = Vec::with_capacity(input.len());
        let mut pieces = input.utf8_chunks().peekable();
        while let Some(piece) = pieces.next() {
            let may_continue = !is_last && pieces.peek().is_none();
            self.filter_text(
                piece.valid(),
                may_continue && piece.invalid().is_empty(),
                &mut out,
            );
            // A character that the chunk has cut in two is not invalid yet.
            if may_continue
                && str::from_utf8(piece.invalid()).is_err_and(|error| error.error_len().is_none())
            {
                self.undecided = piece.invalid().to_vec();
            } else {
                piece
                    .invalid()
                    .iter()
                    .for_each(|byte| _ = write!(out, "\\x{byte:02x}"));
            }
        }
        out
    }

    fn filter_text(&mut self, mut text: &str, may_continue: bool, out: &mut Vec<u8>) {
        while let Some((at, control)) = text
            .char_indices()
            .find(|(_, c)| is_active(*c) && !matches!(c, '\n' | '\t'))
        {
            out.extend_from_slice(&text.as_bytes()[..at]);
            text = &text[at..];
            let passed = match harmless_length(text) {
                None if may_continue => return self.undecided = text.into(),
                length => length.unwrap_or(0),
            };
            self.is_coloured |= passed > 0 && control == ESCAPE;
            let (first, rest) = text.split_at(passed.max(control.len_utf8()));
            out.extend_from_slice(
                if passed > 0 {
                    first.into()
                } else {
                    inert(first)
                }
                .as_bytes(),
            );
            text = rest;
        }
        out.extend_from_slice(text.as_bytes());
    }
}

/// The length of the colour sequence or CRLF that `text` starts with: 0 if it is neither, `None` if
/// it could yet become one.
fn harmless_length(text: &str) -> Option<usize> {
    match text.as_bytes() {
        [b'\r' | 0x1b] => None,
        // A carriage return alone would let the guest write over its line.
        [b'\r', b'\n', ..] => Some(2),
        [0x1b, b'[', rest @ ..] => {
            let length = rest
                .iter()
                .take(MAX_SEQUENCE_BYTES)
                .take_while(|byte| matches!(byte, b'0'..=b'9' | b';' | b':'))
                .count();
            Some(
                if *rest.get(length)? == b'm' && !conceals(&text[2..2 + length]) {
                    length + 3
                } else {
                    0
                },
            )
        }
        _ => Some(0),
    }
}

/// Attribute 8 makes text invisible. After 38, 48 or 58, the same number is part of a colour.
fn conceals(parameters: &str) -> bool {
    // A terminal reads `08` as 8.
    let mut numbers = parameters
        .split(';')
        .map(|parameter| parameter.trim_start_matches('0'));
    while let Some(number) = numbers.next() {
        match number {
            // 5 is followed by an index, and 2 by red, green and blue. Anything else is refused.
            "38" | "48" | "58" => match numbers.next() {
                Some("5") => _ = numbers.next(),
                Some("2") => _ = numbers.nth(2),
                _ => return true,
            },
            _ if number.split(':').next() == Some("8") => return true,
            _ => {}
        }
    }
    false
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(input: &[u8]) -> String {
        let run = |size| {
            let mut filter = TerminalFilter::default();
            let out: Vec<u8> = input
                .chunks(size)
                .flat_map(|chunk| filter.push(chunk))
                .collect();
            String::from_utf8([out, filter.finish()].concat()).unwrap()
        };
        assert_eq!(run(1), run(input.len()), "chunking must not matter");
        run(2)
    }

    #[test]
    fn text_and_colour_pass() {
        assert_eq!(shown("a\té 🦀\r\n".as_bytes()), "a\té 🦀\r\n");
        assert_eq!(shown(b"\x1b[1;38;5;8mx"), "\x1b[1;38;5;8mx\x1b[0m");
    }

    #[test]
    fn every_other_control_is_escaped() {
        assert_eq!(
            shown(b"\x1b[2J\x1b]52;c;eA==\x07\x1b[8m"),
            r"\x1b[2J\x1b]52;c;eA==\x07\x1b[8m"
        );
        assert_eq!(
            shown(b"a\rb\x08\xc2\x9b\x9b\x1b["),
            r"a\rb\x08\u{9b}\x9b\x1b["
        );
    }
}
