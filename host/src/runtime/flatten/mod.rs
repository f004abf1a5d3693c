//! Joining the shared libraries of the Python interpreter's snapshot into one module.
//!
//! While they are apart, every session has to link thousands of names and fill in a table of
//! thousands of functions. One module has no names to link, and its table fills in as it is used.
//! The input is our own build, which has one memory, one table and no start function.
//!
//! `wiring` finds the parts and where each import leads, this module renumbers and joins them,
//! `image` collects their data, and `hooks` adds the little that cannot be written in Python.

mod hooks;
mod image;
#[cfg(test)]
mod tests;
mod wiring;

use super::{
    expression::{number_in, only_operator},
    thrown::{TAG, THROWN},
    tune::{Hot, tune},
};
use anyhow::{Result, bail};
use image::Image;
use std::{collections::HashMap, convert::Infallible};
use wasm_encoder as encoder;
use wasm_encoder::{ConstExpr, ExportKind, reencode, reencode::Reencode};
use wasmparser::{DataKind, KnownCustom, Name, Operator, Payload, TypeRef};
use wiring::{Module, Wiring};

/// What the component's one export needs, by the start of each name.
const ENTRY: &str = "wasi:cli/run@";
const EXPORTED: [&str; 3] = [ENTRY, "cabi_post_wasi:cli/run@", "cabi_realloc"];

/// For each index in one part, the index that it has in the joined module.
#[derive(Default)]
struct Renumbering {
    first_type: u32,
    functions: Vec<u32>,
    globals: Vec<u32>,
    /// The values of its imported globals that are constant, by their index in the part.
    constants: HashMap<u32, i32>,
    /// Where an exception is noted, if other parts can throw one that this part cannot pass on.
    stray_exception: Option<i32>,
}

/// The joined module, as it is built up part by part.
#[derive(Default)]
struct Sections {
    types: encoder::TypeSection,
    imports: encoder::ImportSection,
    functions: encoder::FunctionSection,
    tables: encoder::TableSection,
    memories: encoder::MemorySection,
    globals: encoder::GlobalSection,
    exports: encoder::ExportSection,
    elements: encoder::ElementSection,
    code: encoder::CodeSection,
    image: Image,
    names: encoder::NameMap,
}

/// Returns a component that does the same with one module. `objects` has the addresses of the
/// Python objects that are to be immortal.
pub(super) fn flatten(component: &[u8], objects: &[u8], hot: Hot) -> Result<Vec<u8>> {
    let mut whole = join(&Wiring::of(component)?)?;
    whole.image.make_immortal(objects)?;
    let mut module = tune(&hooks::add_to(&whole.finish())?, hot)?;
    let wit_component::DecodedWasm::Component(mut resolve, world) =
        wit_component::decode(component)?
    else {
        bail!("it is no component")
    };
    // The joined module keeps only the entry point, so its world must not promise more.
    let mut exports = std::mem::take(&mut resolve.worlds[world].exports);
    exports.retain(|key, _| resolve.name_world_key(key).starts_with(ENTRY));
    resolve.worlds[world].exports = exports;
    wit_component::embed_component_metadata(
        &mut module,
        &resolve,
        world,
        wit_component::StringEncoding::UTF8,
    )?;
    wit_component::ComponentEncoder::default()
        .module(&module)?
        .validate(true)
        .encode()
}

fn join(wiring: &Wiring) -> Result<Sections> {
    let mut whole = Sections::default();
    let (mut renumberings, mut exported) = (renumber(wiring, &mut whole.imports)?, Vec::new());
    for (instance, module) in wiring.parts() {
        let part = renumberings.entry(instance).or_default();
        whole.add(module, part)?;
        let mut wanted: Vec<_> = module
            .exports
            .iter()
            .filter(|(name, _)| {
                EXPORTED.iter().any(|start| name.starts_with(start)) && !exported.contains(*name)
            })
            .collect();
        // The exports are in a hash map, and the output must not depend on its order.
        wanted.sort_unstable();
        for (name, index) in wanted {
            whole
                .exports
                .export(name, ExportKind::Func, part.functions[*index as usize]);
            exported.push(*name);
        }
    }
    if whole.memories.len() != 1 || whole.tables.len() != 1 {
        bail!("it has not one memory and one table");
    }
    whole.exports.export("memory", ExportKind::Memory, 0);
    Ok(whole)
}

/// Works out each part's renumbering, by instance. What only the host can give goes into `imports`.
fn renumber(
    wiring: &Wiring,
    imports: &mut encoder::ImportSection,
) -> Result<HashMap<usize, Renumbering>> {
    // The host's functions first, because imports take the lowest indices of a module.
    let (mut parts, mut from_host, mut types) = (HashMap::new(), HashMap::new(), 0);
    for (instance, module) in wiring.parts() {
        for import in &module.imports {
            if let (TypeRef::Func(ty), None) = (import.ty, wiring.origin(instance, import)?) {
                from_host
                    .entry((import.module, import.name))
                    .or_insert_with(|| {
                        imports
                            .import(
                                import.module,
                                import.name,
                                encoder::EntityType::Function(types + ty),
                            )
                            .len()
                            - 1
                    });
            }
        }
        parts.insert(
            instance,
            Renumbering {
                first_type: types,
                ..Renumbering::default()
            },
        );
        types += counts(module)[0];
    }

    // Then each part's own definitions, since an import can be any other part's. Until the last
    // pass resolves them, the imports hold `u32::MAX`.
    let (mut functions, mut globals, mut values) = (imports.len(), 0, HashMap::new());
    for (instance, module) in wiring.parts() {
        let (part, [_, own_functions, own_globals]) =
            (parts.entry(instance).or_default(), counts(module));
        let imported = |is_kind: fn(&TypeRef) -> bool| {
            module
                .imports
                .iter()
                .filter(move |import| is_kind(&import.ty))
                .map(|_| u32::MAX)
        };
        part.functions = imported(|ty| matches!(ty, TypeRef::Func(_)))
            .chain(functions..functions + own_functions)
            .collect();
        part.globals = imported(|ty| matches!(ty, TypeRef::Global(_)))
            .chain(globals..globals + own_globals)
            .collect();
        values.extend(
            (globals..)
                .zip(initial_values(module)?)
                .filter_map(|(index, value)| Some((index, value?))),
        );
        (functions, globals) = (functions + own_functions, globals + own_globals);
    }
    let (mut thrown, mut unaware) = (None, Vec::new());
    for (instance, module) in wiring.parts() {
        let (mut functions, mut globals) = (Vec::new(), Vec::new());
        for import in &module.imports {
            match (import.ty, wiring.origin(instance, import)?) {
                (TypeRef::Func(_), None) => {
                    functions.push(from_host[&(import.module, import.name)])
                }
                (TypeRef::Func(_), Some((owner, index))) => {
                    functions.push(parts[&owner].functions[index as usize])
                }
                (TypeRef::Global(_), Some((owner, index))) => {
                    globals.push(parts[&owner].globals[index as usize])
                }
                // There is only one of each, so these need no renumbering.
                (TypeRef::Memory(_) | TypeRef::Table(_), _) => {}
                _ => bail!("it imports {}::{}", import.module, import.name),
            }
        }
        let part = parts.entry(instance).or_default();
        let imported_globals = || {
            let imports = module.imports.iter();
            (0..).zip(imports.filter(|import| matches!(import.ty, TypeRef::Global(_))))
        };
        // The linker's addresses are variables only so that it could set them, before the snapshot.
        part.constants = imported_globals()
            .filter(|(_, import)| {
                import.module.starts_with("GOT.")
                    || matches!(import.ty, TypeRef::Global(global) if !global.mutable)
            })
            .filter_map(|(local, _)| Some((local, *values.get(&globals[local as usize])?)))
            .collect();
        match imported_globals().find(|(_, import)| import.name == THROWN) {
            Some((local, _)) => thrown = part.constants.get(&local).copied(),
            None => unaware.push(instance),
        }
        part.functions[..functions.len()].copy_from_slice(&functions);
        part.globals[..globals.len()].copy_from_slice(&globals);
    }
    for instance in unaware {
        parts.entry(instance).or_default().stray_exception = thrown;
    }
    Ok(parts)
}

/// How many types, functions and globals it defines.
fn counts(module: &Module) -> [u32; 3] {
    module.payloads.iter().fold(
        [0; 3],
        |[types, functions, globals], payload| match payload {
            Payload::TypeSection(section) => [section.count(), functions, globals],
            Payload::FunctionSection(section) => [types, section.count(), globals],
            Payload::GlobalSection(section) => [types, functions, section.count()],
            _ => [types, functions, globals],
        },
    )
}

/// For each global that it defines, the value that it starts with, if that is an `i32`.
fn initial_values(module: &Module) -> Result<Vec<Option<i32>>> {
    let section = module.payloads.iter().find_map(|payload| {
        if let Payload::GlobalSection(globals) = payload {
            Some(globals.clone())
        } else {
            None
        }
    });
    section
        .into_iter()
        .flatten()
        .map(|global| Ok(number_in(&global?.init_expr)))
        .collect()
}

impl Sections {
    fn add(&mut self, module: &Module, part: &mut Renumbering) -> Result<()> {
        let first_own = self.imports.len() + self.functions.len();
        let imported = module
            .imports
            .iter()
            .filter(|import| matches!(import.ty, TypeRef::Func(_)))
            .count() as u32;
        for payload in &module.payloads {
            match payload {
                Payload::TypeSection(section) => {
                    part.parse_type_section(&mut self.types, section.clone())?
                }
                Payload::FunctionSection(section) => {
                    part.parse_function_section(&mut self.functions, section.clone())?
                }
                Payload::TableSection(section) => {
                    part.parse_table_section(&mut self.tables, section.clone())?
                }
                Payload::MemorySection(section) => {
                    part.parse_memory_section(&mut self.memories, section.clone())?
                }
                Payload::GlobalSection(section) => {
                    part.parse_global_section(&mut self.globals, section.clone())?
                }
                Payload::ElementSection(section) => {
                    part.parse_element_section(&mut self.elements, section.clone())?
                }
                Payload::CodeSectionEntry(body) => {
                    part.parse_function_body(&mut self.code, body.clone())?
                }
                Payload::DataSection(section) => {
                    for data in section.clone() {
                        let data = data?;
                        let DataKind::Active { offset_expr, .. } = &data.kind else {
                            bail!("it has passive data")
                        };
                        let Some(value) = number_in(offset_expr) else {
                            bail!("it has data at no fixed address")
                        };
                        self.image.write(value as u32 as usize, data.data);
                    }
                }
                Payload::StartSection { .. }
                | Payload::TagSection(_)
                | Payload::DataCountSection { .. } => {
                    bail!("it has a start function, tags or passive data")
                }
                // Function names are kept, because a trap's message shows them.
                Payload::CustomSection(section) => {
                    let KnownCustom::Name(names) = section.as_known() else {
                        continue;
                    };
                    let functions = names.flatten().filter_map(|names| {
                        if let Name::Function(map) = names {
                            Some(map)
                        } else {
                            None
                        }
                    });
                    for naming in functions
                        .flatten()
                        .flatten()
                        .filter(|naming| naming.index >= imported)
                    {
                        self.names
                            .append(first_own + naming.index - imported, naming.name);
                    }
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn finish(self) -> Vec<u8> {
        let (mut module, mut names) = (encoder::Module::new(), encoder::NameSection::new());
        names.functions(&self.names);
        module
            .section(&self.types)
            .section(&self.imports)
            .section(&self.functions)
            .section(&self.tables)
            .section(&self.memories);
        module
            .section(&self.globals)
            .section(&self.exports)
            .section(&self.elements)
            .section(&self.code)
            .section(&self.image.to_section())
            .section(&names);
        module.finish()
    }
}

type Renumbered<T> = Result<T, reencode::Error>;

impl Reencode for Renumbering {
    type Error = Infallible;

    fn type_index(&mut self, index: u32) -> Renumbered<u32> {
        Ok(self.first_type + index)
    }

    fn function_index(&mut self, index: u32) -> Renumbered<u32> {
        Ok(self.functions[index as usize])
    }

    fn global_index(&mut self, index: u32) -> Renumbered<u32> {
        Ok(self.globals[index as usize])
    }

    // A constant global that was imported becomes its value. In one module it is no import any
    // more, and a table offset that is a plain number is known before the module is instantiated.
    fn const_expr(&mut self, expression: wasmparser::ConstExpr) -> Renumbered<ConstExpr> {
        match only_operator(&expression) {
            Some(Operator::GlobalGet { global_index })
                if let Some(value) = self.constants.get(&global_index) =>
            {
                Ok(ConstExpr::i32_const(*value))
            }
            _ => reencode::utils::const_expr(self, expression),
        }
    }

    // An exception that reaches CPython or libc traps. They would take it for a result of 0.
    fn parse_function_body(
        &mut self,
        code: &mut encoder::CodeSection,
        body: wasmparser::FunctionBody,
    ) -> Renumbered<()> {
        let mut function = self.new_function_with_parsed_locals(&body)?;
        for operator in body.get_operators_reader()? {
            let operator = operator?;
            let is_indirect_call = matches!(operator, Operator::CallIndirect { .. });
            function.instruction(&self.instruction(operator)?);
            if let Some(address) = self.stray_exception.filter(|_| is_indirect_call) {
                let mut check = function.instructions();
                check.i32_const(address).i32_load(TAG);
                check.if_(encoder::BlockType::Empty).unreachable().end();
            }
        }
        code.function(&function);
        Ok(())
    }

    fn instruction<'a>(&mut self, operator: Operator<'a>) -> Renumbered<encoder::Instruction<'a>> {
        match operator {
            Operator::GlobalGet { global_index }
                if let Some(value) = self.constants.get(&global_index) =>
            {
                Ok(encoder::Instruction::I32Const(*value))
            }
            _ => reencode::utils::instruction(self, operator),
        }
    }
}
