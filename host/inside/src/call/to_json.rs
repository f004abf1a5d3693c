//! From a WIT value to JSON.

use serde_json::{Value, json};
use wasmhost_protocol::call::NOT_FINITE;
use wasmtime::component::Val;

/// Panics on a resource, or any other value whose type has no `Shape`.
pub fn to_json(value: Val) -> Value {
    let payload = |value: Option<Box<Val>>| value.map_or(Value::Null, |value| to_json(*value));
    match value {
        Val::Bool(flag) => flag.into(),
        Val::S8(number) => number.into(),
        Val::S16(number) => number.into(),
        Val::S32(number) => number.into(),
        Val::S64(number) => number.into(),
        Val::U8(number) => number.into(),
        Val::U16(number) => number.into(),
        Val::U32(number) => number.into(),
        Val::U64(number) => number.into(),
        // Through its shortest digits, or 0.1 would come out as 0.10000000149011612.
        Val::Float32(number) => float(number.to_string().parse().unwrap_or(f64::NAN)),
        Val::Float64(number) => float(number),
        Val::Char(c) => c.to_string().into(),
        Val::String(text) | Val::Enum(text) | Val::Variant(text, None) => text.into(),
        Val::List(items) | Val::Tuple(items) => items.into_iter().map(to_json).collect(),
        Val::Record(fields) => fields
            .into_iter()
            .map(|(name, value)| (name, to_json(value)))
            .collect(),
        Val::Flags(names) => names.into(),
        Val::Variant(name, value) => json!({ name: payload(value) }),
        // Without the wrapper, `some(none)` and `none` would both be `null`.
        Val::Option(Some(inner)) if matches!(*inner, Val::Option(_)) => {
            json!({ "some": to_json(*inner) })
        }
        Val::Option(value) => payload(value),
        Val::Result(Ok(value)) => json!({ "ok": payload(value) }),
        Val::Result(Err(value)) => json!({ "err": payload(value) }),
        _ => unreachable!("only a function whose types all have a `Shape` is called"),
    }
}

/// JSON has no NaN or infinities, so those become strings.
fn float(number: f64) -> Value {
    let name = NOT_FINITE
        .iter()
        .find(|(_, special)| *special == number || (special.is_nan() && number.is_nan()));
    name.map_or_else(|| number.into(), |(name, _)| (*name).into())
}
