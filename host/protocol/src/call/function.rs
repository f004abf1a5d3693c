//! What a program offers to call.

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// A tool or an exported function that `Task::call` can call, from `Host::functions`.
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

/// A tool, of the guest or of the embedder. The schemas are JSON.
#[derive(Serialize, Deserialize)]
pub struct Definition {
    pub name: String,
    pub description: String,
    pub input_schema: String,
    pub output_schema: Option<String>,
}
