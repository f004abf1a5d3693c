//! POSIX's regular expressions with GNU's additions.

use super::tool::{Done, Stop, usage};
use regex::bytes::{Regex, RegexBuilder};
use regex_automata::{Anchored, Input, MatchKind, meta, util::syntax};
use std::{ops::Range, sync::OnceLock};

const MAX_PROGRAM_BYTES: usize = 256 << 20;
const MAX_BACKTRACKS: usize = 100_000_000;
/// `.` takes a byte that is not UTF-8 too, so that such a file is still searched and edited whole.
const ANY: &str = r"(?:.|(?-u:[\xC0-\xFF]))";

#[derive(Clone, Copy, PartialEq)]
pub enum Syntax {
    Basic,
    Extended,
    Fixed,
    Perl,
}

pub struct Pattern {
    engine: Engine,
    /// It is in Rust's syntax.
    source: String,
    /// POSIX wants the longest of the alternatives, where Rust takes the first.
    longest: Option<OnceLock<Option<meta::Regex>>>,
}

enum Engine {
    Linear(Regex),
    /// For back-references and look-around. It only takes UTF-8.
    Backtracking(fancy_regex::Regex),
}

/// Where the match and each of its groups are.
pub type Groups = Vec<Option<Range<usize>>>;

impl Pattern {
    pub fn new(text: &str, syntax: Syntax, ignores_case: bool) -> Done<Self> {
        let flags = if ignores_case { "(?si)" } else { "(?s)" };
        Self::compile(
            &format!("{flags}{}", translate(text, syntax, false)?),
            syntax != Syntax::Perl,
        )
    }

    /// `source` is in Rust's syntax.
    pub fn compile(source: &str, is_posix: bool) -> Done<Self> {
        let engine = match RegexBuilder::new(source)
            .size_limit(MAX_PROGRAM_BYTES)
            .build()
        {
            Ok(regex) => Engine::Linear(regex),
            Err(_) => {
                let mut builder = fancy_regex::RegexBuilder::new(&source.replace(ANY, "."));
                let built = builder.backtrack_limit(MAX_BACKTRACKS).build();
                Engine::Backtracking(
                    built.or_else(|error| usage(format!("invalid pattern: {error}")))?,
                )
            }
        };
        let has_choices = source.replace(ANY, "").replace(r"\|", "").contains('|');
        Ok(Self {
            engine,
            source: source.to_owned(),
            longest: (is_posix && has_choices).then(OnceLock::new),
        })
    }

    /// For a search over many lines at once.
    pub fn linear(&self) -> Option<&Regex> {
        match &self.engine {
            Engine::Linear(regex) => Some(regex),
            Engine::Backtracking(_) => None,
        }
    }

    /// With the whole match.
    pub fn group_count(&self) -> usize {
        match &self.engine {
            Engine::Linear(regex) => regex.captures_len(),
            Engine::Backtracking(regex) => regex.captures_len(),
        }
    }

    pub fn is_match(&self, text: &[u8]) -> Done<bool> {
        match &self.engine {
            Engine::Linear(regex) => Ok(regex.is_match(text)),
            Engine::Backtracking(regex) => regex.is_match(&*as_text(text)).map_err(gave_up),
        }
    }

    pub fn find(&self, text: &[u8], start: usize) -> Done<Option<Range<usize>>> {
        Ok(self
            .groups(text, start, false)?
            .and_then(|mut groups| groups.swap_remove(0)))
    }

    /// Unless `wants_groups`, it may give only the whole match.
    pub fn groups(&self, text: &[u8], start: usize, wants_groups: bool) -> Done<Option<Groups>> {
        let regex = match &self.engine {
            Engine::Linear(regex) => regex,
            Engine::Backtracking(regex) => {
                let text = as_text(text);
                let found = regex
                    .captures_from_pos(&*text, text.ceil_char_boundary(start))
                    .map_err(gave_up)?;
                return Ok(found.map(|all| all.iter().map(|group| Some(group?.range())).collect()));
            }
        };
        let Some(first) = regex.find_at(text, start) else {
            return Ok(None);
        };
        if let Some(end) = self
            .longest_end(text, first.start())
            .filter(|end| *end > first.end())
        {
            let whole = first.start()..end;
            return Ok(Some(
                self.groups_of(text, whole.clone(), wants_groups)
                    .unwrap_or(vec![Some(whole)]),
            ));
        }
        Ok(match wants_groups {
            true => regex
                .captures_at(text, first.start())
                .map(|all| ranges(&all)),
            false => Some(vec![Some(first.range())]),
        })
    }

    fn longest_end(&self, text: &[u8], start: usize) -> Option<usize> {
        let longest = self.longest.as_ref()?.get_or_init(|| {
            let config = meta::Config::new()
                .match_kind(MatchKind::All)
                .utf8_empty(false);
            let syntax = syntax::Config::new().utf8(false);
            meta::Builder::new()
                .configure(config)
                .syntax(syntax)
                .build(&self.source)
                .ok()
        });
        let input = Input::new(text)
            .span(start..text.len())
            .anchored(Anchored::Yes);
        Some(longest.as_ref()?.search_half(&input)?.offset())
    }

    /// The groups of a match that must span `whole`.
    fn groups_of(&self, text: &[u8], whole: Range<usize>, is_wanted: bool) -> Option<Groups> {
        let ending = is_wanted
            .then(|| Regex::new(&format!(r"(?:{})\z", self.source)))?
            .ok()?;
        Some(ranges(
            &ending.captures_at(&text[..whole.end], whole.start)?,
        ))
    }
}

fn ranges(captures: &regex::bytes::Captures) -> Groups {
    captures.iter().map(|group| Some(group?.range())).collect()
}

/// Every byte keeps its place.
fn as_text(bytes: &[u8]) -> std::borrow::Cow<'_, str> {
    let patched = |chunk: std::str::Utf8Chunk| {
        chunk.valid().to_owned() + &"\x1a".repeat(chunk.invalid().len())
    };
    str::from_utf8(bytes).map_or_else(|_| bytes.utf8_chunks().map(patched).collect(), Into::into)
}

fn gave_up(error: fancy_regex::Error) -> Stop {
    Stop::Error(format!("the pattern is too costly: {error}"))
}

/// Gives `text` in Rust's syntax. sed `has_escapes` such as `\n` and `\x41`, and grep has not.
pub fn translate(text: &str, syntax: Syntax, has_escapes: bool) -> Done<String> {
    match syntax {
        Syntax::Fixed => return Ok(regex::escape(text)),
        Syntax::Perl => return Ok(from_perl(text)),
        Syntax::Basic | Syntax::Extended => {}
    }
    let (is_extended, mut rest, mut out) = (syntax == Syntax::Extended, text, String::new());
    // Where the last thing that can be repeated starts, whether it has been, and where the open groups start.
    let (mut atom, mut is_repeated, mut groups, mut group_count) = (None, false, Vec::new(), 0);
    while let Some(mut c) = next(&mut rest) {
        let is_escaped = c == '\\';
        if is_escaped {
            c = next(&mut rest).ok_or(Stop::Error("Trailing backslash".into()))?;
        }
        let (start, is_operator) = (out.len(), is_escaped != is_extended);
        let is_first = out.is_empty() || atom.is_none() && !out.ends_with('^');
        let repeat = match c {
            '*' if !is_escaped => Some("*".to_owned()),
            '+' | '?' if is_operator => Some(c.to_string()),
            '{' if is_operator => interval(&mut rest, is_extended, has_escapes)?,
            _ => None,
        };
        match (repeat, atom) {
            (Some(repeat), Some(atom)) => {
                if std::mem::replace(&mut is_repeated, true) {
                    out.insert_str(atom, "(?:");
                    out.push(')');
                }
                out.push_str(&repeat);
                continue;
            }
            (Some(_), None) if has_escapes && (is_extended || c == '{') => {
                return usage("Invalid preceding regular expression");
            }
            (Some(_), None) if is_extended => continue,
            _ => {}
        }
        (atom, is_repeated) = (Some(start), false);
        match c {
            '(' | '|' if is_operator => {
                groups.extend((c == '(').then_some(start));
                group_count += u32::from(c == '(');
                atom = None;
                out.push(c);
            }
            ')' if is_operator && (!groups.is_empty() || !is_extended || has_escapes) => {
                atom = Some(
                    groups
                        .pop()
                        .ok_or(Stop::Error(r"Unmatched ) or \)".into()))?,
                );
                out.push(')');
            }
            '^' if !is_escaped && (is_extended || is_first) => {
                atom = None;
                out.push('^');
            }
            '$' if !is_escaped
                && (is_extended
                    || rest.is_empty()
                    || rest.starts_with(r"\)")
                    || rest.starts_with(r"\|")) =>
            {
                out.push('$');
            }
            '.' if !is_escaped => out.push_str(ANY),
            '[' if !is_escaped => out.push_str(&bracket(&mut rest, has_escapes)?),
            '1'..='9' if is_escaped && c.to_digit(10) > Some(group_count) => {
                return usage("Invalid back reference");
            }
            '1'..='9' if is_escaped => out.push_str(&format!(r"(?:\{c})")),
            'w' | 'W' | 's' | 'S' | 'b' | 'B' | '<' | '>' if is_escaped => out.extend(['\\', c]),
            '`' if is_escaped => out.push_str(r"\A"),
            '\'' if is_escaped => out.push_str(r"\z"),
            _ => match (is_escaped && has_escapes)
                .then(|| escape(c, &mut rest))
                .flatten()
            {
                Some(byte) => out.push_str(&format!(r"(?-u:\x{byte:02X})")),
                None => out.push_str(&regex::escape(c.encode_utf8(&mut [0; 4]))),
            },
        }
    }
    if groups.is_empty() {
        Ok(out)
    } else {
        usage(r"Unmatched ( or \(")
    }
}

pub fn next(rest: &mut &str) -> Option<char> {
    let c = rest.chars().next()?;
    *rest = &rest[c.len_utf8()..];
    Some(c)
}

/// The byte that `\` and `c` stand for in sed, with any digits from `rest`.
pub fn escape(c: char, rest: &mut &str) -> Option<u8> {
    let (radix, most) = match c {
        'x' => (16, 2),
        'o' => (8, 3),
        'd' => (10, 3),
        'c' => return next(rest).map(|c| c.to_ascii_uppercase() as u8 ^ 64),
        _ => return "afnrtv".find(c).map(|at| b"\x07\x0c\n\r\t\x0b"[at]),
    };
    let length = rest
        .chars()
        .take(most)
        .take_while(|c| c.is_digit(radix))
        .count();
    let value = u32::from_str_radix(&rest[..length], radix).ok()?;
    *rest = &rest[length..];
    Some(value as u8)
}

/// `None` if the brace stands for itself.
fn interval(rest: &mut &str, is_extended: bool, is_strict: bool) -> Done<Option<String>> {
    let is_count = |text: &str| text.bytes().all(|byte| byte.is_ascii_digit());
    let closed = rest.split_once(if is_extended { "}" } else { r"\}" });
    if let Some((inside, after)) = closed
        && !inside.is_empty()
        && inside.splitn(2, ',').all(is_count)
    {
        if (inside.split(',')).any(|count| !count.is_empty() && count.parse::<i16>().is_err()) {
            return usage("Regular expression too big");
        }
        *rest = after;
        return Ok(Some(format!(
            "{{{}{inside}}}",
            if inside.starts_with(',') { "0" } else { "" }
        )));
    }
    match closed {
        _ if is_extended && !is_strict => Ok(None),
        Some(_) => usage(r"Invalid content of \{\}"),
        None => usage(r"Unmatched \{"),
    }
}

fn bracket(rest: &mut &str, has_escapes: bool) -> Done<String> {
    let unmatched = || Stop::Error("Unmatched [, [^, [:, [., or [=".into());
    if rest.starts_with(':')
        && rest
            .split_once(']')
            .is_some_and(|(it, _)| it.len() > 2 && it.ends_with(':'))
    {
        return usage("character class syntax is [[:space:]], not [:space:]");
    }
    let mut out = String::from("[");
    if rest.starts_with('^') {
        out.extend(next(rest));
    }
    let (first, mut low) = (out.len(), None);
    loop {
        let mut c = next(rest).ok_or_else(unmatched)?;
        match c {
            ']' if out.len() > first => return Ok(out + "]"),
            '[' if rest.starts_with(':') => {
                let (name, after) = rest[1..].split_once(":]").ok_or_else(unmatched)?;
                out.push_str(&match name {
                    "alpha" => r"\p{Alphabetic}".to_owned(),
                    "alnum" => r"\p{Alphabetic}0-9".to_owned(),
                    "upper" | "lower" => format!(r"\p{{{name}case}}"),
                    "print" => r"\P{Cc}".to_owned(),
                    "graph" => r"[^\p{Cc}\s]".to_owned(),
                    "blank" | "cntrl" | "digit" | "punct" | "space" | "xdigit" => {
                        format!("[:{name}:]")
                    }
                    _ => return usage("Invalid character class name"),
                });
                (*rest, low) = (after, None);
                continue;
            }
            '[' if rest.starts_with(['.', '='])
                && rest.get(2..4).is_some_and(|end| end == ".]" || end == "=]") =>
            {
                c = rest[1..].chars().next().ok_or_else(unmatched)?;
                *rest = &rest[4..];
            }
            '-' if low.is_some() && !rest.starts_with(']') && !out.ends_with('-') => {
                out.push('-');
                continue;
            }
            '\\' if has_escapes => {
                let mut after = *rest;
                match next(&mut after) {
                    Some('\\') => *rest = after,
                    Some(letter) if let Some(byte) = escape(letter, &mut after) => {
                        (c, *rest) = (byte.into(), after)
                    }
                    _ => {}
                }
            }
            _ => {}
        }
        if out.ends_with('-') && low > Some(c) {
            return usage("Invalid range end");
        }
        low = (!out.ends_with('-')).then_some(c);
        out.push_str(&format!(r"\x{{{:X}}}", u32::from(c)));
    }
}

/// Rust's syntax is nearly Perl's. These are the things that mean something else in it, or nothing.
fn from_perl(text: &str) -> String {
    let (mut rest, mut out, mut class_start) = (text, String::new(), None);
    while let Some(c) = next(&mut rest) {
        match c {
            '\\' => match next(&mut rest) {
                Some('Q') => {
                    let (quoted, after) = rest.split_once(r"\E").unwrap_or((rest, ""));
                    out.push_str(&regex::escape(quoted));
                    rest = after;
                }
                Some('h') => out.push_str(r"[ \t]"),
                Some(c @ ('<' | '>')) => out.push(c),
                other => out.extend(['\\'].into_iter().chain(other)),
            },
            '[' if class_start.is_none() => {
                out.push('[');
                class_start = Some(out.len() + usize::from(rest.starts_with('^')));
            }
            '[' if rest.starts_with(':') && rest.contains(":]") => {
                let (name, after) = rest.split_once(":]").unwrap_or_default();
                out.push_str(&format!("[{name}:]"));
                rest = after;
            }
            '[' | '&' | '~' if class_start.is_some() => out.extend(['\\', c]),
            ']' if class_start.is_some_and(|start| out.len() > start) => {
                class_start = None;
                out.push(']');
            }
            '{' if !rest.starts_with(|c: char| c.is_ascii_digit())
                && !out.ends_with(r"\p")
                && !out.ends_with(r"\x") =>
            {
                out.push_str(r"\{");
            }
            _ => out.push(c),
        }
    }
    out
}
