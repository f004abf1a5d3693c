//! Bounding how deeply the compiler recurses. Its libraries follow types within types, and aliases
//! of aliases, with no bound of their own, so a few hundred kilobytes would overflow the stack of
//! whichever process compiles them.

use super::{
    binary::Binary,
    identify::{REBUILD, damaged},
};
use wasmhost_policy::units::exact_size;
use wasmparser::{BinaryReader, ComponentType, ComponentTypeDeclaration, Parser, Payload, Result};

const BASE_STACK_BYTES: usize = 8 << 20;
/// For all of a module's descriptions together. The world of a WASI command takes 11 KB.
const MAX_DESCRIPTION_BYTES: usize = 256 << 10;
/// Stack for each byte of a description. An alias takes nine bytes or more, so a description's size
/// bounds how long a chain of them can be.
const STACK_PER_BYTE: usize = 512;
/// How deeply types may be declared within types. Toolchains put out three or four levels.
const MAX_DEPTH: usize = 32;
// Tags in the component model's binary format.
const COMPONENT_TYPE: u8 = 0x41;
const INSTANCE_TYPE: u8 = 0x42;
const DECLARES_A_TYPE: u8 = 0x01;

/// How much stack is enough to compile `binary`. Fails for one that is past the bounds above.
pub(super) fn stack_bytes(binary: &Binary) -> wasmhost_policy::Result<usize> {
    let unreadable = |cause: wasmparser::BinaryReaderError| damaged(binary, cause.message());
    let descriptions = descriptions(binary.bytes).map_err(unreadable)?;
    let described: usize = descriptions
        .iter()
        .map(|description| description.len())
        .sum();
    if described > MAX_DESCRIPTION_BYTES {
        let most = exact_size(MAX_DESCRIPTION_BYTES as u64);
        return Err(binary.error(
            &format!("describes its imports in more than {most}"),
            REBUILD,
        ));
    }
    for wasm in descriptions.into_iter().chain([binary.bytes]) {
        if !is_shallow(wasm).map_err(unreadable)? {
            return Err(binary.error(
                &format!("declares types within types more than {MAX_DEPTH} deep"),
                REBUILD,
            ));
        }
    }
    Ok(BASE_STACK_BYTES + described * STACK_PER_BYTE)
}

/// A module may describe its imports with components, which are read when it is adapted.
fn descriptions(wasm: &[u8]) -> Result<Vec<&[u8]>> {
    let payloads = Parser::is_core_wasm(wasm).then(|| Parser::new(0).parse_all(wasm));
    let mut found = Vec::new();
    for payload in payloads.into_iter().flatten() {
        if let Payload::CustomSection(section) = payload?
            && section.name().starts_with("component-type")
        {
            found.push(without_old_prefix(section.data())?);
        }
    }
    Ok(found)
}

/// An earlier format, which is still read, starts with its version, a string encoding and a world's
/// name.
fn without_old_prefix(description: &[u8]) -> Result<&[u8]> {
    let [3, _encoding, rest @ ..] = description else {
        return Ok(description);
    };
    let mut reader = BinaryReader::new(rest, 0);
    reader.read_string()?;
    Ok(&rest[reader.current_position()..])
}

/// Reads the nesting by hand, because wasmparser's reader of a type is one of those that recurse.
fn is_shallow(wasm: &[u8]) -> Result<bool> {
    for payload in Parser::new(0).parse_all(wasm) {
        if let Payload::ComponentTypeSection(types) = payload? {
            let mut reader = BinaryReader::new(&wasm[types.range()], types.range().start);
            if !all(&mut reader, |reader| skip_type(reader, MAX_DEPTH))? {
                return Ok(false);
            }
        }
    }
    Ok(true)
}

/// Reads past one type. Returns false if it nests more than `depth` deep.
fn skip_type(reader: &mut BinaryReader, depth: usize) -> Result<bool> {
    if !matches!(reader.clone().read_u8()?, COMPONENT_TYPE | INSTANCE_TYPE) {
        return reader.read::<ComponentType>().map(|_| true);
    }
    let Some(below) = depth.checked_sub(1) else {
        return Ok(false);
    };
    reader.read_u8()?;
    all(reader, |reader| match reader.clone().read_u8()? {
        DECLARES_A_TYPE => reader.read_u8().and_then(|_| skip_type(reader, below)),
        _ => reader.read::<ComponentTypeDeclaration>().map(|_| true),
    })
}

/// Whether each item of a vector passes.
fn all(
    reader: &mut BinaryReader,
    passes: impl Fn(&mut BinaryReader) -> Result<bool>,
) -> Result<bool> {
    for _ in 0..reader.read_var_u32()? {
        if !passes(reader)? {
            return Ok(false);
        }
    }
    Ok(true)
}
