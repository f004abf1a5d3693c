//! `[limits]`: how much a session may use. This holds the amounts, and counts nothing itself.

use crate::{
    reader::{Field, Parsed},
    units::{exact_duration, exact_size, parse_duration, parse_size},
};
use serde::{Deserialize, Serialize, Serializer, ser::SerializeMap};
use std::{fmt, time::Duration};

/// A key of `[limits]`. Running past any of them but `Step` ends the session.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
#[warn(missing_docs)]
pub enum Limit {
    /// WebAssembly instructions, roughly.
    Fuel,
    /// Wall-clock time.
    Timeout,
    /// All memories and tables together.
    Memory,
    /// Bytes written to stdout and stderr together.
    Output,
    /// Staged bytes, by logical size.
    Disk,
    /// Directory entries created.
    Files,
    /// Files, streams and other resources held at once.
    Handles,
    /// HTTP requests sent.
    HttpRequests,
    /// HTTP bytes sent and received.
    HttpBytes,
    /// The size of the audit log, with the recording if there is one.
    Audit,
    /// The wait between two steps of a `Session`.
    Idle,
    /// Processes alive at once, the session's own program included.
    Processes,
    /// One step's time. Past it the step is interrupted, and the session goes on.
    Step,
}

#[derive(Clone, Copy)]
enum Unit {
    Count,
    Bytes,
    Nanoseconds,
}

/// No total can be larger than this, so a check needs no special case for it.
const UNLIMITED: u64 = u64::MAX;

/// Each limit with its key, unit and default. A `Limit` is an index into this, so the order has to
/// be that of the enum.
const TABLE: [(Limit, &str, Unit, u64); 13] = [
    (Limit::Fuel, "fuel", Unit::Count, UNLIMITED),
    (Limit::Timeout, "timeout", Unit::Nanoseconds, 60_000_000_000),
    (Limit::Memory, "memory", Unit::Bytes, 512 << 20),
    (Limit::Output, "output", Unit::Bytes, 16 << 20),
    (Limit::Disk, "disk", Unit::Bytes, 1 << 30),
    (Limit::Files, "files", Unit::Count, 100_000),
    (Limit::Handles, "handles", Unit::Count, 4096),
    (Limit::HttpRequests, "http_requests", Unit::Count, 1000),
    (Limit::HttpBytes, "http_bytes", Unit::Bytes, 256 << 20),
    (Limit::Audit, "audit", Unit::Bytes, 256 << 20),
    (Limit::Idle, "idle", Unit::Nanoseconds, 900_000_000_000),
    (Limit::Processes, "processes", Unit::Count, 64),
    (Limit::Step, "step", Unit::Nanoseconds, UNLIMITED),
];

#[warn(missing_docs)]
impl Limit {
    #[doc(hidden)]
    pub const COUNT: usize = TABLE.len();

    #[doc(hidden)]
    pub fn all() -> impl Iterator<Item = Self> {
        TABLE.into_iter().map(|(limit, ..)| limit)
    }
}

/// The key, as a policy spells it.
impl fmt::Display for Limit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(TABLE[*self as usize].1)
    }
}

/// The value of each limit, in bytes, nanoseconds or as a count. Unlimited is `u64::MAX`.
#[derive(Debug, Clone, Copy)]
pub struct Limits([u64; TABLE.len()]);

impl Limits {
    /// Rebuilds the limits, for a worker or a replay. `amounts` are in the order of `Limit::all`.
    pub fn from_amounts(amounts: [u64; Limit::COUNT]) -> Self {
        Self(amounts)
    }

    pub fn get(&self, limit: Limit) -> u64 {
        self.0[limit as usize]
    }

    /// The value as a policy spells it.
    pub fn show(&self, limit: Limit) -> String {
        match (self.get(limit), TABLE[limit as usize].2) {
            (UNLIMITED, _) => "unlimited".to_owned(),
            (count, Unit::Count) => count.to_string(),
            (bytes, Unit::Bytes) => exact_size(bytes),
            (nanos, Unit::Nanoseconds) => exact_duration(Duration::from_nanos(nanos)),
        }
    }

    /// A copy of these limits, with each value that the table `field` gives in place of its own.
    pub(crate) fn overridden_by(&self, field: &Field) -> Parsed<Self> {
        let table = field.table(&TABLE.map(|(_, key, ..)| key))?;
        let mut limits = *self;
        for (limit, key, unit, _) in TABLE {
            if let Some(field) = table.get(key) {
                limits.0[limit as usize] = read_amount(&field, unit)?;
            }
        }
        Ok(limits)
    }
}

fn read_amount(field: &Field, unit: Unit) -> Parsed<u64> {
    if field
        .value()
        .as_str()
        .is_some_and(|word| word.trim().eq_ignore_ascii_case("unlimited"))
    {
        return Ok(UNLIMITED);
    }
    match unit {
        Unit::Count => field.whole_number(),
        Unit::Bytes => require_unit(field, "MiB").and_then(|()| field.parse(parse_size)),
        // A duration that overflows is more than 584 years.
        Unit::Nanoseconds => Ok(read_duration(field)?
            .as_nanos()
            .try_into()
            .unwrap_or(UNLIMITED)),
    }
}

pub(crate) fn read_duration(field: &Field) -> Parsed<Duration> {
    require_unit(field, "s")?;
    field.parse(parse_duration)
}

/// Refuses a bare number, with a better repair than "must be a string" would give.
fn require_unit(field: &Field, likely_unit: &str) -> Parsed<()> {
    let value = field.value();
    match value
        .as_integer()
        .map(ToString::to_string)
        .or_else(|| value.as_float().map(ToString::to_string))
    {
        Some(number) => Err(field.mistake(
            "needs a unit",
            format!("write it in quotes with one, such as \"{number}{likely_unit}\""),
        )),
        None => Ok(()),
    }
}

impl Default for Limits {
    fn default() -> Self {
        Self(TABLE.map(|(.., default)| default))
    }
}

/// Writes each limit as a policy spells it, so that the result reads back as the same limits.
impl Serialize for Limits {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(Some(TABLE.len()))?;
        for (limit, key, unit, _) in TABLE {
            match (self.get(limit), unit) {
                (count, Unit::Count) if count != UNLIMITED => map.serialize_entry(key, &count)?,
                _ => map.serialize_entry(key, &self.show(limit))?,
            }
        }
        map.end()
    }
}
