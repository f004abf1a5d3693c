//! The fuzzer of the one target that `$FUZZ_TARGET` names when it is built.

#![no_main]

const CHECK: fn(&[u8]) = wasmhost::fuzzing::target(env!("FUZZ_TARGET"));

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| CHECK(bytes));
