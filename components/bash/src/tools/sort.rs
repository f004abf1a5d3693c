//! `sort` and `uniq`. The order is that of bytes, as in the locale C.UTF-8.

use super::{
    options::number,
    tool::{About, Done, Stop, Tool, line_end, usage, without},
};
use crate::sys::files;
use bashkit::graft::Opening;
use std::cmp::Ordering;

const SPEC: &str = "b|ignore-leading-blanks d|dictionary-order f|ignore-case g|general-numeric-sort \
    h|human-numeric-sort M|month-sort n|numeric-sort r|reverse V|version-sort c|check C k|key= m|merge o|output= \
    s|stable t|field-separator= u|unique z|zero-terminated";
const ORDERINGS: &str = "bdfghMnrV";

struct Key {
    start: Position,
    end: Option<Position>,
    /// Letters of [`ORDERINGS`].
    flags: String,
}

/// Both count from 1. A character of 0 is the field's end.
#[derive(Clone, Copy)]
struct Position {
    field: usize,
    character: usize,
    skips_blanks: bool,
}

pub async fn sort(tool: &mut Tool<'_>) -> Done {
    let options = tool.options(SPEC)?;
    let flags: String = options
        .given
        .iter()
        .map(|(flag, _)| *flag)
        .filter(|flag| ORDERINGS.contains(flag))
        .collect();
    let mut keys: Vec<_> = options
        .values("k")
        .map(|key| Key::parse(key, &flags))
        .collect::<Done<_>>()?;
    if keys.is_empty() {
        keys.push(Key::parse("1", &flags)?);
    }
    let separator = match options.value("t").map(str::as_bytes) {
        None => None,
        Some([byte]) => Some(*byte),
        Some(br"\0") => Some(0),
        Some(_) => return usage("the field separator must be one byte"),
    };
    let (end, is_unique, mut text) = (line_end(&options), options.has("u"), Vec::new());
    for name in options.operands_or("-") {
        text.extend(tool.read(&name).await?);
        text.extend(text.last().is_some_and(|last| *last != end).then_some(end));
    }
    let lines = text
        .split_inclusive(|byte| *byte == end)
        .map(|line| without(line, end));
    // Each line, and then its keys.
    let parts: Vec<_> = lines
        .flat_map(|line| {
            [line]
                .into_iter()
                .chain(keys.iter().map(move |key| key.of(line, separator)))
        })
        .collect();
    let mut rows: Vec<_> = parts.chunks(keys.len() + 1).collect();
    let (breaks_ties, reverses) = (!is_unique && !options.has("s"), options.has("r"));
    let compare = |one: &&[&[u8]], other: &&[&[u8]]| {
        let mut orders = (1..)
            .zip(&keys)
            .map(|(at, key)| key.compare(one[at], other[at]));
        orders
            .find(|order| order.is_ne())
            .unwrap_or_else(|| match (breaks_ties, reverses) {
                (false, _) => Ordering::Equal,
                (true, false) => one[0].cmp(other[0]),
                (true, true) => other[0].cmp(one[0]),
            })
    };
    if options.has("c") || options.has("C") {
        let worst = if is_unique {
            Ordering::Less
        } else {
            Ordering::Equal
        };
        let Some(at) = rows
            .windows(2)
            .position(|pair| compare(&pair[0], &pair[1]) > worst)
        else {
            return Ok(());
        };
        if options.has("c") {
            let (name, line) = (
                &options.operands_or("-")[0],
                String::from_utf8_lossy(rows[at + 1][0]),
            );
            tool.warn(format!("{name}:{}: disorder: {line}", at + 2))
                .await;
        }
        return Err(Stop::Status(1));
    }
    rows.sort_by(compare);
    rows.dedup_by(|one, other| is_unique && compare(one, other).is_eq());
    if let Some(name) = options.value("o") {
        tool.stdout = Some(files::open(&tool.path(name), Opening::Truncate).about(name)?);
    }
    for row in rows {
        tool.put(row[0]);
        tool.print([end]).await?;
    }
    Ok(())
}

impl Key {
    fn parse(text: &str, inherited: &str) -> Done<Self> {
        let own: String = text.chars().filter(char::is_ascii_alphabetic).collect();
        let position = |text: &str, character: &str| {
            let numbers = text.trim_end_matches(|c| ORDERINGS.contains(c));
            let (field, character) = numbers.split_once('.').unwrap_or((numbers, character));
            let skips_blanks = if own.is_empty() { inherited } else { text }.contains('b');
            match (field.parse(), character.parse()) {
                (Ok(field @ 1..), Ok(character)) => Ok(Position {
                    field,
                    character,
                    skips_blanks,
                }),
                _ => usage(format!("invalid field specification '{text}'")),
            }
        };
        let (start, end) = text
            .split_once(',')
            .map_or((text, None), |(start, end)| (start, Some(end)));
        let (start, end) = (
            position(start, "1")?,
            end.map(|end| position(end, "0")).transpose()?,
        );
        Ok(Self {
            start,
            end,
            flags: if own.is_empty() {
                inherited.to_owned()
            } else {
                own
            },
        })
    }

    fn of<'a>(&self, line: &'a [u8], separator: Option<u8>) -> &'a [u8] {
        let field_end = |from: usize| match separator {
            Some(separator) => pass(line, from, |byte| byte != separator),
            None => pass(line, pass(line, from, is_blank), |byte| !is_blank(byte)),
        };
        let field_start = |position: Position| {
            let next = |at, _| {
                line.len()
                    .min(field_end(at) + usize::from(separator.is_some()))
            };
            let start = (1..position.field.min(line.len() + 2)).fold(0, next);
            if position.skips_blanks && position.character > 0 {
                pass(line, start, is_blank)
            } else {
                start
            }
        };
        let end = match self.end {
            None => line.len(),
            Some(end) if end.character == 0 => field_end(field_start(end)),
            Some(end) => line
                .len()
                .min(field_start(end).saturating_add(end.character)),
        };
        line.get(
            field_start(self.start).saturating_add(self.start.character.saturating_sub(1))..end,
        )
        .unwrap_or_default()
    }

    fn compare(&self, one: &[u8], other: &[u8]) -> Ordering {
        let has = |flag| self.flags.as_bytes().contains(&flag);
        let order = if self.flags.is_empty() {
            one.cmp(other)
        } else if has(b'n') || has(b'h') {
            let (one, other) = (Decimal::of(one), Decimal::of(other));
            let by_unit = if has(b'h') {
                one.unit().cmp(&other.unit())
            } else {
                Ordering::Equal
            };
            by_unit.then_with(|| one.compare(&other))
        } else if has(b'g') {
            float(one)
                .partial_cmp(&float(other))
                .unwrap_or(Ordering::Equal)
        } else if has(b'M') {
            month(one).cmp(&month(other))
        } else if has(b'V') {
            compare_versions(one, other)
        } else {
            let counts =
                |byte: &&u8| !has(b'd') || byte.is_ascii_alphanumeric() || is_blank(**byte);
            let folded = |byte: &u8| {
                if has(b'f') {
                    byte.to_ascii_uppercase()
                } else {
                    *byte
                }
            };
            one.iter()
                .filter(counts)
                .map(folded)
                .cmp(other.iter().filter(counts).map(folded))
        };
        if has(b'r') { order.reverse() } else { order }
    }
}

/// The number that a text starts with, of any length, and without needless zeros.
struct Decimal<'a> {
    sign: i32,
    whole: &'a [u8],
    fraction: &'a [u8],
    after: Option<u8>,
}

impl<'a> Decimal<'a> {
    fn of(text: &'a [u8]) -> Self {
        let start = pass(text, 0, is_blank);
        let is_negative = text.get(start) == Some(&b'-');
        let start = pass(text, start + usize::from(is_negative), |byte| byte == b'0');
        let point = pass(text, start, |byte| byte.is_ascii_digit());
        let after_point = point + usize::from(text.get(point) == Some(&b'.'));
        let end = pass(text, after_point, |byte| byte.is_ascii_digit());
        let digits = text[after_point..end]
            .iter()
            .rposition(|byte| *byte != b'0')
            .map_or(0, |at| at + 1);
        let sign = i32::from(point > start || digits > 0) * if is_negative { -1 } else { 1 };
        Self {
            sign,
            whole: &text[start..point],
            fraction: &text[after_point..][..digits],
            after: text.get(end).copied(),
        }
    }

    fn unit(&self) -> i32 {
        let power = b"KMGTPE"
            .iter()
            .position(|unit| Some(*unit) == self.after.map(|it| it.to_ascii_uppercase()));
        self.sign * power.map_or(0, |power| power as i32 + 1)
    }

    fn compare(&self, other: &Self) -> Ordering {
        let size = (self.whole.len(), self.whole, self.fraction).cmp(&(
            other.whole.len(),
            other.whole,
            other.fraction,
        ));
        self.sign
            .cmp(&other.sign)
            .then(if self.sign < 0 { size.reverse() } else { size })
    }
}

fn float(text: &[u8]) -> Option<f64> {
    let text = text.trim_ascii_start();
    let mut ends = (1..=pass(text, 0, |byte| b"+-.0123456789eEinf".contains(&byte))).rev();
    ends.find_map(|end| str::from_utf8(&text[..end]).ok()?.parse().ok())
}

fn month(text: &[u8]) -> Option<usize> {
    let name = text.trim_ascii_start().get(..3)?;
    b"JANFEBMARAPRMAYJUNJULAUGSEPOCTNOVDEC"
        .chunks(3)
        .position(|month| month.eq_ignore_ascii_case(name))
}

/// As Debian orders versions, first without a file's extensions.
pub fn compare_versions(one: &[u8], other: &[u8]) -> Ordering {
    fn stem(mut name: &[u8]) -> &[u8] {
        while let Some(dot) = name
            .iter()
            .rposition(|byte| *byte == b'.')
            .filter(|dot| *dot > 0)
            && name.get(dot + 1).is_some_and(u8::is_ascii_alphabetic)
            && name[dot + 1..].iter().all(u8::is_ascii_alphanumeric)
        {
            name = &name[..dot];
        }
        name
    }
    fn parts(mut rest: &[u8]) -> Vec<(Vec<i32>, usize, &[u8])> {
        let weight = |byte: &u8| match byte {
            b'~' => -1,
            _ => i32::from(*byte) + if byte.is_ascii_alphabetic() { 0 } else { 256 },
        };
        let mut parts = Vec::new();
        loop {
            let digits = pass(rest, 0, |byte| !byte.is_ascii_digit());
            let (start, end) = (
                pass(rest, digits, |byte| byte == b'0'),
                pass(rest, digits, |byte| byte.is_ascii_digit()),
            );
            parts.push((
                rest[..digits].iter().map(weight).chain([0]).collect(),
                end - start,
                &rest[start..end],
            ));
            if rest.is_empty() {
                return parts;
            }
            rest = &rest[end..];
        }
    }
    let rank = |name: &[u8]| (!name.is_empty(), !name.starts_with(b"."));
    (rank(one).cmp(&rank(other)))
        .then_with(|| parts(stem(one)).cmp(&parts(stem(other))))
        .then_with(|| parts(one).cmp(&parts(other)))
}

/// Where the bytes that `passes` takes end, after `from`.
fn pass(line: &[u8], from: usize, passes: impl Fn(u8) -> bool) -> usize {
    line[from..]
        .iter()
        .position(|byte| !passes(*byte))
        .map_or(line.len(), |at| from + at)
}

fn is_blank(byte: u8) -> bool {
    matches!(byte, b' ' | b'\t' | b'\n')
}

pub async fn uniq(tool: &mut Tool<'_>) -> Done {
    let options = tool.options(
        "c|count d|repeated D u|unique i|ignore-case f|skip-fields= s|skip-chars= w|check-chars= z|zero-terminated",
    )?;
    let [fields, skipped] =
        ["f", "s"].map(|flag| options.value(flag).map_or(Ok(0), number::<usize>));
    let (fields, skipped, width) = (
        fields?,
        skipped?,
        options.number("w")?.unwrap_or(usize::MAX),
    );
    let key = |line: &[u8]| {
        let field_end = |at, _| pass(line, pass(line, at, is_blank), |byte| !is_blank(byte));
        let start = (0..fields.min(line.len())).fold(0, field_end);
        let bytes = line[start..].iter().skip(skipped).take(width);
        Vec::from_iter(bytes.map(|byte| {
            if options.has("i") {
                byte.to_ascii_lowercase()
            } else {
                *byte
            }
        }))
    };
    let (names, end) = (options.operands_or("-"), line_end(&options));
    let Some(mut input) = tool.input(&names[0]).await else {
        return Ok(());
    };
    match &names[1..] {
        [] => {}
        [name] => tool.stdout = Some(files::open(&tool.path(name), Opening::Truncate).about(name)?),
        [_, extra, ..] => return usage(format!("extra operand '{extra}'")),
    }
    let (mut group, mut group_key, mut count) = (Vec::new(), None, 0u64);
    loop {
        let line = input.line(tool, end).await?.map(|line| without(line, end));
        let key = line.map(key);
        if key != group_key {
            let is_left_out = if count == 1 {
                options.has("d") || options.has("D")
            } else {
                options.has("u")
            };
            if count > 0 && !is_left_out {
                tool.put(if options.has("c") {
                    format!("{count:7} ")
                } else {
                    String::new()
                });
                tool.print(&group).await?;
            }
            (group, group_key, count) = (Vec::new(), key, 0);
        }
        let Some(line) = line else { return Ok(()) };
        if count == 0 || options.has("D") {
            group.extend(line.iter().chain([&end]));
        }
        count += 1;
    }
}
