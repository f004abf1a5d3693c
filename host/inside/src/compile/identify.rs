//! Telling what a file is, so that one we cannot run gets advice and not a parser's error.

use super::binary::Binary;
use wasmhost_policy::{Error, Result};
use wasmparser::{Parser, Payload};

/// The help for most errors about a program.
pub(super) const REBUILD: &str = "wasmhost runs WASI 0.2 components and WASI 0.1 modules, and \
                                  scripts named .py, .js, .mjs or .ts; for Rust, rebuild with \
                                  `cargo build --target wasm32-wasip2`";
const WASM_MAGIC: &[u8] = b"\0asm";

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Format {
    Component,
    Module,
}

/// Looks only at the start of the file, so a program that passes may still be invalid.
pub fn identify(binary: &Binary) -> Result<Format> {
    let found = match binary.bytes {
        bytes if Parser::is_component(bytes) => return Ok(Format::Component),
        bytes if Parser::is_core_wasm(bytes) => return Ok(Format::Module),
        [] => "an empty file",
        bytes if bytes.len() < 8 && bytes.iter().zip(WASM_MAGIC).all(|(a, b)| a == b) => {
            return Err(damaged(binary, "it ends in its header"));
        }
        [0, b'a', b's', b'm', ..] => "WebAssembly in an encoding that was never released",
        [0x7f, b'E', b'L', b'F', ..] => "a native binary (ELF)",
        [0xcf | 0xce, 0xfa, 0xed, 0xfe, ..] | [0xca, 0xfe, 0xba, 0xbe, ..] => {
            "a native binary (Mach-O)"
        }
        [b'M', b'Z', ..] => "a native binary (Windows)",
        [0x1f, 0x8b, ..] | [b'P', b'K', 3, 4, ..] => "a compressed archive",
        bytes => describe_text(&bytes[..bytes.len().min(4096)]),
    };
    Err(binary.error(&format!("is {found}, not a WebAssembly binary"), REBUILD))
}

fn describe_text(start: &[u8]) -> &'static str {
    let text = String::from_utf8_lossy(start);
    match text.trim_start() {
        _ if start.contains(&0) => "binary data",
        text if text.starts_with("version https://git-lfs") => {
            "a Git LFS pointer (run `git lfs pull`)"
        }
        text if ["(module", "(component", ";;"]
            .iter()
            .any(|opening| text.starts_with(opening)) =>
        {
            "WebAssembly text (convert it with `wasm-tools parse`)"
        }
        _ => "a text file",
    }
}

/// Walks the sections, without validating code, to find a truncated file or one built for a newer
/// WASI.
pub(super) fn check_structure(binary: &Binary) -> Result<()> {
    for payload in Parser::new(0).parse_all(binary.bytes) {
        let payload = payload.map_err(|cause| damaged(binary, cause.message()))?;
        let names: Vec<&str> = match payload {
            Payload::ComponentImportSection(imports) => imports
                .into_iter()
                .flatten()
                .map(|import| import.name.name)
                .collect(),
            Payload::ComponentExportSection(exports) => exports
                .into_iter()
                .flatten()
                .map(|export| export.name.name)
                .collect(),
            _ => continue,
        };
        if let Some(name) = names
            .iter()
            .find(|name| name.starts_with("wasi:") && name.contains("@0.3."))
        {
            return Err(binary.error(
                &format!("is built for WASI 0.3 (it uses {name}), which is not supported yet"),
                REBUILD,
            ));
        }
    }
    Ok(())
}

pub(super) fn damaged(binary: &Binary, cause: &str) -> Error {
    binary.error(
        &format!("is truncated or damaged: {cause}"),
        "copy or build it again",
    )
}
