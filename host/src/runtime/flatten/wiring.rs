//! Which core modules a component instantiates, and what each of their imports really is.

use anyhow::{Result, format_err};
use std::collections::HashMap;
use wasmparser::{
    CanonicalFunction, ComponentAlias, ExternalKind, Import, Instance, Parser, Payload, TypeRef,
};

/// The table that marks wit-component's shim. To break cycles, the shim calls through this table,
/// and another module fills it in later.
const SHIM_TABLE: &str = "$imports";

/// A component's core modules and core instances, each at its index.
#[derive(Default)]
pub(super) struct Wiring<'a> {
    modules: Vec<Module<'a>>,
    instances: Vec<Made<'a>>,
}

#[derive(Default)]
pub(super) struct Module<'a> {
    pub(super) payloads: Vec<Payload<'a>>,
    pub(super) imports: Vec<Import<'a>>,
    pub(super) exports: HashMap<&'a str, u32>,
}

enum Made<'a> {
    /// Of a module, with an instance for each name that it imports from.
    Instantiated(usize, HashMap<&'a str, usize>),
    /// Put together from items that exist already, with no module of its own.
    Bundled(HashMap<&'a str, Item<'a>>),
}

/// An instance's export, or `None` for a function of the host's.
type Item<'a> = Option<(usize, &'a str)>;

impl<'a> Wiring<'a> {
    /// Only for wasmhost's own build: a malformed component can make the lookups here panic.
    pub(super) fn of(component: &'a [u8]) -> Result<Self> {
        let (mut wiring, mut depth) = (Self::default(), 0);
        // The component's index space for each kind of core item.
        let mut items: HashMap<u8, Vec<Item>> = HashMap::new();
        for payload in Parser::new(0).parse_all(component) {
            match payload? {
                Payload::Version { .. } => depth += 1,
                Payload::End(_) => depth -= 1,
                // What is nested has index spaces of its own.
                _ if depth > 1 => {}
                Payload::ModuleSection {
                    unchecked_range, ..
                } => wiring
                    .modules
                    .push(Module::parse(&component[unchecked_range])?),
                Payload::ComponentAliasSection(aliases) => {
                    for alias in aliases {
                        if let ComponentAlias::CoreInstanceExport {
                            kind,
                            instance_index,
                            name,
                        } = alias?
                        {
                            items
                                .entry(kind as u8)
                                .or_default()
                                .push(Some((instance_index as usize, name)));
                        }
                    }
                }
                Payload::ComponentCanonicalSection(functions) => {
                    for function in functions {
                        // Every other canonical function makes a core function, which
                        // the host gives.
                        if !matches!(function?, CanonicalFunction::Lift { .. }) {
                            items
                                .entry(ExternalKind::Func as u8)
                                .or_default()
                                .push(None);
                        }
                    }
                }
                Payload::InstanceSection(instances) => {
                    for instance in instances {
                        wiring.instances.push(match instance? {
                            Instance::Instantiate { module_index, args } => Made::Instantiated(
                                module_index as usize,
                                args.iter()
                                    .map(|arg| (arg.name, arg.index as usize))
                                    .collect(),
                            ),
                            Instance::FromExports(exports) => Made::Bundled(
                                exports
                                    .iter()
                                    .map(|export| {
                                        (
                                            export.name,
                                            items[&(export.kind as u8)][export.index as usize],
                                        )
                                    })
                                    .collect(),
                            ),
                        });
                    }
                }
                _ => {}
            }
        }
        Ok(wiring)
    }

    /// The program's own instances, in the order that they are made.
    pub(super) fn parts(&self) -> impl Iterator<Item = (usize, &Module<'a>)> {
        self.instantiated().filter(|(_, module)| {
            !module.exports.contains_key(SHIM_TABLE) && !module.fills_the_shim()
        })
    }

    /// The instance that defines `import` of `instance`, and its index there.
    /// `None` if the host defines it.
    pub(super) fn origin(&self, instance: usize, import: &Import) -> Result<Option<(usize, u32)>> {
        let Made::Instantiated(_, args) = &self.instances[instance] else {
            return Ok(None);
        };
        self.export(args[import.module], import.name, import.ty)
    }

    fn export(&self, instance: usize, name: &str, ty: TypeRef) -> Result<Option<(usize, u32)>> {
        let module = match &self.instances[instance] {
            Made::Bundled(items) => {
                return items[name]
                    .map_or(Ok(None), |(instance, name)| self.export(instance, name, ty));
            }
            Made::Instantiated(module, _) => &self.modules[*module],
        };
        // The shim only forwards a call. Its filler imports the real function under the same name.
        if module.exports.contains_key(SHIM_TABLE) {
            let filler = self
                .instantiated()
                .find(|(_, module)| module.fills_the_shim())
                .ok_or_else(|| format_err!("nothing fills the shim"))?;
            return self.origin(
                filler.0,
                &Import {
                    module: "",
                    name,
                    ty,
                },
            );
        }
        // Imports take the lowest indices, so an index among them is an import that is passed on.
        let index = module.exports[name];
        let mut alike = module
            .imports
            .iter()
            .filter(|import| std::mem::discriminant(&import.ty) == std::mem::discriminant(&ty));
        alike
            .nth(index as usize)
            .map_or(Ok(Some((instance, index))), |passed_on| {
                self.origin(instance, passed_on)
            })
    }

    fn instantiated(&self) -> impl Iterator<Item = (usize, &Module<'a>)> {
        self.instances
            .iter()
            .enumerate()
            .filter_map(|(index, made)| match made {
                Made::Instantiated(module, _) => Some((index, &self.modules[*module])),
                Made::Bundled(_) => None,
            })
    }
}

impl<'a> Module<'a> {
    fn parse(bytes: &'a [u8]) -> Result<Self> {
        let mut module = Self {
            payloads: Parser::new(0).parse_all(bytes).collect::<Result<_, _>>()?,
            ..Self::default()
        };
        for payload in &module.payloads {
            match payload {
                Payload::ImportSection(imports) => {
                    module.imports = imports.clone().into_imports().collect::<Result<_, _>>()?
                }
                Payload::ExportSection(exports) => {
                    module.exports = exports
                        .clone()
                        .into_iter()
                        .map(|export| export.map(|export| (export.name, export.index)))
                        .collect::<Result<_, _>>()?
                }
                _ => {}
            }
        }
        Ok(module)
    }

    fn fills_the_shim(&self) -> bool {
        self.imports.iter().any(|import| import.name == SHIM_TABLE)
    }
}
