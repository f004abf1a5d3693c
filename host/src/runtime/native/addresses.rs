//! Moving the libraries' imports of functions' addresses into one more library.
//!
//! A component can have 1,000 instances, and each module that a library imports from takes one. With
//! SciPy that would be too many. So a library gets such an address from memory, where that library
//! has put it, and imports only the address of that place.

use super::rewrite::{MEMORY_INFO, VARIABLE};
use anyhow::Result;
use std::collections::BTreeSet;
use wasm_encoder::{
    self as encoder, ConstExpr, Encode, ExportKind, GlobalType, MemArg, ValType,
    reencode::{Reencode, RoundtripReencoder},
};
use wasmparser::{FunctionBody, Operator, Parser, Payload, TypeRef};

const OF_FUNCTIONS: &str = "GOT.func";
const OF_DATA: &str = "GOT.mem";
const SLOT_BYTES: u32 = 4;

/// Changes `libraries`, and gives the new one.
pub(super) fn pool(libraries: &mut [Vec<u8>]) -> Result<Vec<u8>> {
    let mut functions = BTreeSet::new();
    for library in libraries {
        *library = redirect(library, &mut functions)?;
    }
    Ok(holder(&functions))
}

fn slot_of(function: &str) -> String {
    format!("&{function}")
}

/// A name of C++ that `rewrite` has bound to no library is weak, and defined nowhere.
fn is_null(function: &str) -> bool {
    function.starts_with("_Z")
}

fn at(offset: u32) -> MemArg {
    MemArg {
        offset: offset.into(),
        align: SLOT_BYTES.ilog2(),
        memory_index: 0,
    }
}

fn redirect(library: &[u8], functions: &mut BTreeSet<String>) -> Result<Vec<u8>> {
    let (mut module, mut code) = (encoder::Module::new(), encoder::CodeSection::new());
    let (mut is_slot, mut bodies) = (Vec::new(), 0);
    for payload in Parser::new(0).parse_all(library) {
        match payload? {
            Payload::ImportSection(section) => {
                let mut imports = encoder::ImportSection::new();
                for import in section.into_imports() {
                    let import = import?;
                    let ty = RoundtripReencoder.entity_type(import.ty)?;
                    if let TypeRef::Global(_) = import.ty {
                        is_slot.push(import.module == OF_FUNCTIONS);
                    }
                    if import.module == OF_FUNCTIONS {
                        functions.insert(import.name.to_owned());
                        imports.import(OF_DATA, &slot_of(import.name), ty);
                    } else {
                        imports.import(import.module, import.name, ty);
                    }
                }
                module.section(&imports);
            }
            Payload::CodeSectionStart { count, .. } => bodies = count,
            Payload::CodeSectionEntry(body) => {
                if code.raw(&with_loads(library, &body, &is_slot)?).len() == bodies {
                    module.section(&code);
                }
            }
            other => {
                if let Some((id, range)) = other.as_section() {
                    let data = &library[range];
                    module.section(&encoder::RawSection { id, data });
                }
            }
        }
    }
    Ok(module.finish())
}

/// `is_slot` says which of the imported globals now hold the address of a slot.
fn with_loads(library: &[u8], body: &FunctionBody, is_slot: &[bool]) -> Result<Vec<u8>> {
    let (mut bytes, mut copied) = (Vec::new(), body.range().start);
    let mut operators = body.get_operators_reader()?;
    while !operators.eof() {
        if let Operator::GlobalGet { global_index } = operators.read()?
            && is_slot.get(global_index as usize) == Some(&true)
        {
            bytes.extend(&library[copied..operators.original_position()]);
            copied = operators.original_position();
            encoder::InstructionSink::new(&mut bytes).i32_load(at(0));
        }
    }
    bytes.extend(&library[copied..body.range().end]);
    Ok(bytes)
}

/// It fills its slots as it is instantiated, which is before any library's data is relocated.
fn holder(functions: &BTreeSet<String>) -> Vec<u8> {
    let constant = GlobalType {
        val_type: ValType::I32,
        mutable: false,
        shared: false,
    };
    let memory = encoder::MemoryType {
        minimum: 1,
        maximum: None,
        memory64: false,
        shared: false,
        page_size_log2: None,
    };
    let mut imports = encoder::ImportSection::new();
    imports.import("env", "memory", memory);
    imports.import("env", "__memory_base", constant);
    let (mut globals, mut exports) = (encoder::GlobalSection::new(), encoder::ExportSection::new());
    let slots = (0..).step_by(SLOT_BYTES as usize).zip(functions);
    let (mut imported, mut start) = (1, encoder::Function::new([]));
    for (offset, function) in slots.clone().filter(|(_, function)| !is_null(function)) {
        imports.import(OF_FUNCTIONS, function, VARIABLE);
        let mut code = start.instructions();
        code.global_get(0)
            .global_get(imported)
            .i32_store(at(offset));
        imported += 1;
    }
    for (offset, function) in slots {
        exports.export(
            &slot_of(function),
            ExportKind::Global,
            imported + globals.len(),
        );
        globals.global(constant, &ConstExpr::i32_const(offset as i32));
    }
    start.instructions().end();

    let (mut sizes, mut notes) = (Vec::new(), vec![MEMORY_INFO]);
    for number in [globals.len() * SLOT_BYTES, SLOT_BYTES.ilog2(), 0, 0] {
        number.encode(&mut sizes);
    }
    sizes.as_slice().encode(&mut notes);
    let mut types = encoder::TypeSection::new();
    types.ty().function([], []);
    let mut module = encoder::Module::new();
    module
        .section(&encoder::CustomSection {
            name: "dylink.0".into(),
            data: notes.into(),
        })
        .section(&types)
        .section(&imports)
        .section(encoder::FunctionSection::new().function(0))
        .section(&globals)
        .section(&exports)
        .section(&encoder::StartSection { function_index: 0 })
        .section(encoder::CodeSection::new().function(&start));
    module.finish()
}
