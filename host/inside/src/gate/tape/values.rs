//! How a call's result is written on a track. It follows the result's WIT type, which never changes.

use serde::{Serialize, de::DeserializeOwned};
use wasmtime::component::Resource;

pub(in crate::gate) trait Taped: Sized {
    fn put(&self, track: &mut Vec<u8>);

    /// `None` if `track` does not start with one.
    fn take(track: &mut &[u8]) -> Option<Self>;

    /// These two let `list<u8>` be copied whole.
    fn put_all(items: &[Self], track: &mut Vec<u8>) {
        items.iter().for_each(|item| item.put(track));
    }

    fn take_many(count: usize, track: &mut &[u8]) -> Option<Vec<Self>> {
        (0..count).map(|_| Self::take(track)).collect()
    }
}

/// Implements `Taped` for a `record` by its fields, or for a `variant` by its cases, in their order.
macro_rules! taped {
    ($(record $Type:ident { $($field:ident),* })+) => {$(
        impl $crate::gate::tape::Taped for $Type {
            fn put(&self, track: &mut Vec<u8>) {
                $($crate::gate::tape::Taped::put(&self.$field, track);)*
            }

            fn take(track: &mut &[u8]) -> Option<Self> {
                Some(Self { $($field: $crate::gate::tape::Taped::take(track)?),* })
            }
        }
    )+};
    ($(variant $Type:ty { $($Case:ident $(($value:ident))?),* })+) => {$(
        const _: () = {
            use $crate::gate::tape::Taped;

            enum Tag { $($Case),* }

            impl Taped for $Type {
                fn put(&self, track: &mut Vec<u8>) {
                    match self {
                        $(Self::$Case $(($value))? => {
                            track.push(Tag::$Case as u8);
                            $($value.put(track);)?
                        })*
                    }
                }

                fn take(track: &mut &[u8]) -> Option<Self> {
                    let tag = u8::take(track)?;
                    $(if tag == Tag::$Case as u8 {
                        $(let $value = Taped::take(track)?;)?
                        return Some(Self::$Case $(($value))?);
                    })*
                    None
                }
            }
        };
    )+};
}

pub(in crate::gate) use taped;

pub(super) fn put_plain(value: &impl Serialize, track: &mut Vec<u8>) {
    postcard::to_io(value, track).expect("plain values always serialise into memory");
}

fn take_plain<T: DeserializeOwned>(track: &mut &[u8]) -> Option<T> {
    let value;
    (value, *track) = postcard::take_from_bytes(track).ok()?;
    Some(value)
}

macro_rules! plain {
    ($($Type:ty),*) => {$(
        impl Taped for $Type {
            fn put(&self, track: &mut Vec<u8>) {
                put_plain(self, track);
            }

            fn take(track: &mut &[u8]) -> Option<Self> {
                take_plain(track)
            }
        }
    )*};
}

plain!((), bool, u16, u32, u64, String);

impl Taped for u8 {
    fn put(&self, track: &mut Vec<u8>) {
        track.push(*self);
    }

    fn take(track: &mut &[u8]) -> Option<Self> {
        track.split_off_first().copied()
    }

    fn put_all(bytes: &[u8], track: &mut Vec<u8>) {
        track.extend_from_slice(bytes);
    }

    fn take_many(count: usize, track: &mut &[u8]) -> Option<Vec<u8>> {
        track.split_off(..count).map(<[u8]>::to_vec)
    }
}

impl<T: 'static> Taped for Resource<T> {
    fn put(&self, track: &mut Vec<u8>) {
        self.rep().put(track);
    }

    fn take(track: &mut &[u8]) -> Option<Self> {
        u32::take(track).map(Self::new_own)
    }
}

impl<T: Taped> Taped for Vec<T> {
    fn put(&self, track: &mut Vec<u8>) {
        put_plain(&self.len(), track);
        T::put_all(self, track);
    }

    fn take(track: &mut &[u8]) -> Option<Self> {
        T::take_many(take_plain(track)?, track)
    }
}

impl<T: Taped> Taped for Option<T> {
    fn put(&self, track: &mut Vec<u8>) {
        self.is_some().put(track);
        T::put_all(self.as_slice(), track);
    }

    fn take(track: &mut &[u8]) -> Option<Self> {
        match bool::take(track)? {
            true => T::take(track).map(Some),
            false => Some(None),
        }
    }
}

impl<T: Taped, E: Taped> Taped for Result<T, E> {
    fn put(&self, track: &mut Vec<u8>) {
        self.is_ok().put(track);
        match self {
            Ok(value) => value.put(track),
            Err(error) => error.put(track),
        }
    }

    fn take(track: &mut &[u8]) -> Option<Self> {
        match bool::take(track)? {
            true => T::take(track).map(Ok),
            false => E::take(track).map(Err),
        }
    }
}

impl<T: Taped> Taped for (T,) {
    fn put(&self, track: &mut Vec<u8>) {
        self.0.put(track);
    }

    fn take(track: &mut &[u8]) -> Option<Self> {
        Some((T::take(track)?,))
    }
}

impl<A: Taped, B: Taped> Taped for (A, B) {
    fn put(&self, track: &mut Vec<u8>) {
        self.0.put(track);
        self.1.put(track);
    }

    fn take(track: &mut &[u8]) -> Option<Self> {
        Some((A::take(track)?, B::take(track)?))
    }
}
