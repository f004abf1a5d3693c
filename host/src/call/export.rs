//! The functions that a component exports: listing them, and finding one by name.

use super::{Function, from_json::from_json, schema::schema, shape::Shape};
use crate::{Error, ErrorKind, Result, text};
use serde_json::Value;
use wasmtime::component::{Component, ComponentExportIndex, Val, types::ComponentItem};

/// Deeper than this, neither its description nor its schema could be read as JSON.
const MAX_DEPTH: usize = 32;

/// An exported function that takes and returns plain values.
#[derive(Clone, serde::Serialize, serde::Deserialize)]
pub(crate) struct Export {
    name: String,
    parameters: Shape,
    result: Option<Shape>,
}

impl Export {
    /// `name` at the top of the component, or `package:name/interface@version#name` in an interface.
    pub(crate) fn name(&self) -> &str {
        &self.name
    }

    pub(crate) fn describe(&self) -> Function {
        Function {
            name: self.name.clone(),
            description: String::new(),
            input_schema: schema(Some(&self.parameters)),
            output_schema: Some(schema(self.result.as_ref())),
        }
    }

    pub(crate) fn index_in(&self, component: &Component) -> Option<ComponentExportIndex> {
        match self.name.split_once('#') {
            Some((interface, name)) => {
                component.get_export_index(Some(&component.get_export_index(None, interface)?), name)
            }
            None => component.get_export_index(None, &self.name),
        }
    }

    /// Also for one that a compiler has only claimed.
    pub(crate) fn is_sound(&self) -> bool {
        matches!(self.parameters, Shape::Record(_))
            && self.result.iter().chain([&self.parameters]).all(|shape| shape.is_sound(MAX_DEPTH))
    }

    pub(crate) fn has_result(&self) -> bool {
        self.result.is_some()
    }

    pub(crate) fn arguments(&self, input: &Value) -> Result<Vec<Val>> {
        match from_json(&self.parameters, input) {
            Ok(Val::Record(fields)) => Ok(fields.into_iter().map(|(_, value)| value).collect()),
            Ok(_) => Err(input_error("the program is damaged", "build it again")),
            Err(mismatch) => {
                let place =
                    mismatch.path.strip_prefix('.').map_or("it".to_owned(), |path| format!("`{path}`"));
                let message = format!("the input of `{}` is wrong: {place} {}", self.name, mismatch.problem);
                Err(input_error(&message, &format!("its input is {}", self.parameters)))
            }
        }
    }

    /// Whether `query` is its name, with or without the version, the package or the whole interface.
    fn answers_to(&self, query: &str) -> bool {
        let Some((interface, name)) = self.name.split_once('#') else { return false };
        let unversioned = interface.split('@').next().unwrap_or(interface);
        match query.rsplit_once(['#', '.']) {
            Some((place, last)) => {
                last == name
                    && [interface, unversioned, unversioned.rsplit('/').next().unwrap_or(unversioned)]
                        .contains(&place)
            }
            None => query == name,
        }
    }
}

/// Leaves out the entry points of WASI and wasmhost, and functions that take or return a resource.
pub(crate) fn exported_functions(component: &Component) -> Vec<Export> {
    let engine = component.engine();
    let function = |interface: Option<&ComponentExportIndex>, export: &str, name: String| {
        let (ComponentItem::ComponentFunc(ty), _) = component.get_export(interface, export)? else {
            return None;
        };
        let result = ty.results().next().map_or(Some(None), |result| Shape::of(&result).map(Some))?;
        let parameters = Shape::record(ty.params())?;
        Some(Export { name, parameters, result }).filter(Export::is_sound)
    };
    let mut functions = Vec::new();
    for (name, item) in component
        .component_type()
        .exports(engine)
        .filter(|(name, _)| !name.starts_with("wasi:") && !name.starts_with("wasmhost:"))
    {
        match (item.ty, component.get_export_index(None, name)) {
            (ComponentItem::ComponentInstance(interface), Some(index)) => {
                functions.extend(
                    interface
                        .exports(engine)
                        .filter_map(|(inner, _)| function(Some(&index), inner, format!("{name}#{inner}"))),
                );
            }
            _ => functions.extend(function(None, name, name.to_owned())),
        }
    }
    functions
}

pub(crate) fn find<'a>(functions: &'a [Export], query: &str) -> Result<&'a Export> {
    let names =
        |functions: &mut dyn Iterator<Item = &'a Export>| text::quoted_list(functions.map(Export::name));
    let matching: Vec<&Export> = functions.iter().filter(|function| function.answers_to(query)).collect();
    match (functions.iter().find(|function| function.name == query), &matching[..]) {
        (Some(only), _) | (None, &[only]) => Ok(only),
        (None, []) => {
            let help = match functions {
                [] => "it exports no function that takes and returns plain values".to_owned(),
                _ => format!("it exports {}", names(&mut functions.iter())),
            };
            Err(input_error(
                &format!("the program has no function `{query}` that can be called with JSON"),
                &help,
            ))
        }
        (None, several) => Err(input_error(
            &format!("`{query}` names several functions"),
            &format!("give one of {}", names(&mut several.iter().copied())),
        )),
    }
}

/// Both texts quote the program and the input.
pub(crate) fn input_error(message: &str, help: &str) -> Error {
    let shown = |text: &str| text::inert(&text::shorten(text, 2000)).into_owned();
    Error::new(ErrorKind::Input, shown(message)).with_help(shown(help))
}
