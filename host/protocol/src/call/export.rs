//! The functions that a component exports: listing them, and finding one by name.

use super::{function::Function, schema::schema, shape::Shape};
use wasmhost_policy::{Error, ErrorKind, Result, text};

/// How deep a type may nest. Any deeper, and neither its description nor its schema could be read
/// as JSON.
const MAX_DEPTH: usize = 32;

/// An exported function that takes and returns plain values.
#[derive(Clone, serde::Serialize, serde::Deserialize)]
pub struct Export {
    pub name: String,
    /// A record with one field for each parameter.
    pub parameters: Shape,
    pub result: Option<Shape>,
}

impl Export {
    /// `name` at the top of the component, or `package:name/interface@version#name` in an
    /// interface.
    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn describe(&self) -> Function {
        Function {
            name: self.name.clone(),
            description: String::new(),
            input_schema: schema(Some(&self.parameters)),
            output_schema: Some(schema(self.result.as_ref())),
        }
    }

    /// Whether its types are ones that WIT has, and do not nest too deep. Check this before using
    /// an export that a compiler's worker has only claimed.
    pub fn is_sound(&self) -> bool {
        matches!(self.parameters, Shape::Record(_))
            && self
                .result
                .iter()
                .chain([&self.parameters])
                .all(|shape| shape.is_sound(MAX_DEPTH))
    }

    pub fn has_result(&self) -> bool {
        self.result.is_some()
    }

    /// Whether `query` is its name, with or without the version, the package or the whole
    /// interface.
    fn answers_to(&self, query: &str) -> bool {
        let Some((interface, name)) = self.name.split_once('#') else {
            return false;
        };
        let unversioned = interface.split('@').next().unwrap_or(interface);
        match query.rsplit_once(['#', '.']) {
            Some((place, last)) => {
                last == name
                    && [
                        interface,
                        unversioned,
                        unversioned.rsplit('/').next().unwrap_or(unversioned),
                    ]
                    .contains(&place)
            }
            None => query == name,
        }
    }
}

/// The function that `query` names. A full name always wins, and a shortened one has to fit exactly
/// one function.
pub fn find<'a>(functions: &'a [Export], query: &str) -> Result<&'a Export> {
    let names = |functions: &mut dyn Iterator<Item = &'a Export>| {
        text::quoted_list(functions.map(Export::name))
    };
    let matching: Vec<&Export> = functions
        .iter()
        .filter(|function| function.answers_to(query))
        .collect();
    match (
        functions.iter().find(|function| function.name == query),
        &matching[..],
    ) {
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

/// An error in a call's name or input. Both texts may quote the program and the input, so they are
/// cut short and escaped.
pub fn input_error(message: &str, help: &str) -> Error {
    let shown = |text: &str| text::inert(&text::shorten(text, 2000)).into_owned();
    Error::new(ErrorKind::Input, shown(message)).with_help(shown(help))
}
