//! `cmp`, `split` and `file`.

use super::{
    options::size,
    tool::{About, Done, Stop, Tool, usage},
};
use crate::sys::files::{self, Kind};

const SIGNATURES: [(&[u8], &str); 9] = [
    (b"\x89PNG", "PNG image data"),
    (b"\xff\xd8\xff", "JPEG image data"),
    (b"GIF8", "GIF image data"),
    (b"%PDF", "PDF document"),
    (b"PK\x03\x04", "Zip archive data"),
    (b"\x1f\x8b", "gzip compressed data"),
    (b"\x7fELF", "ELF binary"),
    (b"\0asm", "WebAssembly (wasm) binary module"),
    (b"SQLite format 3", "SQLite 3.x database"),
];

pub async fn cmp(tool: &mut Tool<'_>) -> Done {
    let options = tool.options("s|silent|quiet l|verbose n|bytes=")?;
    let names = [
        options.required_operands()?[0].as_str(),
        options.operands.get(1).map_or("-", String::as_str),
    ];
    if let Some(extra) = options.operands.get(2) {
        return usage(format!("extra operand '{extra}'"));
    }
    let most = options
        .value("n")
        .map_or(Ok(u64::MAX), size)?
        .try_into()
        .unwrap_or(usize::MAX);
    let (mut one, mut other) = (tool.read(names[0]).await?, tool.read(names[1]).await?);
    one.truncate(most);
    other.truncate(most);
    let shared = one.len().min(other.len());
    let mut differences = (0..shared).filter(|at| one[*at] != other[*at]);
    tool.status = (one != other).into();
    if options.has("s") {
        return Ok(());
    } else if options.has("l") {
        let width = shared.to_string().len();
        differences.for_each(|at| {
            tool.put(format!(
                "{:width$} {:3o} {:3o}\n",
                at + 1,
                one[at],
                other[at]
            ))
        });
    } else if let Some(at) = differences.next() {
        let line = 1 + memchr::memchr_iter(b'\n', &one[..at]).count();
        return tool
            .print(format!(
                "{} {} differ: byte {}, line {line}\n",
                names[0],
                names[1],
                at + 1
            ))
            .await;
    }
    if one.len() != other.len() {
        tool.warn(format!(
            "EOF on {} after byte {shared}",
            names[usize::from(one.len() > shared)]
        ))
        .await;
    }
    Ok(())
}

pub async fn split(tool: &mut Tool<'_>) -> Done {
    let options = tool.options("l|lines= b|bytes= d a|suffix-length= additional-suffix=")?;
    let (unit, count) = options.last_of(&["l", "b"]).unwrap_or(("l", "1000"));
    let count = usize::try_from(size(count)?).unwrap_or(usize::MAX);
    if count == 0 {
        return usage("invalid number: '0'");
    }
    let (bytes, length) = (
        tool.read(&options.operands_or("-")[0]).await?,
        options.number("a")?.unwrap_or(2u8).into(),
    );
    let (first, base) = if options.has("d") {
        (b'0', 10usize)
    } else {
        (b'a', 26)
    };
    let (prefix, mut rest) = (
        options.operands.get(1).map_or("x", String::as_str),
        &bytes[..],
    );
    for number in 0..base.saturating_pow(length) {
        let end = if unit == "b" {
            Some(count)
        } else {
            memchr::memchr_iter(b'\n', rest)
                .nth(count - 1)
                .map(|at| at + 1)
        };
        let piece;
        (piece, rest) = rest.split_at(end.unwrap_or(usize::MAX).min(rest.len()));
        if piece.is_empty() {
            break;
        }
        let letter = |place| char::from(first + (number / base.saturating_pow(place) % base) as u8);
        let name = format!(
            "{prefix}{}{}",
            String::from_iter((0..length).rev().map(letter)),
            options.value("additional-suffix").unwrap_or_default()
        );
        files::write(&tool.path(&name), piece).await.about(name)?;
    }
    if rest.is_empty() {
        Ok(())
    } else {
        Err(Stop::Error(
            "output file suffixes exhausted. Give a longer -a".into(),
        ))
    }
}

/// It tells text from data and knows a few formats, but no programming language.
pub async fn file(tool: &mut Tool<'_>) -> Done {
    let options = tool.options("b|brief L|dereference")?;
    let width = options
        .required_operands()?
        .iter()
        .map(|name| name.chars().count() + 1)
        .max()
        .unwrap_or(0);
    for name in &options.operands {
        let path = tool.path(name);
        let description = match files::status(&path, options.has("L")).map(|status| status.kind) {
            Ok(Kind::Directory) => "directory".to_owned(),
            Ok(Kind::Link) => format!("symbolic link to {}", files::read_link(&path)?),
            Ok(Kind::Device) => "character special".to_owned(),
            Err(error) if name != "-" => format!("cannot open `{name}' ({error})"),
            _ => describe(&tool.read(name).await?),
        };
        let label = if options.has("b") {
            String::new()
        } else {
            format!("{:width$} ", format!("{name}:"))
        };
        tool.print(label + &description + "\n").await?;
    }
    Ok(())
}

fn describe(bytes: &[u8]) -> String {
    let encoding = match SIGNATURES
        .iter()
        .find(|(start, _)| bytes.starts_with(start))
    {
        Some((_, format)) => return (*format).to_owned(),
        None if bytes.is_empty() => return "empty".to_owned(),
        None if bytes
            .iter()
            .any(|byte| matches!(byte, 0..=6 | 14..=26 | 28..=31)) =>
        {
            return "data".to_owned();
        }
        None if bytes.is_ascii() => "ASCII text",
        None if str::from_utf8(bytes).is_err() => "ISO-8859 text",
        None if bytes.starts_with("\u{feff}".as_bytes()) => "Unicode text, UTF-8 (with BOM) text",
        None => "Unicode text, UTF-8 text",
    };
    let ends = match (
        memchr::memmem::find_iter(bytes, "\r\n").count(),
        memchr::memchr_iter(b'\n', bytes).count(),
    ) {
        (_, 0) => ", with no line terminators",
        (0, _) => "",
        (returns, lines) if returns == lines => ", with CRLF line terminators",
        _ => ", with CRLF, LF line terminators",
    };
    format!(
        "{encoding}{}{ends}",
        if bytes.starts_with(b"#!") {
            " executable"
        } else {
            ""
        }
    )
}
