//! Putting a module together again. Unused functions are left out, since each start would load a
//! record of every one.

use super::program::{Function, Program};
use anyhow::Result;
use std::{collections::HashMap, convert::Infallible};
use wasm_encoder::{
    CodeSection, ElementSection, ExportSection, FunctionSection, NameMap, NameSection, RawSection,
    StartSection, TableSection, TypeSection,
    reencode::{self, Reencode},
};
use wasmparser::{Operator, Payload};

/// The new index of each function that stays, by its old one.
struct Renumbering(HashMap<u32, u32>);

impl Reencode for Renumbering {
    type Error = Infallible;

    fn function_index(&mut self, index: u32) -> Result<u32, reencode::Error> {
        Ok(self.0[&index])
    }
}

pub(super) fn encode(program: &Program) -> Result<Vec<u8>> {
    let mut kept = program.used();
    kept.extend(0..program.imported);
    let functions = || kept.iter().filter_map(|index| program.function(*index));
    let mut encoder = Renumbering(kept.iter().copied().zip(0..).collect());
    let mut module = wasm_encoder::Module::new();
    for payload in &program.payloads {
        match payload {
            Payload::TypeSection(_) => {
                let mut section = TypeSection::new();
                for ty in &program.types {
                    section.ty().func_type(&encoder.func_type(ty.clone())?);
                }
                module.section(&section)
            }
            Payload::FunctionSection(_) => {
                let mut section = FunctionSection::new();
                functions().for_each(|function| _ = section.function(function.ty));
                module.section(&section)
            }
            Payload::TableSection(_) => {
                let mut section = TableSection::new();
                for table in &program.tables {
                    section.table(encoder.table_type(*table)?);
                }
                module.section(&section)
            }
            Payload::ExportSection(exports) => {
                let mut section = ExportSection::new();
                encoder.parse_export_section(&mut section, exports.clone())?;
                module.section(&section)
            }
            Payload::StartSection { func, .. } => module.section(&StartSection {
                function_index: encoder.function_index(*func)?,
            }),
            Payload::ElementSection(elements) => {
                let mut section = ElementSection::new();
                encoder.parse_element_section(&mut section, elements.clone())?;
                module.section(&section)
            }
            Payload::CodeSectionStart { .. } => {
                let mut section = CodeSection::new();
                for function in functions() {
                    section.function(&body(program, function, &mut encoder)?);
                }
                module.section(&section)
            }
            Payload::CustomSection(custom) if custom.name() == "name" => {
                let (mut section, mut names) = (NameSection::new(), NameMap::new());
                (kept.iter().zip(0..))
                    .filter_map(|(old, new)| Some((new, program.names.get(old)?)))
                    .for_each(|(index, name)| names.append(index, name));
                section.functions(&names);
                module.section(&section)
            }
            other => match other.as_section() {
                Some((id, range)) => module.section(&RawSection {
                    id,
                    data: &program.bytes[range],
                }),
                None => continue,
            },
        };
    }
    Ok(module.finish())
}

fn body(
    program: &Program,
    Function { ty, locals, code }: &Function,
    encoder: &mut Renumbering,
) -> Result<wasm_encoder::Function> {
    let own = locals[program.types[*ty as usize].params().len()..].to_vec();
    let mut body = wasm_encoder::Function::new_with_locals_types(encoder.val_types(own)?);
    for operator in code.iter().chain([&Operator::End]) {
        body.instruction(&encoder.instruction(operator.clone())?);
    }
    Ok(body)
}
