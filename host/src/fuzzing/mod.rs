//! The targets of `scripts/fuzz`. Each panics if a promise is broken.
//!
//! The check of a private parser is in a module `fuzzing` beside it.

mod call;
mod policies;
mod stored;
mod words;
mod worker;

use crate::{
    cli,
    host::Host,
    isolation::Isolation,
    program::{Names, Program, Source},
};
use std::{path::PathBuf, sync::LazyLock};
use wasmhost_inside::fuzzing as inside;
use wasmhost_outside::fuzzing as outside;

const SEPARATOR: u8 = b'|';
/// `(module (memory (export "memory") 1) (func (export "_start")))`
const EMPTY_MODULE: &[u8] =
    b"\0asm\x01\0\0\0\x01\x04\x01\x60\0\0\x03\x02\x01\0\x05\x03\x01\0\x01\x07\x13\x02\x06memory\x02\0\x06_start\0\0\x0a\x04\x01\x02\0\x0b";

/// A host and a program that all inputs share, so that each input costs only a session.
struct Bench {
    dir: PathBuf,
    runtime: tokio::runtime::Runtime,
    host: Host,
    program: Program,
}

static BENCH: LazyLock<Bench> = LazyLock::new(|| {
    let dir = tempfile::tempdir().unwrap().keep().canonicalize().unwrap();
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .unwrap();
    let host = Host::builder()
        .home(dir.join("state"))
        .no_proxy()
        .isolation(Isolation::Off)
        .build()
        .unwrap();
    let program = runtime
        .block_on(host.load_bytes("empty.wasm", EMPTY_MODULE))
        .unwrap();
    Bench {
        dir,
        runtime,
        host,
        program,
    }
});

/// It is `const`, so that a fuzzer is built with the code of only one.
pub const fn target(name: &str) -> fn(&[u8]) {
    match name.as_bytes() {
        b"audit" => stored::audit,
        b"git_files" => |bytes| {
            outside::git_files(bytes);
            outside::git_settings(&String::from_utf8_lossy(bytes));
        },
        b"git_objects" => outside::git_objects,
        b"json_to_wit" => call::json_to_wit,
        b"layers" => policies::layers,
        b"log" => stored::log,
        b"mcp" => cli::fuzzing::mcp,
        b"packages" => |bytes| {
            outside::lock(bytes, &BENCH.dir);
            outside::archive(bytes, &BENCH.dir);
        },
        b"policy" => policies::policy,
        b"program" => |bytes| {
            inside::program(bytes);
            Names::of(&Source::new("a.wasm", bytes.to_vec()).unwrap());
        },
        b"push" => outside::push,
        b"recording" => |bytes| {
            stored::recording(bytes);
            inside::track(bytes);
        },
        b"request" => policies::request,
        b"secrets" => outside::secrets,
        b"words" => words::words,
        b"worker" => worker::worker,
        _ => panic!("the targets are named as the files in fuzz/seeds"),
    }
}

fn parts<const N: usize>(bytes: &[u8]) -> [&[u8]; N] {
    let mut parts = bytes.splitn(N, |byte| *byte == SEPARATOR);
    std::array::from_fn(|_| parts.next().unwrap_or_default())
}

/// The seeds include every input that has ever failed. Each line is one, as `scripts/fuzz` reads it.
#[test]
fn every_seed_passes() {
    for file in std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../fuzz/seeds")).unwrap() {
        let file = file.unwrap().path();
        let check = target(file.file_stem().unwrap().to_str().unwrap());
        for line in std::fs::read_to_string(file).unwrap().lines() {
            check(&match line.strip_prefix("0x") {
                Some(digits) => hex::decode(digits).unwrap(),
                None => line.replace('␊', "\n").replace('␀', "\0").into(),
            });
        }
    }
    std::fs::remove_dir_all(&BENCH.dir).unwrap();
}
