//! Which core modules a component instantiates, and what each of their imports really is.

use std::collections::HashMap;
use wasmparser::{
    CanonicalFunction, ComponentAlias, ExternalKind, Import, Instance, Parser, Payload, TypeRef,
};
use wasmtime::{Result, format_err};

/// wit-component breaks cycles with a shim that calls through this table, and a module that fills it.
const SHIM_TABLE: &str = "$imports";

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
    Bundled(HashMap<&'a str, Item<'a>>),
}

/// An instance's export, or `None` for a function of the host's.
type Item<'a> = Option<(usize, &'a str)>;

impl<'a> Wiring<'a> {
    pub(super) fn of(component: &'a [u8]) -> Result<Self> {
        let (mut wiring, mut depth) = (Self::default(), 0);
        let mut items: HashMap<u8, Vec<Item>> = HashMap::new();
        for payload in Parser::new(0).parse_all(component) {
            match payload? {
                Payload::Version { .. } => depth += 1,
                Payload::End(_) => depth -= 1,
                _ if depth > 1 => {}
                Payload::ModuleSection { unchecked_range, .. } => {
                    wiring.modules.push(Module::parse(&component[unchecked_range])?)
                }
                Payload::ComponentAliasSection(aliases) => {
                    for alias in aliases {
                        if let ComponentAlias::CoreInstanceExport { kind, instance_index, name } = alias? {
                            items.entry(kind as u8).or_default().push(Some((instance_index as usize, name)));
                        }
                    }
                }
                Payload::ComponentCanonicalSection(functions) => {
                    for function in functions {
                        if !matches!(function?, CanonicalFunction::Lift { .. }) {
                            items.entry(ExternalKind::Func as u8).or_default().push(None);
                        }
                    }
                }
                Payload::InstanceSection(instances) => {
                    for instance in instances {
                        wiring.instances.push(match instance? {
                            Instance::Instantiate { module_index, args } => Made::Instantiated(
                                module_index as usize,
                                args.iter().map(|arg| (arg.name, arg.index as usize)).collect(),
                            ),
                            Instance::FromExports(exports) => Made::Bundled(
                                exports
                                    .iter()
                                    .map(|export| {
                                        (export.name, items[&(export.kind as u8)][export.index as usize])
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
        self.instantiated()
            .filter(|(_, module)| !module.exports.contains_key(SHIM_TABLE) && !module.fills_the_shim())
    }

    /// The instance that defines `import` of `instance`, and its index there. `None` if the host does.
    pub(super) fn origin(&self, instance: usize, import: &Import) -> Result<Option<(usize, u32)>> {
        let Made::Instantiated(_, args) = &self.instances[instance] else { return Ok(None) };
        self.export(args[import.module], import.name, import.ty)
    }

    fn export(&self, instance: usize, name: &str, ty: TypeRef) -> Result<Option<(usize, u32)>> {
        let module = match &self.instances[instance] {
            Made::Bundled(items) => {
                return items[name].map_or(Ok(None), |(instance, name)| self.export(instance, name, ty));
            }
            Made::Instantiated(module, _) => &self.modules[*module],
        };
        if module.exports.contains_key(SHIM_TABLE) {
            let filler = self
                .instantiated()
                .find(|(_, module)| module.fills_the_shim())
                .ok_or_else(|| format_err!("nothing fills the shim"))?;
            return self.origin(filler.0, &Import { module: "", name, ty });
        }
        let index = module.exports[name];
        let mut alike = module
            .imports
            .iter()
            .filter(|import| std::mem::discriminant(&import.ty) == std::mem::discriminant(&ty));
        alike
            .nth(index as usize)
            .map_or(Ok(Some((instance, index))), |passed_on| self.origin(instance, passed_on))
    }

    fn instantiated(&self) -> impl Iterator<Item = (usize, &Module<'a>)> {
        self.instances.iter().enumerate().filter_map(|(index, made)| match made {
            Made::Instantiated(module, _) => Some((index, &self.modules[*module])),
            Made::Bundled(_) => None,
        })
    }
}

impl<'a> Module<'a> {
    fn parse(bytes: &'a [u8]) -> Result<Self> {
        let mut module =
            Self { payloads: Parser::new(0).parse_all(bytes).collect::<Result<_, _>>()?, ..Self::default() };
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
