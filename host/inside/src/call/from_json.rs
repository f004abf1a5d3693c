//! From JSON to a WIT value, or to an error that names the field and what it should be.

use serde_json::{Map, Value};
use wasmhost_policy::text;
use wasmhost_protocol::call::{NOT_FINITE, RESULT_CASES, Shape, bounds};
use wasmtime::component::Val;

/// Where the JSON is wrong, and how.
#[derive(Debug)]
pub struct Mismatch {
    /// Such as `.edits[2].line`. Empty for the whole input.
    pub(super) path: String,
    /// The rest of a sentence that starts with the path, such as "must be …".
    pub(super) problem: String,
}

type Converted<T = Val> = Result<T, Mismatch>;

/// Converts `json` to a value of `shape`. A number that is out of range is refused, and so is an
/// unknown field. A field that is an option may be left out.
pub fn from_json(shape: &Shape, json: &Value) -> Converted {
    let wrong = || {
        Mismatch::new(format!(
            "must be {shape}, not {}",
            text::shorten(&json.to_string(), 60)
        ))
    };
    let named = |names: &[String], json: &Value| {
        names
            .iter()
            .find(|name| json == *name)
            .cloned()
            .ok_or_else(wrong)
    };
    Ok(match (shape, json) {
        (Shape::Bool, Value::Bool(flag)) => Val::Bool(*flag),
        (Shape::Integer { is_signed, bits }, _) => {
            integer(*is_signed, *bits, json).ok_or_else(wrong)?
        }
        (Shape::Float { bits }, _) => float(*bits, json).ok_or_else(wrong)?,
        (Shape::Char, Value::String(text)) => Val::Char(text.parse().map_err(|_| wrong())?),
        (Shape::String, Value::String(text)) => Val::String(text.clone()),
        (Shape::List(item), Value::Array(items)) => {
            Val::List(each(std::iter::repeat(&**item), items)?)
        }
        (Shape::Tuple(shapes), Value::Array(items)) if shapes.len() == items.len() => {
            Val::Tuple(each(shapes.iter(), items)?)
        }
        (Shape::Record(fields), Value::Object(members)) => Val::Record(record(fields, members)?),
        (Shape::Enum(cases), _) => Val::Enum(named(cases, json)?),
        (Shape::Flags(flags), Value::Array(items)) => Val::Flags(
            items
                .iter()
                .map(|item| named(flags, item))
                .collect::<Converted<_>>()?,
        ),
        (Shape::Variant(cases), _) => {
            let (name, given) = one_case(json).ok_or_else(wrong)?;
            let (name, shape) = cases
                .iter()
                .find(|(case, _)| case == name)
                .ok_or_else(wrong)?;
            Val::Variant(name.clone(), payload(name, shape.as_ref(), given)?)
        }
        (Shape::Option(_), Value::Null) => Val::Option(None),
        // An option of an option is wrapped as `{"some": …}`, or `null` could be either of two
        // values.
        (Shape::Option(inner), _) if inner.is_option() => {
            let (name, given) = one_case(json)
                .filter(|(name, _)| *name == "some")
                .ok_or_else(wrong)?;
            Val::Option(payload(name, Some(inner), given)?)
        }
        (Shape::Option(inner), _) => Val::Option(Some(from_json(inner, json)?.into())),
        (Shape::Result(shapes), _) => {
            let (name, given) = one_case(json).ok_or_else(wrong)?;
            let side = RESULT_CASES
                .iter()
                .position(|case| *case == name)
                .ok_or_else(wrong)?;
            let value = payload(name, shapes[side].as_ref(), given)?;
            Val::Result(if side == 0 { Ok(value) } else { Err(value) })
        }
        _ => return Err(wrong()),
    })
}

impl Mismatch {
    fn new(problem: String) -> Self {
        Self {
            path: String::new(),
            problem,
        }
    }

    fn in_field(mut self, name: &str) -> Self {
        self.path.insert_str(0, &format!(".{name}"));
        self
    }
}

/// Digits in a string count too: JavaScript has no other way to write all of a `u64`.
fn integer(is_signed: bool, bits: u32, json: &Value) -> Option<Val> {
    let number: i128 = match json {
        // `255.0` is an integer too. From 2^53 on, a float may already have been rounded.
        Value::Number(number) => number.as_i128().or_else(|| {
            number
                .as_f64()
                .filter(|n| n.fract() == 0.0 && n.abs() < 2f64.powi(53))
                .map(|n| n as i128)
        })?,
        Value::String(digits) if bits == 64 => digits.parse().ok()?,
        _ => return None,
    };
    let (least, greatest) = bounds(is_signed, bits);
    (least..=greatest)
        .contains(&number)
        .then_some(match (is_signed, bits) {
            (true, 8) => Val::S8(number as i8),
            (true, 16) => Val::S16(number as i16),
            (true, 32) => Val::S32(number as i32),
            (true, _) => Val::S64(number as i64),
            (false, 8) => Val::U8(number as u8),
            (false, 16) => Val::U16(number as u16),
            (false, 32) => Val::U32(number as u32),
            (false, _) => Val::U64(number as u64),
        })
}

/// JSON has no NaN or infinities, so those come as the strings in `NOT_FINITE`.
fn float(bits: u32, json: &Value) -> Option<Val> {
    let number = json.as_f64().or_else(|| {
        NOT_FINITE
            .iter()
            .find(|(name, _)| json == name)
            .map(|(_, number)| *number)
    })?;
    if bits == 64 {
        return Some(Val::Float64(number));
    }
    // Through the digits, since narrowing an `f64` would round a second time.
    let narrow: f32 = number.to_string().parse().ok()?;
    // A number too large for an `f32` is refused, where parsing would make it infinite.
    (narrow.is_finite() == number.is_finite()).then_some(Val::Float32(narrow))
}

fn each<'a>(shapes: impl Iterator<Item = &'a Shape>, items: &[Value]) -> Converted<Vec<Val>> {
    let convert = |(index, (shape, item))| {
        from_json(shape, item).map_err(|mismatch| Mismatch {
            path: format!("[{index}]{}", mismatch.path),
            ..mismatch
        })
    };
    shapes.zip(items).enumerate().map(convert).collect()
}

fn record(
    fields: &[(String, Shape)],
    members: &Map<String, Value>,
) -> Converted<Vec<(String, Val)>> {
    let names = || fields.iter().map(|(name, _)| name.as_str());
    if let Some(unknown) = members.keys().find(|key| !names().any(|name| name == *key)) {
        let hint = match text::closest(unknown, names()) {
            Some(likely) => format!("did you mean `{likely}`?"),
            None if fields.is_empty() => "there are none".to_owned(),
            None => format!("there are {}", text::quoted_list(names())),
        };
        return Err(Mismatch::new(format!("is not a field; {hint}")).in_field(unknown));
    }
    let convert = |(name, shape): &(String, Shape)| {
        let value = match members.get(name) {
            Some(json) => from_json(shape, json),
            None if shape.is_option() => Ok(Val::Option(None)),
            None => Err(Mismatch::new(format!("is missing, and must be {shape}"))),
        };
        Ok((
            name.clone(),
            value.map_err(|mismatch| mismatch.in_field(name))?,
        ))
    };
    fields.iter().map(convert).collect()
}

/// `"name"` or `{"name": value}`.
fn one_case(json: &Value) -> Option<(&str, &Value)> {
    match json {
        Value::String(name) => Some((name, &Value::Null)),
        Value::Object(members) if members.len() == 1 => members
            .iter()
            .next()
            .map(|(name, value)| (name.as_str(), value)),
        _ => None,
    }
}

fn payload(case: &str, shape: Option<&Shape>, given: &Value) -> Converted<Option<Box<Val>>> {
    match shape {
        Some(shape) => from_json(shape, given).map(|value| Some(value.into())),
        None if given.is_null() => Ok(None),
        None => Err(Mismatch::new(
            "takes no value, so it must be null".to_owned(),
        )),
    }
    .map_err(|mismatch| mismatch.in_field(case))
}
