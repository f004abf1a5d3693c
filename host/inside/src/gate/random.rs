//! `wasi:random`, straight from the operating system, so that no generator's state outlives a
//! session.

use super::{StoreData, import::Interface};
use wasmtime::{Result, component::Linker, ensure, format_err};

/// The host allocates the bytes before the guest has to find room for them.
const MAX_BYTES_A_CALL: u64 = 16 << 20;

pub(super) fn link(linker: &mut Linker<StoreData>) {
    let mut random = Interface::wasi(linker, "wasi:random/random");
    random.call("get-random-bytes(len)", |_, (len,)| bytes(len));
    random.call("get-random-u64", |_, ()| number());

    let mut insecure = Interface::wasi(linker, "wasi:random/insecure");
    insecure.call("get-insecure-random-bytes(len)", |_, (len,)| bytes(len));
    insecure.call("get-insecure-random-u64", |_, ()| number());

    Interface::wasi(linker, "wasi:random/insecure-seed")
        .call("insecure-seed", |_, ()| Ok((number()?, number()?)));
}

fn bytes(len: u64) -> Result<Vec<u8>> {
    ensure!(
        len <= MAX_BYTES_A_CALL,
        "the guest asked for {len} random bytes; one call gives at most 16 MiB"
    );
    let mut bytes = vec![0; len as usize];
    getrandom::fill(&mut bytes).map_err(|cause| format_err!("no randomness: {cause}"))?;
    Ok(bytes)
}

fn number() -> Result<u64> {
    getrandom::u64().map_err(|cause| format_err!("no randomness: {cause}"))
}
