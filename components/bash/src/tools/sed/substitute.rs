//! The `s` command.

use super::script::{Piece, Substitution, characters};
use crate::tools::{pattern::Pattern, tool::Done};

/// Returns the new text, if anything was replaced.
pub fn substitute(command: &Substitution, pattern: &Pattern, text: &[u8]) -> Done<Option<Vec<u8>>> {
    let wants_groups = command
        .replacement
        .iter()
        .any(|piece| matches!(piece, Piece::Group(1..)));
    let (mut out, mut copied, mut start, mut count, mut last_end) = (Vec::new(), 0, 0, 0, None);
    while start <= text.len()
        && let Some(groups) = pattern.groups(text, start, wants_groups)?
    {
        let Some(found) = groups[0].clone() else {
            break;
        };
        start = found.end;
        if found.is_empty() {
            start += characters(&text[start..]).next().map_or(1, <[u8]>::len);
            if last_end == Some(found.end) {
                continue;
            }
        }
        (count, last_end) = (count + 1, Some(found.end));
        if count < command.occurrence {
            continue;
        }
        out.extend_from_slice(&text[copied..found.start]);
        copied = found.end;
        let (mut case, mut first_case) = ('E', None);
        for piece in &command.replacement {
            let bytes = match piece {
                Piece::Text(bytes) => &bytes[..],
                Piece::Group(index) => groups
                    .get(*index)
                    .cloned()
                    .flatten()
                    .map_or(&[][..], |range| &text[range]),
                Piece::Case(letter) => {
                    match letter {
                        'u' | 'l' => first_case = Some(letter.to_ascii_uppercase()),
                        _ => case = *letter,
                    }
                    continue;
                }
            };
            let first = characters(bytes)
                .next()
                .filter(|_| first_case.is_some())
                .map_or(0, <[u8]>::len);
            if first > 0 {
                put(&mut out, &bytes[..first], first_case.take().unwrap_or(case));
            }
            put(&mut out, &bytes[first..], case);
        }
        if !command.is_global {
            break;
        }
    }
    Ok((count >= command.occurrence).then(|| [&out, &text[copied..]].concat()))
}

fn put(out: &mut Vec<u8>, bytes: &[u8], case: char) {
    for chunk in bytes.utf8_chunks() {
        match case {
            'U' => out.extend(chunk.valid().to_uppercase().bytes()),
            'L' => out.extend(chunk.valid().to_lowercase().bytes()),
            _ => out.extend(chunk.valid().bytes()),
        }
        out.extend(chunk.invalid());
    }
}
