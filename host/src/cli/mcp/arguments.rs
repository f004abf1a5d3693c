//! A tool's arguments: their schema, and reading them.

use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use wasmhost_policy::{Error, ErrorKind, Result, text};

pub(super) fn object(properties: Value, required: &[&str]) -> Value {
    json!({ "type": "object", "properties": properties, "required": required, "additionalProperties": false })
}

pub(super) fn parse<T: DeserializeOwned>(arguments: Value) -> Result<T> {
    serde_path_to_error::deserialize(arguments)
        .map_err(|cause| wrong(&text::shorten(&cause.to_string(), 500)))
}

pub(super) fn wrong(why: &str) -> Error {
    Error::new(ErrorKind::Input, format!("the arguments are wrong: {why}"))
}
