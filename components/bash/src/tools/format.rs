//! How the tools show a file's status.

use super::pattern::next;
use crate::sys::files::Kind;
use chrono::{DateTime, Utc};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

/// Files have no owners in WASI, so all are shown as the guest's.
pub const OWNER: &str = "guest";
pub const OWNER_ID: u32 = 1000;
pub const FULL_TIME: &str = "%Y-%m-%d %H:%M:%S.%f +0000";

/// As in `drwxr-xr-x`.
pub fn permissions(kind: Kind, mode: u32) -> String {
    let bits = "rwxrwxrwx".char_indices().map(|(at, letter)| {
        if mode & (0o400 >> at) == 0 {
            '-'
        } else {
            letter
        }
    });
    [if kind == Kind::File {
        '-'
    } else {
        type_letter(kind)
    }]
    .into_iter()
    .chain(bits)
    .collect()
}

pub fn type_letter(kind: Kind) -> char {
    match kind {
        Kind::File => 'f',
        Kind::Directory => 'd',
        Kind::Link => 'l',
        Kind::Device => 'c',
        Kind::Pipe => 'p',
    }
}

/// Rounded up, as in `4.0K` and `12M`.
pub fn human(bytes: u64) -> String {
    if bytes < 1024 {
        return bytes.to_string();
    }
    let mut unit = 1;
    for letter in "KMGT".chars() {
        unit <<= 10;
        match (
            bytes.saturating_mul(10).div_ceil(unit),
            bytes.div_ceil(unit),
        ) {
            (tenths @ ..100, _) => return format!("{}.{}{letter}", tenths / 10, tenths % 10),
            (_, whole @ ..1024) => return format!("{whole}{letter}"),
            _ => {}
        }
    }
    format!("{}T", bytes.div_ceil(unit))
}

/// In UTC. A format that chrono does not know is shown as it is.
pub fn time(since_1970: Duration, format: &str) -> String {
    use std::fmt::Write;
    let (time, mut text) = (
        DateTime::<Utc>::from(UNIX_EPOCH + since_1970),
        String::new(),
    );
    write!(text, "{}", time.format(&format.replace("%N", "%f")))
        .map_or(format.to_owned(), |()| text)
}

pub fn now() -> Duration {
    SystemTime::now()
        .duration_since(UNIX_EPOCH)
        .unwrap_or_default()
}

/// The character that a `\` and the start of `rest` stand for in C.
pub fn escape(rest: &mut &str) -> char {
    let digits = rest.chars().take(3).take_while(|c| c.is_digit(8)).count();
    if let Ok(byte) = u8::from_str_radix(&rest[..digits], 8) {
        *rest = &rest[digits..];
        return byte.into();
    }
    let c = next(rest).unwrap_or('\\');
    "abfnrtv"
        .find(c)
        .map_or(c, |at| b"\x07\x08\x0c\n\r\t\x0b"[at].into())
}

/// Fills in a format of `find` or `stat`. `field` takes a directive from what follows its `%` and its width.
pub fn fill(
    mut format: &str,
    has_escapes: bool,
    mut field: impl FnMut(&mut &str) -> Option<String>,
) -> Result<String, String> {
    let mut out = String::new();
    while let Some(c) = next(&mut format) {
        match c {
            '\\' if has_escapes => out.push(escape(&mut format)),
            '%' if format.starts_with('%') => out.extend(next(&mut format)),
            '%' => {
                let (whole, flags);
                whole = format;
                (flags, format) =
                    format.split_at(format.find(|c| !"-0123456789".contains(c)).unwrap_or(0));
                let value = field(&mut format).ok_or_else(|| {
                    format!(
                        "%{} is not supported here",
                        &whole[..whole.len() - format.len()]
                    )
                })?;
                let width = usize::from(flags.trim_start_matches('-').parse::<u16>().unwrap_or(0));
                out.push_str(&match flags.chars().next() {
                    Some('-') => format!("{value:<width$}"),
                    Some('0') => format!("{value:0>width$}"),
                    _ => format!("{value:>width$}"),
                });
            }
            _ => out.push(c),
        }
    }
    Ok(out)
}
