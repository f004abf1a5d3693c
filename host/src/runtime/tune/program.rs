//! A core module with its functions decoded. Functions keep their indices, and new ones go last.

use crate::runtime::expression::number_in;
use anyhow::{Context, Result, bail, ensure};
use std::collections::{BTreeSet, HashMap};
use wasmparser::{
    DataKind, ElementItems, ElementKind, ExternalKind, FuncType, KnownCustom, Name, Operator,
    Parser, Payload, TableType, TypeRef, ValType,
};

#[derive(Default)]
pub(super) struct Program<'a> {
    pub(super) bytes: &'a [u8],
    pub(super) payloads: Vec<Payload<'a>>,
    pub(super) types: Vec<FuncType>,
    /// How many functions it imports. The index of `functions[0]` is this.
    pub(super) imported: u32,
    pub(super) functions: Vec<Function<'a>>,
    pub(super) names: HashMap<u32, &'a str>,
    /// The functions that are exported, or in the table.
    pub(super) entries: Vec<u32>,
    /// What each `i32` that only this module can set starts as.
    pub(super) globals: HashMap<u32, i32>,
    pub(super) tables: Vec<TableType>,
    /// The function in each slot of the first table.
    pub(super) slots: HashMap<u32, u32>,
    data: Vec<(usize, &'a [u8])>,
}

#[derive(Clone)]
pub(super) struct Function<'a> {
    pub(super) ty: u32,
    /// With its parameters first.
    pub(super) locals: Vec<ValType>,
    /// Without the last `end`.
    pub(super) code: Vec<Operator<'a>>,
}

impl<'a> Program<'a> {
    pub(super) fn parse(bytes: &'a [u8]) -> Result<Self> {
        let mut program = Self {
            bytes,
            ..Self::default()
        };
        let mut types = Vec::new();
        for payload in Parser::new(0).parse_all(bytes) {
            let payload = payload?;
            match &payload {
                Payload::FunctionSection(section) => {
                    types = section.clone().into_iter().collect::<Result<_, _>>()?
                }
                Payload::CodeSectionEntry(body) => {
                    let ty = types[program.functions.len()];
                    let mut locals = program.types[ty as usize].params().to_vec();
                    for run in body.get_locals_reader()? {
                        let (count, ty) = run?;
                        locals.extend(std::iter::repeat_n(ty, count as usize));
                    }
                    let operators = body.get_operators_reader()?.into_iter();
                    let mut code = operators.collect::<Result<Vec<_>, _>>()?;
                    code.pop();
                    program.functions.push(Function { ty, locals, code });
                }
                other => program.note(other)?,
            }
            program.payloads.push(payload);
        }
        Ok(program)
    }

    /// `None` for an import.
    pub(super) fn function(&self, index: u32) -> Option<&Function<'a>> {
        self.functions
            .get(index.checked_sub(self.imported)? as usize)
    }

    /// Returns its index.
    pub(super) fn add(&mut self, ty: FuncType, code: Vec<Operator<'a>>) -> u32 {
        self.functions.push(Function {
            ty: self.types.len() as u32,
            locals: ty.params().to_vec(),
            code,
        });
        self.types.push(ty);
        self.imported + self.functions.len() as u32 - 1
    }

    /// The word that memory starts with there, if a segment has it.
    pub(super) fn word_at(&self, address: usize) -> Option<u32> {
        let (start, bytes) = self.data.iter().rfind(|(start, _)| *start <= address)?;
        Some(u32::from_le_bytes(
            *bytes.get(address - start..)?.first_chunk()?,
        ))
    }

    /// The functions that can be reached from `entries`.
    pub(super) fn used(&self) -> BTreeSet<u32> {
        let (mut used, mut pending) = (BTreeSet::new(), self.entries.clone());
        while let Some(index) = pending.pop() {
            let code = self.function(index).filter(|_| used.insert(index));
            for operator in code.iter().flat_map(|function| &function.code) {
                if let Operator::Call { function_index }
                | Operator::ReturnCall { function_index }
                | Operator::RefFunc { function_index } = operator
                {
                    pending.push(*function_index);
                }
            }
        }
        used
    }

    fn note(&mut self, payload: &Payload<'a>) -> Result<()> {
        match payload {
            Payload::TypeSection(section) => {
                let types = section.clone().into_iter_err_on_gc_types();
                self.types = types.collect::<Result<_, _>>()?
            }
            Payload::ImportSection(section) => {
                for import in section.clone().into_imports() {
                    ensure!(
                        matches!(import?.ty, TypeRef::Func(_)),
                        "it imports more than functions"
                    );
                    self.imported += 1;
                }
            }
            Payload::TableSection(section) => {
                for table in section.clone() {
                    self.tables.push(table?.ty);
                }
            }
            Payload::GlobalSection(section) => {
                for (index, global) in (0..).zip(section.clone()) {
                    (self.globals)
                        .extend(number_in(&global?.init_expr).map(|value| (index, value)));
                }
            }
            Payload::ExportSection(section) => {
                for export in section.clone() {
                    let export = export?;
                    match export.kind {
                        ExternalKind::Func => self.entries.push(export.index),
                        kind => ensure!(
                            kind == ExternalKind::Memory,
                            "it exports more than functions and memory"
                        ),
                    }
                }
            }
            Payload::StartSection { func, .. } => self.entries.push(*func),
            Payload::ElementSection(section) => {
                for element in section.clone() {
                    let element = element?;
                    let (
                        ElementKind::Active {
                            offset_expr,
                            table_index: None | Some(0),
                        },
                        ElementItems::Functions(functions),
                    ) = (element.kind, element.items)
                    else {
                        bail!("it has a segment that is no list of the table's functions")
                    };
                    let functions = functions.into_iter().collect::<Result<Vec<_>, _>>()?;
                    self.entries.extend(&functions);
                    let first =
                        number_in(&offset_expr).context("it fills its table at no fixed place")?;
                    self.slots.extend((first as u32..).zip(functions));
                }
            }
            Payload::DataSection(section) => {
                for data in section.clone() {
                    let data = data?;
                    if let DataKind::Active { offset_expr, .. } = &data.kind {
                        let start = number_in(offset_expr).map(|it| it as u32 as usize);
                        self.data.extend(start.map(|start| (start, data.data)));
                    }
                }
            }
            Payload::CustomSection(section) => {
                if let KnownCustom::Name(parts) = section.as_known() {
                    for part in parts {
                        if let Name::Function(names) = part? {
                            let names = names.into_iter().flatten();
                            (self.names).extend(names.map(|naming| (naming.index, naming.name)));
                        }
                    }
                }
            }
            _ => {}
        }
        Ok(())
    }
}
