//! How each WIT type is written in a call's record.

use super::{record::Arguments, tape::Taped};
use crate::gate::record::{CallRecord, Logged};
use std::fmt::Debug;
use wasmtime::{
    Result,
    component::{ComponentNamedList, Lower, Resource},
};
use wasmtime_wasi::p2::bindings::{
    clocks::wall_clock::Datetime, filesystem::types as fs, io::streams::StreamError,
    sockets::network,
};
use wasmtime_wasi_http::p2::bindings::http::{types as http, types::Scheme};

/// A function's result, which wasmtime wants as a tuple of no values or one.
pub(super) trait Returned: Logged + Send + 'static {
    type Lowered: ComponentNamedList + Lower + Taped + Send + 'static;

    fn lowered(self) -> Self::Lowered;
}

impl Returned for () {
    type Lowered = ();

    fn lowered(self) {}
}

// One impl for each type, because a blanket impl would overlap those for `()` and for results that
// are logged in their own way.
macro_rules! returned {
    ($([$($param:ident),*] $type:ty),* $(,)?) => {$(
        impl<$($param),*> $crate::gate::logged::Returned for $type where Self: $crate::gate::record::Logged + $crate::gate::tape::Taped + Lower + Send + 'static {
            type Lowered = (Self,);

            fn lowered(self) -> (Self,) {
                (self,)
            }
        }
    )*};
}

returned!([] bool, [] u16, [] u32, [] u64, [] String, [] Datetime, [] http::Method, [T] Vec<T>, [T] Option<T>, [T, E] Result<T, E>, [A, B] (A, B));

pub(super) use returned;

impl<T: 'static> Returned for Resource<T> {
    type Lowered = (Self,);

    fn lowered(self) -> (Self,) {
        (self,)
    }
}

macro_rules! arguments {
    ($(($($param:ident $index:tt),*))*) => {$(
        impl<$($param: Logged),*> Arguments for ($($param,)*) {
            fn log(&self, _keys: &[String], _record: &mut CallRecord) {
                $(_record.raw(&_keys[$index]); self.$index.log(_record);)*
            }
        }
    )*};
}

arguments!(() (A 0) (A 0, B 1) (A 0, B 1, C 2) (A 0, B 1, C 2, D 3) (A 0, B 1, C 2, D 3, E 4) (A 0, B 1, C 2, D 3, E 4, F 5));

// Implements `Logged` for each list of types, with the expression after it.
macro_rules! logged {
    ($($($type:ty),+ => |$value:ident, $record:ident| $body:expr;)*) => {$($(
        impl $crate::gate::record::Logged for $type {
            fn log(&self, $record: &mut $crate::gate::record::CallRecord) {
                let $value = self;
                $body
            }
        }
    )+)*};
}

pub(super) use logged;

logged! {
    () => |_unit, record| record.raw("null");
    u16, u32 => |number, record| record.number((*number).into());
    u64 => |number, record| record.number(*number);
    bool, serde_json::Value => |value, record| record.value(value);
    String => |text, record| record.string(text);
    Datetime => |time, record| record.object(&[("seconds", &time.seconds), ("nanoseconds", &time.nanoseconds)]);
    fs::ErrorCode => |code, record| record.value(code.name());
    network::ErrorCode => |code, record| record.value(code.name());
    fs::DescriptorType, fs::Advice, network::IpAddressFamily, http::ErrorCode, http::HeaderError
        => |case, record| record.value(&case_name(case));
    fs::DescriptorFlags, fs::PathFlags, fs::OpenFlags => |flags, record| record.value(&flag_names(flags));
    fs::MetadataHashValue => |hash, record| record.object(&[("lower", &hash.lower), ("upper", &hash.upper)]);
    fs::DirectoryEntry => |entry, record| record.object(&[("type", &entry.type_), ("name", &entry.name)]);
    fs::DescriptorStat => |stat, record| record.object(&[
        ("type", &stat.type_),
        ("link-count", &stat.link_count),
        ("size", &stat.size),
        ("data-access-timestamp", &stat.data_access_timestamp),
        ("data-modification-timestamp", &stat.data_modification_timestamp),
        ("status-change-timestamp", &stat.status_change_timestamp),
    ]);
    fs::NewTimestamp => |time, record| match time {
        fs::NewTimestamp::Timestamp(time) => time.log(record),
        other => record.value(&case_name(other)),
    };
    StreamError => |error, record| match error {
        StreamError::LastOperationFailed(cause) => record.object(&[("last-operation-failed", cause)]),
        StreamError::Closed => record.value("closed"),
    };
    http::Method => |method, record| match method {
        http::Method::Other(name) => record.string(name),
        known => record.value(&case_name(known).to_ascii_uppercase()),
    };
    http::Scheme => |scheme, record| record.string(scheme_name(Some(scheme)));
}

impl Logged for u8 {
    fn log(&self, record: &mut CallRecord) {
        record.number((*self).into());
    }

    fn log_list(bytes: &[u8], record: &mut CallRecord) {
        record.bytes(bytes);
    }
}

impl<T: 'static> Logged for Resource<T> {
    fn log(&self, record: &mut CallRecord) {
        record.handle(self.rep());
    }
}

impl<T: Logged> Logged for &T {
    fn log(&self, record: &mut CallRecord) {
        T::log(self, record);
    }
}

impl<T: Logged> Logged for Vec<T> {
    fn log(&self, record: &mut CallRecord) {
        T::log_list(self, record);
    }
}

impl<T: Logged> Logged for Option<T> {
    fn log(&self, record: &mut CallRecord) {
        match self {
            Some(value) => value.log(record),
            None => record.raw("null"),
        }
    }
}

impl<T: Logged, E: Logged> Logged for Result<T, E> {
    fn log(&self, record: &mut CallRecord) {
        match self {
            Ok(value) => record.object(&[("ok", value)]),
            Err(error) => record.object(&[("err", error)]),
        }
    }
}

impl<A: Logged, B: Logged> Logged for (A, B) {
    fn log(&self, record: &mut CallRecord) {
        record.raw("[");
        self.0.log(record);
        record.raw(",");
        self.1.log(record);
        record.raw("]");
    }
}

/// The WIT name of a generated enum's case, which only its `Debug` form gives away:
/// `ErrorCode::HttpRequestDenied` is `HTTP-request-denied`.
pub(super) fn case_name(case: &dyn Debug) -> String {
    let debug = format!("{case:?}");
    let camel = debug
        .split('(')
        .next()
        .and_then(|path| path.rsplit(':').next())
        .unwrap_or_default();
    let starts: Vec<usize> = camel
        .match_indices(char::is_uppercase)
        .map(|(at, _)| at)
        .chain([camel.len()])
        .collect();
    let words = starts
        .windows(2)
        .map(|bounds| match &camel[bounds[0]..bounds[1]] {
            acronym @ ("Http" | "Dns" | "Tls" | "Uri" | "Ip") => acronym.to_ascii_uppercase(),
            word => word.to_ascii_lowercase(),
        });
    words.collect::<Vec<_>>().join("-")
}

/// The WIT names of generated flags, which print as `(READ|MUTATE_DIRECTORY)`.
fn flag_names(flags: &dyn Debug) -> Vec<String> {
    let names = format!("{flags:?}").to_ascii_lowercase().replace('_', "-");
    names
        .split(['(', '|', ')'])
        .filter(|name| !name.is_empty())
        .map(str::to_owned)
        .collect()
}

/// A request that sets no scheme is sent with `https`.
pub(crate) fn scheme_name(scheme: Option<&Scheme>) -> &str {
    match scheme {
        Some(Scheme::Http) => "http",
        Some(Scheme::Https) | None => "https",
        Some(Scheme::Other(name)) => name,
    }
}
