//! The shared libraries that recipes have built, and how their functions call each other.

use anyhow::{Context, Result, bail};
use std::collections::HashMap;
use wasmparser::{
    Dylink0Subsection, ElementItems, Export, ExternalKind, FuncType, FunctionBody, Import,
    KnownCustom, Operator, Parser, Payload, TypeRef,
};

/// The tags that clang uses. An exception carries its tag's place here, counted from 1.
const TAGS: [&str; 2] = ["__cpp_exception", "__c_longjmp"];
pub(super) const CONSTRUCTORS: &str = "__wasm_call_ctors";
pub(super) const RELOCATIONS: &str = "__wasm_apply_data_relocs";
/// How the name starts by which Python enters an extension.
pub(super) const ENTRY: &str = "PyInit_";

#[derive(Default)]
pub(super) struct Library<'a> {
    /// The name of its file when it was built.
    pub(super) name: &'a str,
    pub(super) bytes: &'a [u8],
    pub(super) imports: Vec<Import<'a>>,
    pub(super) exports: HashMap<&'a str, Export<'a>>,
    /// As `exceptions` numbers them.
    pub(super) tags: Vec<i32>,
    pub(super) types: Vec<FuncType>,
    pub(super) imported_globals: u32,
    pub(super) own_globals: u32,
    /// Imports first.
    pub(super) functions: Vec<Function<'a>>,
    needed: Vec<&'a str>,
    /// The functions that are called from elsewhere than other functions.
    roots: Vec<u32>,
    has_handlers: bool,
}

#[derive(Default)]
pub(super) struct Function<'a> {
    pub(super) ty: u32,
    /// The name that it is imported by.
    import: Option<&'a str>,
    callees: Vec<u32>,
    has_throw: bool,
    has_indirect_call: bool,
}

/// A function of one of the libraries, by the two indices.
type Place = (usize, u32);

/// All the libraries of one interpreter.
pub(super) struct Libraries<'a> {
    pub(super) all: Vec<Library<'a>>,
    /// For each function of each library, as are the next.
    pub(super) is_used: Vec<Vec<bool>>,
    pub(super) may_throw: Vec<Vec<bool>>,
    /// For each library, whether an exception can pass through it.
    pub(super) has_exceptions: Vec<bool>,
}

impl<'a> Libraries<'a> {
    pub(super) fn of(all: Vec<Library<'a>>) -> Self {
        let mut libraries = Self {
            all,
            is_used: Vec::new(),
            may_throw: Vec::new(),
            has_exceptions: Vec::new(),
        };
        let calls = Vec::from_iter(libraries.calls());
        libraries.is_used = libraries.spread(libraries.roots(), calls.iter().copied());
        let to_callers = || calls.iter().map(|(caller, callee)| (*callee, *caller));
        // A pointer is taken to lead to a throw only in a library that has to do with any. In
        // another, such as LAPACK, `flatten` makes that a trap.
        let throws = libraries.spread(libraries.places(|_, f| f.has_throw), to_callers());
        let has_exceptions = |(library, throws): (&Library, &Vec<bool>)| {
            library.has_handlers || throws.contains(&true)
        };
        let has_exceptions = Vec::from_iter(libraries.all.iter().zip(&throws).map(has_exceptions));
        let sources = libraries.places(|library, function| {
            function.has_throw || (function.has_indirect_call && has_exceptions[library])
        });
        libraries.may_throw = libraries.spread(sources, to_callers());
        libraries.has_exceptions = (has_exceptions.iter().zip(&libraries.may_throw))
            .map(|(has_any, functions)| *has_any || functions.contains(&true))
            .collect();
        libraries
    }

    /// The library that `symbol` of `user` stands for. `None` leaves it to the interpreter's own.
    pub(super) fn owner(&self, user: usize, symbol: &str) -> Option<usize> {
        let named = |name: &&str| self.all.iter().position(|library| library.name == *name);
        let needed = self.all[user].needed.iter().filter_map(named);
        let mut candidates = [user].into_iter().chain(needed);
        candidates.find(|library| self.all[*library].exports.contains_key(symbol))
    }

    fn function_named(&self, user: usize, symbol: &str) -> Option<Place> {
        let owner = self.owner(user, symbol)?;
        let export = self.all[owner].exports[symbol];
        (export.kind == ExternalKind::Func).then_some((owner, export.index))
    }

    /// Each caller with its callee. An import calls the function that it stands for.
    fn calls(&self) -> impl Iterator<Item = (Place, Place)> {
        self.functions().flat_map(|(caller, function)| {
            let own = function.callees.iter().map(move |own| (caller.0, *own));
            let other = (function.import).and_then(|name| self.function_named(caller.0, name));
            own.chain(other).map(move |callee| (caller, callee))
        })
    }

    fn roots(&self) -> Vec<Place> {
        let mut roots = Vec::new();
        for (index, library) in self.all.iter().enumerate() {
            roots.extend(library.roots.iter().map(|function| (index, *function)));
            let pointed_at = (library.imports.iter()).filter(|import| import.module == "GOT.func");
            roots.extend(pointed_at.filter_map(|import| self.function_named(index, import.name)));
        }
        roots
    }

    fn functions(&self) -> impl Iterator<Item = (Place, &Function<'a>)> {
        self.all
            .iter()
            .enumerate()
            .flat_map(|(index, library)| (0..).map(move |own| (index, own)).zip(&library.functions))
    }

    fn places(&self, is_wanted: impl Fn(usize, &Function) -> bool) -> Vec<Place> {
        let wanted = (self.functions()).filter(|(place, function)| is_wanted(place.0, function));
        wanted.map(|(place, _)| place).collect()
    }

    /// Marks `pending`, and all that `edges` lead to from there.
    fn spread(
        &self,
        mut pending: Vec<Place>,
        edges: impl Iterator<Item = (Place, Place)>,
    ) -> Vec<Vec<bool>> {
        let mut next = HashMap::<_, Vec<_>>::new();
        edges.for_each(|(from, to)| next.entry(from).or_default().push(to));
        let unmarked = |library: &Library| vec![false; library.functions.len()];
        let mut marks = Vec::from_iter(self.all.iter().map(unmarked));
        while let Some(place @ (library, function)) = pending.pop() {
            marks[library][function as usize] = true;
            pending.extend(next.remove(&place).into_iter().flatten());
        }
        marks
    }
}

impl<'a> Library<'a> {
    pub(super) fn parse(name: &'a str, bytes: &'a [u8]) -> Result<Self> {
        // Every index in it is trusted from here on.
        wasmparser::validate(bytes)?;
        let mut library = Self {
            name,
            bytes,
            ..Self::default()
        };
        let mut own_types = Vec::new().into_iter();
        for payload in Parser::new(0).parse_all(bytes) {
            match payload? {
                Payload::TypeSection(types) => {
                    library.types = types
                        .into_iter_err_on_gc_types()
                        .collect::<Result<_, _>>()?
                }
                Payload::ImportSection(imports) => {
                    (imports.into_imports()).try_for_each(|import| library.add_import(import?))?
                }
                Payload::FunctionSection(types) => {
                    own_types = Vec::from_iter(types).into_iter();
                }
                Payload::GlobalSection(globals) => library.own_globals = globals.count(),
                Payload::TagSection(_) => bail!("it defines a tag"),
                Payload::ExportSection(exports) => (exports.into_iter())
                    .try_for_each(|export| export.map(|export| library.add_export(export)))?,
                Payload::StartSection { func, .. } => library.roots.push(func),
                Payload::ElementSection(elements) => {
                    for element in elements {
                        let ElementItems::Functions(functions) = element?.items else {
                            bail!("its table has more than functions")
                        };
                        library.roots.extend(functions.into_iter().flatten());
                    }
                }
                Payload::CodeSectionEntry(body) => {
                    let ty = own_types.next().context("a body has no type")??;
                    library.add_function(ty, &body)?;
                }
                Payload::CustomSection(section) => {
                    if let KnownCustom::Dylink0(parts) = section.as_known() {
                        for part in parts {
                            if let Dylink0Subsection::Needed(names) = part? {
                                library.needed = names;
                            }
                        }
                    }
                }
                _ => {}
            }
        }
        Ok(library)
    }

    fn add_import(&mut self, import: Import<'a>) -> Result<()> {
        match import.ty {
            TypeRef::Func(ty) => self.functions.push(Function {
                ty,
                import: Some(import.name),
                ..Function::default()
            }),
            TypeRef::Global(_) => self.imported_globals += 1,
            TypeRef::Tag(_) => {
                let place = TAGS.iter().position(|tag| *tag == import.name);
                let place = place.with_context(|| format!("it has the tag {}", import.name))?;
                self.tags.push(place as i32 + 1);
                return Ok(());
            }
            _ => {}
        }
        self.imports.push(import);
        Ok(())
    }

    fn add_export(&mut self, export: Export<'a>) {
        if export.name.starts_with(ENTRY) || [CONSTRUCTORS, RELOCATIONS].contains(&export.name) {
            self.roots.push(export.index);
        }
        self.exports.insert(export.name, export);
    }

    fn add_function(&mut self, ty: u32, body: &FunctionBody) -> Result<()> {
        let mut function = Function {
            ty,
            ..Function::default()
        };
        for operator in body.get_operators_reader()? {
            match operator? {
                Operator::Call { function_index } => function.callees.push(function_index),
                Operator::CallIndirect { .. } => function.has_indirect_call = true,
                Operator::Throw { .. } | Operator::ThrowRef => function.has_throw = true,
                Operator::TryTable { .. } => self.has_handlers = true,
                _ => {}
            }
        }
        function.callees.sort_unstable();
        function.callees.dedup();
        self.functions.push(function);
        Ok(())
    }
}
