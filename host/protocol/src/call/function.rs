//! What a program offers to call.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// A tool or an exported function that `Task::call` can call, from `Host::functions`. Or a tool that a
/// guest can call, from `Host::tools`.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
#[warn(missing_docs)]
pub struct Function {
    /// A tool's name, or an export's: `name` at the top of the component, or
    /// `package:name/interface@version#name` in an interface.
    pub name: String,
    /// What it does, in the program's own words. Empty for an export.
    pub description: String,
    /// The JSON Schema of its input: an object with one member for each parameter.
    pub input_schema: Value,
    /// The JSON Schema of its result, if it has one.
    pub output_schema: Option<Value>,
}

#[warn(missing_docs)]
impl Function {
    /// The digest of its description and its schemas, which a `[[tool]]` entry can pin. The order of a
    /// schema's keys does not count.
    pub fn sha256(&self) -> String {
        let mut told = json!([self.description, self.input_schema, self.output_schema]);
        told.sort_all_objects();
        crate::digest::sha256(told.to_string().as_bytes())
    }

    #[doc(hidden)]
    pub fn new(
        name: String,
        description: String,
        input_schema: Value,
        output_schema: Option<Value>,
    ) -> Self {
        Self {
            name,
            description,
            input_schema,
            output_schema,
        }
    }

    /// Reads what a guest's `list-tools` gave.
    #[doc(hidden)]
    pub fn from_listing(listing: Value) -> serde_json::Result<Vec<Self>> {
        let parse = |Definition {
                         name,
                         description,
                         input_schema,
                         output_schema,
                     }| {
            let output_schema = output_schema
                .as_deref()
                .map(serde_json::from_str)
                .transpose()?;
            Ok(Self {
                name,
                description,
                input_schema: serde_json::from_str(&input_schema)?,
                output_schema,
            })
        };
        serde_json::from_value::<Vec<Definition>>(listing)?
            .into_iter()
            .map(parse)
            .collect()
    }
}

impl From<&Function> for Definition {
    fn from(function: &Function) -> Self {
        Self {
            name: function.name.clone(),
            description: function.description.clone(),
            input_schema: function.input_schema.to_string(),
            output_schema: function.output_schema.as_ref().map(Value::to_string),
        }
    }
}

/// A tool, of the guest or of the embedder. The schemas are JSON.
#[derive(Serialize, Deserialize)]
pub struct Definition {
    pub name: String,
    pub description: String,
    pub input_schema: String,
    pub output_schema: Option<String>,
}
