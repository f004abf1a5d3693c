//! What a program imports and exports, read from its bytes without compiling it.

use super::{language::Language, source::Source};
use serde::Serialize;
use wasmhost_policy::{Denial, text};
use wasmparser::{Parser, Payload};

/// How many imports, and how many exports, are kept. A hostile program can have any number.
const MAX_NAMES: usize = 256;

/// What `check` knows of a program.
#[derive(Debug, Clone, Serialize)]
pub(crate) struct Outline {
    pub(crate) name: String,
    pub(crate) sha256: String,
    /// `component`, `module`, or a script's language.
    pub(crate) kind: String,
    #[serde(flatten)]
    pub(crate) names: Names,
    /// Why no session of it would start, whatever the policy.
    #[serde(skip)]
    pub(crate) refusal: Option<Denial>,
}

/// A program's imports and exports. A script has neither, and can use whatever is granted.
#[derive(Debug, Default, Clone, Serialize)]
pub(crate) struct Names {
    pub(crate) imports: Vec<String>,
    pub(crate) exports: Vec<String>,
    /// It is a core module, as for WASI 0.1, and not a component.
    #[serde(skip)]
    pub(crate) is_module: bool,
}

impl Names {
    /// Never fails: of bytes that are malformed, it has the names that come before the fault.
    pub(crate) fn of(source: &Source) -> Self {
        let mut names = Self {
            is_module: Parser::is_core_wasm(&source.bytes),
            ..Self::default()
        };
        let (mut parser, mut rest) = (Parser::new(0), &source.bytes[..]);
        let add = |list: &mut Vec<String>, name: &str| {
            if list.len() < MAX_NAMES {
                list.push(text::shorten(name, 200).into_owned());
            }
        };
        while let Ok(wasmparser::Chunk::Parsed { consumed, payload }) = parser.parse(rest, true) {
            let mut skipped = 0;
            match payload {
                Payload::ComponentImportSection(all) => all
                    .into_iter()
                    .flatten()
                    .for_each(|import| add(&mut names.imports, import.name.name)),
                Payload::ComponentExportSection(all) => all
                    .into_iter()
                    .flatten()
                    .for_each(|export| add(&mut names.exports, export.name.name)),
                Payload::ImportSection(all) => all.into_imports().flatten().for_each(|import| {
                    add(
                        &mut names.imports,
                        &format!("{}#{}", import.module, import.name),
                    )
                }),
                Payload::ExportSection(all) => all
                    .into_iter()
                    .flatten()
                    .for_each(|export| add(&mut names.exports, export.name)),
                // What is nested is wired up inside the component.
                Payload::ModuleSection {
                    unchecked_range, ..
                }
                | Payload::ComponentSection {
                    unchecked_range, ..
                } => {
                    skipped = unchecked_range.len();
                }
                // A module's imports and exports come before its code.
                Payload::CodeSectionStart { .. } | Payload::End(_) => break,
                _ => {}
            }
            rest = rest
                .get(consumed.saturating_add(skipped)..)
                .unwrap_or_default();
        }
        names
    }
}

impl Outline {
    pub(crate) fn new(name: &str, sha256: &str, language: Option<Language>, names: Names) -> Self {
        let binary = || {
            if names.is_module {
                "module"
            } else {
                "component"
            }
            .to_owned()
        };
        let kind = language.map_or_else(binary, |language| language.to_string());
        Self {
            name: name.to_owned(),
            sha256: sha256.to_owned(),
            kind,
            names,
            refusal: None,
        }
    }

    pub(crate) fn is_script(&self) -> bool {
        !matches!(&*self.kind, "component" | "module")
    }

    /// Whether it could call something in the package or interface `prefix`.
    pub(crate) fn could_use(&self, prefix: &str) -> bool {
        // A full list may have been cut short, so the import could be among the rest.
        self.is_script()
            || self.names.imports.len() == MAX_NAMES
            || self
                .names
                .imports
                .iter()
                .any(|name| name.starts_with(prefix))
    }
}
