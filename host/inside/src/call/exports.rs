//! Reading a component's exports, and making their arguments.

use super::from_json::from_json;
use serde_json::Value;
use wasmhost_policy::Result;
use wasmhost_protocol::call::{Export, Shape, input_error};
use wasmtime::component::{Component, ComponentExportIndex, Type, Val, types::ComponentItem};

/// The functions that can be called with JSON. Leaves out the entry points of WASI and wasmhost,
/// and functions that take or return a resource.
pub(crate) fn exported_functions(component: &Component) -> Vec<Export> {
    let engine = component.engine();
    let function = |interface: Option<&ComponentExportIndex>, export: &str, name: String| {
        let (ComponentItem::ComponentFunc(ty), _) = component.get_export(interface, export)? else {
            return None;
        };
        let result = ty
            .results()
            .next()
            .map_or(Some(None), |result| shape_of(&result).map(Some))?;
        let parameters = record_of(ty.params())?;
        Some(Export {
            name,
            parameters,
            result,
        })
        .filter(Export::is_sound)
    };
    let mut functions = Vec::new();
    for (name, item) in component
        .component_type()
        .exports(engine)
        .filter(|(name, _)| !name.starts_with("wasi:") && !name.starts_with("wasmhost:"))
    {
        match (item.ty, component.get_export_index(None, name)) {
            (ComponentItem::ComponentInstance(interface), Some(index)) => {
                functions.extend(interface.exports(engine).filter_map(|(inner, _)| {
                    function(Some(&index), inner, format!("{name}#{inner}"))
                }));
            }
            _ => functions.extend(function(None, name, name.to_owned())),
        }
    }
    functions
}

/// Finds `export` in `component`. A function of an interface is named `interface#function`.
pub(crate) fn index_in(export: &Export, component: &Component) -> Option<ComponentExportIndex> {
    match export.name.split_once('#') {
        Some((interface, name)) => {
            component.get_export_index(Some(&component.get_export_index(None, interface)?), name)
        }
        None => component.get_export_index(None, &export.name),
    }
}

/// Turns `input`, an object with a member for each parameter, into the arguments in their order.
/// The error says which field is wrong, and what the function takes.
pub fn arguments(export: &Export, input: &Value) -> Result<Vec<Val>> {
    match from_json(&export.parameters, input) {
        Ok(Val::Record(fields)) => Ok(fields.into_iter().map(|(_, value)| value).collect()),
        // The parameters of a sound export are always a record.
        Ok(_) => Err(input_error("the program is damaged", "build it again")),
        Err(mismatch) => {
            let place = mismatch
                .path
                .strip_prefix('.')
                .map_or("it".to_owned(), |path| format!("`{path}`"));
            let message = format!(
                "the input of `{}` is wrong: {place} {}",
                export.name, mismatch.problem
            );
            Err(input_error(
                &message,
                &format!("its input is {}", export.parameters),
            ))
        }
    }
}

/// `None` if the type holds a resource, or anything else that is not a plain value.
fn shape_of(ty: &Type) -> Option<Shape> {
    let integer = |is_signed, bits| Shape::Integer { is_signed, bits };
    let payload = |ty: Option<Type>| ty.map_or(Some(None), |ty| shape_of(&ty).map(Some));
    Some(match ty {
        Type::Bool => Shape::Bool,
        Type::S8 => integer(true, 8),
        Type::S16 => integer(true, 16),
        Type::S32 => integer(true, 32),
        Type::S64 => integer(true, 64),
        Type::U8 => integer(false, 8),
        Type::U16 => integer(false, 16),
        Type::U32 => integer(false, 32),
        Type::U64 => integer(false, 64),
        Type::Float32 => Shape::Float { bits: 32 },
        Type::Float64 => Shape::Float { bits: 64 },
        Type::Char => Shape::Char,
        Type::String => Shape::String,
        Type::List(list) => Shape::List(shape_of(&list.ty())?.into()),
        Type::Tuple(tuple) => Shape::Tuple(
            tuple
                .types()
                .map(|ty| shape_of(&ty))
                .collect::<Option<_>>()?,
        ),
        Type::Record(record) => record_of(record.fields().map(|field| (field.name, field.ty)))?,
        Type::Enum(cases) => Shape::Enum(cases.names().map(str::to_owned).collect()),
        Type::Flags(flags) => Shape::Flags(flags.names().map(str::to_owned).collect()),
        Type::Variant(variant) => Shape::Variant(
            variant
                .cases()
                .map(|case| Some((case.name.to_owned(), payload(case.ty)?)))
                .collect::<Option<_>>()?,
        ),
        Type::Option(option) => Shape::Option(shape_of(&option.ty())?.into()),
        Type::Result(result) => {
            Shape::Result([payload(result.ok())?, payload(result.err())?].into())
        }
        _ => return None,
    })
}

/// A function's parameters are a record too.
fn record_of<'a>(fields: impl Iterator<Item = (&'a str, Type)>) -> Option<Shape> {
    fields
        .map(|(name, ty)| Some((name.to_owned(), shape_of(&ty)?)))
        .collect::<Option<_>>()
        .map(Shape::Record)
}
