//! WIT's value types, as plain data.

use std::fmt;
use wasmhost_policy::text;

/// A WIT type that JSON can carry. Resources have no shape.
#[derive(Debug, Clone, serde::Serialize, serde::Deserialize)]
pub enum Shape {
    Bool,
    Integer {
        is_signed: bool,
        bits: u32,
    },
    Float {
        bits: u32,
    },
    Char,
    String,
    List(Box<Shape>),
    Tuple(Vec<Shape>),
    Record(Vec<(String, Shape)>),
    Enum(Vec<String>),
    Flags(Vec<String>),
    Variant(Vec<(String, Option<Shape>)>),
    Option(Box<Shape>),
    /// `ok`, then `err`.
    Result(Box<[Option<Shape>; 2]>),
}

pub const RESULT_CASES: [&str; 2] = ["ok", "err"];

impl Shape {
    /// Whether WIT has such a type, and it nests at most `depth` deep.
    pub(super) fn is_sound(&self, depth: usize) -> bool {
        let Some(below) = depth.checked_sub(1) else {
            return false;
        };
        let all = |mut inner: &mut dyn Iterator<Item = &Self>| {
            Iterator::all(&mut inner, |shape| shape.is_sound(below))
        };
        match self {
            Self::Integer { bits, .. } => [8, 16, 32, 64].contains(bits),
            Self::Float { bits } => [32, 64].contains(bits),
            Self::List(inner) | Self::Option(inner) => inner.is_sound(below),
            Self::Tuple(items) => all(&mut items.iter()),
            Self::Record(fields) => all(&mut fields.iter().map(|(_, shape)| shape)),
            Self::Variant(cases) => all(&mut cases.iter().filter_map(|(_, shape)| shape.as_ref())),
            Self::Result(cases) => all(&mut cases.iter().flatten()),
            _ => true,
        }
    }

    pub fn is_option(&self) -> bool {
        matches!(self, Self::Option(_))
    }
}

/// The least and the greatest value of an integer type. `bits` has to be 8, 16, 32 or 64, as it is
/// in a sound shape.
pub fn bounds(is_signed: bool, bits: u32) -> (i128, i128) {
    if is_signed {
        (-(1 << (bits - 1)), (1 << (bits - 1)) - 1)
    } else {
        (0, (1 << bits) - 1)
    }
}

/// Says in words what JSON is expected for a value of this type.
impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let list =
            |names: &mut dyn Iterator<Item = &String>| text::quoted_list(names.map(String::as_str));
        match self {
            Self::Bool => f.write_str("true or false"),
            Self::Integer { is_signed, bits } => {
                let (least, greatest) = bounds(*is_signed, *bits);
                write!(
                    f,
                    "a whole number from {least} to {greatest} ({}{bits})",
                    if *is_signed { 's' } else { 'u' }
                )
            }
            Self::Float { bits } => write!(f, "a number (f{bits})"),
            Self::Char => f.write_str("a string of one character"),
            Self::String => f.write_str("a string"),
            Self::List(_) => f.write_str("an array"),
            Self::Tuple(items) => write!(f, "an array of {}", text::count(items.len(), "item")),
            Self::Record(fields) if fields.is_empty() => f.write_str("an empty object"),
            Self::Record(fields) => {
                write!(
                    f,
                    "an object with {}",
                    list(&mut fields.iter().map(|(name, _)| name))
                )
            }
            Self::Enum(cases) => write!(f, "one of {}", list(&mut cases.iter())),
            Self::Flags(flags) => write!(f, "an array of any of {}", list(&mut flags.iter())),
            Self::Variant(cases) => write!(
                f,
                "\"case\" or {{\"case\": value}}, for one of {}",
                list(&mut cases.iter().map(|(name, _)| name))
            ),
            Self::Option(inner) if inner.is_option() => f.write_str("null or {\"some\": value}"),
            Self::Option(inner) => write!(f, "{inner}, or null"),
            Self::Result(_) => f.write_str("{\"ok\": value} or {\"err\": value}"),
        }
    }
}
