//! Which modules of a crate use which, read from its source. Test modules are left out.

use proc_macro2::{TokenStream, TokenTree};
use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::Path,
};
use syn::{UseTree, visit::Visit};

type Names = Vec<String>;

#[derive(Default)]
pub struct Crate(BTreeMap<Names, Module>);

#[derive(Default)]
struct Module {
    /// Every path that it spells, in an import or elsewhere.
    paths: Vec<Names>,
    /// What each name that it imports stands for.
    imports: BTreeMap<String, Names>,
    children: Vec<syn::ItemMod>,
}

impl Crate {
    pub fn read(src: &Path) -> Self {
        let mut all = Self::default();
        all.add(src, Vec::new(), &parse(&src.join("lib.rs")));
        all
    }

    pub fn paths(&self) -> impl Iterator<Item = String> {
        self.0
            .values()
            .flat_map(|module| &module.paths)
            .map(|path| path.join("::"))
    }

    /// A cycle among the children of one module, each taken with all that is in it. A module and
    /// its own children are one subject, and may use each other.
    pub fn cycle(&self) -> Option<String> {
        let mut edges: BTreeMap<String, BTreeSet<String>> = BTreeMap::new();
        for (from, module) in &self.0 {
            for to in module
                .paths
                .iter()
                .filter_map(|path| self.resolve(from, path))
            {
                if let Some(fork) = from
                    .iter()
                    .zip(&to)
                    .position(|(ours, theirs)| ours != theirs)
                {
                    edges
                        .entry(from[..=fork].join("::"))
                        .or_default()
                        .insert(to[..=fork].join("::"));
                }
            }
        }
        edges.keys().find_map(|start| {
            let way = way_back(&edges, start, start, &mut BTreeSet::new())?;
            Some(format!("{start} -> {way}"))
        })
    }

    fn add(&mut self, dir: &Path, name: Names, items: &[syn::Item]) {
        let mut module = Module::default();
        items.iter().for_each(|item| module.visit_item(item));
        for child in std::mem::take(&mut module.children) {
            let dir = dir.join(child.ident.to_string());
            let file = if dir.join("mod.rs").exists() {
                dir.join("mod.rs")
            } else {
                dir.with_extension("rs")
            };
            let items = child
                .content
                .map_or_else(|| parse(&file), |(_, items)| items);
            self.add(
                &dir,
                [name.clone(), vec![child.ident.to_string()]].concat(),
                &items,
            );
        }
        self.0.insert(name, module);
    }

    /// The module that defines `path`, through any re-exports. `None` if another crate does.
    fn resolve(&self, from: &Names, path: &[String]) -> Option<Names> {
        let mut at = from.clone();
        for (index, name) in path.iter().enumerate() {
            let child = [at.clone(), vec![name.clone()]].concat();
            match (name.as_str(), self.0[&at].imports.get(name)) {
                ("crate", _) => at.clear(),
                ("super", _) => _ = at.pop(),
                ("self", _) => {}
                _ if self.0.contains_key(&child) => at = child,
                (_, Some(import)) if import[0] != *name => {
                    return self.resolve(&at, &[import, &path[index + 1..]].concat());
                }
                _ if index == 0 => return None,
                _ => break,
            }
        }
        Some(at)
    }
}

fn parse(file: &Path) -> Vec<syn::Item> {
    syn::parse_file(&fs::read_to_string(file).unwrap())
        .unwrap()
        .items
}

fn way_back(
    edges: &BTreeMap<String, BTreeSet<String>>,
    at: &str,
    goal: &str,
    seen: &mut BTreeSet<String>,
) -> Option<String> {
    edges.get(at)?.iter().find_map(|next| {
        if next == goal {
            return Some(next.clone());
        }
        let way = seen
            .insert(next.clone())
            .then(|| way_back(edges, next, goal, seen))??;
        Some(format!("{next} -> {way}"))
    })
}

impl Module {
    fn add_import(&mut self, mut path: Names, tree: &UseTree) {
        let (name, alias) = match tree {
            UseTree::Path(step) => {
                path.push(step.ident.to_string());
                return self.add_import(path, &step.tree);
            }
            UseTree::Group(group) => {
                return group
                    .items
                    .iter()
                    .for_each(|item| self.add_import(path.clone(), item));
            }
            UseTree::Glob(_) => return self.paths.push(path),
            UseTree::Name(name) => (&name.ident, &name.ident),
            UseTree::Rename(rename) => (&rename.ident, &rename.rename),
        };
        path.push(name.to_string());
        self.imports.insert(alias.to_string(), path.clone());
        self.paths.push(path);
    }

    /// A macro's arguments have no grammar, so this takes any names that `::` joins for a path.
    fn add_tokens(&mut self, tokens: TokenStream) {
        let (mut path, mut colons) = (Vec::new(), 0);
        for token in tokens {
            match token {
                TokenTree::Punct(mark) if mark.as_char() == ':' => colons += 1,
                TokenTree::Ident(name) => {
                    if std::mem::take(&mut colons) != 2 {
                        self.paths.push(std::mem::take(&mut path));
                    }
                    path.push(name.to_string());
                }
                TokenTree::Group(group) => self.add_tokens(group.stream()),
                _ => colons = 0,
            }
        }
        self.paths.push(path);
        // A name by itself is a variable.
        self.paths.retain(|path| path.len() > 1);
    }
}

impl Visit<'_> for Module {
    fn visit_item_mod(&mut self, item: &syn::ItemMod) {
        let is_for_tests = |attribute: &syn::Attribute| {
            attribute
                .meta
                .require_list()
                .is_ok_and(|list| list.path.is_ident("cfg") && list.tokens.to_string() == "test")
        };
        if !item.attrs.iter().any(is_for_tests) {
            self.children.push(item.clone());
        }
    }

    fn visit_item_use(&mut self, item: &syn::ItemUse) {
        self.add_import(Vec::new(), &item.tree);
    }

    fn visit_path(&mut self, path: &syn::Path) {
        if path.segments.len() > 1 {
            self.paths.push(
                path.segments
                    .iter()
                    .map(|segment| segment.ident.to_string())
                    .collect(),
            );
        }
        syn::visit::visit_path(self, path);
    }

    fn visit_macro(&mut self, call: &syn::Macro) {
        self.add_tokens(call.tokens.clone());
    }

    /// `pub(in crate::a)` names a module without using it.
    fn visit_visibility(&mut self, _: &syn::Visibility) {}
}
