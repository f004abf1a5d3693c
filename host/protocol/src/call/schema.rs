//! The JSON Schema of a WIT type.

use super::{
    NOT_FINITE,
    shape::{RESULT_CASES, Shape, bounds},
};
use serde_json::{Map, Value, json};

/// `None` is the absent result or payload, which is `null`.
pub(super) fn schema(shape: Option<&Shape>) -> Value {
    let Some(shape) = shape else {
        return json!({ "type": "null" });
    };
    let case = |name: &str, payload: Option<&Shape>| object([(name, schema(payload), true)]);
    match shape {
        Shape::Bool => json!({ "type": "boolean" }),
        Shape::Integer { is_signed, bits } => {
            let (least, greatest) = bounds(*is_signed, *bits);
            json!({ "type": "integer", "minimum": least, "maximum": greatest })
        }
        Shape::Float { .. } => {
            json!({ "anyOf": [{ "type": "number" }, { "enum": NOT_FINITE.map(|(name, _)| name) }] })
        }
        Shape::Char => json!({ "type": "string", "minLength": 1, "maxLength": 1 }),
        Shape::String => json!({ "type": "string" }),
        Shape::List(item) => json!({ "type": "array", "items": schema(Some(item)) }),
        Shape::Tuple(items) => {
            let schemas: Vec<Value> = items.iter().map(|item| schema(Some(item))).collect();
            json!({ "type": "array", "prefixItems": schemas, "minItems": items.len(), "maxItems": items.len() })
        }
        Shape::Record(fields) => object(
            fields
                .iter()
                .map(|(name, shape)| (name.as_str(), schema(Some(shape)), !shape.is_option())),
        ),
        Shape::Enum(cases) => json!({ "type": "string", "enum": cases }),
        Shape::Flags(flags) => {
            json!({ "type": "array", "items": { "type": "string", "enum": flags }, "uniqueItems": true })
        }
        Shape::Variant(cases) => {
            let each = cases.iter().map(|(name, payload)| {
                if payload.is_some() {
                    case(name, payload.as_ref())
                } else {
                    json!({ "const": name })
                }
            });
            json!({ "anyOf": each.collect::<Vec<_>>() })
        }
        // In an option of an option, `null` alone could not say which of the two is absent.
        Shape::Option(inner) if inner.is_option() => {
            json!({ "anyOf": [case("some", Some(inner)), schema(None)] })
        }
        Shape::Option(inner) => json!({ "anyOf": [schema(Some(inner)), schema(None)] }),
        Shape::Result(sides) => {
            json!({ "anyOf": [case(RESULT_CASES[0], sides[0].as_ref()), case(RESULT_CASES[1], sides[1].as_ref())] })
        }
    }
}

/// Each member is a name, its schema, and whether it is required.
fn object<'a>(members: impl IntoIterator<Item = (&'a str, Value, bool)>) -> Value {
    let (mut properties, mut required) = (Map::new(), Vec::new());
    for (name, schema, is_required) in members {
        properties.insert(name.to_owned(), schema);
        required.extend(is_required.then_some(name));
    }
    json!({ "type": "object", "properties": properties, "required": required, "additionalProperties": false })
}
