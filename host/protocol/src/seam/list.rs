//! A list whose length is checked while it is read.

use serde::{
    Deserialize, Deserializer, Serialize,
    de::{Error, SeqAccess, Visitor},
};
use std::{fmt, marker::PhantomData};

/// An item can take a byte on the wire and hundreds in memory, so a list from a worker is at most
/// this long.
pub const MAX_ITEMS: usize = 1 << 15;

/// A list that fails to deserialise if it has more than [`MAX_ITEMS`]. Making or sending one checks
/// nothing.
#[derive(Serialize, Default)]
pub struct List<T>(pub Vec<T>);

impl<'de, T: Deserialize<'de>> Deserialize<'de> for List<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Items<T>(PhantomData<T>);
        impl<'de, T: Deserialize<'de>> Visitor<'de> for Items<T> {
            type Value = List<T>;

            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("a short list")
            }

            fn visit_seq<A: SeqAccess<'de>>(self, mut access: A) -> Result<List<T>, A::Error> {
                let items = std::iter::from_fn(|| access.next_element().transpose())
                    .take(MAX_ITEMS + 1)
                    .collect::<Result<Vec<T>, _>>()?;
                if items.len() > MAX_ITEMS {
                    Err(A::Error::custom("too long"))
                } else {
                    Ok(List(items))
                }
            }
        }
        deserializer.deserialize_seq(Items(PhantomData))
    }
}
