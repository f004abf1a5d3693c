//! Wrapping a WASI 0.1 module as a component, so that it meets the same gate.

use crate::gate::PREVIEW1_PROCESS;
use wasi_preview1_component_adapter_provider::{
    WASI_SNAPSHOT_PREVIEW1_ADAPTER_NAME as PREVIEW1, WASI_SNAPSHOT_PREVIEW1_COMMAND_ADAPTER,
};
use wasm_encoder::{
    ImportSection, Module, RawSection,
    reencode::{Reencode, RoundtripReencoder},
};
use wasmparser::{ImportSectionReader, Parser, Payload};
use wit_component::{ComponentEncoder, StringEncoding};

/// Describes the import that `redirect_exit` adds. Its name has to match `PREVIEW1_PROCESS`.
const PROCESS_WIT: &str = "
    package wasmhost:preview1@0.1.0;
    interface process { exit: func(code: u32); }
    world module { import process; }
";

/// Why a core module cannot be made a component.
#[derive(Debug)]
pub enum Unadaptable {
    /// It imports this, which is no part of WASI 0.1.
    Import(String),
    /// It exports no `_start`, so it is not a command.
    NoStart,
    Invalid(String),
}

/// Wraps a WASI 0.1 command with the stock adapter, keeping its exit code. It does not bound how
/// deeply the module's types nest: `compile` does that first.
pub fn to_component(module: &[u8]) -> Result<Vec<u8>, Unadaptable> {
    let mut module = redirect_exit(module)?;
    let mut resolve = wit_parser::Resolve::new();
    let package = resolve
        .push_str("preview1.wit", PROCESS_WIT)
        .map_err(invalid)?;
    let world = resolve.select_world(&[package], None).map_err(invalid)?;
    wit_component::embed_component_metadata(&mut module, &resolve, world, StringEncoding::UTF8)
        .map_err(invalid)?;
    ComponentEncoder::default()
        .module(&module)
        .and_then(|encoder| encoder.adapter(PREVIEW1, WASI_SNAPSHOT_PREVIEW1_COMMAND_ADAPTER))
        .and_then(|mut encoder| encoder.encode())
        .map_err(invalid)
}

/// The adapter turns every failing exit code into 1, so `proc_exit` goes to the gate directly.
pub(super) fn redirect_exit(module: &[u8]) -> Result<Vec<u8>, Unadaptable> {
    let mut rewritten = Module::new();
    let (mut has_start, mut describes_imports, mut foreign) = (false, false, None);
    for payload in Parser::new(0).parse_all(module) {
        let payload = payload.map_err(invalid)?;
        match &payload {
            Payload::ImportSection(imports) => {
                rewritten.section(&redirect_imports(imports.clone(), &mut foreign)?);
                continue;
            }
            Payload::ExportSection(exports) => {
                has_start = exports
                    .clone()
                    .into_iter()
                    .flatten()
                    .any(|export| export.name == "_start")
            }
            Payload::CustomSection(section) => {
                describes_imports |= section.name().starts_with("component-type")
            }
            _ => {}
        }
        if let Some((id, range)) = payload.as_section() {
            rewritten.section(&RawSection {
                id,
                data: &module[range],
            });
        }
    }
    match foreign {
        // A module that describes its other imports in WIT keeps them, and the linker judges those.
        Some(name) if !describes_imports => Err(Unadaptable::Import(name)),
        _ if !has_start => Err(Unadaptable::NoStart),
        _ => Ok(rewritten.finish()),
    }
}

fn redirect_imports(
    imports: ImportSectionReader,
    foreign: &mut Option<String>,
) -> Result<ImportSection, Unadaptable> {
    let process = format!("{}@{}", PREVIEW1_PROCESS.0, PREVIEW1_PROCESS.1);
    let mut section = ImportSection::new();
    for import in imports.into_imports() {
        let import = import.map_err(invalid)?;
        if import.module != PREVIEW1 {
            foreign.get_or_insert_with(|| format!("{}::{}", import.module, import.name));
        }
        let (module, name) = match (import.module, import.name) {
            (PREVIEW1, "proc_exit") => (process.as_str(), "exit"),
            other => other,
        };
        section.import(
            module,
            name,
            RoundtripReencoder.entity_type(import.ty).map_err(invalid)?,
        );
    }
    Ok(section)
}

fn invalid(cause: impl std::fmt::Display) -> Unadaptable {
    Unadaptable::Invalid(format!("{cause:#}"))
}
