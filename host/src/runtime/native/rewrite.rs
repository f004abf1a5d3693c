//! Making the libraries that recipes have built fit to be linked into the interpreter.
//!
//! - Their exceptions become plain code.
//! - Each name is bound to the library that it was built against. The interpreter has a libc++ of its
//!   own, with the same names and no exceptions.
//! - A function that nothing uses loses its body, which spares the compiler most of LAPACK.
//! - An extension's constructors wait until it is imported, since they may call Python.

use super::{
    exceptions::{self, Surroundings},
    library::{CONSTRUCTORS, ENTRY, Libraries, Library, RELOCATIONS},
};
use crate::runtime::thrown::{TAG, THROWN};
use anyhow::{Context, Result};
use std::{collections::HashSet, convert::Infallible};
use wasm_encoder::{
    self as encoder, BlockType, ConstExpr, Encode, Function, GlobalType, ValType,
    reencode::{self, Reencode},
};
use wasmparser::{
    Dylink0Subsection, ExternalKind, FunctionBody, KnownCustom, Parser, Payload, Validator,
    WasmFeatures,
};

pub(super) const VARIABLE: GlobalType = GlobalType {
    val_type: ValType::I32,
    mutable: true,
    shared: false,
};
/// Of the parts of `dylink.0`.
pub(super) const MEMORY_INFO: u8 = 1;
const IMPORT_INFO: u8 = 4;

/// Takes each library's file name and its bytes, and gives the new bytes in the same order.
pub(super) fn rewrite(files: &[(&str, &[u8])]) -> Result<Vec<Vec<u8>>> {
    let parse = |&(name, bytes)| Library::parse(name, bytes).with_context(|| name.to_owned());
    let libraries = Libraries::of(files.iter().map(parse).collect::<Result<_>>()?);
    let imported = libraries
        .all
        .iter()
        .enumerate()
        .flat_map(|(user, library)| {
            let (libraries, names) = (&libraries, library.imports.iter().map(|import| import.name));
            names.filter_map(move |name| Some((libraries.owner(user, name)?, name)))
        });
    let imported = HashSet::from_iter(imported);
    let rewrite_one = |(index, library): (usize, &Library)| {
        let rewriter = Rewriter {
            libraries: &libraries,
            imported: &imported,
            library: &libraries.all[index],
            index,
            has_exceptions: libraries.has_exceptions[index],
        };
        rewriter.run().with_context(|| library.name.to_owned())
    };
    libraries.all.iter().enumerate().map(rewrite_one).collect()
}

/// Rust's standard library calls WASI itself, and says in `component-type` sections what it needs.
fn is_kept(section: &str) -> bool {
    section == "name" || section.starts_with("component-type")
}

#[derive(Clone, Copy)]
struct Rewriter<'a> {
    libraries: &'a Libraries<'a>,
    /// The names that some library takes from another, with their owners.
    imported: &'a HashSet<(usize, &'a str)>,
    library: &'a Library<'a>,
    index: usize,
    /// If so, it imports one more global, after the others.
    has_exceptions: bool,
}

impl Rewriter<'_> {
    fn run(mut self) -> Result<Vec<u8>> {
        let (mut module, mut code) = (encoder::Module::new(), encoder::CodeSection::new());
        let (mut globals, mut bodies_left) = (encoder::GlobalSection::new(), 0);
        let entry = self.entry_to_wrap()?;
        for payload in Parser::new(0).parse_all(self.library.bytes) {
            match payload? {
                Payload::TypeSection(section) => {
                    let mut types = encoder::TypeSection::new();
                    self.parse_type_section(&mut types, section)?;
                    module.section(&types);
                }
                Payload::ImportSection(_) => _ = module.section(&self.imports()?),
                Payload::FunctionSection(section) => {
                    let mut functions = encoder::FunctionSection::new();
                    self.parse_function_section(&mut functions, section)?;
                    entry.inspect(|(entry, _)| {
                        functions.function(self.library.functions[*entry as usize].ty);
                    });
                    module.section(&functions);
                }
                Payload::GlobalSection(section) => {
                    self.parse_global_section(&mut globals, section)?
                }
                Payload::ExportSection(_) => {
                    // It says whether the constructors have run.
                    module.section(globals.global(VARIABLE, &ConstExpr::i32_const(0)));
                    module.section(&self.exports(entry.is_some())?);
                }
                Payload::CodeSectionStart { count, .. } => bodies_left = count,
                Payload::CodeSectionEntry(body) => {
                    let function = self.library.functions.len() - bodies_left as usize;
                    self.add_body(&mut code, function, body)?;
                    bodies_left -= 1;
                    if bodies_left == 0 {
                        entry.inspect(|entry| _ = code.function(&self.wrapped(*entry)));
                        module.section(&code);
                    }
                }
                Payload::CustomSection(section) if !is_kept(section.name()) => {
                    if let KnownCustom::Dylink0(parts) = section.as_known() {
                        module.section(&self.linking_notes(parts)?);
                    }
                }
                other => {
                    if let Some((id, range)) = other.as_section() {
                        let data = &self.library.bytes[range];
                        module.section(&encoder::RawSection { id, data });
                    }
                }
            }
        }
        let bytes = module.finish();
        Validator::new_with_features(WasmFeatures::default() - WasmFeatures::EXCEPTIONS)
            .validate_all(&bytes)?;
        Ok(bytes)
    }

    /// The extension's entry and its constructors, if it is an extension.
    fn entry_to_wrap(&self) -> Result<Option<(u32, u32)>> {
        let exports = &self.library.exports;
        let Some(entry) = exports.values().find(|each| each.name.starts_with(ENTRY)) else {
            return Ok(None);
        };
        // Otherwise its static objects would silently stay zero.
        let constructors = exports
            .get(CONSTRUCTORS)
            .context("it exports no constructors")?;
        Ok(Some((entry.index, constructors.index)))
    }

    fn wrapped(&self, (entry, constructors): (u32, u32)) -> Function {
        let library = self.library;
        let has_run =
            library.imported_globals + u32::from(self.has_exceptions) + library.own_globals;
        let mut function = Function::new([]);
        let mut code = function.instructions();
        code.global_get(has_run).i32_eqz().if_(BlockType::Empty);
        code.i32_const(1).global_set(has_run).call(constructors);
        if self.has_exceptions {
            let thrown = library.imported_globals;
            code.global_get(thrown).i32_load(TAG);
            code.if_(BlockType::Empty).unreachable().end();
        }
        code.end().call(entry).end();
        function
    }

    fn bound(&self, symbol: &str) -> String {
        match self.libraries.owner(self.index, symbol) {
            Some(owner) if symbol != THROWN => format!("{owner}:{symbol}"),
            _ => symbol.to_owned(),
        }
    }

    fn imports(&mut self) -> Result<encoder::ImportSection> {
        let mut imports = encoder::ImportSection::new();
        for import in &self.library.imports {
            let ty = self.entity_type(import.ty)?;
            imports.import(import.module, &self.bound(import.name), ty);
        }
        if self.has_exceptions {
            imports.import("GOT.mem", THROWN, VARIABLE);
        }
        Ok(imports)
    }

    fn exports(&mut self, has_wrapper: bool) -> Result<encoder::ExportSection> {
        let mut sorted = Vec::from_iter(self.library.exports.values());
        sorted.sort_by_key(|export| export.name);
        let mut exports = encoder::ExportSection::new();
        for export in sorted {
            let (kind, mut name) = (self.export_kind(export.kind)?, export.name.to_owned());
            let index = match export.name {
                CONSTRUCTORS if has_wrapper => continue,
                entry if has_wrapper && entry.starts_with(ENTRY) => {
                    self.library.functions.len() as u32
                }
                _ if export.kind == ExternalKind::Global => self.global_index(export.index)?,
                _ => export.index,
            };
            if self.imported.contains(&(self.index, export.name)) {
                name = self.bound(export.name);
            } else if !name.starts_with(ENTRY)
                && ![CONSTRUCTORS, RELOCATIONS, THROWN].contains(&&*name)
            {
                continue;
            }
            exports.export(&name, kind, index);
        }
        Ok(exports)
    }

    fn add_body(
        &mut self,
        code: &mut encoder::CodeSection,
        function: usize,
        body: FunctionBody,
    ) -> Result<()> {
        let library = self.library;
        if !self.libraries.is_used[self.index][function] {
            let mut empty = Function::new([]);
            empty.instructions().unreachable().end();
            code.function(&empty);
        } else if self.has_exceptions {
            let around = Surroundings {
                thrown: library.imported_globals,
                tags: &library.tags,
                may_throw: &self.libraries.may_throw[self.index],
            };
            let ty = &library.types[library.functions[function].ty as usize];
            code.function(&exceptions::lower(&body, ty, &around, self)?);
        } else {
            self.parse_function_body(code, body)?;
        }
        Ok(())
    }

    /// Without the list of the libraries that it needs, which are linked under other names.
    fn linking_notes(
        &self,
        parts: wasmparser::Dylink0SectionReader,
    ) -> Result<encoder::CustomSection<'static>> {
        let mut data = Vec::new();
        for part in parts {
            let mut encoded = Vec::new();
            match part? {
                Dylink0Subsection::MemInfo(info) => {
                    data.push(MEMORY_INFO);
                    let (memory, table) = (info.memory_size, info.table_size);
                    [memory, info.memory_alignment, table, info.table_alignment]
                        .iter()
                        .for_each(|number| number.encode(&mut encoded));
                }
                Dylink0Subsection::ImportInfo(imports) => {
                    data.push(IMPORT_INFO);
                    imports.len().encode(&mut encoded);
                    for import in imports {
                        import.module.encode(&mut encoded);
                        self.bound(import.field).encode(&mut encoded);
                        import.flags.bits().encode(&mut encoded);
                    }
                }
                _ => continue,
            }
            encoded.as_slice().encode(&mut data);
        }
        Ok(encoder::CustomSection {
            name: "dylink.0".into(),
            data: data.into(),
        })
    }
}

impl Reencode for Rewriter<'_> {
    type Error = Infallible;

    fn global_index(&mut self, index: u32) -> Result<u32, reencode::Error> {
        Ok(index + u32::from(self.has_exceptions && index >= self.library.imported_globals))
    }

    fn val_type(&mut self, ty: wasmparser::ValType) -> Result<ValType, reencode::Error> {
        match ty {
            wasmparser::ValType::EXNREF => Ok(ValType::I64),
            _ => reencode::utils::val_type(self, ty),
        }
    }
}
