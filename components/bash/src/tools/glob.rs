//! Shell patterns, as `find -name` takes them.

use super::pattern::next;

/// Whether `name` fits a shell pattern, in which `*` also takes slashes.
pub fn fits(pattern: &str, name: &str) -> bool {
    let (mut pattern, mut name, mut star) = (pattern, name, None);
    loop {
        if let Some(after) = pattern.strip_prefix('*') {
            (pattern, star) = (after, Some((after, name)));
            continue;
        }
        match next(&mut name) {
            None => return pattern.is_empty(),
            Some(c) if takes(&mut pattern, c) => {}
            Some(_) => {
                let Some((after, from)) = &mut star else {
                    return false;
                };
                next(from);
                (pattern, name) = (*after, *from);
            }
        }
    }
}

fn takes(pattern: &mut &str, c: char) -> bool {
    match next(pattern) {
        Some('?') => true,
        Some('\\') => next(pattern) == Some(c),
        Some('[') => in_set(pattern, c).unwrap_or(c == '['),
        other => other == Some(c),
    }
}

fn in_set(pattern: &mut &str, c: char) -> Option<bool> {
    let is_negated = pattern.starts_with(['!', '^']);
    let (mut rest, mut is_in, mut is_first) = (&pattern[usize::from(is_negated)..], false, true);
    loop {
        match next(&mut rest)? {
            ']' if !is_first => break,
            '[' if rest.starts_with(':') => {
                let (name, after) = rest[1..].split_once(":]")?;
                (is_in, rest) = (is_in || is_in_class(name, c)?, after);
            }
            low if rest.starts_with('-') && !rest.starts_with("-]") => {
                rest = &rest[1..];
                is_in |= (low..=next(&mut rest)?).contains(&c);
            }
            one => is_in |= one == c,
        }
        is_first = false;
    }
    *pattern = rest;
    Some(is_in != is_negated)
}

/// `None` if there is no class of this name.
pub fn is_in_class(name: &str, c: char) -> Option<bool> {
    Some(match name {
        "alnum" => c.is_ascii_alphanumeric(),
        "alpha" => c.is_ascii_alphabetic(),
        "blank" => matches!(c, ' ' | '\t'),
        "cntrl" => c.is_ascii_control(),
        "digit" => c.is_ascii_digit(),
        "graph" => c.is_ascii_graphic(),
        "lower" => c.is_ascii_lowercase(),
        "print" => c.is_ascii_graphic() || c == ' ',
        "punct" => c.is_ascii_punctuation(),
        "space" => matches!(c, '\t'..='\r' | ' '),
        "upper" => c.is_ascii_uppercase(),
        "xdigit" => c.is_ascii_hexdigit(),
        _ => return None,
    })
}
