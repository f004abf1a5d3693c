//! JSON to WIT, for the fuzzer.

use wasmhost_inside::{from_json, to_json};
use wasmhost_protocol::call::Shape;

/// `SHAPE|JSON`. Whatever is accepted is accepted again, as the same value, once it has been written out.
pub(super) fn json_to_wit(bytes: &[u8]) {
    let [shape, json] = super::parts(bytes);
    let Ok(json) = serde_json::from_slice(json) else {
        return;
    };
    // Few choices keep the shape shallow, since `pick` recurses.
    let shape = pick(&mut shape.iter().copied().take(24));
    if let Ok(value) = from_json(&shape, &json) {
        let written = to_json(value);
        assert_eq!(
            from_json(&shape, &written).map(to_json).ok(),
            Some(written),
            "{shape:?}"
        );
    }
}

/// Builds a type from the fuzzer's bytes. Once they run out, each further choice is `bool`.
fn pick(choices: &mut dyn Iterator<Item = u8>) -> Shape {
    let names = || ["a", "b-c"].map(str::to_owned);
    match choices.next().unwrap_or(b'b') {
        choice @ b'0'..=b'7' => Shape::Integer {
            is_signed: choice & 4 != 0,
            bits: 8 << (choice & 3),
        },
        b'f' => Shape::Float { bits: 32 },
        b'd' => Shape::Float { bits: 64 },
        b'c' => Shape::Char,
        b's' => Shape::String,
        b'l' => Shape::List(pick(choices).into()),
        b't' => Shape::Tuple(vec![pick(choices), pick(choices)]),
        b'r' => Shape::Record(names().map(|name| (name, pick(choices))).into()),
        b'e' => Shape::Enum(names().into()),
        b'F' => Shape::Flags(names().into()),
        b'v' => Shape::Variant(
            names()
                .into_iter()
                .zip([None, Some(pick(choices))])
                .collect(),
        ),
        b'o' => Shape::Option(pick(choices).into()),
        b'R' => Shape::Result([Some(pick(choices)), None].into()),
        _ => Shape::Bool,
    }
}
