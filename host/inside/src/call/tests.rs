use super::{from_json::from_json, to_json::to_json};
use crate::testing::seeded;
use proptest::{
    collection::vec,
    option,
    prelude::*,
    sample::{select, subsequence},
};
use serde_json::{Value, json};
use wasmhost_protocol::call::Shape;
use wasmtime::component::Val;

/// Names for fields and cases. They include those that the mapping itself uses, to catch a clash.
const NAMES: [&str; 4] = ["some", "ok", "err", "a-b"];

fn named<T>(items: Vec<T>) -> Vec<(String, T)> {
    NAMES.map(str::to_owned).into_iter().zip(items).collect()
}

fn shape() -> impl Strategy<Value = Shape> {
    let names = || NAMES.map(str::to_owned).to_vec();
    let leaf = prop_oneof![
        select(vec![
            Shape::Bool,
            Shape::Char,
            Shape::String,
            Shape::Enum(names()),
            Shape::Flags(names())
        ]),
        (any::<bool>(), select(vec![8, 16, 32, 64]))
            .prop_map(|(is_signed, bits)| Shape::Integer { is_signed, bits }),
        select(vec![32, 64]).prop_map(|bits| Shape::Float { bits }),
    ];
    leaf.prop_recursive(4, 24, 4, |inner| {
        prop_oneof![
            1 => inner.clone().prop_map(|item| Shape::List(item.into())),
            2 => inner.clone().prop_map(|item| Shape::Option(item.into())),
            1 => vec(inner.clone(), 1..4).prop_map(Shape::Tuple),
            1 => vec(inner.clone(), 1..5).prop_map(|fields| Shape::Record(named(fields))),
            1 => vec(option::of(inner.clone()), 1..5).prop_map(|cases| Shape::Variant(named(cases))),
            1 => [option::of(inner.clone()), option::of(inner)].prop_map(|sides| Shape::Result(sides.into())),
        ]
    })
}

fn value(shape: &Shape) -> BoxedStrategy<Val> {
    let payload = |shape: &Option<Shape>| {
        shape.as_ref().map_or(Just(None).boxed(), |shape| {
            value(shape).prop_map(|value| Some(Box::new(value))).boxed()
        })
    };
    match shape {
        Shape::Bool => any::<bool>().prop_map(Val::Bool).boxed(),
        Shape::Integer {
            is_signed: true,
            bits: 8,
        } => any::<i8>().prop_map(Val::S8).boxed(),
        Shape::Integer {
            is_signed: true,
            bits: 16,
        } => any::<i16>().prop_map(Val::S16).boxed(),
        Shape::Integer {
            is_signed: true,
            bits: 32,
        } => any::<i32>().prop_map(Val::S32).boxed(),
        Shape::Integer {
            is_signed: true, ..
        } => any::<i64>().prop_map(Val::S64).boxed(),
        Shape::Integer { bits: 8, .. } => any::<u8>().prop_map(Val::U8).boxed(),
        Shape::Integer { bits: 16, .. } => any::<u16>().prop_map(Val::U16).boxed(),
        Shape::Integer { bits: 32, .. } => any::<u32>().prop_map(Val::U32).boxed(),
        Shape::Integer { .. } => any::<u64>().prop_map(Val::U64).boxed(),
        Shape::Float { bits: 32 } => prop::num::f32::ANY.prop_map(Val::Float32).boxed(),
        Shape::Float { .. } => prop::num::f64::ANY.prop_map(Val::Float64).boxed(),
        Shape::Char => any::<char>().prop_map(Val::Char).boxed(),
        Shape::String => "(?s).{0,6}|NaN|some".prop_map(Val::String).boxed(),
        Shape::List(item) => vec(value(item), 0..3).prop_map(Val::List).boxed(),
        Shape::Tuple(items) => items
            .iter()
            .map(value)
            .collect::<Vec<_>>()
            .prop_map(Val::Tuple)
            .boxed(),
        Shape::Record(fields) => fields
            .iter()
            .map(|(_, shape)| value(shape))
            .collect::<Vec<_>>()
            .prop_map(|values| Val::Record(named(values)))
            .boxed(),
        Shape::Enum(cases) => select(cases.clone()).prop_map(Val::Enum).boxed(),
        Shape::Flags(flags) => subsequence(flags.clone(), 0..=flags.len())
            .prop_map(Val::Flags)
            .boxed(),
        Shape::Variant(cases) => {
            let each = cases.iter().map(|(name, shape)| {
                (Just(name.clone()), payload(shape))
                    .prop_map(|(name, value)| Val::Variant(name, value))
            });
            prop::strategy::Union::new(each).boxed()
        }
        Shape::Option(inner) => option::of(value(inner))
            .prop_map(|value| Val::Option(value.map(Box::new)))
            .boxed(),
        Shape::Result(sides) => prop_oneof![
            payload(&sides[0]).prop_map(Ok),
            payload(&sides[1]).prop_map(Err)
        ]
        .prop_map(Val::Result)
        .boxed(),
    }
}

proptest! {
    #![proptest_config(seeded(2000))]

    #[test]
    fn every_value_survives_the_trip_through_json_text((shape, value) in shape().prop_flat_map(|shape| (Just(shape.clone()), value(&shape)))) {
        let json: Value = serde_json::from_str(&to_json(value.clone()).to_string()).unwrap();
        prop_assert_eq!(from_json(&shape, &json).unwrap(), value);
    }
}

#[test]
fn a_number_that_does_not_fit_is_refused_and_never_rounded() {
    let (byte, wide) = (
        Shape::Integer {
            is_signed: false,
            bits: 8,
        },
        Shape::Integer {
            is_signed: false,
            bits: 64,
        },
    );
    for (shape, json) in [
        (&byte, json!(256)),
        (&byte, json!(-1)),
        (&byte, json!(1.5)),
        (&wide, json!(1e19)),
        (&Shape::Float { bits: 32 }, json!(1e39)),
    ] {
        assert!(from_json(shape, &json).is_err(), "{json}");
    }
    assert_eq!(from_json(&byte, &json!(255.0)).unwrap(), Val::U8(255));
    assert_eq!(
        from_json(&wide, &json!(u64::MAX.to_string())).unwrap(),
        Val::U64(u64::MAX)
    );
}
