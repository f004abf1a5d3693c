//! Sizes and durations, as people write them.

use crate::{
    error::{Error, ErrorKind, Result},
    reader::Invalid,
};
use jiff::{SignedDuration, Span, SpanRelativeTo};
use std::time::Duration;

/// Largest first, because a size is shown in the first unit that suits it.
const SIZE_UNITS: [(&str, u64); 4] = [
    ("TiB", 1 << 40),
    ("GiB", 1 << 30),
    ("MiB", 1 << 20),
    ("KiB", 1 << 10),
];

/// "512MiB", "512 MB" and "0.5g" are the same size: every unit is a power of 1,024.
pub fn parse_size(text: &str) -> Result<u64, Invalid> {
    let invalid = |problem: String| {
        Invalid::new(
            problem,
            "write a size such as \"512MiB\" (B, KiB, MiB, GiB, TiB)",
        )
    };
    let lower = text.trim().to_ascii_lowercase();
    let (number, unit) = lower.split_at(
        lower
            .find(|c: char| !matches!(c, '0'..='9' | '.' | '_'))
            .unwrap_or(lower.len()),
    );
    let scale: u64 = match unit.trim() {
        "" => return Err(invalid("needs a unit".to_owned())),
        "b" | "byte" | "bytes" => 1,
        "k" | "kb" | "ki" | "kib" => 1 << 10,
        "m" | "mb" | "mi" | "mib" => 1 << 20,
        "g" | "gb" | "gi" | "gib" => 1 << 30,
        "t" | "tb" | "ti" | "tib" => 1 << 40,
        _ => return Err(invalid(format!("is not a size: \"{text}\""))),
    };
    let number = number.replace('_', "");
    // A whole number does not go through a float, which would round a large one.
    let bytes = match number.parse::<u64>() {
        Ok(whole) => whole.checked_mul(scale),
        Err(_) => number
            .parse::<f64>()
            .ok()
            .map(|n| n * scale as f64)
            .filter(|n| *n < u64::MAX as f64)
            .map(|n| n as u64),
    };
    bytes.ok_or_else(|| invalid(format!("is not a size that can be enforced: \"{text}\"")))
}

/// "90s", "1m30s" and "1.5 minutes" are the same duration, which is never zero.
pub fn parse_duration(text: &str) -> Result<Duration, Invalid> {
    let invalid = |problem: String| {
        Invalid::new(
            problem,
            "write a duration such as \"30s\" or \"1m30s\" (ms, s, m, h, d)",
        )
    };
    let lower = text.trim().to_lowercase();
    if lower.parse::<f64>().is_ok() {
        return Err(invalid("needs a unit".to_owned()));
    }
    // jiff also reads "1,000ms" as one millisecond, where an English author means a second.
    let span = lower.parse::<Span>().ok().filter(|_| !lower.contains(','));
    let signed = span.and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()).ok());
    match signed.map(Duration::try_from) {
        Some(Ok(duration)) if !duration.is_zero() => Ok(duration),
        Some(_) => Err(invalid("must be more than zero".to_owned())),
        None => Err(invalid(format!("is not a duration: \"{text}\""))),
    }
}

/// As [`parse_duration`], for an age, which can be zero.
pub fn parse_age(text: &str) -> Result<Duration, Invalid> {
    if text.trim().trim_end_matches(char::is_alphabetic).trim() == "0" {
        return Ok(Duration::ZERO);
    }
    parse_duration(text)
}

/// A size that [`parse_size`] reads back exactly.
pub fn exact_size(bytes: u64) -> String {
    match SIZE_UNITS
        .iter()
        .find(|(_, scale)| bytes != 0 && bytes.is_multiple_of(*scale))
    {
        Some((unit, scale)) => format!("{}{unit}", bytes / scale),
        None => format!("{bytes}B"),
    }
}

/// A size for a sentence, rounded up so that one past a limit never reads as the limit itself.
pub fn rounded_size(bytes: u64) -> String {
    match SIZE_UNITS.iter().find(|(_, scale)| bytes >= *scale) {
        Some((unit, scale)) => format!(
            "{} {unit}",
            (bytes as f64 / *scale as f64 * 10.0).ceil() / 10.0
        ),
        None => format!("{bytes} B"),
    }
}

/// A duration that [`parse_duration`] reads back exactly.
pub fn exact_duration(duration: Duration) -> String {
    if duration.subsec_nanos() == 0 && duration.as_secs() < 120 {
        return format!("{}s", duration.as_secs());
    }
    format!(
        "{:#}",
        SignedDuration::try_from(duration).unwrap_or(SignedDuration::MAX)
    )
    .replace(' ', "")
}

pub(crate) fn serialize_duration<S: serde::Serializer>(
    duration: &Duration,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&exact_duration(*duration))
}

/// The error for the input `name`, which is larger than a `what`, such as a "program", may be.
pub fn too_large(name: &str, what: &str, max_bytes: u64, kind: ErrorKind) -> Error {
    Error::new(
        kind,
        format!(
            "{name} is larger than a {what} may be ({})",
            exact_size(max_bytes)
        ),
    )
    .with_help(format!("check that this is the {what} that you meant"))
}
