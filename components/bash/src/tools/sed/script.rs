//! Parses a script for sed, with GNU's additions.

use crate::tools::{
    pattern::{Pattern, Syntax, escape, next, translate},
    tool::{Done, Stop, usage},
};
use std::collections::HashMap;

pub struct Command {
    pub first: Option<Address>,
    pub last: Option<Address>,
    pub is_negated: bool,
    pub action: Action,
}

pub enum Address {
    Line(u64),
    Last,
    /// An index among the patterns, or `None` for the one that was used last.
    Match(Option<usize>),
    /// `first~step`
    Every(u64, u64),
    /// `+lines`
    More(u64),
    /// `~multiple`
    Multiple(u64),
}

pub enum Action {
    /// One without an argument, by its letter.
    Plain(char),
    /// `{`, with where its `}` is.
    Block(usize),
    /// `a`, `i` or `c`.
    Text(char, Vec<u8>),
    /// `b`, `t` or `T`, with where it leads.
    Jump(char, usize),
    /// `q`, `Q` or `l`.
    Numbered(char, Option<u64>),
    /// `r`, `R`, `w` or `W`.
    File(char, String),
    Substitute(Substitution),
    Transliterate(Vec<(Vec<u8>, Vec<u8>)>),
}

pub struct Substitution {
    pub pattern: Option<usize>,
    pub replacement: Vec<Piece>,
    pub occurrence: u64,
    pub is_global: bool,
    pub prints: bool,
    pub file: Option<String>,
}

pub enum Piece {
    Text(Vec<u8>),
    Group(usize),
    /// `U`, `L`, `u`, `l` or `E`.
    Case(char),
}

#[derive(Default)]
pub struct Script {
    pub commands: Vec<Command>,
    pub patterns: Vec<Pattern>,
}

struct Parser<'a> {
    rest: &'a str,
    syntax: Syntax,
    script: Script,
}

pub fn parse(text: &str, syntax: Syntax) -> Done<Script> {
    let mut parser = Parser {
        rest: text,
        syntax,
        script: Script::default(),
    };
    match parser.commands() {
        Ok(()) => Ok(parser.script),
        Err(Stop::Error(error)) => usage(format!(
            "-e expression #1, char {}: {error}",
            text.len() - parser.rest.len()
        )),
        Err(other) => Err(other),
    }
}

impl<'a> Parser<'a> {
    fn commands(&mut self) -> Done {
        let (mut blocks, mut labels, mut jumps) = (Vec::new(), HashMap::new(), Vec::new());
        loop {
            self.rest = self
                .rest
                .trim_start_matches(|c: char| c.is_ascii_whitespace() || c == ';');
            if self.rest.is_empty() {
                break;
            }
            let (first, last) = self.addresses()?;
            let is_negated = self.eat('!');
            self.skip_blanks();
            let here = self.script.commands.len();
            let letter = next(&mut self.rest).ok_or(Stop::Error("missing command".into()))?;
            let action = match letter {
                '#' | ':' | '}' if first.is_some() => {
                    return usage(format!("{letter} doesn't want any addresses"));
                }
                'q' | 'Q' if last.is_some() => return usage("command only uses one address"),
                '#' => {
                    self.line();
                    continue;
                }
                ':' => match self.label() {
                    "" => return usage("\":\" lacks a label"),
                    label => {
                        labels.insert(label, here);
                        continue;
                    }
                },
                '{' => {
                    blocks.push(here);
                    Action::Block(0)
                }
                '}' => {
                    let start = blocks.pop().ok_or(Stop::Error("unexpected `}'".into()))?;
                    self.script.commands[start].action = Action::Block(here);
                    self.end()?;
                    continue;
                }
                'b' | 't' | 'T' => {
                    jumps.push((here, letter, self.label()));
                    Action::Jump(letter, 0)
                }
                _ => self.action(letter)?,
            };
            self.script.commands.push(Command {
                first,
                last,
                is_negated,
                action,
            });
        }
        if !blocks.is_empty() {
            return usage("unmatched `{'");
        }
        labels.insert("", self.script.commands.len());
        for (at, letter, label) in jumps {
            let target = labels.get(label).ok_or(Stop::Error(format!(
                "can't find label for jump to `{label}'"
            )))?;
            self.script.commands[at].action = Action::Jump(letter, *target);
        }
        Ok(())
    }

    fn action(&mut self, letter: char) -> Done<Action> {
        let action = match letter {
            'a' | 'i' | 'c' => return Ok(Action::Text(letter, self.text()?)),
            'r' | 'R' | 'w' | 'W' => return Ok(Action::File(letter, self.file()?)),
            's' => return self.substitution().map(Action::Substitute),
            'y' => self.transliteration()?,
            'q' | 'Q' | 'l' => Action::Numbered(letter, self.number()),
            '=' | 'd' | 'D' | 'F' | 'g' | 'G' | 'h' | 'H' | 'n' | 'N' | 'p' | 'P' | 'x' | 'z' => {
                Action::Plain(letter)
            }
            'e' => return usage("the `e' command is not supported here. Pipe the output to sh"),
            _ => return usage(format!("unknown command: `{letter}'")),
        };
        self.end()?;
        Ok(action)
    }

    fn addresses(&mut self) -> Done<(Option<Address>, Option<Address>)> {
        let first = self.address()?;
        let mut last = None;
        if first.is_some() && self.eat(',') {
            last = Some(if self.eat('+') {
                Address::More(self.number().unwrap_or(0))
            } else if self.eat('~') {
                Address::Multiple(self.number().unwrap_or(0))
            } else {
                self.address()?
                    .ok_or(Stop::Error("unexpected `,'".into()))?
            });
        }
        if matches!(first, Some(Address::Line(0))) && !matches!(last, Some(Address::Match(_))) {
            return usage("invalid usage of line address 0");
        }
        Ok((first, last))
    }

    fn address(&mut self) -> Done<Option<Address>> {
        if let Some(line) = self.number() {
            let step = if self.eat('~') {
                self.number().unwrap_or(0)
            } else {
                0
            };
            return Ok(Some(if step > 0 {
                Address::Every(line, step)
            } else {
                Address::Line(line)
            }));
        }
        let delimiter = match () {
            () if self.eat('$') => return Ok(Some(Address::Last)),
            () if self.eat('/') => Some('/'),
            () if self.eat('\\') => next(&mut self.rest),
            () => return Ok(None),
        };
        let text = delimiter.and_then(|delimiter| self.delimited(delimiter, true));
        let text = text.ok_or(Stop::Error("unterminated address regex".into()))?;
        let mut flags = String::new();
        while let Some(flag) = ['I', 'M'].into_iter().find(|flag| self.eat(*flag)) {
            flags.push(flag);
        }
        Ok(Some(Address::Match(self.pattern(&text, &flags)?)))
    }

    fn pattern(&mut self, text: &str, flags: &str) -> Done<Option<usize>> {
        if text.is_empty() {
            return Ok(None);
        }
        let case = if flags.contains(['i', 'I']) { "i" } else { "" };
        let lines = if flags.contains(['m', 'M']) { "m" } else { "s" };
        let source = format!("(?{case}{lines}){}", translate(text, self.syntax, true)?);
        self.script.patterns.push(Pattern::compile(&source, true)?);
        Ok(Some(self.script.patterns.len() - 1))
    }

    /// Up to the next `delimiter`, which a `\` takes the meaning from. So does a bracket, in a pattern.
    fn delimited(&mut self, delimiter: char, is_pattern: bool) -> Option<String> {
        let mut text = String::new();
        loop {
            match next(&mut self.rest)? {
                c if c == delimiter => return Some(text),
                '\n' => return None,
                '\\' => match next(&mut self.rest)? {
                    c if c == delimiter && (is_pattern || c != '&') => text.push(c),
                    '\n' => text.push('\n'),
                    c => text.extend(['\\', c]),
                },
                '[' if is_pattern => {
                    let (inside, after) = self.rest.split_at(bracket_length(self.rest)?);
                    text.push('[');
                    text.push_str(inside);
                    self.rest = after;
                }
                c => text.push(c),
            }
        }
    }

    fn two_parts(&mut self, letter: char) -> Done<(String, String)> {
        let parts = next(&mut self.rest).and_then(|delimiter| {
            Some((
                self.delimited(delimiter, letter == 's')?,
                self.delimited(delimiter, false)?,
            ))
        });
        parts.ok_or(Stop::Error(format!("unterminated `{letter}' command")))
    }

    fn substitution(&mut self) -> Done<Substitution> {
        let (pattern, replacement) = self.two_parts('s')?;
        let (mut flags, mut occurrence, mut file) = (String::new(), 1, None);
        loop {
            match self.number() {
                Some(0) => return usage("number option to `s' command may not be zero"),
                Some(number) => occurrence = number,
                None if self.rest.starts_with(['}', '#']) || self.rest.starts_with("\r\n") => break,
                None => match next(&mut self.rest) {
                    None | Some('\n' | ';') => break,
                    Some(flag @ ('g' | 'p' | 'i' | 'I' | 'm' | 'M')) => flags.push(flag),
                    Some('w') => {
                        file = Some(self.file()?);
                        break;
                    }
                    Some('e') => {
                        return usage("the `e' flag is not supported here. Pipe the output to sh");
                    }
                    Some(_) => return usage("unknown option to `s'"),
                },
            }
        }
        let (pattern, replacement) = (self.pattern(&pattern, &flags)?, pieces(&replacement));
        let groups = pattern.map_or(10, |index| self.script.patterns[index].group_count());
        for piece in &replacement {
            if let Piece::Group(group) = piece
                && *group >= groups
            {
                return usage(format!("invalid reference \\{group} on `s' command's RHS"));
            }
        }
        let (is_global, prints) = (flags.contains('g'), flags.contains('p'));
        Ok(Substitution {
            pattern,
            replacement,
            occurrence,
            is_global,
            prints,
            file,
        })
    }

    fn transliteration(&mut self) -> Done<Action> {
        let (from, to) = self.two_parts('y')?;
        let [from, to] = [from, to].map(|text| {
            characters(&unescaped(&text))
                .map(<[u8]>::to_vec)
                .collect::<Vec<_>>()
        });
        if from.len() != to.len() {
            return usage("strings for `y' command are different lengths");
        }
        Ok(Action::Transliterate(from.into_iter().zip(to).collect()))
    }

    /// The text of `a`, `i` or `c`, with a newline at its end.
    fn text(&mut self) -> Done<Vec<u8>> {
        self.skip_blanks();
        if self.rest.is_empty() {
            return usage("expected \\ after `a', `c' or `i'");
        }
        let mut text = String::new();
        if self.eat('\\') {
            match next(&mut self.rest) {
                None => return Ok(Vec::new()),
                Some('\n') => {}
                Some(c) => text.push(c),
            }
        }
        while let Some(c) = next(&mut self.rest).filter(|c| *c != '\n') {
            match c {
                '\\' => text.extend(next(&mut self.rest).into_iter().flat_map(|c| ['\\', c])),
                _ => text.push(c),
            }
        }
        Ok(unescaped(&(text + "\n")))
    }

    fn file(&mut self) -> Done<String> {
        self.skip_blanks();
        match self.line() {
            "" => usage("missing filename in r/R/w/W commands"),
            name => Ok(name.to_owned()),
        }
    }

    fn line(&mut self) -> &'a str {
        let line;
        (line, self.rest) = self.rest.split_once('\n').unwrap_or((self.rest, ""));
        line
    }

    fn label(&mut self) -> &'a str {
        self.skip_blanks();
        self.take_while(|c| !c.is_ascii_whitespace() && !matches!(c, ';' | '}'))
    }

    fn number(&mut self) -> Option<u64> {
        self.skip_blanks();
        self.take_while(|c| c.is_ascii_digit()).parse().ok()
    }

    fn take_while(&mut self, takes: impl Fn(char) -> bool) -> &'a str {
        let taken;
        (taken, self.rest) = self
            .rest
            .split_at(self.rest.find(|c| !takes(c)).unwrap_or(self.rest.len()));
        taken
    }

    fn skip_blanks(&mut self) {
        self.take_while(|c| c == ' ' || c == '\t');
    }

    fn eat(&mut self, wanted: char) -> bool {
        self.skip_blanks();
        self.rest
            .strip_prefix(wanted)
            .map(|rest| self.rest = rest)
            .is_some()
    }

    fn end(&mut self) -> Done {
        self.skip_blanks();
        if self.rest.is_empty() || self.rest.starts_with(['\n', ';', '}', '#']) {
            return Ok(());
        }
        next(&mut self.rest);
        usage("extra characters after command")
    }
}

/// How far a bracket expression goes after its `[`.
fn bracket_length(text: &str) -> Option<usize> {
    let mut rest = text.strip_prefix('^').unwrap_or(text);
    rest = rest.strip_prefix(']').unwrap_or(rest);
    loop {
        match next(&mut rest)? {
            ']' => return Some(text.len() - rest.len()),
            '\n' => return None,
            '[' if rest.starts_with([':', '.', '=']) => {
                rest = rest[1..].split_once(&format!("{}]", &rest[..1]))?.1
            }
            _ => {}
        }
    }
}

fn pieces(mut rest: &str) -> Vec<Piece> {
    let mut pieces = Vec::new();
    while let Some(c) = next(&mut rest) {
        let piece = match (c, if c == '\\' { next(&mut rest) } else { None }) {
            ('&', _) => Piece::Group(0),
            (_, Some(digit @ '0'..='9')) => Piece::Group(digit as usize - '0' as usize),
            (_, Some(case @ ('U' | 'L' | 'u' | 'l' | 'E'))) => Piece::Case(case),
            (_, Some(c)) => {
                Piece::Text(escape(c, &mut rest).map_or(c.to_string().into(), |byte| vec![byte]))
            }
            (c, None) => Piece::Text(c.to_string().into()),
        };
        match (pieces.last_mut(), piece) {
            (Some(Piece::Text(text)), Piece::Text(more)) => text.extend(more),
            (_, piece) => pieces.push(piece),
        }
    }
    pieces
}

fn unescaped(mut rest: &str) -> Vec<u8> {
    let mut bytes = Vec::new();
    while let Some(mut c) = next(&mut rest) {
        if c == '\\' {
            c = next(&mut rest).unwrap_or(c);
            if let Some(byte) = escape(c, &mut rest) {
                bytes.push(byte);
                continue;
            }
        }
        bytes.extend(c.encode_utf8(&mut [0; 4]).as_bytes());
    }
    bytes
}

/// Each with the bytes that continue it.
pub fn characters(bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    bytes.chunk_by(|before, byte| !before.is_ascii() && byte & 0xC0 == 0x80)
}
