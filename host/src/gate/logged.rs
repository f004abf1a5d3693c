//! How each WIT type is written in a call's record.

use super::record::Record;
use std::fmt::Debug;
use wasmtime::component::{ComponentNamedList, Lower, Resource};
use wasmtime_wasi::p2::bindings::{
    clocks::wall_clock::Datetime, filesystem::types as fs, io::streams::StreamError, sockets::network,
};
use wasmtime_wasi_http::p2::bindings::http::types as http;

pub(super) trait Logged {
    fn log(&self, record: &mut Record);

    /// Lets `list<u8>` be a payload where every other list is an array.
    fn log_list(items: &[Self], record: &mut Record)
    where
        Self: Sized,
    {
        record.list(items);
    }
}

/// A function's parameters.
pub(super) trait Arguments {
    fn log(&self, keys: &[String], record: &mut Record);
}

/// A function's result, which wasmtime wants as a tuple of no values or one.
pub(super) trait Returned: Logged + Send + 'static {
    type Lowered: ComponentNamedList + Lower + 'static;

    fn lowered(self) -> Self::Lowered;
}

impl Returned for () {
    type Lowered = ();

    fn lowered(self) {}
}

macro_rules! returned {
    ($([$($param:ident),*] $type:ty),* $(,)?) => {$(
        impl<$($param),*> Returned for $type where Self: Logged + Lower + Send + 'static {
            type Lowered = (Self,);

            fn lowered(self) -> (Self,) {
                (self,)
            }
        }
    )*};
}

returned!([] bool, [] u16, [] u64, [] String, [] Datetime, [] http::Method, [T] Vec<T>, [T] Option<T>, [T, E] Result<T, E>, [A, B] (A, B));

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
            fn log(&self, _keys: &[String], _record: &mut Record) {
                $(_record.raw(&_keys[$index]); self.$index.log(_record);)*
            }
        }
    )*};
}

arguments!(() (A 0) (A 0, B 1) (A 0, B 1, C 2) (A 0, B 1, C 2, D 3) (A 0, B 1, C 2, D 3, E 4));

macro_rules! logged {
    ($($($type:ty),+ => |$value:ident, $record:ident| $body:expr;)*) => {$($(
        impl Logged for $type {
            fn log(&self, $record: &mut Record) {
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
    http::Scheme => |scheme, record| record.string(super::http::scheme_name(Some(scheme)));
}

impl Logged for u8 {
    fn log(&self, record: &mut Record) {
        record.number((*self).into());
    }

    fn log_list(bytes: &[u8], record: &mut Record) {
        record.bytes(bytes);
    }
}

impl<T: 'static> Logged for Resource<T> {
    fn log(&self, record: &mut Record) {
        record.handle(self.rep());
    }
}

impl<T: Logged> Logged for Vec<T> {
    fn log(&self, record: &mut Record) {
        T::log_list(self, record);
    }
}

impl<T: Logged> Logged for Option<T> {
    fn log(&self, record: &mut Record) {
        match self {
            Some(value) => value.log(record),
            None => record.raw("null"),
        }
    }
}

impl<T: Logged, E: Logged> Logged for Result<T, E> {
    fn log(&self, record: &mut Record) {
        match self {
            Ok(value) => record.object(&[("ok", value)]),
            Err(error) => record.object(&[("err", error)]),
        }
    }
}

impl<A: Logged, B: Logged> Logged for (A, B) {
    fn log(&self, record: &mut Record) {
        record.raw("[");
        self.0.log(record);
        record.raw(",");
        self.1.log(record);
        record.raw("]");
    }
}

/// The WIT name of a generated enum's case: `ErrorCode::HttpRequestDenied` is `HTTP-request-denied`.
fn case_name(case: &dyn Debug) -> String {
    let debug = format!("{case:?}");
    let camel = debug.split('(').next().and_then(|path| path.rsplit(':').next()).unwrap_or_default();
    let starts: Vec<usize> =
        camel.match_indices(char::is_uppercase).map(|(at, _)| at).chain([camel.len()]).collect();
    let words = starts.windows(2).map(|bounds| match &camel[bounds[0]..bounds[1]] {
        acronym @ ("Http" | "Dns" | "Tls" | "Uri" | "Ip") => acronym.to_ascii_uppercase(),
        word => word.to_ascii_lowercase(),
    });
    words.collect::<Vec<_>>().join("-")
}

/// The WIT names of generated flags, which print as `(READ|MUTATE_DIRECTORY)`.
fn flag_names(flags: &dyn Debug) -> Vec<String> {
    let names = format!("{flags:?}").to_ascii_lowercase().replace('_', "-");
    names.split(['(', '|', ')']).filter(|name| !name.is_empty()).map(str::to_owned).collect()
}
