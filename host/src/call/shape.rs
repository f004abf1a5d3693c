//! WIT's value types, as plain data.

use std::fmt;
use wasmtime::component::Type;

#[derive(Debug, Clone, serde::Serialize, serde::Deserialize)]
pub(super) enum Shape {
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

pub(super) const RESULT_CASES: [&str; 2] = ["ok", "err"];

impl Shape {
    /// `None` if the type holds a resource, or anything else that is not a plain value.
    pub(super) fn of(ty: &Type) -> Option<Self> {
        let integer = |is_signed, bits| Self::Integer { is_signed, bits };
        let payload = |ty: Option<Type>| ty.map_or(Some(None), |ty| Self::of(&ty).map(Some));
        Some(match ty {
            Type::Bool => Self::Bool,
            Type::S8 => integer(true, 8),
            Type::S16 => integer(true, 16),
            Type::S32 => integer(true, 32),
            Type::S64 => integer(true, 64),
            Type::U8 => integer(false, 8),
            Type::U16 => integer(false, 16),
            Type::U32 => integer(false, 32),
            Type::U64 => integer(false, 64),
            Type::Float32 => Self::Float { bits: 32 },
            Type::Float64 => Self::Float { bits: 64 },
            Type::Char => Self::Char,
            Type::String => Self::String,
            Type::List(list) => Self::List(Self::of(&list.ty())?.into()),
            Type::Tuple(tuple) => Self::Tuple(tuple.types().map(|ty| Self::of(&ty)).collect::<Option<_>>()?),
            Type::Record(record) => Self::record(record.fields().map(|field| (field.name, field.ty)))?,
            Type::Enum(cases) => Self::Enum(cases.names().map(str::to_owned).collect()),
            Type::Flags(flags) => Self::Flags(flags.names().map(str::to_owned).collect()),
            Type::Variant(variant) => Self::Variant(
                variant
                    .cases()
                    .map(|case| Some((case.name.to_owned(), payload(case.ty)?)))
                    .collect::<Option<_>>()?,
            ),
            Type::Option(option) => Self::Option(Self::of(&option.ty())?.into()),
            Type::Result(result) => Self::Result([payload(result.ok())?, payload(result.err())?].into()),
            _ => return None,
        })
    }

    /// A function's parameters are a record too.
    pub(super) fn record<'a>(fields: impl Iterator<Item = (&'a str, Type)>) -> Option<Self> {
        fields
            .map(|(name, ty)| Some((name.to_owned(), Self::of(&ty)?)))
            .collect::<Option<_>>()
            .map(Self::Record)
    }

    /// Whether WIT has such a type, and it nests at most `depth` deep.
    pub(super) fn is_sound(&self, depth: usize) -> bool {
        let Some(below) = depth.checked_sub(1) else { return false };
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

    pub(super) fn is_option(&self) -> bool {
        matches!(self, Self::Option(_))
    }
}

/// The least and the greatest value of an integer type.
pub(super) fn bounds(is_signed: bool, bits: u32) -> (i128, i128) {
    if is_signed { (-(1 << (bits - 1)), (1 << (bits - 1)) - 1) } else { (0, (1 << bits) - 1) }
}

/// What JSON is expected for it, in words.
impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let list =
            |names: &mut dyn Iterator<Item = &String>| crate::text::quoted_list(names.map(String::as_str));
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
            Self::Tuple(items) => write!(f, "an array of {}", crate::text::count(items.len(), "item")),
            Self::Record(fields) if fields.is_empty() => f.write_str("an empty object"),
            Self::Record(fields) => {
                write!(f, "an object with {}", list(&mut fields.iter().map(|(name, _)| name)))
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
