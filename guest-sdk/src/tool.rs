//! What `#[tool]` expands to.

use schemars::{JsonSchema, generate::SchemaSettings};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;
use std::{fmt::Display, marker::PhantomData};

/// A tool, as its callers see it.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Definition {
    /// What to call it by.
    pub name: String,
    /// What it does.
    pub description: String,
    /// The JSON Schema of its input.
    pub input_schema: Value,
    /// The JSON Schema of its result, if it has one.
    pub output_schema: Option<Value>,
}

/// A function marked `#[tool]`.
pub trait Tool {
    /// What to call it by.
    const NAME: &'static str;

    /// What its callers see.
    fn definition() -> Definition;

    /// From JSON to JSON.
    fn call(input: &str) -> Result<String, Failure>;
}

/// Why a tool gave no result.
#[derive(Debug)]
pub enum Failure {
    /// It did not run.
    InvalidInput(String),
    /// It returned an error.
    Failed(String),
}

/// Tells a `Result` from any other return type: a method of its own comes before one of [`Plain`].
pub struct Returns<T>(PhantomData<T>);

/// A return type that is the result as it is.
pub trait Plain<T> {
    /// The schema of the result.
    fn schema(&self) -> Value;

    /// The result as JSON.
    fn finish(&self, value: T) -> Result<String, Failure>;
}

impl<T> Returns<T> {
    /// The only value.
    pub const NEW: Self = Self(PhantomData);
}

impl<T: Serialize + JsonSchema, E: Display> Returns<Result<T, E>> {
    /// The schema of the `Ok` side.
    pub fn schema(&self) -> Value {
        Returns::<T>::NEW.schema()
    }

    /// The alternate form of an error holds its causes, where it has any.
    pub fn finish(&self, result: Result<T, E>) -> Result<String, Failure> {
        Returns::<T>::NEW.finish(result.map_err(|error| Failure::Failed(format!("{error:#}")))?)
    }
}

impl<T: Serialize + JsonSchema> Plain<T> for Returns<T> {
    fn schema(&self) -> Value {
        schema::<T>(SchemaSettings::default().for_serialize())
    }

    fn finish(&self, value: T) -> Result<String, Failure> {
        serde_json::to_string(&value)
            .map_err(|cause| Failure::Failed(format!("its result is not JSON: {cause}")))
    }
}

/// The definition of a tool whose parameters are the fields of `Input`.
pub fn definition<Input: JsonSchema>(
    name: &str,
    description: &str,
    output_schema: Value,
) -> Definition {
    let input_schema = schema::<Input>(SchemaSettings::default());
    Definition {
        name: name.to_owned(),
        description: description.to_owned(),
        input_schema,
        output_schema: Some(output_schema),
    }
}

/// An error names the field, and what it should be.
pub fn parse_input<Input: DeserializeOwned + JsonSchema>(json: &str) -> Result<Input, Failure> {
    let value: Value = serde_json::from_str(json)
        .map_err(|cause| Failure::InvalidInput(format!("it is not JSON: {cause}")))?;
    serde_path_to_error::deserialize(value).map_err(|error| {
        let (path, cause) = (error.path().to_string(), error.inner().to_string());
        let place = if path == "." {
            String::new()
        } else {
            format!("`{path}`: ")
        };
        let missing = cause
            .strip_prefix("missing field `")
            .and_then(|rest| rest.strip_suffix('`'));
        let expected = missing.and_then(|field| {
            type_of(
                &schema::<Input>(SchemaSettings::default()),
                error.path(),
                field,
            )
        });
        Failure::InvalidInput(format!(
            "{place}{cause}{}",
            expected
                .map(|name| format!(", expected {name}"))
                .unwrap_or_default()
        ))
    })
}

fn type_of(schema: &Value, path: &serde_path_to_error::Path, field: &str) -> Option<String> {
    let parent = path.iter().fold(schema, |schema, step| match step {
        serde_path_to_error::Segment::Map { key } => &schema["properties"][key],
        _ => &schema["items"],
    });
    parent["properties"][field]["type"]
        .as_str()
        .map(str::to_owned)
}

/// Inline, because many models and clients do not follow a `$ref`.
fn schema<T: JsonSchema>(mut settings: SchemaSettings) -> Value {
    (settings.inline_subschemas, settings.meta_schema) = (true, None);
    let mut schema = settings.into_generator().into_root_schema_for::<T>();
    schema.remove("title");
    schema.to_value()
}
