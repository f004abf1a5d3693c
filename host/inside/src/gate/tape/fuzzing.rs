//! Checks for the fuzzer.

use super::{Entry, Taped};
use wasmtime_wasi::p2::bindings::{filesystem::types as fs, io::streams::StreamError};
use wasmtime_wasi_http::p2::bindings::http::types as http;

/// A track is read as the results of several calls. What can be read is the same once it is written.
pub fn track(bytes: &[u8]) {
    _ = postcard::take_from_bytes::<Entry>(bytes);
    read_as::<Result<Vec<u8>, StreamError>>(bytes);
    read_as::<Result<fs::DescriptorStat, fs::ErrorCode>>(bytes);
    read_as::<Result<Option<fs::DirectoryEntry>, fs::ErrorCode>>(bytes);
    read_as::<Option<Result<Result<u32, http::ErrorCode>, ()>>>(bytes);
    read_as::<Vec<(String, Vec<u8>)>>(bytes);
}

fn read_as<T: Taped>(bytes: &[u8]) {
    let rewritten = |mut bytes: &[u8]| {
        let mut track = Vec::new();
        T::take(&mut bytes)?.put(&mut track);
        Some(track)
    };
    if let Some(once) = rewritten(bytes) {
        assert_eq!(rewritten(&once), Some(once));
    }
}
